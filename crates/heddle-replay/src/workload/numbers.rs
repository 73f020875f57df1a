//! Numbers as spreadsheets write them, with either mark for decimals and the other between thousands.

use super::LARGEST_NUMBER;

const MARKS: [char; 2] = ['.', ','];

/// The decimal mark of one file, if its numbers show which it is.
#[derive(Clone, Copy)]
pub(super) struct Notation(Option<char>);

impl Notation {
    pub(super) fn of<'a>(cells: impl Iterator<Item = &'a str>, delimiter: u8) -> Notation {
        let mut is_shown = [false; 2];
        for cell in cells.filter(|cell| cell.contains(MARKS)) {
            match readings(cell) {
                [Some(_), None] => is_shown[0] = true,
                [None, Some(_)] => is_shown[1] = true,
                _ => {}
            }
        }
        Notation(match is_shown {
            [true, false] => Some('.'),
            [false, true] => Some(','),
            // Where commas are decimal marks, spreadsheets do not put them between cells.
            [false, false] if delimiter == b',' => Some('.'),
            _ => None,
        })
    }

    /// The error ends a sentence that begins with the cell.
    pub(super) fn read(self, cell: &str) -> Result<f64, String> {
        match (readings(cell), self.0) {
            ([Some(point), Some(comma)], None) if point != comma => {
                Err(format!("could be {point} or {comma}; write it with no mark between thousands, or add a decimal"))
            }
            ([Some(_), Some(number)], Some(',')) | ([Some(number), _] | [None, Some(number)], _) => Ok(number),
            ([None, None], _) => Err("is not a number".to_owned()),
        }
        .and_then(|number| if number.abs() > LARGEST_NUMBER { Err("is too large".to_owned()) } else { Ok(number) })
    }
}

pub(super) fn is_number(cell: &str) -> bool {
    readings(cell) != [None, None]
}

/// With each of the marks as the decimal one.
fn readings(cell: &str) -> [Option<f64>; 2] {
    MARKS.map(|mark| {
        let (whole, fraction) = cell.split_once(mark).unwrap_or((cell, ""));
        let is_gap = |c: char| MARKS.contains(&c) || c.is_whitespace() || c == '\'' || c == '’';
        let parse = |text: &str| text.parse().ok().filter(|number: &f64| number.is_finite());
        if !cell.contains(is_gap) {
            return parse(cell);
        }
        let groups: Vec<&str> = whole.split(is_gap).collect();
        let first = groups[0].trim_start_matches(['+', '-']);
        let is_grouped = (1..=3).contains(&first.len())
            && !first.starts_with('0')
            && groups[1..].iter().all(|group| group.len() == 3);
        (groups.len() == 1 || is_grouped).then(|| parse(&format!("{}.{fraction}", groups.concat())))?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(cells: &[&str], delimiter: u8) -> Result<f64, String> {
        Notation::of(cells.iter().copied(), delimiter).read(cells[0])
    }

    #[test]
    fn a_number_that_has_one_reading_needs_no_other() {
        let cases = [("12", 12.0), ("1,5", 1.5), ("0,125", 0.125), ("1.234,5", 1234.5), ("1,234,567", 1_234_567.0)];
        for (cell, number) in cases.into_iter().chain([("1\u{a0}234", 1234.0), ("5,3E+10", 5.3e10), ("-2.5", -2.5)]) {
            assert_eq!(read(&[cell], b';'), Ok(number), "{cell}");
        }
    }

    #[test]
    fn one_that_has_two_follows_the_rest_of_the_file_or_is_refused() {
        assert_eq!(read(&["1.500", "2,5"], b';'), Ok(1500.0));
        assert_eq!(read(&["1.500", "2.5"], b';'), Ok(1.5));
        assert_eq!(read(&["1.500"], b','), Ok(1.5));
        assert!(read(&["1.500"], b';').unwrap_err().starts_with("could be 1.5 or 1500"));
    }

    #[test]
    fn what_is_not_a_number_is_refused() {
        for cell in ["NaN", "inf", "1e400", "1e18", "1,2,3", "12:30", "1 2", "01.02.2024", ".", "2 GB"] {
            assert!(read(&[cell], b',').is_err(), "{cell}");
        }
    }
}
