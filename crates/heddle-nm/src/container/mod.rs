//! One container's life: localize, launch, watch, end, tidy up.
//!
//! A container may run several times, in one work folder and one enclosure: `runs` launches it and decides what follows
//! each end, `supervise` watches one run, and `versions` carries out what its AM asks for meanwhile. `stored`
//! lets the next run of the node go on from any point in this.

mod control;
mod diagnostics;
mod furnish;
mod links;
mod memory;
mod progress;
mod retry;
mod runs;
mod script;
mod stored;
mod supervise;
mod versions;
mod workspace;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use heddle_model::{ContainerId, ExitStatus};
use heddle_wire::proto;
use rustix::process::Signal;
use tokio::sync::mpsc;
use tracing::{debug, info, warn};

pub(crate) use control::{Control, Outcome};
pub(crate) use furnish::Furnish;
pub(crate) use memory::size;
pub(crate) use progress::{FileState, Objection, Request};
pub(crate) use retry::RetryPolicy;
pub(crate) use script::Inheritance;
pub(crate) use stored::Start;

use self::runs::Runs;
use self::stored::Resumed;
use self::versions::Version;
use self::workspace::{Link, Workspace};
use crate::auxiliary::ServiceData;
use crate::isolation::IsolationError;
use crate::localize::{Asker, Cache, FetchError, Lease, Source, lease_all};
use crate::node::Node;
use crate::recovery::{StoreError, records};

/// What an AM wants run. Every name in it is unchecked.
pub(crate) struct Launch {
    pub(crate) files: Vec<FileRequest>,
    pub(crate) environment: BTreeMap<String, String>,
    pub(crate) command: String,
    pub(crate) credentials: Bytes,
    pub(crate) retry: Option<RetryPolicy>,
    pub(crate) service_data: ServiceData,
    /// Who may read its logs.
    pub(crate) acls: Vec<proto::Acl>,
}

#[derive(Clone)]
pub(crate) struct FileRequest {
    /// Where it appears in the work folder.
    pub(crate) link: String,
    pub(crate) source: Source,
}

#[derive(Clone)]
pub(crate) struct Container {
    pub(crate) node: Arc<Node>,
    pub(crate) id: ContainerId,
    pub(crate) user: Arc<str>,
    pub(crate) app_cache: Arc<Cache>,
    pub(crate) control: Arc<Control>,
}

/// Why a container's process never ran.
#[derive(Debug, thiserror::Error)]
enum LaunchError {
    #[error("Most of the disks failed. {0}")]
    Disks(String),
    #[error("Failed to localize {0}: {1}")]
    Fetch(Box<Source>, Arc<FetchError>),
    #[error("The resource name {0:?} is not a relative path inside the work folder")]
    LinkName(String),
    #[error("The name {0:?} is not one that an environment variable can have")]
    VariableName(String),
    #[error("Failed to launch container: {what}: {error}")]
    Io { what: String, error: std::io::Error },
    /// One of the others, as an errand has worded it.
    #[error("{0}")]
    Relayed(String),
    #[error("Failed to launch container: {0}")]
    Isolation(#[from] IsolationError),
    #[error("Failed to launch container: {0}")]
    Store(#[from] StoreError),
    #[error("The container was stopped")]
    Stopped,
}

impl Launch {
    pub(crate) fn acl(&self, access: proto::Access) -> Option<&str> {
        self.acls.iter().rfind(|acl| acl.access() == access).map(proto::Acl::allowed)
    }
}

impl Container {
    pub(crate) async fn run(self, start: Start, signals: mpsc::Receiver<Signal>) {
        let node = &self.node;
        let (mut outcome, work_dir) = match start {
            Start::New(launch) => match Workspace::choose(&self) {
                Ok(workspace) => {
                    let workspace = Arc::new(workspace);
                    let outcome = self.execute(*launch, &workspace, signals).await;
                    (outcome.unwrap_or_else(|error| self.never_ran(&error)), Some(workspace.work_dir.clone()))
                }
                Err(error) => (self.never_ran(&error), None),
            },
            Start::Resumed(resumed) => {
                let work_dir = resumed.workspace.work_dir.clone();
                (self.resume(*resumed, signals).await, Some(work_dir))
            }
        };
        node.disks.explain(&mut outcome).await;
        self.control.progress().conclude(&mut outcome);
        diagnostics::cut(&mut outcome.diagnostics, node.settings.launch.max_diagnostics_bytes);
        match outcome.status {
            ExitStatus::SUCCESS => debug!(container = %self.id, "Succeeded"),
            status => info!(container = %self.id, %status, why = outcome.diagnostics.lines().next(), "Ended"),
        }
        node.tally.lock().note_end(outcome.status);
        if node.uploads.as_ref().is_some_and(|uploads| uploads.on_end(self.id, outcome.status)) {
            node.store.note(format_args!("{}/{}", self.id.app(), self.id), |records::PassedOver {}| {});
        }
        node.store.note(self.id, |record: &mut records::Container| {
            let (token, end) = (std::mem::take(&mut record.token), Some((&outcome).into()));
            *record = records::Container { token, end, ..Default::default() };
        });
        // Until the end is in the journal, the next run needs the file. It removes those that it does not.
        let exit_file = node.store.exit_file(self.id).filter(|_| node.store.flush().is_ok());
        node.ledger.lock().on_end(self.id, outcome);
        node.heartbeat.notify_one();
        node.janitor.remove_after(node.settings.delete_delay, || work_dir.into_iter().chain(exit_file).collect());
    }

    async fn resume(&self, resumed: Resumed, signals: mpsc::Receiver<Signal>) -> Outcome {
        let Resumed { workspace, enclosure, version, retries, not_before, run } = resumed;
        // A launch fails by itself without its cgroup, and a running container is stopped if it cannot be limited.
        if let Err(error) = enclosure.build(self.control.size()).await {
            warn!(container = %self.id, %error, "Cannot restore its cgroup");
        }
        let outcome = Runs::new(self, &workspace, &enclosure, version, signals).resume(run, retries, not_before).await;
        enclosure.dismantle().await;
        outcome
    }

    async fn execute(
        &self,
        launch: Launch,
        workspace: &Arc<Workspace>,
        signals: mpsc::Receiver<Signal>,
    ) -> Result<Outcome, LaunchError> {
        script::check_names(&launch.environment)?;
        let begun = Instant::now();
        let version = Version::first(self, launch).await?;
        let reserving = self.node.isolation.reserve(self.id, self.control.gpus);
        let enclosure = self.control.stopping.run_until_cancelled(reserving).await.ok_or(LaunchError::Stopped)??;
        let outcome = match enclosure.build(self.control.size()).await {
            Ok(()) => Ok(Runs::new(self, workspace, &enclosure, version, signals).until_end(begun).await),
            Err(error) => Err(error.into()),
        };
        enclosure.dismantle().await;
        outcome
    }

    async fn localize(&self, files: &[FileRequest], launch: &Launch) -> Result<(Vec<Link>, Vec<Lease>), LaunchError> {
        let names = files.iter().map(|file| workspace::link_name(&file.link)).collect::<Result<Vec<_>, _>>()?;
        let tokens = self.node.replaced_tokens.over_launch(self.id.app(), &self.user, &launch.credentials);
        let asker = Arc::new(Asker { user: self.user.clone(), tokens });
        let leases =
            lease_all(self, &asker, files.iter().map(|file| &file.source).collect(), &self.control.stopping).await;
        let leases = leases.map_err(|(source, error)| LaunchError::Fetch(source, error))?;
        let links = names.into_iter().zip(&leases).map(|(name, lease)| Link { name, target: lease.path.clone() });
        Ok((links.collect(), leases))
    }

    fn stopped_before_launch(&self) -> Option<Outcome> {
        let Outcome { status, diagnostics } = self.control.reason()?;
        Some(Outcome::new(status, diagnostics + "\nContainer is killed before being launched."))
    }

    fn never_ran(&self, error: &LaunchError) -> Outcome {
        let status =
            if matches!(error, LaunchError::Disks(_)) { ExitStatus::DISKS_FAILED } else { ExitStatus::INVALID };
        self.stopped_before_launch().unwrap_or_else(|| Outcome::new(status, error.to_string()))
    }
}
