//! Acting as a container's user. Everything here blocks.
//!
//! The setuid helper, `heddle-exec`, hands over a user's top folders, sends signals, and starts programs. Whatever else
//! touches a user's files is an `errand`: this program again, as that user. The node itself only reads below those
//! folders, through their group. With the default executor there is no helper, and the node does it all itself.

mod checks;
mod errand;
mod folders;
mod line;
mod signals;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;

use parking_lot::Mutex;
use regex::Regex;

pub(crate) use errand::{Errand, Runner, serve};
pub(crate) use folders::{Remove, Rename, is_owners};
pub(crate) use line::Line;

use crate::layout;

/// Clones share what they know.
#[derive(Clone, Default)]
pub(crate) struct Executor {
    /// This program, as it was named at the start. `None` where the system does not say.
    program: Option<Arc<Path>>,
    helper: Option<Arc<Helper>>,
}

/// A Unix user other than the node's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Account {
    name: String,
    pub(crate) uid: u32,
}

struct Helper {
    path: PathBuf,
    local_user: Option<String>,
    user_pattern: Option<Regex>,
    conf_folder: PathBuf,
    local_roots: Vec<PathBuf>,
    log_roots: Vec<PathBuf>,
    /// Those that have had a folder here, by their ids.
    accounts: Mutex<BTreeMap<u32, Account>>,
}

impl Executor {
    /// Does not block.
    pub(crate) fn changes_user(&self) -> bool {
        self.helper.is_some()
    }

    /// As whom the containers of an app's `user` run. `None` is the node's own user.
    pub(crate) fn account(&self, user: &str) -> io::Result<Option<Account>> {
        let Some(helper) = &self.helper else { return Ok(None) };
        if let Some(pattern) = helper.user_pattern.as_ref().filter(|pattern| !pattern.is_match(user)) {
            let key = "yarn.nodemanager.linux-container-executor.nonsecure-mode.user-pattern";
            return Err(io::Error::other(format!("Invalid user name '{user}', it must match '{pattern}' ({key})")));
        }
        let name = helper.local_user.as_deref().unwrap_or(user);
        let found = uzers::get_user_by_name(name);
        let uid = found.ok_or_else(|| io::Error::other(format!("this machine has no user {name}")))?.uid();
        Ok(Some(Account { name: name.to_owned(), uid }))
    }

    /// Those that have had a folder here.
    pub(crate) fn known_account(&self, uid: u32) -> Option<Account> {
        self.helper.as_ref()?.accounts.lock().get(&uid).cloned()
    }

    fn account_with_uid(&self, uid: u32) -> io::Result<Account> {
        self.known_account(uid).map_or_else(|| Account::with_uid(uid), Ok)
    }

    /// Whether a work folder lies among the account's own. Any process can claim any folder as its mark.
    pub(crate) fn is_place_of(&self, account: &Account, work_dir: &Path) -> bool {
        let Some(helper) = &self.helper else { return false };
        let user_caches = layout::below_each(&helper.local_roots, layout::USER_CACHE);
        let mut users = user_caches.iter().filter_map(|cache| work_dir.strip_prefix(cache).ok()?.iter().next());
        users.any(|user| helper.local_user.as_ref().map_or(user, OsStr::new) == OsStr::new(&account.name))
    }

    pub(crate) fn conf_folder(&self) -> Option<&Path> {
        self.helper.as_ref().map(|helper| helper.conf_folder.as_path())
    }

    /// The words that go before a program's path, for it to run as `account` with just these variables.
    pub(crate) fn run_as(&self, account: &Account, variables: &[(&str, OsString)]) -> Vec<OsString> {
        let start = self.helper.iter().flat_map(|helper| [(&helper.path).into(), "run".into(), (&account.name).into()]);
        start.chain(variables.iter().map(|(name, value)| [OsStr::new(name), value].join(OsStr::new("=")))).collect()
    }
}

impl Account {
    fn with_uid(uid: u32) -> io::Result<Account> {
        let name = uzers::get_user_by_uid(uid).and_then(|user| user.name().to_str().map(str::to_owned));
        Ok(Account { name: name.ok_or_else(|| io::Error::other(format!("no user has the id {uid}")))?, uid })
    }
}

impl Helper {
    /// For the requests that end by themselves. Gives what the helper prints.
    fn ask(&self, words: &[&str], input: Stdio) -> io::Result<String> {
        // A Ctrl-C for the node must not end the kills that it leads to.
        let output = Command::new(&self.path).args(words).env_clear().process_group(0).stdin(input).output();
        let cannot = |error: io::Error| io::Error::other(format!("cannot run {}: {error}", self.path.display()));
        let output = output.map_err(cannot)?;
        match String::from_utf8_lossy(&output.stderr).trim() {
            _ if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            "" => Err(io::Error::other(format!("{} ended with {}", self.path.display(), output.status))),
            complaint => Err(io::Error::other(complaint)),
        }
    }
}
