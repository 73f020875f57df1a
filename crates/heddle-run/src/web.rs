//! Reads from the RM's web port.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Response;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::time::timeout;

use crate::error::root_cause;
use crate::user_name;

pub(crate) const KEY: &str = "yarn.resourcemanager.webapp.address";
/// Longer than the RM waits for a node, so that its own account of that comes first.
const PATIENCE: Duration = Duration::from_secs(30);
const MAX_ANSWER: usize = 64 << 20;

pub struct WebPort {
    address: String,
    /// Who is asking, as a parameter.
    visitor: String,
    http: Client<HttpConnector, Empty<Bytes>>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot reach the ResourceManager's web port at {address} ({KEY}): {reason}")]
pub struct Unreachable {
    address: String,
    reason: String,
}

impl WebPort {
    /// `address` is `host:port`.
    pub fn new(address: String) -> WebPort {
        let user: String = form_urlencoded::byte_serialize(user_name().unwrap_or_default().as_bytes()).collect();
        WebPort {
            address,
            visitor: format!("user.name={user}"),
            http: Client::builder(TokioExecutor::new()).build_http(),
        }
    }

    /// The path may have a query. Any status is an answer.
    pub async fn get(&self, path: &str) -> Result<Response<Bytes>, Unreachable> {
        let url =
            format!("http://{}{path}{}{}", self.address, if path.contains('?') { '&' } else { '?' }, self.visitor);
        let read = async {
            let (head, body) = self.http.get(url.parse()?).await?.into_parts();
            let body = Limited::new(body, MAX_ANSWER).collect().await?.to_bytes();
            Ok::<_, Box<dyn Error + Send + Sync>>(Response::from_parts(head, body))
        };
        let outcome = timeout(PATIENCE, read).await.unwrap_or_else(|late| Err(late.into()));
        outcome.map_err(|error| Unreachable { address: self.address.clone(), reason: root_cause(&*error) })
    }
}
