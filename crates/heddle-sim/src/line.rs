//! A connection to one of the RM's ports. It follows the RM through a restart or a failover.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use heddle_wire::rpc::{CallError, Client, Login, Timeouts, class};
use heddle_wire::{proto, protocol};
use prost::Message;
use tokio::time::{Instant, sleep};

use crate::Error;
use crate::port::{Port, Ports, Scout};

pub(crate) struct Line {
    client: Client,
    port: Arc<Port>,
    protocol: &'static str,
    login: Login,
}

/// An overloaded RM is to be measured, so it gets much longer than a real client would give it.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// As for a stock client.
const LONGEST_OUTAGE: Duration = Duration::from_secs(15 * 60);
const PORT_PAUSE: Duration = Duration::from_millis(100);

impl Line {
    pub(crate) fn client(ports: &Ports, user: &str) -> Line {
        Line::new(&ports.client, protocol::CLIENT, Login::User(user.to_owned()))
    }

    pub(crate) fn scheduler(ports: &Ports, token: proto::Token) -> Line {
        Line::new(&ports.scheduler, protocol::MASTER, Login::Token(token))
    }

    pub(crate) fn tracker(ports: &Ports) -> Line {
        Line::new(&ports.tracker, protocol::TRACKER, Login::User("yarn".to_owned()))
    }

    /// The request is sent again until an active RM answers it.
    pub(crate) async fn call<Reply: Message + Default>(
        &mut self,
        method: &'static str,
        request: &impl Message,
    ) -> Result<Reply, Error> {
        let (began, mut failures, mut scout) = (Instant::now(), 0, None::<Scout>);
        loop {
            let error = match self.client.call(method, request).await {
                Ok(reply) => return Ok(reply),
                // Short apps can leave every local port in TIME_WAIT. Nothing was sent, and ports come free.
                Err(CallError::Transport(error))
                    if error.kind() == ErrorKind::AddrNotAvailable && began.elapsed() < PATIENCE =>
                {
                    sleep(PORT_PAUSE).await;
                    continue;
                }
                Err(error) => error,
            };
            failures += 1;
            let goes_on = is_absence(&error) && self.port.is_worth_another_try(failures);
            let error = Error::Call { method, address: self.client.address().to_owned(), error };
            match &scout {
                _ if !goes_on || began.elapsed() > LONGEST_OUTAGE => return Err(error),
                Some(scout) => scout.on_failed(&error).await,
                None => scout = self.port.scout_or_wait().await,
            }
            if self.client.address() != self.port.address() {
                *self = Line::new(&self.port, self.protocol, self.login.clone());
            }
        }
    }

    fn new(port: &Arc<Port>, protocol: &'static str, login: Login) -> Line {
        let timeouts = Timeouts { connect: PATIENCE, call: PATIENCE };
        let client = Client::new(port.address(), protocol, login.clone()).with_timeouts(timeouts);
        Line { client, port: port.clone(), protocol, login }
    }
}

/// Whether a stock client would try again. A reply that makes no sense is a fault to report.
fn is_absence(error: &CallError) -> bool {
    match error {
        CallError::Transport(error) => error.kind() != ErrorKind::InvalidData,
        CallError::Kerberos(_) => false,
        CallError::Remote(_) => [class::STANDBY, class::RETRIABLE, class::IO].iter().any(|class| error.is(class)),
    }
}
