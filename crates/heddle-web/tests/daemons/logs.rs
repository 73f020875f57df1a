//! The log link on a node, and the RM's relay to Heddle's nodes and to one that answers as Hadoop's does.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::sync::Arc;

use axum::Router;
use axum::extract::Query;
use axum::routing;
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{proto, protocol};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::rig::{Reply, Rig, get, serve, until};

const MIB: usize = 1 << 20;

fn facts(reply: &Reply) -> (&str, &str, &str) {
    (reply.header("x-log-start"), reply.header("x-log-size"), reply.header("x-log-complete"))
}

fn listing(reply: &Reply) -> Value {
    serde_json::from_str(&reply.body).unwrap_or_default()
}

/// No two stretches of it are alike.
fn numbered(bytes: usize) -> String {
    (0..bytes / 8).map(|line| format!("{line:07}\n")).collect()
}

#[tokio::test]
async fn one_link_works_during_a_run_and_after_it() {
    let rig = Rig::start(&[]).await;
    let node = rig.add_node(&[]).await;
    let container = rig.run("printf '%s' '<b>one' >$LOG_DIRS/stdout; sleep 600").await;
    let (file, link) = (format!("/logs/{container}/stdout"), format!("/node/containerlogs/{container}/ann"));

    let running = until(rig.web(), &file, |reply| reply.body == "<b>one").await;
    assert_eq!(facts(&running), ("0", "6", "false"));
    assert!(running.header("content-type").starts_with("text/plain"));
    assert_eq!(running.header("x-content-type-options"), "nosniff");
    let files = listing(&rig.get(&format!("/logs/{container}")).await);
    assert!(files["running"] == true && files["node"] == node.id().to_string(), "{files}");
    assert!(files["files"].as_array().unwrap().contains(&json!({"name": "stdout", "size": 6})), "{files}");
    for rest in ["", "/", "/stdout?start=-4096", "/stdout/?start=0"] {
        let page = get(node.web_address(), &format!("{link}{rest}")).await;
        page.assert_says(200, "&lt;b&gt;one</pre>");
        page.assert_says(200, "still running, so its logs are incomplete");
        assert!(page.header("content-security-policy").starts_with("default-src 'none'"));
    }

    rig.kill(container.app()).await;
    let ended = until(rig.web(), &format!("{file}?start=-3"), |reply| facts(reply).2 == "true").await;
    assert_eq!((facts(&ended), &*ended.body), (("3", "6", "true"), "one"));
    assert_eq!(listing(&rig.get(&format!("/logs/{container}")).await)["running"], false);
    let page = get(node.web_address(), &link).await;
    assert!(page.body.contains("&lt;b&gt;one") && !page.body.contains("role=\"note\""), "{}", page.body);

    node.shutdown().await;
}

#[tokio::test]
async fn a_log_that_is_cut_or_deleted_says_so() {
    let rig = Rig::start(&[]).await;
    let node = rig.add_node(&[]).await;
    let container = rig.run("true").await;
    until(rig.web(), &format!("/logs/{container}"), |reply| listing(reply)["running"] == false).await;
    let folder = rig.root.path().join(format!("node/logs/{}/{container}", container.app()));
    let (text, link) = (numbered(3 * MIB / 2), format!("/node/containerlogs/{container}/ann"));
    fs::write(folder.join("<a b>?.log"), &text).unwrap();
    let name = "%3Ca%20b%3E%3F.log";

    let first = rig.get(&format!("/logs/{container}/{name}")).await;
    let second = rig.get(&format!("/logs/{container}/{name}?start={MIB}")).await;
    assert_eq!([facts(&first), facts(&second)], [("0", "1572864", "false"), ("1048576", "1572864", "true")]);
    assert!(first.body + &second.body == text);
    let page = get(node.web_address(), &format!("{link}/{name}")).await;
    assert!(page.body.contains("only part of &lt;a b&gt;?.log: bytes 1310720 to 1572864 of 1572864"));
    assert!(page.body.contains(&format!("href=\"{link}/{name}?start=1048576\">Earlier")) && page.body.len() < MIB / 3);

    (0..1100).for_each(|number| fs::write(folder.join(format!("part-{number}")), "").unwrap());
    let files = listing(&rig.get(&format!("/logs/{container}")).await);
    assert!(files["truncated"] == true && files["files"].as_array().unwrap().len() <= 1000);

    fs::remove_dir_all(&folder).unwrap();
    let deleted = "deleted: the node keeps logs for 3h after their app ends (yarn.nodemanager.log.retain-seconds)";
    get(node.web_address(), &link).await.assert_says(404, deleted);
    rig.get(&format!("/logs/{container}")).await.assert_says(404, deleted);
    rig.get(&format!("/logs/{container}/stdout")).await.assert_says(404, deleted);
    node.shutdown().await;
}

#[tokio::test]
async fn no_path_leaves_the_containers_folder() {
    let rig = Rig::start(&[]).await;
    let node = rig.add_node(&[]).await;
    let container = rig.run("true").await;
    until(rig.web(), &format!("/logs/{container}"), |reply| listing(reply)["running"] == false).await;
    let (outside, app_folder) =
        (rig.root.path().join("node"), rig.root.path().join(format!("node/logs/{}", container.app())));
    let (folder, linked) = (app_folder.join(container.to_string()), container.attempt.container(2));
    symlink(outside.join("yarn-site.xml"), folder.join("link")).unwrap();
    symlink(&outside, app_folder.join(linked.to_string())).unwrap();

    for name in ["link", "%2E%2E", "..%2F..%2F..%2Fyarn-site.xml", "stdout%00"] {
        assert_eq!(rig.get(&format!("/logs/{container}/{name}")).await.status, 404, "{name}");
        assert_eq!(get(node.web_address(), &format!("/node/logs/{container}/{name}")).await.status, 404, "{name}");
        let page = get(node.web_address(), &format!("/node/containerlogs/{container}/ann/{name}")).await;
        assert_eq!(page.status, 404, "{name}");
    }
    assert!(!rig.get(&format!("/logs/{container}")).await.body.contains("\"link\""));
    assert_eq!(get(node.web_address(), &format!("/node/containerlogs/{linked}/ann")).await.status, 404);
    rig.get(&format!("/logs/{linked}")).await.assert_says(404, "does not know the node");
    assert_eq!(rig.get("/logs/nonsense").await.status, 400);
    assert_eq!(rig.get(&format!("/logs/{container}/stdout?start=x")).await.status, 400);
    node.shutdown().await;
}

#[tokio::test]
async fn the_relay_keeps_to_an_apps_view_acl() {
    let rig =
        Rig::start(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", " "), ("cs.root.acl_administer_queue", " ")])
            .await;
    let node = rig.add_node(&[]).await;
    let container = rig.run("true").await;
    until(rig.web(), &format!("/logs/{container}?user.name=ann"), |reply| reply.status == 200).await;
    for path in [format!("/logs/{container}"), format!("/logs/{container}/stdout?user.name=bo")] {
        assert_eq!(rig.get(&path).await.status, 403, "{path}");
    }
    node.shutdown().await;
}

#[tokio::test]
async fn any_part_of_a_growing_log_comes_from_a_node_that_gives_only_its_ends() {
    // The node sends no heartbeats, and must not be missed.
    let rig = Rig::start(&[("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "300000")]).await;
    let text = Arc::new(numbered(5 * MIB));
    let mut master = rig.master("default", "").await;
    let container = master.app.attempt(1).container(1);
    // The file's length, and how much it grows after each request.
    let file = Arc::new(Mutex::new((4 * MIB, 0)));
    let (source, state) = (text.clone(), file.clone());
    let read = async move |Query(query): Query<HashMap<String, String>>| {
        let size: i64 = query["size"].parse().unwrap();
        let (length, growth) = *state.lock();
        state.lock().0 += growth;
        let amount = (size.unsigned_abs() as usize).min(length);
        let part = if size < 0 { &source[length - amount..length] } else { &source[..amount] };
        let note = format!("This log file belongs to a running container ({container}) and so may not be complete.");
        let note = if growth > 0 { &note } else { "" };
        format!(
            "Container: c\nLogType:stdout\nLogLength:{length}\nLogContents:\n{part}End of LogType:stdout.{note}\n***\n\n"
        )
    };
    let files = json!({"containerLogsInfo": {
        "containerLogInfo": {"fileName": "stdout", "fileSize": "11"}, "logAggregationType": "LOCAL",
    }});
    let routes = Router::new()
        .route("/ws/v1/node/containers/{id}/logs", routing::get(async move || files.to_string()))
        .route("/ws/v1/node/containers/{id}/logs/stdout", routing::get(read));
    let port = serve(routes).await.port().into();
    let registration = proto::RegisterNodeRequest {
        node: Some(proto::NodeId { host: Some("127.0.0.1".to_owned()), port: Some(port) }),
        http_port: Some(port),
        size: Some(heddle_model::Resource::new(8192, 8).into()),
        ..Default::default()
    };
    let mut tracker =
        Client::new(rig.rm.addresses().tracker.to_string(), protocol::TRACKER, Login::User("yarn".into()));
    let _: proto::RegisterNodeReply = tracker.call("registerNodeManager", &registration).await.unwrap();
    master.ask(1).await;
    let files = listing(&until(rig.web(), &format!("/logs/{container}"), |reply| reply.status == 200).await);
    assert_eq!((&files["running"], &files["files"]), (&json!(true), &json!([{"name": "stdout", "size": 11}])));
    rig.kill(master.app).await;

    for growth in [0, 8, 100_000] {
        for (start, first) in [(0_i64, 0), (13, 13), (3 << 20, 3 * MIB), (-21, 4 * MIB - 21), (1 << 40, 4 * MIB)] {
            *file.lock() = (4 * MIB, growth);
            let reply = rig.get(&format!("/logs/{container}/stdout?start={start}")).await;
            let end = (first + MIB).min(4 * MIB);
            let complete = (growth == 0 && end == 4 * MIB).to_string();
            assert_eq!(facts(&reply), (&*first.to_string(), "4194304", &*complete), "{growth} {start}");
            assert!(reply.body == text[first..end], "{growth} {start}");
        }
    }
    rig.get(&format!("/logs/{container}/absent")).await.assert_says(404, "has no log called");
}
