//! Reads logs from Hadoop's NM, which gives only a file's first or last bytes, between a preface and a footer.

use std::ops::Range;

use axum::body::Body;
use axum::http::StatusCode;
use futures_util::TryStreamExt;
use heddle_model::ContainerId;
use serde_json::Value;
use tokio::io::{self, AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

use super::page::segment;
use super::source::Source;
use super::{Entry, FILES_LISTED, Failure, Listing, PIECE_BYTES, Piece, span};

const PREFACE_BYTES: u64 = 8 << 10;
const RUNNING: &str = "This log file belongs to a running container";
/// How far a file may grow between two requests before its end must be asked for again.
const SLACK_BYTES: u64 = 16 << 10;
const TRIES: usize = 4;

pub(super) async fn list(source: &Source) -> Result<Listing, Failure> {
    let response = source.get(&format!("/ws/v1/node/containers/{}/logs", source.container)).await?;
    // For a container that it has no logs of, Hadoop 3.5 answers 503.
    if !response.status().is_success() {
        return Err(gone(source));
    }
    let answer: Value = serde_json::from_slice(&source.collect(response).await?).map_err(|why| source.failed(why))?;
    let local = items(answer.get("containerLogsInfo").unwrap_or(&answer));
    let local = local.iter().filter(|info| info["logAggregationType"] == "LOCAL");
    let entry = |file: &Value| {
        let size = file["fileSize"].as_str()?.parse().ok()?;
        Some(Entry { name: file["fileName"].as_str()?.to_owned(), size })
    };
    let mut files: Vec<Entry> = local.flat_map(|info| items(&info["containerLogInfo"])).filter_map(entry).collect();
    files.sort_unstable_by(|one, other| one.name.cmp(&other.name));
    let truncated = files.len() > FILES_LISTED;
    files.truncate(FILES_LISTED);
    let running = match files.first() {
        Some(file) => measure(source, &file.name).await?.1,
        None => return Err(gone(source)),
    };
    Ok(Listing {
        container: source.container.to_string(),
        node: source.node.to_string(),
        running,
        files,
        truncated,
        trouble: None,
    })
}

pub(super) async fn piece(source: &Source, name: &str, start: i64) -> Result<Piece, Failure> {
    let (size, is_running) = measure(source, name).await?;
    let span = span(size, start, PIECE_BYTES);
    let bytes = if span.is_empty() { Vec::new() } else { read(source, name, size, span.clone()).await? };
    Ok(Piece { start: span.start, size, is_last: !is_running && span.end == size, bytes: Body::from(bytes) })
}

/// The file's size, and whether its container runs.
async fn measure(source: &Source, name: &str) -> Result<(u64, bool), Failure> {
    let (size, rest) = open(source, name, "0").await?;
    let mut footer = Vec::new();
    rest.take(PREFACE_BYTES).read_to_end(&mut footer).await.map_err(|why| source.failed(why))?;
    Ok((size, String::from_utf8_lossy(&footer).contains(&format!("{RUNNING} ({})", source.container))))
}

/// Comes at the span from the nearer end of the file.
async fn read(source: &Source, name: &str, mut size: u64, span: Range<u64>) -> Result<Vec<u8>, Failure> {
    let mut slack = SLACK_BYTES;
    for _ in 0..TRIES {
        let tail = size.saturating_sub(span.start).saturating_add(slack);
        let from_start = span.end <= tail;
        let amount = if from_start { span.end.to_string() } else { format!("-{tail}") };
        let (size_now, mut rest) = open(source, name, &amount).await?;
        let first = if from_start { 0 } else { size_now.saturating_sub(tail) };
        if size_now < span.end {
            return Err(source.failed("the file shrank while it was read"));
        } else if let Some(skipped) = span.start.checked_sub(first) {
            let mut bytes = vec![0; (span.end - span.start) as usize];
            io::copy(&mut (&mut rest).take(skipped), &mut io::sink()).await.map_err(|why| source.failed(why))?;
            rest.read_exact(&mut bytes).await.map_err(|why| source.failed(why))?;
            return Ok(bytes);
        }
        (size, slack) = (size_now, size_now.saturating_sub(size).saturating_mul(4));
    }
    Err(source.failed("the file grows faster than it can be read"))
}

/// The file's size, and the answer from the end of its preface.
async fn open(source: &Source, name: &str, amount: &str) -> Result<(u64, impl AsyncBufRead + Unpin), Failure> {
    let path = format!("/ws/v1/node/containers/{}/logs/{}?size={amount}", source.container, segment(name));
    let response = source.get(&path).await?;
    match response.status() {
        StatusCode::OK => {}
        StatusCode::NOT_FOUND => return Err(missing(source.container, name)),
        status => return Err(source.failed(format!("the answer is {status}"))),
    }
    let mut answer = StreamReader::new(response.into_body().into_data_stream().map_err(io::Error::other));
    let (mut preface, mut line, mut size) = ((&mut answer).take(PREFACE_BYTES), Vec::new(), None);
    // Some releases give an empty file no preface.
    if preface.fill_buf().await.map_err(|why| source.failed(why))?.starts_with(b"End of LogType:") {
        return Ok((0, answer));
    }
    while line != b"LogContents:\n" {
        line.clear();
        if preface.read_until(b'\n', &mut line).await.map_err(|why| source.failed(why))? == 0 {
            return Err(source.failed("the answer is not a log"));
        } else if let Some(digits) = line.strip_prefix(b"LogLength:") {
            size = String::from_utf8_lossy(digits).trim().parse().ok();
        }
    }
    Ok((size.ok_or_else(|| source.failed("the answer gives no length"))?, answer))
}

/// Hadoop writes a list of one without its brackets.
fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn missing(container: ContainerId, name: &str) -> Failure {
    let Failure(status, message) = Failure::no_such_file(container, name);
    Failure(status, message + ", or its logs have been deleted (yarn.nodemanager.log.retain-seconds)")
}

fn gone(source: &Source) -> Failure {
    let message = format!(
        "{} has no logs of {}. Either it never started there, or they have been deleted \
         (yarn.nodemanager.log.retain-seconds) or aggregated",
        source.node, source.container
    );
    Failure(StatusCode::NOT_FOUND, message)
}
