//! Reports on nodes and queues, made from the read model.

use std::sync::Arc;

use heddle_model::{AppState, NodeState, Resource};
use heddle_sched::{Books, QueueKey};
use heddle_wire::proto;

use super::app_reports::AppReports;
use crate::apps::AppTable;
use crate::cluster::Cluster;
use crate::nodes::NodeLink;

pub(super) fn resource_types() -> Vec<proto::ResourceType> {
    let kind = Some(proto::ResourceKind::Countable.into());
    let types = [("memory-mb", "Mi"), ("vcores", "")].into_iter();
    types
        .map(|(name, units)| proto::ResourceType { name: name.to_owned(), units: Some(units.to_owned()), kind })
        .collect()
}

pub(super) fn metrics(cluster: &Cluster) -> proto::ClusterMetricsReply {
    let states: Vec<NodeState> = cluster.nodes.read().iter().map(|link| link.state.lock().state).collect();
    let count = |wanted: NodeState| Some(states.iter().filter(|&&state| state == wanted).count() as i32);
    let nodes = proto::NodeCounts {
        registered: Some(states.iter().filter(|state| state.is_active()).count() as i32),
        decommissioned: count(NodeState::Decommissioned),
        active: count(NodeState::Running),
        lost: count(NodeState::Lost),
        unhealthy: count(NodeState::Unhealthy),
        rebooted: count(NodeState::Rebooted),
        decommissioning: Some(0),
        shut_down: count(NodeState::Shutdown),
    };
    proto::ClusterMetricsReply { nodes: Some(nodes) }
}

pub(super) fn nodes(cluster: &Cluster, request: &proto::NodesRequest) -> proto::NodesReply {
    let links: Vec<Arc<NodeLink>> = cluster.nodes.read().iter().cloned().collect();
    // The books are locked anew for each node, so that a long list does not hold up the core.
    let reports = links.iter().map(|link| node_report(link, &cluster.books.read()));
    let is_wanted =
        |report: &proto::NodeReport| request.states.is_empty() || request.states.contains(&report.state().into());
    proto::NodesReply { reports: reports.filter(is_wanted).collect() }
}

pub(super) fn node_report(link: &NodeLink, books: &Books) -> proto::NodeReport {
    let granted = books.node(link.key).map(|book| book.granted).unwrap_or_default();
    let node = link.state.lock();
    proto::NodeReport {
        id: Some((&link.id).into()),
        http_address: Some(link.identity.http_address.clone()),
        rack: Some(link.identity.rack.to_string()),
        used: Some(granted.amount.into()),
        size: Some(node.total.into()),
        containers: Some(granted.containers as i32),
        state: Some(proto::NodeState::from(node.state).into()),
        health_report: Some(node.health.report.clone()),
        health_checked: Some(node.health.checked.0),
        labels: Vec::new(),
        containers_utilization: node.health.containers_utilization,
        node_utilization: node.health.node_utilization,
        change: None,
    }
}

pub(super) fn queue_rights(cluster: &Cluster) -> proto::QueueRightsReply {
    let rights = vec![proto::QueueRight::Submit.into(), proto::QueueRight::Administer.into()];
    let books = cluster.books.read();
    let queues = books
        .queues()
        .map(|(_, queue)| proto::QueueRights { queue: Some(queue.path.to_string()), rights: rights.clone() });
    proto::QueueRightsReply { queues: queues.collect() }
}

pub(super) fn queue(apps: &AppReports<'_>, request: &proto::QueueRequest) -> proto::QueueReply {
    let depth = if request.recursive() { usize::MAX } else { 1 };
    let depth = if request.with_children() { depth } else { 0 };
    let report = {
        let (table, books) = (apps.cluster.apps.read(), apps.cluster.books.read());
        books.find_queue(request.queue()).map(|key| queue_report(&table, &books, key, depth))
    };
    let with_apps = |report: proto::QueueReport| {
        let is_below =
            |leaf: &str| leaf.strip_prefix(report.path()).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let listed = apps.list(usize::MAX, |record| record.key.is_some() && is_below(&record.queue));
        proto::QueueReport { apps: listed, ..report }
    };
    proto::QueueReply { report: if request.with_apps() { report.map(with_apps) } else { report } }
}

fn queue_report(apps: &AppTable, books: &Books, key: QueueKey, depth: usize) -> proto::QueueReport {
    let queue = books.queue(key);
    let (policy, share) = (&queue.policy, queue.share());
    let children =
        queue.children.iter().filter(|_| depth > 0).map(|&child| queue_report(apps, books, child, depth - 1));
    let is_stopped = books.lineage(key).any(|above| books.queue(above).policy.stopped);
    let shares = proto::QueueShares {
        capacity: Some(policy.capacity),
        absolute_capacity: Some(share.fraction as f32),
        maximum_capacity: Some(policy.maximum_capacity),
        absolute_maximum_capacity: Some(
            books.lineage(key).map(|above| books.queue(above).policy.maximum_capacity).product(),
        ),
        maximum_am_share: Some(policy.maximum_am_share),
        effective_minimum: Some(share.guarantee.into()),
        effective_maximum: Some(share.maximum.into()),
        configured_minimum: Some(Resource::ZERO.into()),
        configured_maximum: Some(Resource::ZERO.into()),
    };
    proto::QueueReport {
        name: Some(policy.name.clone()),
        path: Some(queue.path.to_string()),
        capacity: Some(policy.capacity),
        maximum_capacity: Some(policy.maximum_capacity),
        used_capacity: Some(books.fraction_of_guarantee(key, &share.used.amount)),
        state: Some(if is_stopped { proto::QueueState::Stopped } else { proto::QueueState::Running }.into()),
        children: children.collect(),
        labels: vec!["*".to_owned()],
        statistics: Some(statistics(apps, books, key)),
        preemption_disabled: Some(true),
        intra_queue_preemption_disabled: Some(true),
        partitions: vec![proto::QueuePartition { label: String::new(), shares: Some(shares) }],
        weight: Some(-1.0),
        max_parallel_apps: Some(i32::MAX),
        scheduler: Some("CapacityScheduler".to_owned()),
        ..Default::default()
    }
}

fn statistics(apps: &AppTable, books: &Books, key: QueueKey) -> proto::QueueStatistics {
    fn count(apps: &AppTable, books: &Books, key: QueueKey, state: AppState) -> i64 {
        let queue = books.queue(key);
        apps.tally(&queue.path, state)
            + queue.children.iter().map(|&child| count(apps, books, child, state)).sum::<i64>()
    }
    let states = [AppState::Accepted, AppState::Running, AppState::Finished, AppState::Killed, AppState::Failed];
    let counts @ [pending, running, completed, killed, failed] = states.map(|state| count(apps, books, key, state));
    let share = books.queue(key).share();
    let granted = share.used.amount - share.held.amount;
    let available = (share.guarantee - share.used.amount).each_max(Resource::ZERO);
    proto::QueueStatistics {
        apps_submitted: Some(counts.iter().sum()),
        apps_running: Some(running),
        apps_pending: Some(pending),
        apps_completed: Some(completed),
        apps_killed: Some(killed),
        apps_failed: Some(failed),
        active_users: Some(books.queue(key).active_users as i64),
        available_mib: Some(available.memory()),
        allocated_mib: Some(granted.memory()),
        pending_mib: Some(share.pending.amount.memory()),
        reserved_mib: Some(share.held.amount.memory()),
        available_vcores: Some(available.vcores()),
        allocated_vcores: Some(granted.vcores()),
        pending_vcores: Some(share.pending.amount.vcores()),
        reserved_vcores: Some(share.held.amount.vcores()),
        allocated_containers: Some(share.used.containers - share.held.containers),
        pending_containers: Some(share.pending.containers),
        reserved_containers: Some(share.held.containers),
    }
}
