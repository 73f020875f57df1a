//! The capacity scheduler's keys for preemption.

use std::time::Duration;

use heddle_model::{PreemptionPolicy, WithinQueues};

use crate::reader::Reader;

const ENABLE: &str = "yarn.resourcemanager.scheduler.monitor.enable";
const POLICIES: &str = "yarn.resourcemanager.scheduler.monitor.policies";
const POLICY: &str =
    "org.apache.hadoop.yarn.server.resourcemanager.monitor.capacity.ProportionalCapacityPreemptionPolicy";

/// The keys are checked even while it is off, so that turning it on brings no surprise.
pub(super) fn read(reader: &mut Reader) -> Option<PreemptionPolicy> {
    let kill_wait = reader.integer(&key("max_wait_before_kill"), 0..=i64::MAX).unwrap_or(15_000);
    let policy = PreemptionPolicy {
        interval: reader.millis(&key("monitoring_interval")).unwrap_or(Duration::from_secs(3)),
        kill_wait: Duration::from_millis(kill_wait.min(1 << 42).cast_unsigned()),
        observe_only: reader.boolean(&key("observe_only")).unwrap_or(false),
        round_budget: fraction(reader, "total_preemption_per_round", 0.1),
        dead_zone: fraction(reader, "max_ignored_over_capacity", 0.1),
        damping: fraction(reader, "natural_termination_factor", 0.2),
        utilization_threshold: 0.0,
        within_queues: within_queues(reader),
    };
    let is_listed = reader.list(POLICIES).is_none_or(|classes| classes.iter().any(|class| class == POLICY));
    let is_enabled = reader.boolean(ENABLE) == Some(true);
    if is_enabled && !is_listed {
        reader.warn(POLICIES, format!("nothing is preempted, because this does not list {POLICY}"));
    }
    (is_enabled && is_listed).then_some(policy)
}

fn within_queues(reader: &mut Reader) -> Option<WithinQueues> {
    let parse =
        |text: &str| ["userlimit_first", "priority_first"].iter().position(|own| own.eq_ignore_ascii_case(text));
    let order_key = key("intra-queue-preemption.preemption-order-policy");
    let within = WithinQueues {
        threshold: fraction(reader, "intra-queue-preemption.minimum-threshold", 0.5),
        round_budget: fraction(reader, "intra-queue-preemption.max-allowable-limit", 0.2),
        priority_first: reader.parsed(&order_key, "userlimit_first or priority_first", parse) == Some(1),
    };
    reader.boolean(&key("intra-queue-preemption.enabled"))?.then_some(within)
}

fn fraction(reader: &mut Reader, name: &str, usual: f32) -> f32 {
    reader.float(&key(name), 0.0..=f32::MAX).unwrap_or(usual)
}

fn key(name: &str) -> String {
    format!("yarn.resourcemanager.monitor.capacity.preemption.{name}")
}
