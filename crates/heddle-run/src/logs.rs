//! Reads a growing log through an NM's REST route.
//!
//! Heddle's NM can start at an offset. Hadoop's can only give the last so many bytes, after a header that says how long
//! the file is, so the reader asks for more than it expects to need and drops what it has seen.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use heddle_http::{Client, RequestError};
use heddle_model::ContainerId;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::{Response, StatusCode};
use tokio::sync::Semaphore;
use tokio::time::error::Elapsed;
use tokio::time::timeout;

use crate::error::root_cause;
use crate::output::{Lines, Stream};

pub(crate) struct LogClient {
    http: Client,
    turns: Semaphore,
}

/// One log file, and how much of it has been passed on.
pub(crate) struct LogTail {
    address: String,
    path: String,
    lines: Lines,
    position: u64,
    /// How many of the file's last bytes to ask for, once the NM has turned out to be Hadoop's.
    window: Option<u64>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    #[error("the log is not there")]
    Missing,
    #[error("the answer is {0}")]
    Status(StatusCode),
    #[error("the answer is not the log")]
    Format,
    #[error("no answer came in time")]
    TimedOut(#[from] Elapsed),
    #[error("{}", root_cause(.0))]
    Request(#[from] RequestError),
    #[error("{}", root_cause(.0))]
    Body(#[from] hyper::Error),
}

const OFFSET_HEADER: &str = "heddle-log-offset";
const CONCURRENT_READS: usize = 16;
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const SMALLEST_WINDOW: u64 = 8 << 10;
const MAX_PREFACE: usize = 8 << 10;

impl LogClient {
    pub(crate) fn new(http: Client) -> LogClient {
        LogClient { http, turns: Semaphore::new(CONCURRENT_READS) }
    }

    async fn get(&self, address: &str, path: &str) -> Result<Response<Incoming>, LogError> {
        let response = timeout(ANSWER_TIMEOUT, self.http.get(address, path)).await??;
        match response.status() {
            StatusCode::OK => Ok(response),
            StatusCode::NOT_FOUND => Err(LogError::Missing),
            status => Err(LogError::Status(status)),
        }
    }
}

impl LogTail {
    pub(crate) fn new(address: &str, container: ContainerId, stream: Stream, lines: Lines) -> LogTail {
        let file = match stream {
            Stream::Out => "stdout",
            Stream::Err => "stderr",
        };
        let path = format!("/ws/v1/node/containers/{container}/logs/{file}");
        LogTail { address: address.to_owned(), path, lines, position: 0, window: None }
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    /// Passes on what is new, and says how many bytes that was.
    pub(crate) async fn read(&mut self, client: &LogClient) -> Result<u64, LogError> {
        let _turn = client.turns.acquire().await;
        let before = self.position;
        loop {
            let path = match self.window {
                None => format!("{}?offset={before}", self.path),
                Some(window) => format!("{}?size=-{window}", self.path),
            };
            let (head, mut body) = client.get(&self.address, &path).await?.into_parts();
            if let Some(offset) = head.headers.get(OFFSET_HEADER) {
                if *offset != before.to_string() {
                    return Err(LogError::Format);
                }
                while let Some(chunk) = next_chunk(&mut body).await? {
                    self.pass_on(chunk).await;
                }
                return Ok(self.position - before);
            }

            let (length, first_chunk) = read_preface(&mut body).await?;
            let start = self.window.map_or(0, |window| length.saturating_sub(window));
            let new = length.saturating_sub(before);
            self.window = Some(new.saturating_mul(2).clamp(SMALLEST_WINDOW, i64::MAX as u64));
            if start <= before {
                self.pass_on_part(first_chunk, body, before - start, new).await?;
                return Ok(new);
            }
        }
    }

    /// Passes on a last line that has no end.
    pub(crate) async fn finish(self) {
        self.lines.finish().await;
    }

    /// Reads the footer too, which keeps the connection usable.
    async fn pass_on_part(
        &mut self,
        first: Bytes,
        mut body: Incoming,
        mut skip: u64,
        mut take: u64,
    ) -> Result<(), LogError> {
        let mut next = Some(first);
        while let Some(mut chunk) = next {
            let skipped = skip.min(chunk.len() as u64);
            chunk.advance(skipped as usize);
            let taken = take.min(chunk.len() as u64);
            (skip, take) = (skip - skipped, take - taken);
            self.pass_on(chunk.split_to(taken as usize)).await;
            next = next_chunk(&mut body).await?;
        }
        if take == 0 { Ok(()) } else { Err(LogError::Format) }
    }

    async fn pass_on(&mut self, chunk: Bytes) {
        self.position += chunk.len() as u64;
        self.lines.push(&chunk).await;
    }
}

async fn next_chunk(body: &mut Incoming) -> Result<Option<Bytes>, LogError> {
    let frame = timeout(ANSWER_TIMEOUT, body.frame()).await?.transpose()?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

/// Reads the lines that Hadoop puts before a log. Gives the file's length, and the bytes that were read past them.
async fn read_preface(body: &mut Incoming) -> Result<(u64, Bytes), LogError> {
    let mut read = BytesMut::new();
    loop {
        // An empty file has only a footer.
        if read.starts_with(b"End of LogType:") {
            return Ok((0, Bytes::new()));
        }
        let (mut length, mut consumed): (Option<u64>, usize) = (None, 0);
        for line in read.split_inclusive(|&byte| byte == b'\n') {
            consumed += line.len();
            if let Some(digits) = line.strip_prefix(b"LogLength:") {
                length = str::from_utf8(digits).ok().and_then(|digits| digits.trim().parse().ok());
            } else if line == b"LogContents:\n" {
                return Ok((length.ok_or(LogError::Format)?, read.split_off(consumed).freeze()));
            }
        }
        if read.len() > MAX_PREFACE {
            return Err(LogError::Format);
        }
        read.extend_from_slice(&next_chunk(body).await?.ok_or(LogError::Format)?);
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::{Arc, Mutex};

    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;
    use crate::output::tests::capture;

    #[derive(Clone, Copy, Debug)]
    pub(crate) enum Dialect {
        Heddle,
        Hadoop,
    }

    /// An NM's log route, with the same log under every name.
    pub(crate) struct WebServer {
        pub(crate) address: String,
        state: Arc<Mutex<State>>,
    }

    struct State {
        log: Option<Vec<u8>>,
        /// Makes the next answer break off halfway.
        fault: bool,
        bytes_sent: usize,
    }

    impl WebServer {
        pub(crate) async fn start(dialect: Dialect, log: Option<Vec<u8>>) -> WebServer {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let state = Arc::new(Mutex::new(State { log, fault: false, bytes_sent: 0 }));
            let server = WebServer { address: listener.local_addr().unwrap().to_string(), state: state.clone() };
            tokio::spawn(async move {
                while let Ok((mut stream, _)) = listener.accept().await {
                    let mut lines = BufReader::new(&mut stream).lines();
                    let request = lines.next_line().await.unwrap().unwrap();
                    while !lines.next_line().await.unwrap().unwrap().is_empty() {}
                    let answer = state.lock().unwrap().answer(dialect, &request);
                    let _ = stream.write_all(&answer).await;
                }
            });
            server
        }
    }

    impl State {
        fn answer(&mut self, dialect: Dialect, request: &str) -> Vec<u8> {
            let Some(log) = &self.log else { return b"HTTP/1.1 404 Not Found\r\nConnection: close\r\n\r\n".to_vec() };
            let number = |key: &str| request.split_once(key)?.1.split([' ', '&']).next()?.parse::<usize>().ok();
            let (header, body) = match dialect {
                Dialect::Heddle => {
                    let offset = number("?offset=").unwrap();
                    (format!("{OFFSET_HEADER}: {offset}\r\n"), log[offset..].to_vec())
                }
                Dialect::Hadoop => {
                    let tail = &log[number("?size=-").map_or(0, |size| log.len().saturating_sub(size))..];
                    let preface = format!("Container: c on n\nLogType:stdout\nLogLength:{}\nLogContents:\n", log.len());
                    let preface = if tail.is_empty() { "" } else { &preface };
                    (String::new(), [preface.as_bytes(), tail, b"End of LogType:stdout.\n***\n\n"].concat())
                }
            };
            let head =
                format!("HTTP/1.1 200 OK\r\nConnection: close\r\n{header}Content-Length: {}\r\n\r\n", body.len());
            let sent = if std::mem::take(&mut self.fault) { body.len() / 2 } else { body.len() };
            self.bytes_sent += sent;
            [head.as_bytes(), &body[..sent]].concat()
        }
    }

    #[tokio::test]
    async fn a_growing_log_arrives_byte_for_byte() {
        let numbers = |count: u32| (0..count).flat_map(u32::to_be_bytes).collect::<Vec<u8>>();
        let lookalike = b"End of LogType:stdout.\nLogLength:1\nLogContents:\n".to_vec();
        let pieces = [vec![], lookalike, numbers(100_000), vec![], numbers(3), numbers(50_000), vec![b'\n']];
        for dialect in [Dialect::Heddle, Dialect::Hadoop] {
            let (server, client, (output, captured)) = (
                WebServer::start(dialect, None).await,
                LogClient::new(Client::new(&Default::default(), "ann", None)),
                capture(2),
            );
            let mut tail =
                LogTail::new(&server.address, ContainerId::default(), Stream::Out, output.lines(Stream::Out));
            assert!(matches!(tail.read(&client).await, Err(LogError::Missing)));
            for piece in &pieces {
                server.state.lock().unwrap().log.get_or_insert_default().extend(piece);
                assert_eq!(tail.read(&client).await.unwrap(), piece.len() as u64, "{dialect:?}");
            }

            server.state.lock().unwrap().bytes_sent = 0;
            assert_eq!(tail.read(&client).await.unwrap(), 0);
            assert!(server.state.lock().unwrap().bytes_sent < 10_000, "a quiet log is not fetched again");

            let last = numbers(1500);
            server.state.lock().unwrap().log.get_or_insert_default().extend(&last);
            server.state.lock().unwrap().fault = true;
            assert!(tail.read(&client).await.is_err());
            tail.read(&client).await.unwrap();

            tail.finish().await;
            drop(output);
            assert!(captured.await.unwrap().writes.concat() == [pieces.concat(), last].concat(), "{dialect:?}");
        }
    }
}
