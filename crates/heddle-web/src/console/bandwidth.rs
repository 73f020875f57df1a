//! Ops a second by queue and by user, from the difference between two readings of their running totals.

use std::cmp::Reverse;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::{Query, State};
use heddle_model::{Bandwidth, Time};
use heddle_rm::QueueView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::answer::{Frame, Search, name, paged};

const PAGE: usize = 20;
/// A little under the time between a page's requests.
const READ_EVERY: Duration = Duration::from_millis(1500);
/// Over a shorter time, a burst would show as a rate above the maximum.
const WINDOW: Duration = Bandwidth::BURST;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    q: String,
    offset: usize,
    /// The offset among the users.
    users: usize,
}

/// Oldest first, and never empty. They are taken only for a reader, so the first rates after a pause are averages over
/// all of it.
pub(super) struct Readings(VecDeque<Arc<Reading>>);

struct Reading {
    at: Time,
    ops: HashMap<Tenant, u64>,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Tenant {
    queue: Arc<str>,
    user: Option<Arc<str>>,
}

struct Account {
    tenant: Tenant,
    ops: u64,
    bandwidth: Bandwidth,
}

impl Readings {
    pub(super) fn new(started: Time) -> Readings {
        Readings([Arc::new(Reading { at: started, ops: HashMap::new() })].into())
    }

    /// The oldest reading in the window, or else the last one before it.
    fn baseline(&mut self, present: Reading) -> Arc<Reading> {
        let age = |reading: &Arc<Reading>| present.at.since(reading.at);
        while age(&self.0[0]) > WINDOW && self.0.get(1).is_some_and(|next| age(next) >= READ_EVERY) {
            self.0.pop_front();
        }
        if self.0.back().is_some_and(|last| age(last) >= READ_EVERY) {
            self.0.push_back(Arc::new(present));
        }
        self.0[0].clone()
    }
}

impl Reading {
    /// A total starts again if its user or queue has gone and come back.
    fn ops_since(&self, account: &Account) -> u64 {
        self.ops.get(&account.tenant).and_then(|&before| account.ops.checked_sub(before)).unwrap_or(account.ops)
    }
}

pub(super) async fn show(State(console): State<Arc<Console>>, Query(wish): Query<Wish>) -> Json<Value> {
    console.aside(move |console| describe(console, &wish)).await
}

fn describe(console: &Console, wish: &Wish) -> Json<Value> {
    let (frame, tree, search) = (Frame::new(&console.view, 0), console.view.scheduler(), Search::new(&wish.q));
    let mut accounts = Vec::from_iter(tree.root.descendants().flat_map(accounts_of));
    let ops = accounts.iter().map(|account| (account.tenant.clone(), account.ops)).collect();
    let baseline = console.readings.lock().baseline(Reading { at: frame.now, ops });
    let window = frame.now.since(baseline.at).max(Duration::from_millis(1));
    let rate = |account: &Account| (10.0 * baseline.ops_since(account) as f64 / window.as_secs_f64()).round() / 10.0;

    let root = accounts.remove(0);
    accounts.retain(|Account { tenant, ops, bandwidth }| {
        (*ops > 0 || *bandwidth != Bandwidth::default())
            && (search.finds(&tenant.queue) || tenant.user.as_ref().is_some_and(|user| search.finds(user)))
    });
    accounts.sort_by_cached_key(|account| (Reverse(baseline.ops_since(account)), account.tenant.clone()));
    let list = |of_users: bool, offset| {
        let mut own = Vec::from_iter(accounts.iter().filter(|account| account.tenant.user.is_some() == of_users));
        // By name within each page, so that rows seldom move under the reader.
        own.chunks_mut(PAGE).for_each(|page| page.sort_by_key(|account| &account.tenant));
        paged(&own, offset, PAGE, |account| {
            json!({
                "queue": *account.tenant.queue,
                "user": account.tenant.user.as_deref().map(name),
                "rate": rate(account),
                "guarantee": account.bandwidth.guaranteed,
                "maximum": account.bandwidth.maximum,
                "ops": account.ops,
            })
        })
    };
    frame.around(json!({
        "capacity": tree.policy.total_bandwidth,
        "promised": tree.root.children.iter().map(promised).sum::<u64>(),
        "window": window.as_millis() as u64,
        "rate": rate(&root),
        "ops": root.ops,
        "queues": list(false, wish.offset),
        "users": list(true, wish.users),
    }))
}

/// The queue's own comes first.
fn accounts_of(queue: &QueueView) -> impl Iterator<Item = Account> {
    let account =
        |user, ops, bandwidth| Account { tenant: Tenant { queue: queue.book.path.clone(), user }, ops, bandwidth };
    let users = queue.users.iter().map(move |user| account(Some(user.name.clone()), user.ops, Bandwidth::default()));
    [account(None, queue.book.ops, queue.book.policy.bandwidth)].into_iter().chain(users)
}

fn promised(queue: &QueueView) -> u64 {
    queue.book.policy.bandwidth.guaranteed.map_or_else(|| queue.children.iter().map(promised).sum(), u64::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rates_are_measured_over_the_window_however_many_read() {
        let tenant = Tenant { queue: "root.a".into(), user: None };
        let mut readings = Readings::new(Time(0));
        let mut read = |at, ops| {
            let baseline = readings.baseline(Reading { at: Time(at), ops: [(tenant.clone(), ops)].into() });
            (
                baseline.at.0,
                baseline.ops_since(&Account { tenant: tenant.clone(), ops, bandwidth: Bandwidth::default() }),
            )
        };
        assert_eq!(read(60_000, 500), (0, 500));
        assert_eq!(read(62_000, 540), (60_000, 40));
        assert_eq!(read(62_010, 541), (60_000, 41));
        assert_eq!(read(64_000, 7), (60_000, 7));
        (64_000..100_000).step_by(100).for_each(|at| _ = read(at, at as u64));
        assert_eq!(read(100_000, 100_000), (91_000, 9000));
        assert_eq!(readings.0.len(), 7);
    }
}
