//! What the daemons export and say of their health, as things happen to them.

use std::fs;
use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;

use crate::rig::{Rig, get, until};

/// Waits for a scrape that has all these lines.
async fn scrape_with(server: SocketAddr, lines: &[&str]) -> String {
    let has = |text: &str, wanted: &&str| text.lines().any(|line| line == *wanted);
    until(server, "/metrics", |reply| lines.iter().all(|line| has(&reply.body, line))).await.body
}

fn value(scrape: &str, series: &str) -> f64 {
    let found = scrape.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
    found.unwrap_or_else(|| panic!("{series} is not in:\n{scrape}")).parse().unwrap()
}

#[tokio::test]
async fn shares_waits_grants_and_preemptions_are_counted() {
    let rig = Rig::start(&[
        ("cs.root.queues", "a,b"),
        ("cs.root.a.capacity", "50"),
        ("cs.root.a.user-limit-factor", "4"),
        ("cs.root.b.capacity", "50"),
        ("cs.root.b.maximum-capacity", "50"),
        ("heddle.queue.root.a.bandwidth.maximum", "5000"),
        ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
        ("yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval", "100"),
        ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "100"),
        ("yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round", "1"),
        ("yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor", "1"),
    ])
    .await;
    let mut borrower = rig.master("a", "").await;
    borrower.ask(8).await;
    // A second in which the ask is seen to wait, since there is no node.
    let waiting = r#"heddle_rm_longest_wait_seconds{queue="root.a"}"#;
    until(rig.web(), "/metrics", |reply| value(&reply.body, waiting) > 1.0).await;
    scrape_with(rig.web(), &[r#"heddle_rm_waiting_apps{queue="root.a",cause="no_nodes"} 1"#]).await;

    let node = rig.add_node(&[]).await;
    let scrape = scrape_with(
        rig.web(),
        &[
            r#"heddle_rm_nodes{state="running"} 1"#,
            r#"heddle_rm_apps{state="running"} 1"#,
            r#"heddle_queue_memory_bytes{queue="root.a",partition="(none)",kind="guaranteed"} 4294967296"#,
            r#"heddle_queue_memory_bytes{queue="root.a",partition="(none)",kind="used"} 8589934592"#,
            r#"heddle_queue_granted_containers_total{queue="root"} 8"#,
            r#"heddle_queue_bandwidth_ops_per_second{queue="root.a",kind="maximum"} 5000"#,
            r#"heddle_rm_grant_latency_seconds_bucket{role="task",le="1"} 0"#,
            r#"heddle_rm_grant_latency_seconds_bucket{role="task",le="+Inf"} 8"#,
            r#"heddle_rm_longest_wait_seconds{queue="root.a"} 0"#,
        ],
    )
    .await;
    assert!(value(&scrape, r#"heddle_queue_grant_wait_seconds_total{queue="root.a"}"#) > 8.0);
    assert!(value(&scrape, r#"heddle_queue_ops_total{queue="root.a"}"#) >= 8.0);

    rig.master("b", "").await.ask(2).await;
    let preempted = [
        r#"heddle_queue_preempted_containers_total{queue="root.a"} 2"#,
        r#"heddle_queue_granted_containers_total{queue="root.b"} 2"#,
    ];
    scrape_with(rig.web(), &preempted).await;
    rig.kill(borrower.app).await;
    scrape_with(rig.web(), &[r#"heddle_rm_apps_ended_total{state="killed"} 1"#]).await;
    node.shutdown().await;
}

#[tokio::test]
async fn queues_that_users_make_add_no_series() {
    let site = [
        ("cs.root.queues", "users"),
        ("cs.root.users.capacity", "100"),
        ("cs.root.users.auto-queue-creation-v2.enabled", "true"),
    ];
    let (rig, mut sizes, mut made) = (Rig::start(&site).await, Vec::new(), 0);
    for total in [1, 25] {
        while made < total {
            rig.master(&format!("root.users.chosen{made}"), "").await.ask(1).await;
            made += 1;
        }
        let waiting = format!(r#"heddle_rm_waiting_apps{{queue="root.users",cause="no_nodes"}} {total}"#);
        let scrape =
            scrape_with(rig.web(), &[&waiting, &format!(r#"heddle_rm_queues{{kind="folded"}} {total}"#)]).await;
        assert!(!scrape.contains("chosen") && !scrape.contains("\"ann\""), "{scrape}");
        sizes.push(scrape.lines().count());
    }
    assert_eq!(sizes[0], sizes[1]);
}

#[tokio::test]
async fn a_node_counts_its_containers_and_is_ready_only_while_healthy_and_in_touch() {
    let rig = Rig::start(&[("cs.maximum-am-resource-percent", "1")]).await;
    let (script, fault) = (rig.root.path().join("health"), rig.root.path().join("fault"));
    fs::write(&fault, "").and_then(|()| fs::write(&script, format!("#!/bin/sh\ncat '{}'\n", fault.display()))).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let checks = [
        ("yarn.nodemanager.health-checker.script.path", script.to_str().unwrap()),
        ("yarn.nodemanager.health-checker.interval-ms", "100"),
    ];
    let node = rig.add_node(&checks).await;
    let web = node.web_address();
    for command in ["true", "exit 3", "sleep 600"] {
        rig.run(command).await;
    }
    let counted = [
        "heddle_nm_containers_launched_total 3",
        r#"heddle_nm_containers_ended_total{outcome="succeeded"} 1"#,
        r#"heddle_nm_containers_ended_total{outcome="failed"} 1"#,
        r#"heddle_nm_containers{state="running"} 1"#,
        r#"heddle_nm_memory_bytes{kind="allocated"} 1073741824"#,
        r#"heddle_nm_vcores{kind="total"} 8"#,
        "heddle_nm_in_touch 1",
    ];
    assert!(value(&scrape_with(web, &counted).await, "process_resident_memory_bytes") > 1e6);
    for (server, path) in [web, rig.web()].into_iter().flat_map(|server| [(server, "live"), (server, "ready")]) {
        get(server, &format!("/health/{path}")).await.assert_says(200, "ok");
    }

    fs::write(&fault, "ERROR the fan has stopped").unwrap();
    until(web, "/health/ready", |reply| reply.status == 503 && reply.body.contains("the fan has stopped")).await;
    scrape_with(web, &["heddle_nm_healthy 0"]).await;
    scrape_with(rig.web(), &[r#"heddle_rm_nodes{state="unhealthy"} 1"#]).await;
    fs::write(&fault, "").unwrap();
    until(web, "/health/ready", |reply| reply.status == 200).await;
    rig.rm.shut_down().await;
    until(web, "/health/ready", |reply| reply.status == 503 && reply.body.contains("not in touch")).await;
    get(web, "/health/live").await.assert_says(200, "ok");
    node.shutdown().await;
}
