//! Containers' logs for people and for Heddle's own clients: a node serves them, and the RM relays them.

mod app;
pub(crate) mod node;
pub(crate) mod page;
pub(crate) mod relay;
mod source;
mod stock;
mod stored;

use std::ops::Range;

use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use heddle_logs::StoredFolder;
use heddle_model::ContainerId;
use serde::{Deserialize, Serialize};

/// Where Heddle's NM has the two routes that the RM has under `/logs`. Hadoop's has its own logs there.
const NODE_PREFIX: &str = "/node/logs";
/// On every answer under that prefix, so that the RM can tell "no such log" from "no such route".
const MARK: &str = "heddle-logs";
/// On the RM's requests. A user can submit an app under the id of another's that only the node remembers.
pub(crate) const OWNER: &str = "x-log-owner";
const START: &str = "x-log-start";
const SIZE: &str = "x-log-size";
const COMPLETE: &str = "x-log-complete";
const PIECE_BYTES: u64 = 1 << 20;
const FILES_LISTED: usize = 1000;

#[derive(Default, Serialize, Deserialize)]
struct Listing {
    container: String,
    node: String,
    running: bool,
    /// By name.
    files: Vec<Entry>,
    /// Whether there are more files than are listed.
    truncated: bool,
    /// Why some aggregated logs may be missing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    trouble: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    name: String,
    size: u64,
}

#[derive(Deserialize)]
struct PieceQuery {
    /// Counted from the end if it is negative.
    #[serde(default)]
    start: i64,
}

/// Part of one file.
struct Piece {
    start: u64,
    /// Of the whole file.
    size: u64,
    /// Whether nothing follows this piece, now or later.
    is_last: bool,
    bytes: Body,
}

/// A status, and a sentence for a person.
#[derive(Debug)]
struct Failure(StatusCode, String);

/// At most `most` bytes of a file of this size.
fn span(size: u64, start: i64, most: u64) -> Range<u64> {
    let start = u64::try_from(start).map_or(size.saturating_sub(start.unsigned_abs()), |start| start.min(size));
    start..size.min(start.saturating_add(most))
}

fn container_id(text: &str) -> Result<ContainerId, Failure> {
    text.parse().map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{error}")))
}

impl Listing {
    fn of_uploads(container: ContainerId, folder: StoredFolder) -> Listing {
        let truncated = folder.logs.len() > FILES_LISTED;
        let files = folder.logs.into_iter().take(FILES_LISTED).map(|(name, log)| Entry { name, size: log.length });
        let (container, files) = (container.to_string(), files.collect());
        Listing { container, node: folder.node, running: false, files, truncated, trouble: folder.flaw }
    }

    /// A log that is still on its node counts before the uploads of the same name.
    fn with_uploads(mut self, uploads: Listing) -> Listing {
        self.files.extend(uploads.files);
        self.files.sort_by(|one, other| one.name.cmp(&other.name));
        self.files.dedup_by(|later, first| later.name == first.name);
        Listing { truncated: self.truncated || uploads.truncated, trouble: uploads.trouble, ..self }
    }
}

impl Failure {
    fn no_such_file(container: ContainerId, name: &str) -> Failure {
        Failure(StatusCode::NOT_FOUND, format!("{container} has no log called {name:?}"))
    }
}

/// A log is a user's text, and must never be taken for a page. It may also grow.
const PLAIN: [(header::HeaderName, &str); 2] =
    [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];

impl IntoResponse for Listing {
    fn into_response(self) -> Response {
        (PLAIN, Json(self)).into_response()
    }
}

impl IntoResponse for Piece {
    fn into_response(self) -> Response {
        let facts =
            [(START, self.start.to_string()), (SIZE, self.size.to_string()), (COMPLETE, self.is_last.to_string())];
        (PLAIN, facts, [(header::CONTENT_TYPE, "text/plain; charset=utf-8")], self.bytes).into_response()
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, PLAIN, self.1 + "\n").into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_span_stays_inside_the_file_and_the_limit() {
        let spans = [0, 7, 10, i64::MAX, -3, -9, i64::MIN].map(|start| span(10, start, 4));
        assert_eq!(spans, [0..4, 7..10, 10..10, 10..10, 7..10, 1..5, 0..4]);
    }
}
