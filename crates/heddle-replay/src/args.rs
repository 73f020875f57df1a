//! The command line.

use std::path::PathBuf;

use clap::value_parser;

pub(crate) const MAX_NODES: u32 = 100_000;

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The JSON from a ResourceManager's /ws/v1/cluster/apps, an SLS trace, a SWIM trace, or a CSV file
    pub(crate) workload: PathBuf,

    /// Replay it with this configuration folder too, and show the two side by side
    #[arg(long, value_name = "DIR")]
    pub(crate) against: Option<PathBuf>,

    /// Replay it on this many nodes too, and show the two side by side
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_NODES)))]
    pub(crate) against_nodes: Option<u32>,

    /// Where to write the HTML report
    #[arg(long, value_name = "FILE", default_value = "simulation.html")]
    pub(crate) report: PathBuf,

    #[command(flatten)]
    pub(crate) cluster: Cluster,
    #[command(flatten)]
    pub(crate) queues: Queues,
    #[command(flatten)]
    pub(crate) shapes: Shapes,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
pub(crate) struct Cluster {
    /// How many nodes it has [default: the trace's number, or enough to be 70% busy]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_NODES)))]
    pub(crate) nodes: Option<u32>,

    /// Each node's memory [default: as in yarn-site.xml, or 65536]
    #[arg(long, value_name = "MB", value_parser = value_parser!(u32).range(1..))]
    pub(crate) node_memory: Option<u32>,

    /// Each node's cores [default: as in yarn-site.xml, or 32]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    pub(crate) node_vcores: Option<u32>,

    /// Each node's GPUs [default: as in the files, or 8 if the workload uses any]
    #[arg(long, value_name = "N")]
    pub(crate) node_gpus: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Queues")]
pub(crate) struct Queues {
    /// Deal these queues out to the users whose apps name none
    #[arg(long = "queues", value_name = "A,B", value_delimiter = ',')]
    pub(crate) dealt: Vec<String>,

    /// Reject an app whose queue the files lack, instead of giving it one that they have
    #[arg(long)]
    pub(crate) reject_unknown_queues: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Where the workload does not say")]
pub(crate) struct Shapes {
    /// An ApplicationMaster's memory
    #[arg(long, value_name = "MB", default_value_t = 2048, value_parser = value_parser!(u32).range(1..))]
    pub(crate) am_memory: u32,

    /// A task's memory
    #[arg(long, value_name = "MB", default_value_t = 2048, value_parser = value_parser!(u32).range(1..))]
    pub(crate) task_memory: u32,

    /// The longest task that an app from a ResourceManager's history is cut into
    #[arg(long, value_name = "S", default_value_t = 300, value_parser = value_parser!(u32).range(1..))]
    pub(crate) task_seconds: u32,

    /// How many of a CSV file's total_steps each task does in a second
    #[arg(long, value_name = "N", default_value_t = 20, value_parser = value_parser!(u32).range(1..))]
    pub(crate) steps_per_second: u32,
}
