//! A node's side: the routes that the RM relays, and the page that log links lead to.

use std::io::{self, Seek, SeekFrom};
use std::ops::Range;
use std::pin::Pin;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use heddle_model::{ContainerId, spelled};
use heddle_nm::{ContainerLog, ContainerLogs, LogContent};
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::io::{ReaderStream, StreamReader};

use super::page::{self, Excerpt};
use super::{Entry, Failure, Listing, MARK, NODE_PREFIX, PIECE_BYTES, Piece, PieceQuery, container_id, span};
use crate::node::Access;

const CHUNK_BYTES: usize = 64 << 10;

pub(crate) fn routes(logs: ContainerLogs, access: &Access) -> Router {
    // Hadoop's own pages link to these with a closing slash, and Spark's without.
    let pages = ["", "/", "/{name}", "/{name}/"].map(|rest| format!("{}/{{container}}/{{user}}{rest}", page::PREFIX));
    let relayed = Router::new()
        .route(&format!("{NODE_PREFIX}/{{container}}"), get(files))
        .route(&format!("{NODE_PREFIX}/{{container}}/{{name}}"), get(piece));
    let relayed = access.guard(relayed).route_layer(map_response(async |response: Response| ([(MARK, "1")], response)));
    let pages = pages.iter().fold(Router::new(), |routes, path| routes.route(path, get(show)));
    relayed.merge(access.guard(pages)).with_state(logs)
}

async fn files(State(logs): State<ContainerLogs>, Path(container): Path<String>) -> Result<Listing, Failure> {
    let container = container_id(&container)?;
    list(&logs, container).await?.ok_or_else(|| absent(&logs, container))
}

async fn piece(
    State(logs): State<ContainerLogs>,
    Path((container, name)): Path<(String, String)>,
    Query(query): Query<PieceQuery>,
) -> Result<Piece, Failure> {
    let container = container_id(&container)?;
    let Some(log) = logs.open(container, &name).await.map_err(unreadable)? else {
        let folder = list(&logs, container).await?;
        return Err(folder.map_or_else(|| absent(&logs, container), |_| Failure::no_such_file(container, &name)));
    };
    let (size, span) = (log.length, span(log.length, query.start, PIECE_BYTES));
    let (start, is_last) = (span.start, !log.is_running && span.end == size);
    let bytes = Body::from_stream(ReaderStream::with_capacity(reader(log, span).map_err(unreadable)?, CHUNK_BYTES));
    Ok(Piece { start, size, is_last, bytes })
}

/// The user in the path only says where to look first for aggregated logs.
#[derive(Deserialize)]
struct PagePath {
    container: String,
    user: String,
    name: Option<String>,
}

#[derive(Deserialize)]
struct PageQuery {
    start: Option<i64>,
}

async fn show(
    State(logs): State<ContainerLogs>,
    Path(path): Path<PagePath>,
    Query(query): Query<PageQuery>,
) -> Response {
    let found = async {
        let container = container_id(&path.container)?;
        let listing = list_with_uploads(&logs, container, &path.user).await?;
        // The bare link opens on the file that most often says what went wrong.
        let has_text = |name: &&str| listing.files.iter().any(|file| file.name == *name && file.size > 0);
        let excerpt = match path.name.as_deref().or_else(|| ["stderr", "stdout"].into_iter().find(has_text)) {
            Some(name) => Some(excerpt(&logs, container, name, query.start).await?),
            None => None,
        };
        Ok(page::logs(&listing, &path.user, excerpt.as_ref()))
    };
    found.await.unwrap_or_else(|failure| page::failure(&failure)).into_response()
}

async fn excerpt(
    logs: &ContainerLogs,
    container: ContainerId,
    name: &str,
    start: Option<i64>,
) -> Result<Excerpt, Failure> {
    let log = match logs.open(container, name).await.map_err(unreadable)? {
        None => logs.open_uploaded(container, name).await.map_err(unreadable)?,
        local => local,
    };
    let log = log.ok_or_else(|| Failure::no_such_file(container, name))?;
    let (size, span) = (log.length, span(log.length, start.unwrap_or(-(page::BYTES as i64)), page::BYTES));
    let mut bytes = Vec::new();
    reader(log, span.clone()).map_err(unreadable)?.read_to_end(&mut bytes).await.map_err(unreadable)?;
    Ok(Excerpt { name: name.to_owned(), span, size, text: String::from_utf8_lossy(&bytes).into_owned() })
}

/// Only what is on the node's disks. The RM reads the aggregated logs itself.
async fn list(logs: &ContainerLogs, container: ContainerId) -> Result<Option<Listing>, Failure> {
    Ok(logs.folder(container).await.map_err(unreadable)?.map(|folder| Listing {
        container: container.to_string(),
        node: logs.node().to_string(),
        running: folder.is_running,
        files: folder.files.into_iter().map(|file| Entry { name: file.name, size: file.length }).collect(),
        truncated: folder.is_cut,
        trouble: None,
    }))
}

async fn list_with_uploads(logs: &ContainerLogs, container: ContainerId, user: &str) -> Result<Listing, Failure> {
    let uploads = async {
        let folder = logs.uploaded(container, Some(user)).await?;
        Ok(folder.map(|folder| Listing::of_uploads(container, folder)))
    };
    match list(logs, container).await? {
        Some(local) if !logs.rolls(container.app()) => Ok(local),
        Some(local) => Ok(match uploads.await {
            Ok(uploads) => local.with_uploads(uploads.unwrap_or_default()),
            Err(error) => Listing { trouble: Some(unreadable(error).1), ..local },
        }),
        None => uploads.await.map_err(unreadable)?.ok_or_else(|| absent(logs, container)),
    }
}

fn absent(logs: &ContainerLogs, container: ContainerId) -> Failure {
    let fate = match logs.aggregates() {
        true => format!("aggregated. `heddle logs {container}` looks for them there"),
        false => format!(
            "deleted: the node keeps logs for {} after their app ends (yarn.nodemanager.log.retain-seconds)",
            spelled(logs.retention())
        ),
    };
    let message =
        format!("{} has no logs of {container}. Either it never started there, or they have been {fate}", logs.node());
    Failure(StatusCode::NOT_FOUND, message)
}

pub(crate) fn reader(log: ContainerLog, span: Range<u64>) -> io::Result<Pin<Box<dyn AsyncRead + Send>>> {
    match log.content {
        LogContent::Local(mut file) => {
            file.seek(SeekFrom::Start(span.start))?;
            Ok(Box::pin(File::from_std(file).take(span.end - span.start)))
        }
        LogContent::Uploaded(log) => {
            let pieces = stream::iter((span.start..span.end).step_by(PIECE_BYTES as usize)).then(move |start| {
                let log = log.clone();
                async move { log.read(start..span.end.min(start.saturating_add(PIECE_BYTES))).await.map(Bytes::from) }
            });
            Ok(Box::pin(StreamReader::new(pieces)))
        }
    }
}

fn unreadable(error: io::Error) -> Failure {
    Failure(StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot read the log: {error}"))
}
