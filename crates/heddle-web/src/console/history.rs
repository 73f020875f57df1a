//! The cluster's use over the last five minutes, hour and day, in a fixed amount of memory.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{Resource, Time};
use heddle_rm::ClusterLoad;
use serde_json::{Value, json};

use super::answer::Frame;

pub(super) const STEP: Duration = Duration::from_secs(2);
/// In seconds.
const SPANS: [u64; 3] = [300, 3600, 86_400];
const SAMPLES: u32 = 150;
/// A sample keeps the queues that use the most memory, and a chart names those that were kept with the most.
const QUEUES_KEPT: usize = 12;
const QUEUES_NAMED: usize = 6;

#[derive(Default)]
pub(super) struct History([VecDeque<Arc<Sample>>; SPANS.len()]);

pub(super) struct Chart {
    span: u64,
    samples: Vec<Arc<Sample>>,
}

struct Sample {
    at: Time,
    load: ClusterLoad,
}

impl History {
    pub(super) fn record(&mut self, at: Time, load: ClusterLoad) {
        let sample = Sample::new(at, load);
        for (samples, span) in self.0.iter_mut().zip(SPANS.map(Duration::from_secs)) {
            if samples.back().is_none_or(|last| at.since(last.at) >= span / SAMPLES) {
                samples.push_back(sample.clone());
                samples.retain(|sample| at.since(sample.at) < span);
            }
        }
    }

    /// The shortest span that covers so many seconds, ending with the present.
    pub(super) fn chart(&self, seconds: u64, now: Time, present: ClusterLoad) -> Chart {
        let index = SPANS.iter().position(|&span| span >= seconds).unwrap_or(SPANS.len() - 1);
        let samples = self.0[index].iter().cloned().chain([Sample::new(now, present)]);
        Chart { span: SPANS[index], samples: samples.collect() }
    }
}

impl Chart {
    pub(super) fn describe(&self, frame: &Frame) -> Value {
        let series = |part: &dyn Fn(&ClusterLoad) -> Resource| -> Vec<i64> {
            self.samples.iter().map(|sample| frame.one(&part(&sample.load))).collect()
        };
        let used_by = |load: &ClusterLoad, path: &str| {
            load.queues.iter().find(|(own, _)| **own == *path).map_or(Resource::ZERO, |&(_, used)| used)
        };
        let named = self.largest_queues();
        let queues = named.iter().map(|path| json!([path.strip_prefix("root."), series(&|load| used_by(load, path))]));
        json!({
            "span": self.span,
            "times": Value::from_iter(self.samples.iter().map(|sample| sample.at.0)),
            "queues": Value::from_iter(queues),
            "others": series(&|load| named.iter().fold(load.used, |rest, path| rest - used_by(load, path))),
            "pending": series(&|load| load.pending),
            "total": series(&|load| load.total),
        })
    }

    /// In the order in which they appeared, so that a newcomer changes no other's colour.
    fn largest_queues(&self) -> Vec<&str> {
        let mut seen: BTreeMap<&str, (usize, i64)> = BTreeMap::new();
        for (path, used) in self.samples.iter().flat_map(|sample| &sample.load.queues) {
            let order = seen.len();
            seen.entry(path).or_insert((order, 0)).1 += used.memory();
        }
        let mut queues = Vec::from_iter(seen);
        queues.sort_by_key(|&(_, (_, memory))| Reverse(memory));
        queues.truncate(QUEUES_NAMED);
        queues.sort_by_key(|&(_, (order, _))| order);
        queues.into_iter().map(|(path, _)| path).collect()
    }
}

impl Sample {
    fn new(at: Time, mut load: ClusterLoad) -> Arc<Sample> {
        if load.queues.len() > QUEUES_KEPT {
            load.queues.select_nth_unstable_by_key(QUEUES_KEPT, |(_, used)| Reverse(used.memory()));
            // A copy, since `truncate` would keep the room for all of them.
            load.queues = load.queues[..QUEUES_KEPT].to_vec();
        }
        load.queues.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        Arc::new(Sample { at, load })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load() -> ClusterLoad {
        let queues = (1..=20).map(|number| (format!("root.q{number}").into(), Resource::new(number, 1))).collect();
        ClusterLoad { total: Resource::new(300, 30), used: Resource::new(210, 20), pending: Resource::ZERO, queues }
    }

    #[test]
    fn each_span_keeps_a_bounded_number_of_samples_that_cover_it() {
        let (mut history, end) = (History::default(), Time(100_000_000));
        (0..end.0).step_by(2001).for_each(|at| history.record(Time(at), load()));
        for span in SPANS {
            let chart = history.chart(span, end, load());
            assert!((100..=151).contains(&chart.samples.len()), "{span}: {}", chart.samples.len());
            assert!(end.since(chart.samples[0].at).as_secs().abs_diff(span) < span / 50);
            assert!(chart.samples.iter().all(|sample| sample.load.queues.len() == QUEUES_KEPT));
            assert_eq!(chart.largest_queues(), (15..=20).map(|number| format!("root.q{number}")).collect::<Vec<_>>());
        }
    }
}
