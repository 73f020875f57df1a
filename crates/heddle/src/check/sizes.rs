//! What each queue and one user can get on a cluster of a given size, by the scheduler's own arithmetic.

use std::sync::Arc;

use heddle_model::{Calculator, QueuePolicy, Resource, SchedulerKind, SchedulerPolicy};
use heddle_sched::{Books, DEFAULT_PARTITION, QueueKey};

use super::table::{amount, indented, size, table};

/// The name of the one child that stands for those that a parent makes on demand.
pub(super) const ON_DEMAND: &str = "*";

/// An idle cluster whose nodes have no labels.
pub(super) struct Preview {
    pub(super) books: Books,
    /// The size of one AM, as it would be granted.
    pub(super) master: Resource,
    cluster: Resource,
}

impl Preview {
    pub(super) fn new(policy: &SchedulerPolicy, cluster: Resource, am_memory: i64) -> Preview {
        let mut policy = policy.clone();
        visit(&mut policy.root, &|queue| {
            if let Some(on_demand) = queue.on_demand.as_ref().filter(|_| queue.children.is_empty()) {
                queue.children.push(QueuePolicy { name: ON_DEMAND.to_owned(), ..on_demand.leaf.clone() });
            }
        });
        let asked = Resource::new(am_memory, 1).each_max(policy.minimum_allocation);
        let master =
            asked.zip_with(policy.increment.map(|step| step.max(1)), |own, step| (own + step - 1) / step * step);
        Preview { books: Books::preview(Arc::new(policy), cluster), master, cluster }
    }

    /// The same, with this share for AMs in every queue.
    pub(super) fn with_am_share(&self, share: f32) -> Preview {
        let mut policy = SchedulerPolicy::clone(self.books.policy());
        visit(&mut policy.root, &|queue| queue.share.am_share = Some(share));
        Preview { books: Books::preview(Arc::new(policy), self.cluster), ..*self }
    }

    /// The limit on a lone user's AMs in a leaf, and how many fit in it. `None` is no limit.
    pub(super) fn masters_of_one_user(&self, leaf: QueueKey) -> Option<(Resource, i64)> {
        let limits = self.books.leaf_limits(leaf, DEFAULT_PARTITION);
        limits.masters_per_user.or(limits.masters).map(|limit| (limit, self.masters_in(&limit)))
    }

    pub(super) fn describe(&self) -> String {
        let policy = self.books.policy();
        let mut rows = Vec::new();
        self.add_rows(&mut rows, self.books.root(), 0);
        let headings = ["QUEUE", "GUARANTEED", "FAIR SHARE", "AT MOST", "ONE USER", "AMS", "ONE USER'S AMS", "APPS"];
        let [cluster, master] = [self.cluster, self.master].map(|own| size(&own, policy));
        format!("On {cluster} of unlabelled nodes, with AMs of {master}:\n{}", table(&headings, rows))
    }

    fn add_rows(&self, rows: &mut Vec<Vec<String>>, key: QueueKey, depth: usize) {
        let (policy, queue) = (self.books.policy(), self.books.queue(key));
        let (share, is_fair) = (queue.share(), policy.kind == SchedulerKind::Fair);
        let name = queue.path.rsplit('.').next().filter(|&name| name != ON_DEMAND).unwrap_or("(the first on demand)");
        let fair_share = match share.steady_share {
            _ if !is_fair => String::new(),
            // Only the `drf` policy shares out more than memory.
            own if own.vcores() == 0 => amount(own.memory(), 0, policy),
            own => size(&own, policy),
        };
        let mut row =
            vec![indented(name, depth), size(&share.guarantee, policy), fair_share, size(&share.maximum, policy)];
        if queue.is_leaf() {
            let limits = self.books.leaf_limits(key, DEFAULT_PARTITION);
            let masters = |limit: Option<Resource>| {
                // The capacity scheduler always lets one start.
                let count = |limit: Resource| self.masters_in(&limit).max(i64::from(!is_fair));
                limit.map_or("no limit".to_owned(), |limit| format!("{} ({})", count(limit), size(&limit, policy)))
            };
            row.extend(match is_fair {
                true => vec![String::new(), masters(limits.masters)],
                false => vec![
                    size(&limits.one_user, policy),
                    masters(limits.masters),
                    masters(limits.masters_per_user),
                    format!("{}, {} for one user", limits.apps, limits.apps_per_user),
                ],
            });
        }
        rows.push(row);
        queue.children.iter().for_each(|&child| self.add_rows(rows, child, depth + 1));
    }

    fn masters_in(&self, limit: &Resource) -> i64 {
        let counted = if self.books.policy().calculator == Calculator::Memory { 1 } else { Resource::MAX_TYPES };
        (0..counted).filter_map(|at| limit[at].checked_div(self.master[at])).min().unwrap_or(0)
    }
}

fn visit(queue: &mut QueuePolicy, change: &impl Fn(&mut QueuePolicy)) {
    change(queue);
    queue.children.iter_mut().for_each(|child| visit(child, change));
}
