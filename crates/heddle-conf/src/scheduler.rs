//! The capacity scheduler's settings that hold for the whole cluster.

use std::time::Duration;

use heddle_model::{Calculator, LocalityPolicy, Resource, SchedulerPolicy};

use crate::queues;
use crate::reader::Reader;

pub(crate) fn read(reader: &mut Reader, heartbeat_interval: Duration) -> SchedulerPolicy {
    let (least_memory, most_memory) = allocation_bounds(reader, "mb", Resource::MAX_AMOUNT);
    let (least_vcores, most_vcores) = allocation_bounds(reader, "vcores", i32::MAX.into());
    let maximum_allocation = Resource::new(most_memory, most_vcores);
    SchedulerPolicy {
        root: queues::read(reader, maximum_allocation),
        calculator: calculator(reader),
        minimum_allocation: Resource::new(least_memory, least_vcores),
        maximum_allocation,
        locality: locality(reader, heartbeat_interval),
    }
}

fn allocation_bounds(reader: &mut Reader, unit: &str, limit: i64) -> (i64, i64) {
    let [minimum, maximum] = ["minimum", "maximum"].map(|end| format!("yarn.scheduler.{end}-allocation-{unit}"));
    let least = reader.integer(&minimum, 1..=limit).unwrap_or(1);
    let most = reader.integer(&maximum, 1..=limit).unwrap_or(limit);
    if least > most && reader.is_set(&maximum) {
        reader.error(&maximum, format!("{most} is below the minimum of {least}; raise it, or lower {minimum}"));
    } else if least > most {
        reader.error(&minimum, format!("{least} is above the maximum of {most}; lower it, or raise {maximum}"));
    }
    (least, most)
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

fn locality(reader: &mut Reader, heartbeat_interval: Duration) -> LocalityPolicy {
    let usual = SchedulerPolicy::default().locality;
    let to_rack = reader.integer("yarn.scheduler.capacity.node-locality-delay", -1..=i32::MAX);
    let to_any = reader.integer("yarn.scheduler.capacity.rack-locality-additional-delay", -1..=i32::MAX);
    let resets = reader.boolean("yarn.scheduler.capacity.rack-locality-full-reset");
    LocalityPolicy {
        heartbeat_interval,
        offers_before_rack: to_rack.map_or(usual.offers_before_rack, |offers| offers.try_into().unwrap_or(0)),
        more_offers_before_any: to_any.and_then(|offers| offers.try_into().ok()),
        rack_grant_resets: resets.unwrap_or(usual.rack_grant_resets),
    }
}
