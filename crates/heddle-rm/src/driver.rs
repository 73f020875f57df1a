//! Runs the core: a turn takes the mail, decides, publishes the totals, and files the effects.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::{AppRecord, Core, Effect, Event, Refused, Settings};
use heddle_model::AppId;
use heddle_sched::{Grant, Progress};
use tokio::sync::oneshot;
use tracing::{info, warn};

use crate::apps::AppTable;
use crate::cluster::Cluster;
use crate::inbox::Mail;
use crate::nodes::NodeTable;

/// The scheduler's work in one turn: a few milliseconds, after which waiting mail gets its chance.
const PASS_BUDGET: u64 = 20_000;

pub(crate) struct Driver<L> {
    cluster: Arc<Cluster>,
    core: Core,
    launch: L,
    mail: Vec<Mail>,
    receipts: Vec<oneshot::Sender<Refused>>,
}

impl<L: FnMut(Grant)> Driver<L> {
    /// `launch` starts an AM, and must not block.
    pub(crate) fn new(cluster: Arc<Cluster>, launch: L) -> Driver<L> {
        let settings = Settings {
            allocation_expiry: cluster.settings.allocation_expiry,
            settling_time: cluster.settings.settling_time,
            finished_apps_kept: cluster.settings.max_completed_apps,
            master_blacklist_threshold: cluster.settings.am_blacklist_threshold,
        };
        let core = Core::new(settings, Arc::new(cluster.settings.policy.clone()), cluster.now());
        let mut driver = Driver { cluster, core, launch, mail: Vec::new(), receipts: Vec::new() };
        // Readers need the queues from the first call on.
        driver.turn();
        driver
    }

    pub(crate) fn run(mut self) {
        let mut patience = Duration::ZERO;
        while self.cluster.inbox.wait(patience) {
            patience = self.turn();
        }
    }

    /// Returns how long the next turn can wait if no mail comes.
    pub(crate) fn turn(&mut self) -> Duration {
        self.cluster.inbox.take(&mut self.mail);
        self.core.advance_to(self.cluster.now());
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
        let progress = self.core.decide(PASS_BUDGET);
        self.core.publish(&mut self.cluster.books.write());
        self.file_effects();
        self.receipts.clear();
        match progress {
            Progress::Unfinished => Duration::ZERO,
            Progress::Settled => self.core.next_deadline().map_or(Duration::MAX, |due| due.since(self.cluster.now())),
        }
    }

    #[cfg(test)]
    pub(crate) fn core(&self) -> &Core {
        &self.core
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
                    apps[completion.exit.container.app()].state.lock().outbox.push_completion(completion);
                }
                Effect::App(record) => file_record(cluster, &apps, &nodes, record),
                Effect::Explained { app, waits } => apps[app].state.lock().waits = Some((waits, now)),
                Effect::Warned { app, containers } => apps[app].state.lock().outbox.warn(containers),
                Effect::Rejected { app, spec, count } => apps[app].state.lock().outbox.push_rejection(spec, count),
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

fn file_record(cluster: &Cluster, apps: &AppTable, nodes: &NodeTable, record: Arc<AppRecord>) {
    let (id, link) = (record.id(), &apps[record.id()]);
    match record.attempt() {
        Some(attempt) if attempt.state.expects_calls() => link.heard.start(&cluster.ticks),
        _ => link.heard.stop(),
    }
    let change = link.state.lock().update(record.clone());
    if change.before.as_ref().is_none_or(|before| before.state != record.state || before.queue != record.queue) {
        apps.count(&record, change.before.as_deref());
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
