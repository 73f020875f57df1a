//! Each format, read into apps whose times can be worked out by hand.

use crate::rig::{Rig, SMALL};

const OPEN: &str = "cs.maximum-am-resource-percent=1";

#[test]
fn csv_rows_of_one_app_run_stage_by_stage() {
    let rows = "app,submit_s,stage,tasks,duration_s\nsort,5,2,1,7\nsort,5,1,18,10\nsort,65,1,1,3\n";
    let text = Rig::new(OPEN).text(rows, SMALL);
    text.has("Read as CSV: 2 apps with 20 tasks, submitted over 1m.").has("Rows with no user");
    // Two waves of nine beside the AM, and then the second stage.
    assert_eq!(text.cell("Apps", "root.default", "95TH"), "27s");
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "3s");
}

#[test]
fn csv_steps_are_shared_by_a_task_for_each_gpu() {
    let gpus = "yarn.resource-types=yarn.io/gpu cs.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    let rows = "tenant,arrival_s,gpus,model,total_steps\ndefault,0,4,ResNet,800\n";
    let flags = format!("{SMALL} --node-gpus 2 --steps-per-second 10");
    let text = Rig::new(gpus).text(rows, &flags);
    text.has("1 app with 4 tasks").has("These columns are not read: \"model\".");
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "40s");

    let text = Rig::new("").text(rows, &flags);
    assert_eq!(text.has("GPUs hold no task back").cell("Apps", "root.default", "MEDIAN"), "20s");
}

#[test]
fn swim_bytes_become_maps_and_then_reduces() {
    let (block, gib) = (128_u64 << 20, 1_u64 << 30);
    let rows = format!("job0\t9\t9\t{}\t{gib}\t{gib}\t\t\njob1\t309\t300\t0\t0\t0\n", 3 * block);
    let text = Rig::new(OPEN).text(rows, SMALL);
    text.has("Read as SWIM: 2 apps with 6 tasks, submitted over 5m.").has("SWIM has no users or queues");
    // Maps of 5 + 16 s, and reduces of 5 + 128 s.
    assert_eq!(text.cell("Apps", "root.default", "95TH"), "2m 34s");
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "5s");
}

const SLS: &str = r#"{"num.nodes": 1, "num.racks": 1}
{
  "am.type": "mapreduce", "job.start.ms": 0, "job.end.ms": 95000, "job.queue.name": "default", "job.id": "j1",
  "job.tasks": [
    {"container.type": "reduce", "container.duration.ms": 5000, "container.priority": 10},
    {"count": 3, "container.start.ms": 100, "container.end.ms": 20100, "container.memory-mb": "4096",
     "container.host": "/default-rack/node1"}
  ]
}
{"job.start.ms": 60000, "job.count": 2, "job.user": "bo", "job.tasks": [{"duration.ms": 1500}]}
"#;

#[test]
fn sls_gives_the_cluster_and_its_reduces_follow_its_maps() {
    let text = Rig::new(OPEN).text(SLS, "");
    text.has("Read as SLS: 3 apps with 6 tasks").has("on 1 node of 10 GiB, 10 cores").has("followed: container.host.");
    // Two maps of 4 GiB fit at a time.
    assert_eq!(text.cell("Apps", "root.default", "95TH"), "45s");
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "1.5s");
}

/// It used an AM of 1 GiB and four tasks of 2 GiB for 1000 s, and lost some more to preemption.
const FINISHED: &str = r#"{"id": "application_1_0001", "user": "ann", "name": "load", "queue": "root.default",
  "state": "FINISHED", "priority": 0, "startedTime": 1700000000000, "launchTime": 1700000050000,
  "finishedTime": 1700001050000, "elapsedTime": 1050000, "memorySeconds": 9216500, "vcoreSeconds": 5001,
  "preemptedMemorySeconds": 500, "preemptedVcoreSeconds": 1, "unmanagedApplication": false,
  "resourceSecondsMap": {"entry": {"key": "memory-mb", "value": "9216500"}, "entry": {"key": "vcores", "value": "5001"}}}"#;
const NEVER_RAN: &str = r#"{"id": "application_1_0002", "user": "bo", "queue": "nowhere", "state": "FAILED",
  "startedTime": 1700000001000, "launchTime": 0, "finishedTime": 1700000001005, "memorySeconds": 0}"#;

fn reply(apps: &[&str]) -> String {
    format!(r#"{{"apps": {{"app": [{}]}}}}"#, apps.join(",\n"))
}

#[test]
fn a_history_keeps_each_apps_time_and_use_and_slows_on_a_smaller_cluster() {
    let rig = Rig::new("");
    let text = rig.text(reply(&[NEVER_RAN, FINISHED]), SMALL);
    text.has("history: 1 app with 16 tasks").has("Left out, for having no recorded use: 1 app.");
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "16m 40s");
    assert_eq!(text.cell("Shares", "root.default", "MEAN"), "90%");

    let text = rig.text(reply(&[FINISHED]), &SMALL.replace("10240", "5120"));
    assert_eq!(text.cell("Apps", "root.default", "MEDIAN"), "33m 20s");
}

#[test]
fn replies_that_overlap_count_an_app_once_as_the_last_has_it() {
    let running = FINISHED.replace("1700001050000", "0").replace("1050000,", "550000,");
    let rig = Rig::new("");
    let text = rig.text(reply(&[&running]), SMALL);
    assert_eq!(text.has("only as far as they had run: 1 app").cell("Apps", "root.default", "FINISHED"), "1");
    assert_eq!(rig.text(reply(&[&running]) + &reply(&[FINISHED]), SMALL).0, rig.text(reply(&[FINISHED]), SMALL).0);
}

#[test]
fn an_unmanaged_app_has_no_am_in_the_cluster() {
    let app = FINISHED.replace("false", "true").replace("9216500,", "10240500,");
    let text = Rig::new("").text(reply(&[&app]), SMALL);
    assert_eq!(text.has("20 tasks").cell("Apps", "root.default", "MEDIAN"), "16m 40s");
    assert_eq!(text.cell("Shares", "root.default", "MEAN"), "100%");
}

#[test]
fn bad_json_is_reported_with_its_line() {
    let rig = Rig::new("");
    let cases = [
        (
            reply(&[&FINISHED.replace("9216500,", "\"lots\",")]),
            ":3: \"application_1_0001\": memorySeconds: \"lots\" is not",
        ),
        (
            reply(&[NEVER_RAN, &FINISHED.replace("startedTime", "begun")]),
            ":3: \"application_1_0001\": startedTime is missing",
        ),
        (
            reply(&[&FINISHED.replace("1700000000000", "1700000000")]),
            ":1: \"application_1_0001\": startedTime: 1700000000 looks like seconds",
        ),
        (reply(&[NEVER_RAN]), ": has no app that used any memory"),
        (r#"{"apps": null}"#.to_owned(), ": has no app to replay"),
        (r#"{"RemoteException": {}}"#.to_owned(), ":1: this is neither a reply from /ws/v1/cluster/apps nor"),
        ("<apps/>".to_owned(), ": is XML or HTML"),
        (SLS.replace("5000,", "5000"), ":3: this is not valid JSON"),
        (SLS.replace("20100", "50"), ":6: a task needs a container.duration.ms above 0"),
        (SLS.replace("\"count\": 3", "\"count\": -3"), ":6: count: \"-3\" is not a whole number of 0 or more"),
        (SLS.replace("\"count\": 3", "\"count\": 1e16"), ":2: \"j1\": this passes the limit of 100,000,000 tasks"),
        (SLS.replace("\"job.count\": 2", "\"job.count\": 2000000"), ":10: job.count times the entries"),
        (SLS.replace("\"num.nodes\": 1", "\"num.nodes\": 100001"), ":1: num.nodes must be from 1 to 100,000"),
        ("[".repeat(100_000), ":1: this is not valid JSON"),
    ];
    for (file, start) in cases {
        let error = rig.error(file);
        assert!(error.starts_with(start), "{error}");
    }
}
