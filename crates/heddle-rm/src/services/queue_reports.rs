//! Reports on queues, made from the read model.

use bytes::Bytes;
use heddle_model::{Amount, AppState, Resource, SchedulerKind};
use heddle_sched::{Books, Partition, PartitionId, QueueBook, QueueKey};
use heddle_wire::fields::Put;
use heddle_wire::proto;
use prost::Message;

use super::app_reports::AppReports;
use crate::access::User;
use crate::apps::{AppTable, is_within};
use crate::cluster::Cluster;

/// A field of `QueueReply`, and one of `QueueReport`.
const REPORT: u32 = 1;
const APPS: u32 = 7;

pub(super) fn rights(cluster: &Cluster, user: &User) -> proto::QueueRightsReply {
    let (books, is_open) = (cluster.books.read(), !cluster.gate.enforces_acls());
    let queues = books.queues().map(|(key, queue)| {
        let submit = (is_open || user.is_submitter(&books, key)).then_some(proto::QueueRight::Submit.into());
        let administer = (is_open || user.administers(&books, key)).then_some(proto::QueueRight::Administer.into());
        proto::QueueRights {
            queue: Some(queue.path.to_string()),
            rights: submit.into_iter().chain(administer).collect(),
        }
    });
    proto::QueueRightsReply { queues: queues.collect() }
}

pub(super) async fn queue(apps: &AppReports<'_>, request: &proto::QueueRequest) -> Bytes {
    let depth = if request.recursive() { usize::MAX } else { 1 };
    let depth = if request.with_children() { depth } else { 0 };
    let report = {
        let (table, books) = (apps.cluster.apps.read(), apps.cluster.books.read());
        books.find_queue(request.queue()).map(|key| queue_report(&table, &books, key, depth))
    };
    let Some(report) = report else { return Bytes::new() };
    let mut encoded = report.encode_to_vec();
    if request.with_apps() {
        let listed = apps.list(APPS, usize::MAX, [], |link, record| {
            record.key.is_some() && is_within(&record.queue, report.path()) && apps.may_view(link, record)
        });
        encoded.extend_from_slice(&listed.await);
    }
    let mut reply = Vec::new();
    reply.nested(REPORT, &encoded);
    reply.into()
}

fn queue_report(apps: &AppTable, books: &Books, key: QueueKey, depth: usize) -> proto::QueueReport {
    let queue = books.queue(key);
    let (policy, share) = (&queue.policy, queue.share());
    let children =
        queue.children.iter().filter(|_| depth > 0).map(|&child| queue_report(apps, books, child, depth - 1));
    let is_stopped = books.lineage(key).any(|above| books.queue(above).policy.stopped);
    let preemption = books.policy().preemption.as_ref().filter(|_| policy.preemption.gives_to_others);
    let preempts_within = policy.preemption.within && preemption.is_some_and(|all| all.within_queues.is_some());
    let usable = books.partitions().filter(|(_, partition)| policy.may_use(&partition.label));
    let report = proto::QueueReport {
        name: Some(policy.name.clone()),
        path: Some(queue.path.to_string()),
        capacity: Some(share.capacity),
        maximum_capacity: Some(share.maximum_capacity),
        used_capacity: Some(books.fraction_of_guarantee(key, &share.used.amount)),
        state: Some(if is_stopped { proto::QueueState::Stopped } else { proto::QueueState::Running }.into()),
        children: children.collect(),
        labels: policy.labels.clone().unwrap_or_else(|| vec!["*".to_owned()]),
        default_label: Some(policy.default_label.clone()).filter(|label| !label.is_empty()),
        statistics: Some(statistics(apps, books, key)),
        preemption_disabled: Some(preemption.is_none()),
        intra_queue_preemption_disabled: Some(!preempts_within),
        partitions: usable.map(|(id, partition)| partition_report(books, queue, id, partition)).collect(),
        weight: Some(if let Amount::Weight(weight) = policy.share.guarantee[0] { weight } else { -1.0 }),
        max_parallel_apps: Some(policy.parallel_apps.map_or(i32::MAX, capped)),
        scheduler: Some("CapacityScheduler".to_owned()),
        ..Default::default()
    };
    match books.policy().kind {
        SchedulerKind::Capacity => report,
        SchedulerKind::Fair => as_fair(books, queue, report),
    }
}

/// Hadoop's fair scheduler names a queue by its path, and gives its fair share as its capacity.
fn as_fair(books: &Books, queue: &QueueBook, report: proto::QueueReport) -> proto::QueueReport {
    let share = queue.share();
    let ratio = |part: i64, whole: i64| Some(if whole > 0 { part as f32 / whole as f32 } else { 0.0 });
    let cluster = books.partitions().next().map_or(0, |(_, partition)| partition.total.memory());
    proto::QueueReport {
        name: report.path.clone(),
        capacity: ratio(share.fair_share.memory(), cluster),
        maximum_capacity: ratio(share.maximum.memory(), cluster),
        used_capacity: ratio(share.used.amount.memory(), share.fair_share.memory()),
        partitions: Vec::new(),
        weight: Some(queue.policy.weight),
        scheduler: Some("FairScheduler".to_owned()),
        minimum_vcores: Some(capped(share.guarantee.vcores())),
        minimum_mib: Some(share.guarantee.memory()),
        maximum_vcores: Some(capped(share.maximum.vcores())),
        maximum_mib: Some(share.maximum.memory()),
        reserved_vcores: Some(capped(share.held.amount.vcores())),
        reserved_mib: Some(share.held.amount.memory()),
        steady_share_vcores: Some(capped(share.steady_share.vcores())),
        steady_share_mib: Some(share.steady_share.memory()),
        max_running_apps: report.max_parallel_apps,
        ..report
    }
}

fn partition_report(books: &Books, queue: &QueueBook, id: PartitionId, partition: &Partition) -> proto::QueuePartition {
    let (share, configured) = (queue.share_in(id), queue.policy.share_of(&partition.label));
    let size = |size: Resource| Some(proto::Resource::new(size, &books.policy().resource_types));
    let absolute = |amounts: [Amount; Resource::MAX_TYPES]| {
        let mut found = Resource::ZERO;
        for (kind, amount) in amounts.into_iter().enumerate() {
            found[kind] = if let Amount::Absolute(amount) = amount { amount } else { 0 };
        }
        size(found)
    };
    let shares = proto::QueueShares {
        capacity: Some(share.capacity),
        absolute_capacity: Some(share.fraction),
        maximum_capacity: Some(share.maximum_capacity),
        absolute_maximum_capacity: Some(share.maximum_fraction),
        maximum_am_share: configured.am_share,
        effective_minimum: size(share.guarantee),
        effective_maximum: size(share.maximum),
        configured_minimum: absolute(configured.guarantee),
        configured_maximum: absolute(configured.maximum),
    };
    proto::QueuePartition { label: partition.label.to_string(), shares: Some(shares) }
}

fn capped(count: impl TryInto<i32>) -> i32 {
    count.try_into().unwrap_or(i32::MAX)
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
