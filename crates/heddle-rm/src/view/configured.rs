//! The queues that operators have defined, whose number no user can raise.

use std::collections::VecDeque;

use heddle_sched::{Name, QueueBook, QueueShare};

use super::View;

/// The queues that are in the files, parents first.
pub struct ConfiguredQueues {
    pub queues: Vec<ConfiguredQueue>,
    /// How many others there are: made on demand or for a reservation, or beyond the limit.
    pub others: usize,
}

pub struct ConfiguredQueue {
    pub book: QueueBook,
    /// By label: that of no label, then those where it has or wants something.
    pub shares: Vec<(Name, QueueShare)>,
}

impl View {
    /// It stops once it has `most_shares` shares.
    pub fn configured_queues(&self, most_shares: usize) -> ConfiguredQueues {
        let books = self.0.books.read();
        let (mut queues, mut due, mut room) = (Vec::new(), VecDeque::from([books.root()]), most_shares);
        while let Some(key) = due.pop_front().filter(|_| room > 0) {
            let book = books.queue(key);
            let all = books.partitions().map(|(id, partition)| (&partition.label, book.share_in(id)));
            let matters = |(label, share): &(&Name, &QueueShare)| {
                label.is_empty() || share.capacity > 0.0 || share.used.containers > 0 || share.pending.containers > 0
            };
            let shares: Vec<_> =
                all.filter(matters).take(room).map(|(label, share)| (label.clone(), share.clone())).collect();
            room -= shares.len();
            queues.push(ConfiguredQueue { book: book.clone(), shares });
            let is_configured = |child: &QueueBook| !child.on_demand && child.reserved.is_none();
            due.extend(book.children.iter().filter(|&&child| is_configured(books.queue(child))));
        }
        ConfiguredQueues { others: books.queues().count() - queues.len(), queues }
    }
}
