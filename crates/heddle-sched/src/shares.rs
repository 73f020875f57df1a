//! Divides each partition among the queues: guarantees and maxima, and for a fair file the fair shares.

use heddle_model::{Amount, Ordering, Resource, SchedulerKind, SharePolicy};

use crate::books::{Books, QueueShare};
use crate::scale::times_floor;
use crate::water::{Vessel, pour};
use crate::{PartitionId, QueueKey};

impl Books {
    pub(crate) fn divide_partition(&mut self, partition: PartitionId) {
        let (total, root) = (self.partitions[partition].total, self.root);
        let share = &mut self.queues[root].shares[partition];
        (share.capacity, share.fraction, share.maximum_capacity, share.maximum_fraction) = (1.0, 1.0, 1.0, 1.0);
        (share.guarantee, share.maximum, share.fair_share, share.steady_share) = (total, total, total, total);
        if self.policy.kind == SchedulerKind::Fair {
            let own = self.queues[root].policy.share.maximum;
            let maximum = &mut self.queues[root].shares[partition].maximum;
            (0..Resource::MAX_TYPES)
                .for_each(|at| maximum[at] = amount_of(own[at], total[at], total[at]).min(total[at]));
        }
        self.divide(root, partition);
    }

    fn divide(&mut self, parent: QueueKey, partition: PartitionId) {
        let (above, children) = (self.queues[parent].shares[partition].clone(), self.queues[parent].children.clone());
        let total = self.partitions[partition].total;
        let policies = self.share_policies(&children, partition);
        let guarantees: Vec<Vec<i64>> = (0..Resource::MAX_TYPES)
            .map(|kind| {
                guarantees(above.guarantee[kind], total[kind], policies.iter().map(|policy| policy.guarantee[kind]))
            })
            .collect();
        let capacities = capacities(&policies);
        let mut kinds: Vec<&SharePolicy> = Vec::new();
        for policy in policies.iter().filter(|policy| policy.guarantee[0] != Amount::Fraction(0.0)) {
            kinds.extend((!kinds.iter().any(|known| is_like(known, policy))).then_some(policy));
        }
        for (index, (&child, policy)) in children.iter().zip(&policies).enumerate() {
            let (mut guarantee, mut maximum) = (Resource::ZERO, Resource::ZERO);
            for kind in 0..Resource::MAX_TYPES {
                maximum[kind] =
                    amount_of(policy.maximum[kind], above.maximum[kind], total[kind]).min(above.maximum[kind]);
                guarantee[kind] = match self.policy.kind {
                    SchedulerKind::Capacity => guarantees[kind][index],
                    SchedulerKind::Fair => amount_of(policy.guarantee[kind], 0, total[kind]),
                };
            }
            let scale = self.scale(partition);
            let ratio = |part: &Resource, whole: &Resource| match scale.measure(whole).0 {
                0.0 => 0.0,
                whole => (scale.measure(part).0 / whole) as f32,
            };
            let is_by_amounts = above.guarantee != Resource::ZERO && kinds.iter().any(|other| !is_like(other, policy));
            let capacity = match policy.guarantee[0] {
                Amount::Fraction(_) | Amount::Weight(_) if !is_by_amounts => capacities[index],
                _ => ratio(&guarantee, &above.guarantee),
            };
            let maximum_capacity = match policy.maximum[0] {
                Amount::Fraction(fraction) => fraction,
                _ => ratio(&maximum, &above.maximum),
            };
            let share = &mut self.queues[child].shares[partition];
            (share.capacity, share.fraction) = (capacity, capacity * above.fraction);
            (share.maximum_capacity, share.maximum_fraction) =
                (maximum_capacity, maximum_capacity * above.maximum_fraction);
            (share.guarantee, share.maximum) = (guarantee, maximum);
        }
        if self.policy.kind == SchedulerKind::Fair {
            self.weigh_children(parent, partition);
            self.divide_fairly(
                parent,
                partition,
                |books, child| books.queues[child].running_apps > 0,
                |share| &mut share.fair_share,
            );
            self.divide_fairly(parent, partition, |_, _| true, |share| &mut share.steady_share);
        }
        children.iter().for_each(|&child| self.divide(child, partition));
        // Rounded only now, so that the children's maxima were parts of the exact amount.
        if parent != self.root && self.policy.kind == SchedulerKind::Capacity {
            let rounded = self.rules.down(above.maximum);
            let maximum = &mut self.queues[parent].shares[partition].maximum;
            (0..self.rules.width).for_each(|kind| maximum[kind] = rounded[kind]);
        }
    }

    /// Leaves that were made on demand with a percentage have it only while they have apps and the parent has it left.
    fn share_policies(&self, children: &[QueueKey], partition: PartitionId) -> Vec<SharePolicy> {
        let mut given = 0.0;
        let policy_of = |&child: &QueueKey| {
            let queue = &self.queues[child];
            let mut policy = queue.policy.share_of(&self.partitions[partition].label);
            if let (Amount::Fraction(fraction), true) = (policy.guarantee[0], queue.on_demand) {
                match queue.apps > 0 && given + fraction <= 1.0001 {
                    true => given += fraction,
                    false => policy.guarantee = SharePolicy::of(0.0).guarantee,
                }
            }
            policy
        };
        children.iter().map(policy_of).collect()
    }

    /// In a plan, a reservation weighs its part of the plan, and the default child weighs the rest.
    fn weigh_children(&mut self, parent: QueueKey, partition: PartitionId) {
        let (default, size) =
            (self.entrance(parent), self.queues[parent].shares[partition].steady_share.memory().max(1));
        let mut unreserved = size;
        for &child in self.queues[parent].children.clone().iter() {
            let queue = &mut self.queues[child];
            let reserved = queue.reserved.as_ref().map(|reserved| reserved.amount.memory());
            unreserved -= reserved.unwrap_or(0);
            queue.shares[partition].weight = reserved.map_or(queue.policy.weight, |own| own as f32 / size as f32);
        }
        if default != parent {
            self.queues[default].shares[partition].weight = unreserved.max(0) as f32 / size as f32;
        }
    }

    fn divide_fairly(
        &mut self,
        parent: QueueKey,
        partition: PartitionId,
        takes_part: impl Fn(&Books, QueueKey) -> bool,
        field: fn(&mut QueueShare) -> &mut Resource,
    ) {
        let (whole, children) =
            (*field(&mut self.queues[parent].shares[partition]), self.queues[parent].children.clone());
        let is_dominant = matches!(self.queues[parent].policy.ordering, Ordering::DominantFair { .. });
        children.iter().for_each(|&child| *field(&mut self.queues[child].shares[partition]) = Resource::ZERO);
        let sharing: Vec<QueueKey> = children.iter().copied().filter(|&child| takes_part(self, child)).collect();
        for kind in 0..if is_dominant { self.rules.width } else { 1 } {
            let vessel = |&child: &QueueKey| {
                let share = &self.queues[child].shares[partition];
                Vessel {
                    weight: share.weight.into(),
                    least: share.guarantee[kind] as f64,
                    most: share.maximum[kind] as f64,
                }
            };
            let parts = pour(whole[kind] as f64, &sharing.iter().map(vessel).collect::<Vec<_>>());
            for (&child, part) in sharing.iter().zip(parts) {
                // Hadoop looks for the lowest level that covers the whole, so its parts round up.
                field(&mut self.queues[child].shares[partition])[kind] = (part - 1e-6).ceil() as i64;
            }
        }
    }
}

fn amount_of(amount: Amount, parent: i64, cluster: i64) -> i64 {
    match amount {
        Amount::Absolute(amount) => amount,
        Amount::Fraction(fraction) => times_floor(parent, fraction.into()),
        Amount::OfCluster(fraction) => times_floor(cluster, fraction.into()),
        Amount::Weight(_) => parent,
    }
}

/// Siblings' parts of one resource type. Absolute ones shrink together on a cluster that is too small for them.
fn guarantees(parent: i64, cluster: i64, amounts: impl Iterator<Item = Amount> + Clone) -> Vec<i64> {
    let sum = |part: &dyn Fn(Amount) -> f64| amounts.clone().map(part).sum::<f64>();
    let absolute = sum(&|amount| if let Amount::Absolute(amount) = amount { amount as f64 } else { 0.0 });
    let weights = sum(&|amount| if let Amount::Weight(weight) = amount { weight.into() } else { 0.0 });
    let after_absolute = (parent as f64 - absolute).max(0.0) as i64;
    let fractions =
        sum(&|amount| if let Amount::Fraction(_) = amount { amount_of(amount, after_absolute, 0) as f64 } else { 0.0 });
    let part = |amount| match amount {
        Amount::Absolute(amount) if absolute > parent as f64 => times_floor(amount, parent as f64 / absolute),
        Amount::Weight(weight) if weight > 0.0 => {
            ((after_absolute as f64 - fractions).max(0.0) * f64::from(weight) / weights).round() as i64
        }
        Amount::Weight(_) => 0,
        _ => amount_of(amount, after_absolute, cluster).min(parent),
    };
    amounts.clone().map(part).collect()
}

/// Siblings' fractions of their parent, as far as the files alone say.
fn capacities(policies: &[SharePolicy]) -> Vec<f32> {
    let (mut fractions, mut weights) = (0.0, 0.0);
    for policy in policies {
        match policy.guarantee[0] {
            Amount::Fraction(fraction) => fractions += fraction,
            Amount::Weight(weight) => weights += weight,
            Amount::Absolute(_) | Amount::OfCluster(_) => {}
        }
    }
    let capacity = |policy: &SharePolicy| match policy.guarantee[0] {
        Amount::Fraction(fraction) => fraction,
        Amount::Weight(weight) if weight > 0.0 => weight / weights * f32::max(1.0 - fractions, 0.0),
        _ => 0.0,
    };
    policies.iter().map(capacity).collect()
}

/// Whether two siblings give their memory in the same way. One that has none is like any.
pub(crate) fn is_like(one: &SharePolicy, other: &SharePolicy) -> bool {
    let (one, other) = (one.guarantee[0], other.guarantee[0]);
    std::mem::discriminant(&one) == std::mem::discriminant(&other) || [one, other].contains(&Amount::Fraction(0.0))
}
