//! The RM's beans. An attribute that Heddle does not measure is left out, and never given as zero.

use std::cell::LazyCell;
use std::collections::HashMap;

use heddle_model::{AppState, NodeState, Resource, SchedulerKind, SchedulerPolicy};
use heddle_rm::{AppCounts, QueueView, View};
use serde::Serialize;
use serde_json::{Value, json};

use super::api::Call;
use super::partitions;
use crate::jmx::Beans;
use crate::rest::Answer;

/// Running apps are counted by their age, from each of these minutes to the next.
const AGES: [u64; 4] = [0, 60, 300, 1440];

#[derive(Serialize)]
#[serde(rename_all = "PascalCase")]
struct LiveNode {
    host_name: String,
    rack: String,
    state: String,
    node_id: String,
    #[serde(rename = "NodeHTTPAddress")]
    node_http_address: String,
    last_health_update: i64,
    health_report: String,
    node_manager_version: String,
    num_containers: i64,
    #[serde(rename = "UsedMemoryMB")]
    used_memory_mb: i64,
    #[serde(rename = "AvailableMemoryMB")]
    available_memory_mb: i64,
}

pub(super) async fn answer(Call { view, pace, params, .. }: Call) -> Answer {
    let mut beans = Beans::wanted("ResourceManager", &params)?;
    let gather = move || {
        let address = view.settings().client.to_string();
        beans.add(
            "RMInfo",
            || json!({"State": "active", "SecurityEnabled": view.gate().is_secure(), "HostAndPort": address}),
        );
        beans.add("ClusterMetrics", || cluster(&view));
        beans.add("RMNMInfo", || json!({"LiveNodeManagers": live_nodes(&view)}));
        add_queues(&mut beans, &view);
        beans.reply()
    };
    Ok(pace.document(gather).await)
}

fn cluster(view: &View) -> Value {
    let totals = view.totals();
    let mut bean = json!({
        "tag.ClusterMetrics": "ResourceManager", "NumActiveNMs": totals.nodes[NodeState::Running],
        "CapabilityMB": totals.total.memory(), "CapabilityVirtualCores": totals.total.vcores(),
    });
    for state in NodeState::ALL.into_iter().filter(|&state| state != NodeState::Running) {
        bean[format!("Num{state:?}NMs")] = totals.nodes[state].into();
    }
    bean
}

/// JSON within a string, as Hadoop has it.
fn live_nodes(view: &View) -> String {
    let nodes =
        view.nodes(&[NodeState::Running, NodeState::Unhealthy, NodeState::Decommissioning]).map(|node| LiveNode {
            host_name: node.address.id.host.to_string(),
            rack: node.rack.to_string(),
            state: node.state.to_string(),
            node_id: node.address.id.to_string(),
            node_http_address: node.address.http,
            last_health_update: node.health_checked_at.0,
            health_report: node.health_report,
            node_manager_version: node.version.to_string(),
            num_containers: node.granted.containers,
            used_memory_mb: node.granted.amount.memory(),
            available_memory_mb: node.total.memory() - node.granted.amount.memory(),
        });
    serde_json::to_string(&nodes.collect::<Vec<_>>()).expect("it has only text and integers")
}

fn add_queues(beans: &mut Beans, view: &View) {
    let (tree, apps, ages) = (view.scheduler(), LazyCell::new(|| view.apps_by_queue()), LazyCell::new(|| ages(view)));
    let mut left = vec![&tree.root];
    while let Some(queue) = left.pop() {
        let path = &*queue.book.path;
        let levels: String = path.split('.').enumerate().map(|(level, name)| format!(",q{level}={name}")).collect();
        beans.add(&format!("QueueMetrics{levels}"), || {
            let mut bean = queue_figures(&tree.policy, queue, apps.get(path).copied().unwrap_or_default());
            for (minutes, count) in AGES.iter().zip(ages.get(path).copied().unwrap_or_default()) {
                bean[format!("running_{minutes}")] = count.into();
            }
            bean
        });
        left.extend(queue.children.iter().rev());
    }
}

/// As in Hadoop, amounts are of the nodes that have no label.
fn queue_figures(policy: &SchedulerPolicy, queue: &QueueView, apps: AppCounts) -> Value {
    let (book, share) = (&queue.book, &queue.unlabelled.share);
    let live: i64 = queue.shares().map(|part| part.share.used.containers - part.share.held.containers).sum();
    let mut bean = json!({
        "tag.Queue": &*book.path,
        "AppsSubmitted": apps.all(), "AppsPending": apps[AppState::Accepted], "AppsRunning": apps[AppState::Running],
        "AppsCompleted": apps[AppState::Finished], "AppsFailed": apps[AppState::Failed], "AppsKilled": apps[AppState::Killed],
        "AllocatedContainers": share.used.containers - share.held.containers,
        "ReservedContainers": share.held.containers, "PendingContainers": share.pending.containers,
        "AggregateContainersAllocated": book.turnover.granted, "AggregateContainersPreempted": book.turnover.preempted,
        "AggregateContainersReleased": book.turnover.granted.saturating_sub(live.unsigned_abs()),
        "GuaranteedCapacity": fraction(share.capacity), "GuaranteedAbsoluteCapacity": fraction(share.fraction),
        "UsedCapacity": fraction(partitions::relative(policy, queue, &queue.unlabelled).used_capacity / 100.0),
        "AbsoluteUsedCapacity": fraction(partitions::absolute(policy, &queue.unlabelled).absolute_used_capacity / 100.0),
        "MaxCapacity": fraction(share.maximum_capacity), "MaxAbsoluteCapacity": fraction(share.maximum_fraction),
    });
    let ceiling = if book.parent.is_none() { queue.unlabelled.total } else { share.guarantee };
    let mut amounts = vec![
        ("Allocated", share.used.amount - share.held.amount),
        ("Reserved", share.held.amount),
        ("Pending", share.pending.amount),
        ("Available", (ceiling - share.used.amount).each_max(Resource::ZERO)),
        ("Guaranteed", share.guarantee),
        ("MaxCapacity", share.maximum),
    ];
    if let Some(limits) = &queue.unlabelled.limits {
        bean["ActiveUsers"] = book.active_users.into();
        amounts.push(("UsedAMResource", share.masters));
        amounts.extend(limits.masters.map(|limit| ("AMResourceLimit", limit)));
    }
    if policy.kind == SchedulerKind::Fair {
        amounts.extend([("FairShare", share.fair_share), ("SteadyFairShare", share.steady_share)]);
        amounts.extend([("MinShare", share.guarantee), ("MaxShare", share.maximum)]);
    }
    for (name, amount) in amounts {
        bean[format!("{name}MB")] = amount.memory().into();
        bean[format!("{name}VCores")] = amount.vcores().into();
    }
    bean
}

/// By the queue's path, with the queues below it.
fn ages(view: &View) -> HashMap<String, [u32; AGES.len()]> {
    let (now, mut leaves) = (view.now(), HashMap::<_, u32>::new());
    for (leaf, launched_at) in view.running_apps() {
        let minutes = now.since(launched_at).as_secs() / 60;
        *leaves.entry((leaf, AGES.iter().rposition(|&least| minutes >= least).unwrap_or(0))).or_default() += 1;
    }
    let mut counts: HashMap<String, [u32; AGES.len()]> = HashMap::new();
    for ((leaf, age), count) in leaves {
        for end in leaf.match_indices('.').map(|(end, _)| end).chain([leaf.len()]) {
            counts.entry(leaf[..end].to_owned()).or_default()[age] += count;
        }
    }
    counts
}

/// Rounded, or the 0.1 of a file would come back as 0.10000000149.
fn fraction(value: f32) -> Value {
    ((f64::from(value) * 1e6).round() / 1e6).into()
}
