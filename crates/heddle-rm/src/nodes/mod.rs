//! The nodes, present and past, and their coming and going.

mod edge;

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use heddle_core::{Completion, Event};
use heddle_model::{NodeId, NodeState};
use heddle_sched::{Name, NodeKey};
use parking_lot::Mutex;
use slotmap::{SecondaryMap, SlotMap};
use tracing::info;

pub(crate) use self::edge::{NodeEdge, Orders, Seen};
use crate::cluster::Cluster;
use crate::inbox::{Inbox, Receipt};
use crate::liveness::Heard;

/// A NodeManager on a random port is a new node at each start, so the list of those that left must end somewhere.
const INACTIVE_NODES_KEPT: usize = 10_000;

#[derive(Default)]
pub(crate) struct NodeTable {
    links: SlotMap<NodeKey, Arc<NodeLink>>,
    by_id: HashMap<NodeId, NodeKey>,
    /// Oldest first.
    inactive: VecDeque<NodeKey>,
    /// Each node's last change between usable and not, by a rising number. AMs are told of those that they missed.
    changes: BTreeMap<u64, NodeKey>,
    last_change_of: SecondaryMap<NodeKey, u64>,
    last_change: u64,
}

pub(crate) struct NodeLink {
    pub(crate) key: NodeKey,
    pub(crate) id: NodeId,
    pub(crate) identity: Identity,
    pub(crate) heard: Heard,
    pub(crate) state: Mutex<NodeEdge>,
}

/// What is fixed until the node next registers.
#[derive(PartialEq)]
pub(crate) struct Identity {
    pub(crate) http_address: String,
    pub(crate) rack: Name,
    /// Its host's name and addresses, any of which the host files may list.
    pub(crate) names: Vec<String>,
}

impl NodeTable {
    pub(crate) fn get(&self, key: NodeKey) -> Option<&Arc<NodeLink>> {
        self.links.get(key)
    }

    pub(crate) fn find(&self, id: &NodeId) -> Option<&Arc<NodeLink>> {
        self.links.get(*self.by_id.get(id)?)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Arc<NodeLink>> {
        self.links.values()
    }

    pub(crate) fn last_change(&self) -> u64 {
        self.last_change
    }

    pub(crate) fn changed_since(&self, seen: u64) -> impl Iterator<Item = &Arc<NodeLink>> {
        self.changes.range(seen + 1..).map(|(_, &key)| &self.links[key])
    }

    /// Adds to what the node is told at its next heartbeat, if it is to have one.
    pub(crate) fn order(&self, key: NodeKey, add: impl FnOnce(&mut Orders)) {
        if let Some(link) = self.links.get(key) {
            let mut node = link.state.lock();
            if node.state.is_active() {
                add(&mut node.orders);
            }
        }
    }

    /// Lets the nodes forget these containers.
    pub(crate) fn acknowledge(&self, completions: &[Completion]) {
        for completion in completions {
            if let Some(node) = completion.reported_by {
                self.order(node, |orders| orders.forget.push(completion.exit.container));
            }
        }
    }

    /// Takes the place of any node with the same id, which must be inactive.
    pub(crate) fn insert(&mut self, id: NodeId, identity: Identity, node: NodeEdge) -> Arc<NodeLink> {
        if let Some(&old) = self.by_id.get(&id) {
            self.inactive.retain(|&key| key != old);
            self.remove(old);
        }
        let (heard, state) = (Heard::default(), Mutex::new(node));
        let key = self.links.insert_with_key(|key| Arc::new(NodeLink { key, id: id.clone(), identity, heard, state }));
        self.by_id.insert(id, key);
        self.links[key].clone()
    }

    /// Moves a node to `state`, and tells the core. A node that has left stays as it is.
    pub(crate) fn set_state(&mut self, inbox: &Inbox, link: &NodeLink, state: NodeState) -> Option<Receipt> {
        let mut node = link.state.lock();
        if !node.state.is_active() {
            return None;
        }
        node.set_state(state);
        let receipt = inbox.send(match state {
            NodeState::Running => {
                let (host, rack) = (link.id.host.clone(), link.identity.rack.clone());
                Event::NodeUsable { node: link.key, host, rack, total: node.total }
            }
            _ => Event::NodeUnusable { node: link.key },
        });
        info!(report = Some(&*node.health.report).filter(|report| !report.is_empty()), "Node {} is {state}", link.id);
        drop(node);

        self.last_change += 1;
        self.changes.insert(self.last_change, link.key);
        if let Some(before) = self.last_change_of.insert(link.key, self.last_change) {
            self.changes.remove(&before);
        }
        if !state.is_active() {
            link.heard.stop();
            self.inactive.push_back(link.key);
        }
        if self.inactive.len() > INACTIVE_NODES_KEPT
            && let Some(oldest) = self.inactive.pop_front()
        {
            self.remove(oldest);
        }
        Some(receipt)
    }

    fn remove(&mut self, key: NodeKey) {
        if let Some((link, change)) = self.links.remove(key).zip(self.last_change_of.remove(key)) {
            self.by_id.remove(&link.id);
            self.changes.remove(&change);
        }
    }
}

impl NodeLink {
    /// Changes the node. If that leaves news for the core, the node is queued for it unless it is already.
    pub(crate) fn report<T>(self: &Arc<Self>, inbox: &Inbox, change: impl FnOnce(&mut NodeEdge) -> T) -> T {
        let mut node = self.state.lock();
        let result = change(&mut node);
        let needs_queueing = node.mark_queued();
        drop(node);
        if needs_queueing {
            inbox.send_node(self.clone());
        }
        result
    }
}

impl Cluster {
    pub(crate) fn set_node_state(&self, link: &NodeLink, state: NodeState) -> Option<Receipt> {
        self.nodes.write().set_state(&self.inbox, link, state)
    }
}
