//! Lays a definition's stages into free time, with the results of Hadoop's two agents.
//!
//! Everything works from the arrival forwards. A plan that favours late times hands over its mirror image.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use heddle_model::{Resource, Stage, StageOrder};

use crate::check::{MOST_SLICES, gang_of};
use crate::profile::{Profile, Span};
use crate::{Effort, Refusal, Size, round_down, round_up};

/// Moving this many changes of a profile aside takes about as long as working one out.
const MOVES_PER_STEP: usize = 32;

pub(crate) struct Canvas {
    pub(crate) size: Size,
    pub(crate) step: i64,
    pub(crate) order: StageOrder,
    pub(crate) stages: Vec<Stage>,
    pub(crate) window: Span,
    /// What this reservation may take.
    pub(crate) room: Profile<Resource>,
    /// What the plan has booked.
    pub(crate) load: Profile<Resource>,
}

#[derive(Clone, Copy)]
pub(crate) enum Way {
    /// Into the least loaded of the slots that the window divides into, in about so many rounds.
    Spread(u32),
    /// As early as possible.
    Pack,
}

/// `None` is no room.
type Placed<V> = Result<Option<Profile<V>>, Refusal>;

impl Canvas {
    pub(crate) fn mirrored(mut self) -> Canvas {
        self.stages.reverse();
        let window = -self.window.end..-self.window.start;
        Canvas { window, room: self.room.mirrored(), load: self.load.mirrored(), ..self }
    }

    pub(crate) fn place(&self, way: Way, effort: &mut Effort) -> Placed<Resource> {
        let mut arrival = self.window.start;
        loop {
            let Some(taken) = self.place_from(arrival, way, effort)? else { return Ok(None) };
            let gap = taken.pieces(taken.span()).find(|(_, amount)| *amount == Resource::ZERO);
            match (gap.filter(|_| self.order == StageOrder::InOrderWithoutGaps), way) {
                (None, _) => return Ok(Some(taken)),
                (Some(_), Way::Spread(_)) => return Ok(None),
                // What follows the gap cannot come sooner, so what precedes it must come later.
                (Some((gap, _)), Way::Pack) => arrival = taken.span().start + (gap.end - gap.start),
            }
        }
    }

    fn place_from(&self, arrival: i64, way: Way, effort: &mut Effort) -> Placed<Resource> {
        let mut taken = Profile::<Resource>::default();
        for (index, stage) in self.stages.iter().enumerate() {
            let start = if self.order.is_ordered() && index > 0 { taken.span().end } else { arrival };
            let (span, gang) = (start..self.latest_end(index, start, way), gang_of(stage));
            if span.is_empty() {
                return Ok(None);
            }
            effort.spend(self.room.len_in(&span) + taken.len() + 1)?;
            let fit = self.room.zip(&taken, span.clone(), |room, taken| self.size.times_in(&gang, &(room - taken)));
            let gangs = match way {
                Way::Spread(rounds) => self.spread(stage, span, &fit, &taken, rounds, effort)?,
                Way::Pack => self.pack(stage, span, fit, effort)?,
            };
            match (gangs, self.order) {
                (Some(gangs), _) => taken.merge(&gangs, |taken, gangs| taken + gang * gangs),
                (None, StageOrder::Any) => continue,
                (None, _) => return Ok(None),
            }
            if self.order == StageOrder::Any {
                break;
            }
        }
        Ok(Some(taken).filter(|taken| taken.len() > 0))
    }

    /// An ordered stage leaves time for those after it. When spreading, they split the slack by their work.
    fn latest_end(&self, index: usize, start: i64, way: Way) -> i64 {
        if !self.order.is_ordered() {
            return self.window.end;
        }
        let (own, rest) = (&self.stages[index], &self.stages[index..]);
        let needed: i64 = rest.iter().map(|stage| self.duration(stage)).sum();
        let latest = self.window.end - (needed - self.duration(own));
        let work = |stage: &Stage| stage.duration as f64 * stage.size.memory() as f64 * f64::from(stage.count);
        let part = work(own) / rest.iter().map(work).sum::<f64>();
        match way {
            Way::Pack => latest,
            Way::Spread(_) => {
                let slack = (latest - start - needed) as f64;
                round_down(start + self.duration(own) + (slack * part) as i64, self.step).min(latest)
            }
        }
    }

    /// `fit` is how many gangs there is room for. Returns how many are placed, over time.
    fn spread(
        &self,
        stage: &Stage,
        span: Span,
        fit: &Profile<i64>,
        taken: &Profile<Resource>,
        rounds: u32,
        effort: &mut Effort,
    ) -> Placed<i64> {
        let (duration, mut left) = (self.duration(stage), i64::from(stage.count / stage.gang));
        let count = ((span.end - span.start) / duration).min(MOST_SLICES as i64 / 2);
        let slot = |index: i64| span.start + index * duration..span.start + (index + 1) * duration;
        effort.spend(self.load.len_in(&span) + fit.len() + count as usize)?;
        let load = self.load.zip(taken, span.clone(), |load, taken| self.size.weigh(&(load + taken)));
        let cost = |index| load.pieces(slot(index)).map(|(span, load)| load * (span.end - span.start) as f64).sum();
        let room = |index| fit.pieces(slot(index)).map(|(_, gangs)| gangs).min().unwrap_or(0);
        // Costs are never negative, so they compare as their bits do.
        let entry = |cost: f64, index: i64, room: i64| (room > 0).then_some(Reverse((cost.to_bits(), index, room)));
        let mut cheapest: BinaryHeap<_> =
            (0..count).filter_map(|index| entry(cost(index), index, room(index))).collect();

        let (each_round, mut placed) =
            ((left / count.max(1) / i64::from(rounds.max(1))).max(1), vec![0; count as usize]);
        let cost_of_gang = self.size.weigh(&gang_of(stage)) * duration as f64;
        while left > 0 {
            effort.spend(1)?;
            let Some(Reverse((cost, index, room))) = cheapest.pop() else { return Ok(None) };
            let gangs = each_round.min(left).min(room);
            (left, placed[index as usize]) = (left - gangs, placed[index as usize] + gangs);
            cheapest.extend(entry(f64::from_bits(cost) + cost_of_gang * gangs as f64, index, room - gangs));
        }
        Ok(Some((0..).map(slot).zip(placed).collect()))
    }

    fn pack(&self, stage: &Stage, span: Span, mut fit: Profile<i64>, effort: &mut Effort) -> Placed<i64> {
        let (duration, mut left) = (self.duration(stage), i64::from(stage.count / stage.gang));
        let (mut start, mut placed) = (span.start, Profile::default());
        while left > 0 && start + duration <= span.end {
            // No start before the end of the tightest piece could take more.
            let (mut gangs, mut next) = (left, start + duration);
            for (piece, room) in fit.pieces(start..start + duration) {
                effort.spend(1)?;
                if room <= gangs {
                    (gangs, next) = (room, piece.end);
                }
                if gangs == 0 {
                    // A long stretch without room is passed in one step.
                    next = fit.pieces(piece.start..span.end).next().map_or(next, |(whole, _)| whole.end);
                    break;
                }
            }
            if gangs > 0 {
                let block = Profile::block(start..start + duration, gangs);
                effort.spend(fit.len() / MOVES_PER_STEP + 4 * (fit.len_in(&block.span()) + 1))?;
                fit.merge(&block, |room, gangs| room - gangs);
                placed.merge(&block, |placed: i64, gangs| placed + gangs);
            }
            (left, start) = (left - gangs, next);
        }
        Ok((left == 0).then_some(placed))
    }

    fn duration(&self, stage: &Stage) -> i64 {
        round_up(stage.duration, self.step)
    }
}
