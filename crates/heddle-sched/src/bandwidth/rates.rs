//! Divides the total bandwidth among the queues. A queue's rate is its weight when the RM's work is shared out.

use heddle_model::SchedulerKind;

use crate::books::Books;
use crate::{QueueKey, Scheduler};

/// A queue with no capacity still has this much of a say beside siblings that have it all.
const LEAST_WEIGHT: f64 = 0.01;

impl Books {
    /// Its guarantee or, if it has none, those of the queues below it.
    pub(crate) fn promised_ops(&self, key: QueueKey) -> u64 {
        let queue = &self.queues[key];
        let below = || queue.children.iter().map(|&child| self.promised_ops(child)).sum();
        queue.policy.bandwidth.guaranteed.map_or_else(below, u64::from)
    }

    /// The least of the maxima on the way to the root, and whose that is.
    pub(crate) fn ops_maximum(&self, key: QueueKey) -> Option<(u32, QueueKey)> {
        self.lineage(key).filter_map(|queue| Some((self.queues[queue].policy.bandwidth.maximum?, queue))).min()
    }
}

impl Scheduler {
    pub(crate) fn update_rates(&mut self) {
        let total = self.books.policy.total_bandwidth;
        self.bandwidth.accounts.set_total(total, self.now);
        self.divide_ops(self.books.root, total.into(), false);
        self.bandwidth.is_stirred = true;
    }

    /// What is not promised goes to the children that have no guarantee, by their capacities.
    fn divide_ops(&mut self, key: QueueKey, rate: f64, is_capped: bool) {
        let (books, book) = (&self.books, &self.books.queues[key]);
        let (terms, children) = (book.policy.bandwidth, book.children.clone());

        let is_capped = is_capped || terms.maximum.is_some();
        self.queues[key].is_capped = is_capped;
        self.bandwidth.accounts.set_terms(self.queues[key].account, terms, rate, !book.is_leaf(), self.now);

        // Under a maximum, the weights must still add up so that each guarantee is its part of the whole.
        let rate = terms.maximum.map_or(rate, |maximum| rate.min(maximum.into()));
        let claim = |&child: &QueueKey| {
            let (policy, share) = (&books.queues[child].policy, books.queues[child].share());
            let weight = if books.policy.kind == SchedulerKind::Fair { share.weight } else { share.capacity };
            let weight = if policy.bandwidth.guaranteed.is_some() { 0.0 } else { LEAST_WEIGHT.max(weight.into()) };
            (books.promised_ops(child) as f64, weight)
        };
        let claims: Vec<(f64, f64)> = children.iter().map(claim).collect();
        let (promised, weights) = claims.iter().fold((0.0, 0.0), |sum, own| (sum.0 + own.0, sum.1 + own.1));
        let for_each_weight = (rate - promised).max(0.0) / LEAST_WEIGHT.max(weights);
        for (&child, (promised, weight)) in children.iter().zip(claims) {
            self.divide_ops(child, promised + weight * for_each_weight, is_capped);
        }
    }
}
