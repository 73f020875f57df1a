//! The tree of capacity queues, with each default and inheritance resolved.
//!
//! The arithmetic is in `f32` and in Hadoop's order, so that both accept the same files and reach the same limits.

use std::collections::{BTreeMap, HashSet};

use heddle_model::{Acl, Amount, QueuePolicy, Resource};

use crate::problem::quoted;
use crate::reader::{Reader, parse_float};
use crate::unsupported::Trigger::{OtherThan, Set, True};
use crate::unsupported::{self, Feature};

pub(crate) const ROOT_PREFIX: &str = "yarn.scheduler.capacity.root.";
const PREFIX: &str = "yarn.scheduler.capacity.";

const MAX_DEPTH: usize = 32;
const MAX_QUEUES: usize = 10_000;
const MAX_NAME_BYTES: usize = 255;
/// Counting each weight once for every queue that inherits it.
const MAX_WEIGHTS: usize = 1_000_000;
/// How far from whole the shares of siblings may sum.
const TOLERANCE: f32 = 0.0005;

const IGNORED: &[Feature] = &[
    Feature("ordering-policy", OtherThan(&["fifo", "utilization"]), "another ordering"),
    Feature("auto-create-child-queue.enabled", True, "queues made on demand"),
    Feature("auto-queue-creation-v2.enabled", True, "queues made on demand"),
    Feature("max-parallel-apps", Set, "a limit on parallel apps"),
    Feature("maximum-application-lifetime", OtherThan(&["-1", "0"]), "app lifetimes"),
    Feature("default-application-lifetime", OtherThan(&["-1", "0"]), "app lifetimes"),
    Feature("default-node-label-expression", Set, "node labels"),
];

pub(crate) fn read(reader: &mut Reader, cluster_maximum: Resource) -> QueuePolicy {
    let scheduler_apps = apps(reader, &format!("{PREFIX}maximum-applications")).unwrap_or(10_000);
    let queue_apps = apps(reader, &format!("{PREFIX}global-queue-max-application")).filter(|&apps| apps > 0);
    let mut tree = Tree {
        user_limits: UserLimits::read(reader, PREFIX, UserLimits::USUAL),
        reader,
        cluster_maximum,
        queue_apps: queue_apps.map(|apps| apps.min(scheduler_apps)),
        queues: 0,
        weights: 0,
    };
    let above_root =
        Inherited { depth: 0, stopped: false, maximum_allocation: cluster_maximum, weights: BTreeMap::new() };
    tree.queue("root", "root", 1.0, &above_root)
}

struct Tree<'a> {
    reader: &'a mut Reader,
    cluster_maximum: Resource,
    user_limits: UserLimits,
    /// Replaces each leaf's share of `scheduler_apps`.
    queue_apps: Option<usize>,
    queues: usize,
    weights: usize,
}

/// What a queue hands down to its children.
struct Inherited {
    depth: usize,
    stopped: bool,
    maximum_allocation: Resource,
    /// Each user's weight, and the depth of the queue that sets it.
    weights: BTreeMap<String, (f32, usize)>,
}

/// The limits that a leaf takes from the scheduler's own keys, and never from its parent.
#[derive(Clone, Copy)]
struct UserLimits {
    percent: f32,
    factor: Option<f32>,
    am_share: f32,
}

impl Tree<'_> {
    fn queue(&mut self, name: &str, path: &str, capacity: f32, parent: &Inherited) -> QueuePolicy {
        let prefix = format!("{PREFIX}{path}.");
        unsupported::warn(self.reader, &prefix, IGNORED);
        let own = Inherited {
            depth: parent.depth + 1,
            stopped: self.stopped(&prefix, parent.stopped),
            maximum_allocation: self.maximum_allocation(&prefix, parent.maximum_allocation),
            weights: self.weights(&prefix, parent),
        };
        let mut queue = QueuePolicy {
            submit_acl: if own.depth == 1 { Acl::EVERYONE } else { Acl::NOBODY },
            admin_acl: if own.depth == 1 { Acl::EVERYONE } else { Acl::NOBODY },
            stopped: own.stopped,
            maximum_allocation: own.maximum_allocation,
            children: self.children(path, capacity, &own),
            ..QueuePolicy::new(name, capacity)
        };
        let maximum = self.share(&format!("{prefix}maximum-capacity"), true).unwrap_or(1.0);
        queue.share.maximum.fill(Amount::Fraction(maximum));
        if queue.children.is_empty() {
            self.limit_leaf(&mut queue, path, &own);
        }
        queue
    }

    fn children(&mut self, path: &str, capacity: f32, own: &Inherited) -> Vec<QueuePolicy> {
        let key = format!("{PREFIX}{path}.queues");
        let mut names = self.reader.list(&key).unwrap_or_default();
        let implied = names.is_empty() && own.depth == 1;
        if implied {
            names.push("default".to_owned());
        }
        if let Err(message) = self.admit(&names, own.depth) {
            self.reader.error(&key, message);
            return Vec::new();
        }
        let (mut children, mut all_known) = (Vec::new(), true);
        for name in &names {
            let key = format!("{PREFIX}{path}.{name}.capacity");
            let share = self.share(&key, false);
            all_known &= share.is_some() || !self.reader.is_set(&key);
            let share = share.unwrap_or(if implied { 1.0 } else { 0.0 });
            children.push(self.queue(name, &format!("{path}.{name}"), share, own));
        }
        // A sum that rests on a value already refused would only add noise.
        let own_key = format!("{PREFIX}{path}.capacity");
        let own_known = own.depth == 1 || !self.reader.is_set(&own_key) || self.share(&own_key, false).is_some();
        if !children.is_empty() && all_known && own_known {
            self.check_sum(path, capacity, &children);
        }
        children
    }

    fn admit(&mut self, names: &[String], depth: usize) -> Result<(), String> {
        self.queues += names.len();
        let mut seen = HashSet::new();
        for name in names {
            if self.queues > MAX_QUEUES || depth > MAX_DEPTH {
                return Err(format!(
                    "this passes the limit of {MAX_QUEUES} queues, or of {MAX_DEPTH} levels below root"
                ));
            } else if name.contains('.') || name.len() > MAX_NAME_BYTES {
                let name = quoted(name);
                return Err(format!("{name} cannot name a queue; use no dots, and at most {MAX_NAME_BYTES} bytes"));
            } else if !seen.insert(name) {
                return Err(format!("{} is listed twice; remove one", quoted(name)));
            }
        }
        Ok(())
    }

    fn check_sum(&mut self, path: &str, capacity: f32, children: &[QueuePolicy]) {
        let allow_zero = self.reader.boolean(&format!("{PREFIX}{path}.allow-zero-capacity-sum")) == Some(true);
        let sum: f32 = children.iter().map(fraction).sum();
        let (is_whole, is_zero) = ((1.0 - sum).abs() <= TOLERANCE, sum <= TOLERANCE);
        let advice = if is_whole && capacity <= 0.0 && !allow_zero {
            format!("set them to 0, or give {path} a capacity")
        } else if is_whole || is_zero && (capacity <= TOLERANCE || allow_zero) {
            return;
        } else {
            "make them total 100".to_owned()
        };
        let percent = |share: f32| (f64::from(share) * 1e5).round() / 1e3;
        let shares = children.iter().take(12).map(|child| format!("{} {}", child.name, percent(fraction(child))));
        let shares: Vec<String> = shares.chain((children.len() > 12).then(|| "...".to_owned())).collect();
        let message = format!("these queues' capacities total {} ({}); {advice}", percent(sum), shares.join(", "));
        self.reader.error(&format!("{PREFIX}{path}.queues"), message);
    }

    /// A percentage, as a fraction. A maximum may also be -1 or above 100, which both leave only the parent's.
    fn share(&mut self, key: &str, is_maximum: bool) -> Option<f32> {
        let text = self.reader.text(key)?;
        if text.starts_with('[') || text.ends_with('w') {
            let kind = if text.starts_with('[') { "a list of resources" } else { "a weight" };
            self.reader.error(key, format!("{} is {kind}, which Heddle cannot use; give a percentage", quoted(&text)));
            return None;
        }
        self.reader.parsed(key, "a percentage from 0 to 100, with no % sign", |text| match parse_float(text)? {
            percent if is_maximum && (percent == -1.0 || percent > 100.0) => Some(1.0),
            percent => (0.0..=100.0).contains(&percent).then_some(percent / 100.0),
        })
    }

    fn stopped(&mut self, prefix: &str, parent_stopped: bool) -> bool {
        let key = format!("{prefix}state");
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

    fn maximum_allocation(&mut self, prefix: &str, inherited: Resource) -> Resource {
        let key = format!("{prefix}maximum-allocation");
        let whole = self.reader.parsed(&key, "a size such as memory-mb=4096,vcores=2", parse_size);
        let mut maximum = whole.unwrap_or(inherited);
        for (index, unit) in ["mb", "vcores"].into_iter().enumerate() {
            let part_key = format!("{key}-{unit}");
            let part = self.reader.integer(&part_key, -1..=Resource::MAX_AMOUNT);
            let (key, amount) = match (whole, part) {
                (Some(whole), _) => (&key, whole[index]),
                (None, Some(amount @ 0..)) => (&part_key, amount),
                (None, _) => continue,
            };
            maximum[index] = amount;
            let limit = self.cluster_maximum[index];
            if amount > limit {
                let advice = format!("lower it, or raise yarn.scheduler.maximum-allocation-{unit}");
                self.reader.error(key, format!("{amount} is above the cluster's maximum of {limit}; {advice}"));
            }
        }
        maximum
    }

    fn weights(&mut self, prefix: &str, parent: &Inherited) -> BTreeMap<String, (f32, usize)> {
        let prefix = format!("{prefix}user-settings.");
        let keys = self.reader.keys_under(&prefix);
        let already_over = self.weights > MAX_WEIGHTS;
        self.weights += parent.weights.len() + keys.len();
        if self.weights > MAX_WEIGHTS {
            if !already_over {
                self.reader.error(&prefix, format!("queues set or inherit more than {MAX_WEIGHTS} users' weights"));
            }
            return BTreeMap::new();
        }
        let mut weights = parent.weights.clone();
        for key in &keys {
            if let Some(user) = key[prefix.len()..].strip_suffix(".weight")
                && let Some(weight) = self.reader.float(key, 0.0..=f32::MAX)
            {
                weights.insert(user.to_owned(), (weight, parent.depth + 1));
            }
        }
        weights
    }

    fn limit_leaf(&mut self, leaf: &mut QueuePolicy, path: &str, own: &Inherited) {
        let limits = UserLimits::read(self.reader, &format!("{PREFIX}{path}."), self.user_limits);
        leaf.minimum_user_share = limits.percent / 100.0;
        leaf.user_limit_factor = limits.factor;
        leaf.share.am_share = Some(limits.am_share);
        leaf.maximum_apps = apps(self.reader, &format!("{PREFIX}{path}.maximum-applications")).or(self.queue_apps);

        let heaviest = 100.0 / limits.percent;
        for (user, &(weight, depth)) in &own.weights {
            leaf.user_weights.insert(user.clone(), weight);
            if weight > heaviest {
                let setter = path.split('.').take(depth).collect::<Vec<_>>().join(".");
                self.reader.error(
                    &format!("{PREFIX}{setter}.user-settings.{user}.weight"),
                    format!(
                        "{weight} is above {heaviest}, the most that {path} allows; \
                         lower it, or that queue's minimum-user-limit-percent"
                    ),
                );
            }
        }
    }
}

impl UserLimits {
    const USUAL: UserLimits = UserLimits { percent: 100.0, factor: Some(1.0), am_share: 0.1 };

    fn read(reader: &mut Reader, prefix: &str, otherwise: UserLimits) -> UserLimits {
        let parse_factor = |text: &str| match parse_float(text)? {
            -1.0 => Some(None),
            factor => (factor >= 0.0).then_some(Some(factor)),
        };
        let percent = reader.float(&format!("{prefix}minimum-user-limit-percent"), 0.0..=f32::MAX);
        let factor = reader.parsed(&format!("{prefix}user-limit-factor"), "-1 or a number of at least 0", parse_factor);
        let am_share = reader.float(&format!("{prefix}maximum-am-resource-percent"), 0.0..=f32::MAX);
        UserLimits {
            percent: percent.unwrap_or(otherwise.percent),
            factor: factor.unwrap_or(otherwise.factor),
            am_share: am_share.unwrap_or(otherwise.am_share),
        }
    }
}

fn fraction(queue: &QueuePolicy) -> f32 {
    if let Amount::Fraction(own) = queue.share.guarantee[0] { own } else { 0.0 }
}

/// A count of apps, where -1 is the same as none given.
fn apps(reader: &mut Reader, key: &str) -> Option<usize> {
    reader.integer(key, -1..=i32::MAX)?.try_into().ok()
}

/// `memory-mb=4G,vcores=2`. Other types of resource are passed over.
fn parse_size(text: &str) -> Option<Resource> {
    let (mut memory, mut vcores) = (None, None);
    for part in text.trim_matches(['[', ']']).split(',') {
        let (name, amount) = part.split_once('=')?;
        let number = amount.trim().trim_end_matches(char::is_alphabetic);
        let count = number.trim().parse::<u32>().ok().map(i64::from)?;
        match (name.trim(), &amount.trim()[number.len()..]) {
            ("memory" | "memory-mb", "" | "m" | "M" | "Mi") => memory = Some(count),
            ("memory" | "memory-mb", "g" | "G" | "Gi") => memory = Some(count * 1024),
            ("vcores", "") => vcores = Some(count),
            _ => {}
        }
    }
    Some(Resource::new(memory?, vcores?))
}
