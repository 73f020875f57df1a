//! Brings one resource from its source into a folder of the cache.

use std::fs::{self, File};
use std::io::Seek;
use std::path::{Path, PathBuf};

use heddle_conf::ResourceLimits;
use heddle_files::{Files, Location, Scheme};
use heddle_model::Time;
use regex::Regex;
use tokio_util::sync::CancellationToken;

use super::archive::{Format, unpack};
use super::stored::stamp;
use super::tree::{BLOCK_BYTES, Tree};
use super::{FetchError, Packing, Source, Visibility, local, remote};
use crate::janitor::remove_tree;

/// All that a fetch depends on, but for the file systems. It knows nothing of the node or the cache.
pub(super) struct Fetch {
    pub(super) source: Source,
    /// The source's path, with what it leaves out filled in.
    pub(super) location: Location,
    /// It must not exist yet.
    pub(super) folder: PathBuf,
    pub(super) limits: ResourceLimits,
}

#[derive(Clone, Debug)]
pub(super) struct Stored {
    /// The numbered folder that holds nothing but this resource.
    pub(super) folder: PathBuf,
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    /// The folder's.
    pub(super) stamp: u64,
}

impl Fetch {
    /// Blocks, on a thread that belongs to a runtime. The folder appears whole or not at all.
    pub(super) fn run(&self, files: &Files, cancel: &CancellationToken) -> Result<Stored, FetchError> {
        if self.location.name().is_empty() || !self.source.path.starts_with('/') {
            return Err(FetchError::NoName);
        }
        let staging = self.staging();
        let fill = || {
            fs::create_dir_all(self.parent())?;
            let mut tree = Tree::create(staging.clone(), self.is_public(), self.limits, cancel)?;
            match self.location.scheme() {
                Scheme::File => local::copy(self, &mut tree)?,
                _ => remote::copy(self, files, cancel, &mut tree)?,
            }
            fs::rename(&staging, &self.folder)?;
            Ok(tree.disk_bytes())
        };
        let bytes = fill().map_err(|error: FetchError| {
            remove_tree(&staging);
            error.or_full_disk(self.parent())
        })?;
        Ok(self.stored(bytes))
    }

    /// Blocks. Once it is whole.
    pub(super) fn stored(&self, bytes: u64) -> Stored {
        let stamp = stamp(&self.folder).unwrap_or(0);
        Stored { path: self.folder.join(self.name()), folder: self.folder.clone(), bytes, stamp }
    }

    pub(super) fn most_disk_bytes(&self) -> u64 {
        self.limits.max_bytes + self.limits.max_entries * BLOCK_BYTES
    }

    pub(super) fn name(&self) -> &Path {
        Path::new(self.location.name())
    }

    /// Where the folder is until it is whole.
    pub(super) fn staging(&self) -> PathBuf {
        self.folder.with_extension("tmp")
    }

    pub(super) fn is_public(&self) -> bool {
        self.source.visibility == Visibility::Public
    }

    /// `None` where the file is kept as it is.
    pub(super) fn format(&self) -> Option<Format> {
        Format::of(self.name()).filter(|_| self.source.packing != Packing::File)
    }

    pub(super) fn check_time(&self, found: Time) -> Result<(), FetchError> {
        let expected = self.source.modified;
        if found == expected { Ok(()) } else { Err(FetchError::Changed { expected: expected.0, found: found.0 }) }
    }

    /// For the source, and for all that it holds if it is a folder.
    pub(super) fn check_public(&self, is_folder: bool, mode: u32) -> Result<(), FetchError> {
        let needed = if is_folder { 0o005 } else { 0o004 };
        if self.is_public() && mode & needed != needed { Err(FetchError::NotPublic) } else { Ok(()) }
    }

    /// Refuses a file that is sure not to fit, before it fills the disk under everyone else.
    pub(super) fn check_room(&self, length: u64) -> Result<(), FetchError> {
        // A tar file is longer than what it holds.
        if length > self.limits.max_bytes && self.format().is_none() {
            return Err(FetchError::TooLarge(self.limits.max_bytes >> 20));
        }
        let disk = rustix::fs::statvfs(self.parent()).map_err(std::io::Error::from)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        match length > free && disk.f_blocks > 0 {
            true => Err(FetchError::NoRoom { folder: self.parent().to_owned(), length, free }),
            false => Ok(()),
        }
    }

    pub(super) fn unpack(&self, mut file: &File, format: Format, tree: &mut Tree) -> Result<(), FetchError> {
        let name = self.name();
        let (Packing::Pattern(pattern), Format::Jar) = (&self.source.packing, format) else {
            return unpack(file, format, None, tree, name);
        };
        let wanted = Regex::new(&format!("^(?:{})$", pattern.as_deref().unwrap_or(".*")))?;
        unpack(file, format, Some(&wanted), tree, name)?;
        file.rewind()?;
        tree.add_file(&name.join(name), file, None)
    }

    fn parent(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }
}
