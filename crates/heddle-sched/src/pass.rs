//! A pass: take in what changed, then serve whoever is next in line, until nobody is or no node is open.
//!
//! Each step grants, holds a node, or takes something out of line, so a pass costs what it achieves.

use heddle_model::Time;

use crate::asks::AskId;
use crate::books::Usage;
use crate::containers::Grant;
use crate::line::Head;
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
    /// The budget ran out.
    Unfinished,
}

impl Scheduler {
    /// Appends to `grants`. It stops soon after `budget` units of [`work`](Scheduler::work).
    pub fn pass(&mut self, budget: u64, grants: &mut Vec<Grant>) -> Progress {
        let stop_at = self.work.saturating_add(budget);
        self.apply_cluster_size();
        while let Some(&(_, line, ask)) = self.delays.first().filter(|(time, ..)| *time <= self.now) {
            self.set_alarm(line, ask, None);
            self.wake(line, ask);
        }
        let mut out_of_budget = false;
        loop {
            self.take_in_changes(grants);
            let Some((line, head)) = self.next_in_line() else { return Progress::Settled };
            if out_of_budget {
                return Progress::Unfinished;
            }
            self.serve(line, head, grants);
            out_of_budget = self.work >= stop_at;
        }
    }

    /// When a pass is due even if nothing else happens.
    pub fn next_deadline(&self) -> Option<Time> {
        self.delays.first().map(|&(time, ..)| time)
    }

    pub(crate) fn rerank(&mut self, app: AppKey) {
        let rank = Rank::by_age(&self.apps[app]);
        for line in &mut self.lines {
            self.work += line.rerank(&self.books, app, rank);
        }
    }

    pub(crate) fn grant_one(&mut self, ask: AskKey, site: Site, grants: &mut Vec<Grant>) {
        grants.push(self.place(ask, site));
        self.charge(ask, &grants[grants.len() - 1..]);
    }

    fn take_in_changes(&mut self, grants: &mut Vec<Grant>) {
        while !self.changes.nodes.is_empty() || !self.changes.holders.is_empty() {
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
        while let Some(app) = self.changes.apps.pop() {
            if self.apps.contains_key(app) {
                self.rerank(app);
            }
        }
    }

    fn next_in_line(&self) -> Option<(usize, Head)> {
        let with_room =
            self.lines.iter().enumerate().filter(|(_, line)| self.pools[line.partition].most_free_memory().is_some());
        with_room.filter_map(|(index, line)| Some((index, line.head(self.books.root)?))).next()
    }

    fn serve(&mut self, index: usize, head: Head, grants: &mut Vec<Grant>) {
        self.work += 1;
        let (books, line, ask) = (&self.books, &mut self.lines[index], &self.asks[head.ask]);
        let (rules, scale, size) = (&books.rules, books.scale(line.partition), *ask.size());
        let used = books.users[head.user].shares[line.partition].used;
        let limit = books.weighted(head.user, books.active_user_limit(head.leaf, line.partition));
        if !scale.at_most(&used, &limit) {
            return line.limit_user(books, head);
        }
        // Any grant can raise the limit, and so let back a user who goes before this one.
        let most = if ask.mixed_sizes || line.has_limited_users(head.leaf) { 1 } else { ask.unheld().min(LONGEST_RUN) };
        let largest = ask.largest_size();
        let (mut room, binding) = line.room(books, head.leaf, largest.memory() * i64::from(most));
        if !rules.fits(&largest, &room) {
            let short = |&queue: &_| !rules.fits(&largest, &books.own_room(queue, line.partition));
            let short_of_other = books.lineage(head.leaf).find(short).filter(|_| largest.memory() <= room.memory());
            return line.stall(books, short_of_other.unwrap_or(binding));
        }
        // A run may overtake stalled queues, which are in no list, so it stops short of all that they withhold.
        room[0] -= line.withheld_sum;
        // A user's limit never falls while they alone are served, so the one in hand is safe for the whole run.
        let run = longest_run(most, |earlier| {
            let taken = size * earlier.into();
            rules.fits(&(taken + size), &room)
                && scale.at_most(&(used + taken), &limit)
                && line.stays_ahead(books, head, taken)
        });

        let first = grants.len();
        for _ in 0..run {
            match self.search(index, head.ask) {
                Found::Fits(site) => grants.push(self.place(head.ask, site)),
                _ if grants.len() > first => break,
                Found::Closest(node) => return self.hold(head.ask, node),
                Found::Later(time) => {
                    self.set_alarm(index, head.ask, Some(time));
                    self.lines[index].apps[head.app].delayed = true;
                    return self.changes.apps.mark(head.app);
                }
                Found::Nothing if self.asks[head.ask].any.relax => return self.park(index, head.ask, Parked::Space),
                Found::Nothing => return self.park(index, head.ask, Parked::Places),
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
        self.set_count(key, ask.any.count - run.len() as u32);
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
