//! A workload, whatever its format: apps, each with its tasks. Times are in milliseconds.

mod history;
mod json;
mod numbers;
mod rows;
mod sheet;
mod sls;
mod swim;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Result, anyhow};

use crate::args::Shapes;
use crate::words::{self, grouped};

const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_APPS: usize = 1_000_000;
const MAX_TASKS: u64 = 100_000_000;
/// Of users, and of queues. Rules can make a queue for each.
const MAX_NAMES: usize = 10_000;
const LONGEST_NAME: usize = 256;
pub(crate) const YEAR: i64 = 365 * 86_400_000;
/// Of one task, and from the first submission to the last.
const LONGEST: i64 = 10 * YEAR;
/// No number in a workload is larger, so that sums of them fit.
const LARGEST_NUMBER: f64 = 1e17;
pub(crate) const GPU: &str = "yarn.io/gpu";

#[derive(Default)]
pub(crate) struct Workload {
    pub(crate) format: &'static str,
    /// In the order of their submission, the first at 0.
    pub(crate) apps: Vec<App>,
    pub(crate) tasks: u64,
    /// What the reader had to assume.
    pub(crate) notes: Vec<String>,
    /// The cluster that the file itself describes.
    pub(crate) nodes: Option<(u32, Size)>,
    users: HashSet<String>,
    queues: HashSet<String>,
}

#[derive(Clone, Default)]
pub(crate) struct App {
    pub(crate) name: String,
    pub(crate) user: String,
    pub(crate) queue: Option<String>,
    pub(crate) submitted: i64,
    pub(crate) priority: Option<i32>,
    /// `None` for an AM that runs outside the cluster.
    pub(crate) master: Option<Size>,
    /// How long its AM runs, even if the tasks are done sooner.
    pub(crate) least_time: i64,
    /// In the order of their stages.
    pub(crate) asks: Vec<Ask>,
}

/// Tasks that the scheduler cannot tell apart.
#[derive(Clone)]
pub(crate) struct Ask {
    /// It is made when all the tasks of earlier stages are done.
    pub(crate) stage: u32,
    pub(crate) priority: i32,
    pub(crate) size: Size,
    /// The most tasks that run or are asked for at a time.
    pub(crate) at_once: u64,
    pub(crate) runs: Vec<Run>,
}

/// Tasks of one length.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    pub(crate) count: u64,
    pub(crate) time: i64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Size {
    pub(crate) memory: i64,
    pub(crate) vcores: i64,
    pub(crate) gpus: i64,
}

/// What is wrong with the file.
struct Flaw {
    line: Option<usize>,
    message: String,
}

impl Size {
    fn of(memory: impl Into<i64>) -> Size {
        Size { memory: memory.into(), vcores: 1, gpus: 0 }
    }
}

impl Ask {
    fn new(stage: u32, size: Size, count: u64, time: i64) -> Ask {
        Ask { stage, priority: 1, size, at_once: u64::MAX, runs: vec![Run { count, time: time.max(1) }] }
    }

    pub(crate) fn count(&self) -> u64 {
        self.runs.iter().fold(0, |sum, run| sum.saturating_add(run.count))
    }
}

impl Flaw {
    fn at(line: usize, message: impl Into<String>) -> Flaw {
        Flaw { line: Some(line), message: message.into() }
    }

    fn whole(message: impl Into<String>) -> Flaw {
        Flaw { line: None, message: message.into() }
    }
}

impl Workload {
    pub(crate) fn read(path: &Path, shapes: &Shapes) -> Result<Workload> {
        read_text(path).and_then(|text| Workload::parse(&text, shapes)).map_err(|Flaw { line, message }| {
            let line = line.map(|line| format!(":{line}")).unwrap_or_default();
            anyhow!("{}{line}: {}", words::path(path), words::plain(&message))
        })
    }

    /// What progress is counted in.
    pub(crate) fn steps(&self) -> u64 {
        self.tasks + self.apps.len() as u64
    }

    pub(crate) fn sizes(&self) -> impl Iterator<Item = Size> {
        self.apps.iter().flat_map(|app| app.asks.iter().map(|ask| ask.size).chain(app.master))
    }

    fn parse(text: &str, shapes: &Shapes) -> Result<Workload, Flaw> {
        let mut workload = match text.trim_start().chars().next() {
            None => return Err(Flaw::whole("is empty")),
            Some('{' | '[') => json::read(text, shapes)?,
            Some('<') => return Err(Flaw::whole("is XML or HTML; ask the ResourceManager for application/json")),
            Some(_) => sheet::read(text, shapes)?,
        };
        workload.apps.sort_by_key(|app| app.submitted);
        let Some((first, last)) = workload.apps.first().zip(workload.apps.last()) else {
            return Err(Flaw::whole("has no app to replay"));
        };
        let start = first.submitted;
        if last.submitted - start > LONGEST {
            let (first, last) = (words::quoted(&first.name), words::quoted(&last.name));
            return Err(Flaw::whole(format!("{last} comes more than the limit of 10 years after {first}")));
        }
        workload.apps.iter_mut().for_each(|app| app.submitted -= start);
        Ok(workload)
    }

    /// The error is the limit that the app would pass.
    fn add(&mut self, mut app: App) -> Result<(), String> {
        for name in [&mut app.name, &mut app.user].into_iter().chain(&mut app.queue) {
            name.truncate(name.floor_char_boundary(LONGEST_NAME));
        }
        self.users.insert(app.user.clone());
        self.queues.extend(app.queue.clone());
        self.tasks = app.asks.iter().fold(self.tasks, |sum, ask| sum.saturating_add(ask.count()));
        let limits = [
            (self.apps.len() as u64 + 1, MAX_APPS as u64, "apps"),
            (self.tasks, MAX_TASKS, "tasks"),
            (self.users.len() as u64, MAX_NAMES as u64, "users"),
            (self.queues.len() as u64, MAX_NAMES as u64, "queues"),
        ];
        if let Some((_, most, what)) = limits.into_iter().find(|(count, most, _)| count > most) {
            return Err(format!("this passes the limit of {} {what}; replay a shorter period", grouped(most)));
        }
        if app.asks.iter().flat_map(|ask| &ask.runs).any(|run| run.time > LONGEST) || app.least_time > LONGEST {
            return Err("this would run for more than the limit of 10 years".to_owned());
        }
        app.asks.retain(|ask| ask.count() > 0);
        app.asks.sort_by_key(|ask| (ask.stage, ask.priority, ask.size));
        app.asks.dedup_by(|next, kept| {
            let is_same = (next.stage, next.priority, next.size) == (kept.stage, kept.priority, kept.size);
            if is_same {
                kept.runs.append(&mut next.runs);
            }
            is_same
        });
        self.apps.push(app);
        Ok(())
    }
}

/// Lines end in `\n`, however they were saved.
fn read_text(path: &Path) -> Result<String, Flaw> {
    let unreadable = |error| Flaw::whole(format!("cannot be read: {error}"));
    let file = File::open(path).map_err(unreadable)?;
    let is_too_large = |bytes: u64| bytes > MAX_FILE_BYTES;
    let mut bytes = Vec::new();
    // A pipe has no length until it has been read.
    if is_too_large(file.metadata().map_err(unreadable)?.len())
        || is_too_large(file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64)
    {
        let most = MAX_FILE_BYTES >> 20;
        return Err(Flaw::whole(format!("is larger than the limit of {most} MiB; replay a shorter period")));
    }
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(&bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || malformed && c == char::REPLACEMENT_CHARACTER) {
        Some(offset) => Err(Flaw::at(
            line_at(&text, offset),
            format!("this is not {} text; unpack it, or save it as CSV or JSON in UTF-8", encoding.name()),
        )),
        None => Ok(text),
    }
}

fn line_at(text: &str, offset: usize) -> usize {
    text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count() + 1
}
