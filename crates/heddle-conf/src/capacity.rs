//! A capacity file. This module has the settings that hold for the whole cluster, and `tree` reads the queues.

mod keys;
mod limits;
mod plan;
mod preemption;
mod shares;
mod siblings;
mod templates;
mod tree;
mod unread;

use std::collections::BTreeMap;
use std::time::Duration;

use heddle_model::{Calculator, LocalityPolicy, SchedulerPolicy};

use crate::placement;
use crate::reader::Reader;

use keys::V2;
pub(crate) use keys::{OWN_QUEUE_PREFIX, PREFIX};
pub(crate) use limits::parse_size;
pub(crate) use unread::Paths;

pub(crate) const FILE: &str = "capacity-scheduler.xml";

pub(crate) fn read(reader: &mut Reader, base: SchedulerPolicy) -> SchedulerPolicy {
    let base = SchedulerPolicy {
        calculator: calculator(reader),
        locality: locality(reader, base.locality),
        maximum_apps: limits::apps(reader, &format!("{PREFIX}maximum-applications")).unwrap_or(base.maximum_apps),
        user_parallel_apps: user_parallel_apps(reader),
        default_user_parallel_apps: limits::parallel_apps(reader, &format!("{PREFIX}user.max-parallel-apps")),
        preemption: preemption::read(reader),
        idle_queue_lifetime: idle_queue_lifetime(reader).or(base.idle_queue_lifetime).filter(|_| removes_idle(reader)),
        ..base
    };
    let root = tree::read(reader, &base);
    let placement = placement::read_capacity(reader, &root);
    Paths::new(&root).warn_of_unread(reader, PREFIX);
    SchedulerPolicy { root, placement, ..base }
}

fn user_parallel_apps(reader: &mut Reader) -> BTreeMap<String, usize> {
    let prefix = format!("{PREFIX}user.");
    let keys = reader.keys_under(&prefix);
    let limit = |key: &String| {
        let user = key[prefix.len()..].strip_suffix(".max-parallel-apps")?;
        Some((user.to_owned(), limits::parallel_apps(reader, key)?))
    };
    keys.iter().filter_map(limit).collect()
}

fn idle_queue_lifetime(reader: &mut Reader) -> Option<Duration> {
    reader.integer(&format!("{PREFIX}{V2}.queue-expiration-time"), 0..=u32::MAX.into()).map(Duration::from_secs)
}

/// One lifetime holds for all queues, so a queue that asks to be kept keeps them all.
fn removes_idle(reader: &mut Reader) -> bool {
    let mut keys = reader.keys_under(PREFIX);
    keys.retain(|key| key.ends_with(".queue-auto-removal.enable") && reader.boolean(key) == Some(false));
    keys.is_empty()
}

fn calculator(reader: &mut Reader) -> Calculator {
    const PACKAGE: &str = "org.apache.hadoop.yarn.util.resource.";
    let expected = format!("{PACKAGE}DefaultResourceCalculator or {PACKAGE}DominantResourceCalculator");
    let parse = |class: &str| match class.strip_prefix(PACKAGE)? {
        "DefaultResourceCalculator" => Some(Calculator::Memory),
        "DominantResourceCalculator" => Some(Calculator::Dominant),
        _ => None,
    };
    reader.parsed("yarn.scheduler.capacity.resource-calculator", &expected, parse).unwrap_or_default()
}

fn locality(reader: &mut Reader, usual: LocalityPolicy) -> LocalityPolicy {
    let to_rack = reader.integer("yarn.scheduler.capacity.node-locality-delay", -1..=i32::MAX);
    let to_any = reader.integer("yarn.scheduler.capacity.rack-locality-additional-delay", -1..=i32::MAX);
    let resets = reader.boolean("yarn.scheduler.capacity.rack-locality-full-reset");
    LocalityPolicy {
        offers_before_rack: to_rack.map_or(usual.offers_before_rack, |offers| offers.try_into().unwrap_or(0)),
        more_offers_before_any: to_any.and_then(|offers| offers.try_into().ok()),
        rack_grant_resets: resets.unwrap_or(usual.rack_grant_resets),
        ..usual
    }
}
