//! Watches one run of a container, and says how it ended. It does not matter here who launched it.

use std::sync::Arc;
use std::time::Duration;

use heddle_model::ExitStatus;
use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::memory::{self, Excess};
use super::workspace::Workspace;
use super::{Container, Outcome, diagnostics};
use crate::blocking;
use crate::cgroups::{Cgroup, MemoryKill};
use crate::isolation::Enclosure;
use crate::process::Family;

/// The kernel may kill one process and leave the others running.
const KERNEL_KILL_POLL: Duration = Duration::from_millis(500);

pub(super) struct Supervisor<'a> {
    pub(super) container: &'a Container,
    pub(super) workspace: &'a Arc<Workspace>,
    pub(super) enclosure: &'a Enclosure,
    pub(super) signals: mpsc::Receiver<Signal>,
}

impl Supervisor<'_> {
    /// Returns once no process is left. `over` ends the run when it is cancelled, and is cancelled when the run ends.
    pub(super) async fn supervise(&mut self, mut family: Family, over: &CancellationToken) -> Outcome {
        let Container { node, control, id, .. } = self.container;
        // If an earlier run of the node was stopping it, that is why it has ended.
        let stopped = match control.reason() {
            Some(reason) => Some(reason),
            None => self.watch(&mut family, over).await,
        };
        control.progress().is_running = false;
        over.cancel();
        family.end(&node.processes, node.settings.launch.kill_delay).await;

        let memory_kill = self.enclosure.with_cgroup(Cgroup::memory_kill).await.flatten();
        let mut outcome = match (stopped, family.leader.status()) {
            (Some(reason), status) => return diagnostics::killed(reason, status),
            // Even after an exit with 0, since a shell may have passed over the death of its child.
            (None, _) if memory_kill == Some(MemoryKill::OwnLimit) => {
                control.stop(self.killed_by_kernel());
                return self.killed_by_kernel();
            }
            (None, Some(ExitStatus::SUCCESS)) => return Outcome::new(ExitStatus::SUCCESS, ""),
            (None, status) => {
                let (node, workspace, id) = (node.clone(), self.workspace.clone(), *id);
                let status = status.unwrap_or(ExitStatus::INVALID);
                blocking(move || diagnostics::failed(id, status, &workspace.log_roots, &node)).await
            }
        };
        if memory_kill == Some(MemoryKill::Shortage) {
            let cause = "The kernel killed a process of the container, within its limit: the node ran out of memory.\n";
            outcome.diagnostics.insert_str(0, cause);
        }
        outcome
    }

    /// Gives the reason if the container was stopped.
    async fn watch(&mut self, family: &mut Family, over: &CancellationToken) -> Option<Outcome> {
        let Container { node, control, id, .. } = self.container;
        let (mut samples, mut sizes) = (node.samples.subscribe(), control.size.subscribe());
        // A resize may have come while nothing ran.
        sizes.mark_changed();
        let has_cgroup = self.enclosure.cgroup.is_some();
        let mut next_poll = Instant::now() + KERNEL_KILL_POLL;
        loop {
            tokio::select! {
                biased;
                _ = family.leader.exit() => return None,
                () = control.stopping.cancelled() => return control.reason(),
                () = over.cancelled() => return None,
                Some(signal) = self.signals.recv() => drop(family.signal_group(&node.processes, signal).await),
                Ok(()) = sizes.changed(), if has_cgroup => self.follow_size().await,
                () = async { sleep_until(next_poll).await }, if has_cgroup => {
                    next_poll = Instant::now() + KERNEL_KILL_POLL;
                    if self.enclosure.with_cgroup(Cgroup::memory_kill).await.flatten() == Some(MemoryKill::OwnLimit) {
                        control.stop(self.killed_by_kernel());
                    }
                }
                Ok(()) = samples.changed() => {
                    let snapshot = samples.borrow_and_update().clone();
                    let members = family.look(&snapshot).await;
                    if let Some(excess) = Excess::find(members, control.memory_bytes(), node.settings.memory) {
                        let (id, leader) = (*id, family.leader.pid());
                        control.stop(blocking(move || excess.explain(id, leader)).await);
                        return control.reason();
                    }
                }
            }
        }
    }

    /// The RM has given the difference to others, so a container that cannot be held to its size must end.
    async fn follow_size(&self) {
        let Container { control, id, .. } = self.container;
        let size = control.size();
        match self.enclosure.with_cgroup(move |cgroup| cgroup.limit(size)).await {
            Some(Err(error)) if error.is_memory_in_use() => {
                let event = "It was made smaller, and the kernel could not free that much.";
                control.stop(memory::over_kernels_limit(*id, control.memory_bytes(), event));
            }
            Some(Err(error)) => {
                control.stop(Outcome::new(ExitStatus::ABORTED, format!("Failed to resize container: {error}")));
            }
            Some(Ok(())) | None => {}
        }
    }

    fn killed_by_kernel(&self) -> Outcome {
        let Container { control, id, .. } = self.container;
        memory::over_kernels_limit(*id, control.memory_bytes(), "The kernel killed one or more of its processes.")
    }
}
