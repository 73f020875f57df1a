//! A reservation that has been admitted, and what it has at any time.

use std::ops::Range;
use std::sync::Arc;

use heddle_model::{Definition, ReservationId, Terms, Time};

use crate::Load;
use crate::profile::{Profile, Span, repeated};

#[derive(Debug)]
pub struct Reservation {
    pub id: ReservationId,
    /// The path of its plan's queue.
    pub plan: Arc<str>,
    pub user: Arc<str>,
    pub definition: Definition,
    pub terms: Terms,
    pub accepted_at: Time,
    /// Rises with each admission to its plan.
    pub(crate) serial: u64,
    /// From its arrival to its deadline, in whole steps. This and the load are those of its first occurrence.
    pub(crate) window: Span,
    pub(crate) load: Profile<Load>,
}

/// What an open reservation's queue has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Standing {
    pub load: Load,
    pub masters: Option<u32>,
    /// When it next has more memory than now.
    pub rises_at: Option<Time>,
}

impl Reservation {
    /// Of its first occurrence, as is the next.
    pub fn window(&self) -> Range<Time> {
        Time(self.window.start)..Time(self.window.end)
    }

    pub fn slices(&self) -> impl Iterator<Item = (Range<Time>, Load)> {
        self.load.slices().map(|(span, load)| (Time(span.start)..Time(span.end), load))
    }

    /// The window of the first occurrence that has not ended by `time`.
    pub fn window_after(&self, time: Time) -> Option<Range<Time>> {
        let shift = self.shift_at(time.0);
        (time.0 < self.window.end + shift).then(|| Time(self.window.start + shift)..Time(self.window.end + shift))
    }

    pub fn load_at(&self, time: Time) -> Load {
        self.load.at(time.0 - self.shift_at(time.0))
    }

    pub(crate) fn load_over(&self, span: Span) -> Profile<Load> {
        match self.definition.period {
            0 => self.load.map(span, |load| load),
            period => repeated(&self.load, period, span.start.max(self.window.start)..span.end),
        }
    }

    pub(crate) fn slices_in(&self, cycle: i64) -> usize {
        self.load.slices().count() * cycle.checked_div(self.definition.period).unwrap_or(1) as usize
    }

    /// What its queue has, if it has one, and when that next changes. The queue opens `lead` before the arrival, so
    /// that an app can follow its booking at once.
    pub(crate) fn standing_at(&self, now: Time, lead: i64) -> (Option<Standing>, Option<Time>) {
        let Some(window) = self.window_after(now) else { return (None, None) };
        if now.0 < window.start.0 - lead {
            return (None, Some(Time(window.start.0 - lead)));
        }
        let shift = window.start.0 - self.window.start;
        let mut pieces = self.load.pieces(now.0 - shift..self.window.end);
        let (current, load) = pieces.next().expect("the occurrence has not ended");
        let higher = pieces.find(|(_, later)| later.amount.memory() > load.amount.memory());
        let rises_at = higher.map(|(span, _)| Time(span.start + shift));
        (Some(Standing { load, masters: self.terms.masters, rises_at }), Some(Time(current.end + shift)))
    }

    /// How long after the first comes the occurrence that has not ended by `time`.
    fn shift_at(&self, time: i64) -> i64 {
        match self.definition.period {
            period if period > 0 && time >= self.window.end => ((time - self.window.end) / period + 1) * period,
            _ => 0,
        }
    }
}
