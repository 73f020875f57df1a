//! The cluster's totals.

use std::collections::HashMap;
use std::ops::Index;
use std::sync::Arc;

use heddle_auth::Gate;
use heddle_conf::RmSettings;
use heddle_model::{AppState, NodeState, Resource, Time};
use heddle_sched::{Partition, QueueShare, Usage};

use super::View;
use crate::apps::Term;

/// Over all partitions.
pub struct ClusterTotals {
    pub total: Resource,
    pub granted: Usage,
    /// Room on nodes that are being kept for asks.
    pub held: Usage,
    pub pending: Usage,
    /// All that queues have accepted since the start.
    pub apps: AppCounts,
    /// Those that can still be listed.
    pub kept_apps: AppCounts,
    pub nodes: NodeCounts,
}

/// Indexed by [`AppState`].
#[derive(Clone, Copy, Debug, Default)]
pub struct AppCounts([i64; AppState::ALL.len()]);

/// Indexed by [`NodeState`].
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeCounts([usize; NodeState::ALL.len()]);

impl View {
    /// As at start-up.
    pub fn settings(&self) -> &RmSettings {
        &self.0.settings
    }

    /// The first part of the ids of new apps.
    pub fn cluster_id(&self) -> i64 {
        self.0.id
    }

    /// Why nothing can be stored at present.
    pub fn store_trouble(&self) -> Option<Arc<str>> {
        self.0.journal.trouble()
    }

    pub fn started(&self) -> Time {
        self.0.started
    }

    pub fn now(&self) -> Time {
        self.0.now()
    }

    /// The one with no label comes first.
    pub fn partitions(&self) -> Vec<Partition> {
        self.0.books.read().partitions().map(|(_, partition)| partition.clone()).collect()
    }

    /// The size of the nodes that have no label, and the whole tree's use of them.
    pub fn unlabelled(&self) -> (Resource, QueueShare) {
        let books = self.0.books.read();
        let total = books.partitions().next().map(|(_, partition)| partition.total).unwrap_or_default();
        (total, books.queue(books.root()).share().clone())
    }

    pub fn gate(&self) -> &Gate {
        &self.0.gate
    }

    /// The queue of each running app, and when it was launched. It walks them all without yielding.
    pub fn running_apps(&self) -> Vec<(Arc<str>, Time)> {
        let records = self.0.candidates([vec![Term::State(AppState::Running)]]).flatten().map(|(_, record)| record);
        records.map(|record| (record.queue.clone(), record.launched_at.unwrap_or(record.submitted_at))).collect()
    }

    /// It takes constant time per queue, whatever the number of apps and nodes.
    pub fn totals(&self) -> ClusterTotals {
        let (tallies, kept_apps) = {
            let table = self.0.apps.read();
            let kept = AppState::ALL.map(|state| table.index.lock().count(&Term::State(state)) as i64);
            (table.tallies(), AppCounts(kept))
        };
        let mut apps = AppCounts::default();
        tallies.into_iter().for_each(|((_, state), count)| apps.0[state as usize] += count);
        let nodes = NodeCounts(NodeState::ALL.map(|state| self.0.nodes.read().count(state)));
        let (total, granted, held, pending) = Default::default();
        let mut totals = ClusterTotals { total, granted, held, pending, apps, kept_apps, nodes };
        let books = self.0.books.read();
        for (id, partition) in books.partitions() {
            let share = books.queue(books.root()).share_in(id);
            let (used, held) = (share.used, share.held);
            totals.total += partition.total;
            totals.granted +=
                Usage { amount: used.amount - held.amount, containers: used.containers - held.containers };
            totals.held += held;
            totals.pending += share.pending;
        }
        totals
    }

    /// By the queue's path, with the apps of the queues below it. A queue that has had none is absent.
    pub fn apps_by_queue(&self) -> HashMap<String, AppCounts> {
        let tallies = self.0.apps.read().tallies();
        let mut counts: HashMap<String, AppCounts> = HashMap::new();
        for ((leaf, state), count) in tallies {
            for end in leaf.match_indices('.').map(|(end, _)| end).chain([leaf.len()]) {
                counts.entry(leaf[..end].to_owned()).or_default().0[state as usize] += count;
            }
        }
        counts
    }
}

impl AppCounts {
    pub fn all(&self) -> i64 {
        self.0.iter().sum()
    }
}

impl Index<AppState> for AppCounts {
    type Output = i64;

    fn index(&self, state: AppState) -> &i64 {
        &self.0[state as usize]
    }
}

impl NodeCounts {
    pub fn all(&self) -> usize {
        self.0.iter().sum()
    }
}

impl Index<NodeState> for NodeCounts {
    type Output = usize;

    fn index(&self, state: NodeState) -> &usize {
        &self.0[state as usize]
    }
}
