//! Typed access to the elements of an allocation file.
//!
//! As with [`Reader`], a getter records a bad value and returns `None`, so that one run reports every mistake.

use std::fmt::Display;
use std::time::Duration;

use heddle_model::{Acl, ResourceTypes};
use roxmltree::Node;
use strsim::osa_distance;

use super::amounts::{self, Amounts};
use crate::problem::{Problem, Source, quoted};
use crate::reader::{Reader, parse_float};
use crate::text::Text;
use crate::xml::content;

/// No real name is longer, and comparing costs the product of the lengths.
const MAX_NAME_BYTES: usize = 64;
/// A timeout of more seconds than this is never reached.
const LONGEST_TIMEOUT: u64 = 100 * 365 * 86_400;

pub(super) struct File<'a> {
    pub(super) reader: &'a mut Reader,
    pub(super) text: &'a Text,
    pub(super) types: &'a ResourceTypes,
    /// How many queue elements have been read.
    pub(super) queues: usize,
}

impl File<'_> {
    pub(super) fn source(&self, element: Node) -> Source {
        let origin = Some(self.text.origin_at(element.range().start));
        Source { key: format!("<{}>", element.tag_name().name()), origin }
    }

    pub(super) fn error(&mut self, element: Node, message: impl Display) {
        self.reader.add_error(self.problem(element, message));
    }

    pub(super) fn warn(&mut self, element: Node, message: impl Display) {
        self.reader.add_warning(self.problem(element, message));
    }

    /// Hadoop passes over an element that is not one of `known`.
    pub(super) fn unknown(&mut self, element: Node, known: &[&str]) {
        let name = element.tag_name().name();
        if name == "include" {
            return self.warn(element, "is ignored, as Hadoop follows no includes in this file; copy the text here");
        }
        match nearest(name, known) {
            Some(meant) => self.warn(element, format!("means nothing here, so it is ignored; did you mean <{meant}>?")),
            None => self.warn(element, "means nothing here, so it is ignored"),
        }
    }

    /// `expected` completes the sentence "the value is not ...".
    pub(super) fn parsed<T>(
        &mut self,
        element: Node,
        expected: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let text = content(element);
        let value = parse(text.trim());
        if value.is_none() {
            self.error(element, format!("{} is not {expected}", quoted(text.trim())));
        }
        value
    }

    /// Hadoop takes a negative limit too, and then starts no app.
    pub(super) fn count(&mut self, element: Node) -> Option<usize> {
        let count: i32 = self.parsed(element, "a whole number of apps", |text| text.parse().ok())?;
        if count < 0 {
            self.warn(element, "a negative limit lets no app run; for no limit, remove the element");
        }
        Some(usize::try_from(count).unwrap_or(0))
    }

    pub(super) fn number(&mut self, element: Node) -> Option<f32> {
        self.parsed(element, "a number, such as 0.5", parse_float)
    }

    /// The inner `None` is no limit.
    pub(super) fn am_share(&mut self, element: Node) -> Option<Option<f32>> {
        let share = self.number(element)?;
        let unlimited = (share + 1.0).abs() < 1e-4;
        if share <= 0.0 && !unlimited {
            self.warn(element, "this lets no AM start; give a fraction above 0, or -1 for no limit");
        }
        Some((!unlimited).then_some(share.clamp(0.0, 1.0)))
    }

    /// The inner `None` is never.
    pub(super) fn timeout(&mut self, element: Node) -> Option<Option<Duration>> {
        let seconds: i64 = self.parsed(element, "a whole number of seconds", |text| text.parse().ok())?;
        let seconds = u64::try_from(seconds).unwrap_or(0);
        Some((seconds <= LONGEST_TIMEOUT).then(|| Duration::from_secs(seconds)))
    }

    pub(super) fn acl(&mut self, element: Node) -> Option<Acl> {
        let text = content(element);
        if text.is_empty() {
            self.error(element, "is empty; write one space for nobody, or * for everyone");
            return None;
        }
        Some(Acl::parse(&text))
    }

    pub(super) fn amounts(&mut self, element: Node) -> Option<Amounts> {
        let text = content(element);
        let parsed = amounts::parse(text.trim(), self.types);
        parsed.map_err(|fault| self.error(element, format!("{}: {fault}", quoted(text.trim())))).ok()
    }

    fn problem(&self, element: Node, message: impl Display) -> Problem {
        self.source(element).problem(message)
    }
}

/// The name that `word` is most like, unless it is more unlike than like them all.
pub(super) fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    let word = (word.len() <= MAX_NAME_BYTES).then(|| word.to_lowercase())?;
    let (edits, name) = known.iter().map(|&name| (osa_distance(&word, &name.to_lowercase()), name)).min()?;
    (edits * 2 <= word.len().max(name.len())).then_some(name)
}
