//! `heddle up`: a local cluster, for the length of one command or until it is stopped.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use anyhow::Result;
use rustix::process::{Pid, kill_process};
use tokio::process::Command;

use crate::local::{Layout, LocalCluster};
use crate::signals::{Stops, exit_code};
use crate::{demo, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many NodeManagers to start
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=64))]
    nodes: u16,

    /// Add sample queues and tenants, which show borrowing, preemption, a reservation and an explained wait
    #[arg(long, conflicts_with = "nodes")]
    demo: bool,

    /// A program to run against the cluster, and its arguments
    #[arg(trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub(crate) async fn run(args: Args) -> Result<u8> {
    let mut stops = Stops::watch()?;
    let cluster = LocalCluster::start(if args.demo { demo::LAYOUT } else { Layout::plain(args.nodes) }).await?;
    let attend = async {
        match (stops.arrived(), args.command.split_first()) {
            (Some(stop), _) => Ok(exit_code(stop.signal.as_raw())),
            (None, Some((program, arguments))) => run_command(program, arguments, &cluster, &mut stops).await,
            (None, None) => serve(&cluster, &mut stops).await,
        }
    };
    let outcome = tokio::select! {
        biased;
        outcome = attend => outcome.map_err(Into::into),
        Err(error) = demo::play(&cluster), if args.demo => Err(error),
    };
    cluster.shut_down().await;
    outcome
}

async fn serve(cluster: &LocalCluster, stops: &mut Stops) -> io::Result<u8> {
    announce_console(cluster);
    say("the cluster is up until you press Ctrl-C; in another shell, point clients at it with this line");
    writeln!(io::stdout(), "{}", export_line(cluster.conf()))?;
    stops.next().await;
    Ok(0)
}

/// The command shares this process's group and terminal, so that it can be interactive.
async fn run_command(
    program: &OsString,
    arguments: &[OsString],
    cluster: &LocalCluster,
    stops: &mut Stops,
) -> io::Result<u8> {
    let conf = cluster.conf();
    let _ = writeln!(io::stderr(), "{}", export_line(conf));
    announce_console(cluster);
    let mut command = Command::new(program);
    // Spark reads both folders, so one left over from another cluster would mix its keys with these.
    command.args(arguments).env("HADOOP_CONF_DIR", conf).env_remove("YARN_CONF_DIR").kill_on_drop(true);
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            say(&format!("cannot run {program:?}: {error}"));
            return Ok(if error.kind() == ErrorKind::NotFound { 127 } else { 126 });
        }
    };
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.signal().map_or_else(|| status.code().unwrap_or(1) as u8, exit_code));
            }
            stop = stops.next() => {
                if !stop.typed && let Some(pid) = child.id().and_then(|id| Pid::from_raw(id as i32)) {
                    let _ = kill_process(pid, stop.signal);
                }
            }
        }
    }
}

fn announce_console(cluster: &LocalCluster) {
    say(&format!("the console is at {}", cluster.console_url()));
}

fn export_line(conf: &Path) -> String {
    format!("export HADOOP_CONF_DIR={}", conf.display())
}
