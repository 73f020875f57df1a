//! A set whose members leave by themselves, so that its size follows the rate of arrivals and not the uptime.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::Time;

#[derive(Default)]
pub(crate) struct Expiring<K> {
    until: BTreeMap<K, Time>,
    by_time: BTreeSet<(Time, K)>,
}

impl<K: Copy + Ord> Expiring<K> {
    /// Keeps `key` at least through `until`.
    pub(crate) fn insert(&mut self, key: K, until: Time) {
        let kept = self.until.entry(key).or_insert(until);
        self.by_time.remove(&(*kept, key));
        *kept = until.max(*kept);
        self.by_time.insert((*kept, key));
    }

    pub(crate) fn contains(&self, key: K) -> bool {
        self.until.contains_key(&key)
    }

    pub(crate) fn expire(&mut self, now: Time) {
        while let Some(&(until, key)) = self.by_time.first()
            && until < now
        {
            self.by_time.pop_first();
            self.until.remove(&key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_stays_through_its_latest_time_and_then_costs_nothing() {
        let mut set = Expiring::default();
        for until in [10, 30, 20] {
            set.insert('a', Time(until));
        }
        set.expire(Time(30));
        assert!(set.contains('a'));
        set.expire(Time(31));
        assert!(set.until.is_empty() && set.by_time.is_empty());
    }
}
