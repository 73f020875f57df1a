//! `heddle up --demo`.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::cluster::assert_includes;
use crate::console::ask;
use crate::sandbox::Sandbox;

#[test]
fn the_demo_shows_what_it_points_out_and_leaves_nothing() {
    let sandbox = Sandbox::new();
    let mut up = sandbox.spawn(&["up", "--demo"]);
    let said = up.until("the end of the tour", |up| Some(up.stderr()).filter(|said| said.contains("that is the tour")));
    for sight in ["BORROWING: root.etl is guaranteed 12 GiB", "PREEMPTION", "A WAIT, EXPLAINED", "A RESERVATION"] {
        assert!(said.contains(sight), "{said}");
    }
    assert!(said.lines().all(|line| !line.contains("WARN") || line.contains("on purpose")), "{said}");
    let word_after = |mark| said.split_once(mark).unwrap().1.split(['/', '\n']).next().unwrap();
    let web = word_after("the console is at http://");

    let waiting = ask(web, &format!("apps/{}", word_after("#/apps/")));
    assert_includes(
        &waiting,
        &json!({"app": {"user": "carol", "isWaiting": true}, "waits": [{"cause": "user_limit"}]}),
    );
    let borrower = ask(web, "apps?user=alice&state=waiting")["apps"]["rows"][0]["id"].take();
    assert!(ask(web, &format!("apps/{}", borrower.as_str().unwrap()))["preempted"].as_i64().unwrap() >= 4);

    let plan = ask(web, "plan")["plan"].take();
    assert_includes(&plan, &json!({"size": 8192, "span": 900, "bookings": {"total": 3}}));
    let booking = &plan["bookings"]["rows"][0];
    assert_includes(booking, &json!({"user": "dana", "peak": 6144, "ops": 5, "period": 240_000}));
    assert_eq!(booking["slices"].as_array().unwrap().len(), 4, "{booking}");
    let inside = ask(web, &format!("apps?q={}", booking["id"].as_str().unwrap()));
    assert_includes(&inside["apps"]["rows"], &json!([{"name": "sales-report", "used": [6144, 3]}]));

    let racks = json!([{"name": "/rack-b", "total": 16384}, {"name": "/rack-a", "total": 24576}]);
    assert_includes(&ask(web, "nodes")["racks"]["rows"], &racks);
    let etl = ask(web, "bandwidth?q=etl")["queues"]["rows"][0].take();
    assert!(etl["guarantee"] == 8 && etl["rate"].as_f64().unwrap() > 0.0, "{etl}");
    let history = ask(web, "overview")["history"].take();
    assert!(history["queues"][0][1].as_array().unwrap().iter().any(|used| used.as_i64() > Some(12288)), "{history}");

    up.stop(Signal::TERM).exited(0);
    sandbox.assert_tidy();
    let folder = sandbox.path("tmp").display().to_string();
    for process in fs::read_dir("/proc").unwrap() {
        let command = fs::read_to_string(process.unwrap().path().join("cmdline")).unwrap_or_default();
        assert!(!command.contains(&folder), "{command}");
    }
}
