//! Log aggregation. Each app has a task, its `courier`, which uploads its logs and only then deletes them.
//!
//! What an upload needs beside the logs is a `Shipment`. It is kept on disk until the logs are safe, so the next run
//! of the NM sends what this one could not.

mod clearing;
mod courier;
mod folders;
mod pack;
mod reports;
mod selection;
mod shipment;
mod sink;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::{NodeSettings, Problem, UploadSettings};
use heddle_logs::Archive;
use heddle_model::{AppId, ContainerId, ExitStatus, LogPolicy, NodeId};
use heddle_wire::token::ContainerToken;
use parking_lot::Mutex;
use tokio::sync::{Notify, Semaphore};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{Instrument, warn};

pub(crate) use self::clearing::{Clear, Prune};
pub(crate) use self::sink::{ERRAND, serve};

use self::courier::Courier;
use self::reports::Reports;
use self::shipment::Shipment;
use crate::blocking;
use crate::container::Start;
use crate::disks::Disks;
use crate::executor::Executor;
use crate::hdfs_access::Tokens;
use crate::retention::Retention;

/// As long as Hadoop's NM waits.
const SHUTDOWN_PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Uploads {
    pub(crate) archive: Archive,
    pub(crate) reports: Reports,
    /// From those who come to the node for them.
    pub(crate) hides_uploads: bool,
    settings: UploadSettings,
    node: NodeId,
    disks: Arc<Disks>,
    executor: Executor,
    /// How long logs stay once they are safe.
    linger: Duration,
    retention: Retention,
    apps: Mutex<BTreeMap<AppId, App>>,
    turns: Semaphore,
    couriers: TaskTracker,
    closing: CancellationToken,
    abandon: CancellationToken,
}

struct App {
    shipment: Shipment,
    policy: LogPolicy,
    /// Each with whether it is an AM.
    running: HashMap<ContainerId, bool>,
    /// The log folders that its containers may have been given.
    roots: BTreeSet<PathBuf>,
    is_over: bool,
    /// Wakes its courier, for its end or for new tokens.
    changed: Arc<Notify>,
}

/// A node that could never upload would only fill its disks.
pub(crate) fn check(settings: &NodeSettings) -> Result<(), Problem> {
    let Some((aggregation, _)) = &settings.aggregation else { return Ok(()) };
    Archive::new(aggregation).root().map(drop).map_err(|error| aggregation.root_source.problem(error.to_string()))
}

impl Uploads {
    /// `None` where aggregation is off.
    pub(crate) fn new(
        all: &NodeSettings,
        node: &NodeId,
        disks: Arc<Disks>,
        executor: Executor,
        retention: Retention,
        heartbeat: Arc<Notify>,
    ) -> Option<Arc<Uploads>> {
        let (aggregation, settings) = all.aggregation.clone()?;
        Some(Arc::new(Uploads {
            archive: Archive::new(&aggregation),
            reports: Reports::new(aggregation.status_timeout, heartbeat),
            node: node.clone(),
            disks,
            executor,
            linger: all.delete_delay + if settings.deletes_local { Duration::ZERO } else { all.log_retention },
            apps: Mutex::default(),
            turns: Semaphore::new(settings.at_once),
            couriers: TaskTracker::new(),
            closing: CancellationToken::new(),
            abandon: CancellationToken::new(),
            hides_uploads: aggregation.acls_enabled,
            settings,
            retention,
        }))
    }

    /// Must come before the container has a log folder. As in Hadoop, an app's first container gives the ACLs.
    pub(crate) fn on_start(self: &Arc<Self>, token: &ContainerToken, start: &Start, tokens: Tokens) {
        let (id, mut apps) = (token.container, self.apps.lock());
        let app = apps.entry(id.app()).or_insert_with(|| self.take_on(Shipment::new(token, start.launch()), false));
        app.prefer(match start {
            Start::New(_) => tokens,
            // The note that the earlier run left may have newer ones.
            Start::Resumed(_) => app.shipment.tokens.clone().over(&tokens),
        });
        app.running.insert(id, token.is_master);
        app.roots.extend(self.disks.logs.good());
        app.is_over = false;
    }

    /// They are kept when the RM no longer sends them, since an upload comes after its app's end.
    pub(crate) fn on_new_tokens(&self, all: HashMap<AppId, Tokens>) {
        let mut apps = self.apps.lock();
        for (id, tokens) in all {
            apps.entry(id).and_modify(|app| app.prefer(tokens.not_of_others(&app.shipment.owner.user)));
        }
    }

    /// Tells whether its logs are passed over.
    pub(crate) fn on_end(&self, container: ContainerId, status: ExitStatus) -> bool {
        let mut apps = self.apps.lock();
        let Some(app) = apps.get_mut(&container.app()) else { return false };
        app.roots.extend(self.disks.logs.good());
        let is_unwanted = |is_master| !app.policy.takes(container, is_master, status);
        app.running.remove(&container).is_some_and(is_unwanted) && app.shipment.passed_over.insert(container)
    }

    /// For one that an earlier run passed over.
    pub(crate) fn pass_over(&self, container: ContainerId) {
        self.apps.lock().entry(container.app()).and_modify(|app| _ = app.shipment.passed_over.insert(container));
    }

    /// None of its containers may be left.
    pub(crate) fn on_app_end(&self, id: AppId) {
        if let Some(app) = self.apps.lock().get_mut(&id) {
            app.is_over = true;
            app.changed.notify_one();
        }
    }

    /// Takes up what an earlier run left. An app counts as ended unless it `is_live`, or starts a container later.
    /// Gives every app that has a note, readable or not. Its logs may be the only copy.
    pub(crate) async fn resume(self: &Arc<Self>, is_live: impl Fn(AppId) -> bool) -> BTreeSet<AppId> {
        let roots = self.note_roots();
        let notes = blocking(move || Shipment::load_all(&roots)).await;
        let noted = notes.iter().map(|note| note.as_ref().map_or_else(|&app| app, |left| left.app)).collect();
        for mut left in notes.into_iter().flatten() {
            let (mut apps, mut passed_over) = (self.apps.lock(), std::mem::take(&mut left.passed_over));
            let is_over = !is_live(left.app);
            let app = apps.entry(left.app).or_insert_with(|| self.take_on(left, is_over));
            app.shipment.passed_over.append(&mut passed_over);
            app.roots.extend(self.disks.logs.all.iter().cloned());
        }
        noted
    }

    /// Whether some of the app's logs have yet to be uploaded.
    pub(crate) fn holds(&self, app: AppId) -> bool {
        self.apps.lock().contains_key(&app)
    }

    /// The apps that have ended, and whose tokens the RM must keep alive for their uploads.
    pub(crate) fn overdue(&self) -> Vec<AppId> {
        self.apps.lock().iter().filter(|(_, app)| app.is_over).map(|(&id, _)| id).collect()
    }

    /// For an app that has not ended here, its user, and whether it uploads while it runs.
    pub(crate) fn live(&self, app: AppId) -> Option<(String, bool)> {
        let apps = self.apps.lock();
        let Shipment { owner, rules, .. } = &apps.get(&app).filter(|app| !app.is_over)?.shipment;
        Some((owner.user.clone(), rules.asks_for_rolling() && self.settings.roll_interval.is_some()))
    }

    /// Gives each app one more try. All must have ended.
    pub(crate) async fn finish(&self) {
        self.closing.cancel();
        self.couriers.close();
        _ = timeout(SHUTDOWN_PATIENCE, self.couriers.wait()).await;
        self.leave().await;
        for app in self.apps.lock().keys() {
            warn!(%app, "Its logs stay here, and will be uploaded when this node next starts");
        }
    }

    /// Leaves what is not yet safe to the next run.
    pub(crate) async fn leave(&self) {
        self.abandon.cancel();
        self.couriers.close();
        self.couriers.wait().await;
    }

    /// The local folders too, since the logs may have filled theirs.
    fn note_roots(&self) -> Vec<PathBuf> {
        [self.disks.logs.readable(), self.disks.local.readable()].concat()
    }

    /// The caller holds the lock of `apps`, so the courier finds the app there.
    fn take_on(self: &Arc<Self>, shipment: Shipment, is_over: bool) -> App {
        let (policy, changed) = (selection::policy(&shipment, &self.settings), Arc::new(Notify::new()));
        self.retention.app_started(shipment.app);
        self.retention.readers.add(shipment.app, &shipment.owner.user, shipment.owner.view_acl.as_deref());
        let courier = Courier::new(self.clone(), shipment.app, changed.clone());
        self.couriers.spawn(self.abandon.clone().run_until_cancelled_owned(courier.run()).in_current_span());
        App { shipment, policy, running: HashMap::new(), roots: BTreeSet::new(), is_over, changed }
    }
}

impl App {
    fn prefer(&mut self, tokens: Tokens) {
        let tokens = tokens.over(&self.shipment.tokens);
        if tokens != self.shipment.tokens {
            self.shipment.tokens = tokens;
            self.changed.notify_one();
        }
    }
}
