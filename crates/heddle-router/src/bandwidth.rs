//! A member's spare bandwidth, from two readings of its meters. No I/O or clock.

use std::collections::HashMap;
use std::time::Duration;

use heddle_wire::federation::Meter;

const SUBMISSION_OPS: i64 = 100;

#[derive(Default)]
pub(crate) struct Rates {
    /// The root's is first.
    gauges: Vec<Gauge>,
}

struct Gauge {
    meter: Meter,
    /// In ops a second.
    used: i64,
}

impl Rates {
    /// A meter that is new, or has started again, counts as idle until its next reading.
    pub(crate) fn after(&self, elapsed: Duration, meters: Vec<Meter>) -> Rates {
        let before: HashMap<&str, u64> =
            self.gauges.iter().map(|gauge| (&*gauge.meter.queue, gauge.meter.ops)).collect();
        let gauge = |meter: Meter| {
            let ops = before.get(&*meter.queue).map_or(0, |&before| meter.ops.saturating_sub(before));
            Gauge { used: (ops as f64 / elapsed.as_secs_f64().max(0.001)) as i64, meter }
        };
        Rates { gauges: meters.into_iter().map(gauge).collect() }
    }

    /// What is used, and what there is.
    pub(crate) fn whole(&self) -> (u64, u64) {
        self.gauges.first().map_or((0, 0), |root| (root.used.unsigned_abs(), root.meter.limit.into()))
    }

    /// Under the tightest limit on the queue or above it. It is negative during a burst.
    pub(crate) fn spare(&self, queue: &str) -> i64 {
        let above = self.gauges.iter().filter(|gauge| gauge.covers(queue));
        above.map(|gauge| i64::from(gauge.meter.limit) - gauge.used).min().unwrap_or(0)
    }

    /// Until the next reading has it, or all the apps of one second would go the same way.
    pub(crate) fn count_submission(&mut self, queue: &str) {
        for gauge in self.gauges.iter_mut().filter(|gauge| gauge.covers(queue)) {
            gauge.used = gauge.used.saturating_add(SUBMISSION_OPS);
        }
    }
}

impl Gauge {
    fn covers(&self, queue: &str) -> bool {
        queue.strip_prefix(&self.meter.queue).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

#[test]
fn the_tightest_limit_above_a_queue_counts() {
    let read = |root, etl| {
        let meter = |queue: &str, ops, limit| Meter { queue: queue.into(), ops, limit };
        vec![meter("root", root, 1000), meter("root.etl", etl, 200)]
    };
    let first = Rates::default().after(Duration::ZERO, read(5000, 5000));
    assert_eq!(first.spare("root.etl"), 200);
    let mut rates = first.after(Duration::from_secs(2), read(5600, 5300));
    assert_eq!(["root.etl.night", "root.etl2"].map(|queue| rates.spare(queue)), [50, 700]);
    rates.count_submission("root.etl2");
    assert_eq!((rates.spare("root.etl"), rates.whole()), (50, (400, 1000)));
    assert_eq!(rates.after(Duration::from_secs(1), read(3, 0)).whole(), (0, 1000), "the RM has restarted");
}
