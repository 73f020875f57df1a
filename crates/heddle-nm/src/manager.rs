//! Starting and stopping a node.

use std::net::SocketAddr;
use std::sync::Arc;

use heddle_auth::{Gate, canonical_host};
use heddle_conf::NodeSettings;
use heddle_model::{NodeId, Resource};
use heddle_wire::rpc::{self, Limits};
use rustix::process::{self, getrlimit};
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::{JoinHandle, JoinSet};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::{Instrument, info, info_span};

use crate::auxiliary::{self, Auxiliary};
use crate::disks::{DiskWatch, keep_capping_logs};
use crate::executor::Executor;
use crate::isolation::Isolation;
use crate::logs::ContainerLogs;
use crate::meters::NodeMeters;
use crate::node::{Node, Parts};
use crate::process::Launcher;
use crate::recovery::{Past, Store};
use crate::service::ContainerService;
use crate::startup::{self, FolderLocks, StartError};
use crate::tracker::{Fatal, Tracker};
use crate::view::View;
use crate::{blocking, utilization};

/// A running node. Dropping it starts a shutdown, and [`shutdown`](NodeManager::shutdown) waits for one.
pub struct NodeManager {
    node: Arc<Node>,
    gate: Arc<Gate>,
    size: Resource,
    address: SocketAddr,
    web_address: SocketAddr,
    web_listener: Arc<TcpListener>,
    progress: watch::Receiver<Progress>,
    stop: DropGuard,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Progress {
    registered: bool,
    fatal: Option<Fatal>,
}

impl NodeManager {
    /// Returns once the ports are bound and the folders are ready. The node registers in the background.
    pub async fn start(mut settings: NodeSettings) -> Result<NodeManager, StartError> {
        let gate = Gate::open(&settings.security.rules).await.map_err(|error| settings.security.blame(&error))?;
        // Only for the logs' folders. An app's files are fetched with its own tokens or not at all.
        settings.aggregation.iter_mut().for_each(|(logs, _)| logs.files.login = settings.security.file_login(&gate));
        let gate = Arc::new(gate);
        let (recovery, all) = (settings.recovery.clone(), settings.clone());
        let executor = blocking(move || Executor::start(&all)).await?;
        let open = move || Store::open(recovery.as_ref()).map(|store| (Past::read(&store), store));
        let (past, store) = blocking(open).await?;
        let isolation = Isolation::start(&mut settings, past.launched(), &executor).await?;
        // As Hadoop's NM registers. Locality and host lists go by this name.
        let host = canonical_host(&settings.host).await;
        let (returning, node, port, web, locks, (size, machine)) = blocking(move || {
            let launcher = Launcher::find().ok_or(StartError::NoSetsid)?;
            let sizes = startup::size(&settings)?;
            crate::uploads::check(&settings)?;
            let locks = Arc::new(FolderLocks::claim(&settings)?);
            executor.check_folders(&settings)?;
            let port = startup::bind(&settings.address)?;
            let web = startup::bind(&settings.web)?;
            let id = NodeId { host: host.into(), port: port.bound.port() };
            let auxiliary = Auxiliary::new(&settings)?;
            let parts = Parts { launcher, executor, isolation, auxiliary, store };
            let node = Arc::new(Node::new(settings, id, web.bound.port(), parts));
            Ok::<_, StartError>((past.restore(&node), node, port, web, locks, sizes))
        })
        .await?;
        startup::clear_leftovers(&node, &returning).await;
        let disk_watch = DiskWatch::start(node.clone(), locks.clone()).await;
        returning.resume(&node);
        port.announce("holders of the RM's tokens to run containers");
        web.announce("visitors to read containers' logs");

        let (stop, (report, progress)) = (CancellationToken::new(), watch::channel(Progress::default()));
        let life = live(
            node.clone(),
            gate.clone(),
            Tracker::new(node.clone(), &gate, size, machine),
            port.listener,
            report,
            stop.clone(),
        );
        let life = async move {
            tokio::select! {
                () = life => locks.release(),
                never = disk_watch.keep_watching() => match never {},
            }
        };
        Ok(NodeManager {
            task: tokio::spawn(life.instrument(info_span!("node", id = %node.id))),
            node,
            gate,
            size,
            address: port.bound,
            web_address: web.bound,
            web_listener: Arc::new(web.listener),
            progress,
            stop: stop.drop_guard(),
        })
    }

    pub fn id(&self) -> &NodeId {
        &self.node.id
    }

    /// What the node offers to the RM.
    pub fn size(&self) -> Resource {
        self.size
    }

    /// Where the container management port is bound.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn web_address(&self) -> SocketAddr {
        self.web_address
    }

    /// The node binds its web port, since the RM must be told of it, and leaves serving it to the caller.
    pub fn web_listener(&self) -> Arc<TcpListener> {
        self.web_listener.clone()
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    pub fn view(&self) -> View {
        View(self.node.clone())
    }

    pub fn logs(&self) -> ContainerLogs {
        ContainerLogs(self.node.clone())
    }

    pub fn meters(&self) -> NodeMeters {
        NodeMeters(self.node.clone())
    }

    /// Waits for the first registration.
    pub async fn registered(&self) -> Result<(), Fatal> {
        let mut progress = self.progress.clone();
        if progress.wait_for(|progress| progress.registered).await.is_ok() { Ok(()) } else { Err(self.failed().await) }
    }

    /// Waits until the node gives up by itself. It is then already shutting down.
    pub async fn failed(&self) -> Fatal {
        let mut progress = self.progress.clone();
        let fatal = progress.wait_for(|progress| progress.fatal.is_some()).await.ok().and_then(|now| now.fatal.clone());
        fatal.unwrap_or(Fatal::Crashed)
    }

    /// Ends when a shutdown has begun, for whatever reason.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.stop.token().clone().cancelled_owned()
    }

    /// Leaves the RM, stops every container, and removes all but the logs. A supervised node instead leaves all as it is.
    pub async fn shutdown(self) {
        drop(self.stop);
        // A task that panicked has already said so.
        let _ = self.task.await;
    }
}

/// Callers must not use up the descriptors that running and cleaning up after containers need.
fn most_callers() -> usize {
    let open_files = getrlimit(process::Resource::Nofile).current.unwrap_or(u64::MAX);
    Limits::default().connections.min((open_files / 4) as usize)
}

async fn live(
    node: Arc<Node>,
    gate: Arc<Gate>,
    mut tracker: Tracker,
    listener: TcpListener,
    report: watch::Sender<Progress>,
    stop: CancellationToken,
) {
    let (mut checks, mut server) = (JoinSet::new(), None);
    let services = auxiliary::Running::start(&node);
    let work = async {
        start_checks(&node, &mut checks).await;
        node.auxiliary.until_tried().await;
        tracker.register().await?;
        // The RM may start an AM here before its reply has been read. Until now, such a call waited in the backlog.
        let limits = Limits { frame: node.settings.max_frame_bytes, connections: most_callers(), ..Limits::default() };
        let serve = rpc::serve(listener, Arc::new(ContainerService(node.clone(), gate)), limits, stop.clone());
        server = Some(tokio::spawn(serve.in_current_span()));
        report.send_modify(|progress| progress.registered = true);
        tracker.keep_in_touch().await
    };
    let fatal = stop.run_until_cancelled(work).await.map(|Err(fatal)| fatal);
    let says_goodbye = fatal.is_none() && server.is_some();
    let is_supervised = node.settings.recovery.as_ref().is_some_and(|recovery| recovery.is_supervised);
    let comes_back = is_supervised && !matches!(fatal, Some(Fatal::Dismissed(_)));
    report.send_modify(|progress| progress.fatal = fatal);
    stop.cancel();

    checks.shutdown().await;
    if let Some(server) = server {
        let _ = server.await;
    }
    let goodbye = async {
        if says_goodbye {
            tracker.unregister().await;
        }
    };
    if comes_back {
        // The services go first, or they would hear that the containers have ended.
        services.stop().await;
        node.leave().await;
    } else {
        tokio::join!(goodbye, node.wind_down());
        services.stop().await;
    }
    node.isolation.release();
    blocking(move || node.store.close()).await;
    info!("Stopped{}", if comes_back { ", leaving its containers to the next start" } else { "" });
}

async fn start_checks(node: &Arc<Node>, checks: &mut JoinSet<()>) {
    let settings = &node.settings;
    let sampled = node.clone();
    checks.spawn(node.store.clone().keep_up().in_current_span());
    if settings.memory.check_physical || settings.memory.check_virtual {
        checks.spawn(async move { sampled.keep_sampling().await });
    }
    if let Some(cap) = settings.usage.log_cap {
        let node = node.clone();
        checks.spawn(async move { keep_capping_logs(&node, cap).await }.in_current_span());
    }
    if let Some(interval) = settings.usage.interval {
        let node = node.clone();
        checks.spawn(async move { utilization::keep_measuring(&node, interval).await });
    }
    for script in settings.health_scripts.clone() {
        if settings.health_before_start {
            node.health.run_script(&script).await;
        }
        let node = node.clone();
        let repeat = async move {
            if !node.settings.health_before_start {
                node.health.run_script(&script).await;
            }
            node.health.keep_running_script(&script).await;
        };
        checks.spawn(repeat.in_current_span());
    }
}
