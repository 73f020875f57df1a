//! Holds. An ask that is next in line but fits nowhere keeps a node's space as it frees up, so that smaller asks
//! cannot starve it. A hold counts as usage, like Hadoop's node reservation.

use heddle_model::SchedulerKind;

use crate::asks::Ask;
use crate::books::Usage;
use crate::containers::Grant;
use crate::labels::own_line;
use crate::search::{Found, Site};
use crate::{AppKey, AskKey, NodeKey, PartitionId, Scheduler};

impl Scheduler {
    pub(crate) fn hold(&mut self, key: AskKey, node: NodeKey) {
        let ask = &mut self.asks[key];
        ask.held.push(node);
        if ask.any.relax {
            self.pools[ask.partition].movable.insert((ask.size().memory(), key));
        }
        self.books.add_held(ask.app, ask.partition, Usage::of(*ask.size(), 1));
        self.nodes[node].holds.push(key);
        self.update_pool(node);
        // Where only a host's or a rack's larger row did not fit, the hold can be met at once.
        self.changes.nodes.mark(node);
        self.watch_tags(key);
        self.reseat(key);
    }

    /// The caller reseats the ask.
    pub(crate) fn drop_hold(&mut self, key: AskKey, node: NodeKey) {
        let (ask, holds) = (&mut self.asks[key], &mut self.nodes[node].holds);
        ask.held.remove(ask.held.iter().rposition(|&held| held == node).expect("the ask holds the node"));
        holds.remove(holds.iter().position(|&holder| holder == key).expect("the node is held for the ask"));
        ask.claims -= usize::from(self.preemption.claimed.contains(&node));
        if holds.is_empty() {
            self.preemption.claimed.remove(&node);
        }
        if ask.held.is_empty() {
            self.pools[ask.partition].movable.remove(&(ask.size().memory(), key));
        }
        self.books.add_held(ask.app, ask.partition, Usage::of(*ask.size(), -1));
        self.changes.apps.mark(ask.app);
        self.changes.nodes.mark(node);
    }

    pub(crate) fn drop_holds_on(&mut self, node: NodeKey) {
        while let Some(&ask) = self.nodes[node].holds.last() {
            self.drop_hold(ask, node);
            self.reseat(ask);
        }
    }

    pub(crate) fn drop_holds_of_app(&mut self, app: AppKey) {
        for key in self.apps[app].asks.values().copied().collect::<Vec<_>>() {
            while let Some(&node) = self.asks[key].held.last() {
                self.drop_hold(key, node);
            }
            self.reseat(key);
        }
    }

    /// A fair file holds nodes only for a large ask of an app below its share, and only a few.
    pub(crate) fn may_hold(&self, key: AskKey) -> bool {
        let (books, ask) = (&self.books, &self.asks[key]);
        let (app, queue) = (&books.apps[ask.app], &books.queues[books.apps[ask.app].queue]);
        books.policy.kind == SchedulerKind::Capacity
            || ask.size().memory() >= 2 * books.rules.step.memory()
                && (app.held.containers as usize) < books.node_count().div_ceil(20)
                && app.granted.amount.memory() < queue.share().fair_share.memory() / queue.running_apps.max(1) as i64
    }

    /// Lets go of nodes that the ask's rows or blacklist no longer accept.
    pub(crate) fn drop_useless_holds(&mut self, key: AskKey) {
        let ask = &self.asks[key];
        let is_unconstrained = ask.any.spec.constraint.is_none() && self.apps[ask.app].blacklist.is_empty();
        if ask.places.is_empty() && ask.any.relax && is_unconstrained {
            return;
        }
        self.work += ask.held.len() as u64;
        let useless: Vec<NodeKey> =
            ask.held.iter().copied().filter(|&node| self.level_on(ask, node).is_none()).collect();
        useless.into_iter().for_each(|node| self.drop_hold(key, node));
    }

    /// Grants the node's space to those it is held for, as far as it reaches.
    pub(crate) fn fulfil_holds(&mut self, node: NodeKey, grants: &mut Vec<Grant>) {
        while let Some(&key) = self.nodes[node].holds.first()
            && self.books.rules.fits(self.asks[key].size(), &self.nodes[node].free)
        {
            self.drop_hold(key, node);
            match self.level_on(&self.asks[key], node) {
                Some(level) => self.grant_one(key, Site { node, level, was_held: true }, grants),
                None => self.reseat(key),
            }
        }
    }

    /// Some node has gained room. Any holder that fits there need not wait for its own node.
    pub(crate) fn move_holds(&mut self, partition: PartitionId, grants: &mut Vec<Grant>) {
        let mut next = self.pools[partition].movable.first().copied();
        while let Some(entry @ (memory, ask)) = next
            && self.pools[partition].most_free_memory().is_some_and(|most| memory <= most)
        {
            self.move_holds_of(ask, grants);
            next = self.pools[partition].movable.range(entry..).find(|&&later| later != entry).copied();
        }
    }

    /// Those that preemption did not make, newest first.
    pub(crate) fn ordinary_holds(&self, ask: &Ask) -> impl Iterator<Item = NodeKey> {
        let ordinary = ask.held.iter().rev().copied().filter(|node| !self.preemption.claimed.contains(node));
        ordinary.take(ask.held.len() - ask.claims)
    }

    /// A node that preemption has cleared is kept, or those who lost containers there would get the space back.
    pub(crate) fn movable_hold(&self, ask: &Ask) -> Option<NodeKey> {
        self.ordinary_holds(ask).next()
    }

    /// A hold was within every limit when it was made, and still counts, so moving it checks none.
    pub(crate) fn move_holds_of(&mut self, key: AskKey, grants: &mut Vec<Grant>) {
        while let Some(ask) = self.asks.get(key)
            && let Some(held) = self.movable_hold(ask)
        {
            let line = own_line(ask.partition);
            match self.search(line, key) {
                Found::Fits(site) => {
                    self.drop_hold(key, held);
                    self.grant_one(key, site, grants);
                }
                Found::Later(time) => return self.set_alarm(line, key, Some(time)),
                Found::Closest(_) | Found::Nothing => return,
            }
        }
    }
}
