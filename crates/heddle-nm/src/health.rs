//! Whether the node is fit to run containers, by its disks and the operator's scripts.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use heddle_conf::HealthScript;
use heddle_model::{ExitStatus, Time};
use parking_lot::Mutex;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::disks::Disks;
use crate::process::{Launcher, Leader};
use crate::recovery::Store;
use crate::{blocking, now};

/// A report goes out with every heartbeat.
const MAX_SCRIPT_REPORT_BYTES: usize = 4096;

pub(crate) struct Health {
    disks: Arc<Disks>,
    launcher: Launcher,
    store: Store,
    heartbeat: Arc<Notify>,
    /// By their source, such as a script's name.
    complaints: Mutex<BTreeMap<String, String>>,
    /// Of trouble to come. They go in the report, and leave the node healthy.
    warnings: Mutex<Vec<String>>,
    /// Without the warnings.
    verdict: Mutex<Verdict>,
}

#[derive(Clone)]
pub(crate) struct Verdict {
    pub(crate) healthy: bool,
    pub(crate) report: String,
    pub(crate) checked: Time,
}

impl Health {
    pub(crate) fn new(disks: Arc<Disks>, launcher: Launcher, store: Store, heartbeat: Arc<Notify>) -> Health {
        let verdict = Mutex::new(Verdict { healthy: true, report: String::new(), checked: now() });
        let (complaints, warnings) = Default::default();
        Health { disks, launcher, store, heartbeat, complaints, warnings, verdict }
    }

    pub(crate) fn verdict(&self) -> Verdict {
        let verdict = self.verdict.lock().clone();
        // The RM would end the containers of an unhealthy node, and those are what the store is for.
        let warnings = self.warnings.lock().clone().into_iter().chain(self.store.complaint());
        let parts = Some(verdict.report).filter(|report| !report.is_empty()).into_iter().chain(warnings);
        Verdict { report: parts.collect::<Vec<_>>().join("; "), ..verdict }
    }

    /// Replaces the earlier warnings.
    pub(crate) fn warn_of(&self, warnings: Vec<String>) {
        let mut known = self.warnings.lock();
        if known.len() != warnings.len() {
            self.heartbeat.notify_one();
        }
        *known = warnings;
    }

    pub(crate) async fn run_script(&self, script: &HealthScript) {
        let complaint = match timeout(script.timeout, self.consult(script)).await {
            Ok(Ok(complaint)) => complaint,
            Ok(Err(error)) => Some(format!("Node health script {} cannot be run: {error}", script.path.display())),
            Err(_) => Some("Node health script timed out".to_owned()),
        };
        self.complain(&script.name, complaint);
    }

    /// Replaces what `source` last said. Any complaint makes the node unhealthy.
    pub(crate) fn complain(&self, source: &str, complaint: Option<String>) {
        match complaint {
            Some(complaint) => self.complaints.lock().insert(source.to_owned(), complaint),
            None => self.complaints.lock().remove(source),
        };
        self.judge();
    }

    pub(crate) async fn keep_running_script(&self, script: &HealthScript) {
        while let Some(interval) = script.interval {
            sleep(interval).await;
            self.run_script(script).await;
        }
    }

    /// A script complains by printing a line that starts with `ERROR`. Dropping the future kills the script.
    async fn consult(&self, script: &HealthScript) -> io::Result<Option<String>> {
        let (reader, writer) = io::pipe()?;
        let output = pipe::Receiver::from_owned_fd(reader.into())?;
        let mut command = self.launcher.command(&script.path);
        command.args(&script.args).stdout(writer);
        let leader = blocking(move || Leader::spawn(command)).await?;
        let exit = async {
            let status = leader.exit().await;
            // What it left in the background would keep the pipe open.
            leader.signal_group(Signal::KILL);
            status
        };
        let (status, complaint) = tokio::join!(exit, read_complaint(output));
        if status != ExitStatus::SUCCESS {
            // As in Hadoop, so that a mistake in a script does not take down every node that has it.
            warn!(script = script.name, %status, "The health script failed, which does not count against the node");
            return Ok(None);
        }
        complaint
    }

    pub(crate) fn judge(&self) {
        let mut verdict = self.verdict.lock();
        let complaints = self.complaints.lock();
        let healthy = complaints.is_empty() && self.disks.are_healthy();
        let parts = complaints.values().cloned().chain(Some(self.disks.report()).filter(|report| !report.is_empty()));
        let report = parts.collect::<Vec<_>>().join(";");
        if (healthy, &report) != (verdict.healthy, &verdict.report) {
            match healthy {
                true if report.is_empty() => info!("The node is healthy"),
                true => warn!(report, "The node goes on without some of its folders"),
                false => warn!(report, "The node is unhealthy, and gets no containers"),
            }
            self.heartbeat.notify_one();
        }
        *verdict = Verdict { healthy, report, checked: now() };
    }
}

/// The output, if it has an `ERROR` line. Where it is too long, it is kept from the first such line on.
async fn read_complaint(output: impl AsyncReadExt + Unpin) -> io::Result<Option<String>> {
    let mut output = BufReader::new(output);
    let (mut kept, mut piece) = (Vec::new(), Vec::new());
    let (mut at_line_start, mut complained) = (true, false);
    while (&mut output).take(1024).read_until(b'\n', &mut piece).await? > 0 {
        if at_line_start && !complained && piece.starts_with(b"ERROR") {
            complained = true;
            if kept.len() + piece.len() > MAX_SCRIPT_REPORT_BYTES {
                kept.clear();
            }
        }
        at_line_start = piece.ends_with(b"\n");
        kept.append(&mut piece);
        kept.truncate(MAX_SCRIPT_REPORT_BYTES);
    }
    Ok(complained.then(|| String::from_utf8_lossy(&kept).trim_end().to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_a_line_that_starts_with_error_is_a_complaint() {
        let read = async |output: String| read_complaint(output.as_bytes()).await.unwrap();
        assert_eq!(read("no ERROR\nerror\n".into()).await, None);
        assert_eq!(read("x".repeat(1024) + "ERROR").await, None);
        assert_eq!(read("ok\nERROR fan\r\n".into()).await.unwrap(), "ok\nERROR fan");
        assert_eq!(read("ok\n".repeat(100_000) + "ERROR late").await.unwrap(), "ERROR late");
        assert_eq!(read("ERROR".repeat(100_000)).await.unwrap().len(), MAX_SCRIPT_REPORT_BYTES);
    }
}
