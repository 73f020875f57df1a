//! The client: one call at a time, over a connection that is opened when it is needed.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use heddle_auth::{KerberosError, Protection};
use prost::Message;
use tokio::time::Instant;

use super::RpcError;
use super::frame::{self, BadFrame};
use super::link::{Link, LinkError};
use super::login::{Dialler, Login};
use super::sasl::SaslError;
use crate::proto::{self, ReplyStatus};
use crate::random_bytes;

/// Calls one protocol on one server.
///
/// A call is sent at most once. After a failure, a dropped call, or the server's close, the next call connects again.
pub struct Client {
    dialler: Dialler,
    timeouts: Timeouts,
    next_call: i32,
    link: Option<Link>,
}

#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// For resolving the address, connecting and logging in.
    pub connect: Duration,
    pub call: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server refused the call or the login.
    #[error(transparent)]
    Remote(#[from] RpcError),
    /// No answer came, or none that makes sense. The call may or may not have been carried out.
    #[error(transparent)]
    Transport(#[from] io::Error),
    /// No ticket could be had, or the server did not prove itself. The call was not sent.
    #[error("cannot log in with Kerberos: {0}")]
    Kerberos(#[from] KerberosError),
}

/// The same as in Hadoop's client.
const MAX_REPLY: usize = 128 << 20;

impl Default for Timeouts {
    fn default() -> Timeouts {
        Timeouts { connect: Duration::from_secs(10), call: Duration::from_secs(60) }
    }
}

impl Client {
    /// `address` is `host:port`, and `protocol` is one of [`protocol`](crate::protocol)'s names.
    pub fn new(address: impl Into<String>, protocol: &'static str, login: Login) -> Client {
        let id = Bytes::copy_from_slice(&random_bytes::<16>());
        let dialler = Dialler { address: address.into(), protocol, login, protection: Protection::ALL.into(), id };
        Client { dialler, timeouts: Timeouts::default(), next_call: 0, link: None }
    }

    /// The levels that a SASL login may agree on, the preferred one first. Without this, any will do.
    pub fn with_protection(mut self, levels: &[Protection]) -> Client {
        self.dialler.protection = levels.into();
        self
    }

    pub fn with_timeouts(self, timeouts: Timeouts) -> Client {
        Client { timeouts, ..self }
    }

    pub fn address(&self) -> &str {
        &self.dialler.address
    }

    /// Takes effect with the next connection.
    pub fn set_login(&mut self, login: Login) {
        self.dialler.login = login;
    }

    pub async fn call<Request: Message, Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &Request,
    ) -> Result<Reply, CallError> {
        // The link is put back only once the reply is in, so that a dropped call cannot leave half a frame on it.
        let mut link = match self.link.take().filter(Link::is_quiet) {
            Some(link) => link,
            // Boxed, or every call would carry its size.
            None => Box::pin(self.dialler.connect(Instant::now() + self.timeouts.connect)).await?,
        };
        let id = self.next_call;
        self.next_call = id.checked_add(1).unwrap_or(0);
        let target = proto::CallTarget {
            method: method.to_owned(),
            protocol: self.dialler.protocol.to_owned(),
            protocol_version: frame::PROTOCOL_VERSION,
        };
        let deadline = Instant::now() + self.timeouts.call;
        link.send(self.dialler.frame(id).with(&target).with(request).into_buf(), deadline).await?;
        let outcome = receive(&mut link, id, deadline).await?;
        self.link = Some(link);
        Ok(outcome?)
    }

    /// Ends when the server drops the connection that the last call left open.
    pub(super) async fn hung_up(&self) {
        match &self.link {
            Some(link) => link.stirred().await,
            None => std::future::pending().await,
        }
    }
}

impl CallError {
    /// Whether the server threw this one of [`class`](super::class)'s exceptions.
    pub fn is(&self, class: &str) -> bool {
        matches!(self, CallError::Remote(error) if error.class == class)
    }
}

pub(super) fn header(id: i32, client_id: &Bytes) -> proto::CallHeader {
    proto::CallHeader {
        encoding: Some(proto::CallEncoding::Protobuf.into()),
        part: Some(proto::CallPart::Whole.into()),
        call_id: id,
        client_id: client_id.clone(),
        retries: Some(if id < 0 { -1 } else { 0 }),
    }
}

/// The outer error ends the connection, and the inner one only the call.
pub(super) async fn receive<M: Message + Default>(
    link: &mut Link,
    id: i32,
    deadline: Instant,
) -> Result<Result<M, RpcError>, CallError> {
    let mut frame = link.frame(MAX_REPLY, deadline).await?;
    let header: proto::ReplyHeader = frame::take_message(&mut frame)?;
    let exception = || RpcError::from_remote(header.exception_class(), header.exception_message());
    match ReplyStatus::try_from(header.status) {
        Ok(ReplyStatus::Fatal) => Err(exception().into()),
        _ if header.call_id.cast_signed() != id => Err(nonsense("the reply is for another call")),
        Ok(ReplyStatus::Error) => Ok(Err(exception())),
        Ok(ReplyStatus::Success) => Ok(Ok(frame::take_message(&mut frame)?)),
        Err(unknown) => Err(nonsense(unknown)),
    }
}

pub(super) fn nonsense(what: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> CallError {
    io::Error::new(io::ErrorKind::InvalidData, what).into()
}

impl From<BadFrame> for CallError {
    fn from(error: BadFrame) -> CallError {
        nonsense(format!("the reply is not Hadoop RPC: {error}"))
    }
}

impl From<SaslError> for CallError {
    fn from(error: SaslError) -> CallError {
        nonsense(error)
    }
}

impl From<LinkError> for CallError {
    fn from(error: LinkError) -> CallError {
        match error {
            LinkError::Io(error) => error.into(),
            LinkError::Frame(error) => error.into(),
            LinkError::Layer(error) => error.into(),
        }
    }
}
