//! The RM's routes: the scheduler's queues, and why an app waits.

mod amounts;
mod capacity;
mod explain;
mod fair;
mod partitions;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use heddle_model::{AppId, SchedulerKind};
use heddle_rm::View;
use serde::Serialize;
use serde_json::json;

pub(crate) fn routes(view: View) -> Router {
    Router::new()
        .route("/ws/v1/cluster/scheduler", get(scheduler))
        .route("/ws/v1/cluster/apps/{app}/explain", get(explain))
        .with_state(view)
}

#[derive(Serialize)]
struct SchedulerReply<Info> {
    scheduler: Scheduler<Info>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Scheduler<Info> {
    scheduler_info: Info,
}

async fn scheduler(State(view): State<View>) -> Response {
    fn reply(scheduler_info: impl Serialize) -> Response {
        Json(SchedulerReply { scheduler: Scheduler { scheduler_info } }).into_response()
    }
    let tree = view.scheduler();
    match tree.policy.kind {
        SchedulerKind::Capacity => reply(capacity::describe(&tree)),
        SchedulerKind::Fair => reply(fair::describe(&tree)),
    }
}

async fn explain(State(view): State<View>, Path(app): Path<String>) -> Response {
    let id: AppId = match app.parse() {
        Ok(id) => id,
        Err(error) => {
            return exception(StatusCode::BAD_REQUEST, "BadRequest", &format!("Invalid ApplicationId: {error}"));
        }
    };
    match view.explain(id).await {
        Some(found) => Json(explain::describe(&found, &view.policy().resource_types)).into_response(),
        None => exception(StatusCode::NOT_FOUND, "NotFound", &format!("app with id: {id} not found")),
    }
}

/// Hadoop's error body.
fn exception(status: StatusCode, kind: &str, message: &str) -> Response {
    let body = json!({"RemoteException": {
        "exception": format!("{kind}Exception"),
        "message": message,
        "javaClassName": format!("org.apache.hadoop.yarn.webapp.{kind}Exception"),
    }});
    (status, Json(body)).into_response()
}
