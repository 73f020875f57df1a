//! Which of an app's containers the RM can give the logs of. Hadoop's own listings leave out those that have ended.

use std::collections::{BTreeMap, BTreeSet};

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_model::{AppId, ContainerId, UploadState};
use heddle_rm::{Caller, DeclinedKind};
use serde_json::{Value, json};

use super::stored::{Stored, unreadable};
use super::{Failure, PLAIN};

const MOST_LIVE: usize = 10_000;
const MOST_UPLOADED: usize = 100_000;

/// The containers that have aggregated logs, and why there may be more.
pub(super) type Uploaded = (BTreeSet<ContainerId>, Option<String>);

pub(super) async fn uploaded(stored: &Stored) -> Result<Uploaded, Failure> {
    let is_worth_it = stored.is_over() || stored.rolls();
    // A file system that does not take uploads would only keep the caller waiting.
    if is_worth_it && stored.state() == Some(UploadState::RunningWithFailure) {
        let why = "An upload is failing, so containers that the RM no longer remembers are not listed";
        return Ok((BTreeSet::new(), Some(why.to_owned())));
    }
    match if is_worth_it { stored.uploads().await? } else { None } {
        Some(uploads) => uploads.containers().await.map_err(unreadable),
        None => Ok(Uploaded::default()),
    }
}

pub(super) fn containers(
    caller: &Caller,
    app: AppId,
    uploaded: Result<Uploaded, Failure>,
) -> Result<Response, Failure> {
    let (list, (uploaded, trouble)) = match (caller.containers(app, MOST_LIVE), uploaded) {
        (Ok(list), Ok(uploaded)) => (Some(list), uploaded),
        (Ok(list), Err(Failure(_, why))) => (Some(list), (BTreeSet::new(), Some(why))),
        (Err(declined), _) if declined.kind == DeclinedKind::Forbidden => {
            return Err(Failure(StatusCode::FORBIDDEN, declined.message));
        }
        (Err(declined), Ok((uploaded, None))) if uploaded.is_empty() => {
            return Err(Failure(StatusCode::NOT_FOUND, declined.message));
        }
        (Err(_), uploaded) => (None, uploaded?),
    };
    // The RM never forgets an AM of an app that it knows. In any other app, an attempt's first container is one.
    let of_upload = |&id: &ContainerId| (id, (list.is_none() && id.serial() == 1, false));
    let mut members: BTreeMap<_, _> = uploaded.iter().take(MOST_UPLOADED).map(of_upload).collect();
    let known = list.as_ref().map_or(&[][..], |list| &list.containers);
    members.extend(known.iter().map(|each| (each.id, (each.is_master, each.end.is_none()))));
    let had = list.as_ref().map_or(0, |list| known.len() as u64 + list.forgotten + list.live_left_out);
    let rows =
        members.iter().map(|(id, (am, running))| json!({"container": id.to_string(), "am": am, "running": running}));
    let mut body = json!({
        "containers": rows.collect::<Value>(),
        "leftOut": had.max(uploaded.len() as u64).saturating_sub(members.len() as u64),
    });
    if list.is_none() {
        body["forgotten"] = true.into();
    }
    if let Some(trouble) = trouble {
        body["trouble"] = trouble.into();
    }
    Ok((PLAIN, Json(body)).into_response())
}
