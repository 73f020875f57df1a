//! The queues of open reservations. Each is a leaf of its plan, made from the plan's default child.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{Amount, AppId, Bandwidth, QueuePolicy, ReservationId, Resource, SchedulerKind, SharePolicy, Time};

use crate::apps::Stage;
use crate::books::{Books, QueueBook};
use crate::rank::Rank;
use crate::{AppKey, DEFAULT_PARTITION, PartitionId, QueueKey, Scheduler};

/// What a reservation has now.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reserved {
    pub amount: Resource,
    pub ops: u32,
    /// The most AMs that may run in it.
    pub masters: Option<u32>,
    /// When it next has more.
    pub rises_at: Option<Time>,
}

impl Books {
    pub fn plans(&self) -> impl Iterator<Item = (QueueKey, &QueueBook)> {
        self.queues.iter().filter(|(_, queue)| queue.policy.plan.is_some())
    }

    /// Where an app goes that names this queue: a plan's default child, or else the queue itself.
    pub fn entrance(&self, key: QueueKey) -> QueueKey {
        let queue = &self.queues[key];
        queue.children.first().copied().filter(|_| queue.policy.plan.is_some()).unwrap_or(key)
    }

    /// `None` while the reservation is not open.
    pub fn reservation_queue(&self, plan: QueueKey, id: ReservationId) -> Option<QueueKey> {
        self.find_queue(&format!("{}.{id}", self.queues[plan].path))
    }

    /// What a plan can book: its resources, how many types of them count, and its ops.
    pub fn plan_size(&self, plan: QueueKey) -> (Resource, usize, u32) {
        let (queue, default) = (&self.queues[plan], &self.queues[self.entrance(plan)]);
        let [own, kept] = [queue, default].map(|queue| queue.policy.bandwidth.guaranteed.unwrap_or(0));
        match self.policy.kind {
            SchedulerKind::Capacity => (queue.share().guarantee, self.rules.width, own.saturating_sub(kept)),
            // As in Hadoop, a fair file's plans count only memory.
            SchedulerKind::Fair => (queue.share().steady_share, 1, own.saturating_sub(kept)),
        }
    }

    /// What the AMs of a reservation's queue may hold: all that it has, and nothing borrowed.
    pub(crate) fn reserved_for_masters(&self, leaf: QueueKey, partition: PartitionId) -> Option<Resource> {
        let (queue, total) = (&self.queues[leaf], self.partitions[partition].total);
        let mut limit = queue.reserved.as_ref().map(|_| queue.shares[partition].guarantee)?;
        if self.policy.kind == SchedulerKind::Fair {
            (1..Resource::MAX_TYPES).for_each(|kind| limit[kind] = total[kind]);
        }
        Some(limit)
    }

    /// Whether the reservation's queue runs as many AMs as its name allows.
    pub(crate) fn has_all_its_masters(&self, leaf: QueueKey) -> bool {
        let queue = &self.queues[leaf];
        queue.reserved.as_ref().and_then(|own| own.masters).is_some_and(|most| queue.admitted_apps >= most as usize)
    }

    pub(crate) fn reservation_policy(&self, default: &QueuePolicy, name: String, reserved: &Reserved) -> QueuePolicy {
        let mut guarantee = reserved.amount.amounts().map(Amount::Absolute);
        let mut preemption = default.preemption;
        if self.policy.kind == SchedulerKind::Fair {
            guarantee[1..].fill(Amount::Absolute(0));
            // Otherwise the promise would never be kept, as a fair file's timeouts are infinite unless they are set.
            preemption.minimum_share_timeout.get_or_insert(Duration::ZERO);
        }
        QueuePolicy {
            name,
            share: SharePolicy { guarantee, am_share: Some(1.0), ..SharePolicy::of(0.0) },
            // Plans are of the nodes that have no label.
            labels: Some(Vec::new()),
            label_shares: Default::default(),
            default_label: String::new(),
            bandwidth: Bandwidth { guaranteed: Some(reserved.ops).filter(|&ops| ops > 0), maximum: None },
            preemption,
            ..default.clone()
        }
    }
}

impl Scheduler {
    /// Returns the queues' apps, oldest first. None is admitted into the room that those before it leave.
    pub fn begin_closing(&mut self, leaves: &HashSet<QueueKey>) -> Vec<AppId> {
        for &leaf in leaves {
            self.books.queues[leaf].reserved.iter_mut().for_each(|own| Arc::make_mut(own).masters = Some(0));
        }
        let inside = self.apps.iter().filter(|&(key, _)| leaves.contains(&self.books.apps[key].queue));
        let mut apps: Vec<_> = inside.map(|(_, app)| app.attempt.app).collect();
        apps.sort_unstable();
        apps
    }

    /// Moves an app out of a reservation that is closing. No limit of the default child stands in its way.
    pub fn move_to_default(&mut self, key: AppKey) {
        let plan = self.queue_of(key).parent.expect("a reservation's queue is in a plan");
        self.shift_app(key, self.books.entrance(plan));
    }

    /// Opens, changes and closes reservations' queues, at the cost of one change. Those that close must be empty.
    pub fn set_reserved(&mut self, plan: QueueKey, changes: impl Iterator<Item = (ReservationId, Option<Reserved>)>) {
        let default = self.books.queues[self.books.entrance(plan)].policy.clone();
        let (mut opened, mut changed) = (Vec::new(), HashSet::new());
        for (id, reserved) in changes {
            let (open, reserved) = (self.books.reservation_queue(plan, id), reserved.map(Arc::new));
            let policy = reserved.as_ref().map(|own| self.books.reservation_policy(&default, id.to_string(), own));
            let key = match (open, policy) {
                (Some(key), Some(policy)) => {
                    self.books.queues[key].policy = Arc::new(policy);
                    changed.insert(key);
                    key
                }
                (None, Some(policy)) => *opened.push_mut(self.add_queue(Some(plan), &policy)),
                (open, None) => {
                    open.inspect(|&key| self.remove_queue(key));
                    continue;
                }
            };
            self.books.queues[key].reserved = reserved;
        }
        let kept = self.books.queues[plan].children.iter().copied().filter(|&child| self.queues.contains_key(child));
        self.books.queues[plan].children = kept.chain(opened).collect();
        self.changes.shares = true;
        self.update_shares();
        changed.retain(|&leaf| self.has_excess_masters(leaf));
        if !changed.is_empty() {
            self.take_back_admissions(&changed);
        }
    }

    fn has_excess_masters(&self, leaf: QueueKey) -> bool {
        let (books, queue) = (&self.books, &self.books.queues[leaf]);
        let most = queue.reserved.as_ref().and_then(|own| own.masters);
        let limit = books.reserved_for_masters(leaf, DEFAULT_PARTITION).unwrap_or_default();
        most.is_some_and(|most| queue.admitted_apps > most as usize)
            || !books.rules.fits(&queue.share().masters, &limit)
    }

    /// An AM that has yet to get its container must not start on what its reservation no longer has.
    fn take_back_admissions(&mut self, leaves: &HashSet<QueueKey>) {
        let awaits_master = |key: AppKey| {
            let (app, leaf) = (&self.apps[key], self.books.apps[key].queue);
            let is_masters = |&ask| self.asks[ask].any.spec.master && self.asks[ask].any.count > 0;
            leaves.contains(&leaf) && app.is_admitted() && app.asks.values().any(is_masters)
        };
        let mut unstarted: Vec<AppKey> = self.apps.keys().filter(|&key| awaits_master(key)).collect();
        unstarted.sort_unstable_by_key(|&key| Rank::by_age(&self.apps[key]));
        for key in unstarted.into_iter().rev() {
            if self.has_excess_masters(self.books.apps[key].queue) {
                self.drop_holds_of_app(key);
                self.set_stage(key, Stage::Waiting);
            }
        }
        // One that made way may have left room for a smaller one.
        self.changes.shares = true;
    }
}
