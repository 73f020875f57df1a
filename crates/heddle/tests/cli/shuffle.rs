//! Real MapReduce and Spark jobs through the shuffle services of Heddle's NM.

mod records;
mod site;

use std::{env, fs};

use heddle_testing::free_port;
use rustix::process::{Pid, Signal, kill_process};

use self::records::Records;
use self::site::*;
use crate::cluster::Cluster;
use crate::sandbox::{Process, Sandbox};

const MAPREDUCE_SHUFFLE: (&str, &str) = ("yarn.nodemanager.aux-services", "mapreduce_shuffle");

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn a_sort_crosses_between_heddles_nm_and_a_stock_one() {
    if ran_on_loopback("a_sort_crosses_between_heddles_nm_and_a_stock_one") {
        return;
    }
    let mib = env::var("HEDDLE_SORT_MIB").map_or(4, |mib| mib.parse().expect("HEDDLE_SORT_MIB is a number"));
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let sandbox = &cluster.sandbox;
    let ports = ["heddle", "stock"].map(|name| configure(sandbox, name, &[MAPREDUCE_SHUFFLE]));
    let mut nodes = [
        sandbox.spawn(&["nm", "--conf", "heddle"]),
        Process::spawn(java(sandbox, "stock").arg("org.apache.hadoop.yarn.server.nodemanager.NodeManager")),
    ];
    let records = Records::write(&sandbox.path("input"), mib << 20, (mib / 64).max(2));
    sort(&cluster, &mut nodes);

    let routes = records.check(&sandbox.path("output"));
    // A reducer has no way to a map's output but the shuffle of the node that ran the map.
    let every_route: Vec<String> = ports.iter().flat_map(|from| ports.map(|to| format!("{from} {to}"))).collect();
    assert!(routes.len() == 4 && every_route.iter().all(|route| routes.contains_key(route)), "{routes:?}");
    let [from_heddle, from_stock] = [1, 2].map(|at| routes[&every_route[at]]);
    println!("Sorted {mib} MiB. {from_heddle} records went from Heddle's NM to the stock one, and {from_stock} back");
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn hadoops_own_shuffle_serves_a_job_from_the_jvm() {
    if ran_on_loopback("hadoops_own_shuffle_serves_a_job_from_the_jvm") {
        return;
    }
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let sandbox = &cluster.sandbox;
    configure(sandbox, "heddle", &[MAPREDUCE_SHUFFLE, ("heddle.nodemanager.shuffle.native", "false")]);
    let mut nodes = [nm_with_hadoop(sandbox)];
    let records = Records::write(&sandbox.path("input"), 1 << 20, 1);
    sort(&cluster, &mut nodes);

    assert_eq!(records.check(&sandbox.path("output")).len(), 1);
    let log = nodes[0].stderr();
    assert!(log.contains("JVM: INFO - Added token for job_") && !log.contains("to fetch its map outputs"), "{log}");
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn spark_reads_what_its_lost_executors_wrote_even_after_the_jvm_is_killed() {
    spark_reads_after_a_kill(Victim::Jvm);
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn spark_reads_what_its_lost_executors_wrote_even_after_the_nm_is_killed() {
    spark_reads_after_a_kill(Victim::Nm);
}

enum Victim {
    Jvm,
    Nm,
}

fn spark_reads_after_a_kill(victim: Victim) {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    let (sandbox, spark) = (&cluster.sandbox, env::var("HEDDLE_SPARK_HOME").expect("HEDDLE_SPARK_HOME"));
    let (port, jars) = (free_port(), format!("{spark}/jars/*"));
    compile(sandbox, &["Recorder", "SparkShuffle"], &format!("{jars}:{}", hadoop_jars()));
    let keys = [
        ("yarn.nodemanager.aux-services", "spark_shuffle"),
        ("yarn.nodemanager.aux-services.spark_shuffle.class", "SparkShuffle"),
        ("yarn.nodemanager.aux-services.spark_shuffle.classpath", &format!("{}:{jars}", shown(sandbox, "classes"))),
        ("yarn.nodemanager.recovery.enabled", "true"),
        ("yarn.nodemanager.recovery.dir", &shown(sandbox, "recovery")),
        ("yarn.nodemanager.env-whitelist", "PATH,JAVA_HOME,SPARK_LOCAL_IP"),
        ("spark.shuffle.service.host", "127.0.0.1"),
        ("spark.shuffle.service.port", &port.to_string()),
    ];
    configure(sandbox, "heddle", &keys);
    let mut nm = nm_with_hadoop(sandbox);
    await_node(&cluster, &mut nm, 1);

    let mut command = sandbox.command(format!("{spark}/bin/spark-submit"));
    command.env("HADOOP_CONF_DIR", sandbox.path("conf")).env("SPARK_HOME", &spark).env("SPARK_LOCAL_IP", "127.0.0.1");
    command.args(["--master", "yarn", "--driver-java-options", QUICK_JVM]);
    for setting in [
        &format!("yarn.jars=local:{jars}"),
        &format!("yarn.am.extraJavaOptions={QUICK_JVM}"),
        &format!("executor.extraJavaOptions={QUICK_JVM}"),
        &format!("shuffle.service.port={port}"),
        "shuffle.service.enabled=true",
        // Otherwise an executor on the same host reads the files itself.
        "shuffle.readHostLocalDisk=false",
        "dynamicAllocation.enabled=true",
        "dynamicAllocation.shuffleTracking.enabled=false",
        "dynamicAllocation.maxExecutors=1",
        "dynamicAllocation.executorIdleTimeout=2s",
        "ui.enabled=false",
    ] {
        command.args(["--conf", &format!("spark.{setting}")]);
    }
    let mut submit = Process::spawn(command.arg(peers("spark_shuffle.py")));
    submit.until("the executors to go", |submit| submit.stdout().contains("no executors").then_some(()));

    let read =
        |name: &str| fs::read_to_string(sandbox.path("recovery/nm-aux-services/spark_shuffle").join(name)).unwrap();
    match victim {
        Victim::Jvm => kill_process(Pid::from_raw(read("pid").parse().unwrap()).unwrap(), Signal::KILL).unwrap(),
        Victim::Nm => {
            nm.stop(Signal::KILL);
            nm = nm_with_hadoop(sandbox);
        }
    }
    fs::write(sandbox.path("go"), "").unwrap();
    // The last number shows that no map ran twice.
    assert_eq!(submit.finish().exited(0), "no executors\n[(0, 1498500), (1, 1499500), (2, 1500500)] 3000\n");

    let calls = nm.until("the app's end", |_| Some(read("calls")).filter(|calls| calls.contains("stopApplication")));
    let [_, before, after] = calls.split("getMetaData\n").collect::<Vec<_>>()[..] else { panic!("{calls}") };
    for calls in [before, after] {
        assert!(calls.contains(" APPLICATION_MASTER\n") && calls.contains("initializeApplication "), "{calls}");
    }
    assert!(after.contains("blocksSent 4\n"), "{calls}");
}
