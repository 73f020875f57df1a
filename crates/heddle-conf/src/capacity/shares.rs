//! One queue's guarantees and maxima, as percentages, weights or lists of resources, and its labels.

use std::collections::{BTreeMap, BTreeSet};

use heddle_model::{Amount, QueuePolicy, Resource, ResourceType, SharePolicy};

use super::keys::{Keys, LABELS, PREFIX};
use super::tree::Tree;
use crate::problem::quoted;
use crate::reader::parse_float;
use crate::resources::convert;

pub(super) type Amounts = [Amount; Resource::MAX_TYPES];

pub(super) const LEGACY_MODE: &str = "legacy-queue-mode.enabled";
const MAX_WEIGHT: f32 = 10_000.0;

/// What a queue has where its keys say nothing.
#[derive(Clone, Copy)]
pub(super) struct Usual {
    pub(super) guarantee: Amount,
    pub(super) label_guarantee: Amount,
    pub(super) am_share: f32,
}

impl Tree<'_> {
    /// Sets the queue's shares of unlabelled nodes and of each of `labels`.
    pub(super) fn read_shares(
        &mut self,
        queue: &mut QueuePolicy,
        keys: &Keys,
        labels: &BTreeSet<String>,
        usual: Usual,
        parent: &QueuePolicy,
    ) {
        queue.share = self.share(keys, "", usual, parent);
        let usual = Usual { am_share: queue.share.am_share.unwrap_or(usual.am_share), ..usual };
        let shares = labels.iter().map(|label| (label.clone(), self.share(keys, label, usual, parent)));
        queue.label_shares = shares.collect::<BTreeMap<_, _>>();
    }

    /// The root has the whole of every partition, whatever its keys say.
    pub(super) fn read_root_shares(&mut self, root: &mut QueuePolicy, keys: &Keys, labels: &BTreeSet<String>) {
        let whole = SharePolicy::of(1.0);
        let key = keys.find(self.reader, "maximum-capacity");
        if self.maximum(&key, true).is_some_and(|maximum| maximum != whole.maximum) {
            self.reader.warn(&key, "is ignored, because root always has 100; lower the maxima of its children");
        }
        root.share = whole;
        root.label_shares = labels.iter().map(|label| (label.clone(), whole)).collect();
        let of_label = |label: &String| ["capacity", "maximum-capacity"].map(|own| format!("{LABELS}.{label}.{own}"));
        for setting in labels.iter().flat_map(of_label).chain(["capacity".to_owned()]) {
            let key = keys.find(self.reader, &setting);
            if let Some(text) = self.reader.text(&key).filter(|text| parse_float(text) != Some(100.0)) {
                self.reader.warn(&key, format!("{} is ignored, because root always has 100", quoted(&text)));
            }
        }
    }

    /// Sets the labels that the queue may use, and its default one.
    pub(super) fn read_labels(&mut self, queue: &mut QueuePolicy, keys: &Keys, parent: &QueuePolicy, is_root: bool) {
        let key = keys.find(self.reader, LABELS);
        queue.labels = match self.reader.list(&key).filter(|_| !is_root) {
            None => parent.labels.clone(),
            Some(labels) => Some(labels).filter(|labels| !labels.iter().any(|label| label == "*")),
        };
        let beyond = match &queue.labels {
            None => parent.labels.is_some().then_some("every label"),
            Some(own) => own.iter().map(String::as_str).find(|label| !parent.may_use(label)),
        };
        if let Some(label) = beyond {
            self.reader
                .error(&key, format!("the parent may not use {label}; remove it, or add it to the parent's list"));
        }

        let has_all_of_parent = match (&queue.labels, &parent.labels) {
            (own, Some(parents)) => own.is_some() && parents.iter().all(|label| queue.may_use(label)),
            (own, None) => own.is_none(),
        };
        let key = keys.find(self.reader, "default-node-label-expression");
        let inherited = || if has_all_of_parent { parent.default_label.clone() } else { String::new() };
        queue.default_label = self.reader.text(&key).unwrap_or_else(inherited);
        if !queue.is_parent && !queue.may_use(&queue.default_label) && self.reader.is_set(&key) {
            let label = quoted(&queue.default_label);
            self.reader.error(&key, format!("the queue may not use {label}; add it to the queue's {LABELS}"));
        }
    }

    fn share(&mut self, keys: &Keys, label: &str, usual: Usual, parent: &QueuePolicy) -> SharePolicy {
        let part = if label.is_empty() { String::new() } else { format!("{LABELS}.{label}.") };
        let [guarantee_key, maximum_key, am_key] = ["capacity", "maximum-capacity", "maximum-am-resource-percent"]
            .map(|setting| keys.find(self.reader, &format!("{part}{setting}")));
        let guarantee = self.guarantee(&guarantee_key);
        self.bad_shares += usize::from(guarantee.is_none() && self.reader.is_set(&guarantee_key));
        let otherwise = if label.is_empty() { usual.guarantee } else { usual.label_guarantee };
        let guarantee = guarantee.unwrap_or([otherwise; Resource::MAX_TYPES]);

        let parents = parent.share_of(label).maximum;
        let inherits = absolute(&guarantee).is_some() && absolute(&parents).is_some() && self.legacy;
        let otherwise = if inherits { parents } else { SharePolicy::of(0.0).maximum };
        let maximum = self.maximum(&maximum_key, label.is_empty()).unwrap_or(otherwise);
        if let Some(most) = absolute(&maximum) {
            let describe = |amount: &Resource| self.base.resource_types.describe(amount);
            let own = describe(&most);
            if let Some(least) = absolute(&guarantee).filter(|least| self.exceeds(least, &most)) {
                let message = format!("{own} is below the queue's capacity of {}; raise it", describe(&least));
                self.reader.error(&maximum_key, message);
            } else if let Some(limit) = absolute(&parents).filter(|limit| self.exceeds(&most, limit)) {
                let message = format!("{own} is above the parent's maximum of {}; lower it", describe(&limit));
                self.reader.error(&maximum_key, message);
            }
        }
        if let (Amount::Fraction(least), Amount::Fraction(most)) = (guarantee[0], maximum[0])
            && most < least
        {
            self.reader.warn(&maximum_key, "is below the queue's capacity, which it may never reach; raise it");
        }
        SharePolicy {
            guarantee,
            maximum,
            am_share: Some(super::limits::am_share(self.reader, &am_key, usual.am_share)),
        }
    }

    fn guarantee(&mut self, key: &str) -> Option<Amounts> {
        let text = self.reader.text(key)?;
        if text.starts_with('[') {
            return self.list_of_resources(key, &text, Amount::Absolute(0));
        }
        let expected = match text.ends_with('w') {
            true => format!("a weight from 0w to {MAX_WEIGHT}w"),
            false => "a percentage from 0 to 100, with no % sign".to_owned(),
        };
        let amount = self.reader.parsed(key, &expected, |text| text.strip_suffix('w').map_or(percent(text), weight));
        Some([amount?; Resource::MAX_TYPES])
    }

    /// For unlabelled nodes, -1 and anything above 100 both leave only the parent's. Reports show the latter as it is.
    fn maximum(&mut self, key: &str, unlabelled: bool) -> Option<Amounts> {
        let text = self.reader.text(key)?;
        if !text.starts_with('[') {
            let parse = |text: &str| match parse_float(text)? {
                -1.0 if unlabelled => Some(Amount::Fraction(1.0)),
                over if unlabelled && over > 100.0 => Some(Amount::Fraction(over / 100.0)),
                _ => percent(text),
            };
            let amount = self.reader.parsed(key, "a percentage from 0 to 100, with no % sign", parse);
            return Some([amount?; Resource::MAX_TYPES]);
        }
        let amounts = self.list_of_resources(key, &text, Amount::Fraction(1.0))?;
        if amounts.iter().any(|amount| matches!(amount, Amount::Weight(_))) {
            self.reader.error(key, "a maximum cannot be a weight; give a percentage or an amount");
            return None;
        }
        Some(amounts)
    }

    /// `[memory=4Gi,vcores=50%,yarn.io/gpu=2w]`. Hadoop takes a list that has no memory to be empty.
    fn list_of_resources(&mut self, key: &str, text: &str, missing: Amount) -> Option<Amounts> {
        let amounts = self.parse_list(key, text, missing).map_err(|message| self.reader.error(key, message)).ok()?;
        if amounts[0] != missing && amounts[0] != Amount::Absolute(0) {
            return Some(amounts);
        }
        if amounts[1..].iter().any(|&amount| amount != missing && amount != Amount::Absolute(0)) {
            self.reader.warn(key, "is ignored, because it gives no memory; add memory=MB to the list");
        }
        Some([missing; Resource::MAX_TYPES])
    }

    fn parse_list(&mut self, key: &str, text: &str, missing: Amount) -> Result<Amounts, String> {
        let misshapen = || format!("{} is not a list such as [memory=4096,vcores=2]", quoted(text));
        let types = &self.base.resource_types;
        let mut amounts = [missing; Resource::MAX_TYPES];
        for item in text[1..].strip_suffix(']').ok_or_else(misshapen)?.split(',').filter(|item| !item.trim().is_empty())
        {
            let (name, value) = item.split_once('=').map(|(a, b)| (a.trim(), b.trim())).ok_or_else(misshapen)?;
            let Some(at) = types.position(if name == "memory" { "memory-mb" } else { name }) else {
                let names = types.all().iter().map(|kind| kind.name.as_str()).collect::<Vec<_>>().join(", ");
                let advice = format!("use one of {names}, or list it in yarn.resource-types");
                self.reader.warn(key, format!("{} is ignored, because it is not a resource; {advice}", quoted(name)));
                continue;
            };
            amounts[at] = amount(value, &types.all()[at]).ok_or_else(|| {
                format!("{} is not an amount of {name}; write it as 4096, or with a unit as 4Gi", quoted(value))
            })?;
            if self.legacy && !matches!(amounts[at], Amount::Absolute(_)) {
                return Err(format!("to use percentages or weights in a list, set {PREFIX}{LEGACY_MODE} to false"));
            }
        }
        Ok(amounts)
    }
}

/// The labels for which `keys` set a share.
pub(super) fn labels_in(rests: BTreeSet<String>) -> BTreeSet<String> {
    rests.iter().filter_map(|rest| rest.split_once('.')).map(|(label, _)| label.to_owned()).collect()
}

/// The absolute parts, if memory is one of them.
pub(super) fn absolute(amounts: &Amounts) -> Option<Resource> {
    let mut resource = Resource::ZERO;
    for (at, amount) in amounts.iter().enumerate() {
        if let Amount::Absolute(amount) = amount {
            resource[at] = *amount;
        }
    }
    Some(resource).filter(|resource| resource.memory() > 0)
}

fn amount(text: &str, kind: &ResourceType) -> Option<Amount> {
    if let Some(number) = text.strip_suffix('%') {
        return percent(number.trim());
    } else if let Some(number) = text.strip_suffix('w') {
        return weight(number);
    }
    let number = text.trim_end_matches(char::is_alphabetic);
    let (whole, decimals) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
    let count = whole.parse().ok().filter(|_| decimals.chars().all(|digit| digit == '0'))?;
    convert(count, &text[number.len()..], kind).map(|amount| Amount::Absolute(amount.min(Resource::MAX_AMOUNT)))
}

fn percent(text: &str) -> Option<Amount> {
    parse_float(text).filter(|percent| (0.0..=100.0).contains(percent)).map(|percent| Amount::Fraction(percent / 100.0))
}

fn weight(text: &str) -> Option<Amount> {
    parse_float(text.trim()).filter(|weight| (0.0..=MAX_WEIGHT).contains(weight)).map(Amount::Weight)
}
