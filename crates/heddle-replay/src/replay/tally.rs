//! What came of a replay, for each queue and for all of them.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::Resource;

use super::Series;
use crate::setup::Setup;
use crate::words::counted;

/// The position of the tally of all queues.
const ALL: usize = 0;

#[derive(Debug, Default, PartialEq)]
pub(crate) struct Outcome {
    tallies: Vec<QueueTally>,
    positions: BTreeMap<Arc<str>, usize>,
    /// By fate, tally and kind of reason.
    failures: BTreeMap<(Fate, usize, String), Failure>,
    /// When the last thing happened.
    pub(crate) end: i64,
    /// Why the replay was stopped early.
    pub(crate) cut: Option<String>,
    pub(crate) notes: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub(crate) struct QueueTally {
    pub(crate) path: Arc<str>,
    pub(crate) apps: u64,
    /// From each app's submission to its first task, and to its end. They are sorted once the replay is over.
    pub(crate) waits: Vec<i64>,
    pub(crate) turnarounds: Vec<i64>,
    /// The waits, added up by what first held each app back.
    pub(crate) reasons: BTreeMap<&'static str, f64>,
    pub(crate) guarantee: Option<f64>,
    /// Its part of the cluster.
    pub(crate) share: Series,
    /// The containers that it has asked for and not got.
    pub(crate) waiting: Series,
    pub(crate) preempted: u64,
    /// How long those had run.
    pub(crate) lost: i64,
    level: Level,
}

#[derive(Debug, Default, PartialEq)]
pub(super) struct Level {
    pub(super) used: Resource,
    pub(super) waiting: i64,
    since: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fate {
    Stuck,
    Rejected,
    Killed,
}

/// Apps of one queue that did not finish for one kind of reason, with the first as the example.
#[derive(Debug, PartialEq)]
pub(crate) struct Failure {
    pub(crate) count: u64,
    pub(crate) app: String,
    pub(crate) why: String,
}

impl QueueTally {
    #[cfg(test)]
    pub(super) fn left_over(&self) -> (Resource, i64) {
        (self.level.used, self.level.waiting)
    }

    fn advance_to(&mut self, setup: &Setup, now: i64) {
        if std::mem::replace(&mut self.level.since, now) < now {
            self.share.extend_to(now, setup.share(&self.level.used, &setup.total()));
            self.waiting.extend_to(now, self.level.waiting as f64);
        }
    }
}

impl Outcome {
    pub(crate) fn all(&self) -> &QueueTally {
        &self.tallies[ALL]
    }

    pub(crate) fn queue(&self, path: &str) -> Option<&QueueTally> {
        self.positions.get(path).map(|&at| &self.tallies[at])
    }

    pub(crate) fn queues(&self) -> &[QueueTally] {
        &self.tallies[ALL + 1..]
    }

    /// Each with its queue.
    pub(crate) fn failures(&self) -> impl Iterator<Item = (Fate, &str, &Failure)> {
        self.failures.iter().map(|((fate, at, _), failure)| (*fate, &*self.tallies[*at].path, failure))
    }

    pub(super) fn new() -> Outcome {
        Outcome { tallies: vec![QueueTally::default()], ..Outcome::default() }
    }

    /// Counts an app, and returns the position of its queue's tally.
    pub(super) fn admit(&mut self, path: &Arc<str>) -> usize {
        let at = *self.positions.entry(path.clone()).or_insert_with(|| {
            self.tallies.push(QueueTally { path: path.clone(), ..QueueTally::default() });
            self.tallies.len() - 1
        });
        self.both(at, |tally| tally.apps += 1);
        at
    }

    pub(super) fn change(&mut self, setup: &Setup, at: usize, now: i64, change: impl Fn(&mut Level)) {
        self.end = now;
        self.both(at, |tally| {
            tally.advance_to(setup, now);
            change(&mut tally.level);
        });
    }

    pub(super) fn record_guarantee(&mut self, at: usize, guarantee: Option<f64>) {
        self.tallies[at].guarantee = guarantee;
    }

    pub(super) fn record_start(&mut self, at: usize, wait: i64, reason: Option<&'static str>) {
        self.both(at, |tally| {
            tally.waits.push(wait);
            if let Some(reason) = reason.filter(|_| wait > 0) {
                *tally.reasons.entry(reason).or_default() += wait as f64;
            }
        });
    }

    pub(super) fn record_kill(&mut self, at: usize, time_run: i64) {
        self.both(at, |tally| {
            (tally.preempted, tally.lost) = (tally.preempted + 1, tally.lost.saturating_add(time_run))
        });
    }

    pub(super) fn record_finish(&mut self, at: usize, turnaround: i64) {
        self.both(at, |tally| tally.turnarounds.push(turnaround));
    }

    pub(super) fn record_failure(&mut self, at: usize, fate: Fate, kind: &str, app: &str, why: impl Fn() -> String) {
        let first = || Failure { count: 0, app: app.to_owned(), why: why() };
        self.failures.entry((fate, at, kind.to_owned())).or_insert_with(first).count += 1;
    }

    pub(super) fn close(&mut self, setup: &Setup, cut: Option<&str>, unsubmitted: usize) {
        for tally in &mut self.tallies {
            tally.advance_to(setup, self.end);
            tally.waits.sort_unstable();
            tally.turnarounds.sort_unstable();
        }
        let left = (unsubmitted > 0).then(|| format!(" with {} still to come", counted(unsubmitted as u64, "app")));
        let left = left.unwrap_or_default();
        self.cut = cut.map(|why| format!("The replay was stopped{left}, because {why}."));
    }

    fn both(&mut self, at: usize, change: impl Fn(&mut QueueTally)) {
        change(&mut self.tallies[ALL]);
        change(&mut self.tallies[at]);
    }
}
