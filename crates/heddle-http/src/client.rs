//! Reads from a cluster's web ports, as the user who runs the program.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_auth::Initiator;
use heddle_conf::{HttpSettings, WebScheme};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::{Request, Response, Uri};
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::{LoginError, Logins, Trust};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// Longer than the pause between reads of a log, and short enough that a job on many nodes keeps few connections.
const KEEP_ALIVE: Duration = Duration::from_secs(2);

/// Its clones share connections and logins.
#[derive(Clone)]
pub struct Client {
    scheme: WebScheme,
    /// As parameters: the user's own, for a port that believes it, and any that they act for.
    names: String,
    pool: legacy::Client<HttpsConnector<HttpConnector>, Empty<Bytes>>,
    logins: Arc<Logins>,
}

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error(transparent)]
    Address(#[from] hyper::http::uri::InvalidUri),
    #[error(transparent)]
    Exchange(#[from] legacy::Error),
    #[error(transparent)]
    Login(#[from] LoginError),
}

impl Client {
    pub fn new(settings: &HttpSettings, user: &str, acting_for: Option<&str>) -> Client {
        let names = [("user.name", user)].into_iter().chain(acting_for.map(|other| ("doAs", other)));
        let mut connector = HttpConnector::new();
        connector.enforce_http(false);
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_PATIENCE));
        let connector = HttpsConnector::from((connector, Trust::new(settings.trust.clone()).config));
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        Client {
            scheme: settings.scheme,
            names: form_urlencoded::Serializer::new(String::new()).extend_pairs(names).finish(),
            pool: builder.pool_timer(TokioTimer::new()).pool_idle_timeout(KEEP_ALIVE).build(connector),
            logins: Logins::new(Initiator::from_ticket_cache()).into(),
        }
    }

    /// `address` is a `host:port`, and the path may have a query. No redirect is followed.
    pub async fn get(&self, address: &str, path: &str) -> Result<Response<Incoming>, RequestError> {
        let joint = if path.contains('?') { '&' } else { '?' };
        let url: Uri = format!("{}://{address}{path}{joint}{}", self.scheme, self.names).parse()?;
        let send = |headers| {
            let mut request = Request::new(Empty::new());
            (*request.uri_mut(), *request.headers_mut()) = (url.clone(), headers);
            async { Ok(self.pool.request(request).await?) }
        };
        self.logins.send(address, send).await
    }
}
