//! `heddle run` with preferred and required hosts and racks.

use std::fs;

use serde_json::json;

use crate::cluster::{Cluster, assert_includes};
use crate::sandbox::{Sandbox, sorted_lines};

const NEAR: &str = "127.0.0.3";
const FAR: &str = "127.0.0.4";

/// Each host has a rack of its own, so an ask with the wrong rack row is never granted.
fn cluster_of(hosts: &[&str]) -> Cluster {
    let sandbox = Sandbox::new();
    let table = sandbox.path("racks");
    fs::write(&table, format!("{NEAR} /near\n{FAR} /far\n")).unwrap();
    let site = [
        ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping"),
        ("net.topology.table.file.name", table.to_str().unwrap()),
    ];
    let mut cluster = Cluster::start(sandbox, &site);
    hosts.iter().for_each(|host| cluster.add_node(host));
    cluster
}

#[test]
fn tasks_run_where_they_are_told() {
    let cluster = cluster_of(&[NEAR, FAR]);
    let hosts = |options: &[&str]| {
        let outcome = cluster.run(&[options, &["printenv", "NM_HOST"]].concat()).finish();
        sorted_lines(outcome.exited(0)).join(" ")
    };
    assert_eq!(hosts(&["-n", "2"]), [NEAR, FAR].join(" "));
    assert_eq!(hosts(&["-n", "3", "--prefer", FAR]), [FAR; 3].join(" "));
    assert_eq!(hosts(&["-n", "3", "--require", "/near"]), [NEAR; 3].join(" "));
    // The host has room for one of these at a time.
    assert_eq!(hosts(&["-n", "3", "-m", "7G", "--require", FAR]), [FAR; 3].join(" "));
    assert_eq!(hosts(&["-n", "3", "-m", "7G", "--prefer", FAR, "-t", "heddle.delay=never/never"]), [FAR; 3].join(" "));
}

#[test]
fn a_preferred_host_that_is_unknown_is_given_up() {
    let outcome = cluster_of(&[NEAR]).run(&["--prefer", FAR, "printenv", "NM_HOST"]).finish();
    assert_eq!(outcome.exited(0).trim(), NEAR);
    outcome.assert_said(&format!("no node is running on {FAR}"));
}

#[test]
fn a_required_host_that_is_unknown_is_awaited_with_the_reason() {
    let mut cluster = cluster_of(&[NEAR]);
    let mut run = cluster.run(&["-n", "2", "--require", FAR, "printenv", "NM_HOST"]);
    let app = cluster.app(1);
    let reason = run.until("the RM's reason", |run| {
        Some(run.stderr().split_once(&format!("{app}: "))?.1.split_once('\n')?.0.to_owned())
    });
    assert!(reason.contains(&format!("No node has registered from the host {FAR}")), "{reason}");
    let ask = json!({"count": 2, "priority": 0, "isMaster": false, "resource": {"memory": 1024}});
    let wait = json!({"cause": "required_place_absent", "sentence": reason, "ask": ask, "key": null});
    assert_includes(&cluster.get(&format!("apps/{app}/explain")).1, &json!({"state": "RUNNING", "waits": [wait]}));
    assert!(cluster.explain(&[&app]).contains(&reason));

    cluster.add_node(FAR);
    assert_eq!(sorted_lines(run.finish().exited(0)), [FAR; 2]);
}
