//! The server: one task per connection, which reads a call, runs it and writes the reply.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use super::Service;
use super::link::{Link, LinkError};
use super::session::{self, Call, Fatal, Handshake, Progress};

/// What one port puts up with. A connection that goes past a limit is closed.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The longest frame, in bytes.
    pub frame: usize,
    /// The longest frame before the caller is known.
    pub handshake_frame: usize,
    /// The time from connecting to being known.
    pub handshake: Duration,
    /// The time to finish a frame that has begun, in either direction.
    pub stall: Duration,
    /// The time between calls.
    pub idle: Duration,
    pub connections: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits {
            frame: 16 << 20,
            handshake_frame: 16 << 10,
            handshake: Duration::from_secs(30),
            stall: Duration::from_secs(60),
            idle: Duration::from_secs(600),
            connections: 100_000,
        }
    }
}

/// The kernel lowers this to `net.core.somaxconn`. A whole cluster connects at once when an RM starts.
const BACKLOG: u32 = 65_535;
/// When accepting fails, it is usually for lack of file descriptors, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long a refused client has to read why.
const FAREWELL: Duration = Duration::from_secs(5);
const WARNING_INTERVAL: Duration = Duration::from_secs(10);
const HTTP_ANSWER: &[u8] = b"HTTP/1.1 404 Not Found\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\n\
    This port speaks Hadoop's RPC. The web interface is on another port.\r\n";

/// Binds a port for [`serve`]. It must be called within a tokio runtime.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves until `shutdown` is cancelled, then closes the port and every connection.
pub async fn serve<S: Service>(listener: TcpListener, service: Arc<S>, limits: Limits, shutdown: CancellationToken) {
    let port = listener.local_addr().map_or(0, |address| address.port());
    let mut connections: JoinSet<Option<(SocketAddr, String)>> = JoinSet::new();
    let (mut trouble, mut refusals) = (Throttle::default(), Throttle::default());
    let accept = async {
        loop {
            tokio::select! {
                biased;
                Some(ended) = connections.join_next() => match ended {
                    Ok(Some((peer, reason))) if refusals.allows() => warn!(port, %peer, reason, "Refused a client"),
                    Ok(Some((peer, reason))) => debug!(port, %peer, reason, "Refused a client"),
                    Ok(None) | Err(_) => {}
                },
                accepted = listener.accept() => match accepted {
                    Ok((stream, peer)) if connections.len() < limits.connections => {
                        let service = service.clone();
                        connections.spawn(async move { Some((peer, attend(stream, &*service, limits).await?)) });
                    }
                    Ok(_) if trouble.allows() => warn!(port, limit = limits.connections, "Too many connections"),
                    Ok(_) => {}
                    Err(error) => {
                        if trouble.allows() {
                            warn!(port, %error, "Cannot accept a connection");
                        }
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
    };
    shutdown.run_until_cancelled(accept).await;
    drop(listener);
    connections.shutdown().await;
}

/// Why a connection is over.
enum End {
    /// Closed, broken or out of time.
    Gone(io::Error),
    Refused(Fatal),
    Browser,
}

/// Serves one connection to its end. If the client was refused, gives the reason.
async fn attend<S: Service>(stream: TcpStream, service: &S, limits: Limits) -> Option<String> {
    let mut link = Link::new(stream).ok()?;
    let Err(end) = converse(&mut link, service, limits).await;
    let deadline = Instant::now() + FAREWELL;
    // Whether the last words arrive makes no difference here.
    match end {
        End::Gone(error) => {
            debug!(%error, "A connection ended");
            None
        }
        End::Browser => {
            let _ = link.close_with(HTTP_ANSWER, deadline).await;
            None
        }
        End::Refused(fatal) => {
            let reason = fatal.error.message.clone();
            let _ = link.close_with(fatal.into_reply().into_buf(), deadline).await;
            Some(reason)
        }
    }
}

async fn converse<S: Service>(link: &mut Link, service: &S, limits: Limits) -> Result<std::convert::Infallible, End> {
    let mut caller = shake_hands(link, service, limits).await?;
    let _permit = service.admit(&caller).map_err(Fatal::unauthorized)?;
    loop {
        link.first_byte(Instant::now() + limits.idle).await?;
        let frame = link.frame(limits.frame, Instant::now() + limits.stall).await?;
        let Some(Call { id, target, request }) = Call::read(frame)? else { continue };
        let outcome = match session::check_target::<S>(&target) {
            Ok(()) => service.call(&mut caller, &target.method, request).await,
            Err(error) => Err(error),
        };
        link.send(session::reply(id, outcome).into_buf(), Instant::now() + limits.stall).await?;
    }
}

async fn shake_hands<S: Service>(link: &mut Link, service: &S, limits: Limits) -> Result<S::Caller, End> {
    let deadline = Instant::now() + limits.handshake;
    let preamble = link.preamble(deadline).await?;
    if preamble.starts_with(b"GET ") {
        return Err(End::Browser);
    }
    let mut handshake: Handshake<S> = Handshake::begin(preamble)?;
    loop {
        match handshake.on_frame(service, link.frame(limits.handshake_frame, deadline).await?)? {
            Progress::Continue(reply, next) => {
                link.send(reply.into_buf(), deadline).await?;
                handshake = next;
            }
            Progress::Done(caller) => return Ok(caller),
        }
    }
}

impl From<io::Error> for End {
    fn from(error: io::Error) -> End {
        End::Gone(error)
    }
}

impl From<Fatal> for End {
    fn from(fatal: Fatal) -> End {
        End::Refused(fatal)
    }
}

impl From<LinkError> for End {
    fn from(error: LinkError) -> End {
        match error {
            LinkError::Io(error) => End::Gone(error),
            LinkError::Frame(error) => End::Refused(error.into()),
        }
    }
}

/// Keeps peers from flooding the log.
#[derive(Default)]
struct Throttle {
    last: Option<Instant>,
}

impl Throttle {
    fn allows(&mut self) -> bool {
        let due = self.last.is_none_or(|last| last.elapsed() >= WARNING_INTERVAL);
        if due {
            self.last = Some(Instant::now());
        }
        due
    }
}
