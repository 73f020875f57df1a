//! The request table. An ask is the rows of one priority and request id; its `*` row alone says how many are wanted.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use heddle_model::{Resource, Serial};

use crate::books::Usage;
use crate::containers::{Phase, Spec};
use crate::meters::Ages;
use crate::{AppKey, AskKey, Name, NodeKey, PartitionId, Scheduler};

/// An app keeps room for this many grants in flight. Most have one large burst, and would keep its room for ever.
const UNCOLLECTED_KEPT: usize = 32;

/// One line of an AM's table. It replaces the line with the same priority, request id and place.
#[derive(Clone, Debug)]
pub struct Row {
    /// Its size must come from [`Books::container_size`](crate::Books::container_size).
    pub spec: Spec,
    pub place: Place,
    pub count: u32,
    /// Whether a container may be granted at this row's level: in this rack, or anywhere. Hosts ignore it.
    pub relax: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    Any,
    /// A host or a rack.
    Named(Name),
}

/// Also the order in which an app's asks are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum AskId {
    New {
        priority: i32,
        request: i64,
    },
    /// More room for a running container.
    Grow(Serial),
}

pub(crate) struct Ask {
    pub(crate) app: AppKey,
    pub(crate) id: AskId,
    pub(crate) partition: PartitionId,
    pub(crate) any: Want,
    /// Only rows above zero.
    pub(crate) places: BTreeMap<Name, Want>,
    /// The one node that will do, for a container that grows.
    pub(crate) pinned: Option<NodeKey>,
    /// Whether its rows have ever disagreed on the size.
    pub(crate) mixed_sizes: bool,
    /// The nodes that it holds, one for each of that many wanted containers.
    pub(crate) held: Vec<NodeKey>,
    /// How many of those preemption has cleared for it.
    pub(crate) claims: usize,
    pub(crate) ages: Ages,
}

#[derive(Clone)]
pub(crate) struct Want {
    pub(crate) spec: Arc<Spec>,
    pub(crate) count: u32,
    pub(crate) relax: bool,
}

/// The rows that a grant used up, kept until the AM has heard of it.
pub(crate) struct Uncollected {
    pub(crate) number: i64,
    pub(crate) id: AskId,
    pub(crate) relax: bool,
    /// Each with its `relax`.
    pub(crate) places: Vec<(Name, bool)>,
}

/// How many grants have used each row.
pub(crate) struct GrantCounts(HashMap<(AskId, Place), u32>);

impl GrantCounts {
    fn of<'a>(grants: impl Iterator<Item = &'a Uncollected>) -> GrantCounts {
        let mut counts = HashMap::new();
        for grant in grants {
            let named = grant.places.iter().map(|(name, _)| Place::Named(name.clone()));
            for place in named.chain([Place::Any]) {
                *counts.entry((grant.id, place)).or_default() += 1;
            }
        }
        GrantCounts(counts)
    }

    /// What is left of a row that was written without knowing of them.
    pub(crate) fn unmet(&self, row: &Row) -> u32 {
        row.count.saturating_sub(self.0.get(&(row.spec.ask_id(), row.place.clone())).copied().unwrap_or(0))
    }
}

impl Ask {
    /// Containers that are wanted and have no node held for them.
    pub(crate) fn unheld(&self) -> u32 {
        self.any.count - self.held.len() as u32
    }

    pub(crate) fn size(&self) -> &Resource {
        &self.any.spec.size
    }

    /// A container has the size of the row that it is granted for, so limits must leave room for any of them.
    pub(crate) fn largest_size(&self) -> Resource {
        let others = self.places.values().take_while(|_| self.mixed_sizes).map(|want| want.spec.size);
        others.fold(*self.size(), Resource::each_max)
    }
}

impl Spec {
    pub(crate) fn ask_id(&self) -> AskId {
        AskId::New { priority: self.priority, request: self.request }
    }
}

impl Scheduler {
    /// The AM has heard of its containers up to this number.
    pub fn collect(&mut self, key: AppKey, through: i64) {
        let app = &mut self.apps[key];
        if app.meter.mailbox.len() > 0 && app.uncollected.front().is_some_and(|grant| grant.number <= through) {
            let heard = app.uncollected.iter().take_while(|grant| grant.number <= through);
            app.meter.mailbox.subtract(&GrantCounts::of(heard));
        }
        while let Some(grant) = app.uncollected.pop_front_if(|grant| grant.number <= through) {
            let serial = Serial { attempt: app.attempt.number, number: grant.number };
            if let Some(container) = app.containers.get_mut(serial).filter(|known| known.phase == Phase::Granted) {
                container.phase = Phase::Collected(self.now);
            }
        }
        if app.uncollected.is_empty() {
            app.uncollected.shrink_to(UNCOLLECTED_KEPT);
        }
    }

    /// Counts are what the AM still wanted when it wrote them, so grants that it had not yet heard of are subtracted.
    pub fn write_rows(&mut self, app: AppKey, mut rows: Vec<Row>) {
        if rows.is_empty() {
            return;
        }
        self.work += self.apps[app].uncollected.len() as u64;
        let unheard = GrantCounts::of(self.apps[app].uncollected.iter());
        // The sort is stable, so the last of two rows for one place still wins.
        rows.sort_by_key(|row| row.spec.ask_id());
        for rows in rows.chunk_by(|one, other| one.spec.ask_id() == other.spec.ask_id()) {
            self.work += rows.len() as u64;
            let id = rows[0].spec.ask_id();
            let any = rows.iter().rfind(|row| row.place == Place::Any);
            if any.is_some_and(|any| any.count == 0) {
                if let Some(&ask) = self.apps[app].asks.get(&id) {
                    self.drop_ask(ask);
                }
                continue;
            }
            let ask = self.ask_for(app, id, &any.unwrap_or(&rows[0]).spec);
            if let Some(any) = any {
                self.write_any(ask, &any.spec, unheard.unmet(any), any.relax);
            }
            let places = rows.iter().filter_map(|row| match &row.place {
                Place::Named(name) => Some((name.clone(), &row.spec, unheard.unmet(row), row.relax)),
                Place::Any => None,
            });
            self.write_places(ask, places);
            self.settle_ask(ask);
        }
    }

    /// A container died before its AM heard of it, so the AM still wants it.
    pub(crate) fn restore_rows(&mut self, app: AppKey, grant: Uncollected, spec: &Spec) {
        let key = self.ask_for(app, grant.id, spec);
        let ask = &self.asks[key];
        let one_more = |name: &Name| ask.places.get(name).map_or(1, |want| want.count.saturating_add(1));
        let places: Vec<_> =
            grant.places.iter().map(|(name, relax)| (name.clone(), spec, one_more(name), *relax)).collect();
        match ask.any.clone() {
            Want { count: 0, .. } => self.write_any(key, spec, 1, grant.relax),
            any => self.write_any(key, &any.spec, any.count.saturating_add(1), any.relax),
        }
        self.write_places(key, places.into_iter());
        self.settle_ask(key);
    }

    /// Finds the ask, or makes one that wants nothing.
    pub(crate) fn ask_for(&mut self, app: AppKey, id: AskId, spec: &Spec) -> AskKey {
        *self.apps[app].asks.entry(id).or_insert_with(|| {
            self.books.apps[app].rows += 1;
            self.asks.insert(Ask {
                app,
                id,
                partition: self.books.partition_or_default(&spec.label),
                any: Want { spec: Arc::new(spec.clone()), count: 0, relax: true },
                places: BTreeMap::new(),
                pinned: None,
                mixed_sizes: false,
                held: Vec::new(),
                claims: 0,
                ages: Ages::default(),
            })
        })
    }

    pub(crate) fn write_any(&mut self, key: AskKey, spec: &Spec, count: u32, relax: bool) {
        let ask = &self.asks[key];
        if *ask.any.spec != *spec || ask.any.relax != relax {
            // Its holds, its seats and its share of the totals were all made for the old row.
            self.set_count(key, 0);
            self.reseat(key);
            let ask = &mut self.asks[key];
            ask.any = Want { spec: Arc::new(spec.clone()), count: 0, relax };
            ask.partition = self.books.partition_or_default(&spec.label);
            ask.mixed_sizes = ask.places.values().any(|want| want.spec.size != spec.size);
            for want in ask.places.values_mut() {
                let size = want.spec.size;
                want.spec =
                    if size == spec.size { ask.any.spec.clone() } else { Arc::new(Spec { size, ..spec.clone() }) };
            }
        }
        let (app, partition) = (self.asks[key].app, self.asks[key].partition);
        if !self.books.apps[app].partitions.contains(&partition) {
            self.books.apps[app].partitions.push(partition);
        }
        if spec.impatient {
            self.changes.impatient.mark(key);
        }
        self.set_count(key, count);
    }

    /// Sets the `*` count, and every total that follows from it. [`Scheduler::settle_ask`] must come next.
    pub(crate) fn set_count(&mut self, key: AskKey, count: u32) {
        while let Some(&node) = self.asks[key].held.last().filter(|_| self.asks[key].held.len() > count as usize) {
            self.drop_hold(key, node);
        }
        let ask = &mut self.asks[key];
        let before = std::mem::replace(&mut ask.any.count, count);
        ask.ages.set_count(count, self.now);
        let app = ask.app;
        self.books.add_pending(app, ask.partition, Usage::of(*ask.size(), i64::from(count) - i64::from(before)));
        self.changes.apps.mark(app);
        if (before > 0) != (count > 0) {
            let sign = if count > 0 { 1 } else { -1 };
            let wanted = self.apps[app].wanting;
            self.apps[app].wanting = wanted.wrapping_add_signed(sign);
            if wanted == 0 || self.apps[app].wanting == 0 {
                self.count_for_user(app, |user| user.wanting = user.wanting.wrapping_add_signed(sign));
                self.note_demand(app);
            }
        }
    }

    /// Puts a changed ask in line, takes it out, or forgets it if nothing is left of it.
    pub(crate) fn settle_ask(&mut self, key: AskKey) {
        self.reseat(key);
        let ask = &self.asks[key];
        if ask.any.count == 0 && ask.places.is_empty() {
            self.apps[ask.app].asks.remove(&ask.id);
            self.books.apps[ask.app].rows -= 1;
            self.stop_watching_tags(key);
            self.asks.remove(key);
        }
    }

    pub(crate) fn drop_ask(&mut self, key: AskKey) {
        self.set_count(key, 0);
        self.reseat(key);
        let ask = &mut self.asks[key];
        self.books.apps[ask.app].rows -= std::mem::take(&mut ask.places).len();
        self.settle_ask(key);
    }

    /// Takes one off a host's or a rack's row, and returns the row's `relax`.
    pub(crate) fn use_place(&mut self, key: AskKey, name: &Name) -> bool {
        let want = self.asks[key].places.get_mut(name).expect("a grant uses only rows that exist");
        let relax = want.relax;
        want.count -= 1;
        if want.count == 0 {
            self.remove_place(key, name);
        }
        relax
    }

    fn write_places<'a>(&mut self, key: AskKey, rows: impl Iterator<Item = (Name, &'a Spec, u32, bool)>) {
        let mut reconsider = false;
        for (name, spec, count, relax) in rows {
            let ask = &mut self.asks[key];
            if count == 0 {
                reconsider |= ask.places.contains_key(&name) && (is_rack(&name) || !ask.held.is_empty());
                self.remove_place(key, &name);
                continue;
            }
            match ask.places.get_mut(&name) {
                Some(want) if want.relax == relax && want.spec.size == spec.size => want.count = count,
                _ => {
                    let mut own = ask.any.spec.clone();
                    if own.size != spec.size {
                        Arc::make_mut(&mut own).size = spec.size;
                    }
                    let spec = own;
                    ask.mixed_sizes |= spec.size != *ask.size();
                    let is_new = ask.places.insert(name.clone(), Want { spec, count, relax }).is_none();
                    self.books.apps[ask.app].rows += usize::from(is_new);
                    reconsider |= is_rack(&name);
                    self.lines.iter_mut().for_each(|line| line.offer_place(key, &name));
                }
            }
        }
        if reconsider {
            self.reconsider_places(key);
        }
    }

    fn remove_place(&mut self, key: AskKey, name: &Name) {
        let ask = &mut self.asks[key];
        self.books.apps[ask.app].rows -= usize::from(ask.places.remove(name).is_some());
        self.lines.iter_mut().for_each(|line| line.forget_place(key, name));
    }
}

pub(crate) fn is_rack(name: &str) -> bool {
    name.starts_with('/')
}
