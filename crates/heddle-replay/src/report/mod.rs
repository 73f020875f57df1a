//! The outcome of one replay or two, for a terminal and as a page.

mod html;
mod plot;
mod tables;
mod text;

use std::cmp::Reverse;
use std::path::Path;

use crate::replay::{Fate, Outcome};
use crate::setup::Setup;
use crate::words::{self, counted, grouped, plain, quoted, span};
use crate::workload::Workload;

/// The names of the two replays.
const LETTERS: [&str; 2] = ["A", "B"];
/// How many kinds of failure are listed for each replay.
const FAILURES_SHOWN: usize = 10;
const ALWAYS_ASSUMED: &str = "Containers start the moment that they are granted, on any node, and nothing fails. A \
    preempted task starts again from nothing. ACLs and reservations play no part.";

/// What [`simulate`](crate::simulate) found. The same input gives the same report, byte for byte.
pub struct Report {
    file: String,
    /// The workload, in a sentence.
    summary: String,
    assumptions: Vec<String>,
    sides: Vec<Side>,
}

struct Side {
    /// Empty if there is no other side.
    letter: &'static str,
    setup: Setup,
    outcome: Outcome,
}

impl Report {
    pub(crate) fn new(file: &Path, workload: &Workload, replays: Vec<(Setup, Outcome)>) -> Report {
        let letters = if replays.len() > 1 { LETTERS } else { [""; 2] };
        let sides = replays.into_iter().zip(letters).map(|((setup, outcome), letter)| Side { letter, setup, outcome });
        let sides: Vec<Side> = sides.collect();
        let mut assumptions: Vec<String> = sides[0].setup.guess.iter().cloned().collect();
        for side in &sides {
            for note in side.notes() {
                let is_shared = sides.iter().all(|other| other.notes().any(|own| own == note));
                let note = if is_shared { note.clone() } else { side.prefixed(note) };
                if !assumptions.contains(&note) {
                    assumptions.push(note);
                }
            }
        }
        assumptions.extend(workload.notes.iter().cloned().chain([ALWAYS_ASSUMED.to_owned()]));
        let summary = format!(
            "Read as {}: {} with {}, submitted over {}.",
            workload.format,
            counted(workload.apps.len() as u64, "app"),
            counted(workload.tasks, "task"),
            span(workload.apps.last().map_or(0, |app| app.submitted))
        );
        Report {
            file: words::path(file),
            summary,
            assumptions: assumptions.iter().map(|note| plain(note)).collect(),
            sides,
        }
    }

    /// Whether every app ended, in whatever way.
    pub fn is_complete(&self) -> bool {
        let is_complete = |side: &Side| side.outcome.cut.is_none() && side.count(Fate::Stuck) == 0;
        self.sides.iter().all(is_complete)
    }

    /// The queues of either replay, those that used most first.
    fn busiest_queues(&self) -> Vec<&str> {
        let tallies = self.sides.iter().flat_map(|side| side.outcome.queues());
        let mut paths: Vec<&str> = tallies.map(|tally| &*tally.path).collect();
        paths.sort_unstable();
        paths.dedup();
        let used = |path: &str| -> f64 {
            self.sides.iter().filter_map(|side| side.outcome.queue(path)).map(|tally| tally.share.area()).sum()
        };
        paths.sort_by_cached_key(|path| Reverse(used(path) as u64));
        paths
    }

    /// The apps that did not finish, with why.
    fn failures(&self) -> Vec<String> {
        self.sides
            .iter()
            .flat_map(|side| side.failures().into_iter().map(|line| plain(&side.prefixed(&line))))
            .collect()
    }
}

impl Side {
    fn notes(&self) -> impl Iterator<Item = &String> {
        self.setup.notes.iter().chain(&self.outcome.notes)
    }

    fn prefixed(&self, text: &str) -> String {
        if self.letter.is_empty() { text.to_owned() } else { format!("{}: {text}", self.letter) }
    }

    fn count(&self, fate: Fate) -> u64 {
        self.outcome.failures().filter(|(own, ..)| *own == fate).map(|(.., failure)| failure.count).sum()
    }

    fn verdict(&self) -> String {
        let finished = counted(self.outcome.all().turnarounds.len() as u64, "app");
        let others = [Fate::Rejected, Fate::Killed, Fate::Stuck].map(|fate| match self.count(fate) {
            0 => String::new(),
            count => format!(", {} {}", grouped(count), fate_words(fate)),
        });
        format!("{finished} finished{}. The replay covers {}.", others.concat(), span(self.outcome.end))
    }

    fn failures(&self) -> Vec<String> {
        let mut failures: Vec<_> = self.outcome.failures().collect();
        failures.sort_by_key(|(fate, _, failure)| (*fate, Reverse(failure.count)));
        let unlisted: u64 = failures.iter().skip(FAILURES_SHOWN).map(|(.., failure)| failure.count).sum();
        let lines = failures.into_iter().take(FAILURES_SHOWN).map(|(fate, queue, failure)| {
            let (apps, example) = (counted(failure.count, "app"), quoted(&failure.app));
            format!("{apps} in {queue} {}, such as {example}: {}", fate_words(fate), failure.why)
        });
        let rest = (unlisted > 0).then(|| format!("{} more did not finish.", grouped(unlisted)));
        self.outcome.cut.iter().cloned().chain(lines).chain(rest).collect()
    }
}

fn fate_words(fate: Fate) -> &'static str {
    match fate {
        Fate::Stuck => "could never finish",
        Fate::Rejected => "rejected",
        Fate::Killed => "killed",
    }
}
