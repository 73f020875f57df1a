//! Asks the operator's script which rack a host is in.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use heddle_model::DEFAULT_RACK;
use heddle_sched::Name;
use tokio::io::AsyncReadExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tracing::warn;

const RUNS_AT_ONCE: usize = 8;
const RUN_PATIENCE: Duration = Duration::from_secs(10);
/// With a run, this is still less than a NodeManager waits for its reply.
const TURN_PATIENCE: Duration = Duration::from_secs(30);
const LONGEST_OUTPUT: u64 = 1024;

pub(crate) struct RackScript(Semaphore);

impl RackScript {
    pub(crate) fn new() -> RackScript {
        RackScript(Semaphore::new(RUNS_AT_ONCE))
    }

    /// `None` if too many others are waiting. As in Hadoop, a script that fails puts the host in the default rack.
    pub(crate) async fn rack_of(&self, script: &Path, host: &str) -> Option<Name> {
        let _slot = timeout(TURN_PATIENCE, self.0.acquire()).await.ok()?;
        let rack = timeout(RUN_PATIENCE, run(script, host)).await.unwrap_or_else(|late| Err(late.into()));
        Some(rack.unwrap_or_else(|error| {
            warn!(host, %error, "{} gave no rack, so the host is in {DEFAULT_RACK}", script.display());
            DEFAULT_RACK.into()
        }))
    }
}

async fn run(script: &Path, host: &str) -> io::Result<Name> {
    // A node chooses its own name, and scripts are careless with their arguments.
    if host.starts_with('-') || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_:".contains(&byte)) {
        return Err(io::Error::other("that is not the name of a host"));
    }
    let mut child =
        Command::new(script).arg(host).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let mut output = String::new();
    child.stdout.take().expect("it is piped").take(LONGEST_OUTPUT).read_to_string(&mut output).await?;
    let status = child.wait().await?;
    match output.split_whitespace().collect::<Vec<_>>()[..] {
        _ if !status.success() => Err(io::Error::other(status.to_string())),
        [rack] if output.len() < LONGEST_OUTPUT as usize => Ok(format!("/{}", rack.trim_matches('/')).into()),
        _ => Err(io::Error::other(format!("it printed {output:?}, and not one rack"))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_one_word_from_a_script_that_succeeds_is_a_rack() {
        let cases = [
            ("echo", "10.0.0.7", "/10.0.0.7"),
            ("echo", "a;b", DEFAULT_RACK),
            ("echo", "--version", DEFAULT_RACK),
            ("true", "a", DEFAULT_RACK),
            ("false", "a", DEFAULT_RACK),
            ("yes", "a", DEFAULT_RACK),
            ("/no/such/script", "a", DEFAULT_RACK),
        ];
        for (script, host, rack) in cases {
            assert_eq!(
                RackScript::new().rack_of(Path::new(script), host).await.as_deref(),
                Some(rack),
                "{script} {host}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_script_that_hangs_is_given_up() {
        assert_eq!(RackScript::new().rack_of(Path::new("sleep"), "600").await.as_deref(), Some(DEFAULT_RACK));
    }
}
