//! The ResourceManager's state, with no I/O, clock or lock: events in, effects out.
//!
//! A driver takes turns. In each it sets the time with [`Core::advance_to`], hands over what has happened with
//! [`Core::handle`], lets the scheduler decide with [`Core::decide`], and then carries out [`Core::drain_effects`] in
//! order. The next turn is due when there is another event, or at [`Core::next_deadline`].

mod apps;
mod containers;
mod effect;
mod event;
mod nodes;
mod record;
mod retry;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use heddle_model::{AppId, ContainerId, SchedulerPolicy, Time};
use heddle_sched::{Books, Grant, Progress, Scheduler};
use rustc_hash::FxHashMap;

pub use effect::{Completion, Effect};
pub use event::{Event, Exit, MasterNews, NodeNews};
pub use record::{AppRecord, AttemptRecord, Endpoint, Submission};

#[derive(Clone, Debug)]
pub struct Settings {
    /// How long a container, or more room for one, may go unused once its AM has heard of it.
    pub allocation_expiry: Duration,
    /// How long after start-up the largest node begins to cap container sizes.
    pub settling_time: Duration,
    pub finished_apps_kept: usize,
    /// With a value, an AM avoids the hosts where it has failed, while they are fewer than this fraction of the nodes.
    pub master_blacklist_threshold: Option<f32>,
}

pub struct Core {
    settings: Settings,
    scheduler: Scheduler,
    /// Only apps that have not ended.
    apps: FxHashMap<AppId, apps::App>,
    /// The apps that readers may still ask about, oldest first.
    finished: VecDeque<AppId>,
    timers: BTreeSet<(Time, Timer)>,
    effects: Vec<Effect>,
    /// Kept between passes for its capacity.
    grants: Vec<Grant>,
    now: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Settled,
    UnusedContainers(AppId),
    UnusedGrowth(ContainerId),
}

impl Core {
    pub fn new(settings: Settings, policy: &SchedulerPolicy, now: Time) -> Core {
        let mut scheduler = Scheduler::new(policy);
        scheduler.advance_to(now);
        Core {
            timers: BTreeSet::from([(now + settings.settling_time, Timer::Settled)]),
            settings,
            scheduler,
            apps: FxHashMap::default(),
            finished: VecDeque::new(),
            effects: Vec::new(),
            grants: Vec::new(),
            now,
        }
    }

    pub fn advance_to(&mut self, now: Time) {
        self.now = self.now.max(now);
        self.scheduler.advance_to(self.now);
    }

    /// An event about something that has since ended is ignored, so a driver need not guard against races.
    pub fn handle(&mut self, event: Event) {
        match event {
            Event::NodeUsable { node, host, rack, total } => self.on_node_usable(node, host, rack, total),
            Event::NodeUnusable { node } => self.on_node_unusable(node),
            Event::NodeNews { node, news } => self.on_node_news(node, news),
            Event::Submitted(submission) => self.on_submitted(submission),
            Event::Killed { app, diagnostics } => self.on_killed(app, diagnostics),
            Event::MasterLaunched { attempt } => self.on_master_launched(attempt),
            Event::MasterRegistered { attempt, endpoint } => self.on_master_registered(attempt, endpoint),
            Event::MasterNews { attempt, news } => self.on_master_news(attempt, news),
            Event::MasterUnregistered { attempt, status, diagnostics, tracking_url } => {
                self.on_master_unregistered(attempt, status, diagnostics, tracking_url);
            }
            Event::AttemptBroke { attempt, diagnostics } => self.end_attempt(attempt, diagnostics, None),
        }
    }

    /// Fires the timers that are due, then grants what it can within `budget` units of the scheduler's work.
    pub fn decide(&mut self, budget: u64) -> Progress {
        while let Some(&(_, timer)) = self.timers.first().filter(|(due, _)| *due <= self.now) {
            self.timers.pop_first();
            match timer {
                Timer::Settled => self.scheduler.cap_containers_by_largest_node(),
                Timer::UnusedContainers(app) => self.expire_unused_containers(app),
                Timer::UnusedGrowth(container) => self.undo_unused_growth(container),
            }
        }
        let mut grants = std::mem::take(&mut self.grants);
        let progress = self.scheduler.pass(budget, &mut grants);
        self.on_grants(&mut grants);
        self.grants = grants;
        progress
    }

    pub fn drain_effects(&mut self) -> impl Iterator<Item = Effect> {
        self.effects.drain(..)
    }

    pub fn next_deadline(&self) -> Option<Time> {
        self.timers.first().map(|&(due, _)| due).into_iter().chain(self.scheduler.next_deadline()).min()
    }

    /// See [`Scheduler::publish`].
    pub fn publish(&mut self, copy: &mut Books) {
        self.scheduler.publish(copy);
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    /// # Panics
    /// If a total is wrong, or anything is kept for an app that has ended.
    pub fn audit(&self) {
        self.scheduler.audit();
        assert_eq!(self.apps.len(), self.scheduler.books().app_count());
        assert!(self.finished.len() <= self.settings.finished_apps_kept);
        for &(due, timer) in &self.timers {
            match timer {
                Timer::Settled => {}
                Timer::UnusedContainers(app) => assert_eq!(self.apps[&app].expiry_check, Some(due)),
                Timer::UnusedGrowth(container) => {
                    assert_eq!(self.apps[&container.app()].growing[&container].due, Some(due))
                }
            }
        }
    }
}
