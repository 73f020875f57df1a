//! Spots keys that were probably meant to be one that Heddle reads.

use std::collections::BTreeSet;

use strsim::osa_distance;

use crate::queues::ROOT_PREFIX;

const OWN_PREFIX: &str = "heddle.";
const MAX_EDITS: usize = 2;
/// No real key is longer, and comparing costs the product of the lengths.
const MAX_KEY_BYTES: usize = 256;

/// Hadoop's own keys that lie within `MAX_EDITS` of one that Heddle reads.
const LOOKALIKES: &[&str] = &[];

/// Only the NM knows the keys under this.
const OWN_NODE_PREFIX: &str = "heddle.nodemanager.";

pub(crate) struct Dictionary<'a> {
    keys: BTreeSet<&'a str>,
    /// The last parts of queues' keys. The rest is a path, and one path may well resemble another.
    queue_settings: BTreeSet<&'a str>,
}

impl<'a> Dictionary<'a> {
    pub(crate) fn new(known: &'a BTreeSet<String>) -> Dictionary<'a> {
        let (of_queues, keys) = known.iter().map(String::as_str).partition(|key| key.starts_with(ROOT_PREFIX));
        let of_queues: BTreeSet<&str> = of_queues;
        Dictionary { keys, queue_settings: of_queues.iter().filter_map(|key| key.rsplit('.').next()).collect() }
    }

    /// What to say of a key that nothing read, if anything.
    pub(crate) fn complaint(&self, key: &str) -> Option<String> {
        if key.len() > MAX_KEY_BYTES || LOOKALIKES.contains(&key) {
            return None;
        }
        let meant = if key.starts_with(ROOT_PREFIX) {
            let (queue, setting) = key.rsplit_once('.')?;
            format!("{queue}.{}", slip_for(setting, &self.queue_settings)?)
        } else if key.starts_with(OWN_PREFIX) && !self.belongs_to_another_daemon(key) {
            self.keys.iter().min_by_key(|known| osa_distance(key, known))?.to_string()
        } else {
            slip_for(key, &self.keys)?.to_owned()
        };
        Some(format!("is not a key that Heddle knows, so it is ignored; did you mean {meant}?"))
    }

    fn belongs_to_another_daemon(&self, key: &str) -> bool {
        key.starts_with(OWN_NODE_PREFIX) && !self.keys.contains("yarn.nodemanager.hostname")
    }
}

fn slip_for<'a>(word: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    // A known key with a further part is another key, such as an address with an RM's id after it.
    let extends = |known: &str| word.strip_prefix(known).is_some_and(|rest| rest.len() > 1 && rest.starts_with('.'));
    let folded = word.to_lowercase();
    let close = known.iter().filter(|known| known.len().abs_diff(word.len()) <= MAX_EDITS && !extends(known));
    let (edits, nearest) = close.map(|known| (osa_distance(&folded, &known.to_lowercase()), *known)).min()?;
    (edits <= MAX_EDITS && nearest != word).then_some(nearest)
}
