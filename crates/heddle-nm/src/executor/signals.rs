//! Signals for processes that the node may not signal itself.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;

use rustix::process::{Signal, getuid};
use tracing::warn;

use super::{Account, Executor};

/// Far below what a command line holds.
const IDS_AT_ONCE: usize = 1000;

impl Executor {
    /// Sends it to those of `ids` that are other users', each as its own user. A negative id is a leader's group.
    pub(crate) fn signal_others(&self, ids: &[i32], signal: Signal) {
        let Some(helper) = &self.helper else { return };
        let mut by_user = BTreeMap::<u32, Vec<String>>::new();
        for (uid, id) in ids.iter().filter_map(|id| Some((real_uid(id.unsigned_abs())?, id))) {
            by_user.entry(uid).or_default().push(id.to_string());
        }
        by_user.remove(&getuid().as_raw());
        let number = signal.as_raw().to_string();
        for (&uid, ids) in by_user.iter().flat_map(|(uid, ids)| ids.chunks(IDS_AT_ONCE).map(move |ids| (uid, ids))) {
            let send = |account: Account| {
                let words = ["signal", &account.name, &number].into_iter().chain(ids.iter().map(String::as_str));
                helper.ask(&Vec::from_iter(words), Stdio::null())
            };
            if let Err(error) = self.account_with_uid(uid).and_then(send) {
                warn!(%error, "Cannot signal the processes {}", ids.join(" "));
            }
        }
    }
}

/// A setuid program keeps its caller's, and so can be signalled by that user.
fn real_uid(pid: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{pid}/status")).ok()?;
    let status = String::from_utf8_lossy(&status);
    status.lines().find_map(|line| line.strip_prefix("Uid:"))?.split_whitespace().next()?.parse().ok()
}
