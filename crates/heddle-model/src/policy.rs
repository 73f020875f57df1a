//! What an operator tells the scheduler, already validated and with every default and inheritance resolved.
//!
//! Capacity files and fair files both come to this one model.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::{Acl, Bandwidth, Delay, PlacementRules, PlanPolicy, Resource, ResourceTypes};

#[derive(Clone, Debug, PartialEq)]
pub struct SchedulerPolicy {
    pub kind: SchedulerKind,
    pub root: QueuePolicy,
    pub calculator: Calculator,
    pub resource_types: ResourceTypes,
    /// Sizes are raised to this, then rounded up to a multiple of `increment`.
    pub minimum_allocation: Resource,
    pub increment: Resource,
    pub maximum_allocation: Resource,
    pub locality: LocalityPolicy,
    /// Fill one node before the next, instead of choosing the emptiest.
    pub pack: bool,
    /// Which queue an app goes to.
    pub placement: PlacementRules,
    /// Leaves with no limit of their own split this by their guarantees.
    pub maximum_apps: usize,
    pub maximum_priority: i32,
    /// How many apps a user may run at once, over all queues. The rest wait.
    pub user_parallel_apps: BTreeMap<String, usize>,
    pub default_user_parallel_apps: Option<usize>,
    pub preemption: Option<PreemptionPolicy>,
    /// How long a queue that was made on demand may stay empty. `None` keeps it.
    pub idle_queue_lifetime: Option<Duration>,
    /// The ops a second that queues can be guaranteed.
    pub total_bandwidth: u32,
    /// How many apps one user may have that have not ended, over all queues. More are rejected.
    pub apps_per_user: usize,
}

/// Which of Hadoop's schedulers the files are for. That decides the formulas, and the keys that messages name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SchedulerKind {
    #[default]
    Capacity,
    Fair,
}

/// Which resource types the scheduler counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Calculator {
    #[default]
    Memory,
    /// Every type must fit, and amounts compare by their largest share of the cluster. Fair files always have this.
    Dominant,
}

#[derive(Clone, Debug, PartialEq)]
pub struct QueuePolicy {
    /// The last part of the queue's path.
    pub name: String,
    pub children: Vec<QueuePolicy>,
    /// Makes it a parent even while it has no children.
    pub is_parent: bool,
    pub on_demand: Option<Box<OnDemand>>,
    /// Set where it takes reservations. Its one child in the files is then the default one.
    pub plan: Option<Box<PlanPolicy>>,
    pub bandwidth: Bandwidth,
    /// If it comes from a template or a plan, what takes the place of its path in the template's keys.
    pub template_path: Option<String>,
    /// Its share of the nodes with no label.
    pub share: SharePolicy,
    /// Its shares of labelled nodes. For a label that is not listed it has `SharePolicy::of(0.0)`.
    pub label_shares: BTreeMap<String, SharePolicy>,
    /// The labels that its apps may ask for. `None` is all.
    pub labels: Option<Vec<String>>,
    /// For asks that name none. Empty is no label.
    pub default_label: String,
    /// A stopped queue refuses new apps, as do the queues below it.
    pub stopped: bool,
    /// How it orders its children or its apps.
    pub ordering: Ordering,
    /// Its priority among siblings under [`Ordering::PriorityUtilization`].
    pub priority: i32,
    /// Its weight among siblings in a fair file.
    pub weight: f32,
    /// How many apps may run at once in it and below it. The rest wait.
    pub parallel_apps: Option<usize>,
    /// A grant on any ancestor is enough.
    pub submit_acl: Acl,
    pub admin_acl: Acl,
    /// The largest container, which is the cluster's unless the queue or an ancestor sets one.
    pub maximum_allocation: Resource,
    pub preemption: QueuePreemption,

    /// This field and those below matter only on leaves. The least of the queue that a user's limit comes to.
    pub minimum_user_share: f32,
    /// How many times the guarantee one user may hold. `None` leaves only the queue's maximum.
    pub user_limit_factor: Option<f32>,
    /// A user who is not listed weighs 1.
    pub user_weights: BTreeMap<String, f32>,
    /// Waiting and running apps together, past which it rejects them. `None` is its share of the cluster's limit.
    pub maximum_apps: Option<usize>,
    pub default_priority: i32,
    /// Who may use priorities up to each number. Empty lets anyone use any.
    pub priority_acls: Vec<PriorityAcl>,
    pub default_lifetime: Option<Duration>,
    pub maximum_lifetime: Option<Duration>,
    /// Overrides Hadoop's locality keys.
    pub delay: Option<Delay>,
}

/// A queue's part of one partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SharePolicy {
    /// Per resource type. In a fair file this is the minimum share.
    pub guarantee: [Amount; Resource::MAX_TYPES],
    /// Per resource type. It is never a weight.
    pub maximum: [Amount; Resource::MAX_TYPES],
    /// How much of a leaf AMs may hold, as a fraction. `None`, which only a fair file has, is no limit.
    pub am_share: Option<f32>,
}

/// Among siblings, absolute guarantees are met first, fractions are of what is left, and weights divide the rest.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Absolute(i64),
    /// Of the parent's guarantee or maximum.
    Fraction(f32),
    /// As in a fair file, whose percentages are of the whole cluster.
    OfCluster(f32),
    Weight(f32),
}

/// How a parent makes children when an app is placed in one that does not exist.
#[derive(Clone, Debug, PartialEq)]
pub struct OnDemand {
    /// The templates' names are not used.
    pub leaf: QueuePolicy,
    /// For a missing queue between this one and the leaf. `None` allows only leaves.
    pub parent: Option<QueuePolicy>,
    /// Whether a queue made from `parent` that has no `on_demand` takes this one, so that paths can be of any depth.
    pub nests: bool,
    pub maximum_children: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ordering {
    /// A capacity file's default. Queues: the lowest usage over guarantee. Apps: the higher priority, then the older.
    /// It is also a fair file's `fifo`.
    #[default]
    Standard,
    /// For queues: the higher priority first, among those on the same side of their guarantees.
    PriorityUtilization,
    /// The least memory for its weight. `by_size` weighs an app by the logarithm of its demand.
    Fair { by_size: bool },
    /// The same, by dominant share.
    DominantFair { by_size: bool },
}

#[derive(Clone, Debug, PartialEq)]
pub struct PriorityAcl {
    pub acl: Acl,
    pub maximum: i32,
    pub default: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct QueuePreemption {
    /// Whether other queues may take its containers.
    pub gives_to_others: bool,
    /// Whether its own apps may take from each other. Capacity files only.
    pub within: bool,
    /// Fair files only: how long it bears being below its minimum share. `None` is for ever.
    pub minimum_share_timeout: Option<Duration>,
    /// The same for an app below `fair_share_threshold` of its fair share.
    pub fair_share_timeout: Option<Duration>,
    pub fair_share_threshold: f32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PreemptionPolicy {
    /// The time between rounds.
    pub interval: Duration,
    /// The time between the warning and the kill.
    pub kill_wait: Duration,
    pub observe_only: bool,
    /// The most of the cluster that one round may take. This and the next two are 1, 0 and 1 for a fair file.
    pub round_budget: f32,
    /// How far over its guarantee a queue is left alone, as a fraction.
    pub dead_zone: f32,
    /// How much of a queue's excess one round takes.
    pub damping: f32,
    /// Nothing is preempted while no more of the cluster than this is in use. It is 0 for a capacity file.
    pub utilization_threshold: f32,
    pub within_queues: Option<WithinQueues>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WithinQueues {
    /// The least usage over guarantee at which a queue is looked at.
    pub threshold: f32,
    /// The most of the queue's guarantee that one round may take.
    pub round_budget: f32,
    /// Whether a higher priority may take a user below their limit.
    pub priority_first: bool,
}

/// Hadoop's thresholds for giving up a preferred place. They count offers, and N offers take one heartbeat interval.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LocalityPolicy {
    pub heartbeat_interval: Duration,
    /// `node-locality-delay`.
    pub offers_before_rack: u32,
    /// `rack-locality-additional-delay`. `None` derives the wait from the ask.
    pub more_offers_before_any: Option<u32>,
    /// `rack-locality-full-reset`.
    pub rack_grant_resets: bool,
    /// Replaces the two counts. A fair file's thresholds are times on a cluster of any size.
    pub fixed: Option<Delay>,
}

impl SharePolicy {
    /// A fraction of the parent's guarantee, with Hadoop's defaults.
    pub fn of(fraction: f32) -> SharePolicy {
        SharePolicy {
            guarantee: [Amount::Fraction(fraction); Resource::MAX_TYPES],
            maximum: [Amount::Fraction(1.0); Resource::MAX_TYPES],
            am_share: Some(0.1),
        }
    }
}

impl QueuePolicy {
    /// A leaf with a capacity file's defaults.
    pub fn new(name: &str, capacity: f32) -> QueuePolicy {
        QueuePolicy {
            name: name.to_owned(),
            children: Vec::new(),
            is_parent: false,
            on_demand: None,
            plan: None,
            bandwidth: Bandwidth::default(),
            template_path: None,
            share: SharePolicy::of(capacity),
            label_shares: BTreeMap::new(),
            labels: None,
            default_label: String::new(),
            stopped: false,
            ordering: Ordering::Standard,
            priority: 0,
            weight: 1.0,
            parallel_apps: None,
            submit_acl: Acl::NOBODY,
            admin_acl: Acl::NOBODY,
            maximum_allocation: Resource::new(8192, 4),
            preemption: QueuePreemption {
                gives_to_others: true,
                within: true,
                minimum_share_timeout: None,
                fair_share_timeout: None,
                fair_share_threshold: 0.5,
            },
            minimum_user_share: 1.0,
            user_limit_factor: Some(1.0),
            user_weights: BTreeMap::new(),
            maximum_apps: None,
            default_priority: 0,
            priority_acls: Vec::new(),
            default_lifetime: None,
            maximum_lifetime: None,
            delay: None,
        }
    }

    /// Turns a leaf at `path` into a plan, whose default child takes the leaf's rules for apps and users.
    pub fn into_plan(self, path: &str, kind: SchedulerKind, plan: PlanPolicy) -> QueuePolicy {
        let part = if kind == SchedulerKind::Capacity { 1.0 } else { 0.0 };
        let whole = |own: &SharePolicy| SharePolicy { am_share: own.am_share, ..SharePolicy::of(part) };
        let default = QueuePolicy {
            name: format!("{}-default", self.name),
            template_path: Some(path.to_owned()),
            share: whole(&self.share),
            label_shares: self.label_shares.iter().map(|(label, own)| (label.clone(), whole(own))).collect(),
            bandwidth: Bandwidth::default(),
            parallel_apps: None,
            ..self.clone()
        };
        let ordering = match (kind, self.ordering) {
            (SchedulerKind::Capacity, _) => Ordering::Standard,
            (SchedulerKind::Fair, Ordering::DominantFair { .. }) => Ordering::DominantFair { by_size: false },
            (SchedulerKind::Fair, _) => Ordering::Fair { by_size: false },
        };
        QueuePolicy { children: vec![default], plan: Some(Box::new(plan)), ordering, ..self }
    }

    /// Its share of the nodes with this label, where the empty one is no label.
    pub fn share_of(&self, label: &str) -> SharePolicy {
        match label {
            "" => self.share,
            _ => self
                .label_shares
                .get(label)
                .copied()
                .unwrap_or(SharePolicy { am_share: self.share.am_share, ..SharePolicy::of(0.0) }),
        }
    }

    /// Whether it has no children, and can get none.
    pub fn is_leaf(&self) -> bool {
        self.children.is_empty() && !self.is_parent && self.on_demand.is_none()
    }

    pub fn may_use(&self, label: &str) -> bool {
        label.is_empty() || self.labels.as_ref().is_none_or(|labels| labels.iter().any(|own| own == label))
    }
}

impl Default for SchedulerPolicy {
    /// Hadoop's defaults, with the one queue `root.default`.
    fn default() -> SchedulerPolicy {
        let default = QueuePolicy::new("default", 1.0);
        SchedulerPolicy {
            kind: SchedulerKind::Capacity,
            calculator: Calculator::Memory,
            resource_types: ResourceTypes::default(),
            minimum_allocation: Resource::new(1024, 1),
            increment: Resource::new(1024, 1),
            maximum_allocation: default.maximum_allocation,
            root: QueuePolicy {
                children: vec![default],
                submit_acl: Acl::EVERYONE,
                admin_acl: Acl::EVERYONE,
                ..QueuePolicy::new("root", 1.0)
            },
            locality: LocalityPolicy {
                heartbeat_interval: Duration::from_secs(1),
                offers_before_rack: 40,
                more_offers_before_any: None,
                rack_grant_resets: true,
                fixed: None,
            },
            pack: false,
            placement: PlacementRules::default(),
            maximum_apps: 10_000,
            maximum_priority: 0,
            user_parallel_apps: BTreeMap::new(),
            default_user_parallel_apps: None,
            preemption: None,
            idle_queue_lifetime: Some(Duration::from_secs(300)),
            total_bandwidth: Bandwidth::USUAL_TOTAL,
            apps_per_user: 50_000,
        }
    }
}
