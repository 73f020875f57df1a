//! One app: why it waits, its attempts and its containers.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use heddle_model::{AppId, ExitStatus, Resource};
use heddle_rm::{AttemptView, ContainerView};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Frame, excerpt, name, not_found, paged};
use super::viewer::Viewer;
use super::{Console, apps};

const PAGE: usize = 10;
const ATTEMPTS_SHOWN: usize = 20;
/// The app's lock is held while these are copied.
const LIVE_CONTAINERS_LISTED: usize = 2000;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    offset: usize,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    Viewer(caller): Viewer,
    Path(id): Path<String>,
    Query(wish): Query<Wish>,
) -> Answer {
    let id: AppId = id.parse().map_err(|_| not_found(format!("{} is not an app's id.", name(&id))))?;
    let unknown = |_| not_found(format!("The ResourceManager does not know {id}. It may have ended long ago."));
    let explanation = if caller.may_view(id) { console.view.explain(id).await } else { None };
    let app = caller.app(id).await.map_err(unknown)?;
    let waits = explanation.iter().flat_map(|found| &found.waits).map(|(wait, sentence)| {
        let setting = wait.cause.remedy().map(|remedy| [remedy.key, remedy.value]);
        json!({"cause": wait.cause.name(), "sentence": sentence, "setting": setting})
    });
    // Its ACLs may keep the attempts and containers from this viewer, as `isOpen` says.
    let (is_open, may_be_named) = (app.is_open, console.view.settings().web_access.login.trusts_names);
    let attempts = is_open.then(|| caller.attempts(id).ok()).flatten().unwrap_or_default();
    let listed = console.aside(move |_| is_open.then(|| caller.containers(id, LIVE_CONTAINERS_LISTED).ok())?).await;
    let (mut containers, unlisted) =
        listed.map(|list| (list.containers, list.live_left_out + list.forgotten)).unwrap_or_default();
    containers.sort_by_key(|container| Reverse((container.is_master, container.end.is_none(), has_failed(container))));
    let frame = Frame::new(&console.view, 0);
    Ok(frame.around(json!({
        "app": apps::row(&frame, &app),
        "isOpen": is_open,
        "takesName": may_be_named,
        "priority": app.priority,
        "tags": app.submission.tags,
        "pending": frame.all(&app.usage.map_or(Resource::ZERO, |usage| usage.pending)),
        "preempted": app.preempted.containers,
        "diagnostics": app.diagnostics,
        "logUploads": app.log_uploads.to_string(),
        "hasPage": app.own_tracking_url.is_some() && app.finished_at.is_none(),
        "waits": Value::from_iter(waits),
        "attempts": Value::from_iter(attempts.iter().rev().take(ATTEMPTS_SHOWN).map(attempt_row)),
        "containers": paged(&containers, wish.offset, PAGE, |container| container_row(&frame, container)),
        "unlisted": unlisted,
    })))
}

fn attempt_row(attempt: &AttemptView) -> Value {
    json!({
        "number": attempt.id.number,
        "state": attempt.state.to_string(),
        "master": attempt.master.map(|id| id.to_string()),
        "diagnostics": excerpt(&attempt.diagnostics),
        "started": attempt.started_at.0,
        "finished": attempt.finished_at.map(|at| at.0),
    })
}

fn container_row(frame: &Frame, container: &ContainerView) -> Value {
    let end = container.end.as_ref();
    json!({
        "id": container.id.to_string(),
        "node": container.node.as_ref().map(|node| name(&node.id.to_string()).into_owned()),
        "state": state(container),
        "size": frame.all(&container.size),
        "isMaster": container.is_master,
        "exitStatus": end.map(|end| end.status.0),
        "diagnostics": end.map(|end| excerpt(&end.diagnostics)),
    })
}

fn has_failed(container: &ContainerView) -> bool {
    state(container) == "FAILED"
}

fn state(container: &ContainerView) -> &'static str {
    match container.end.as_ref().map(|end| end.status) {
        None => "RUNNING",
        Some(ExitStatus::SUCCESS) => "SUCCEEDED",
        Some(ExitStatus::PREEMPTED) => "PREEMPTED",
        Some(ExitStatus::ABORTED) => "ABORTED",
        Some(ExitStatus::KILLED_BY_MASTER | ExitStatus::KILLED_BY_RM | ExitStatus::KILLED_AFTER_APP) => "KILLED",
        Some(_) => "FAILED",
    }
}
