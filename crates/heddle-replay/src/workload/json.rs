//! JSON objects that know where they are in their file. Both histories and SLS traces come this way.

use std::collections::BTreeMap;

use serde_json::Deserializer;
use serde_json::value::RawValue;

use super::{Flaw, LARGEST_NUMBER, Workload, history, line_at, sls};
use crate::args::Shapes;
use crate::words::quoted;

pub(super) struct Object<'a> {
    file: &'a str,
    /// Its own part of the file.
    source: &'a str,
    fields: BTreeMap<String, &'a RawValue>,
}

/// A file may hold any number of objects, one after another or in a list.
pub(super) fn read(file: &str, shapes: &Shapes) -> Result<Workload, Flaw> {
    let mut values = Vec::new();
    for value in Deserializer::from_str(file).into_iter::<&RawValue>() {
        let value = value.map_err(|error| Flaw::at(error.line(), format!("this is not valid JSON: {error}")))?;
        values.append(&mut items(value));
    }
    let mut objects = values.into_iter().map(|value| Object::new(file, value)).peekable();
    match objects.peek() {
        Some(Ok(first)) if first.fields.keys().any(|key| sls::is_key(key)) => sls::read(objects),
        _ => history::read(objects, shapes),
    }
}

/// Hadoop writes some lists of one as the item alone.
fn items(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value])
}

impl<'a> Object<'a> {
    fn new(file: &'a str, value: &'a RawValue) -> Result<Object<'a>, Flaw> {
        let mut object = Object { file, source: value.get(), fields: BTreeMap::new() };
        object.fields = serde_json::from_str(object.source)
            .map_err(|_| object.flaw(format!("{} should be an object in braces", quoted(object.source))))?;
        Ok(object)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.fields.contains_key(key)
    }

    pub(super) fn objects(&self, key: &str) -> impl Iterator<Item = Result<Object<'a>, Flaw>> + use<'a> {
        let file = self.file;
        self.value(key).map(items).unwrap_or_default().into_iter().map(move |value| Object::new(file, value))
    }

    /// A string, or any other value as it is written. `None` if it is empty.
    pub(super) fn text(&self, key: &str) -> Option<String> {
        let source = self.value(key)?.get();
        let text = serde_json::from_str::<String>(source).unwrap_or_else(|_| source.to_owned());
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    /// It may be in quotes, as Hadoop allows.
    pub(super) fn integer(&self, key: &str) -> Result<Option<i64>, Flaw> {
        self.number(key, -LARGEST_NUMBER, "a whole number")
    }

    pub(super) fn count(&self, key: &str) -> Result<Option<i64>, Flaw> {
        self.number(key, 0.0, "a whole number of 0 or more")
    }

    pub(super) fn priority(&self, key: &str) -> Result<Option<i32>, Flaw> {
        Ok(self.integer(key)?.map(|number| number.clamp(i32::MIN.into(), i32::MAX.into()) as i32))
    }

    pub(super) fn flaw(&self, message: impl AsRef<str>) -> Flaw {
        self.flaw_at(self.source, message.as_ref())
    }

    fn number(&self, key: &str, least: f64, expected: &str) -> Result<Option<i64>, Flaw> {
        let Some(text) = self.text(key) else { return Ok(None) };
        match text.parse::<f64>() {
            Ok(number) if number.fract() == 0.0 && (least..=LARGEST_NUMBER).contains(&number) => {
                Ok(Some(number as i64))
            }
            _ => Err(self.flaw_at(self.fields[key].get(), &format!("{key}: {} is not {expected}", quoted(&text)))),
        }
    }

    fn value(&self, key: &str) -> Option<&'a RawValue> {
        self.fields.get(key).copied().filter(|value| value.get() != "null")
    }

    /// Hadoop writes a whole history on one line, so the id is given too.
    fn flaw_at(&self, part: &str, message: &str) -> Flaw {
        let id = self.text("id").or_else(|| self.text("job.id")).map(|id| format!("{}: ", quoted(&id)));
        let offset = part.as_ptr().addr() - self.file.as_ptr().addr();
        Flaw::at(line_at(self.file, offset), id.unwrap_or_default() + message)
    }
}
