//! The list of apps.

use std::sync::Arc;

use axum::extract::{Query, State};
use heddle_model::{AppState, FinalStatus, Resource};
use heddle_rm::{AppQuery, AppView};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::answer::{Answer, Frame, Page, name};
use super::viewer::Viewer;

const PAGE: usize = 50;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    q: Option<String>,
    state: Option<Standing>,
    queue: Option<String>,
    user: Option<String>,
    offset: usize,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Standing {
    Active,
    Waiting,
    Succeeded,
    Failed,
    Killed,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    Viewer(caller): Viewer,
    Query(wish): Query<Wish>,
) -> Answer {
    let (states, final_status) = match wish.state {
        None => (vec![], None),
        Some(Standing::Active | Standing::Waiting) => (vec![AppState::Accepted, AppState::Running], None),
        Some(Standing::Succeeded) => (vec![AppState::Finished], Some(FinalStatus::Succeeded)),
        Some(Standing::Failed) => (vec![AppState::Finished, AppState::Failed], Some(FinalStatus::Failed)),
        Some(Standing::Killed) => (vec![AppState::Finished, AppState::Killed], Some(FinalStatus::Killed)),
    };
    let query = AppQuery {
        states,
        final_status,
        only_waiting: wish.state == Some(Standing::Waiting),
        users: Vec::from_iter(wish.user),
        queue: wish.queue,
        text: wish.q,
        offset: wish.offset,
        limit: Some(PAGE),
        ..AppQuery::default()
    };
    let mut found = caller.apps(&query).await;
    let page = Page::new(found.total, wish.offset, PAGE);
    if page.offset != wish.offset {
        found = caller.apps(&AppQuery { offset: page.offset, ..query }).await;
    }
    let frame = Frame::new(&console.view, 0);
    Ok(frame.around(json!({"apps": page.with(found.apps.map(|app| row(&frame, &app)))})))
}

pub(super) fn row(frame: &Frame, app: &AppView) -> Value {
    let has_verdict = app.state == AppState::Finished && app.final_status != FinalStatus::Undefined;
    json!({
        "id": app.id.to_string(),
        "name": name(&app.submission.name),
        "user": name(&app.submission.user),
        "queue": name(&app.queue),
        "kind": name(&app.submission.kind),
        "state": if has_verdict { app.final_status.to_string() } else { app.state.to_string() },
        "isWaiting": app.usage.is_some_and(|usage| usage.pending != Resource::ZERO),
        "used": frame.all(&app.usage.map_or(Resource::ZERO, |usage| usage.granted.amount)),
        "submitted": app.submitted_at.0,
        "finished": app.finished_at.map(|at| at.0),
    })
}
