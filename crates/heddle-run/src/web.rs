//! Reads from the active RM's web port.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use heddle_conf::ClientSettings;
use heddle_http::Client;
use heddle_wire::rpc::Rms;
use http_body_util::{BodyExt, Limited};
use hyper::{Response, StatusCode};
use tokio::time::timeout;

use crate::error::root_cause;
use crate::user::web_client;

/// Longer than the RM waits for a node, so that its own account of that comes first.
const PATIENCE: Duration = Duration::from_secs(30);
/// Long enough for a failover or a restart.
const FAILOVER_PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER: usize = 64 << 20;

pub struct WebPort {
    rms: Rms,
    /// The one that gives the addresses.
    pub(crate) key: &'static str,
    http: Client,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the ResourceManager's web port at {address} ({key}): {reason}")]
pub struct Unreachable {
    address: String,
    key: &'static str,
    reason: String,
}

impl WebPort {
    pub fn new(settings: &ClientSettings) -> WebPort {
        let rms = Rms::new(settings.web.to_strings(), FAILOVER_PATIENCE);
        WebPort { rms, key: settings.http.scheme.rm_key(), http: web_client(settings) }
    }

    /// The path may have a query. Any status from the active RM is an answer.
    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, Unreachable> {
        let outcome = self.rms.ask(|at| self.get_from(&self.rms.addresses()[at], path)).await;
        outcome.map_err(|failures| Unreachable {
            address: self.rms.to_string(),
            key: self.key,
            reason: self.rms.summary(&failures),
        })
    }

    /// Of the RM that answered last.
    pub(crate) fn address(&self) -> &str {
        self.rms.current()
    }

    /// A standby's redirect is not followed, since the files name the RM that it leads to.
    async fn get_from(&self, address: &str, path: &str) -> Result<Response<Bytes>, String> {
        let read = async {
            let (head, body) = self.http.get(address, path).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER).collect().await?.to_bytes();
            Ok::<_, Box<dyn Error + Send + Sync>>(Response::from_parts(head, body))
        };
        let outcome = timeout(PATIENCE, read).await.unwrap_or_else(|late| Err(late.into()));
        let answer = outcome.map_err(|error| root_cause(&*error))?;
        match answer.status() {
            StatusCode::TEMPORARY_REDIRECT | StatusCode::SERVICE_UNAVAILABLE if self.rms.addresses().len() > 1 => {
                Err("it is not the active RM".to_owned())
            }
            _ => Ok(answer),
        }
    }
}
