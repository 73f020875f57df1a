//! One spell as the active RM. Nothing of it is carried into the next but what is stored.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_auth::Gate;
use heddle_conf::RmSettings;
use heddle_store::{AnyStore, Contents, Error, Lease, Store};
use heddle_wire::rpc::RpcError;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tracing::error;

use crate::cluster::Cluster;
use crate::driver::Driver;
use crate::launcher::Launcher;
use crate::services::{AdminService, ClientService, MasterService, TrackerService};
use crate::stored::{self, Origin, Writer};
use crate::{keys, liveness, refresh, tokens, uploads};

const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// For what nobody is waiting to have acknowledged.
const LAST_WRITES: Duration = Duration::from_millis(500);

/// What callers are served from.
pub(crate) struct Term {
    pub(crate) cluster: Arc<Cluster>,
    pub(crate) clients: ClientService,
    pub(crate) masters: MasterService,
    pub(crate) tracker: TrackerService,
    pub(crate) admin: AdminService,
    /// `None` where there is no election.
    lease: Option<Lease>,
}

/// A term's tasks and its thread. Dropping it stops them.
pub(crate) struct Running {
    pub(crate) term: Arc<Term>,
    /// Only the store's writer ends by itself.
    writer: JoinSet<Error>,
    chores: JoinSet<()>,
    core: Option<std::thread::JoinHandle<()>>,
}

/// Why a term could not begin, or could not go on.
#[derive(Debug, thiserror::Error)]
pub enum TermError {
    #[error(transparent)]
    Store(#[from] Error),
    #[error("cannot start the scheduler's thread: {0}")]
    Thread(io::Error),
}

impl Term {
    pub(crate) fn is_current(&self) -> bool {
        self.check().is_ok() && !self.cluster.over.is_cancelled()
    }

    /// No answer may go out once this fails, since another RM may be giving its own.
    pub(crate) fn check(&self) -> Result<(), RpcError> {
        match self.lease.as_ref().is_none_or(Lease::is_valid) {
            true => Ok(()),
            false => Err(RpcError::standby("This RM is no longer active")),
        }
    }
}

impl Running {
    /// Waits for as long as the store cannot be reached.
    pub(crate) async fn begin(
        settings: RmSettings,
        gate: Arc<Gate>,
        conf_dir: PathBuf,
        lease: Option<Lease>,
    ) -> Result<Running, TermError> {
        let mut store = settings.store.as_ref().map(|store| AnyStore::new(store, &settings.client.to_string()));
        let (origin, contents) = match &mut store {
            None => (Origin::without_store(SystemTime::now().into()), None),
            Some(store) => {
                let contents = take_over(store).await?;
                (Origin::after(&contents, store.max_record_bytes(), SystemTime::now().into())?, Some(contents))
            }
        };
        let cluster = Arc::new(Cluster::new(settings, gate, conf_dir, &origin));
        let launcher = Launcher::new(cluster.clone());
        let driver = Arc::new(Driver::new(cluster.clone(), move |grant| launcher.launch(grant)));
        let term = Arc::new(Term {
            clients: ClientService(cluster.clone()),
            masters: MasterService { cluster: cluster.clone(), driver: driver.clone() },
            tracker: TrackerService(cluster.clone()),
            admin: AdminService(cluster.clone()),
            cluster: cluster.clone(),
            lease,
        });
        let core = std::thread::Builder::new().name("core".to_owned()).spawn(move || driver.run());
        let (writer, chores, core) = (JoinSet::new(), JoinSet::new(), Some(core.map_err(TermError::Thread)?));
        let mut running = Running { term, writer, chores, core };

        stored::restore_labels(&cluster, contents.as_ref()).await?;
        if let Some((store, contents)) = store.zip(contents) {
            stored::restore(&cluster, contents).await;
            running.writer.spawn(Writer::new(cluster.clone(), store).run());
            tokio::select! {
                () = cluster.settle_store() => {}
                error = running.failure() => return Err(error),
            }
            running.chores.spawn(stored::wait_for_nodes(cluster.clone()));
        }
        running.chores.spawn(stored::keep_label_files(cluster.clone()));
        running.chores.spawn(liveness::watch(cluster.clone()));
        running.chores.spawn(refresh::watch_allocation_file(cluster.clone()));
        running.chores.spawn(uploads::expire(cluster.clone()));
        running.chores.spawn(tokens::sweep(cluster.clone()));
        running.chores.spawn(keys::roll(cluster));
        Ok(running)
    }

    pub(crate) async fn failure(&mut self) -> TermError {
        match self.writer.join_next().await {
            Some(Ok(error)) => error.into(),
            Some(Err(error)) => Error::Unusable(format!("the store's writer has stopped: {error}")).into(),
            None => std::future::pending().await,
        }
    }

    /// Returns once the store has been let go of.
    pub(crate) async fn end(mut self) {
        self.term.cluster.over.cancel();
        if self.term.check().is_ok() && !self.writer.is_empty() {
            _ = timeout(LAST_WRITES, self.term.cluster.journal.caught_up()).await;
        }
        self.writer.shutdown().await;
        self.chores.shutdown().await;
        let core = self.core.take();
        drop(self);
        // A panic on that thread has been reported already.
        _ = tokio::task::spawn_blocking(|| core.map(|core| core.join())).await;
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.term.cluster.over.cancel();
        self.term.cluster.inbox.close();
    }
}

async fn take_over(store: &mut AnyStore) -> Result<Contents, Error> {
    let mut last = String::new();
    loop {
        match store.take_over().await {
            Err(Error::Unavailable(why)) if why == last => {}
            Err(Error::Unavailable(why)) => {
                error!("Cannot take over the state store, so nothing is served until it can be: {why}");
                last = why;
            }
            outcome => return outcome,
        }
        sleep(RETRY_PAUSE).await;
    }
}
