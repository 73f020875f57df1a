//! Drives a `Core`, playing its nodes and AMs. Every step runs until it settles, and is checked.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::{
    AppRecord, Core, Effect, Endpoint, Event, Exit, MasterNews, NodeNews, Refused, Settings, Submission,
};
use heddle_model::{AppId, AttemptId, ContainerId, ExitStatus, FinalStatus, QueuePolicy, Resource};
use heddle_model::{Definition, ReservationId, SchedulerPolicy, Stage, StageOrder, Time};
use heddle_plan::Request;
use heddle_sched::{AppBook, Books, Cause, Grant, NodeFacts, NodeKey, Place, Progress, QueueShare, Row, Spec};
use slotmap::SlotMap;

use crate::checks::{self, Budgets, Ledger};

pub(crate) const EXPIRY_MS: i64 = 600_000;

pub(crate) struct Rig {
    /// Of each pass.
    pub(crate) budget: u64,
    /// The audits cost as much as there is of everything, so large set-ups turn them off.
    pub(crate) audits: bool,
    pub(crate) effects: Vec<Effect>,
    pub(crate) ledger: Ledger,
    budgets: Budgets,
    core: Core,
    published: Books,
    now: Time,
    names: SlotMap<NodeKey, NodeFacts>,
    records: BTreeMap<AppId, Arc<AppRecord>>,
}

pub(crate) fn gb(memory: i64) -> Resource {
    Resource::new(memory * 1024, 1)
}

pub(crate) fn settings() -> Settings {
    Settings {
        allocation_expiry: Duration::from_millis(EXPIRY_MS as u64),
        settling_time: Duration::from_secs(10),
        finished_apps_kept: 5,
        master_blacklist_threshold: None,
    }
}

/// A leaf that only its maximum limits.
pub(crate) fn open_queue(name: &str, capacity: f32) -> QueuePolicy {
    let mut queue = QueuePolicy::new(name, capacity);
    (queue.user_limit_factor, queue.share.am_share, queue.maximum_apps) = (None, Some(1.0), Some(usize::MAX));
    queue
}

pub(crate) fn policy(queues: Vec<QueuePolicy>) -> SchedulerPolicy {
    let mut policy = SchedulerPolicy::default();
    (policy.root.children, policy.apps_per_user) = (queues, usize::MAX);
    policy
}

/// A relaxed row of priority 1. `place` is `*`, a host or a rack.
pub(crate) fn row(place: &str, count: u32, size: Resource) -> Row {
    let place = if place == "*" { Place::Any } else { Place::Named(place.into()) };
    Row { spec: Spec { size, priority: 1, ..Spec::default() }, place, count, relax: true }
}

pub(crate) fn strict(row: Row) -> Row {
    Row { relax: false, ..row }
}

/// Rows that accept only this host, which is in `/r`.
pub(crate) fn only_on(host: &str, count: u32, size: Resource) -> Vec<Row> {
    vec![row(host, count, size), strict(row("/r", count, size)), strict(row("*", count, size))]
}

/// Gives an app an AM, which runs where the rows say.
pub(crate) fn managed(app: &mut Submission, rows: Vec<Row>) {
    app.master_rows = rows;
    app.master_rows.iter_mut().for_each(|row| row.spec.master = true);
}

impl Rig {
    pub(crate) fn new(policy: &SchedulerPolicy, settings: Settings) -> Rig {
        let now = Time(1_700_000_000_000);
        let core = Core::new(settings, Arc::new(policy.clone()), now);
        let (effects, ledger, budgets, published, names, records) = Default::default();
        Rig { budget: u64::MAX, audits: true, effects, ledger, budgets, core, published, now, names, records }
    }

    /// Nodes `h0`, `h1` and so on in `/r`, with these sizes in GB.
    pub(crate) fn cluster(policy: &SchedulerPolicy, sizes: &[i64]) -> (Rig, Vec<NodeKey>) {
        let mut rig = Rig::new(policy, settings());
        let nodes = sizes.iter().enumerate().map(|(n, &size)| rig.add_node(&format!("h{n}"), "/r", gb(size))).collect();
        (rig, nodes)
    }

    /// A cluster with the one open queue `a`.
    pub(crate) fn open(sizes: &[i64]) -> (Rig, Vec<NodeKey>) {
        Rig::cluster(&policy(vec![open_queue("a", 1.0)]), sizes)
    }

    /// Holds back the decisions until all of `events` have happened.
    pub(crate) fn together<T>(&mut self, events: impl FnOnce(&mut Rig) -> T) -> T {
        let budget = std::mem::take(&mut self.budget);
        let result = events(self);
        self.budget = budget;
        self.settle();
        result
    }

    pub(crate) fn wait(&mut self, millis: i64) {
        self.now.0 += millis;
        self.core.advance_to(self.now);
        self.settle();
    }

    /// Lets time pass, and the nodes carry out any kills. Whoever lost a container must not get its space back.
    pub(crate) fn watch_preemption(&mut self, millis: i64) {
        self.tell_kills();
        let (before, known) = (self.ledger.live.clone(), self.ledger.preempted.len());
        self.wait(millis);
        self.tell_kills();
        for victim in &self.ledger.preempted[known..] {
            let is_new = |grant: &&Grant| !before.contains_key(&grant.id) && grant.node == victim.node;
            let first = self
                .effects
                .iter()
                .filter_map(checks::granted)
                .filter(is_new)
                .find(|grant| self.ledger.live.contains_key(&grant.id));
            assert!(
                first.is_none_or(|grant| grant.id.app() != victim.id.app()),
                "the space of {} went back",
                victim.id
            );
        }
    }

    pub(crate) fn add_node(&mut self, host: &str, rack: &str, total: Resource) -> NodeKey {
        let node = self.names.insert(NodeFacts { host: host.into(), rack: rack.into(), ..NodeFacts::default() });
        self.size_node(node, total);
        node
    }

    /// Also brings back a node that was lost.
    pub(crate) fn size_node(&mut self, node: NodeKey, total: Resource) {
        self.change_node(node, |facts| facts.total = total);
    }

    pub(crate) fn change_node(&mut self, node: NodeKey, change: impl FnOnce(&mut NodeFacts)) {
        change(&mut self.names[node]);
        self.send(Event::NodeUsable { node, facts: self.names[node].clone() });
    }

    pub(crate) fn lose_node(&mut self, node: NodeKey) {
        self.core.handle(Event::NodeUnusable { node }).unwrap();
        self.take_effects();
        self.ledger.untold.retain(|_, grant| grant.node != node);
        self.settle();
    }

    pub(crate) fn report(&mut self, node: NodeKey, news: NodeNews) {
        for id in news.told_to_kill.iter().chain(news.exited.iter().map(|exit| &exit.container)) {
            self.ledger.untold.retain(|other, grant| (other, grant.node) != (id, node));
        }
        self.send(Event::NodeNews { node, news });
    }

    pub(crate) fn launch(&mut self, grant: &Grant) {
        self.report(grant.node, NodeNews { launched: vec![grant.id], ..NodeNews::default() });
    }

    pub(crate) fn exit(&mut self, grant: &Grant, status: i32) {
        let exit = Exit { container: grant.id, status: ExitStatus(status), diagnostics: "why".to_owned() };
        self.report(grant.node, NodeNews { exited: vec![exit], ..NodeNews::default() });
    }

    pub(crate) fn confirm_size(&mut self, grant: &Grant, size: Resource) {
        self.report(grant.node, NodeNews { grown: vec![(grant.id, size)], ..NodeNews::default() });
    }

    pub(crate) fn tell_kills(&mut self) {
        for grant in self.ledger.untold.values().cloned().collect::<Vec<_>>() {
            self.report(grant.node, NodeNews { told_to_kill: vec![grant.id], ..NodeNews::default() });
        }
    }

    /// The app is unmanaged unless `change` makes it [`managed`].
    pub(crate) fn submit(&mut self, user: &str, queue: &str, change: impl FnOnce(&mut Submission)) -> AppId {
        let id = AppId { cluster: 1, number: self.records.len() as i32 + 1 };
        let mut submission =
            Submission { id, user: user.into(), queue: queue.to_owned(), max_attempts: 2, ..Submission::default() };
        change(&mut submission);
        self.send(Event::Submitted(Arc::new(submission)));
        id
    }

    /// Submits an unmanaged app, and registers it.
    pub(crate) fn start(&mut self, user: &str, queue: &str) -> AppId {
        let app = self.submit(user, queue, |_| {});
        self.register(app);
        app
    }

    pub(crate) fn register(&mut self, app: AppId) {
        let attempt = self.attempt(app);
        self.core.handle(Event::MasterLaunched { attempt }).unwrap();
        self.send(Event::MasterRegistered { attempt, endpoint: Endpoint::default() });
    }

    pub(crate) fn unregister(&mut self, app: AppId) {
        let (attempt, (diagnostics, tracking_url)) = (self.attempt(app), Default::default());
        self.send(Event::MasterUnregistered { attempt, status: FinalStatus::Succeeded, diagnostics, tracking_url });
    }

    pub(crate) fn kill(&mut self, app: AppId) {
        self.send(Event::Killed { app, diagnostics: "killed".to_owned() });
    }

    pub(crate) fn break_attempt(&mut self, attempt: AttemptId) {
        self.send(Event::AttemptBroke { attempt, diagnostics: "silence".to_owned() });
    }

    /// A call from an AM that has heard of all its containers, unless `write` says otherwise.
    pub(crate) fn call(&mut self, app: AppId, write: impl FnOnce(&mut MasterNews)) {
        let attempt = self.attempt(app);
        let newest = self.ledger.granted.range(attempt.container(0)..attempt.container(i64::MAX)).next_back();
        let mut news = MasterNews { collected: newest.map_or(0, |id| id.number), ..MasterNews::default() };
        write(&mut news);
        self.send(Event::MasterNews { attempt, news });
    }

    pub(crate) fn ask(&mut self, app: AppId, rows: Vec<Row>) {
        self.call(app, |news| news.rows = rows);
    }

    pub(crate) fn resize(&mut self, app: AppId, container: ContainerId, size: Resource) {
        self.call(app, |news| news.resized = vec![(container, size)]);
    }

    /// Books stages of so many containers of 1 GB for so many seconds, one after another from `start` seconds on.
    pub(crate) fn reserve(
        &mut self,
        plan: &str,
        name: &str,
        stages: &[(i32, i64)],
        start: i64,
    ) -> Result<ReservationId, Refused> {
        let id = ReservationId {
            cluster: 1,
            number: self.ledger.reservations.last_key_value().map_or(1, |last| last.0.number + 1),
        };
        let request = self.request(id, name, stages, start);
        self.attempt_to(Event::Reserved { queue: plan.to_owned(), request }).map(|()| id)
    }

    pub(crate) fn request(&self, id: ReservationId, name: &str, stages: &[(i32, i64)], start: i64) -> Box<Request> {
        let stages: Vec<Stage> = stages
            .iter()
            .map(|&(count, seconds)| Stage { size: gb(1), count, gang: count, duration: 1000 * seconds })
            .collect();
        let arrival = Time((self.now.0 / 1000 + start) * 1000);
        let deadline = Time(arrival.0 + stages.iter().map(|stage| stage.duration).sum::<i64>());
        let (name, order) = (name.to_owned(), StageOrder::InOrder);
        let definition = Definition { name, arrival, deadline, order, stages, period: 0, priority: None };
        Box::new(Request { id, user: "u".into(), definition })
    }

    pub(crate) fn is_held(&self, app: AppId) -> bool {
        self.ledger.held.contains(&app)
    }

    pub(crate) fn book(&self, app: AppId) -> &AppBook {
        self.published.app(self.record(app).key.unwrap()).unwrap()
    }

    /// The most ops that the app's queues can have saved up.
    pub(crate) fn saved_ops(&self, app: AppId) -> usize {
        let terms = self.published.queue(self.book(app).queue).policy.bandwidth;
        10 * terms.guaranteed.max(terms.maximum).unwrap_or(0) as usize
    }

    pub(crate) fn ops_of(&self, queue: &str) -> u64 {
        self.published.queue(self.published.find_queue(queue).unwrap()).ops
    }

    pub(crate) fn causes(&self, app: AppId) -> Vec<Cause> {
        self.core.scheduler().explain(self.record(app).key.unwrap()).into_iter().map(|wait| wait.cause).collect()
    }

    pub(crate) fn record(&self, app: AppId) -> &AppRecord {
        &self.records[&app]
    }

    pub(crate) fn attempt(&self, app: AppId) -> AttemptId {
        self.record(app).attempt().map_or(app.attempt(1), |attempt| attempt.id)
    }

    pub(crate) fn master(&self, app: AppId) -> Option<Grant> {
        self.record(app).attempt()?.master.clone()
    }

    /// The app's live containers other than its AM, oldest first.
    pub(crate) fn tasks(&self, app: AppId) -> Vec<Grant> {
        self.ledger.live.values().filter(|grant| grant.id.app() == app && !grant.spec.master).cloned().collect()
    }

    pub(crate) fn share(&self, queue: &str) -> &QueueShare {
        self.published.queue(self.published.find_queue(queue).unwrap()).share()
    }

    pub(crate) fn headroom(&self, app: AppId) -> Resource {
        self.published.headroom(self.record(app).key.unwrap())
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.published.app_count() == 0 && self.core.next_deadline().is_none()
    }

    pub(crate) fn cost(&mut self, steps: impl FnOnce(&mut Rig)) -> u64 {
        let before = self.core.scheduler().work();
        steps(self);
        self.core.scheduler().work() - before
    }

    pub(crate) fn attempt_to(&mut self, event: Event) -> Result<(), Refused> {
        let outcome = self.core.handle(event);
        self.take_effects();
        self.settle();
        outcome
    }

    fn send(&mut self, event: Event) {
        self.attempt_to(event).unwrap();
    }

    fn settle(&mut self) {
        if self.budget == 0 {
            return;
        }
        for passes in 0.. {
            assert!(passes < 100_000, "the passes never settle");
            let before = checks::usage(self.core.scheduler().books());
            let progress = self.core.decide(self.budget.min(1_000_000));
            let preempted = self.ledger.preempted.len();
            self.take_effects();
            let (books, victims) = (self.core.scheduler().books(), &self.ledger.preempted[preempted..]);
            let holds = books.partitions().map(|(id, _)| books.queue(books.root()).share_in(id).held.containers);
            assert!(victims.is_empty() || holds.sum::<i64>() > 0, "a container was killed for nobody");
            checks::maxima_held(self.core.scheduler().books(), &before);
            if progress == Progress::Settled {
                break;
            }
        }
        self.core.publish(&mut self.published);
        if self.audits {
            let scheduler = self.core.scheduler();
            self.core.audit();
            scheduler.audit_settled();
            assert!(self.core.next_deadline().is_none_or(|due| due > self.now), "a deadline has been missed");
            self.ledger.agrees_with(scheduler.books());
            self.ledger.reservations_are_kept(scheduler.books(), self.now);
            self.budgets.are_kept(scheduler.books(), self.now);
            let usable: Vec<_> = self
                .names
                .iter()
                .filter(|(key, _)| scheduler.books().node(*key).is_some())
                .map(|node| node.1)
                .collect();
            self.records.values().for_each(|record| checks::reasons_are_true(scheduler, record, &usable));
            let apps = self.records.values().filter_map(|record| record.key);
            checks::same_books(scheduler.books(), &self.published, apps, self.names.keys(), self.now);
        }
    }

    fn take_effects(&mut self) {
        for effect in self.core.drain_effects().collect::<Vec<_>>() {
            if let Effect::App(record) = &effect {
                self.records.insert(record.id(), record.clone());
            }
            self.ledger.enter(&effect, self.audits.then(|| self.core.scheduler().books()));
            self.effects.push(effect);
        }
    }
}
