//! For a request that found no room: what is in its way, and when it would fit.

use std::cmp::Reverse;
use std::ops::Range;

use heddle_model::{ReservationId, Time};

use crate::admission::{Candidate, Limits, Miss};
use crate::check::{DAY, LONGEST_WINDOW_DAYS};
use crate::placing::Way;
use crate::profile::Span;
use crate::{Effort, Load, Obstacle, Plan, Refusal, Reservation, millis, round_up};

const HOLDERS_NAMED: usize = 3;
/// How many of a recurring request's occurrences are searched for a holder.
const OCCURRENCES_SEARCHED: i64 = 24;
/// A start that is over its user's average is moved on by this part of the averaging window.
const TRIES_PER_WINDOW: i64 = 96;

impl Plan {
    pub(crate) fn obstacle(&self, new: &Candidate<'_>, window: Span, effort: &mut Effort) -> Result<Obstacle, Refusal> {
        let mut fits = |limits| {
            Ok::<_, Refusal>(self.canvas(new, window.clone(), limits, effort)?.place(Way::Pack, effort)?.is_some())
        };
        let lacks_ops = match fits(Limits::Resources)? {
            true if new.terms.ops.is_none() || fits(Limits::AndOps)? => {
                return Ok(Obstacle::UserPeak { most: self.size.total.part(self.policy.user_peak) });
            }
            has_resources => has_resources,
        };
        let weigh = |load: &Load| if lacks_ops { load.ops as u64 } else { self.size.weigh(&load.amount) as u64 };
        let period = new.request.definition.period;
        let booked = self.everyone.booked(window.clone(), period, effort)?;
        let peak = booked.pieces(window.clone()).min_by_key(|(_, load)| Reverse(weigh(load)));
        let (at, booked) = peak.map_or((window.start, Load::default()), |(span, load)| (span.start, load));

        let held = |other: &Reservation| match period {
            0 => weigh(&other.load_at(Time(at))),
            _ => {
                let first = at + round_up((other.load.span().start - at).max(0), period);
                let tries = if other.definition.period == 0 { 1 } else { OCCURRENCES_SEARCHED };
                (0..tries).map(|later| weigh(&other.load_at(Time(first + later * period)))).max().unwrap_or(0)
            }
        };
        effort.spend(self.entries.len())?;
        let others = self.reservations().filter(|other| other.id != new.request.id);
        let mut holders: Vec<(Reverse<u64>, ReservationId)> =
            others.map(|other| (Reverse(held(other)), other.id)).filter(|(weight, _)| weight.0 > 0).collect();
        holders.sort_unstable();
        Ok(Obstacle::Booked {
            lacks_ops,
            total: self.size.total,
            at: Time(at),
            booked,
            holders: holders.iter().take(HOLDERS_NAMED).map(|&(_, id)| id).collect(),
            more_holders: holders.len().saturating_sub(HOLDERS_NAMED),
        })
    }

    /// `None` also where the search takes too long.
    pub(crate) fn earliest(&mut self, new: &Candidate<'_>, window: Span, effort: &mut Effort) -> Option<Range<Time>> {
        let (period, step) = (new.request.definition.period, self.step());
        let mut from = window.start.max(round_up(new.now.0, step));
        let horizon = from + if period > 0 { 2 * period } else { LONGEST_WINDOW_DAYS * DAY };
        let mut reach = (window.end - window.start).max(step);
        while from < horizon {
            let until = horizon.min(from + 2 * reach);
            let canvas = self.canvas(new, from..until, Limits::AndUsers, effort).ok()?;
            let Some(taken) = canvas.place(Way::Pack, effort).ok()? else {
                (until < horizon).then_some(())?;
                reach *= 2;
                continue;
            };
            let span = taken.span();
            (period == 0 || span.end - span.start <= period).then_some(())?;
            // The agents do not find every placement, so only a window that they do fill is advised.
            let later = match self.attempt(new, span.clone(), effort).ok()? {
                Ok(reservation) => {
                    self.enter(&reservation, -1);
                    return Some(Time(span.start)..Time(span.end));
                }
                Err(Miss::NoRoomIn(_)) => step,
                Err(Miss::OverAverage(_)) => round_up((millis(self.policy.window) / TRIES_PER_WINDOW).max(1), step),
            };
            effort.spend(100).ok()?;
            from = span.start + later;
        }
        None
    }
}
