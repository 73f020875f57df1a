//! The walk down the tree of capacity queues, which resolves each default and inheritance.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use heddle_model::{Acl, Amount, Ordering, PlanPolicy, QueuePolicy, SchedulerPolicy};

use super::keys::{Keys, LABELS, OWN_QUEUE_PREFIX, PREFIX, V1, V2};
use super::limits::{self, Lifetimes, UserLimits, Weights};
use super::shares::{LEGACY_MODE, Usual, labels_in};
use crate::plans;
use crate::problem::quoted;
use crate::reader::Reader;

pub(super) const MAX_DEPTH: usize = 32;
const MAX_QUEUES: usize = 10_000;
const MAX_NAME_BYTES: usize = 255;
/// Counting each label once for every queue that has a share of it.
const MAX_LABEL_SHARES: usize = 100_000;
const POLICY_PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.policy.";

pub(super) struct Tree<'a> {
    pub(super) reader: &'a mut Reader,
    pub(super) base: &'a SchedulerPolicy,
    pub(super) legacy: bool,
    pub(super) user_limits: UserLimits,
    pub(super) am_share: f32,
    /// Replaces each leaf's share of the cluster's apps.
    pub(super) queue_apps: Option<usize>,
    parallel_apps: Option<usize>,
    /// What a plan starts from, if there may be plans.
    pub(super) plan: Option<PlanPolicy>,
    /// This and the next two count what has been read, against its limit.
    queues: usize,
    pub(super) weights: usize,
    label_shares: usize,
    /// How many capacities have been refused. A sum that rests on one would only add noise.
    pub(super) bad_shares: usize,
}

/// A queue without its children, and what else it hands down to them.
pub(super) struct Level {
    pub(super) queue: QueuePolicy,
    pub(super) path: String,
    pub(super) depth: usize,
    weights: Weights,
    lifetimes: Lifetimes,
    preempts_within: bool,
}

/// A queue, or a template for one, that is yet to be read.
pub(super) struct Draft<'a> {
    pub(super) name: &'a str,
    pub(super) keys: Keys,
    pub(super) is_parent: bool,
    pub(super) shares: Usual,
    pub(super) user_limits: UserLimits,
}

pub(super) fn read(reader: &mut Reader, base: &SchedulerPolicy) -> QueuePolicy {
    let queue_apps = limits::apps(reader, &format!("{PREFIX}global-queue-max-application")).filter(|&apps| apps > 0);
    let mut tree = Tree {
        legacy: reader.boolean(&format!("{PREFIX}{LEGACY_MODE}")).unwrap_or(true),
        user_limits: UserLimits::read(
            reader,
            UserLimits::SETTINGS.map(|own| format!("{PREFIX}{own}")),
            UserLimits::USUAL,
        ),
        am_share: limits::am_share(reader, &format!("{PREFIX}maximum-am-resource-percent"), 0.1),
        queue_apps: queue_apps.map(|apps| apps.min(base.maximum_apps)),
        parallel_apps: limits::parallel_apps(reader, &format!("{PREFIX}max-parallel-apps")),
        plan: plans::read(reader),
        reader,
        base,
        queues: 0,
        weights: 0,
        label_shares: 0,
        bad_shares: 0,
    };
    let above_root = Level {
        queue: QueuePolicy { maximum_allocation: base.maximum_allocation, ..QueuePolicy::new("", 1.0) },
        path: String::new(),
        depth: 0,
        weights: BTreeMap::new(),
        lifetimes: Lifetimes::NONE,
        preempts_within: true,
    };
    tree.subtree("root", 1.0, &above_root)
}

impl Tree<'_> {
    /// Everything but its children.
    pub(super) fn level(&mut self, draft: Draft, parent: &Level) -> Level {
        let Draft { name, keys, is_parent, shares, user_limits } = draft;
        let (is_root, above) = (parent.depth == 0, &parent.queue);
        let path = parent.path_of(name);
        let mut acl = |setting: &str| {
            let key = keys.find(self.reader, setting);
            self.reader.acl(&key).unwrap_or(if is_root { Acl::EVERYONE } else { Acl::NOBODY })
        };
        let mut queue = QueuePolicy {
            is_parent,
            submit_acl: acl("acl_submit_applications"),
            admin_acl: acl("acl_administer_queue"),
            stopped: self.stopped(&keys, above.stopped),
            ordering: if is_parent { self.order_of_queues(&keys, above.ordering) } else { self.order_of_apps(&keys) },
            maximum_allocation: self.maximum_allocation(&keys, above.maximum_allocation),
            ..QueuePolicy::new(name, 0.0)
        };
        let labels = self.labels_with_shares(&keys, is_root);
        match is_root {
            true => self.read_root_shares(&mut queue, &keys, &labels),
            false => self.read_shares(&mut queue, &keys, &labels, shares, above),
        }
        self.read_labels(&mut queue, &keys, above, is_root);

        let key = keys.find(self.reader, "priority");
        queue.priority = self.reader.integer(&key, i32::MIN..=i32::MAX).unwrap_or(0);
        let key = keys.find(self.reader, "max-parallel-apps");
        queue.parallel_apps = limits::parallel_apps(self.reader, &key).or(self.parallel_apps);
        let lifetimes = Lifetimes::read(self.reader, &keys, parent.lifetimes);
        lifetimes.apply(&mut queue);

        let disabled = self.switch(&keys, "disable_preemption");
        queue.preemption.gives_to_others = disabled.map_or(above.preemption.gives_to_others, |disabled| !disabled);
        let disabled = self.switch(&keys, "intra-queue-preemption.disable_preemption");
        let preempts_within = disabled.map_or(parent.preempts_within, |disabled| !disabled);
        queue.preemption.within = preempts_within && queue.preemption.gives_to_others;

        let key = format!("{OWN_QUEUE_PREFIX}{path}.delay");
        let delay = self.reader.text(&key).map(|text| text.parse().map_err(|error| self.reader.error(&key, error)));
        queue.delay = delay.and_then(Result::ok).or(above.delay);

        let weights = self.weights(&keys, &parent.weights);
        if !is_parent {
            self.limit_users(&mut queue, &keys, &path, user_limits, &weights);
            self.limit_apps(&mut queue, &keys);
        }
        Level { queue, path, depth: parent.depth + 1, weights, lifetimes, preempts_within }
    }

    pub(super) fn switch(&mut self, keys: &Keys, setting: &str) -> Option<bool> {
        let key = keys.find(self.reader, setting);
        self.reader.boolean(&key)
    }

    /// Whether so many more queues or templates may go below `parent`. If not, `key` is refused.
    pub(super) fn has_room(&mut self, key: &str, count: usize, parent: &Level) -> bool {
        self.queues += count;
        let fits = count == 0 || self.queues <= MAX_QUEUES && parent.depth <= MAX_DEPTH;
        if !fits {
            let limits = format!("{MAX_QUEUES} queues and templates, or of {MAX_DEPTH} levels below root");
            self.reader.error(key, format!("this passes the limit of {limits}"));
        }
        fits
    }

    fn subtree(&mut self, name: &str, capacity: f32, parent: &Level) -> QueuePolicy {
        let keys = Keys::of_queue(&parent.path_of(name));
        let names_key = keys.find(self.reader, "queues");
        let mut names = self.reader.list(&names_key).unwrap_or_default();
        let [v1, v2] = [V1, V2].map(|version| self.switch(&keys, &format!("{version}.enabled")) == Some(true));
        let implied = names.is_empty() && parent.depth == 0 && !v1 && !v2;
        if implied {
            names.push("default".to_owned());
        }

        let bad_before = self.bad_shares;
        let guarantee = Amount::Fraction(capacity);
        let label_guarantee = Amount::Fraction(0.0);
        let shares = Usual { guarantee, label_guarantee, am_share: self.am_share };
        let is_parent = v1 || v2 || !names.is_empty();
        let plan = self.plan(&keys, is_parent);
        let level = self.level(Draft { name, keys, is_parent, shares, user_limits: self.user_limits }, parent);
        let bad_with_own = self.bad_shares;

        if !self.has_room(&names_key, names.len(), &level) || !self.are_names(&names_key, &names) {
            names.clear();
        }
        let capacity = if implied { 1.0 } else { 0.0 };
        let children: Vec<QueuePolicy> = names.iter().map(|name| self.subtree(name, capacity, &level)).collect();
        let on_demand = match (v1, v2) {
            (true, _) => self.on_demand_v1(&level),
            (_, true) => self.on_demand_v2(&level, &children),
            _ => None,
        };
        let queue = QueuePolicy { children, on_demand: on_demand.map(Box::new), is_parent: v1 || v2, ..level.queue };
        if !queue.children.is_empty() && self.bad_shares == bad_before {
            self.check_children(&level.path, &queue);
        }
        // The parent's sum does not rest on this queue's children.
        self.bad_shares = bad_with_own;
        match plan {
            Some(plan) => queue.into_plan(&level.path, self.base.kind, plan),
            None => queue,
        }
    }

    fn are_names(&mut self, key: &str, names: &[String]) -> bool {
        let mut seen = HashSet::new();
        let fault = names.iter().find_map(|name| {
            if name.contains('.') || name.len() > MAX_NAME_BYTES {
                Some(format!("{} cannot name a queue; use no dots, and at most {MAX_NAME_BYTES} bytes", quoted(name)))
            } else {
                (!seen.insert(name)).then(|| format!("{} is listed twice; remove one", quoted(name)))
            }
        });
        fault.map(|message| self.reader.error(key, message)).is_none()
    }

    /// The root has a share of every label that any queue has.
    fn labels_with_shares(&mut self, keys: &Keys, is_root: bool) -> BTreeSet<String> {
        let labels = labels_in(if is_root {
            let part = format!(".{LABELS}.");
            let all = self.reader.keys_under(&format!("{PREFIX}root."));
            all.iter().filter_map(|key| Some(key.split_once(&part)?.1.to_owned())).collect()
        } else {
            keys.below(self.reader, LABELS)
        });
        self.label_shares += labels.len();
        if self.label_shares > MAX_LABEL_SHARES {
            let key = format!("{PREFIX}root.{LABELS}");
            self.reader.error(&key, format!("queues have more than the limit of {MAX_LABEL_SHARES} shares of labels"));
            return BTreeSet::new();
        }
        labels
    }

    fn stopped(&mut self, keys: &Keys, parent_stopped: bool) -> bool {
        let key = keys.find(self.reader, "state");
        let stopped = self.reader.parsed(&key, "RUNNING or STOPPED", |state| match state.to_uppercase().as_str() {
            "RUNNING" => Some(false),
            "STOPPED" => Some(true),
            _ => None,
        });
        if parent_stopped && stopped == Some(false) {
            self.reader.error(&key, "a queue cannot be RUNNING under a STOPPED parent; remove this key");
        }
        stopped.unwrap_or(parent_stopped)
    }

    fn order_of_queues(&mut self, keys: &Keys, inherited: Ordering) -> Ordering {
        let key = keys.find(self.reader, "ordering-policy");
        let parse = |text: &str| match text {
            "utilization" => Some(Ordering::Standard),
            "priority-utilization" => Some(Ordering::PriorityUtilization),
            _ => None,
        };
        let expected = "utilization or priority-utilization, the orders that a parent queue can have";
        self.reader.parsed(&key, expected, parse).unwrap_or(inherited)
    }

    fn order_of_apps(&mut self, keys: &Keys) -> Ordering {
        let by_size = self.switch(keys, "ordering-policy.fair.enable-size-based-weight") == Some(true);
        let key = keys.find(self.reader, "ordering-policy");
        let parse = |text: &str| match text.strip_prefix(POLICY_PACKAGE).unwrap_or(text) {
            "fifo" | "FifoOrderingPolicy" => Some(Some(Ordering::Standard)),
            "fair" | "FairOrderingPolicy" => Some(Some(Ordering::Fair { by_size })),
            "fifo-with-partitions" | "fifo-for-pending-apps" => Some(None),
            _ => None,
        };
        let ordering = self.reader.parsed(&key, "fifo or fair, the orders that a leaf queue can have", parse);
        if ordering == Some(None) {
            self.reader.warn(&key, "Heddle does not have this variant of fifo, and uses fifo itself");
        }
        ordering.flatten().unwrap_or_default()
    }
}

impl Level {
    fn path_of(&self, child: &str) -> String {
        if self.depth == 0 { child.to_owned() } else { format!("{}.{child}", self.path) }
    }
}
