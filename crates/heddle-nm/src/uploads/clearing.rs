//! Taking away logs that are safe. It is done as their user, and blocks.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, slice};

use prost::Message;
use rustix::fs::{AtFlags, Mode, OFlags, openat, statat, unlinkat};

use super::folders::{self, SENT};
use crate::executor::Errand;
use crate::janitor::remove_tree;
use crate::log_folder::open_folder;
use crate::recovery::records::to_path;

/// For containers whose logs have all been uploaded.
#[derive(Message)]
pub(crate) struct Clear {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) root: Vec<u8>,
    #[prost(string, tag = 2)]
    pub(super) app: String,
    #[prost(string, repeated, tag = 3)]
    pub(super) containers: Vec<String>,
    /// Whether they stay for now, and are only marked as sent.
    #[prost(bool, tag = 4)]
    pub(super) linger: bool,
}

/// For single logs of one container.
#[derive(Message)]
pub(crate) struct Prune {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) root: Vec<u8>,
    /// Below the root.
    #[prost(bytes = "vec", tag = 2)]
    pub(super) folder: Vec<u8>,
    #[prost(message, repeated, tag = 3)]
    pub(super) logs: Vec<Uploaded>,
    /// Then the folder stays, and so does a log that is open: what a process writes to a deleted file is lost.
    #[prost(bool, tag = 4)]
    pub(super) is_running: bool,
}

#[derive(Message)]
pub(super) struct Uploaded {
    #[prost(bytes = "vec", tag = 1)]
    pub(super) name: Vec<u8>,
    /// It stays if it has grown since.
    #[prost(uint64, tag = 2)]
    pub(super) length: u64,
}

impl Errand for Clear {
    const NAME: &str = "clear-logs";
    const PATIENCE: Duration = Duration::from_secs(600);
    type Answer = ();

    fn run(self) -> io::Result<()> {
        let (root, app) = (to_path(self.root), Path::new(&self.app));
        let folder = open_folder(&root, app)?;
        for id in self.containers.iter().filter(|id| statat(&folder, *id, AtFlags::SYMLINK_NOFOLLOW).is_ok()) {
            if self.linger {
                // If this fails, the worst that follows is a second upload.
                _ = openat(
                    &folder,
                    format!("{id}.{SENT}"),
                    OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
                    Mode::RUSR,
                );
            } else {
                // Out of sight first, so that no reader takes what is left of it for the whole.
                let logs = root.join(app).join(id);
                let aside = logs.with_extension("uploaded");
                remove_tree(if fs::rename(&logs, &aside).is_ok() { &aside } else { &logs });
            }
        }
        Ok(())
    }
}

impl Errand for Prune {
    const NAME: &str = "prune-logs";
    type Answer = ();

    fn run(self) -> io::Result<()> {
        let (root, path) = (to_path(self.root), to_path(self.folder));
        let folder = open_folder(&root, &path)?;
        let open = if self.is_running { folders::open_files(slice::from_ref(&root)) } else { HashSet::new() };
        for Uploaded { name, length } in &self.logs {
            if let Ok(log) = statat(&folder, &name[..], AtFlags::SYMLINK_NOFOLLOW)
                && log.st_size.cast_unsigned() == *length
                && !open.contains(&(log.st_dev, log.st_ino))
            {
                _ = unlinkat(&folder, &name[..], AtFlags::empty());
            }
        }
        if !self.is_running {
            _ = fs::remove_dir(root.join(path));
        }
        Ok(())
    }
}
