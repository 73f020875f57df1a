//! Hadoop's formulas for what a queue, a user, an AM and one container may have. Each takes constant time.

use std::sync::Arc;

use heddle_model::{Calculator, Resource};

use crate::books::{Books, FIXED_ONE};
use crate::{AppKey, DEFAULT_PARTITION, PartitionId, QueueKey, UserKey};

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

impl Books {
    /// The largest container that can be asked for, in a queue or anywhere.
    pub fn maximum_allocation(&self, queue: Option<QueueKey>) -> Resource {
        let configured = queue.map_or(self.rules.maximum, |queue| self.queues[queue].policy.maximum_allocation);
        self.largest_node.map_or(configured, |largest| largest.each_min(configured))
    }

    /// The size of the container that an ask for `asked` gets.
    pub fn container_size(&self, queue: Option<QueueKey>, asked: Resource) -> Result<Resource, Box<TooLarge>> {
        let maximum = self.maximum_allocation(queue);
        if let Some(kind) = (0..Resource::MAX_TYPES).find(|&kind| !(0..=maximum[kind]).contains(&asked[kind])) {
            let queue = queue.map(|queue| &self.queues[queue]);
            let ceiling = match queue {
                _ if maximum[kind] == self.rules.maximum[kind] => Ceiling::Cluster,
                Some(queue) if maximum[kind] == queue.policy.maximum_allocation[kind] => {
                    Ceiling::Queue(queue.path.clone())
                }
                _ => Ceiling::LargestNode,
            };
            return Err(Box::new(TooLarge { asked, kind, maximum, ceiling }));
        }
        // A node without any memory lowers the maximum to 0, and containers of no size would never run out.
        let size = self.rules.up(asked.each_max(self.rules.minimum)).each_min(maximum.each_max(self.rules.minimum));
        Ok(self.as_reported(size))
    }

    /// How much more the app could get now, if no other app took anything.
    pub fn headroom(&self, app: AppKey) -> Resource {
        let Some(app) = self.apps.get(app) else { return Resource::ZERO };
        let partitions = if app.partitions.is_empty() { &[DEFAULT_PARTITION] } else { &app.partitions[..] };
        let sum = partitions.iter().fold(Resource::ZERO, |sum, &partition| {
            let limit = self.weighted(app.user, self.active_user_limit(app.queue, partition));
            let for_user = limit - self.users[app.user].shares[partition].used;
            sum + self.rules.down(for_user.each_min(self.room(app.queue, partition)).each_max(Resource::ZERO))
        });
        self.as_reported(sum)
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

    /// What is left under the maxima of the queue and all its ancestors.
    pub(crate) fn room(&self, queue: QueueKey, partition: PartitionId) -> Resource {
        self.lineage(queue).map(|queue| self.own_room(queue, partition)).reduce(Resource::each_min).unwrap_or_default()
    }

    /// The limit of a user of weight 1, among those who want something. A user at or under it gets one more container.
    pub(crate) fn active_user_limit(&self, leaf: QueueKey, partition: PartitionId) -> Resource {
        let (rules, scale, queue) = (&self.rules, self.scale(partition), &self.queues[leaf]);
        let share = &queue.shares[partition];
        let capacity = scale.larger(share.guarantee, rules.minimum);
        let consumed = match rules.calculator {
            Calculator::Memory => rules.up(share.used.amount),
            Calculator::Dominant => rules.times_up(*scale.total, share.user_shares as f64 / FIXED_ONE),
        };
        let current = if scale.at_most(&capacity, &consumed) { consumed + rules.minimum } else { capacity };
        let floor = rules.times_ceil(current, queue.policy.minimum_user_share.into());
        let split = match queue.active_weight {
            0 => Resource::ZERO,
            weight => rules.times_ceil(share.used_by_active + rules.minimum, FIXED_ONE / weight as f64),
        };
        let cap = match queue.policy.user_limit_factor {
            Some(factor) if share.guarantee != Resource::ZERO => rules.times_floor(capacity, factor.into()),
            _ => share.maximum,
        };
        rules.up(scale.smaller(scale.larger(split, floor), cap))
    }

    pub(crate) fn weighted(&self, user: UserKey, limit: Resource) -> Resource {
        match self.users[user].weight {
            1.0 => limit,
            weight => self.rules.down(self.rules.times_floor(limit, weight)),
        }
    }

    /// What the leaf's AMs may hold together. It follows what the leaf could reach by borrowing.
    pub(crate) fn queue_master_limit(&self, leaf: QueueKey, partition: PartitionId) -> Resource {
        let queue = &self.queues[leaf];
        let share = &queue.shares[partition];
        let reach = self.rules.down(self.room(leaf, partition) + share.used.amount);
        let base = self.scale(partition).larger(share.guarantee, reach);
        self.rules.times_up(base, queue.policy.maximum_am_share.into())
    }

    /// What one user's AMs may hold together. It follows the leaf's guarantee.
    pub(crate) fn user_master_limit(&self, leaf: QueueKey, user: UserKey, partition: PartitionId) -> Resource {
        let queue = &self.queues[leaf];
        let policy = &queue.policy;
        let users = (queue.active_users + queue.waiting_users).max(1) as f32;
        let share = (self.users[user].weight as f32 * policy.minimum_user_share.max(1.0 / users)).min(1.0);
        let factor = policy.user_limit_factor.map_or(1.0, |factor| share * factor) * policy.maximum_am_share;
        self.rules.times_up(queue.shares[partition].guarantee, factor.into())
    }

    /// Hadoop's memory calculator gives every amount that it rounds one core.
    fn as_reported(&self, amount: Resource) -> Resource {
        match self.rules.calculator {
            Calculator::Memory => Resource::new(amount.memory(), amount.memory().min(1)),
            Calculator::Dominant => amount,
        }
    }
}
