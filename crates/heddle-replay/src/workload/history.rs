//! What a ResourceManager's `/ws/v1/cluster/apps` returns. It has each app's times and total use, but no tasks.

use std::collections::HashMap;
use std::ops::Range;

use super::json::Object;
use super::{App, Ask, Flaw, Size, Workload};
use crate::args::Shapes;
use crate::words::{counted, memory};

const GIB: f64 = 1024.0;
/// Hadoop's usual limit on a container.
const LARGEST_TASK: f64 = 8.0 * GIB;
/// From 2001 on. As milliseconds, they are all in 1970.
const DATES_IN_SECONDS: Range<i64> = 1_000_000_000..10_000_000_000;

/// What one record says of its app.
struct Record {
    /// `None` if it never ran, or if its figures were hidden from the reader.
    app: Option<App>,
    is_over: bool,
    has_label: bool,
}

pub(super) fn read<'a>(
    replies: impl Iterator<Item = Result<Object<'a>, Flaw>>,
    shapes: &Shapes,
) -> Result<Workload, Flaw> {
    let mut workload = Workload { format: "a ResourceManager's history", ..Workload::default() };
    let mut objects = Vec::new();
    for reply in replies {
        gather(reply?, &mut objects)?;
    }
    // Replies that were saved on different days overlap, and the later one knows more.
    let last: HashMap<_, _> = objects.iter().enumerate().filter_map(|(at, app)| Some((app.text("id")?, at))).collect();
    let is_last = |at: usize| objects[at].text("id").is_none_or(|id| last[&id] == at);
    let mut kept: Vec<&Object> = (0..objects.len()).filter(|&at| is_last(at)).map(|at| &objects[at]).collect();
    // The reply is in no order.
    kept.sort_by_cached_key(|object| object.text("id"));
    let (mut left_out, mut running, mut labelled) = (0, 0, 0);
    for object in kept {
        let Record { app: Some(app), is_over, has_label } = read_app(object, shapes)? else {
            left_out += 1;
            continue;
        };
        running += u64::from(!is_over);
        labelled += u64::from(has_label);
        workload.add(app).map_err(|why| object.flaw(why))?;
    }
    if workload.apps.is_empty() && left_out > 0 {
        return Err(Flaw::whole("has no app that used any memory; fetch it as a user who may view the apps"));
    }
    workload.notes = vec![format!(
        "A history has no tasks. An app has an AM of at most {} (--am-memory), and uses the rest of its memorySeconds \
         evenly over the time that it ran, in tasks of at most {} s (--task-seconds). A task has 1 core, and the app's \
         memory for each core. No app runs faster than it did.",
        memory(shapes.am_memory.into()),
        shapes.task_seconds
    )];
    let counts = [
        (left_out, "Left out, for having no recorded use"),
        (running, "Replayed only as far as they had run"),
        (labelled, "Replayed without their node labels"),
    ];
    let counts = counts.into_iter().filter(|(count, _)| *count > 0);
    workload.notes.extend(counts.map(|(count, what)| format!("{what}: {}.", counted(count, "app"))));
    Ok(workload)
}

/// Takes a whole reply, `{"apps": {"app": [...]}}`, or any level of one.
fn gather<'a>(object: Object<'a>, apps: &mut Vec<Object<'a>>) -> Result<(), Flaw> {
    if object.has("apps") {
        for list in object.objects("apps") {
            list?.objects("app").try_for_each(|app| app.map(|app| apps.push(app)))?;
        }
    } else if object.has("app") {
        object.objects("app").try_for_each(|app| app.map(|app| apps.push(app)))?;
    } else if object.has("startedTime") {
        apps.push(object);
    } else {
        return Err(object.flaw("this is neither a reply from /ws/v1/cluster/apps nor a job of an SLS trace"));
    }
    Ok(())
}

fn read_app(object: &Object, shapes: &Shapes) -> Result<Record, Flaw> {
    let needed = |key| object.integer(key)?.ok_or_else(|| object.flaw(format!("{key} is missing")));
    let given = |key| Ok::<_, Flaw>(object.integer(key)?.filter(|&number| number > 0));
    let (submitted, finished) = (needed("startedTime")?, given("finishedTime")?);
    if DATES_IN_SECONDS.contains(&submitted) {
        return Err(object.flaw(format!("startedTime: {submitted} looks like seconds; times are in milliseconds")));
    }
    let end = finished.or(given("elapsedTime")?.map(|elapsed| submitted + elapsed));
    let time = end.unwrap_or(submitted) - given("launchTime")?.unwrap_or(submitted);
    // The replay does its own preempting.
    let useful = |all: i64, lost| Ok::<_, Flaw>((all - given(lost)?.unwrap_or(0)) as f64 * 1000.0 / time as f64);
    let mean_memory = useful(needed("memorySeconds")?, "preemptedMemorySeconds")?;
    let mean_vcores = useful(given("vcoreSeconds")?.unwrap_or(0), "preemptedVcoreSeconds")?;
    let is_unmanaged = object.text("unmanagedApplication").is_some_and(|text| text == "true");
    let label = object.text("appNodeLabelExpression");
    let mut record =
        Record { app: None, is_over: finished.is_some(), has_label: label.is_some_and(|l| !l.starts_with('<')) };
    if submitted <= 0 || time <= 0 || mean_memory <= 0.0 {
        return Ok(record);
    }
    let whole_gib = |mib: f64| ((mib / GIB).round() * GIB).max(GIB);
    let master = if is_unmanaged { 0.0 } else { whole_gib(mean_memory).min(shapes.am_memory.into()) };
    let (memory, vcores) = (mean_memory - master, mean_vcores - if is_unmanaged { 0.0 } else { 1.0 });
    let size = if vcores > 0.0 { whole_gib(memory / vcores).min(LARGEST_TASK) } else { shapes.task_memory.into() };
    record.app = Some(App {
        name: object.text("name").or_else(|| object.text("id")).unwrap_or_default(),
        user: object.text("user").ok_or_else(|| object.flaw("user is missing"))?,
        queue: object.text("queue"),
        submitted,
        priority: object.priority("priority")?,
        master: (!is_unmanaged).then(|| Size::of(master as i64)),
        least_time: time,
        asks: tasks(memory / size, Size::of(size as i64), time, shapes).into_iter().collect(),
    });
    Ok(record)
}

/// Tasks that keep `width` containers busy for `time`, on average.
fn tasks(width: f64, size: Size, time: i64, shapes: &Shapes) -> Option<Ask> {
    // Less than this comes of the RM's rounding to whole seconds.
    const NOISE: f64 = 0.01;
    let (at_once, waves) = ((width - NOISE).ceil(), (time as f64 / 1000.0 / f64::from(shapes.task_seconds)).ceil());
    let each = (width / at_once).min(1.0) * time as f64 / waves;
    (at_once >= 1.0)
        .then(|| Ask { at_once: at_once as u64, ..Ask::new(1, size, (at_once * waves) as u64, each as i64) })
}
