//! What operators have said about nodes. It outlasts their registrations, and may come before the first.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{NodeId, Resource};
use heddle_sched::Name;

/// Each `prefix/name` with its value.
pub(crate) type Attributes = BTreeMap<Name, Name>;

#[derive(Clone, Default)]
pub(crate) struct Assigned {
    /// The cluster's labels. The core has each before it is added here, and until after it is removed.
    labels: BTreeSet<Name>,
    /// By host, then port. The port 0 stands for the whole host.
    node_labels: BTreeMap<Name, BTreeMap<u16, Name>>,
    pub(crate) attributes: BTreeMap<Name, Attributes>,
    pub(crate) sizes: BTreeMap<NodeId, Resource>,
}

/// What a node says of itself, or what comes of that once the operators' word is added.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Traits {
    pub(crate) size: Resource,
    /// Empty is none.
    pub(crate) label: Name,
    pub(crate) attributes: Attributes,
}

impl Assigned {
    pub(crate) fn has_label(&self, label: &str) -> bool {
        label.is_empty() || self.labels.contains(label)
    }

    pub(crate) fn add_labels(&mut self, labels: impl IntoIterator<Item = Name>) {
        self.labels.extend(labels);
    }

    pub(crate) fn remove_labels(&mut self, labels: &BTreeSet<Name>) {
        self.labels.retain(|label| !labels.contains(label));
        self.node_labels.retain(|_, ports| {
            ports.retain(|_, label| !labels.contains(label));
            !ports.is_empty()
        });
    }

    /// A label for a whole host replaces those of its nodes.
    pub(crate) fn set_label(&mut self, node: &NodeId, label: Name) {
        let ports = self.node_labels.entry(node.host.clone()).or_default();
        if node.port == 0 {
            ports.clear();
        }
        ports.insert(node.port, label);
    }

    pub(crate) fn labelled(&self) -> impl Iterator<Item = (NodeId, &Name)> {
        self.node_labels
            .iter()
            .flat_map(|(host, ports)| ports.iter().map(|(&port, label)| (NodeId { host: host.clone(), port }, label)))
    }

    /// A node's own label counts only where operators have given none, and only while the cluster has it.
    pub(super) fn apply(&self, node: &NodeId, offered: &Traits) -> Traits {
        let given = self.node_labels.get(&node.host).and_then(|ports| ports.get(&node.port).or(ports.get(&0)));
        let label = given.or(self.labels.get(&offered.label)).cloned().unwrap_or_default();
        let mut attributes = offered.attributes.clone();
        attributes.extend(self.attributes.get(&node.host).cloned().unwrap_or_default());
        Traits { size: self.sizes.get(node).copied().unwrap_or(offered.size), label, attributes }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_nodes_label_beats_its_hosts_and_that_its_own() {
        let node = |port| NodeId { host: "worker".into(), port };
        let offered = Traits { label: "own".into(), ..Traits::default() };
        let labels = |assigned: &Assigned| [1, 2].map(|port| assigned.apply(&node(port), &offered).label.to_string());
        let mut assigned = Assigned::default();
        assert_eq!(labels(&assigned), ["", ""]);
        assigned.add_labels(["own", "gpu", "ssd"].map(Name::from));
        assert_eq!(labels(&assigned), ["own", "own"]);
        assigned.set_label(&node(0), "gpu".into());
        assigned.set_label(&node(2), "ssd".into());
        assert_eq!(labels(&assigned), ["gpu", "ssd"]);
        assigned.set_label(&node(0), "gpu".into());
        assert_eq!(labels(&assigned), ["gpu", "gpu"]);
        assigned.remove_labels(&["gpu", "own"].map(Name::from).into());
        assert_eq!(labels(&assigned), ["", ""]);
    }
}
