//! Says why a container ended. The phrases that tools look for are Hadoop's.

use std::fmt::Write;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use heddle_model::{ContainerId, ExitStatus};

use super::Outcome;
use super::workspace::{LISTING, SCRIPT};
use crate::executor::Executor;
use crate::layout;
use crate::logs::open_log;
use crate::node::Node;
use crate::process::LOST;

const MAX_QUOTED_LOGS: usize = 3;
/// A container may write any number of logs.
const MAX_LISTED_LOGS: usize = 1000;
/// Room for the line before each tail.
const HEADING_BYTES: usize = 300;

pub(super) fn killed(reason: Outcome, exit: Option<ExitStatus>) -> Outcome {
    // A leader that has not been seen to exit has been sent SIGKILL.
    let code = exit.map_or(137, |status| status.0);
    Outcome::new(reason.status, format!("{}\nContainer killed on request. Exit code is {code}", reason.diagnostics))
}

/// Blocks.
pub(super) fn failed(id: ContainerId, status: ExitStatus, log_roots: &[PathBuf], node: &Node) -> Outcome {
    let settings = &node.settings.launch;
    let mut text = format!("Container exited with a non-zero exit code {status}.");
    if let Some(meaning) = meaning(status) {
        text = format!("{text} {meaning}");
    }
    let _ = write!(text, "\nException from container-launch.\nContainer id: {id}\nExit code: {status}");

    let logs = telling_logs(&node.executor, id, log_roots);
    if logs.is_empty() {
        text += "\nNone of its logs has any output.";
    }
    let share = settings.max_diagnostics_bytes.saturating_sub(text.len()) / logs.len().max(1);
    let room = settings.log_tail_bytes.min(share.saturating_sub(HEADING_BYTES));
    for (name, file) in logs {
        let _ = write!(text, "\nLast {room} bytes of {name} :\n{}", tail(&file, room).trim_end());
    }
    Outcome::new(status, text)
}

/// Keeps the start, where the reason is.
pub(super) fn cut(text: &mut String, max_bytes: usize) {
    text.truncate(text.floor_char_boundary(max_bytes));
    text.shrink_to_fit();
}

fn meaning(status: ExitStatus) -> Option<String> {
    let signal = |name: &str, cause: &str| format!("Killed by external signal: {status} means {name}, {cause}.");
    Some(match status.0 {
        126 => "126 means that the command cannot be run: it is not executable, or its arguments are too long.".into(),
        127 => "127 means that the command was not found: check its path, PATH and JAVA_HOME.".into(),
        134 => "134 means SIGABRT: the program aborted itself, as a JVM does when it crashes.".into(),
        137 => signal("SIGKILL", "often from the kernel when the machine is out of memory"),
        139 => "139 means SIGSEGV: the program crashed in native code.".into(),
        143 => signal("SIGTERM", "which something sent to ask the process to end"),
        code if code == LOST.0 => {
            "154 is also given where the code is lost, as it is when the machine restarts.".into()
        }
        _ => return None,
    })
}

/// The logs with output, the likeliest to hold the reason first.
fn telling_logs(executor: &Executor, id: ContainerId, roots: &[PathBuf]) -> Vec<(String, File)> {
    let mut candidates = Vec::new();
    for root in roots {
        let entries = fs::read_dir(root.join(layout::container_log_dir(id))).into_iter().flatten().flatten();
        for entry in entries.take(MAX_LISTED_LOGS) {
            let name = entry.file_name();
            if name != SCRIPT && name != LISTING && entry.metadata().is_ok_and(|metadata| metadata.len() > 0) {
                candidates.push((rank(&name.to_string_lossy().to_lowercase()), name, root));
            }
        }
    }
    candidates.sort();
    let opened = candidates.into_iter().filter_map(|(_, name, root)| {
        Some((name.to_string_lossy().into_owned(), open_log(executor, root, id, &name).ok()??))
    });
    opened.take(MAX_QUOTED_LOGS).collect()
}

fn rank(name: &str) -> usize {
    let hints = ["prelaunch.err", "stderr", ".err", "stdout", "syslog", ".out"];
    hints.iter().position(|hint| name.contains(hint)).unwrap_or(hints.len())
}

fn tail(file: &File, max_bytes: usize) -> String {
    let length = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = vec![0; max_bytes];
    let count = file.read_at(&mut bytes, length.saturating_sub(max_bytes as u64)).unwrap_or(0);
    // Each bad byte grows to three.
    let text = String::from_utf8_lossy(&bytes[..count]);
    text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..].to_owned()
}
