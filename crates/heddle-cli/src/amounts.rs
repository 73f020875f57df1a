//! Sizes and lengths of time, as people read them.

use std::time::Duration;

use heddle_model::{Resource, counted, spelled};
use heddle_wire::proto;
use serde_json::{Value, json};

/// In the form that the commands read, to one decimal.
pub(crate) fn memory(mib: i64) -> String {
    let (scale, unit) = match mib {
        ..=0 => return "0".to_owned(),
        1..1024 => (1, 'M'),
        1024..0x10_0000 => (1 << 10, 'G'),
        _ => (1 << 20, 'T'),
    };
    format!("{}{unit}", (mib as f64 / f64::from(scale) * 10.0).round() / 10.0)
}

pub(crate) fn size(size: Resource) -> String {
    format!("{} and {}", memory(size.memory()), counted(size.vcores(), "core"))
}

/// Hadoop gives -1 for an amount that it does not know.
pub(crate) fn read(size: &Option<proto::Resource>) -> Resource {
    size.as_ref().map_or(Resource::ZERO, |size| of(size.memory_mib(), size.vcores()))
}

pub(crate) fn of(mib: i64, vcores: impl Into<i64>) -> Resource {
    Resource::new(mib, vcores.into()).map(|amount| amount.clamp(0, Resource::MAX_AMOUNT))
}

pub(crate) fn as_json(size: Resource) -> Value {
    json!({"memoryMiB": size.memory(), "vcores": size.vcores()})
}

pub(crate) fn length(millis: i64) -> String {
    spelled(Duration::from_millis(millis.max(0).unsigned_abs())).to_string()
}

/// In its two largest units.
pub(crate) fn rough_length(millis: i64) -> String {
    length(millis / 1000 * 1000).split(' ').take(2).collect()
}

/// As in `████░░░░░░  42%`. The figure may be over 100.
pub(crate) fn gauge(part: i64, whole: i64) -> String {
    const CELLS: usize = 10;
    if whole <= 0 {
        return "-".to_owned();
    }
    let fraction = part.max(0) as f64 / whole as f64;
    let full = ((fraction * CELLS as f64).ceil() as usize).min(CELLS);
    format!("{}{} {:3.0}%", "█".repeat(full), "░".repeat(CELLS - full), fraction * 100.0)
}

/// A state as Hadoop's users know it, from its name in the messages.
pub(crate) fn state_name(name: &'static str) -> &'static str {
    name.split_once("_STATE_").or_else(|| name.split_once("_STATUS_")).map_or(name, |(_, state)| state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_short() {
        assert_eq!([-1, 512, 1024, 1536, 3 << 20].map(memory), ["0", "512M", "1G", "1.5G", "3T"]);
        assert_eq!([999, 61_500, 3_723_000].map(rough_length), ["0s", "1m1s", "1h2m"]);
        assert_eq!([gauge(1, 4), gauge(3, 2), gauge(1, 0)], ["███░░░░░░░  25%", "██████████ 150%", "-"]);
    }
}
