//! The variables that this program needs for itself. Starting over with them is the one safe way for a process to
//! change its own environment.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use heddle_conf::{ElectionSettings, StoreKind, StoreSettings};
use rustix::thread::{disable_transparent_huge_pages, transparent_huge_pages_are_disabled};

type Variable = (&'static str, OsString);

/// The allocator reads this before `main`.
const HUGE_PAGES: &str = "MIMALLOC_ALLOW_THP";
/// An operator's own setting is unlikely to be spelt so.
const OURS: &str = "Off";

/// Returns only if all are set already, or cannot be.
pub(crate) fn ensure(wanted: impl IntoIterator<Item = Variable>) {
    let missing = Vec::from_iter(wanted.into_iter().filter(|(name, value)| env::var_os(name).as_ref() != Some(value)));
    if let Some(program) = env::current_exe().ok().filter(|_| !missing.is_empty()) {
        let error = Command::new(program).args(env::args_os().skip(1)).envs(missing.clone()).exec();
        tracing::warn!("Cannot start over with {} set: {error}", missing[0].0);
    }
}

/// The allocator asks for huge pages. They speed an RM up, but would be a third of an idle NM's memory.
pub(crate) fn without_huge_pages() -> Option<Variable> {
    match env::var_os(HUGE_PAGES) {
        // The allocator has also forbidden them to this process, and containers would inherit that.
        Some(value) if value == OURS => _ = disable_transparent_huge_pages(false),
        None if transparent_huge_pages_are_disabled() == Ok(false) => return Some((HUGE_PAGES, OURS.into())),
        _ => {}
    }
    None
}

/// Spark and Flink launch `$JAVA_HOME/bin/java`, and many machines leave that variable unset.
pub(crate) fn java_home() -> Option<Variable> {
    let path = env::var_os("PATH").filter(|_| env::var_os("JAVA_HOME").is_none_or(|home| home.is_empty()))?;
    let java = env::split_paths(&path).find_map(|folder| folder.join("java").canonicalize().ok())?;
    java.ancestors().nth(2).filter(|_| java.ends_with("bin/java")).map(|home| ("JAVA_HOME", home.into()))
}

/// ZooKeeper's client takes no keytab, and uses the process's default tickets.
pub(crate) fn for_zookeeper(store: Option<&StoreSettings>, election: Option<&ElectionSettings>) -> Vec<Variable> {
    let of_store = store.and_then(|store| match &store.kind {
        StoreKind::ZooKeeper(store) => Some(&store.zookeeper),
        StoreKind::Embedded { .. } => None,
    });
    let kerberos = of_store.or(election.map(|election| &election.zookeeper)).and_then(|it| it.kerberos.as_ref());
    let both = kerberos
        .map(|own| [("KRB5_CLIENT_KTNAME", own.keytab.clone().into()), ("KRB5CCNAME", "MEMORY:zookeeper".into())]);
    both.into_iter().flatten().collect()
}
