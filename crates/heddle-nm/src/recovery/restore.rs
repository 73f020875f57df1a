//! Hands what an earlier run stored back to the parts of a new node.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{AppId, ContainerId, Time};
use heddle_wire::ToModel;
use heddle_wire::token::{Claims, ContainerToken};
use rustix::process::Signal;
use tokio::sync::mpsc;
use tracing::info;

use super::Store;
use super::records::{self, Record};
use crate::container::{Container, Control, Start};
use crate::localize::Cache;
use crate::node::Node;
use crate::{layout, now};

/// The apps and containers in the store. It is empty where recovery is off.
pub(crate) struct Past {
    apps: BTreeMap<AppId, records::App>,
    containers: Vec<(ContainerToken, records::Container)>,
}

/// What the node has taken back and not yet set going. Until then nothing is fetched, launched or evicted.
pub(crate) struct Returning {
    apps: BTreeMap<AppId, records::App>,
    containers: Vec<(ContainerToken, Container, Start, mpsc::Receiver<Signal>)>,
    ended: BTreeMap<AppId, Time>,
    passed_over: Vec<ContainerId>,
    /// Of the last run. It may still hold its services' ports and files.
    pub(crate) jvm: Option<records::Identity>,
}

impl Past {
    /// Blocks.
    pub(crate) fn read(store: &Store) -> Past {
        let apps = store.load(|name, app: records::App| {
            layout::is_user_name(&app.user).then_some((name.parse::<AppId>().ok()?, app))
        });
        let containers = store.load(|name, record: records::Container| {
            let (token, _) = ContainerToken::from_identifier(&record.token).ok()?;
            let is_sound = token.container.to_string() == name && layout::is_user_name(&token.user);
            (is_sound && record.is_whole()).then_some((token, record))
        });
        Past { apps: apps.into_iter().collect(), containers }
    }

    /// Those that may have processes.
    pub(crate) fn launched(&self) -> BTreeSet<ContainerId> {
        let launched = self.containers.iter().filter(|(_, record)| record.run.is_some());
        launched.map(|(token, _)| token.container).collect()
    }

    /// Blocks.
    pub(crate) fn restore(mut self, node: &Arc<Node>) -> Returning {
        let store = &node.store;
        node.cache.suspend_eviction(true);
        self.remove_stray_exits(store);
        for (token, _) in self.containers.iter().filter(|(_, record)| record.end.is_none()) {
            // Its app's record may have been set aside.
            self.apps.entry(token.container.app()).or_insert_with(|| {
                let app = records::App { user: token.user.to_string(), ..Default::default() };
                store.note(token.container.app(), |record| *record = app.clone());
                app
            });
        }
        let owners: BTreeMap<AppId, (Arc<str>, Arc<Cache>)> =
            self.apps.iter().map(|(&id, app)| (id, node.restore_app(id, app.user.as_str().into()))).collect();
        self.restore_keys(node);
        restore_caches(node, &owners);

        let spent = store.load(|name, spent: records::Spent| Some((name.parse().ok()?, Time(spent.until))));
        spent.into_iter().for_each(|(id, until)| node.ledger.lock().restore_forgotten(id, until));
        let mut containers = Vec::new();
        for (token, record) in self.containers {
            let (id, (control, signals)) = (token.container, Control::new(&token, store.clone()));
            let (owner, end) = (owners.get(&id.app()), record.end.clone().map(Into::into));
            node.ledger.lock().restore(token.clone(), control.clone(), record.site.is_some(), end);
            match owner.cloned() {
                Some((user, app_cache)) if record.end.is_none() => {
                    if token.version > 0 {
                        node.ledger.lock().repeat_increase(id);
                    }
                    let container = Container { node: node.clone(), id, user, app_cache, control };
                    let start = Start::restore(&container, record);
                    containers.push((token, container, start, signals));
                }
                Some(_) => {}
                None => node.ledger.lock().on_forget(id),
            }
        }
        let ended = store.load(|name, app: records::EndedApp| Some((name.parse().ok()?, Time(app.at))));
        ended.iter().for_each(|&(app, at)| drop(node.ledger.lock().on_app_end(app, at)));
        let passed_over = store.load(|name, records::PassedOver {}| name.split_once('/')?.1.parse().ok());
        let jvm = store.load(|_, jvm: records::Jvm| Some(jvm.process)).pop();
        Returning { apps: self.apps, containers, ended: ended.into_iter().collect(), passed_over, jvm }
    }

    fn restore_keys(&self, node: &Node) {
        let rings = node.store.load(|_, keys: records::Keys| Some(keys)).pop().unwrap_or_default();
        let mut keys = node.keys.write();
        rings.container.iter().flat_map(ToModel::to_model).for_each(|key| keys.container.install(key));
        rings.node.iter().flat_map(ToModel::to_model).for_each(|key| keys.node.install(key));
        for (id, app) in &self.apps {
            for (&attempt, key) in &app.keys {
                key.to_model().into_iter().for_each(|key| keys.restore(id.attempt(attempt), key));
            }
        }
    }

    fn remove_stray_exits(&self, store: &Store) {
        let wanted: BTreeSet<PathBuf> = self.launched().into_iter().filter_map(|id| store.exit_file(id)).collect();
        let found = store.exit_folder().into_iter().flat_map(fs::read_dir).flatten().flatten();
        found.map(|file| file.path()).filter(|path| !wanted.contains(path)).for_each(|path| _ = fs::remove_file(path));
    }
}

/// Copies count as last used in the order in which they were fetched.
fn restore_caches(node: &Node, owners: &BTreeMap<AppId, (Arc<str>, Arc<Cache>)>) {
    let mut copies = node.store.load(|name, cached: records::Cached| {
        let (owner, number) = name.split_once('/')?;
        Some((number.parse::<u64>().ok()?, owner.parse::<AppId>().ok(), name.to_owned(), cached))
    });
    copies.sort_by_key(|(number, ..)| *number);
    for (_, app, name, records::Cached { place, source, copy }) in copies {
        let cache = app.map_or(Some(&node.cache), |app| owners.get(&app).map(|(_, cache)| cache));
        if cache.and_then(|cache| cache.restore(&(&source).into(), &records::to_path(place), &copy)).is_none() {
            node.store.remove::<records::Cached>(name);
        }
    }
}

impl Returning {
    pub(crate) fn has_app(&self, app: AppId) -> bool {
        self.apps.contains_key(&app)
    }

    pub(crate) fn time_since_end(&self, app: AppId) -> Option<Duration> {
        self.ended.get(&app).map(|&at| now().since(at))
    }

    /// Of the containers whose processes, if there are any, are wanted.
    pub(crate) fn work_dirs(&self) -> Vec<PathBuf> {
        self.containers.iter().filter_map(|(_, _, start, _)| start.running_in()).collect()
    }

    pub(crate) fn resume(self, node: &Arc<Node>) {
        if !self.apps.is_empty() {
            info!(containers = self.containers.len(), apps = self.apps.len(), "Took back the work of an earlier run");
        }
        for (token, container, start, signals) in self.containers {
            node.resume_container(&token, container, start, signals);
        }
        for id in self.passed_over {
            match &node.uploads {
                Some(uploads) if self.apps.contains_key(&id.app()) => uploads.pass_over(id),
                _ => node.store.remove_all::<records::PassedOver>(format_args!("{}/", id.app())),
            }
        }
        for (id, app) in self.apps {
            node.auxiliary.on_app_data(id, &app.user.into(), &app.service_data);
            if app.is_over || self.ended.contains_key(&id) {
                node.close_app(id, "Application ended before the NodeManager restarted");
            }
        }
        node.cache.suspend_eviction(false);
    }
}
