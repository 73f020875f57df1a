//! A pass: take in what changed, then serve whoever is next in line, until nobody is or no node is open.
//!
//! Each step grants, holds a node, or takes something out of line, so a pass costs what it achieves.

use heddle_model::{Resource, SchedulerKind, Time};

use crate::asks::AskId;
use crate::books::Usage;
use crate::containers::Grant;
use crate::line::Head;
use crate::notice::Notice;
use crate::rank::Rank;
use crate::search::{Found, Site};
use crate::seats::Parked;
use crate::{AppKey, AskKey, Scheduler};

/// The most containers in one run of grants, so that a pass can yield in time.
const LONGEST_RUN: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Nothing more can be granted until something changes, or until [`Scheduler::next_deadline`].
    Settled,
    /// The budget ran out, or there are [notices](Scheduler::take_notices) to act on first.
    Unfinished,
}

impl Scheduler {
    /// Appends to `grants`. It stops soon after `budget` units of [`work`](Scheduler::work).
    pub fn pass(&mut self, budget: u64, grants: &mut Vec<Grant>) -> Progress {
        self.served.clear();
        self.open_turnstile();
        let progress = self.serve_all(self.work.saturating_add(budget), grants);
        self.charge_debtors();
        progress
    }

    fn serve_all(&mut self, stop_at: u64, grants: &mut Vec<Grant>) -> Progress {
        self.remove_idle_queues();
        while let Some(&(_, line, ask)) = self.delays.first().filter(|(time, ..)| *time <= self.now) {
            self.set_alarm(line, ask, None);
            self.wake(line, ask);
            if self.asks[ask].any.spec.constraint.is_some() {
                // A later stage of the constraint may accept a named place that an earlier one turned down.
                self.reconsider_places(ask);
            }
        }
        let mut out_of_budget = false;
        loop {
            self.take_in_changes(grants);
            let is_paused = self.paused_until.is_some();
            match self.next_in_line().filter(|_| !is_paused) {
                Some(_) if out_of_budget => return Progress::Unfinished,
                Some((line, head)) => self.serve(line, head, grants),
                None if !is_paused && (self.admit_under_risen_limits() || self.reject_impatient_asks()) => {}
                // The caller hears of the kills before their space is granted.
                None if !is_paused && self.preempt() => return Progress::Unfinished,
                None if self.bandwidth.due.is_some_and(|due| due <= self.now) => return Progress::Unfinished,
                None => return Progress::Settled,
            }
            out_of_budget = self.work >= stop_at;
        }
    }

    /// When a pass is due even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        self.next_timer().into_iter().chain(self.next_round()).min()
    }

    /// Of preemption. There is one at each interval while anything waits.
    pub fn next_round(&self) -> Option<Time> {
        self.preemption.next_round
    }

    /// The next deadline that is not a round's.
    pub fn next_timer(&self) -> Option<Time> {
        let (delay, idle_queue) = (self.delays.first().map(|due| due.0), self.idle_queues.first().map(|due| due.0));
        [delay, idle_queue, self.bandwidth.due].into_iter().flatten().min()
    }

    pub(crate) fn rerank(&mut self, app: AppKey) {
        let own = &self.apps[app];
        let rank = (!own.meter.awaits_grants()).then(|| Rank::of_app(&self.books, app, own, Resource::ZERO));
        for index in 0..self.lines.len() {
            let line = &mut self.lines[index];
            if line.seats.all.is_empty() && !line.apps.contains_key(app) {
                continue;
            }
            self.work += line.rerank(&self.books, app, rank);
            if line.seats.has_short() {
                let queues: Vec<_> = self.books.lineage(self.books.apps[app].queue).collect();
                queues.into_iter().for_each(|queue| self.wake_short_of_room(index, Some(queue)));
            }
        }
    }

    pub(crate) fn rerank_changed_apps(&mut self) {
        while let Some(app) = self.changes.apps.pop() {
            if self.apps.contains_key(app) {
                self.rerank(app);
            }
        }
    }

    pub(crate) fn grant_one(&mut self, ask: AskKey, site: Site, grants: &mut Vec<Grant>) {
        grants.push(self.place(ask, site));
        self.charge(ask, &grants[grants.len() - 1..]);
    }

    fn take_in_changes(&mut self, grants: &mut Vec<Grant>) {
        loop {
            self.update_shares();
            if self.bandwidth.is_stirred {
                self.give_turns();
                continue;
            }
            self.wake_tag_watchers();
            self.rerank_changed_apps();
            if self.changes.nodes.is_empty() && self.changes.holders.is_empty() {
                return;
            }
            let mut gained_room = false;
            while let Some(node) = self.changes.nodes.pop() {
                if self.nodes.get(node).is_some() {
                    self.work += 1;
                    self.fulfil_holds(node, grants);
                    self.update_pool(node);
                    if self.nodes[node].open {
                        gained_room = true;
                        self.wake_for(node);
                    }
                }
            }
            if gained_room {
                (0..self.pools.len()).for_each(|partition| self.move_holds(partition, grants));
            }
            while let Some(ask) = self.changes.holders.pop() {
                self.move_holds_of(ask, grants);
            }
        }
    }

    /// A partition lends only what none of the asks that name it can use, to asks that their own has no room for.
    fn next_in_line(&self) -> Option<(usize, Head)> {
        let lines = || self.lines.iter().enumerate().filter(|(_, line)| !line.seats.all.is_empty());
        let in_order = lines().filter(|(_, line)| !line.lends).chain(lines().filter(|(_, line)| line.lends));
        let mut with_room = in_order.filter(|(_, line)| self.pools[line.partition].most_free_memory().is_some());
        with_room.find_map(|(index, line)| Some((index, line.head(self.books.root)?)))
    }

    /// Returns whether there were any.
    fn reject_impatient_asks(&mut self) -> bool {
        let before = self.notices.len();
        while let Some(key) = self.changes.impatient.pop() {
            if let Some(ask) = self.asks.get(key).filter(|ask| ask.any.count > 0 && ask.any.spec.impatient) {
                self.notices.push(Notice::Rejected(
                    self.apps[ask.app].attempt.app,
                    ask.any.spec.clone(),
                    ask.any.count,
                ));
                self.drop_ask(key);
            }
        }
        self.notices.len() > before
    }

    /// What the head may take under its queues' maxima. If that is too little, it is taken out of line.
    fn room_for(&mut self, index: usize, head: Head, most: u32) -> Option<Resource> {
        let (books, line) = (&self.books, &mut self.lines[index]);
        let (rules, size, partition) = (&books.rules, self.asks[head.ask].largest_size(), line.partition);
        let (is_fair, lends) = (books.policy.kind == SchedulerKind::Fair, line.lends);
        let limiting = || {
            let capacity_root = (!is_fair).then_some(books.root);
            books.limiting(head.leaf, partition).chain(capacity_root).filter(|_| !lends)
        };
        let short = limiting().find(|&queue| books.is_short(queue, partition, &size));
        if is_fair || lends {
            let rooms = limiting().map(|queue| books.own_room(queue, partition));
            let room = rooms.fold(Resource::ZERO.map(|_| i64::MAX), Resource::each_min);
            match short {
                Some(short) if books.is_short(short, partition, &rules.minimum) => line.stall(books, short),
                Some(short) => self.park(index, head.ask, Parked::Short(short, size)),
                None => return Some(room),
            }
            return None;
        }
        let (mut room, binding) = line.room(books, head.leaf, size.memory() * i64::from(most));
        match short {
            _ if size.memory() > room.memory() => line.stall(books, binding),
            Some(short) if size.vcores() > room.vcores() => line.stall(books, short),
            // An ask for a GPU must not hold up all the asks that need none.
            Some(short) => self.park(index, head.ask, Parked::Short(short, size)),
            None => {
                // A run may overtake stalled queues, which are in no list, so it stops short of all that they withhold.
                room[0] -= line.withheld_sum;
                return Some(room);
            }
        }
        None
    }

    fn serve(&mut self, index: usize, head: Head, grants: &mut Vec<Grant>) {
        self.work += 1;
        let (books, line, ask) = (&self.books, &mut self.lines[index], &self.asks[head.ask]);
        let (size, used) = (*ask.size(), books.users[head.user].shares[line.partition].used);
        let limit = books.limit_of(head.leaf, head.user, line.partition, line.among());
        if limit.is_some_and(|limit| !books.scale(line.partition).at_most(&used, &limit)) {
            return line.limit_user(books, head);
        }
        let takes_any_node = !line.lends && ask.places.is_empty() && ask.any.spec.constraint.is_none();
        let may_overtake = ask.unheld() > 1 && takes_any_node && books.has_plenty(head.leaf, line.partition, size);
        // Any grant can raise the limit, and so let back a user who goes before this one. Even with plenty, they must
        // have that turn before the last grant, which takes this user out of the limit's sums.
        let most = match line.has_limited_users(head.leaf) {
            false if !ask.mixed_sizes => ask.unheld().min(LONGEST_RUN),
            true if !ask.mixed_sizes && may_overtake => (ask.unheld() - 1).min(LONGEST_RUN),
            _ => 1,
        };
        let Some(room) = self.room_for(index, head, most) else { return };
        let most @ 1.. = self.affordable_grants(head.app, head.leaf, most) else { return };
        let (books, line) = (&self.books, &self.lines[index]);
        let is_within = |taken: Resource, limit: Resource| books.scale(line.partition).at_most(&(used + taken), &limit);
        let risen_limit =
            |taken| books.weighted(head.user, books.user_limit_after(head.leaf, line.partition, line.among(), taken));
        let run = longest_run(most, |earlier| {
            let taken = size * earlier.into();
            let rank = || Rank::of_app(books, head.app, &self.apps[head.app], taken);
            books.rules.fits(&(taken + size), &room)
                && match may_overtake {
                    // A user's apps still compete for that user's limit.
                    true => limit.is_none() || line.leads_its_user(head, rank),
                    false => line.stays_ahead(books, head, taken, rank()),
                }
                && limit.is_none_or(|limit| is_within(taken, limit) || is_within(taken, risen_limit(taken)))
        });

        let first = grants.len();
        for _ in 0..run {
            match self.search(index, head.ask) {
                Found::Fits(site) => grants.push(self.place(head.ask, site)),
                _ if grants.len() > first => break,
                Found::Closest(node) if !self.lines[index].lends && self.may_hold(head.ask) => {
                    return self.hold(head.ask, node);
                }
                Found::Later(time) => {
                    self.set_alarm(index, head.ask, Some(time));
                    self.lines[index].apps[head.app].delayed = true;
                    return self.changes.apps.mark(head.app);
                }
                Found::Closest(_) | Found::Nothing if self.asks[head.ask].any.relax => {
                    return self.park(index, head.ask, Parked::Space);
                }
                Found::Closest(_) | Found::Nothing => return self.park(index, head.ask, Parked::Places),
            }
        }
        self.charge(head.ask, &grants[first..]);
    }

    /// Enters a run of an ask's grants in the books, at the cost of one.
    fn charge(&mut self, key: AskKey, run: &[Grant]) {
        let ask = &self.asks[key];
        let change = match ask.id {
            AskId::New { .. } => Usage::of(run[0].spec.size, run.len() as i64),
            AskId::Grow(_) => Usage { amount: *ask.size(), containers: 0 },
        };
        self.books.add_granted(ask.app, self.nodes[run[0].node].partition, change, self.now);
        let (app, left) = (ask.app, ask.any.count - run.len() as u32);
        self.note_grants(key, change.containers as u32);
        self.count_grants(app, run.len() as u32);
        self.set_count(key, left);
        self.drop_useless_holds(key);
        self.settle_ask(key);
    }
}

/// How many of `most` grants can go in a row, given whether one may follow so many others. The first always may.
fn longest_run(most: u32, may_follow: impl Fn(u32) -> bool) -> u32 {
    // Runs are mostly one grant, where queues compete, or all that is wanted.
    if most == 1 || !may_follow(1) {
        return 1;
    }
    let (mut known, mut limit) = (2, most);
    let mut guess = most;
    while known < limit {
        if may_follow(guess - 1) {
            known = guess;
        } else {
            limit = guess - 1;
        }
        guess = known.midpoint(limit + 1);
    }
    known
}
