//! Reports on apps, attempts and containers, made from the read model.

use std::sync::Arc;

use heddle_core::{AppRecord, AttemptRecord};
use heddle_model::{AppId, AppState, AttemptId, AttemptState, ContainerId, ExitStatus, Resource, Time};
use heddle_sched::{Books, Grant, Name};
use heddle_wire::rpc::RpcError;
use heddle_wire::token::MasterToken;
use heddle_wire::{ToModel, proto};

use crate::apps::AppLink;
use crate::cluster::Cluster;

/// Hadoop's word for a text that is not known.
const UNKNOWN: &str = "N/A";

pub(super) struct AppReports<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) viewer: &'a Name,
}

type Found = (Arc<AppLink>, Arc<AppRecord>);

impl AppReports<'_> {
    pub(super) fn find(&self, id: AppId) -> Result<Found, RpcError> {
        let link = self.cluster.apps.read().get(id).cloned();
        let found = link.and_then(|link| link.record().map(|record| (link, record)));
        found.ok_or_else(|| RpcError::app_not_found(format!("Application with id '{id}' doesn't exist in RM.")))
    }

    pub(super) fn find_attempt(
        &self,
        id: AttemptId,
    ) -> Result<(Arc<AppLink>, Arc<AppRecord>, Arc<AttemptRecord>), RpcError> {
        let (link, record) = self.find(id.app)?;
        let attempt = record.attempts.iter().find(|attempt| attempt.id == id).cloned();
        let absent = || RpcError::attempt_not_found(format!("ApplicationAttempt with id '{id}' doesn't exist in RM."));
        Ok((link, record, attempt.ok_or_else(absent)?))
    }

    pub(super) fn find_container(&self, id: ContainerId) -> Result<(Grant, Time, Arc<AppRecord>), RpcError> {
        let (link, record, _) = self.find_attempt(id.attempt)?;
        let found = link.state.lock().outbox.containers(id.app()).into_iter().find(|(grant, _)| grant.id == id);
        let absent = || RpcError::container_not_found(format!("Container with id '{id}' doesn't exist in RM."));
        found.map(|(grant, granted_at)| (grant, granted_at, record)).ok_or_else(absent)
    }

    pub(super) fn app(&self, request: &proto::AppRequest) -> Result<proto::AppReply, RpcError> {
        let (link, record) = self.find(request.app.to_model()?)?;
        Ok(proto::AppReply { report: Some(self.report(&link, &record)) })
    }

    pub(super) fn apps(&self, filter: &proto::AppsRequest) -> Vec<proto::AppReport> {
        let queues: Vec<Arc<str>> = {
            let books = self.cluster.books.read();
            let path = |name: &String| {
                books.find_queue(name).map_or(name.as_str().into(), |key| books.queue(key).path.clone())
            };
            filter.queues.iter().map(path).collect()
        };
        let limit = filter.limit.and_then(|limit| usize::try_from(limit).ok()).unwrap_or(usize::MAX);
        self.list(limit, |record| (queues.is_empty() || queues.contains(&record.queue)) && self.passes(filter, record))
    }

    /// In the order of their ids.
    pub(super) fn list(&self, limit: usize, wanted: impl Fn(&AppRecord) -> bool) -> Vec<proto::AppReport> {
        let links: Vec<Arc<AppLink>> = self.cluster.apps.read().iter().cloned().collect();
        let mut found: Vec<_> =
            links.iter().filter_map(|link| Some((link, link.record().filter(|record| wanted(record))?))).collect();
        found.sort_unstable_by_key(|(_, record)| record.id());
        found.iter().take(limit).map(|(link, record)| self.report(link, record)).collect()
    }

    pub(super) fn attempt(&self, request: &proto::AttemptRequest) -> Result<proto::AttemptReply, RpcError> {
        let (_, _, attempt) = self.find_attempt(request.attempt.to_model()?)?;
        Ok(proto::AttemptReply { report: Some(self.attempt_report(&attempt)) })
    }

    pub(super) fn attempts(&self, request: &proto::AppRequest) -> Result<proto::AttemptsReply, RpcError> {
        let (_, record) = self.find(request.app.to_model()?)?;
        Ok(proto::AttemptsReply {
            reports: record.attempts.iter().map(|attempt| self.attempt_report(attempt)).collect(),
        })
    }

    pub(super) fn container(&self, request: &proto::ContainerRequest) -> Result<proto::ContainerReply, RpcError> {
        let (grant, granted_at, record) = self.find_container(request.container.to_model()?)?;
        Ok(proto::ContainerReply { report: self.container_report(&record, &grant, granted_at) })
    }

    pub(super) fn containers(&self, request: &proto::AttemptRequest) -> Result<proto::ContainersReply, RpcError> {
        let (link, record, attempt) = self.find_attempt(request.attempt.to_model()?)?;
        let live = if attempt.state.is_over() { Vec::new() } else { link.state.lock().outbox.containers(record.id()) };
        let reports = live.iter().filter_map(|(grant, granted_at)| self.container_report(&record, grant, *granted_at));
        Ok(proto::ContainersReply { reports: reports.collect() })
    }

    fn passes(&self, filter: &proto::AppsRequest, record: &AppRecord) -> bool {
        fn allows<T>(listed: &[T], matches: impl Fn(&T) -> bool) -> bool {
            listed.is_empty() || listed.iter().any(matches)
        }
        let within = |time: Time, from: Option<i64>, until: Option<i64>| {
            (from.unwrap_or(0)..=until.unwrap_or(i64::MAX)).contains(&time.0)
        };
        let submission = &record.submission;
        allows(&filter.states, |&state| state == i32::from(proto::AppState::from(record.state)))
            && allows(&filter.app_types, |kind| kind.eq_ignore_ascii_case(&submission.kind))
            && allows(&filter.users, |user| **user == *submission.user)
            && allows(&filter.tags, |tag| submission.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
            && within(record.submitted_at, filter.started_from, filter.started_until)
            && within(record.finished_at.unwrap_or_default(), filter.finished_from, filter.finished_until)
            && filter.name.as_ref().is_none_or(|name| *name == submission.name)
            && (filter.scope() != proto::AppsScope::Own || submission.user == *self.viewer)
    }

    fn report(&self, link: &AppLink, record: &AppRecord) -> proto::AppReport {
        let (submission, attempt) = (&record.submission, record.attempt());
        let endpoint = attempt.and_then(|attempt| attempt.endpoint.as_ref());
        let (progress, later_url) = {
            let state = link.state.lock();
            (state.progress, state.tracking_url.clone().filter(|_| !record.state.is_over()))
        };
        let own_url =
            later_url.or_else(|| endpoint.map(|endpoint| endpoint.tracking_url.clone())).filter(|url| !url.is_empty());
        let awaits_owner = |attempt: &&AttemptRecord| {
            attempt.state == AttemptState::Launched && submission.is_unmanaged() && submission.user == *self.viewer
        };
        let token = |attempt: &AttemptRecord| {
            self.cluster.keys.read().master.newest().sign(&MasterToken { attempt: attempt.id })
        };
        let usage = usage(&self.cluster.books.read(), record, self.cluster.now());
        let lifetime = proto::TimeoutKind::Lifetime.into();
        proto::AppReport {
            id: Some(record.id().into()),
            user: Some(submission.user.to_string()),
            queue: Some(record.queue.to_string()),
            name: Some(submission.name.clone()),
            master_host: Some(endpoint.map_or(UNKNOWN, |endpoint| &endpoint.host).to_owned()),
            master_port: Some(endpoint.map_or(-1, |endpoint| endpoint.port)),
            state: Some(proto::AppState::from(record.state).into()),
            // An unmanaged AM is not behind the proxy.
            tracking_url: match submission.is_unmanaged() {
                true => Some(own_url.clone().unwrap_or_else(|| UNKNOWN.to_owned())),
                false => Some(self.proxy_url(record.id())),
            },
            original_tracking_url: Some(own_url.unwrap_or_else(|| UNKNOWN.to_owned())),
            diagnostics: Some(record.diagnostics.clone()),
            started: Some(record.submitted_at.0),
            submitted: Some(record.submitted_at.0),
            launched: Some(record.launched_at.unwrap_or_default().0),
            finished: Some(record.finished_at.unwrap_or_default().0),
            final_status: Some(proto::FinalStatus::from(record.final_status).into()),
            usage: Some(usage),
            attempt: attempt.map(|attempt| attempt.id.into()),
            progress: Some(if matches!(record.state, AppState::Finished | AppState::Killed) { 1.0 } else { progress }),
            app_type: Some(submission.kind.clone()),
            master_token: attempt.filter(awaits_owner).map(token),
            tags: submission.tags.clone(),
            log_aggregation: Some(proto::LogAggregation::Disabled.into()),
            unmanaged: Some(submission.is_unmanaged()),
            priority: Some(submission.priority.into()),
            label: Some("<Not set>".to_owned()),
            master_label: (!submission.is_unmanaged()).then(|| "<DEFAULT_PARTITION>".to_owned()),
            timeouts: vec![proto::TimeoutEntry {
                kind: Some(lifetime),
                report: Some(proto::TimeoutReport {
                    kind: lifetime,
                    expires: Some("UNLIMITED".to_owned()),
                    seconds_left: Some(-1),
                }),
            }],
            cluster_name: None,
        }
    }

    fn attempt_report(&self, attempt: &AttemptRecord) -> proto::AttemptReport {
        let endpoint = attempt.endpoint.as_ref();
        proto::AttemptReport {
            id: Some(attempt.id.into()),
            master_host: Some(endpoint.map_or(UNKNOWN, |endpoint| &endpoint.host).to_owned()),
            master_port: Some(endpoint.map_or(-1, |endpoint| endpoint.port)),
            tracking_url: Some(self.proxy_url(attempt.id.app)),
            original_tracking_url: Some(endpoint.map_or(UNKNOWN, |endpoint| &endpoint.tracking_url).to_owned()),
            diagnostics: Some(attempt.diagnostics.clone()),
            state: Some(proto::AttemptState::from(attempt.state).into()),
            master_container: attempt.master.as_ref().map(|master| master.id.into()),
            started: Some(attempt.started_at.0),
            finished: Some(attempt.finished_at.unwrap_or_default().0),
        }
    }

    fn container_report(&self, record: &AppRecord, grant: &Grant, granted_at: Time) -> Option<proto::ContainerReport> {
        let node = self.cluster.nodes.read().get(grant.node)?.clone();
        let http_address = format!("http://{}", node.identity.http_address);
        Some(proto::ContainerReport {
            id: Some(grant.id.into()),
            size: Some(grant.spec.size.into()),
            node: Some((&node.id).into()),
            priority: Some(grant.spec.priority.into()),
            created: Some(granted_at.0),
            finished: Some(0),
            diagnostics: Some(String::new()),
            log_url: Some(format!("{http_address}/node/containerlogs/{}/{}", grant.id, record.submission.user)),
            exit_status: Some(ExitStatus::SUCCESS.0),
            state: Some(proto::ContainerState::Running.into()),
            node_http_address: Some(http_address),
            execution: Some(proto::Execution::Guaranteed.into()),
        })
    }

    fn proxy_url(&self, app: AppId) -> String {
        format!("http://{}/proxy/{app}/", self.cluster.settings.web)
    }
}

fn usage(books: &Books, record: &AppRecord, now: Time) -> proto::AppUsage {
    let book = record.key.and_then(|key| books.app(key));
    let seconds = book.map_or(record.resource_seconds, |book| book.resource_seconds(now));
    let named = |amounts: Resource| {
        let names = ["memory-mb", "vcores"].into_iter().zip(amounts.amounts());
        names.map(|(name, &amount)| proto::NamedAmount { name: name.to_owned(), amount }).collect()
    };
    // Hadoop gives -1 for an app that has ended.
    let count = |count: Option<i64>| Some(count.map_or(-1, |count| count as i32));
    let amount = |amount: Option<Resource>| Some(amount.unwrap_or(Resource::new(-1, -1)).into());
    let percent_of = |queue| book.map_or(0.0, |book| 100.0 * books.fraction_of_guarantee(queue, &book.granted.amount));
    proto::AppUsage {
        used_containers: count(book.map(|book| book.granted.containers)),
        reserved_containers: count(book.map(|book| book.held.containers)),
        used: amount(book.map(|book| book.granted.amount)),
        reserved: amount(book.map(|book| book.held.amount)),
        needed: amount(book.map(|book| book.granted.amount + book.held.amount)),
        memory_seconds: Some(seconds.memory()),
        vcore_seconds: Some(seconds.vcores()),
        queue_percent: Some(percent_of(book.map_or(books.root(), |book| book.queue))),
        cluster_percent: Some(percent_of(books.root())),
        preempted_memory_seconds: Some(0),
        preempted_vcore_seconds: Some(0),
        resource_seconds: named(seconds),
        preempted_resource_seconds: named(Resource::ZERO),
    }
}
