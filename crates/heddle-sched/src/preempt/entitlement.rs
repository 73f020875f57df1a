//! Who may take, and from whom. Every amount here is as it will be once the round's plans so far are carried out.

use heddle_model::{Ordering, Resource, Time, WithinQueues};

use super::Starved;
use super::ideal::Standings;
use super::round::Round;
use super::victims::Victim;
use crate::asks::Ask;
use crate::constraints::needs_company;
use crate::limits::Among;
use crate::{AppKey, QueueKey};

/// The promise that an ask is preempting under.
#[derive(Clone, Copy)]
pub(super) enum Motive<'a> {
    /// Its capacity queue is below its guarantee.
    Guarantee(&'a Standings),
    /// Its user is below their limit, or its app has the higher priority.
    WithinQueue(&'a WithinQueues),
    /// Its app has been below its fair share, or its queue below its minimum, for too long.
    FairShare(&'a Starved),
}

impl Round<'_> {
    /// Whether the ask may have one more container at others' cost.
    pub(super) fn may_gain(&self, motive: Motive<'_>, ask: &Ask) -> bool {
        let (books, app) = (&self.scheduler.books, &self.scheduler.books.apps[ask.app]);
        let limit = books.limit_of(app.queue, app.user, self.partition, Among::Active);
        if limit.is_some_and(|limit| !books.scale(self.partition).at_most(&self.of_user(app.user), &limit)) {
            return false;
        }
        match motive {
            Motive::Guarantee(standings) => {
                let (used, ideal) = (self.of_queue(app.queue), standings[&app.queue].ideal);
                (0..books.rules.width).all(|kind| ask.size()[kind] == 0 || used[kind] < ideal[kind])
            }
            Motive::WithinQueue(within) => {
                let budget = books
                    .rules
                    .times_floor(books.queues[app.queue].shares[self.partition].guarantee, within.round_budget.into());
                !books.scale(self.partition).at_most(&budget, &self.lost_by(app.queue))
            }
            Motive::FairShare(starved) => {
                let (policy, now) = (&books.queues[app.queue].policy.preemption, self.scheduler.now);
                let is_over = |since: Option<&Time>, timeout| {
                    since.zip(timeout).is_some_and(|(&since, wait)| now.since(since) >= wait)
                };
                is_over(starved.apps.get(&ask.app), policy.fair_share_timeout) && self.is_below_fair_share(ask.app)
                    || is_over(starved.queues.get(&app.queue), policy.minimum_share_timeout)
                        && self.is_below_minimum(app.queue)
            }
        }
    }

    /// Whether the app still has anything that could be taken under this motive.
    pub(super) fn may_lose(&self, motive: Motive<'_>, app: AppKey) -> bool {
        let leaf = self.scheduler.books.apps[app].queue;
        match motive {
            Motive::Guarantee(standings) => {
                let (standing, used, lost) = (&standings[&leaf], self.of_queue(leaf), self.lost_by(leaf));
                let is_owed = |kind: usize| used[kind] > standing.floor[kind] && lost[kind] < standing.target[kind];
                (0..self.scheduler.books.rules.width).any(is_owed)
            }
            Motive::WithinQueue(_) => true,
            Motive::FairShare(_) => {
                self.scheduler.books.queues[leaf].policy.preemption.gives_to_others
                    && self.fair_size(leaf, &self.of_app(app)) > self.fair_share_of(app)
            }
        }
    }

    /// Whether `victim` may be killed for the ask, along with `others`.
    pub(super) fn may_take(&self, motive: Motive<'_>, ask: &Ask, victim: &Victim<'_>, others: &[Victim<'_>]) -> bool {
        let (books, apps) = (&self.scheduler.books, &self.scheduler.apps);
        let (taker, giver) = (&books.apps[ask.app], &books.apps[victim.app]);
        let sum = |counts: &dyn Fn(&Victim<'_>) -> bool| {
            others.iter().filter(|other| counts(other)).fold(Resource::ZERO, |sum, other| sum + *other.size)
        };
        let (own, theirs) = (&books.queues[taker.queue], &books.queues[giver.queue]);
        let masters = || {
            let in_hand = sum(&|other| other.is_master && books.apps[other.app].queue == giver.queue);
            theirs.shares[self.partition].masters - self.masters_lost_by(giver.queue) - in_hand
        };
        let reserved = books.reserved_for_masters(giver.queue, self.partition).filter(|_| giver.queue != taker.queue);
        let is_sibling = own.reserved.is_some() && own.parent == theirs.parent;
        match motive {
            // A reservation loses only the AMs that it has shrunk below, and only to another of its plan.
            _ if victim.is_master
                && theirs.reserved.is_some()
                && !(is_sibling && reserved.is_some_and(|limit| !books.rules.fits(&masters(), &limit))) =>
            {
                false
            }
            // It would only be handed a part of the space that it had lost.
            _ if victim.app == ask.app || self.gains_on(victim.app, victim.node) => false,
            // The ask might then no longer accept the node.
            _ if victim.is_tagged && ask.any.spec.constraint.as_deref().is_some_and(needs_company) => false,
            Motive::Guarantee(standings) => {
                let (standing, share) = (&standings[&giver.queue], &books.queues[giver.queue].shares[self.partition]);
                let before = self.of_queue(giver.queue) - sum(&|other| books.apps[other.app].queue == giver.queue);
                let lost = self.lost_by(giver.queue);
                let is_owed = |kind: usize| {
                    victim.size[kind] > 0 && before[kind] > standing.floor[kind] && lost[kind] < standing.target[kind]
                };
                // One of the two may end on the wrong side of its share. If both did, they would take turns for ever.
                let ends_level =
                    books.rules.fits(&(self.of_queue(taker.queue) + *ask.size()), &standings[&taker.queue].ideal)
                        || books.rules.fits(&standing.floor, &(before - *victim.size));
                let masters_kept = books
                    .rules
                    .times_floor(share.guarantee, books.am_share(giver.queue, self.partition).unwrap_or(1.0).into());
                giver.queue != taker.queue
                    && (0..books.rules.width).any(is_owed)
                    && ends_level
                    && !(victim.is_master && books.scale(self.partition).at_most(&masters(), &masters_kept))
            }
            Motive::WithinQueue(within) => {
                let scale = books.scale(self.partition);
                let limit = |user| books.weighted(user, books.user_limit(giver.queue, self.partition, Among::All));
                let after =
                    self.of_user(giver.user) - sum(&|other| books.apps[other.app].user == giver.user) - *victim.size;
                let (own, theirs) = (apps[ask.app].priority, apps[victim.app].priority);
                let is_for_user = giver.user != taker.user
                    && scale.at_most(&(self.of_user(taker.user) + *ask.size()), &limit(taker.user));
                !victim.is_master
                    && match within.priority_first {
                        true => {
                            own > theirs || own == theirs && is_for_user && scale.at_most(&limit(giver.user), &after)
                        }
                        false => {
                            (is_for_user || giver.user == taker.user && own > theirs)
                                && !scale.at_most(&after, &limit(giver.user))
                        }
                    }
            }
            Motive::FairShare(_) => {
                let after = self.of_app(victim.app) - sum(&|other| other.app == victim.app) - *victim.size;
                let left = self.of_queue(giver.queue) - sum(&|other| books.apps[other.app].queue == giver.queue);
                self.fair_size(giver.queue, &after) >= self.fair_share_of(victim.app)
                    && reserved.is_none_or(|reserved| left.memory() > reserved.memory())
                    // An app that loses its AM loses all. If the taker ended over its share, they would take turns.
                    && (!victim.is_master || self.stays_within_share(ask))
            }
        }
    }

    fn stays_within_share(&self, ask: &Ask) -> bool {
        let leaf = self.scheduler.books.apps[ask.app].queue;
        let with_ask = |used: Resource| self.fair_size(leaf, &(used + *ask.size()));
        let minimum = &self.scheduler.books.queues[leaf].shares[self.partition].guarantee;
        with_ask(self.of_app(ask.app)) <= self.fair_share_of(ask.app)
            || with_ask(self.of_queue(leaf)) <= self.fair_size(leaf, minimum)
    }

    pub(super) fn is_below_fair_share(&self, app: AppKey) -> bool {
        let leaf = self.scheduler.books.apps[app].queue;
        let threshold = self.scheduler.books.queues[leaf].policy.preemption.fair_share_threshold;
        self.fair_size(leaf, &self.of_app(app)) < f64::from(threshold) * self.fair_share_of(app)
    }

    pub(super) fn is_below_minimum(&self, leaf: QueueKey) -> bool {
        let minimum = &self.scheduler.books.queues[leaf].shares[self.partition].guarantee;
        self.fair_size(leaf, &self.of_queue(leaf)) < self.fair_size(leaf, minimum)
    }

    /// A leaf's apps share equally, except that under `fifo` the first has it all.
    fn fair_share_of(&self, app: AppKey) -> f64 {
        let leaf = self.scheduler.books.apps[app].queue;
        let queue = &self.scheduler.books.queues[leaf];
        let whole = self.fair_size(leaf, &queue.shares[self.partition].fair_share);
        match queue.policy.ordering {
            Ordering::Standard if self.apps_in[&leaf].first() == Some(&app) => whole,
            Ordering::Standard => 0.0,
            _ => whole / queue.running_apps.max(1) as f64,
        }
    }

    fn fair_size(&self, leaf: QueueKey, amount: &Resource) -> f64 {
        match self.scheduler.books.queues[leaf].policy.ordering {
            Ordering::DominantFair { .. } => self.scheduler.books.scale(self.partition).measure(amount).0,
            _ => amount.memory() as f64,
        }
    }
}
