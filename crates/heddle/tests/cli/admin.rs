//! `heddle admin`.

use std::fs;

use serde_json::json;

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::{HEDDLE, Process, Sandbox};

#[test]
fn a_refresh_takes_good_files_and_names_what_is_wrong_with_bad_ones() {
    let site = [("yarn.admin.acl", "boss"), ("hadoop.user.group.static.mapping.overrides", "ann=ops,dev")];
    let cluster = Cluster::start(Sandbox::new(), &site);
    let write = |share| {
        let queues = [("root.queues", "default,b"), ("root.default.capacity", "50"), ("root.b.capacity", share)];
        write_queues(&cluster.sandbox, &queues);
    };
    write("60");
    cluster.refuses("admin refresh queues", "capacity-scheduler.xml");
    write("50");
    for part in ["queues", "max-priority", "admin-acls", "groups"] {
        assert!(cluster.says(&format!("admin refresh {part}")).starts_with("Refreshed"));
    }
    assert_eq!(cluster.json("queues")[1]["path"], "root.b");
    assert!(cluster.says("admin groups ann").contains("ops"));

    let mut command = cluster.sandbox.command(HEDDLE);
    command.args(["admin", "--conf", "conf", "refresh", "queues"]).env("HADOOP_USER_NAME", "ann");
    Process::spawn(&mut command).finish().assert_said("yarn.admin.acl");
}

#[test]
fn a_node_is_resized_labelled_and_given_attributes() {
    let mut cluster = Cluster::start(Sandbox::new(), &[("yarn.node-labels.enabled", "true")]);
    cluster.add_node("127.0.0.3");
    for words in ["resize 127.0.0.3 -m 6G", "labels add gpu,ssd", "labels set gpu 127.0.0.3", "labels remove ssd"] {
        cluster.says(&format!("admin {words}"));
    }
    cluster.says("admin attributes set 127.0.0.3 os=linux old");
    cluster.says("admin attributes remove 127.0.0.3 old");
    let nodes = cluster.json("nodes --label gpu");
    assert_includes(&nodes, &json!([{"size": {"memoryMiB": 6144, "vcores": 8}}]));
    assert_eq!(nodes[0]["attributes"], json!({"rm.yarn.io/os": "linux"}));
    assert_includes(&cluster.json("admin labels list"), &json!([{"name": "gpu", "shared": false}]));
    assert!(cluster.says("admin labels list").contains(nodes[0]["id"].as_str().unwrap()));

    cluster.says("admin labels clear 127.0.0.3");
    assert_eq!(cluster.json("nodes --label gpu"), json!([]));
    cluster.refuses("admin labels set gpu elsewhere", "unknown node");
    cluster.refuses("admin resize elsewhere --vcores 2", "heddle nodes");
}

#[test]
fn a_drain_waits_for_the_work_and_a_decommission_does_not() {
    let sandbox = Sandbox::new();
    let excluded = sandbox.path("excluded");
    fs::write(&excluded, "").unwrap();
    let mut cluster =
        Cluster::start(sandbox, &[("yarn.resourcemanager.nodes.exclude-path", excluded.to_str().unwrap())]);
    cluster.add_node("127.0.0.3");
    let mut run = cluster.run(&["sh", "-c", &cluster.sandbox.sleeper()]);
    cluster.sandbox.sleeper_started_by(&mut run);
    cluster.add_node("127.0.0.4");
    assert!(cluster.says("admin drain").contains("exclude-path"));

    fs::write(&excluded, "127.0.0.3").unwrap();
    let mut drain = cluster.begin("admin drain --timeout never --wait");
    drain.until("the drain to start", |drain| drain.stdout().contains("is DECOMMISSIONING").then_some(()));
    let app = cluster.app(1);
    cluster.says(&format!("kill {app}"));
    assert!(drain.finish().exited(0).ends_with("is DECOMMISSIONED.\n"));

    fs::write(&excluded, "127.0.0.3\n127.0.0.4").unwrap();
    let said = cluster.says("admin decommission");
    assert!(said.starts_with("127.0.0.4:") && said.ends_with("is DECOMMISSIONED.\n"), "{said}");
}
