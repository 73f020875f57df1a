//! What the REST routes of both daemons share: Hadoop's conventions for parameters, bodies, replies and errors.

mod document;
mod fault;
mod pace;
mod params;
mod reply;
mod xml;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn;
use axum::routing::{MethodRouter, any};
use heddle_conf::WebScheme;
use heddle_model::ContainerId;
use serde_json::Value;

pub(crate) use self::document::{Document, Field, read_body};
pub(crate) use self::fault::{Answer, Fault};
pub(crate) use self::pace::Pace;
pub(crate) use self::params::{Params, one_of};
pub(crate) use self::reply::{Format, Root};
use crate::logs::page::segment;

/// Where Hadoop says which sources it was built from.
pub(crate) const BUILD: &str = concat!("Heddle ", env!("CARGO_PKG_VERSION"));

/// Serves each path below `base`, with or without a last slash, and gives errors in the format that was asked for.
pub(crate) fn mount<S: Clone + Send + Sync + 'static>(
    base: &str,
    routes: impl IntoIterator<Item = (&'static str, MethodRouter<S>)>,
) -> Router<S> {
    let wrong_method =
        async || Fault::jax(StatusCode::METHOD_NOT_ALLOWED, "NotAllowed", "The route has no such method");
    let add = |router: Router<S>, (path, methods): (&str, MethodRouter<S>)| {
        let methods = methods.fallback(wrong_method);
        router.route(&format!("{base}{path}/"), methods.clone()).route(&format!("{base}{path}"), methods)
    };
    let unknown = any(async || Fault::not_found("Heddle has no such route"));
    let router = routes.into_iter().fold(Router::new(), add).route(&format!("{base}/{{*rest}}"), unknown);
    router.route_layer(from_fn(fault::render))
}

pub(crate) fn logs_link(scheme: WebScheme, node_http: &str, container: ContainerId, user: &str) -> String {
    format!("{scheme}://{node_http}/node/containerlogs/{container}/{}", segment(user))
}

pub(crate) fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// JAXB leaves out a list that is empty.
pub(crate) fn listed(name: &str, items: impl Iterator<Item = Value>) -> Value {
    Value::from_iter(Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty()).map(|items| (name, items)))
}
