//! A request's body, in JSON or XML.

use std::fmt::Display;
use std::str::FromStr;
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use serde_json::Value;

use super::{Fault, Format, one_of, xml};

const MOST_BYTES: usize = 1 << 20;
const BODY_PATIENCE: Duration = Duration::from_secs(10);

pub(crate) struct Document(Value);

/// A part of a document, which may be absent.
///
/// XML has neither types nor lists, and Hadoop is as lenient with JSON. So a number may be text, and a list of one
/// may be that one.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    name: &'static str,
    value: &'a Value,
    /// Whether this is really a part above the one that was asked for, which has no fields to go down into.
    is_dead_end: bool,
}

pub(crate) async fn read_body(body: Body) -> Result<Bytes, Fault> {
    let refused = |status, why: String| Fault::jax(status, "WebApplication", why);
    let too_long = || refused(StatusCode::PAYLOAD_TOO_LARGE, format!("A body may have at most {MOST_BYTES} bytes"));
    let too_slow = |_| refused(StatusCode::REQUEST_TIMEOUT, format!("A body must arrive within {BODY_PATIENCE:?}"));
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_long());
    }
    tokio::time::timeout(BODY_PATIENCE, to_bytes(body, MOST_BYTES)).await.map_err(too_slow)?.map_err(|_| too_long())
}

impl<S: Sync> FromRequest<S> for Document {
    type Rejection = Fault;

    async fn from_request(request: Request, _: &S) -> Result<Document, Fault> {
        // No form can send these types, and a script on another site must ask first.
        let content_type = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let format = content_type.and_then(Format::of_type).ok_or_else(|| {
            let message = "The Content-Type must be application/json or application/xml";
            Fault::jax(StatusCode::UNSUPPORTED_MEDIA_TYPE, "NotSupported", message)
        })?;
        let bytes = read_body(request.into_body()).await?;
        let unreadable = |why: String| Fault::bad_request(format_args!("The body cannot be read: {why}"));
        let text =
            str::from_utf8(&bytes).map_err(|error| unreadable(error.to_string()))?.trim_start_matches('\u{feff}');
        match format {
            Format::Json => serde_json::from_str(text).map_err(|error| error.to_string()),
            Format::Xml => xml::read(text),
        }
        .map(Document)
        .map_err(unreadable)
    }
}

impl Document {
    /// Hadoop's releases differ on whether JSON names the outermost element, so it may or may not.
    pub(crate) fn root(&self, name: &'static str) -> Field<'_> {
        Field { name, value: self.0.get(name).filter(|inner| inner.is_object()).unwrap_or(&self.0), is_dead_end: false }
    }
}

impl<'a> Field<'a> {
    pub(crate) fn get(&self, name: &'static str) -> Field<'a> {
        // An empty element reads as blank text.
        let is_blank = self.value.is_null() || self.value.as_str().is_some_and(|text| text.trim().is_empty());
        match self.value.is_object() || is_blank {
            true => Field { name, value: &self.value[name], is_dead_end: false },
            false => Field { is_dead_end: true, ..*self },
        }
    }

    pub(crate) fn is_present(&self) -> bool {
        !self.value.is_null()
    }

    pub(crate) fn items(&self) -> impl Iterator<Item = Field<'a>> + use<'a> {
        let (list, items) = (*self, self.value.as_array().filter(|_| !self.is_dead_end));
        let items = items.map_or(std::slice::from_ref(self.value), Vec::as_slice);
        items.iter().map(move |value| Field { value, ..list }).filter(Field::is_present)
    }

    /// A map, which JAXB writes as a list of entries.
    pub(crate) fn entries(&self) -> Result<Vec<(String, Field<'a>)>, Fault> {
        if self.value.as_object().is_some_and(|fields| fields.keys().any(|key| key != "entry")) {
            return Err(self.wrong("must be a list named entry, with a key and a value in each"));
        }
        self.get("entry").items().map(|entry| Ok((entry.get("key").required()?, entry.get("value")))).collect()
    }

    pub(crate) fn text(&self) -> Result<Option<String>, Fault> {
        match self.value {
            _ if self.is_dead_end => Err(self.wrong("must be an object with named fields")),
            Value::Null => Ok(None),
            Value::String(text) => Ok(Some(text.clone())),
            Value::Bool(_) | Value::Number(_) => Ok(Some(self.value.to_string())),
            Value::Array(_) | Value::Object(_) => Err(self.wrong("must be a single value")),
        }
    }

    pub(crate) fn texts(&self) -> Result<Vec<String>, Fault> {
        self.items().filter_map(|item| item.text().transpose()).collect()
    }

    /// Spaces around it are ignored, and an empty one is absent.
    pub(crate) fn parsed<T: FromStr<Err: Display>>(&self) -> Result<Option<T>, Fault> {
        let parse = |text: String| text.trim().parse().map_err(|why| self.wrong(format_args!("is not valid: {why}")));
        self.text()?.filter(|text| !text.trim().is_empty()).map(parse).transpose()
    }

    pub(crate) fn required<T: FromStr<Err: Display>>(&self) -> Result<T, Fault> {
        self.parsed()?.ok_or_else(|| self.wrong("is missing"))
    }

    /// The value that goes with its name, in any case.
    pub(crate) fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Fault> {
        let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
        let name = one_of(self.name, &self.required::<String>()?, &names).map_err(Fault::bad_request)?;
        Ok(choices.iter().find(|choice| choice.0 == name).expect("it was one of them").1)
    }

    pub(crate) fn wrong(&self, complaint: impl Display) -> Fault {
        Fault::bad_request(format_args!("The field {} {complaint}", self.name))
    }
}
