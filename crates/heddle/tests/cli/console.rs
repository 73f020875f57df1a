//! The console: its answers, and its pages in a real browser.

use std::env;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;

use heddle_conf::ClientSettings;
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::{HEDDLE, Process, Sandbox};

#[test]
#[ignore = "needs Chromium: run peers/test"]
fn a_visitor_finds_a_waiting_app_reads_its_log_and_kills_it() {
    browse(&[], "journey.py");
}

#[test]
#[ignore = "needs Chromium: run peers/test"]
fn every_page_shows_the_demo() {
    browse(&["--demo"], "tour.py");
}

#[test]
fn a_large_tree_comes_a_page_at_a_time_with_the_busy_queues_first() {
    let sandbox = Sandbox::new();
    let names = |count| Vec::from_iter((0..count).map(|number| format!("q{number}")));
    let mut keys = vec![("root.queues".to_owned(), names(100).join(","))];
    for parent in names(100) {
        keys.push((format!("root.{parent}.capacity"), "1".into()));
        keys.push((format!("root.{parent}.queues"), names(10).join(",")));
        keys.extend(names(10).iter().map(|leaf| (format!("root.{parent}.{leaf}.capacity"), "10".into())));
    }
    write_queues(&sandbox, &Vec::from_iter(keys.iter().map(|(key, value)| (&**key, &**value))));
    let mut cluster = Cluster::start(sandbox, &[]);
    cluster.add_node("127.0.0.3");
    let _app = cluster.run(&["--queue", "root.q99.q7", "--memory", "1G", "sleep", "600"]);
    let web = web_address(&cluster);
    let rows = |route: &str| ask(&web, route)["below"]["rows"].as_array().unwrap().clone();

    cluster.until("the container", |_| (ask(&web, "queues")["queue"]["used"] == 1024).then_some(()));
    let first = rows("queues");
    assert!(first.len() <= 160, "{}", first.len());
    let busy = first.iter().filter(|row| row["used"] == 1024).collect::<Vec<_>>();
    assert_includes(&json!(busy), &json!([{"path": "root.q99", "hidden": 7}, {"path": "root.q99.q7", "hidden": 1}]));
    assert_includes(&ask(&web, "queues?offset=5000")["below"], &json!({"total": 100, "offset": 80}));
    assert_includes(&json!(rows("queues?queue=root.q99.q7")), &json!([{"kind": "user", "used": 1024, "apps": 1}]));
    assert_includes(&json!(rows("queues?q=Q42")), &json!([{"path": "root.q42"}]));
    assert_eq!(ask(&web, "queues?by=1")["queue"]["used"], 1);
}

#[test]
fn odd_requests_get_an_answer_or_a_reason() {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let web = web_address(&cluster);
    let most = u64::MAX;
    for page in ["overview", "queues", "apps", "nodes", "plan", "bandwidth"] {
        let query = format!("by={most}&offset={most}&racks={most}&users={most}&span={}&q=%ff%00&label=x", i64::MAX);
        assert_eq!(ask(&web, &format!("{page}?{query}"))["by"], 0, "{page}");
    }
    for (route, status, words) in [
        ("queues?queue=root.absent", "404", "There is no queue root.absent."),
        ("apps/application_1_0001", "404", "does not know application_1_0001"),
        ("apps/%3Cb%3E", "404", "<b> is not an app's id."),
        ("apps?state=asleep", "400", "expected one of"),
        ("nodes?offset=-1", "400", "offset"),
    ] {
        let response = get(&web, route);
        assert!(response.starts_with(&format!("HTTP/1.0 {status}")) && response.contains(words), "{response}");
        assert!(response.contains("content-type: text/plain") && response.contains("nosniff"), "{response}");
    }
}

#[track_caller]
pub(crate) fn ask(web: &str, route: &str) -> Value {
    let response = get(web, route);
    serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).expect(&response)
}

fn get(web: &str, route: &str) -> String {
    let mut stream = TcpStream::connect(web).unwrap();
    write!(stream, "GET /console/api/{route} HTTP/1.0\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response
}

fn web_address(cluster: &Cluster) -> String {
    ClientSettings::load(&cluster.sandbox.path("conf")).unwrap().settings.web.to_string()
}

fn browse(options: &[&str], script: &str) {
    let sandbox = Sandbox::new();
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/browser").join(script);
    let mut command = sandbox.command(HEDDLE);
    command.arg("up").args(options).args(["--", "python3", "-B"]).arg(script).arg(HEDDLE);
    command.env("PYTHONPATH", env::var("HEDDLE_PLAYWRIGHT").expect("HEDDLE_PLAYWRIGHT"));
    Process::spawn(&mut command).finish().exited(0);
}
