//! Turns an allocation file's queues into policies, with defaults and inheritance.

use std::collections::BTreeSet;

use heddle_model::{
    Acl, Amount, OnDemand, Ordering, PlanPolicy, QueuePolicy, QueuePreemption, Resource, SchedulerKind,
    SchedulerPolicy, SharePolicy,
};

use super::amounts::Amounts;
use super::declared::{Allocations, Policy, Queue};
use crate::plans;
use crate::reader::Reader;

/// Adds the path of each queue to `declared`.
pub(super) fn build(
    reader: &mut Reader,
    allocations: &Allocations,
    base: &SchedulerPolicy,
    by_size: bool,
    declared: &mut BTreeSet<String>,
) -> QueuePolicy {
    let Allocations { root, defaults, .. } = allocations;
    let above_root = QueuePolicy {
        maximum_allocation: base.maximum_allocation,
        preemption: preemption(defaults, QueuePolicy::new("", 0.0).preemption),
        ..QueuePolicy::new("", 0.0)
    };
    let mut plan = plans::read(reader);
    plan.iter_mut().for_each(|plan| allocations.plan_changes.iter().for_each(|change| change(plan)));
    let mut builder = Builder { reader, plan, defaults, largest_container: base.maximum_allocation, by_size, declared };
    QueuePolicy {
        name: "root".to_owned(),
        submit_acl: root.submit_acl.clone().unwrap_or(Acl::EVERYONE),
        admin_acl: root.admin_acl.clone().unwrap_or(Acl::EVERYONE),
        ..builder.tree(root, "root".to_owned(), &above_root)
    }
}

struct Builder<'a> {
    reader: &'a mut Reader,
    /// What a plan starts from, if there may be plans.
    plan: Option<PlanPolicy>,
    defaults: &'a Queue,
    largest_container: Resource,
    by_size: bool,
    declared: &'a mut BTreeSet<String>,
}

impl Builder<'_> {
    fn tree(&mut self, queue: &Queue, path: String, parent: &QueuePolicy) -> QueuePolicy {
        let is_parent = queue.is_parent || path == "root";
        let plan = self.plan.clone().filter(|_| queue.is_reservable && !is_parent);
        if queue.is_reservable && self.plan.is_none() {
            self.warn(queue, format!("<reservation> only makes {path} a parent, unless {} is true", plans::ENABLE));
        }
        let mut built = self.one(queue, is_parent || queue.is_reservable && plan.is_none(), parent);
        let raised = self.maximum(queue).map(|maximum| built.share.maximum != maxima(maximum));
        if raised == Some(true) {
            self.warn(queue, format!("the maxResources of {path} is below its minResources, which is used instead"));
        }
        let expected = "a time before a rack and one before anywhere, such as 2s/10s or 1m/never";
        let delay = self.reader.parsed(&format!("heddle.queue.{path}.delay"), expected, |text| text.parse().ok());
        built.delay = delay.or(built.delay);

        let policy = self.policy(queue);
        let mut children = Vec::new();
        for child in &queue.children {
            let path = format!("{path}.{}", child.name);
            match conflict(policy, self.policy(child), child.is_parent) {
                None => children.push(self.tree(child, path, &built)),
                Some(conflict) => self.warn(child, format!("{path} is left out, as in Hadoop: {conflict}")),
            }
        }
        if built.is_parent {
            match conflict(policy, self.policy(self.defaults), false) {
                None => built.on_demand = Some(self.on_demand(queue.child_maximum, &built)),
                Some(conflict) => self.warn(queue, format!("no queue can be made on demand in {path}: {conflict}")),
            }
        }
        if let Some(plan) = plan {
            let [submit_acl, admin_acl, list_acl] =
                queue.reservation_acls.clone().map(|acl| acl.unwrap_or(Acl::EVERYONE));
            built = built.into_plan(&path, SchedulerKind::Fair, PlanPolicy { submit_acl, admin_acl, list_acl, ..plan });
            children = std::mem::take(&mut built.children);
            self.declared.extend(children.iter().map(|default| format!("{path}.{}", default.name)));
        }
        self.declared.insert(path);
        QueuePolicy { children, ..built }
    }

    /// `maxChildResources` is for the children, and not for the queues below them.
    fn on_demand(&self, maximum: Option<Amounts>, maker: &QueuePolicy) -> Box<OnDemand> {
        let mut template = Queue::default();
        template.maximum = maximum;
        let deeper = maximum.map(|_| self.on_demand(None, maker));
        Box::new(OnDemand {
            leaf: self.one(&template, false, maker),
            parent: Some(QueuePolicy { on_demand: deeper, ..self.one(&template, true, maker) }),
            nests: true,
            maximum_children: usize::MAX,
        })
    }

    /// The queue without its children.
    fn one(&self, queue: &Queue, is_parent: bool, parent: &QueuePolicy) -> QueuePolicy {
        let guarantee = queue.minimum.unwrap_or_default().map(|amount| amount.unwrap_or(Amount::Absolute(0)));
        let mut maximum = maxima(self.maximum(queue).unwrap_or_default());
        for pair in maximum.iter_mut().zip(guarantee) {
            if let (Amount::Absolute(most), Amount::Absolute(least)) = pair {
                *most = least.max(*most);
            }
        }
        let by_size = self.by_size && !is_parent;
        QueuePolicy {
            is_parent,
            share: SharePolicy {
                guarantee,
                maximum,
                am_share: queue.am_share.or(self.defaults.am_share).unwrap_or(Some(0.5)),
            },
            ordering: match self.policy(queue) {
                Policy::Fair => Ordering::Fair { by_size },
                Policy::Drf => Ordering::DominantFair { by_size },
                Policy::Fifo => Ordering::Standard,
            },
            weight: queue.weight.unwrap_or(1.0).max(0.0),
            parallel_apps: queue.parallel_apps.or(self.defaults.parallel_apps),
            submit_acl: queue.submit_acl.clone().unwrap_or(Acl::NOBODY),
            admin_acl: queue.admin_acl.clone().unwrap_or(Acl::NOBODY),
            maximum_allocation: queue.largest_container.map_or(parent.maximum_allocation, |own| self.capped(own)),
            preemption: preemption(queue, parent.preemption),
            user_limit_factor: None,
            maximum_apps: Some(usize::MAX),
            delay: parent.delay,
            ..QueuePolicy::new(&queue.name, 0.0)
        }
    }

    fn maximum(&self, queue: &Queue) -> Option<Amounts> {
        queue.maximum.or(self.defaults.maximum)
    }

    fn policy(&self, queue: &Queue) -> Policy {
        queue.policy.or(self.defaults.policy).unwrap_or_default()
    }

    fn capped(&self, container: Amounts) -> Resource {
        let mut largest = self.largest_container;
        for (position, amount) in container.into_iter().enumerate() {
            if let Some(Amount::Absolute(amount)) = amount {
                largest[position] = largest[position].min(amount);
            }
        }
        largest
    }

    fn warn(&mut self, queue: &Queue, message: String) {
        if let Some(source) = &queue.source {
            self.reader.add_warning(source.problem(message));
        }
    }
}

fn maxima(amounts: Amounts) -> [Amount; Resource::MAX_TYPES] {
    amounts.map(|amount| amount.unwrap_or(Amount::OfCluster(1.0)))
}

fn preemption(queue: &Queue, inherited: QueuePreemption) -> QueuePreemption {
    QueuePreemption {
        gives_to_others: inherited.gives_to_others && !queue.protected,
        within: false,
        minimum_share_timeout: queue.minimum_share_timeout.unwrap_or(inherited.minimum_share_timeout),
        fair_share_timeout: queue.fair_share_timeout.unwrap_or(inherited.fair_share_timeout),
        fair_share_threshold: queue.fair_share_threshold.unwrap_or(inherited.fair_share_threshold).clamp(0.0, 1.0),
    }
}

/// Why Hadoop would not create a child with this policy, and the fix.
fn conflict(parent: Policy, child: Policy, child_is_parent: bool) -> Option<&'static str> {
    match (parent, child) {
        (Policy::Fifo, _) => Some("fifo is only for leaves; set the parent's schedulingPolicy to fair or drf"),
        (_, Policy::Fifo) if child_is_parent => {
            Some("fifo is only for leaves; set its schedulingPolicy to fair or drf")
        }
        (Policy::Fair, Policy::Drf) => Some("a drf queue needs a drf parent; set the parent's schedulingPolicy to drf"),
        _ => None,
    }
}
