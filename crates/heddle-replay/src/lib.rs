//! `heddle simulate`: replays a workload through the real core, on a simulated clock. It opens files and nothing else.
//!
//! `workload` reads any of four formats into one list of apps, `setup` turns a configuration folder into a policy and a
//! cluster, `replay` plays the clients, AMs and nodes, and `report` lays out what was tallied.

mod args;
mod replay;
mod report;
mod setup;
mod words;
mod workload;

use std::fs;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub use args::Args;
pub use report::Report;

use crate::replay::Replay;
use crate::setup::Setup;
use crate::workload::Workload;

/// The exit code when there is a report, but some apps could never finish.
const UNFINISHED: u8 = 3;

/// Prints the summary, writes the HTML report, and returns the exit code.
pub fn run(folder: &Path, args: &Args) -> Result<u8> {
    let target = &args.report;
    let is_workload = |target| fs::canonicalize(&args.workload).is_ok_and(|workload| workload == target);
    ensure!(!fs::canonicalize(target).is_ok_and(is_workload), "--report names the workload; choose another file");
    let report = simulate(folder, args)?;
    let written = fs::write(target, report.html());
    let last = written.as_ref().map_or(String::new(), |()| format!("\nWrote {}.\n", words::path(target)));
    match write!(io::stdout(), "{}{last}", report.text()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => return Err(error.into()),
        _ => written.map_err(|error| anyhow!("{}: cannot be written: {error}", words::path(target)))?,
    }
    Ok(if report.is_complete() { 0 } else { UNFINISHED })
}

/// Shows its progress if standard error is a terminal.
pub fn simulate(folder: &Path, args: &Args) -> Result<Report> {
    let workload = Workload::read(&args.workload, &args.shapes)?;
    let mut setups = vec![Setup::read(folder, &workload, &args.cluster, args.cluster.nodes)?];
    if args.against.is_some() || args.against_nodes.is_some() {
        let nodes = args.against_nodes.unwrap_or(setups[0].nodes);
        setups.push(Setup::read(args.against.as_deref().unwrap_or(folder), &workload, &args.cluster, Some(nodes))?);
    }
    let style = ProgressStyle::with_template("Replaying {wide_bar} {percent}% {msg}, {eta} left")?;
    let bar = ProgressBar::new(workload.steps() * setups.len() as u64).with_style(style);
    let bar = bar.with_finish(ProgressFinish::AndClear);
    let sides = setups.into_iter().map(|setup| {
        let before = bar.position();
        let outcome = Replay::new(&workload, &setup, &args.queues).run(|steps, clock| {
            bar.set_message(format!("at {}", words::span(clock)));
            bar.set_position(before + steps);
        });
        (setup, outcome)
    });
    Ok(Report::new(&args.workload, &workload, sides.collect()))
}
