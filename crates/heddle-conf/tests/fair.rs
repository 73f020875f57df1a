//! Allocation files, and the fair scheduler's keys.

use std::fs;
use std::time::Duration;

use heddle_conf::{ConfError, Loaded, RmSettings, write_properties};
use heddle_model::Amount::{Absolute, OfCluster};
use heddle_model::{
    Acl, Delay, FairRule, FairTarget, Ordering, PlacementRules, QueuePolicy, Resource, SchedulerKind, SchedulerPolicy,
};
use tempfile::TempDir;

const FAIR: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";

/// `keys` are `key=value` words, where `fs.` stands for the usual prefix.
fn load_file(keys: &str, file: Option<&[u8]>) -> Result<Loaded<RmSettings>, ConfError> {
    let folder = TempDir::new().unwrap();
    let words = format!("yarn.resourcemanager.scheduler.class={FAIR} {}", keys.replace("fs.", "yarn.scheduler.fair."));
    let pairs = words.split_whitespace().map(|word| word.split_once('=').unwrap());
    write_properties(&folder.path().join("yarn-site.xml"), pairs.map(|(k, v)| (k.to_owned(), v.to_owned()))).unwrap();
    if let Some(file) = file {
        fs::write(folder.path().join("fair-scheduler.xml"), file).unwrap();
    }
    RmSettings::load(folder.path())
}

fn load(keys: &str, body: &str) -> Result<Loaded<RmSettings>, ConfError> {
    load_file(keys, Some(format!("<allocations>{body}</allocations>").as_bytes()))
}

fn policy(keys: &str, body: &str) -> SchedulerPolicy {
    load(keys, body).unwrap().settings.policy
}

fn warnings(body: &str) -> String {
    load("", body).unwrap().warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

fn queue<'a>(policy: &'a SchedulerPolicy, path: &str) -> &'a QueuePolicy {
    path.split('.').fold(&policy.root, |at, name| at.children.iter().find(|child| child.name == name).unwrap())
}

fn rules(policy: SchedulerPolicy) -> Vec<FairRule> {
    match policy.placement {
        PlacementRules::Fair { rules, .. } => rules,
        other => panic!("{other:?}"),
    }
}

#[test]
fn without_a_file_there_is_only_the_root() {
    let loaded = load_file("", None).unwrap();
    let policy = loaded.settings.policy;
    assert_eq!((policy.kind, policy.root.children.len(), policy.preemption), (SchedulerKind::Fair, 0, None));
    assert_eq!(policy.root.submit_acl, Acl::EVERYONE);
    assert!(policy.root.on_demand.unwrap().nests);
    assert!(loaded.warnings.iter().any(|warning| warning.message.contains("there is no file")));
    let error = load_file("fs.allocation.file=/nonexistent/pools.xml", None).unwrap_err();
    assert!(error.to_string().contains("allocation.file: there is no file /nonexistent/pools.xml"), "{error}");
}

#[test]
fn resources_are_read_in_every_form() {
    let maximum = |text: &str| {
        let body = format!("<pool name='a'><maxResources>{text}</maxResources></pool>");
        load("yarn.resource-types=gpu", &body).map(|it| it.settings.policy.root.children[0].share.maximum[..3].to_vec())
    };
    for text in ["2048 mb, 3 vcores", "3VCores,2048MB", "2048.9 mb 3 vcores", "\n 2048 mb ,\n 3 vcores\n"] {
        assert_eq!(maximum(text).unwrap(), [Absolute(2048), Absolute(3), Absolute(0)], "{text}");
    }
    assert_eq!(maximum("gpu = 1, memory-mb=2048").unwrap(), [Absolute(2048), OfCluster(1.0), Absolute(1)]);
    assert_eq!(maximum("12.5 %").unwrap(), [OfCluster(0.125); 3]);
    assert_eq!(maximum("25% cpu, 50% memory").unwrap(), [OfCluster(0.5), OfCluster(0.25), Absolute(0)]);
    assert_eq!(maximum("vcores=50.0%").unwrap(), [OfCluster(1.0), OfCluster(0.5), OfCluster(1.0)]);
    let bad = "|2048 mb|2 gb, 1 vcores|1,024 mb, 2 vcores|-1 mb, 1 vcores|1 mb, -1 vcores|50% memory|-5%|memory-mb=2Gi|\
               memory=1|vcores=1, gpu=5%|vcores=-1|vcores=1,2|é%";
    for text in bad.split('|') {
        assert!(maximum(text).unwrap_err().to_string().contains("fair-scheduler.xml:1: <maxResources>: "), "{text}");
    }
}

#[test]
fn defaults_reach_every_queue_and_preemption_is_inherited() {
    let policy = policy(
        "fs.sizebasedweight=true heddle.queue.root.p.delay=1s/2s",
        "<queue name='p'><fairSharePreemptionTimeout>7</fairSharePreemptionTimeout>
           <allowPreemptionFrom>false</allowPreemptionFrom><maxContainerAllocation>vcores=2</maxContainerAllocation>
           <queue name='a'><maxAMShare>-1.0f</maxAMShare><weight>2.5</weight><aclSubmitApps> ops</aclSubmitApps></queue>
         </queue>
         <queue name='b'><maxRunningApps>1</maxRunningApps><schedulingMode>FIFO</schedulingMode>
           <minResources>4096 mb, 1 vcores</minResources><maxResources>1024 mb, 2 vcores</maxResources></queue>
         <user name='ann'><maxRunningApps>3</maxRunningApps></user><userMaxAppsDefault>2</userMaxAppsDefault>
         <queueMaxAppsDefault>9</queueMaxAppsDefault><queueMaxAMShareDefault>0.25</queueMaxAMShareDefault>
         <fairSharePreemptionTimeout>60</fairSharePreemptionTimeout>
         <defaultFairSharePreemptionThreshold>3</defaultFairSharePreemptionThreshold>",
    );
    let (a, b) = (queue(&policy, "p.a"), queue(&policy, "b"));
    let seconds = |count| Some(Duration::from_secs(count));
    assert_eq!([policy.root.parallel_apps, a.parallel_apps, b.parallel_apps], [Some(9), Some(9), Some(1)]);
    assert_eq!((a.share.am_share, b.share.am_share), (None, Some(0.25)));
    assert_eq!((a.preemption.fair_share_timeout, b.preemption.fair_share_timeout), (seconds(7), seconds(60)));
    assert_eq!((a.preemption.gives_to_others, b.preemption.gives_to_others), (false, true));
    assert_eq!((a.preemption.minimum_share_timeout, a.preemption.fair_share_threshold), (None, 1.0));
    assert_eq!((a.maximum_allocation, b.maximum_allocation), (Resource::new(8192, 2), Resource::new(8192, 4)));
    assert_eq!((a.ordering, b.ordering), (Ordering::Fair { by_size: true }, Ordering::Standard));
    assert_eq!((a.weight, &a.submit_acl, &b.submit_acl), (2.5, &Acl::parse(" ops"), &Acl::NOBODY));
    assert_eq!((a.delay, b.delay), (Some(Delay { rack: seconds(1), any: seconds(2) }), None));
    assert_eq!(b.share.maximum[..2], [Absolute(4096), Absolute(2)]);
    assert_eq!((policy.user_parallel_apps["ann"], policy.default_user_parallel_apps), (3, Some(2)));
}

#[test]
fn the_child_maximum_is_for_children_made_on_demand() {
    let policy = policy("", "<queue name='p'><maxChildResources>10%</maxChildResources><queue name='a'/></queue>");
    let makes = queue(&policy, "p").on_demand.as_ref().unwrap();
    let deeper = makes.parent.as_ref().unwrap().on_demand.as_ref().unwrap();
    let maxima = [&makes.leaf, &deeper.leaf, queue(&policy, "p.a")].map(|queue| queue.share.maximum[0]);
    assert_eq!(maxima, [OfCluster(0.1), OfCluster(1.0), OfCluster(1.0)]);
}

#[test]
fn a_queue_whose_policy_cannot_nest_is_left_out() {
    let body = "<queue name='a'><schedulingPolicy>drf</schedulingPolicy></queue><queue name='b'/>
                <queue name='c' type='parent'><schedulingPolicy>fifo</schedulingPolicy></queue>";
    assert_eq!(policy("", body).root.children.iter().map(|child| &*child.name).collect::<Vec<_>>(), ["b"]);
    assert!(warnings(body).contains(":1: <queue>: root.a is left out"));
    assert!(warnings(body).contains(":2: <queue>: root.c is left out"));
}

#[test]
fn every_mistake_is_reported_with_its_line() {
    let mistakes = [
        ("<queue name='a.b'/>", "<queue>: the name \"a.b\" has a dot"),
        ("<queue name=' '/>", "<queue>: has no name"),
        ("<queue name='root'/>", "<queue>: no queue can stand beside root"),
        ("<queue name='c'><weight>heavy</weight></queue>", "<weight>: \"heavy\" is not a number"),
        ("<queue name='d' type='parent'><maxAMShare>0.1</maxAMShare></queue>", "<maxAMShare>: is for leaves"),
        ("<queue name='e'><aclSubmitApps/></queue>", "<aclSubmitApps>: is empty"),
        ("<queue name='f'><schedulingPolicy>lifo</schedulingPolicy></queue>", "<schedulingPolicy>: \"lifo\" is not"),
        ("<userMaxAppsDefault>1.5</userMaxAppsDefault>", "<userMaxAppsDefault>: \"1.5\" is not"),
        ("<defaultQueueSchedulingPolicy>fifo</defaultQueueSchedulingPolicy>", "<defaultQueueSchedulingPolicy>: fifo"),
        ("<queuePlacementPolicy/>", "<queuePlacementPolicy>: has no <rule>"),
    ];
    let problems = load("", &mistakes.map(|(line, _)| line).join("\n")).unwrap_err().problems;
    assert_eq!(problems.len(), mistakes.len(), "{problems:#?}");
    for ((problem, (_, expected)), line) in problems.iter().zip(mistakes).zip(1..) {
        assert!(problem.to_string().contains(&format!("fair-scheduler.xml:{line}: {expected}")), "{problem}");
    }
}

#[test]
fn what_hadoop_passes_over_gets_a_warning() {
    let said = warnings(
        "<queue name='a'><maxResource>1%</maxResource><minResources>5%</minResources><vendorLimit/></queue>
         <xi:include xmlns:xi='http://www.w3.org/2001/XInclude' href='more.xml'/><queue name='a'/>",
    );
    for expected in
        ["mean <maxResources>?", "<minResources>: is ignored", "is ignored\n", "no includes", "declared again"]
    {
        assert!(said.contains(expected), "{expected} in {said}");
    }
}

#[test]
fn placement_rules_must_end_in_one_that_decides() {
    let with = |rules: &str| load("", &format!("<queuePlacementPolicy>{rules}</queuePlacementPolicy>"));
    let nested = |create: bool| {
        format!("<rule name='nestedUserQueue'><rule name='default' queue='u' create='{create}'/></rule>")
    };
    let read = rules(with(&(nested(false) + "<rule name='reject'/>")).unwrap().settings.policy);
    let parent = FairRule { target: FairTarget::Queue("root.u".into()), create: false, parent: None };
    assert_eq!(read[0], FairRule { target: FairTarget::User, create: true, parent: Some(Box::new(parent)) });
    for (rules, expected) in [
        (&*(nested(true) + "<rule name='default'/>"), "can never be reached"),
        ("<rule name='specified'/>", "is the last rule"),
        ("<rule name='primarygroup'/>", "did you mean primaryGroup?"),
        ("<rule name='nestedUserQueue'/>", "needs a rule inside"),
        ("<rule name='nestedUserQueue'><rule name='user'/></rule>", "cannot choose the parent"),
        ("<rule name='default'><rule name='user'/></rule>", "only a rule for a user or a group"),
    ] {
        assert!(with(rules).unwrap_err().to_string().contains(expected), "{rules}");
    }
}

#[test]
fn two_keys_stand_in_for_placement_rules() {
    let with = |keys| rules(policy(keys, "")).into_iter().map(|rule| (rule.target, rule.create)).collect::<Vec<_>>();
    let default = || (FairTarget::Queue("root.default".into()), true);
    assert_eq!(with(""), [(FairTarget::Specified, true), (FairTarget::User, true)]);
    assert_eq!(with("fs.user-as-default-queue=false"), [(FairTarget::Specified, true), default()]);
    assert_eq!(
        with("fs.allow-undeclared-pools=false"),
        [(FairTarget::Specified, false), (FairTarget::User, false), default()]
    );
}

#[test]
fn locality_thresholds_become_times() {
    let delay = |keys| policy(keys, "").locality.fixed.unwrap();
    let ms = |rack, any| Delay { rack: Some(Duration::from_millis(rack)), any: Some(Duration::from_millis(any)) };
    assert_eq!(delay("fs.locality.threshold.node=0.5"), Delay::NONE);
    assert_eq!(delay("fs.locality.threshold.node=0.3 fs.locality.threshold.rack=7"), ms(300, 1300));
    assert_eq!(
        delay("fs.continuous-scheduling-enabled=true fs.locality-delay-node-ms=20 fs.locality-delay-rack-ms=40"),
        ms(20, 60)
    );
}

#[test]
fn a_file_saved_another_way_reads_the_same() {
    let clean = "<allocations>\n<queue name='é'>\n<weight>2</weight>\n</queue>\n</allocations>";
    let read = |bytes: &[u8]| load_file("", Some(bytes)).unwrap().settings.policy;
    let utf16: Vec<u8> = format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let untidy = format!("\u{feff}{}", clean.replace('\n', "\r\n").replace(">2<", "> <!-- was 1 -->2\t<"));
    assert_eq!(read(&utf16), read(clean.as_bytes()));
    assert_eq!(read(untidy.as_bytes()), read(clean.as_bytes()));
}

#[test]
fn too_many_or_too_deep_queues_are_refused() {
    let deep = "<queue name='a'>".repeat(20_000) + &"</queue>".repeat(20_000);
    let wide: String = (0..10_050).map(|number| format!("<queue name='q{number}'/>\n")).collect();
    for body in [deep, wide] {
        let problems = load("", &body).unwrap_err().problems;
        assert!(problems.len() == 1 && problems[0].message.contains("passes the limit"), "{problems:?}");
    }
}
