//! `heddle up --demo`: tenants who compete for a small cluster, and a guide to what they cause.
//!
//! Each tenant is a `heddle run` of its own. The guide reports only what it has seen in the RM.

mod bookings;
mod guide;
mod layout;

use std::env;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::process::Command;
use tokio::time::{Instant, sleep_until};

pub(crate) use self::layout::LAYOUT;
use crate::local::LocalCluster;

/// Everything happens again after this long.
const ROUND: Duration = Duration::from_secs(240);

struct Job {
    user: &'static str,
    name: &'static str,
    /// In seconds from the start of a round.
    start: u64,
    tasks: u32,
    mib: u32,
    /// How many times each task prints a line and sleeps for two seconds.
    steps: u32,
    exit_code: u8,
}

const BORROWER: Job =
    Job { user: "alice", name: "backfill-orders", start: 0, tasks: 30, mib: 2048, steps: 35, exit_code: 0 };
const OWNER: Job = Job { user: "bob", name: "train-ranker", start: 10, tasks: 4, mib: 2048, steps: 50, exit_code: 0 };
const COLLEAGUE: Job =
    Job { user: "erin", name: "tune-embeddings", start: 12, tasks: 2, mib: 2048, steps: 70, exit_code: 0 };
const LIMITED: Job =
    Job { user: "carol", name: "explore-churn", start: 20, tasks: 6, mib: 1024, steps: 55, exit_code: 0 };
const BOOKED: Job = Job { user: "dana", name: "sales-report", start: 32, tasks: 3, mib: 2048, steps: 50, exit_code: 0 };
/// Its short tasks keep the scheduler at work.
const CHATTY: Job = Job { user: "ivan", name: "poll-sensors", start: 26, tasks: 300, mib: 128, steps: 1, exit_code: 0 };
const BROKEN: Job =
    Job { user: "frank", name: "import-vendors", start: 24, tasks: 1, mib: 1024, steps: 2, exit_code: 3 };

/// Its arguments are the job's name, its steps and its exit code.
const TASK: &str = r#"
echo "$(date +%T) $0: task $HEDDLE_TASK_INDEX of $HEDDLE_TASK_COUNT starts on $NM_HOST"
step=0
while [ $((step += 1)) -le "$1" ]; do sleep 2; echo "$(date +%T) $0: step $step of $1 is done"; done
[ "$2" = 0 ] || echo "$0: this sample fails on purpose" >&2
exit "$2"
"#;

/// It ends only with an error. Dropping it ends the tenants' clients.
pub(crate) async fn play(cluster: &LocalCluster) -> Result<()> {
    let began = Instant::now();
    let reservation = bookings::book(cluster).await.context("the demo cannot book its reservations")?.to_string();
    tokio::try_join!(
        BORROWER.repeat(layout::ETL, cluster, began),
        OWNER.repeat(layout::TRAINING, cluster, began),
        COLLEAGUE.repeat(layout::TRAINING, cluster, began),
        LIMITED.repeat(layout::NOTEBOOKS, cluster, began),
        CHATTY.repeat(layout::SENSORS, cluster, began),
        BROKEN.repeat(layout::DEFAULT, cluster, began),
        BOOKED.repeat(&reservation, cluster, began),
        async {
            guide::narrate(cluster).await;
            Ok(())
        },
    )?;
    Ok(())
}

impl Job {
    async fn repeat(&self, queue: &str, cluster: &LocalCluster, began: Instant) -> Result<()> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("run").arg("--conf").arg(cluster.conf()).env("HADOOP_USER_NAME", self.user);
        command.args(["--queue", queue, "--name", self.name, "--tag", "demo"]);
        command.args([format!("--tasks={}", self.tasks), format!("--memory={}M", self.mib)]);
        command.args(["sh", "-c", TASK, self.name, &self.steps.to_string(), &self.exit_code.to_string()]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
        let mut due = began + Duration::from_secs(self.start);
        loop {
            sleep_until(due).await;
            // A visitor may kill it, so how it ends is no concern.
            command.status().await.with_context(|| format!("the demo cannot start {}", self.name))?;
            due = Instant::now().max(due + ROUND);
        }
    }
}
