//! Totals, use over time, who waits, and what is unhealthy.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::{Query, State};
use heddle_model::{AppState, FinalStatus, NodeState, Time};
use heddle_rm::{AppQuery, Caller, Waiting, WaitingApp};
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::{Answer, Frame, excerpt, name};
use super::viewer::Viewer;
use super::{Console, nodes};

const WAITS_SHOWN: usize = 5;
const NODES_SHOWN: usize = 4;
const FAILURES_SHOWN: usize = 3;
const FAILURES_MATTER_FOR: Duration = Duration::from_secs(3600);

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    by: usize,
    /// Of the history, in seconds.
    span: u64,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    Viewer(caller): Viewer,
    Query(wish): Query<Wish>,
) -> Answer {
    let view = &console.view;
    let waiting = view.waiting().await;
    let (frame, totals, load) = (Frame::new(view, wish.by), view.totals(), view.load());
    let chart = console.history.lock().chart(wish.span, frame.now, load);
    let failures = failures(&caller, frame.now).await;
    let ailing = console.aside(|console| Vec::from_iter(console.view.nodes(&nodes::AILING).take(NODES_SHOWN))).await;
    Ok(frame.around(json!({
        "started": view.started().0,
        "version": env!("CARGO_PKG_VERSION"),
        "scheduler": format!("{:?}", view.policy().kind),
        "total": frame.all(&totals.total),
        "used": frame.all(&(totals.granted.amount + totals.held.amount)),
        "containers": totals.granted.containers,
        "pendingContainers": totals.pending.containers,
        "apps": totals.kept_apps[AppState::Accepted] + totals.kept_apps[AppState::Running],
        "nodes": Value::from_iter(NodeState::ALL.map(|state| (state.to_string(), totals.nodes[state]))),
        "history": chart.describe(&frame),
        "waiting": waits(&waiting, &caller, view.settings().web_access.hides_apps),
        "ailing": Value::from_iter(ailing.iter().map(|node| nodes::row(&frame, node))),
        "failures": failures,
    })))
}

fn waits(waiting: &Waiting, caller: &Caller, hides_apps: bool) -> Value {
    let row = |WaitingApp { record, since, reason }: &WaitingApp| {
        let reason = reason.as_ref().filter(|_| caller.may_view(record.id()));
        json!({
            "id": record.id().to_string(),
            "name": name(&record.submission.name),
            "user": name(&record.submission.user),
            "queue": name(&record.queue),
            "since": since.0,
            "cause": reason.map(|reason| reason.cause),
            "sentence": reason.map(|reason| excerpt(&reason.sentence)),
        })
    };
    let listed = waiting.apps.iter().filter(|app| !hides_apps || caller.may_view(app.record.id()));
    let rows = Value::from_iter(listed.take(WAITS_SHOWN).map(row));
    json!({"total": waiting.total, "causes": Vec::from_iter(&waiting.by_cause), "rows": rows})
}

async fn failures(caller: &Caller, now: Time) -> Value {
    let query = AppQuery {
        states: vec![AppState::Finished, AppState::Failed],
        final_status: Some(FinalStatus::Failed),
        finished: Some(Time(now.0 - FAILURES_MATTER_FOR.as_millis() as i64)..=now),
        limit: Some(FAILURES_SHOWN),
        ..AppQuery::default()
    };
    let rows = caller.apps(&query).await.apps.map(|app| {
        json!({
            "id": app.id.to_string(),
            "name": name(&app.submission.name),
            "diagnostics": excerpt(&app.diagnostics),
            "finished": app.finished_at.map(|at| at.0),
        })
    });
    rows.collect()
}
