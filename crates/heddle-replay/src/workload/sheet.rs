//! Rows and cells, however a spreadsheet saved them. Both CSV files and SWIM traces come this way.

use csv::{ReaderBuilder, StringRecord};

use super::numbers::Notation;
use super::{Flaw, Workload, rows, swim};
use crate::args::Shapes;
use crate::words::{grouped, quoted};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows of titles may come before the header.
const MAX_TITLES: usize = 50;
const MAX_ROWS: usize = 2_000_000;
const MAX_COLUMNS: usize = 1000;

pub(super) struct Row {
    pub(super) line: usize,
    cells: StringRecord,
}

/// The rows below any titles and header, without the empty ones.
pub(super) struct Sheet {
    pub(super) rows: Vec<Row>,
    notation: Notation,
}

pub(super) fn read(text: &str, shapes: &Shapes) -> Result<Workload, Flaw> {
    for delimiter in DELIMITERS {
        let mut rest = split(text, delimiter);
        if let Some(header) = rest.by_ref().take(MAX_TITLES).map_while(Result::ok).find(rows::is_header) {
            let columns = rows::Columns::of(&header)?;
            return rows::read(&columns, &Sheet::new(rest, delimiter, &columns.numeric())?, shapes);
        }
    }
    for delimiter in DELIMITERS {
        let mut rest = split(text, delimiter).skip_while(|row| row.as_ref().is_ok_and(swim::is_title)).peekable();
        if rest.peek().is_some_and(|row| row.as_ref().is_ok_and(swim::is_job)) {
            return swim::read(&Sheet::new(rest, delimiter, &swim::NUMERIC)?, shapes);
        }
    }
    Err(Flaw::at(
        super::line_at(text, text.len() - text.trim_start().len()),
        "this is neither JSON, nor a SWIM job's name and five numbers, nor a CSV header with submit_s and duration_s",
    ))
}

fn split(text: &str, delimiter: u8) -> impl Iterator<Item = Result<Row, Flaw>> {
    let reader =
        ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(text.as_bytes());
    let rows = reader.into_records().map(|cells| {
        let cells = cells.map_err(|error| Flaw::whole(error.to_string()))?;
        let (line, start) = cells.position().map_or((1, 0), |at| (at.line() as usize, at.byte() as usize));
        // The position is that of any blank lines before the row.
        let rest = &text.as_bytes()[start..];
        let line = line + rest.iter().take_while(|&&byte| byte == b'\n').count();
        // An open quote takes all the rest of the file into one cell.
        let last = cells.iter().next_back().unwrap_or_default();
        if last.contains('\n') && rest.ends_with(last.as_bytes()) {
            return Err(Flaw::at(line, "a quote is opened and never closed"));
        }
        Ok(Row { line, cells })
    });
    rows.filter(|row| !row.as_ref().is_ok_and(|row| row.width() == 0))
}

impl Row {
    /// Empty past the end of the row.
    pub(super) fn cell(&self, column: usize) -> &str {
        // A quote that follows a space is not the reader's to remove.
        let cell = self.cells.get(column).unwrap_or_default().trim();
        cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or(cell)
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.cells.len().min(MAX_COLUMNS)).map(|column| self.cell(column))
    }

    /// Up to its last cell that is not empty.
    pub(super) fn width(&self) -> usize {
        (0..self.cells.len()).rfind(|&column| !self.cell(column).is_empty()).map_or(0, |last| last + 1)
    }

    fn is_total(&self) -> bool {
        let label = self.cell(0).trim_end_matches(':');
        ["total", "totals", "grand total", "sum"].iter().any(|word| label.eq_ignore_ascii_case(word))
    }

    /// A cell too many or too few would move the others to the wrong columns.
    pub(super) fn check_width(&self, columns: usize) -> Result<(), Flaw> {
        let found = if self.cells.len() < columns { self.cells.len() } else { self.width().max(columns) };
        match found == columns {
            true => Ok(()),
            false => Err(Flaw::at(self.line, format!("this row should have {columns} cells, and has {found}"))),
        }
    }
}

impl Sheet {
    fn new(rows: impl Iterator<Item = Result<Row, Flaw>>, delimiter: u8, numeric: &[usize]) -> Result<Sheet, Flaw> {
        let rows: Vec<Row> = rows.take(MAX_ROWS + 1).collect::<Result<_, _>>()?;
        if let Some(extra) = rows.get(MAX_ROWS) {
            return Err(Flaw::at(extra.line, format!("this passes the limit of {} rows", grouped(MAX_ROWS as u64))));
        }
        if let Some(last) = rows.last().filter(|row| row.is_total()) {
            return Err(Flaw::at(
                last.line,
                "this looks like a row of totals; remove it, or rename it if it is an app",
            ));
        }
        let numbers = rows.iter().flat_map(|row| numeric.iter().map(|&column| row.cell(column)));
        Ok(Sheet { notation: Notation::of(numbers, delimiter), rows })
    }

    /// `None` for an empty cell.
    pub(super) fn number(&self, row: &Row, column: usize, name: &str, kind: Kind) -> Result<Option<f64>, Flaw> {
        let cell = row.cell(column);
        let check = |number: f64| match kind {
            Kind::Amount | Kind::Count if number < 0.0 => Err("is below 0".to_owned()),
            Kind::Count | Kind::Integer if number.fract() != 0.0 => Err("is not a whole number".to_owned()),
            Kind::Count | Kind::Integer if number.abs() > i32::MAX.into() => Err("is too large".to_owned()),
            _ => Ok(number),
        };
        let number = (!cell.is_empty()).then(|| self.notation.read(cell).and_then(check)).transpose();
        number.map_err(|why| Flaw::at(row.line, format!("{name}: {} {why}", quoted(cell))))
    }
}

#[derive(Clone, Copy)]
pub(super) enum Kind {
    /// Not below 0.
    Amount,
    /// Whole, and not below 0.
    Count,
    Integer,
}
