//! The RM's side of the conversation with one NodeManager. It does no I/O.

use std::collections::BTreeSet;
use std::mem;

use bytes::Bytes;
use heddle_core::{Exit, NodeNews};
use heddle_model::{AppId, ContainerId, NodeId, NodeState, Resource, Time};
use heddle_sched::Name;
use heddle_wire::proto;
use rustc_hash::FxHashMap;

use super::listing::Listing;
use super::{Drain, Traits};

pub(crate) struct NodeEdge {
    pub(crate) state: NodeState,
    /// What it says of itself.
    pub(crate) offered: Traits,
    /// The same, with what operators have said. The core and reports go by these.
    pub(crate) traits: Traits,
    pub(crate) drain: Option<Drain>,
    /// Whether the core has been told that it is usable.
    pub(super) is_in_books: bool,
    pub(crate) health: Health,
    /// Of the NodeManager, as it said when it registered.
    pub(crate) version: Name,
    pub(crate) response_id: i32,
    pub(crate) last_reply: Option<Bytes>,
    pub(crate) orders: Orders,
    listed: Listing,
    is_quiet: bool,
    /// What the core has yet to take. It is bounded by the node's containers, since each starts and ends once.
    news: NodeNews,
    is_queued: bool,
}

#[derive(Default)]
pub(crate) struct Health {
    pub(crate) is_bad: bool,
    pub(crate) report: String,
    pub(crate) checked: Time,
    pub(crate) containers_utilization: Option<proto::Utilization>,
    pub(crate) node_utilization: Option<proto::Utilization>,
}

/// What goes out with the next heartbeat's reply.
#[derive(Default)]
pub(crate) struct Orders {
    pub(crate) kill: Vec<ContainerId>,
    pub(crate) forget: Vec<ContainerId>,
    pub(crate) clean_up: BTreeSet<AppId>,
    /// Each container's newest size.
    pub(crate) resize: FxHashMap<ContainerId, proto::Container>,
    pub(crate) signals: Vec<proto::SignalRequest>,
    /// One that an operator has set.
    pub(crate) size: Option<Resource>,
}

impl NodeEdge {
    pub(crate) fn new(drain: Option<Drain>) -> NodeEdge {
        NodeEdge {
            state: NodeState::Running,
            offered: Traits::default(),
            traits: Traits::default(),
            drain,
            is_in_books: false,
            health: Health::default(),
            version: Name::default(),
            response_id: 0,
            last_reply: None,
            orders: Orders::default(),
            listed: Listing::default(),
            is_quiet: false,
            news: NodeNews::default(),
            is_queued: false,
        }
    }

    /// Takes the whole list of its containers.
    pub(crate) fn observe(&mut self, node: &NodeId, running: Vec<ContainerId>, exits: Vec<Exit>) {
        self.listed.replace(node, running, exits, &mut self.news);
    }

    /// The node has registered again, and may have missed the last reply. The core judges all it runs afresh.
    pub(crate) fn restart_conversation(&mut self) {
        (self.response_id, self.last_reply) = (0, None);
        self.news.launched = self.listed.running().to_vec();
    }

    pub(crate) fn confirm_growth(&mut self, container: ContainerId, size: Resource) {
        if self.listed.running().binary_search(&container).is_ok() {
            self.news.grown.retain(|(other, _)| *other != container);
            self.news.grown.push((container, size));
        }
    }

    pub(crate) fn set_quiet(&mut self, quiet: bool) {
        if mem::replace(&mut self.is_quiet, quiet) != quiet {
            self.news.quiet = Some(quiet);
        }
    }

    /// The state that an active node should be in.
    pub(crate) fn due_state(&self) -> NodeState {
        match (self.drain, self.health.is_bad) {
            (Some(_), _) => NodeState::Decommissioning,
            (None, true) => NodeState::Unhealthy,
            (None, false) => NodeState::Running,
        }
    }

    /// Whether it runs nothing, and has been told of every app that has ended.
    pub(super) fn is_idle(&self) -> bool {
        self.orders.clean_up.is_empty() && self.listed.running().is_empty()
    }

    pub(super) fn set_state(&mut self, state: NodeState) {
        self.state = state;
        if !state.is_active() {
            (self.orders, self.listed, self.last_reply) = Default::default();
        }
    }

    /// The caller must send them. The space of the containers to kill is then granted again.
    pub(crate) fn take_orders(&mut self) -> Orders {
        self.news.told_to_kill.extend(&self.orders.kill);
        mem::take(&mut self.orders)
    }

    pub(crate) fn take_news(&mut self) -> NodeNews {
        self.is_queued = false;
        mem::take(&mut self.news)
    }

    /// Returns whether the caller must now queue the node for the core.
    pub(super) fn mark_queued(&mut self) -> bool {
        !self.news.is_empty() && !mem::replace(&mut self.is_queued, true)
    }
}
