//! SWIM's traces, which give only each MapReduce job's time and the bytes that it reads, shuffles and writes.

use super::numbers::is_number;
use super::sheet::{Kind, Row, Sheet};
use super::{App, Ask, Flaw, Size, Workload};
use crate::args::Shapes;
use crate::words::memory;

/// The columns after the job's name.
pub(super) const NUMERIC: [usize; 5] = [1, 2, 3, 4, 5];
const NAMES: [&str; 5] = ["the submit time", "the gap", "the input bytes", "the shuffle bytes", "the output bytes"];

const USERS: usize = 10;
const MIB: f64 = (1 << 20) as f64;
const MAP_MIB: f64 = 128.0;
const REDUCE_MIB: f64 = 1024.0;
const MOST_REDUCES: f64 = 999.0;
const START_UP_SECONDS: f64 = 5.0;
const MIB_PER_SECOND: f64 = 8.0;

/// A header is not one: its columns could be any.
pub(super) fn is_title(row: &Row) -> bool {
    row.cells().filter(|cell| !cell.is_empty()).count() <= 2 && !is_number(row.cell(1))
}

/// One bad cell does not disqualify it, so that the error can name that cell.
pub(super) fn is_job(row: &Row) -> bool {
    NUMERIC.iter().filter(|&&column| is_number(row.cell(column))).count() >= NUMERIC.len() - 1
}

pub(super) fn read(sheet: &Sheet, shapes: &Shapes) -> Result<Workload, Flaw> {
    let mut workload = Workload { format: "SWIM", notes: notes(shapes), ..Workload::default() };
    for (index, row) in sheet.rows.iter().enumerate() {
        row.check_width(1 + NUMERIC.len())?;
        let mut numbers = [0.0; NUMERIC.len()];
        for ((number, column), name) in numbers.iter_mut().zip(NUMERIC).zip(NAMES) {
            let cell = sheet.number(row, column, name, Kind::Amount)?;
            *number = cell.ok_or_else(|| Flaw::at(row.line, format!("the cell for {name} is empty")))?;
        }
        let [submitted, _, input, shuffle, output] = numbers;
        let tasks = |stage, count: f64, bytes: f64| {
            let seconds = (START_UP_SECONDS + bytes / count / MIB / MIB_PER_SECOND).ceil();
            Ask::new(stage, Size::of(shapes.task_memory), count as u64, (seconds * 1000.0) as i64)
        };
        let mut asks = vec![tasks(1, (input / MIB / MAP_MIB).ceil().max(1.0), input)];
        if shuffle > 0.0 {
            let bytes = shuffle + output;
            asks.push(tasks(2, (bytes / MIB / REDUCE_MIB).ceil().clamp(1.0, MOST_REDUCES), bytes));
        }
        let app = App {
            name: row.cell(0).to_owned(),
            user: format!("user{}", index % USERS + 1),
            submitted: (submitted * 1000.0).round() as i64,
            master: Some(Size::of(shapes.am_memory)),
            asks,
            ..App::default()
        };
        workload.add(app).map_err(|why| Flaw::at(row.line, why))?;
    }
    Ok(workload)
}

fn notes(shapes: &Shapes) -> Vec<String> {
    let (task, master) = (memory(shapes.task_memory.into()), memory(shapes.am_memory.into()));
    vec![
        format!("SWIM has no users or queues. Jobs go to {USERS} users in turn, and name no queue (--queues)."),
        format!(
            "SWIM has no tasks. A job has a map for each {MAP_MIB} MiB of input. If it shuffles, it then has a reduce \
             for each {REDUCE_MIB} MiB of shuffle and output, up to {MOST_REDUCES}. A task takes {START_UP_SECONDS} s, \
             and 1 s more for each {MIB_PER_SECOND} MiB."
        ),
        format!("A task has {task} (--task-memory), an AM has {master} (--am-memory), and each has 1 core."),
    ]
}
