//! Reads logs into one upload. Of a log that an earlier upload took, it takes only what has been written since.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt::Display;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_logs::LogWriter;
use heddle_model::ContainerId;
use parking_lot::Mutex;
use rustix::io::Errno;
use tokio::sync::mpsc;

use super::clearing::{Prune, Uploaded};
use super::folders::{self, FileKey};
use super::selection::{Selection, Stage};
use crate::executor::Executor;
use crate::layout;
use crate::logs::open_log;
use crate::recovery::records::from_path;

const MOST_FILES: usize = 10_000;
const READ_BYTES: u64 = 256 << 10;
const SEND_BYTES: usize = 1 << 20;
const CHECKED_BYTES: u64 = 1024;

/// How much of each log has been uploaded.
#[derive(Default)]
pub(super) struct Marks(HashMap<FileKey, Mark>);

#[derive(Clone, Copy, PartialEq)]
struct Mark {
    length: u64,
    /// These two tell the log from one that has since taken its inode, or has been emptied and written again.
    born: Option<SystemTime>,
    checksum: u32,
}

/// The logs that an upload looks at.
pub(super) struct Batch {
    pub(super) executor: Executor,
    pub(super) roots: Arc<[PathBuf]>,
    pub(super) containers: Vec<(ContainerId, Stage)>,
    pub(super) selection: Arc<Selection>,
    pub(super) marks: Arc<Marks>,
    /// The logs that gave out in the middle of an earlier try, and why.
    pub(super) broken: Arc<Mutex<HashMap<PathBuf, String>>>,
}

#[derive(Default)]
pub(super) struct Packed {
    /// As they will be once the upload is safe.
    pub(super) marks: Marks,
    /// The first thing that could not be read, and that must not hold up the rest.
    pub(super) left_out: Option<String>,
}

impl Batch {
    /// Blocks. Sends the file in pieces, or nothing at all if no log has anything new.
    pub(super) fn pack(
        &self,
        mut writer: LogWriter,
        out: &mpsc::Sender<Vec<u8>>,
        mut packed: Packed,
    ) -> io::Result<Packed> {
        let send = |bytes| out.blocking_send(bytes).map_err(|_| io::Error::from(ErrorKind::BrokenPipe));
        for (root, &(id, stage)) in self.folders() {
            let folder = layout::container_log_dir(id);
            let listed = folders::list(root, &folder, MOST_FILES + 1).map_err(Into::into);
            let Some((_, names)) = packed.unless_unreadable(&root.join(&folder), listed)? else { continue };
            if names.len() > MOST_FILES {
                packed.leave_out(&root.join(&folder), format_args!("it has over {MOST_FILES} files"));
            }
            for name in names.iter().take(MOST_FILES) {
                let (path, text) = (root.join(&folder).join(name), name.to_string_lossy());
                let opened = open_log(&self.executor, root, id, name);
                let is_wanted = self.selection.takes(&text, stage);
                let file = if is_wanted { packed.unless_unreadable(&path, opened)? } else { opened.ok().flatten() };
                let Some(file) = file else { continue };
                let facts = file.metadata()?;
                let old = self.marks.of(&file, &facts);
                packed.marks.0.extend(old.map(|mark| (folders::key(&facts), mark)));
                if !is_wanted || old.is_some_and(|mark| mark.length == facts.len()) {
                    continue;
                } else if let Some(why) = self.broken.lock().get(&path) {
                    packed.leave_out(&path, why);
                    continue;
                }
                // Marked first: if it is emptied while it is read, the next upload then takes all of it.
                let mark = Mark::new(&file, &facts, facts.len()).map_err(|error| self.gave_out(&path, error))?;
                packed.marks.0.insert(folders::key(&facts), mark);
                let start = old.map_or(0, |mark| mark.length);
                writer.begin(id, &text, mark.length - start)?;
                for place in (start..mark.length).step_by(READ_BYTES as usize) {
                    let bytes = read(&file, place, READ_BYTES.min(mark.length - place));
                    writer.append(&bytes.map_err(|error| self.gave_out(&path, error))?)?;
                    writer.take(SEND_BYTES).map(send).transpose()?;
                    if out.is_closed() {
                        return Err(ErrorKind::BrokenPipe.into());
                    }
                }
            }
        }
        if !writer.is_empty() {
            send(writer.finish()?)?;
        }
        Ok(packed)
    }

    /// Blocks. Deletes the logs that are wholly uploaded. Those of a running container must also be closed, and
    /// untouched for `quiet`: what a process writes to a deleted file is lost.
    pub(super) fn delete_uploaded(&self, quiet: Duration) {
        for (root, &(id, stage)) in self.folders() {
            let (path, is_running) = (layout::container_log_dir(id), stage == Stage::Running);
            let Ok(Some((_, names))) = folders::list(root, &path, MOST_FILES) else { continue };
            let if_safe = |name: &OsString| {
                let file = open_log(&self.executor, root, id, name).ok()??;
                let facts = file.metadata().ok().filter(|facts| !is_running || is_idle(facts, quiet))?;
                let mark = self.marks.of(&file, &facts).filter(|mark| mark.length == facts.len())?;
                Some(Uploaded { name: from_path(name), length: mark.length })
            };
            let logs = Vec::from_iter(names.iter().filter_map(if_safe));
            if !is_running || !logs.is_empty() {
                let prune = Prune { root: from_path(root), folder: from_path(&path), logs, is_running };
                _ = self.executor.run_as_owner_of(&root.join(path), prune);
            }
        }
    }

    fn folders(&self) -> impl Iterator<Item = (&PathBuf, &(ContainerId, Stage))> {
        self.containers.iter().flat_map(|container| self.roots.iter().map(move |root| (root, container)))
    }

    /// The log's length has been written by now, so this try is spoilt.
    fn gave_out(&self, path: &Path, error: io::Error) -> io::Error {
        if error.kind() == ErrorKind::UnexpectedEof {
            return io::Error::other(format!("{} shrank while it was read", path.display()));
        } else if is_lasting(&error) {
            self.broken.lock().insert(path.to_owned(), error.to_string());
        }
        io::Error::other(unreadable(path, error))
    }
}

impl Packed {
    pub(super) fn unless_unreadable<T>(&mut self, path: &Path, found: io::Result<Option<T>>) -> io::Result<Option<T>> {
        match found {
            Err(error) if is_lasting(&error) => {
                self.leave_out(path, error);
                Ok(None)
            }
            found => found.map_err(|error| io::Error::other(unreadable(path, error))),
        }
    }

    fn leave_out(&mut self, path: &Path, why: impl Display) {
        self.left_out.get_or_insert_with(|| unreadable(path, why));
    }
}

impl Marks {
    fn of(&self, file: &File, facts: &Metadata) -> Option<Mark> {
        let mark = *self.0.get(&folders::key(facts)).filter(|mark| mark.length <= facts.len())?;
        Mark::new(file, facts, mark.length).ok().filter(|now| *now == mark)
    }
}

impl Mark {
    fn new(file: &File, facts: &Metadata, length: u64) -> io::Result<Mark> {
        let checked = length.min(CHECKED_BYTES);
        let checksum = crc32fast::hash(&read(file, length - checked, checked)?);
        Ok(Mark { length, born: facts.created().ok(), checksum })
    }
}

fn read(file: &File, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; length as usize];
    file.read_exact_at(&mut bytes, start).map(|()| bytes)
}

fn is_idle(facts: &Metadata, quiet: Duration) -> bool {
    facts.modified().ok().and_then(|time| time.elapsed().ok()).is_some_and(|age| age >= quiet)
}

/// A file that its container has locked away, or a broken disk. Other errors, such as a want of descriptors, pass.
fn is_lasting(error: &io::Error) -> bool {
    let lasting = [Errno::ACCESS, Errno::PERM, Errno::IO, Errno::UCLEAN, Errno::BADMSG, Errno::STALE, Errno::NOTCONN];
    Errno::from_io_error(error).is_some_and(|errno| lasting.contains(&errno))
}

fn unreadable(path: &Path, why: impl Display) -> String {
    format!("cannot read {path:?}: {why}")
}
