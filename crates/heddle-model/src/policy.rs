//! What an operator tells the scheduler, already validated and with every default and inheritance resolved.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Resource;

#[derive(Clone, Debug, PartialEq)]
pub struct SchedulerPolicy {
    pub root: QueuePolicy,
    pub calculator: Calculator,
    /// Sizes are raised to this, and rounded up to a multiple of it.
    pub minimum_allocation: Resource,
    pub maximum_allocation: Resource,
    pub locality: LocalityPolicy,
}

/// Which resource types the scheduler counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calculator {
    #[default]
    Memory,
    /// Every type must fit, and amounts compare by their largest share of the cluster.
    Dominant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueuePolicy {
    /// The last part of the queue's path.
    pub name: String,
    /// The guarantee, as a fraction of the parent's.
    pub capacity: f32,
    /// The maximum, as a fraction of the parent's.
    pub maximum_capacity: f32,
    /// A stopped queue refuses new apps, as do the queues below it.
    pub stopped: bool,
    /// Empty for a leaf. The fields below matter only on leaves.
    pub children: Vec<QueuePolicy>,
    /// The least of the queue that a user's limit comes to, as a fraction.
    pub minimum_user_share: f32,
    /// How many times the guarantee one user may hold. `None` leaves only the queue's maximum.
    pub user_limit_factor: Option<f32>,
    /// A user who is not listed weighs 1.
    pub user_weights: BTreeMap<String, f32>,
    /// How much of the queue AMs may hold, as a fraction.
    pub maximum_am_share: f32,
    pub maximum_apps: usize,
    pub maximum_apps_per_user: usize,
    /// The largest container, where the queue or an ancestor sets one below the cluster's.
    pub maximum_allocation: Resource,
}

/// Hadoop's thresholds for giving up a preferred place. They count offers, and N offers take one heartbeat interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalityPolicy {
    pub heartbeat_interval: Duration,
    /// `node-locality-delay`.
    pub offers_before_rack: u32,
    /// `rack-locality-additional-delay`. `None` derives the wait from the ask.
    pub more_offers_before_any: Option<u32>,
    /// `rack-locality-full-reset`.
    pub rack_grant_resets: bool,
}

impl QueuePolicy {
    /// A leaf with Hadoop's defaults.
    pub fn new(name: &str, capacity: f32) -> QueuePolicy {
        QueuePolicy {
            name: name.to_owned(),
            capacity,
            maximum_capacity: 1.0,
            stopped: false,
            children: Vec::new(),
            minimum_user_share: 1.0,
            user_limit_factor: Some(1.0),
            user_weights: BTreeMap::new(),
            maximum_am_share: 0.1,
            maximum_apps: 10_000,
            maximum_apps_per_user: 10_000,
            maximum_allocation: Resource::new(8192, 4),
        }
    }
}

impl Default for SchedulerPolicy {
    /// Hadoop's defaults, with the one queue `root.default`.
    fn default() -> SchedulerPolicy {
        let default = QueuePolicy::new("default", 1.0);
        SchedulerPolicy {
            calculator: Calculator::default(),
            minimum_allocation: Resource::new(1024, 1),
            maximum_allocation: default.maximum_allocation,
            root: QueuePolicy { children: vec![default], ..QueuePolicy::new("root", 1.0) },
            locality: LocalityPolicy {
                heartbeat_interval: Duration::from_secs(1),
                offers_before_rack: 40,
                more_offers_before_any: None,
                rack_grant_resets: true,
            },
        }
    }
}
