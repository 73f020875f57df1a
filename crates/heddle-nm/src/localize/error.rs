//! Why a resource could not be localized. Each message follows "Failed to localize SOURCE: ".

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use heddle_conf::ResourceLimits;

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("{}", .0.cause)]
    BadLocation(heddle_files::Error),
    #[error("cannot read {0}")]
    Source(heddle_files::Error),
    #[error("{0} changed on src filesystem during the download")]
    ChangedMeanwhile(String),
    #[error("the disk of {folder:?} is too full. No space left for {length} bytes: {free} are free")]
    NoRoom { folder: PathBuf, length: u64, free: u64 },
    #[error("the disk of {0:?} is full: {1}")]
    DiskFull(PathBuf, io::Error),
    #[error("the path must be absolute and end in a name")]
    NoName,
    #[error("it changed on src filesystem: its time was given as {expected} ms, and is {found} ms")]
    Changed { expected: i64, found: i64 },
    #[error("it is not publicly accessible: anyone must be able to read a PUBLIC resource and to search its parents")]
    NotPublic,
    #[error("{0:?} is neither a file nor a folder")]
    Special(PathBuf),
    #[error("cannot read {0:?}: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("it contains the node's own folder {0:?}, so its copy would never end")]
    HoldsItsCopy(PathBuf),
    #[error("the entry {0:?} leads outside the archive's folder")]
    Escapes(PathBuf),
    #[error("{0:?} is a link or a file, and the archive uses it as a folder")]
    NotAFolder(PathBuf),
    #[error("it holds more than {0} MiB ({key})", key = ResourceLimits::SIZE_KEY)]
    TooLarge(u64),
    #[error("it holds more than {0} entries ({key})", key = ResourceLimits::ENTRIES_KEY)]
    TooManyEntries(u64),
    #[error("its pattern is not understood: {0}")]
    Pattern(#[from] regex::Error),
    #[error("no folder of yarn.nodemanager.local-dirs is usable")]
    NoDisk,
    #[error("the container was stopped")]
    Cancelled,
    /// One of the others, as an errand has worded it.
    #[error("{why}")]
    Relayed { why: String, lacks_room: bool },
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    #[error(transparent)]
    Io(io::Error),
}

impl FetchError {
    /// Whether another disk might do.
    pub(super) fn lacks_room(&self) -> bool {
        matches!(
            self,
            FetchError::NoRoom { .. } | FetchError::DiskFull(..) | FetchError::Relayed { lacks_room: true, .. }
        )
    }

    /// Names the disk, if this is a write to `folder` that found no room.
    pub(super) fn or_full_disk(self, folder: &Path) -> FetchError {
        match self {
            FetchError::Io(error)
                if matches!(
                    error.kind(),
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
                ) =>
            {
                FetchError::DiskFull(folder.to_owned(), error)
            }
            other => other,
        }
    }
}

impl From<io::Error> for FetchError {
    /// A download's failure comes through a reader, inside an I/O error.
    fn from(error: io::Error) -> FetchError {
        error.downcast().unwrap_or_else(FetchError::Io)
    }
}
