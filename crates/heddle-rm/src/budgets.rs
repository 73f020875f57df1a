//! Each user's budget for calls that are no app's work, such as reports and listings. A call over it waits.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::RmSettings;
use heddle_model::{Bandwidth, Bucket, Time};
use heddle_sched::Name;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::sleep;

use crate::cluster::Cluster;

/// Users choose their own names, so the table is pruned whenever it has doubled from this size.
const USERS_KEPT: usize = 1000;

pub(crate) struct Budgets {
    ops_per_second: u32,
    connections_per_user: usize,
    table: Mutex<Table>,
    /// Listings are made a piece at a time under this, so that together they take no more than one thread.
    pub(crate) workbench: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct Table {
    users: HashMap<Name, Arc<Budget>>,
    pruned_to: usize,
}

pub(crate) struct Budget {
    /// The two are apart, so that a user's runaway dashboard does not hold up their submissions.
    pub(crate) small: Purse,
    pub(crate) large: Purse,
    connections: Arc<Semaphore>,
}

pub(crate) struct Purse {
    line: tokio::sync::Mutex<()>,
    bucket: Mutex<Bucket>,
}

impl Budgets {
    pub(crate) fn new(settings: &RmSettings) -> Budgets {
        Budgets {
            ops_per_second: settings.user_read_ops,
            connections_per_user: settings.connections_per_user,
            table: Mutex::default(),
            workbench: tokio::sync::Mutex::default(),
        }
    }

    pub(crate) fn of(&self, user: &Name, now: Time) -> Arc<Budget> {
        let mut table = self.table.lock();
        if let Some(budget) = table.users.get(user) {
            return budget.clone();
        }
        if table.users.len() > USERS_KEPT.max(2 * table.pruned_to) {
            table.users.retain(|_, budget| Arc::strong_count(budget) > 1 || !budget.is_as_new(now));
            table.pruned_to = table.users.len();
        }
        let purse = || Purse {
            line: tokio::sync::Mutex::default(),
            bucket: Mutex::new(Bucket::new(self.ops_per_second, Bandwidth::BURST, Bandwidth::BURST)),
        };
        let connections = Arc::new(Semaphore::new(self.connections_per_user));
        let budget = Arc::new(Budget { small: purse(), large: purse(), connections });
        table.users.insert(user.clone(), budget.clone());
        budget
    }
}

impl Budget {
    pub(crate) fn connect(&self) -> Option<OwnedSemaphorePermit> {
        self.connections.clone().try_acquire_owned().ok()
    }

    /// Each open connection shares the semaphore.
    fn is_as_new(&self, now: Time) -> bool {
        Arc::strong_count(&self.connections) == 1
            && [&self.small, &self.large].iter().all(|purse| purse.bucket.lock().is_full(now))
    }
}

impl Purse {
    /// Waits, behind those who came first, until there is credit. Nobody else has a turn until the guard is dropped.
    pub(crate) async fn turn(&self, cluster: &Cluster) -> tokio::sync::MutexGuard<'_, ()> {
        let turn = self.line.lock().await;
        loop {
            let ready_at = self.bucket.lock().ready_at();
            match ready_at.since(cluster.now()) {
                Duration::ZERO => return turn,
                wait => sleep(wait).await,
            }
        }
    }

    pub(crate) fn charge(&self, ops: u64, now: Time) {
        self.bucket.lock().take(ops, now);
    }

    pub(crate) async fn pay(&self, ops: u64, cluster: &Cluster) {
        let _turn = self.turn(cluster).await;
        self.charge(ops, cluster.now());
    }
}
