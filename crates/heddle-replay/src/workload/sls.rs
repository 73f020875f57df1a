//! The traces of Hadoop's Scheduler Load Simulator, with its defaults.

use std::collections::BTreeSet;

use super::json::Object;
use super::{App, Ask, Flaw, GPU, MAX_APPS, Size, Workload};
use crate::args::MAX_NODES;
use crate::words::grouped;

const NODE: Size = Size { memory: 10_240, vcores: 10, gpus: 0 };
const CONTAINER_MEMORY: i64 = 1024;
const TASK_PRIORITY: i32 = 20;

/// The keys that would change a run of Hadoop's simulator, and are not followed here.
const UNREAD_OF_JOB: [&str; 1] = ["job.label.expression"];
const UNREAD_OF_TASK: [&str; 3] = ["container.host", "container.execution.type", "container.request.delay"];

pub(super) fn is_key(key: &str) -> bool {
    ["job.", "am.", "num."].iter().any(|prefix| key.starts_with(prefix))
}

pub(super) fn read<'a>(objects: impl Iterator<Item = Result<Object<'a>, Flaw>>) -> Result<Workload, Flaw> {
    let (mut workload, mut unread) = (Workload { format: "SLS", ..Workload::default() }, BTreeSet::new());
    for object in objects {
        let object = object?;
        if let Some(nodes) = object.count("num.nodes")? {
            let nodes = u32::try_from(nodes).ok().filter(|nodes| (1..=MAX_NODES).contains(nodes));
            let range = || object.flaw(format!("num.nodes must be from 1 to {}", grouped(MAX_NODES.into())));
            workload.nodes = Some((nodes.ok_or_else(range)?, NODE));
            continue;
        }
        let app = read_job(&object, workload.apps.len(), &mut unread)?;
        let copies = object.count("job.count")?.unwrap_or(1).max(1);
        // Each copy keeps the job's list of tasks.
        if copies.saturating_mul(app.asks.len() as i64) > MAX_APPS as i64 && copies > 1 {
            let most = grouped(MAX_APPS as u64);
            return Err(object.flaw(format!("job.count times the entries of job.tasks passes the limit of {most}")));
        }
        for app in std::iter::repeat_n(app, copies as usize) {
            workload.add(app).map_err(|why| object.flaw(why))?;
        }
    }
    workload.notes.push(
        "As in SLS, a container with no size has 1 GiB and 1 core, and reduces wait for all of a job's maps. A job \
         ends with its last task."
            .to_owned(),
    );
    if !unread.is_empty() {
        workload.notes.push(format!("These keys are not followed: {}.", Vec::from_iter(unread).join(", ")));
    }
    Ok(workload)
}

fn read_job(job: &Object, index: usize, unread: &mut BTreeSet<&str>) -> Result<App, Flaw> {
    unread.extend(UNREAD_OF_JOB.into_iter().filter(|key| job.has(key)));
    unread.extend(job.text("am.type").filter(|kind| kind != "mapreduce").map(|_| "am.type"));
    let mut asks = Vec::new();
    for task in job.objects("job.tasks") {
        let task = task?;
        unread.extend(UNREAD_OF_TASK.into_iter().filter(|key| task.has(key)));
        asks.push(read_task(&task)?);
    }
    if asks.is_empty() {
        return Err(job.flaw("job.tasks is missing or empty"));
    }
    Ok(App {
        name: job.text("job.id").unwrap_or_else(|| format!("job {}", index + 1)),
        user: job.text("job.user").unwrap_or_else(|| "default".to_owned()),
        queue: job.text("job.queue.name"),
        submitted: job.count("job.start.ms")?.ok_or_else(|| job.flaw("job.start.ms is missing"))?,
        master: Some(size(job, "am")?),
        asks,
        ..App::default()
    })
}

fn read_task(task: &Object) -> Result<Ask, Flaw> {
    let times = task.count("container.start.ms")?.zip(task.count("container.end.ms")?);
    let time = task.count("container.duration.ms")?.or(task.count("duration.ms")?);
    let time = time.or(times.map(|(start, end)| end - start)).filter(|&time| time > 0).ok_or_else(|| {
        task.flaw("a task needs a container.duration.ms above 0, or a container.end.ms after its container.start.ms")
    })?;
    let is_reduce = task.text("container.type").is_some_and(|kind| kind.eq_ignore_ascii_case("reduce"));
    let count = task.count("count")?.unwrap_or(1).max(1) as u64;
    let ask = Ask::new(is_reduce.into(), size(task, "container")?, count, time);
    Ok(Ask { priority: task.priority("container.priority")?.unwrap_or(TASK_PRIORITY), ..ask })
}

fn size(object: &Object, prefix: &str) -> Result<Size, Flaw> {
    let amount = |name: &str| object.count(&format!("{prefix}.{name}"));
    Ok(Size {
        memory: amount("memory-mb")?.or(amount("memory")?).unwrap_or(CONTAINER_MEMORY),
        vcores: amount("vcores")?.unwrap_or(1),
        gpus: amount(GPU)?.unwrap_or(0),
    })
}
