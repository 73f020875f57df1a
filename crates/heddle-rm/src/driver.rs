//! Runs the core: a turn takes the mail, decides, publishes the totals, and files the effects.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::{AppRecord, Core, Effect, Event, Refused, Settings};
use heddle_model::{AppId, Time};
use heddle_plan::Reservation;
use heddle_sched::{Grant, Progress};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::oneshot;
use tokio::time::Instant;
use tracing::{info, warn};

use crate::apps::AppTable;
use crate::cluster::Cluster;
use crate::inbox::{Mail, Receipt};
use crate::nodes::NodeTable;

/// The scheduler's work in one turn: a few milliseconds, after which waiting mail gets its chance.
const PASS_BUDGET: u64 = 20_000;
/// The same for a turn on a caller's thread, which has other connections to serve.
const CALLERS_BUDGET: u64 = 4_000;
/// A plan's steps are far quicker than the reports that a user's budget is priced for.
const PLAN_STEPS_PER_OP: u64 = 500;
const NEVER: Time = Time(i64::MAX);

/// Turns are taken one at a time, mostly by the thread in [`Driver::run`].
pub(crate) struct Driver {
    cluster: Arc<Cluster>,
    turns: Mutex<Turns>,
}

struct Turns {
    cluster: Arc<Cluster>,
    core: Core,
    launch: Box<dyn FnMut(Grant) + Send>,
    mail: Vec<Mail>,
    receipts: Vec<oneshot::Sender<Refused>>,
    /// When the next one is due if no mail comes.
    due: Time,
}

impl Driver {
    /// `launch` starts an AM, and must not block.
    pub(crate) fn new(cluster: Arc<Cluster>, launch: impl FnMut(Grant) + Send + 'static) -> Driver {
        let settings = Settings {
            allocation_expiry: cluster.settings.allocation_expiry,
            settling_time: cluster.settings.settling_time,
            finished_apps_kept: cluster.settings.max_completed_apps,
            master_blacklist_threshold: cluster.settings.am_blacklist_threshold,
        };
        let core = Core::new(settings, Arc::new(cluster.settings.policy.clone()), cluster.now());
        let (mail, receipts, due) = Default::default();
        let mut turns = Turns { cluster: cluster.clone(), core, launch: Box::new(launch), mail, receipts, due };
        // Readers need the queues from the first call on.
        turns.take(PASS_BUDGET);
        Driver { cluster, turns: Mutex::new(turns) }
    }

    pub(crate) fn run(&self) {
        let mut patience = Duration::ZERO;
        while self.cluster.inbox.wait(patience) {
            patience = self.turn();
        }
    }

    /// Returns how long the next turn can wait if no mail comes.
    pub(crate) fn turn(&self) -> Duration {
        let mut turns = self.turns.lock();
        turns.take(PASS_BUDGET);
        if turns.due == NEVER { Duration::MAX } else { turns.due.since(self.cluster.now()) }
    }

    /// As [`Inbox::send`](crate::inbox::Inbox::send), but where the core has nothing else to do, the caller takes the
    /// turn. Waking another thread and being woken by it takes longer than a grant. The caller must hold no lock.
    pub(crate) fn send(&self, event: Event) -> Receipt {
        let inbox = &self.cluster.inbox;
        let is_idle = |turns: &MutexGuard<'_, Turns>| turns.due > self.cluster.now() && !inbox.is_urgent();
        let Some(mut turns) = self.turns.try_lock().filter(is_idle) else { return inbox.send(event) };
        let (receipt, was_due) = (inbox.send_quietly(event), turns.due);
        turns.take(CALLERS_BUDGET);
        if turns.due < was_due {
            inbox.ring();
        }
        receipt
    }

    #[cfg(test)]
    pub(crate) fn audit(&self) {
        self.turns.lock().core.audit();
    }
}

impl Turns {
    fn take(&mut self, budget: u64) {
        let now = self.cluster.now();
        let (began, mailed) = (Instant::now(), self.cluster.inbox.take(&mut self.mail));
        self.core.advance_to(now);
        for mail in self.mail.drain(..) {
            let (event, receipt) = match mail {
                Mail::Event(event, receipt) => (event, receipt),
                Mail::Node(link) => (Event::NodeNews { node: link.key, news: link.state.lock().take_news() }, None),
            };
            match (self.core.handle(event), receipt) {
                (Ok(()), receipt) => self.receipts.extend(receipt),
                (Err(refused), Some(receipt)) => _ = receipt.send(refused),
                (Err(refused), None) => warn!("{refused}"),
            }
        }
        let progress = self.core.decide(budget);
        self.core.publish(&mut self.cluster.books.write());
        self.file_effects();
        self.receipts.clear();
        let (ended, served) = (Instant::now(), self.core.scheduler().served());
        self.cluster.meters.lock().note_turn(ended - began, ended - mailed.unwrap_or(began), served);
        self.due = match progress {
            Progress::Unfinished => now,
            Progress::Settled => self.core.next_deadline().unwrap_or(NEVER),
        };
    }

    fn file_effects(&mut self) {
        let cluster = &*self.cluster;
        let now = cluster.now();
        let mut dropped: Vec<AppId> = Vec::new();
        let (apps, nodes) = (cluster.apps.read(), cluster.nodes.read());
        for effect in self.core.drain_effects() {
            match effect {
                Effect::Granted(grant) => apps[grant.id.app()].state.lock().outbox.push_grant(grant, now),
                Effect::Completed(completion) => {
                    apps[completion.exit.container.app()].state.lock().complete(completion, now);
                }
                Effect::App(record) => file_record(cluster, &apps, &nodes, record),
                Effect::Explained { app, waits } => apps[app].state.lock().waits = Some((waits, now)),
                Effect::Warned { app, containers } => apps[app].state.lock().outbox.warn(containers),
                Effect::Rejected { app, spec, count } => apps[app].state.lock().outbox.push_rejection(spec, count),
                // It can come a turn after its app's end.
                Effect::Held { app, is_held } => _ = apps.get(app).map(|app| app.held.send_replace(is_held)),
                Effect::Reserved(reservation) => file_reservation(cluster, reservation),
                Effect::Unreserved { id, dropped } => {
                    cluster.reservations.write().remove(&id);
                    dropped.then(|| warn!("{id} is dropped: its plan has shrunk, and it no longer fits"));
                }
                Effect::Planned { user, steps } => {
                    cluster.budgets.of(&user, now).large.charge(steps / PLAN_STEPS_PER_OP, now)
                }
                Effect::AppDropped(app) => dropped.push(app),
                Effect::Launch(grant) => {
                    apps[grant.id.app()].state.lock().outbox.add_master(&grant, now);
                    (self.launch)(grant);
                }
                Effect::Kill { node, container } => nodes.order(node, |orders| orders.kill.push(container)),
                Effect::Forget { node, container } => nodes.order(node, |orders| orders.forget.push(container)),
                Effect::CleanUp { node, app } => nodes.order(node, |orders| _ = orders.clean_up.insert(app)),
            }
        }
        drop((apps, nodes));
        if !dropped.is_empty() {
            let mut apps = cluster.apps.write();
            dropped.into_iter().for_each(|app| apps.remove(app));
            apps.forget_removed_queues(&cluster.books.read());
        }
    }
}

fn file_reservation(cluster: &Cluster, reservation: Arc<Reservation>) {
    let (user, queue, window) = (&*reservation.user, &*reservation.plan, reservation.window());
    info!(user, queue, "{} is booked from {} to {}", reservation.id, window.start, window.end);
    cluster.reservations.write().insert(reservation.id, reservation);
}

fn file_record(cluster: &Cluster, apps: &AppTable, nodes: &NodeTable, record: Arc<AppRecord>) {
    let (id, link) = (record.id(), &apps[record.id()]);
    match record.attempt() {
        Some(attempt) if attempt.state.expects_calls() => link.heard.start(&cluster.ticks),
        _ => link.heard.stop(),
    }
    let change = link.state.lock().update(record.clone());
    apps.reindex(&record);
    if change.before.as_ref().is_none_or(|before| before.state != record.state || before.queue != record.queue) {
        apps.count(&record, change.before.as_deref());
        if record.state.is_over() {
            cluster.meters.lock().note_end(record.state);
        }
        let (user, queue) = (&*record.submission.user, &*record.queue);
        info!(
            user,
            queue,
            diagnostics = Some(&*record.diagnostics).filter(|text| !text.is_empty()),
            "{id} is {}",
            record.state
        );
    }
    nodes.acknowledge(&change.unclaimed);
    for node in change.to_clean_up {
        nodes.order(node, |orders| _ = orders.clean_up.insert(id));
    }
}
