//! Launches a container, and launches it again for a retry, a restart, an upgrade or a rollback.

use std::sync::Arc;
use std::time::Instant;

use heddle_model::Time;

use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info};

use super::progress::Progress;
use super::retry::{Retries, is_own_failure};
use super::supervise::Supervisor;
use super::versions::{Version, Versions};
use super::workspace::{Started, Workspace};
use super::{Container, LaunchError, Outcome, script};
use crate::isolation::Enclosure;
use crate::process::{Family, Leader, UNSTARTED};
use crate::recovery::records;
use crate::{blocking, now};

pub(super) struct Runs<'a> {
    supervisor: Supervisor<'a>,
    versions: Versions,
    retries: Retries,
    /// Of the next launch.
    not_before: Time,
}

/// How one run ended.
enum Ending {
    NeverRan(Outcome),
    Ran(Outcome),
    /// The AM asked for another.
    Replaced,
    /// An earlier run of the node ended between recording the process and letting it go.
    Unstarted,
}

impl<'a> Runs<'a> {
    pub(super) fn new(
        container: &'a Container,
        workspace: &'a Arc<Workspace>,
        enclosure: &'a Enclosure,
        version: Version,
        signals: mpsc::Receiver<Signal>,
    ) -> Runs<'a> {
        let versions = Versions::new(container, workspace, version);
        Runs {
            supervisor: Supervisor { container, workspace, enclosure, signals },
            versions,
            retries: Retries::default(),
            not_before: Time(0),
        }
    }

    /// `begun` is when the AM's request was taken up.
    pub(super) async fn until_end(mut self, begun: Instant) -> Outcome {
        let container = self.supervisor.container;
        let launched = self.launch().await;
        if launched.is_ok() {
            container.node.tally.lock().note_launch(begun.elapsed(), self.versions.current.leases());
            container.node.ledger.lock().on_launch(container.id);
        }
        let ending = self.follow(launched).await;
        self.go_on(ending).await
    }

    /// Goes on from where an earlier run of the node was.
    pub(super) async fn resume(mut self, run: Option<records::Run>, retries: Retries, not_before: Time) -> Outcome {
        let Supervisor { container, workspace, enclosure, .. } = self.supervisor;
        (self.retries, self.not_before) = (retries, not_before);
        let Some((run, exit_file)) = run.zip(container.node.store.exit_file(container.id)) else {
            return self.go_on(Ending::Unstarted).await;
        };
        let family = Family::new(Leader::adopt(run, exit_file), workspace.work_dir.clone(), enclosure.cgroup.clone());
        let ending = match self.attend(family).await {
            Ending::Ran(outcome) if outcome.status == UNSTARTED => Ending::Unstarted,
            ending => ending,
        };
        self.go_on(ending).await
    }

    async fn go_on(mut self, mut ending: Ending) -> Outcome {
        let Container { node, control, id, .. } = self.supervisor.container;
        let outcome = loop {
            if let Some(outcome) = self.decide(ending) {
                break outcome;
            }
            let pause = self.not_before.since(now());
            {
                let mut progress = control.progress();
                progress.awaits_retry |= !pause.is_zero();
                node.store.note(id, |record| self.describe(&progress, None, record));
            }
            if !pause.is_zero() {
                control.stopping.run_until_cancelled(sleep(pause)).await;
            }
            // These were meant for a process that is gone.
            while self.supervisor.signals.try_recv().is_ok() {}
            let launched = self.launch().await;
            ending = self.follow(launched).await;
        };
        self.versions.finish().await;
        outcome
    }

    async fn follow(&mut self, launched: Result<Family, LaunchError>) -> Ending {
        match launched {
            Ok(family) => self.attend(family).await,
            Err(error) => Ending::NeverRan(self.supervisor.container.never_ran(&error)),
        }
    }

    async fn launch(&mut self) -> Result<Family, LaunchError> {
        let Supervisor { container, workspace, enclosure, .. } = self.supervisor;
        // Its variables come from the services, and a node that has restarted does not wait for them to resume it.
        container.control.stopping.run_until_cancelled(container.node.auxiliary.until_tried()).await;
        if container.control.is_stopping() {
            return Err(LaunchError::Stopped);
        }
        self.versions.current.fetch_lost(container).await?;
        let version = &self.versions.current;
        let (launch, links, cgroup) = (version.launch.clone(), version.links(), enclosure.cgroup.clone());
        let variables = [&enclosure.variables[..], &[("LOCALIZATION_COUNTERS", version.counters.clone())]].concat();
        let start = {
            let (container, workspace) = (container.clone(), workspace.clone());
            move || {
                let script = script::compose(&container, &workspace, &launch, &variables);
                let account = workspace.prepare(&container, &links, script, &launch.credentials)?;
                workspace.start(&container, account.as_ref(), cgroup.as_deref())
            }
        };
        let leader = match blocking(start).await? {
            Started::Running(leader) => leader,
            Started::Waiting(gate) => {
                let progress = container.control.progress();
                container.node.store.commit(container.id, |record| self.describe(&progress, Some(gate.run), record))?;
                gate.open()
            }
        };
        debug!(container = %container.id, pid = leader.pid(), "Launched");
        Ok(Family::new(leader, workspace.work_dir.clone(), enclosure.cgroup.clone()))
    }

    fn describe(&self, progress: &Progress, run: Option<records::Run>, record: &mut records::Container) {
        record.site = Some(self.supervisor.workspace.to_record(self.supervisor.enclosure.gpus()));
        record.current = Some(self.versions.current.to_record());
        record.previous = progress.previous.as_ref().map(Version::to_record);
        record.change.take_if(|_| !self.versions.is_upgrading && !progress.has_change());
        (record.run, record.not_before) = (run, self.not_before.0);
        (record.retries, record.notes) = (self.retries.to_record(), progress.note_list());
    }

    /// Supervises the processes, and serves the AM meanwhile.
    async fn attend(&mut self, family: Family) -> Ending {
        let (control, over) = (&self.supervisor.container.control, CancellationToken::new());
        control.progress().on_launch(self.versions.current.names(), self.versions.is_upgrading);
        let serve = async {
            let is_replaced = self.versions.serve(&over).await;
            over.cancel();
            is_replaced
        };
        match tokio::join!(self.supervisor.supervise(family, &over), serve) {
            (_, true) => Ending::Replaced,
            (outcome, false) => Ending::Ran(outcome),
        }
    }

    /// Gives the container's outcome, or settles what to launch next, and when.
    fn decide(&mut self, ending: Ending) -> Option<Outcome> {
        let Container { node, control, id, .. } = self.supervisor.container;
        let outcome = match ending {
            Ending::Replaced => {
                self.retries = Retries::default();
                return None;
            }
            Ending::Unstarted => return None,
            Ending::Ran(outcome) if !is_own_failure(outcome.status) => return Some(outcome),
            Ending::Ran(outcome) | Ending::NeverRan(outcome) => outcome,
        };
        if control.is_stopping() {
            return Some(outcome);
        }
        let why = outcome.diagnostics.lines().next().unwrap_or_default();
        if let Some(policy) = &self.versions.current.launch.retry
            && self.retries.allow(policy, outcome.status, Instant::now())
        {
            let pause = policy.pause.max(node.settings.launch.least_retry_pause);
            info!(container = %id, why, "Retrying in {pause:?}");
            control.progress().note(format!("{why} Retrying after {} ms.", pause.as_millis()));
            control.progress().awaits_retry = true;
            self.not_before = now() + pause;
            return None;
        }
        let mut progress = control.progress();
        let Some(previous) = progress.previous.take() else { return Some(outcome) };
        info!(container = %id, why, "Rolling back");
        progress.note(format!("Container Re-init Auto Rolled-Back. {why}"));
        (self.versions.current, self.retries) = (previous, Retries::default());
        None
    }
}
