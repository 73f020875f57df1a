//! The server's side of one connection, without the I/O: who is calling, what each frame asks, and what to send back.

use bytes::Bytes;

use super::digest::{self, Challenge, DigestError};
use super::frame::{self, BadFrame, Outgoing, Preamble, call_id};
use super::{Auth, RpcError, Service, TokenLookup, class};
use crate::proto::{self, ErrorCode, ReplyStatus, SaslStep};

/// A connection that has sent its preamble and has yet to introduce itself.
pub(super) enum Handshake<S: Service> {
    /// SASL's first message is due.
    Negotiating,
    /// The answer to the challenge is due.
    Challenged(Challenge, TokenLookup<S>),
    /// The introduction is due, and will say who is calling.
    Anonymous(fn(&S, &str) -> S::Caller),
    /// The introduction is due, but a token has already said who is calling.
    Proven(S::Caller),
}

pub(super) enum Progress<S: Service> {
    /// Send this, and give the next frame to the handshake.
    Continue(Outgoing, Handshake<S>),
    Done(S::Caller),
}

/// An ordinary call.
pub(super) struct Call {
    pub(super) id: i32,
    pub(super) target: proto::CallTarget,
    pub(super) request: Bytes,
}

/// A reason to close the connection, after telling the client.
#[derive(Debug)]
pub(super) struct Fatal {
    code: ErrorCode,
    pub(super) error: RpcError,
}

const SERVER_EXCEPTION: &str = "org.apache.hadoop.ipc.RpcServerException";
const SASL_EXCEPTION: &str = "javax.security.sasl.SaslException";
const NO_SUCH_PROTOCOL: &str = "org.apache.hadoop.ipc.RpcNoSuchProtocolException";
const VERSION_MISMATCH: &str = "org.apache.hadoop.ipc.RPC$VersionMismatch";

impl<S: Service> Handshake<S> {
    pub(super) fn begin(preamble: Preamble) -> Result<Handshake<S>, Fatal> {
        let [magic @ .., version, _service_class, sasl] = preamble;
        if magic != frame::MAGIC || version != frame::RPC_VERSION {
            let message = format!("This port speaks version {} of Hadoop's RPC, and nothing else", frame::RPC_VERSION);
            return Err(Fatal { code: ErrorCode::RpcVersion, error: RpcError::new(VERSION_MISMATCH, message) });
        }
        match (sasl, S::AUTH) {
            (frame::WITH_SASL, _) => Ok(Handshake::Negotiating),
            (frame::WITHOUT_SASL, Auth::Open(caller_named)) => Ok(Handshake::Anonymous(caller_named)),
            (frame::WITHOUT_SASL, Auth::Token(_)) => Err(Fatal::needs_token("SIMPLE")),
            (other, _) => Err(Fatal::bad_header(format!("Unknown authentication protocol {other}"))),
        }
    }

    pub(super) fn on_frame(self, service: &S, mut frame: Bytes) -> Result<Progress<S>, Fatal> {
        let header: proto::CallHeader = frame::take_message(&mut frame)?;
        match (self, header.call_id) {
            (Handshake::Negotiating, call_id::SASL) => {
                take_sasl(&mut frame, SaslStep::Negotiate)?;
                Ok(Handshake::negotiate())
            }
            (Handshake::Challenged(challenge, look_up), call_id::SASL) => {
                let sasl = take_sasl(&mut frame, SaslStep::Initiate)?;
                match &sasl.offers[..] {
                    [picked] if picked.method == digest::METHOD && picked.mechanism == digest::MECHANISM => {}
                    [picked] => return Err(Fatal::needs_token(&picked.method)),
                    _ => return Err(Fatal::bad_header("The client must pick one SASL mechanism")),
                }
                let answer = challenge.read_answer(sasl.payload())?;
                let (caller, password) = look_up(service, &answer.identifier).map_err(Fatal::unauthorized)?;
                let success = sasl_reply(SaslStep::Success, Some(answer.check(&password)?.into()), Vec::new());
                Ok(Progress::Continue(success, Handshake::Proven(caller)))
            }
            (Handshake::Anonymous(caller_named), call_id::INTRODUCTION) => {
                let introduction: proto::Introduction = frame::take_message(&mut frame)?;
                match introduction.user.unwrap_or_default().effective() {
                    "" => Err(Fatal::unauthorized(RpcError::access_control("The client gave no user name"))),
                    user => Ok(Progress::Done(caller_named(service, user))),
                }
            }
            (Handshake::Proven(caller), call_id::INTRODUCTION) => {
                frame::take_message::<proto::Introduction>(&mut frame)?;
                Ok(Progress::Done(caller))
            }
            (_, id) => Err(Fatal::bad_header(format!("Call id {id} is out of turn while connecting"))),
        }
    }

    fn negotiate() -> Progress<S> {
        match S::AUTH {
            // A client that holds any token opens with SASL. An immediate success tells it to use its name instead.
            Auth::Open(caller_named) => {
                Progress::Continue(sasl_reply(SaslStep::Success, None, Vec::new()), Handshake::Anonymous(caller_named))
            }
            Auth::Token(look_up) => {
                let challenge = Challenge::random();
                let offer = sasl_reply(SaslStep::Negotiate, None, vec![challenge.offer()]);
                Progress::Continue(offer, Handshake::Challenged(challenge, look_up))
            }
        }
    }
}

impl Call {
    /// Reads a frame that comes after the handshake. A ping gives `None`.
    pub(super) fn read(mut frame: Bytes) -> Result<Option<Call>, Fatal> {
        let header: proto::CallHeader = frame::take_message(&mut frame)?;
        match header.call_id {
            call_id::PING => Ok(None),
            id @ ..0 => Err(Fatal::bad_header(format!("Call id {id} is out of turn on an open connection"))),
            _ if header.encoding() != proto::CallEncoding::Protobuf || header.part() != proto::CallPart::Whole => {
                Err(Fatal::bad_header("Only whole calls in protobuf are supported"))
            }
            id => {
                let target = frame::take_message(&mut frame)?;
                Ok(Some(Call { id, target, request: frame::take_bytes(&mut frame)? }))
            }
        }
    }
}

pub(super) fn check_target<S: Service>(target: &proto::CallTarget) -> Result<(), RpcError> {
    let proto::CallTarget { protocol, protocol_version, .. } = target;
    if !S::PROTOCOLS.contains(&protocol.as_str()) {
        let message = format!("Unknown protocol: {protocol}. This port serves {}", S::PROTOCOLS.join(" and "));
        return Err(RpcError::new(NO_SUCH_PROTOCOL, message));
    }
    if *protocol_version != frame::PROTOCOL_VERSION {
        return Err(RpcError::new(VERSION_MISMATCH, format!("{protocol} has no version {protocol_version}")));
    }
    Ok(())
}

pub(super) fn reply(id: i32, outcome: Result<Bytes, RpcError>) -> Outgoing {
    match outcome {
        Ok(body) => Outgoing::new(&reply_header(id, ReplyStatus::Success)).ending_with(body),
        Err(error) => {
            let code = match &*error.class {
                class::NO_SUCH_METHOD => ErrorCode::NoMethod,
                NO_SUCH_PROTOCOL => ErrorCode::NoProtocol,
                VERSION_MISMATCH => ErrorCode::ProtocolVersion,
                _ => ErrorCode::Application,
            };
            exception(reply_header(id, ReplyStatus::Error), code, error)
        }
    }
}

impl Fatal {
    pub(super) fn into_reply(self) -> Outgoing {
        exception(reply_header(call_id::NONE, ReplyStatus::Fatal), self.code, self.error)
    }

    fn bad_header(message: impl Into<String>) -> Fatal {
        Fatal { code: ErrorCode::BadHeader, error: RpcError::new(SERVER_EXCEPTION, message) }
    }

    pub(super) fn unauthorized(error: RpcError) -> Fatal {
        Fatal { code: ErrorCode::Unauthorized, error }
    }

    fn needs_token(method: &str) -> Fatal {
        let message = format!("{method} authentication is not enabled.  Available:[{}]", digest::METHOD);
        Fatal::unauthorized(RpcError::access_control(message))
    }
}

impl From<BadFrame> for Fatal {
    fn from(error: BadFrame) -> Fatal {
        Fatal { code: ErrorCode::BadRequest, error: RpcError::new(SERVER_EXCEPTION, format!("Bad frame: {error}")) }
    }
}

impl From<DigestError> for Fatal {
    fn from(error: DigestError) -> Fatal {
        Fatal::unauthorized(RpcError::new(SASL_EXCEPTION, error.to_string()))
    }
}

fn take_sasl(frame: &mut Bytes, due: SaslStep) -> Result<proto::Sasl, Fatal> {
    let sasl: proto::Sasl = frame::take_message(frame)?;
    if sasl.step != i32::from(due) {
        return Err(Fatal::bad_header(format!("SASL step {} is out of turn", sasl.step)));
    }
    Ok(sasl)
}

fn sasl_reply(step: SaslStep, payload: Option<Bytes>, offers: Vec<proto::SaslOffer>) -> Outgoing {
    Outgoing::new(&reply_header(call_id::SASL, ReplyStatus::Success)).with(&proto::Sasl {
        step: step.into(),
        payload,
        offers,
    })
}

/// The client's id is left out. Clients check it only if it is there.
fn reply_header(id: i32, status: ReplyStatus) -> proto::ReplyHeader {
    proto::ReplyHeader {
        call_id: id.cast_unsigned(),
        status: status.into(),
        rpc_version: Some(frame::RPC_VERSION.into()),
        ..Default::default()
    }
}

fn exception(header: proto::ReplyHeader, code: ErrorCode, error: RpcError) -> Outgoing {
    Outgoing::new(&proto::ReplyHeader {
        exception_class: Some(error.class.into_owned()),
        exception_message: Some(error.message),
        error_code: Some(code.into()),
        ..header
    })
}
