//! What is wrong with a definition, whatever else is booked.

use heddle_model::{Definition, Resource, Stage, StageOrder, Time};

use crate::profile::Span;
use crate::{Plan, Refusal, round_down, round_up};

pub(crate) const DAY: i64 = 86_400_000;
pub(crate) const LONGEST_WINDOW_DAYS: i64 = 366;
pub(crate) const FURTHEST_DAYS: i64 = 5 * 366;
pub(crate) const MOST_STAGES: usize = 100;
/// For one reservation: its slices, times its repeats in a cycle.
pub(crate) const MOST_SLICES: usize = 20_000;

impl Plan {
    /// Returns its window, in whole steps.
    pub(crate) fn check(&self, definition: &Definition, now: Time) -> Result<Span, Refusal> {
        let &Definition { arrival, deadline, period, order, ref stages, .. } = definition;
        let (step, cycle, length) = (self.step(), self.everyone.cycle, deadline.0.saturating_sub(arrival.0));
        if deadline <= now {
            return Err(Refusal::PastDeadline(deadline));
        } else if length > LONGEST_WINDOW_DAYS * DAY || deadline.0 - now.0 > FURTHEST_DAYS * DAY {
            return Err(Refusal::TooLong);
        } else if !(1..=MOST_STAGES).contains(&stages.len()) {
            return Err(Refusal::Stages(stages.len()));
        } else if period != 0 && (period < length.max(1) || cycle % period != 0) {
            return Err(Refusal::Period { period, window: length, cycle });
        } else if period != 0 && cycle / period > MOST_SLICES as i64 {
            return Err(Refusal::TooFine);
        }
        for (stage, number) in stages.iter().zip(1..) {
            self.check_stage(stage).map_err(|fault| Refusal::Stage { number, fault })?;
        }
        let window = round_up(arrival.0.min(deadline.0), step)..round_down(deadline.0, step);
        let needed = self.least_length(definition);
        if window.end - window.start < needed {
            return Err(Refusal::ShortWindow { window: (window.end - window.start).max(0), needed, step });
        }
        let too_large = || stages.iter().map(gang_of).filter(|gang| !self.size.fits(gang, &self.size.total.amount));
        match too_large().next() {
            Some(gang) if order != StageOrder::Any || too_large().count() == stages.len() => {
                Err(Refusal::GangTooLarge(Box::new((gang, self.size.total.amount))))
            }
            _ => Ok(window),
        }
    }

    /// The time that it takes with all gangs of a stage side by side.
    pub(crate) fn least_length(&self, definition: &Definition) -> i64 {
        let durations = definition.stages.iter().map(|stage| round_up(stage.duration, self.step()));
        match definition.order {
            StageOrder::Any => durations.min().unwrap_or(0),
            StageOrder::All => durations.max().unwrap_or(0),
            StageOrder::InOrder | StageOrder::InOrderWithoutGaps => durations.sum(),
        }
    }

    fn check_stage(&self, stage: &Stage) -> Result<(), String> {
        let (Stage { size, count, gang, duration }, largest) = (stage, &self.size.largest_container);
        if *count < 1 || *gang < 1 || count % gang != 0 {
            Err(format!("its {count} containers are not a whole number of gangs of {gang}"))
        } else if !(1..=LONGEST_WINDOW_DAYS * DAY).contains(duration) {
            Err(format!("its duration of {duration} ms is not from 1 ms to {LONGEST_WINDOW_DAYS} days"))
        } else if size.memory() < 1 || !Resource::ZERO.fits_in(size) {
            Err(format!("its containers of {size} have no memory"))
        } else if !self.size.fits(size, largest) {
            Err(format!("its containers of {size} are larger than the maximum allocation of {largest}"))
        } else {
            Ok(())
        }
    }
}

/// An absurd one stays absurd, where the arithmetic of resources would wrap.
pub(crate) fn gang_of(stage: &Stage) -> Resource {
    stage.size.map(|amount| amount.saturating_mul(stage.gang.into()))
}
