//! What the scheduler tells its caller, besides grants.

use std::sync::Arc;

use heddle_model::{AppId, ContainerId};

use crate::containers::{Ended, Spec};

pub enum Notice {
    /// The container has been killed, as by [`Scheduler::kill_container`](crate::Scheduler::kill_container).
    Preempted(ContainerId, Ended),
    /// All of the app's containers that are now marked to be killed.
    Warned(AppId, Vec<ContainerId>),
    /// So many containers of an impatient ask could not be placed, and it has been dropped.
    Rejected(AppId, Arc<Spec>, u32),
    /// The app's call or submission now waits for bandwidth, or no longer does.
    Held(AppId, bool),
}
