//! Stock Spark under a bandwidth maximum, and inside a reservation.

use std::env;
use std::path::Path;

use crate::cluster::{Cluster, write_queues};
use crate::sandbox::{Outcome, Process, Sandbox};

const COUNTS: &str = "and 1\none 2\nover 4\ntwo 2\nunder 2\n";

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn spark_finishes_under_a_tight_bandwidth_maximum() {
    // The submission alone takes more than has been saved up, so its AM waits, and every grant after it.
    let cluster = cluster(&[("heddle.queue.root.default.bandwidth.maximum", "5")]);
    let outcome = spark_submit(&cluster, "default");
    assert_eq!(outcome.exited(0), COUNTS);
    outcome.assert_said("its maximum of the RM's work, 5 ops a second");
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn spark_finishes_inside_a_reservation() {
    let cluster = cluster(&[("yarn.resourcemanager.reservation-system.enable", "true")]);
    let booked = cluster.sandbox.heddle(&["reserve", "--conf", "conf", "5 containers of 1G for 20m"]);
    let mut words = booked.exited(0).split(|c: char| !c.is_alphanumeric() && c != '_');
    let id = words.find(|word| word.starts_with("reservation_")).unwrap();
    let outcome = spark_submit(&cluster, id);
    assert_eq!(outcome.exited(0), COUNTS);
    outcome.assert_said(&format!("queue: root.plan.{id}"));
}

fn cluster(keys: &[(&str, &str)]) -> Cluster {
    let sandbox = Sandbox::new();
    let queues = [("root.queues", "default,plan"), ("root.default.capacity", "50"), ("root.plan.capacity", "50")];
    write_queues(&sandbox, &[&queues[..], &[("root.plan.reservable", "true")]].concat());
    let inherited = ("yarn.nodemanager.env-whitelist", "PATH,JAVA_HOME,PYSPARK_PYTHON,PYENV_VERSION,SPARK_LOCAL_IP");
    let mut cluster = Cluster::start(sandbox, &[keys, &[inherited]].concat());
    cluster.add_node("127.0.0.1");
    cluster
}

fn spark_submit(cluster: &Cluster, queue: &str) -> Outcome {
    let (sandbox, spark) = (&cluster.sandbox, env::var("HEDDLE_SPARK_HOME").expect("HEDDLE_SPARK_HOME"));
    let mut command = sandbox.command(format!("{spark}/bin/spark-submit"));
    command.env("HADOOP_CONF_DIR", sandbox.path("conf")).env("SPARK_HOME", &spark).env("SPARK_LOCAL_IP", "127.0.0.1");
    command.args(["--master", "yarn", "--num-executors", "1", "--queue", queue]);
    command.args(["--conf", &format!("spark.yarn.jars=local:{spark}/jars/*"), "--conf", "spark.ui.enabled=false"]);
    Process::spawn(command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/job.py"))).finish()
}
