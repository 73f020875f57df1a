//! What a node stores. These messages are the stored format: a field may be added, and none may change its meaning.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use heddle_model::Time;
use heddle_wire::proto;
use prost::Message;

pub(crate) trait Record: Message + Default {
    /// The first part of its key.
    const KIND: &str;

    /// It is dropped some time after this.
    fn until(&self) -> Time {
        Time(i64::MAX)
    }

    /// False for what a late change makes of a record that has been removed.
    fn is_whole(&self) -> bool {
        true
    }
}

/// The RM's last two keys of each kind, the older first. There is one such record, with no name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Keys {
    #[prost(message, repeated, tag = 1)]
    pub(crate) container: Vec<proto::MasterKey>,
    #[prost(message, repeated, tag = 2)]
    pub(crate) node: Vec<proto::MasterKey>,
}

/// Named by its id.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct App {
    #[prost(string, tag = 1)]
    pub(crate) user: String,
    /// The latest for each auxiliary service.
    #[prost(btree_map = "string, bytes", tag = 2)]
    pub(crate) service_data: BTreeMap<String, Bytes>,
    /// The key of each attempt's NM token, by the attempt's number.
    #[prost(btree_map = "int32, message", tag = 3)]
    pub(crate) keys: BTreeMap<i32, proto::MasterKey>,
    /// It is being cleaned up.
    #[prost(bool, tag = 4)]
    pub(crate) is_over: bool,
}

/// An app that the RM has ended, named by its id.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct EndedApp {
    #[prost(int64, tag = 1)]
    pub(crate) at: i64,
    #[prost(int64, tag = 2)]
    pub(crate) until: i64,
}

/// Who may read an app's logs, named by its id. It stays for as long as they do.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Readers {
    #[prost(string, tag = 1)]
    pub(crate) owner: String,
    #[prost(string, tag = 2)]
    pub(crate) viewers: String,
}

/// Named by its id. Once it has ended, it has only its token and its end.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Container {
    /// The identifier of the latest.
    #[prost(bytes = "vec", tag = 1)]
    pub(crate) token: Vec<u8>,
    /// Why it is being stopped.
    #[prost(message, optional, tag = 2)]
    pub(crate) stop: Option<Outcome>,
    #[prost(message, optional, tag = 3)]
    pub(crate) end: Option<Outcome>,
    #[prost(message, optional, tag = 4)]
    pub(crate) current: Option<Version>,
    /// What a rollback would run.
    #[prost(message, optional, tag = 5)]
    pub(crate) previous: Option<Version>,
    #[prost(oneof = "Change", tags = "6, 7, 8")]
    pub(crate) change: Option<Change>,
    /// Files that its AM has added, and that it has yet to get.
    #[prost(message, repeated, tag = 9)]
    pub(crate) wanted: Vec<File>,
    /// `None` before the first launch.
    #[prost(message, optional, tag = 10)]
    pub(crate) site: Option<Site>,
    /// `None` between two runs.
    #[prost(message, optional, tag = 11)]
    pub(crate) run: Option<Run>,
    #[prost(message, required, tag = 12)]
    pub(crate) retries: Retries,
    #[prost(string, repeated, tag = 13)]
    pub(crate) notes: Vec<String>,
    /// When the next run may start.
    #[prost(int64, tag = 14)]
    pub(crate) not_before: i64,
    /// Of the machine, when the start was accepted.
    #[prost(fixed64, optional, tag = 15)]
    pub(crate) boot: Option<u64>,
}

/// A container that has been forgotten and must not start again, named by its id.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Spent {
    #[prost(int64, tag = 1)]
    pub(crate) until: i64,
}

/// A container whose logs are not to be uploaded, named `APP/CONTAINER`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct PassedOver {}

/// Named `OWNER/NUMBER`, where the owner is an app or `shared`.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Cached {
    /// Relative to a local folder.
    #[prost(bytes = "vec", tag = 1)]
    pub(crate) place: Vec<u8>,
    #[prost(message, required, tag = 2)]
    pub(crate) source: Source,
    #[prost(message, required, tag = 3)]
    pub(crate) copy: LocalCopy,
}

/// The JVM for auxiliary services. There is one such record, with no name.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Jvm {
    #[prost(message, required, tag = 1)]
    pub(crate) process: Identity,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Outcome {
    #[prost(sint32, tag = 1)]
    pub(crate) status: i32,
    #[prost(string, tag = 2)]
    pub(crate) diagnostics: String,
}

/// A launch context.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Version {
    #[prost(message, repeated, tag = 1)]
    pub(crate) files: Vec<File>,
    #[prost(btree_map = "string, string", tag = 2)]
    pub(crate) environment: BTreeMap<String, String>,
    #[prost(string, tag = 3)]
    pub(crate) command: String,
    #[prost(bytes = "bytes", tag = 4)]
    pub(crate) credentials: Bytes,
    #[prost(message, optional, tag = 5)]
    pub(crate) retry: Option<RetryPolicy>,
    #[prost(btree_map = "string, bytes", tag = 6)]
    pub(crate) service_data: BTreeMap<String, Bytes>,
    #[prost(message, repeated, tag = 7)]
    pub(crate) acls: Vec<proto::Acl>,
    #[prost(string, tag = 8)]
    pub(crate) counters: String,
}

/// What an AM has asked for, until the process that it replaces has ended.
#[derive(Clone, PartialEq, prost::Oneof)]
pub(crate) enum Change {
    #[prost(message, tag = 6)]
    Upgrade(Box<Upgrade>),
    #[prost(message, tag = 7)]
    Restart(()),
    #[prost(message, tag = 8)]
    RollBack(()),
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Upgrade {
    #[prost(message, required, tag = 1)]
    pub(crate) version: Version,
    #[prost(bool, tag = 2)]
    pub(crate) has_credentials: bool,
    #[prost(bool, tag = 3)]
    pub(crate) commit: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct File {
    #[prost(string, tag = 1)]
    pub(crate) link: String,
    #[prost(message, required, tag = 2)]
    pub(crate) source: Source,
    #[prost(message, optional, tag = 3)]
    pub(crate) copy: Option<LocalCopy>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Source {
    #[prost(string, tag = 1)]
    pub(crate) scheme: String,
    #[prost(string, tag = 2)]
    pub(crate) authority: String,
    #[prost(string, tag = 3)]
    pub(crate) path: String,
    #[prost(int64, tag = 4)]
    pub(crate) modified: i64,
    #[prost(enumeration = "proto::FileKind", required, tag = 5)]
    pub(crate) kind: i32,
    #[prost(string, optional, tag = 6)]
    pub(crate) pattern: Option<String>,
    #[prost(enumeration = "proto::Visibility", required, tag = 7)]
    pub(crate) visibility: i32,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct LocalCopy {
    #[prost(bytes = "vec", tag = 1)]
    pub(crate) path: Vec<u8>,
    #[prost(uint64, tag = 2)]
    pub(crate) bytes: u64,
    #[prost(fixed64, tag = 3)]
    pub(crate) stamp: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct RetryPolicy {
    #[prost(bool, tag = 1)]
    pub(crate) is_for_any_code: bool,
    #[prost(sint32, repeated, tag = 2)]
    pub(crate) codes: Vec<i32>,
    #[prost(uint64, optional, tag = 3)]
    pub(crate) limit: Option<u64>,
    #[prost(uint64, tag = 4)]
    pub(crate) pause_ms: u64,
    #[prost(uint64, optional, tag = 5)]
    pub(crate) window_ms: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(crate) struct Retries {
    #[prost(uint64, tag = 1)]
    pub(crate) total: u64,
    /// Their times.
    #[prost(int64, repeated, tag = 2)]
    pub(crate) recent: Vec<i64>,
}

/// What a container has of the machine.
#[derive(Clone, PartialEq, Message)]
pub(crate) struct Site {
    /// The one with its work folder.
    #[prost(bytes = "vec", tag = 1)]
    pub(crate) local_root: Vec<u8>,
    #[prost(bytes = "vec", tag = 2)]
    pub(crate) log_root: Vec<u8>,
    #[prost(bytes = "vec", repeated, tag = 3)]
    pub(crate) local_roots: Vec<Vec<u8>>,
    #[prost(bytes = "vec", repeated, tag = 4)]
    pub(crate) log_roots: Vec<Vec<u8>>,
    /// What the node has made in the work folder for its files.
    #[prost(bytes = "vec", repeated, tag = 5)]
    pub(crate) links: Vec<Vec<u8>>,
    /// Their minor numbers.
    #[prost(uint32, repeated, tag = 6)]
    pub(crate) gpus: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Run {
    #[prost(message, required, tag = 1)]
    pub(crate) keeper: Identity,
    #[prost(message, required, tag = 2)]
    pub(crate) leader: Identity,
}

/// No two processes have the same.
#[derive(Clone, Copy, PartialEq, Message)]
pub(crate) struct Identity {
    #[prost(fixed64, tag = 1)]
    pub(crate) boot: u64,
    #[prost(int32, tag = 2)]
    pub(crate) pid: i32,
    /// In ticks since that boot.
    #[prost(uint64, tag = 3)]
    pub(crate) started: u64,
}

impl Record for Keys {
    const KIND: &str = "keys";
}

impl Record for App {
    const KIND: &str = "app";

    fn is_whole(&self) -> bool {
        !self.user.is_empty()
    }
}

impl Record for EndedApp {
    const KIND: &str = "ended";

    fn until(&self) -> Time {
        Time(self.until)
    }
}

impl Record for Readers {
    const KIND: &str = "readers";
}

impl Record for Container {
    const KIND: &str = "container";

    fn is_whole(&self) -> bool {
        self.current.is_some() || self.end.is_some()
    }
}

impl Record for Spent {
    const KIND: &str = "spent";

    fn until(&self) -> Time {
        Time(self.until)
    }
}

impl Record for PassedOver {
    const KIND: &str = "passed-over";
}

impl Record for Cached {
    const KIND: &str = "cached";
}

impl Record for Jvm {
    const KIND: &str = "jvm";
}

pub(crate) fn from_path(path: impl AsRef<Path>) -> Vec<u8> {
    path.as_ref().as_os_str().as_bytes().to_vec()
}

pub(crate) fn to_path(bytes: impl AsRef<[u8]>) -> PathBuf {
    OsStr::from_bytes(bytes.as_ref()).into()
}
