//! The queue tree that each set of keys gives, judged by Hadoop's own scheduler.

mod common;

use std::process::Command;

use common::{folder, load};
use heddle_model::{Calculator, QueuePolicy, SchedulerPolicy};

const ONE: &str = "cs.root.queues=a cs.root.a.capacity=100";
const NESTED: &str = "cs.root.queues=p cs.root.p.capacity=100 cs.root.p.queues=a cs.root.p.a.capacity=100";

/// Keys in two parts, and what the description of the leaves holds.
const ACCEPTED: &[(&str, &str, &str)] = &[
    (ONE, "", "a 1.000..1.000 stopped=false user=1.00x1.0 u=1.0 am=0.10 apps=10000/10000 size=8192/4"),
    (ONE, "cs.root.capacity=50 cs.root.a.maximum-capacity=-1", "a 1.000..1.000"),
    (ONE, "cs.root.a.maximum-capacity=40.5f", "a 1.000..0.405"),
    (
        ONE,
        "cs.root.queues=a,b cs.root.a.capacity=99.96",
        "b 0.000..1.000 stopped=false user=1.00x1.0 u=1.0 am=0.10 apps=0/0",
    ),
    (ONE, "cs.root.queues=a,b cs.root.a.capacity=29 cs.root.b.capacity=71", "apps=2900/2900"),
    (ONE, "cs.root.queues=a,b cs.root.a.capacity=53 cs.root.b.capacity=47", "apps=5299/5299"),
    (ONE, "cs.minimum-user-limit-percent=25 cs.user-limit-factor=2", "user=0.25x2.0 u=1.0 am=0.10 apps=10000/5000"),
    (
        ONE,
        "cs.root.a.minimum-user-limit-percent=10 cs.root.a.user-limit-factor=-1",
        "x-1.0 u=1.0 am=0.10 apps=10000/10000",
    ),
    (ONE, "cs.maximum-am-resource-percent=0.5 cs.root.a.maximum-am-resource-percent=.25", "am=0.25"),
    (ONE, "cs.maximum-applications=0x10", "apps=16/16"),
    (ONE, "cs.maximum-applications=50 cs.global-queue-max-application=70", "apps=50/50"),
    (ONE, "cs.global-queue-max-application=70 cs.root.a.maximum-applications=90", "apps=90/90"),
    (ONE, "cs.root.a.maximum-allocation=memory-mb=2G,vcores=3 cs.root.a.maximum-allocation-mb=1024", "size=2048/3"),
    (NESTED, "cs.root.maximum-allocation-vcores=2 cs.root.p.maximum-allocation-mb=2048", "size=2048/2"),
    (NESTED, "cs.root.p.maximum-allocation-mb=2048 cs.root.p.a.maximum-allocation-mb=4096", "size=4096/4"),
    (NESTED, "cs.root.p.state=stopped", "stopped=true"),
    (NESTED, "cs.root.p.user-limit-factor=3 cs.root.p.maximum-am-resource-percent=1", "x1.0 u=1.0 am=0.10"),
    (NESTED, "cs.root.user-settings.u.weight=4 cs.root.p.a.minimum-user-limit-percent=25", "u=4.0"),
    (NESTED, "cs.root.user-settings.u.weight=4 cs.root.p.a.user-settings.u.weight=0.5", "u=0.5"),
    (NESTED, "cs.root.p.a.capacity=0 cs.root.p.allow-zero-capacity-sum=true", "a 0.000"),
];

/// Keys in two parts, and what the only error says.
const REFUSED: &[(&str, &str, &str)] = &[
    (
        ONE,
        "cs.root.queues=a,b cs.root.b.capacity=0.06",
        "root.queues: these queues' capacities total 100.06 (a 100, b 0.06)",
    ),
    (ONE, "cs.root.a.capacity=0", "total 0 (a 0); make them total 100"),
    (ONE, "cs.root.a.capacity=101", "root.a.capacity: \"101\" is not a percentage"),
    (ONE, "cs.root.a.maximum-capacity=50%", "root.a.maximum-capacity: \"50%\" is not a percentage"),
    (ONE, "cs.root.a.state=DRAINING", "is not RUNNING or STOPPED"),
    (ONE, "cs.root.a.maximum-allocation-mb=9000", "9000 is above the cluster's maximum of 8192"),
    (NESTED, "cs.root.p.capacity=half", "root.p.capacity: \"half\" is not"),
    (
        NESTED,
        "cs.root.queues=p,b cs.root.p.capacity=0 cs.root.b.capacity=100",
        "set them to 0, or give root.p a capacity",
    ),
    (NESTED, "cs.root.p.state=STOPPED cs.root.p.a.state=RUNNING", "root.p.a.state: a queue cannot be RUNNING"),
    (
        NESTED,
        "cs.root.p.user-settings.u.weight=2",
        "root.p.user-settings.u.weight: 2 is above 1, the most that root.p.a",
    ),
];

fn describe(queue: &QueuePolicy) -> String {
    if !queue.children.is_empty() {
        return queue.children.iter().map(describe).collect::<Vec<_>>().join("; ");
    }
    format!(
        "{} {:.3}..{:.3} stopped={} user={:.2}x{:.1} u={:.1} am={:.2} apps={}/{} size={}/{}",
        queue.name,
        queue.capacity,
        queue.maximum_capacity,
        queue.stopped,
        queue.minimum_user_share,
        queue.user_limit_factor.unwrap_or(-1.0),
        queue.user_weights.get("u").unwrap_or(&1.0),
        queue.maximum_am_share,
        queue.maximum_apps,
        queue.maximum_apps_per_user,
        queue.maximum_allocation.memory(),
        queue.maximum_allocation.vcores(),
    )
}

#[track_caller]
fn assert_refused(keys: &str, wanted: &str) {
    let error = load(keys).expect_err(keys);
    assert!(error.problems.len() == 1 && error.to_string().contains(wanted), "{error}");
}

#[test]
fn no_keys_give_one_default_queue() {
    assert_eq!(load("").unwrap().settings.policy, SchedulerPolicy::default());
}

#[test]
fn a_maximum_above_the_parents_is_the_parents() {
    assert_eq!(load("cs.root.default.maximum-capacity=150").unwrap().settings.policy, SchedulerPolicy::default());
}

#[test]
fn each_tree_has_its_limits() {
    for (base, more, wanted) in ACCEPTED {
        let leaves = describe(&load(&format!("{base} {more}")).unwrap().settings.policy.root);
        assert!(leaves.contains(wanted), "{more}: {leaves}");
    }
}

#[test]
fn each_mistake_gets_one_error() {
    for (base, more, wanted) in REFUSED {
        assert_refused(&format!("{base} {more}"), wanted);
    }
    assert_refused("cs.root.default.capacity=2w", "is a weight");
    assert_refused("cs.root.default.capacity=[memory=1024,vcores=1]", "is a list of resources");
    assert_refused("cs.root.queues=a,a", "\"a\" is listed twice");
    assert_refused("cs.root.queues=a.b", "\"a.b\" cannot name a queue");
}

#[test]
fn depth_and_count_are_limited() {
    let chain = |levels: usize| {
        let level = |path: String| format!("cs.root{path}.queues=q cs.root{path}.q.capacity=100 ");
        (0..levels).map(|depth| level(".q".repeat(depth))).collect::<String>()
    };
    assert!(load(&chain(32)).is_ok());
    assert_refused(&chain(33), "32 levels");
    let names: Vec<String> = (0..10_001).map(|index| format!("q{index}")).collect();
    assert_refused(&format!("cs.root.queues={}", names.join(",")), "10000 queues");
}

#[test]
fn the_calculator_and_locality_keys_are_read() {
    let keys = "cs.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator \
                cs.node-locality-delay=-1 cs.rack-locality-additional-delay=7 cs.rack-locality-full-reset=FALSE";
    let SchedulerPolicy { calculator, locality, .. } = load(keys).unwrap().settings.policy;
    assert_eq!(calculator, Calculator::Dominant);
    assert_eq!((locality.offers_before_rack, locality.more_offers_before_any), (0, Some(7)));
    assert!(!locality.rack_grant_resets);
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn hadoop_builds_the_same_trees() {
    let cases: Vec<String> = ACCEPTED.iter().chain(REFUSED).map(|(base, more, _)| format!("{base} {more}")).collect();
    let folders: Vec<_> = cases.iter().map(|keys| folder(keys)).collect();
    let jars = std::env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
    let output = Command::new("java")
        .args(["-cp", &format!("{jars}/*"), "tests/java/Queues.java"])
        .args(folders.iter().map(|folder| folder.path()))
        .output()
        .unwrap();
    let (trees, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(trees.lines().count(), cases.len(), "{log}");
    for (keys, theirs) in cases.iter().zip(trees.lines()) {
        let ours = load(keys).map_or("refused".to_owned(), |loaded| describe(&loaded.settings.policy.root));
        assert_eq!(ours, theirs, "{keys}\n{log}");
    }
}
