//! The queue tree that each set of keys gives, judged by Hadoop's own scheduler.

mod common;

use std::process::Command;
use std::time::Duration;

use common::{folder, load};
use heddle_conf::{ConfError, RmSettings, write_properties};
use heddle_model::{Acl, Amount, Calculator, Ordering, PriorityAcl, QueuePolicy, SchedulerPolicy};

const SHORTHANDS: &[(&str, &str)] = &[
    ("$V1", "$ONE cs.root.a.auto-create-child-queue.enabled=true"),
    ("$V2", "$ONE cs.root.a.capacity=1w cs.root.a.v2.enabled=true"),
    ("$TWO", "$ONE cs.root.queues=a,b"),
    ("$ONE", "cs.root.queues=a cs.root.a.capacity=100"),
    ("$ABSOLUTE", "$NESTED cs.root.p.capacity=[memory=4096,vcores=4] cs.root.p.a.capacity=[memory=2048,vcores=2]"),
    ("$NESTED", "cs.root.queues=p cs.root.p.capacity=100 cs.root.p.queues=a cs.root.p.a.capacity=100"),
    ("$DOMINANT", "cs.resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"),
    ("$MIXED", "cs.legacy-queue-mode.enabled=false"),
    (".v2.", ".auto-queue-creation-v2."),
];

fn expand(keys: &str) -> String {
    SHORTHANDS.iter().fold(keys.to_owned(), |keys, (short, long)| keys.replace(short, long))
}

fn cases() -> impl Iterator<Item = (String, &'static str)> {
    let lines = include_str!("queues.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| line.split_once(" => ").unwrap()).map(|(keys, wanted)| (expand(keys), wanted))
}

fn policy(keys: &str) -> SchedulerPolicy {
    load(&expand(keys)).unwrap().settings.policy
}

fn outcome(keys: &str) -> Result<String, ConfError> {
    let policy = load(keys)?.settings.policy;
    let Some((_, path)) = keys.split_once("test.create=root.a.") else { return Ok(describe(&policy.root, &policy)) };
    let (between, name) = path.rsplit_once('.').unwrap_or(("", path));
    let made = between
        .split_terminator('.')
        .try_fold(&policy.root.children[0], |parent, _| parent.on_demand.as_ref()?.parent.as_ref());
    let leaf = made.and_then(|parent| Some(parent.on_demand.clone()?.leaf));
    Ok(leaf.map_or("not made".to_owned(), |leaf| describe(&QueuePolicy { name: name.to_owned(), ..leaf }, &policy)))
}

fn describe(queue: &QueuePolicy, policy: &SchedulerPolicy) -> String {
    if !queue.children.is_empty() {
        return queue.children.iter().map(|child| describe(child, policy)).collect::<Vec<_>>().join("; ");
    }
    let amount = |amounts: &[Amount]| match amounts[..2] {
        [Amount::Absolute(memory), Amount::Absolute(vcores)] => format!("{memory}/{vcores}"),
        [Amount::Weight(weight), _] => format!("{weight:.1}w"),
        [Amount::Fraction(share), _] => format!("{share:.3}"),
        _ => panic!("{amounts:?}"),
    };
    let [share, gpu] = ["", "gpu"]
        .map(|label| queue.share_of(label))
        .map(|own| format!("{}..{}", amount(&own.guarantee), amount(&own.maximum)));
    let seconds = |time: Option<Duration>| time.map_or(-1, |time| time.as_secs() as i64);
    format!(
        "{} {share} gpu={gpu} stopped={} user={:.2}x{:.1} u={:.1} am={:.2} size={}/{} labels={} label={} life={}/{} \
         parallel={} priority={}/{} order={} preemptable={}",
        queue.name,
        queue.stopped,
        queue.minimum_user_share,
        queue.user_limit_factor.unwrap_or(-1.0),
        queue.user_weights.get("u").unwrap_or(&1.0),
        queue.share.am_share.unwrap(),
        queue.maximum_allocation.memory(),
        queue.maximum_allocation.vcores(),
        queue.labels.as_ref().map_or("*".to_owned(), |labels| labels.join(",")),
        queue.default_label,
        seconds(queue.default_lifetime),
        seconds(queue.maximum_lifetime),
        queue.parallel_apps.map_or(-1, |apps| apps as i64),
        queue.priority,
        queue.default_priority,
        if queue.ordering == Ordering::Standard { "fifo" } else { "fair" },
        policy.preemption.is_some() && queue.preemption.gives_to_others,
    )
}

#[track_caller]
fn assert_refused(keys: &str, wanted: &str) {
    let error = load(&expand(keys)).expect_err(keys);
    assert!(error.problems.len() == 1 && error.to_string().contains(wanted), "{keys}: {error}");
}

#[test]
fn no_keys_give_one_default_queue() {
    assert_eq!(policy(""), SchedulerPolicy::default());
    assert_eq!(policy("cs.root.default.maximum-capacity=-1"), SchedulerPolicy::default());
}

#[test]
fn each_tree_has_its_limits_or_one_error() {
    let fault = |(keys, wanted): (String, &str)| match (outcome(&keys), wanted.strip_prefix("refused: ")) {
        (Ok(leaves), None) if leaves.contains(wanted) => None,
        (Err(error), Some(wanted)) if error.problems.len() == 1 && error.to_string().contains(wanted) => None,
        (got, _) => {
            Some(format!("{keys}\n  wanted {wanted}\n  got {}\n", got.unwrap_or_else(|error| error.to_string())))
        }
    };
    let faults: String = cases().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

#[test]
fn what_hadoop_would_misread_is_refused() {
    assert_refused("cs.root.queues=a,a", "\"a\" is listed twice");
    assert_refused("cs.root.queues=a.b", "\"a.b\" cannot name a queue");
    assert_refused("$ONE cs.root.a.capacity=[memory=2GB,vcores=2]", "\"2GB\" is not an amount of memory");
    assert_refused("$ONE cs.root.a.capacity=[memory=2048", "is not a list such as");
    assert_refused("$MIXED $ONE cs.root.a.maximum-capacity=[memory=2w]", "a maximum cannot be a weight");
}

#[test]
fn a_list_may_mix_kinds_outside_legacy_mode() {
    let keys = "$MIXED $ONE yarn.resource-types=yarn.io/gpu cs.root.a.capacity=[memory=1Gi,vcores=50%,yarn.io/gpu=2w] \
                cs.root.a.maximum-capacity=[memory=80%,yarn.io/gpu=3]";
    let share = policy(keys).root.children[0].share;
    assert_eq!(share.guarantee[..3], [Amount::Absolute(1024), Amount::Fraction(0.5), Amount::Weight(2.0)]);
    assert_eq!(share.maximum[..3], [Amount::Fraction(0.8), Amount::Fraction(1.0), Amount::Absolute(3)]);
}

#[test]
fn resource_types_have_units_and_bounds() {
    let disk = "yarn.resource-types=disk yarn.resource-types.disk.units=Mi";
    let keys = format!(
        "{disk} yarn.resource-types.disk.minimum-allocation=10 yarn.resource-types.disk.maximum-allocation=4096 \
         yarn.resource-types.memory-mb.minimum-allocation=512 yarn.scheduler.minimum-allocation-mb=256 \
         cs.root.default.maximum-allocation=memory=1G,vcores=1,disk=2Gi"
    );
    let read = policy(&keys);
    let sizes =
        [read.minimum_allocation, read.increment, read.maximum_allocation, read.root.children[0].maximum_allocation];
    assert_eq!(format!("{sizes:?}"), "[[512, 1, 10], [512, 1, 10], [8192, 4, 4096], [1024, 1, 2048]]");

    assert_refused(&keys.replace("2Gi", "5Gi"), "raise yarn.resource-types.disk.maximum-allocation");
    assert_refused(&disk.replace("Mi", "MB"), "\"MB\" is not one of");
    assert_refused("yarn.resource-types=memory", "memory is always counted");
    assert_refused("yarn.resource-types=9lives", "cannot name a resource");
    assert_refused("yarn.resource-types=yarn.io/gpu yarn.resource-types.yarn.io/gpu.units=k", "must be \"\"");
    assert_refused("yarn.resource-types=a,b,c,d,e,f,g", "the limit of 6 types");
}

#[test]
fn app_limits_come_from_the_queue_then_the_scheduler() {
    let apps = |keys: &str| policy(keys).root.children[0].maximum_apps;
    assert_eq!((policy("cs.maximum-applications=0x10").maximum_apps, apps("cs.maximum-applications=0x10")), (16, None));
    assert_eq!(apps("cs.maximum-applications=50 cs.global-queue-max-application=70"), Some(50));
    assert_eq!(apps("cs.global-queue-max-application=70 cs.root.default.maximum-applications=90"), Some(90));
    let users = policy("cs.user.max-parallel-apps=4 cs.user.ann.b.max-parallel-apps=2");
    assert_eq!((users.default_user_parallel_apps, users.user_parallel_apps["ann.b"]), (Some(4), 2));
}

#[test]
fn acls_keep_their_spaces() {
    let folder = folder("");
    let properties = [
        ("yarn.cluster.max-application-priority", "5"),
        ("yarn.scheduler.capacity.root.acl_submit_applications", " "),
        ("yarn.scheduler.capacity.root.default.acl_submit_applications", " ops"),
        (
            "yarn.scheduler.capacity.root.default.acl_application_max_priority",
            "[user=ann group=ops max_priority=9 default_priority=2] [user=* max_priority=1]",
        ),
    ];
    write_properties(&folder.path().join("capacity-scheduler.xml"), properties).unwrap();
    let root = RmSettings::load(folder.path()).unwrap().settings.policy.root;
    let leaf = &root.children[0];
    assert_eq!([&root.submit_acl, &root.admin_acl, &leaf.admin_acl], [&Acl::NOBODY, &Acl::EVERYONE, &Acl::NOBODY]);
    assert!(leaf.submit_acl.allows("bo", &["ops".to_owned()]) && !leaf.submit_acl.allows("ops", &[]));
    assert_eq!(leaf.priority_acls[0], PriorityAcl { acl: Acl::parse("ann ops"), maximum: 5, default: Some(2) });
    assert!(leaf.priority_acls[1].acl.allows("anyone", &[]));
}

#[test]
fn orderings_and_delays_are_inherited() {
    let read = policy(
        "$NESTED cs.root.ordering-policy=priority-utilization heddle.queue.root.p.delay=1s/never heddle.placement=Pack",
    );
    let (parent, leaf) = (&read.root.children[0], &read.root.children[0].children[0]);
    assert_eq!((parent.ordering, leaf.ordering), (Ordering::PriorityUtilization, Ordering::Standard));
    assert_eq!((read.root.delay, leaf.delay, read.pack), (None, "1s/never".parse().ok(), true));
    assert_refused("heddle.queue.root.delay=5s/1s", "make the second time the longer");
}

#[test]
fn preemption_needs_its_switch() {
    let keys = "pre.max_wait_before_kill=0 pre.natural_termination_factor=1 pre.intra-queue-preemption.enabled=true \
                pre.intra-queue-preemption.preemption-order-policy=PRIORITY_FIRST"
        .replace("pre.", "rm.monitor.capacity.preemption.");
    assert_eq!(policy(&keys).preemption, None);
    let on = policy(&format!("{keys} rm.scheduler.monitor.enable=true")).preemption.unwrap();
    assert_eq!(
        (on.interval, on.kill_wait, on.damping, on.dead_zone),
        (Duration::from_secs(3), Duration::ZERO, 1.0, 0.1)
    );
    assert!(on.within_queues.unwrap().priority_first);
    assert_eq!(policy("rm.scheduler.monitor.enable=true rm.scheduler.monitor.policies=Other").preemption, None);
}

#[test]
fn a_key_without_effect_is_told_why() {
    for (keys, wanted) in [
        ("$NESTED cs.root.p.user-limit-factor=2", "has no effect on a parent queue"),
        ("$ONE cs.root.a.acl_submit_jobs=*", "did you mean yarn.scheduler.capacity.root.a.acl_submit_applications?"),
        ("cs.root.defualt.state=STOPPED", "there is no queue root.defualt; did you mean root.default?"),
        ("$ONE cs.root.b.c.capacity=5", "there is no queue root.b; add b to the queues of root"),
        ("cs.default.user-limit-factor=2", "did you mean yarn.scheduler.capacity.root.default.user-limit-factor?"),
        ("cs.Root.queues=a", "did you mean yarn.scheduler.capacity.root.queues?"),
        ("$ONE cs.root.a.accessible-node-label.gpu.capacity=100", "root.a.accessible-node-labels.gpu.capacity?"),
        ("$ONE cs.root.a.user-settings.u.wieght=1", "root.a.user-settings.u.weight?"),
        ("$V2 cs.root.a.v2.template.capacty=2w", "root.a.auto-queue-creation-v2.template.capacity?"),
        ("$V2 cs.root.a.ann.capacity=2w", "has only its template's settings"),
        (
            "$ONE cs.root.a.leaf-queue-template.capacity=5",
            "unless yarn.scheduler.capacity.root.a.auto-create-child-queue.enabled",
        ),
        ("$ONE cs.root.a.colour=red", "is not a setting of a queue"),
        ("$ONE cs.root.a.reservable=true", "has no effect unless"),
        ("$ONE cs.root.a.capacity=[memory=1024,gpu=1]", "\"gpu\" is ignored, because it is not a resource"),
        ("cs.maximum-am-resource-percent=20", "for 20%, write 0.2"),
        ("heddle.queue.root.default.dealy=1s/2s", "did you mean heddle.queue.root.default.delay?"),
        ("heddle.queue.default.delay=1s/2s", "did you mean heddle.queue.root.default.delay?"),
    ] {
        let warnings = load(&expand(keys)).unwrap().warnings;
        assert!(warnings.len() == 1 && warnings[0].message.contains(wanted), "{keys}: {warnings:?}");
    }
    let quiet = "$V2 cs.root.capacity=100 cs.root.*.v2.template.capacity=2w cs.root.a.v2.template.capacity=3w \
                 cs.root.a.reservation-window=5 cs.per-node-heartbeat.maximum-offswitch-assignments=1";
    assert_eq!(load(&expand(quiet)).unwrap().warnings, []);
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
    let cases: Vec<String> = cases().map(|(keys, _)| keys).collect();
    let folders: Vec<_> = cases.iter().map(|keys| folder(keys)).collect();
    let jars = std::env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
    let output = Command::new("java")
        .args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{jars}/*"), "tests/java/Queues.java"])
        .args(folders.iter().map(|folder| folder.path()))
        .output()
        .unwrap();
    let (trees, log) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert_eq!(trees.lines().count(), cases.len(), "{log}");
    let difference = |(keys, theirs): (&String, &str)| {
        let ours = outcome(keys).unwrap_or("refused".to_owned());
        (ours != theirs).then(|| format!("{keys}\n  Heddle: {ours}\n  Hadoop: {theirs}\n"))
    };
    let differences: String = cases.iter().zip(trees.lines()).filter_map(difference).collect();
    assert!(differences.is_empty(), "{differences}");
}
