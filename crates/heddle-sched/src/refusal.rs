//! Why the scheduler turned something down. Nothing has changed, except that a refused app's queue may have been made.

use std::sync::Arc;

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("unknown queue: {0}")]
    UnknownQueue(String),
    #[error("non-leaf queue: {0}")]
    ParentQueue(Arc<str>),
    #[error("Queue {0} is STOPPED")]
    Stopped(Arc<str>),
    #[error("Queue {queue} already has {apps} applications")]
    QueueFull { queue: Arc<str>, apps: usize },
    #[error("Queue {queue} already has {apps} applications from user {user}")]
    UserFull { queue: Arc<str>, apps: usize, user: Name },
    #[error("user {user} already has {apps} applications, the most that heddle.limits.apps-per-user allows")]
    TooManyApps { user: Name, apps: usize },
    #[error("the reservation {0} has no room for another AM")]
    NoRoomForMaster(Arc<str>),
    #[error("the app uses the label {label}, which queue {queue} may not")]
    LabelClosed { queue: Arc<str>, label: Name },
    #[error("the app would take queue {0} past its maxResources or maxRunningApps")]
    NoRoomToMove(Arc<str>),
    #[error("{0} changes only with a restart")]
    NeedsRestart(&'static str),
    #[error("the maximum allocation of queue {0} can be lowered only with a restart, since its AMs have been told it")]
    SmallerContainers(Arc<str>),
    #[error("queue {queue} cannot {fate} while it has apps")]
    QueueInUse { queue: Arc<str>, fate: &'static str },
    #[error("queue {queue} cannot {fate} until it is stopped: set its state to STOPPED and refresh first")]
    QueueNotStopped { queue: Arc<str>, fate: &'static str },
    #[error("the label {0} exists already, with the other exclusivity")]
    LabelDiffers(Name),
    #[error("there may be at most {0} labels")]
    TooManyLabels(usize),
    #[error("there is no label {0}")]
    UnknownLabel(Name),
    #[error("the label {label} is still used by {user}")]
    LabelInUse { label: Name, user: String },
}
