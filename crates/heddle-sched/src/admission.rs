//! The AM limits, which keep a queue from filling up with masters that have no room left for their tasks.

use heddle_model::Resource;

use crate::{AppKey, QueueKey, Scheduler};

impl Scheduler {
    /// As in Hadoop, this runs when an attempt comes or goes and when the cluster changes, and at no other time.
    pub(crate) fn admit_apps(&mut self, leaf: QueueKey) {
        let mut next = self.queues[leaf].waiting.first().copied();
        while let Some(entry @ (_, app)) = next {
            self.work += 1;
            let partition = self.apps[app].master_partition;
            let (books, scale) = (&self.books, self.books.scale(partition));
            let (queue, user) = (&books.queues[leaf], books.apps[app].user);
            let in_use = queue.shares[partition].masters;
            let limit = books.queue_master_limit(leaf, partition);
            let is_first = queue.admitted_apps == 0 || in_use == Resource::ZERO;
            if !is_first && books.totals.len() == 1 && !scale.at_most(&(in_use + books.rules.minimum), &limit) {
                return;
            }
            let size = self.apps[app].master_size;
            let users_in_use = books.users[user].shares[partition].masters;
            if is_first
                || scale.at_most(&(in_use + size), &limit)
                    && scale.at_most(&(users_in_use + size), &books.user_master_limit(leaf, user, partition))
            {
                self.queues[leaf].waiting.remove(&entry);
                self.set_admitted(app, true);
            }
            next = self.queues[leaf].waiting.range(entry..).find(|&&later| later != entry).copied();
        }
    }

    pub(crate) fn set_admitted(&mut self, key: AppKey, admitted: bool) {
        let app = &mut self.apps[key];
        let (leaf, user) = (self.books.apps[key].queue, self.books.apps[key].user);
        let (partition, sign) = (app.master_partition, if admitted { 1 } else { -1 });
        app.admitted = admitted;
        let queue = &mut self.books.queues[leaf];
        queue.admitted_apps = queue.admitted_apps.wrapping_add_signed(sign);
        queue.shares[partition].masters += app.master_size * sign as i64;
        self.books.users[user].shares[partition].masters += app.master_size * sign as i64;
        self.count_for_user(key, |user| user.admitted = user.admitted.wrapping_add_signed(sign));
        for ask in self.apps[key].asks.values().copied().collect::<Vec<_>>() {
            self.reseat(ask);
        }
    }
}
