//! A capacity queue's figures for one partition.

use heddle_model::{Amount, Calculator, Resource, SchedulerPolicy};
use heddle_rm::{QueueView, ShareView};
use serde::Serialize;

use super::amounts::Amounts;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Capacities<'a> {
    partition_name: &'a str,
    #[serde(flatten)]
    relative: Relative,
    #[serde(flatten)]
    absolute: Absolute,
    #[serde(rename = "maxAMLimitPercentage")]
    max_am_limit_percentage: f32,
    configured_min_resource: Amounts<'a>,
    configured_max_resource: Amounts<'a>,
    effective_min_resource: Amounts<'a>,
    effective_max_resource: Amounts<'a>,
}

/// Percentages of the parent.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Relative {
    capacity: f32,
    pub(super) used_capacity: f32,
    max_capacity: f32,
    weight: f32,
    normalized_weight: f32,
    queue_capacity_vector_info: Vector,
}

/// Percentages of the partition.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Absolute {
    absolute_capacity: f32,
    absolute_max_capacity: f32,
    pub(super) absolute_used_capacity: f32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Usage<'a> {
    partition_name: &'a str,
    used: Amounts<'a>,
    reserved: Amounts<'a>,
    pending: Amounts<'a>,
    #[serde(flatten)]
    masters: Option<Masters<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Masters<'a> {
    am_used: Amounts<'a>,
    am_limit: Option<Amounts<'a>>,
    user_am_limit: Option<Amounts<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Vector {
    configured_capacity_vector: String,
    capacity_vector_entries: Vec<Entry>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    resource_name: String,
    resource_value: String,
}

pub(super) fn capacities<'a>(cluster: &'a SchedulerPolicy, queue: &QueueView, part: &'a ShareView) -> Capacities<'a> {
    let amounts = |resource: Resource| Amounts(resource, &cluster.resource_types);
    let written = queue.book.policy.share_of(&part.label);
    Capacities {
        partition_name: &part.label,
        relative: relative(cluster, queue, part),
        absolute: absolute(cluster, part),
        max_am_limit_percentage: 100.0 * written.am_share.filter(|_| queue.book.is_leaf()).unwrap_or(0.0),
        configured_min_resource: amounts(absolute_amounts(&written.guarantee)),
        configured_max_resource: amounts(absolute_amounts(&written.maximum)),
        effective_min_resource: amounts(part.share.guarantee),
        effective_max_resource: amounts(part.share.maximum),
    }
}

pub(super) fn relative(cluster: &SchedulerPolicy, queue: &QueueView, part: &ShareView) -> Relative {
    let (share, written) = (&part.share, queue.book.policy.share_of(&part.label).guarantee);
    // Hadoop reports the share of a weighted queue as its normalized weight, and gives it no capacity.
    let (capacity, weight, normalized_weight) = match written {
        [Amount::Weight(weight), Amount::Weight(_), ..] => (0.0, weight, share.capacity),
        _ => (share.capacity, -1.0, 0.0),
    };
    let guarantee = if share.guarantee == Resource::ZERO { cluster.minimum_allocation } else { share.guarantee };
    let (used, guarantee) = (measure(cluster, part, &share.used.amount), measure(cluster, part, &guarantee));
    Relative {
        capacity: 100.0 * capacity,
        used_capacity: if guarantee > 0.0 { 100.0 * used / guarantee } else { 0.0 },
        max_capacity: 100.0 * share.maximum_capacity,
        weight,
        normalized_weight,
        queue_capacity_vector_info: vector(cluster, &written),
    }
}

pub(super) fn absolute(cluster: &SchedulerPolicy, part: &ShareView) -> Absolute {
    Absolute {
        absolute_capacity: 100.0 * part.share.fraction,
        absolute_max_capacity: 100.0 * part.share.maximum_fraction,
        absolute_used_capacity: 100.0 * measure(cluster, part, &part.share.used.amount),
    }
}

pub(super) fn usage<'a>(cluster: &'a SchedulerPolicy, part: &'a ShareView) -> Usage<'a> {
    let amounts = |resource: Resource| Amounts(resource, &cluster.resource_types);
    Usage {
        partition_name: &part.label,
        used: amounts(part.share.used.amount),
        reserved: amounts(part.share.held.amount),
        pending: amounts(part.share.pending.amount),
        masters: part.limits.as_ref().map(|limits| Masters {
            am_used: amounts(part.share.masters),
            am_limit: limits.masters.map(amounts),
            user_am_limit: limits.masters_per_user.map(amounts),
        }),
    }
}

/// An amount's largest share of the partition, among the types that the scheduler counts.
fn measure(cluster: &SchedulerPolicy, part: &ShareView, amount: &Resource) -> f32 {
    let counted = if cluster.calculator == Calculator::Memory { 1 } else { Resource::MAX_TYPES };
    let present = (0..counted).filter(|&kind| part.total[kind] > 0);
    present.map(|kind| amount[kind] as f32 / part.total[kind] as f32).fold(0.0, f32::max)
}

fn absolute_amounts(written: &[Amount; Resource::MAX_TYPES]) -> Resource {
    let mut resource = Resource::ZERO;
    for (kind, amount) in written.iter().enumerate() {
        if let Amount::Absolute(amount) = amount {
            resource[kind] = *amount;
        }
    }
    resource
}

fn vector(cluster: &SchedulerPolicy, written: &[Amount]) -> Vector {
    let entries = cluster.resource_types.all().iter().zip(written).map(|(kind, amount)| Entry {
        resource_name: kind.name.clone(),
        resource_value: match amount {
            Amount::Absolute(amount) => format!("{amount}.0"),
            // Rounded, or the 30 of a file would come back as 30.000002.
            Amount::Fraction(part) | Amount::OfCluster(part) => format!("{:?}%", (part * 1e6).round() / 1e4),
            Amount::Weight(weight) => format!("{weight:?}w"),
        },
    });
    let entries: Vec<Entry> = entries.collect();
    let pairs: Vec<String> =
        entries.iter().map(|entry| format!("{}={}", entry.resource_name, entry.resource_value)).collect();
    Vector { configured_capacity_vector: format!("[{}]", pairs.join(",")), capacity_vector_entries: entries }
}
