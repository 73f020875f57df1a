//! Bandwidth: the RM's own work, metered for each app and let through in a fair order.
//!
//! Three things wait for an app's turn: its calls, and under a maximum also its submission and its grants. Most turns
//! come in the same pass. What frees something never waits, and is charged afterwards.

mod accounts;
mod mailbox;
mod rates;

use std::time::Duration;

use heddle_model::{Bandwidth, Time};

pub(crate) use self::accounts::AccountKey;
use self::accounts::{Accounts, Pace};
use self::mailbox::Mailbox;
use crate::apps::Stage;
use crate::asks::{Place, Row};
use crate::notice::Notice;
use crate::tracked::Marks;
use crate::{AppKey, QueueKey, Scheduler};

/// The ops of calls that one pass takes in. An RM that is sent more falls back on the fair order.
const INTAKE: u64 = 5000;
/// Under a maximum, grants are paid for ahead, in lots of this part of a second's ops.
const LOTS_PER_SECOND: u32 = 20;
/// How long haste marks an app's other work, and how long a wait is still given as a reason.
const MEMORY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Turnstile {
    pub(crate) accounts: Accounts,
    /// Whether anyone's turn may have come since the line was last looked at.
    pub(crate) is_stirred: bool,
    /// When one may come by itself.
    pub(crate) due: Option<Time>,
    intake_left: u64,
    /// They have begun to wait.
    arrivals: Vec<AppKey>,
    /// They have ops that are not yet charged.
    debtors: Marks<AppKey>,
}

/// One app's dealings with the turnstile.
#[derive(Default)]
pub(crate) struct Meter {
    pub(crate) account: AccountKey,
    pub(crate) mailbox: Mailbox,
    call: Option<Pace>,
    hasty_until: Time,
    pub(crate) is_submission_paid: bool,
    /// How many grants it is out of line for, and how many it has paid for and not had.
    awaited_grants: u32,
    allowance: u32,
    unbilled: u64,
    /// Whether the caller has been told to hold its reply.
    is_held: bool,
    /// When it was last seen to wait, and the queue whose maximum it waited for, if any.
    slowed: Option<(Time, Option<QueueKey>)>,
}

/// Why an app is slowed.
pub(crate) enum Slowed {
    ByMaximum(QueueKey),
    ByOthers { is_hasty: bool },
}

impl Meter {
    pub(crate) fn new(account: AccountKey) -> Meter {
        Meter { account, ..Meter::default() }
    }

    pub(crate) fn awaits_grants(&self) -> bool {
        self.awaited_grants > 0
    }
}

impl Scheduler {
    /// An AM's call. Its rows are written when its turn comes, except that an ask is withdrawn at once.
    /// `other_ops` is the price of what else it has done.
    pub fn take_call(&mut self, key: AppKey, rows: Vec<Row>, other_ops: u64, is_hasty: bool) {
        let (app, asks) = (&mut self.apps[key], &self.asks);
        let (before, meter) = (app.meter.mailbox.len(), &mut app.meter);
        // No limit on rows refuses a count of 0, so such rows must not pile up from call to call.
        meter.unbilled += meter.mailbox.drop_idle_rows(|row| match (&row.place, app.asks.get(&row.spec.ask_id())) {
            (Place::Named(name), Some(&ask)) => asks[ask].places.contains_key(name),
            (_, ask) => ask.is_some(),
        }) as u64;
        let withdrawn = meter.mailbox.put(rows);
        meter.call = Some(if is_hasty { Pace::Hasty } else { Pace::Calm });
        meter.hasty_until = if is_hasty { self.now + MEMORY } else { Time::default() };
        let book = &mut self.books.apps[key];
        book.rows = book.rows + meter.mailbox.len() - before;
        for id in &withdrawn {
            if let Some(&ask) = self.apps[key].asks.get(id) {
                self.drop_ask(ask);
            }
        }
        // The call's other work is charged with it, or it would use up the credit that the call itself needs.
        self.apps[key].meter.unbilled += other_ops + withdrawn.len() as u64;
        self.await_turn(key);
    }

    /// Returns false if the app must wait for its turn, which then queues it up.
    pub(crate) fn pay_for_submission(&mut self, key: AppKey) -> bool {
        if self.apps[key].meter.is_submission_paid {
            return true;
        } else if self.queues[self.books.apps[key].queue].is_capped {
            self.set_stage(key, Stage::Unpaid);
            self.await_turn(key);
            return false;
        }
        self.apps[key].meter.is_submission_paid = true;
        self.owe(key, Bandwidth::SUBMISSION_OPS);
        true
    }

    /// How many of the grants the app may have now. If none, it is out of line until its turn.
    pub(crate) fn affordable_grants(&mut self, key: AppKey, leaf: QueueKey, wanted: u32) -> u32 {
        if !self.queues[leaf].is_capped {
            return wanted;
        }
        let meter = &mut self.apps[key].meter;
        if meter.allowance > 0 {
            return meter.allowance.min(wanted);
        }
        meter.awaited_grants = wanted;
        self.changes.apps.mark(key);
        self.await_turn(key);
        0
    }

    pub(crate) fn count_grants(&mut self, key: AppKey, grants: u32) {
        let allowance = &mut self.apps[key].meter.allowance;
        let prepaid = grants.min(*allowance);
        *allowance -= prepaid;
        self.owe(key, (grants - prepaid).into());
    }

    /// The ops are charged at the end of the pass, all of an app's at once.
    pub(crate) fn owe(&mut self, key: AppKey, ops: u64) {
        if ops > 0 {
            self.apps[key].meter.unbilled += ops;
            self.bandwidth.debtors.mark(key);
        }
    }

    pub(crate) fn charge_debtors(&mut self) {
        while let Some(key) = self.bandwidth.debtors.pop() {
            if self.apps.contains_key(key) {
                self.charge_ops(key, 0, false);
            }
        }
    }

    pub(crate) fn open_turnstile(&mut self) {
        let turnstile = &mut self.bandwidth;
        turnstile.is_stirred |= turnstile.due.is_some_and(|due| due <= self.now);
        turnstile.intake_left = INTAKE;
    }

    /// Gives turns for as long as anyone may have one.
    pub(crate) fn give_turns(&mut self) {
        self.charge_debtors();
        let root = self.queues[self.books.root].account;
        self.bandwidth.due = loop {
            match self.bandwidth.accounts.next(root, self.now) {
                Ok(_) if self.bandwidth.intake_left == 0 => break Some(self.now),
                Ok(app) => self.give_turn(app),
                Err(due) => break due,
            }
        };
        self.bandwidth.is_stirred = false;
        while let Some(key) = self.bandwidth.arrivals.pop() {
            if self.apps.get(key).is_some_and(|app| self.bandwidth.accounts.pace(app.meter.account).is_some()) {
                let is_at_maximum =
                    |&queue: &QueueKey| self.bandwidth.accounts.is_at_maximum(self.queues[queue].account, self.now);
                let maximum = self.books.lineage(self.books.apps[key].queue).find(is_at_maximum);
                let app = &mut self.apps[key];
                app.meter.slowed = Some((self.now, maximum));
                self.set_held(key, self.apps[key].meter.call.is_some() || self.apps[key].stage == Stage::Unpaid);
            }
        }
    }

    /// Its attempt has ended, so it waits for nothing.
    pub(crate) fn leave_turnstile(&mut self, key: AppKey) {
        self.charge_ops(key, 0, false);
        let meter = &mut self.apps[key].meter;
        self.books.apps[key].rows -= meter.mailbox.take().len();
        (meter.call, meter.awaited_grants, meter.slowed) = (None, 0, None);
        self.bandwidth.accounts.set_pace(meter.account, None);
        self.bandwidth.is_stirred = true;
        self.set_held(key, false);
    }

    /// `change` may move the app to another queue. It keeps its place as one that waits.
    pub(crate) fn carry_meter(&mut self, key: AppKey, change: impl FnOnce(&mut Scheduler)) {
        // What it has done so far is its old queue's to pay for.
        self.charge_ops(key, 0, false);
        let account = self.apps[key].meter.account;
        let pace = self.bandwidth.accounts.pace(account);
        self.bandwidth.accounts.set_pace(account, None);
        change(self);
        self.bandwidth.accounts.transfer(account, self.users[self.books.apps[key].user].account);
        self.apps[key].meter.slowed = None;
        if pace.is_some() {
            self.await_turn(key);
        }
    }

    /// Why the app waits for its turn, or has just had to.
    pub(crate) fn why_slowed(&self, key: AppKey) -> Option<Slowed> {
        let (meter, leaf) = (&self.apps[key].meter, self.books.apps[key].queue);
        let is_waiting = self.bandwidth.accounts.pace(meter.account).is_some();
        let (_, maximum) = meter.slowed.filter(|&(at, _)| is_waiting || self.now < at + MEMORY)?;
        let is_its_own = |&queue: &QueueKey| {
            self.books.lineage(leaf).any(|above| above == queue)
                && self.books.queues[queue].policy.bandwidth.maximum.is_some()
        };
        Some(match maximum.filter(is_its_own) {
            Some(queue) => Slowed::ByMaximum(queue),
            None => Slowed::ByOthers { is_hasty: meter.hasty_until > Time::default() },
        })
    }

    pub(crate) fn audit_turnstile(&self) {
        self.bandwidth.accounts.audit(self.queues.len() + self.users.len() + self.apps.len());
        for app in self.apps.values() {
            let is_held_up = app.meter.call.is_some() || app.stage == Stage::Unpaid;
            let is_waiting = self.bandwidth.accounts.pace(app.meter.account).is_some();
            assert_eq!(is_waiting, is_held_up || app.meter.awaits_grants(), "{}", app.attempt);
            assert!(is_held_up || !app.meter.is_held && app.meter.mailbox.len() == 0, "{}", app.attempt);
        }
    }

    fn await_turn(&mut self, key: AppKey) {
        let meter = &self.apps[key].meter;
        self.bandwidth.accounts.set_pace(meter.account, Some(meter.call.unwrap_or(Pace::Calm)));
        self.bandwidth.arrivals.push(key);
        self.bandwidth.is_stirred = true;
    }

    fn give_turn(&mut self, key: AppKey) {
        self.work += 1;
        let (app, book) = (&mut self.apps[key], &self.books.apps[key]);
        let (meter, is_unpaid) = (&mut app.meter, app.stage == Stage::Unpaid);
        let (rows, call) = (meter.mailbox.take(), meter.call.take());
        let taken_in = rows.len() as u64 + u64::from(call.is_some()) + u64::from(is_unpaid) * Bandwidth::SUBMISSION_OPS;
        let mut lot = std::mem::take(&mut meter.awaited_grants);
        if lot > 0 {
            lot = self.books.ops_maximum(book.queue).map_or(0, |(most, _)| lot.min(most.div_ceil(LOTS_PER_SECOND)));
            meter.allowance += lot;
            self.changes.apps.mark(key);
        }
        if call == Some(Pace::Hasty) {
            meter.hasty_until = self.now + MEMORY;
        }
        self.bandwidth.intake_left = self.bandwidth.intake_left.saturating_sub(taken_in + meter.unbilled);
        self.bandwidth.accounts.set_pace(meter.account, None);
        self.charge_ops(key, taken_in + u64::from(lot), call.is_some());
        self.set_held(key, false);
        self.books.apps[key].rows -= rows.len();
        self.write_rows(key, rows);
        if is_unpaid {
            self.apps[key].meter.is_submission_paid = true;
            self.queue_up(key);
        }
    }

    /// Also charges what it owes.
    fn charge_ops(&mut self, key: AppKey, ops: u64, is_call: bool) {
        let meter = &mut self.apps[key].meter;
        let ops = ops + std::mem::take(&mut meter.unbilled);
        if ops > 0 {
            let pace = if self.now < meter.hasty_until { Pace::Hasty } else { Pace::Calm };
            self.bandwidth.accounts.charge(meter.account, ops, pace, is_call, self.now);
            self.books.add_ops(key, ops);
        }
    }

    fn set_held(&mut self, key: AppKey, is_held: bool) {
        let app = &mut self.apps[key];
        if std::mem::replace(&mut app.meter.is_held, is_held) != is_held {
            self.notices.push(Notice::Held(app.attempt.app, is_held));
        }
    }
}
