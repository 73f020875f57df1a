//! The containers that a round may take, in the order that it takes them.

use std::cmp::Reverse;
use std::collections::VecDeque;

use heddle_model::{Resource, Serial};

use super::entitlement::Motive;
use super::round::Round;
use crate::rank::Rank;
use crate::{AppKey, NodeKey};

#[derive(Clone, Copy)]
pub(super) struct Victim<'a> {
    pub(super) app: AppKey,
    pub(super) serial: Serial,
    pub(super) node: NodeKey,
    pub(super) size: &'a Resource,
    pub(super) is_master: bool,
    pub(super) is_tagged: bool,
}

impl<'a> Round<'a> {
    /// Tasks go before AMs, those marked before the others, and borrowers before the partition's own. Then come the
    /// apps from the back of the line, and in each the least important and the newest.
    pub(super) fn victims(&self, motive: Motive<'_>, apps: &[AppKey]) -> VecDeque<Victim<'a>> {
        let (scheduler, books) = (self.scheduler, &self.scheduler.books);
        let mut losers: Vec<AppKey> = apps.iter().copied().filter(|&app| self.may_lose(motive, app)).collect();
        losers.sort_by_cached_key(|&app| {
            // Inside a queue, users who have stopped asking go first: they will not take the space back.
            let is_asking = matches!(motive, Motive::WithinQueue(_)) && books.users[books.apps[app].user].active;
            (is_asking, Reverse(Rank::of_app(books, app, &scheduler.apps[app], Resource::ZERO)))
        });
        let mut classes: [Vec<Victim<'a>>; 8] = Default::default();
        for app in losers {
            let all = scheduler.apps[app].containers.iter();
            let mut here: Vec<_> =
                all.filter(|(_, own)| scheduler.nodes[own.node].partition == self.partition).collect();
            here.sort_unstable_by_key(|(serial, container)| Reverse((container.spec.priority, *serial)));
            for (serial, container) in here {
                let spec = &container.spec;
                let is_unmarked = !scheduler.preemption.marks.contains_key(&(app, serial));
                let is_own = spec.label == books.partitions[self.partition].label;
                let class = 4 * usize::from(spec.master) + 2 * usize::from(is_unmarked) + usize::from(is_own);
                classes[class].push(Victim {
                    app,
                    serial,
                    node: container.node,
                    size: &spec.size,
                    is_master: spec.master,
                    is_tagged: !spec.tags.is_empty(),
                });
            }
        }
        classes.concat().into()
    }
}
