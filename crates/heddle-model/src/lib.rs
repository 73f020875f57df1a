//! Ids, resources and states: the vocabulary that every other crate shares.

mod ids;
mod policy;
mod resource;
mod states;
mod time;

pub use ids::{AppId, AttemptId, BadId, ContainerId, NodeId};
pub use policy::{Calculator, LocalityPolicy, QueuePolicy, SchedulerPolicy};
pub use resource::Resource;
pub use states::{AppState, AttemptState, ExitStatus, FinalStatus, NodeState};
pub use time::Time;

/// The rack of a host that no table names.
pub const DEFAULT_RACK: &str = "/default-rack";
