//! The `heddle` command: its command line, and the wiring of the other crates.

mod bench;
mod check;
mod daemons;
mod demo;
mod environment;
mod explain;
mod local;
mod remote;
mod run;
mod signals;
mod up;

use std::env;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::remote::Remote;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Apache Hadoop YARN's ResourceManager and NodeManager in one binary
#[derive(Parser)]
#[command(
    name = "heddle",
    version,
    after_help = "HEDDLE_LOG sets how much is logged: off, error, warn, info, debug or trace."
)]
enum Command {
    /// Run a command in containers, and stream its output
    ///
    /// With no configuration folder, it runs on a temporary cluster on this machine.
    Run {
        #[command(flatten)]
        conf: Conf,
        #[command(flatten)]
        args: heddle_run::Args,
    },
    /// Start a cluster on this machine, with no configuration
    ///
    /// Given a command, it runs that with HADOOP_CONF_DIR set, shuts down, and exits with the command's code.
    Up(up::Args),
    /// Book capacity ahead of time, in words; list, change or cancel bookings; draw the plan
    Reserve(Remote<heddle_cli::Reserve>),
    /// List applications, show one, move it, or change its priority
    Apps(Remote<heddle_cli::Apps>),
    /// Show what each queue is promised, uses and waits for
    Queues(Remote<heddle_cli::Queues>),
    /// List the nodes, and how full and how healthy they are
    Nodes(Remote<heddle_cli::Nodes>),
    /// List the clusters behind a router, and how busy they are
    Members(Remote<heddle_cli::Members>),
    /// Print or follow the logs of an application or a container
    Logs(Remote<heddle_cli::Logs>),
    /// Kill applications
    Kill(Remote<heddle_cli::Kill>),
    /// Watch the cluster, its busy queues and its largest applications
    Top(Remote<heddle_cli::Top>),
    /// Refresh the configuration; drain, resize and label nodes
    Admin(Remote<heddle_cli::Admin>),
    /// Say what holds an application back, and which setting would free it
    Explain {
        #[command(flatten)]
        conf: Conf,
        #[command(flatten)]
        args: explain::Args,
    },
    /// List what the ResourceManager's state store holds; show one application in it, or remove one
    ///
    /// It opens the store itself, so it needs no ResourceManager, and the rights that one has.
    State {
        #[command(flatten)]
        conf: Conf,
        #[command(flatten)]
        args: heddle_cli::State,
    },
    /// Report every mistake in a configuration, and show what its queues can get
    ///
    /// It opens no connection. It exits with 1 if the ResourceManager would refuse the files.
    Check {
        #[command(flatten)]
        conf: Conf,
        #[command(flatten)]
        args: check::Args,
    },
    /// Replay a workload on a simulated clock, to see what a configuration or a change to it would do
    ///
    /// It only reads files, and writes one report. It exits with 3 if some apps could never finish.
    Simulate {
        #[command(flatten)]
        conf: Conf,
        #[command(flatten)]
        args: heddle_replay::Args,
    },
    /// Put a load of fake nodes and applications on a ResourceManager, and measure it
    ///
    /// It starts a ResourceManager of its own unless --rm or --conf names one, and it never reads HADOOP_CONF_DIR.
    /// Name only one that does no real work: the fake nodes run nothing that they are given.
    Bench(bench::Args),
    /// Run a ResourceManager
    Rm(Conf),
    /// Run a NodeManager
    Nm(Conf),
    /// Run a router, which puts several ResourceManagers behind one address
    Router(Conf),
    /// Do one piece of work for the NodeManager that started this process
    #[command(hide = true)]
    Errand { name: String },
    /// Print the script with which a shell completes these commands
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
struct Conf {
    /// The folder that holds yarn-site.xml [default: $HADOOP_CONF_DIR, or else $YARN_CONF_DIR]
    #[arg(long, value_name = "DIR", global = true)]
    conf: Option<PathBuf>,
}

impl Conf {
    fn folder(self) -> Option<PathBuf> {
        let named = |variable: &str| env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.conf.or_else(|| named("HADOOP_CONF_DIR")).or_else(|| named("YARN_CONF_DIR"))
    }

    fn required(self) -> Result<PathBuf> {
        self.folder().context("name a configuration folder with --conf or HADOOP_CONF_DIR; `heddle up` needs none")
    }
}

fn main() -> ExitCode {
    match execute(Command::parse()) {
        Ok(code) => code.into(),
        Err(error) => {
            error.to_string().lines().for_each(say);
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command) -> Result<u8> {
    start_logging(matches!(command, Command::Rm(_) | Command::Nm(_) | Command::Router(_)))?;
    let pages = matches!(command, Command::Nm(_)).then(environment::without_huge_pages);
    let java = matches!(command, Command::Nm(_) | Command::Up(_) | Command::Run { .. }).then(environment::java_home);
    environment::ensure([pages, java].into_iter().flatten().flatten());
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Run { conf, args } => run::run(conf.folder(), args).await,
            Command::Up(args) => up::run(args).await,
            Command::Reserve(command) => command.run().await,
            Command::Apps(command) => command.run().await,
            Command::Queues(command) => command.run().await,
            Command::Nodes(command) => command.run().await,
            Command::Members(command) => command.run().await,
            Command::Logs(command) => command.run().await,
            Command::Kill(command) => command.run().await,
            Command::Top(command) => command.run().await,
            Command::Admin(command) => command.run().await,
            Command::Completions { shell } => print_completions(shell).map(|()| 0),
            Command::Explain { conf, args } => explain::run(&conf.required()?, args).await,
            Command::State { conf, args } => remote::state(&conf.required()?, args).await,
            Command::Check { conf, args } => check::run(conf.folder().as_deref(), &args),
            Command::Simulate { conf, args } => heddle_replay::run(&conf.required()?, &args),
            Command::Bench(args) => bench::run(args).await,
            Command::Rm(conf) => daemons::rm(conf.required()?).await.map(|()| 0),
            Command::Router(conf) => daemons::router(conf.required()?).await.map(|()| 0),
            Command::Errand { name } => Ok(heddle_nm::run_errand(name).await.map(|()| 0)?),
            Command::Nm(conf) => daemons::nm(conf.required()?).await,
        }
    });
    // All that matters has been awaited. A thread stuck on a full pipe or a name lookup must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    // Writing straight to a closed pipe would panic.
    let mut script = Vec::new();
    // Hidden commands would be offered too.
    let all = Command::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    let mut command = clap::Command::new("heddle").version(env!("CARGO_PKG_VERSION")).subcommands(shown);
    clap_complete::generate(shell, &mut command, "heddle", &mut script);
    heddle_cli::print(&String::from_utf8_lossy(&script))
}

fn start_logging(is_daemon: bool) -> Result<()> {
    let usual = if is_daemon { LevelFilter::INFO } else { LevelFilter::WARN };
    let level = match env::var("HEDDLE_LOG").ok().filter(|level| !level.is_empty()) {
        Some(level) => level
            .parse()
            .with_context(|| format!("HEDDLE_LOG: {level:?} is not one of off, error, warn, info, debug and trace"))?,
        None => usual,
    };
    let colour = io::stderr().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let logger =
        tracing_subscriber::fmt().with_writer(io::stderr).with_max_level(LevelFilter::TRACE).with_target(false);
    // Its report of a failed write would go to the same place, and panic.
    let logger = logger.with_ansi(colour).log_internal_errors(false).finish();
    // It narrates every try to connect, and the store reports what comes of them.
    let of_zookeeper = if level > LevelFilter::INFO { level } else { LevelFilter::OFF };
    let targets = Targets::new().with_default(level).with_target("zookeeper_client", of_zookeeper);
    let of_audit = if level == LevelFilter::OFF { level } else { level.max(usual) };
    logger.with(targets.with_target(heddle_auth::audit::TARGET, of_audit)).init();
    Ok(())
}

/// Unlike `eprintln!`, this survives a closed pipe, so the clean-up that follows still runs.
fn say(line: &str) {
    let _ = writeln!(io::stderr(), "heddle: {line}");
}
