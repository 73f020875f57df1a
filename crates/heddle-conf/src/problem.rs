//! What is wrong with a configuration, and where.

use std::fmt::{self, Write};
use std::path::Path;
use std::sync::Arc;

/// Settings that can be used, and what their owner should hear about them.
#[derive(Clone, Debug)]
pub struct Loaded<T> {
    pub settings: T,
    pub warnings: Vec<Problem>,
}

/// Every error that was found. It prints as one line for each.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}", .problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfError {
    pub problems: Vec<Problem>,
}

/// One error or warning. It prints as one line: `file:line: key: message`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub struct Problem {
    pub origin: Option<Origin>,
    pub key: Option<String>,
    pub message: String,
}

/// The key behind a setting, kept so that a later failure, such as a busy port, can name it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub key: String,
    /// `None` where no file sets the key.
    pub origin: Option<Origin>,
}

/// A place in a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub file: Arc<Path>,
    /// From 1. `None` stands for the whole file.
    pub line: Option<usize>,
}

impl Source {
    pub fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem { origin: self.origin.clone(), key: Some(self.key.clone()), message: message.to_string() }
    }
}

impl Origin {
    pub(crate) fn whole(file: &Path) -> Origin {
        Origin { file: file.into(), line: None }
    }

    pub(crate) fn at_line(&self, line: usize) -> Origin {
        Origin { file: self.file.clone(), line: Some(line) }
    }

    pub(crate) fn problem(&self, message: impl fmt::Display) -> Problem {
        Problem { origin: Some(self.clone()), key: None, message: message.to_string() }
    }
}

impl From<Problem> for ConfError {
    fn from(problem: Problem) -> ConfError {
        ConfError { problems: vec![problem] }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let origin = self.origin.iter().map(Origin::to_string);
        let parts: Vec<String> = origin.chain(self.key.clone()).chain([self.message.clone()]).collect();
        // Keys and paths are the user's text, and may hold line breaks.
        parts.join(": ").chars().try_for_each(|c| match c.is_control() {
            true => write!(f, "{}", c.escape_default()),
            false => f.write_char(c),
        })
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.origin {
            Some(origin) => write!(f, "{origin}: {}", self.key),
            None => f.write_str(&self.key),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// A value as a message shows it: in quotes, and cut short if it is long.
pub(crate) fn quoted(value: &str) -> String {
    match value.char_indices().nth(120) {
        Some((end, _)) => format!("{:?}...", &value[..end]),
        None => format!("{value:?}"),
    }
}
