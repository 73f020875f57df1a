//! The RM's side of the conversation with one NodeManager. It does no I/O.

use std::collections::BTreeSet;
use std::mem;

use bytes::Bytes;
use heddle_core::{Exit, NodeNews};
use heddle_model::{AppId, ContainerId, ExitStatus, NodeId, NodeState, Resource, Time};
use heddle_wire::proto;
use rustc_hash::FxHashMap;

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
    pub(crate) response_id: i32,
    pub(crate) last_reply: Option<Bytes>,
    pub(crate) orders: Orders,
    /// The containers in its last list.
    listed: FxHashMap<ContainerId, Listed>,
    lists_seen: u32,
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

/// One entry of a node's list of containers.
pub(crate) enum Seen {
    Running(ContainerId),
    Exited(Exit),
}

struct Listed {
    in_list: u32,
    has_exited: bool,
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
            response_id: 0,
            last_reply: None,
            orders: Orders::default(),
            listed: FxHashMap::default(),
            lists_seen: 0,
            is_quiet: false,
            news: NodeNews::default(),
            is_queued: false,
        }
    }

    /// Compares a whole list with the last one. Only the differences become news.
    pub(crate) fn observe(&mut self, node: &NodeId, list: impl Iterator<Item = Seen>) {
        self.lists_seen = self.lists_seen.wrapping_add(1);
        let (in_list, mut present) = (self.lists_seen, 0);
        for seen in list {
            let (id, exit) = match seen {
                Seen::Running(id) => (id, None),
                Seen::Exited(exit) => (exit.container, Some(exit)),
            };
            let listed = self.listed.entry(id).or_insert_with(|| {
                self.news.launched.extend(exit.is_none().then_some(id));
                Listed { in_list: in_list.wrapping_sub(1), has_exited: false }
            });
            present += usize::from(mem::replace(&mut listed.in_list, in_list) != in_list);
            if let Some(exit) = exit.filter(|_| !listed.has_exited) {
                listed.has_exited = true;
                self.news.exited.push(exit);
            }
        }
        if present < self.listed.len() {
            let gone = self.listed.extract_if(|_, listed| listed.in_list != in_list);
            self.news.exited.extend(gone.filter(|(_, listed)| !listed.has_exited).map(|(container, _)| Exit {
                container,
                status: ExitStatus::ABORTED,
                diagnostics: format!("Container {container} was running but not reported from {node}"),
            }));
        }
    }

    /// The node has registered again, and may have missed the last reply. The core judges all it runs afresh.
    pub(crate) fn restart_conversation(&mut self) {
        (self.response_id, self.last_reply) = (0, None);
        self.news.launched = self.listed.iter().filter(|(_, listed)| !listed.has_exited).map(|(&id, _)| id).collect();
    }

    pub(crate) fn confirm_growth(&mut self, container: ContainerId, size: Resource) {
        if self.listed.contains_key(&container) {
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
        self.orders.clean_up.is_empty() && self.listed.values().all(|listed| listed.has_exited)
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
