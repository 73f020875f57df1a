//! The server's side of a connection until it knows who is calling. It reads and writes no socket.

use std::net::IpAddr;

use bytes::Bytes;
use heddle_auth::{Denied, Exchange, Gate, Identity, Mechanism, OwnKeys, Proof, Protection, Session, Step, audit};

use super::frame::{self, Outgoing, Preamble, call_id};
use super::sasl::digest::{self, Challenge};
use super::sasl::{Layer, SaslError, kerberos};
use super::session::{Fatal, reply_header};
use super::{Auth, RpcError, Service};
use crate::proto::{self, ReplyStatus, SaslStep};

/// Stands in service ACLs for the holder of an AM's or a node's token.
const TOKEN_HOLDER: &str = "an application master";

pub(super) struct Handshake<'a, S: Service> {
    service: &'a S,
    from: IpAddr,
}

/// Each is named for what is due from the client.
pub(super) enum Stage<S: Service> {
    Greeting,
    /// There is a challenge where the port takes tokens.
    Choice(Option<Challenge>),
    KerberosToken(Exchange),
    /// The client has had the server's proof.
    Acknowledgement(Session),
    LayerChoice(Session),
    Introduction(Login<S>),
}

pub(super) enum Login<S: Service> {
    /// The introduction will say who is calling.
    Unproven,
    User(Identity),
    Token(S::Caller),
}

pub(super) enum Progress<S: Service> {
    /// Send this, put any layer around all later bytes, and give the next frame to the handshake.
    Continue(Outgoing, Option<Layer>, Stage<S>),
    Done(S::Caller, Identity),
}

impl<'a, S: Service> Handshake<'a, S> {
    pub(super) fn new(service: &'a S, from: IpAddr) -> Handshake<'a, S> {
        Handshake { service, from: from.to_canonical() }
    }

    pub(super) fn begin(&self, preamble: Preamble) -> Result<Stage<S>, Fatal> {
        let [magic @ .., version, _service_class, sasl] = preamble;
        if self.service.gate().is_some_and(|gate| !gate.admits(self.from)) {
            return Err(Fatal::unauthorized(RpcError::access_control(format!("{} may not call here", self.from))));
        } else if magic != frame::MAGIC || version != frame::RPC_VERSION {
            return Err(Fatal::other_version());
        }
        match sasl {
            frame::WITH_SASL => Ok(Stage::Greeting),
            frame::WITHOUT_SASL if self.methods().is_empty() => Ok(Stage::Introduction(Login::Unproven)),
            frame::WITHOUT_SASL => Err(self.lacks("SIMPLE")),
            other => Err(Fatal::bad_header(format!("Unknown authentication protocol {other}"))),
        }
    }

    pub(super) async fn on_frame(&self, stage: Stage<S>, mut frame: Bytes) -> Result<Progress<S>, Fatal> {
        let header: proto::CallHeader = frame::take_message(&mut frame)?;
        let due = match &stage {
            Stage::Greeting => Some(SaslStep::Negotiate),
            Stage::Choice(_) => Some(SaslStep::Initiate),
            Stage::KerberosToken(_) | Stage::Acknowledgement(_) | Stage::LayerChoice(_) => Some(SaslStep::Response),
            Stage::Introduction(_) => None,
        };
        if header.call_id != due.map_or(call_id::INTRODUCTION, |_| call_id::SASL) {
            return Err(Fatal::bad_header(format!("Call id {} is out of turn while connecting", header.call_id)));
        }
        let sasl: proto::Sasl = due.map(|_| frame::take_message(&mut frame)).transpose()?.unwrap_or_default();
        if due.is_some_and(|due| sasl.step != i32::from(due)) {
            return Err(Fatal::bad_header(format!("SASL step {} is out of turn", sasl.step)));
        }
        match stage {
            Stage::Greeting => Ok(self.offer()),
            Stage::Choice(challenge) => self.take_choice(challenge, &sasl).await,
            Stage::KerberosToken(exchange) => self.take_kerberos_token(exchange, sasl.payload()).await,
            Stage::Acknowledgement(session) => self.offer_layers(session),
            Stage::LayerChoice(session) => self.take_layer(session, sasl.payload()),
            Stage::Introduction(login) => self.take_introduction(login, frame::take_message(&mut frame)?).await,
        }
    }

    fn secure_gate(&self) -> Option<&'a Gate> {
        self.service.gate().filter(|gate| gate.is_secure())
    }

    fn protection(&self) -> &'a [Protection] {
        self.service.gate().map_or(&[Protection::Authentication], Gate::protection)
    }

    /// None where names are believed.
    fn methods(&self) -> &'static [&'static str] {
        match (S::AUTH, self.secure_gate()) {
            (Auth::Token(_), _) => &[digest::METHOD],
            (_, None) => &[],
            (Auth::User(_), Some(_)) => &[kerberos::METHOD],
            (Auth::UserOrDelegate(..), Some(_)) => &[digest::METHOD, kerberos::METHOD],
        }
    }

    /// `None` where the port takes no Kerberos logins.
    fn kerberos_keys(&self) -> Option<&'a OwnKeys> {
        self.secure_gate().and_then(Gate::keys).filter(|_| self.methods().contains(&kerberos::METHOD))
    }

    fn offer(&self) -> Progress<S> {
        let methods = self.methods();
        // A client that holds any token opens with SASL. An immediate success tells it to use its name instead.
        if methods.is_empty() {
            return success(None, None, Login::Unproven);
        }
        let challenge = methods.contains(&digest::METHOD).then(Challenge::random);
        let offers = challenge.iter().map(|challenge| challenge.offer(self.protection()));
        let offers = offers.chain(self.kerberos_keys().map(|keys| kerberos::offer(&keys.principal))).collect();
        Progress::Continue(reply(SaslStep::Negotiate, None, offers), None, Stage::Choice(challenge))
    }

    async fn take_choice(&self, challenge: Option<Challenge>, sasl: &proto::Sasl) -> Result<Progress<S>, Fatal> {
        let [picked] = &sasl.offers[..] else { return Err(Fatal::bad_header("The client must pick one mechanism")) };
        match (&*picked.method, &*picked.mechanism, challenge, self.kerberos_keys()) {
            (digest::METHOD, digest::MECHANISM, Some(challenge), _) => self.take_answer(challenge, sasl.payload()),
            (kerberos::METHOD, kerberos::MECHANISM, _, Some(keys)) => {
                self.take_kerberos_token(keys.acceptor.begin(Mechanism::Kerberos), sasl.payload()).await
            }
            _ => Err(self.lacks(&picked.method)),
        }
    }

    fn take_answer(&self, challenge: Challenge, payload: &[u8]) -> Result<Progress<S>, Fatal> {
        let answer = challenge.read_answer(payload, self.protection()).map_err(|error| self.failed(error))?;
        let found = match S::AUTH {
            Auth::Token(look_up) => {
                look_up(self.service, &answer.identifier).map(|(who, key)| (Login::Token(who), key))
            }
            Auth::UserOrDelegate(_, look_up) => {
                look_up(self.service, &answer.identifier, self.from).map(|(who, key)| (Login::User(who), key))
            }
            Auth::User(_) => return Err(self.lacks(digest::METHOD)),
        };
        let (login, password) = found.map_err(|error| self.refused(error))?;
        let (proof, layer) = answer.check(&password).map_err(|error| self.failed(error))?;
        Ok(success(Some(proof.into()), layer, login))
    }

    async fn take_kerberos_token(&self, exchange: Exchange, token: &[u8]) -> Result<Progress<S>, Fatal> {
        match exchange.step(token.to_vec()).await.map_err(|error| self.failed(error.into()))? {
            Step::Continue(token, exchange) => Ok(challenge(token, Stage::KerberosToken(exchange))),
            Step::Done(token, session) if token.is_empty() => self.offer_layers(session),
            Step::Done(token, session) => Ok(challenge(token, Stage::Acknowledgement(session))),
        }
    }

    fn offer_layers(&self, mut session: Session) -> Result<Progress<S>, Fatal> {
        let offer = kerberos::offer_layers(&mut session, self.protection()).map_err(|error| self.failed(error))?;
        Ok(challenge(offer, Stage::LayerChoice(session)))
    }

    fn take_layer(&self, session: Session, choice: &[u8]) -> Result<Progress<S>, Fatal> {
        let gate = self.secure_gate().ok_or_else(|| self.lacks(kerberos::METHOD))?;
        let who = gate.identify(session.peer(), Proof::Kerberos, self.from)?;
        let layer = kerberos::accept_layer(session, choice, self.protection()).map_err(|error| self.failed(error))?;
        Ok(success(None, layer, Login::User(who)))
    }

    async fn take_introduction(&self, login: Login<S>, said: proto::Introduction) -> Result<Progress<S>, Fatal> {
        let names = said.user.unwrap_or_default();
        let named = |name: &str| Identity::new(name, Proof::Name, self.from);
        let gate = self.service.gate();
        let who = match (login, names.effective()) {
            (Login::Token(caller), _) => {
                return Ok(Progress::Done(caller, Identity::new(TOKEN_HOLDER, Proof::Token, self.from)));
            }
            (Login::Unproven, "") => return Err(self.refused(RpcError::access_control("The client gave no user name"))),
            (Login::Unproven, user) if gate.is_none() || names.real().is_empty() => named(user),
            (Login::Unproven, _) => named(names.real()),
            (Login::User(who), _) => who,
        };
        let who = match gate.filter(|_| !matches!(names.effective(), "") && names.effective() != &*who.full_name) {
            Some(gate) => gate.impersonate(who, names.effective()).await?,
            None => who,
        };
        match S::AUTH {
            Auth::User(admit) | Auth::UserOrDelegate(admit, _) => {
                Ok(Progress::Done(admit(self.service, who.clone()).map_err(Fatal::unauthorized)?, who))
            }
            Auth::Token(_) => Err(self.lacks("SIMPLE")),
        }
    }

    fn lacks(&self, method: &str) -> Fatal {
        let message = format!("{method:.32} authentication is not enabled.  Available:[{}]", self.methods().join(", "));
        self.refused(RpcError::access_control(message))
    }

    fn failed(&self, error: SaslError) -> Fatal {
        self.refused(error.into())
    }

    fn refused(&self, error: RpcError) -> Fatal {
        audit::stranger(self.from, &error.message);
        Fatal::unauthorized(error)
    }
}

impl From<Denied> for Fatal {
    fn from(denied: Denied) -> Fatal {
        Fatal::unauthorized(denied.into())
    }
}

fn challenge<S: Service>(payload: Vec<u8>, next: Stage<S>) -> Progress<S> {
    Progress::Continue(reply(SaslStep::Challenge, Some(payload.into()), Vec::new()), None, next)
}

fn success<S: Service>(payload: Option<Bytes>, layer: Option<Layer>, login: Login<S>) -> Progress<S> {
    Progress::Continue(reply(SaslStep::Success, payload, Vec::new()), layer, Stage::Introduction(login))
}

fn reply(step: SaslStep, payload: Option<Bytes>, offers: Vec<proto::SaslOffer>) -> Outgoing {
    Outgoing::new(&sasl_header()).with(&proto::Sasl { step: step.into(), payload, offers })
}

pub(super) fn sasl_header() -> proto::ReplyHeader {
    reply_header(call_id::SASL, ReplyStatus::Success)
}
