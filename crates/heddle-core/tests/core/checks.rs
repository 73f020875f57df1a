//! What the rig checks at every step, from the effects and the public books alone.

use std::collections::{BTreeMap, BTreeSet};

use heddle_core::Effect;
use heddle_model::{Calculator, ContainerId, Resource, Time};
use heddle_sched::{AppKey, Books, Grant, NodeKey};

/// The containers, as the effects tell of them.
#[derive(Default)]
pub(crate) struct Ledger {
    pub(crate) granted: BTreeSet<ContainerId>,
    pub(crate) live: BTreeMap<ContainerId, Grant>,
    /// Killed, on a node that has not been told.
    pub(crate) untold: BTreeMap<ContainerId, Grant>,
    pub(crate) completed: BTreeSet<ContainerId>,
}

impl Ledger {
    /// With `books`, a grant is also checked against its node's size.
    pub(crate) fn enter(&mut self, effect: &Effect, books: Option<&Books>) {
        match effect {
            Effect::Launch(grant) | Effect::Granted(grant) => {
                let before = self.live.insert(grant.id, grant.clone());
                assert_eq!(self.granted.insert(grant.id), grant.spec.version == 0, "{} is granted twice", grant.id);
                assert_eq!(before.as_ref().map_or(0, |before| before.spec.version + 1), grant.spec.version);
                assert!(!grant.spec.master || grant.id.number == 1, "{} is a second AM", grant.id);
                let shrank = before.is_some_and(|before| grant.spec.size.fits_in(&before.spec.size));
                if let Some(books) = books.filter(|_| !shrank) {
                    let taken = sum(self.live.values().chain(self.untold.values()).filter(|on| on.node == grant.node));
                    let total = books.node(grant.node).unwrap().total;
                    assert!(kinds(books).all(|kind| taken[kind] <= total[kind]), "{taken} on a node of {total}");
                }
            }
            Effect::Completed(completion) => {
                let id = completion.exit.container;
                assert!(self.granted.contains(&id) && self.completed.insert(id), "{id} completes twice");
                self.live.remove(&id);
            }
            Effect::Kill { node, container } | Effect::Forget { node, container }
                if self.live.get(container).is_some_and(|grant| grant.node == *node) =>
            {
                let grant = self.live.remove(container).unwrap();
                if matches!(effect, Effect::Kill { .. }) {
                    self.untold.insert(*container, grant);
                }
            }
            _ => {}
        }
    }

    pub(crate) fn agrees_with(&self, books: &Books) {
        let root = books.queue(books.root()).share();
        assert_eq!(root.used.amount - root.held.amount, sum(self.live.values()));
        assert_eq!(root.used.containers - root.held.containers, self.live.len() as i64);
    }
}

pub(crate) fn usage(books: &Books) -> Vec<Resource> {
    books.queues().map(|(_, queue)| queue.share().used.amount).collect()
}

/// A queue may be over its maximum once the cluster has shrunk, but no pass takes it further.
pub(crate) fn maxima_held(books: &Books, before: &[Resource]) {
    for ((_, queue), &before) in books.queues().zip(before) {
        let (used, most) = (queue.share().used.amount, queue.share().maximum.each_max(before));
        assert!(kinds(books).all(|kind| used[kind] <= most[kind]), "{} has {used}, over {most}", queue.path);
    }
}

pub(crate) fn same_books(
    one: &Books,
    other: &Books,
    apps: impl Iterator<Item = AppKey>,
    nodes: impl Iterator<Item = NodeKey>,
    now: Time,
) {
    let whole = |books: &Books| (books.root(), books.app_count(), books.node_count(), books.queues().count());
    assert_eq!(whole(one), whole(other));
    for (key, _) in one.queues() {
        let view = |books: &Books| {
            let queue = books.queue(key);
            (queue.path.clone(), queue.share().clone(), queue.active_users, books.maximum_allocation(Some(key)))
        };
        assert_eq!(view(one), view(other));
    }
    for key in apps {
        let view = |books: &Books| {
            books.app(key).map(|app| (app.queue, app.granted, app.held, app.resource_seconds(now), books.headroom(key)))
        };
        assert_eq!(view(one), view(other));
    }
    nodes.for_each(|key| assert_eq!(one.node(key), other.node(key)));
}

fn sum<'a>(grants: impl Iterator<Item = &'a Grant>) -> Resource {
    grants.fold(Resource::ZERO, |sum, grant| sum + grant.spec.size)
}

fn kinds(books: &Books) -> std::ops::Range<usize> {
    0..if books.calculator() == Calculator::Memory { 1 } else { 2 }
}
