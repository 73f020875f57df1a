//! The keys of a folder's files, merged in order, and the expansion of `${variables}` in their values.

use std::collections::{BTreeMap, HashSet};
use std::env;
use std::ops::{Bound, Range};
use std::path::PathBuf;

use crate::defaults::{current_name, default_of, system_property};
use crate::problem::{ConfError, Origin, Problem};
use crate::xml::{Listing, Property};

/// Hadoop gives up at its twentieth substitution.
const MAX_SUBSTITUTIONS: usize = 19;
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Default)]
pub(crate) struct Properties {
    values: BTreeMap<String, (String, Origin)>,
    final_keys: HashSet<String>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadVariables {
    #[error("it needs more than {MAX_SUBSTITUTIONS} substitutions; look for variables that name each other")]
    TooDeep,
    #[error("its value is longer than the limit of {} MiB", MAX_VALUE_BYTES >> 20)]
    TooLong,
}

impl Properties {
    pub(crate) fn load(files: &[PathBuf], warnings: &mut Vec<Problem>) -> Result<Properties, ConfError> {
        let (mut properties, mut problems) = (Properties::default(), Vec::new());
        for path in files {
            match Listing::read(path) {
                Ok(listing) => {
                    warnings.extend(listing.warnings);
                    warnings.extend(listing.properties.into_iter().filter_map(|property| properties.add(property)));
                }
                Err(problem) => problems.push(problem),
            }
        }
        if problems.is_empty() { Ok(properties) } else { Err(ConfError { problems }) }
    }

    pub(crate) fn force(&mut self, key: &str, value: &str, origin: Origin) {
        self.values.insert(key.to_owned(), (value.to_owned(), origin));
    }

    /// Where a file sets `key`, if one does.
    pub(crate) fn origin(&self, key: &str) -> Option<&Origin> {
        self.values.get(key).map(|(_, origin)| origin)
    }

    /// The keys that files set, in order.
    pub(crate) fn keys_under<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a str> {
        let from = self.values.range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        from.map(|(key, _)| key.as_str()).take_while(move |key| key.starts_with(prefix))
    }

    /// The value or the default, with variables expanded from the left until one has no value.
    pub(crate) fn get(&self, key: &str) -> Result<Option<String>, BadVariables> {
        let Some(written) = self.written(key) else { return Ok(None) };
        let mut value = written.to_owned();
        for _ in 0..=MAX_SUBSTITUTIONS {
            if value.len() > MAX_VALUE_BYTES {
                return Err(BadVariables::TooLong);
            }
            let Some(span) = first_variable(&value) else { return Ok(Some(value)) };
            let reference = &value[span.clone()];
            match self.variable(&reference[2..reference.len() - 1]) {
                None => return Ok(Some(value)),
                Some(replacement) if replacement.contains(reference) => return Ok(Some(written.to_owned())),
                Some(replacement) => value.replace_range(span, &replacement),
            }
        }
        Err(BadVariables::TooDeep)
    }

    /// Returns a warning if the key was final.
    fn add(&mut self, property: Property) -> Option<Problem> {
        let key = current_name(&property.key).to_owned();
        if self.final_keys.contains(&key) {
            let (kept, kept_at) = self.values.get(&key)?;
            let problem = property.origin.problem(format!("is ignored, because {kept_at} makes it final"));
            return (property.value? != *kept).then_some(Problem { key: Some(key), ..problem });
        }
        if property.is_final {
            self.final_keys.insert(key.clone());
        }
        self.values.insert(key, (property.value?, property.origin));
        None
    }

    fn written(&self, key: &str) -> Option<&str> {
        let key = current_name(key);
        self.values.get(key).map(|(value, _)| value.as_str()).or_else(|| default_of(key))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let outside = name.strip_prefix("env.").map_or_else(|| system_property(name), environment);
        outside.or_else(|| self.written(name).map(str::to_owned))
    }
}

/// The leftmost `${name}` whose name has no space or `$`. So of two nested variables, the inner comes first.
pub(crate) fn first_variable(value: &str) -> Option<Range<usize>> {
    value.match_indices("${").find_map(|(start, _)| {
        let rest = &value[start + 2..];
        let length = rest.find(['}', '$', ' '])?;
        (length > 0 && rest[length..].starts_with('}')).then_some(start..start + length + 3)
    })
}

/// `NAME`, `NAME-default` or `NAME:-default`, as in a shell.
fn environment(expression: &str) -> Option<String> {
    let Some((name, default)) = expression.split_once('-') else { return env::var(expression).ok() };
    let value = match name.strip_suffix(':') {
        Some(name) => env::var(name).ok().filter(|value| !value.is_empty()),
        None => env::var(name).ok(),
    };
    Some(value.unwrap_or_else(|| default.to_owned()))
}

#[cfg(test)]
mod tests;
