//! The queue tree: finding a queue by name, and making and removing queues.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use heddle_model::{FoundQueue, OnDemand, QueueDirectory, QueuePolicy, Resource, Time};

use crate::bandwidth::AccountKey;
use crate::books::{Books, QueueBook, QueueShare};
use crate::rank::Rank;
use crate::{AppKey, Name, QueueKey, Scheduler, UserKey};

/// Limits on what apps can make on demand, whatever the files allow.
const MAX_QUEUES: usize = 100_000;
const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 255;

/// What only the scheduler needs to know of a queue.
#[derive(Default)]
pub(crate) struct Queue {
    pub(crate) users: HashMap<Name, UserKey>,
    /// Apps that the AM limits have yet to admit, in the order that they are tried.
    pub(crate) waiting: BTreeSet<(Rank, AppKey)>,
    /// The AM limits when they were last tried, one per partition, and the users who shared them.
    pub(crate) limits_tried: (Vec<Option<Resource>>, usize),
    pub(crate) account: AccountKey,
    /// Whether it, or a queue above it, has a maximum of bandwidth.
    pub(crate) is_capped: bool,
    /// When it is to be removed, if it was made on demand and stays empty.
    expires: Option<Time>,
}

/// Finds queues by their paths and their last parts. It changes rarely, and copies of the books share it.
#[derive(Clone, Default)]
pub(crate) struct QueueNames {
    by_path: HashMap<Arc<str>, QueueKey>,
    by_name: HashMap<String, Vec<QueueKey>>,
}

impl Books {
    /// Takes a full path, or a last part that only one queue has.
    pub fn find_queue(&self, name: &str) -> Option<QueueKey> {
        self.names.by_path.get(name).copied().or_else(|| match self.names.by_name.get(name)?[..] {
            [only] => Some(only),
            _ => None,
        })
    }

    /// The queue that exists nearest above `path`, and the queues to make below it, if all of them may be made.
    fn plan_queues(&self, path: &str) -> Option<(QueueKey, Vec<QueuePolicy>)> {
        let parts: Vec<&str> = path.splitn(MAX_DEPTH + 2, '.').collect();
        let is_name = |part: &&str| !part.is_empty() && part.len() <= MAX_NAME_BYTES && *part == part.trim();
        if parts.len() > MAX_DEPTH + 1 || !parts.iter().all(is_name) || self.queues.len() + parts.len() > MAX_QUEUES {
            return None;
        }
        let existing = |known: usize| Some((known, *self.names.by_path.get(&*parts[..known].join("."))?));
        let (known, parent) = (1..=parts.len()).rev().find_map(existing).filter(|&(known, _)| known < parts.len())?;
        let queue = &self.queues[parent];
        let mut rule = queue.policy.on_demand.clone().filter(|rule| queue.children.len() < rule.maximum_children);
        let mut planned = Vec::new();
        for (index, name) in parts.iter().enumerate().skip(known) {
            let policy = made_from(&*rule?, name, index + 1 == parts.len())?;
            rule = policy.on_demand.clone();
            planned.push(policy);
        }
        Some((parent, planned))
    }
}

/// The policy of a queue that is made on demand.
pub(crate) fn made_from(rule: &OnDemand, name: &str, is_leaf: bool) -> Option<QueuePolicy> {
    let mut policy = if is_leaf { rule.leaf.clone() } else { rule.parent.clone()? };
    (policy.name, policy.is_parent) = (name.to_owned(), !is_leaf);
    if !is_leaf && rule.nests && policy.on_demand.is_none() {
        policy.on_demand = Some(Box::new(rule.clone()));
    }
    Some(policy)
}

impl QueueDirectory for Books {
    fn find(&self, name: &str) -> Option<FoundQueue> {
        let queue = &self.queues[self.find_queue(name)?];
        Some(FoundQueue { path: queue.path.clone(), is_leaf: queue.is_leaf() || queue.policy.plan.is_some() })
    }

    fn can_create(&self, path: &str) -> bool {
        self.plan_queues(path).is_some()
    }
}

impl Scheduler {
    /// Adds the queues in `policy`. The caller lists the top one among its parent's children.
    pub(crate) fn add_queue(&mut self, parent: Option<QueueKey>, policy: &QueuePolicy) -> QueueKey {
        let account = self.bandwidth.accounts.open(parent.map(|parent| self.queues[parent].account), None);
        let key = self.queues.insert(Queue { account, ..Queue::default() });
        let path: Arc<str> = match parent {
            Some(parent) => format!("{}.{}", self.books.queues[parent].path, policy.name).into(),
            None => policy.name.as_str().into(),
        };
        let names = Arc::make_mut(&mut self.books.names);
        names.by_path.insert(path.clone(), key);
        names.by_name.entry(policy.name.clone()).or_default().push(key);
        let shares = self.books.partitions.iter().map(|_| QueueShare::default()).collect();
        self.books.queues.insert(key, QueueBook::new(path, policy, parent, shares));
        self.lines.iter_mut().for_each(|line| line.add_queue(key));
        self.books.queues[key].children =
            policy.children.iter().map(|child| self.add_queue(Some(key), child)).collect();
        self.changes.shares = true;
        key
    }

    /// It must have no apps. The caller takes it off its parent's children.
    pub(crate) fn remove_queue(&mut self, key: QueueKey) {
        self.books.queues[key].children.clone().iter().for_each(|&child| self.remove_queue(child));
        self.set_queue_expiry(key, None);
        self.lines.iter_mut().for_each(|line| line.remove_queue(key));
        let (names, book) = (Arc::make_mut(&mut self.books.names), &self.books.queues[key]);
        names.by_path.remove(&book.path);
        match names.by_name.get_mut(&book.policy.name) {
            Some(keys) if keys.len() > 1 => keys.retain(|&other| other != key),
            _ => _ = names.by_name.remove(&book.policy.name),
        }
        self.books.queues.remove(key);
        self.bandwidth.accounts.close(self.queues[key].account);
        self.queues.remove(key);
        self.changes.shares = true;
    }

    pub(crate) fn find_or_make_queue(&mut self, name: &str) -> Option<QueueKey> {
        self.books.find_queue(name).or_else(|| {
            let (above, planned) = self.books.plan_queues(name)?;
            Some(planned.iter().fold(above, |parent, policy| {
                let key = self.add_queue(Some(parent), policy);
                self.books.queues[key].on_demand = true;
                let children = &mut self.books.queues[parent].children;
                *children = children.iter().copied().chain([key]).collect();
                self.note_if_idle(key);
                key
            }))
        })
    }

    /// Starts or stops the time that a queue made on demand may stay empty.
    pub(crate) fn note_if_idle(&mut self, key: QueueKey) {
        let queue = &self.books.queues[key];
        let lifetime = self.books.policy.idle_queue_lifetime.filter(|_| queue.on_demand && queue.apps == 0);
        self.set_queue_expiry(key, lifetime.map(|lifetime| self.now + lifetime));
    }

    pub(crate) fn remove_idle_queues(&mut self) {
        while let Some(&(_, key)) = self.idle_queues.first().filter(|(due, _)| *due <= self.now) {
            if let Some(parent) = self.books.queues[key].parent {
                let children = &mut self.books.queues[parent].children;
                *children = children.iter().copied().filter(|&child| child != key).collect();
            }
            self.remove_queue(key);
        }
    }

    /// Any number of nodes and queues may come and go between two calls, and cost one walk of the tree.
    pub(crate) fn update_shares(&mut self) {
        if !std::mem::take(&mut self.changes.shares) {
            return;
        }
        (0..self.books.partitions.len()).for_each(|partition| self.books.divide_partition(partition));
        self.books.largest_node = self.nodes.largest();
        self.update_rates();
        self.divisions += 1;
        self.work += self.queues.len() as u64;
        if std::mem::take(&mut self.changes.cluster_size) && self.books.rules.width > 1 {
            self.rescale_dominant_shares();
        }
        for queue in self.crowded.clone() {
            self.admit_apps(queue);
        }
        for index in 0..self.lines.len() {
            self.work += self.lines[index].reopen(&self.books, self.books.root);
            self.wake_short_of_room(index, None);
        }
    }

    fn rescale_dominant_shares(&mut self) {
        self.work += (self.users.len() + self.asks.len()) as u64;
        for (key, user) in &self.users {
            (0..self.books.partitions.len())
                .for_each(|partition| self.books.update_dominant_share(user.queue, key, partition));
        }
        self.asks.values().for_each(|ask| self.changes.apps.mark(ask.app));
    }

    fn set_queue_expiry(&mut self, key: QueueKey, due: Option<Time>) {
        if let Some(before) = std::mem::replace(&mut self.queues[key].expires, due) {
            self.idle_queues.remove(&(before, key));
        }
        self.idle_queues.extend(due.map(|due| (due, key)));
    }
}
