//! A standby RM says what it is, and sends every other request to the active one.

use std::sync::Arc;
use std::time::SystemTime;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use heddle_model::Time;
use heddle_rm::Seat;
use serde_json::json;

use crate::jmx::Beans;
use crate::metrics;
use crate::rest::{Answer, Format, Params, Root};
use crate::rm::cluster_info;

/// In seconds.
const RETRY_AFTER: &str = "2";

pub(crate) fn routes(seat: Arc<Seat>) -> Router {
    let started = Time::from(SystemTime::now());
    let info = move |State(seat): State<Arc<Seat>>, format: Format| async move {
        let mut info = cluster_info(seat.settings(), started.0, started, seat.election_trouble().is_none());
        info["haState"] = "STANDBY".into();
        format.reply(Root::Named("clusterInfo"), &info)
    };
    Router::new()
        .route("/ws/v1/cluster/info", get(info))
        .route("/jmx", get(beans))
        .merge(metrics::rm::standby_routes())
        .fallback(async |State(seat): State<Arc<Seat>>, uri: Uri| redirect(&seat, &uri).await)
        .with_state(seat)
}

async fn beans(State(seat): State<Arc<Seat>>, params: Params) -> Answer {
    let (mut beans, address) = (Beans::wanted("ResourceManager", &params)?, seat.settings().client.to_string());
    beans.add(
        "RMInfo",
        || json!({"State": "standby", "SecurityEnabled": seat.gate().is_secure(), "HostAndPort": address}),
    );
    Ok(beans.reply())
}

/// Scripts look for the first words, which are Hadoop's.
pub(crate) async fn redirect(seat: &Seat, uri: &Uri) -> Response {
    let Some(active) = seat.active_rival().await else {
        let headers = [(header::RETRY_AFTER, RETRY_AFTER), (header::REFRESH, RETRY_AFTER)];
        let why = seat.election_trouble().map(|why| format!(" This one is out of touch with the election: {why}"));
        let text = format!("This is standby RM. No RM is active at present.{}\n", why.unwrap_or_default());
        return (StatusCode::SERVICE_UNAVAILABLE, headers, text).into_response();
    };
    let scheme = seat.settings().web_access.http.scheme;
    let target = format!("{scheme}://{active}{}", uri.path_and_query().map_or("/", |path| path.as_str()));
    let text = format!("This is standby RM. The redirect url is: {target}\n");
    (StatusCode::TEMPORARY_REDIRECT, [(header::LOCATION, target)], text).into_response()
}
