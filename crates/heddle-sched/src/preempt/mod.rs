//! Preemption. It kills only for a named waiting ask that then fits, and holds the space for that ask.
//!
//! While anything waits, a round runs at each interval. It plans afresh which containers would make room for which
//! asks, preferring those that it has marked before. A plan is carried out once all its victims have been marked, and
//! their AMs warned, for the whole wait.

mod entitlement;
mod ideal;
mod round;
mod victims;

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{ContainerId, PreemptionPolicy, Serial, Time};
use rustc_hash::FxHashMap;

use self::round::{Plan, Round};
use crate::asks::Ask;
use crate::explain::NoPreemption;
use crate::{AppKey, NodeKey, Notice, QueueKey, Scheduler};

#[derive(Default)]
pub(crate) struct Preemption {
    pub(crate) next_round: Option<Time>,
    marks: FxHashMap<(AppKey, Serial), Mark>,
    warned: BTreeMap<AppKey, Vec<ContainerId>>,
    /// Nodes whose holds were made by preemption.
    pub(crate) claimed: BTreeSet<NodeKey>,
    starved: Starved,
    /// What the last round made of each waiting app.
    pub(crate) verdicts: FxHashMap<AppKey, NoPreemption>,
}

struct Mark {
    since: Time,
    last_chosen: Time,
}

/// Since when each has been below the share that a fair file promises.
#[derive(Default)]
struct Starved {
    apps: FxHashMap<AppKey, Time>,
    queues: FxHashMap<QueueKey, Time>,
}

impl Scheduler {
    /// To be called when a pass has settled. Returns whether it changed anything that a pass should look at.
    pub(crate) fn preempt(&mut self) -> bool {
        let anyone_waits = self.books.queues[self.books.root].shares.iter().any(|share| share.pending.containers > 0);
        let Some(policy) = self.books.policy.preemption.filter(|_| anyone_waits) else {
            if self.preemption.next_round.take().is_some() {
                self.warn(BTreeMap::new());
                self.preemption =
                    Preemption { claimed: std::mem::take(&mut self.preemption.claimed), ..Preemption::default() };
            }
            return false;
        };
        let interval = policy.interval.max(std::time::Duration::from_millis(1));
        if *self.preemption.next_round.get_or_insert(self.now + interval) > self.now {
            return false;
        }
        self.preemption.next_round = Some(self.now + interval);
        let (mut plans, mut starved, mut verdicts) = (Vec::new(), Starved::default(), FxHashMap::default());
        for partition in 0..self.books.partitions.len() {
            let work = Round::new(self, &policy, partition).run(&mut plans, &mut starved, &mut verdicts);
            self.work += work;
        }
        (self.preemption.starved, self.preemption.verdicts) = (starved, verdicts);
        !policy.observe_only && self.follow(&policy, &plans)
    }

    fn follow(&mut self, policy: &PreemptionPolicy, plans: &[Plan]) -> bool {
        let now = self.now;
        // A container that drops out of the plans for a round or two does not start its wait again.
        self.preemption
            .marks
            .retain(|_, mark| now.since(mark.last_chosen) <= 2 * policy.kill_wait.max(policy.interval));
        let (mut warned, mut has_acted) = (BTreeMap::<AppKey, Vec<ContainerId>>::new(), false);
        for plan in plans {
            let mut due = None;
            for &victim in &plan.victims {
                let mark = self.preemption.marks.entry(victim).or_insert(Mark { since: now, last_chosen: now });
                mark.last_chosen = now;
                // Even with no wait, the warning goes out a round before the kill.
                due = due.max(Some(Time(mark.since.0 + 1).max(mark.since + policy.kill_wait)));
            }
            if due.is_none_or(|due| due <= now) && self.carry_out(plan) {
                has_acted = true;
                continue;
            }
            for &(app, serial) in &plan.victims {
                warned.entry(app).or_default().push(self.grant_of(app, serial).id);
            }
            if let Some((ask, due)) = self.asks.get(plan.ask).zip(due) {
                self.preemption.verdicts.insert(ask.app, NoPreemption::Warned { kill_in: due.since(now) });
            }
        }
        self.warn(warned);
        has_acted
    }

    /// A plan may have counted on earlier ones that are not yet due, and so need more victims now, or none.
    fn carry_out(&mut self, plan: &Plan) -> bool {
        let Some(ask) = self.asks.get(plan.ask).filter(|ask| self.level_on(ask, plan.node).is_some()) else {
            return false;
        };
        let is_claimed = self.preemption.claimed.contains(&plan.node);
        let spare_hold = self.ordinary_holds(ask).min_by_key(|&held| held != plan.node);
        let is_enough = |victims: &&[(AppKey, Serial)]| {
            self.node_has_room(plan, victims) && (spare_hold.is_some() || self.queues_have_room(ask, victims))
        };
        let victims = [&[], &plan.victims[..]].into_iter().find(is_enough);
        let Some(victims) = victims.filter(|_| ask.unheld() > 0 || spare_hold.is_some()) else { return false };
        for &(app, serial) in victims {
            let id = self.grant_of(app, serial).id;
            let ended = self.kill_container(app, id);
            self.books.add_turnover(app, |turnover| turnover.preempted += u64::from(ended.is_some()));
            self.notices.extend(ended.map(|ended| Notice::Preempted(id, ended)));
            self.preemption.marks.remove(&(app, serial));
        }
        // The ask itself is gone if it was to grow one of the victims.
        if self.asks.contains_key(plan.ask) {
            spare_hold.inspect(|&held| self.drop_hold(plan.ask, held));
            if !is_claimed {
                self.drop_holds_on(plan.node);
            }
            self.hold(plan.ask, plan.node);
            self.preemption.claimed.insert(plan.node);
            self.asks[plan.ask].claims += 1;
        }
        true
    }

    fn node_has_room(&self, plan: &Plan, victims: &[(AppKey, Serial)]) -> bool {
        let node = &self.nodes[plan.node];
        let mut room = node.free + node.dying_size();
        victims.iter().for_each(|(app, serial)| room += self.apps[*app].containers[*serial].spec.size);
        if self.preemption.claimed.contains(&plan.node) {
            node.holds.iter().for_each(|&holder| room -= *self.asks[holder].size());
        }
        self.books.rules.fits(self.asks[plan.ask].size(), &room)
    }

    /// Whether the maxima above the ask leave room for it once the victims are gone.
    fn queues_have_room(&self, ask: &Ask, victims: &[(AppKey, Serial)]) -> bool {
        let books = &self.books;
        books.limiting(books.apps[ask.app].queue, ask.partition).all(|queue| {
            let inside = victims.iter().filter(|(app, _)| books.lineage(books.apps[*app].queue).any(|q| q == queue));
            let freed = inside.map(|(app, serial)| self.apps[*app].containers[*serial].spec.size);
            books.rules.fits(ask.size(), &freed.fold(books.own_room(queue, ask.partition), |room, size| room + size))
        })
    }

    fn warn(&mut self, mut warned: BTreeMap<AppKey, Vec<ContainerId>>) {
        warned.values_mut().for_each(|containers| containers.sort_unstable());
        let before = std::mem::take(&mut self.preemption.warned);
        for &app in before.keys().chain(warned.keys()).collect::<BTreeSet<_>>() {
            if let Some(live) = self.apps.get(app).filter(|_| before.get(&app) != warned.get(&app)) {
                self.notices.push(Notice::Warned(live.attempt.app, warned.get(&app).cloned().unwrap_or_default()));
            }
        }
        self.preemption.warned = warned;
    }
}
