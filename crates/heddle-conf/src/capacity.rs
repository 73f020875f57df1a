//! The capacity scheduler's settings that hold for the whole cluster.

use heddle_model::{Calculator, LocalityPolicy, SchedulerPolicy};

use crate::queues;
use crate::reader::Reader;

pub(crate) const FILE: &str = "capacity-scheduler.xml";

pub(crate) fn read(reader: &mut Reader, base: SchedulerPolicy) -> SchedulerPolicy {
    let root = queues::read(reader, base.maximum_allocation);
    SchedulerPolicy { calculator: calculator(reader), locality: locality(reader, base.locality), root, ..base }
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
