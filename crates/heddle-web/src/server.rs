//! An HTTP server that no client can hold for long.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio_io_timeout::TimeoutWriter;
use tracing::debug;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Further clients wait in the kernel's backlog.
    connections: usize,
    /// The time to send a request's head, counted from connecting or from the last response.
    request: Duration,
    /// How long a client may go without reading any of a response.
    stall: Duration,
}

impl Default for Limits {
    fn default() -> Limits {
        // Each connection may also hold a file, and containers need descriptors more than readers of logs do.
        Limits { connections: 256, request: Duration::from_secs(10), stall: Duration::from_secs(30) }
    }
}

/// Bounds a request's head, and what is buffered of a response.
const BUFFER_BYTES: usize = 128 << 10;
/// When accepting fails, it is usually for lack of file descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub(crate) async fn serve(listener: Arc<TcpListener>, routes: Router, limits: Limits, stop: impl Future<Output = ()>) {
    let mut connections = JoinSet::new();
    tokio::pin!(stop);
    loop {
        tokio::select! {
            biased;
            () = &mut stop => return connections.shutdown().await,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept(), if connections.len() < limits.connections => match accepted {
                Ok((stream, _)) => drop(connections.spawn(attend(stream, routes.clone(), limits))),
                Err(error) => {
                    debug!(%error, "Cannot accept an HTTP connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
}

async fn attend(stream: TcpStream, routes: Router, limits: Limits) {
    // Without this, the last piece of a response can wait 40 ms for an acknowledgement.
    let _ = stream.set_nodelay(true);
    let mut stream = TimeoutWriter::new(stream);
    stream.set_timeout(Some(limits.stall));
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(limits.request).max_buf_size(BUFFER_BYTES);
    // A request is seen through even if its client leaves, or a change could stop halfway.
    builder.half_close(true);
    let connection = builder.serve_connection(TokioIo::new(Box::pin(stream)), TowerToHyperService::new(routes));
    if let Err(error) = connection.await {
        debug!(%error, "An HTTP connection ended");
    }
}

#[cfg(test)]
mod tests {
    use axum::body::Body;
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio_util::io::ReaderStream;

    use super::*;

    #[tokio::test]
    async fn clients_that_neither_speak_nor_read_lose_their_places() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let endless = async || Body::from_stream(ReaderStream::new(tokio::io::repeat(b'x')));
        let routes = Router::new().route("/endless", get(endless)).route("/short", get(async || "served"));
        let moment = Duration::from_millis(50);
        let limits = Limits { connections: 1, request: moment, stall: moment };

        let mut clients = Vec::new();
        for request in ["GET /sho", "GET /endless HTTP/1.1\r\n\r\n", "GET /short HTTP/1.0\r\n\r\n"] {
            let mut client = TcpStream::connect(address).await.unwrap();
            client.write_all(request.as_bytes()).await.unwrap();
            clients.push(client);
        }
        let begun = tokio::time::Instant::now();
        tokio::spawn(serve(Arc::new(listener), routes, limits, std::future::pending()));
        let mut response = String::new();
        let read = tokio::time::timeout(Duration::from_secs(60), clients[2].read_to_string(&mut response));
        read.await.unwrap().unwrap();
        assert!(response.ends_with("served"), "{response}");
        assert!(begun.elapsed() >= 2 * moment, "it did not wait its turn");
    }
}
