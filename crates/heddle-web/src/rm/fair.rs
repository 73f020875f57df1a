//! The queues of a fair file, in the shape of Hadoop's `FairSchedulerInfo`.

use heddle_model::{Ordering, Resource, ResourceTypes};
use heddle_rm::{QueueView, SchedulerView};
use serde::Serialize;

use super::amounts::{Amounts, limit};

#[derive(Serialize)]
#[serde(tag = "type", rename = "fairScheduler", rename_all = "camelCase")]
pub(super) struct Info<'a> {
    root_queue: Queue<'a>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Queue<'a> {
    #[serde(flatten)]
    leaf: Option<Leaf>,
    queue_name: &'a str,
    scheduling_policy: &'static str,
    preemptable: bool,
    max_apps: i32,
    min_resources: Amounts<'a>,
    max_resources: Amounts<'a>,
    used_resources: Amounts<'a>,
    am_used_resources: Amounts<'a>,
    am_max_resources: Amounts<'a>,
    demand_resources: Amounts<'a>,
    steady_fair_resources: Amounts<'a>,
    fair_resources: Amounts<'a>,
    cluster_resources: Amounts<'a>,
    reserved_resources: Amounts<'a>,
    max_container_allocation: Amounts<'a>,
    pending_containers: i64,
    allocated_containers: i64,
    reserved_containers: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    child_queues: Option<Children<'a>>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "fairSchedulerLeafQueueInfo", rename_all = "camelCase")]
struct Leaf {
    num_pending_apps: usize,
    num_active_apps: usize,
}

#[derive(Serialize)]
struct Children<'a> {
    queue: Vec<Queue<'a>>,
}

pub(super) fn describe(tree: &SchedulerView) -> Info<'_> {
    Info { root_queue: queue(&tree.root, &tree.policy.resource_types) }
}

fn queue<'a>(view: &'a QueueView, types: &'a ResourceTypes) -> Queue<'a> {
    let (book, policy, share) = (&view.book, &view.book.policy, &view.unlabelled.share);
    let amounts = |resource: Resource| Amounts(resource, types);
    let children: Vec<Queue<'a>> = view.children.iter().map(|child| queue(child, types)).collect();
    let (granted, maximum) = (share.used.amount - share.held.amount, share.maximum.each_min(view.unlabelled.total));
    let demand = match book.is_leaf() {
        true => granted + share.pending.amount,
        false => children.iter().fold(Resource::ZERO, |sum, child| sum + child.demand_resources.0),
    };
    // Hadoop keeps the two figures for AMs only on leaves.
    let (masters, masters_limit) = match &view.unlabelled.limits {
        Some(limits) => (share.masters, limits.masters.unwrap_or(maximum)),
        None => Default::default(),
    };
    Queue {
        leaf: book
            .is_leaf()
            .then(|| Leaf { num_pending_apps: book.apps - book.admitted_apps, num_active_apps: book.admitted_apps }),
        queue_name: &book.path,
        scheduling_policy: match policy.ordering {
            Ordering::Fair { .. } => "fair",
            Ordering::DominantFair { .. } => "DRF",
            Ordering::Standard | Ordering::PriorityUtilization => "FIFO",
        },
        preemptable: policy.preemption.gives_to_others,
        max_apps: limit(policy.parallel_apps),
        min_resources: amounts(share.guarantee),
        max_resources: amounts(maximum),
        used_resources: amounts(granted),
        am_used_resources: amounts(masters),
        am_max_resources: amounts(masters_limit),
        demand_resources: amounts(demand.each_min(maximum)),
        steady_fair_resources: amounts(share.steady_share),
        fair_resources: amounts(share.fair_share),
        cluster_resources: amounts(view.unlabelled.total),
        reserved_resources: amounts(share.held.amount),
        max_container_allocation: amounts(policy.maximum_allocation),
        pending_containers: share.pending.containers,
        allocated_containers: share.used.containers - share.held.containers,
        reserved_containers: share.held.containers,
        child_queues: (!children.is_empty()).then_some(Children { queue: children }),
    }
}
