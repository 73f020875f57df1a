//! A sentence as words, taken one at a time, and errors that point at one of them.

use std::fmt;
use std::ops::Range;

use console::measure_text_width;
use heddle_model::Time;

use crate::screen::one_line;

/// Where something is in the sentence, in bytes.
pub(crate) type Place = Range<usize>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct BadWords {
    pub(crate) place: Place,
    /// What is wrong, with a right form.
    pub(crate) complaint: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'a> {
    rest: &'a [(Place, String)],
    /// Where the last word that was taken ends.
    end: usize,
}

/// As in `1 day 2 hours 30 minutes`.
const MOST_WORDS_IN_A_LENGTH: usize = 8;
/// Far above what a plan takes, and low enough that no sum of lengths overflows.
const LONGEST: i64 = 100 * 366 * 86_400_000;

/// In lower case. A comma parts words, unless it is inside a number.
pub(crate) fn split(sentence: &str) -> Vec<(Place, String)> {
    let is_digit = |at: Option<usize>| at.and_then(|at| sentence.as_bytes().get(at)).is_some_and(u8::is_ascii_digit);
    let parts = |&(at, c): &(usize, char)| match c {
        ',' | ';' => !(is_digit(at.checked_sub(1)) && is_digit(Some(at + 1))),
        '.' => at + 1 == sentence.len(),
        _ => c.is_whitespace(),
    };
    let (mut words, mut start) = (Vec::new(), 0);
    for (at, c) in sentence.char_indices().filter(parts).chain([(sentence.len(), ' ')]) {
        if start < at {
            words.push((start..at, sentence[start..at].to_lowercase()));
        }
        start = at + c.len_utf8();
    }
    words
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(words: &'a [(Place, String)]) -> Cursor<'a> {
        Cursor { rest: words, end: 0 }
    }

    pub(crate) fn is_at_start(&self) -> bool {
        self.end == 0
    }

    pub(crate) fn is_done(&self) -> bool {
        self.rest.is_empty()
    }

    pub(crate) fn next(&mut self) -> Option<&'a str> {
        let ((place, word), rest) = self.rest.split_first()?;
        *self = Cursor { rest, end: place.end };
        Some(word)
    }

    /// Takes nothing unless `read` succeeds.
    pub(crate) fn attempt<T>(&mut self, read: impl FnOnce(&mut Cursor<'a>) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    /// Takes the first of these phrases that comes next.
    pub(crate) fn take(&mut self, phrases: &[&str]) -> bool {
        let matches = |ahead: &mut Cursor<'_>, phrase: &str| phrase.split(' ').all(|word| ahead.next() == Some(word));
        phrases.iter().any(|phrase| self.attempt(|ahead| matches(ahead, phrase).then_some(())).is_some())
    }

    /// Takes the most words that `parse` can read, up to `most`.
    pub(crate) fn longest<T>(&mut self, most: usize, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        (1..=most).rev().find_map(|count| {
            self.attempt(|ahead| parse(&(0..count).map(|_| ahead.next()).collect::<Option<Vec<_>>>()?.join(" ")))
        })
    }

    /// In milliseconds, above zero.
    pub(crate) fn length(&mut self) -> Option<i64> {
        self.longest(MOST_WORDS_IN_A_LENGTH, |text| {
            let length = match text.strip_prefix("an ").or_else(|| text.strip_prefix("a ")) {
                _ if ends_in_memory(text) => return None,
                _ if text == "half an hour" => humantime::parse_duration("30m"),
                Some(unit) if unit.starts_with(char::is_alphabetic) => humantime::parse_duration(&format!("1{unit}")),
                _ => humantime::parse_duration(text),
            };
            Some((Time(0) + length.ok()?).0.min(LONGEST)).filter(|&millis| millis > 0)
        })
    }

    /// Of the next word, or just past the last.
    pub(crate) fn place(&self) -> Place {
        self.rest.first().map_or(self.end..self.end, |(place, _)| place.clone())
    }

    /// Of what has been taken since `earlier`.
    pub(crate) fn place_since(&self, earlier: &Cursor<'_>) -> Place {
        earlier.place().start..self.end.max(earlier.place().end)
    }

    pub(crate) fn expected(&self, what: &str) -> BadWords {
        BadWords::at(&self.place(), format_args!("expected {what}"))
    }
}

/// As in `3h 512m`. What follows a larger unit as minutes is under 60.
fn ends_in_memory(text: &str) -> bool {
    let last = text.strip_suffix('m').and_then(|rest| rest.trim_end().rsplit_once(' '));
    last.is_some_and(|(_, number)| number.parse::<f64>().is_ok_and(|number| number >= 60.0))
}

impl BadWords {
    pub(crate) fn at(place: &Place, complaint: impl fmt::Display) -> BadWords {
        BadWords { place: place.clone(), complaint: complaint.to_string() }
    }

    /// The complaint, the sentence, and a mark under the words.
    pub(crate) fn shown_in(&self, sentence: &str) -> anyhow::Error {
        let width = |place: Place| measure_text_width(&one_line(&format!("{}.", &sentence[place]))) - 1;
        let (indent, marks) = (width(0..self.place.start), width(self.place.clone()).max(1));
        anyhow::anyhow!("{}\n  {}\n  {}{}", self.complaint, one_line(sentence), " ".repeat(indent), "^".repeat(marks))
    }
}
