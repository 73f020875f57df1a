//! A queue's limits on users, containers and apps.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use heddle_model::{Acl, PriorityAcl, QueuePolicy, Resource, ResourceTypes};

use super::keys::Keys;
use super::tree::Tree;
use crate::reader::{Reader, parse_float};
use crate::resources::{allocation_key, parse_amount};

/// Counting each weight once for every queue that inherits it.
const MAX_WEIGHTS: usize = 1_000_000;

/// Each user's weight, and the key that sets it.
pub(super) type Weights = BTreeMap<String, (f32, Rc<str>)>;

/// The limits that a leaf takes from the scheduler's own keys, and never from its parent.
#[derive(Clone, Copy)]
pub(super) struct UserLimits {
    pub(super) percent: f32,
    pub(super) factor: Option<f32>,
}

/// In seconds, as Hadoop hands them down: 0 is no limit, and so is -1 where nothing above sets one.
#[derive(Clone, Copy)]
pub(super) struct Lifetimes {
    maximum: i64,
    default: i64,
    default_was_set: bool,
}

impl UserLimits {
    pub(super) const USUAL: UserLimits = UserLimits { percent: 100.0, factor: Some(1.0) };
    pub(super) const SETTINGS: [&str; 2] = ["minimum-user-limit-percent", "user-limit-factor"];

    pub(super) fn read(reader: &mut Reader, [percent, factor]: [String; 2], otherwise: UserLimits) -> UserLimits {
        let parse_factor = |text: &str| match parse_float(text)? {
            -1.0 => Some(None),
            factor => (factor >= 0.0).then_some(Some(factor)),
        };
        UserLimits {
            percent: reader.float(&percent, 0.0..=f32::MAX).unwrap_or(otherwise.percent),
            factor: reader.parsed(&factor, "-1 or a number of at least 0", parse_factor).unwrap_or(otherwise.factor),
        }
    }
}

impl Lifetimes {
    pub(super) const NONE: Lifetimes = Lifetimes { maximum: -1, default: -1, default_was_set: false };

    pub(super) fn read(reader: &mut Reader, keys: &Keys, parent: Lifetimes) -> Lifetimes {
        let [maximum, key] =
            ["maximum", "default"].map(|which| keys.find(reader, &format!("{which}-application-lifetime")));
        let mut seconds = |key: &str| reader.integer(key, i64::MIN..=i64::MAX).filter(|&seconds| seconds >= 0);
        let (maximum, own) = (seconds(&maximum).unwrap_or(parent.maximum), seconds(&key));
        let default = own.unwrap_or(if parent.default_was_set { parent.default.min(maximum) } else { maximum });
        if maximum > 0 && default > maximum {
            reader.error(&key, format!("{default} is above the maximum lifetime of {maximum}; lower it"));
        }
        let default = if default > 0 { default } else { maximum };
        Lifetimes { maximum, default, default_was_set: own.is_some() || parent.default_was_set }
    }

    pub(super) fn apply(self, queue: &mut QueuePolicy) {
        let time =
            |seconds: i64| (seconds > 0).then(|| Duration::from_secs(seconds.min(u32::MAX.into()).cast_unsigned()));
        (queue.maximum_lifetime, queue.default_lifetime) = (time(self.maximum), time(self.default));
    }
}

impl Tree<'_> {
    pub(super) fn maximum_allocation(&mut self, keys: &Keys, inherited: Resource) -> Resource {
        let (types, cluster) = (&self.base.resource_types, self.base.maximum_allocation);
        let whole_key = keys.find(self.reader, "maximum-allocation");
        let expected = "a size such as memory-mb=4096,vcores=2";
        let whole = self.reader.parsed(&whole_key, expected, |text| parse_size(text, types, cluster));
        let mut maximum = whole.unwrap_or(inherited);
        for (at, kind) in types.all().iter().enumerate() {
            let mut key = whole_key.clone();
            if let Some(unit) = ["mb", "vcores"].get(at) {
                let part_key = keys.find(self.reader, &format!("maximum-allocation-{unit}"));
                if let (None, Some(amount @ 0..)) = (whole, self.reader.integer(&part_key, -1..=Resource::MAX_AMOUNT)) {
                    (key, maximum[at]) = (part_key, amount);
                }
            }
            if maximum[at] > cluster[at] {
                let advice = format!("lower it, or raise {}", allocation_key(self.reader, "maximum", at, kind));
                let message = format!("{} is above the cluster's maximum of {}; {advice}", maximum[at], cluster[at]);
                self.reader.error(&key, message);
            }
        }
        maximum.each_min(cluster)
    }

    pub(super) fn weights(&mut self, keys: &Keys, inherited: &Weights) -> Weights {
        let settings = keys.below(self.reader, "user-settings");
        let already_over = self.weights > MAX_WEIGHTS;
        self.weights += inherited.len() + settings.len();
        if self.weights > MAX_WEIGHTS {
            if !already_over {
                let key = keys.find(self.reader, "user-settings");
                self.reader.error(&key, format!("queues set or inherit more than {MAX_WEIGHTS} users' weights"));
            }
            return Weights::new();
        }
        let mut weights = inherited.clone();
        for user in settings.iter().filter_map(|setting| setting.strip_suffix(".weight")) {
            let key = keys.find(self.reader, &format!("user-settings.{user}.weight"));
            if let Some(weight) = self.reader.float(&key, 0.0..=f32::MAX) {
                weights.insert(user.to_owned(), (weight, key.into()));
            }
        }
        weights
    }

    pub(super) fn limit_users(
        &mut self,
        leaf: &mut QueuePolicy,
        keys: &Keys,
        path: &str,
        usual: UserLimits,
        weights: &Weights,
    ) {
        let own_keys = UserLimits::SETTINGS.map(|setting| keys.find(self.reader, setting));
        let limits = UserLimits::read(self.reader, own_keys, usual);
        leaf.minimum_user_share = limits.percent / 100.0;
        leaf.user_limit_factor = limits.factor;
        let heaviest = 100.0 / limits.percent;
        for (user, (weight, key)) in weights {
            leaf.user_weights.insert(user.clone(), *weight);
            if *weight > heaviest {
                let advice = "lower it, or that queue's minimum-user-limit-percent";
                self.reader.error(key, format!("{weight} is above {heaviest}, the most that {path} allows; {advice}"));
            }
        }
    }

    pub(super) fn limit_apps(&mut self, leaf: &mut QueuePolicy, keys: &Keys) {
        let key = keys.find(self.reader, "maximum-applications");
        leaf.maximum_apps = apps(self.reader, &key).or(self.queue_apps);
        let key = keys.find(self.reader, "default-application-priority");
        leaf.default_priority = self.reader.integer(&key, i32::MIN..=i32::MAX).unwrap_or(0);

        let key = keys.find(self.reader, "acl_application_max_priority");
        let parse = |text: &str| {
            let groups = text.split('[').skip(1).map(|rest| rest.split(']').next().unwrap_or(rest));
            let groups = groups.filter(|group| !group.trim().is_empty());
            groups.map(|group| parse_priority_acl(group, self.base.maximum_priority)).collect()
        };
        let expected = "a list such as [user=ann,bo group=ops max_priority=3 default_priority=1]";
        leaf.priority_acls = self.reader.parsed(&key, expected, parse).unwrap_or_default();
        if self.reader.text(&key).is_some_and(|text| text.contains('=') && !text.contains('[')) {
            self.reader.warn(&key, format!("is ignored, because it is not {expected}"));
        }
    }
}

/// A count of apps, where -1 is the same as none given.
pub(super) fn apps(reader: &mut Reader, key: &str) -> Option<usize> {
    reader.integer(key, -1..=i32::MAX)?.try_into().ok()
}

pub(super) fn parallel_apps(reader: &mut Reader, key: &str) -> Option<usize> {
    reader.integer(key, 0..=i32::MAX as usize)
}

pub(super) fn am_share(reader: &mut Reader, key: &str, otherwise: f32) -> f32 {
    let Some(share) = reader.float(key, 0.0..=f32::MAX) else { return otherwise };
    if share > 1.0 {
        let meant = share / 100.0;
        reader.warn(key, format!("is a fraction, so {share} lets AMs fill the queue; for {share}%, write {meant}"));
    }
    share
}

/// `memory-mb=4G,vcores=2`, where a plain `G` or `M` is binary. Other types that it leaves out come from `otherwise`.
pub(crate) fn parse_size(text: &str, types: &ResourceTypes, otherwise: Resource) -> Option<Resource> {
    let (mut size, mut given) = (otherwise, [false; Resource::MAX_TYPES]);
    for part in text.trim_matches(['[', ']']).split(',') {
        let (name, amount) = part.split_once('=').map(|(name, amount)| (name.trim(), amount.trim()))?;
        let at = types.position(if name == "memory" { "memory-mb" } else { name })?;
        let binary = |(plain, unit)| Some(format!("{}{unit}", amount.strip_suffix(plain)?));
        let amount = [(['m', 'M'], "Mi"), (['g', 'G'], "Gi")].into_iter().find_map(binary).unwrap_or(amount.to_owned());
        (size[at], given[at]) = (parse_amount(&amount, &types.all()[at])?, true);
    }
    (given[0] && given[1]).then_some(size)
}

/// `user=ann,bo group=ops max_priority=3 default_priority=1`
fn parse_priority_acl(text: &str, cluster_maximum: i32) -> Option<PriorityAcl> {
    let (mut users, mut groups, mut maximum, mut default) = (None, None, None, None);
    for (name, value) in text.split_whitespace().filter_map(|word| word.split_once('=')) {
        match name.to_lowercase().as_str() {
            "user" => users = Some(value),
            "group" => groups = Some(value),
            "max_priority" => maximum = Some(value.parse::<i32>().ok()?),
            "default_priority" => default = Some(value.parse::<i32>().ok()?.max(0)),
            _ => return None,
        }
    }
    users.or(groups)?;
    let acl = Acl::parse(&format!("{} {}", users.unwrap_or_default(), groups.unwrap_or_default()));
    Some(PriorityAcl { acl, maximum: maximum?.min(cluster_maximum), default })
}
