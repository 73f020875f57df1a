//! What each capacity queue would have if the cluster were divided afresh among those that want it.

use heddle_model::{PreemptionPolicy, Resource};
use rustc_hash::FxHashMap;

use crate::books::Books;
use crate::water::{Vessel, pour};
use crate::{PartitionId, QueueKey};

/// One queue's standing in a round.
#[derive(Clone, Copy, Default)]
pub(super) struct Standing {
    pub(super) used: Resource,
    /// What it uses, and what it asks for that its user limits allow.
    pub(super) demand: Resource,
    /// It may take from others up to here.
    pub(super) ideal: Resource,
    /// Others may take from it down to here.
    pub(super) floor: Resource,
    /// How much of that this round goes for.
    pub(super) target: Resource,
    /// What it uses over its guarantee and cannot be made to give up.
    untouchable: Resource,
}

pub(super) type Standings = FxHashMap<QueueKey, Standing>;

/// Takes each leaf's usage and demand.
pub(super) fn standings(
    books: &Books,
    partition: PartitionId,
    policy: &PreemptionPolicy,
    of_leaf: &impl Fn(QueueKey) -> (Resource, Resource),
) -> Standings {
    let mut all = Standings::default();
    let total = books.partitions[partition].total;
    sum_up(books, partition, books.root, of_leaf, &mut all);
    all.entry(books.root).or_default().ideal = total;
    divide(books, partition, books.root, &mut all);

    let (scale, mut sum) = (books.scale(partition), Resource::ZERO);
    for (&key, standing) in all.iter_mut().filter(|(key, _)| books.queues[**key].is_leaf()) {
        let guarantee = books.queues[key].shares[partition].guarantee;
        standing.floor = standing.ideal.each_max(standing.demand.each_min(guarantee));
        let is_spared =
            scale.at_most(&standing.used, &books.rules.times_floor(guarantee, (1.0 + policy.dead_zone).into()));
        if books.queues[key].policy.preemption.gives_to_others && !is_spared {
            standing.target = (standing.used - standing.floor).each_max(Resource::ZERO);
            sum += standing.target;
        }
    }
    for kind in 0..Resource::MAX_TYPES {
        let within_budget = (f64::from(policy.round_budget) * total[kind] as f64 / sum[kind].max(1) as f64).min(1.0);
        let part = within_budget * f64::from(policy.damping);
        all.values_mut()
            .for_each(|standing| standing.target[kind] = (standing.target[kind] as f64 * part).ceil() as i64);
    }
    all
}

fn sum_up(
    books: &Books,
    partition: PartitionId,
    key: QueueKey,
    of_leaf: &impl Fn(QueueKey) -> (Resource, Resource),
    all: &mut Standings,
) -> Standing {
    let (queue, mut standing) = (&books.queues[key], Standing::default());
    let guarantee = queue.shares[partition].guarantee;
    if queue.is_leaf() {
        let (used, demand) = of_leaf(key);
        // Nobody is preempted so that another may borrow.
        (standing.used, standing.demand) = (used, demand.each_min(used.each_max(guarantee)));
        if !queue.policy.preemption.gives_to_others {
            standing.untouchable = (used - guarantee).each_max(Resource::ZERO);
        }
    }
    for &child in queue.children.iter() {
        let below = sum_up(books, partition, child, of_leaf, all);
        standing.used += below.used;
        standing.demand += below.demand.each_min(below.used.each_max(books.queues[child].shares[partition].maximum));
        standing.untouchable += below.untouchable;
    }
    standing.untouchable = standing.untouchable.each_min((standing.used - guarantee).each_max(Resource::ZERO));
    all.insert(key, standing);
    standing
}

/// Each child starts with what it uses of its guarantee. The rest goes by guarantees, and then to those with none.
fn divide(books: &Books, partition: PartitionId, parent: QueueKey, all: &mut Standings) {
    let children = &books.queues[parent].children;
    for kind in 0..books.rules.width {
        let vessel = |child: &QueueKey| {
            let (share, standing) = (&books.queues[*child].shares[partition], &all[child]);
            let least = standing.used[kind].min(share.guarantee[kind]) + standing.untouchable[kind];
            let most = standing.demand[kind].min(share.maximum[kind]).max(least);
            Vessel { weight: share.guarantee[kind] as f64, least: least as f64, most: most as f64 }
        };
        let (whole, mut vessels) = (all[&parent].ideal[kind] as f64, children.iter().map(vessel).collect::<Vec<_>>());
        for (part, vessel) in pour(whole, &vessels).into_iter().zip(&mut vessels) {
            (vessel.least, vessel.weight) = (part, if vessel.weight == 0.0 { 1.0 } else { 0.0 });
        }
        for (child, part) in children.iter().zip(pour(whole, &vessels)) {
            all.entry(*child).or_default().ideal[kind] = part.round() as i64;
        }
    }
    children.iter().for_each(|&child| divide(books, partition, child, all));
}
