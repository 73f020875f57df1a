//! Standard output: how much room it has, and how to write other people's text to it.

use std::env;
use std::io::{self, ErrorKind, IsTerminal, Write};

use anyhow::{Result, anyhow};
use console::Term;
use heddle_model::drives_terminal;
use serde_json::Value;

/// How many rows a listing shows on a terminal, unless it is told otherwise.
const USUAL_ROWS: usize = 100;

#[derive(Clone, Copy)]
pub(crate) struct Screen {
    pub(crate) width: usize,
    pub(crate) height: usize,
}

#[derive(Debug, thiserror::Error)]
#[error("the output is closed")]
pub(crate) struct Closed;

#[derive(clap::Args)]
pub(crate) struct Listing {
    /// Show at most this many [default: 100 in a table on a terminal, and otherwise all]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

impl Screen {
    /// `None` unless the output is a terminal.
    pub(crate) fn of_terminal() -> Option<Screen> {
        let (height, width) = io::stdout().is_terminal().then(|| Term::stdout().size())?;
        Some(Screen { width: width.into(), height: height.into() })
    }

    /// For a drawing, which needs a size even in a file.
    pub(crate) fn or_usual() -> Screen {
        let named = |variable: &str, usual| env::var(variable).ok().and_then(|text| text.parse().ok()).unwrap_or(usual);
        let usual = || Screen { width: named("COLUMNS", 100_u16).into(), height: named("LINES", 50).into() };
        Screen::of_terminal().unwrap_or_else(usual)
    }
}

impl Listing {
    /// Prints the first items as JSON or as text, and says if there are more.
    pub(crate) fn show<T>(
        &self,
        items: &[T],
        as_json: Option<impl Fn(&T) -> Value>,
        as_text: impl Fn(&[T]) -> String,
    ) -> Result<()> {
        let usual = (as_json.is_none() && io::stdout().is_terminal()).then_some(USUAL_ROWS);
        let shown = &items[..self.limit.or(usual).unwrap_or(usize::MAX).min(items.len())];
        match as_json {
            Some(as_json) => print_json(&shown.iter().map(as_json).collect())?,
            None => print_line(&as_text(shown))?,
        }
        if shown.len() < items.len() {
            note(&format!("these are {} of {}; --limit shows more", shown.len(), items.len()));
        }
        Ok(())
    }
}

/// Names, diagnostics and logs are other people's text, and must not drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace("\r\n", "\n").replace(|c| drives_terminal(c) && !"\n\t".contains(c), "\u{fffd}")
}

/// For a place where a line's end would let the text pass for more rows.
pub(crate) fn one_line(text: &str) -> String {
    printable(text.trim_end()).replace(['\n', '\t'], " ")
}

/// Writes text that is the program's own, or has been made printable. A reader that has gone is no failure.
pub fn print(text: &str) -> Result<()> {
    write(text.as_bytes()).or_else(|error| if error.is::<Closed>() { Ok(()) } else { Err(error) })
}

/// Fails with [`Closed`] if the reader has gone.
pub(crate) fn write(bytes: &[u8]) -> Result<()> {
    let mut out = io::stdout().lock();
    out.write_all(bytes).and_then(|()| out.flush()).map_err(|error| match error.kind() {
        ErrorKind::BrokenPipe => Closed.into(),
        _ => anyhow!("cannot write the output: {error}"),
    })
}

/// The command goes on if the reader has gone, as it may have more to change.
pub(crate) fn print_line(text: &str) -> Result<()> {
    print(&(printable(text) + "\n"))
}

pub fn print_json(value: &Value) -> Result<()> {
    print(&(json_text(value) + "\n"))
}

/// JSON requires only some of the characters that drive a terminal to be escaped.
fn json_text(value: &Value) -> String {
    let mut text = String::new();
    for c in format!("{value:#}").chars() {
        match drives_terminal(c) && c != '\n' {
            true => text.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => text.push(c),
        }
    }
    text
}

/// On standard error, where it does not mix with what scripts read.
pub(crate) fn note(line: &str) {
    let _ = writeln!(io::stderr(), "heddle: {}", printable(line));
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\u{9b}b\u{202e}\rc\r\n\td";

    #[test]
    fn text_cannot_drive_a_terminal() {
        assert_eq!(printable(HOSTILE), "a\u{fffd}[2J\u{fffd}b\u{fffd}\u{fffd}c\n\td");
        assert!(!one_line(HOSTILE).contains(drives_terminal));
    }

    #[test]
    fn json_cannot_either_and_loses_nothing() {
        let text = json_text(&HOSTILE.into());
        assert!(text.is_ascii() && !text.contains(drives_terminal), "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), HOSTILE);
    }
}
