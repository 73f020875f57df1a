//! Who has had how much of the RM's work, and whose turn is next: a fair queue of queues, their users and their apps.
//!
//! Each account counts its ops as the time that they would take at its own rate, and among those who wait the one with
//! the least goes first. An app that pauses between calls needs only that no maximum above it is used up. A hasty one
//! also needs a guarantee above it that has credit, or else the spare ops that all hasty apps share.

use std::collections::BTreeSet;
use std::time::Duration;

use heddle_model::{Bandwidth, Bucket, Time};
use slotmap::{SlotMap, new_key_type};

use crate::AppKey;
use crate::rank::ordered;

/// Users and apps share equally. This only sets the scale of their times.
const PERSONAL_RATE: f64 = 1000.0;
/// In seconds. What was served without haste counts against an account for no longer than this.
const LONGEST_LEAD: f64 = 10.0;
/// One large call must not shut a queue for hours.
const LONGEST_DEBT: Duration = Duration::from_secs(60);
/// The spare ops are not saved up, so a flood is slowed from its first moments.
const SPARE_BURST: Duration = Duration::from_millis(20);
const SPARE_DEBT: Duration = Duration::from_secs(1);
/// A call takes far more time than one of its rows, so it takes this much more from the spare ops.
const SPARE_PER_CALL: u64 = 100;
/// How long a hasty queue's turn is kept while its caller is on the way back. Without this, a caller with one
/// connection could never get more than every other turn.
const ROUND_TRIP: Duration = Duration::from_millis(10);
/// The two lists of those who wait.
const EVERYONE: usize = 0;
const CALM: usize = 1;

new_key_type! {
    pub(crate) struct AccountKey;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Calm,
    Hasty,
}

pub(crate) struct Accounts {
    all: SlotMap<AccountKey, Account>,
    spare: Bucket,
}

#[derive(Default)]
struct Account {
    parent: Option<AccountKey>,
    app: Option<AppKey>,
    /// How its app waits, if it does.
    pace: Option<Pace>,
    rate: f64,
    served: f64,
    /// How far its children have been served. One that has been idle starts from here.
    clock: f64,
    waiting: [BTreeSet<(u64, AccountKey)>; 2],
    listed: [bool; 2],
    queue: Option<Box<QueueTerms>>,
}

#[derive(Default)]
struct QueueTerms {
    guarantee: Option<Bucket>,
    maximum: Option<Bucket>,
    is_parent: bool,
    /// Of the children that have just had spare ops, the least served, and until when its turn is kept.
    returning: Option<(AccountKey, Time)>,
}

impl Default for Accounts {
    fn default() -> Accounts {
        Accounts { all: SlotMap::default(), spare: Bucket::new(Bandwidth::USUAL_TOTAL, SPARE_BURST, SPARE_DEBT) }
    }
}

impl Accounts {
    pub(crate) fn open(&mut self, parent: Option<AccountKey>, app: Option<AppKey>) -> AccountKey {
        self.all.insert(Account { parent, app, rate: PERSONAL_RATE, ..Account::default() })
    }

    /// Nothing below it may wait.
    pub(crate) fn close(&mut self, key: AccountKey) {
        self.all.remove(key);
    }

    /// Its app must not be waiting.
    pub(crate) fn transfer(&mut self, key: AccountKey, parent: AccountKey) {
        (self.all[key].parent, self.all[key].served) = (Some(parent), 0.0);
    }

    /// A total bounds promises and not use, so a small one leaves the spare ops as they are.
    pub(crate) fn set_total(&mut self, total: u32, now: Time) {
        self.spare.set_rate(total.max(Bandwidth::USUAL_TOTAL), now);
    }

    pub(crate) fn set_terms(&mut self, key: AccountKey, terms: Bandwidth, rate: f64, is_parent: bool, now: Time) {
        let account = &mut self.all[key];
        let queue = account.queue.get_or_insert_default();
        (account.rate, queue.is_parent) = (rate.max(1.0), is_parent);
        for (bucket, rate) in [(&mut queue.guarantee, terms.guaranteed), (&mut queue.maximum, terms.maximum)] {
            match rate.filter(|&rate| rate > 0) {
                Some(rate) => {
                    bucket.get_or_insert(Bucket::new(rate, Bandwidth::BURST, LONGEST_DEBT)).set_rate(rate, now);
                }
                None => *bucket = None,
            }
        }
    }

    pub(crate) fn is_at_maximum(&self, key: AccountKey, now: Time) -> bool {
        self.all[key].queue.as_ref().and_then(|queue| queue.maximum).is_some_and(|maximum| !maximum.has_credit(now))
    }

    pub(crate) fn has_waiters(&self, key: AccountKey) -> bool {
        !self.all[key].waiting[EVERYONE].is_empty()
    }

    pub(crate) fn pace(&self, key: AccountKey) -> Option<Pace> {
        self.all[key].pace
    }

    /// Puts an app's account in line, or takes it out.
    pub(crate) fn set_pace(&mut self, mut key: AccountKey, pace: Option<Pace>) {
        self.all[key].pace = pace;
        let mut belongs = [pace.is_some(), pace == Some(Pace::Calm)];
        while let Some(parent) = self.all[key].parent.filter(|_| self.all[key].listed != belongs) {
            let served = match self.all[key].listed[EVERYONE] {
                true => self.all[key].served,
                false => self.all[key].served.max(self.all[parent].clock),
            };
            self.relist(key, parent, served, belongs);
            (key, belongs) = (parent, self.all[parent].waiting.each_ref().map(|waiting| !waiting.is_empty()));
        }
    }

    /// Charges an app's account and all above it.
    pub(crate) fn charge(&mut self, app: AccountKey, ops: u64, pace: Pace, is_call: bool, now: Time) {
        let (mut next, mut is_guaranteed) = (Some(app), false);
        while let Some(key) = next {
            next = self.all[key].parent;
            if let Some(queue) = &mut self.all[key].queue {
                // A guarantee is not run into debt by what its queue only borrows.
                if let Some(guarantee) = queue.guarantee.as_mut().filter(|guarantee| guarantee.has_credit(now)) {
                    guarantee.take(ops, now);
                    is_guaranteed = true;
                }
                queue.maximum.iter_mut().for_each(|maximum| maximum.take(ops, now));
            }
            next.inspect(|&parent| self.advance(key, parent, ops, pace, now));
        }
        if pace == Pace::Hasty && !is_guaranteed {
            self.spare.take(ops + if is_call { SPARE_PER_CALL } else { 0 }, now);
            if is_call {
                self.expect_back(app, now);
            }
        }
    }

    /// The app whose turn it is. Failing that, when it may be somebody's.
    pub(crate) fn next(&self, root: AccountKey, now: Time) -> Result<AppKey, Option<Time>> {
        let mut search = Search { accounts: self, now, retry: None };
        let may_hurry = !self.has_waiters(root) || search.has_credit(&self.spare);
        search.below(root, false, may_hurry).ok_or(search.retry)
    }

    /// # Panics
    /// If anything is listed that does not wait, or the other way round.
    pub(crate) fn audit(&self, count: usize) {
        assert_eq!(self.all.len(), count);
        for (key, account) in &self.all {
            let own = [account.pace.is_some(), account.pace == Some(Pace::Calm)];
            for list in [EVERYONE, CALM] {
                assert!(account.waiting[list].iter().all(|&(_, child)| self.all[child].parent == Some(key)));
                let Some(parent) = account.parent else { continue };
                let is_listed = self.all[parent].waiting[list].contains(&(ordered(account.served), key));
                assert_eq!([is_listed, account.listed[list]], [own[list] || !account.waiting[list].is_empty(); 2]);
            }
        }
    }

    fn advance(&mut self, key: AccountKey, parent: AccountKey, ops: u64, pace: Pace, now: Time) {
        let (account, above) = (&self.all[key], &self.all[parent]);
        let latest = if pace == Pace::Calm { above.clock + LONGEST_LEAD } else { f64::MAX };
        let start = account.served.clamp(above.clock, latest);
        let first = above.waiting[EVERYONE].first().map(|&(served, _)| f64::from_bits(served));
        let returning = self.returning(parent, now).map(|(child, _)| child.served);
        let least = [first, returning].into_iter().flatten().fold(start, f64::min);
        let (served, listed, clock) = (start + ops as f64 / account.rate, account.listed, above.clock.max(least));
        self.all[parent].clock = clock;
        self.relist(key, parent, served, listed);
    }

    fn relist(&mut self, key: AccountKey, parent: AccountKey, served: f64, belongs: [bool; 2]) {
        let account = &mut self.all[key];
        let before = (std::mem::replace(&mut account.served, served), std::mem::replace(&mut account.listed, belongs));
        for (list, waiting) in self.all[parent].waiting.iter_mut().enumerate() {
            if before.1[list] {
                waiting.remove(&(ordered(before.0), key));
            }
            waiting.extend(belongs[list].then_some((ordered(served), key)));
        }
    }

    fn expect_back(&mut self, mut key: AccountKey, now: Time) {
        while let Some(parent) = self.all[key].parent {
            let is_least = self.returning(parent, now).is_none_or(|(other, _)| self.all[key].served <= other.served);
            if let Some(queue) = self.all[parent].queue.as_mut().filter(|queue| queue.is_parent && is_least) {
                queue.returning = Some((key, now + ROUND_TRIP));
            }
            key = parent;
        }
    }

    fn returning(&self, parent: AccountKey, now: Time) -> Option<(&Account, Time)> {
        let (child, until) = self.all[parent].queue.as_ref()?.returning.filter(|&(_, until)| now < until)?;
        Some((self.all.get(child)?, until))
    }
}

struct Search<'a> {
    accounts: &'a Accounts,
    now: Time,
    /// The first time at which something that it found in the way gives way.
    retry: Option<Time>,
}

impl Search<'_> {
    fn below(&mut self, key: AccountKey, mut is_guaranteed: bool, has_spare: bool) -> Option<AppKey> {
        let accounts = self.accounts;
        let account = &accounts.all[key];
        if let Some(queue) = account.queue.as_ref().filter(|_| accounts.has_waiters(key)) {
            queue.maximum.is_none_or(|maximum| self.has_credit(&maximum)).then_some(())?;
            is_guaranteed |= queue.guarantee.is_some_and(|guarantee| self.has_credit(&guarantee));
        }
        // Only queues have guarantees, so below a leaf there is none left to find.
        let may_hurry = is_guaranteed || has_spare || account.queue.as_ref().is_some_and(|queue| queue.is_parent);
        let away = accounts.returning(key, self.now).filter(|(child, _)| !child.listed[EVERYONE]);
        let mut waiting = account.waiting[if may_hurry { EVERYONE } else { CALM }].iter();
        account.app.or_else(|| {
            waiting.find_map(|&(served, child)| {
                let yields_to = away.filter(|(away, _)| ordered(away.served) < served);
                yields_to.inspect(|&(_, until)| self.retry_at(until));
                self.below(child, is_guaranteed, has_spare && yields_to.is_none())
            })
        })
    }

    fn has_credit(&mut self, bucket: &Bucket) -> bool {
        if !bucket.has_credit(self.now) {
            self.retry_at(bucket.ready_at());
        }
        bucket.has_credit(self.now)
    }

    fn retry_at(&mut self, time: Time) {
        self.retry = Some(self.retry.map_or(time, |other| other.min(time)));
    }
}
