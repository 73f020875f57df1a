//! Numbers and users' text, as the reports and messages show them.

use std::path::Path;

use heddle_model::drives_terminal;

/// Escapes what could move a terminal's cursor or reorder the text around it.
pub(crate) fn plain(text: &str) -> String {
    text.chars().map(|c| if drives_terminal(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

pub(crate) fn path(path: &Path) -> String {
    plain(&path.to_string_lossy())
}

pub(crate) fn quoted(value: &str) -> String {
    match value.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}

pub(crate) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(count), if count == 1 { "" } else { "s" })
}

/// The first few, and how many more there are.
pub(crate) fn listed(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 6;
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 { shown } else { format!("{shown}, and {more} more") }
}

/// In its two largest units, as in `2h 5m`.
pub(crate) fn span(millis: i64) -> String {
    let seconds = (millis + 500) / 1000;
    let (large, small) = match seconds {
        ..10 => return format!("{}s", tenths(millis as f64 / 1000.0)),
        10..60 => return format!("{seconds}s"),
        60..3600 => ((60, 'm'), (1, 's')),
        3600..86_400 => ((3600, 'h'), (60, 'm')),
        _ => ((86_400, 'd'), (3600, 'h')),
    };
    match (seconds / large.0, seconds % large.0 / small.0) {
        (whole, 0) => format!("{whole}{}", large.1),
        (whole, rest) => format!("{whole}{} {rest}{}", large.1, small.1),
    }
}

pub(crate) fn percent(fraction: f64) -> String {
    format!("{}%", tenths(fraction * 100.0))
}

pub(crate) fn memory(mib: i64) -> String {
    if mib < 1024 { format!("{mib} MiB") } else { format!("{} GiB", tenths(mib as f64 / 1024.0)) }
}

pub(crate) fn tenths(number: f64) -> f64 {
    (number * 10.0).round() / 10.0
}
