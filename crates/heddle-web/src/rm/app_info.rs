//! An app, in the shape of Hadoop's `AppInfo`.

use heddle_model::{AppId, AppState, FinalStatus, Time};
use heddle_rm::{AppView, View};
use serde::Serialize;

use super::amounts::{ByName, Shown};
use crate::rest::{Fault, Params, logs_link, one_of};

/// The parts that `deSelects` leaves out.
#[derive(Clone, Copy)]
pub(super) struct Deselected {
    timeouts: bool,
    label: bool,
    master_label: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct AppInfo<'a> {
    id: Shown<AppId>,
    user: &'a str,
    name: &'a str,
    queue: &'a str,
    state: Shown<AppState>,
    final_status: Shown<FinalStatus>,
    progress: f32,
    #[serde(rename = "trackingUI")]
    tracking_ui: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    tracking_url: Option<&'a str>,
    diagnostics: &'a str,
    cluster_id: i64,
    application_type: &'a str,
    application_tags: String,
    priority: i32,
    started_time: i64,
    launch_time: i64,
    finished_time: i64,
    elapsed_time: u128,
    #[serde(skip_serializing_if = "Option::is_none")]
    am_container_logs: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    am_host_http_address: Option<&'a str>,
    #[serde(rename = "amRPCAddress", skip_serializing_if = "Option::is_none")]
    am_rpc_address: Option<String>,
    master_node_id: String,
    #[serde(rename = "allocatedMB")]
    allocated_mb: i64,
    allocated_v_cores: i64,
    #[serde(rename = "reservedMB")]
    reserved_mb: i64,
    reserved_v_cores: i64,
    running_containers: i64,
    memory_seconds: i64,
    vcore_seconds: i64,
    queue_usage_percentage: f32,
    cluster_usage_percentage: f32,
    resource_seconds_map: ByName<'a>,
    #[serde(rename = "preemptedResourceMB")]
    preempted_resource_mb: i64,
    preempted_resource_v_cores: i64,
    #[serde(rename = "numNonAMContainerPreempted")]
    tasks_preempted: i64,
    #[serde(rename = "numAMContainerPreempted")]
    masters_preempted: i64,
    log_aggregation_status: String,
    unmanaged_application: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    app_node_label_expression: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    am_node_label_expression: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeouts: Option<Timeouts>,
}

#[derive(Serialize)]
pub(super) struct Timeouts {
    pub(super) timeout: [Timeout; 1],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Timeout {
    r#type: &'static str,
    expiry_time: String,
    remaining_time_in_seconds: i64,
}

impl Deselected {
    pub(super) fn read(params: &Params) -> Result<Deselected, Fault> {
        let known @ [timeouts, label, master_label, ..] =
            ["timeouts", "appNodeLabelExpression", "amNodeLabelExpression", "resourceRequests", "resourceInfo"];
        let parts: Result<Vec<_>, _> =
            params.list("deSelects")?.iter().map(|part| one_of("deSelects string", part, &known)).collect();
        let parts = parts.map_err(Fault::bad_request)?;
        let [timeouts, label, master_label] = [timeouts, label, master_label].map(|part| parts.contains(&part));
        Ok(Deselected { timeouts, label, master_label })
    }
}

pub(super) fn describe<'a>(view: &'a View, app: &'a AppView, deselected: Deselected) -> AppInfo<'a> {
    let (submission, attempt, usage) = (&app.submission, app.attempt.as_ref(), app.usage);
    let node = attempt.and_then(|attempt| attempt.node.as_ref());
    let master = attempt.and_then(|attempt| attempt.master);
    let rpc_address = attempt.and_then(|attempt| attempt.rpc_address.as_ref());
    let tracking_url = app.tracking_url.as_deref().filter(|_| app.state != AppState::Accepted);
    AppInfo {
        id: Shown(app.id),
        user: &submission.user,
        name: &submission.name,
        queue: &app.queue,
        state: Shown(app.state),
        final_status: Shown(app.final_status),
        progress: 100.0 * app.progress,
        tracking_ui: match tracking_url {
            None => "UNASSIGNED",
            Some(_) if app.state.is_over() => "History",
            Some(_) => "ApplicationMaster",
        },
        tracking_url,
        diagnostics: &app.diagnostics,
        cluster_id: view.cluster_id(),
        application_type: &submission.kind,
        application_tags: submission.tags.join(","),
        priority: app.priority,
        started_time: app.submitted_at.0,
        launch_time: millis(app.launched_at),
        finished_time: millis(app.finished_at),
        elapsed_time: app.finished_at.unwrap_or_else(|| view.now()).since(app.submitted_at).as_millis(),
        am_container_logs: node.zip(master).map(|(node, master)| {
            logs_link(view.settings().web_access.http.scheme, &node.http, master, &submission.user)
        }),
        am_host_http_address: node.map(|node| &*node.http),
        am_rpc_address: rpc_address.map(|(host, port)| format!("{host}:{port}")),
        master_node_id: node.map(|node| node.id.to_string()).unwrap_or_default(),
        // Hadoop gives -1 for an app that has ended.
        allocated_mb: usage.map_or(-1, |usage| usage.granted.amount.memory()),
        allocated_v_cores: usage.map_or(-1, |usage| usage.granted.amount.vcores()),
        reserved_mb: usage.map_or(-1, |usage| usage.held.amount.memory()),
        reserved_v_cores: usage.map_or(-1, |usage| usage.held.amount.vcores()),
        running_containers: usage.map_or(-1, |usage| usage.granted.containers),
        memory_seconds: app.resource_seconds.memory(),
        vcore_seconds: app.resource_seconds.vcores(),
        queue_usage_percentage: usage.map_or(0.0, |usage| usage.queue_percent),
        cluster_usage_percentage: usage.map_or(0.0, |usage| usage.cluster_percent),
        resource_seconds_map: ByName(app.resource_seconds, &view.settings().policy.resource_types),
        preempted_resource_mb: app.preempted.amount.memory(),
        preempted_resource_v_cores: app.preempted.amount.vcores(),
        tasks_preempted: app.preempted.containers - app.masters_preempted,
        masters_preempted: app.masters_preempted,
        log_aggregation_status: app.log_uploads.to_string(),
        unmanaged_application: submission.is_unmanaged(),
        app_node_label_expression: (!deselected.label).then_some(&submission.label),
        am_node_label_expression: submission
            .master_rows
            .first()
            .filter(|_| !deselected.master_label)
            .map(|row| &*row.spec.label),
        timeouts: (!deselected.timeouts).then(|| timeouts(app)),
    }
}

pub(super) fn timeouts(app: &AppView) -> Timeouts {
    let remaining_time_in_seconds = app.seconds_left.unwrap_or(-1);
    Timeouts { timeout: [Timeout { r#type: "LIFETIME", expiry_time: app.expiry_text(), remaining_time_in_seconds }] }
}

/// Hadoop gives 0 for a time that has not come.
pub(super) fn millis(time: Option<Time>) -> i64 {
    time.unwrap_or_default().0
}
