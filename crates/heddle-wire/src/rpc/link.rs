//! A socket with deadlines, at the least cost per call: one read, one write, and no timer to set or cancel.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio::io::{AsyncRead, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::{Instant, Sleep, sleep_until};

use super::frame::{BadFrame, FrameReader, Preamble};
use super::sasl::{SaslError, Tunnel};

pub(super) struct Link {
    stream: TcpStream,
    frames: FrameReader,
    tunnel: Option<Box<Tunnel>>,
    alarm: Alarm,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum LinkError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Frame(#[from] BadFrame),
    #[error(transparent)]
    Layer(#[from] SaslError),
}

thread_local! {
    /// Every connection on a thread reads into this and keeps just what came, so a waiting one needs no buffer.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; 64 << 10].into());
}

impl Link {
    pub(super) fn new(stream: TcpStream) -> io::Result<Link> {
        stream.set_nodelay(true)?;
        let alarm = Alarm(Box::pin(sleep_until(Instant::now())));
        Ok(Link { stream, frames: FrameReader::default(), tunnel: None, alarm })
    }

    /// All later frames go through it, in both directions.
    pub(super) fn enter(&mut self, tunnel: Tunnel) {
        self.tunnel = Some(tunnel.into());
    }

    pub(super) async fn preamble(&mut self, deadline: Instant) -> io::Result<Preamble> {
        loop {
            match self.frames.preamble() {
                Some(preamble) => return Ok(preamble),
                None => self.read(deadline).await?,
            }
        }
    }

    /// Waits until the next frame has begun.
    pub(super) async fn first_byte(&mut self, deadline: Instant) -> io::Result<()> {
        if self.is_drained() { self.read(deadline).await } else { Ok(()) }
    }

    pub(super) async fn frame(&mut self, limit: usize, deadline: Instant) -> Result<Bytes, LinkError> {
        loop {
            let frame = match &mut self.tunnel {
                None => self.frames.frame(limit)?,
                Some(tunnel) => tunnel.frame(&mut self.frames, limit)?,
            };
            match frame {
                Some(frame) => return Ok(frame),
                None => self.read(deadline).await?,
            }
        }
    }

    pub(super) async fn send(&mut self, bytes: impl Buf, deadline: Instant) -> io::Result<()> {
        match &mut self.tunnel {
            None => self.write(bytes, deadline).await,
            Some(tunnel) => {
                let sealed = tunnel.seal(bytes).map_err(io::Error::other)?;
                self.write(sealed.into_buf(), deadline).await
            }
        }
    }

    async fn write(&mut self, mut bytes: impl Buf, deadline: Instant) -> io::Result<()> {
        let mut write = pin!(self.stream.write_all_buf(&mut bytes));
        poll_fn(|context| match write.as_mut().poll(context) {
            Poll::Pending => self.alarm.poll_past(context, deadline).map(Err),
            done => done,
        })
        .await
    }

    /// Sends last words, and discards what comes until the peer closes. Closing with input unread would reset the
    /// connection, and the peer could lose them.
    pub(super) async fn close_with(mut self, bytes: impl Buf, deadline: Instant) -> io::Result<()> {
        self.send(bytes, deadline).await?;
        self.stream.shutdown().await?;
        while Instant::now() < deadline {
            self.frames = FrameReader::default();
            self.read(deadline).await?;
        }
        Ok(())
    }

    /// Whether the peer has neither closed nor said anything unasked.
    pub(super) fn is_quiet(&self) -> bool {
        self.is_drained()
            && self.stream.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Ends when the peer closes or says something, and takes nothing off the link.
    pub(super) async fn stirred(&self) {
        let _ = self.stream.peek(&mut [0]).await;
    }

    fn is_drained(&self) -> bool {
        self.frames.is_empty() && self.tunnel.as_ref().is_none_or(|tunnel| tunnel.is_drained())
    }

    async fn read(&mut self, deadline: Instant) -> io::Result<()> {
        poll_fn(|context| match self.poll_read(context) {
            Poll::Pending => self.alarm.poll_past(context, deadline).map(Err),
            done => done,
        })
        .await
    }

    /// After a short `poll_read`, unlike `try_read`, tokio waits for the next event instead of reading again in vain.
    fn poll_read(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        SCRATCH.with_borrow_mut(|scratch| {
            let mut buffer = ReadBuf::new(scratch);
            ready!(Pin::new(&mut self.stream).poll_read(context, &mut buffer))?;
            if buffer.filled().is_empty() {
                return Poll::Ready(Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")));
            }
            self.frames.push(buffer.filled());
            Poll::Ready(Ok(()))
        })
    }
}

/// One timer for a deadline that keeps moving. It is left alone when the deadline moves later, and set again only if
/// it rings too soon.
struct Alarm(Pin<Box<Sleep>>);

impl Alarm {
    fn poll_past(&mut self, context: &mut Context<'_>, deadline: Instant) -> Poll<io::Error> {
        if deadline < self.0.deadline() {
            self.0.as_mut().reset(deadline);
        }
        loop {
            ready!(self.0.as_mut().poll(context));
            if self.0.deadline() >= deadline {
                return Poll::Ready(io::ErrorKind::TimedOut.into());
            }
            self.0.as_mut().reset(deadline);
        }
    }
}
