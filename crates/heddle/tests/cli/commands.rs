//! `heddle apps`, `queues`, `nodes`, `kill`, `top` and `completions`.

use std::io;

use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::{HEDDLE, Outcome, Process, Sandbox};

impl Cluster {
    /// Runs a command against it, five and a half hours ahead of UTC. The words are parted by spaces.
    pub(crate) fn ask(&self, words: &str) -> Outcome {
        self.begin(words).finish()
    }

    pub(crate) fn begin(&self, words: &str) -> Process {
        let mut command = self.sandbox.command(HEDDLE);
        Process::spawn(command.args(words.split(' ')).env("HADOOP_CONF_DIR", "conf").env("TZ", "IST-5:30"))
    }

    #[track_caller]
    pub(crate) fn says(&self, words: &str) -> String {
        self.ask(words).exited(0).to_owned()
    }

    #[track_caller]
    pub(crate) fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.says(&format!("{words} --json"))).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, words: &str, reason: &str) {
        let outcome = self.ask(words);
        outcome.exited(1);
        outcome.assert_said(reason);
    }
}

/// The words of the line that starts with `first`.
#[track_caller]
pub(crate) fn row<'a>(table: &'a str, first: &str) -> Vec<&'a str> {
    let found = table.lines().find(|line| line.split_whitespace().next() == Some(first));
    found.unwrap_or_else(|| panic!("no {first} in:\n{table}")).split_whitespace().collect()
}

/// Ann's AM has 1G in `default`, and two tasks of `heddle run` have 2G each in `batch.night`.
fn busy_cluster() -> (Cluster, Process, [String; 2]) {
    let sandbox = Sandbox::new();
    let queues = [
        ("root.queues", "default,batch"),
        ("root.default.capacity", "50"),
        ("root.batch.capacity", "50"),
        ("root.batch.maximum-capacity", "75"),
        ("root.batch.queues", "night"),
        ("root.batch.night.capacity", "100"),
        ("maximum-am-resource-percent", "1"),
    ];
    write_queues(&sandbox, &queues);
    let mut cluster = Cluster::start(sandbox, &[("yarn.cluster.max-application-priority", "5")]);
    cluster.add_node("127.0.0.3");
    let nap = cluster.submit("ann", 1024).to_string();
    let run = cluster.begin("run -q night -n 2 -m 2G -t etl sleep 600");
    cluster.until("the grants", |cluster| (cluster.json("queues")[0]["containers"] == 3).then_some(()));
    let tasks = cluster.app(2);
    (cluster, run, [nap, tasks])
}

#[test]
fn apps_are_listed_filtered_and_shown() {
    let (cluster, _run, [nap, tasks]) = busy_cluster();
    let table = cluster.says("apps");
    assert_eq!(row(&table, &nap)[1..5], ["ACCEPTED", "ann", "root.default", "1G"]);
    assert_eq!(row(&table, &tasks)[3..6], ["root.batch.night", "4G", "2"]);
    for filter in ["-q batch", "--tag ETL", "--type heddle", "--state running", "--limit 1"] {
        assert_includes(&cluster.json(&format!("apps {filter}")), &json!([{"id": tasks, "used": {"memoryMiB": 4096}}]));
    }
    assert_includes(&cluster.json("apps -u ann"), &json!([{"id": nap, "name": "nap\x1b[2J", "finished": null}]));
    cluster.ask("apps --limit 1").assert_said("1 of 2");

    let container = json!({"state": "RUNNING", "size": {"memoryMiB": 2048}, "exitStatus": null});
    let details = json!({"attempts": [{"state": "RUNNING"}], "containerList": [container, container]});
    assert_includes(&cluster.json(&format!("apps {tasks}")), &details);
    assert!(cluster.says(&format!("apps {tasks}")).contains("4G and 2 cores in 2 containers"));
    for words in ["apps", "apps --json", "top", &format!("apps {nap}")] {
        let text = cluster.says(words);
        assert!(text.contains("nap") && !text.contains('\x1b'), "{text}");
    }
    cluster.refuses("apps application_1_0001", "heddle apps --all");
    cluster.refuses("apps -q nowhere", "heddle queues");
}

#[test]
fn an_app_is_moved_prioritized_and_killed() {
    let (cluster, run, [nap, tasks]) = busy_cluster();
    assert_eq!(cluster.says(&format!("apps move {nap} night")), format!("Moved {nap} to root.batch.night.\n"));
    assert!(cluster.says(&format!("apps priority {nap} 9")).contains("priority 5, the most"));
    assert_includes(&cluster.json(&format!("apps {nap}")), &json!({"queue": "root.batch.night", "priority": 5}));

    let outcome = cluster.ask(&format!("kill {nap} application_1_0001 {tasks} --reason tidying"));
    assert_eq!(outcome.exited(1), format!("Killed {nap}.\nKilled {tasks}.\n"));
    outcome.assert_said("cannot kill application_1_0001");
    run.finish().assert_said("tidying");
    assert!(cluster.says(&format!("kill {nap}")).contains("already ended, as KILLED"));
    cluster.refuses(&format!("apps priority {nap} 1"), "has ended");
    assert!(cluster.says("apps").starts_with("No live applications"));
    assert_includes(&cluster.json("apps --all"), &json!([{"id": tasks, "state": "KILLED"}, {"id": nap}]));
}

#[test]
fn queues_nodes_and_top_add_up() {
    let (cluster, _run, [nap, tasks]) = busy_cluster();
    let table = cluster.says("queues");
    assert_eq!(row(&table, "night")[1..], ["4G", "███████░░░", "67%", "6G", "9G", "0", "2", "1", "0"]);
    assert_includes(&cluster.json("queues batch"), &json!([{"path": "root.batch"}, {"runningApps": 1}]));

    let node = json!({"state": "RUNNING", "containers": 3, "used": {"memoryMiB": 5120}, "size": {"vcores": 8}});
    let nodes = cluster.json("nodes 127.0.0.3 --state RUNNING");
    assert_includes(&nodes, &json!([node]));
    assert_eq!(row(&cluster.says("nodes /default-rack"), nodes[0]["id"].as_str().unwrap())[3], "5G/12G");
    assert_eq!(cluster.says("nodes --state lost"), "No nodes.\n");

    let top = cluster.says("top");
    assert!(top.contains("5G of 12G") && top.find(&tasks).unwrap() < top.find(&nap).unwrap(), "{top}");
    assert_eq!(cluster.says("top -n 3 -i 100ms").matches("1 running, 1 waiting").count(), 3);
    assert_includes(&cluster.json("top"), &json!({"nodes": {"RUNNING": 1}, "apps": [{"id": tasks}, {"id": nap}]}));
}

#[test]
fn a_closed_pipe_ends_a_command_quietly() {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    for words in ["queues", "apps --json", "top -n 1000000", "completions zsh"] {
        let (_, writer) = io::pipe().unwrap();
        let mut command = cluster.sandbox.command(HEDDLE);
        let output = command.args(words.split(' ')).env("HADOOP_CONF_DIR", "conf").stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{words}: {output:?}");
    }
}

#[test]
fn a_cluster_that_is_not_there_is_named() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[]);
    for (args, words) in [
        (&["nodes"][..], "--conf"),
        (&["top", "--conf", "conf"], &address),
        (&["admin", "refresh", "queues", "--conf", "conf"], "yarn.resourcemanager.admin.address"),
        (&["reserve", "--conf", "conf", "list"], "yarn.resourcemanager.address"),
    ] {
        let outcome = sandbox.heddle(args);
        assert_eq!(outcome.exited(1), "");
        outcome.assert_said(words);
    }
}

#[test]
fn bash_completes_a_subcommand() {
    let sandbox = Sandbox::new();
    let script = r#"source <("$0" completions bash); COMP_WORDS=(heddle reserve ca); COMP_CWORD=2
        _heddle heddle ca reserve; echo "${COMPREPLY[@]}""#;
    assert_eq!(Process::spawn(sandbox.command("bash").args(["-c", script, HEDDLE])).finish().exited(0), "cancel\n");
    assert!(!sandbox.heddle(&["completions", "bash"]).exited(0).contains("errand"));
}
