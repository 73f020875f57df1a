//! ACLs, lifetimes, reasons and reloading.

use heddle_model::Time;
use heddle_wire::federation::{DESCRIBE_LOAD, LoadReply, LoadRequest};

use super::*;
use crate::services::app_changes::format_time;

#[tokio::test(start_paused = true)]
async fn acls_guard_queues_priorities_apps_and_the_admin_port() {
    let site = [
        ("yarn.acl.enable", "true"),
        ("yarn.cluster.max-application-priority", "10"),
        ("cs.root.queues", "a,b"),
        ("cs.root.acl_submit_applications", " "),
        ("cs.root.acl_administer_queue", " "),
        ("cs.root.a.capacity", "50"),
        ("cs.root.a.acl_submit_applications", " dev"),
        ("cs.root.a.acl_application_max_priority", "[user=ann max_priority=5 default_priority=3]"),
        ("cs.root.b.capacity", "50"),
    ];
    let rig = Rig::start(&site, &[]);
    assert!(rig.submit("bo", managed("a")).await.is_err());
    assert!(rig.submit("ann", proto::Submission { priority: Some(6.into()), ..managed("a") }).await.is_err());
    let acls = vec![proto::Acl { access: Some(proto::Access::View.into()), allowed: Some(" ops".to_owned()) }];
    let master_launch = Some(proto::LaunchContext { acls, ..Default::default() });
    let app = rig.submit("ann", proto::Submission { master_launch, ..managed("a") }).await.unwrap();

    let (seen, hidden) = (rig.report("bo", app).await, rig.report("cy", app).await);
    assert_eq!((seen.priority, seen.attempt), (Some(3.into()), Some(app.attempt(1).into())));
    assert_eq!((hidden.user(), hidden.diagnostics(), hidden.tracking_url()), ("ann", "N/A", "N/A"));
    let to_b = proto::MoveRequest { app: app.into(), queue: "b".to_owned() };
    assert!(rig.client::<proto::Empty>("ann", "moveApplicationAcrossQueues", to_b).await.is_err());
    assert!(rig.kill("bo", app).await.is_err());
    rig.kill(ADMIN, app).await.unwrap();

    assert!(rig.admin("ann", "refreshQueues", proto::Empty {}).await.is_err());
    let site = fs::read_to_string(rig.folder.path().join("yarn-site.xml")).unwrap();
    rig.write("yarn-site.xml", &site.replace(">boss<", "> dev<"));
    rig.admin(ADMIN, "refreshAdminAcls", proto::Empty {}).await.unwrap();
    rig.admin("ann", "refreshQueues", proto::Empty {}).await.unwrap();
    assert!(rig.admin(ADMIN, "refreshQueues", proto::Empty {}).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_bad_delay_tag_or_lifetime_fails_the_submission() {
    let rig = Rig::start(&[], &[]);
    let tagged = proto::Submission { tags: vec!["heddle.delay=soon".to_owned()], ..managed("default") };
    assert!(rig.submit("ann", tagged).await.unwrap_err().message.contains("is not a delay"));
    let timeouts = vec![proto::Timeout { kind: Some(proto::TimeoutKind::Lifetime.into()), seconds: Some(0) }];
    assert!(rig.submit("ann", proto::Submission { timeouts, ..managed("default") }).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_new_lifetime_stops_at_the_queues_longest() {
    let site =
        [("cs.root.queues", "a"), ("cs.root.a.capacity", "100"), ("cs.root.a.maximum-application-lifetime", "20")];
    let rig = Rig::start(&site, &[]);
    let app = rig.submit("ann", managed("a")).await.unwrap();
    let submitted = Time(rig.report("ann", app).await.submitted());
    let after = |seconds| format_time(submitted + Duration::from_secs(seconds));
    for (asked, given) in [(99, 20), (10, 10)] {
        let request = proto::ExpiriesRequest {
            app: app.into(),
            expiries: vec![proto::Expiry { kind: None, at: Some(after(asked)) }],
        };
        let reply: proto::ExpiriesReply = rig.client("ann", "updateApplicationTimeouts", request).await.unwrap();
        assert_eq!(reply.expiries[0].at(), after(given));
        assert_eq!(rig.report("ann", app).await.timeouts[0].report.as_ref().unwrap().expires(), after(given));
    }
    sleep(Duration::from_secs(11)).await;
    assert_eq!(rig.report("ann", app).await.state(), proto::AppState::Killed);
}

#[tokio::test(start_paused = true)]
async fn the_reason_names_the_full_disk_and_the_unknown_host() {
    let rig = Rig::start(&[], &[]);
    let app = rig.submit("ann", managed("default")).await.unwrap();
    assert!(rig.report("ann", app).await.diagnostics().contains("No NodeManager has registered"));
    let health = proto::NodeHealth { healthy: Some(false), report: Some("/data1 is full".to_owned()), checked: None };
    let status = Some(proto::NodeStatus { health: Some(health), ..Default::default() });
    rig.register(proto::RegisterNodeRequest { status, ..node("127.0.0.2") }).await;
    sleep(Duration::from_secs(1)).await;
    let reason = rig.report("ann", app).await.diagnostics.unwrap();
    assert!(reason.contains("1 unhealthy") && reason.contains("/data1 is full"), "{reason}");
    rig.kill("ann", app).await.unwrap();

    rig.register(node("127.0.0.3")).await;
    for (host, expected) in
        [("127.0.0.2", "is UNHEALTHY: /data1"), ("127.0.0.9", "No node has registered from the host")]
    {
        let ask = |(place, relax): (&str, bool)| proto::Ask {
            place: Some(place.to_owned()),
            size: Some(Resource::new(1024, 1).into()),
            relax_locality: Some(relax),
            ..Default::default()
        };
        let master_asks = [(host, true), ("/default-rack", false), ("*", false)].map(ask).into();
        let app = rig.submit("ann", proto::Submission { master_asks, ..managed("default") }).await.unwrap();
        let reason = rig.report("ann", app).await.diagnostics.unwrap();
        assert!(reason.contains(expected), "{reason}");
        rig.kill("ann", app).await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_fair_file_is_read_unless_it_is_bad_or_gone() {
    let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    let site = [("yarn.resourcemanager.scheduler.class", class)];
    let rig = Rig::start(&site, &[("fair-scheduler.xml", "<allocations/>")]);
    let soon_has_night = async || {
        sleep(Duration::from_secs(3)).await;
        rig.cluster.books.read().find_queue("root.night").is_some()
    };
    assert!(!soon_has_night().await);
    rig.write("fair-scheduler.xml", r#"<allocations><queue name="night"/></allocations>"#);
    assert!(soon_has_night().await);
    rig.write("fair-scheduler.xml", "<allocations>");
    assert!(soon_has_night().await);
    fs::remove_file(rig.folder.path().join("fair-scheduler.xml")).unwrap();
    assert!(soon_has_night().await);
}

#[tokio::test(start_paused = true)]
async fn a_router_that_asks_about_ids_gets_no_figures() {
    let rig = Rig::start(&[], &[]);
    let app = rig.submit("ann", managed("default")).await.unwrap();
    let ids = vec![app.to_string(), AppId::default().to_string()];
    let reply: LoadReply = rig.client("ann", DESCRIBE_LOAD, LoadRequest { wish: None, ids }).await.unwrap();
    assert_eq!(reply, LoadReply { known: vec![app.to_string()], ..Default::default() });
    let survey: LoadReply = rig.client("ann", DESCRIBE_LOAD, LoadRequest::default()).await.unwrap();
    assert_eq!((survey.size.apps, &*survey.meters[0].queue), (1, "root"));
}
