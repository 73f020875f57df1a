//! Which scheduler the files are for, and the settings that both kinds share.

use std::path::PathBuf;
use std::time::Duration;

use heddle_model::{LocalityPolicy, SchedulerKind, SchedulerPolicy};

use crate::capacity::{OWN_QUEUE_PREFIX, Paths};
use crate::reader::Reader;
use crate::{bandwidth, capacity, fair, resources};

pub(crate) const CLASS: &str = "yarn.resourcemanager.scheduler.class";
pub(crate) const ALLOCATION_FILE: &str = "yarn.scheduler.fair.allocation.file";
pub(crate) const PLACEMENT: &str = "heddle.placement";
const CAPACITY_CLASS: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler";
pub(crate) const FAIR_CLASS: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

pub(crate) fn kind(reader: &mut Reader) -> SchedulerKind {
    let parse = |class: &str| match class {
        CAPACITY_CLASS => Some(SchedulerKind::Capacity),
        FAIR_CLASS => Some(SchedulerKind::Fair),
        _ => None,
    };
    reader.parsed(CLASS, &format!("{CAPACITY_CLASS} or {FAIR_CLASS}"), parse).unwrap_or_default()
}

/// The fair scheduler's file, which need not exist. A relative name is in the configuration folder.
pub(crate) fn allocation_file(reader: &mut Reader) -> PathBuf {
    let name = reader.path(ALLOCATION_FILE).unwrap_or_else(|| "fair-scheduler.xml".into());
    reader.folder().join(name)
}

/// Each scheduler's reader starts from a policy that has the resource types, the allocation sizes, the heartbeat
/// interval, `pack` and `maximum_priority`.
pub(crate) fn read(reader: &mut Reader, heartbeat_interval: Duration) -> SchedulerPolicy {
    let usual = SchedulerPolicy::default();
    let resource_types = resources::read_types(reader);
    let kind = kind(reader);
    let (minimum_allocation, maximum_allocation) =
        resources::allocation_bounds(reader, &resource_types, kind == SchedulerKind::Fair);
    let mut increment = minimum_allocation;
    match kind {
        SchedulerKind::Capacity => (0..resource_types.all().len()).for_each(|at| increment[at] = increment[at].max(1)),
        SchedulerKind::Fair => increment = resources::fair_increment(reader, &resource_types),
    }
    let pack = |text: &str| ["spread", "pack"].iter().position(|way| way.eq_ignore_ascii_case(text));
    let base = SchedulerPolicy {
        kind,
        resource_types,
        minimum_allocation,
        increment,
        maximum_allocation,
        locality: LocalityPolicy { heartbeat_interval, ..usual.locality },
        pack: reader.parsed(PLACEMENT, "spread or pack", pack) == Some(1),
        maximum_priority: reader.integer("yarn.cluster.max-application-priority", i32::MIN..=i32::MAX).unwrap_or(0),
        apps_per_user: reader
            .integer("heddle.limits.apps-per-user", 1..=i32::MAX as usize)
            .unwrap_or(usual.apps_per_user),
        ..usual
    };
    let mut policy = match kind {
        SchedulerKind::Capacity => capacity::read(reader, base),
        SchedulerKind::Fair => fair::read(reader, base),
    };
    policy.total_bandwidth = bandwidth::read(reader, &mut policy.root);
    Paths::new(&policy.root).warn_of_unread(reader, OWN_QUEUE_PREFIX);
    policy
}
