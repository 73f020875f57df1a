//! The report for a terminal.

use unicode_width::UnicodeWidthStr;

use super::Report;
use super::tables::Table;
use crate::words::counted;

const QUEUES_SHOWN: usize = 40;

impl Report {
    pub fn text(&self) -> String {
        let mut sections = vec![format!("{}\n{}", self.file, self.summary)];
        for side in &self.sides {
            sections.push([side.prefixed(&side.setup.folder), side.setup.describe(), side.verdict()].join("\n"));
        }
        sections.extend(self.tables(QUEUES_SHOWN).iter().map(|table| self.lay_out(table)));
        for (title, lines) in [("Assumed", &self.assumptions), ("Did not finish", &self.failures())] {
            if !lines.is_empty() {
                sections.push(lines.iter().fold(format!("{title}:"), |text, line| format!("{text}\n- {line}")));
            }
        }
        sections.join("\n\n") + "\n"
    }

    /// With two replays, each column holds `A | B`.
    fn lay_out(&self, table: &Table) -> String {
        let sides = self.sides.len();
        let letters = self.sides.iter().map(|side| side.letter.to_owned()).cycle().take(table.headings.len() * sides);
        let letters = (sides > 1).then(|| (String::new(), letters.collect::<Vec<_>>()));
        let rows: Vec<_> = letters.iter().chain(&table.rows).collect();
        let widest = |at: usize| rows.iter().map(|(_, cells)| cells[at].len()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..table.headings.len() * sides).map(widest).collect();
        let mut lines = vec![("QUEUE", table.headings.iter().map(|heading| heading.to_uppercase()).collect())];
        for (name, cells) in &rows {
            let pair = |(cells, widths): (&[String], &[usize])| match (cells, widths) {
                ([a, b], &[left, right]) => format!("{a:>left$} | {b:right$}"),
                _ => cells.concat(),
            };
            lines.push((name, cells.chunks(sides).zip(widths.chunks(sides)).map(pair).collect::<Vec<_>>()));
        }
        let name_width = lines.iter().map(|(name, _)| name.width()).max().unwrap_or(0);
        let mut text = format!("{}. {}", table.title, table.legend);
        let widest = |at: usize| lines.iter().map(|(_, cells)| cells[at].len()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..table.headings.len()).map(widest).collect();
        for (name, cells) in &lines {
            let cells: String = cells.iter().zip(&widths).map(|(cell, &width)| format!("   {cell:width$}")).collect();
            text += format!("\n{name}{}{cells}", " ".repeat(name_width - name.width())).trim_end();
        }
        if table.unlisted > 0 {
            text += &format!("\nNot listed: {} that used less.", counted(table.unlisted as u64, "queue"));
        }
        text
    }
}
