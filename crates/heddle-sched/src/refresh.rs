//! Putting a new policy in place under running apps. It is checked whole before anything changes.

use std::collections::HashMap;
use std::sync::Arc;

use heddle_model::{QueuePolicy, SchedulerKind, SchedulerPolicy};

use crate::books::QueueBook;
use crate::queues::made_from;
use crate::scale::Rules;
use crate::{QueueKey, Refusal, Scheduler};

impl Scheduler {
    pub fn reconfigure(&mut self, policy: Arc<SchedulerPolicy>) -> Result<(), Refusal> {
        let old = &self.books.policy;
        let fixed = [
            (old.kind != policy.kind, "the scheduler's class"),
            (old.calculator != policy.calculator, "the resource calculator"),
            (old.resource_types != policy.resource_types, "the list of resource types"),
        ];
        if let Some(&(_, what)) = fixed.iter().find(|(has_changed, _)| *has_changed) {
            return Err(Refusal::NeedsRestart(what));
        }
        self.check_replacement(self.books.root, &policy.root)?;

        self.rerank_changed_apps();
        self.books.rules = Rules::new(&policy);
        self.books.policy = policy.clone();
        self.replace_queue(self.books.root, &policy.root);
        for (key, user) in &self.users {
            let weight = self.books.queues[user.queue].user_weight(&user.name);
            self.books.set_active(user.queue, key, false);
            self.books.add_weight(user.queue, self.books.users[key].weight, -1);
            self.books.add_weight(user.queue, weight, 1);
            self.books.users[key].weight = weight;
            self.books.set_active(user.queue, key, user.is_active());
        }
        self.nodes.iter().for_each(|(key, _)| self.changes.nodes.mark(key));
        self.changes.shares = true;
        self.update_shares();
        self.start_deferred_apps();
        // Orderings and delays may have changed.
        for ask in self.asks.keys().collect::<Vec<_>>() {
            self.reconsider_places(ask);
        }
        Ok(())
    }

    fn check_replacement(&self, key: QueueKey, new: &QueuePolicy) -> Result<(), Refusal> {
        let queue = &self.books.queues[key];
        let is_capacity = self.books.policy.kind == SchedulerKind::Capacity;
        if is_capacity && !queue.on_demand && !queue.policy.maximum_allocation.fits_in(&new.maximum_allocation) {
            return Err(Refusal::SmallerContainers(queue.path.clone()));
        }
        if queue.is_leaf() && !new.is_leaf() {
            self.check_may_go(key, "become a parent")?;
        }
        let by_name = by_name(new);
        for &child in queue.children.iter() {
            match by_name.get(&*self.books.queues[child].policy.name) {
                Some(policy) => self.check_replacement(child, policy)?,
                None if self.lingers(child, new) => {}
                None => self.check_may_go(child, "be deleted")?,
            }
        }
        Ok(())
    }

    fn check_may_go(&self, key: QueueKey, fate: &'static str) -> Result<(), Refusal> {
        let queue = &self.books.queues[key];
        let is_stopped = self.books.lineage(key).any(|above| self.books.queues[above].policy.stopped);
        if queue.apps > 0 {
            Err(Refusal::QueueInUse { queue: queue.path.clone(), fate })
        } else if !is_stopped && !queue.on_demand && self.books.policy.kind == SchedulerKind::Capacity {
            Err(Refusal::QueueNotStopped { queue: queue.path.clone(), fate })
        } else {
            Ok(())
        }
    }

    /// Whether a queue that the files do not list stays, until it has been empty for long enough.
    fn lingers(&self, key: QueueKey, parent: &QueuePolicy) -> bool {
        let queue = &self.books.queues[key];
        if queue.reserved.is_some() {
            return parent.plan.is_some();
        }
        let is_kept = match self.books.policy.kind {
            SchedulerKind::Capacity => queue.on_demand,
            SchedulerKind::Fair => queue.on_demand || queue.apps > 0,
        };
        is_kept && !parent.is_leaf() && (queue.apps > 0 || parent.on_demand.is_some())
    }

    fn replace_queue(&mut self, key: QueueKey, new: &QueuePolicy) {
        let (mut listed, mut unlisted, by_name) = (HashMap::new(), Vec::new(), by_name(new));
        for &child in self.books.queues[key].children.clone().iter() {
            let (name, is_leaf) = (self.books.queues[child].policy.name.clone(), self.books.queues[child].is_leaf());
            if by_name.contains_key(&*name) {
                self.books.queues[child].on_demand = false;
                listed.insert(name, child);
            } else if let Some(reserved) = &self.books.queues[child].reserved
                && self.lingers(child, new)
            {
                self.replace_queue(child, &self.books.reservation_policy(&new.children[0], name, reserved));
                unlisted.push(child);
            } else if self.lingers(child, new) {
                let template = new.on_demand.as_ref().and_then(|rule| made_from(rule, &name, is_leaf));
                let policy = template.unwrap_or_else(|| QueuePolicy {
                    plan: None,
                    ..QueuePolicy::clone(&self.books.queues[child].policy)
                });
                self.books.queues[child].on_demand = true;
                self.replace_queue(child, &policy);
                unlisted.push(child);
            } else {
                self.remove_queue(child);
            }
        }
        let mut children = Vec::new();
        for policy in &new.children {
            children.push(match listed.get(&policy.name) {
                Some(&child) => {
                    self.replace_queue(child, policy);
                    child
                }
                None => self.add_queue(Some(key), policy),
            });
        }
        let queue = &mut self.books.queues[key];
        (queue.policy, queue.children) = (QueueBook::own_part(new), [children, unlisted].concat().into());
        self.note_if_idle(key);
    }
}

fn by_name(parent: &QueuePolicy) -> HashMap<&str, &QueuePolicy> {
    parent.children.iter().map(|child| (&*child.name, child)).collect()
}
