//! The NodeManager: it runs containers as processes, and tells the RM how they end.
//!
//! `service` takes requests from AMs and `tracker` takes orders from the RM. Both go through `node`, which keeps the
//! `ledger` and gives each container a task of its own, in `container`. What must outlast the process is in
//! `recovery`, and what is done as a container's user goes through `executor`.
//! Nothing here is global to the process, so several nodes can share one.

mod auxiliary;
mod cgroups;
mod container;
mod disks;
mod errands;
mod executor;
mod expiring;
mod hdfs_access;
mod health;
mod isolation;
mod janitor;
mod keys;
mod layout;
mod ledger;
mod localize;
mod log_folder;
mod logs;
mod machine;
mod manager;
mod meters;
mod node;
mod process;
mod readers;
mod recovery;
mod retention;
mod service;
mod startup;
mod tracker;
mod uploads;
mod utilization;
mod view;

#[cfg(feature = "fuzz")]
pub use auxiliary::shuffle::request::fuzz_shuffle;
pub use auxiliary::{JvmReading, ShuffleReading};
pub use errands::run_errand;
pub use log_folder::{LogFile, LogFolder};
pub use logs::{ContainerLog, ContainerLogs, LogContent};
pub use manager::NodeManager;
pub use meters::{FolderCounts, NodeMeters, NodeReading, Tally};
pub use readers::AppAccess;
pub use startup::StartError;
pub use tracker::Fatal;
pub use view::{ContainerView, View};

use std::time::SystemTime;

use heddle_model::Time;

/// Does work that blocks away from the threads that serve calls.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}

fn now() -> Time {
    SystemTime::now().into()
}
