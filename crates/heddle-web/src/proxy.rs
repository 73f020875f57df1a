//! The tracking proxy: an app's own pages, under `/proxy/APP/` on the RM.
//!
//! Both ends are strangers. The `target` is whatever the AM typed, so `dial` judges each address before it connects,
//! and `headers` decides what passes between the app and the visitor's browser.

mod dial;
mod headers;
mod slots;
mod target;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, HttpBody};
use axum::extract::{Extension, Path, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{any, get};
use heddle_auth::Identity;
use heddle_http::Trust;
use heddle_model::AppId;
use heddle_rm::{Addresses, DeclinedKind, Tracking, View};
use http_body_util::Limited;

use self::dial::Dialler;
pub(crate) use self::dial::is_link_local;
pub(crate) use self::headers::is_action;
use self::slots::Slots;
use self::target::{Redirect, Target};
use crate::client::{Patience, exchange};

/// Flink takes jars of up to 100 MiB unless it is told otherwise.
const REQUEST_BYTES: u64 = 256 << 20;
const LONGEST_EXCHANGE: Duration = Duration::from_secs(600);
const METHODS: [Method; 6] = [Method::GET, Method::HEAD, Method::POST, Method::PUT, Method::PATCH, Method::DELETE];
/// Hadoop's `AmIpFilter` sends here whoever comes to an AM from another address than the proxy's.
const BOUNCED: &str = "/proxy/redirect/";
const TO_CONSOLE: &str = r#"<!DOCTYPE html><meta http-equiv="refresh" content="0; url=/"><a href="/">Heddle</a>"#;

struct Proxy {
    view: View,
    dialler: Dialler,
    slots: Slots,
    trust: Trust,
}

/// A status, and a sentence for a person.
struct Refusal(StatusCode, String);

pub(crate) fn routes(view: View, own: Addresses, trust: Trust) -> Router {
    let proxy = Proxy { dialler: Dialler::new(view.clone(), own), slots: Slots::default(), trust, view };
    // Tools take a 200 from this path for the sign of an active RM, and a redirect for that of a standby.
    let to_console = get(async || Html(TO_CONSOLE));
    Router::new()
        .route("/proxy/{*path}", any(visit))
        .route("/cluster", to_console.clone())
        .route("/cluster/", to_console)
        .route("/cluster/app/{app}", get(async |Path(app): Path<String>| app_id(&app).map(|app| found(&page_of(app)))))
        .with_state(Arc::new(proxy))
}

async fn visit(State(proxy): State<Arc<Proxy>>, Extension(who): Extension<Identity>, request: Request) -> Response {
    let path = request.uri().path();
    let is_bounced = path.starts_with(BOUNCED);
    let path = path.strip_prefix(BOUNCED).or_else(|| path.strip_prefix("/proxy/")).unwrap_or_default();
    let (app, rest) = path.split_once('/').map_or((path, None), |(app, rest)| (app, Some(rest)));
    let app = match app_id(app) {
        Ok(app) => app,
        Err(refusal) => return refusal.into_response(),
    };
    let query = request.uri().query().map(headers::without_credentials).unwrap_or_default();
    let mut response = match rest {
        Some(rest) if !is_bounced => proxy.answer(&who, app, &format!("{rest}{query}"), request).await.into_response(),
        // Flink's links are relative, so they need the closing slash.
        _ if is_read(request.method()) => found(&format!("/proxy/{app}/{}{query}", rest.unwrap_or_default())),
        _ => Refusal(StatusCode::NOT_FOUND, format!("The pages of {app} are under /proxy/{app}/")).into_response(),
    };
    if proxy.view.settings().proxy.confines_pages {
        headers::confine(response.headers_mut(), app);
    }
    response
}

impl Proxy {
    /// `rest` is the path below the app's root, with the query.
    async fn answer(&self, who: &Identity, app: AppId, rest: &str, request: Request) -> Result<Response, Refusal> {
        let unknown = || Refusal(StatusCode::NOT_FOUND, format!("The ResourceManager does not know {app}"));
        let tracking = self.view.tracking(app).ok_or_else(unknown)?;
        self.check(who, app, !is_read(request.method()) || is_action(request.uri())).await?;
        match tracking {
            Tracking::Live(url) => {
                let unusable = || Refusal::upstream(format!("The tracking URL of {app}, {url:?}, is not an HTTP URL"));
                self.forward(who, app, &Target::parse(&url).ok_or_else(unusable)?, rest, request).await
            }
            // A browser would repeat the method wherever it was sent.
            _ if !is_read(request.method()) => Err(Refusal(StatusCode::CONFLICT, format!("{app} serves no pages now"))),
            Tracking::Ended(Some(url)) if let Some(history) = Target::parse(&url) => Ok(found(&history.url_of(rest))),
            Tracking::Ended(_) | Tracking::Absent => Ok(found(&page_of(app))),
        }
    }

    /// Where names are taken on trust the ACLs would keep nobody out, and a page's own links carry no name.
    async fn check(&self, who: &Identity, app: AppId, is_change: bool) -> Result<(), Refusal> {
        if self.view.settings().web_access.login.trusts_names {
            return Ok(());
        }
        let caller = self.view.caller(who).await;
        if is_change { caller.check_modify(app) } else { caller.check_view(app) }.map_err(|declined| {
            let is_absent = declined.kind == DeclinedKind::NotFound;
            Refusal(if is_absent { StatusCode::NOT_FOUND } else { StatusCode::FORBIDDEN }, declined.message)
        })
    }

    async fn forward(
        &self,
        who: &Identity,
        app: AppId,
        target: &Target,
        rest: &str,
        request: Request,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        if !METHODS.contains(&head.method) {
            return Err(Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("The proxy does not pass on {}", head.method)));
        } else if body.size_hint().lower() > REQUEST_BYTES {
            let message = format!("The proxy passes on bodies of up to {} MiB", REQUEST_BYTES >> 20);
            return Err(Refusal(StatusCode::PAYLOAD_TOO_LARGE, message));
        }
        headers::check(&head, app)?;
        let pause = self.view.settings().proxy.timeout;
        // An app answers an upload only once it has all of it.
        let patience = Patience {
            head: if body.is_end_stream() { pause } else { LONGEST_EXCHANGE },
            pause,
            whole: LONGEST_EXCHANGE,
        };
        let mut onward = Request::new(Body::new(Limited::new(body, REQUEST_BYTES as usize)));
        *onward.uri_mut() =
            target.path_of(rest).parse().map_err(|error| Refusal(StatusCode::BAD_REQUEST, format!("{error}")))?;
        (*onward.method_mut(), *onward.headers_mut()) = (head.method, headers::for_app(&head.headers, target));
        if !self.view.settings().web_access.login.trusts_names {
            onward.headers_mut().extend(headers::naming(&who.user));
        }

        let (stream, slot) = self.dialler.connect(target, self.slots.take(app)?).await?;
        let tls = target.is_secure.then(|| (&self.trust, target.host()));
        let response =
            exchange(stream, tls, onward, patience, slot).await.map_err(|error| Refusal::failed(target, &error))?;
        let (head, body) = response.into_parts();
        let mut response = (head.status, headers::for_visitor(&head.headers), body).into_response();
        if let Some(location) = head.headers.get(header::LOCATION).and_then(|location| location.to_str().ok()) {
            let location = match target.redirect(app, rest, location) {
                Redirect::Inside(path) => path,
                Redirect::Bounced => return Err(self.bounced(app)),
                Redirect::Outside(url) => {
                    // After any other status a browser may repeat a write, at a place of the app's choosing.
                    if head.status.is_redirection() {
                        *response.status_mut() = StatusCode::SEE_OTHER;
                    }
                    url
                }
            };
            response.headers_mut().extend(HeaderValue::try_from(location).map(|value| (header::LOCATION, value)));
        }
        Ok(response)
    }

    fn bounced(&self, app: AppId) -> Refusal {
        Refusal::upstream(format!(
            "{app} does not take this ResourceManager for its proxy. In the app's own configuration, \
             yarn.resourcemanager.webapp.address must name {}, and yarn.web-proxy.address must be unset or the same",
            self.view.settings().web.host
        ))
    }
}

impl Refusal {
    fn upstream(message: String) -> Refusal {
        Refusal(StatusCode::BAD_GATEWAY, message)
    }

    fn failed(target: &Target, error: &io::Error) -> Refusal {
        let is_late = error.kind() == io::ErrorKind::TimedOut;
        let status = if is_late { StatusCode::GATEWAY_TIMEOUT } else { StatusCode::BAD_GATEWAY };
        Refusal(status, format!("The app's server at {} did not answer: {error}", target.authority))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], self.1 + "\n").into_response()
    }
}

fn app_id(text: &str) -> Result<AppId, Refusal> {
    text.parse().map_err(|error| Refusal(StatusCode::NOT_FOUND, format!("{error}")))
}

fn is_read(method: &Method) -> bool {
    [Method::GET, Method::HEAD].contains(method)
}

fn page_of(app: AppId) -> String {
    format!("/#/apps/{app}")
}

fn found(location: &str) -> Response {
    (StatusCode::FOUND, [(header::LOCATION, location), (header::CACHE_CONTROL, "no-store")]).into_response()
}
