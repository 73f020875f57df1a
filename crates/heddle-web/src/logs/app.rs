//! Which of an app's containers the RM can relay the logs of. Hadoop's own listings leave out those that have ended.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_model::AppId;
use heddle_rm::{Caller, DeclinedKind};
use serde_json::{Value, json};

use super::{Failure, PLAIN};

const MOST_LIVE: usize = 10_000;

pub(super) fn containers(caller: &Caller, app: &str) -> Result<Response, Failure> {
    let app: AppId = app.parse().map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{error}")))?;
    let list = caller.containers(app, MOST_LIVE).map_err(|declined| match declined.kind {
        DeclinedKind::Forbidden => Failure(StatusCode::FORBIDDEN, declined.message),
        _ => Failure(StatusCode::NOT_FOUND, declined.message),
    })?;
    let containers = list
        .containers
        .iter()
        .map(|each| json!({"container": each.id.to_string(), "am": each.is_master, "running": each.end.is_none()}));
    let body = json!({"containers": containers.collect::<Value>(), "leftOut": list.forgotten + list.live_left_out});
    Ok((PLAIN, Json(body)).into_response())
}
