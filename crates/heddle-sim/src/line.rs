//! A connection to one of the RM's ports.

use std::io::ErrorKind;
use std::time::Duration;

use heddle_wire::rpc::{CallError, Client, Login, Timeouts};
use heddle_wire::{proto, protocol};
use prost::Message;
use tokio::time::{Instant, sleep};

use crate::{Error, Target};

pub(crate) struct Line(Client);

/// An overloaded RM is to be measured, so it gets much longer than a real client would give it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
const PORT_PAUSE: Duration = Duration::from_millis(100);

impl Line {
    pub(crate) fn client(target: &Target, user: &str) -> Line {
        Line::new(&target.client, protocol::CLIENT, Login::User(user.to_owned()))
    }

    pub(crate) fn scheduler(target: &Target, token: proto::Token) -> Line {
        Line::new(&target.scheduler, protocol::MASTER, Login::Token(token))
    }

    pub(crate) fn tracker(target: &Target) -> Line {
        Line::new(&target.tracker, protocol::TRACKER, Login::User("yarn".to_owned()))
    }

    pub(crate) async fn call<Reply: Message + Default>(
        &mut self,
        method: &'static str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let began = Instant::now();
        loop {
            match self.0.call(method, request).await {
                Ok(reply) => return Ok(reply),
                // Short apps can leave every local port in TIME_WAIT. Nothing was sent, and ports come free.
                Err(CallError::Transport(error))
                    if error.kind() == ErrorKind::AddrNotAvailable && began.elapsed() < PATIENCE => {}
                Err(error) => return Err(Error::Call { method, address: self.0.address().to_owned(), error }),
            }
            sleep(PORT_PAUSE).await;
        }
    }

    fn new(address: &str, protocol: &'static str, login: Login) -> Line {
        Line(Client::new(address, protocol, login).with_timeouts(Timeouts { connect: PATIENCE, call: PATIENCE }))
    }
}
