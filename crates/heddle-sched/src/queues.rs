//! The queue tree: building it, finding a queue by name, and dividing the cluster among its queues.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use heddle_model::{Calculator, QueuePolicy, Resource};

use crate::books::{Books, QueueBook, QueueShare};
use crate::rank::Rank;
use crate::scale::times_floor;
use crate::{AppKey, Name, PartitionId, QueueKey, Scheduler, UserKey};

/// What only the scheduler needs to know of a queue.
#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) users: HashMap<Name, UserKey>,
    pub(crate) apps: usize,
    /// Apps that the AM limits have yet to admit, in the order that they are tried.
    pub(crate) waiting: BTreeSet<(Rank, AppKey)>,
}

impl Books {
    /// Takes a full path, or a last part that only one queue has.
    pub fn find_queue(&self, name: &str) -> Option<QueueKey> {
        let mut parts = name.split('.');
        if parts.next() == Some("root") {
            let child = |parent: QueueKey, part: &str| {
                self.queues[parent].children.iter().copied().find(|&child| self.queues[child].policy.name == part)
            };
            return parts.try_fold(self.root, child);
        }
        let mut named = self.queues.iter().filter(|(_, queue)| queue.policy.name == name);
        named.next().filter(|_| named.next().is_none()).map(|(key, _)| key)
    }

    /// Works out the guarantees and maxima below `parent`, from its own.
    fn divide(&mut self, parent: QueueKey, partition: PartitionId) {
        let above = self.queues[parent].shares[partition].clone();
        let part = |whole: Resource, fraction: f64| whole.map(|amount| times_floor(amount, fraction).min(amount));
        for &child in self.queues[parent].children.clone().iter() {
            let queue = &mut self.queues[child];
            let share = &mut queue.shares[partition];
            share.fraction = above.fraction * f64::from(queue.policy.capacity);
            share.guarantee = part(self.totals[partition], share.fraction);
            share.maximum = part(above.maximum, queue.policy.maximum_capacity.into());
            self.divide(child, partition);
        }
        // Rounded only now, so that the children's maxima were parts of the exact amount.
        if parent != self.root {
            let rounded = self.rules.down(above.maximum);
            let maximum = &mut self.queues[parent].shares[partition].maximum;
            (0..self.rules.width).for_each(|kind| maximum[kind] = rounded[kind]);
        }
    }
}

impl Scheduler {
    pub(crate) fn add_queue(&mut self, parent: Option<QueueKey>, policy: &QueuePolicy) -> QueueKey {
        let key = self.queues.insert(Queue::default());
        let path = match parent {
            Some(parent) => format!("{}.{}", self.books.queues[parent].path, policy.name),
            None => policy.name.clone(),
        };
        let book = QueueBook {
            path: path.into(),
            policy: Arc::new(QueuePolicy { children: Vec::new(), ..policy.clone() }),
            parent,
            children: Arc::default(),
            active_users: 0,
            active_weight: 0,
            waiting_users: 0,
            admitted_apps: 0,
            shares: self.books.totals.iter().map(|_| QueueShare::default()).collect(),
        };
        self.books.queues.insert(key, book);
        self.lines.iter_mut().for_each(|line| line.add_queue(key));
        self.books.queues[key].children =
            policy.children.iter().map(|child| self.add_queue(Some(key), child)).collect();
        self.changes.cluster_size = true;
        key
    }

    /// Any number of nodes may come and go between two calls, and cost one walk of the tree.
    pub(crate) fn apply_cluster_size(&mut self) {
        if !std::mem::take(&mut self.changes.cluster_size) {
            return;
        }
        let root = self.books.root;
        for partition in 0..self.books.totals.len() {
            let total = self.books.totals[partition];
            let share = &mut self.books.queues[root].shares[partition];
            (share.fraction, share.guarantee, share.maximum) = (1.0, total, total);
            self.books.divide(root, partition);
            if self.books.rules.calculator == Calculator::Dominant {
                for (key, user) in &self.users {
                    self.work += 1;
                    self.books.update_dominant_share(user.queue, key, partition);
                }
            }
        }
        self.books.largest_node = self.nodes.largest();
        for queue in self.queues.keys().collect::<Vec<_>>() {
            self.work += 1;
            self.admit_apps(queue);
        }
        for line in &mut self.lines {
            self.work += line.reopen(&self.books, root);
        }
    }
}
