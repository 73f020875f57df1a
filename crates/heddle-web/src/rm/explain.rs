//! The answer to `/ws/v1/cluster/apps/APP/explain`, a route of Heddle's own.

use axum::extract::Path;
use heddle_model::ResourceTypes;
use heddle_rm::AppExplanation;
use serde::Serialize;

use super::amounts::Amounts;
use super::api::Call;
use super::apps::find;
use crate::rest::{Answer, Fault, Root};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Explanation<'a> {
    id: String,
    name: &'a str,
    user: &'a str,
    queue: &'a str,
    state: String,
    final_status: String,
    diagnostics: &'a str,
    waits: Vec<Wait<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Wait<'a> {
    ask: Option<Ask<'a>>,
    cause: &'static str,
    sentence: &'a str,
    apps_ahead: Option<usize>,
    key: Option<String>,
    value: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Ask<'a> {
    priority: i32,
    allocation_request_id: i64,
    resource: Amounts<'a>,
    count: u32,
    is_master: bool,
}

pub(super) async fn answer(call: Call, Path(app): Path<String>) -> Answer {
    let id = find(&call, &app).await?.id;
    call.caller.check_view(id)?;
    let found =
        call.view.explain(id).await.ok_or_else(|| Fault::not_found(format_args!("app with id: {id} not found")))?;
    call.reply(Root::Bare("explanation"), &describe(&found, call.types()))
}

fn describe<'a>(app: &'a AppExplanation, types: &'a ResourceTypes) -> Explanation<'a> {
    let waits = app.waits.iter().map(|(wait, sentence)| {
        let ask = wait.ask.as_ref().map(|ask| Ask {
            priority: ask.priority,
            allocation_request_id: ask.request,
            resource: Amounts(ask.size, types),
            count: ask.count,
            is_master: ask.is_master,
        });
        let (key, value) = wait.cause.remedy().map(|remedy| (remedy.key, remedy.value)).unzip();
        Wait { ask, cause: wait.cause.name(), sentence, apps_ahead: wait.ahead, key, value }
    });
    let record = &app.record;
    Explanation {
        id: record.id().to_string(),
        name: &record.submission.name,
        user: &record.submission.user,
        queue: &record.queue,
        state: record.state.to_string(),
        final_status: record.final_status.to_string(),
        diagnostics: &app.diagnostics,
        waits: waits.collect(),
    }
}
