//! What every AM and node does: ask for a stage's tasks, run what is granted, and ask again for what is killed.

use std::collections::VecDeque;
use std::ops::Range;

use heddle_core::{AppRecord, Effect, Endpoint, Event, Exit, MasterNews, NodeNews};
use heddle_model::{AppState, AttemptId, AttemptState, ContainerId, ContainerMap, ExitStatus, FinalStatus};
use heddle_model::{Resource, SchedulerKind};
use heddle_sched::{AppKey, Grant, NodeKey, Place, Row, Spec, Wait};

use super::{Due, Fate, Replay, app_id, index_of};
use crate::workload::Run;

/// One app, from its submission to its end. An AM that is started again keeps the tasks that were finished.
#[derive(Default)]
pub(super) struct Master {
    /// `None` until the scheduler has accepted the app.
    key: Option<AppKey>,
    /// Its queue's tally.
    tally: usize,
    /// While an AM runs.
    attempt: Option<Attempt>,
    /// One for each of the app's asks.
    backlogs: Vec<Backlog>,
    /// The asks that have been made and are not all done, and how many of their tasks are left.
    stage: Range<usize>,
    tasks_left: u64,
    /// The asks whose counts the core must be told.
    changed: Vec<usize>,
    running: ContainerMap<Task>,
    /// The containers that it waits for, as the tally has them.
    waiting: i64,
    has_started: bool,
    is_warned: bool,
    is_calling: bool,
    /// Its last call waits for bandwidth, so it cannot make another.
    is_held: bool,
    /// What held it back, when it did not start at once.
    reason: Option<&'static str>,
    /// Why it had to be withdrawn.
    refusal: Option<String>,
}

struct Attempt {
    id: AttemptId,
    container: Option<Grant>,
    started: i64,
    /// The number of the newest container that it has been granted.
    collected: i64,
}

struct Backlog {
    size: Resource,
    /// The tasks that are neither running nor done, and their number.
    runs: VecDeque<Run>,
    count: u64,
    running: u64,
    at_once: u64,
}

struct Task {
    ask: usize,
    started: i64,
    time: i64,
}

impl Backlog {
    fn wanted(&self) -> u64 {
        self.count.min(self.at_once - self.running)
    }

    /// Returns how long the task runs.
    fn start(&mut self) -> i64 {
        let run = self.runs.front_mut().expect("the core grants only what is asked for");
        let time = run.time;
        run.count -= 1;
        self.runs.pop_front_if(|run| run.count == 0);
        (self.count, self.running) = (self.count - 1, self.running + 1);
        time
    }
}

impl Replay<'_> {
    /// Carries out the core's effects, and makes the calls that follow from them. Returns whether there were any.
    pub(super) fn react(&mut self) -> bool {
        let mut has_reacted = false;
        loop {
            let effects: Vec<Effect> = self.core.drain_effects().collect();
            if effects.is_empty() && self.callers.is_empty() {
                return has_reacted;
            } else if effects.is_empty() {
                std::mem::take(&mut self.callers).into_iter().for_each(|index| self.call(index));
            }
            effects.into_iter().for_each(|effect| self.carry_out(effect));
            has_reacted = true;
        }
    }

    pub(super) fn end_task(&mut self, container: ContainerId, node: NodeKey) {
        let index = index_of(container.app());
        // It may have been killed.
        let Some(task) = self.stop_task(container) else { return };
        self.exit(container, node);
        (self.steps, self.fruitless_kills) = (self.steps + 1, 0);
        let master = self.master(index);
        master.tasks_left -= 1;
        let backlog = &master.backlogs[task.ask];
        if backlog.count >= backlog.at_once - backlog.running {
            master.changed.push(task.ask);
            self.wait_for(index, 1);
        }
        if self.master(index).tasks_left == 0 || !self.master(index).changed.is_empty() {
            self.have_call(index);
        }
    }

    pub(super) fn let_master_end(&mut self, attempt: AttemptId) {
        if self.masters[index_of(attempt.app)].is_some() {
            self.have_call(index_of(attempt.app));
        }
    }

    /// Records each app that has not ended, with the scheduler's reason.
    pub(super) fn give_up_on_the_rest(&mut self) {
        for (master, app) in self.masters.iter().zip(&self.workload.apps) {
            let Some((master, key)) = master.as_ref().and_then(|master| Some((master, master.key?))) else { continue };
            let waits = self.core.scheduler().explain(key);
            let kind = waits.first().map_or("running", |wait| wait.cause.name());
            let why = || waits.first().map_or("It was still running.".to_owned(), Wait::to_string);
            self.outcome.record_failure(master.tally, Fate::Stuck, kind, &app.name, why);
        }
    }

    fn carry_out(&mut self, effect: Effect) {
        match effect {
            Effect::App(record) => self.on_record(&record),
            Effect::Launch(grant) => self.start_master(grant.id.attempt, Some(grant)),
            Effect::Granted(grant) => self.start_task(&grant),
            Effect::Completed(completion) if completion.reported_by.is_none() => self.on_killed(&completion.exit),
            Effect::Kill { node, container } => {
                let news = NodeNews { told_to_kill: vec![container], ..NodeNews::default() };
                self.tell(Event::NodeNews { node, news });
            }
            Effect::Warned { app, containers } => self.set_warned(index_of(app), !containers.is_empty()),
            Effect::Held { app, is_held } => {
                if let Some(master) = &mut self.masters[index_of(app)] {
                    master.is_held = is_held;
                    self.have_call(index_of(app));
                }
            }
            Effect::Explained { app, waits } => {
                if let Some((master, wait)) = self.masters[index_of(app)].as_mut().zip(waits.first()) {
                    master.reason.get_or_insert(wait.cause.name());
                }
            }
            _ => {}
        }
    }

    fn on_record(&mut self, record: &AppRecord) {
        let index = index_of(record.id());
        let Some(master) = self.masters[index].as_mut() else { return };
        if master.key.is_none() {
            master.tally = self.outcome.admit(&record.queue);
            if let Some(key) = record.key {
                self.accept(index, key, record);
            }
        }
        let (Some(_), Some(latest)) = (record.key, record.attempt()) else { return self.end_app(index, record) };
        if self.master(index).attempt.as_ref().is_some_and(|attempt| attempt.id != latest.id) {
            self.stop_master(index, true);
            self.wait_for(index, 1);
        } else if record.submission.is_unmanaged() && latest.state == AttemptState::Launched {
            self.start_master(latest.id, None);
        }
    }

    fn accept(&mut self, index: usize, key: AppKey, record: &AppRecord) {
        let queue = self.books().app(key).map(|app| app.queue);
        let backlogs = self.workload.apps[index].asks.iter().map(|ask| {
            let runs = ask.runs.iter().copied().collect();
            let size = self.container_size(queue, ask.size, "a task")?;
            Ok(Backlog { size, runs, count: ask.count(), running: 0, at_once: ask.at_once })
        });
        match backlogs.collect() {
            Ok(backlogs) => self.master(index).backlogs = backlogs,
            Err(why) => {
                self.master(index).refusal = Some(why);
                self.tell(Event::Killed { app: record.id(), diagnostics: String::new() });
            }
        }
        self.master(index).key = Some(key);
        self.note_guarantee(index);
        self.wait_for(index, 1);
    }

    fn end_app(&mut self, index: usize, record: &AppRecord) {
        self.stop_master(index, false);
        self.set_warned(index, false);
        let master = self.masters[index].take().expect("the caller found it");
        let app = &self.workload.apps[index];
        (self.live_apps, self.steps) = (self.live_apps - 1, self.steps + 1);
        let (fate, why) = match (&master.refusal, record.state) {
            (Some(why), _) => (Fate::Rejected, why.as_str()),
            (None, AppState::Finished) => return self.outcome.record_finish(master.tally, self.now - app.submitted),
            (None, _) if master.key.is_some() => (Fate::Killed, record.diagnostics.as_str()),
            // The start of the core's sentence has an id that means nothing to the reader.
            (None, _) => (Fate::Rejected, record.diagnostics.split_once("rejected: ").unwrap_or_default().1),
        };
        let kind = why.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        self.outcome.record_failure(master.tally, fate, kind, &app.name, || why.to_owned());
    }

    fn start_master(&mut self, id: AttemptId, container: Option<Grant>) {
        let (index, started) = (index_of(id.app), self.now);
        if self.master(index).refusal.is_some() {
            return;
        }
        if let Some(grant) = &container {
            self.launch(grant);
            self.hold(index, grant.spec.size);
        }
        self.tell(Event::MasterRegistered { attempt: id, endpoint: Endpoint::default() });
        let master = self.master(index);
        master.attempt = Some(Attempt { id, container, started, collected: 0 });
        let (stage, has_tasks) = (master.stage.clone(), !master.backlogs.is_empty());
        self.wait_for(index, -1);
        self.ask_for(index, stage);
        if !has_tasks {
            self.note_start(index);
        }
        if self.workload.apps[index].least_time > 0 {
            self.plan(started + self.workload.apps[index].least_time, Due::MasterMayEnd(id));
        }
    }

    fn stop_master(&mut self, index: usize, was_preempted: bool) {
        let master = self.master(index);
        let (waiting, tally) = (master.waiting, master.tally);
        if let Some(Attempt { container: Some(grant), started, .. }) = master.attempt.take() {
            self.hold(index, Resource::ZERO - grant.spec.size);
            if was_preempted {
                self.outcome.record_kill(tally, self.now - started);
                self.fruitless_kills += 1;
            }
        }
        self.wait_for(index, -waiting);
    }

    fn start_task(&mut self, grant: &Grant) {
        let (index, ask, started) = (index_of(grant.id.app()), grant.spec.request as usize, self.now);
        let master = self.master(index);
        let time = master.backlogs[ask].start();
        master.running.insert(grant.id.into(), Task { ask, started, time });
        master.attempt.iter_mut().for_each(|attempt| attempt.collected = grant.id.number);
        let size = master.backlogs[ask].size;
        self.launch(grant);
        self.hold(index, size);
        self.wait_for(index, -1);
        self.note_start(index);
        self.have_call(index);
        self.plan(started + time, Due::TaskEnds(grant.id, grant.node));
    }

    fn stop_task(&mut self, container: ContainerId) -> Option<Task> {
        let index = index_of(container.app());
        let master = self.masters[index].as_mut()?;
        let task = master.running.remove(container.into())?;
        master.backlogs[task.ask].running -= 1;
        let size = master.backlogs[task.ask].size;
        self.hold(index, Resource::ZERO - size);
        Some(task)
    }

    /// The task starts again from nothing.
    fn on_killed(&mut self, exit: &Exit) {
        let index = index_of(exit.container.app());
        let Some(task) = self.stop_task(exit.container) else { return };
        let master = self.master(index);
        let backlog = &mut master.backlogs[task.ask];
        backlog.runs.push_front(Run { count: 1, time: task.time });
        backlog.count += 1;
        master.changed.push(task.ask);
        let tally = master.tally;
        self.wait_for(index, 1);
        self.have_call(index);
        if exit.status == ExitStatus::PREEMPTED {
            self.outcome.record_kill(tally, self.now - task.started);
            self.fruitless_kills += 1;
        }
    }

    /// The AM moves on to its next stage if it can, and tells the core what it has heard of and what it wants.
    fn call(&mut self, index: usize) {
        let (app, now) = (&self.workload.apps[index], self.now);
        let Some(master) = self.masters[index].as_mut() else { return };
        let Some(&Attempt { id, started, collected, .. }) = master.attempt.as_ref().filter(|_| !master.is_held) else {
            master.is_calling = false;
            return;
        };
        if master.tasks_left == 0 {
            let (start, mut stages) =
                (master.stage.end, app.asks[master.stage.end..].chunk_by(|a, b| a.stage == b.stage));
            let Some(stage) = stages.next() else {
                master.is_calling = false;
                if now >= started + app.least_time {
                    self.finish(index, id);
                }
                return;
            };
            master.stage = start..start + stage.len();
            master.tasks_left = stage.iter().map(|ask| ask.count()).sum();
            self.ask_for(index, start..start + stage.len());
        }
        let master = self.master(index);
        master.is_calling = false;
        let mut changed = std::mem::take(&mut master.changed);
        changed.sort_unstable();
        changed.dedup();
        let row = |at: usize| {
            let backlog = &master.backlogs[at];
            let spec =
                Spec { size: backlog.size, priority: app.asks[at].priority, request: at as i64, ..Spec::default() };
            Row { spec, place: Place::Any, count: backlog.wanted() as u32, relax: true }
        };
        let (rows, is_first): (Vec<Row>, _) = (changed.into_iter().map(row).collect(), !master.has_started);
        self.tell(match rows.is_empty() {
            true => Event::Collected { attempt: id, through: collected },
            false => Event::MasterNews { attempt: id, news: MasterNews { collected, rows, ..MasterNews::default() } },
        });
        if is_first {
            self.tell(Event::Explain { app: app_id(index) });
        }
    }

    fn finish(&mut self, index: usize, attempt: AttemptId) {
        let (status, diagnostics, tracking_url) = (FinalStatus::Succeeded, String::new(), String::new());
        self.tell(Event::MasterUnregistered { attempt, status, diagnostics, tracking_url });
        if let Some(grant) = self.master(index).attempt.as_ref().and_then(|attempt| attempt.container.clone()) {
            self.exit(grant.id, grant.node);
        }
    }

    fn ask_for(&mut self, index: usize, asks: Range<usize>) {
        let master = self.master(index);
        let wanted: u64 = master.backlogs[asks.clone()].iter().map(Backlog::wanted).sum();
        master.changed.extend(asks);
        self.wait_for(index, wanted as i64);
        self.have_call(index);
    }

    fn have_call(&mut self, index: usize) {
        if !std::mem::replace(&mut self.master(index).is_calling, true) {
            self.callers.push(index);
        }
    }

    fn launch(&mut self, grant: &Grant) {
        let news = NodeNews { launched: vec![grant.id], ..NodeNews::default() };
        self.tell(Event::NodeNews { node: grant.node, news });
    }

    fn exit(&mut self, container: ContainerId, node: NodeKey) {
        let exited = vec![Exit { container, status: ExitStatus(0), diagnostics: String::new() }];
        self.tell(Event::NodeNews { node, news: NodeNews { exited, ..NodeNews::default() } });
    }

    fn note_start(&mut self, index: usize) {
        let master = self.master(index);
        if std::mem::replace(&mut master.has_started, true) {
            return;
        }
        let (tally, reason) = (master.tally, master.reason);
        self.outcome.record_start(tally, self.now - self.workload.apps[index].submitted, reason);
        self.note_guarantee(index);
    }

    fn note_guarantee(&mut self, index: usize) {
        let (key, tally) = (self.master(index).key, self.master(index).tally);
        let books = self.core.scheduler().books();
        let guarantee = key.and_then(|key| books.app(key)).map(|app| {
            let share = books.queue(app.queue).share();
            let amount = if books.policy().kind == SchedulerKind::Fair { share.steady_share } else { share.guarantee };
            self.setup.share(&amount, &self.setup.total())
        });
        self.outcome.record_guarantee(tally, guarantee);
    }

    fn set_warned(&mut self, index: usize, is_warned: bool) {
        if let Some(master) = &mut self.masters[index] {
            self.warned_apps += usize::from(is_warned);
            self.warned_apps -= usize::from(std::mem::replace(&mut master.is_warned, is_warned));
        }
    }

    fn hold(&mut self, index: usize, change: Resource) {
        let tally = self.master(index).tally;
        self.outcome.change(self.setup, tally, self.now, |level| level.used += change);
    }

    fn wait_for(&mut self, index: usize, containers: i64) {
        let master = self.master(index);
        master.waiting += containers;
        let tally = master.tally;
        self.outcome.change(self.setup, tally, self.now, |level| level.waiting += containers);
    }

    fn master(&mut self, index: usize) -> &mut Master {
        self.masters[index].as_mut().expect("the core speaks only of apps that have not ended")
    }
}
