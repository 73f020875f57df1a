//! What is measured for monitoring. No decision reads it, and it is written once for a run of grants.

use std::time::Duration;

use heddle_model::{AppId, Time};
use smallvec::SmallVec;

use crate::{AppKey, AskKey, Books, Scheduler};

/// Later additions to an ask share the time of the last of these, so their waits are overstated and never hidden.
const BATCHES_KEPT: usize = 8;

/// Running totals of a queue and those below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Turnover {
    pub granted: u64,
    /// How long those had been asked for, added up.
    pub waited_millis: u64,
    pub preempted: u64,
}

/// An app's wish for containers that it does not have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub app: AppId,
    /// It has wanted some ever since.
    pub began: Time,
    /// It has also been granted none since.
    pub unserved_since: Time,
}

/// Containers that were asked for at one time, and granted at one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Served {
    pub waited: Duration,
    pub count: u32,
    pub is_master: bool,
}

/// When an ask's containers were asked for, oldest first. Grants meet the oldest, and withdrawals take the newest.
#[derive(Default)]
pub(crate) struct Ages(SmallVec<[(Time, u32); 1]>);

impl Ages {
    pub(crate) fn set_count(&mut self, count: u32, now: Time) {
        let mut left = count;
        self.0.retain_mut(|(_, batch)| {
            *batch = left.min(*batch);
            left -= *batch;
            *batch > 0
        });
        let is_full = self.0.len() == BATCHES_KEPT;
        match self.0.last_mut() {
            _ if left == 0 => {}
            Some((time, batch)) if is_full || *time == now => *batch += left,
            _ => self.0.push((now, left)),
        }
    }

    fn take_oldest(&mut self, mut count: u32, mut each: impl FnMut(Time, u32)) {
        self.0.retain_mut(|(time, batch)| {
            let taken = count.min(*batch);
            if taken > 0 {
                each(*time, taken);
            }
            count -= taken;
            *batch -= taken;
            *batch > 0
        });
    }
}

impl Books {
    /// Of every app that wants a container.
    pub fn demands(&self) -> impl Iterator<Item = Demand> {
        self.apps.iter().filter_map(|(_, app)| app.demand)
    }

    pub(crate) fn add_turnover(&mut self, app: AppKey, change: impl Fn(&mut Turnover)) {
        let mut next = Some(self.apps[app].queue);
        while let Some(key) = next {
            let queue = &mut self.queues[key];
            change(&mut queue.turnover);
            next = queue.parent;
        }
    }
}

impl Scheduler {
    /// How long the grants of the last pass had waited.
    pub fn served(&self) -> &[Served] {
        &self.served
    }

    /// To be called when the app begins or ceases to want anything.
    pub(crate) fn note_demand(&mut self, key: AppKey) {
        let (app, now) = (&self.apps[key], self.now);
        self.books.apps[key].demand =
            (app.wanting > 0).then_some(Demand { app: app.attempt.app, began: now, unserved_since: now });
    }

    /// To be called before the ask's count is lowered. `count` is 0 where a container only grows.
    pub(crate) fn note_grants(&mut self, key: AskKey, count: u32) {
        let ask = &mut self.asks[key];
        let (is_master, mut waited_millis) = (ask.any.spec.master, 0u64);
        ask.ages.take_oldest(count, |time, count| {
            let waited = self.now.since(time);
            waited_millis += waited.as_millis() as u64 * u64::from(count);
            self.served.push(Served { waited, count, is_master });
        });
        if let Some(demand) = &mut self.books.apps[ask.app].demand {
            demand.unserved_since = self.now;
        }
        self.books.add_turnover(ask.app, |turnover| {
            turnover.granted += u64::from(count);
            turnover.waited_millis = turnover.waited_millis.wrapping_add(waited_millis);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(ages: &mut Ages, count: u32) -> Vec<(i64, u32)> {
        let mut taken = Vec::new();
        ages.take_oldest(count, |time, count| taken.push((time.0, count)));
        taken
    }

    #[test]
    fn grants_meet_the_oldest_wishes_and_withdrawals_the_newest() {
        let mut ages = Ages::default();
        for (count, time) in [(3, 10), (5, 20), (9, 30), (6, 40)] {
            ages.set_count(count, Time(time));
        }
        assert_eq!(take(&mut ages, 4), [(10, 3), (20, 1)]);
        ages.set_count(2, Time(50));
        assert_eq!(take(&mut ages, 2), [(20, 1), (30, 1)]);
    }

    #[test]
    fn an_ask_that_keeps_growing_keeps_a_bounded_record() {
        let mut ages = Ages::default();
        (1..=100).for_each(|count| ages.set_count(count, Time(count.into())));
        let taken = take(&mut ages, 100);
        assert_eq!((taken.len(), taken.last()), (BATCHES_KEPT, Some(&(8, 93))));
    }
}
