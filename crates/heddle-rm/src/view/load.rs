//! How full the cluster is, cheaply enough to be sampled all the time.

use std::sync::Arc;

use heddle_model::Resource;
use heddle_sched::{QueueKey, QueueShare};

use super::View;

/// Over all partitions.
pub struct ClusterLoad {
    pub total: Resource,
    /// Granted or held.
    pub used: Resource,
    pub pending: Resource,
    /// The path and use of each child of the root that has any.
    pub queues: Vec<(Arc<str>, Resource)>,
}

impl View {
    /// It looks no deeper than the root's children.
    pub fn load(&self) -> ClusterLoad {
        let books = self.0.books.read();
        let sum = |queue: QueueKey, part: fn(&QueueShare) -> Resource| {
            books.partitions().fold(Resource::ZERO, |sum, (id, _)| sum + part(books.queue(queue).share_in(id)))
        };
        let used = |queue| sum(queue, |share| share.used.amount);
        let children = books.queue(books.root()).children.iter().map(|&child| (child, used(child)));
        let busy = children.filter(|&(_, used)| used != Resource::ZERO);
        ClusterLoad {
            total: books.partitions().fold(Resource::ZERO, |sum, (_, partition)| sum + partition.total),
            used: used(books.root()),
            pending: sum(books.root(), |share| share.pending.amount),
            queues: busy.map(|(child, used)| (books.queue(child).path.clone(), used)).collect(),
        }
    }
}
