//! Finds Java for containers. Spark and Flink launch `$JAVA_HOME/bin/java`, and many machines leave that variable unset.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

/// Where `JAVA_HOME` is unset and `java` is on the `PATH`, starts this program over with the variable set. That is the
/// one safe way for a process to change its own environment.
pub(crate) fn supply_home() {
    if env::var_os("JAVA_HOME").is_none_or(|home| home.is_empty())
        && let Some(home) = home_on_path()
        && let Ok(program) = env::current_exe()
    {
        let error = Command::new(program).args(env::args_os().skip(1)).env("JAVA_HOME", home).exec();
        tracing::warn!("Containers get no JAVA_HOME unless you set it: {error}");
    }
}

fn home_on_path() -> Option<PathBuf> {
    let java = env::split_paths(&env::var_os("PATH")?).find_map(|folder| folder.join("java").canonicalize().ok())?;
    java.ancestors().nth(2).filter(|_| java.ends_with("bin/java")).map(PathBuf::from)
}
