//! Random workloads, replayed with every round of preemption and with the idle ones skipped.

use std::fs;

use clap::Parser;

use super::*;
use crate::Args;

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    args: Args,
}

const CAPACITY: &[(&str, &str)] = &[
    ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
    ("yarn.scheduler.capacity.root.queues", "a,b"),
    ("yarn.scheduler.capacity.root.a.capacity", "25"),
    ("yarn.scheduler.capacity.root.b.capacity", "75"),
    ("yarn.scheduler.capacity.root.a.user-limit-factor", "4"),
    ("yarn.scheduler.capacity.root.a.maximum-application-lifetime", "4000"),
    ("heddle.queue.root.b.bandwidth.maximum", "2"),
    ("yarn.scheduler.capacity.maximum-am-resource-percent", "0.5"),
];
const FAIR: &[(&str, &str)] = &[
    (
        "yarn.resourcemanager.scheduler.class",
        "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
    ),
    ("yarn.scheduler.fair.preemption", "true"),
];
const ALLOCATIONS: &str = "<allocations><defaultFairSharePreemptionTimeout>101</defaultFairSharePreemptionTimeout>\
    <queue name='b'><minResources>8192 mb, 4 vcores</minResources><minSharePreemptionTimeout>40\
    </minSharePreemptionTimeout></queue></allocations>";

fn random_rows(seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    let row = |_| {
        let (user, queue) = (random.u8(..3), ["a", "b"][random.usize(..2)]);
        let (submit, time) = (f64::from(random.u32(..60_000)) / 10.0, random.u32(1..900));
        format!("u{user},{queue},{submit},{time},{},{}\n", random.u8(1..20), random.u32(1..4) * 1024)
    };
    "user,queue,submit_s,duration_s,tasks,memory_mb\n".to_owned() + &(0..14).map(row).collect::<String>()
}

#[test]
fn skipping_idle_rounds_changes_nothing() {
    for keys in [CAPACITY, FAIR] {
        let folder = tempfile::tempdir().unwrap();
        let property =
            |(key, value): &(&str, &str)| format!("<property><name>{key}</name><value>{value}</value></property>");
        let site = format!("<configuration>{}</configuration>", keys.iter().map(property).collect::<String>());
        fs::write(folder.path().join("yarn-site.xml"), site).unwrap();
        fs::write(folder.path().join("fair-scheduler.xml"), ALLOCATIONS).unwrap();
        let file = folder.path().join("apps.csv");
        let args = Command::parse_from(["simulate", file.to_str().unwrap(), "--node-memory=16384"]).args;
        let mut preempted = 0;
        for seed in 0..5 {
            fs::write(&file, random_rows(seed)).unwrap();
            let workload = Workload::read(&file, &args.shapes).unwrap();
            let setup = Setup::read(folder.path(), &workload, &args.cluster, Some(2)).unwrap();
            let replay = || Replay::new(&workload, &setup, &args.queues);
            let (quick, full) =
                (replay().run(|_, _| ()), Replay { rounds: Rounds::default(), ..replay() }.run(|_, _| ()));
            assert!(quick == full, "seed {seed} with {}", keys[0].0);
            assert!(quick.failures().all(|(fate, ..)| fate == Fate::Killed), "seed {seed}");
            assert_eq!(quick.all().left_over(), (Resource::ZERO, 0), "seed {seed}");
            preempted += quick.all().preempted;
        }
        assert!(preempted > 10, "only {preempted} were preempted with {}", keys[0].0);
    }
}
