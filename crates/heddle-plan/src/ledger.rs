//! What is booked over time, by everyone or by one user.

use crate::profile::{Profile, Span, repeated};
use crate::{Effort, Load, Refusal, Reservation};

#[derive(PartialEq)]
pub(crate) struct Ledger {
    pub(crate) cycle: i64,
    pub(crate) reservations: usize,
    /// What its reservations cost in memory: their slices, times their repeats in a cycle.
    pub(crate) slices: usize,
    once: Profile<Load>,
    /// The recurring ones, over one cycle from time 0. As in Hadoop, they count even before they first arrive.
    recurring: Profile<Load>,
}

impl Ledger {
    pub(crate) fn new(cycle: i64) -> Ledger {
        Ledger { cycle, reservations: 0, slices: 0, once: Profile::default(), recurring: Profile::default() }
    }

    pub(crate) fn enter(&mut self, reservation: &Reservation, sign: i64) {
        let add = |booked: Load, own: Load| booked + own * sign;
        match reservation.definition.period {
            0 => self.once.merge(&reservation.load, add),
            period => self.recurring.merge(&repeated(&reservation.load, period, 0..self.cycle), add),
        }
        let slices = reservation.slices_in(self.cycle).cast_signed();
        self.reservations = self.reservations.wrapping_add_signed(sign as isize);
        self.slices = self.slices.wrapping_add_signed(sign as isize * slices);
    }

    /// What entering a reservation with this period costs, at most.
    pub(crate) fn cost_of_entering(&self, period: i64, span: &Span) -> usize {
        if period == 0 { self.once.len_in(span) } else { self.recurring.len() }
    }

    pub(crate) fn last_single_end(&self) -> i64 {
        self.once.span().end
    }

    /// With a period, each moment has the most that is booked then or any number of periods later.
    pub(crate) fn booked(&self, span: Span, period: i64, effort: &mut Effort) -> Result<Profile<Load>, Refusal> {
        let add = |once: Load, recurring: Load| once + recurring;
        if period == 0 {
            let recurring = unroll(&self.recurring, self.cycle, span.clone(), effort)?;
            effort.spend(self.once.len_in(&span) + recurring.len() + 1)?;
            return Ok(self.once.zip(&recurring, span, add));
        }
        let once = fold(&self.once, span.start..self.once.span().end, self.cycle, effort)?;
        let over_cycle = once.zip(&self.recurring, 0..self.cycle, add);
        unroll(&fold(&over_cycle, 0..self.cycle, period, effort)?, period, span, effort)
    }
}

fn unroll(lap: &Profile<Load>, period: i64, span: Span, effort: &mut Effort) -> Result<Profile<Load>, Refusal> {
    let (laps, rest) = ((span.end - span.start) / period, (span.end - span.start) % period);
    let from = span.start.rem_euclid(period);
    let in_rest = lap.len_in(&(from..from + rest)) + lap.len_in(&(from - period..from + rest - period));
    effort.spend((laps as usize).saturating_mul(lap.len()).saturating_add(in_rest))?;
    Ok(repeated(lap, period, span))
}

/// Winds `span` of the profile round one period from time 0, and keeps the most of all laps.
fn fold(profile: &Profile<Load>, span: Span, period: i64, effort: &mut Effort) -> Result<Profile<Load>, Refusal> {
    let (mut laps, mut current) = (Vec::<Profile<Load>>::new(), None);
    for (mut piece, load) in profile.pieces(span).filter(|(_, load)| *load != Load::default()) {
        // One whole lap at this load says all that more of them would.
        piece.end = piece.end.min(piece.start + period);
        while !piece.is_empty() {
            let start = piece.start.div_euclid(period) * period;
            if current.replace(start) != Some(start) {
                laps.push(Profile::default());
            }
            let end = piece.end.min(start + period);
            laps.last_mut().expect("one was just pushed").push(piece.start - start..end - start, load);
            piece.start = end;
        }
    }
    while laps.len() > 1 {
        effort.spend(laps.iter().map(Profile::len).sum())?;
        let most = |pair: &[Profile<Load>]| pair[0].zip(&pair[pair.len() - 1], 0..period, Load::each_max);
        laps = laps.chunks(2).map(most).collect();
    }
    let lap = laps.pop().unwrap_or_default();
    effort.spend(lap.len())?;
    Ok(lap)
}
