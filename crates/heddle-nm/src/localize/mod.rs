//! Localization: copies of the files that containers ask for, made once and shared.

mod archive;
mod cache;
mod fetch;
#[cfg(test)]
mod tests;
mod tree;

use std::path::PathBuf;
use std::{fmt, io};

use heddle_conf::ResourceLimits;
use heddle_model::Time;

pub(crate) use cache::{Cache, Lease};

/// One version of a file or folder, and what to make of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) path: String,
    pub(crate) modified: Time,
    pub(crate) packing: Packing,
    pub(crate) visibility: Visibility,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    File,
    Archive,
    /// A jar, kept beside those of its entries that match.
    Pattern(Option<String>),
}

/// Who shares a copy: everyone, one user's apps, or one app's containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Visibility {
    Public,
    Private,
    Application,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("this NodeManager localizes only file: URLs, and the scheme is {0:?}")]
    Scheme(String),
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
    #[error(transparent)]
    Zip(#[from] zip::result::ZipError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.scheme.as_str(), self.authority.as_str()) {
            ("", _) => f.write_str(&self.path),
            (scheme, "") => write!(f, "{scheme}:{}", self.path),
            (scheme, authority) => write!(f, "{scheme}://{authority}{}", self.path),
        }
    }
}
