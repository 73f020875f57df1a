//! One app and its attempts, as far as a user may see them.

use std::sync::Arc;

use heddle_core::{AppRecord, AttemptRecord, Submission};
use heddle_model::{AppId, AppState, AttemptId, AttemptState, ContainerId, ExitStatus, FinalStatus, Resource, Time};
use heddle_sched::{AppBook, Books, Place, Usage};
use heddle_wire::proto::Access;

use super::{Caller, Declined, NodeAddress};
use crate::access::User;
use crate::apps::AppLink;
use crate::cluster::Cluster;
use crate::services::format_time;

pub struct AppView {
    pub id: AppId,
    /// Has its user, name, type and tags.
    pub submission: Arc<Submission>,
    pub queue: Arc<str>,
    pub priority: i32,
    pub state: AppState,
    pub final_status: FinalStatus,
    pub submitted_at: Time,
    pub launched_at: Option<Time>,
    pub finished_at: Option<Time>,
    /// When it is killed for its age.
    pub expires_at: Option<Time>,
    pub seconds_left: Option<i64>,
    pub log_uploads: heddle_model::UploadState,
    /// Whether its ACLs let the caller view it. If not, the fields below are empty.
    pub is_open: bool,
    /// While its AM has no container, the last known reason.
    pub diagnostics: String,
    /// From 0 to 1.
    pub progress: f32,
    /// Where to send people: the proxy, or an unmanaged AM's own page.
    pub tracking_url: Option<String>,
    /// As the AM gave it, unchecked.
    pub own_tracking_url: Option<String>,
    /// `None` once it has ended.
    pub usage: Option<AppUsage>,
    pub resource_seconds: Resource,
    /// What has been taken from it, its AMs included.
    pub preempted: Usage,
    pub masters_preempted: i64,
    /// The newest. A rejected app has none.
    pub attempt: Option<AttemptView>,
}

#[derive(Clone, Copy)]
pub struct AppUsage {
    pub granted: Usage,
    /// Room on the nodes that are being kept for it.
    pub held: Usage,
    pub pending: Resource,
    /// Of its queue's guarantee.
    pub queue_percent: f32,
    pub cluster_percent: f32,
}

pub struct AttemptView {
    pub id: AttemptId,
    pub state: AttemptState,
    pub diagnostics: String,
    pub started_at: Time,
    pub finished_at: Option<Time>,
    /// The AM's container, once it has one.
    pub master: Option<ContainerId>,
    pub node: Option<NodeAddress>,
    /// The host and port that the AM registered, unchecked.
    pub rpc_address: Option<(String, i32)>,
    /// As it gave it when it registered or unregistered, unchecked.
    pub own_tracking_url: Option<String>,
}

impl Caller {
    /// Anyone may see that an app exists, whose it is and how it stands.
    pub async fn app(&self, id: AppId) -> Result<AppView, Declined> {
        let (link, record) = self.reports().find_explained(id).await?;
        Ok(self.cluster.describe(&self.user, &link, &record))
    }

    /// Oldest first.
    pub fn attempts(&self, id: AppId) -> Result<Vec<AttemptView>, Declined> {
        let (_, record) = self.reports().find_for(Access::View, id)?;
        Ok(record.attempts.iter().map(|attempt| describe_attempt(&self.cluster, attempt)).collect())
    }
}

/// These texts are as Hadoop's reports have them.
impl AppView {
    pub(crate) fn label_text(&self) -> &str {
        if self.submission.label.is_empty() { "<Not set>" } else { &self.submission.label }
    }

    pub(crate) fn master_label_text(&self) -> Option<&str> {
        let label = &self.submission.master_rows.iter().find(|row| row.place == Place::Any)?.spec.label;
        Some(if label.is_empty() { "<DEFAULT_PARTITION>" } else { label })
    }

    pub fn expiry_text(&self) -> String {
        self.expires_at.map_or_else(|| "UNLIMITED".to_owned(), format_time)
    }
}

impl Cluster {
    /// The caller must hold no lock.
    pub(crate) fn describe(&self, viewer: &User, link: &AppLink, record: &AppRecord) -> AppView {
        let (submission, now, is_over) = (&record.submission, self.now(), record.state.is_over());
        let outside = AppView {
            id: record.id(),
            submission: submission.clone(),
            queue: record.queue.clone(),
            priority: record.priority,
            state: record.state,
            final_status: record.final_status,
            submitted_at: record.submitted_at,
            launched_at: record.launched_at,
            finished_at: record.finished_at,
            expires_at: record.expires_at,
            seconds_left: record.expires_at.map(|at| if is_over { 0 } else { at.since(now).as_secs() as i64 }),
            log_uploads: self.upload_state(link, record),
            is_open: false,
            diagnostics: String::new(),
            progress: 0.0,
            tracking_url: None,
            own_tracking_url: None,
            usage: None,
            resource_seconds: Resource::ZERO,
            preempted: Usage::default(),
            masters_preempted: 0,
            attempt: None,
        };
        if !self.allows(viewer, Access::View, link, record) {
            return outside;
        }
        let (progress, later_url, mut preempted) = {
            let state = link.state.lock();
            (state.progress, state.tracking_url.clone().filter(|_| !is_over), state.history.preempted)
        };
        let registered_url = || Some(record.attempt()?.endpoint.as_ref()?.tracking_url.clone());
        let own_tracking_url = later_url.or_else(registered_url).filter(|url| !url.is_empty());
        let (usage, resource_seconds) = {
            let books = self.books.read();
            let book = record.key.and_then(|key| books.app(key));
            let seconds = book.map_or(record.resource_seconds, |book| book.resource_seconds(now));
            (book.map(|book| usage(&books, book)), seconds)
        };
        let tasks_preempted = preempted.containers;
        let lost = record.attempts.iter().filter(|attempt| attempt.master_exit == Some(ExitStatus::PREEMPTED));
        for master in lost.filter_map(|attempt| attempt.master.as_ref()) {
            preempted += Usage { amount: master.spec.size, containers: 1 };
        }
        AppView {
            is_open: true,
            diagnostics: self.with_upload_troubles(link, self.diagnostics(link, record)),
            progress: if matches!(record.state, AppState::Finished | AppState::Killed) { 1.0 } else { progress },
            // An unmanaged AM is not behind the proxy.
            tracking_url: match submission.is_unmanaged() {
                true => own_tracking_url.clone(),
                false => Some(self.proxy_url(record.id())),
            },
            own_tracking_url,
            usage,
            resource_seconds,
            preempted,
            masters_preempted: preempted.containers - tasks_preempted,
            attempt: record.attempt().map(|attempt| describe_attempt(self, attempt)),
            ..outside
        }
    }

    pub(crate) fn proxy_url(&self, app: AppId) -> String {
        format!("{}://{}/proxy/{app}/", self.settings.web_access.http.scheme, self.settings.web)
    }
}

fn usage(books: &Books, book: &AppBook) -> AppUsage {
    let percent_of = |queue| 100.0 * books.fraction_of_guarantee(queue, &book.granted.amount);
    AppUsage {
        granted: book.granted,
        held: book.held,
        pending: book.pending,
        queue_percent: percent_of(book.queue),
        cluster_percent: percent_of(books.root()),
    }
}

fn describe_attempt(cluster: &Cluster, attempt: &AttemptRecord) -> AttemptView {
    AttemptView {
        id: attempt.id,
        state: attempt.state,
        diagnostics: attempt.diagnostics.clone(),
        started_at: attempt.started_at,
        finished_at: attempt.finished_at,
        master: attempt.master.as_ref().map(|master| master.id),
        node: attempt.master.as_ref().and_then(|master| cluster.node_address(master.node)),
        rpc_address: attempt.endpoint.as_ref().map(|endpoint| (endpoint.host.clone(), endpoint.port)),
        own_tracking_url: attempt.endpoint.as_ref().map(|endpoint| endpoint.tracking_url.clone()),
    }
}
