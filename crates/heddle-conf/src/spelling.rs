//! Spots keys that were probably meant to be one that Heddle reads.

use std::collections::BTreeSet;

use strsim::osa_distance;

use crate::queues::ROOT_PREFIX;

const OWN_PREFIX: &str = "heddle.";
/// None of Hadoop's own keys lies this close to another that Heddle reads.
const MAX_EDITS: usize = 2;
/// No real key is longer, and comparing costs the product of the lengths.
const MAX_KEY_BYTES: usize = 256;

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
        if key.len() > MAX_KEY_BYTES {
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
    let close = || known.iter().copied().filter(|known| !extends(known));
    let nearest =
        (0..=MAX_EDITS).find_map(|edits| close().find(|known| within(word.as_bytes(), known.as_bytes(), edits)));
    nearest.filter(|&nearest| nearest != word)
}

/// Whether so many insertions, deletions, changes and swaps are enough, whatever the letter case. Unlike a full edit
/// distance this takes linear time, which matters because every key in the files is put to it.
fn within(a: &[u8], b: &[u8], edits: usize) -> bool {
    if a.len().abs_diff(b.len()) > edits {
        return false;
    }
    let same = a.iter().zip(b).take_while(|(a, b)| a.eq_ignore_ascii_case(b)).count();
    match (&a[same..], &b[same..]) {
        ([], _) | (_, []) => true,
        _ if edits == 0 => false,
        ([a0, a1, a @ ..], [b0, b1, b @ ..]) if a0 == b1 && a1 == b0 && within(a, b, edits - 1) => true,
        (a, b) => [(1, 0), (0, 1), (1, 1)].iter().any(|&(i, j)| within(&a[i..], &b[j..], edits - 1)),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn within_agrees_with_the_edit_distance(a in "[abc]{0,6}", b in "[abc]{0,6}", edits in 0..=MAX_EDITS) {
            prop_assert_eq!(within(a.as_bytes(), b.as_bytes(), edits), osa_distance(&a, &b) <= edits);
        }
    }
}
