//! Columns of text.

use console::{Alignment, measure_text_width, pad_str, truncate_str};

use crate::screen::{Screen, one_line};

const GAP: &str = "  ";
/// No cell is wider, so that one long name cannot make every row long.
const WIDEST: usize = 120;
/// What the last column keeps on a narrow terminal.
const NARROWEST_LAST: usize = 12;

/// The last column is for free text, and is cut to fit a terminal. A column with no text is left out.
pub(crate) fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_sparing(&[], headings, rows)
}

/// On a terminal that is too narrow, the `spare` columns are left out, in that order.
pub(crate) fn table_sparing<const N: usize>(
    spare: &[&str],
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    table_within(Screen::of_terminal().map_or(usize::MAX, |screen| screen.width), spare, headings, rows)
}

fn table_within<const N: usize>(
    room: usize,
    spare: &[&str],
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<[String; N]> = rows.into_iter().map(|row| row.map(|cell| one_line(&cell))).collect();
    let column = |at: usize| {
        let widest = rows.iter().map(|row| measure_text_width(&row[at])).max().filter(|&widest| widest > 0)?;
        Some((at, widest.max(headings[at].len()).min(WIDEST)))
    };
    let mut columns: Vec<(usize, usize)> = (0..N).filter_map(column).collect();
    let least = |&(at, width): &(usize, usize)| GAP.len() + if at == N - 1 { width.min(NARROWEST_LAST) } else { width };
    for heading in spare {
        if columns.iter().map(least).sum::<usize>().saturating_sub(GAP.len()) > room {
            columns.retain(|&(at, _)| headings[at] != *heading);
        }
    }
    if let [others @ .., (at, last)] = &mut columns[..]
        && *at == N - 1
    {
        let taken: usize = others.iter().map(|(_, width)| width + GAP.len()).sum();
        *last = room.saturating_sub(taken).max(NARROWEST_LAST).min(*last);
    }
    let line = |row: &[String; N]| {
        let cells: Vec<String> = columns.iter().map(|&(at, width)| fitted(&row[at], width)).collect();
        cells.join(GAP).trim_end().to_owned()
    };
    [&headings.map(str::to_owned)].into_iter().chain(&rows).map(line).collect::<Vec<_>>().join("\n")
}

/// Padded or cut to exactly this width.
pub(crate) fn fitted(text: &str, width: usize) -> String {
    pad_str(&cut(text, width), width, Alignment::Left, None).into_owned()
}

pub(crate) fn cut(text: &str, width: usize) -> String {
    if measure_text_width(text) <= width { text.to_owned() } else { truncate_str(text, width, "…").into_owned() }
}

/// A label and a value on each line. Empty values are left out, and a value's later lines are indented.
pub(crate) fn fields<const N: usize>(fields: [(&str, String); N]) -> String {
    let width = fields.iter().map(|(label, _)| label.len() + 1).max().unwrap_or(0);
    let next_line = format!("\n{GAP}{:width$} ", "");
    let line = |(label, value): &(&str, String)| {
        format!("{GAP}{:width$} {}", format!("{label}:"), value.trim().replace('\n', &next_line))
    };
    fields.iter().filter(|(_, value)| !value.trim().is_empty()).map(line).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_line_up_and_the_last_gives_way() {
        let rows = || [["日本", "", "a name\nthat goes on and on"], ["x", "", "b"]].map(|row| row.map(str::to_owned));
        let text = |room| table_within(room, &["ID"], ["ID", "EMPTY", "NAME"], rows());
        assert_eq!(text(80), "ID    NAME\n日本  a name that goes on and on\nx     b");
        assert_eq!(text(20), "ID    NAME\n日本  a name that g…\nx     b");
        assert_eq!(text(17), "NAME\na name that goes…\nb");
    }
}
