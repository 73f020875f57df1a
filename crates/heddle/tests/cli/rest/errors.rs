//! Requests that are wrong, too large, or after what is not theirs.

use serde_json::json;

use super::{Api, JSON, assert_has, column};
use crate::cluster::Cluster;
use crate::sandbox::Sandbox;

#[test]
fn a_wrong_path_or_parameter_gets_hadoops_error() {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let api = Api::of(&cluster);
    let id = api.submit("ann", json!({}));
    for (path, status, exception, words) in [
        ("apps/application_1_0001/state", 404, "NotFound", "app with id: application_1_0001 not found"),
        ("apps/nonsense", 400, "BadRequest", "application_1700000000000_0001"),
        ("apps?states=nonsense", 400, "BadRequest", "[NEW, NEW_SAVING, "),
        ("apps?finalStatus=nonsense", 400, "IllegalArgument", "SUCCEEDED"),
        ("apps?limit=0", 400, "BadRequest", "limit"),
        ("apps?startedTimeBegin=5&startedTimeEnd=4", 400, "BadRequest", "startedTimeEnd"),
        ("apps?queue=absent", 400, "BadRequest", "absent"),
        (&format!("apps?applicationTags={}", "x,".repeat(101)), 400, "BadRequest", "at most 100"),
        ("apps?user.name=a%0Ab", 400, "BadRequest", "user.name"),
        (&format!("apps/{id}/appattempts/appattempt_1_0001_000001"), 404, "NotFound", "appattempt_1_0001_000001"),
        (&format!("apps/{id}/timeouts/SOON"), 400, "BadRequest", "[LIFETIME]"),
        ("nodes/absent:1", 404, "NotFound", "absent:1"),
        ("nodes?states=nonsense", 400, "IllegalArgument", "RUNNING"),
        ("apps/new-application", 405, "NotAllowed", "method"),
        ("nonsense", 404, "NotFound", "route"),
        ("/jmx?qry=nonsense", 400, "BadRequest", "qry="),
    ] {
        api.fetch(path).assert_refused(status, exception, words);
    }
    assert_has(&api.xml("apps/%3Cb%3E"), &["<RemoteException><exception>BadRequestException</exception>", "&lt;b&gt;"]);
}

#[test]
fn a_wrong_body_names_its_fault_and_changes_nothing() {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let api = Api::of(&cluster);
    let (old, id) = (api.submit("ann", json!({})), api.new_id());
    for (field, value, words) in [
        ("application-id", json!(null), "application-id is missing"),
        ("priority", json!("high"), "priority is not valid"),
        ("resource", json!({"memory": -1}), "resource is not valid"),
        ("resource", json!({"memory": 1 << 30}), "Invalid resource request"),
        ("resource", json!(1024), "resource must be an object"),
        ("application-tags", json!(["a"]), "application-tags must be an object"),
        ("am-container-spec", json!({"commands": "true"}), "commands must be an object"),
        ("queue", json!(["a", "b"]), "queue must be a single value"),
        ("am-container-spec", json!({"environment": {"A": "b"}}), "environment must be a list named entry"),
        ("am-container-spec", json!({"service-data": {"entry": {"key": "k", "value": "?"}}}), "not Base64"),
    ] {
        let mut body = json!({"application-id": id});
        body[field] = value;
        api.post("apps", &body).assert_refused(400, "BadRequest", words);
    }
    let (state, xml) = (format!("apps/{old}/state"), ("Content-Type", "application/xml"));
    let entity = r#"<!DOCTYPE a [<!ENTITY k "KILLED">]><appstate><state>&k;</state></appstate>"#;
    for (header, body, words) in [
        (JSON, r#"{"state": "RUNNING"}"#, "Only 'KILLED'"),
        (JSON, "{\n\"state\": ", "line 2"),
        (JSON, &"[".repeat(100_000), "recursion limit"),
        (xml, &"<a>".repeat(100_000), "elements deep"),
        (xml, entity, "DOCTYPE"),
    ] {
        api.send("PUT", &state, &[header], body).assert_refused(400, "BadRequest", words);
    }
    api.send("PUT", &state, &[JSON, ("Content-Length", "1048577")], "").assert_refused(
        413,
        "WebApplication",
        "1048576",
    );
    let apps = api.get("apps")["apps"]["app"].take();
    assert_eq!((column(&apps, "id"), column(&apps, "state")), (vec![old], vec!["ACCEPTED".to_owned()]));
}

#[test]
fn no_log_path_leaves_its_folder() {
    let mut cluster = Cluster::start(Sandbox::new(), &[("yarn.nodemanager.log-container-debug-info.enabled", "false")]);
    cluster.add_node("127.0.0.3");
    let api = Api::of(&cluster);
    let command =
        "cd <LOG_DIR>; echo secret >../beside; ln -s ../beside link; mkfifo pipe; mkdir sub; echo >own; sleep 600";
    let id = api.submit("ann", json!({"am-container-spec": {"commands": {"command": command}}}));
    let (node, logs) =
        (api.first_node(), format!("containers/{}_01_000001/logs", id.replace("application", "container")));
    cluster.until("the last log", |_| (node.fetch(&format!("{logs}/own")).status == 200).then_some(()));
    let mut names = column(&node.get(&logs)["containerLogsInfo"]["containerLogInfo"], "fileName");
    names.retain(|name| !name.starts_with("prelaunch"));
    assert_eq!(names, ["own"]);
    for name in ["link", "pipe", "sub", "../beside", "..%2Fbeside", "sub%2F..%2F..%2Fbeside", "%2E%2E", "own%00"] {
        assert_eq!(node.fetch(&format!("{logs}/{name}")).status, 404, "{name}");
    }
    node.fetch("containers/..%2F../logs").assert_refused(400, "BadRequest", "container_");
    node.fetch("containers/container_1_0001_01_000001/logs").assert_refused(404, "NotFound", "no logs");
}
