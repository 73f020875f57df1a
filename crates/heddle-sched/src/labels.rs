//! Labels. Each makes a partition, with its own pool of nodes and two lines: one for the asks that name the label, and
//! one for the unlabelled asks that a shared partition lends its idle room to.

use heddle_model::Resource;

use crate::books::{Books, QueueShare, UserShare};
use crate::line::Line;
use crate::pool::Pool;
use crate::{DEFAULT_PARTITION, Name, PartitionId, Refusal, Scheduler};

/// Every queue and user has a row for each partition.
const MAX_LABELS: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Partition {
    /// Empty for the nodes that have none.
    pub label: Name,
    pub exclusive: bool,
    pub total: Resource,
    /// Its label has been removed, and its place awaits another.
    pub(crate) is_vacant: bool,
}

impl Books {
    pub fn partitions(&self) -> impl Iterator<Item = (PartitionId, &Partition)> {
        self.partitions.iter().enumerate().filter(|(_, partition)| !partition.is_vacant)
    }

    pub fn partition(&self, label: &str) -> Option<PartitionId> {
        self.partitions().find(|(_, partition)| &*partition.label == label).map(|(id, _)| id)
    }

    /// The edge checks labels, so one is unknown here only if it was removed in between.
    pub(crate) fn partition_or_default(&self, label: &str) -> PartitionId {
        self.partition(label).unwrap_or(DEFAULT_PARTITION)
    }
}

impl Scheduler {
    /// Each comes with whether it is exclusive.
    pub fn add_labels(&mut self, labels: &[(Name, bool)]) -> Result<(), Refusal> {
        let mut new: Vec<&(Name, bool)> = Vec::new();
        for entry @ (label, exclusive) in labels {
            let known = self.books.partition(label).map(|id| self.books.partitions[id].exclusive);
            match known.or_else(|| new.iter().find(|(other, _)| other == label).map(|(_, exclusive)| *exclusive)) {
                Some(known) if known != *exclusive => return Err(Refusal::LabelDiffers(label.clone())),
                Some(_) => {}
                None if self.books.partitions().count() + new.len() > MAX_LABELS => {
                    return Err(Refusal::TooManyLabels(MAX_LABELS));
                }
                None => new.push(entry),
            }
        }
        new.into_iter().for_each(|(label, exclusive)| self.add_partition(label.clone(), *exclusive));
        self.reseat_all();
        Ok(())
    }

    pub fn remove_labels(&mut self, labels: &[Name]) -> Result<(), Refusal> {
        let removable = |label: &Name| {
            let id = self.books.partition(label).filter(|&id| id != DEFAULT_PARTITION);
            let id = id.ok_or_else(|| Refusal::UnknownLabel(label.clone()))?;
            self.user_of(id).map_or(Ok(id), |user| Err(Refusal::LabelInUse { label: label.clone(), user }))
        };
        for id in labels.iter().map(removable).collect::<Result<Vec<_>, _>>()? {
            let partition = &mut self.books.partitions[id];
            (partition.is_vacant, partition.exclusive) = (true, true);
        }
        self.reseat_all();
        Ok(())
    }

    pub(crate) fn add_partition(&mut self, label: Name, exclusive: bool) {
        let partition = Partition { label, exclusive, total: Resource::ZERO, is_vacant: false };
        self.changes.shares = true;
        if let Some(vacant) = self.books.partitions.iter_mut().find(|partition| partition.is_vacant) {
            return *vacant = partition;
        }
        let id = self.books.partitions.len();
        self.books.partitions.push(partition);
        self.pools.push(Pool::new(self.books.rules.width));
        for lends in [false, true] {
            let mut line = Line::new(id, lends);
            self.queues.keys().for_each(|queue| line.add_queue(queue));
            self.lines.push(line);
        }
        self.queues.keys().for_each(|queue| self.books.queues[queue].shares.push(QueueShare::default()));
        self.users.keys().for_each(|user| self.books.users[user].shares.push(UserShare::default()));
    }

    fn user_of(&self, id: PartitionId) -> Option<String> {
        let label = &*self.books.partitions[id].label;
        let mut queues = self.books.queues.iter().map(|(_, queue)| queue);
        let queue = queues.find(|queue| queue.policy.labels.iter().flatten().any(|own| own == label));
        let node =
            || self.nodes.iter().find(|(_, node)| node.partition == id).map(|(_, node)| format!("node {}", node.host));
        let app = || {
            let asks_here = |&ask| self.asks[ask].partition == id;
            let app = self.apps.values().find(|app| app.master_partition == id || app.asks.values().any(asks_here));
            app.map(|app| app.attempt.app.to_string())
        };
        queue.map(|queue| format!("queue {}", queue.path)).or_else(node).or_else(app)
    }

    fn reseat_all(&mut self) {
        self.asks.keys().collect::<Vec<_>>().into_iter().for_each(|ask| self.reseat(ask));
    }
}

/// The line of the asks that name the partition.
pub(crate) fn own_line(partition: PartitionId) -> usize {
    2 * partition
}
