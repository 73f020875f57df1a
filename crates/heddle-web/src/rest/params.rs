//! A request's query string.

use std::convert::Infallible;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::FromRequestParts;
use axum::http::Uri;
use axum::http::request::Parts;

use super::Fault;

/// Each value is tried on every app that is listed.
const MOST_VALUES: usize = 100;

/// As in Hadoop, a parameter with no value counts as absent, and one that is not known is ignored.
pub(crate) struct Params(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Params, Infallible> {
        Ok(Params::of(&parts.uri))
    }
}

impl Params {
    pub(crate) fn of(uri: &Uri) -> Params {
        Params(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub(crate) fn text_in_any_case(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, value)| key.eq_ignore_ascii_case(name) && !value.is_empty())
            .map(|(_, value)| &**value)
    }

    pub(crate) fn text(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| &**value)
    }

    /// It may be repeated, and each may have several values between commas.
    pub(crate) fn list(&self, name: &str) -> Result<Vec<String>, Fault> {
        let values = self.0.iter().filter(|(key, _)| key == name).flat_map(|(_, value)| value.split(','));
        let values: Vec<String> = values.map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned).collect();
        match values.len() {
            ..=MOST_VALUES => Ok(values),
            _ => Err(Fault::bad_request(format_args!("{name} may have at most {MOST_VALUES} values"))),
        }
    }

    pub(crate) fn number<T: FromStr + PartialOrd + Display>(&self, name: &str, least: T) -> Result<Option<T>, Fault> {
        let wrong = || Fault::bad_request(format_args!("{name} must be a whole number, {least} or more"));
        self.text(name)
            .map(|text| text.trim().parse().ok().filter(|number| *number >= least).ok_or_else(wrong))
            .transpose()
    }
}

/// The choice that prints as `text`, in any case. The error lists them.
pub(crate) fn one_of<T: Display + Copy>(what: &str, text: &str, choices: &[T]) -> Result<T, String> {
    let names = || choices.iter().map(T::to_string);
    let found = names().position(|name| name.eq_ignore_ascii_case(text.trim())).map(|at| choices[at]);
    found.ok_or_else(|| {
        format!(
            "Invalid {what} {text:.100} specified. It should be one of [{}]",
            names().collect::<Vec<_>>().join(", ")
        )
    })
}
