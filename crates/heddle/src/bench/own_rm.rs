//! `heddle rm` as a child process, so that the CPU and memory that are measured are its alone.

use std::env;
use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail, ensure};
use heddle_sim::{Load, Target, write_conf};
use tempfile::TempDir;
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::time::sleep;

pub(super) struct OwnRm {
    child: Child,
    target: Target,
    conf: TempDir,
}

const START_PATIENCE: Duration = Duration::from_secs(60);
const START_POLL: Duration = Duration::from_millis(10);

impl OwnRm {
    pub(super) fn spawn(load: &Load) -> Result<OwnRm> {
        let unwritable = |error| anyhow!("TMPDIR: cannot write to {}: {error}", env::temp_dir().display());
        let conf = TempDir::with_prefix("heddle-bench-").map_err(unwritable)?;
        let target = write_conf(load, conf.path()).map_err(unwritable)?;
        let child = start(conf.path())?;
        Ok(OwnRm { target: Target { pid: child.id(), ..target }, child, conf })
    }

    pub(super) async fn listening(&mut self) -> Result<Target> {
        let began = Instant::now();
        for address in [&self.target.client, &self.target.scheduler, &self.target.tracker].into_iter().flatten() {
            while TcpStream::connect(address).await.is_err() {
                if let Some(status) = self.child.try_wait()? {
                    bail!("the ResourceManager did not start ({status})");
                }
                ensure!(began.elapsed() < START_PATIENCE, "the ResourceManager did not open {address}");
                sleep(START_POLL).await;
            }
        }
        Ok(self.target.clone())
    }

    /// Kills it, and starts another after `outage`. Returns when that was, once it listens.
    pub(super) async fn restart(&mut self, outage: Duration) -> Result<Instant> {
        self.child.kill().await?;
        sleep(outage).await;
        let started = Instant::now();
        self.child = start(self.conf.path())?;
        self.listening().await?;
        Ok(started)
    }

    /// Its folder goes with it, so it gets no notice.
    pub(super) async fn end(mut self) {
        // This fails only if it has ended already.
        let _ = self.child.kill().await;
    }
}

fn start(conf: &Path) -> Result<Child> {
    let mut command = Command::new(env::current_exe()?);
    command.arg("rm").arg("--conf").arg(conf).stdin(Stdio::null()).stdout(Stdio::null());
    // Its log shares the terminal with the progress bar, and at any other level has a line for each submission.
    if env::var_os("HEDDLE_LOG").is_none_or(|level| level.is_empty()) {
        command.env("HEDDLE_LOG", "off");
    }
    command.kill_on_drop(true).spawn().map_err(|error| anyhow!("cannot start a ResourceManager: {error}"))
}
