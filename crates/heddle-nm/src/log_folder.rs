//! Lists one container's logs.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use heddle_model::ContainerId;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, open, openat, statat};
use rustix::io::Errno;

use crate::{ContainerLogs, blocking, layout};

/// A container can make any number of files.
const ENTRIES_READ: usize = 1000;

pub struct LogFolder {
    /// By name.
    pub files: Vec<LogFile>,
    /// Whether some entries were left unread.
    pub is_cut: bool,
    pub is_running: bool,
}

pub struct LogFile {
    pub name: String,
    pub length: u64,
    pub modified: SystemTime,
}

impl ContainerLogs {
    /// The files that [`open`](Self::open) gives. `None` if the container neither runs here nor has a log folder.
    pub async fn folder(&self, container: ContainerId) -> io::Result<Option<LogFolder>> {
        let (is_running, disks) = (self.0.ledger.lock().is_running(container), self.0.disks.clone());
        blocking(move || {
            let (mut files, mut is_cut) = (BTreeMap::new(), false);
            let (mut exists, mut fault) = (is_running, None);
            for root in &disks.logs.all {
                match read(root, container, &mut files) {
                    Ok(has_more) => (exists, is_cut) = (true, is_cut || has_more),
                    Err(Errno::NOENT | Errno::LOOP | Errno::NOTDIR) => {}
                    Err(errno) => fault = Some(errno),
                }
            }
            let files = files.into_values().collect();
            // A broken disk is worth reporting only if no other has the folder.
            fault
                .filter(|_| !exists)
                .map_or(Ok(exists.then_some(LogFolder { files, is_cut, is_running })), |errno| Err(errno.into()))
        })
        .await
    }

    /// How long logs stay after their app has ended.
    pub fn retention(&self) -> Duration {
        self.0.retention.period()
    }
}

/// Blocks, and follows no link. Returns whether the folder has more entries than were read.
fn read(root: &Path, container: ContainerId, files: &mut BTreeMap<String, LogFile>) -> Result<bool, Errno> {
    let (path, mut found) = (layout::container_log_dir(container), Vec::new());
    let folder = open_folder(root, &path)?;
    let mut entries = Dir::read_from(&folder)?.map_while(Result::ok);
    for entry in entries.by_ref().take(ENTRIES_READ) {
        if let Ok(name) = entry.file_name().to_str()
            && let Ok(stat) = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW)
            && FileType::from_raw_mode(stat.st_mode).is_file()
        {
            let modified = UNIX_EPOCH + Duration::from_secs(stat.st_mtime.try_into().unwrap_or(0));
            found.push(LogFile { name: name.to_owned(), length: stat.st_size.cast_unsigned(), modified });
        }
    }
    // A folder that has been uploaded is renamed before it is emptied. So if it is still here, all of it was seen.
    open_folder(root, &path)?;
    found.into_iter().for_each(|file| _ = files.entry(file.name.clone()).or_insert(file));
    Ok(entries.next().is_some())
}

/// Blocks, and follows no link below `root`.
pub(crate) fn open_folder(root: &Path, path: &Path) -> Result<OwnedFd, Errno> {
    let flags = OFlags::DIRECTORY | OFlags::CLOEXEC;
    let descend = |folder, step| openat(folder, step, flags | OFlags::NOFOLLOW, Mode::empty());
    path.iter().try_fold(open(root, flags, Mode::empty())?, descend)
}
