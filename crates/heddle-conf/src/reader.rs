//! Typed access to properties.
//!
//! A getter returns `None` for a key that has neither a value nor an entry in `defaults`. It also does so for a bad
//! value, which it records, so that reading goes on and one run reports every mistake.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::mem;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use heddle_model::Acl;

use crate::problem::{ConfError, Loaded, Origin, Problem, Source, quoted};
use crate::properties::{Properties, first_variable};
use crate::spelling;
use crate::xml::local_path;

/// What every daemon and client reads, in order.
pub(crate) const SITE_FILES: &[&str] = &["core-site.xml", "yarn-site.xml"];

/// Long enough to mean "never", and short enough to add to any clock.
const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);
/// One mistake can repeat in every queue, and nobody reads that far.
pub const MAX_PROBLEMS: usize = 100;

pub(crate) struct Reader {
    folder: PathBuf,
    files: Vec<PathBuf>,
    properties: Properties,
    asked: BTreeSet<String>,
    errors: Vec<Problem>,
    warnings: Vec<Problem>,
}

impl Reader {
    /// A file that is not there is passed over. A folder that is not there is a mistake.
    pub(crate) fn open(folder: &Path, names: &[&str]) -> Result<Reader, ConfError> {
        if !folder.is_dir() {
            return Err(Origin::whole(folder).problem("is not a folder; name the one that holds yarn-site.xml").into());
        }
        let files = names.iter().map(|name| folder.join(name)).filter(|path| path.try_exists().unwrap_or(true));
        Reader::open_files(folder, files.collect())
    }

    pub(crate) fn open_files(folder: &Path, files: Vec<PathBuf>) -> Result<Reader, ConfError> {
        let mut warnings = Vec::new();
        let properties = Properties::load(&files, &mut warnings)?;
        warnings.truncate(MAX_PROBLEMS);
        Ok(Reader {
            folder: folder.to_owned(),
            files,
            properties,
            asked: BTreeSet::new(),
            errors: Vec::new(),
            warnings,
        })
    }

    /// Reads the keys of one more file of the folder, which wins over these. Its errors count if it `is_needed`.
    pub(crate) fn beside<T>(&mut self, name: &str, is_needed: bool, read: impl FnOnce(&mut Reader) -> T) -> Option<T> {
        let own = Some(self.folder.join(name)).filter(|path| path.try_exists().unwrap_or(true));
        let (value, errors) = match Reader::open_files(&self.folder, self.files.iter().cloned().chain(own).collect()) {
            Ok(mut reader) => {
                let value = read(&mut reader);
                self.asked.append(&mut reader.asked);
                (Some(value), reader.errors)
            }
            Err(error) => (None, error.problems),
        };
        errors.into_iter().filter(|_| is_needed).for_each(|problem| self.add_error(problem));
        value
    }

    /// Gives up `settings` if there was any error.
    pub(crate) fn finish<T>(mut self, settings: T) -> Result<Loaded<T>, ConfError> {
        let (problems, warnings) = self.take_problems();
        if problems.is_empty() { Ok(Loaded { settings, warnings }) } else { Err(ConfError { problems }) }
    }

    /// The errors and the warnings, which then include keys that look like slips for those that were read.
    pub(crate) fn take_problems(&mut self) -> (Vec<Problem>, Vec<Problem>) {
        let asked = self.asked.clone();
        let known = spelling::Dictionary::new(&asked);
        self.explain_unread("", |key| known.complaint(key));
        (mem::take(&mut self.errors), mem::take(&mut self.warnings))
    }

    /// Warns of each key under `prefix` that nothing has read, and of which `complaint` has something to say.
    pub(crate) fn explain_unread(&mut self, prefix: &str, complaint: impl Fn(&str) -> Option<String>) {
        let keys = self.properties.keys_under(prefix);
        let unread = keys.filter(|key| key.len() <= spelling::MAX_KEY_BYTES && !self.asked.contains(*key));
        let complaints = unread.filter_map(|key| Some(self.source(key).problem(complaint(key)?)));
        for problem in complaints.take(MAX_PROBLEMS).collect::<Vec<_>>() {
            self.add_warning(problem);
        }
    }

    pub(crate) fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Counts `key` as known, without reading it.
    pub(crate) fn accept(&mut self, key: &str) {
        self.asked.insert(key.to_owned());
    }

    /// Sets `key` on behalf of `file`, whatever the files say.
    pub(crate) fn force(&mut self, key: &str, value: &str, file: &Path) {
        self.properties.force(key, value, Origin::whole(file));
    }

    pub(crate) fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The configuration folder.
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether a file sets `key`.
    pub(crate) fn is_set(&self, key: &str) -> bool {
        self.properties.origin(key).is_some()
    }

    pub(crate) fn keys_under(&self, prefix: &str) -> Vec<String> {
        self.properties.keys_under(prefix).map(str::to_owned).collect()
    }

    pub(crate) fn source(&self, key: &str) -> Source {
        Source { key: key.to_owned(), origin: self.properties.origin(key).cloned() }
    }

    pub(crate) fn error(&mut self, key: &str, message: impl Display) {
        self.add_error(self.source(key).problem(message));
    }

    pub(crate) fn warn(&mut self, key: &str, message: impl Display) {
        self.add_warning(self.source(key).problem(message));
    }

    pub(crate) fn add_error(&mut self, problem: Problem) {
        add_once(&mut self.errors, problem);
    }

    pub(crate) fn add_warning(&mut self, problem: Problem) {
        add_once(&mut self.warnings, problem);
    }

    /// Trimmed. A value of only spaces is `Some("")`.
    pub(crate) fn text(&mut self, key: &str) -> Option<String> {
        Some(self.untrimmed(key)?.trim().to_owned())
    }

    /// A space at the start of an ACL means that it names no users.
    pub(crate) fn acl(&mut self, key: &str) -> Option<Acl> {
        #[cfg(test)]
        crate::reference::note(key, "users, a space, then groups");
        Some(Acl::parse(&self.untrimmed(key)?))
    }

    pub(crate) fn untrimmed(&mut self, key: &str) -> Option<String> {
        #[cfg(test)]
        crate::reference::note(key, "text");
        self.accept(key);
        self.properties.get(key).map_err(|error| self.error(key, error)).ok()?
    }

    /// Split at commas and line breaks, without empty items.
    pub(crate) fn list(&mut self, key: &str) -> Option<Vec<String>> {
        #[cfg(test)]
        crate::reference::note(key, "a list");
        let text = self.text(key)?;
        Some(text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    /// `expected` completes the sentence "the value is not ...".
    pub(crate) fn parsed<T>(&mut self, key: &str, expected: &str, parse: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        #[cfg(test)]
        crate::reference::note(key, expected);
        let text = self.text(key)?;
        let value = parse(&text);
        if value.is_none() {
            self.reject(key, &text, expected);
        }
        value
    }

    pub(crate) fn boolean(&mut self, key: &str) -> Option<bool> {
        let parse = |text: &str| if text.is_empty() { Some(None) } else { text.to_lowercase().parse().ok().map(Some) };
        self.parsed(key, "true or false", parse)?
    }

    /// Decimal, or hexadecimal after `0x`.
    pub(crate) fn integer<T>(&mut self, key: &str, range: RangeInclusive<T>) -> Option<T>
    where
        T: TryFrom<i64> + PartialOrd + Display,
    {
        let expected = format!("a whole number from {} to {}", range.start(), range.end());
        self.parsed(key, &expected, |text| T::try_from(parse_integer(text)?).ok().filter(|value| range.contains(value)))
    }

    pub(crate) fn float(&mut self, key: &str, range: RangeInclusive<f32>) -> Option<f32> {
        let expected = match *range.end() {
            f32::MAX => format!("a number of at least {}", range.start()),
            end => format!("a number from {} to {end}", range.start()),
        };
        self.parsed(key, &expected, |text| parse_float(text).filter(|value| range.contains(value)))
    }

    /// A positive time. A bare number counts milliseconds.
    pub(crate) fn millis(&mut self, key: &str) -> Option<Duration> {
        self.parsed(key, "a positive number of milliseconds", |text| parse_duration(text, 1))
    }

    /// A positive time. A bare number counts seconds.
    pub(crate) fn seconds(&mut self, key: &str) -> Option<Duration> {
        self.parsed(key, "a positive number of seconds", |text| parse_duration(text, 1000))
    }

    /// A path or a `file:` URI. `None` if the value is blank.
    pub(crate) fn path(&mut self, key: &str) -> Option<PathBuf> {
        let text = self.text(key).filter(|text| !text.is_empty())?;
        self.path_in(key, &text)
    }

    /// `text` is the value of `key`, or one item of it.
    pub(crate) fn path_in(&mut self, key: &str, text: &str) -> Option<PathBuf> {
        let path = local_path(text).filter(|_| first_variable(text).is_none());
        if path.is_none() {
            self.reject(key, text, "a path on this machine");
        }
        path
    }

    fn reject(&mut self, key: &str, text: &str, expected: &str) {
        match first_variable(text) {
            Some(span) => self.error(key, format!("{} has no value; define it or remove it", quoted(&text[span]))),
            None => self.error(key, format!("{} is not {expected}", quoted(text))),
        }
    }
}

/// As Java reads one, which allows a trailing `f` or `d`.
pub(crate) fn parse_float(text: &str) -> Option<f32> {
    text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text).parse().ok().filter(|value: &f32| value.is_finite())
}

fn parse_integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or(("", text), |digits| ("-", digits));
    match digits.strip_prefix("0x").or_else(|| digits.strip_prefix("0X")) {
        Some(hex) => i64::from_str_radix(&format!("{sign}{hex}"), 16).ok(),
        None => text.parse().ok(),
    }
}

fn parse_duration(text: &str, bare_unit_ms: u64) -> Option<Duration> {
    const UNITS: [(&str, u64); 5] = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];
    let text = text.to_lowercase();
    let with_unit = || UNITS.iter().find_map(|(unit, ms)| Some((text.strip_suffix(unit)?.parse().ok()?, *ms)));
    let (count, unit_ms) = parse_integer(&text).map(|count| (count, bare_unit_ms)).or_else(with_unit)?;
    let count = u64::try_from(count).ok().filter(|&count| count > 0)?;
    Some(Duration::from_millis(count.saturating_mul(unit_ms)).min(LONGEST_DURATION))
}

fn add_once(problems: &mut Vec<Problem>, problem: Problem) {
    if problems.len() < MAX_PROBLEMS && !problems.contains(&problem) {
        problems.push(problem);
    }
}
