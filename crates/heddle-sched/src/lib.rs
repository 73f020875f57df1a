//! Decides who gets which node. It has no I/O, clock or lock.
//!
//! The caller reports what changed (nodes, apps, asks, ended containers), then calls [`Scheduler::pass`], which
//! returns grants. A change only notes what it touched, and the pass looks at nothing else. [`Books`] holds every
//! total; [`Scheduler::publish`] keeps a copy of them current for readers on other threads.

mod admission;
mod apps;
mod asks;
mod audit;
mod bandwidth;
mod books;
mod constraints;
mod containers;
mod explain;
mod holds;
mod labels;
mod limits;
mod line;
mod max_tree;
mod meters;
mod nodes;
mod notice;
mod pass;
mod pool;
mod preempt;
mod prospects;
mod queues;
mod rank;
mod recovery;
mod refresh;
mod refusal;
mod reservations;
mod scale;
mod search;
mod seats;
mod shares;
mod tracked;
mod water;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use heddle_model::{AppId, Resource, SchedulerPolicy, Time};
use slotmap::{SlotMap, new_key_type};

use crate::tracked::Marks;

pub use apps::NewApp;
pub use asks::{Place, Row};
pub use books::{AppBook, Books, NodeBook, QueueBook, QueueShare, Usage};
pub use containers::{Ended, Grant, Phase, Spec};
pub use explain::{Cause, NoPreemption, Remedy, Wait, WaitingAsk};
pub use labels::Partition;
pub use limits::{Ceiling, LeafLimits, TooLarge, UserStanding};
pub use meters::{Demand, Served, Turnover};
pub use nodes::NodeFacts;
pub use notice::Notice;
pub use pass::Progress;
pub use refusal::Refusal;
pub use reservations::Reserved;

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
pub type PartitionId = usize;
/// The nodes that have no label.
pub const DEFAULT_PARTITION: PartitionId = 0;

#[derive(Default)]
pub struct Scheduler {
    books: Books,
    queues: SlotMap<QueueKey, queues::Queue>,
    users: SlotMap<UserKey, apps::User>,
    apps: SlotMap<AppKey, apps::App>,
    asks: SlotMap<AskKey, asks::Ask>,
    nodes: nodes::Nodes,
    /// One per partition.
    pools: Vec<pool::Pool>,
    /// Two per partition.
    lines: Vec<line::Line>,
    tags: constraints::Tags,
    /// Asks that a change of tags could help, or cost a held node, by the app whose tags they count: `None` for any.
    tag_watchers: BTreeMap<Option<AppKey>, BTreeSet<AskKey>>,
    /// Apps that wait for others to end, oldest first.
    deferred: BTreeSet<(AppId, AppKey)>,
    /// How many apps each user runs, over all queues.
    running_by_user: HashMap<Name, usize>,
    /// How many they have in all.
    apps_by_user: HashMap<Name, usize>,
    /// Leaves with apps that wait for an AM limit.
    crowded: BTreeSet<QueueKey>,
    /// Empty queues that were made on demand, by when they are removed.
    idle_queues: BTreeSet<(Time, QueueKey)>,
    preemption: preempt::Preemption,
    bandwidth: bandwidth::Turnstile,
    notices: Vec<Notice>,
    served: Vec<Served>,
    /// When asks may give up a preferred place, with the line that each waits in.
    delays: BTreeSet<(Time, usize, AskKey)>,
    changes: Changes,
    now: Time,
    work: u64,
    /// How often the cluster has been divided among the queues.
    divisions: u64,
    /// What each attempt's containers are numbered from.
    number_base: i64,
    /// Set while the nodes of an earlier RM are awaited.
    paused_until: Option<Time>,
}

/// What has been touched since a pass last looked.
#[derive(Default)]
struct Changes {
    /// The partitions must be divided among the queues again.
    shares: bool,
    cluster_size: bool,
    /// One of their tagged containers began or ended.
    tags: Marks<AppKey>,
    /// They are rejected if the pass leaves them waiting.
    impatient: Marks<AskKey>,
    /// Their free space grew, or they became usable.
    nodes: Marks<NodeKey>,
    /// Their usage or demand changed, and with it their own and their queues' places in line.
    apps: Marks<AppKey>,
    /// They hold nodes, and may now fit elsewhere.
    holders: Marks<AskKey>,
}

impl Books {
    /// The books of an idle cluster of this size.
    pub fn preview(policy: Arc<SchedulerPolicy>, cluster: Resource) -> Books {
        let mut books = Scheduler::new(policy).books;
        books.partitions[DEFAULT_PARTITION].total = cluster;
        books.divide_partition(DEFAULT_PARTITION);
        books
    }
}

impl Scheduler {
    pub fn new(policy: Arc<SchedulerPolicy>) -> Scheduler {
        let mut scheduler = Scheduler { books: Books::new(policy.clone()), ..Scheduler::default() };
        scheduler.add_partition(Name::default(), true);
        scheduler.books.root = scheduler.add_queue(None, &policy.root);
        scheduler.update_shares();
        scheduler
    }

    /// Sets the time of the changes and the pass that follow. It must not go back.
    pub fn advance_to(&mut self, now: Time) {
        self.now = now;
    }

    pub fn books(&self) -> &Books {
        &self.books
    }

    /// Brings the queues' shares up to date. The number changes whenever any of them may have.
    pub fn divide(&mut self) -> u64 {
        self.update_shares();
        self.divisions
    }

    /// Brings `copy` up to date, at the cost of what changed since the last call. It must be the same copy each time.
    pub fn publish(&mut self, copy: &mut Books) {
        self.books.copy_changes_to(copy);
    }

    /// What passes have done besides granting, in order.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// The steps taken so far: one per ask, queue, node or index entry looked at. Tests bound costs with it.
    pub fn work(&self) -> u64 {
        self.work
    }
}
