//! Which znode each record is in. No I/O.
//!
//! A stock RM reads only the names that it knows under the top znode, so Heddle's own records have one there.

use std::collections::BTreeMap;

use bytes::Bytes;
use heddle_model::AppId;

use crate::Key;

const LARGEST_SPLIT: usize = 4;
const KEY_PREFIX: &str = "DelegationKey_";
const TOKEN_PREFIX: &str = "RMDelegationToken_";

pub(super) struct Layout {
    pub(super) root: String,
    pub(super) version: String,
    pub(super) epoch: String,
    pub(super) fencing_lock: String,
    pub(super) apps: String,
    pub(super) reservations: String,
    pub(super) master_keys: String,
    delegation: String,
    delegation_keys: String,
    delegation_tokens: String,
    /// Its data is the format of what is under it.
    pub(super) heddle: String,
    pub(super) succession: String,
    pub(super) own: String,
    pub(super) aside: String,
    split_index: usize,
    token_split_index: usize,
}

impl Layout {
    pub(super) fn new(parent_path: &str, split_index: usize, token_split_index: usize) -> Layout {
        let root = format!("{parent_path}/ZKRMStateRoot");
        let under = |name: &str| format!("{root}/{name}");
        Layout {
            version: under("RMVersionNode"),
            epoch: under("EpochNode"),
            fencing_lock: under("RM_ZK_FENCING_LOCK"),
            apps: under("RMAppRoot"),
            reservations: under("ReservationSystemRoot"),
            master_keys: under("AMRMTokenSecretManagerRoot"),
            delegation: under("RMDTSecretManagerRoot"),
            delegation_keys: under("RMDTSecretManagerRoot/RMDTMasterKeysRoot"),
            delegation_tokens: under("RMDTSecretManagerRoot/RMDelegationTokensRoot"),
            heddle: under("HeddleRoot"),
            succession: under("HeddleRoot/Succession"),
            own: under("HeddleRoot/Records"),
            aside: under("HeddleRoot/SetAside"),
            root,
            split_index,
            token_split_index,
        }
    }

    /// The znodes that records are at or under. The proxy's CA is elsewhere.
    pub(super) fn tops(&self) -> Vec<String> {
        [&self.apps, &self.reservations, &self.master_keys, &self.delegation, &self.heddle].map(String::clone).to_vec()
    }

    /// An app or a token stays where it is, even if the split index has changed since it was stored.
    pub(super) fn path(&self, key: &Key, exists: &impl Fn(&str) -> bool) -> String {
        match key {
            Key::App(app) => {
                let found = self.app_paths(*app).find(|path| exists(path));
                found.unwrap_or_else(|| self.app_path(*app, self.split_index))
            }
            Key::Attempt(attempt) => format!("{}/{attempt}", self.path(&Key::App(attempt.app), exists)),
            Key::Reservation { plan, id } => format!("{}/{plan}/{id}", self.reservations),
            Key::MasterKeys => self.master_keys.clone(),
            Key::DelegationKey(id) => format!("{}/{KEY_PREFIX}{id}", self.delegation_keys),
            Key::DelegationToken(number) => {
                let found = (0..=LARGEST_SPLIT).map(|split| self.token_path(*number, split)).find(|path| exists(path));
                found.unwrap_or_else(|| self.token_path(*number, self.token_split_index))
            }
            Key::DelegationSequence => format!("{}/RMDTSequentialNumber", self.delegation),
            Key::Own(name) => format!("{}/{name}", self.own),
        }
    }

    /// Every place where the app could be.
    pub(super) fn app_paths(&self, app: AppId) -> impl Iterator<Item = String> {
        (0..=LARGEST_SPLIT).map(move |split| self.app_path(app, split))
    }

    /// Whether the znode only gathers a plan's reservations, or apps or tokens with like ids, and so goes with the last of them.
    pub(super) fn is_group(&self, path: &str) -> bool {
        let of_apps = below(path, &self.apps).is_some_and(|names| matches!(names[..], ["HIERARCHIES", _, _]));
        let of_tokens = below(path, &self.delegation_tokens).is_some_and(|names| names.len() == 2);
        of_apps || of_tokens || below(path, &self.reservations).is_some_and(|names| names.len() == 1)
    }

    /// In the order of their keys.
    pub(super) fn records(&self, znodes: &BTreeMap<String, Bytes>) -> Vec<(Key, Bytes)> {
        let exists = |path: &str| znodes.contains_key(path);
        let record = |(path, data): (&String, &Bytes)| {
            let key = self.guess_key(path).filter(|key| self.path(key, &exists) == *path)?;
            // A stock RM makes these znodes before it has anything for them.
            (!matches!(key, Key::MasterKeys | Key::DelegationSequence) || !data.is_empty()).then(|| (key, data.clone()))
        };
        let mut records: Vec<(Key, Bytes)> = znodes.iter().filter_map(record).collect();
        records.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        records
    }

    fn guess_key(&self, path: &str) -> Option<Key> {
        if let Some(names) = below(path, &self.apps) {
            return match names[..] {
                ["HIERARCHIES", _, start, end] => format!("{start}{end}").parse().ok().map(Key::App),
                [app] => app.parse().ok().map(Key::App),
                [.., attempt] => attempt.parse().ok().map(Key::Attempt),
                [] => None,
            };
        }
        if let Some([plan, id]) = below(path, &self.reservations).as_deref() {
            return Some(Key::Reservation { plan: (*plan).to_owned(), id: id.parse().ok()? });
        }
        if let Some(names) = below(path, &self.delegation) {
            let number = |text: &str, prefix| text.strip_prefix(prefix)?.parse().ok();
            return match names[..] {
                [_] => Some(Key::DelegationSequence),
                [_, _, start, end] => number(&format!("{start}{end}"), TOKEN_PREFIX).map(Key::DelegationToken),
                [_, name] if name.starts_with(KEY_PREFIX) => number(name, KEY_PREFIX).map(Key::DelegationKey),
                [_, name] => number(name, TOKEN_PREFIX).map(Key::DelegationToken),
                _ => None,
            };
        }
        match below(path, &self.own).as_deref() {
            Some([name]) => Some(Key::Own((*name).to_owned())),
            _ => (path == self.master_keys).then_some(Key::MasterKeys),
        }
    }

    fn token_path(&self, number: i32, split: usize) -> String {
        let name = format!("{TOKEN_PREFIX}{number:04}");
        match name.split_at(name.len() - split) {
            (_, "") => format!("{}/{TOKEN_PREFIX}{number}", self.delegation_tokens),
            (start, end) => format!("{}/{split}/{start}/{end}", self.delegation_tokens),
        }
    }

    fn app_path(&self, app: AppId, split: usize) -> String {
        let id = app.to_string();
        match id.split_at(id.len() - split) {
            (whole, "") => format!("{}/{whole}", self.apps),
            (start, end) => format!("{}/HIERARCHIES/{split}/{start}/{end}", self.apps),
        }
    }
}

/// The names on the way down from `top` to `path`.
pub(super) fn below<'a>(path: &'a str, top: &str) -> Option<Vec<&'a str>> {
    Some(path.strip_prefix(top)?.strip_prefix('/')?.split('/').collect())
}
