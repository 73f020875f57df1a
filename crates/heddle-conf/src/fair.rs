//! The fair scheduler's allocation file and its keys, as Hadoop's `AllocationFileLoaderService` reads them.

mod amounts;
mod declared;
mod file;
mod queues;
mod rules;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_model::{
    Calculator, Delay, LocalityPolicy, PlacementRules, PreemptionPolicy, SchedulerKind, SchedulerPolicy,
};

use crate::problem::Problem;
use crate::reader::Reader;
use crate::scheduler::{self, ALLOCATION_FILE};
use crate::text::Text;
use crate::xml;
use declared::Allocations;
use file::File;

const PREFIX: &str = "yarn.scheduler.fair";
/// How often Hadoop sweeps away the empty queues that it made on demand.
const SWEEP: Duration = Duration::from_secs(10);

pub(crate) fn read(reader: &mut Reader, base: SchedulerPolicy) -> SchedulerPolicy {
    let allocations = read_file(reader, &base).map_err(|problem| reader.add_error(problem)).unwrap_or_default();
    let by_size = reader.boolean(&format!("{PREFIX}.sizebasedweight")).unwrap_or(false);
    let mut declared = BTreeSet::new();
    let root = queues::build(reader, &allocations, &base, by_size, &mut declared);
    let rules = rules::from_keys(reader);
    SchedulerPolicy {
        kind: SchedulerKind::Fair,
        calculator: Calculator::Dominant,
        root,
        locality: LocalityPolicy { fixed: Some(delay(reader, base.locality.heartbeat_interval)), ..base.locality },
        placement: PlacementRules::Fair { rules: allocations.rules.unwrap_or(rules), declared },
        maximum_apps: usize::MAX,
        user_parallel_apps: BTreeMap::from_iter(allocations.user_apps),
        default_user_parallel_apps: allocations.default_user_apps,
        preemption: preemption(reader),
        idle_queue_lifetime: Some(SWEEP),
        ..base
    }
}

fn read_file(reader: &mut Reader, base: &SchedulerPolicy) -> Result<Allocations, Problem> {
    let path = scheduler::allocation_file(reader);
    if !path.try_exists().unwrap_or(true) {
        let missing = format!("there is no file {}", path.display());
        // Hadoop looks for a relative name on its class path, and does without it.
        if reader.path(ALLOCATION_FILE).is_some_and(|name| name.is_absolute()) {
            return Err(reader.source(ALLOCATION_FILE).problem(format!("{missing}; create it, or correct the path")));
        }
        reader.warn(ALLOCATION_FILE, format!("{missing}, so every queue is made on demand and has no limits"));
        return Ok(Allocations::default());
    }
    let text = Text::read(&path)?;
    let document = xml::parse(&text)?;
    let mut file = File { reader, text: &text, types: &base.resource_types, queues: 0 };
    Ok(Allocations::read(&mut file, document.root_element()))
}

/// A threshold is a share of the nodes that must be passed over, and all of them report in one heartbeat interval.
fn delay(reader: &mut Reader, heartbeat_interval: Duration) -> Delay {
    let by_offers = ["node", "rack"].map(|level| {
        let share = reader.float(&format!("{PREFIX}.locality.threshold.{level}"), f32::MIN..=f32::MAX)?;
        let millis = heartbeat_interval.as_millis() as f64 * f64::from(share.min(1.0));
        (share >= 0.0).then(|| Duration::from_millis(millis.round() as u64))
    });
    let by_time = ["node", "rack"].map(|level| {
        let millis = reader.integer(&format!("{PREFIX}.locality-delay-{level}-ms"), i64::MIN..=i64::MAX)?;
        u64::try_from(millis.min(u32::MAX.into())).ok().map(Duration::from_millis)
    });
    let continuous = reader.boolean(&format!("{PREFIX}.continuous-scheduling-enabled")).unwrap_or(false);
    match if continuous { by_time } else { by_offers } {
        [Some(node), Some(rack)] => Delay { rack: Some(node), any: Some(node + rack) },
        _ => Delay::NONE,
    }
}

fn preemption(reader: &mut Reader) -> Option<PreemptionPolicy> {
    let kill_wait = reader.integer(&format!("{PREFIX}.waitTimeBeforeKill"), 0..=u32::MAX.into()).unwrap_or(15_000);
    let interval = reader.integer(&format!("{PREFIX}.update-interval-ms"), i32::MIN..=i32::MAX);
    let threshold = reader.float(&format!("{PREFIX}.preemption.cluster-utilization-threshold"), f32::MIN..=f32::MAX);
    let policy = PreemptionPolicy {
        interval: Duration::from_millis(interval.filter(|&ms| ms > 0).unwrap_or(500).unsigned_abs().into()),
        kill_wait: Duration::from_millis(kill_wait),
        observe_only: false,
        round_budget: 1.0,
        dead_zone: 0.0,
        damping: 1.0,
        utilization_threshold: threshold.unwrap_or(0.8),
        within_queues: None,
    };
    let enabled = reader.boolean(&format!("{PREFIX}.preemption")).unwrap_or(false);
    for key in reader.keys_under(&format!("{PREFIX}.am.preemption")) {
        if reader.boolean(&key) == Some(false) && enabled {
            reader.warn(&key, "is ignored; to protect a queue's AMs, set its allowPreemptionFrom to false");
        }
    }
    enabled.then_some(policy)
}
