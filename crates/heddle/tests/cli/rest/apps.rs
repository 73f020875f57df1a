//! Submitting, finding and changing apps, and their containers and logs.

use std::fs;
use std::time::UNIX_EPOCH;

use serde_json::{Value, json};

use super::{Api, WANTS_XML, assert_has, column, text};
use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::Sandbox;

fn cluster_with_two_queues(site: &[(&str, &str)]) -> Cluster {
    let sandbox = Sandbox::new();
    let admins = ("root.acl_administer_queue", " ");
    write_queues(
        &sandbox,
        &[("root.queues", "default,b"), ("root.default.capacity", "50"), ("root.b.capacity", "50"), admins],
    );
    Cluster::start(sandbox, site)
}

#[test]
fn a_submitted_app_runs_with_its_files_and_secrets_until_it_is_killed() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    cluster.add_node("127.0.0.3");
    let (api, path) = (Api::of(&cluster), cluster.sandbox.path("a file"));
    fs::write(&path, "from a file\n").unwrap();
    let modified = path.metadata().unwrap().modified().unwrap().duration_since(UNIX_EPOCH).unwrap().as_millis() as u64;
    let url = format!("file://{}", path.display()).replace(' ', "%20");
    let file = json!({"resource": url, "type": "FILE", "visibility": "APPLICATION", "size": 12, "timestamp": modified});
    let command =
        "{ cat in; grep -ao 'hush\\|KIND' $HADOOP_TOKEN_FILE_LOCATION; echo $WORD; } ><LOG_DIR>/out; sleep 600";
    let spec = json!({
        "commands": {"command": command},
        "local-resources": {"entry": {"key": "in", "value": file}},
        "environment": {"entry": [{"key": "WORD", "value": "done"}]},
        "credentials": {
            "tokens": {"entry": {"key": "t", "value": "AWkBcARLSU5EAXM"}},
            "secrets": {"entry": {"key": "s", "value": "aHVzaA=="}},
        },
    });
    let id = api.submit("ann", json!({"am-container-spec": spec, "application-name": "first"}));

    let (node, container) = (api.first_node(), id.replace("application", "container") + "_01_000001");
    let log = format!("containers/{container}/logs/out?offset=0");
    let written = cluster.until("the log", |_| Some(node.fetch(&log).body).filter(|log| log.ends_with("done\n")));
    assert_eq!(written, "from a file\nKIND\nhush\ndone\n");
    let link = format!("http://{}/node/containerlogs/{container}/ann", node.address);
    let wanted =
        json!({"name": "first", "user": "ann", "allocatedMB": 1024, "runningContainers": 1, "amContainerLogs": link});
    assert_includes(&api.app(&id), &wanted);
    let attempts = api.get(&format!("apps/{id}/appattempts"))["appAttempts"]["appAttempt"].take();
    assert_includes(&attempts, &json!([{"id": 1, "containerId": container, "logsLink": link, "finishedTime": 0}]));
    let attempt = format!("apps/{id}/appattempts/{}", text(&attempts[0]["appAttemptId"]));
    assert_eq!(api.get(&attempt)["appAttempt"]["amContainerId"], container);
    let live = json!([{"containerId": container, "containerState": "RUNNING", "allocatedMB": 1024, "logUrl": link}]);
    assert_includes(&api.get(&format!("{attempt}/containers"))["container"], &live);

    let on_node =
        json!([{"id": container, "state": "RUNNING", "user": "ann", "exitCode": -1000, "containerLogsLink": link}]);
    assert_includes(&node.get("containers")["containers"]["container"], &on_node);
    assert_eq!(node.get(&format!("apps/{id}"))["app"]["containerids"], json!([container]));
    assert_eq!(node.get("apps?user=bo"), json!({"apps": {}}));
    assert_has(
        &node.xml(&format!("containers/{container}/logs")),
        &["<fileName>out</fileName><fileSize>27</fileSize>"],
    );
    let bean = json!([{"ContainersRunning": 1, "ContainersLaunched": 1, "AllocatedGB": 1, "AvailableGB": 11}]);
    assert_includes(&node.get("/jmx?qry=Hadoop:name=NodeManagerMetrics,*")["beans"], &bean);

    let kill = json!({"state": "KILLED", "diagnostics": "enough"});
    assert_eq!(api.put(&format!("apps/{id}/state?user.name=ann"), &kill).json(200), json!({"state": "KILLED"}));
    assert_includes(&api.app(&id), &json!({"finalStatus": "KILLED", "allocatedMB": -1, "trackingUI": "History"}));
    assert_has(&text(&api.app(&id)["diagnostics"]), &["killed by user ann", "enough"]);
    assert_eq!(api.get(&format!("{attempt}/containers")), json!({}));
    let ended = json!({"containerState": "COMPLETE", "containerExitStatus": -100, "logUrl": link});
    assert_includes(&api.get(&format!("{attempt}/containers/{container}"))["container"], &ended);
}

#[test]
fn ended_containers_and_attempts_keep_their_nodes_and_exit_codes() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    cluster.add_node("127.0.0.3");
    let api = Api::of(&cluster);
    let ends = |id: &str| api.get(&format!("apps/{id}/containers"))["container"].take();
    cluster.run(&["sh", "-c", "exit 7"]).finish().exited(7);
    let wanted = json!([{"containerExitStatus": 7, "nodeHttpAddress": format!("http://{}", api.first_node().address)}]);
    assert_includes(&ends(&cluster.app(1)), &wanted);

    let id =
        api.submit("ann", json!({"am-container-spec": {"commands": {"command": "exit 3"}}, "max-app-attempts": "2"}));
    cluster.until("the app to fail", |_| (api.app(&id)["state"] == "FAILED").then_some(()));
    assert_includes(&ends(&id), &json!([{"containerExitStatus": 3}, {"containerExitStatus": 3}]));
}

#[test]
fn listings_are_filtered_paged_and_counted() {
    let cluster = cluster_with_two_queues(&[("yarn.resourcemanager.max-completed-applications", "2")]);
    let api = Api::of(&cluster);
    let submit = |number: usize| {
        let (user, kind) = (["ann", "bo", "cy"][number % 3], ["Spark", "Flink"][number % 2]);
        let tags = json!({"tag": [format!("Job-{number}"), format!("half-{}", number / 150)]});
        let queue = if number < 10 { "b" } else { "default" };
        let name = format!("Night {number}");
        api.submit(
            user,
            json!({"application-name": name, "application-type": kind, "application-tags": tags, "queue": queue}),
        )
    };
    let ids: Vec<String> = (0..300).map(submit).collect();
    let kill = |number: usize| api.put(&format!("apps/{}/state", ids[number]), &json!({"state": "KILLED"})).json(200);
    assert_eq!([0, 1, 2].map(kill), [(); 3].map(|()| json!({"state": "KILLED"})));

    type Wanted = fn(usize) -> bool;
    let queries: [(&str, Wanted); 11] = [
        ("", |_| true),
        ("states=killed", |number| number < 3),
        ("states=NEW,SUBMITTED", |_| false),
        ("state=ACCEPTED&states=KILLED&user=bo", |number| number % 3 == 1),
        ("applicationTags=JOB-0,job-7,job-299", |number| [7, 299].contains(&number)),
        ("applicationTags=half-0,half-1,job-5", |_| true),
        ("applicationTypes=SPARK&applicationTags=half-1&user=ann", |number| number >= 150 && number % 6 == 0),
        ("queue=b&finalStatus=UNDEFINED", |number| (3..10).contains(&number)),
        ("queue=root&name=Night+20", |number| number == 20),
        ("search=GHT%2029", |number| number == 29 || number >= 290),
        ("finishedTimeBegin=1&startedTimeBegin=1", |number| number < 3),
    ];
    for (query, is_wanted) in queries {
        // The first to end has been dropped.
        let wanted: Vec<&str> =
            (1..300).rev().filter(|&number| is_wanted(number)).map(|number| &*ids[number]).collect();
        let reply = api.fetch(&format!("apps/?{query}"));
        assert_eq!(column(&reply.json(200)["apps"]["app"], "id"), wanted, "{query}");
        assert_eq!(reply.header("heddle-total"), wanted.len().to_string());
        assert_eq!(api.xml(&format!("apps?{query}")).matches("</app>").count(), wanted.len(), "{query}");
    }
    let page = api.fetch("apps?limit=2&offset=1&deSelects=timeouts");
    assert_eq!(page.header("heddle-total"), "299");
    assert_includes(&page.json(200)["apps"]["app"], &json!([{"id": ids[298], "timeouts": null}, {"id": ids[297]}]));

    let counts = json!([{"state": "ACCEPTED", "type": "flink", "count": 149}, {"state": "KILLED", "count": 1}]);
    let statistics = api.get("appstatistics?states=killed,accepted&applicationTypes=FLINK");
    assert_includes(&statistics["appStatInfo"]["statItem"], &counts);
    assert_includes(
        &api.get("metrics")["clusterMetrics"],
        &json!({"appsSubmitted": 300, "appsPending": 297, "appsKilled": 3}),
    );
}

#[test]
fn an_app_is_submitted_and_changed_in_xml() {
    let cluster = cluster_with_two_queues(&[
        ("yarn.cluster.max-application-priority", "10"),
        ("hadoop.http.staticuser.user", "guest"),
    ]);
    let api = Api::of(&cluster);
    let send = |method, path: &str, body: &str| {
        api.send(method, path, &[("Content-Type", "application/xml; charset=UTF-8"), WANTS_XML], body)
    };
    let id = api.new_id();
    let submission = format!(
        "\u{feff}<?xml version=\"1.0\"?>\r\n<application-submission-context>\r\n <application-id> {id} </application-id>
         <application-name>&lt;b>R&amp;D</application-name><resource><memory>2048</memory><vCores>1</vCores></resource>
         <application-tags><tag>x</tag><tag>y</tag></application-tags><am-container-spec><environment/></am-container-spec>
         </application-submission-context>"
    );
    assert_eq!(send("POST", "apps", &submission).status, 202);
    assert_includes(&api.app(&id), &json!({"name": "<b>R&D", "user": "guest", "applicationTags": "x,y"}));
    assert_has(
        &api.xml(&format!("apps/{id}")),
        &["<app><id>", "<name>&lt;b&gt;R&amp;D</name>", "<progress>0.0</progress>"],
    );

    let expiry = "<expiryTime>2100-01-01T00:00:00.000+0000</expiryTime>";
    for (route, body, answer) in [
        ("queue", "<appqueue><queue>b</queue></appqueue>", "<appqueue><queue>root.b</queue></appqueue>"),
        ("priority", "<applicationpriority><priority>99</priority></applicationpriority>", "<priority>10</priority>"),
        ("timeout", &format!("<timeout><type>LIFETIME</type>{expiry}</timeout>"), expiry),
        ("state", "<appstate><state>KILLED</state></appstate>", "<appstate><state>KILLED</state></appstate>"),
    ] {
        assert_has(&send("PUT", &format!("apps/{id}/{route}"), body).body, &[answer]);
    }
    let timeouts = json!({"timeout": [{"expiryTime": "2100-01-01T00:00:00.000+0000", "remainingTimeInSeconds": 0}]});
    assert_includes(
        &api.app(&id),
        &json!({"queue": "root.b", "priority": 10, "state": "KILLED", "timeouts": timeouts}),
    );

    let odd = api.submit("ann", json!({"application-name": "nap\u{1b}[2J"}));
    assert_has(&api.xml("apps"), &["<name>nap\u{fffd}[2J</name>"]);
    assert_eq!(api.app(&odd)["name"], "nap\u{1b}[2J");
}

#[test]
fn acls_hold_as_they_do_over_rpc() {
    let cluster = cluster_with_two_queues(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")]);
    let api = Api::of(&cluster);
    let acls = json!({"entry": [{"key": "VIEW_APP", "value": "bo"}, {"key": "MODIFY_APP", "value": "cy"}]});
    let id = api.submit("ann", json!({"am-container-spec": {"application-acls": acls}}));
    let seen_by = |user: &str| api.get(&format!("apps/{id}?user.name={user}"))["app"].take();
    assert_has(&text(&seen_by("bo")["diagnostics"]), &["No NodeManager has registered"]);
    let outside = json!({"user": "ann", "state": "ACCEPTED", "diagnostics": "", "allocatedMB": -1});
    assert_includes(&seen_by("di"), &outside);
    assert_includes(&api.get("apps")["apps"]["app"][0], &outside);
    for route in ["appattempts", "containers", "explain"] {
        api.fetch(&format!("apps/{id}/{route}")).assert_refused(403, "Forbidden", "dr.who");
        assert_ne!(api.get(&format!("apps/{id}/{route}?user.name=bo")), Value::Null);
    }

    let kill = |user: &str| api.put(&format!("apps/{id}/state?user.name={user}"), &json!({"state": "KILLED"}));
    kill("bo").assert_refused(403, "Forbidden", "MODIFY_APP");
    api.put(&format!("apps/{id}/queue"), &json!({"queue": "b"})).assert_refused(403, "Forbidden", "MODIFY_APP");
    api.post("add-node-labels?user.name=ann", &json!({})).assert_refused(403, "Forbidden", "yarn.admin.acl");
    assert_includes(&seen_by("boss"), &json!({"state": "ACCEPTED", "queue": "root.default"}));
    assert_eq!(kill("cy").json(200), json!({"state": "KILLED"}));
}
