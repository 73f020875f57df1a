//! Writes pieces of several logs to one output.

use std::io::{self, IsTerminal};

use anyhow::Result;
use console::strip_ansi_codes;

use crate::screen::{one_line, printable, write};

pub(super) struct Printer {
    /// Whether a heading says where each stretch is from.
    has_headings: bool,
    is_terminal: bool,
    last_title: String,
    is_mid_line: bool,
}

/// A line that is longer is passed on in parts.
const LONGEST_HELD: usize = 64 << 10;

impl Printer {
    pub(super) fn new(has_headings: bool) -> Printer {
        Printer { has_headings, is_terminal: io::stdout().is_terminal(), last_title: String::new(), is_mid_line: false }
    }

    /// Leaves an unfinished line in `bytes`, so that no heading and no character is cut in two.
    pub(super) fn whole_lines(&mut self, title: &str, bytes: &mut Vec<u8>) -> Result<()> {
        let whole = bytes.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
        let rest = bytes.split_off(if bytes.len() - whole > LONGEST_HELD { bytes.len() } else { whole });
        self.all(title, &std::mem::replace(bytes, rest))
    }

    pub(super) fn all(&mut self, title: &str, bytes: &[u8]) -> Result<()> {
        write(&self.render(title, bytes))
    }

    /// So that a note or the prompt starts on a line of its own.
    pub(super) fn finish(&mut self) -> Result<()> {
        write(if self.is_mid_line && self.is_terminal { b"\n" } else { b"" })
    }

    /// A file or a pipe gets the log's own bytes.
    fn render(&mut self, title: &str, bytes: &[u8]) -> Vec<u8> {
        let Some(&last) = bytes.last() else { return Vec::new() };
        let mut out = Vec::new();
        if self.has_headings && self.last_title != title {
            let gap = "\n".repeat(usize::from(self.is_mid_line) + usize::from(!self.last_title.is_empty()));
            out.extend(format!("{gap}==> {} <==\n", one_line(title)).bytes());
            self.last_title = title.to_owned();
        }
        self.is_mid_line = last != b'\n';
        if self.is_terminal {
            let text = strip_ansi_codes(&String::from_utf8_lossy(bytes)).replace("\r\n", "\n").replace('\r', "\n");
            out.extend(printable(&text).bytes());
        } else {
            out.extend(bytes);
        }
        out
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_terminal_gets_only_text_under_each_heading() {
        let mut printer = Printer { is_terminal: true, ..Printer::new(true) };
        let pieces: [(&str, &[u8]); 4] =
            [("a", b"\x1b[31mred\x1b[0m\r\n"), ("a", b"1%\r2%\x07\xff"), ("c", b""), ("b\x1b\n.", b"x\n")];
        let shown: Vec<u8> = pieces.iter().flat_map(|(title, bytes)| printer.render(title, bytes)).collect();
        assert_eq!(
            String::from_utf8(shown).unwrap(),
            "==> a <==\nred\n1%\n2%\u{fffd}\u{fffd}\n\n==> b\u{fffd} . <==\nx\n"
        );
    }
}
