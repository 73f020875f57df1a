//! What the RM knows, for readers outside this crate. Each read gives a copy, so no reader keeps a lock.

mod app;
mod caller;
mod configured;
mod containers;
mod labels;
mod load;
mod logs;
mod nodes;
mod plans;
mod query;
mod reservations;
mod tokens;
mod totals;
mod tracking;

use std::collections::HashMap;
use std::sync::Arc;

use heddle_core::AppRecord;
use heddle_model::{AppId, Resource, SchedulerPolicy};
use heddle_sched::{
    Books, LeafLimits, Name, Partition, PartitionId, QueueBook, QueueKey, QueueShare, UserStanding, Wait,
};

pub use self::app::{AppUsage, AppView, AttemptView};
pub use self::caller::{Caller, Declined, DeclinedKind};
pub use self::configured::{ConfiguredQueue, ConfiguredQueues};
pub use self::containers::{ContainerEnd, ContainerList, ContainerView};
pub use self::load::ClusterLoad;
pub use self::nodes::{NodeAddress, NodeRows, NodeView, Utilization};
pub use self::plans::PlanView;
pub use self::query::{AppPage, AppQuery, AppRows};
pub use self::reservations::{ReservationQuery, ReservationReport};
pub use self::tokens::IssuedToken;
pub use self::totals::{AppCounts, ClusterTotals, NodeCounts};
pub use self::tracking::Tracking;
use crate::cluster::Cluster;

#[derive(Clone)]
pub struct View(pub(crate) Arc<Cluster>);

/// The whole tree at one moment.
pub struct SchedulerView {
    pub policy: Arc<SchedulerPolicy>,
    pub root: QueueView,
}

pub struct QueueView {
    pub book: QueueBook,
    /// Whether it, or a queue above it, is stopped.
    pub stopped: bool,
    /// Its part of the nodes that have no label.
    pub unlabelled: ShareView,
    /// Its parts of the labels that it may use.
    pub labelled: Vec<ShareView>,
    /// Those who have apps in it, by name. Only a leaf has any.
    pub users: Vec<UserStanding>,
    pub children: Vec<QueueView>,
}

pub struct ShareView {
    pub label: Name,
    /// The size of the partition.
    pub total: Resource,
    pub share: QueueShare,
    /// Only a leaf has these.
    pub limits: Option<LeafLimits>,
}

pub struct AppExplanation {
    pub record: Arc<AppRecord>,
    /// As in its report.
    pub diagnostics: String,
    /// Each with its whole sentence.
    pub waits: Vec<(Wait, String)>,
}

impl View {
    /// It takes constant time per queue, label and user, whatever the number of apps and nodes.
    pub fn scheduler(&self) -> SchedulerView {
        let books = self.0.books.read();
        let mut users: HashMap<QueueKey, Vec<UserStanding>> = HashMap::new();
        books.users().for_each(|(leaf, user)| users.entry(leaf).or_default().push(user));
        let (policy, mut root) = (books.policy().clone(), queue(&books, books.root(), false, &mut users));
        drop(books);
        root.sort_users();
        SchedulerView { policy, root }
    }

    pub fn policy(&self) -> Arc<SchedulerPolicy> {
        self.0.books.read().policy().clone()
    }

    /// `None` for an app that the RM does not know.
    pub async fn explain(&self, app: AppId) -> Option<AppExplanation> {
        let waits = self.0.explain(app).await?;
        let link = self.0.apps.read().get(app)?.clone();
        let record = link.record()?;
        let diagnostics = self.0.diagnostics(&link, &record);
        Some(AppExplanation { waits: if record.state.is_over() { Vec::new() } else { waits }, record, diagnostics })
    }
}

impl QueueView {
    /// Itself first, and each queue before those below it.
    pub fn descendants(&self) -> impl Iterator<Item = &QueueView> {
        let mut unvisited = vec![self];
        std::iter::from_fn(move || unvisited.pop().inspect(|queue| unvisited.extend(queue.children.iter().rev())))
    }

    pub fn shares(&self) -> impl Iterator<Item = &ShareView> {
        [&self.unlabelled].into_iter().chain(&self.labelled)
    }

    fn sort_users(&mut self) {
        self.users.sort_unstable_by(|one, other| one.name.cmp(&other.name));
        self.children.iter_mut().for_each(QueueView::sort_users);
    }
}

fn queue(
    books: &Books,
    key: QueueKey,
    stopped_above: bool,
    users: &mut HashMap<QueueKey, Vec<UserStanding>>,
) -> QueueView {
    let book = books.queue(key);
    let stopped = stopped_above || book.policy.stopped;
    let share = |(id, partition): (PartitionId, &Partition)| ShareView {
        label: partition.label.clone(),
        total: partition.total,
        share: book.share_in(id).clone(),
        limits: book.is_leaf().then(|| books.leaf_limits(key, id)),
    };
    let mut shares = books.partitions().filter(|(_, partition)| book.policy.may_use(&partition.label)).map(share);
    QueueView {
        book: book.clone(),
        stopped,
        unlabelled: shares.next().expect("the default partition comes first, and is open to all"),
        labelled: shares.collect(),
        users: users.remove(&key).unwrap_or_default(),
        children: book.children.iter().map(|&child| queue(books, child, stopped, users)).collect(),
    }
}
