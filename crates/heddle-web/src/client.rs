//! One request to another server, on a connection of its own.

use std::io;
use std::time::Duration;

use axum::body::Body;
use axum::http::{Request, Response};
use futures_util::stream;
use heddle_http::Trust;
use http_body_util::BodyExt;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};
use tokio_util::either::Either;
use tokio_util::task::AbortOnDropHandle;

/// Bounds a response's head, and what is buffered of its body.
const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// From the start of the request to the head of the response.
    pub(crate) head: Duration,
    /// Between two pieces of the response's body.
    pub(crate) pause: Duration,
    pub(crate) whole: Duration,
}

/// The connection is closed, and `held` is dropped, with the response's body. A body that breaks off ends in an error.
///
/// `tls` has the name that the server's certificate must have.
pub(crate) async fn exchange(
    stream: TcpStream,
    tls: Option<(&Trust, &str)>,
    request: Request<Body>,
    patience: Patience,
    held: impl Send + 'static,
) -> io::Result<Response<Body>> {
    let (began, _) = (Instant::now(), stream.set_nodelay(true));
    let stream = match tls {
        None => Either::Left(stream),
        Some((trust, host)) => Either::Right(timeout_at(began + patience.head, trust.connect(host, stream)).await??),
    };
    let handshake = http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(io::Error::other)?;
    let connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let response = timeout_at(began + patience.head, sender.send_request(request)).await?.map_err(io::Error::other)?;
    Ok(response.map(|body| {
        Body::from_stream(stream::try_unfold(
            (body, connection, held),
            move |(mut body, connection, held)| async move {
                // A piece that is ready never times out.
                if began.elapsed() >= patience.whole {
                    return Err(io::Error::from(io::ErrorKind::TimedOut));
                }
                let deadline = (began + patience.whole).min(Instant::now() + patience.pause);
                let frame = timeout_at(deadline, body.frame()).await?.transpose().map_err(io::Error::other)?;
                Ok(frame.map(|frame| (frame.into_data().unwrap_or_default(), (body, connection, held))))
            },
        ))
    }))
}
