//! The NM's REST routes, but for the logs' contents.

use std::time::UNIX_EPOCH;

use axum::Router;
use axum::extract::{Extension, Path, State};
use axum::http::StatusCode;
use axum::routing::get;
use heddle_auth::Identity;
use heddle_model::{AppId, ContainerId, ExitStatus, HADOOP_VERSION, Time};
use heddle_nm::{ContainerLogs, ContainerView, NodeManager, NodeMeters, View};
use serde_json::{Value, json};

use super::{Access, beans, modified_text};
use crate::rest::{Answer, BUILD, Fault, Format, Params, Root, listed, logs_link, mount, one_of};

/// Hadoop's. An app here is in the third from its first container on.
const APP_STATES: [&str; 6] =
    ["NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", "APPLICATION_RESOURCES_CLEANINGUP", "FINISHED"];

#[derive(Clone)]
struct Api {
    view: View,
    logs: ContainerLogs,
    meters: NodeMeters,
    access: Access,
}

pub(super) fn routes(node: &NodeManager, access: Access) -> Router {
    let routes = [
        ("", get(info)),
        ("/info", get(info)),
        ("/apps", get(apps)),
        ("/apps/{app}", get(app)),
        ("/containers", get(containers)),
        ("/containers/{container}", get(container)),
        ("/containers/{container}/logs", get(log_files)),
    ];
    let jmx = get(async |State(api): State<Api>, params: Params| beans::answer(&api.view, &api.meters, &params));
    mount("/ws/v1/node", routes).route("/jmx", jmx).with_state(Api {
        view: node.view(),
        logs: node.logs(),
        meters: node.meters(),
        access,
    })
}

impl Api {
    async fn lists(&self, who: &Identity, app: AppId) -> bool {
        !self.view.settings().web_access.hides_apps || self.access.allows(who, app).await
    }
}

async fn info(State(Api { view, meters, .. }): State<Api>, format: Format) -> Answer {
    let (reading, memory) = (meters.read(), view.settings().memory);
    let size = reading.tally.size;
    let types = view.settings().resource_types.all().iter().map(|kind| match &*kind.unit {
        "" => kind.name.clone(),
        unit => format!("{} (unit={unit})", kind.name),
    });
    let info = json!({
        "id": view.id().to_string(), "nodeHostName": &*view.id().host, "nmStartupTime": view.started().0,
        "nodeHealthy": reading.is_healthy, "healthReport": reading.health_report,
        "lastNodeUpdateTime": view.health_checked_at().0,
        "totalPmemAllocatedContainersMB": size.memory(), "totalVCoresAllocatedContainers": size.vcores(),
        "totalVmemAllocatedContainersMB": (size.memory() as f64 * memory.virtual_ratio) as i64,
        "pmemCheckEnabled": memory.check_physical, "vmemCheckEnabled": memory.check_virtual,
        "resourceTypes": types.collect::<Vec<_>>().join(", "),
        "nodeManagerVersion": HADOOP_VERSION, "nodeManagerBuildVersion": BUILD,
        "hadoopVersion": HADOOP_VERSION, "hadoopBuildVersion": BUILD,
    });
    Ok(format.reply(Root::Named("nodeInfo"), &info))
}

async fn apps(State(api): State<Api>, Extension(who): Extension<Identity>, format: Format, params: Params) -> Answer {
    let state = params.text("state").map(|text| one_of("state", text, &APP_STATES)).transpose();
    let are_wanted = state.map_err(Fault::illegal_argument)?.is_none_or(|state| state == "RUNNING");
    let (mut apps, containers) = (Vec::new(), api.view.containers());
    for (id, user) in api.view.apps() {
        if are_wanted && params.text("user").is_none_or(|wanted| wanted == &*user) && api.lists(&who, id).await {
            apps.push(describe_app(id, &user, &containers));
        }
    }
    Ok(format.reply(Root::Named("apps"), &listed("app", apps.into_iter())))
}

async fn app(State(Api { view, .. }): State<Api>, format: Format, Path(id): Path<String>) -> Answer {
    let id: AppId = id.parse()?;
    let found = view.apps().into_iter().find(|app| app.0 == id);
    let (_, user) = found.ok_or_else(|| Fault::not_found(format_args!("app with id {id} not found")))?;
    Ok(format.reply(Root::Named("app"), &describe_app(id, &user, &view.containers())))
}

async fn containers(State(api): State<Api>, Extension(who): Extension<Identity>, format: Format) -> Answer {
    let mut containers = Vec::new();
    for container in api.view.containers() {
        if api.lists(&who, container.id.app()).await {
            containers.push(describe_container(&api, &who, container).await);
        }
    }
    Ok(format.reply(Root::Named("containers"), &listed("container", containers.into_iter())))
}

async fn container(
    State(api): State<Api>,
    Extension(who): Extension<Identity>,
    format: Format,
    Path(id): Path<String>,
) -> Answer {
    let found = api.view.container(id.parse()?);
    let found = found.ok_or_else(|| Fault::not_found(format_args!("container with id, {id}, not found")))?;
    Ok(format.reply(Root::Named("container"), &describe_container(&api, &who, found).await))
}

/// It also answers for a container that the node has forgotten, for as long as its logs are kept here or uploaded.
async fn log_files(
    State(api): State<Api>,
    Extension(who): Extension<Identity>,
    format: Format,
    Path(id): Path<String>,
) -> Answer {
    let id: ContainerId = id.parse()?;
    api.access.check(&who, id).await.map_err(|(status, why)| match status {
        StatusCode::NOT_FOUND => Fault::not_found(why),
        _ => Fault::forbidden(why),
    })?;
    let failed = |error| Fault::failed(format_args!("Cannot list the logs: {error}"));
    let file = |name: String, length: u64, modified| {
        let modified = modified_text(modified);
        json!({"fileName": name, "fileSize": length.to_string(), "lastModifiedTime": modified})
    };
    let info = |kind: &str, node: String, files: Value| {
        let id = id.to_string();
        json!({"containerId": id, "nodeId": node, "logAggregationType": kind, "containerLogInfo": files})
    };
    let local = api.logs.folder(id).await.map_err(failed)?.map(|folder| {
        let files = folder.files.into_iter().map(|each| file(each.name, each.length, each.modified));
        info("LOCAL", api.view.id().to_string(), files.collect())
    });
    let uploaded = match &local {
        None => api.logs.uploaded(id, None).await.map_err(failed)?,
        Some(_) if api.logs.rolls(id.app()) => api.logs.uploaded(id, None).await.unwrap_or_default(),
        Some(_) => None,
    };
    let uploaded = uploaded.map(|folder| {
        let modified = |time: Time| UNIX_EPOCH + time.since(Time(0));
        let files = folder.logs.into_iter().map(|(name, log)| file(name, log.length, modified(log.modified)));
        info("AGGREGATED", folder.node, files.collect())
    });
    // Hadoop writes a list of one without its brackets.
    let info = match (local, uploaded) {
        (Some(local), Some(uploaded)) => json!([local, uploaded]),
        (one, other) => one.or(other).ok_or_else(|| Fault::not_found(format_args!("This node has no logs of {id}")))?,
    };
    let info = json!({"containerLogsInfo": info});
    Ok(format.reply(Root::Bare("containerLogsInfoes"), &info))
}

fn describe_app(id: AppId, user: &str, containers: &[ContainerView]) -> Value {
    let own = containers.iter().filter(|container| container.id.app() == id);
    let mut info = listed("containerids", own.map(|container| container.id.to_string().into()));
    (info["id"], info["state"], info["user"]) = (id.to_string().into(), "RUNNING".into(), user.into());
    info
}

/// Its diagnostics end with part of its log, so they and its files' names are for the app's viewers.
async fn describe_container(Api { view, logs, access, .. }: &Api, who: &Identity, container: ContainerView) -> Value {
    let state = match (&container.end, container.is_stopping, container.is_launched) {
        (Some(_), ..) => "DONE",
        (None, true, _) => "KILLING",
        (None, false, true) => "RUNNING",
        (None, false, false) => "LOCALIZING",
    };
    let (status, diagnostics) = container.end.unwrap_or((ExitStatus::INVALID, String::new()));
    let (is_open, scheme) = (access.allows(who, container.id.app()).await, view.settings().web_access.http.scheme);
    let diagnostics = if is_open { diagnostics } else { String::new() };
    let link = logs_link(scheme, &format!("{}:{}", view.id().host, view.web_port()), container.id, &container.user);
    let folder = if is_open { logs.folder(container.id).await.unwrap_or_default() } else { None };
    let files = folder.into_iter().flat_map(|folder| folder.files).map(|file| file.name);
    json!({
        "id": container.id.to_string(), "state": state, "exitCode": status.0, "diagnostics": diagnostics,
        "user": &*container.user, "nodeId": view.id().to_string(), "executionType": "GUARANTEED",
        "totalMemoryNeededMB": container.size.memory(), "totalVCoresNeeded": container.size.vcores(),
        "containerLogsLink": link, "containerLogFiles": Value::from_iter(files),
    })
}
