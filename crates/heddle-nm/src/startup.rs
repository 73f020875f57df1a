//! Claiming ports and folders, and clearing away what an earlier run left.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, TryLockError};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use heddle_conf::{Address, NodeSettings, Problem};
use heddle_model::Resource;
use heddle_wire::rpc;
use tokio::net::TcpListener;
use tracing::{info, warn};

use crate::disks::{are_enough, check_writable};
use crate::layout::DOOMED;
use crate::node::Node;
use crate::recovery::{Returning, set_aside_strays};
use crate::{blocking, layout, machine, now, retention};

/// Why a node could not start. It prints as one line.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setting(#[from] Problem),
    #[error("the program setsid is needed to run containers, and is not on the PATH; it comes with util-linux")]
    NoSetsid,
    #[error(
        "yarn.nodemanager.resource.system-reserved-memory-mb: it leaves nothing of the {0} MiB that this machine has; \
         lower it, or set yarn.nodemanager.resource.memory-mb"
    )]
    NoMemory(i64),
}

/// Keeps other nodes out of the local folders, since each would clear away the other's files and processes.
pub(crate) struct FolderLocks(BTreeMap<PathBuf, FolderLock>);

/// A folder that is bad at start-up is locked and cleared when it first works.
#[derive(Default)]
struct FolderLock {
    file: OnceLock<File>,
    is_cleared: AtomicBool,
}

pub(crate) struct Port {
    pub(crate) listener: TcpListener,
    pub(crate) bound: SocketAddr,
}

/// Blocks.
pub(crate) fn bind(address: &Address) -> Result<Port, Problem> {
    let attempt = || {
        let resolved = (address.host.as_str(), address.port).to_socket_addrs()?;
        // Java's clients try only a name's first IPv4 address.
        let chosen = resolved.min_by_key(SocketAddr::is_ipv6).ok_or(io::ErrorKind::AddrNotAvailable)?;
        let listener = rpc::listen(chosen)?;
        io::Result::Ok(Port { bound: listener.local_addr()?, listener })
    };
    attempt().map_err(|error| address.source.problem(format!("cannot listen on {address}: {error}")))
}

impl Port {
    pub(crate) fn announce(&self, purpose: &str) {
        let reach = if self.bound.ip().is_loopback() { "this machine only" } else { "the network" };
        info!("Listening on {} for {purpose}, from {reach}", self.bound);
    }
}

/// Blocks. Gives what the node offers, and what the machine has.
pub(crate) fn size(settings: &NodeSettings) -> Result<(Resource, Resource), StartError> {
    let machine = machine::measure();
    let offer = machine::offer(&settings.size, machine);
    if settings.size.memory_mib.is_none() && offer.memory() <= 0 {
        return Err(StartError::NoMemory(machine.memory()));
    }
    Ok((offer, machine))
}

impl FolderLocks {
    /// Blocks. Fails if too few folders work for the node to be healthy.
    pub(crate) fn claim(settings: &NodeSettings) -> Result<FolderLocks, Problem> {
        for folders in [&settings.local_dirs, &settings.log_dirs] {
            let fault = |path: &PathBuf| Some(format!("{}: {}", path.display(), check_writable(path).err()?));
            let faults: Vec<String> = folders.paths.iter().filter_map(fault).collect();
            if !are_enough(folders.paths.len() - faults.len(), folders.paths.len(), &settings.disks) {
                return Err(folders.source.problem(format!("cannot write to {}", faults.join("; nor to "))));
            }
        }
        let folders = &settings.local_dirs;
        let locks = FolderLocks(folders.paths.iter().map(|path| (path.clone(), FolderLock::default())).collect());
        for (path, lock) in &locks.0 {
            if let Err(error) = lock.take(path)
                && error.kind() == io::ErrorKind::WouldBlock
            {
                return Err(folders.source.problem(format!("{} is {error}", path.display())));
            }
        }
        Ok(locks)
    }

    /// Blocks. The first time that it succeeds for a local folder, it locks it and clears what an earlier run left.
    /// That is moved aside at once and removed in the background, so a large cache does not delay the start.
    pub(crate) fn ready(&self, root: &Path, node: &Node) -> io::Result<()> {
        if let Some(lock) = self.0.get(root).filter(|lock| !lock.is_cleared.load(Ordering::SeqCst)) {
            lock.take(root)?;
            if node.store.is_on() {
                node.janitor.remove(set_aside_strays(root, node)?);
            }
            node.janitor.remove(set_aside(root, !node.store.is_on())?);
            lock.is_cleared.store(true, Ordering::SeqCst);
        }
        Ok(())
    }

    /// Closing alone would leave the lock with any child that is between `fork` and `exec`.
    pub(crate) fn release(&self) {
        for folder in self.0.values().filter_map(|lock| lock.file.get()) {
            let _ = folder.unlock();
        }
    }
}

impl Drop for FolderLocks {
    fn drop(&mut self) {
        self.release();
    }
}

impl FolderLock {
    fn take(&self, path: &Path) -> io::Result<()> {
        if self.file.get().is_none() {
            let folder = File::open(path)?;
            // Some network file systems cannot lock a folder, and work well enough without.
            if let Err(TryLockError::WouldBlock) = folder.try_lock() {
                return Err(io::Error::new(io::ErrorKind::WouldBlock, "in use by another NodeManager"));
            }
            self.file.get_or_init(|| folder);
        }
        Ok(())
    }
}

/// Kills the processes of an earlier run that are not `returning`, and starts the clock on its logs.
pub(crate) async fn clear_leftovers(node: &Node, returning: &Returning) {
    if let Some(jvm) = returning.jvm {
        node.processes.kill_all(|process| process.identity() == jvm).await;
    }
    let kept = returning.work_dirs();
    let user_caches = layout::below_each(&node.disks.local.all, layout::USER_CACHE);
    let killed =
        node.processes.kill_all(|process| process.comes_from(&user_caches) && !process.comes_from(&kept)).await;
    if killed > 0 {
        warn!("Killed {killed} processes of containers that an earlier run left");
    }
    let log_dirs = node.disks.logs.all.clone();
    let unsent = match &node.uploads {
        Some(uploads) => uploads.resume(|app| returning.has_app(app)).await,
        None => BTreeSet::new(),
    };
    let mut ages = blocking(move || retention::survey(&log_dirs)).await;
    // Readers are forgotten when logs are removed, so one whose logs have gone meanwhile needs a removal too.
    node.retention.readers.apps().into_iter().for_each(|app| _ = ages.entry(app).or_default());
    for (app, age) in ages {
        if !returning.has_app(app) && !unsent.contains(&app) {
            node.retention.app_ended(app, returning.time_since_end(app).unwrap_or(age));
        }
    }
}

/// Gives the caches that have been set aside in `root`: before, and now if they are `stale`.
fn set_aside(root: &Path, stale: bool) -> io::Result<Vec<PathBuf>> {
    let caches = [layout::FILE_CACHE, layout::USER_CACHE];
    for cache in caches.into_iter().filter(|cache| stale && root.join(cache).exists()) {
        fs::rename(root.join(cache), root.join(format!("{cache}{DOOMED}{}", now().0)))?;
    }
    let is_doomed = |name: &str| name.split_once(DOOMED).is_some_and(|(cache, _)| caches.contains(&cache));
    let doomed = fs::read_dir(root)?.flatten().filter(|entry| entry.file_name().to_str().is_some_and(is_doomed));
    Ok(doomed.map(|entry| entry.path()).collect())
}
