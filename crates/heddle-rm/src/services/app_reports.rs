//! Reports on apps, attempts and containers, made from the read model.

use std::sync::Arc;

use heddle_core::{AppRecord, AttemptRecord};
use heddle_model::{AppId, AppState, AttemptId, AttemptState, ContainerId, ExitStatus, Resource, Time};
use heddle_sched::{AppBook, Books, Grant, Place};
use heddle_wire::rpc::RpcError;
use heddle_wire::token::MasterToken;
use heddle_wire::{ToModel, proto};

use super::app_changes::format_time;
use crate::access::User;
use crate::apps::AppLink;
use crate::cluster::Cluster;
use crate::explain::is_held_back;

/// Hadoop's word for a text that is not known.
const UNKNOWN: &str = "N/A";

#[derive(Clone, Copy)]
pub(super) struct AppReports<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) viewer: &'a User,
}

pub(super) type Found = (Arc<AppLink>, Arc<AppRecord>);

impl AppReports<'_> {
    fn find(&self, id: AppId) -> Result<Found, RpcError> {
        let link = self.cluster.apps.read().get(id).cloned();
        let found = link.and_then(|link| link.record().map(|record| (link, record)));
        found.ok_or_else(|| RpcError::app_not_found(format!("Application with id '{id}' doesn't exist in RM.")))
    }

    pub(super) fn find_for(&self, access: proto::Access, id: AppId) -> Result<Found, RpcError> {
        let (link, record) = self.find(id)?;
        match (self.cluster.allows(self.viewer, access, &link, &record), access) {
            (true, _) => Ok((link, record)),
            (false, proto::Access::View) => Err(self.viewer.refused(format_args!("see {id} (VIEW_APP)"))),
            (false, proto::Access::Modify) => Err(self.viewer.refused(format_args!("change {id} (MODIFY_APP)"))),
        }
    }

    pub(super) fn attempt_of(record: &AppRecord, id: AttemptId) -> Result<&AttemptRecord, RpcError> {
        let absent = || RpcError::attempt_not_found(format!("ApplicationAttempt with id '{id}' doesn't exist in RM."));
        record.attempts.iter().find(|attempt| attempt.id == id).map(|attempt| &**attempt).ok_or_else(absent)
    }

    pub(super) fn container_of((link, record): &Found, id: ContainerId) -> Result<(Grant, Time), RpcError> {
        AppReports::attempt_of(record, id.attempt)?;
        let found = link.state.lock().outbox.containers(id.app()).into_iter().find(|(grant, _)| grant.id == id);
        found.ok_or_else(|| RpcError::container_not_found(format!("Container with id '{id}' doesn't exist in RM.")))
    }

    pub(super) async fn app(&self, request: &proto::AppRequest) -> Result<proto::AppReply, RpcError> {
        let (link, mut record) = self.find(request.app.to_model()?)?;
        if is_held_back(&record) {
            self.cluster.freshen_waits(&link, &record).await;
            record = link.record().unwrap_or(record);
        }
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
        self.list(limit, |link, record| {
            (queues.is_empty() || queues.contains(&record.queue))
                && self.passes(filter, record)
                && (filter.scope() != proto::AppsScope::Viewable || self.may_view(link, record))
        })
    }

    /// In the order of their ids.
    pub(super) fn list(&self, limit: usize, wanted: impl Fn(&AppLink, &AppRecord) -> bool) -> Vec<proto::AppReport> {
        let links: Vec<Arc<AppLink>> = self.cluster.apps.read().iter().cloned().collect();
        let mut found: Vec<_> = links
            .iter()
            .filter_map(|link| Some((link, link.record().filter(|record| wanted(link, record))?)))
            .collect();
        found.sort_unstable_by_key(|(_, record)| record.id());
        found.iter().take(limit).map(|(link, record)| self.report(link, record)).collect()
    }

    pub(super) fn attempt(&self, request: &proto::AttemptRequest) -> Result<proto::AttemptReply, RpcError> {
        let id = request.attempt.to_model()?;
        let (_, record) = self.find_for(proto::Access::View, id.app)?;
        Ok(proto::AttemptReply { report: Some(self.attempt_report(AppReports::attempt_of(&record, id)?)) })
    }

    pub(super) fn attempts(&self, request: &proto::AppRequest) -> Result<proto::AttemptsReply, RpcError> {
        let (_, record) = self.find_for(proto::Access::View, request.app.to_model()?)?;
        Ok(proto::AttemptsReply {
            reports: record.attempts.iter().map(|attempt| self.attempt_report(attempt)).collect(),
        })
    }

    pub(super) fn container(&self, request: &proto::ContainerRequest) -> Result<proto::ContainerReply, RpcError> {
        let id = request.container.to_model()?;
        let found = self.find_for(proto::Access::View, id.app())?;
        let (grant, granted_at) = AppReports::container_of(&found, id)?;
        Ok(proto::ContainerReply { report: self.container_report(&found.1, &grant, granted_at) })
    }

    pub(super) fn containers(&self, request: &proto::AttemptRequest) -> Result<proto::ContainersReply, RpcError> {
        let id = request.attempt.to_model()?;
        let (link, record) = self.find_for(proto::Access::View, id.app)?;
        let attempt = AppReports::attempt_of(&record, id)?;
        let live = if attempt.state.is_over() { Vec::new() } else { link.state.lock().outbox.containers(record.id()) };
        let reports = live.iter().filter_map(|(grant, granted_at)| self.container_report(&record, grant, *granted_at));
        Ok(proto::ContainersReply { reports: reports.collect() })
    }

    pub(super) fn may_view(&self, link: &AppLink, record: &AppRecord) -> bool {
        self.cluster.allows(self.viewer, proto::Access::View, link, record)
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
            && (filter.scope() != proto::AppsScope::Own || submission.user == self.viewer.name)
    }

    /// Anyone may see that an app exists, whose it is and how it stands.
    fn report(&self, link: &AppLink, record: &AppRecord) -> proto::AppReport {
        let report = self.full_report(link, record);
        if self.may_view(link, record) {
            return report;
        }
        let unknown = || Some(UNKNOWN.to_owned());
        proto::AppReport {
            master_host: unknown(),
            master_port: Some(-1),
            tracking_url: unknown(),
            original_tracking_url: unknown(),
            diagnostics: unknown(),
            usage: Some(usage(&self.cluster.books.read(), None, Resource::ZERO)),
            attempt: Some(record.id().attempt(-1).into()),
            progress: Some(0.0),
            ..report
        }
    }

    fn full_report(&self, link: &AppLink, record: &AppRecord) -> proto::AppReport {
        let (submission, attempt) = (&record.submission, record.attempt());
        let endpoint = attempt.and_then(|attempt| attempt.endpoint.as_ref());
        let (progress, later_url) = {
            let state = link.state.lock();
            (state.progress, state.tracking_url.clone().filter(|_| !record.state.is_over()))
        };
        let own_url =
            later_url.or_else(|| endpoint.map(|endpoint| endpoint.tracking_url.clone())).filter(|url| !url.is_empty());
        let awaits_owner = |attempt: &&AttemptRecord| {
            attempt.state == AttemptState::Launched && submission.is_unmanaged() && submission.user == self.viewer.name
        };
        let token = |attempt: &AttemptRecord| {
            self.cluster.keys.read().master.newest().sign(&MasterToken { attempt: attempt.id })
        };
        let now = self.cluster.now();
        let usage = {
            let books = self.cluster.books.read();
            let book = record.key.and_then(|key| books.app(key));
            usage(&books, book, book.map_or(record.resource_seconds, |book| book.resource_seconds(now)))
        };
        let or_else = |label: &str, none: &str| if label.is_empty() { none } else { label }.to_owned();
        let master_row = submission.master_rows.iter().find(|row| row.place == Place::Any);
        let seconds_left = |expires: Time| if record.state.is_over() { 0 } else { expires.since(now).as_secs() as i64 };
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
            diagnostics: Some(self.cluster.diagnostics(link, record)),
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
            priority: Some(record.priority.into()),
            label: Some(or_else(&submission.label, "<Not set>")),
            master_label: master_row.map(|row| or_else(&row.spec.label, "<DEFAULT_PARTITION>")),
            timeouts: vec![proto::TimeoutEntry {
                kind: Some(lifetime),
                report: Some(proto::TimeoutReport {
                    kind: lifetime,
                    expires: Some(record.expires_at.map_or_else(|| "UNLIMITED".to_owned(), format_time)),
                    seconds_left: Some(record.expires_at.map_or(-1, seconds_left)),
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
            size: Some(proto::Resource::new(grant.spec.size, self.cluster.resource_types())),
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

fn usage(books: &Books, book: Option<&AppBook>, seconds: Resource) -> proto::AppUsage {
    let types = &books.policy().resource_types;
    let named = |amounts: Resource| {
        let names = types.all().iter().zip(amounts.amounts());
        names.map(|(kind, &amount)| proto::NamedAmount { name: kind.name.clone(), amount }).collect()
    };
    // Hadoop gives -1 for an app that has ended.
    let count = |count: Option<i64>| Some(count.map_or(-1, |count| count as i32));
    let amount = |amount: Option<Resource>| Some(proto::Resource::new(amount.unwrap_or(Resource::new(-1, -1)), types));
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
