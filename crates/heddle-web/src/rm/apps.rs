//! Listing and counting apps.

use std::ops::RangeInclusive;

use axum::extract::Path;
use axum::response::IntoResponse;
use heddle_model::{AppState, FinalStatus, Time};
use heddle_rm::{AppQuery, AppView, DeclinedKind};
use serde_json::json;

use super::api::Call;
use super::app_info::{Deselected, describe};
use crate::rest::{Answer, Fault, Params, Root, one_of};

/// Says how many rows there would be with no limit.
pub(crate) const TOTAL_HEADER: &str = "heddle-total";
pub(crate) const MOST_APPS: usize = 50_000;
/// Hadoop's. An app here passes the first three before anyone can see it.
pub(super) const STATES: [&str; 8] =
    ["NEW", "NEW_SAVING", "SUBMITTED", "ACCEPTED", "RUNNING", "FINISHED", "FAILED", "KILLED"];
const FINAL_STATUSES: [FinalStatus; 5] =
    [FinalStatus::Undefined, FinalStatus::Succeeded, FinalStatus::Failed, FinalStatus::Killed, FinalStatus::Ended];

pub(super) async fn list(call: Call) -> Answer {
    let (params, deselected) = (&call.params, Deselected::read(&call.params)?);
    let states = states(params)?;
    let final_status = params.text("finalStatus").map(|text| one_of("finalStatus", text, &FINAL_STATUSES));
    let text = |name| params.text(name).map(str::to_owned);
    let query = AppQuery {
        only_waiting: false,
        states: states.iter().filter_map(|name| known_state(name)).collect(),
        tags: params.list("applicationTags")?,
        kinds: params.list("applicationTypes")?,
        users: text("user").into_iter().collect(),
        queue: text("queue"),
        final_status: final_status.transpose().map_err(Fault::illegal_argument)?,
        name: text("name"),
        text: text("search"),
        submitted: span(params, "startedTime")?,
        finished: span(params, "finishedTime")?,
        offset: params.number("offset", 0)?.unwrap_or(0),
        limit: Some(params.number("limit", 1)?.unwrap_or(MOST_APPS).min(MOST_APPS)),
    };
    if let Some(queue) = query.queue.as_ref().filter(|queue| call.caller.queue_path(queue).is_none()) {
        return Err(Fault::bad_request(format_args!("The queue {queue:.256} does not exist")));
    }
    if query.states.is_empty() && !states.is_empty() {
        return Ok(([(TOTAL_HEADER, 0)], call.reply(Root::Named("apps"), &json!({}))?).into_response());
    }
    let (page, view) = (call.caller.apps(&query).await, call.view.clone());
    let rows = call.format.list(&call.pace, (Root::Named("apps"), "app"), page.apps, move |app, row| {
        row.write(&describe(&view, &app, deselected));
    });
    Ok(([(TOTAL_HEADER, page.total)], rows).into_response())
}

pub(super) async fn one(call: Call, Path(app): Path<String>) -> Answer {
    let deselected = Deselected::read(&call.params)?;
    call.reply(Root::Named("app"), &describe(&call.view, &find(&call, &app).await?, deselected))
}

pub(super) async fn statistics(call: Call) -> Answer {
    let (mut states, kinds) = (states(&call.params)?, call.params.list("applicationTypes")?);
    if states.is_empty() {
        states = STATES.into();
    }
    let kind = match &kinds[..] {
        [] => None,
        [kind] => Some(kind.to_lowercase()),
        _ => return Err(Fault::bad_request("applicationTypes may name at most one type")),
    };
    let (kept, mut items) = (call.view.totals().kept_apps, Vec::new());
    for name in states {
        let count = match known_state(name) {
            None => 0,
            Some(state) if kind.is_none() => kept[state] as usize,
            Some(state) => {
                let query =
                    AppQuery { states: vec![state], kinds: kinds.clone(), limit: Some(0), ..Default::default() };
                call.caller.apps(&query).await.total
            }
        };
        items.push(json!({"state": name, "type": kind.as_deref().unwrap_or("*"), "count": count}));
    }
    call.reply(Root::Named("appStatInfo"), &json!({"statItem": items}))
}

pub(super) async fn find(call: &Call, id: &str) -> Result<AppView, Fault> {
    call.caller.app(id.parse()?).await.map_err(|declined| match declined.kind {
        DeclinedKind::NotFound => Fault::not_found(format_args!("app with id: {id} not found")),
        _ => declined.into(),
    })
}

/// Each once.
fn states(params: &Params) -> Result<Vec<&'static str>, Fault> {
    let asked = [params.list("states")?, params.list("state")?].concat();
    let asked: Result<Vec<_>, _> = asked.iter().map(|text| one_of("application-state", text, &STATES)).collect();
    let asked = asked.map_err(Fault::bad_request)?;
    Ok(STATES.into_iter().filter(|state| asked.contains(state)).collect())
}

fn known_state(name: &str) -> Option<AppState> {
    one_of("state", name, &AppState::ALL).ok()
}

fn span(params: &Params, name: &str) -> Result<Option<RangeInclusive<Time>>, Fault> {
    let from = params.number(&format!("{name}Begin"), 0)?;
    let until = params.number(&format!("{name}End"), from.unwrap_or(0))?;
    Ok(from.or(until).map(|_| Time(from.unwrap_or(0))..=Time(until.unwrap_or(i64::MAX))))
}
