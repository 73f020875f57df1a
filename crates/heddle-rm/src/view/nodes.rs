//! The nodes, present and past.

use std::sync::Arc;

use heddle_model::{NodeId, NodeState, Resource, Time};
use heddle_sched::{Name, NodeKey, Usage};
use heddle_wire::proto;

use super::View;
use crate::cluster::Cluster;
use crate::nodes::NodeLink;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeAddress {
    pub id: NodeId,
    /// The host and port of its web server.
    pub http: String,
}

pub struct NodeView {
    pub address: NodeAddress,
    pub rack: Name,
    pub state: NodeState,
    /// Empty is none.
    pub label: Name,
    /// Each `prefix/name` with its value.
    pub attributes: Vec<(Name, Name)>,
    pub version: Name,
    pub total: Resource,
    pub granted: Usage,
    /// Empty while it is well.
    pub health_report: String,
    pub health_checked_at: Time,
    /// What the whole machine uses, and what its containers do, if it says.
    pub utilization: Option<Utilization>,
    pub containers_utilization: Option<Utilization>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Utilization {
    pub physical_mib: i32,
    pub virtual_mib: i32,
    pub cpu: f32,
}

/// In the order of their ids. Each is described only when it is taken, so a reader of many can yield between them.
pub struct NodeRows {
    cluster: Arc<Cluster>,
    links: std::vec::IntoIter<Arc<NodeLink>>,
}

impl View {
    pub fn nodes(&self, states: &[NodeState]) -> NodeRows {
        let mut links: Vec<Arc<NodeLink>> = {
            let table = self.0.nodes.read();
            let wanted = NodeState::ALL.into_iter().filter(|state| states.contains(state));
            wanted.flat_map(|state| table.in_state(state)).cloned().collect()
        };
        links.sort_unstable_by(|a, b| a.id.cmp(&b.id));
        NodeRows { cluster: self.0.clone(), links: links.into_iter() }
    }

    pub fn node(&self, id: &NodeId) -> Option<NodeView> {
        let link = self.0.nodes.read().find(id)?.clone();
        Some(describe(&self.0, &link))
    }
}

impl Iterator for NodeRows {
    type Item = NodeView;

    fn next(&mut self) -> Option<NodeView> {
        self.links.next().map(|link| describe(&self.cluster, &link))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.links.size_hint()
    }
}

impl ExactSizeIterator for NodeRows {}

impl Cluster {
    pub(super) fn node_address(&self, key: NodeKey) -> Option<NodeAddress> {
        self.nodes.read().address(key).map(|(id, http)| NodeAddress { id, http })
    }
}

fn describe(cluster: &Cluster, link: &NodeLink) -> NodeView {
    let granted = cluster.books.read().node(link.key).map(|book| book.granted).unwrap_or_default();
    let node = link.state.lock();
    let read = |used: proto::Utilization| Utilization {
        physical_mib: used.physical_mib(),
        virtual_mib: used.virtual_mib(),
        cpu: Some(used.cpu()).filter(|cpu| cpu.is_finite()).unwrap_or(0.0),
    };
    NodeView {
        address: NodeAddress { id: link.id.clone(), http: link.http_address() },
        rack: link.rack.clone(),
        state: node.state,
        label: node.traits.label.clone(),
        attributes: node.traits.attributes.clone().into_iter().collect(),
        version: node.version.clone(),
        total: node.traits.size,
        granted,
        health_report: node.health.report.clone(),
        health_checked_at: node.health.checked,
        utilization: node.health.node_utilization.map(read),
        containers_utilization: node.health.containers_utilization.map(read),
    }
}
