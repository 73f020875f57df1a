//! The mark in a process's environment, which only the process's own user can read. Everything here blocks.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use prost::Message;

use crate::executor::{Errand, Executor};
use crate::recovery::records::{from_path, to_path};

/// The variable that holds a container's work folder. Its processes inherit it however they detach themselves.
pub(crate) const MARK: &str = "HEDDLE_CONTAINER_DIR";

#[derive(Clone, Debug)]
pub(super) enum Mark {
    /// An environment reads as empty in the middle of an `exec`, so it is read again next time.
    Unread,
    /// It is another user's.
    Hidden,
    Absent,
    Folder(Arc<Path>),
}

#[derive(Message)]
pub(crate) struct ReadMarks {
    #[prost(int32, repeated, tag = 1)]
    pids: Vec<i32>,
}

#[derive(Message)]
pub(crate) struct Marks {
    /// Empty for a process that has none. One that is to be read again is left out.
    #[prost(map = "int32, bytes", tag = 1)]
    folders: HashMap<i32, Vec<u8>>,
}

impl Errand for ReadMarks {
    const NAME: &str = "read-marks";
    /// Everyone who wants a snapshot waits for it.
    const PATIENCE: Duration = Duration::from_secs(2);
    type Answer = Marks;

    fn run(self) -> io::Result<Marks> {
        let folder = |pid| match Mark::read(pid) {
            Mark::Unread => None,
            Mark::Hidden | Mark::Absent => Some((pid, Vec::new())),
            Mark::Folder(folder) => Some((pid, from_path(folder))),
        };
        Ok(Marks { folders: self.pids.into_iter().filter_map(folder).collect() })
    }
}

impl Mark {
    pub(super) fn read(pid: i32) -> Mark {
        let environment = match fs::read(format!("/proc/{pid}/environ")) {
            Ok(environment) => environment,
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Mark::Hidden,
            Err(_) => return Mark::Absent,
        };
        let mut variables = environment.split(|&byte| byte == 0);
        match variables.find_map(|variable| variable.strip_prefix(MARK.as_bytes())?.strip_prefix(b"=")) {
            Some(folder) => Mark::Folder(Path::new(OsStr::from_bytes(folder)).into()),
            None if environment.is_empty() => Mark::Unread,
            None => Mark::Absent,
        }
    }
}

/// The marks of those of the `hidden` processes whose users have run containers here.
pub(super) fn reveal(executor: &Executor, hidden: impl Iterator<Item = i32>) -> Vec<(i32, Mark)> {
    let mut by_user = BTreeMap::<u32, Vec<i32>>::new();
    for (pid, facts) in hidden.filter_map(|pid| Some((pid, fs::metadata(format!("/proc/{pid}")).ok()?))) {
        by_user.entry(facts.uid()).or_default().push(pid);
    }
    let mut marks = Vec::new();
    for (account, pids) in by_user.into_iter().filter_map(|(uid, pids)| Some((executor.known_account(uid)?, pids))) {
        let folders = match executor.run(Some(&account), ReadMarks { pids: pids.clone() }) {
            Ok(Marks { folders }) => folders,
            // A process that cannot be read must not hold up every later snapshot.
            Err(error) if error.kind() == io::ErrorKind::TimedOut => {
                pids.iter().map(|&pid| (pid, Vec::new())).collect()
            }
            Err(_) => continue,
        };
        for (pid, folder) in pids.into_iter().filter_map(|pid| Some((pid, to_path(folders.get(&pid)?)))) {
            // Or one user could have another's container killed, for memory that it does not use.
            let is_own = executor.is_place_of(&account, &folder);
            marks.push((pid, if is_own { Mark::Folder(folder.into()) } else { Mark::Absent }));
        }
    }
    marks
}
