//! A node lists all its containers in every heartbeat. Only the differences from its last list are news.

use heddle_core::{Exit, NodeNews};
use heddle_model::{ContainerId, ExitStatus, NodeId};

/// The last list. Both parts are sorted, so that two lists are compared in one walk.
#[derive(Default)]
pub(super) struct Listing {
    running: Vec<ContainerId>,
    exited: Vec<ContainerId>,
}

/// A sorted list, for questions that come in order.
struct Walk<'a>(&'a [ContainerId]);

impl Listing {
    pub(super) fn running(&self) -> &[ContainerId] {
        &self.running
    }

    pub(super) fn replace(
        &mut self,
        node: &NodeId,
        mut running: Vec<ContainerId>,
        mut exits: Vec<Exit>,
        news: &mut NodeNews,
    ) {
        running.sort_unstable();
        running.dedup();
        exits.sort_unstable_by_key(|exit| exit.container);
        exits.dedup_by_key(|exit| exit.container);
        let exited: Vec<ContainerId> = exits.iter().map(|exit| exit.container).collect();

        let (mut ran_before, mut exited_before) = (Walk(&self.running), Walk(&self.exited));
        news.launched.extend(running.iter().filter(|id| !ran_before.has(id)));
        exits.retain(|exit| !exited_before.has(&exit.container));
        news.exited.append(&mut exits);
        let (mut runs, mut has_exited) = (Walk(&running), Walk(&exited));
        news.exited.extend(self.running.iter().filter(|id| !runs.has(id) && !has_exited.has(id)).map(|&container| {
            let diagnostics = format!("Container {container} was running but not reported from {node}");
            Exit { container, status: ExitStatus::ABORTED, diagnostics }
        }));
        *self = Listing { running, exited };
    }
}

impl Walk<'_> {
    fn has(&mut self, id: &ContainerId) -> bool {
        while let [first, rest @ ..] = self.0
            && first < id
        {
            self.0 = rest;
        }
        self.0.first() == Some(id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_start_and_end_is_news_once_in_whatever_order_it_is_listed() {
        let id = |number| ContainerId { number, ..ContainerId::default() };
        let mut listing = Listing::default();
        let mut list = |running: &[i64], exited: &[i64]| {
            let exit = |&number| Exit { container: id(number), status: ExitStatus(7), diagnostics: String::new() };
            let (node, mut news) = (NodeId { host: "h".into(), port: 1 }, NodeNews::default());
            let (running, exits) = (running.iter().copied().map(id).collect(), exited.iter().map(exit).collect());
            listing.replace(&node, running, exits, &mut news);
            let launched: Vec<_> = news.launched.iter().map(|id| id.number).collect();
            (launched, news.exited.iter().map(|exit| (exit.container.number, exit.status.0)).collect::<Vec<_>>())
        };
        assert_eq!(list(&[3, 1, 2, 1], &[]), (vec![1, 2, 3], vec![]));
        assert_eq!(list(&[2, 3, 1], &[]), (vec![], vec![]));
        assert_eq!(list(&[4, 2], &[5, 1, 5]), (vec![4], vec![(1, 7), (5, 7), (3, -100)]));
        assert_eq!(list(&[2, 4], &[1, 5]), (vec![], vec![]));
        assert_eq!(list(&[2, 4], &[]), (vec![], vec![]));
    }
}
