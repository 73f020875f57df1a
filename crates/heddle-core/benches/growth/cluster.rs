//! A core with its nodes and apps, turned as the RM's driver turns it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_core::{Core, Effect, Endpoint, Event, NodeNews, Settings, Submission};
use heddle_model::{AppId, AttemptId, PreemptionPolicy, QueuePolicy, Resource, SchedulerPolicy, Time};
use heddle_sched::{Books, Grant, Name, NodeFacts, NodeKey, Progress};
use slotmap::SlotMap;

#[derive(Clone, Copy)]
pub(crate) struct Shape {
    pub(crate) nodes: usize,
    /// Leaves, under ten parents.
    pub(crate) queues: usize,
    /// Each has one busy app.
    pub(crate) users: usize,
    pub(crate) idle_apps: usize,
    pub(crate) request_ids: usize,
    pub(crate) containers_per_ask: u32,
    /// Whether each ask takes only one host.
    pub(crate) strict: bool,
    /// Whether an app's containers must be on different nodes.
    pub(crate) constrained: bool,
    /// By every app.
    pub(crate) blacklisted: usize,
    pub(crate) preempts: bool,
    /// Whether more is wanted than the cluster has, so that the order of queues is kept after each grant.
    pub(crate) contended: bool,
}

pub(crate) struct Cluster {
    pub(crate) core: Core,
    /// Each node's host and rack.
    pub(crate) places: Vec<(Name, Name)>,
    pub(crate) masters: Vec<AttemptId>,
    pub(crate) granted: Vec<Grant>,
    pub(crate) killed: usize,
    pub(crate) longest_turn: Duration,
    published: Books,
}

const PARENTS: usize = 10;
const NODES_PER_RACK: usize = 40;
const PASS_BUDGET: u64 = 20_000;

impl Cluster {
    pub(crate) fn new(shape: Shape, node_size: Resource) -> Cluster {
        let settings = Settings {
            allocation_expiry: Duration::from_secs(600),
            settling_time: Duration::ZERO,
            finished_apps_kept: 0,
            master_blacklist_threshold: None,
        };
        let mut core = Core::new(settings, Arc::new(policy(shape)), Time(0));
        let place = |node: usize| (format!("host{node}").into(), format!("/rack{}", node / NODES_PER_RACK).into());
        let places: Vec<(Name, Name)> = (0..shape.nodes).map(place).collect();
        let mut keys = SlotMap::<NodeKey, ()>::with_key();
        for (host, rack) in places.iter().cloned() {
            let facts = NodeFacts { host, rack, total: node_size, ..NodeFacts::default() };
            core.handle(Event::NodeUsable { node: keys.insert(()), facts }).unwrap();
        }
        let mut masters: Vec<_> = (0..shape.users + shape.idle_apps).map(|app| start(&mut core, shape, app)).collect();
        masters.truncate(shape.users);
        let (granted, killed, longest_turn, published) = Default::default();
        let mut cluster = Cluster { core, places, masters, granted, killed, longest_turn, published };
        cluster.settle();
        Cluster { longest_turn: Duration::ZERO, ..cluster }
    }

    pub(crate) fn settle(&mut self) {
        loop {
            let (began, mut kills) = (Instant::now(), Vec::new());
            let progress = self.core.decide(PASS_BUDGET);
            self.core.publish(&mut self.published);
            for effect in self.core.drain_effects() {
                match effect {
                    Effect::Granted(grant) => self.granted.push(grant),
                    Effect::Kill { node, container } => kills.push((node, container)),
                    _ => {}
                }
            }
            self.longest_turn = self.longest_turn.max(began.elapsed());
            if progress == Progress::Settled && kills.is_empty() {
                return;
            }
            self.killed += kills.len();
            for (node, container) in kills {
                let news = NodeNews { told_to_kill: vec![container], ..NodeNews::default() };
                self.core.handle(Event::NodeNews { node, news }).unwrap();
            }
        }
    }
}

/// Users share a leaf equally, so their limits are computed for every grant.
fn policy(shape: Shape) -> SchedulerPolicy {
    let leaf = |number: usize| {
        let mut leaf = QueuePolicy::new(&format!("q{number}"), PARENTS as f32 / shape.queues as f32);
        // Only what a user's limit admits is preempted for, which under a low floor is one container a round.
        let floor = if shape.preempts { 1.0 } else { 0.01 };
        (leaf.minimum_user_share, leaf.user_limit_factor) = (floor, Some(100.0));
        (leaf.share.am_share, leaf.maximum_apps) = (Some(1.0), Some(usize::MAX));
        leaf
    };
    let parent = |number: usize| QueuePolicy {
        children: (number..shape.queues).step_by(PARENTS).map(leaf).collect(),
        ..QueuePolicy::new(&format!("g{number}"), 1.0 / PARENTS as f32)
    };
    let mut policy = SchedulerPolicy::default();
    policy.root.children = (0..PARENTS).map(parent).collect();
    // Hadoop's defaults.
    policy.preemption = shape.preempts.then_some(PreemptionPolicy {
        interval: Duration::from_secs(3),
        kill_wait: Duration::from_secs(15),
        observe_only: false,
        round_budget: 0.1,
        dead_zone: 0.1,
        damping: 0.2,
        utilization_threshold: 0.0,
        within_queues: None,
    });
    policy
}

fn start(core: &mut Core, shape: Shape, app: usize) -> AttemptId {
    let (id, leaf) = (AppId { cluster: 1, number: app as i32 }, app % shape.queues);
    let submission = Submission {
        id,
        user: format!("user{}", app % shape.users).into(),

        queue: format!("root.g{}.q{leaf}", leaf % PARENTS),
        max_attempts: 1,
        ..Submission::default()
    };
    core.handle(Event::Submitted(Arc::new(submission))).unwrap();
    core.handle(Event::MasterRegistered { attempt: id.attempt(1), endpoint: Endpoint::default() }).unwrap();
    id.attempt(1)
}
