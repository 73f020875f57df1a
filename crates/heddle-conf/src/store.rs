//! Where the RM keeps what must outlive it.

use std::path::{Path, PathBuf};

use crate::address::{Addresses, RM_ADMIN};
use crate::ha::{self, ElectionSettings};
use crate::problem::{ConfError, Loaded, Source, quoted};
use crate::properties::first_variable;
use crate::reader::{Reader, SITE_FILES};
use crate::xml::local_path;
use crate::zookeeper::{self, ZkGrant, ZkSettings};

const ENABLED: &str = "yarn.resourcemanager.recovery.enabled";
const CLASS: &str = "yarn.resourcemanager.store.class";
const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.recovery.";
const FILE_URI: &str = "yarn.resourcemanager.fs.state-store.uri";
const LEVELDB_PATH: &str = "yarn.resourcemanager.leveldb-state-store.path";
const JAVA_INT_MAX: usize = i32::MAX as usize;
/// A container id has 24 bits for the epoch, and the top one is its sign.
const LAST_EPOCH: u64 = (1 << 23) - 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StoreSettings {
    pub kind: StoreKind,
    pub epochs: Epochs,
    /// Whether a recovered app keeps its attempt and its containers.
    pub work_preserving: bool,
    /// How many ended apps the store keeps. The RM's own limit, if it is lower, comes first.
    pub max_completed_apps: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StoreKind {
    Embedded { folder: PathBuf, source: Source },
    ZooKeeper(Box<ZkStoreSettings>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZkStoreSettings {
    pub zookeeper: ZkSettings,
    /// Without a `/` at its end.
    pub parent_path: String,
    pub root_acl: RootAcl,
    /// How many of the last digits of an app's id go in a znode of their own, from 0 to 4.
    pub split_index: usize,
    /// The same for delegation tokens.
    pub token_split_index: usize,
    pub max_znode_bytes: usize,
}

/// The ACL that an RM gives the store's top znode as it takes over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RootAcl {
    /// That of every other znode, for a lone RM.
    Usual,
    /// The same, but only this RM may create and delete.
    Exclusive,
    Given(Vec<ZkGrant>),
}

/// The numbers that a store's writers take in turn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Epochs {
    pub first: u64,
    /// After so many they start again. Zero is never.
    pub range: u64,
}

/// What a tool needs to open the store, and to tell whether an RM is using it.
#[derive(Clone, Debug)]
pub struct StateSettings {
    pub store: Option<StoreSettings>,
    pub election: Option<ElectionSettings>,
    pub admin: Addresses,
}

/// A folder that may be on another file system.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SharedFolder {
    /// It always has a scheme.
    pub url: String,
    pub source: Source,
}

impl Epochs {
    pub fn after(self, epoch: u64) -> u64 {
        let next = epoch.saturating_add(1);
        next.saturating_sub(self.first).checked_rem(self.range).map_or(next, |count| self.first + count)
    }
}

impl StateSettings {
    pub fn load(folder: &Path) -> Result<Loaded<StateSettings>, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let settings = StateSettings {
            store: StoreSettings::read(&mut reader),
            election: ElectionSettings::read(&mut reader),
            admin: reader.dial_addresses(RM_ADMIN),
        };
        reader.finish(settings)
    }
}

impl StoreSettings {
    pub(crate) fn read(reader: &mut Reader) -> Option<StoreSettings> {
        if !reader.boolean(ENABLED)? {
            return None;
        }
        let kind = kind(reader)?;
        if matches!(kind, StoreKind::Embedded { .. }) && ha::is_enabled(reader) {
            let advice =
                format!("so apps survive a failover only within one machine; set it to {PACKAGE}ZKRMStateStore");
            reader.warn(CLASS, format!("names a store on the RM's own disk, {advice}"));
        }
        let mut epoch = |key: &str| reader.integer(key, 0..=LAST_EPOCH).unwrap_or(0);
        let epochs =
            Epochs { first: epoch("yarn.resourcemanager.epoch"), range: epoch("yarn.resourcemanager.epoch.range") };
        let mut most = |key: &str| reader.integer(key, 0..=JAVA_INT_MAX).unwrap_or(JAVA_INT_MAX);
        let max_completed_apps = most("yarn.resourcemanager.state-store.max-completed-applications")
            .min(most("yarn.resourcemanager.max-completed-applications"));
        let work_preserving = reader.boolean("yarn.resourcemanager.work-preserving-recovery.enabled").unwrap_or(true);
        Some(StoreSettings { kind, epochs, work_preserving, max_completed_apps })
    }
}

impl SharedFolder {
    pub(crate) fn of_labels(reader: &mut Reader) -> SharedFolder {
        SharedFolder::read(reader, "yarn.node-labels.fs-store.root-dir")
    }

    pub(crate) fn of_attributes(reader: &mut Reader) -> SharedFolder {
        SharedFolder::read(reader, "yarn.node-attribute.fs-store.root-dir")
    }

    /// A path without a scheme is on the default file system.
    fn read(reader: &mut Reader, key: &str) -> SharedFolder {
        let default = reader.text("fs.defaultFS").unwrap_or_default();
        let qualify = |text: &str| match text {
            _ if first_variable(text).is_some() => None,
            _ if text.starts_with('/') && default.starts_with("file:") => Some(format!("file://{text}")),
            _ if text.starts_with('/') && !default.contains("://") => Some(format!("hdfs://{default}{text}")),
            _ if text.starts_with('/') => Some(format!("{}{text}", default.strip_suffix('/').unwrap_or(&default))),
            _ => text.contains(":/").then(|| text.to_owned()),
        };
        let url = reader.parsed(key, "a URL or an absolute path", qualify).unwrap_or_default();
        SharedFolder { url, source: reader.source(key) }
    }
}

fn kind(reader: &mut Reader) -> Option<StoreKind> {
    let class = reader.text(CLASS)?;
    match class.strip_prefix(PACKAGE) {
        Some("FileSystemRMStateStore") => {
            let SharedFolder { url, source } = SharedFolder::read(reader, FILE_URI);
            if let Some(folder) = local_path(&url) {
                return Some(StoreKind::Embedded { folder, source });
            }
            let advice = format!("give a file:// URI, or set {CLASS} to {PACKAGE}ZKRMStateStore");
            reader.error(
                FILE_URI,
                format!(
                    "{} is not on this machine, and Heddle has no store on HDFS or the like; {advice}",
                    quoted(&url)
                ),
            );
        }
        Some("LeveldbRMStateStore") => {
            let folder = reader.parsed(LEVELDB_PATH, "a path on this machine", |text| {
                local_path(text).filter(|_| !text.is_empty() && first_variable(text).is_none())
            });
            return Some(StoreKind::Embedded { folder: folder?, source: reader.source(LEVELDB_PATH) });
        }
        Some("ZKRMStateStore") => return Some(StoreKind::ZooKeeper(Box::new(on_zookeeper(reader)))),
        Some("MemoryRMStateStore") => reader.warn(CLASS, "names a store in memory, so no app outlives the RM"),
        Some("NullRMStateStore") => {
            reader.error(CLASS, format!("names a store that nothing can be recovered from; set {ENABLED} to false"));
        }
        _ => {
            let known = "FileSystemRMStateStore, LeveldbRMStateStore or ZKRMStateStore";
            reader.error(CLASS, format!("{} is not a store that Heddle has; use {PACKAGE}{known}", quoted(&class)));
        }
    }
    None
}

fn on_zookeeper(reader: &mut Reader) -> ZkStoreSettings {
    let root_acl = match ha::is_enabled(reader) {
        true => zookeeper::acl(reader, "yarn.resourcemanager.zk-state-store.root-node.acl")
            .map_or(RootAcl::Exclusive, RootAcl::Given),
        false => RootAcl::Usual,
    };
    ZkStoreSettings {
        zookeeper: ZkSettings::read(reader),
        parent_path: zookeeper::znode_path(reader, "yarn.resourcemanager.zk-state-store.parent-path", "/rmstore"),
        root_acl,
        split_index: reader.integer("yarn.resourcemanager.zk-appid-node.split-index", 0..=4).unwrap_or(0),
        token_split_index: reader
            .integer("yarn.resourcemanager.zk-delegation-token-node.split-index", 0..=4)
            .unwrap_or(0),
        max_znode_bytes: reader
            .integer("yarn.resourcemanager.zk-max-znode-size.bytes", 1..=JAVA_INT_MAX)
            .unwrap_or(1 << 20),
    }
}
