//! Who waits and why, over all apps.
//!
//! Who waits is read from the books, and is exact. Why is the core's work, at up to a walk of the nodes for each ask,
//! so it is sampled: a reader has a few apps explained, one a turn, and the others keep the reasons that they have.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::{AppRecord, Event};
use heddle_model::Time;
use heddle_sched::{Demand, Wait};
use tokio::task::yield_now;
use tokio::time::{Instant, timeout};

use crate::View;
use crate::apps::AppLink;
use crate::cluster::Cluster;
use crate::explain::sentence;
use crate::inbox::Receipt;

/// All readers share one answer for this long.
const SHARED_FOR: Duration = Duration::from_secs(1);
/// Readers wait for the core during at most one part in so many of the time, which bounds its work for them.
const DUTY: u32 = 50;
const LONGEST_SAMPLING: Duration = Duration::from_millis(50);
/// A reader does without an explanation that takes longer.
const PATIENCE: Duration = Duration::from_millis(100);
const APPS_LISTED: usize = 500;
/// The head of the list is what people look at, so it has half of the explanations to itself.
const HEAD: usize = 20;
const HEAD_FRESH_FOR: Duration = Duration::from_secs(1);
const REST_FRESH_FOR: Duration = Duration::from_secs(10);
/// An older reason counts as none.
const BELIEVED_FOR: Duration = Duration::from_secs(300);
/// Between these the table's lock is let go, and other tasks run.
const APPS_AT_ONCE: usize = 512;

/// The apps that want containers which they do not have, at one moment.
#[derive(Default)]
pub struct Waiting {
    pub at: Time,
    pub total: usize,
    /// How many of those have no known reason yet. They are in no count by cause.
    pub unexplained: usize,
    /// The 500 that have waited longest, in that order.
    pub apps: Vec<WaitingApp>,
    pub by_cause: BTreeMap<&'static str, usize>,
    /// By the path of each leaf where an app waits.
    pub by_queue: BTreeMap<Arc<str>, QueueWaits>,
}

pub struct WaitingApp {
    /// It has the app's id, name, user and queue.
    pub record: Arc<AppRecord>,
    /// It has wanted a container, and been granted none, since then.
    pub since: Time,
    pub reason: Option<Reason>,
}

/// What holds back the app, or else the first of its asks.
pub struct Reason {
    /// See [`Cause::name`](heddle_sched::Cause::name).
    pub cause: &'static str,
    pub sentence: String,
    /// When it was worked out.
    pub at: Time,
}

pub struct QueueWaits {
    pub total: usize,
    pub unexplained: usize,
    pub by_cause: BTreeMap<&'static str, usize>,
    /// That of the app which has waited longest.
    pub since: Time,
}

#[derive(Default)]
pub(crate) struct Sampler {
    last: Option<Arc<Waiting>>,
    sampled_at: Option<Instant>,
    /// No other explanation is asked for until this one has come.
    unanswered: Option<Receipt>,
}

struct Waiter {
    demand: Demand,
    link: Arc<AppLink>,
    record: Arc<AppRecord>,
    /// The core's last word on this demand, and when that came.
    waits: Option<(Arc<[Wait]>, Time)>,
}

impl View {
    /// It is up to a second old. Nothing is done for it between calls.
    pub async fn waiting(&self) -> Arc<Waiting> {
        let cluster = &*self.0;
        let mut sampler = cluster.sampler.lock().await;
        if let Some(last) = sampler.last.as_ref().filter(|last| cluster.now().since(last.at) < SHARED_FOR) {
            return last.clone();
        }
        let mut waiters = waiters(cluster).await;
        sampler.explain_some(cluster, &mut waiters).await;
        sampler.last.insert(Arc::new(summarize(cluster, &waiters))).clone()
    }
}

impl Sampler {
    async fn explain_some(&mut self, cluster: &Cluster, waiters: &mut [Waiter]) {
        let began = Instant::now();
        // Spent in advance, since a reader may hang up halfway.
        let earned = self.sampled_at.replace(began).map_or(LONGEST_SAMPLING, |last| (began - last) / DUTY);
        for index in in_turn(waiters, cluster.now()) {
            if !self.is_answered().await || began.elapsed() >= earned.min(LONGEST_SAMPLING) {
                return;
            }
            let waiter = &mut waiters[index];
            self.unanswered = Some(cluster.inbox.send(Event::Explain { app: waiter.record.id() }));
            if !self.is_answered().await {
                return;
            }
            if let Some(fresh) = Waiter::new(waiter.demand, &waiter.link) {
                *waiter = fresh;
            }
        }
    }

    async fn is_answered(&mut self) -> bool {
        match &mut self.unanswered {
            Some(receipt) => timeout(PATIENCE, receipt.handled()).await.is_ok(),
            None => true,
        }
    }
}

impl Waiter {
    fn new(demand: Demand, link: &Arc<AppLink>) -> Option<Waiter> {
        let state = link.state.lock();
        let record = state.record().filter(|record| !record.state.is_over())?.clone();
        let waits = state.waits.clone().filter(|&(_, at)| at >= demand.began);
        Some(Waiter { demand, link: link.clone(), record, waits })
    }

    fn reason(&self, now: Time) -> Option<(&Wait, Time)> {
        let (waits, at) = self.waits.as_ref().filter(|&&(_, at)| now.since(at) < BELIEVED_FOR)?;
        Some((waits.first()?, *at))
    }
}

/// Longest wait first.
async fn waiters(cluster: &Cluster) -> Vec<Waiter> {
    let mut demands: Vec<Demand> = cluster.books.read().demands().collect();
    demands.sort_unstable_by_key(|demand| (demand.unserved_since, demand.app));
    let mut waiters = Vec::with_capacity(demands.len());
    for some in demands.chunks(APPS_AT_ONCE) {
        {
            let apps = cluster.apps.read();
            waiters.extend(some.iter().filter_map(|&demand| Waiter::new(demand, apps.get(demand.app)?)));
        }
        yield_now().await;
    }
    waiters
}

/// The positions of the apps whose reasons are stale: by turns from the head and from the rest, stalest first.
fn in_turn(waiters: &[Waiter], now: Time) -> Vec<usize> {
    let stale = |positions: std::ops::Range<usize>, fresh_for| {
        let explained = positions.map(|index| (waiters[index].waits.as_ref().map(|&(_, at)| at), index));
        let mut stale: Vec<_> = explained.filter(|(at, _)| at.is_none_or(|at| now.since(at) >= fresh_for)).collect();
        stale.sort_unstable();
        stale.into_iter().map(|(_, index)| index)
    };
    let split = HEAD.min(waiters.len());
    let (head, mut rest) = (stale(0..split, HEAD_FRESH_FOR), stale(split..waiters.len(), REST_FRESH_FOR));
    let mut order: Vec<usize> = head.flat_map(|index| [Some(index), rest.next()]).flatten().collect();
    order.extend(rest);
    order
}

fn summarize(cluster: &Cluster, waiters: &[Waiter]) -> Waiting {
    let now = cluster.now();
    let mut waiting = Waiting { at: now, total: waiters.len(), ..Waiting::default() };
    for waiter in waiters {
        let (since, reason) = (waiter.demand.unserved_since, waiter.reason(now));
        let none_yet = || QueueWaits { total: 0, unexplained: 0, by_cause: BTreeMap::new(), since };
        let queue = waiting.by_queue.entry(waiter.record.queue.clone()).or_insert_with(none_yet);
        queue.total += 1;
        match reason {
            Some((wait, _)) => {
                *queue.by_cause.entry(wait.cause.name()).or_default() += 1;
                *waiting.by_cause.entry(wait.cause.name()).or_default() += 1;
            }
            None => {
                queue.unexplained += 1;
                waiting.unexplained += 1;
            }
        }
        if waiting.apps.len() < APPS_LISTED {
            let reason = reason.map(|(wait, at)| Reason {
                cause: wait.cause.name(),
                sentence: sentence(&cluster.nodes.read(), wait),
                at,
            });
            waiting.apps.push(WaitingApp { record: waiter.record.clone(), since, reason });
        }
    }
    waiting
}
