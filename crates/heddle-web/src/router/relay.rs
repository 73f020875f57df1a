//! A visitor's request, sent on to a member under the visitor's name.

use std::time::Duration;

use axum::BoxError;
use axum::body::Body;
use axum::http::{HeaderValue, Request, Response, StatusCode, header};
use heddle_auth::Proof;
use heddle_conf::{Address, WebScheme};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Call;
use crate::client::{Patience, exchange};
use crate::login::{CREDENTIALS, visitor};
use crate::rest::{Answer, Fault};

const CONNECT_PATIENCE: Duration = Duration::from_secs(5);
/// A submission may be held for 10 s, and a read of a log for 20.
const PATIENCE: Patience =
    Patience { head: Duration::from_secs(30), pause: Duration::from_secs(30), whole: Duration::from_secs(600) };

impl Call {
    pub(super) async fn pass_to(&self, member: usize) -> Answer {
        let mut response = self.send(member, &self.query(&[]), self.head.headers.get(header::ACCEPT)).await?;
        // The body is framed anew.
        response.headers_mut().remove(header::TRANSFER_ENCODING);
        response.headers_mut().remove(header::CONNECTION);
        Ok(response)
    }

    /// The visitor's, with these parameters in place of any of the same names.
    pub(super) fn query(&self, own: &[(&str, String)]) -> String {
        let (who, given) = (visitor(&self.head), self.head.uri.query().unwrap_or_default());
        let is_kept = |name: &str| !CREDENTIALS.contains(&&*name.to_lowercase()) && own.iter().all(|own| own.0 != name);
        let mut query = form_urlencoded::Serializer::new(String::new());
        query
            .extend_pairs(form_urlencoded::parse(given.as_bytes()).filter(|(name, _)| is_kept(name)))
            .extend_pairs(own);
        query.extend_pairs((who.proof != Proof::Anonymous).then_some(("user.name", &*who.user))).finish()
    }

    /// To whichever of its RMs is active. A standby changes nothing, so the next may be asked.
    pub(super) async fn send(
        &self,
        member: usize,
        query: &str,
        accept: Option<&HeaderValue>,
    ) -> Result<Response<Body>, Fault> {
        let federation = &self.hub.federation;
        let (settings, active) = (&federation.settings.members[member], federation.active_rm(member));
        let mut why = String::new();
        for address in settings.web.all.iter().cycle().skip(active).take(settings.web.all.len()) {
            match self.send_to(address, settings.scheme, query, accept).await {
                Ok(response) if is_from_standby(&response) => why = format!("{address} is a standby"),
                Ok(response) => return Ok(response),
                Err(error) => why = format!("{address}: {error}"),
            }
        }
        Err(federation.failure(member, why).into())
    }

    async fn send_to(
        &self,
        address: &Address,
        scheme: WebScheme,
        query: &str,
        accept: Option<&HeaderValue>,
    ) -> Result<Response<Body>, BoxError> {
        let request = Request::builder().method(&self.head.method).uri(format!("{}?{query}", self.head.uri.path()));
        let mut request = request.header(header::HOST, address.to_string()).body(Body::from(self.body.clone()))?;
        // A member builds the link to a new app from the host, and that is to lead back here.
        for name in [header::HOST, header::CONTENT_TYPE] {
            if let Some(value) = self.head.headers.get(&name) {
                request.headers_mut().insert(name, value.clone());
            }
        }
        request.headers_mut().extend(accept.map(|accept| (header::ACCEPT, accept.clone())));
        let stream = timeout(CONNECT_PATIENCE, TcpStream::connect(address.to_string())).await??;
        let tls = (scheme == WebScheme::Https).then_some((&self.hub.trust, &*address.host));
        Ok(exchange(stream, tls, request, PATIENCE, ()).await?)
    }
}

fn is_from_standby(response: &Response<Body>) -> bool {
    response.status() == StatusCode::TEMPORARY_REDIRECT || response.headers().contains_key(header::REFRESH)
}
