//! What-ifs whose answers are known, and what the reports say of them.

use std::fs;

use crate::rig::{FAIR, Rig, SMALL, Text};

const HALVES: &str = "cs.root.queues=a,b cs.root.a.capacity=50 cs.root.b.capacity=50";
const BORROWS: &str = "cs.root.a.user-limit-factor=2";
const PREEMPTS: &str = "yarn.resourcemanager.scheduler.monitor.enable=true";
const HEADER: &str = "app,user,queue,submit_s,tasks,duration_s";

#[test]
fn preemption_trades_a_wait_for_work_that_is_done_again() {
    let rig = Rig::new(&format!("{HALVES} {BORROWS}"));
    let other = rig.configure("other", &format!("{HALVES} {BORROWS} {PREEMPTS}"));
    let rows = format!("{HEADER}\nbig,ann,a,0,9,600\nsmall,bo,b,60,1,30\n");
    let text = rig.text(rows, &format!("{SMALL} --against {other}"));
    // The AM and then its task each wait 3 s for a round, and 15 s from the warning to the kill.
    assert_eq!(text.cell("Waits", "root.b", "LONGEST"), "9m | 36s");
    assert_eq!(text.cell("Waits", "root.b", "REASON"), "no_room | no_room");
    assert_eq!(text.cell("Shares", "root.a", "PREEMPTED"), "0 | 2");
    // They had run for 78 s and 96 s, and run in full again once the small app ends, at 126 s.
    assert_eq!(text.cell("Shares", "root.a", "LOST"), "0s | 2m 54s");
    assert_eq!(text.cell("Apps", "root.a", "MEDIAN"), "10m | 12m 6s");
    assert_eq!(text.cell("Shares", "root.a", "GUARANTEE"), "50% | 50%");
}

#[test]
fn an_app_whose_am_is_preempted_starts_again() {
    let rig = Rig::new(&format!("{FAIR} yarn.scheduler.fair.preemption=true"));
    let queues = "<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault><queue name='a'/><queue name='b'>\
        <minResources>10240 mb, 10 vcores</minResources><minSharePreemptionTimeout>5</minSharePreemptionTimeout>\
        </queue></allocations>";
    fs::write(rig.path("conf/fair-scheduler.xml"), queues).unwrap();
    let text = rig.text(format!("{HEADER}\nlow,ann,a,0,9,1000\nhigh,bo,b,10,9,2000\n"), SMALL);
    assert_eq!(text.has("2 apps finished.").cell("Shares", "root.a", "PREEMPTED"), "10");
    assert_eq!(text.cell("Shares", "root.b", "PEAK"), "100%");
}

#[test]
fn apps_do_not_kill_each_others_ams_for_ever() {
    let rig = Rig::new(&format!("{FAIR} yarn.scheduler.fair.preemption=true"));
    let queues = "<allocations><defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>\
        <defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold></allocations>";
    fs::write(rig.path("conf/fair-scheduler.xml"), queues).unwrap();
    let rows = [
        "app,user,queue,submit_s,duration_s,tasks,memory_mb,vcores,stage,priority,am_memory_mb",
        "j16,u1,b,92,700,5,3000,0,1,0,4096",
        "j14,u2,root.p.x,18,1,0,8192,1,1,3,1024",
        "j14,u2,root.p.x,18,700,40,8192,1,1,0,4096",
        "j12,u0,a,444,700,5,1024,0,2,3,4096",
        "j3,u0,root.p.y,111,700,40,3000,0,3,3,1024",
        "j4,u1,b,148,0,1,1024,1,2,3,1024",
    ];
    rig.text(rows.join("\n"), "--nodes 1 --node-memory 16384 --node-vcores 12").has("5 apps finished.");
}

#[test]
fn the_am_limit_and_the_number_of_nodes_decide_how_many_apps_run() {
    let rig = Rig::new("");
    let other = rig.configure("other", "cs.maximum-am-resource-percent=0.5");
    let rows = format!("{HEADER}\n{}", ",ann,,0,1,60\n".repeat(4));
    let text = rig.text(&rows, &format!("{SMALL} --against {other}"));
    assert_eq!(text.cell("Waits", "root.default", "LONGEST"), "3m | 0s");
    assert_eq!(text.cell("Waits", "root.default", "REASON"), "queue_am_limit | -");
    assert_eq!(text.cell("Shares", "root.default", "MEAN"), "20% | 80%");
    assert_eq!(
        rig.text(&rows, &format!("{SMALL} --against-nodes 2")).cell("Waits", "All queues", "LONGEST"),
        "3m | 1m"
    );
}

#[test]
fn the_files_own_rules_place_the_apps() {
    let rig = Rig::new(&format!(
        "{HALVES} cs.queue-mappings=g:ops:b,u:ann:a hadoop.user.group.static.mapping.overrides=bo=ops"
    ));
    let text = rig.text(format!("{HEADER}\n,ann,,0,1,1\n,bo,,0,1,1\n,bo,,0,1,1\n"), SMALL);
    assert_eq!(["root.a", "root.b"].map(|queue| text.cell("Apps", queue, "FINISHED")), ["1", "2"]);
    text.has("The placement rules use groups");

    let text = Rig::new(FAIR).text(format!("{HEADER}\n,ann,,0,1,1\n"), SMALL);
    assert_eq!(text.cell("Apps", "root.ann", "FINISHED"), "1");
}

#[test]
fn a_queue_that_the_files_lack_has_a_stand_in_or_rejects_its_apps() {
    let rig = Rig::new(HALVES);
    let rows = format!("{HEADER}\n,ann,x,0,1,1\n,ann,y,1,1,1\n,ann,x,2,1,1\n,cy,,3,1,1\n");
    let text = rig.text(&rows, SMALL);
    text.has("4 apps finished.").has("x to root.a, y to root.b.").has("go by user (--queues): cy to root.a.");
    let text = rig.text(&rows, &format!("{SMALL} --reject-unknown-queues --queues b"));
    text.has("1 app finished, 3 rejected.").has("2 apps in x rejected, such as \"app 1\": unknown queue: x");
    assert_eq!(text.cell("Apps", "root.b", "FINISHED"), "1");
}

#[test]
fn apps_that_are_too_large_or_too_old_end_with_the_reason() {
    let rig = Rig::new("cs.root.default.maximum-application-lifetime=100");
    let rows = "app,submit_s,duration_s,memory_mb,am_memory_mb\nwide,0,1,9000,\nbossy,0,1,,9000\nslow,0,500,,\n";
    let report = rig.report(rows, SMALL);
    assert!(report.is_complete());
    Text(report.text())
        .has("0 apps finished, 2 rejected, 1 killed. The replay covers 1m 40s.")
        .has("\"wide\": a task needs 9000 memory-mb, and the cluster's maximum allocation is 8192")
        .has("\"bossy\": its AM needs 9000")
        .has("\"slow\": Application is killed by ResourceManager as it has exceeded the lifetime");
}

#[test]
fn a_workload_that_can_never_finish_ends_with_the_schedulers_reason() {
    for preemption in ["", PREEMPTS] {
        let rig = Rig::new(&format!("{HALVES} cs.root.a.maximum-capacity=50 {preemption}"));
        let rows = format!("{HEADER},memory_mb\nwide,ann,a,0,1,1,6144\nbehind,ann,a,5,1,1,\nfine,bo,b,9,1,1,\n");
        let report = rig.report(rows, SMALL);
        assert!(!report.is_complete());
        Text(report.text())
            .has("1 app finished, 2 could never finish. The replay covers 10s.")
            .has("\"wide\": An ask for 1 container of")
            .has("Setting yarn.scheduler.capacity.root.a.maximum-capacity to")
            .has("\"behind\": The app waits because the AM limit of queue root.a");
    }
}

#[test]
fn the_clock_stops_at_its_limit() {
    let report = Rig::new("").report("submit_s,duration_s,tasks\n0,300000000,1000\n", SMALL);
    assert!(!report.is_complete());
    Text(report.text()).has("the clock would pass its limit of 100 years");
}

#[test]
fn a_cluster_of_no_given_size_is_guessed_from_the_load() {
    // The AM and 27 tasks keep 7 nodes of 8 GiB busy.
    let text = Rig::new("yarn.nodemanager.resource.memory-mb=8192").text("submit_s,duration_s,tasks\n0,60,27\n", "");
    text.has("on 10 nodes of 8 GiB").has("The number of nodes is a guess").has("each node has 32 cores");
}

#[test]
fn only_mistakes_in_the_schedulers_settings_stop_it() {
    let rows = "submit_s,duration_s\n0,1\n";
    let text = Rig::new("yarn.resourcemanager.address=rm.invalid:port").text(rows, SMALL);
    text.has("1 app finished.").has("despite 1 error from `heddle check`: yarn.resourcemanager.address.");

    let rig = Rig::new(&HALVES.replacen("50", "40", 1));
    fs::write(rig.path("workload"), rows).unwrap();
    assert!(rig.simulate(SMALL).map(|_| ()).unwrap_err().to_string().contains("make them total 100"));
}

#[test]
fn users_text_stays_text_and_the_page_fetches_nothing() {
    let name = "<script>alert(1)</script>\u{1b}[2J\u{202e}";
    let rows = format!("{HEADER},<img src=x>\n{name},ann,{name},0,1,1,\n");
    let report = Rig::new("").report(rows, &format!("{SMALL} --reject-unknown-queues"));
    let (html, text) = (report.html(), report.text());
    assert!(html.contains("&lt;script&gt;alert(1)&lt;/script&gt;\\u{1b}[2J\\u{202e}") && html.contains("<svg"));
    for active in ["<script", "<img", "<link", "href=", "url(", "@import", "NaN"] {
        assert!(!html.contains(active), "{active}");
    }
    assert!(!(html + &text).contains(['\u{1b}', '\u{202e}']));
}

#[test]
fn a_maximum_on_bandwidth_slows_an_apps_grants() {
    let rig = Rig::new("");
    let other = rig.configure("other", "heddle.queue.root.default.bandwidth.maximum=10");
    let text = rig.text("submit_s,duration_s,tasks\n0,0.1,900\n", &format!("{SMALL} --against {other}"));
    // At 10 a second, the grants take 90 s, and the saved-up ops pay for the submission.
    let times = text.cell("Apps", "root.default", "MEDIAN");
    assert!(times.starts_with("10s | 1m 3") || times.starts_with("10s | 1m 2"), "{times}");
}
