//! One app's uploads, from its first container until its logs are safe.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_logs::LogWriter;
use heddle_model::{AppId, ContainerId, ExitStatus, LogPolicy, UploadState};
use parking_lot::Mutex;
use tokio::sync::{Notify, mpsc};
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::pack::{Batch, Marks, Packed};
use super::selection::{Selection, Stage};
use super::shipment::Shipment;
use super::sink::Sink;
use super::{App, Uploads, folders};
use crate::blocking;
use crate::hdfs_access::Tokens;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);
const SAVE_RETRY: Duration = Duration::from_secs(10);

pub(super) struct Courier {
    uploads: Arc<Uploads>,
    app: AppId,
    changed: Arc<Notify>,
    /// How many containers were passed over in the shipment that is on disk, and its tokens.
    saved: Option<(usize, Tokens)>,
    marks: Arc<Marks>,
    broken: Arc<Mutex<HashMap<PathBuf, String>>>,
    /// Of the remote file, from the first try to the one that succeeds. A try that only seemed to fail is replaced.
    name: Option<String>,
}

/// An upload that is safe.
struct Delivery {
    batch: Batch,
    /// Every container that had a folder, if the app had ended.
    settled: Option<BTreeSet<ContainerId>>,
    left_out: Option<String>,
}

impl Courier {
    pub(super) fn new(uploads: Arc<Uploads>, app: AppId, changed: Arc<Notify>) -> Courier {
        Courier { uploads, app, changed, saved: None, marks: Arc::default(), broken: Arc::default(), name: None }
    }

    pub(super) async fn run(mut self) {
        let (app, rules) = (self.app, self.look(|app| app.shipment.rules.clone()));
        self.save().await;
        let selection = Arc::new(blocking(move || Selection::new(app, &rules)).await);
        let interval = self.uploads.settings.roll_interval.filter(|_| selection.rolls());
        let mut pause = FIRST_RETRY;
        loop {
            self.await_work(interval).await;
            let Some(Delivery { batch, settled, left_out }) = self.deliver(&selection, interval.is_some()).await else {
                return;
            };
            let is_over = settled.is_some();
            if let Some(settled) = settled.filter(|_| left_out.is_none()) {
                if self.close(batch.roots, settled).await {
                    return;
                }
                self.save().await;
                continue;
            }
            let state = if left_out.is_some() { UploadState::RunningWithFailure } else { UploadState::Running };
            let report = left_out.map(|why| format!("{why}. That stays on the node, which tries again"));
            self.uploads.reports.add(app, state, report.unwrap_or_default());
            if (is_over || interval.is_some()) && self.uploads.linger.is_zero() {
                blocking(move || batch.delete_uploaded(interval.unwrap_or_default())).await;
            }
            if is_over {
                if self.uploads.closing.run_until_cancelled(sleep(pause)).await.is_none() {
                    return;
                }
                pause = (10 * LONGEST_RETRY).min(2 * pause);
                self.broken.lock().clear();
            }
        }
    }

    async fn await_work(&mut self, interval: Option<Duration>) {
        let ended = async {
            while !self.look(|app| app.is_over) {
                let patience = if self.saved.is_some() { Duration::MAX } else { SAVE_RETRY };
                _ = timeout(patience, self.changed.notified()).await;
                self.save().await;
            }
        };
        match interval {
            Some(interval) => _ = timeout(interval, ended).await,
            None => ended.await,
        }
    }

    /// Tries until it succeeds. `None` if the node stops first.
    async fn deliver(&mut self, selection: &Arc<Selection>, rolls: bool) -> Option<Delivery> {
        let (uploads, mut pause, mut last_error) = (self.uploads.clone(), FIRST_RETRY, String::new());
        loop {
            self.save().await;
            let turn = uploads.turns.acquire().await;
            let (begun, is_last_try) = (Instant::now(), uploads.closing.is_cancelled());
            let error = match self.try_once(selection, rolls).await {
                Ok(delivery) => return Some(delivery),
                Err(error) => error.to_string(),
            };
            drop(turn);
            let message = format!("{error}. The logs stay on the node, which tries again");
            uploads.reports.add(self.app, UploadState::RunningWithFailure, message);
            if error != last_error {
                warn!(app = %self.app, error, "Cannot upload its logs; trying until it succeeds");
            }
            if is_last_try {
                return None;
            }
            // A try that fails only at the end of a long upload must not keep the network busy.
            uploads.closing.run_until_cancelled(sleep(pause.max(begun.elapsed().min(10 * LONGEST_RETRY)))).await;
            (pause, last_error) = (LONGEST_RETRY.min(2 * pause), error);
        }
    }

    async fn try_once(&mut self, selection: &Arc<Selection>, rolls: bool) -> io::Result<Delivery> {
        let (uploads, app) = (self.uploads.clone(), self.app);
        // A container is known before it has a folder. So one that is found, and then does not run, has ended.
        let (was_over, mut roots) = self.look(|app| (app.is_over, app.roots.clone()));
        roots.extend(uploads.disks.logs.readable());
        let roots: Arc<[PathBuf]> = roots.into_iter().collect();
        let searched = roots.clone();
        let (found, faults) = blocking(move || folders::containers(&searched, app)).await;
        let (owner, tokens, is_over, containers) = self.look(|app| {
            let is_over = was_over && app.is_over;
            let containers = found.iter().filter_map(|&id| Some((id, app.stage(id, is_over)?)));
            (app.shipment.owner.clone(), app.shipment.tokens.clone(), is_over, containers.collect())
        });
        let mut packed = Packed::default();
        for (folder, errno) in faults {
            packed.unless_unreadable::<()>(&folder, Err(errno.into()))?;
        }
        let (selection, marks, broken) = (selection.clone(), self.marks.clone(), self.broken.clone());
        let batch = Batch { executor: uploads.executor.clone(), roots, containers, selection, marks, broken };
        let writer = LogWriter::new(uploads.settings.compression, &owner)?;

        let (sender, mut pieces) = mpsc::channel(1);
        let pack = blocking(move || batch.pack(writer, &sender, packed).map(|packed| (batch, packed)));
        let mut upload: Option<Sink> = None;
        let send = async {
            while let Some(piece) = pieces.recv().await {
                let open = match &mut upload {
                    Some(open) => open,
                    none => none.insert(Sink::open(&uploads, &owner.user, app, &tokens).await?),
                };
                open.write(piece).await?;
            }
            Ok(())
        };
        let outcome = tokio::try_join!(send, pack);
        drop(pieces);
        let ((), (batch, Packed { marks, left_out })) = match (outcome, upload) {
            (Ok(outcome), Some(upload)) => {
                upload.commit(app, &mut self.name, rolls.then_some(uploads.settings.files_kept)).await?;
                self.name = None;
                outcome
            }
            (Err(error), Some(upload)) => {
                upload.discard().await;
                return Err(error);
            }
            (outcome, None) => outcome?,
        };
        self.marks = Arc::new(marks);
        Ok(Delivery {
            batch: Batch { marks: self.marks.clone(), ..batch },
            settled: is_over.then_some(found),
            left_out,
        })
    }

    /// Returns false if the app has come back: one that an earlier run left may well be alive.
    async fn close(&mut self, roots: Arc<[PathBuf]>, settled: BTreeSet<ContainerId>) -> bool {
        let (uploads, app) = (self.uploads.clone(), self.app);
        let (linger, note_roots, executor) = (uploads.linger, uploads.note_roots(), uploads.executor.clone());
        self.saved = None;
        let clear = move || {
            let is_gone = folders::clear(&executor, &roots, app, &settled, !linger.is_zero());
            Shipment::discard(app, &note_roots);
            let found = folders::containers(&roots, app).0;
            (is_gone, found.is_subset(&settled), settled)
        };
        let (is_gone, is_all_settled, mut settled) = blocking(clear).await;

        let mut apps = uploads.apps.lock();
        if let Some(live) = apps.get_mut(&app).filter(|app| !app.is_over || !is_all_settled) {
            live.shipment.passed_over.append(&mut settled);
            return false;
        }
        apps.remove(&app);
        if is_gone {
            uploads.retention.readers.forget(app);
        } else {
            uploads.retention.remove_after(app, linger);
        }
        info!(%app, "Uploaded its logs");
        uploads.reports.add(app, UploadState::Succeeded, String::new());
        true
    }

    /// A failure is no reason to hold back the upload, which makes the copy needless.
    async fn save(&mut self) {
        let version = |shipment: &Shipment| (shipment.passed_over.len(), shipment.tokens.clone());
        let is_stale = |app: &App| self.saved != Some(version(&app.shipment));
        let Some(shipment) = self.look(|app| is_stale(app).then(|| app.shipment.clone())) else { return };
        let (saved, roots) = (version(&shipment), self.uploads.note_roots());
        match blocking(move || shipment.save(&roots)).await {
            Ok(()) => self.saved = Some(saved),
            Err(error) => warn!(app = %self.app, %error, "Cannot note on disk that its logs are to be uploaded"),
        }
    }

    /// Only its courier takes an app off the list.
    fn look<T>(&self, read: impl FnOnce(&App) -> T) -> T {
        read(&self.uploads.apps.lock()[&self.app])
    }
}

impl App {
    /// `None` for a container whose logs are not wanted.
    fn stage(&self, id: ContainerId, is_over: bool) -> Option<Stage> {
        match self.running.get(&id) {
            Some(&is_master) => self.policy.takes(id, is_master, ExitStatus::SUCCESS).then_some(Stage::Running),
            None if self.shipment.passed_over.contains(&id) || self.policy == LogPolicy::None => None,
            None => Some(if is_over { Stage::AppEnded } else { Stage::Ended }),
        }
    }
}
