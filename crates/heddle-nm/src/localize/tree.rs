//! Writes a tree of files whose names and contents come from a stranger.
//!
//! Everything is created directly inside a folder that this writer made itself, and nothing that exists is opened. So
//! no order of entries, links included, leads a write out of the root.

use std::collections::HashSet;
use std::fs::{self, DirBuilder, File, OpenOptions, Permissions};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use heddle_conf::ResourceLimits;
use tokio_util::sync::CancellationToken;

use super::FetchError;

/// How much is copied between two looks at the limit and at cancellation.
const CHUNK_BYTES: u64 = 8 << 20;
/// What an entry is taken to cost on disk at the least, so that a bound on bytes also bounds files.
pub(super) const BLOCK_BYTES: u64 = 4096;

pub(super) struct Tree<'a> {
    root: PathBuf,
    public: bool,
    pub(super) limits: ResourceLimits,
    cancel: &'a CancellationToken,
    folders: HashSet<PathBuf>,
    bytes: u64,
    entries: u64,
}

impl<'a> Tree<'a> {
    /// Makes the folder `root`, which must not exist.
    pub(super) fn create(
        root: PathBuf,
        public: bool,
        limits: ResourceLimits,
        cancel: &'a CancellationToken,
    ) -> io::Result<Tree<'a>> {
        let folders = HashSet::from([PathBuf::new()]);
        let tree = Tree { root, public, limits, cancel, folders, bytes: 0, entries: 0 };
        tree.make_folder(&tree.root)?;
        Ok(tree)
    }

    pub(super) fn disk_bytes(&self) -> u64 {
        self.bytes + self.entries * BLOCK_BYTES
    }

    pub(super) fn add_folder(&mut self, name: &Path) -> Result<(), FetchError> {
        self.count_entry()?;
        let name = inside(name)?;
        self.make_parents(&name)?;
        self.make_once(&name)
    }

    pub(super) fn add_file(
        &mut self,
        name: &Path,
        mut content: impl Read,
        modified: Option<SystemTime>,
    ) -> Result<(), FetchError> {
        let path = self.vacate(name)?;
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&path)?;
        let mut writer = BufWriter::with_capacity(64 << 10, &file);
        loop {
            let allowed = CHUNK_BYTES.min((self.limits.max_bytes - self.bytes).saturating_add(1));
            let copied = io::copy(&mut content.by_ref().take(allowed), &mut writer)?;
            self.bytes += copied;
            if self.bytes > self.limits.max_bytes {
                return Err(FetchError::TooLarge(self.limits.max_bytes >> 20));
            }
            if copied < allowed {
                break;
            }
            self.check_cancelled()?;
        }
        writer.flush()?;
        drop(writer);
        if let Some(time) = modified {
            file.set_modified(time)?;
        }
        // Until then no other user can open it, and so none can hold up the lock.
        let file = close_everywhere(file, &path)?;
        Ok(file.set_permissions(Permissions::from_mode(if self.public { 0o555 } else { 0o500 }))?)
    }

    /// The target may be anywhere, as a Python environment's interpreter is: nothing is written through a link.
    pub(super) fn add_symlink(&mut self, name: &Path, target: &Path) -> Result<(), FetchError> {
        Ok(symlink(target, self.vacate(name)?)?)
    }

    pub(super) fn add_hard_link(&mut self, name: &Path, original: &Path) -> Result<(), FetchError> {
        let original = inside(original)?;
        if !original.parent().is_some_and(|parent| self.folders.contains(parent)) {
            return Err(FetchError::Escapes(original));
        }
        // tar stores a file that it was given twice as a link to itself.
        if original == inside(name)? {
            return self.count_entry();
        }
        let path = self.vacate(name)?;
        Ok(fs::hard_link(self.root.join(original), path)?)
    }

    /// Counts against the limit. An entry that is passed over counts too, since it took time to read.
    pub(super) fn count_entry(&mut self) -> Result<(), FetchError> {
        self.entries += 1;
        if self.entries > self.limits.max_entries {
            return Err(FetchError::TooManyEntries(self.limits.max_entries));
        }
        self.check_cancelled()
    }

    fn check_cancelled(&self) -> Result<(), FetchError> {
        if self.cancel.is_cancelled() { Err(FetchError::Cancelled) } else { Ok(()) }
    }

    /// Readies the place for a file or a link. Of two entries with one name, the later wins.
    fn vacate(&mut self, name: &Path) -> Result<PathBuf, FetchError> {
        self.count_entry()?;
        let name = inside(name)?;
        self.make_parents(&name)?;
        let path = self.root.join(name);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(error.into()),
            _ => Ok(path),
        }
    }

    fn make_parents(&mut self, name: &Path) -> Result<(), FetchError> {
        let missing: Vec<&Path> = name.ancestors().skip(1).take_while(|path| !self.folders.contains(*path)).collect();
        for parent in missing.into_iter().rev() {
            self.count_entry()?;
            self.make_once(parent)?;
        }
        Ok(())
    }

    fn make_once(&mut self, name: &Path) -> Result<(), FetchError> {
        if !self.folders.contains(name) {
            self.make_folder(&self.root.join(name)).map_err(|error| match error.kind() {
                ErrorKind::AlreadyExists => FetchError::NotAFolder(name.to_owned()),
                _ => error.into(),
            })?;
            self.folders.insert(name.to_owned());
        }
        Ok(())
    }

    fn make_folder(&self, path: &Path) -> io::Result<()> {
        DirBuilder::new().mode(0o700).create(path)?;
        // Every user must get in, whatever the node's umask.
        if self.public { fs::set_permissions(path, Permissions::from_mode(0o755)) } else { Ok(()) }
    }
}

/// The name as a plain relative path. A leading slash is dropped, as tar drops it.
pub(super) fn inside(name: &Path) -> Result<PathBuf, FetchError> {
    if name.components().any(|part| part == Component::ParentDir) {
        return Err(FetchError::Escapes(name.to_owned()));
    }
    Ok(name.components().filter(|part| matches!(part, Component::Normal(_))).collect())
}

/// Closes a written file, and waits until no process has it open for writing. Gives it back, open for reading.
///
/// A child that another thread is starting holds a copy of every descriptor until its `exec`, and running the file
/// meanwhile fails with ETXTBSY. A lock lasts as long as any copy, so getting a second one shows that all are closed.
fn close_everywhere(file: File, path: &Path) -> io::Result<File> {
    file.lock()?;
    drop(file);
    let reader = File::open(path)?;
    reader.lock_shared()?;
    Ok(reader)
}
