//! One round of planning in one partition. It reads the scheduler and changes nothing.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hash::Hash;

use heddle_model::{PreemptionPolicy, Resource, SchedulerKind, Serial};
use rustc_hash::{FxHashMap, FxHashSet};

use super::entitlement::Motive;
use super::victims::Victim;
use super::{Starved, ideal};
use crate::asks::Ask;
use crate::explain::NoPreemption;
use crate::labels::own_line;
use crate::limits::Among;
use crate::rank::Rank;
use crate::search::Level;
use crate::{AppKey, AskKey, Name, NodeKey, PartitionId, QueueKey, Scheduler, UserKey};

/// A round stops planning after this many steps. The asks that it did not reach come up once others are served.
const BUDGET: u64 = 2_000_000;

/// Room for one container of an ask.
pub(super) struct Plan {
    pub(super) ask: AskKey,
    pub(super) node: NodeKey,
    pub(super) victims: Vec<(AppKey, Serial)>,
}

pub(super) struct Round<'a> {
    pub(super) scheduler: &'a Scheduler,
    pub(super) partition: PartitionId,
    policy: &'a PreemptionPolicy,
    /// The admitted apps of each leaf, the oldest of the highest priority first.
    pub(super) apps_in: FxHashMap<QueueKey, Vec<AppKey>>,
    /// How many containers each ask still needs room for.
    unplanned: FxHashMap<AskKey, u32>,
    /// Nodes that have space free, or about to be.
    roomy: Vec<NodeKey>,
    /// What is to be added to the books' figures: the plans, less ordinary holds, which promise nothing yet.
    queues: Sums<QueueKey>,
    users: Sums<UserKey>,
    apps: Sums<AppKey>,
    nodes: Sums<NodeKey>,
    /// The plans alone, for each queue and all above it.
    toward_maxima: Sums<QueueKey>,
    lost: Sums<QueueKey>,
    masters_lost: Sums<QueueKey>,
    taken: FxHashSet<(AppKey, Serial)>,
    gained: FxHashSet<(AppKey, NodeKey)>,
    rows_used: HashMap<(AskKey, Name), u32>,
    plans: Vec<Plan>,
    work: u64,
}

struct Sums<K>(FxHashMap<K, Resource>);

impl<K: Hash + Eq> Sums<K> {
    fn of(&self, key: K) -> Resource {
        self.0.get(&key).copied().unwrap_or_default()
    }

    fn add(&mut self, key: K, amount: Resource) {
        *self.0.entry(key).or_default() += amount;
    }
}

impl<K> Default for Sums<K> {
    fn default() -> Self {
        Sums(FxHashMap::default())
    }
}

impl<'a> Round<'a> {
    pub(super) fn new(scheduler: &'a Scheduler, policy: &'a PreemptionPolicy, partition: PartitionId) -> Round<'a> {
        let (queues, users, apps, nodes, toward_maxima, lost, masters_lost) = Default::default();
        let (apps_in, unplanned, roomy, taken, gained, rows_used, plans) = Default::default();
        Round {
            scheduler,
            partition,
            policy,
            apps_in,
            unplanned,
            roomy,
            queues,
            users,
            apps,
            nodes,
            toward_maxima,
            lost,
            masters_lost,
            taken,
            gained,
            rows_used,
            plans,
            work: 0,
        }
    }

    /// Returns the work done.
    pub(super) fn run(
        mut self,
        plans: &mut Vec<Plan>,
        starved: &mut Starved,
        verdicts: &mut FxHashMap<AppKey, NoPreemption>,
    ) -> u64 {
        let books = &self.scheduler.books;
        let root = &books.queues[books.root].shares[self.partition];
        if root.pending.containers == 0 {
            return 1;
        }
        let waiting = self.survey();
        verdicts.extend(waiting.iter().map(|&ask| (self.scheduler.asks[ask].app, NoPreemption::NotOwed)));
        match books.policy.kind {
            SchedulerKind::Capacity => self.keep_guarantees(&waiting, verdicts),
            SchedulerKind::Fair
                if books.load(books.root, self.partition, &root.used.amount) > self.policy.utilization_threshold =>
            {
                self.keep_fair_shares(&waiting, starved, verdicts);
            }
            SchedulerKind::Fair => {
                verdicts
                    .extend(waiting.iter().map(|&ask| (self.scheduler.asks[ask].app, NoPreemption::ClusterNotBusy)));
            }
        }
        plans.append(&mut self.plans);
        self.work
    }

    pub(super) fn of_queue(&self, leaf: QueueKey) -> Resource {
        self.scheduler.books.queues[leaf].shares[self.partition].used.amount + self.queues.of(leaf)
    }

    pub(super) fn of_user(&self, user: UserKey) -> Resource {
        self.scheduler.books.users[user].shares[self.partition].used + self.users.of(user)
    }

    pub(super) fn of_app(&self, app: AppKey) -> Resource {
        let book = &self.scheduler.books.apps[app];
        book.granted.amount + book.held.amount + self.apps.of(app)
    }

    pub(super) fn gains_on(&self, app: AppKey, node: NodeKey) -> bool {
        self.gained.contains(&(app, node))
    }

    pub(super) fn lost_by(&self, leaf: QueueKey) -> Resource {
        self.lost.of(leaf)
    }

    pub(super) fn masters_lost_by(&self, leaf: QueueKey) -> Resource {
        self.masters_lost.of(leaf)
    }

    /// Returns the asks that wait, in the order that they would be served.
    fn survey(&mut self) -> Vec<AskKey> {
        let (scheduler, books, partition) = (self.scheduler, &self.scheduler.books, self.partition);
        let mut waiting = Vec::new();
        for (key, ask) in scheduler.asks.iter().filter(|(_, ask)| ask.partition == partition) {
            let claims = ask.claims;
            if claims != ask.held.len() {
                self.count(ask.app, *ask.size() * (claims as i64 - ask.held.len() as i64));
            }
            let is_choosy = scheduler.lines[own_line(partition)].apps.get(ask.app).is_some_and(|spot| spot.delayed);
            // Growth in cores alone would kill for memory that it does not need, under a maximum that is overdrawn.
            if ask.size().memory() > 0
                && ask.any.count as usize > claims
                && scheduler.apps[ask.app].is_admitted()
                && !is_choosy
                && !scheduler.apps[ask.app].meter.awaits_grants()
            {
                self.unplanned.insert(key, ask.any.count - claims as u32);
                waiting.push(key);
            }
        }
        for (key, _) in scheduler.apps.iter().filter(|(_, app)| app.is_admitted()) {
            self.apps_in.entry(books.apps[key].queue).or_default().push(key);
        }
        self.apps_in.values_mut().for_each(|apps| apps.sort_by_key(|&app| Rank::by_age(&scheduler.apps[app])));
        let here = scheduler.nodes.iter().filter(|(_, node)| node.partition == partition);
        self.roomy = here
            .map(|(key, _)| key)
            .filter(|&key| books.rules.fits(&books.rules.minimum, &self.room_on(key)))
            .collect();
        self.work += (scheduler.asks.len() + scheduler.apps.len() + books.node_count()) as u64;
        waiting.sort_by_cached_key(|&key| {
            let (ask, leaf) = (&scheduler.asks[key], books.apps[scheduler.asks[key].app].queue);
            let app = Rank::of_app(books, ask.app, &scheduler.apps[ask.app], Resource::ZERO);
            (Rank::of_queue(books, leaf, partition, Resource::ZERO), leaf, app, ask.id)
        });
        waiting
    }

    fn keep_guarantees(&mut self, waiting: &[AskKey], verdicts: &mut FxHashMap<AppKey, NoPreemption>) {
        let (scheduler, books) = (self.scheduler, &self.scheduler.books);
        let (mut by_user, mut by_leaf) = (Sums::default(), BTreeMap::<QueueKey, Vec<AskKey>>::new());
        for &key in waiting {
            let (ask, app) = (&scheduler.asks[key], &books.apps[scheduler.asks[key].app]);
            // No demand counts for more than the partition, which also keeps the sums in range.
            let wanted = ask.size().zip_with(books.partitions[self.partition].total, |size, total| {
                size.saturating_mul(self.unplanned[&key].into()).min(total)
            });
            by_user.add((app.queue, app.user), wanted);
            by_leaf.entry(app.queue).or_default().push(key);
        }
        let mut asked = Sums::default();
        for (&(leaf, user), &wanted) in &by_user.0 {
            let limit = books.weighted(user, books.user_limit(leaf, self.partition, Among::Active));
            asked.add(leaf, wanted.each_min((limit - self.of_user(user)).each_max(Resource::ZERO)));
        }
        let of_leaf = |leaf| (self.of_queue(leaf), self.of_queue(leaf) + asked.of(leaf));
        let standings = ideal::standings(books, self.partition, self.policy, &of_leaf);
        let everyone: Vec<AppKey> = self.apps_in.values().flatten().copied().collect();
        let is_reserved = |&ask: &AskKey| scheduler.queue_of(scheduler.asks[ask].app).reserved.is_some();
        let reserved: Vec<AskKey> = waiting.iter().copied().filter(is_reserved).collect();
        if !reserved.is_empty() {
            // A reservation is owed all that it booked, and at the time that it booked.
            let policy = PreemptionPolicy { dead_zone: 0.0, damping: 1.0, ..*self.policy };
            let standings = ideal::standings(books, self.partition, &policy, &of_leaf);
            self.plan(Motive::Guarantee(&standings), &reserved, &everyone, verdicts);
        }
        self.plan(Motive::Guarantee(&standings), waiting, &everyone, verdicts);

        let Some(within) = &self.policy.within_queues else { return };
        for (leaf, mut asks) in by_leaf {
            let is_busy = books.load(leaf, self.partition, &self.of_queue(leaf)) >= within.threshold;
            if is_busy && books.queues[leaf].policy.preemption.within {
                asks.sort_by_key(|&ask| Reverse(scheduler.apps[scheduler.asks[ask].app].priority));
                self.plan(Motive::WithinQueue(within), &asks, &self.apps_in[&leaf].clone(), verdicts);
            }
        }
    }

    fn keep_fair_shares(
        &mut self,
        waiting: &[AskKey],
        starved: &mut Starved,
        verdicts: &mut FxHashMap<AppKey, NoPreemption>,
    ) {
        let (scheduler, before) = (self.scheduler, &self.scheduler.preemption.starved);
        for app in waiting.iter().map(|&ask| scheduler.asks[ask].app) {
            let leaf = scheduler.books.apps[app].queue;
            if self.is_below_fair_share(app) {
                starved.apps.insert(app, before.apps.get(&app).copied().unwrap_or(scheduler.now));
                verdicts.insert(app, NoPreemption::NotStarvedLongEnough);
            }
            if self.is_below_minimum(leaf) {
                starved.queues.insert(leaf, before.queues.get(&leaf).copied().unwrap_or(scheduler.now));
                verdicts.insert(app, NoPreemption::NotStarvedLongEnough);
            }
        }
        let everyone: Vec<AppKey> = self.apps_in.values().flatten().copied().collect();
        self.plan(Motive::FairShare(starved), waiting, &everyone, verdicts);
    }

    fn plan(
        &mut self,
        motive: Motive<'_>,
        asks: &[AskKey],
        apps: &[AppKey],
        verdicts: &mut FxHashMap<AppKey, NoPreemption>,
    ) {
        let mut victims = None;
        for &key in asks {
            let ask = &self.scheduler.asks[key];
            if self.work < BUDGET && self.wants_more(motive, key) {
                verdicts.insert(ask.app, NoPreemption::NoVictims);
                let victims = victims.get_or_insert_with(|| self.victims(motive, apps));
                let passed_over = self.plan_ask(motive, key, victims);
                passed_over.into_iter().rev().for_each(|victim| victims.push_front(victim));
            }
        }
    }

    /// Piles up victims by node. The first node where they make enough room is the one that is cleared.
    /// It takes victims from the front, and returns those that a later ask may yet use.
    fn plan_ask(&mut self, motive: Motive<'_>, key: AskKey, victims: &mut VecDeque<Victim<'a>>) -> Vec<Victim<'a>> {
        let ask = &self.scheduler.asks[key];
        self.work += self.roomy.len() as u64;
        for index in 0..self.roomy.len() {
            self.use_free_room(motive, key, self.roomy[index]);
        }
        let (mut piles, mut passed_over) = (FxHashMap::<NodeKey, Vec<Victim<'a>>>::default(), Vec::new());
        let mut wants_more = self.wants_more(motive, key);
        while wants_more && let Some(victim) = victims.pop_front() {
            self.work += 1;
            if !self.may_lose(motive, victim.app) {
                while victims.pop_front_if(|next| next.app == victim.app).is_some() {}
                continue;
            } else if self.taken.contains(&(victim.app, victim.serial)) {
                continue;
            }
            passed_over.push(victim);
            if !self.will_do(key, victim.node) {
                continue;
            }
            // Plans made since may have used up what the pile's owners can lose.
            let pile = piles.entry(victim.node).or_default();
            for earlier in std::mem::take(pile).into_iter().chain([victim]) {
                if self.may_take(motive, ask, &earlier, pile) {
                    pile.push(earlier);
                }
            }
            if !pile.is_empty() && self.makes_room(key, victim.node, pile) {
                for index in (0..pile.len()).rev() {
                    let spared = pile.remove(index);
                    if !self.makes_room(key, victim.node, pile) {
                        pile.insert(index, spared);
                    }
                }
                self.commit(key, victim.node, &std::mem::take(pile));
                self.use_free_room(motive, key, victim.node);
                wants_more = self.wants_more(motive, key);
            }
        }
        passed_over
    }

    fn use_free_room(&mut self, motive: Motive<'_>, key: AskKey, node: NodeKey) {
        while self.makes_room(key, node, &[]) && self.will_do(key, node) && self.wants_more(motive, key) {
            self.commit(key, node, &[]);
        }
    }

    fn wants_more(&self, motive: Motive<'_>, key: AskKey) -> bool {
        self.unplanned[&key] > 0 && self.may_gain(motive, &self.scheduler.asks[key])
    }

    fn will_do(&self, key: AskKey, node: NodeKey) -> bool {
        let (ask, place) = (&self.scheduler.asks[key], &self.scheduler.nodes[node]);
        let has_left =
            |name: &Name| self.rows_used.get(&(key, name.clone())).copied().unwrap_or(0) < ask.places[name].count;
        !place.is_closed()
            && !self.scheduler.preemption.claimed.contains(&node)
            && match self.scheduler.level_on(ask, node) {
                Some(Level::Host) => has_left(&place.host) && (ask.pinned.is_some() || has_left(&place.rack)),
                Some(Level::Rack) => has_left(&place.rack),
                level => level.is_some(),
            }
    }

    fn room_on(&self, key: NodeKey) -> Resource {
        let node = &self.scheduler.nodes[key];
        node.free + node.dying_size() + self.nodes.of(key)
    }

    /// On the node, and under the maxima of the ask's queues.
    fn makes_room(&self, key: AskKey, node: NodeKey, victims: &[Victim<'_>]) -> bool {
        let (books, ask) = (&self.scheduler.books, &self.scheduler.asks[key]);
        let fits = |room: Resource, within: QueueKey| {
            let inside = victims
                .iter()
                .filter(|victim| books.lineage(books.apps[victim.app].queue).any(|queue| queue == within));
            books.rules.fits(ask.size(), &inside.fold(room, |room, victim| room + *victim.size))
        };
        let mut limiting = books.limiting(books.apps[ask.app].queue, self.partition);
        fits(self.room_on(node), books.root)
            && (self.replaces_hold(key, ask)
                || limiting
                    .all(|queue| fits(books.own_room(queue, self.partition) - self.toward_maxima.of(queue), queue)))
    }

    /// Whether the next plan takes the place of an ordinary hold, which the maxima count already.
    fn replaces_hold(&self, key: AskKey, ask: &Ask) -> bool {
        self.unplanned[&key] > ask.unheld()
    }

    fn commit(&mut self, key: AskKey, node: NodeKey, victims: &[Victim<'_>]) {
        let (books, ask, place) = (&self.scheduler.books, &self.scheduler.asks[key], &self.scheduler.nodes[node]);
        let counted = if self.replaces_hold(key, ask) { Resource::ZERO } else { *ask.size() };
        books.lineage(books.apps[ask.app].queue).for_each(|queue| self.toward_maxima.add(queue, counted));
        self.count(ask.app, *ask.size());
        self.gained.insert((ask.app, node));
        self.nodes.add(node, Resource::ZERO - *ask.size());
        for victim in victims {
            let leaf = books.apps[victim.app].queue;
            books.lineage(leaf).for_each(|queue| self.toward_maxima.add(queue, Resource::ZERO - *victim.size));
            self.count(victim.app, Resource::ZERO - *victim.size);
            self.nodes.add(node, *victim.size);
            self.lost.add(leaf, *victim.size);
            self.masters_lost.add(leaf, *victim.size * victim.is_master.into());
            self.taken.insert((victim.app, victim.serial));
        }
        for name in [&place.host, &place.rack].into_iter().filter(|name| ask.places.contains_key(*name)) {
            *self.rows_used.entry((key, name.clone())).or_default() += 1;
        }
        // A container's own tags can change what its constraint accepts next.
        let left = if ask.any.spec.constraint.is_some() { 0 } else { self.unplanned[&key] - 1 };
        self.unplanned.insert(key, left);
        self.work += 1;
        self.plans.push(Plan {
            ask: key,
            node,
            victims: victims.iter().map(|victim| (victim.app, victim.serial)).collect(),
        });
    }

    fn count(&mut self, app: AppKey, change: Resource) {
        let book = &self.scheduler.books.apps[app];
        self.queues.add(book.queue, change);
        self.users.add(book.user, change);
        self.apps.add(app, change);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use heddle_model::{AppDelays, AppId, Calculator, SchedulerPolicy, Time};
    use slotmap::SlotMap;

    use super::*;
    use crate::{NewApp, NodeFacts, Place, Row, Spec};

    #[test]
    fn an_idle_partition_does_not_explain_the_waits_in_a_full_one() {
        let preemption = Some(PreemptionPolicy {
            interval: Duration::from_secs(1),
            kill_wait: Duration::ZERO,
            observe_only: false,
            round_budget: 1.0,
            dead_zone: 0.0,
            damping: 1.0,
            utilization_threshold: 0.8,
            within_queues: None,
        });
        let (kind, calculator) = (SchedulerKind::Fair, Calculator::Dominant);
        let mut scheduler =
            Scheduler::new(SchedulerPolicy { kind, calculator, preemption, ..Default::default() }.into());
        scheduler.add_labels(&[("idle".into(), true)]).unwrap();
        let node =
            NodeFacts { host: "n".into(), rack: "/r".into(), total: Resource::new(2048, 2), ..Default::default() };
        scheduler.set_node(SlotMap::with_key().insert(()), node);
        let [unlabelled, _] = [(1, ""), (2, "idle")].map(|(number, label)| {
            let (id, user, delays) = (AppId { cluster: 1, number }, "ann".into(), AppDelays::default());
            let new = NewApp { id, user: &user, queue: "default", priority: None, tags: &[], delays: &delays };
            let app = scheduler.add_app(&new).unwrap();
            scheduler.begin_attempt(app, None, "");
            let spec = Spec { size: Resource::new(1024, 1), label: label.into(), ..Spec::default() };
            scheduler.write_rows(app, vec![Row { spec, place: Place::Any, count: 3, relax: true }]);
            app
        });
        for now in [0, 1000] {
            scheduler.advance_to(Time(now));
            scheduler.pass(u64::MAX, &mut Vec::new());
        }
        assert_eq!(scheduler.explain(unlabelled)[0].preemption, Some(NoPreemption::NotOwed));
    }
}
