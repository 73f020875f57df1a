//! A node's side: the routes that the RM relays, and the page that log links lead to.

use std::io::{self, SeekFrom};
use std::ops::Range;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::middleware::map_response;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use heddle_model::{ContainerId, spelled};
use heddle_nm::{ContainerLog, ContainerLogs};
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt, Take};
use tokio_util::io::ReaderStream;

use super::page::{self, Excerpt};
use super::{Entry, Failure, Listing, MARK, NODE_PREFIX, PIECE_BYTES, Piece, PieceQuery, container_id, span};

const CHUNK_BYTES: usize = 64 << 10;

pub(crate) fn routes(logs: ContainerLogs) -> Router {
    // Hadoop's own pages link to these with a closing slash, and Spark's without.
    let pages = ["", "/", "/{name}", "/{name}/"].map(|rest| format!("{}/{{container}}/{{user}}{rest}", page::PREFIX));
    let relayed = Router::new()
        .route(&format!("{NODE_PREFIX}/{{container}}"), get(files))
        .route(&format!("{NODE_PREFIX}/{{container}}/{{name}}"), get(piece))
        .route_layer(map_response(async |response: Response| ([(MARK, "1")], response)));
    pages.iter().fold(relayed, |routes, path| routes.route(path, get(show))).with_state(logs)
}

async fn files(State(logs): State<ContainerLogs>, Path(container): Path<String>) -> Result<Listing, Failure> {
    list(&logs, container_id(&container)?).await
}

async fn piece(
    State(logs): State<ContainerLogs>,
    Path((container, name)): Path<(String, String)>,
    Query(query): Query<PieceQuery>,
) -> Result<Piece, Failure> {
    let log = open(&logs, container_id(&container)?, &name).await?;
    let (size, span) = (log.length, span(log.length, query.start, PIECE_BYTES));
    let (start, is_last) = (span.start, !log.is_running && span.end == size);
    let bytes = Body::from_stream(ReaderStream::with_capacity(reader(log, span).await?, CHUNK_BYTES));
    Ok(Piece { start, size, is_last, bytes })
}

/// The user in the path decides nothing, as in Hadoop.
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
        let listing = list(&logs, container).await?;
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
    let log = open(logs, container, name).await?;
    let (size, span) = (log.length, span(log.length, start.unwrap_or(-(page::BYTES as i64)), page::BYTES));
    let mut bytes = Vec::new();
    reader(log, span.clone()).await?.read_to_end(&mut bytes).await.map_err(unreadable)?;
    Ok(Excerpt { name: name.to_owned(), span, size, text: String::from_utf8_lossy(&bytes).into_owned() })
}

async fn list(logs: &ContainerLogs, container: ContainerId) -> Result<Listing, Failure> {
    let Some(folder) = logs.folder(container).await.map_err(unreadable)? else {
        let message = format!(
            "{} has no logs of {container}. Either it never started there, or they have been deleted: the node keeps \
             logs for {} after their app ends (yarn.nodemanager.log.retain-seconds)",
            logs.node(),
            spelled(logs.retention()),
        );
        return Err(Failure(StatusCode::NOT_FOUND, message));
    };
    Ok(Listing {
        container: container.to_string(),
        node: logs.node().to_string(),
        running: folder.is_running,
        files: folder.files.into_iter().map(|file| Entry { name: file.name, size: file.length }).collect(),
        truncated: folder.is_cut,
    })
}

async fn open(logs: &ContainerLogs, container: ContainerId, name: &str) -> Result<ContainerLog, Failure> {
    match logs.open(container, name).await.map_err(unreadable)? {
        Some(log) => Ok(log),
        None => list(logs, container).await.and(Err(Failure::no_such_file(container, name))),
    }
}

async fn reader(log: ContainerLog, span: Range<u64>) -> Result<Take<File>, Failure> {
    let mut file = File::from_std(log.file);
    file.seek(SeekFrom::Start(span.start)).await.map_err(unreadable)?;
    Ok(file.take(span.end - span.start))
}

fn unreadable(error: io::Error) -> Failure {
    Failure(StatusCode::INTERNAL_SERVER_ERROR, format!("Cannot read the log: {error}"))
}
