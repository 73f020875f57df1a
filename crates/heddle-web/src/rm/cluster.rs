//! The cluster as a whole: what it is, its totals, and its queues.

use heddle_conf::{RmSettings, StoreKind};
use heddle_model::{AppState, HADOOP_VERSION, NodeState, Resource, SchedulerKind, Time};
use serde::Serialize;
use serde_json::{Value, json};

use super::amounts::Amounts;
use super::api::Call;
use super::{capacity, fair};
use crate::rest::{Answer, BUILD, Root};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Scheduler<Info> {
    scheduler_info: Info,
}

pub(super) async fn info(call: Call) -> Answer {
    let info = cluster_info(call.view.settings(), call.view.cluster_id(), call.view.started(), true);
    call.reply(Root::Named("clusterInfo"), &info)
}

/// As an active RM gives it.
pub(crate) fn cluster_info(settings: &RmSettings, id: i64, started: Time, is_in_touch: bool) -> Value {
    let store = match settings.store.as_ref().map(|store| &store.kind) {
        None => "org.apache.hadoop.yarn.server.resourcemanager.recovery.NullRMStateStore",
        Some(StoreKind::ZooKeeper(_)) => "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore",
        Some(StoreKind::Embedded { .. }) => "heddle.EmbeddedStore",
    };
    let mut info = common_info(id, started);
    info["rmStateStoreName"] = store.into();
    if settings.ha.as_ref().is_some_and(|ha| ha.election.is_some()) {
        info["haZooKeeperConnectionState"] = if is_in_touch { "CONNECTED" } else { "DISCONNECTED" }.into();
    }
    info
}

/// The part that a router gives too.
pub(crate) fn common_info(id: i64, started: Time) -> Value {
    json!({
        "id": id, "startedOn": started.0, "state": "STARTED", "haState": "ACTIVE",
        "resourceManagerVersion": HADOOP_VERSION, "resourceManagerBuildVersion": BUILD,
        "hadoopVersion": HADOOP_VERSION, "hadoopBuildVersion": BUILD,
    })
}

pub(super) async fn user(call: Call) -> Answer {
    let users = json!({"rmLoginUser": call.view.gate().own_user(), "requestedUser": call.caller.name()});
    call.reply(Root::Bare("clusterUserInfo"), &users)
}

/// As in Hadoop, amounts are of the nodes that have no label, unless their names say otherwise.
pub(super) async fn metrics(call: Call) -> Answer {
    let (totals, (total, share)) = (call.view.totals(), call.view.unlabelled());
    let (apps, nodes) = (totals.apps, totals.nodes);
    let mut metrics = json!({
        "appsSubmitted": apps.all(), "appsCompleted": apps[AppState::Finished], "appsPending": apps[AppState::Accepted],
        "appsRunning": apps[AppState::Running], "appsFailed": apps[AppState::Failed], "appsKilled": apps[AppState::Killed],
        "containersAllocated": share.used.containers - share.held.containers,
        "containersReserved": share.held.containers, "containersPending": share.pending.containers,
        "totalNodes": nodes.all(), "activeNodes": nodes[NodeState::Running],
        "totalUsedResourcesAcrossPartition": Amounts(totals.granted.amount + totals.held.amount, call.types()),
        "totalClusterResourcesAcrossPartition": Amounts(totals.total, call.types()),
        "totalReservedResourcesAcrossPartition": Amounts(totals.held.amount, call.types()),
        "totalAllocatedContainersAcrossPartition": totals.granted.containers, "crossPartitionMetricsAvailable": true,
    });
    for (name, amount) in [
        ("total", total),
        ("allocated", share.used.amount - share.held.amount),
        ("reserved", share.held.amount),
        ("pending", share.pending.amount),
        ("available", (total - share.used.amount).each_max(Resource::ZERO)),
    ] {
        metrics[format!("{name}MB")] = amount.memory().into();
        metrics[format!("{name}VirtualCores")] = amount.vcores().into();
    }
    for state in NodeState::ALL.into_iter().filter(|&state| state != NodeState::Running) {
        metrics[format!("{}Nodes", state.to_string().to_lowercase())] = nodes[state].into();
    }
    call.reply(Root::Named("clusterMetrics"), &metrics)
}

pub(super) async fn scheduler(Call { view, pace, format, .. }: Call) -> Answer {
    let describe = move || {
        let (tree, root) = (view.scheduler(), Root::Named("scheduler"));
        match tree.policy.kind {
            SchedulerKind::Capacity => format.reply(root, &Scheduler { scheduler_info: capacity::describe(&tree) }),
            SchedulerKind::Fair => format.reply(root, &Scheduler { scheduler_info: fair::describe(&tree) }),
        }
    };
    Ok(pace.document(describe).await)
}
