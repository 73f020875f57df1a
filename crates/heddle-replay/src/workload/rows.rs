//! The CSV format: a row is some tasks of an app.

use std::collections::HashMap;

use super::sheet::{Kind, Row, Sheet};
use super::{App, Ask, Flaw, Size, Workload};
use crate::args::Shapes;
use crate::words::{listed, memory, quoted};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Column {
    App,
    User,
    Queue,
    Tenant,
    Submit,
    Duration,
    Steps,
    Tasks,
    Memory,
    Vcores,
    Gpus,
    Stage,
    Priority,
    MasterMemory,
}

/// Each with its names, the usual one first, and its kind of number.
const COLUMNS: [(Column, &[&str], Option<Kind>); 14] = [
    (Column::App, &["app", "name", "job"], None),
    (Column::User, &["user"], None),
    (Column::Queue, &["queue"], None),
    (Column::Tenant, &["tenant"], None),
    (Column::Submit, &["submit_s", "arrival_s"], Some(Kind::Amount)),
    (Column::Duration, &["duration_s"], Some(Kind::Amount)),
    (Column::Steps, &["total_steps"], Some(Kind::Amount)),
    (Column::Tasks, &["tasks"], Some(Kind::Count)),
    (Column::Memory, &["memory_mb"], Some(Kind::Count)),
    (Column::Vcores, &["vcores"], Some(Kind::Count)),
    (Column::Gpus, &["gpus"], Some(Kind::Count)),
    (Column::Stage, &["stage"], Some(Kind::Count)),
    (Column::Priority, &["priority"], Some(Kind::Integer)),
    (Column::MasterMemory, &["am_memory_mb"], Some(Kind::Count)),
];

const USUAL_USER: &str = "user";

pub(super) struct Columns {
    /// Each one's position, name and kind of number.
    found: HashMap<Column, (usize, &'static str, Option<Kind>)>,
    unread: Vec<String>,
    width: usize,
}

/// `Submit (s)` is `submit_s`.
fn recognize(heading: &str) -> Option<(Column, &'static str, Option<Kind>)> {
    let letters = |text: &str| text.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase();
    let heading = letters(heading);
    COLUMNS
        .iter()
        .find_map(|&(column, names, kind)| Some((column, *names.iter().find(|name| letters(name) == heading)?, kind)))
}

pub(super) fn is_header(row: &Row) -> bool {
    let known: Vec<Column> = row.cells().filter_map(recognize).map(|(column, ..)| column).collect();
    known.len() > 1 && known.iter().any(|column| matches!(column, Column::Submit | Column::Duration))
}

impl Columns {
    pub(super) fn of(header: &Row) -> Result<Columns, Flaw> {
        let mut columns = Columns { found: HashMap::new(), unread: Vec::new(), width: header.width() };
        for (at, heading) in header.cells().enumerate().filter(|(_, heading)| !heading.is_empty()) {
            let Some((column, name, kind)) = recognize(heading) else {
                columns.unread.push(quoted(heading));
                continue;
            };
            if let Some((_, other, _)) = columns.found.insert(column, (at, name, kind)) {
                return Err(Flaw::at(header.line, format!("the columns {other} and {name} mean the same; remove one")));
            }
        }
        let missing = match (columns.has(Column::Submit), columns.has(Column::Duration) || columns.has(Column::Steps)) {
            (true, true) => return Ok(columns),
            (false, _) => "submit_s, for the second at which each app is submitted",
            (true, false) => "duration_s, for the seconds that each task runs",
        };
        Err(Flaw::at(header.line, format!("the header needs the column {missing}")))
    }

    pub(super) fn numeric(&self) -> Vec<usize> {
        self.found.values().filter_map(|&(at, _, kind)| kind.and(Some(at))).collect()
    }

    fn has(&self, column: Column) -> bool {
        self.found.contains_key(&column)
    }
}

/// Which of the defaults have been used.
#[derive(Default)]
struct Assumed {
    user: bool,
    memory: bool,
    master: bool,
    steps: bool,
    task_per_gpu: bool,
}

pub(super) fn read(columns: &Columns, sheet: &Sheet, shapes: &Shapes) -> Result<Workload, Flaw> {
    let (mut apps, mut known) = (Vec::<(usize, App)>::new(), HashMap::new());
    let mut assumed = Assumed::default();
    for row in &sheet.rows {
        let mut app = read_row(columns, sheet, row, shapes, &mut assumed)?;
        if app.name.is_empty() {
            app.name = format!("app {}", apps.len() + 1);
        }
        let key = (app.name.clone(), app.submitted, app.user.clone(), app.queue.clone());
        match *known.entry(key).or_insert(apps.len()) {
            at if at == apps.len() => apps.push((row.line, app)),
            at => {
                let first = &mut apps[at].1;
                first.asks.append(&mut app.asks);
                first.least_time = first.least_time.max(app.least_time);
            }
        }
    }
    let mut workload = Workload { format: "CSV", notes: notes(columns, &assumed, shapes), ..Workload::default() };
    for (line, app) in apps {
        workload.add(app).map_err(|why| Flaw::at(line, why))?;
    }
    Ok(workload)
}

fn read_row(columns: &Columns, sheet: &Sheet, row: &Row, shapes: &Shapes, assumed: &mut Assumed) -> Result<App, Flaw> {
    row.check_width(columns.width)?;
    let text = |column| Some(row.cell(columns.found.get(&column)?.0)).filter(|cell| !cell.is_empty());
    let number = |column| match columns.found.get(&column) {
        Some(&(at, name, Some(kind))) => sheet.number(row, at, name, kind),
        _ => Ok(None),
    };
    let whole = |column| Ok::<_, Flaw>(number(column)?.map(|number| number as i64));
    let empty = |column| Flaw::at(row.line, format!("{} is empty", columns.found[&column].1));
    let millis = |seconds: f64| (seconds * 1000.0).round() as i64;

    let submitted = millis(number(Column::Submit)?.ok_or_else(|| empty(Column::Submit))?);
    let (tasks, gpus) = (whole(Column::Tasks)?, whole(Column::Gpus)?.unwrap_or(0));
    assumed.task_per_gpu |= tasks.is_none() && gpus > 1;
    let (tasks, gpus) = tasks.map_or((gpus.max(1), gpus.min(1)), |tasks| (tasks, gpus));
    let seconds = match (number(Column::Duration)?, number(Column::Steps)?) {
        (Some(seconds), _) => seconds,
        (None, Some(steps)) => {
            assumed.steps = true;
            steps / f64::from(shapes.steps_per_second) / tasks.max(1) as f64
        }
        (None, None) => {
            return Err(empty(if columns.has(Column::Duration) { Column::Duration } else { Column::Steps }));
        }
    };
    let (user, memory) = (text(Column::User).or(text(Column::Tenant)), whole(Column::Memory)?);
    let master = whole(Column::MasterMemory)?;
    assumed.user |= user.is_none();
    assumed.memory |= memory.is_none();
    assumed.master |= master.is_none();
    let vcores = whole(Column::Vcores)?.unwrap_or(1);
    let size = Size { memory: memory.unwrap_or(shapes.task_memory.into()), vcores, gpus };
    let ask = Ask::new(whole(Column::Stage)?.unwrap_or(1) as u32, size, tasks as u64, millis(seconds));
    Ok(App {
        name: text(Column::App).unwrap_or_default().to_owned(),
        user: user.unwrap_or(USUAL_USER).to_owned(),
        queue: text(Column::Queue).or(text(Column::Tenant)).map(str::to_owned),
        submitted,
        priority: whole(Column::Priority)?.map(|priority| priority as i32),
        master: Some(master.unwrap_or(shapes.am_memory.into())).filter(|&memory| memory > 0).map(Size::of),
        least_time: if tasks == 0 { millis(seconds) } else { 0 },
        asks: vec![ask],
    })
}

fn notes(columns: &Columns, assumed: &Assumed, shapes: &Shapes) -> Vec<String> {
    let (task, master) = (memory(shapes.task_memory.into()), memory(shapes.am_memory.into()));
    let (unread, rate) = (listed(columns.unread.iter().cloned()), shapes.steps_per_second);
    let notes = [
        (!unread.is_empty(), format!("These columns are not read: {unread}.")),
        (assumed.user, format!("Rows with no user all belong to one, called {USUAL_USER}.")),
        (assumed.memory, format!("A task with no memory_mb has {task} (--task-memory).")),
        (assumed.master, format!("An AM with no am_memory_mb has {master} (--am-memory).")),
        (assumed.task_per_gpu, "A row with GPUs and no tasks is one task for each GPU. They start apart.".to_owned()),
        (assumed.steps, format!("A row's tasks share its steps, and each does {rate} a second (--steps-per-second).")),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
