//! Containers' logs: reading them safely, and removing them when their time is up.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use heddle_model::{AppId, ContainerId, NodeId};
use parking_lot::Mutex;
use rustix::fs::{Mode, OFlags, open, openat};
use rustix::io::Errno;

use crate::janitor::Janitor;
use crate::node::Node;
use crate::{blocking, layout};

/// Reads the logs of one node's containers, running or finished.
#[derive(Clone)]
pub struct ContainerLogs(pub(crate) Arc<Node>);

pub struct ContainerLog {
    pub file: File,
    pub length: u64,
    pub modified: SystemTime,
    /// Whether the log may still grow.
    pub is_running: bool,
}

/// Removes each app's logs some time after the app ends.
pub(crate) struct Retention {
    roots: Arc<[PathBuf]>,
    period: Duration,
    janitor: Janitor,
    /// When each pending removal was ordered. One that is no longer here has been called off.
    orders: Arc<Mutex<HashMap<AppId, Instant>>>,
}

impl ContainerLogs {
    pub fn node(&self) -> &NodeId {
        &self.0.id
    }

    /// `None` unless `name` is a plain file directly in the container's log folder. No link is followed.
    pub async fn open(&self, container: ContainerId, name: &str) -> io::Result<Option<ContainerLog>> {
        // Asked first, so that a log said to be complete was measured after its end.
        let is_running = self.0.ledger.lock().is_running(container);
        let (disks, name) = (self.0.disks.clone(), name.to_owned());
        blocking(move || {
            let mut found =
                disks.logs.all.iter().filter_map(|root| open_log(root, container, name.as_ref()).transpose());
            // A broken disk is worth reporting only if no other has the log.
            let Some(first) = found.next() else { return Ok(None) };
            let file = first.or_else(|error| found.find_map(Result::ok).ok_or(error))?;
            let metadata = file.metadata()?;
            Ok(Some(ContainerLog { file, length: metadata.len(), modified: metadata.modified()?, is_running }))
        })
        .await
    }
}

impl Retention {
    pub(crate) fn new(roots: &[PathBuf], period: Duration, janitor: Janitor) -> Retention {
        Retention { roots: roots.into(), period, janitor, orders: Arc::default() }
    }

    /// Starts the clock for an app that ended `age` ago.
    pub(crate) fn app_ended(&self, app: AppId, age: Duration) {
        let (roots, orders, ordered) = (self.roots.clone(), self.orders.clone(), Instant::now());
        orders.lock().insert(app, ordered);
        self.janitor.remove_after(self.period.saturating_sub(age), move || {
            let mut orders = orders.lock();
            if orders.get(&app) != Some(&ordered) {
                return Vec::new();
            }
            orders.remove(&app);
            layout::below_each(&roots, app.to_string())
        });
    }

    /// An app whose logs an earlier run left may well be alive.
    pub(crate) fn app_started(&self, app: AppId) {
        self.orders.lock().remove(&app);
    }
}

/// Blocks. The apps that have logs, each with the time since any of them was written.
pub(crate) fn survey(roots: &[PathBuf]) -> HashMap<AppId, Duration> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let age = |entry: &fs::DirEntry| Some(entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default());
    let mut ages = HashMap::new();
    for folder in roots.iter().flat_map(|root| list(root)) {
        let Some(app) = folder.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let files = list(&folder.path()).flat_map(|container| list(&container.path()));
        let youngest = files.filter_map(|file| age(&file)).chain(age(&folder)).min().unwrap_or_default();
        ages.entry(app).and_modify(|age: &mut Duration| *age = youngest.min(*age)).or_insert(youngest);
    }
    ages
}

/// Blocks. The container may have put links or pipes anywhere below `root`.
pub(crate) fn open_log(root: &Path, container: ContainerId, name: &OsStr) -> io::Result<Option<File>> {
    if Path::new(name).file_name() != Some(name) {
        return Ok(None);
    }
    let descend = || {
        let mut place = open(root, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        for step in layout::container_log_dir(container).iter().chain([name]) {
            place = openat(place, step, flags, Mode::empty())?;
        }
        Ok(File::from(place))
    };
    match descend() {
        Ok(file) => Ok(file.metadata()?.is_file().then_some(file)),
        Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::NXIO | Errno::INVAL) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}
