//! Where one container of an ask can go: a preferred host, a preferred rack, or anywhere, as its rows allow.

use std::cell::Cell;
use std::collections::HashSet;
use std::time::Duration;

use heddle_model::{Bandwidth, Delay, Resource, Time};

use crate::asks::Ask;
use crate::constraints::{Judge, next_stage};
use crate::nodes::{Node, Nodes};
use crate::pool::{Fit, Pool};
use crate::scale::Rules;
use crate::seats::Seats;
use crate::{AskKey, Name, NodeKey, PartitionId, Scheduler};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Level {
    Host,
    Rack,
    Any,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub(crate) node: NodeKey,
    pub(crate) level: Level,
    /// The ask held space for the size of its `*` row, which the container then has at any level.
    pub(crate) was_held: bool,
}

pub(crate) enum Found {
    Fits(Site),
    /// It fits nowhere now, but would on this node once enough ends there.
    Closest(NodeKey),
    /// There is space, in a place that it will accept at this time.
    Later(Time),
    Nothing,
}

/// Borrows what a search reads, so that the seat can be written meanwhile.
struct Search<'a> {
    key: AskKey,
    ask: &'a Ask,
    blacklist: &'a HashSet<Name>,
    nodes: &'a Nodes,
    pool: &'a Pool,
    rules: &'a Rules,
    judge: Judge<'a>,
    partition: PartitionId,
    /// How a node with room is chosen.
    fit: Fit,
    now: Time,
    /// How long it has been turning down space.
    waited: Duration,
    /// When it accepts a preferred rack, and any place. `None` is never.
    rack_opens: Option<Time>,
    any_opens: Option<Time>,
    looked_at: Cell<u64>,
}

/// The best that a search has seen short of a grant.
#[derive(Default)]
struct Fallback {
    fits_later: Option<Time>,
    closest: Option<NodeKey>,
    closest_later: Option<Time>,
}

impl Scheduler {
    pub(crate) fn search(&mut self, line: usize, key: AskKey) -> Found {
        let ask = &self.asks[key];
        let delay = self.delay_of(ask);
        let line = &mut self.lines[line];
        let since = line.seats.all[key].declined_at.unwrap_or(self.now);
        let mut search = Search {
            key,
            ask,
            blacklist: &self.apps[ask.app].blacklist,
            nodes: &self.nodes,
            pool: &self.pools[line.partition],
            rules: &self.books.rules,
            judge: Judge { tags: &self.tags, apps: &self.apps, app: ask.app },
            partition: line.partition,
            fit: if self.books.policy.pack { Fit::Tight } else { Fit::Free },
            now: self.now,
            waited: self.now.since(since),
            rack_opens: delay.rack.map(|wait| since + wait),
            any_opens: delay.any.map(|wait| since + wait),
            looked_at: Cell::new(0),
        };
        let mut found = search.run(&mut line.seats);
        if let (Found::Closest(_) | Found::Nothing, Some(constraint)) = (&found, &ask.any.spec.constraint)
            && let Some(wait) = next_stage(constraint, search.waited)
        {
            search.waited = Duration::MAX;
            if search.pool.find(ask.size(), Fit::Free, |_| true, |node| search.accepts(node)).is_some() {
                found = Found::Later(since + wait);
            }
        }
        let (app, looked_at) = (ask.app, search.looked_at.get());
        self.work += 1 + looked_at;
        let declined_at = &mut line.seats.all[key].declined_at;
        match found {
            Found::Later(_) => *declined_at = Some(since),
            Found::Fits(Site { level: Level::Host, .. }) => *declined_at = None,
            Found::Fits(Site { level: Level::Rack, .. }) if self.books.policy.locality.rack_grant_resets => {
                *declined_at = None
            }
            _ => {}
        }
        if !matches!(found, Found::Fits(_)) || !ask.places.is_empty() {
            self.watch_tags(key);
        }
        self.owe(app, looked_at / Bandwidth::NODES_SCANNED_PER_OP);
        found
    }

    /// The best level at which the ask would accept the node, once it had room and any delay had passed.
    pub(crate) fn level_on(&self, ask: &Ask, key: NodeKey) -> Option<Level> {
        let (node, judge) = (&self.nodes[key], Judge { tags: &self.tags, apps: &self.apps, app: ask.app });
        let is_allowed = ask.pinned.is_some() || !is_barred(&self.apps[ask.app].blacklist, node);
        let meets = |constraint| judge.accepts(constraint, key, node, Duration::MAX);
        self.level_by_rows(ask, key).filter(|_| is_allowed && ask.any.spec.constraint.as_deref().is_none_or(meets))
    }

    pub(crate) fn level_by_rows(&self, ask: &Ask, key: NodeKey) -> Option<Level> {
        if let Some(pinned) = ask.pinned {
            return (pinned == key).then_some(Level::Host);
        }
        let (node, delay) = (&self.nodes[key], self.delay_of(ask));
        match ask.places.get(&node.rack) {
            Some(_) if ask.places.contains_key(&node.host) => Some(Level::Host),
            Some(rack) => (rack.relax && delay.rack.is_some()).then_some(Level::Rack),
            None => (ask.any.relax && delay.any.is_some()).then_some(Level::Any),
        }
    }

    /// The app's tags win over its queue, and that over Hadoop's keys. Those count offers, and every node makes one
    /// offer in a heartbeat interval.
    fn delay_of(&self, ask: &Ask) -> Delay {
        if ask.places.is_empty() {
            return Delay::NONE;
        }
        let (spec, locality) = (&ask.any.spec, &self.books.policy.locality);
        let of_queue = self.books.queues[self.books.apps[ask.app].queue].policy.delay;
        self.apps[ask.app].delays.of(spec.priority, spec.request).or(of_queue).or(locality.fixed).unwrap_or_else(|| {
            let nodes = self.books.node_count().max(1) as u64;
            let wait = |offers: u64| Some(locality.heartbeat_interval.mul_f64(offers.min(nodes) as f64 / nodes as f64));
            let before_rack = u64::from(locality.offers_before_rack);
            let before_any = match locality.more_offers_before_any {
                Some(more) => before_rack + u64::from(more),
                None => u64::from(ask.any.count) * (ask.places.len() as u64).min(nodes) / nodes,
            };
            Delay { rack: wait(before_rack), any: wait(before_any) }
        })
    }
}

pub(crate) fn is_barred(blacklist: &HashSet<Name>, node: &Node) -> bool {
    !blacklist.is_empty() && (blacklist.contains(&node.host) || blacklist.contains(&node.rack))
}

impl Search<'_> {
    fn run(&self, seats: &mut Seats) -> Found {
        let mut fallback = Fallback::default();
        let was_held = !self.ask.held.is_empty();
        let site = |level| move |node| Site { node, level, was_held };
        let found = (self.on_hosts(seats, &mut fallback).map(site(Level::Host)))
            .or_else(|| self.in_racks(seats, &mut fallback).map(site(Level::Rack)))
            .or_else(|| self.anywhere(&mut fallback).map(site(Level::Any)));
        found.map(Found::Fits).unwrap_or_else(|| {
            let Fallback { fits_later, closest, closest_later } = fallback;
            let best = fits_later.map(Found::Later).or(closest.map(Found::Closest)).or(closest_later.map(Found::Later));
            best.unwrap_or(Found::Nothing)
        })
    }

    fn on_hosts(&self, seats: &mut Seats, fallback: &mut Fallback) -> Option<NodeKey> {
        while let Some(host) = seats.all[self.key].hosts.first().cloned() {
            self.looked_at.set(self.looked_at.get() + 1);
            let size = self.size_at(&host);
            for &key in self.nodes.on_host(&host) {
                let node = &self.nodes[key];
                let is_named = match self.ask.pinned {
                    Some(pinned) => pinned == key,
                    None => self.ask.places.contains_key(&node.rack) && self.accepts(key),
                };
                if is_named && node.open && node.partition == self.partition {
                    if self.rules.fits(size, &node.free) {
                        return Some(key);
                    } else if self.rules.fits(self.ask.size(), &node.total) {
                        fallback.closest.get_or_insert(key);
                    }
                }
            }
            seats.all[self.key].hosts.pop_first();
            seats.watch(host, self.key);
        }
        None
    }

    fn in_racks(&self, seats: &mut Seats, fallback: &mut Fallback) -> Option<NodeKey> {
        while let Some(rack) = seats.all[self.key].racks.first().cloned() {
            self.looked_at.set(self.looked_at.get() + 1);
            if let Some(opens) =
                self.rack_opens.filter(|_| self.ask.places[&rack].relax && !self.blacklist.contains(&rack))
            {
                let find = |size, fit| self.pool.find_in(&rack, size, fit, |node| self.accepts(node));
                if let Some(node) = find(self.size_at(&rack), self.fit) {
                    return fallback.now_or_later(node, self.now, opens);
                } else if fallback.closest.is_none()
                    && let Some(node) = find(self.ask.size(), Fit::Total)
                {
                    fallback.note_closest(node, self.now, opens);
                    // Until the delay has passed the rack stays a candidate, to be held then.
                    fallback.closest?;
                }
            }
            seats.all[self.key].racks.pop_first();
            seats.watch(rack, self.key);
        }
        None
    }

    fn anywhere(&self, fallback: &mut Fallback) -> Option<NodeKey> {
        let opens = self.any_opens.filter(|_| self.ask.any.relax)?;
        let rack_will_do = |rack: &Name| {
            self.looked_at.set(self.looked_at.get() + 1);
            self.ask.places.get(rack).is_none_or(|row| row.relax) && !self.blacklist.contains(rack)
        };
        let find = |fit| self.pool.find(self.ask.size(), fit, rack_will_do, |node| self.accepts(node));
        if let Some(node) = find(self.fit) {
            return fallback.now_or_later(node, self.now, opens);
        }
        if fallback.closest.is_none()
            && let Some(node) = find(Fit::Total)
        {
            fallback.note_closest(node, self.now, opens);
        }
        None
    }

    /// A container has the size of the row that it is granted for, unless it may take over from a hold.
    fn size_at(&self, place: &Name) -> &Resource {
        if self.ask.held.is_empty() { &self.ask.places[place].spec.size } else { self.ask.size() }
    }

    fn accepts(&self, node: NodeKey) -> bool {
        self.looked_at.set(self.looked_at.get() + 1);
        let meets = |constraint| self.judge.accepts(constraint, node, &self.nodes[node], self.waited);
        (self.blacklist.is_empty() || !is_barred(self.blacklist, &self.nodes[node]))
            && self.ask.any.spec.constraint.as_deref().is_none_or(meets)
    }
}

impl Fallback {
    fn now_or_later(&mut self, node: NodeKey, now: Time, opens: Time) -> Option<NodeKey> {
        if opens > now {
            self.fits_later = Some(self.fits_later.map_or(opens, |other| other.min(opens)));
        }
        (opens <= now).then_some(node)
    }

    fn note_closest(&mut self, node: NodeKey, now: Time, opens: Time) {
        if opens <= now {
            self.closest = Some(node);
        } else {
            self.closest_later = Some(self.closest_later.map_or(opens, |other| other.min(opens)));
        }
    }
}
