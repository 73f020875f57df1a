//! `heddle logs`.

use std::fs;

use serde_json::json;

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::{HEDDLE, Process, Sandbox};

/// Only an app's owner may see it.
fn cluster() -> Cluster {
    let sandbox = Sandbox::new();
    let nobody = ("root.acl_administer_queue", " ");
    write_queues(&sandbox, &[("root.queues", "default"), ("root.default.capacity", "100"), nobody]);
    let mut cluster = Cluster::start(sandbox, &[("yarn.acl.enable", "true"), ("yarn.admin.acl", "boss")]);
    cluster.add_node("127.0.0.3");
    cluster
}

#[test]
fn logs_are_followed_to_the_end_and_read_again_after_it() {
    let mut cluster = cluster();
    let gate = cluster.sandbox.path("gate");
    let script = format!(
        "echo early $HEDDLE_TASK_INDEX; until [ -e '{}' ]; do sleep 0.1; done; printf 'late %s' $HEDDLE_TASK_INDEX >&2",
        gate.display()
    );
    let run = cluster.run(&["-n", "2", "sh", "-c", &script]);
    let app = cluster.app(1);
    let mut follower = cluster.begin(&format!("logs {app} --follow"));
    follower.until("both tasks' lines", |follower| (follower.stdout().matches("early").count() == 2).then_some(()));
    let meanwhile = cluster.ask(&format!("logs {app}"));
    assert!(meanwhile.exited(0).contains("\nearly 1\n"), "{meanwhile:?}");
    meanwhile.assert_said("incomplete: 2 containers still running");

    fs::write(&gate, "").unwrap();
    run.finish().exited(0);
    for outcome in [follower.finish(), cluster.ask(&format!("logs {app}"))] {
        let mut lines: Vec<&str> = outcome.exited(0).lines().filter(|line| !line.is_empty()).collect();
        lines.sort_unstable();
        assert!(lines[..4].iter().all(|line| line.starts_with("==> container_")), "{outcome:?}");
        assert_eq!((&lines[4..], outcome.stderr.as_str()), (&["early 0", "early 1", "late 0", "late 1"][..], ""));
    }
    assert_includes(&cluster.json(&format!("logs {app} stdout --list")), &json!([{"bytes": 8}, {"file": "stdout"}]));
    cluster.refuses(&format!("logs {app} stdot"), "--list");
    cluster.refuses(&format!("logs {app} --am"), "no AM container");
}

#[test]
fn one_file_comes_byte_for_byte_or_from_its_last_lines() {
    let cluster = cluster();
    let written = cluster.run(&["sh", "-c", "seq 400000; printf '\\033[1mend'"]).finish().exited(0).to_owned();
    let app = cluster.json("apps --all")[0]["id"].take();
    let files = cluster.json(&format!("logs {} --list", app.as_str().unwrap()));
    let container = files[0]["container"].as_str().unwrap();
    assert!(written.len() > 2 << 20 && cluster.says(&format!("logs {container} stdout")) == written);
    assert_eq!(cluster.says(&format!("logs {container} stdout -n 2 -f")), "400000\n\x1b[1mend");
    cluster.ask(&format!("logs {container} stdout -n 399999")).assert_said("only at the last MiB");
}

#[test]
fn logs_that_cannot_be_had_are_accounted_for() {
    let mut cluster = cluster();
    cluster.says("run -n 260 -m 1G true");
    let app = cluster.app(1);
    cluster
        .ask(&format!("logs {app} stdout"))
        .assert_said("incomplete: 4 containers that the ResourceManager does not list");
    cluster.refuses("logs application_1_0001", "heddle apps --all");
    cluster.refuses("logs container_1_0001_01_000001", "does not know the node");

    let mut command = cluster.sandbox.command(HEDDLE);
    command.args(["logs", "--conf", "conf", &app]).env("HADOOP_USER_NAME", "nosy &=");
    let outcome = Process::spawn(&mut command).finish();
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said("nosy &=");

    fs::remove_dir_all(cluster.sandbox.path("127.0.0.3/state/logs").join(&app)).unwrap();
    cluster.refuses(&format!("logs {app}"), "256 containers could not be read");
}
