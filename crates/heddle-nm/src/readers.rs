//! Who may read each app's logs, for as long as those are on the node.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use heddle_model::AppId;
use parking_lot::Mutex;

use crate::recovery::{Store, records};

/// The list that lets in nobody but the owner.
const NOBODY: &str = " ";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AppAccess {
    pub owner: Arc<str>,
    /// The `VIEW_APP` ACL of its first container here: users, a space, then groups.
    pub viewers: String,
}

pub(crate) struct Readers {
    /// Only the store's lock comes after it.
    apps: Mutex<HashMap<AppId, AppAccess>>,
    store: Store,
}

impl Readers {
    /// Blocks.
    pub(crate) fn restore(store: Store) -> Readers {
        let apps = store.load(|name, records::Readers { owner, viewers }| {
            Some((name.parse().ok()?, AppAccess { owner: owner.into(), viewers }))
        });
        Readers { apps: Mutex::new(apps.into_iter().collect()), store }
    }

    pub(crate) fn of(&self, app: AppId) -> Option<AppAccess> {
        self.apps.lock().get(&app).cloned()
    }

    /// As in Hadoop, the first word on an app stands.
    pub(crate) fn add(&self, app: AppId, owner: &str, viewers: Option<&str>) {
        if let Entry::Vacant(place) = self.apps.lock().entry(app) {
            let viewers = viewers.unwrap_or(NOBODY).to_owned();
            self.store.note(app, |record| *record = records::Readers { owner: owner.into(), viewers: viewers.clone() });
            place.insert(AppAccess { owner: owner.into(), viewers });
        }
    }

    pub(crate) fn forget(&self, app: AppId) {
        let mut apps = self.apps.lock();
        apps.remove(&app);
        self.store.remove::<records::Readers>(app);
    }

    pub(crate) fn apps(&self) -> Vec<AppId> {
        self.apps.lock().keys().copied().collect()
    }
}
