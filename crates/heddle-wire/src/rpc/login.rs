//! The client's side of a connection until the server knows who is calling.

use std::io;

use bytes::{Buf, Bytes};
use heddle_auth::{Exchange, Gate, Initiator, Mechanism, Protection, Step, Target, principal_at};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::client::{CallError, header, nonsense, receive};
use super::frame::{self, Outgoing, Preamble, call_id};
use super::link::Link;
use super::sasl::{Layer, Tunnel, digest, kerberos};
use crate::proto::{self, SaslStep};

#[derive(Clone)]
pub enum Login {
    /// For a port that believes names.
    User(String),
    Token(proto::Token),
    Kerberos {
        tickets: Initiator,
        /// The principal that the server must prove itself to be. Its host may be `_HOST`.
        server: String,
        /// Whom to act for, as a proxy user.
        acting_for: Option<String>,
    },
}

impl Login {
    /// How a daemon logs in to an RM.
    pub fn to_rm(gate: &Gate) -> Login {
        match gate.keys() {
            Some(keys) => {
                Login::Kerberos { tickets: keys.initiator.clone(), server: keys.rm_principal.clone(), acting_for: None }
            }
            None => Login::User(gate.own_user().to_owned()),
        }
    }
}

/// What a client opens each of its connections with.
pub(super) struct Dialler {
    pub(super) address: String,
    pub(super) protocol: &'static str,
    pub(super) login: Login,
    /// The preferred level comes first.
    pub(super) protection: Vec<Protection>,
    pub(super) id: Bytes,
}

impl Dialler {
    pub(super) async fn connect(&self, deadline: Instant) -> Result<Link, CallError> {
        timeout_at(deadline, self.log_in(deadline)).await.map_err(|_| io::Error::from(io::ErrorKind::TimedOut))?
    }

    async fn log_in(&self, deadline: Instant) -> Result<Link, CallError> {
        let (mut link, layer, user) = match &self.login {
            Login::User(name) => {
                let mut link = self.dial().await?;
                link.send(preamble(frame::WITHOUT_SASL).chain(self.introduction(Some(name))), deadline).await?;
                return Ok(link);
            }
            Login::Token(token) => {
                let (mut link, offer) = self.greet(digest::METHOD, digest::MECHANISM, deadline).await?;
                let (answer, confirmation) = digest::answer(&offer, token, &self.protection)?;
                let success = self.say(&mut link, Some(offer), answer.into(), deadline).await?;
                (link, confirmation.check(success.payload())?, None)
            }
            Login::Kerberos { tickets, server, acting_for } => {
                let host = self.address.rsplit_once(':').map_or("", |(host, _)| host.trim_matches(['[', ']']));
                let exchange = tickets.begin(Mechanism::Kerberos, Target::Principal(principal_at(server, host).await));
                let (link, layer) = self.show_ticket(exchange, deadline).await?;
                (link, layer, acting_for.as_deref())
            }
        };
        if let Some(layer) = layer {
            link.enter(Tunnel::new(layer, &header(call_id::SASL, &self.id)));
        }
        link.send(self.introduction(user), deadline).await?;
        Ok(link)
    }

    /// The ticket is got first, so no address is dialled for a server that the KDC does not know.
    async fn show_ticket(&self, exchange: Exchange, deadline: Instant) -> Result<(Link, Option<Layer>), CallError> {
        let mut step = exchange.step(Vec::new()).await?;
        let (mut link, offer) = self.greet(kerberos::METHOD, kerberos::MECHANISM, deadline).await?;
        let mut offer = Some(offer);
        let (session, layers) = loop {
            match step {
                Step::Continue(token, exchange) => {
                    let challenge = self.say(&mut link, offer.take(), token, deadline).await?;
                    step = exchange.step(challenge.payload().to_vec()).await?;
                }
                Step::Done(token, session) => break (session, self.say(&mut link, offer, token, deadline).await?),
            }
        };
        let (choice, layer) = kerberos::choose_layer(session, layers.payload(), &self.protection)?;
        self.say(&mut link, None, choice, deadline).await?;
        Ok((link, layer))
    }

    async fn dial(&self) -> io::Result<Link> {
        Link::new(TcpStream::connect(&self.address).await?)
    }

    async fn greet(
        &self,
        method: &str,
        mechanism: &str,
        until: Instant,
    ) -> Result<(Link, proto::SaslOffer), CallError> {
        let (mut link, hello) =
            (self.dial().await?, proto::Sasl { step: SaslStep::Negotiate.into(), ..Default::default() });
        link.send(preamble(frame::WITH_SASL).chain(self.frame(call_id::SASL).with(&hello).into_buf()), until).await?;
        let menu: proto::Sasl = receive(&mut link, call_id::SASL, until).await??;
        let offer = menu.offers.into_iter().find(|offer| offer.method == method && offer.mechanism == mechanism);
        Ok((link, offer.ok_or_else(|| nonsense(format!("the server does not accept {method} logins by {mechanism}")))?))
    }

    /// The first message names the offer that it takes up.
    async fn say(
        &self,
        link: &mut Link,
        offer: Option<proto::SaslOffer>,
        payload: Vec<u8>,
        deadline: Instant,
    ) -> Result<proto::Sasl, CallError> {
        let message = proto::Sasl {
            step: if offer.is_some() { SaslStep::Initiate } else { SaslStep::Response }.into(),
            payload: Some(payload.into()),
            // Hadoop recognises its own offer only without the challenge.
            offers: Vec::from_iter(offer.map(|offer| proto::SaslOffer { challenge: None, ..offer })),
        };
        link.send(self.frame(call_id::SASL).with(&message).into_buf(), deadline).await?;
        Ok(receive(link, call_id::SASL, deadline).await??)
    }

    fn introduction(&self, user: Option<&str>) -> impl Buf + use<> {
        let introduction = proto::Introduction {
            user: Some(proto::UserNames { effective: user.map(str::to_owned), real: None }),
            protocol: Some(self.protocol.to_owned()),
        };
        self.frame(call_id::INTRODUCTION).with(&introduction).into_buf()
    }

    pub(super) fn frame(&self, id: i32) -> Outgoing {
        Outgoing::new(&header(id, &self.id))
    }
}

pub(super) fn preamble(sasl: u8) -> io::Cursor<Preamble> {
    let [h, r, p, c] = frame::MAGIC;
    io::Cursor::new([h, r, p, c, frame::RPC_VERSION, 0, sasl])
}
