//! Skips the rounds of preemption that can find nothing new.
//!
//! While anything waits, the core wants a round every few seconds, which is millions in a trace of months. But a round
//! that does nothing, with nothing changed since, is followed by the same until an event or the end of a fair file's
//! timeout. The last round before each of those is kept, so that the later ones fall when they would have.

use std::collections::BTreeSet;
use std::time::Duration;

use heddle_model::SchedulerPolicy;

use super::HORIZON;
use crate::setup::every_queue;

/// The default skips nothing.
#[derive(Default)]
pub(super) struct Rounds {
    interval: Option<i64>,
    /// How long after the last change a warning can still come to a kill.
    patience: i64,
    timeouts: BTreeSet<i64>,
    /// When a timeout may end.
    alarms: BTreeSet<i64>,
    last_event: i64,
    last_round: i64,
}

impl Rounds {
    pub(super) fn new(policy: &SchedulerPolicy) -> Rounds {
        let Some(preemption) = policy.preemption else { return Rounds::default() };
        let millis = |span: Duration| span.as_millis().min(HORIZON as u128) as i64;
        let interval = millis(preemption.interval).max(1);
        let queues = every_queue(&policy.root).into_iter().map(|queue| queue.preemption);
        let timeouts = queues.flat_map(|own| [own.minimum_share_timeout, own.fair_share_timeout]).flatten();
        Rounds {
            interval: Some(interval),
            patience: 2 * (millis(preemption.kill_wait) + interval),
            timeouts: timeouts.map(millis).collect(),
            ..Rounds::default()
        }
    }

    /// The next round to run, where the core wants one when `due`. `None` if only an event could change anything.
    pub(super) fn next(
        &mut self,
        due: i64,
        now: i64,
        was_eventful: bool,
        has_warnings: bool,
        next_event: Option<i64>,
    ) -> Option<i64> {
        if was_eventful {
            self.last_event = now;
        }
        // A whole interval is left only in the turn of a round.
        let Some(interval) = self.interval.filter(|interval| due == now + interval) else { return Some(due) };
        if self.last_event >= std::mem::replace(&mut self.last_round, now) {
            // This round may have been the first to see somebody starved.
            self.alarms.extend(self.timeouts.iter().flat_map(|timeout| [now + timeout, now + timeout + 1]));
        }
        self.alarms = self.alarms.split_off(&(now + 1));
        if was_eventful || has_warnings && now - self.last_event <= self.patience {
            return Some(due);
        }
        let before_event = next_event.map(|time| (time - now) / interval);
        let after_alarm = self.alarms.first().map(|time| (time - now + interval - 1) / interval);
        before_event.into_iter().chain(after_alarm).min().map(|rounds| now + rounds.max(1) * interval)
    }
}
