//! The RM's requests to a container's node.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes, to_bytes};
use axum::http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header};
use heddle_http::{Logins, Trust};
use heddle_model::{ContainerId, NodeId};
use heddle_rm::View;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::page::segment;
use super::{COMPLETE, Failure, Listing, MARK, NODE_PREFIX, OWNER, PIECE_BYTES, Piece, SIZE, START, stock};
use crate::client::{Patience, exchange};
use crate::proxy::is_link_local;

/// For a read, with its wait and all its requests.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

/// How the RM speaks to nodes' web ports.
pub(super) struct Nodes {
    /// `None` for plain HTTP.
    trust: Option<Trust>,
    /// `None` without Kerberos.
    logins: Option<Logins>,
}

/// A container on its node.
pub(super) struct Source {
    pub(super) container: ContainerId,
    pub(super) owner: Arc<str>,
    pub(super) node: NodeId,
    /// The node's web port.
    pub(super) address: String,
    /// In the RM's books. A node does not know a container until its AM starts it.
    pub(super) is_live: bool,
    pub(super) nodes: Arc<Nodes>,
}

impl Nodes {
    pub(super) fn new(view: &View, trust: Trust) -> Nodes {
        let logins = view.gate().keys().map(|keys| Logins::new(keys.initiator.clone()));
        Nodes { trust: view.settings().web_access.tls.as_ref().map(|_| trust), logins }
    }
}

impl Source {
    pub(super) async fn list(&self) -> Result<Listing, Failure> {
        let Some(response) = self.get_native("").await? else { return stock::list(self).await };
        serde_json::from_slice(&self.collect(response).await?).map_err(|why| self.failed(why))
    }

    pub(super) async fn piece(&self, name: &str, start: i64) -> Result<Piece, Failure> {
        let Some(response) = self.get_native(&format!("/{}?start={start}", segment(name))).await? else {
            return stock::piece(self, name, start).await;
        };
        let headers = response.headers().clone();
        let fact = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let number = |name| fact(name).parse().map_err(|_| self.failed("the answer is not a log"));
        let (start, size, is_last) = (number(START)?, number(SIZE)?, fact(COMPLETE) == "true");
        Ok(Piece { start, size, is_last, bytes: self.collect(response).await?.into() })
    }

    /// `None` if the node is not Heddle's.
    async fn get_native(&self, rest: &str) -> Result<Option<Response<Body>>, Failure> {
        let response = self.get(&format!("{NODE_PREFIX}/{}{rest}", self.container)).await?;
        let status = match response.status() {
            _ if !response.headers().contains_key(MARK) => return Ok(None),
            StatusCode::OK => return Ok(Some(response)),
            StatusCode::NOT_FOUND => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_GATEWAY,
        };
        Err(Failure(status, String::from_utf8_lossy(&self.collect(response).await?).trim_end().to_owned()))
    }

    pub(super) async fn get(&self, path: &str) -> Result<Response<Body>, Failure> {
        let outcome = match &self.nodes.logins {
            Some(logins) => logins.send(&self.address, |headers| self.send(path, headers)).await,
            // The RM has checked its own visitor, who may administer a queue that the node knows nothing of.
            None => {
                let name =
                    form_urlencoded::Serializer::new(String::new()).append_pair("user.name", &self.owner).finish();
                self.send(&format!("{path}{}{name}", if path.contains('?') { '&' } else { '?' }), HeaderMap::new())
                    .await
            }
        };
        let response = outcome.map_err(|why| self.failed(why))?;
        match response.status() {
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
                Err(self.failed("the node refuses the RM, which must be able to log in there as an administrator"))
            }
            _ => Ok(response),
        }
    }

    async fn send(&self, path: &str, headers: HeaderMap) -> Result<Response<Body>, BoxError> {
        let request = Request::get(path).header(header::HOST, &self.address);
        let mut request = request.header(header::ACCEPT, "application/json, */*;q=0.5").body(Body::empty())?;
        request.headers_mut().extend(headers);
        request.headers_mut().insert(OWNER, HeaderValue::from_bytes(self.owner.as_bytes())?);
        // Whoever registers a node chooses this address.
        let allowed = Vec::from_iter(lookup_host(&self.address).await?.filter(|found| !is_link_local(found.ip())));
        let stream = timeout(CONNECT_PATIENCE, TcpStream::connect(&*allowed)).await??;
        let tls = self.nodes.trust.as_ref().map(|trust| (trust, &*self.node.host));
        Ok(exchange(stream, tls, request, Patience { head: PATIENCE, pause: PATIENCE, whole: PATIENCE }, ()).await?)
    }

    pub(super) fn failed(&self, why: impl Display) -> Failure {
        let message = format!("Cannot read the logs of {} from its node at {}: {why}", self.container, self.address);
        Failure(StatusCode::BAD_GATEWAY, message)
    }

    /// No answer that is read whole is larger than a piece.
    pub(super) async fn collect(&self, response: Response<Body>) -> Result<Bytes, Failure> {
        to_bytes(response.into_body(), PIECE_BYTES as usize).await.map_err(|why| self.failed(why))
    }
}
