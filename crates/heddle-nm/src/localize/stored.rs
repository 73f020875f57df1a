//! Sources and copies as the store has them.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use heddle_model::Time;
use heddle_wire::proto::{self, FileKind};

use super::fetch::Stored;
use super::{Packing, Source, Visibility};
use crate::process::boot;
use crate::recovery::records::{self, LocalCopy};

/// Blocks. Tells a folder from a later one with its name. It also changes with each boot, since copies are never
/// synced, and a crash of the machine can leave one empty.
pub(super) fn stamp(folder: &Path) -> Option<u64> {
    let facts = fs::symlink_metadata(folder).ok()?;
    let born = facts.created().ok().and_then(|born| born.duration_since(SystemTime::UNIX_EPOCH).ok());
    Some(boot()? ^ facts.ino().rotate_left(32) ^ born.unwrap_or_default().as_nanos() as u64)
}

impl Stored {
    /// Blocks. `None` unless it is still there.
    pub(super) fn find(copy: &LocalCopy) -> Option<Stored> {
        let path = records::to_path(&copy.path);
        let folder = path.parent()?.to_owned();
        (stamp(&folder)? == copy.stamp).then_some(Stored { folder, path, bytes: copy.bytes, stamp: copy.stamp })
    }

    /// Of another user's copy, the node can see only the folder.
    pub(super) async fn is_there(&self) -> bool {
        match tokio::fs::try_exists(&self.path).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                tokio::fs::symlink_metadata(&self.folder).await.is_ok()
            }
            found => found.unwrap_or(false),
        }
    }

    pub(super) fn to_record(&self) -> LocalCopy {
        LocalCopy { path: records::from_path(&self.path), bytes: self.bytes, stamp: self.stamp }
    }

    /// Its folder's.
    pub(super) fn number(&self) -> u64 {
        self.folder.file_name().and_then(|name| name.to_str()?.parse().ok()).unwrap_or(0)
    }
}

impl From<&Source> for records::Source {
    fn from(source: &Source) -> records::Source {
        let Source { scheme, authority, path, modified, packing, visibility } = source.clone();
        let (kind, pattern) = match packing {
            Packing::File => (FileKind::File, None),
            Packing::Archive => (FileKind::Archive, None),
            Packing::Pattern(pattern) => (FileKind::Pattern, pattern),
        };
        let visibility = match visibility {
            Visibility::Public => proto::Visibility::Public,
            Visibility::Private => proto::Visibility::Private,
            Visibility::Application => proto::Visibility::Application,
        };
        let (modified, kind, visibility) = (modified.0, kind.into(), visibility.into());
        records::Source { scheme, authority, path, modified, kind, pattern, visibility }
    }
}

impl From<&records::Source> for Source {
    fn from(source: &records::Source) -> Source {
        Source {
            scheme: source.scheme.clone(),
            authority: source.authority.clone(),
            path: source.path.clone(),
            modified: Time(source.modified),
            packing: Packing::new(source.kind(), &source.pattern),
            visibility: source.visibility().into(),
        }
    }
}

impl Packing {
    pub(crate) fn new(kind: FileKind, pattern: &Option<String>) -> Packing {
        match kind {
            FileKind::File => Packing::File,
            FileKind::Archive => Packing::Archive,
            FileKind::Pattern => Packing::Pattern(pattern.clone()),
        }
    }
}

impl From<proto::Visibility> for Visibility {
    fn from(visibility: proto::Visibility) -> Visibility {
        match visibility {
            proto::Visibility::Public => Visibility::Public,
            proto::Visibility::Private => Visibility::Private,
            proto::Visibility::Application => Visibility::Application,
        }
    }
}
