//! The RM's log routes, with Hadoop's own NM behind them.

use std::io::{Read, Write};
use std::net::TcpStream;

use heddle_model::AppId;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::Cluster;
use crate::peers::hadoop;
use crate::sandbox::Sandbox;

/// The response's head and its body.
fn get(cluster: &Cluster, path: &str) -> (String, String) {
    let mut stream = TcpStream::connect(cluster.settings.web.to_string()).unwrap();
    write!(stream, "GET /logs/{path} HTTP/1.0\r\n\r\n").unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    response.split_once("\r\n\r\n").map(|(head, body)| (head.to_owned(), body.to_owned())).unwrap()
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn logs_come_through_the_rm_from_a_stock_nm() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    let _nm = hadoop(&cluster.sandbox, "server.nodemanager.NodeManager", &[]);
    let mut run = cluster.run(&["sh", "-c", &format!("seq 500000; {}", cluster.sandbox.sleeper())]);
    cluster.sandbox.sleeper_started_by(&mut run);
    let container = cluster.app(1).parse::<AppId>().unwrap().attempt(1).container(1);
    let text: String = (1..=500_000).map(|number| format!("{number}\n")).collect();

    let listing: Value = serde_json::from_str(&get(&cluster, &container.to_string()).1).unwrap();
    assert_eq!(listing["running"], true);
    assert!(listing["files"].as_array().unwrap().contains(&json!({"name": "stdout", "size": text.len()})), "{listing}");
    let mut read = String::new();
    while read.len() < text.len() {
        let (head, body) = get(&cluster, &format!("{container}/stdout?start={}", read.len()));
        assert!(head.contains("x-log-complete: false") && !body.is_empty(), "{head}");
        read += &body;
    }
    assert!(read == text);
    let (head, body) = get(&cluster, &format!("{container}/stderr"));
    assert!(head.contains("x-log-size: 0") && body.is_empty(), "{head}{body}");
    assert!(get(&cluster, &format!("{container}/absent")).0.contains(" 404 "));

    run.stop(Signal::INT).exited(130);
    let end = cluster.until("the log to be complete", |cluster| {
        let (head, body) = get(cluster, &format!("{container}/stdout?start=-7"));
        head.contains("x-log-complete: true").then_some(body)
    });
    assert_eq!(end, "500000\n");
}
