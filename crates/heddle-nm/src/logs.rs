//! Opens containers' logs safely, on the node or where they have been uploaded.

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_logs::{StoredFolder, StoredLog};
use heddle_model::{AppId, ContainerId, NodeId, Time};
use prost::Message;
use rustix::fs::{Mode, OFlags, fstat, openat};
use rustix::io::Errno;

use crate::executor::{Executor, Line, is_owners};
use crate::log_folder::open_folder;
use crate::node::Node;
use crate::recovery::records::{from_path, to_path};
use crate::{blocking, layout};

pub(crate) const ERRAND: &str = "open-log";
const ERRAND_PATIENCE: Duration = Duration::from_secs(10);

/// Reads the logs of one node's containers, running or finished.
#[derive(Clone)]
pub struct ContainerLogs(pub(crate) Arc<Node>);

pub struct ContainerLog {
    pub content: LogContent,
    pub length: u64,
    pub modified: SystemTime,
    /// Whether the log may still grow.
    pub is_running: bool,
}

pub enum LogContent {
    Local(File),
    Uploaded(StoredLog),
}

#[derive(Message)]
struct OpenRequest {
    #[prost(bytes = "vec", tag = 1)]
    root: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    path: Vec<u8>,
}

impl ContainerLogs {
    pub fn node(&self) -> &NodeId {
        &self.0.id
    }

    /// `None` unless `name` is a plain file directly in the container's log folder. No link is followed.
    pub async fn open(&self, container: ContainerId, name: &str) -> io::Result<Option<ContainerLog>> {
        // Asked first, so that a log said to be complete was measured after its end.
        let is_running = self.0.ledger.lock().is_running(container);
        let (disks, executor, name) = (self.0.disks.clone(), self.0.executor.clone(), name.to_owned());
        blocking(move || {
            let mut found = disks
                .logs
                .all
                .iter()
                .filter_map(|root| open_log(&executor, root, container, name.as_ref()).transpose());
            // A broken disk is worth reporting only if no other has the log.
            let Some(first) = found.next() else { return Ok(None) };
            let file = first.or_else(|error| found.find_map(Result::ok).ok_or(error))?;
            let metadata = file.metadata()?;
            Ok(Some(ContainerLog {
                content: LogContent::Local(file),
                length: metadata.len(),
                modified: metadata.modified()?,
                is_running,
            }))
        })
        .await
    }

    /// What this host has uploaded of the container's logs. `owner` is whose they are thought to be.
    ///
    /// A node cannot tell whose an app was once it has left. So where ACLs are on, it gives nothing of such an app.
    pub async fn uploaded(&self, container: ContainerId, owner: Option<&str>) -> io::Result<Option<StoredFolder>> {
        let (Some(uploads), app) = (&self.0.uploads, container.app()) else { return Ok(None) };
        let found = match uploads.live(app) {
            Some((user, true)) => uploads.archive.app_of(&user, app).await?,
            None if !uploads.hides_uploads => uploads.archive.search(app, owner).await?,
            Some((_, false)) | None => None,
        };
        let Some(own) = found.and_then(|found| found.of_host(&self.0.id.host)) else { return Ok(None) };
        own.container(container).await
    }

    /// As [`open`](Self::open), among those.
    pub async fn open_uploaded(&self, container: ContainerId, name: &str) -> io::Result<Option<ContainerLog>> {
        let is_running = self.0.ledger.lock().is_running(container);
        let log = self.uploaded(container, None).await?.and_then(|mut folder| folder.logs.remove(name));
        Ok(log.map(|log| {
            let modified = SystemTime::UNIX_EPOCH + log.modified.since(Time(0));
            ContainerLog { length: log.length, modified, is_running, content: LogContent::Uploaded(log) }
        }))
    }

    /// Whether the node uploads logs.
    pub fn aggregates(&self) -> bool {
        self.0.uploads.is_some()
    }

    /// Whether the app is live here and uploads as it runs, so that some logs may be gone and others not.
    pub fn rolls(&self, app: AppId) -> bool {
        self.0.uploads.as_ref().and_then(|uploads| uploads.live(app)).is_some_and(|(_, rolls)| rolls)
    }
}

/// Blocks. The container may have put links or pipes anywhere below `root`.
pub(crate) fn open_log(
    executor: &Executor,
    root: &Path,
    container: ContainerId,
    name: &OsStr,
) -> io::Result<Option<File>> {
    if Path::new(name).file_name() != Some(name) {
        return Ok(None);
    }
    let path = layout::container_log_dir(container).join(name);
    let denial = match open_below(root, &path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => error,
        other => return other,
    };
    // A log that is closed to the node's group is opened by its user.
    let Some(owner) = executor.owner_of(&root.join(&path))? else { return Err(denial) };
    let runner = executor.dispatch(Some(&owner), ERRAND, &[])?;
    let asked = runner.send(&OpenRequest { root: from_path(root), path: from_path(path) });
    let is_log = |file: &File| file.metadata().is_ok_and(|facts| facts.is_file() && facts.uid() == owner.uid);
    let opened = asked.and_then(|()| runner.line.receive_file(ERRAND_PATIENCE));
    opened.ok().flatten().filter(is_log).map(Some).ok_or(denial)
}

/// The errand's side.
pub(crate) fn serve(line: &Line) -> io::Result<()> {
    let OpenRequest { root, path } = line.request()?;
    line.send_file(open_below(&to_path(root), &to_path(path))?.as_ref())
}

/// `None` unless it is a plain file of the user whose app's folder `path` starts with.
fn open_below(root: &Path, path: &Path) -> io::Result<Option<File>> {
    let descend = || {
        let mut steps = path.iter();
        let app_folder = open_folder(root, steps.next().unwrap_or_default().as_ref())?;
        let owner = fstat(&app_folder)?.st_uid;
        let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok((File::from(steps.try_fold(app_folder, |place, step| openat(place, step, flags, Mode::empty()))?), owner))
    };
    match descend() {
        Ok((file, owner)) => file.metadata().map(|facts| (facts.is_file() && is_owners(&facts, owner)).then_some(file)),
        Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR | Errno::NAMETOOLONG | Errno::NXIO | Errno::INVAL) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}
