//! Hadoop's formulas for what a queue, a user, an AM and one container may have. None walks users or apps.

use std::sync::Arc;

use heddle_model::{Amount, Calculator, Resource, SchedulerKind};

use crate::books::{Books, FIXED_ONE, fixed};
use crate::shares::is_like;
use crate::{AppKey, DEFAULT_PARTITION, Name, NodeKey, PartitionId, QueueKey, UserKey};

/// A size that no container may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TooLarge {
    pub asked: Resource,
    /// The position of the first type that is negative or over.
    pub kind: usize,
    pub maximum: Resource,
    pub ceiling: Ceiling,
}

/// What sets the largest container.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ceiling {
    Cluster,
    Queue(Arc<str>),
    LargestNode,
}

/// A leaf's limits as they stand. Those for a user are for one of weight 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeafLimits {
    pub apps: usize,
    pub apps_per_user: usize,
    pub masters: Option<Resource>,
    pub masters_per_user: Option<Resource>,
    /// The most that a user's limit can come to.
    pub one_user: Resource,
}

/// One user in one leaf, on the nodes that have no label.
#[derive(Clone, Debug, PartialEq)]
pub struct UserStanding {
    pub name: Name,
    pub apps: usize,
    pub admitted_apps: usize,
    /// Whether they want anything.
    pub is_active: bool,
    pub weight: f64,
    pub used: Resource,
    pub masters: Resource,
    /// A fair file has none.
    pub limit: Option<Resource>,
    /// The RM's work for them since they last had no app here.
    pub ops: u64,
}

/// Which user limit is meant.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Among {
    /// The users who want something. Grants and headroom follow this one.
    Active,
    /// The same, in a partition that is only lending its room.
    Borrowers,
    /// Every user with an app in the queue. Preemption inside a queue follows this one.
    All,
}

impl Books {
    /// The largest container that can be asked for, in a queue or anywhere.
    pub fn maximum_allocation(&self, queue: Option<QueueKey>) -> Resource {
        let configured = queue.map_or(self.rules.maximum, |queue| self.queues[queue].policy.maximum_allocation);
        self.largest_node.map_or(configured, |largest| largest.each_min(configured))
    }

    /// The size of the container that an ask for `asked` gets.
    pub fn container_size(&self, queue: Option<QueueKey>, asked: Resource) -> Result<Resource, Box<TooLarge>> {
        let (rules, maximum) = (&self.rules, self.maximum_allocation(queue));
        if let Some(kind) = (0..Resource::MAX_TYPES).find(|&kind| !(0..=maximum[kind]).contains(&asked[kind])) {
            let ceiling = match queue.map(|queue| &self.queues[queue]) {
                _ if maximum[kind] == rules.maximum[kind] => Ceiling::Cluster,
                Some(queue) if maximum[kind] == queue.policy.maximum_allocation[kind] => {
                    Ceiling::Queue(queue.path.clone())
                }
                _ => Ceiling::LargestNode,
            };
            return Err(Box::new(TooLarge { asked, kind, maximum, ceiling }));
        }
        // A node without any memory lowers the maximum to 0, and containers of no size would never run out.
        Ok(self.as_reported(rules.up(asked.each_max(rules.minimum)).each_min(maximum.each_max(rules.minimum))))
    }

    /// Whether the node would have room for this size if it ran nothing else.
    pub fn could_run(&self, node: NodeKey, size: &Resource) -> bool {
        self.nodes.get(node).is_some_and(|node| self.rules.fits(size, &node.total))
    }

    /// How much more the app could get now, if no other app took anything.
    pub fn headroom(&self, app: AppKey) -> Resource {
        let Some(app) = self.apps.get(app) else { return Resource::ZERO };
        if self.policy.kind == SchedulerKind::Fair {
            let (share, room) = (self.queues[app.queue].share(), self.room(app.queue, DEFAULT_PARTITION));
            let unused = share
                .fair_share
                .zip_with(share.used.amount, |fair, used| if fair > 0 { fair - used } else { i64::MAX });
            return unused.each_min(room).each_max(Resource::ZERO);
        }
        let partitions = if app.partitions.is_empty() { &[DEFAULT_PARTITION] } else { &app.partitions[..] };
        let sum = partitions.iter().fold(Resource::ZERO, |sum, &partition| {
            let limit = self.weighted(app.user, self.user_limit(app.queue, partition, Among::Active));
            let for_user = limit - self.users[app.user].shares[partition].used;
            sum + self.rules.down(for_user.each_min(self.room(app.queue, partition)).each_max(Resource::ZERO))
        });
        self.as_reported(sum)
    }

    pub fn leaf_limits(&self, leaf: QueueKey, partition: PartitionId) -> LeafLimits {
        let (apps, apps_per_user) = self.app_limits(leaf);
        let (masters, maximum) =
            (self.queue_master_limit(leaf, partition), self.queues[leaf].shares[partition].maximum);
        let scale = self.scale(partition);
        let per_user =
            self.user_master_limit(leaf, 1.0, partition).zip(masters).map(|(own, all)| scale.smaller(own, all));
        let one_user = match self.policy.kind {
            SchedulerKind::Capacity => scale.smaller(self.rules.up(self.user_cap(leaf, partition)), maximum),
            SchedulerKind::Fair => maximum,
        };
        LeafLimits { apps, apps_per_user, masters, masters_per_user: per_user, one_user }
    }

    /// Each with their leaf.
    pub fn users(&self) -> impl Iterator<Item = (QueueKey, UserStanding)> {
        self.users.iter().map(|(key, user)| {
            let standing = UserStanding {
                name: user.name.clone(),
                apps: user.apps,
                admitted_apps: user.admitted_apps,
                is_active: user.active,
                weight: user.weight,
                used: user.shares[DEFAULT_PARTITION].used,
                masters: user.shares[DEFAULT_PARTITION].masters,
                limit: self.limit_of(user.queue, key, DEFAULT_PARTITION, Among::Active),
                ops: user.ops,
            };
            (user.queue, standing)
        })
    }

    /// 1 is all of it.
    pub fn fraction_of_guarantee(&self, queue: QueueKey, amount: &Resource) -> f32 {
        self.load(queue, DEFAULT_PARTITION, amount)
    }

    pub(crate) fn load(&self, queue: QueueKey, partition: PartitionId, used: &Resource) -> f32 {
        let scale = self.scale(partition);
        let guarantee = scale.measure(&self.queues[queue].shares[partition].guarantee).0;
        let divisor = if guarantee > 0.0 { guarantee } else { scale.measure(&self.rules.minimum).0 };
        if divisor > 0.0 { (scale.measure(used).0 / divisor) as f32 } else { 0.0 }
    }

    /// What is left under the queue's own maximum. It may be negative.
    pub(crate) fn own_room(&self, queue: QueueKey, partition: PartitionId) -> Resource {
        let share = &self.queues[queue].shares[partition];
        share.maximum - share.used.amount
    }

    /// Whether `size` would take the queue past its own maximum.
    pub(crate) fn is_short(&self, queue: QueueKey, partition: PartitionId, size: &Resource) -> bool {
        !self.rules.fits(size, &self.own_room(queue, partition))
    }

    /// The leaf and its ancestors, but root only if its maximum is less than the partition.
    pub(crate) fn limiting(&self, leaf: QueueKey, partition: PartitionId) -> impl Iterator<Item = QueueKey> {
        let is_capped = self.queues[self.root].shares[partition].maximum != self.partitions[partition].total;
        self.lineage(leaf).filter(move |&queue| is_capped || queue != self.root)
    }

    /// The most that the queue's own maximum could come to.
    pub(crate) fn maximum_above(&self, queue: QueueKey, partition: PartitionId) -> Resource {
        let of_parent = |parent: QueueKey| self.queues[parent].shares[partition].maximum;
        self.queues[queue].parent.map_or(self.partitions[partition].total, of_parent)
    }

    /// What is left under the maxima of the queue and all its ancestors.
    pub(crate) fn room(&self, queue: QueueKey, partition: PartitionId) -> Resource {
        self.lineage(queue).map(|queue| self.own_room(queue, partition)).reduce(Resource::each_min).unwrap_or_default()
    }

    /// Whether all that is wanted fits under each maximum above the leaf, and twice over in the partition, with a gap
    /// of `size` left on every node. The order of grants then decides nobody's share.
    pub(crate) fn has_plenty(&self, leaf: QueueKey, partition: PartitionId, size: Resource) -> bool {
        self.lineage(leaf).all(|queue| {
            let (wanted, room) = (&self.queues[queue].shares[partition].pending, self.own_room(queue, partition));
            let margin =
                if queue == self.root { wanted.amount + size * self.node_count() as i64 } else { Resource::ZERO };
            // The count rules out a sum so absurd that it wrapped.
            wanted.containers <= room.memory() && self.rules.fits(&(wanted.amount + margin), &room)
        })
    }

    /// How many apps the leaf takes, and how many from one user.
    pub(crate) fn app_limits(&self, leaf: QueueKey) -> (usize, usize) {
        let policy = &self.queues[leaf].policy;
        if self.policy.kind == SchedulerKind::Fair {
            return (usize::MAX, usize::MAX);
        }
        // A plan's children change size all the time, so each may have as many as the plan.
        let plan = self.queues[leaf].parent.filter(|&parent| self.queues[parent].policy.plan.is_some());
        let fraction = self.largest_fraction(plan.unwrap_or(leaf));
        let most = policy.maximum_apps.unwrap_or((self.policy.maximum_apps as f32 * fraction) as usize);
        let per_user =
            policy.user_limit_factor.map(|factor| (most as f32 * policy.minimum_user_share * factor) as usize);
        (most, per_user.map_or(most, |per_user| per_user.min(most)))
    }

    /// Over the labels in the files, whether or not the cluster has them yet.
    fn largest_fraction(&self, leaf: QueueKey) -> f32 {
        let queue = &self.queues[leaf];
        let siblings = || queue.parent.iter().flat_map(|&parent| self.queues[parent].children.iter());
        let is_mixed = || siblings().any(|&other| !is_like(&self.queues[other].policy.share, &queue.policy.share));
        if let (Amount::Fraction(fraction), true, Some(parent)) =
            (queue.policy.share.guarantee[0], queue.on_demand, queue.parent)
        {
            // It has its template's share only once it has an app.
            return fraction * self.queues[parent].share().fraction;
        } else if self.partitions[DEFAULT_PARTITION].total == Resource::ZERO && is_mixed() {
            return 1.0;
        }
        let written = |label: &String| {
            let below_root = self.lineage(leaf).filter(|&above| above != self.root);
            let fractions = below_root.map(|above| match self.queues[above].policy.share_of(label).guarantee[0] {
                Amount::Fraction(fraction) => fraction,
                _ => 0.0,
            });
            fractions.product::<f32>()
        };
        let known = queue.shares.iter().map(|share| share.fraction);
        known.chain(queue.policy.label_shares.keys().map(written)).fold(0.0, f32::max)
    }

    /// The limit of a user of weight 1. A user at or under it gets one more container.
    pub(crate) fn user_limit(&self, leaf: QueueKey, partition: PartitionId, among: Among) -> Resource {
        self.user_limit_after(leaf, partition, among, Resource::ZERO)
    }

    /// At least what that comes to once an active user has been granted `more`. It rises no faster than `more` does.
    pub(crate) fn user_limit_after(
        &self,
        leaf: QueueKey,
        partition: PartitionId,
        among: Among,
        more: Resource,
    ) -> Resource {
        let (rules, scale, queue) = (&self.rules, self.scale(partition), &self.queues[leaf]);
        let (share, mut current) = (&queue.shares[partition], self.current_capacity(leaf, partition));
        if rules.calculator == Calculator::Memory && current.memory() == (share.used.amount + rules.minimum).memory() {
            current += more;
        }
        let floor = rules.times_ceil(current, queue.policy.minimum_user_share.into());
        let (shared, weight) = match among {
            Among::Active | Among::Borrowers => (share.used_by_active + more + rules.minimum, queue.active_weight),
            Among::All => (current, queue.total_weight),
        };
        let split = if weight > 0 { rules.times_ceil(shared, FIXED_ONE / weight as f64) } else { Resource::ZERO };
        let cap = if among == Among::Borrowers { *scale.total } else { self.user_cap(leaf, partition) };
        rules.up(scale.smaller(scale.larger(split, floor), cap))
    }

    /// The user's own limit, which a fair file does not have.
    pub(crate) fn limit_of(
        &self,
        leaf: QueueKey,
        user: UserKey,
        partition: PartitionId,
        among: Among,
    ) -> Option<Resource> {
        (self.policy.kind == SchedulerKind::Capacity)
            .then(|| self.weighted(user, self.user_limit(leaf, partition, among)))
    }

    /// What the leaf's users share: its guarantee, or what it uses and a little more.
    pub(crate) fn current_capacity(&self, leaf: QueueKey, partition: PartitionId) -> Resource {
        let (rules, scale, share) = (&self.rules, self.scale(partition), &self.queues[leaf].shares[partition]);
        let capacity = scale.larger(share.guarantee, rules.minimum);
        let consumed = match rules.calculator {
            Calculator::Memory => rules.up(share.used.amount),
            Calculator::Dominant => rules.times_up(*scale.total, share.user_shares as f64 / FIXED_ONE),
        };
        if scale.at_most(&capacity, &consumed) { consumed + rules.minimum } else { capacity }
    }

    pub(crate) fn user_cap(&self, leaf: QueueKey, partition: PartitionId) -> Resource {
        let (queue, share) = (&self.queues[leaf], &self.queues[leaf].shares[partition]);
        match queue.policy.user_limit_factor {
            Some(factor) if share.guarantee != Resource::ZERO => {
                self.rules.times_floor(self.scale(partition).larger(share.guarantee, self.rules.minimum), factor.into())
            }
            _ => share.maximum,
        }
    }

    pub(crate) fn weighted(&self, user: UserKey, limit: Resource) -> Resource {
        match self.users[user].weight {
            1.0 => limit,
            weight => self.rules.down(self.rules.times_floor(limit, weight)),
        }
    }

    pub(crate) fn am_share(&self, leaf: QueueKey, partition: PartitionId) -> Option<f32> {
        self.queues[leaf].policy.share_of(&self.partitions[partition].label).am_share
    }

    /// What the AM share is a share of: all that the leaf could reach by borrowing, or its fair share.
    pub(crate) fn master_base(&self, leaf: QueueKey, partition: PartitionId) -> Resource {
        let share = &self.queues[leaf].shares[partition];
        match self.policy.kind {
            SchedulerKind::Capacity if partition != DEFAULT_PARTITION => share.guarantee,
            SchedulerKind::Capacity => self
                .scale(partition)
                .larger(share.guarantee, self.rules.down(self.room(leaf, partition) + share.used.amount)),
            SchedulerKind::Fair => {
                let root = &self.queues[self.root].shares[partition];
                let free = (self.partitions[partition].total - root.used.amount + root.held.amount)
                    .each_min(share.maximum)
                    .each_max(Resource::ZERO);
                share.fair_share.zip_with(free, |fair, free| if fair > 0 { fair } else { free })
            }
        }
    }

    /// What the leaf's AMs may hold together.
    pub(crate) fn queue_master_limit(&self, leaf: QueueKey, partition: PartitionId) -> Option<Resource> {
        let by_share =
            || Some(self.master_limit_at(self.master_base(leaf, partition), self.am_share(leaf, partition)?));
        self.reserved_for_masters(leaf, partition).or_else(by_share)
    }

    pub(crate) fn master_limit_at(&self, base: Resource, share: f32) -> Resource {
        match self.policy.kind {
            SchedulerKind::Capacity => self.rules.times_up(base, share.into()),
            SchedulerKind::Fair => self.rules.times_ceil(base, share.into()),
        }
    }

    /// What one user's AMs may hold together. It follows the leaf's guarantee.
    pub(crate) fn user_master_limit(&self, leaf: QueueKey, weight: f64, partition: PartitionId) -> Option<Resource> {
        let applies = self.policy.kind == SchedulerKind::Capacity && self.queues[leaf].reserved.is_none();
        let share = self.am_share(leaf, partition).filter(|_| applies)?;
        let guarantee = self.queues[leaf].shares[partition].guarantee;
        Some(self.master_limit_at(guarantee, share * self.user_master_factor(leaf, weight)))
    }

    pub(crate) fn user_master_factor(&self, leaf: QueueKey, weight: f64) -> f32 {
        let queue = &self.queues[leaf];
        let users = (queue.active_users + queue.waiting_users).max(1) as f32;
        let share = (weight as f32 * queue.policy.minimum_user_share.max(1.0 / users)).min(1.0);
        queue.policy.user_limit_factor.map_or(1.0, |factor| share * factor)
    }

    pub(crate) fn masters_fit(&self, partition: PartitionId, masters: &Resource, limit: &Resource) -> bool {
        match self.policy.kind {
            SchedulerKind::Capacity => self.scale(partition).at_most(masters, limit),
            SchedulerKind::Fair => self.rules.fits(masters, limit),
        }
    }

    pub(crate) fn add_weight(&mut self, leaf: QueueKey, weight: f64, sign: i64) {
        self.queues[leaf].total_weight += sign * fixed(weight);
    }

    /// Hadoop's memory calculator gives every amount that it rounds one core.
    fn as_reported(&self, amount: Resource) -> Resource {
        match self.rules.calculator {
            Calculator::Memory => Resource::new(amount.memory(), amount.memory().min(1)),
            Calculator::Dominant => amount,
        }
    }
}
