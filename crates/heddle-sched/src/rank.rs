//! Who goes first. Every ordering is a key that changes only with its owner, so no list is ever sorted.

use std::collections::BTreeSet;

use heddle_model::{Ordering, Resource, SchedulerKind};

use crate::apps::App;
use crate::asks::AskId;
use crate::books::Books;
use crate::{AppKey, DEFAULT_PARTITION, PartitionId, QueueKey};

/// The lowest goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    tier: i64,
    load: u64,
    tie: (i64, i64),
}

impl Rank {
    /// The queue's rank among its siblings once it has been granted `more`.
    pub(crate) fn of_queue(books: &Books, key: QueueKey, partition: PartitionId, more: Resource) -> Rank {
        let queue = &books.queues[key];
        let (share, ordering) =
            (&queue.shares[partition], queue.parent.map(|parent| books.queues[parent].policy.ordering));
        let used = share.used.amount + more;
        if books.policy.kind == SchedulerKind::Fair {
            let is_dominant = matches!(ordering, Some(Ordering::DominantFair { .. }));
            let kind = if is_dominant { books.scale(partition).dominant_kind(&used) } else { 0 };
            let minimum =
                share.guarantee[kind].min((share.used.amount + share.pending.amount - share.held.amount)[kind]);
            let size = if is_dominant { books.scale(partition).measure(&used).0 } else { used.memory() as f64 };
            let (tier, load) = match f64::from(share.weight) {
                _ if used[kind] < minimum => (0, used[kind] as f64 / minimum as f64),
                weight if weight > 0.0 => (1, size / weight),
                _ => (2, size),
            };
            return Rank { tier, load: ordered(load), tie: by_name(&queue.policy.name) };
        }
        // The furthest below its guarantee, then the larger. One with no guarantee goes last.
        let load = books.load(key, partition, &used);
        let tier = match ordering {
            Some(Ordering::PriorityUtilization) => {
                let side = if share.fraction == 0.0 { 2 } else { i64::from(load >= 1.0) };
                (side << 33) - i64::from(queue.policy.priority)
            }
            _ => i64::from(share.fraction == 0.0),
        };
        Rank { tier, load: ordered(load.into()), tie: (-(ordered(share.fraction.into()) as i64), 0) }
    }

    /// The app's rank in its leaf once it has been granted `more`.
    pub(crate) fn of_app(books: &Books, key: AppKey, app: &App, more: Resource) -> Rank {
        let book = &books.apps[key];
        let used = || book.granted.amount + book.held.amount + more;
        let (size, by_size) = match books.queues[book.queue].policy.ordering {
            Ordering::Standard | Ordering::PriorityUtilization => return Rank::by_age(app),
            Ordering::Fair { by_size } => (used().memory() as f64, by_size),
            Ordering::DominantFair { by_size } => (books.scale(DEFAULT_PARTITION).measure(&used()).0, by_size),
        };
        let demand = (book.granted.amount + book.pending).memory().max(1) as f64;
        let weight = if by_size { (1.0 + demand).log2() } else { 1.0 };
        Rank { tier: 0, load: ordered(size / weight), ..Rank::by_age(app) }
    }

    /// The higher priority, then the older app.
    pub(crate) fn by_age(app: &App) -> Rank {
        let id = app.attempt.app;
        Rank { tier: -i64::from(app.priority), load: 0, tie: (id.cluster, id.number.into()) }
    }

    pub(crate) fn of_ask(id: AskId) -> Rank {
        match id {
            AskId::New { priority, request } => Rank { tier: 0, load: 0, tie: (priority.into(), request) },
            AskId::Grow(serial) => Rank { tier: 1, load: 0, tie: (serial.attempt.into(), serial.number) },
        }
    }
}

/// Numbers that are not negative compare as their bits do.
pub(crate) fn ordered(value: f64) -> u64 {
    if value > 0.0 { value.to_bits() } else { 0 }
}

/// Names compare as their first bytes do.
fn by_name(name: &str) -> (i64, i64) {
    let mut bytes = [0; 16];
    bytes.iter_mut().zip(name.bytes()).for_each(|(slot, byte)| *slot = byte);
    let number = u128::from_be_bytes(bytes);
    ((number >> 65) as i64, (number as u64 >> 1) as i64)
}

/// Those who are ready to be served, in order.
pub(crate) struct Ranked<K> {
    /// Kept inline, since most lists have one entry and every grant reads the first of four.
    first: Option<(Rank, K)>,
    rest: BTreeSet<(Rank, K)>,
}

impl<K: Ord + Copy> Ranked<K> {
    pub(crate) fn first(&self) -> Option<(Rank, K)> {
        self.first
    }

    pub(crate) fn second(&self) -> Option<(Rank, K)> {
        self.rest.first().copied()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (Rank, K)> {
        self.first.iter().chain(&self.rest).copied()
    }

    /// Moves `key` from the rank in `listed`, which its owner keeps, to `rank`. `None` is out of the list.
    pub(crate) fn relist(&mut self, key: K, listed: &mut Option<Rank>, rank: Option<Rank>) {
        if *listed == rank {
            return;
        }
        match std::mem::replace(listed, rank) {
            Some(_) if self.first.is_some_and(|(_, first)| first == key) => self.first = self.rest.pop_first(),
            Some(before) => _ = self.rest.remove(&(before, key)),
            None => {}
        }
        match rank.map(|rank| (rank, key)) {
            Some(entry) if self.first.is_some_and(|first| first < entry) => _ = self.rest.insert(entry),
            Some(entry) => self.rest.extend(self.first.replace(entry)),
            None => {}
        }
    }
}

impl<K> Default for Ranked<K> {
    fn default() -> Self {
        Ranked { first: None, rest: BTreeSet::new() }
    }
}
