//! `heddle reserve`, and `heddle run` in a reservation.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::commands::row;
use crate::sandbox::Sandbox;

const ENABLED: (&str, &str) = ("yarn.resourcemanager.reservation-system.enable", "true");
const HOUR: i64 = 3_600_000;

/// Each of the queues `etl` and `ml` has 6G, and those that are named take reservations.
fn cluster_with_plans(plans: &[&str]) -> Cluster {
    let sandbox = Sandbox::new();
    let keys: Vec<String> = plans.iter().map(|plan| format!("root.{plan}.reservable")).collect();
    let mut queues = vec![("root.queues", "etl,ml"), ("root.etl.capacity", "50"), ("root.ml.capacity", "50")];
    queues.extend(keys.iter().map(|key| (key.as_str(), "true")));
    write_queues(&sandbox, &queues);
    let mut cluster = Cluster::start(sandbox, &[ENABLED, ("heddle.queue.root.etl.bandwidth.guaranteed", "100")]);
    cluster.add_node("127.0.0.3");
    cluster
}

fn id(booking: &Value) -> &str {
    booking["id"].as_str().unwrap()
}

fn length(slice: &Value) -> i64 {
    slice["end"].as_i64().unwrap() - slice["start"].as_i64().unwrap()
}

#[test]
fn a_booking_is_run_in_changed_and_cancelled() {
    let cluster = cluster_with_plans(&["etl"]);
    let booked = cluster.json("reserve --name nightly 2 containers of 1G for 1h, with 5 ops, at most 3 AMs");
    let wanted = json!({"queue": "root.etl", "name": "nightly", "ops": 5, "maxAms": 3, "slices": [{"size": {"memoryMiB": 2048}}]});
    assert_includes(&booked, &wanted);
    let id = id(&booked);
    assert_eq!(cluster.says(&format!("run --reservation {id} echo inside")), "inside\n");
    assert_eq!(cluster.json("apps --all")[0]["queue"], format!("root.etl.{id}"));

    let changed = cluster.json(&format!("reserve change {id} 4 containers for 2h"));
    let wanted = json!({"state": "LIVE", "arrival": booked["arrival"], "name": "nightly", "ops": 5});
    assert_includes(&changed, &wanted);
    assert_eq!((length(&changed["slices"][0]), &changed["slices"][0]["size"]["memoryMiB"]), (2 * HOUR, &json!(4096)));
    cluster.refuses(&format!("reserve change {id} 7 containers"), "larger than the whole plan");
    assert_eq!(cluster.json("reserve list"), json!([changed]));
    assert!(cluster.says(&format!("reserve change {id} --name daily")).contains("4G and 4 cores from"));
    let table = cluster.says("reserve list");
    assert!(row(&table, id)[1] == "LIVE" && row(&table, id)[3] == "daily", "{table}");

    assert_eq!(cluster.says(&format!("reserve cancel {id}")), format!("Cancelled {id}.\n"));
    assert_eq!(cluster.says("reserve list"), "No reservations.\n");
    assert_includes(&cluster.json("apps --all -q etl"), &json!([{"name": "echo"}]));
    for words in ["cancel ID", "change ID for 1h"] {
        cluster.refuses(&format!("reserve {}", words.replace("ID", id)), "heddle reserve list");
    }
}

#[test]
fn a_refusal_says_what_is_in_the_way_and_when_it_would_fit() {
    let cluster = cluster_with_plans(&["etl"]);
    let first = cluster.json("reserve 5 containers of 1G from tomorrow 22:00 until 23:30");
    let outcome = cluster.ask("reserve 2 containers of 1G for 20m at 22:15 tomorrow");
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said(id(&first));
    outcome.assert_said(" 23:30 to ");

    let (_, advice) = outcome.stderr.split_once("would fit is ").unwrap();
    let (times, _) = advice.split_once(" (").unwrap();
    let receipt = cluster.says(&format!("reserve 2 containers of 1G for 20m {times}"));
    assert!(receipt.contains(" 23:30 to 23:50") && receipt.contains("heddle run --reservation"), "{receipt}");
    cluster.refuses(&format!("run --reservation {} true", id(&first)), "T16:30:00Z");
}

#[test]
fn a_plan_is_drawn_with_its_stages_and_repeats() {
    let cluster = cluster_with_plans(&["etl"]);
    let words = "reserve 1 container of 1G for 1h then 3 containers of 1G for 30m, without gaps, in 1h, every 6h";
    let booked = cluster.json(words);
    let steps = cluster.json("reserve plan --for 24h")[0]["booked"].take();
    let shape = |step: &Value| (length(step), step["size"]["memoryMiB"].as_i64().unwrap());
    assert_eq!(
        steps.as_array().unwrap().iter().map(shape).collect::<Vec<_>>(),
        [(HOUR, 1024), (HOUR / 2, 3072)].repeat(4)
    );
    assert_eq!(steps[0]["start"], booked["slices"][0]["start"]);

    let drawing = cluster.says("reserve plan --for 24h");
    assert!(drawing.starts_with("root.etl has 6G and 4 cores") && drawing.contains("the peak is 3G"), "{drawing}");
    let lane = *row(&drawing, "0001").last().unwrap();
    assert_eq!(lane.split('·').filter(|run| !run.is_empty()).count(), 4, "{drawing}");
}

#[test]
fn the_plan_is_found_or_must_be_named() {
    cluster_with_plans(&[]).refuses("reserve list", ENABLED.0);
    let cluster = cluster_with_plans(&["etl", "ml"]);
    cluster.refuses("reserve a container of 1G for 1h", "--queue: root.etl, root.ml");
    cluster.refuses("reserve list -q root", "these do: root.etl, root.ml");
    let booked = cluster.json("reserve -q ml a container of 1G for 1h");
    cluster.says(&format!("run --reservation {} true", id(&booked)));
    assert_includes(&cluster.json("reserve list"), &json!([{"id": booked["id"], "queue": "root.ml"}]));
    assert_eq!(cluster.json("reserve list -q etl"), json!([]));
}

#[test]
fn a_fair_files_plan_has_its_steady_share() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("conf")).unwrap();
    let queues = r#"<allocations><queue name="default"/><queue name="etl"><weight>3</weight><reservation/></queue></allocations>"#;
    fs::write(sandbox.path("conf/fair-scheduler.xml"), queues).unwrap();
    let fair = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    let mut cluster = Cluster::start(sandbox, &[ENABLED, ("yarn.resourcemanager.scheduler.class", fair)]);
    cluster.add_node("127.0.0.3");
    cluster.says("reserve 9 containers of 1G for 1h");
    let wanted = json!([{"queue": "root.etl", "size": {"memoryMiB": 9216}, "booked": [{"size": {"memoryMiB": 9216}}]}]);
    assert_includes(&cluster.json("reserve plan"), &wanted);
}

#[test]
fn bad_words_are_pointed_at_before_the_cluster_is_called() {
    let sandbox = Sandbox::new();
    sandbox.configure(&[]);
    let outcome = sandbox.heddle(&["reserve", "--conf", "conf", "20 containers of 4G for ever"]);
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said(
        "2h, 90m or 1h30m\nheddle:   20 containers of 4G for ever\nheddle:                           ^^^^\n",
    );
}
