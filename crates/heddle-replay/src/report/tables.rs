//! The figures for each queue, as cells that both reports show.

use super::{Report, Side};
use crate::replay::QueueTally;
use crate::words::{grouped, percent, plain, span};

/// What stands for a figure that does not exist.
const NONE: &str = "-";

pub(super) struct Table {
    pub(super) title: &'static str,
    pub(super) legend: &'static str,
    /// Each has one column for each replay.
    pub(super) headings: Vec<&'static str>,
    /// Each queue with its cells. The last is for all queues.
    pub(super) rows: Vec<(String, Vec<String>)>,
    /// How many queues are left out.
    pub(super) unlisted: usize,
}

type Measure = (&'static str, fn(&QueueTally, &Side) -> Option<String>);

const TABLES: [(&str, &str, &[Measure]); 3] = [
    (
        "Waits",
        "From an app's submission to its first task. The reason is what first held apps back, weighted by their waits.",
        &[
            ("Median", |tally, _| percentile(&tally.waits, 50).map(span)),
            ("95th", |tally, _| percentile(&tally.waits, 95).map(span)),
            ("Longest", |tally, _| tally.waits.last().copied().map(span)),
            ("Reason", |tally, _| {
                tally.reasons.iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|(reason, _)| (*reason).to_owned())
            }),
        ],
    ),
    (
        "Apps",
        "The times are from an app's submission to its end.",
        &[
            ("Submitted", |tally, _| Some(grouped(tally.apps))),
            ("Finished", |tally, _| Some(grouped(tally.turnarounds.len() as u64))),
            ("Median", |tally, _| percentile(&tally.turnarounds, 50).map(span)),
            ("95th", |tally, _| percentile(&tally.turnarounds, 95).map(span)),
        ],
    ),
    (
        "Shares and preemptions",
        "Shares are of the whole cluster. Lost is how long the preempted containers had run.",
        &[
            ("Guarantee", |tally, _| tally.guarantee.map(percent)),
            ("Mean", |tally, side| Some(percent(mean_share(tally, side)))),
            ("Peak", |tally, _| Some(percent(tally.share.peak))),
            ("Preempted", |tally, _| Some(grouped(tally.preempted))),
            ("Lost", |tally, _| Some(span(tally.lost))),
        ],
    ),
];

impl Report {
    /// They list the `most` queues that used most, by name.
    pub(super) fn tables(&self, most: usize) -> [Table; 3] {
        let mut paths = self.busiest_queues();
        let unlisted = paths.len().saturating_sub(most);
        paths.truncate(most);
        paths.sort_unstable();
        TABLES.map(|(title, legend, measures)| {
            let row = |path: Option<&str>| {
                let cell = |(_, figure): &Measure, side: &Side| {
                    let tally = path.map_or(Some(side.outcome.all()), |path| side.outcome.queue(path));
                    tally.and_then(|tally| figure(tally, side)).unwrap_or_else(|| NONE.to_owned())
                };
                let cells = measures.iter().flat_map(|measure| self.sides.iter().map(|side| cell(measure, side)));
                (plain(path.unwrap_or("All queues")), cells.collect())
            };
            let rows = paths.iter().copied().map(Some).chain([None]).map(row).collect();
            Table { title, legend, headings: measures.iter().map(|measure| measure.0).collect(), rows, unlisted }
        })
    }
}

/// The least of the sorted values that this many in a hundred do not exceed.
pub(super) fn percentile(sorted: &[i64], rank: usize) -> Option<i64> {
    sorted.get((sorted.len() * rank).div_ceil(100).saturating_sub(1)).copied()
}

pub(super) fn mean_share(tally: &QueueTally, side: &Side) -> f64 {
    tally.share.area() / side.outcome.end.max(1) as f64
}
