//! `heddle queues`: the tree, with what each queue is promised, uses and waits for.

use anyhow::{Context, Result};
use heddle_model::Resource;
use heddle_wire::proto;
use serde_json::{Value, json};

use crate::amounts::{self, gauge, memory, state_name};
use crate::screen::{print_json, print_line};
use crate::table::table_sparing;
use crate::{Action, Rm};

#[derive(clap::Args)]
pub struct Queues {
    /// Show this queue and those below it
    #[arg(default_value = "root")]
    queue: String,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// Its amounts are those on the nodes that have no label.
pub(crate) struct Queue {
    pub(crate) path: String,
    depth: usize,
    state: &'static str,
    /// Whether it takes reservations.
    pub(crate) is_plan: bool,
    /// With a fair file, its steady share.
    pub(crate) guarantee: Resource,
    maximum: Resource,
    pub(crate) used: Resource,
    pub(crate) pending: Resource,
    containers: i64,
    pub(crate) running_apps: i64,
    pub(crate) waiting_apps: i64,
}

impl Action for Queues {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let queues = fetch(rm, self.queue.trim()).await?;
        match self.json {
            true => print_json(&queues.iter().map(Queue::as_json).collect()),
            false => print_line(&tabulate(&queues)),
        }
    }
}

/// The queue, and then those below it, each parent before its children.
pub(crate) async fn fetch(rm: &mut Rm, name: &str) -> Result<Vec<Queue>> {
    let (queue, yes) = (Some(name.to_owned()), Some(true));
    let request = proto::QueueRequest { queue, with_apps: Some(false), with_children: yes, recursive: yes };
    let reply: proto::QueueReply = rm.call("getQueueInfo", &request).await?;
    let top = reply.report.with_context(|| format!("there is no queue {name:?}; `heddle queues` lists them"))?;
    let (mut queues, mut waiting) = (Vec::new(), vec![(&top, 0)]);
    while let Some((report, depth)) = waiting.pop() {
        queues.push(Queue::read(report, depth));
        let mut children: Vec<_> = report.children.iter().map(|child| (child, depth + 1)).collect();
        children.sort_by(|(one, _), (other, _)| other.name().cmp(one.name()));
        waiting.extend(children);
    }
    Ok(queues)
}

pub(crate) fn tabulate<'a>(queues: impl IntoIterator<Item = &'a Queue>) -> String {
    let row = |queue: &Queue| {
        let name = if queue.depth == 0 { &queue.path } else { last_part(&queue.path) };
        let notes = [(queue.state != "RUNNING").then_some(queue.state), queue.is_plan.then_some("takes reservations")];
        [
            format!("{}{name}", "  ".repeat(queue.depth)),
            memory(queue.used.memory()),
            gauge(queue.used.memory(), queue.guarantee.memory()),
            memory(queue.guarantee.memory()),
            memory(queue.maximum.memory()),
            memory(queue.pending.memory()),
            queue.used.vcores().to_string(),
            queue.running_apps.to_string(),
            queue.waiting_apps.to_string(),
            notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
        ]
    };
    let headings =
        ["QUEUE", "USED", "OF GUARANTEE", "GUARANTEE", "MAXIMUM", "ASKED", "CORES", "RUNNING", "WAITING", "NOTE"];
    table_sparing(&["CORES", "MAXIMUM", "OF GUARANTEE"], headings, queues.into_iter().map(row))
}

/// Under a fair file a queue's name is its path.
fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}

impl Queue {
    fn read(report: &proto::QueueReport, depth: usize) -> Queue {
        let shares = report.partitions.iter().find(|partition| partition.label.is_empty());
        let (guarantee, maximum) = match shares.and_then(|partition| partition.shares.as_ref()) {
            Some(shares) => (amounts::read(&shares.effective_minimum), amounts::read(&shares.effective_maximum)),
            None => (
                amounts::of(report.steady_share_mib(), report.steady_share_vcores()),
                amounts::of(report.maximum_mib(), report.maximum_vcores()),
            ),
        };
        let (totals, default_child) =
            (report.statistics.unwrap_or_default(), format!("{}-default", last_part(report.name())));
        Queue {
            path: report.path.as_deref().unwrap_or(report.name()).to_owned(),
            depth,
            state: state_name(report.state().as_str_name()),
            is_plan: report.children.iter().any(|child| last_part(child.name()) == default_child),
            guarantee,
            maximum,
            used: amounts::of(totals.allocated_mib(), totals.allocated_vcores()),
            pending: amounts::of(totals.pending_mib(), totals.pending_vcores()),
            containers: totals.allocated_containers(),
            running_apps: totals.apps_running(),
            waiting_apps: totals.apps_pending(),
        }
    }

    pub(crate) fn as_json(&self) -> Value {
        json!({
            "path": self.path,
            "state": self.state,
            "takesReservations": self.is_plan,
            "guarantee": amounts::as_json(self.guarantee),
            "maximum": amounts::as_json(self.maximum),
            "used": amounts::as_json(self.used),
            "asked": amounts::as_json(self.pending),
            "containers": self.containers,
            "runningApps": self.running_apps,
            "waitingApps": self.waiting_apps,
        })
    }
}
