//! One replay. It plays the clients, the AMs and the nodes, and its clock jumps from each event to the next.

mod master;
mod placer;
mod rounds;
mod series;
mod tally;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::{Core, Event, Settings, Submission};
use heddle_model::{AppId, AttemptId, ContainerId, Resource, Time};
use heddle_sched::{Books, Ceiling, NodeFacts, NodeKey, Place, Progress, QueueKey, Row, Spec};
use slotmap::SlotMap;

use self::master::Master;
use self::placer::Placer;
use self::rounds::Rounds;
pub(crate) use self::series::Series;
pub(crate) use self::tally::{Fate, Outcome, QueueTally};
use crate::args::Queues;
use crate::setup::Setup;
use crate::workload::{Size, Workload, YEAR};

/// Of each pass, so that its effects are few enough to stay in the cache.
const BUDGET: u64 = 20_000;
/// The clock stops here.
const HORIZON: i64 = 100 * YEAR;
/// Preemption is going in circles after this many kills, and ten for each container, with no task done and no new app.
const FRUITLESS_KILLS: u64 = 10_000;
/// The same for turns, while no task runs and no app is to come.
const FRUITLESS_TURNS: u64 = 100_000;
/// Progress is shown once in this many turns and steps.
const QUIET_STEPS: u64 = 4096;

pub(crate) struct Replay<'a> {
    workload: &'a Workload,
    setup: &'a Setup,
    core: Core,
    placer: Placer<'a>,
    rounds: Rounds,
    /// One for each app that has been submitted, until it ends.
    masters: Vec<Option<Box<Master>>>,
    /// Those that have something to tell the core.
    callers: Vec<usize>,
    agenda: BTreeMap<i64, Vec<Due>>,
    outcome: Outcome,
    now: i64,
    /// Tasks and apps that have ended.
    steps: u64,
    live_apps: usize,
    warned_apps: usize,
    fruitless_kills: u64,
}

enum Due {
    TaskEnds(ContainerId, NodeKey),
    /// The AM has run for its least time.
    MasterMayEnd(AttemptId),
}

impl<'a> Replay<'a> {
    pub(crate) fn new(workload: &'a Workload, setup: &'a Setup, queues: &'a Queues) -> Replay<'a> {
        let settings = Settings {
            allocation_expiry: Duration::from_millis(HORIZON as u64),
            settling_time: Duration::ZERO,
            finished_apps_kept: 0,
            master_blacklist_threshold: None,
        };
        let mut core = Core::new(settings, setup.policy.clone(), Time(0));
        let mut keys = SlotMap::<NodeKey, ()>::with_key();
        for number in 0..setup.nodes {
            let (host, rack) = (format!("node{number}").into(), heddle_model::DEFAULT_RACK.into());
            let facts = NodeFacts { host, rack, total: setup.node, ..NodeFacts::default() };
            core.handle(Event::NodeUsable { node: keys.insert(()), facts }).expect("no node is refused");
        }
        while core.decide(BUDGET) == Progress::Unfinished {}
        Replay {
            workload,
            setup,
            placer: Placer::new(setup, queues, core.scheduler().books()),
            core,
            rounds: Rounds::new(&setup.policy),
            masters: Vec::new(),
            callers: Vec::new(),
            agenda: BTreeMap::new(),
            outcome: Outcome::new(),
            now: 0,
            steps: 0,
            live_apps: 0,
            warned_apps: 0,
            fruitless_kills: 0,
        }
    }

    /// `show` is told now and then how many of the workload's steps are done, and the time.
    pub(crate) fn run(mut self, mut show: impl FnMut(u64, i64)) -> Outcome {
        let (mut turns, mut shown, mut fruitless_turns) = (0, 0, 0);
        let cut = loop {
            let is_eventful = self.take_turn();
            turns += 1;
            if turns + self.steps >= shown + QUIET_STEPS {
                shown = turns + self.steps;
                show(self.steps, self.now);
            }
            let arrival = self.workload.apps.get(self.masters.len()).map(|app| app.submitted);
            if arrival.is_none() && self.live_apps == 0 {
                break None;
            }
            // The timers for unused containers lie past the horizon, and have nothing to do.
            let timer = self.core.next_timer().map(|due| due.0).filter(|&due| due < HORIZON);
            let event = [arrival, timer, self.agenda.keys().next().copied()].into_iter().flatten().min();
            fruitless_turns = if event.is_some() { 0 } else { fruitless_turns + 1 };
            let running = self.books().queue(self.books().root()).share().used.containers as u64;
            if self.fruitless_kills > FRUITLESS_KILLS + 10 * running || fruitless_turns > FRUITLESS_TURNS {
                break Some("preemption goes in circles, and no task lives long enough to finish");
            }
            let round = self.core.scheduler().next_round().map(|due| due.0);
            let round = round.and_then(|due| self.rounds.next(due, self.now, is_eventful, self.warned_apps > 0, event));
            match event.into_iter().chain(round).min() {
                None => break None,
                Some(HORIZON..) => break Some("the clock would pass its limit of 100 years"),
                Some(next) => self.now = next.max(self.now + 1),
            }
        };
        show(self.workload.steps(), self.now);
        self.give_up_on_the_rest();
        self.outcome.notes = self.placer.notes();
        self.outcome.close(self.setup, cut, self.workload.apps.len() - self.masters.len());
        self.outcome
    }

    /// Returns whether anything happened.
    fn take_turn(&mut self) -> bool {
        self.core.advance_to(Time(self.now));
        let due = self.agenda.remove(&self.now).unwrap_or_default();
        let mut is_eventful = !due.is_empty() || self.core.next_timer().is_some_and(|due| due.0 <= self.now);
        for due in due {
            match due {
                Due::TaskEnds(container, node) => self.end_task(container, node),
                Due::MasterMayEnd(attempt) => self.let_master_end(attempt),
            }
        }
        self.react();
        while self.workload.apps.get(self.masters.len()).is_some_and(|app| app.submitted <= self.now) {
            self.submit();
            is_eventful = true;
        }
        self.react();
        loop {
            let progress = self.core.decide(BUDGET);
            if !self.react() && progress == Progress::Settled {
                return is_eventful;
            }
            is_eventful = true;
        }
    }

    fn submit(&mut self) {
        let (index, workload) = (self.masters.len(), self.workload);
        let app = &workload.apps[index];
        self.fruitless_kills = 0;
        let placed = self.placer.place(app, self.core.scheduler().books());
        let queue = placed.clone().unwrap_or_else(|_| app.queue.clone().unwrap_or_else(|| "default".to_owned()));
        let known = self.books().find_queue(&queue);
        let size = placed.and_then(|_| app.master.map(|size| self.container_size(known, size, "its AM")).transpose());
        let row = |size| {
            let spec = Spec { size, master: true, ..Spec::default() };
            Row { spec, place: Place::Any, count: 1, relax: true }
        };
        self.masters.push(Some(Box::default()));
        self.live_apps += 1;
        self.tell(Event::Submitted(Arc::new(Submission {
            id: app_id(index),
            user: app.user.as_str().into(),
            queue: known.map_or(queue, |key| self.books().queue(key).path.to_string()),
            rejection: size.as_ref().err().cloned(),
            priority: app.priority,
            master_rows: size.ok().flatten().map(row).into_iter().collect(),
            // Only preemption ends an AM here, and that is not counted once there is more than one attempt.
            max_attempts: 2,
            ..Submission::default()
        })));
    }

    /// The error says which limit the size passes.
    fn container_size(&self, queue: Option<QueueKey>, size: Size, whose: &str) -> Result<Resource, String> {
        self.books().container_size(queue, self.setup.resource(size)).map_err(|error| {
            let limit = match &error.ceiling {
                Ceiling::Cluster => "the cluster's maximum allocation".to_owned(),
                Ceiling::Queue(path) => format!("the maximum allocation of {path}"),
                Ceiling::LargestNode => "a node's size".to_owned(),
            };
            let name = &self.setup.policy.resource_types.all()[error.kind].name;
            format!("{whose} needs {} {name}, and {limit} is {}", error.asked[error.kind], error.maximum[error.kind])
        })
    }

    fn plan(&mut self, time: i64, due: Due) {
        self.agenda.entry(time.max(self.now + 1)).or_default().push(due);
    }

    fn tell(&mut self, event: Event) {
        self.core.handle(event).expect("only changes to apps, queues and labels are refused");
    }

    fn books(&self) -> &Books {
        self.core.scheduler().books()
    }
}

fn app_id(index: usize) -> AppId {
    AppId { cluster: 0, number: index as i32 + 1 }
}

fn index_of(app: AppId) -> usize {
    app.number as usize - 1
}
