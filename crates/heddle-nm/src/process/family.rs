//! All the processes of one container.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::{Leader, Process, ProcessTable, Snapshot};
use crate::blocking;
use crate::cgroups::Cgroup;

/// How often to look whether processes that are not our children have obeyed SIGTERM.
const OBEDIENCE_POLL: Duration = Duration::from_millis(10);

/// A process belongs if it is in the container's cgroup or the leader's session, carries the container's mark,
/// belonged at the last look, or descends from one that belongs.
pub(crate) struct Family {
    pub(crate) leader: Leader,
    mark: PathBuf,
    cgroup: Option<Arc<Cgroup>>,
    seen: HashSet<(i32, u64)>,
}

impl Family {
    pub(crate) fn new(leader: Leader, mark: PathBuf, cgroup: Option<Arc<Cgroup>>) -> Family {
        Family { leader, mark, cgroup, seen: HashSet::new() }
    }

    /// The members, each with whether it was also there at the last look.
    pub(crate) async fn look(&mut self, snapshot: &Snapshot) -> Vec<(Process, bool)> {
        let enclosed = match self.cgroup.clone() {
            Some(cgroup) => blocking(move || cgroup.pids()).await,
            None => HashSet::new(),
        };
        self.leader.check_id(snapshot);
        let members = snapshot.with_descendants(|process| self.includes(process) || enclosed.contains(&process.pid));
        let before = std::mem::replace(&mut self.seen, members.iter().map(identity).collect());
        members.iter().map(|member| (member.clone(), before.contains(&identity(member)))).collect()
    }

    /// Tells whether it could, which it cannot once the leader's id may be another's.
    pub(crate) async fn signal_group(&self, table: &ProcessTable, signal: Signal) -> bool {
        let is_own = self.leader.signal_group(signal);
        if is_own && table.executor.changes_user() {
            let (executor, group) = (table.executor.clone(), -self.leader.pid());
            blocking(move || executor.signal_others(&[group], signal)).await;
        }
        is_own
    }

    /// Sends SIGTERM to every member, and SIGKILL to those that are left after `grace`.
    pub(crate) async fn end(&mut self, table: &ProcessTable, grace: Duration) {
        let had_members = self.terminate(table, grace).await;
        self.signal_group(table, Signal::KILL).await;
        // A process that keeps forking can be missing from every snapshot.
        if let Some(cgroup) = self.cgroup.clone() {
            blocking(move || cgroup.kill()).await;
        }
        if had_members {
            table.kill_all(|process| self.includes(process)).await;
        }
    }

    /// Waits for the members to obey. Tells whether there was any member.
    async fn terminate(&mut self, table: &ProcessTable, grace: Duration) -> bool {
        // Look first: once parents die, some children can no longer be traced.
        let snapshot = table.snapshot().await;
        let mut members: Vec<Process> = self.look(&snapshot).await.into_iter().map(|(member, _)| member).collect();
        if members.is_empty() {
            return false;
        }
        let group = self.signal_group(table, Signal::TERM).await.then(|| self.leader.pid());
        table
            .signal(members.iter().filter(|member| Some(member.group) != group).cloned().collect(), Signal::TERM)
            .await;

        // The leader is a shell, which dies at once. The grace is for the program below it.
        let obeyed = async {
            self.leader.exit().await;
            loop {
                members = blocking(move || members.into_iter().filter(Process::is_alive).collect()).await;
                if members.is_empty() {
                    break;
                }
                sleep(OBEDIENCE_POLL).await;
            }
        };
        let _ = timeout(grace, obeyed).await;
        true
    }

    fn includes(&self, process: &Process) -> bool {
        self.leader.leads(process)
            || process.comes_from(std::slice::from_ref(&self.mark))
            || self.seen.contains(&identity(process))
    }
}

fn identity(process: &Process) -> (i32, u64) {
    (process.pid, process.started)
}
