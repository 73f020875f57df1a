//! Keeps other sites' pages from acting through a visitor's browser.
//!
//! Such a page would borrow the visitor's login, or their place on the network. Only browsers send the headers that
//! are judged here, so scripts and Hadoop's clients pass untouched.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use heddle_conf::WebAccess;

use crate::proxy::is_action;
use crate::rest::{Fault, machine_name};

/// Apps' own pages are served below this, from the RM's origin. The proxy confines them, as they can forge a referrer.
pub(crate) const PROXY: &str = "/proxy/";

pub(crate) struct Guard {
    /// The names that the daemon knows itself by.
    own: Vec<String>,
    /// Those that the operator has added. Their pages are trusted, as a gateway in front may change `Host`.
    allowed: Vec<String>,
    is_loopback: bool,
}

impl Guard {
    pub(crate) fn new(host: &str, access: &WebAccess, bound: SocketAddr) -> Guard {
        let own = vec![host.to_owned(), machine_name(), "localhost".to_owned()];
        Guard { own, allowed: access.allowed_hosts.clone(), is_loopback: bound.ip().is_loopback() }
    }

    pub(crate) fn protect(self, routes: Router) -> Router {
        routes.layer(from_fn_with_state(Arc::new(self), attend))
    }

    fn check(&self, request: &Request) -> Result<(), String> {
        let (headers, is_change) = (request.headers(), !request.method().is_safe());
        let host = host(headers);
        let (site, origin, referrer) =
            (text(headers, "sec-fetch-site"), text(headers, "origin"), text(headers, "referer"));
        let is_from_page = site.or(origin).or(referrer).is_some();
        // A page can remove none of these three, and must remove all to pass for a script.
        let is_browser = is_from_page
            || headers.contains_key(header::ACCEPT_LANGUAGE)
            || text(headers, "user-agent").is_some_and(|agent| agent.starts_with("Mozilla/"));

        // Anyone can point a name of theirs at this address, and their page is then of the same origin.
        if ((is_change || is_action(request.uri())) && is_from_page || self.is_loopback && is_browser)
            && let Some(host) = host.as_ref().map(Authority::host).filter(|host| !self.is_named(host))
        {
            let key = WebAccess::HOSTS_KEY;
            return Err(format!("This daemon does not know itself as {host}. If that name is yours, add it to {key}"));
        }
        if !is_change {
            return Ok(());
        }
        let is_own = |url: &str| {
            let source = url.parse::<Uri>().ok().and_then(|url| url.authority().cloned());
            source.is_some_and(|source| Some(&source) == host.as_ref() || is_in(&self.allowed, source.host()))
        };
        // Browsers send `Sec-Fetch-Site` only to loopback and over TLS.
        let is_same_origin = site.map_or_else(|| origin.or(referrer).is_none_or(is_own), |site| site == "same-origin");
        let is_from_app =
            referrer.and_then(|url| url.parse().ok()).is_some_and(|url: Uri| url.path().starts_with(PROXY));
        if !is_same_origin {
            Err("A page of another site may not change anything here".to_owned())
        } else if is_from_app && !request.uri().path().starts_with(PROXY) {
            Err("An app's page may not change anything in the cluster".to_owned())
        } else {
            Ok(())
        }
    }

    /// No name server has a say in an address.
    fn is_named(&self, host: &str) -> bool {
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok() || is_in(&self.own, host) || is_in(&self.allowed, host)
    }
}

async fn attend(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let is_apps_page = request.uri().path().starts_with(PROXY);
    let mut response = match guard.check(&request) {
        Ok(()) => next.run(request).await,
        Err(why) => Fault::forbidden(why).into_response(),
    };
    if !is_apps_page {
        let (headers, value) = (response.headers_mut(), HeaderValue::from_static);
        // A log or a name is a user's text, and must never be taken for a page.
        headers.insert(header::X_CONTENT_TYPE_OPTIONS, value("nosniff"));
        // In a frame, another site could have the visitor press a button that they cannot see.
        headers.insert(header::X_FRAME_OPTIONS, value("DENY"));
    }
    response
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    // One that cannot be read is no name of this daemon's.
    text(headers, "host").map(|host| host.parse().unwrap_or(Authority::from_static("invalid")))
}

/// A header that is not text is still there.
fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

fn is_in(names: &[String], host: &str) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(host.trim_end_matches('.')))
}
