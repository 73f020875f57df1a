//! Columns of text, and the amounts that go in them.

use heddle_model::{Calculator, Resource, SchedulerPolicy};

/// Each column is as wide as its widest cell. Columns that are empty below the heading are left out.
pub(super) fn table(headings: &[&str], rows: Vec<Vec<String>>) -> String {
    let width = |at: usize| {
        let widest = rows.iter().filter_map(|row| row.get(at)).map(|cell| cell.chars().count()).max();
        widest.filter(|&widest| widest > 0).map(|widest| widest.max(headings[at].len()))
    };
    let widths: Vec<Option<usize>> = (0..headings.len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let padded = |(cell, width): (&String, &Option<usize>)| {
            Some(format!("{cell}{}", " ".repeat((*width)? - cell.chars().count())))
        };
        row.iter().zip(&widths).filter_map(padded).collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
    [&headings].into_iter().chain(&rows).map(line).collect::<Vec<_>>().join("\n")
}

pub(super) fn indented(name: &str, depth: usize) -> String {
    format!("{}{}", "  ".repeat(depth), name.escape_debug())
}

/// The types that the scheduler counts, without custom ones that are zero or have no bound.
pub(super) fn size(size: &Resource, policy: &SchedulerPolicy) -> String {
    let counted = if policy.calculator == Calculator::Memory { 1 } else { policy.resource_types.all().len() };
    let shown = (0..counted).filter(|&at| at < 2 || (1..Resource::MAX_AMOUNT).contains(&size[at]));
    shown.map(|at| amount(size[at], at, policy)).collect::<Vec<_>>().join(", ")
}

/// An amount of the type at position `at`.
pub(super) fn amount(amount: i64, at: usize, policy: &SchedulerPolicy) -> String {
    let kind = &policy.resource_types.all()[at];
    match at {
        0 if amount >= 1024 => format!("{} GiB", rounded(amount as f64 / 1024.0)),
        0 => format!("{amount} MiB"),
        1 if amount == 1 => "1 core".to_owned(),
        1 => format!("{amount} cores"),
        _ => format!("{amount}{} {}", kind.unit, kind.name),
    }
}

pub(super) fn percent(fraction: f32) -> String {
    format!("{}%", rounded(f64::from(fraction) * 100.0))
}

fn rounded(number: f64) -> f64 {
    (number * 100.0).round() / 100.0
}
