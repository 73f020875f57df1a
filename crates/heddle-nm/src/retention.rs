//! Removes each app's logs some time after the app ends.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_model::AppId;
use parking_lot::Mutex;

use crate::janitor::Janitor;
use crate::layout;
use crate::readers::Readers;

#[derive(Clone)]
pub(crate) struct Retention {
    pub(crate) readers: Arc<Readers>,
    roots: Arc<[PathBuf]>,
    period: Duration,
    janitor: Janitor,
    /// When each pending removal was ordered. One that is no longer here has been called off.
    orders: Arc<Mutex<HashMap<AppId, Instant>>>,
}

impl Retention {
    pub(crate) fn new(roots: &[PathBuf], period: Duration, janitor: Janitor, readers: Readers) -> Retention {
        Retention { readers: Arc::new(readers), roots: roots.into(), period, janitor, orders: Arc::default() }
    }

    /// Starts the clock for an app that ended `age` ago.
    pub(crate) fn app_ended(&self, app: AppId, age: Duration) {
        self.remove_after(app, self.period.saturating_sub(age));
    }

    pub(crate) fn period(&self) -> Duration {
        self.period
    }

    pub(crate) fn remove_after(&self, app: AppId, delay: Duration) {
        let (roots, orders, ordered) = (self.roots.clone(), self.orders.clone(), Instant::now());
        orders.lock().insert(app, ordered);
        let readers = self.readers.clone();
        self.janitor.remove_after(delay, move || {
            let mut orders = orders.lock();
            if orders.get(&app) != Some(&ordered) {
                return Vec::new();
            }
            orders.remove(&app);
            readers.forget(app);
            layout::below_each(&roots, app.to_string())
        });
    }

    /// An app whose logs an earlier run left may well be alive.
    pub(crate) fn app_started(&self, app: AppId) {
        self.orders.lock().remove(&app);
    }
}

/// Blocks. The apps that have logs, each with the time since any of them was written.
pub(crate) fn survey(roots: &[PathBuf]) -> HashMap<AppId, Duration> {
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
    let age = |entry: &fs::DirEntry| Some(entry.metadata().ok()?.modified().ok()?.elapsed().unwrap_or_default());
    let mut ages = HashMap::new();
    for folder in roots.iter().flat_map(|root| list(root)) {
        let Some(app) = folder.file_name().to_str().and_then(|name| name.parse().ok()) else { continue };
        let files = list(&folder.path()).flat_map(|container| list(&container.path()));
        let youngest = files.filter_map(|file| age(&file)).chain(age(&folder)).min().unwrap_or_default();
        ages.entry(app).and_modify(|age: &mut Duration| *age = youngest.min(*age)).or_insert(youngest);
    }
    ages
}
