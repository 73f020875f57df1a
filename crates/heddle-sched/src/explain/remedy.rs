//! The key and value that would lift a limit. Each value is checked against the limit's own formula.

use heddle_model::{Amount, Resource, SchedulerKind};

use super::Remedy;
use crate::admission::Crowd;
use crate::asks::Ask;
use crate::{AppKey, PartitionId, QueueKey, Scheduler};

const CAPACITY: &str = "yarn.scheduler.capacity";

impl Scheduler {
    pub(super) fn crowd_remedy(&self, app: AppKey, crowd: &Crowd) -> Remedy {
        let user = &self.users[self.books.apps[app].user].name;
        // Those who have waited longer would take the first new places.
        let earlier =
            self.deferred.range(..(self.apps[app].attempt.app, app)).map(|&(_, other)| &self.books.apps[other]);
        let (key, needed) = match *crowd {
            Crowd::Queue(queue) => {
                let ahead = earlier.filter(|other| self.books.lineage(other.queue).any(|above| above == queue)).count();
                (
                    self.key(queue, None, "max-parallel-apps", "maxRunningApps"),
                    self.books.queues[queue].running_apps + ahead,
                )
            }
            Crowd::User { running, .. } => {
                let key = match self.books.policy.kind {
                    SchedulerKind::Capacity => format!("{CAPACITY}.user.{user}.max-parallel-apps"),
                    SchedulerKind::Fair => format!("maxRunningApps of user {user}"),
                };
                (key, running + earlier.filter(|other| self.users[other.user].name == *user).count())
            }
        };
        Remedy { key, value: (needed + 1).to_string() }
    }

    /// The lowest AM share that passes both AM limits, with room for the apps that go before this one.
    pub(super) fn master_remedy(&self, key: AppKey) -> Option<Remedy> {
        let (books, book, partition) = (&self.books, &self.books.apps[key], self.apps[key].master_partition);
        let (share, user) = (&books.queues[book.queue].shares[partition], &books.users[book.user]);
        let (mut of_queue, mut of_user) = (share.masters, user.shares[partition].masters);
        for app in self.waiting_ahead_of(key).chain([key]).filter(|&app| self.apps[app].master_partition == partition) {
            of_queue += self.apps[app].master_size;
            of_user += self.apps[app].master_size * (books.apps[app].user == book.user).into();
        }
        let (base, factor) =
            (books.master_base(book.queue, partition), books.user_master_factor(book.queue, user.weight));
        let is_fair = books.policy.kind == SchedulerKind::Fair;
        let fits = |needed: &Resource, base: Resource, share: f32| {
            books.masters_fit(partition, needed, &books.master_limit_at(base, share))
        };
        let admits = |am_share: f32| {
            fits(&of_queue, base, am_share) && (is_fair || fits(&of_user, share.guarantee, am_share * factor))
        };
        let key = self.key(book.queue, Some(partition), "maximum-am-resource-percent", "maxAMShare");
        let value = (1..=100).map(|hundredths| hundredths as f32 / 100.0).find(|&share| admits(share));
        value.or(is_fair.then_some(-1.0)).map(|value| Remedy { key, value: value.to_string() })
    }

    pub(super) fn user_remedy(&self, ask: &Ask) -> Option<Remedy> {
        let (books, book, partition) = (&self.books, &self.books.apps[ask.app], ask.partition);
        let (scale, share, user) =
            (books.scale(partition), &books.queues[book.queue].shares[partition], &books.users[book.user]);
        // Enough for all that the ask wants, as far as the queue goes.
        let wanted = ask.size().map(|size| size.saturating_mul(ask.any.count.into()).min(Resource::MAX_AMOUNT));
        let needed = scale.measure(&(user.shares[partition].used + wanted).each_min(share.maximum)).0 / user.weight;
        let is_capped = !scale.at_most(
            &user.shares[partition].used,
            &books.weighted(book.user, books.rules.up(books.user_cap(book.queue, partition))),
        );
        let (name, value) = if is_capped {
            let capacity = scale.measure(&scale.larger(share.guarantee, books.rules.minimum)).0;
            ("user-limit-factor", (needed / capacity * 10.0).ceil() / 10.0)
        } else {
            let current = books.current_capacity(book.queue, partition);
            // A file in which the heaviest user's share comes to more than all is refused.
            let heaviest = books.queues[book.queue].policy.user_weights.values().fold(1.0, |most, &own| own.max(most));
            let percent =
                (needed / scale.measure(&current).0 * 100.0).ceil().min((100.0 / f64::from(heaviest)).floor());
            let limit = books.rules.times_ceil(current, percent / 100.0);
            if !scale.at_most(&user.shares[partition].used, &books.weighted(book.user, books.rules.up(limit))) {
                return None;
            }
            ("minimum-user-limit-percent", percent)
        };
        (value.is_finite() && user.weight > 0.0)
            .then(|| Remedy { key: self.key(book.queue, None, name, ""), value: value.to_string() })
    }

    /// Enough for one more container.
    pub(super) fn maximum_remedy(&self, key: QueueKey, ask: &Ask) -> Option<Remedy> {
        let (books, queue) = (&self.books, &self.books.queues[key]);
        let share = &queue.shares[ask.partition];
        let needed = books.rules.up(share.used.amount + ask.largest_size()).each_max(share.maximum);
        let above = books.maximum_above(key, ask.partition);
        let types = books.policy.resource_types.all().iter().zip(needed.amounts());
        let value = match (books.policy.kind, queue.policy.share_of(&books.partitions[ask.partition].label).maximum[0])
        {
            (SchedulerKind::Fair, _) => {
                types.map(|(kind, amount)| format!("{}={amount}", kind.name)).collect::<Vec<_>>().join(", ")
            }
            (_, Amount::Absolute(_)) => {
                let amounts = types.map(|(kind, amount)| format!("{}={amount}", kind.name.trim_end_matches("-mb")));
                format!("[{}]", amounts.collect::<Vec<_>>().join(","))
            }
            _ => {
                let admits = |&percent: &u8| {
                    books.rules.fits(&needed, &books.rules.times_floor(above, f64::from(percent) / 100.0))
                };
                (1..=100).find(admits)?.to_string()
            }
        };
        books
            .rules
            .fits(&needed, &above)
            .then(|| Remedy { key: self.key(key, Some(ask.partition), "maximum-capacity", "maxResources"), value })
    }

    /// What the app would use cannot be known while it is slowed, so this doubles the maximum.
    pub(super) fn bandwidth_remedy(&self, key: QueueKey, maximum: u32) -> Remedy {
        let queue = &self.books.queues[key];
        let parent = queue.parent.filter(|_| queue.on_demand);
        let path = parent.map_or(queue.path.to_string(), |parent| format!("{}.*", self.books.queues[parent].path));
        Remedy { key: format!("heddle.queue.{path}.bandwidth.maximum"), value: maximum.saturating_mul(2).to_string() }
    }

    /// `partition` is given for a key that each label has its own of.
    fn key(&self, queue: QueueKey, partition: Option<PartitionId>, in_capacity: &str, in_fair: &str) -> String {
        let queue = &self.books.queues[queue];
        let path = queue.policy.template_path.as_deref().unwrap_or(&queue.path);
        match (self.books.policy.kind, partition.map_or("", |partition| &self.books.partitions[partition].label)) {
            (SchedulerKind::Fair, _) => format!("{in_fair} of queue {path}"),
            (SchedulerKind::Capacity, "") => format!("{CAPACITY}.{path}.{in_capacity}"),
            (SchedulerKind::Capacity, label) => {
                format!("{CAPACITY}.{path}.accessible-node-labels.{label}.{in_capacity}")
            }
        }
    }
}
