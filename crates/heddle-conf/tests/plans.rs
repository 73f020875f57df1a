//! The keys of plans and of bandwidth.

mod common;

use std::time::Duration;

use common::load;
use heddle_model::{Acl, Bandwidth, PlanPolicy};

const PLAN: &str =
    "rm.reservation-system.enable=true cs.root.queues=a cs.root.a.capacity=100 cs.root.a.reservable=true";
const TREE: &str =
    "cs.root.queues=p,c cs.root.p.capacity=50 cs.root.c.capacity=50 cs.root.p.queues=a cs.root.p.a.capacity=100";
const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.reservation";

#[test]
fn a_reservable_leaf_becomes_a_plan_whose_default_child_has_its_limits() {
    let keys = format!(
        "{PLAN} rm.reservation-system.planfollower.time-step=250 cs.root.a.user-limit-factor=3 \
         cs.root.a.average-capacity=20 cs.root.a.acl_list_reservations=ann cs.root.a.reservation-move-on-expiry=FALSE \
         cs.root.a.reservation-agent={PACKAGE}.planning.GreedyReservationAgent"
    );
    let loaded = load(&keys).unwrap();
    assert_eq!(loaded.warnings, []);
    let plan = &loaded.settings.policy.root.children[0];
    let wanted = PlanPolicy {
        step: Duration::from_millis(250),
        user_average: 0.2,
        list_acl: Acl::parse("ann"),
        moves_on_expiry: false,
        spreads: false,
        ..PlanPolicy::default()
    };
    assert_eq!(plan.plan.as_deref(), Some(&wanted));
    assert_eq!((&*plan.children[0].name, plan.children[0].user_limit_factor), ("a-default", Some(3.0)));

    let lenient = load(&format!("{keys} cs.root.a.reservation-policy={PACKAGE}.NoOverCommitPolicy")).unwrap();
    assert_eq!(lenient.settings.policy.root.children[0].plan.as_ref().unwrap().user_average, 1.0);
}

#[test]
fn a_maximum_can_be_set_for_each_queue_that_is_made_on_demand() {
    let keys = "cs.root.queues=a cs.root.a.capacity=100 cs.root.a.auto-create-child-queue.enabled=true \
                heddle.queue.root.a.*.bandwidth.maximum=7";
    let loaded = load(keys).unwrap();
    let leaf = &loaded.settings.policy.root.children[0].on_demand.as_ref().unwrap().leaf;
    assert_eq!((leaf.bandwidth, loaded.warnings), (Bandwidth { guaranteed: None, maximum: Some(7) }, vec![]));
}

#[test]
fn what_cannot_be_kept_is_refused_by_its_key() {
    let own = |keys: &str| format!("{TREE} {}", keys.replace("q.", "heddle.queue.root.").replace(".b.", ".bandwidth."));
    for (keys, key, words) in [
        (own("q.p.b.guaranteed=5 q.p.a.b.guaranteed=6"), "root.p.bandwidth.guaranteed", "less than the 6"),
        (own("q.p.b.maximum=5 q.p.a.b.guaranteed=6"), "root.p.bandwidth.maximum", "less than the 6"),
        (own("heddle.b.total=10 q.p.a.b.guaranteed=6 q.c.b.guaranteed=5"), "heddle.bandwidth.total", "11 ops"),
        (own("q.c.b.guaranteed=100001"), "root.c.bandwidth.guaranteed", "raise heddle.bandwidth.total"),
        (own("q.c.b.maximum=0"), "root.c.bandwidth.maximum", "from 1"),
        (format!("{PLAN} {TREE} cs.root.p.reservable=true"), "root.p.reservable", "only a leaf"),
        (format!("{PLAN} cs.root.a.reservation-policy=Mine"), "reservation-policy", "NoOverCommitPolicy"),
    ] {
        let problems = load(&keys).unwrap_err().problems;
        let said = problems[0].to_string();
        assert!(problems.len() == 1 && said.contains(key) && said.contains(words), "{keys}: {problems:?}");
    }
}
