//! The queues of a capacity file, in the shape of Hadoop's `CapacitySchedulerInfo`.

use std::mem::discriminant;
use std::time::Duration;

use heddle_model::{Amount, Ordering, Resource, SchedulerPolicy};
use heddle_rm::{QueueView, SchedulerView};
use serde::Serialize;

use super::amounts::{Amounts, limit};
use super::partitions::{self, Absolute, Capacities, Relative, Usage};
use super::users::{self, Users};

#[derive(Serialize)]
#[serde(tag = "type", rename = "capacityScheduler")]
pub(super) struct Info<'a> {
    #[serde(flatten)]
    root: Common<'a>,
}

/// What the root has too.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Common<'a> {
    queue_name: &'a str,
    queue_path: &'a str,
    #[serde(flatten)]
    relative: Relative,
    max_parallel_apps: i32,
    is_absolute_resource: bool,
    capacities: ByPartition<'a>,
    maximum_allocation: Amounts<'a>,
    queue_acls: Acls,
    queue_priority: i32,
    ordering_policy_info: &'static str,
    mode: &'static str,
    queue_type: &'static str,
    creation_method: &'static str,
    auto_creation_eligibility: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    queues: Option<Children<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Queue<'a> {
    #[serde(flatten)]
    leaf: Option<Leaf<'a>>,
    #[serde(flatten)]
    absolute: Absolute,
    state: &'static str,
    num_applications: usize,
    resources_used: Amounts<'a>,
    hide_reservation_queues: bool,
    node_labels: Vec<&'a str>,
    #[serde(skip_serializing_if = "str::is_empty")]
    default_node_label_expression: &'a str,
    allocated_containers: i64,
    reserved_containers: i64,
    pending_containers: i64,
    resources: Usages<'a>,
    min_effective_capacity: Amounts<'a>,
    max_effective_capacity: Amounts<'a>,
    auto_create_child_queue_enabled: bool,
    #[serde(flatten)]
    common: Common<'a>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "capacitySchedulerLeafQueueInfo", rename_all = "camelCase")]
struct Leaf<'a> {
    num_active_applications: usize,
    num_pending_applications: usize,
    num_containers: i64,
    max_applications: i32,
    max_applications_per_user: i32,
    user_limit: f32,
    users: Users<'a>,
    user_limit_factor: f32,
    #[serde(rename = "configuredMaxAMResourceLimit")]
    configured_max_am_resource_limit: Option<f32>,
    #[serde(rename = "AMResourceLimit")]
    am_resource_limit: Option<Amounts<'a>>,
    #[serde(rename = "usedAMResource")]
    used_am_resource: Amounts<'a>,
    #[serde(rename = "userAMResourceLimit")]
    user_am_resource_limit: Option<Amounts<'a>>,
    preemption_disabled: bool,
    intra_queue_preemption_disabled: bool,
    default_priority: i32,
    is_auto_created_leaf_queue: bool,
    max_application_lifetime: i64,
    default_application_lifetime: i64,
}

#[derive(Serialize)]
struct Children<'a> {
    queue: Vec<Queue<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ByPartition<'a> {
    queue_capacities_by_partition: Vec<Capacities<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Usages<'a> {
    resource_usages_by_partition: Vec<Usage<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Acls {
    queue_acl: [Acl; 2],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Acl {
    access_type: &'static str,
    access_control_list: String,
}

pub(super) fn describe(tree: &SchedulerView) -> Info<'_> {
    Info { root: common(&tree.policy, &tree.root, false) }
}

/// `in_legacy_parent` is whether its parent makes leaves in Hadoop's older way.
fn common<'a>(cluster: &'a SchedulerPolicy, view: &'a QueueView, in_legacy_parent: bool) -> Common<'a> {
    let (book, policy) = (&view.book, &view.book.policy);
    let mut children: Vec<&QueueView> = view.children.iter().collect();
    children.sort_by_key(|child| (!child.book.is_leaf(), &child.book.path));
    let children = children.into_iter().map(|child| queue(cluster, child, is_legacy_parent(view)));
    let acls = [("ADMINISTER_QUEUE", &policy.admin_acl), ("SUBMIT_APP", &policy.submit_acl)];
    let mode = mode(&policy.share.guarantee[..cluster.resource_types.all().len()]);
    let capacities = view.shares().map(|part| partitions::capacities(cluster, view, part));
    Common {
        queue_name: &policy.name,
        queue_path: &book.path,
        relative: partitions::relative(cluster, view, &view.unlabelled),
        max_parallel_apps: limit(policy.parallel_apps),
        is_absolute_resource: mode == "absolute",
        capacities: ByPartition { queue_capacities_by_partition: capacities.collect() },
        maximum_allocation: Amounts(policy.maximum_allocation, &cluster.resource_types),
        queue_acls: Acls {
            queue_acl: acls.map(|(access_type, acl)| Acl { access_type, access_control_list: acl.to_string() }),
        },
        queue_priority: policy.priority,
        ordering_policy_info: match policy.ordering {
            Ordering::Standard if book.is_leaf() => "fifo",
            Ordering::Standard => "utilization",
            Ordering::PriorityUtilization => "priority-utilization",
            Ordering::Fair { .. } | Ordering::DominantFair { .. } => "fair",
        },
        mode,
        queue_type: if book.is_leaf() { "leaf" } else { "parent" },
        creation_method: match (book.on_demand, in_legacy_parent) {
            (false, _) => "static",
            (true, true) => "dynamicLegacy",
            (true, false) => "dynamicFlexible",
        },
        auto_creation_eligibility: match policy.on_demand {
            None => "off",
            Some(_) if is_legacy_parent(view) => "legacy",
            Some(_) => "flexible",
        },
        queues: (!book.is_leaf()).then(|| Children { queue: children.collect() }),
    }
}

fn queue<'a>(cluster: &'a SchedulerPolicy, view: &'a QueueView, in_legacy_parent: bool) -> Queue<'a> {
    let (policy, share) = (&view.book.policy, &view.unlabelled.share);
    let amounts = |resource: Resource| Amounts(resource, &cluster.resource_types);
    let usages = view.shares().map(|part| partitions::usage(cluster, part));
    Queue {
        leaf: leaf(cluster, view, in_legacy_parent),
        absolute: partitions::absolute(cluster, &view.unlabelled),
        state: if view.stopped { "STOPPED" } else { "RUNNING" },
        num_applications: view.book.apps,
        resources_used: amounts(share.used.amount),
        hide_reservation_queues: policy.plan.is_some(),
        node_labels: policy.labels.as_ref().map_or(vec!["*"], |labels| labels.iter().map(String::as_str).collect()),
        default_node_label_expression: &policy.default_label,
        allocated_containers: share.used.containers - share.held.containers,
        reserved_containers: share.held.containers,
        pending_containers: share.pending.containers,
        resources: Usages { resource_usages_by_partition: usages.collect() },
        min_effective_capacity: amounts(share.guarantee),
        max_effective_capacity: amounts(share.maximum),
        auto_create_child_queue_enabled: is_legacy_parent(view),
        common: common(cluster, view, in_legacy_parent),
    }
}

fn leaf<'a>(cluster: &'a SchedulerPolicy, view: &'a QueueView, in_legacy_parent: bool) -> Option<Leaf<'a>> {
    let (book, policy, limits) = (&view.book, &view.book.policy, view.unlabelled.limits.as_ref()?);
    let amounts = |resource: Resource| Amounts(resource, &cluster.resource_types);
    let seconds = |lifetime: Option<Duration>| lifetime.map_or(-1, |lifetime| lifetime.as_secs().cast_signed());
    let preempts_within = cluster.preemption.is_some_and(|preemption| preemption.within_queues.is_some());
    let preemption_disabled = cluster.preemption.is_none() || !policy.preemption.gives_to_others;
    Some(Leaf {
        num_active_applications: book.admitted_apps,
        num_pending_applications: book.running_apps.saturating_sub(book.admitted_apps),
        num_containers: view.shares().map(|part| part.share.used.containers).sum(),
        max_applications: limit(Some(limits.apps)),
        max_applications_per_user: limit(Some(limits.apps_per_user)),
        user_limit: 100.0 * policy.minimum_user_share,
        users: users::describe(view, &cluster.resource_types),
        user_limit_factor: policy.user_limit_factor.unwrap_or(-1.0),
        configured_max_am_resource_limit: policy.share.am_share,
        am_resource_limit: limits.masters.map(amounts),
        used_am_resource: amounts(view.unlabelled.share.masters),
        user_am_resource_limit: limits.masters_per_user.map(amounts),
        preemption_disabled,
        intra_queue_preemption_disabled: preemption_disabled || !preempts_within || !policy.preemption.within,
        default_priority: policy.default_priority,
        is_auto_created_leaf_queue: book.on_demand && in_legacy_parent,
        max_application_lifetime: seconds(policy.maximum_lifetime),
        default_application_lifetime: seconds(policy.default_lifetime),
    })
}

/// Only the older way gives a new leaf a capacity, where the newer gives it a weight.
fn is_legacy_parent(view: &QueueView) -> bool {
    view.book.policy.on_demand.as_ref().is_some_and(|templates| {
        templates.parent.is_none() && !matches!(templates.leaf.share.guarantee[0], Amount::Weight(_))
    })
}

fn mode(written: &[Amount]) -> &'static str {
    match written {
        [first, rest @ ..] if rest.iter().any(|other| discriminant(other) != discriminant(first)) => "mixed",
        [Amount::Absolute(_), ..] => "absolute",
        [Amount::Weight(_), ..] => "weight",
        _ => "percentage",
    }
}
