//! Where a queue's settings are written: under its own path, or in the templates of its parent.

use std::collections::BTreeSet;

use crate::reader::Reader;

pub(crate) const PREFIX: &str = "yarn.scheduler.capacity.";
pub(crate) const OWN_QUEUE_PREFIX: &str = "heddle.queue.";
pub(super) const LABELS: &str = "accessible-node-labels";
pub(super) const V1: &str = "auto-create-child-queue";
pub(super) const V1_TEMPLATE: &str = "leaf-queue-template";
pub(super) const V2: &str = "auto-queue-creation-v2";

/// Prefixes of keys, from the one that wins. There is at least one.
pub(super) struct Keys(Vec<String>);

impl Keys {
    pub(super) fn of_queue(path: &str) -> Keys {
        Keys(vec![format!("{PREFIX}{path}.")])
    }

    pub(super) fn of_v1_template(parent: &str) -> Keys {
        Keys(vec![format!("{PREFIX}{parent}.{V1_TEMPLATE}.")])
    }

    /// `kind` is `leaf` or `parent`. Up to `wildcards` of the last parts of the parent's path may be written as `*`.
    pub(super) fn of_v2_template(parent: &str, kind: &str, wildcards: usize) -> Keys {
        let mut parts: Vec<&str> = parent.split('.').collect();
        let mut paths = vec![parent.to_owned()];
        for at in (1..parts.len()).rev().take(wildcards) {
            parts[at] = "*";
            paths.push(parts.join("."));
        }
        paths.dedup();
        let under = |template: String| paths.iter().map(move |path| format!("{PREFIX}{path}.{V2}.{template}."));
        Keys(under(format!("{kind}-template")).chain(under("template".to_owned())).collect())
    }

    /// The key that holds `setting`, or the first that could.
    pub(super) fn find(&self, reader: &mut Reader, setting: &str) -> String {
        let mut keys: Vec<String> = self.0.iter().map(|prefix| format!("{prefix}{setting}")).collect();
        let set: Vec<usize> = (0..keys.len()).filter(|&at| reader.is_set(&keys[at])).collect();
        set.iter().for_each(|&at| reader.accept(&keys[at]));
        keys.swap_remove(set.first().copied().unwrap_or(0))
    }

    /// What follows `part` and a dot, in every key that is set.
    pub(super) fn below(&self, reader: &Reader, part: &str) -> BTreeSet<String> {
        let prefixes = self.0.iter().map(|prefix| format!("{prefix}{part}."));
        let rests =
            |prefix: String| reader.keys_under(&prefix).into_iter().map(move |key| key[prefix.len()..].to_owned());
        prefixes.flat_map(rests).collect()
    }
}
