//! Replies in JSON or XML.

use std::convert::Infallible;
use std::io::Write;

use axum::body::Body;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Serialize;

use super::{Pace, xml};

const ROWS_IN_A_PIECE: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Json,
    Xml,
}

/// The name of an XML reply's outermost element.
#[derive(Clone, Copy)]
pub(crate) enum Root {
    /// The JSON is an object with one field of this name.
    Named(&'static str),
    /// The JSON leaves it out.
    Bare(&'static str),
}

impl<S: Sync> FromRequestParts<S> for Format {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Format, Infallible> {
        Ok(Format::accepted(&parts.headers))
    }
}

impl Format {
    /// XML only for a client that prefers it.
    pub(crate) fn accepted(headers: &HeaderMap) -> Format {
        let ranges = headers.get_all(header::ACCEPT).iter().flat_map(|value| value.to_str().unwrap_or("").split(','));
        let (mut json, mut xml, mut anything) = (None, 0.0, 0.0);
        for range in ranges {
            let quality = range.split(';').find_map(|part| part.trim().strip_prefix("q=")?.parse().ok()).unwrap_or(1.0);
            match Format::of_type(range) {
                Some(Format::Json) => json = Some(quality),
                Some(Format::Xml) => xml = quality,
                None if range.contains("*/*") => anything = quality,
                None => {}
            }
        }
        if json.map_or(xml > 0.0 && xml >= anything, |json: f32| xml > json) { Format::Xml } else { Format::Json }
    }

    pub(super) fn of_type(media_type: &str) -> Option<Format> {
        match &*media_type.split(';').next()?.trim().to_ascii_lowercase() {
            "application/json" => Some(Format::Json),
            "application/xml" | "text/xml" => Some(Format::Xml),
            _ => None,
        }
    }

    /// `value` must serialize as an object.
    pub(crate) fn reply(self, root: Root, value: &impl Serialize) -> Response {
        let mut out = Vec::new();
        match (self, root) {
            (Format::Json, Root::Bare(_)) => write_json(&mut out, value),
            (Format::Json, Root::Named(name)) => {
                _ = write!(out, "{{\"{name}\":");
                write_json(&mut out, value);
                out.push(b'}');
            }
            (Format::Xml, Root::Named(name) | Root::Bare(name)) => {
                out.extend(xml::DECLARATION.bytes());
                self.write_row(&mut out, name, value);
            }
        }
        self.respond(out.into())
    }

    /// Rows are taken a piece at a time, and no faster than the client reads them.
    pub(crate) fn list<R: Send + 'static>(
        self,
        pace: &Pace,
        (root, row_name): (Root, &'static str),
        mut rows: impl ExactSizeIterator<Item = R> + Send + 'static,
        write: impl Fn(R, Row) + Send + Sync + 'static,
    ) -> Response {
        if rows.len() == 0 {
            return self.reply(root, &serde_json::Map::new());
        }
        let (head, tail) = match (self, root) {
            (Format::Json, Root::Named(name)) => (format!("{{\"{name}\":{{\"{row_name}\":["), "]}}".to_owned()),
            (Format::Json, Root::Bare(_)) => (format!("{{\"{row_name}\":["), "]}".to_owned()),
            (Format::Xml, Root::Named(name) | Root::Bare(name)) => {
                (format!("{}<{name}>", xml::DECLARATION), format!("</{name}>"))
            }
        };
        let (is_short, mut out) = (rows.len() <= ROWS_IN_A_PIECE, head.into_bytes());
        let mut next_piece = move || {
            if rows.len() == 0 {
                return None;
            }
            for _ in 0..ROWS_IN_A_PIECE.min(rows.len()) {
                write(rows.next()?, Row { format: self, name: row_name, out: &mut out });
                out.extend((self == Format::Json && rows.len() > 0).then_some(b','));
            }
            if rows.len() == 0 {
                out.extend(tail.bytes());
            }
            let room = if rows.len() == 0 { 0 } else { out.len() + out.len() / 8 };
            Some(std::mem::replace(&mut out, Vec::with_capacity(room)))
        };
        if is_short {
            return self.respond(next_piece().unwrap_or_default().into());
        }
        let pieces = stream::unfold((next_piece, pace.clone()), async |(mut next_piece, pace)| {
            let piece = pace.piece(&mut next_piece).await?;
            Some((Ok::<_, Infallible>(piece), (next_piece, pace)))
        });
        self.respond(Body::from_stream(pieces))
    }

    fn write_row(self, out: &mut Vec<u8>, name: &str, value: &impl Serialize) {
        match self {
            Format::Json => write_json(out, value),
            Format::Xml => {
                let mut json = Vec::new();
                write_json(&mut json, value);
                xml::write(out, name, &json);
            }
        }
    }

    fn respond(self, body: Body) -> Response {
        let content_type = match self {
            Format::Json => "application/json;charset=utf-8",
            Format::Xml => "application/xml;charset=utf-8",
        };
        ([(header::CONTENT_TYPE, content_type), (header::VARY, "accept")], body).into_response()
    }
}

/// The place of one row in a listing. It lets the row's description borrow.
pub(crate) struct Row<'a> {
    format: Format,
    name: &'static str,
    out: &'a mut Vec<u8>,
}

impl Row<'_> {
    pub(crate) fn write(self, value: &impl Serialize) {
        self.format.write_row(self.out, self.name, value);
    }
}

fn write_json(out: &mut Vec<u8>, value: &impl Serialize) {
    serde_json::to_writer(out, value).expect("replies have only text for keys, and memory takes any write");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn xml_is_for_those_who_prefer_it() {
        for (accept, format) in [
            ("*/*", Format::Json),
            ("text/html, image/gif, *; q=.2, */*; q=.2", Format::Json),
            ("application/xml, application/json", Format::Json),
            ("application/xml;q=0", Format::Json),
            ("text/plain", Format::Json),
            ("Application/XML, */*", Format::Xml),
            ("application/json;q=0.5, text/xml", Format::Xml),
            ("text/html,application/xml;q=0.9,*/*;q=0.8", Format::Xml),
        ] {
            let headers = HeaderMap::from_iter([(header::ACCEPT, accept.parse().unwrap())]);
            assert_eq!(Format::accepted(&headers), format, "{accept}");
        }
    }
}
