//! The line for one partition: queues, their users, the users' apps and the apps' asks, each level kept in order.
//!
//! Only what could be served is listed. Whatever is idle or held back is in no list, and neither is anything that has
//! nothing listed below it, so the next ask is found by taking the first entry at each level.

use std::collections::BTreeSet;

use heddle_model::{Resource, SchedulerKind};
use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::books::Books;
use crate::limits::Among;
use crate::rank::{Rank, Ranked, ordered};
use crate::scale::Measure;
use crate::seats::Seats;
use crate::{AppKey, AskKey, PartitionId, QueueKey, UserKey};

pub(crate) struct Line {
    pub(crate) partition: PartitionId,
    /// Whether its asks only borrow the partition. They hold no nodes, and no maximum applies to them.
    pub(crate) lends: bool,
    queues: SecondaryMap<QueueKey, QueueSpot>,
    users: SecondaryMap<UserKey, UserSpot>,
    pub(crate) apps: SecondaryMap<AppKey, AppSpot>,
    pub(crate) seats: Seats,
    /// The memory that stalled queues keep from those behind them, and its sum.
    withheld: FxHashMap<QueueKey, i64>,
    pub(crate) withheld_sum: i64,
}

#[derive(Default)]
struct QueueSpot {
    listed: Option<Rank>,
    children: Ranked<QueueKey>,
    users: Ranked<UserKey>,
    /// Its next ask does not fit under its maximum. It waits for any change below it.
    stalled: bool,
    /// Users over their limit, by the limit that would free them.
    limited: BTreeSet<(Threshold, UserKey)>,
}

#[derive(Default)]
struct UserSpot {
    listed: Option<Rank>,
    apps: Ranked<AppKey>,
    limited: Option<Threshold>,
}

#[derive(Default)]
pub(crate) struct AppSpot {
    listed: Option<Rank>,
    pub(crate) asks: Ranked<AskKey>,
    /// Its next ask is waiting for a preferred place, and the later ones must not take the space meanwhile.
    pub(crate) delayed: bool,
}

type Threshold = (u64, u64);

fn threshold(measure: Measure, weight: f64) -> Threshold {
    let per_weight = |amount: f64| if amount > 0.0 { ordered(amount / weight) } else { 0 };
    (per_weight(measure.0), per_weight(measure.1))
}

/// The ask that is next in line, and whose it is.
#[derive(Clone, Copy)]
pub(crate) struct Head {
    pub(crate) leaf: QueueKey,
    pub(crate) user: UserKey,
    pub(crate) app: AppKey,
    pub(crate) ask: AskKey,
}

impl Line {
    pub(crate) fn new(partition: PartitionId, lends: bool) -> Line {
        Line {
            partition,
            lends,
            queues: SecondaryMap::new(),
            users: SecondaryMap::new(),
            apps: SecondaryMap::new(),
            seats: Seats::default(),
            withheld: FxHashMap::default(),
            withheld_sum: 0,
        }
    }

    pub(crate) fn add_queue(&mut self, queue: QueueKey) {
        self.queues.insert(queue, QueueSpot::default());
    }

    pub(crate) fn remove_queue(&mut self, queue: QueueKey) {
        self.unstall(queue);
        self.queues.remove(queue);
    }

    pub(crate) fn among(&self) -> Among {
        if self.lends { Among::Borrowers } else { Among::Active }
    }

    pub(crate) fn add_app(&mut self, app: AppKey, user: UserKey) {
        self.apps.entry(app).map(|entry| entry.or_default());
        self.users.entry(user).map(|entry| entry.or_default());
    }

    pub(crate) fn remove_app(&mut self, app: AppKey) {
        self.apps.remove(app);
    }

    pub(crate) fn remove_user(&mut self, user: UserKey) {
        self.users.remove(user);
    }

    pub(crate) fn head(&self, root: QueueKey) -> Option<Head> {
        let mut leaf = Some(root).filter(|&root| !self.queues[root].stalled)?;
        while let Some((_, child)) = self.queues[leaf].children.first() {
            leaf = child;
        }
        let (_, user) = self.queues[leaf].users.first()?;
        let (_, app) = self.users[user].apps.first()?;
        let (_, ask) = self.apps[app].asks.first()?;
        Some(Head { leaf, user, app, ask })
    }

    pub(crate) fn is_stalled(&self, queue: QueueKey) -> bool {
        self.queues[queue].stalled
    }

    pub(crate) fn has_limited_users(&self, leaf: QueueKey) -> bool {
        !self.queues[leaf].limited.is_empty()
    }

    /// How many of the leaf's listed apps go before `app`, counted up to `most`.
    pub(crate) fn apps_ahead(&self, leaf: QueueKey, app: AppKey, most: usize) -> Option<usize> {
        let own = self.apps.get(app)?.listed?;
        let users = self.queues[leaf].users.iter().take_while(|&(rank, _)| rank < own);
        Some(
            users
                .flat_map(|(_, user)| self.users[user].apps.iter().take_while(|&(rank, _)| rank < own))
                .take(most)
                .count(),
        )
    }

    /// Whether the head's app would still be its user's first with this rank.
    pub(crate) fn leads_its_user(&self, head: Head, rank: impl FnOnce() -> Rank) -> bool {
        self.users[head.user].apps.second().is_none_or(|runner_up| (rank(), head.app) < runner_up)
    }

    /// Whether the head would still be first at every level after it took `more`, which would give its app `rank`.
    pub(crate) fn stays_ahead(&self, books: &Books, head: Head, more: Resource, rank: Rank) -> bool {
        self.leads_its_user(head, || rank)
            && self.queues[head.leaf].users.second().is_none_or(|runner_up| (rank, head.user) < runner_up)
            && books.lineage(head.leaf).all(|queue| {
                let runner_up = books.queues[queue].parent.and_then(|parent| self.queues[parent].children.second());
                runner_up
                    .is_none_or(|runner_up| (Rank::of_queue(books, queue, self.partition, more), queue) < runner_up)
            })
    }

    /// The app's asks or usage changed. Gives it, its user and its queues their new places and another chance.
    /// An app with no rank is left out of line. Returns the work done.
    pub(crate) fn rerank(&mut self, books: &Books, app: AppKey, rank: Option<Rank>) -> u64 {
        let (leaf, user) = (books.apps[app].queue, books.apps[app].user);
        if let Some(spot) = self.apps.get_mut(app) {
            let rank = rank.filter(|_| !spot.delayed && spot.asks.first().is_some());
            self.users[user].apps.relist(app, &mut spot.listed, rank);
        }
        if self.users.contains_key(user) {
            self.list_user(leaf, user);
        }
        let mut work = self.free_users(books, leaf);
        for queue in books.lineage(leaf) {
            work += 1;
            self.unstall(queue);
            self.list_queue(books, queue);
        }
        work
    }

    /// Guarantees or limits changed. Gives `queue` and all below it new places and another chance.
    pub(crate) fn reopen(&mut self, books: &Books, queue: QueueKey) -> u64 {
        let mut work = books.queues[queue].children.iter().map(|&child| self.reopen(books, child)).sum();
        while let Some(&(_, user)) = self.queues[queue].limited.first() {
            work += 1;
            self.list_user(queue, user);
        }
        self.unstall(queue);
        self.list_queue(books, queue);
        work
    }

    /// Takes the head's user out of line until their usage falls or the limit rises.
    pub(crate) fn limit_user(&mut self, books: &Books, head: Head) {
        let (book, spot, leaf) = (&books.users[head.user], &mut self.users[head.user], &mut self.queues[head.leaf]);
        let needed = threshold(books.scale(self.partition).measure(&book.shares[self.partition].used), book.weight);
        spot.limited = Some(needed);
        leaf.limited.insert((needed, head.user));
        leaf.users.relist(head.user, &mut spot.listed, None);
        books.lineage(head.leaf).for_each(|queue| self.list_queue(books, queue));
    }

    /// Takes a queue out of line. What is left under its maximum is kept for it, so that small asks cannot starve it.
    pub(crate) fn stall(&mut self, books: &Books, queue: QueueKey) {
        self.queues[queue].stalled = true;
        let left = books.own_room(queue, self.partition).memory();
        if left > 0 && queue != books.root && books.policy.kind == SchedulerKind::Capacity {
            self.withheld.insert(queue, left);
            self.withheld_sum += left;
        }
        books.lineage(queue).for_each(|queue| self.list_queue(books, queue));
    }

    /// What `leaf` may take when it is next in line, and the highest queue that leaves no more memory than that.
    /// `wanted` lets it skip the stalled queues where they cannot matter.
    pub(crate) fn room(&self, books: &Books, leaf: QueueKey, wanted: i64) -> (Resource, QueueKey) {
        let (mut least, mut binding) = (books.own_room(leaf, self.partition), leaf);
        for (child, parent) in books.lineage(leaf).zip(books.lineage(leaf).skip(1)) {
            let mut room = books.own_room(parent, self.partition);
            if room.memory() - self.withheld_sum < wanted {
                room[0] -= self.withheld_ahead_of(books, child);
            }
            if room.memory() <= least.memory() {
                binding = parent;
            }
            least = least.each_min(room);
        }
        (least, binding)
    }

    /// The memory withheld in and below the siblings that go before `queue`.
    fn withheld_ahead_of(&self, books: &Books, queue: QueueKey) -> i64 {
        let place = |queue| (Rank::of_queue(books, queue, self.partition, Resource::ZERO), queue);
        let is_ahead = |stalled| {
            let mut above =
                books.lineage(stalled).skip(1).take_while(|&above| Some(above) != books.queues[queue].parent);
            let sibling =
                books.lineage(stalled).find(|&other| books.queues[other].parent == books.queues[queue].parent);
            // A stalled ancestor's room already includes what its descendants withhold.
            sibling.is_some_and(|sibling| place(sibling) < place(queue))
                && !above.any(|above| self.queues[above].stalled)
        };
        self.withheld.iter().filter(|&(&stalled, _)| is_ahead(stalled)).map(|(_, memory)| memory).sum()
    }

    fn unstall(&mut self, queue: QueueKey) {
        if std::mem::take(&mut self.queues[queue].stalled) {
            self.withheld_sum -= self.withheld.remove(&queue).unwrap_or(0);
        }
    }

    /// Lets back the users whom the leaf's limit now admits.
    fn free_users(&mut self, books: &Books, leaf: QueueKey) -> u64 {
        if self.queues[leaf].limited.is_empty() {
            return 0;
        }
        let (scale, limit) = (books.scale(self.partition), books.user_limit(leaf, self.partition, self.among()));
        // The margin covers rounding in the thresholds. The exact test follows.
        let reach = threshold(scale.measure(&limit), 1.0 - 1e-6).0;
        let near = self.queues[leaf].limited.iter().take_while(|(needed, _)| needed.0 <= reach);
        let near: Vec<UserKey> = near.map(|&(_, user)| user).collect();
        for &user in &near {
            if scale.at_most(&books.users[user].shares[self.partition].used, &books.weighted(user, limit)) {
                self.list_user(leaf, user);
            }
        }
        near.len() as u64
    }

    /// A user takes the rank of their first app, so that apps are served in their own order across users.
    fn list_user(&mut self, leaf: QueueKey, user: UserKey) {
        let (spot, leaf) = (&mut self.users[user], &mut self.queues[leaf]);
        if let Some(needed) = spot.limited.take() {
            leaf.limited.remove(&(needed, user));
        }
        leaf.users.relist(user, &mut spot.listed, spot.apps.first().map(|(rank, _)| rank));
    }

    fn list_queue(&mut self, books: &Books, queue: QueueKey) {
        let Some(parent) = books.queues[queue].parent else { return };
        let spot = &self.queues[queue];
        let is_ready = !spot.stalled && (spot.children.first().is_some() || spot.users.first().is_some());
        let rank = is_ready.then(|| Rank::of_queue(books, queue, self.partition, Resource::ZERO));
        let mut listed = spot.listed;
        self.queues[parent].children.relist(queue, &mut listed, rank);
        self.queues[queue].listed = listed;
    }
}
