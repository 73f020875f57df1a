//! Apps, their attempts, and the users who own them.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::sync::Arc;

use heddle_model::{AppId, AttemptId, Resource};
use rustc_hash::FxHashMap;

use crate::asks::{AskId, Uncollected};
use crate::books::{AppBook, UserBook, UserShare};
use crate::containers::{Container, Serial};
use crate::rank::Rank;
use crate::{AppKey, AskKey, DEFAULT_PARTITION, Name, PartitionId, QueueKey, Scheduler, UserKey};

/// Why a queue turned an app away.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("unknown queue: {0}")]
    UnknownQueue(String),
    #[error("non-leaf queue: {0}")]
    ParentQueue(Arc<str>),
    #[error("Queue {0} is STOPPED")]
    Stopped(Arc<str>),
    #[error("Queue {queue} already has {apps} applications")]
    QueueFull { queue: Arc<str>, apps: usize },
    #[error("Queue {queue} already has {apps} applications from user {user}")]
    UserFull { queue: Arc<str>, apps: usize, user: Name },
}

#[derive(Clone, Copy, Debug)]
pub enum Master {
    /// It runs in a container of this size.
    Managed(Resource),
    Unmanaged,
}

pub(crate) struct App {
    pub(crate) attempt: AttemptId,
    pub(crate) priority: i32,
    pub(crate) has_attempt: bool,
    /// Whether the AM limits have let the attempt in. Until then its asks are stored and not served.
    pub(crate) admitted: bool,
    pub(crate) master_size: Resource,
    pub(crate) master_partition: PartitionId,
    pub(crate) asks: BTreeMap<AskId, AskKey>,
    /// How many of its asks want something.
    pub(crate) wanting: usize,
    pub(crate) blacklist: HashSet<Name>,
    pub(crate) containers: FxHashMap<Serial, Container>,
    /// The number of the attempt's newest container.
    pub(crate) last_number: i64,
    /// Grants that the AM has not heard of, oldest first.
    pub(crate) uncollected: VecDeque<Uncollected>,
}

/// Counts of one user's apps in one leaf.
pub(crate) struct User {
    name: Name,
    pub(crate) queue: QueueKey,
    pub(crate) apps: usize,
    pub(crate) attempts: usize,
    pub(crate) admitted: usize,
    pub(crate) wanting: usize,
}

impl User {
    pub(crate) fn only_waits(&self) -> bool {
        self.attempts > 0 && self.admitted == 0
    }

    pub(crate) fn is_active(&self) -> bool {
        self.admitted > 0 && self.wanting > 0
    }
}

impl Scheduler {
    pub fn add_app(&mut self, id: AppId, user: &Name, queue: &str, priority: i32) -> Result<AppKey, Refusal> {
        let leaf = self.books.find_queue(queue).ok_or_else(|| Refusal::UnknownQueue(queue.to_owned()))?;
        self.check_has_place(leaf, user)?;
        let user = self.user_in(leaf, user);
        self.queues[leaf].apps += 1;
        self.users[user].apps += 1;
        let key = self.apps.insert(App {
            attempt: id.attempt(0),
            priority,
            has_attempt: false,
            admitted: false,
            master_size: Resource::ZERO,
            master_partition: DEFAULT_PARTITION,
            asks: BTreeMap::new(),
            wanting: 0,
            blacklist: HashSet::new(),
            containers: FxHashMap::default(),
            last_number: 0,
            uncollected: VecDeque::new(),
        });
        self.books.apps.insert(key, AppBook::new(leaf, user));
        Ok(key)
    }

    /// The attempt before must have ended. Containers that it left running count for the new one.
    pub fn begin_attempt(&mut self, key: AppKey, master: Master) -> AttemptId {
        self.apply_cluster_size();
        let app = &mut self.apps[key];
        assert!(!app.has_attempt, "{} has not ended", app.attempt);
        app.attempt.number += 1;
        app.has_attempt = true;
        app.last_number = 0;
        app.master_size = match master {
            Master::Managed(size) => size,
            Master::Unmanaged => self.books.rules.minimum,
        };
        let (leaf, attempt) = (self.books.apps[key].queue, app.attempt);
        self.queues[leaf].waiting.insert((Rank::by_age(app), key));
        self.count_for_user(key, |user| user.attempts += 1);
        self.admit_apps(leaf);
        attempt
    }

    /// Drops the attempt's asks and blacklist. Its containers stay until the caller ends them.
    pub fn end_attempt(&mut self, key: AppKey) {
        self.apply_cluster_size();
        for ask in self.apps[key].asks.values().copied().collect::<Vec<_>>() {
            self.drop_ask(ask);
        }
        let (app, leaf) = (&mut self.apps[key], self.books.apps[key].queue);
        app.has_attempt = false;
        app.blacklist = HashSet::new();
        app.uncollected = VecDeque::new();
        if app.admitted {
            self.set_admitted(key, false);
        } else {
            self.queues[leaf].waiting.remove(&(Rank::by_age(app), key));
        }
        self.count_for_user(key, |user| user.attempts -= 1);
        self.admit_apps(leaf);
    }

    /// Its attempt and all its containers must have ended.
    pub fn remove_app(&mut self, key: AppKey) {
        self.rerank(key);
        let app = self.apps.remove(key).expect("an app is removed once");
        assert!(!app.has_attempt && app.containers.is_empty(), "{} is still at work", app.attempt);
        let (leaf, user) = (self.books.apps[key].queue, self.books.apps[key].user);
        self.books.apps.remove(key);
        self.lines.iter_mut().for_each(|line| line.remove_app(key));
        self.queues[leaf].apps -= 1;
        self.users[user].apps -= 1;
        if self.users[user].apps == 0 {
            self.queues[leaf].users.remove(&self.users[user].name);
            self.users.remove(user);
            self.books.users.remove(user);
            self.lines.iter_mut().for_each(|line| line.remove_user(user));
        }
    }

    /// Additions apply before removals. The list covers all the app's asks, strict ones too.
    pub fn change_blacklist(&mut self, key: AppKey, additions: Vec<Name>, removals: &[Name]) {
        let blacklist = &mut self.apps[key].blacklist;
        let before = blacklist.len();
        blacklist.extend(additions);
        let most = blacklist.len();
        removals.iter().for_each(|name| _ = blacklist.remove(name));
        if before != most || most != blacklist.len() {
            for ask in self.apps[key].asks.values().copied().collect::<Vec<_>>() {
                self.reconsider_places(ask);
            }
        }
    }

    /// Changes the counts of the app's user, and the queue's sums that follow from them.
    pub(crate) fn count_for_user(&mut self, app: AppKey, change: impl FnOnce(&mut User)) {
        let key = self.books.apps[app].user;
        let user = &mut self.users[key];
        let waited = user.only_waits();
        change(user);
        if waited != user.only_waits() {
            let count = &mut self.books.queues[user.queue].waiting_users;
            *count = if waited { *count - 1 } else { *count + 1 };
        }
        self.books.set_active(user.queue, key, user.is_active());
        self.changes.apps.mark(app);
    }

    fn check_has_place(&self, leaf: QueueKey, user: &Name) -> Result<(), Refusal> {
        let (book, queue) = (&self.books.queues[leaf], &self.queues[leaf]);
        let users_apps = queue.users.get(user).map_or(0, |&user| self.users[user].apps);
        if !book.is_leaf() {
            Err(Refusal::ParentQueue(book.path.clone()))
        } else if self.books.lineage(leaf).any(|queue| self.books.queues[queue].policy.stopped) {
            Err(Refusal::Stopped(book.path.clone()))
        } else if queue.apps >= book.policy.maximum_apps {
            Err(Refusal::QueueFull { queue: book.path.clone(), apps: queue.apps })
        } else if users_apps >= book.policy.maximum_apps_per_user {
            Err(Refusal::UserFull { queue: book.path.clone(), apps: users_apps, user: user.clone() })
        } else {
            Ok(())
        }
    }

    fn user_in(&mut self, leaf: QueueKey, name: &Name) -> UserKey {
        if let Some(&key) = self.queues[leaf].users.get(name) {
            return key;
        }
        let key =
            self.users.insert(User { name: name.clone(), queue: leaf, apps: 0, attempts: 0, admitted: 0, wanting: 0 });
        let weight = self.books.queues[leaf].policy.user_weights.get(&**name).map_or(1.0, |&weight| weight.into());
        let shares = self.books.totals.iter().map(|_| UserShare::default()).collect();
        self.books.users.insert(key, UserBook { weight, active: false, shares });
        self.queues[leaf].users.insert(name.clone(), key);
        key
    }
}
