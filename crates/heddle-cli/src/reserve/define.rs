//! Makes a definition of a wish, alone or as a change to one that is booked.

use heddle_model::{Definition, Resource, Stage, StageOrder, Terms, Time, counted};

use super::words::{BadWords, EXAMPLE, End, StageWish, Wish};
use crate::amounts::length;
use crate::clock::Clock;

pub(super) struct Drafter<'a> {
    pub(super) clock: &'a Clock,
    /// The RM rounds an arrival up to a multiple of this many milliseconds, and a deadline down.
    pub(super) step: i64,
}

impl Drafter<'_> {
    /// Whatever the wish leaves out is as in `old`. Terms that are written in `name` count too.
    pub(super) fn define(&self, wish: &Wish, name: &str, old: Option<&Definition>) -> Result<Definition, BadWords> {
        let arrival = match (&wish.start, old) {
            (Some(start), _) => self.rounded_up(start.as_start(self.clock)?.max(self.clock.now).0),
            (None, Some(old)) => old.arrival.0,
            (None, None) => self.rounded_up(self.clock.now.0),
        };
        let start = self.rounded_up(arrival);
        let deadline = match &wish.end {
            Some(End::By(end) | End::Until(end)) => Some(end.as_end(Time(arrival), self.clock)?.0),
            Some(End::Within(length)) => Some(start + self.rounded_up(*length)),
            // One that had no time to spare was booked by its length, and its end follows its start and its stages.
            None => old.filter(|old| self.has_slack(old)).map(|old| old.deadline.0),
        };
        if let (Some(moment), Some(deadline)) = (&wish.start, deadline.filter(|&deadline| deadline <= arrival)) {
            let deadline = self.clock.show(Time(deadline));
            let complaint =
                format!("this is not before its deadline, {deadline}: give a new one, as in \"done by 06:00\"");
            return Err(BadWords::at(&moment.place, complaint));
        }

        let whole_window = deadline.filter(|_| matches!(wish.end, Some(End::Until(_))) && wish.stages.len() <= 1);
        let whole_window = whole_window.map(|deadline| (deadline - deadline % self.step - start).max(self.step));
        let mut stages = stages(wish, old.map_or(&[], |old| &old.stages), whole_window)?;
        if let (Some(old), Some(length), [stage]) = (old, whole_window, &mut stages[..])
            && !self.has_slack(old)
            && stage.gang == stage.count
            && wish.stages.iter().all(|stage| stage.duration.is_none())
        {
            stage.duration = length;
        }
        let order = order(wish, old, stages.len())?;
        Ok(Definition {
            name: with_terms(name, wish, old),
            arrival: Time(arrival),
            deadline: Time(deadline.unwrap_or_else(|| start.saturating_add(self.needed(&stages, order)))),
            order,
            stages,
            period: wish.period.or(old.map(|old| old.period)).unwrap_or(0),
            priority: old.and_then(|old| old.priority),
        })
    }

    /// With one gang of a stage after another.
    fn needed(&self, stages: &[Stage], order: StageOrder) -> i64 {
        let turns = |stage: &Stage| i64::from(stage.count / stage.gang.max(1));
        let lengths = stages.iter().map(|stage| self.rounded_up(stage.duration).saturating_mul(turns(stage)));
        lengths.fold(0, if order.is_ordered() { i64::saturating_add } else { i64::max })
    }

    fn has_slack(&self, old: &Definition) -> bool {
        old.deadline.0.saturating_sub(self.rounded_up(old.arrival.0)) != self.needed(&old.stages, old.order)
    }

    fn rounded_up(&self, millis: i64) -> i64 {
        millis.max(0).saturating_add(self.step - 1) / self.step * self.step
    }
}

fn stages(wish: &Wish, old: &[Stage], usual_length: Option<i64>) -> Result<Vec<Stage>, BadWords> {
    let has = counted(old.len(), "stage");
    match (&wish.only_stage, &wish.stages[..]) {
        (Some((_, place)), _) if old.is_empty() => Err(BadWords::at(place, "only a change can name a stage")),
        (Some((number, place)), [wish]) => {
            let mut stages = old.to_vec();
            let own =
                stages.get_mut(*number as usize - 1).ok_or_else(|| BadWords::at(place, format!("it has {has}")))?;
            *own = stage(wish, Some(own), None)?;
            Ok(stages)
        }
        (Some((_, place)), _) => {
            Err(BadWords::at(place, "say what changes in that one stage, as in \"stage 2 for 3h\""))
        }
        (None, []) if old.is_empty() => Err(BadWords::at(&(0..0), format!("say what to book, as in \"{EXAMPLE}\""))),
        (None, []) => Ok(old.to_vec()),
        (None, all) if all.len() == old.len() => {
            all.iter().zip(old).map(|(wish, old)| stage(wish, Some(old), None)).collect()
        }
        (None, [one]) if !old.is_empty() => {
            let advice = format!("it has {has}: name one, as in \"stage 2 for 3h\", or give them all");
            Ok(vec![stage(one, None, usual_length).map_err(|_| BadWords::at(&one.place, advice))?])
        }
        (None, all) => all.iter().map(|wish| stage(wish, None, usual_length)).collect(),
    }
}

fn stage(wish: &StageWish, old: Option<&Stage>, usual_length: Option<i64>) -> Result<Stage, BadWords> {
    let lacks = |what: &str| BadWords::at(&wish.place, format!("this stage needs {what}"));
    let count = wish.count.or(old.map(|old| old.count)).ok_or_else(|| lacks("a count, as in \"20 containers\""))?;
    let mut size = old.map_or(Resource::new(0, 1), |old| old.size);
    size[0] = wish.memory.or(old.map(|old| old.size.memory())).ok_or_else(|| lacks("a size, as in \"of 4G\""))?;
    size[1] = wish.cores.map_or(size[1], i64::from);
    let old_gang = old.filter(|old| old.gang != old.count).map(|old| old.gang.max(1));
    let gang = wish.gang.unwrap_or(old_gang).unwrap_or(count).max(1);
    if count % gang != 0 {
        let fitting = (count / gang).max(1).saturating_mul(gang);
        let complaint =
            format!("{count} containers cannot go {gang} at a time: make it {fitting}, or \"all together\"");
        return Err(BadWords::at(&wish.place, complaint));
    }
    let duration = wish.duration.or(old.map(|old| old.duration)).or(usual_length.filter(|_| gang == count));
    Ok(Stage { size, count, gang, duration: duration.ok_or_else(|| lacks("a length, as in \"for 2h\""))? })
}

fn order(wish: &Wish, old: Option<&Definition>, stages: usize) -> Result<StageOrder, BadWords> {
    let old = old.filter(|_| stages > 1).map(|old| old.order);
    let order = match (wish.order, old) {
        (Some(StageOrder::InOrder), Some(StageOrder::InOrderWithoutGaps)) => StageOrder::InOrderWithoutGaps,
        (new, old) => new.or(old).unwrap_or_default(),
    };
    match &wish.allows_gaps {
        None => Ok(order),
        Some((_, place)) if stages > 1 && !order.is_ordered() => {
            Err(BadWords::at(place, "this is for stages that are joined by \"then\""))
        }
        Some((true, _)) => Ok(StageOrder::InOrder),
        Some((false, _)) => Ok(StageOrder::InOrderWithoutGaps),
    }
}

/// A name with a malformed term goes as it is, and the RM shows the right form.
fn with_terms(name: &str, wish: &Wish, old: Option<&Definition>) -> String {
    let Ok(named) = Terms::of(name) else { return name.to_owned() };
    let old = old.and_then(|old| Terms::of(&old.name).ok()).unwrap_or_default();
    let terms = Terms {
        masters: wish.masters.unwrap_or(named.masters.or(old.masters)),
        ops: wish.ops.unwrap_or(named.ops.or(old.ops)),
    };
    terms.write_into(name)
}

/// The stages, the period and the terms, in words that read back as the same.
pub(super) fn describe(definition: &Definition) -> String {
    let stage = |&Stage { size, count, gang, duration }: &Stage| {
        let memory = match size.memory() {
            mib if mib % 512 == 0 && mib < 1 << 20 => crate::amounts::memory(mib),
            mib => format!("{mib}M"),
        };
        let cores = if size.vcores() == 1 { String::new() } else { format!(" and {} cores", size.vcores()) };
        let gang = if gang == count { String::new() } else { format!(", {gang} at a time") };
        format!("{} of {memory}{cores} for {}{gang}", counted(count, "container"), length(duration))
    };
    let joiner = match definition.order {
        StageOrder::Any => ", or ",
        StageOrder::All => ", and ",
        StageOrder::InOrder | StageOrder::InOrderWithoutGaps => ", then ",
    };
    let terms = Terms::of(&definition.name).unwrap_or_default();
    let clauses = [
        Some(definition.stages.iter().map(stage).collect::<Vec<_>>().join(joiner)),
        (definition.order == StageOrder::InOrderWithoutGaps).then(|| "without gaps".to_owned()),
        match definition.period {
            0 => None,
            86_400_000 => Some("every day".to_owned()),
            period => Some(format!("every {}", length(period))),
        },
        terms.ops.map(|ops| format!("with {ops} ops")),
        terms.masters.map(|masters| format!("at most {}", counted(masters, "AM"))),
    ];
    clauses.into_iter().flatten().collect::<Vec<_>>().join(", ")
}
