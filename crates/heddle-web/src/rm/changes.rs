//! The parts of an app that a user can read and set: its state, queue, priority and lifetime.

use axum::extract::Path;
use axum::response::IntoResponse;
use heddle_wire::proto::Signal;
use serde_json::json;

use super::api::Call;
use super::app_info;
use super::apps::{STATES, find};
use crate::rest::{Answer, Document, Fault, Root, one_of};

pub(super) async fn state(call: Call, Path(app): Path<String>) -> Answer {
    call.reply(Root::Bare("appstate"), &json!({"state": find(&call, &app).await?.state.to_string()}))
}

/// The app has ended by the time of the reply, so that is never Hadoop's 202.
pub(super) async fn kill(call: Call, Path(id): Path<String>, body: Document) -> Answer {
    let (app, body) = (find(&call, &id).await?, body.root("appstate"));
    let wanted = one_of("application-state", &body.get("state").required::<String>()?, &STATES);
    match wanted.map_err(Fault::bad_request)? {
        "KILLED" => call.caller.kill(app.id, &body.get("diagnostics").text()?.unwrap_or_default()).await?,
        same if same == app.state.to_string() => {}
        _ => return Err(Fault::bad_request("Only 'KILLED' is allowed as a target state.")),
    }
    state(call, Path(id)).await
}

pub(super) async fn queue(call: Call, Path(app): Path<String>) -> Answer {
    call.reply(Root::Bare("appqueue"), &json!({"queue": &*find(&call, &app).await?.queue}))
}

pub(super) async fn move_to_queue(call: Call, Path(id): Path<String>, body: Document) -> Answer {
    let (app, wanted): (_, String) = (find(&call, &id).await?, body.root("appqueue").get("queue").required()?);
    if call.caller.queue_path(&wanted) != Some(app.queue) {
        call.caller.move_to(app.id, &wanted).await?;
    }
    queue(call, Path(id)).await
}

pub(super) async fn priority(call: Call, Path(app): Path<String>) -> Answer {
    call.reply(Root::Bare("applicationpriority"), &json!({"priority": find(&call, &app).await?.priority}))
}

pub(super) async fn prioritize(call: Call, Path(id): Path<String>, body: Document) -> Answer {
    let (app, wanted) = (find(&call, &id).await?, body.root("applicationpriority").get("priority").required()?);
    call.caller.prioritize(app.id, wanted).await?;
    priority(call, Path(id)).await
}

pub(super) async fn timeouts(call: Call, Path(app): Path<String>) -> Answer {
    call.reply(Root::Named("timeouts"), &app_info::timeouts(&find(&call, &app).await?))
}

pub(super) async fn timeout(call: Call, Path((app, kind)): Path<(String, String)>) -> Answer {
    check_kind(&kind)?;
    call.reply(Root::Named("timeout"), &app_info::timeouts(&find(&call, &app).await?).timeout[0])
}

pub(super) async fn set_timeout(call: Call, Path(id): Path<String>, body: Document) -> Answer {
    let (app, body) = (find(&call, &id).await?, body.root("timeout"));
    let (kind, expires): (String, String) = (body.get("type").required()?, body.get("expiryTime").required()?);
    check_kind(&kind)?;
    call.caller.set_lifetime(app.id, &expires).await?;
    timeout(call, Path((id, kind))).await
}

pub(super) async fn signal(call: Call, Path((container, command)): Path<(String, String)>) -> Answer {
    let commands = ["OUTPUT_THREAD_DUMP", "GRACEFUL_SHUTDOWN", "FORCEFUL_SHUTDOWN"];
    let signal = match one_of("command", &command, &commands).map_err(Fault::bad_request)? {
        "OUTPUT_THREAD_DUMP" => Signal::ThreadDump,
        "GRACEFUL_SHUTDOWN" => Signal::Terminate,
        _ => Signal::Kill,
    };
    call.caller.signal(container.parse()?, signal).await?;
    Ok("signal success".into_response())
}

fn check_kind(kind: &str) -> Result<(), Fault> {
    one_of("timeout type", kind, &["LIFETIME"]).map(drop).map_err(Fault::bad_request)
}
