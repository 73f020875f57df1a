//! Queues' parts of the RM's bandwidth. The keys are the same for both kinds of scheduler file.

use heddle_model::{Bandwidth, QueuePolicy};

use crate::capacity::OWN_QUEUE_PREFIX;
use crate::reader::Reader;

const TOTAL: &str = "heddle.bandwidth.total";
pub(crate) const MOST_OPS: u32 = 1_000_000_000;

/// Fills in every queue's bandwidth, and returns the total.
pub(crate) fn read(reader: &mut Reader, root: &mut QueuePolicy) -> u32 {
    let total = reader.integer(TOTAL, 1..=MOST_OPS).unwrap_or(Bandwidth::USUAL_TOTAL);
    let promised = read_queue(reader, root, "root");
    if promised.ops > total.into() {
        let key = if reader.is_set(TOTAL) { TOTAL } else { &promised.key };
        let advice = format!("lower them, or raise {TOTAL}");
        reader.error(
            key,
            format!("queues are guaranteed {} ops a second, of a total of {total}; {advice}", promised.ops),
        );
    }
    total
}

/// What is guaranteed in a part of the tree, and one of the keys that say so.
#[derive(Default)]
struct Promised {
    ops: u64,
    key: String,
}

fn read_queue(reader: &mut Reader, queue: &mut QueuePolicy, path: &str) -> Promised {
    let key = |path: &str, bound: &str| format!("{OWN_QUEUE_PREFIX}{path}.bandwidth.{bound}");
    let (guaranteed, maximum) = (key(path, "guaranteed"), key(path, "maximum"));
    queue.bandwidth = Bandwidth {
        guaranteed: reader.integer(&guaranteed, 0..=MOST_OPS),
        maximum: reader.integer(&maximum, 1..=MOST_OPS),
    };
    if let Some(on_demand) = &mut queue.on_demand {
        let maximum = reader.integer(&key(&format!("{path}.*"), "maximum"), 1..=MOST_OPS);
        on_demand.leaf.bandwidth.maximum = maximum;
        if let Some(parent) = &mut on_demand.parent {
            parent.bandwidth.maximum = maximum;
        }
    }
    let mut promised = Promised::default();
    for child in &mut queue.children {
        let own = read_queue(reader, child, &format!("{path}.{}", child.name));
        if own.ops > 0 {
            promised = Promised { ops: promised.ops + own.ops, key: own.key };
        }
    }
    if let Some(own) = queue.bandwidth.guaranteed.map(u64::from) {
        if promised.ops > own {
            let below = promised.ops;
            reader
                .error(&guaranteed, format!("{own} is less than the {below} that the queues below it are guaranteed"));
        }
        promised = Promised { ops: own, key: guaranteed };
    }
    if let Some(most) = queue.bandwidth.maximum.filter(|&most| promised.ops > most.into()) {
        reader.error(&maximum, format!("{most} is less than the {} that is guaranteed in {path}", promised.ops));
    }
    promised
}
