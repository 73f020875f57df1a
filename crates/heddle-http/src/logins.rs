//! A client's side of SPNEGO. It logs in when a port asks it to, and from then on shows the cookie that it was given.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use heddle_auth::{Initiator, KerberosError, Mechanism, Step, Target, canonical_host};
use hyper::header::{self, HeaderValue};
use hyper::{HeaderMap, Response, StatusCode};
use parking_lot::Mutex;

use crate::{COOKIE, negotiated};

/// After so many ports, all must be logged in to again.
const COOKIES_KEPT: usize = 10_000;

pub struct Logins {
    tickets: Initiator,
    /// By `host:port`.
    cookies: Mutex<HashMap<String, HeaderValue>>,
}

#[derive(Debug, thiserror::Error)]
#[error("the port asks for a Kerberos login, which failed: {0}; run kinit")]
pub struct LoginError(KerberosError);

impl Logins {
    pub fn new(tickets: Initiator) -> Logins {
        Logins { tickets, cookies: Mutex::default() }
    }

    /// `send` makes the request to `address` with these headers added, and may be called twice.
    pub async fn send<B, E, F>(&self, address: &str, send: impl Fn(HeaderMap) -> F) -> Result<Response<B>, E>
    where
        E: From<LoginError>,
        F: Future<Output = Result<Response<B>, E>>,
    {
        let cookie = self.cookies.lock().get(address).cloned();
        let response = send(HeaderMap::from_iter(cookie.map(|cookie| (header::COOKIE, cookie)))).await?;
        let is_offered =
            response.headers().get_all(header::WWW_AUTHENTICATE).iter().any(|offer| negotiated(offer).is_some());
        if response.status() != StatusCode::UNAUTHORIZED || !is_offered {
            return Ok(response);
        }
        drop(response);
        let proof = self.proof(address).await?;
        let response = send(HeaderMap::from_iter([(header::AUTHORIZATION, proof)])).await?;
        if let Some(cookie) = response.headers().get_all(header::SET_COOKIE).iter().rev().find_map(login_cookie) {
            let mut cookies = self.cookies.lock();
            if cookies.len() >= COOKIES_KEPT {
                cookies.clear();
            }
            cookies.insert(address.to_owned(), cookie);
        }
        Ok(response)
    }

    async fn proof(&self, address: &str) -> Result<HeaderValue, LoginError> {
        let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
        let service = Target::Service(format!("HTTP@{}", canonical_host(host).await.to_lowercase()));
        let (Step::Continue(token, _) | Step::Done(token, _)) =
            self.tickets.begin(Mechanism::Spnego, service).step(Vec::new()).await.map_err(LoginError)?;
        Ok(HeaderValue::try_from(format!("Negotiate {}", BASE64_STANDARD.encode(token))).expect("base64 is ASCII"))
    }
}

fn login_cookie(set: &HeaderValue) -> Option<HeaderValue> {
    let pair = set.to_str().ok()?.split(';').next()?;
    let value = pair.strip_prefix(COOKIE)?.strip_prefix('=')?;
    HeaderValue::try_from(pair).ok().filter(|_| !value.trim_matches('"').is_empty())
}
