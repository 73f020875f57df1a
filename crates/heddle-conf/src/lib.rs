//! Hadoop's XML files to typed settings, with diagnostics.
//!
//! Each kind of settings has a `load` that takes a configuration folder. It returns the settings with any warnings, or
//! every error that it found. Reading goes in three steps: `xml` lists a file's properties, `properties` merges the
//! files and expands variables, and `reader` gives the values types.

mod address;
mod aggregation;
mod bandwidth;
mod capacity;
mod client;
mod defaults;
mod fair;
mod files;
mod ha;
mod hosts;
mod networks;
mod node;
mod placement;
mod plans;
mod problem;
mod properties;
mod proxy;
mod racks;
mod reader;
#[cfg(test)]
mod reference;
mod resources;
mod review;
mod rm;
mod router;
mod scheduler;
mod security;
mod spelling;
mod store;
mod text;
mod unsupported;
mod web;
mod write;
mod xml;
mod zookeeper;

pub use address::{Address, Addresses};
pub use aggregation::{Aggregation, Compression, Expiry, UploadSettings};
pub use client::ClientSettings;
pub use files::{FileLogin, FileSettings, S3Settings};
pub use ha::{ElectionSettings, HaSettings, RmAddresses};
pub use hosts::HostLists;
pub use node::auxiliary::{AuxiliarySettings, JvmSettings, ShuffleSettings};
pub use node::executor::ExecutorSettings;
pub use node::isolation::{
    CgroupSettings, CpuLimits, Gpu, GpuList, GpuSettings, IsolationSettings, MemoryLimits, is_other_runtime,
};
pub use node::usage::{LogCap, UsageSettings};
pub use node::{
    CacheSettings, DiskSettings, Folders, Headroom, HealthScript, LaunchSettings, MemorySettings, NodeRecovery,
    NodeSettings, NodeSize, ResourceLimits, TrackerSettings, is_variable_name,
};
pub use problem::{ConfError, Loaded, Origin, Problem, Source};
pub use proxy::ProxySettings;
pub use racks::RackTable;
pub use reader::MAX_PROBLEMS;
pub use review::Review;
pub use rm::{ConstraintHandler, RmSettings};
pub use router::{MemberSettings, RouterSettings};
pub use security::tokens::{DelegationSettings, RenewalSettings};
pub use security::{ClientSecurity, SecuritySettings};
pub use store::{Epochs, RootAcl, SharedFolder, StateSettings, StoreKind, StoreSettings, ZkStoreSettings};
pub use web::WebAccess;
pub use web::login::{CookieSettings, SpnegoSettings, WebLogin};
pub use web::tls::{HttpSettings, Keystore, Password, ServerTls, WebScheme};
pub use write::write_properties;
pub use zookeeper::{ZkGrant, ZkKerberos, ZkLogin, ZkSettings};
