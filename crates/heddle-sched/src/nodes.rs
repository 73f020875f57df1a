//! The nodes that can run containers.

use std::collections::{BTreeMap, HashMap};
use std::ops::{Index, IndexMut};

use heddle_model::{ContainerId, Resource};
use rustc_hash::FxHashMap;
use slab::Slab;
use slotmap::SecondaryMap;
use smallvec::SmallVec;

use crate::books::NodeBook;
use crate::containers::Serial;
use crate::pool::Position;
use crate::{AppKey, AskKey, DEFAULT_PARTITION, Name, NodeKey, PartitionId, Scheduler};

pub(crate) struct Node {
    pub(crate) free: Resource,
    pub(crate) total: Resource,
    pub(crate) host: Name,
    pub(crate) rack: Name,
    pub(crate) partition: PartitionId,
    pub(crate) position: Position,
    /// Its heartbeats are late, so a container granted there might never start.
    pub(crate) quiet: bool,
    /// Whether any ask may take it: it is not quiet or held, and has room for the smallest container.
    pub(crate) open: bool,
    /// The asks that its space is kept for, first served first.
    pub(crate) holds: SmallVec<[AskKey; 1]>,
    pub(crate) containers: Slab<(AppKey, Serial)>,
    /// Killed containers that it has not been told of. Their space is not free yet.
    pub(crate) dying: FxHashMap<ContainerId, Resource>,
}

#[derive(Default)]
pub(crate) struct Nodes {
    all: SecondaryMap<NodeKey, Node>,
    by_host: HashMap<Name, SmallVec<[NodeKey; 1]>>,
    /// How many nodes there are of each size.
    sizes: BTreeMap<Resource, usize>,
    cap_containers: bool,
}

impl Nodes {
    pub(crate) fn get(&self, key: NodeKey) -> Option<&Node> {
        self.all.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (NodeKey, &Node)> {
        self.all.iter()
    }

    pub(crate) fn on_host(&self, host: &str) -> &[NodeKey] {
        self.by_host.get(host).map_or(&[], |keys| keys)
    }

    pub(crate) fn largest(&self) -> Option<Resource> {
        self.sizes.keys().copied().reduce(Resource::each_max).filter(|_| self.cap_containers)
    }

    fn uncount_size(&mut self, size: &Resource) {
        match self.sizes.get_mut(size) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.sizes.remove(size),
        }
    }
}

impl Index<NodeKey> for Nodes {
    type Output = Node;

    fn index(&self, key: NodeKey) -> &Node {
        &self.all[key]
    }
}

impl IndexMut<NodeKey> for Nodes {
    fn index_mut(&mut self, key: NodeKey) -> &mut Node {
        &mut self.all[key]
    }
}

impl Scheduler {
    pub fn add_node(&mut self, key: NodeKey, host: Name, rack: Name, total: Resource) {
        let partition = DEFAULT_PARTITION;
        self.nodes.by_host.entry(host.clone()).or_default().push(key);
        *self.nodes.sizes.entry(total).or_default() += 1;
        let node = Node {
            free: total,
            total,
            position: self.pools[partition].insert(key, &rack),
            host,
            rack,
            partition,
            quiet: false,
            open: false,
            holds: SmallVec::new(),
            containers: Slab::new(),
            dying: FxHashMap::default(),
        };
        assert!(self.nodes.all.insert(key, node).is_none(), "a node is added once");
        self.books.nodes.insert(key, NodeBook { total, ..NodeBook::default() });
        self.books.totals[partition] += total;
        self.changes.cluster_size = true;
        self.changes.nodes.mark(key);
    }

    /// Its containers must have ended.
    pub fn remove_node(&mut self, key: NodeKey) {
        self.drop_holds_on(key);
        let node = self.nodes.all.remove(key).expect("a node is removed once");
        assert!(node.containers.is_empty(), "{} still has containers", node.host);
        match self.nodes.by_host.get_mut(&node.host) {
            Some(keys) if keys.len() > 1 => keys.retain(|other| *other != key),
            _ => _ = self.nodes.by_host.remove(&node.host),
        }
        self.nodes.uncount_size(&node.total);
        self.pools[node.partition].remove(node.position);
        self.books.nodes.remove(key);
        self.books.totals[node.partition] -= node.total;
        self.changes.cluster_size = true;
    }

    /// A node that shrinks below what it runs keeps its containers, and gets no more until there is room again.
    pub fn resize_node(&mut self, key: NodeKey, total: Resource) {
        self.drop_holds_on(key);
        let node = &mut self.nodes[key];
        let before = std::mem::replace(&mut node.total, total);
        node.free += total - before;
        self.books.totals[node.partition] += total - before;
        self.books.nodes[key].total = total;
        self.nodes.uncount_size(&before);
        *self.nodes.sizes.entry(total).or_default() += 1;
        self.changes.cluster_size = true;
        self.changes.nodes.mark(key);
    }

    /// A quiet node keeps its containers and counts toward the cluster's size, but gets no new ones.
    pub fn set_node_quiet(&mut self, key: NodeKey, quiet: bool) {
        if self.nodes.get(key).is_some_and(|node| node.quiet != quiet) {
            self.nodes[key].quiet = quiet;
            self.drop_holds_on(key);
            self.changes.nodes.mark(key);
        }
    }

    /// The node has been told to kill the container, or no longer has it. Its space can be granted again.
    pub fn node_told_to_kill(&mut self, key: NodeKey, container: ContainerId) {
        if let Some(node) = self.nodes.all.get_mut(key)
            && let Some(size) = node.dying.remove(&container)
        {
            node.free += size;
            self.changes.nodes.mark(key);
        }
    }

    pub fn host_of(&self, key: NodeKey) -> &Name {
        &self.nodes[key].host
    }

    pub fn containers_on(&self, key: NodeKey) -> Vec<ContainerId> {
        self.nodes[key].containers.iter().map(|(_, &(app, serial))| self.grant_of(app, serial).id).collect()
    }

    /// From now on no container may be larger than the largest node. At start-up that node may not have registered.
    pub fn cap_containers_by_largest_node(&mut self) {
        self.nodes.cap_containers = true;
        self.books.largest_node = self.nodes.largest();
    }

    pub(crate) fn update_pool(&mut self, key: NodeKey) {
        let (node, rules) = (&mut self.nodes[key], &self.books.rules);
        node.open = !node.quiet && node.holds.is_empty() && rules.fits(&rules.minimum, &node.free);
        self.pools[node.partition].set(node.position, node.open.then_some((&node.free, &node.total)));
    }
}
