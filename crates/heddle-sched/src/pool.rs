//! Finds a node with room among one partition's open nodes, in logarithmic time: a tree over racks, and one per rack.

use std::collections::{BTreeSet, HashMap};

use heddle_model::Resource;
use slab::Slab;

use crate::max_tree::{ABSENT, MaxTree, Need};
use crate::{AskKey, Name, NodeKey};

pub(crate) struct Pool {
    /// A row has this many columns of free space, then as many of total size.
    width: usize,
    tree: MaxTree,
    racks: Slab<Rack>,
    by_name: HashMap<Name, usize>,
    /// Asks that hold a node here and could run on any other, by their memory.
    pub(crate) movable: BTreeSet<(i64, AskKey)>,
}

struct Rack {
    name: Name,
    tree: MaxTree,
    nodes: Slab<NodeKey>,
}

#[derive(Clone, Copy)]
pub(crate) struct Position {
    rack: usize,
    slot: usize,
}

/// What of a node a size must fit in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    /// Its free space. The node with the most is chosen.
    Free,
    /// The same, but a node with little is chosen.
    Tight,
    Total,
}

impl Pool {
    pub(crate) fn new(width: usize) -> Pool {
        let tree = MaxTree::new(2 * width);
        Pool { width, tree, racks: Slab::new(), by_name: HashMap::new(), movable: BTreeSet::new() }
    }

    /// The most free memory on an open node, if there is one.
    pub(crate) fn most_free_memory(&self) -> Option<i64> {
        Some(self.tree.top()[0]).filter(|&memory| memory != ABSENT)
    }

    /// The node starts out closed.
    pub(crate) fn insert(&mut self, node: NodeKey, name: &Name) -> Position {
        let rack = *self.by_name.entry(name.clone()).or_insert_with(|| {
            self.racks.insert(Rack { name: name.clone(), tree: MaxTree::new(2 * self.width), nodes: Slab::new() })
        });
        Position { rack, slot: self.racks[rack].nodes.insert(node) }
    }

    pub(crate) fn remove(&mut self, position: Position) {
        self.set(position, None);
        let rack = &mut self.racks[position.rack];
        rack.nodes.remove(position.slot);
        if rack.nodes.is_empty() {
            self.by_name.remove(&self.racks.remove(position.rack).name);
        }
    }

    /// Takes an open node's free space and total size.
    pub(crate) fn set(&mut self, position: Position, open: Option<(&Resource, &Resource)>) {
        let mut row = [ABSENT; 2 * Resource::MAX_TYPES];
        if let Some((free, total)) = open {
            for kind in 0..self.width {
                (row[kind], row[self.width + kind]) = (free[kind], total[kind]);
            }
        }
        let rack = &mut self.racks[position.rack].tree;
        if rack.set(position.slot, &row[..2 * self.width]) {
            self.tree.set(position.rack, rack.top());
        }
    }

    /// A node that `size` fits, unless it or its rack is turned down.
    pub(crate) fn find(
        &self,
        size: &Resource,
        fit: Fit,
        rack_will_do: impl Fn(&Name) -> bool,
        mut node_will_do: impl FnMut(NodeKey) -> bool,
    ) -> Option<NodeKey> {
        let need = self.need(size, fit);
        self.tree.find(need, &mut |rack| {
            Some(&self.racks[rack]).filter(|rack| rack_will_do(&rack.name))?.find(need, &mut node_will_do)
        })
    }

    pub(crate) fn find_in(
        &self,
        rack: &str,
        size: &Resource,
        fit: Fit,
        node_will_do: impl FnMut(NodeKey) -> bool,
    ) -> Option<NodeKey> {
        self.racks[*self.by_name.get(rack)?].find(self.need(size, fit), node_will_do)
    }

    fn need<'a>(&self, size: &'a Resource, fit: Fit) -> Need<'a> {
        let first_column = if fit == Fit::Total { self.width } else { 0 };
        Need { first_column, amounts: &size.amounts()[..self.width], prefers_less: fit == Fit::Tight }
    }
}

impl Rack {
    fn find(&self, need: Need<'_>, mut will_do: impl FnMut(NodeKey) -> bool) -> Option<NodeKey> {
        self.tree.find(need, &mut |slot| Some(self.nodes[slot]).filter(|&node| will_do(node)))
    }
}
