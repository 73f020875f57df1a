//! A folder to simulate in, and a report's figures by name.

use std::fs;
use std::path::PathBuf;

use clap::Parser;
use heddle_replay::{Args, Report, simulate};
use tempfile::TempDir;

/// One node with room for ten containers of 1 GiB, which is the size of every container that has no other.
pub(crate) const SMALL: &str = "--nodes 1 --node-memory 10240 --am-memory 1024 --task-memory 1024";
pub(crate) const FAIR: &str =
    "yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

pub(crate) struct Rig(TempDir);

impl Rig {
    /// The keys are those of `--conf`.
    pub(crate) fn new(keys: &str) -> Rig {
        let rig = Rig(tempfile::tempdir().unwrap());
        rig.configure("conf", keys);
        rig
    }

    /// `cs.` stands for the usual prefix.
    pub(crate) fn configure(&self, folder: &str, keys: &str) -> String {
        let property = |word: &str| {
            let (key, value) = word.split_once('=').unwrap();
            let key = key.strip_prefix("cs.").map_or(key.to_owned(), |rest| format!("yarn.scheduler.capacity.{rest}"));
            format!("<property><name>{key}</name><value>{value}</value></property>")
        };
        let properties: String = keys.split_whitespace().map(property).collect();
        fs::create_dir(self.path(folder)).unwrap();
        fs::write(self.path(folder).join("yarn-site.xml"), format!("<configuration>{properties}</configuration>"))
            .unwrap();
        self.path(folder).display().to_string()
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn report(&self, workload: impl AsRef<[u8]>, flags: &str) -> Report {
        fs::write(self.path("workload"), workload).unwrap();
        self.simulate(flags).unwrap()
    }

    pub(crate) fn text(&self, workload: impl AsRef<[u8]>, flags: &str) -> Text {
        Text(self.report(workload, flags).text())
    }

    /// What follows the file's name.
    pub(crate) fn error(&self, workload: impl AsRef<[u8]>) -> String {
        fs::write(self.path("workload"), workload).unwrap();
        let error = self.simulate(SMALL).map(|report| report.text()).unwrap_err().to_string();
        error.strip_prefix(self.path("workload").to_str().unwrap()).unwrap().to_owned()
    }

    pub(crate) fn simulate(&self, flags: &str) -> anyhow::Result<Report> {
        let workload = self.path("workload");
        let words = ["simulate", workload.to_str().unwrap()].into_iter().chain(flags.split_whitespace());
        simulate(&self.path("conf"), &Command::try_parse_from(words)?.args)
    }
}

pub(crate) struct Text(pub(crate) String);

impl Text {
    /// With two replays, as in `1m | 5s`.
    #[track_caller]
    pub(crate) fn cell(&self, table: &str, queue: &str, column: &str) -> String {
        let section = self.0.split("\n\n").find(|section| section.starts_with(table)).expect("no such table");
        let headings = section.lines().nth(1).unwrap();
        let start = headings.find(column).expect("no such column");
        let after = &headings[start + column.len()..];
        let width =
            Some(after.trim_start()).filter(|rest| !rest.is_empty()).map(|rest| headings.len() - rest.len() - start);
        let row = section.lines().find(|line| line.starts_with(&format!("{queue} ")));
        let row = row.unwrap_or_else(|| panic!("{queue} is not in:\n{}", self.0));
        let cell: String = row.chars().skip(start).take(width.unwrap_or(usize::MAX)).collect();
        cell.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub(crate) fn has(&self, words: &str) -> &Text {
        assert!(self.0.contains(words), "{words:?} is not in:\n{}", self.0);
        self
    }
}
