//! An ask's seat in a line. One that cannot be served is parked under the event that could change that.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use heddle_model::{Resource, Time};
use rustc_hash::FxHashSet;
use slotmap::SecondaryMap;

use crate::asks::{Ask, is_rack};
use crate::line::Line;
use crate::rank::Rank;
use crate::{AskKey, DEFAULT_PARTITION, Name, NodeKey, QueueKey, Scheduler};

#[derive(Default)]
pub(crate) struct Seats {
    pub(crate) all: SecondaryMap<AskKey, Seat>,
    /// The asks that found no room at a host or in a rack, to be told when it has some.
    watchers: HashMap<Name, FxHashSet<AskKey>>,
    /// The asks that are parked for space, by size.
    shapes: BTreeMap<Resource, FxHashSet<AskKey>>,
    /// The asks that are parked under a queue's maximum, by that queue and their size.
    short: BTreeMap<(QueueKey, Resource), BTreeSet<AskKey>>,
}

#[derive(Default)]
pub(crate) struct Seat {
    listed: Option<Rank>,
    pub(crate) parked: Option<Parked>,
    /// The named places that may have room. Each of the ask's other places has it as a watcher.
    pub(crate) hosts: BTreeSet<Name>,
    pub(crate) racks: BTreeSet<Name>,
    /// When it first turned down space in the hope of a better place.
    pub(crate) declined_at: Option<Time>,
    /// Its entry in the scheduler's `delays`.
    pub(crate) alarm: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Parked {
    /// No open node will do. It wakes when one that is large enough gains room.
    Space,
    /// It is too large for what is left under this queue's maximum, and others may pass it.
    Short(QueueKey, Resource),
    /// It takes only named places, and watches them all.
    Places,
    /// It holds a node for every container that it wants.
    Held,
}

impl Seats {
    pub(crate) fn watch(&mut self, name: Name, ask: AskKey) {
        self.watchers.entry(name).or_default().insert(ask);
    }

    pub(crate) fn is_watching(&self, name: &str, ask: AskKey) -> bool {
        self.watchers.get(name).is_some_and(|asks| asks.contains(&ask))
    }

    pub(crate) fn watcher_count(&self) -> usize {
        self.watchers.values().map(FxHashSet::len).sum()
    }

    pub(crate) fn has_short(&self) -> bool {
        !self.short.is_empty()
    }

    fn unpark(&mut self, parked: Option<Parked>, size: &Resource, ask: AskKey) {
        match parked {
            Some(Parked::Space) => {
                if self.shapes.get_mut(size).is_some_and(|asks| asks.remove(&ask) && asks.is_empty()) {
                    self.shapes.remove(size);
                }
            }
            Some(Parked::Short(queue, size)) => {
                if self.short.get_mut(&(queue, size)).is_some_and(|asks| asks.remove(&ask) && asks.is_empty()) {
                    self.short.remove(&(queue, size));
                }
            }
            Some(Parked::Places | Parked::Held) | None => {}
        }
    }
}

impl Line {
    /// The place may have room for the ask, if that has a seat here.
    pub(crate) fn offer_place(&mut self, ask: AskKey, name: &Name) {
        if let Some(seat) = self.seats.all.get_mut(ask) {
            if is_rack(name) { &mut seat.racks } else { &mut seat.hosts }.insert(name.clone());
        }
    }

    pub(crate) fn forget_place(&mut self, ask: AskKey, name: &Name) {
        let Some(seat) = self.seats.all.get_mut(ask) else { return };
        if is_rack(name) { &mut seat.racks } else { &mut seat.hosts }.remove(name);
        if self.seats.watchers.get_mut(name).is_some_and(|asks| asks.remove(&ask) && asks.is_empty()) {
            self.seats.watchers.remove(name);
        }
    }
}

impl Scheduler {
    /// Seats and wakes an ask that can be served. One that cannot leaves every index, and its rows only stay stored.
    pub(crate) fn reseat(&mut self, key: AskKey) {
        for index in 0..self.lines.len() {
            let belongs = self.belongs_in(&self.lines[index], &self.asks[key]);
            let (ask, line) = (&self.asks[key], &mut self.lines[index]);
            let is_seated = line.seats.all.contains_key(key);
            if belongs && !is_seated {
                line.add_app(ask.app, self.books.apps[ask.app].user);
                line.seats.all.insert(key, Seat::default());
                ask.places.keys().for_each(|name| line.offer_place(key, name));
                self.work += ask.places.len() as u64;
            }
            if belongs {
                self.wake(index, key);
            } else if is_seated {
                self.park(index, key, Parked::Held);
                self.set_alarm(index, key, None);
                let (ask, line) = (&self.asks[key], &mut self.lines[index]);
                ask.places.keys().for_each(|name| line.forget_place(key, name));
                line.seats.all.remove(key);
                line.apps[ask.app].delayed = false;
            }
        }
    }

    pub(crate) fn belongs_in(&self, line: &Line, ask: &Ask) -> bool {
        let may_borrow = || {
            let is_plain = ask.partition == DEFAULT_PARTITION && !ask.any.spec.master && ask.pinned.is_none();
            is_plain && !self.books.partitions[line.partition].exclusive
        };
        ask.any.count > 0
            && self.apps[ask.app].is_admitted()
            && if line.lends { may_borrow() } else { line.partition == ask.partition }
    }

    /// Wakes the asks that now fit under the maximum of one queue, or of any.
    pub(crate) fn wake_short_of_room(&mut self, index: usize, queue: Option<QueueKey>) {
        let line = &self.lines[index];
        let parked = match queue {
            Some(queue) => line.seats.short.range((queue, Resource::ZERO)..),
            None => line.seats.short.range(..),
        };
        let parked = parked.take_while(|((short_in, _), _)| queue.is_none_or(|queue| queue == *short_in));
        let fitting = parked.filter(|((queue, size), _)| !self.books.is_short(*queue, line.partition, size));
        let woken: Vec<AskKey> = fitting.flat_map(|(_, asks)| asks).copied().collect();
        woken.into_iter().for_each(|ask| self.wake(index, ask));
    }

    /// What the ask may take has changed, so places that were no use may be, and nodes that it holds may not.
    pub(crate) fn reconsider_places(&mut self, key: AskKey) {
        self.drop_useless_holds(key);
        for line in self.lines.iter_mut().filter(|line| line.seats.all.contains_key(key)) {
            self.asks[key].places.keys().for_each(|name| line.offer_place(key, name));
            self.work += self.asks[key].places.len() as u64;
        }
        self.reseat(key);
    }

    pub(crate) fn wake(&mut self, line: usize, key: AskKey) {
        let ask = &self.asks[key];
        if !ask.held.is_empty() {
            self.changes.holders.mark(key);
        }
        self.lines[line].apps[ask.app].delayed = false;
        self.set_parked(line, key, (ask.unheld() == 0).then_some(Parked::Held));
    }

    pub(crate) fn park(&mut self, line: usize, key: AskKey, parked: Parked) {
        self.set_parked(line, key, Some(parked));
    }

    /// Makes the ask wake at `time`, in place of any earlier setting.
    pub(crate) fn set_alarm(&mut self, line: usize, key: AskKey, time: Option<Time>) {
        if let Some(before) = std::mem::replace(&mut self.lines[line].seats.all[key].alarm, time) {
            self.delays.remove(&(before, line, key));
        }
        self.delays.extend(time.map(|time| (time, line, key)));
    }

    /// An open node has gained room. Wakes the asks that name it, and the sizes that it could run.
    pub(crate) fn wake_for(&mut self, key: NodeKey) {
        for index in 0..self.lines.len() {
            let (node, line) = (&self.nodes[key], &mut self.lines[index]);
            if line.partition != node.partition {
                continue;
            }
            let mut woken = Vec::new();
            if !line.seats.watchers.is_empty() {
                for name in [&node.host, &node.rack] {
                    for ask in line.seats.watchers.remove(name).unwrap_or_default() {
                        line.offer_place(ask, name);
                        woken.push(ask);
                    }
                }
            }
            let shapes = line.seats.shapes.iter().take_while(|(size, _)| size.memory() <= node.total.memory());
            let shapes = shapes.inspect(|_| self.work += 1);
            woken
                .extend(shapes.filter(|(size, _)| self.books.rules.fits(size, &node.total)).flat_map(|(_, asks)| asks));
            // The sets have no order of their own, and decisions must repeat.
            woken.sort_unstable();
            woken.into_iter().for_each(|ask| self.wake(index, ask));
        }
    }

    fn set_parked(&mut self, line: usize, key: AskKey, parked: Option<Parked>) {
        self.work += 1;
        let (ask, line) = (&self.asks[key], &mut self.lines[line]);
        let seat = &mut line.seats.all[key];
        line.apps[ask.app].asks.relist(key, &mut seat.listed, parked.is_none().then(|| Rank::of_ask(ask.id)));
        let (before, seats) = (std::mem::replace(&mut seat.parked, parked), &mut line.seats);
        seats.unpark(before, ask.size(), key);
        match parked {
            Some(Parked::Space) => _ = seats.shapes.entry(*ask.size()).or_default().insert(key),
            Some(Parked::Short(queue, size)) => _ = seats.short.entry((queue, size)).or_default().insert(key),
            Some(Parked::Places | Parked::Held) | None => {}
        }
        self.changes.apps.mark(ask.app);
    }
}
