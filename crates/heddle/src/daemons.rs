//! `heddle rm`, `nm` and `router`: one daemon, from its files, until a signal stops it.

use std::path::PathBuf;

use anyhow::Result;
use heddle_conf::{Loaded, NodeSettings, Problem, RmSettings, RouterSettings};
use heddle_nm::{Fatal, NodeManager};
use heddle_rm::ResourceManager;
use heddle_router::Router;
use heddle_web::Front;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use tracing::{info, warn};

use crate::environment;
use crate::signals::Stops;

/// The exit code of a node that the RM has sent away, so that its supervisor leaves it down.
const DISMISSED: u8 = 3;

pub(crate) async fn rm(conf: PathBuf) -> Result<()> {
    let mut stops = Stops::watch()?;
    let Loaded { settings, warnings } = RmSettings::load(&conf)?;
    let election = settings.ha.as_ref().and_then(|ha| ha.election.as_ref());
    environment::ensure(environment::for_zookeeper(settings.store.as_ref(), election));
    raise_open_file_limit();
    let mut rm = tokio::select! {
        started = start_rm(settings, conf) => started?,
        // It waits for as long as its store is out of reach.
        _ = stops.next() => return Ok(()),
    };
    announce_ready(&warnings);
    let outcome = tokio::select! {
        _ = stops.next() => Ok(()),
        failure = rm.failed() => Err(failure.into()),
    };
    announce_stopping();
    rm.shut_down().await;
    outcome
}

pub(crate) async fn nm(conf: PathBuf) -> Result<u8> {
    let mut stops = Stops::watch()?;
    let Loaded { settings, warnings } = NodeSettings::load(&conf)?;
    let node = start_node(settings).await?;
    announce_ready(&warnings);
    let outcome = tokio::select! {
        _ = stops.next() => None,
        fatal = node.failed() => Some(fatal),
    };
    announce_stopping();
    node.shutdown().await;
    match outcome {
        None => Ok(0),
        Some(order @ Fatal::Dismissed(_)) => {
            crate::say(&order.to_string());
            Ok(DISMISSED)
        }
        Some(fatal) => Err(fatal.into()),
    }
}

pub(crate) async fn router(conf: PathBuf) -> Result<()> {
    let mut stops = Stops::watch()?;
    let Loaded { settings, warnings } = RouterSettings::load(&conf)?;
    raise_open_file_limit();
    let front = Front::open(&settings.web_access).await?;
    let router = tokio::select! {
        started = Router::start(settings) => started?,
        _ = stops.next() => return Ok(()),
    };
    tokio::spawn(front.serve_router(&router));
    announce_ready(&warnings);
    stops.next().await;
    announce_stopping();
    router.shut_down().await;
    Ok(())
}

fn announce_ready(warnings: &[Problem]) {
    log(warnings);
    tell_systemd(NotifyState::Ready);
}

fn announce_stopping() {
    info!("Stopping");
    tell_systemd(NotifyState::Stopping);
}

/// It does nothing unless systemd has asked to be told.
fn tell_systemd(state: NotifyState) {
    if let Err(error) = sd_notify::notify(false, &[state]) {
        warn!("Cannot tell systemd of this daemon's state: {error}");
    }
}

/// An RM with its web routes.
pub(crate) async fn start_rm(settings: RmSettings, conf: PathBuf) -> Result<ResourceManager> {
    let front = Front::open(&settings.web_access).await?;
    let rm = ResourceManager::start(settings, conf).await?;
    tokio::spawn(front.serve_rm(&rm));
    Ok(rm)
}

/// A node with its web routes.
pub(crate) async fn start_node(settings: NodeSettings) -> Result<NodeManager> {
    let front = Front::open(&settings.web_access).await?;
    let node = NodeManager::start(settings).await?;
    tokio::spawn(front.serve_node(&node));
    Ok(node)
}

pub(crate) fn log(warnings: &[Problem]) {
    warnings.iter().for_each(|warning| warn!("{warning}"));
}

/// Every node and AM holds a connection. An NM keeps the limit that it was given, since its containers inherit it.
pub(crate) fn raise_open_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }) {
        warn!("Cannot raise the limit on open files: {error}");
    }
}
