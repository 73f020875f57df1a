//! Who goes first. Every ordering is a key that changes only with its owner, so no list is ever sorted.

use std::collections::BTreeSet;

use heddle_model::Resource;

use crate::apps::App;
use crate::asks::AskId;
use crate::books::Books;
use crate::{PartitionId, QueueKey};

/// The lowest goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank {
    tier: i64,
    load: u64,
    tie: (i64, i64),
}

impl Rank {
    /// The queue that is furthest below its guarantee once it uses `more`, then the larger. No guarantee goes last.
    pub(crate) fn of_queue(books: &Books, queue: QueueKey, partition: PartitionId, more: Resource) -> Rank {
        let share = &books.queues[queue].shares[partition];
        let load = books.load(queue, partition, &(share.used.amount + more));
        Rank {
            tier: i64::from(share.fraction == 0.0),
            load: ordered(load.into()),
            tie: (-(ordered(share.fraction) as i64), 0),
        }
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

/// Those who are ready to be served, in order.
pub(crate) struct Ranked<K>(BTreeSet<(Rank, K)>);

impl<K: Ord + Copy> Ranked<K> {
    pub(crate) fn first(&self) -> Option<(Rank, K)> {
        self.0.first().copied()
    }

    pub(crate) fn second(&self) -> Option<(Rank, K)> {
        self.0.iter().nth(1).copied()
    }

    /// Moves `key` from the rank in `listed`, which its owner keeps, to `rank`. `None` is out of the list.
    pub(crate) fn relist(&mut self, key: K, listed: &mut Option<Rank>, rank: Option<Rank>) {
        if *listed != rank {
            if let Some(before) = std::mem::replace(listed, rank) {
                self.0.remove(&(before, key));
            }
            self.0.extend(rank.map(|rank| (rank, key)));
        }
    }
}

impl<K> Default for Ranked<K> {
    fn default() -> Self {
        Ranked(BTreeSet::new())
    }
}
