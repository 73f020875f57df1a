//! Decides who gets which node. It has no I/O, clock or lock.
//!
//! The caller reports what changed (nodes, apps, asks, ended containers), then calls [`Scheduler::pass`], which
//! returns grants. A change only notes what it touched, and the pass looks at nothing else. [`Books`] holds every
//! total; [`Scheduler::publish`] keeps a copy of them current for readers on other threads.

mod admission;
mod apps;
mod asks;
mod audit;
mod books;
mod containers;
mod holds;
mod limits;
mod line;
mod max_tree;
mod nodes;
mod pass;
mod pool;
mod queues;
mod rank;
mod scale;
mod search;
mod seats;
mod tracked;

use std::collections::BTreeSet;
use std::sync::Arc;

use heddle_model::{LocalityPolicy, SchedulerPolicy, Time};
use slotmap::{SlotMap, new_key_type};

use crate::tracked::Marks;

pub use apps::{Master, Refusal};
pub use asks::{Place, Row};
pub use books::{AppBook, Books, NodeBook, QueueBook, QueueShare, Usage};
pub use containers::{Ended, Grant, Phase, Spec};
pub use limits::{Ceiling, TooLarge};
pub use pass::Progress;

new_key_type! {
    /// A node, for as long as it stays registered. The caller issues these.
    pub struct NodeKey;
    pub struct AppKey;
    pub struct QueueKey;
    /// One user in one leaf queue.
    struct UserKey;
    struct AskKey;
}

/// A host's or a rack's name. A rack's starts with a slash.
pub type Name = Arc<str>;

/// A position in [`Books`]'s list of partitions, the sets of nodes that queues have shares of.
type PartitionId = usize;
const DEFAULT_PARTITION: PartitionId = 0;

pub struct Scheduler {
    books: Books,
    locality: LocalityPolicy,
    queues: SlotMap<QueueKey, queues::Queue>,
    users: SlotMap<UserKey, apps::User>,
    apps: SlotMap<AppKey, apps::App>,
    asks: SlotMap<AskKey, asks::Ask>,
    nodes: nodes::Nodes,
    /// One per partition.
    pools: Vec<pool::Pool>,
    lines: Vec<line::Line>,
    /// When asks may give up a preferred place, with the line that each waits in.
    delays: BTreeSet<(Time, usize, AskKey)>,
    changes: Changes,
    now: Time,
    work: u64,
}

/// What has been touched since a pass last looked.
#[derive(Default)]
struct Changes {
    cluster_size: bool,
    /// Their free space grew, or they became usable.
    nodes: Marks<NodeKey>,
    /// Their usage or demand changed, and with it their own and their queues' places in line.
    apps: Marks<AppKey>,
    /// They hold nodes, and may now fit elsewhere.
    holders: Marks<AskKey>,
}

impl Scheduler {
    pub fn new(policy: &SchedulerPolicy) -> Scheduler {
        let books = Books::new(policy);
        let mut scheduler = Scheduler {
            pools: vec![pool::Pool::new(books.rules.width)],
            lines: vec![line::Line::new(DEFAULT_PARTITION)],
            books,
            locality: policy.locality,
            queues: SlotMap::with_key(),
            users: SlotMap::with_key(),
            apps: SlotMap::with_key(),
            asks: SlotMap::with_key(),
            nodes: nodes::Nodes::default(),
            delays: BTreeSet::new(),
            changes: Changes::default(),
            now: Time::default(),
            work: 0,
        };
        scheduler.books.root = scheduler.add_queue(None, &policy.root);
        scheduler
    }

    /// Sets the time of the changes and the pass that follow. It must not go back.
    pub fn advance_to(&mut self, now: Time) {
        self.now = now;
    }

    pub fn books(&self) -> &Books {
        &self.books
    }

    /// Brings `copy` up to date, at the cost of what changed since the last call. It must be the same copy each time.
    pub fn publish(&mut self, copy: &mut Books) {
        self.books.copy_changes_to(copy);
    }

    /// The steps taken so far: one per ask, queue, node or index entry looked at. Tests bound costs with it.
    pub fn work(&self) -> u64 {
        self.work
    }
}
