//! Heddle with stock Spark, and with Hadoop's own daemons and command line.

use std::env;
use std::path::Path;

use rustix::process::Signal;

use crate::daemons::await_port;
use crate::explain::{AM_PERCENT, cluster_with_one_am, write_am_percent};
use crate::sandbox::{HEDDLE, Outcome, Process, Sandbox, is_running, sorted_lines};

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn pyspark_runs_in_client_mode() {
    // In this mode Spark can add its proxy filter to its pages while it attaches them, and then fails to start.
    assert_eq!(spark_submit(&["--conf", "spark.ui.enabled=false"]).exited(0), "and 1\none 2\nover 4\ntwo 2\nunder 2\n");
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn pyspark_runs_in_cluster_mode() {
    // The job prints to its container's log, and `spark-submit` fails unless the app succeeds.
    spark_submit(&["--deploy-mode", "cluster"]).exited(0);
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn heddles_nm_serves_a_stock_rm() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[
        ("yarn.scheduler.capacity.root.queues", "default"),
        ("yarn.scheduler.capacity.root.default.capacity", "100"),
    ]);
    let mut rm = hadoop(&sandbox, "server.resourcemanager.ResourceManager", &[]);
    await_port(&mut rm, &address);
    run_tasks(&sandbox, sandbox.spawn(&["nm", "--conf", "conf"]));
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn a_stock_nm_serves_heddles_rm() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[]);
    let mut rm = sandbox.spawn(&["rm", "--conf", "conf"]);
    await_port(&mut rm, &address);
    run_tasks(&sandbox, hadoop(&sandbox, "server.nodemanager.NodeManager", &[]));
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn the_yarn_command_lists_apps_nodes_and_queues() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[]);
    let mut rm = sandbox.spawn(&["rm", "--conf", "conf"]);
    await_port(&mut rm, &address);
    let _nm = sandbox.spawn(&["nm", "--conf", "conf"]);
    let mut run = sandbox.spawn(&["run", "--conf", "conf", "--name", "napping", "sh", "-c", &sandbox.sleeper()]);
    sandbox.sleeper_started_by(&mut run);

    for (class, args, wanted) in [
        ("ApplicationCLI", &["application", "-list"][..], &["napping", "HEDDLE", "RUNNING"][..]),
        ("NodeCLI", &["-list"], &["Total Nodes:1", "RUNNING"]),
        ("QueueCLI", &["-status", "default"], &["State : RUNNING", "Capacity : 100.00%", "Current Capacity : 12.50%"]),
    ] {
        let outcome = hadoop(&sandbox, &format!("client.cli.{class}"), args).finish();
        assert!(wanted.iter().all(|words| outcome.exited(0).contains(words)), "{}", outcome.stdout);
    }
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn spark_submit_is_told_how_to_get_past_an_am_limit() {
    let cluster = cluster_with_one_am();
    let (sandbox, spark) = (&cluster.sandbox, env::var("HEDDLE_SPARK_HOME").expect("HEDDLE_SPARK_HOME"));
    let mut command = sandbox.command(format!("{spark}/bin/spark-submit"));
    command.env("HADOOP_CONF_DIR", sandbox.path("conf")).env("SPARK_HOME", &spark).env("SPARK_LOCAL_IP", "127.0.0.1");
    // Spark adds 384 MB to the AM's heap.
    command.args(["--master", "yarn", "--num-executors", "1", "--conf", "spark.yarn.am.memory=1664m"]);
    command.args(["--conf", &format!("spark.yarn.jars=local:{spark}/jars/*"), "--conf", "spark.ui.enabled=false"]);
    let mut submit = Process::spawn(command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/job.py")));

    let report = submit.until("the first report that says ACCEPTED", |submit| {
        Some(submit.stderr().split_once("(state: ACCEPTED)")?.1.split_once("tracking URL")?.0.to_owned())
    });
    assert!(["3072", "1536", "2048"].iter().all(|number| report.contains(number)), "{report}");
    let after_key = report.split_once(AM_PERCENT).unwrap_or_else(|| panic!("{report}")).1;
    let mut words = after_key.split_whitespace().map(|word| word.trim_end_matches(['.', ',', ';']));
    let value = words.find(|word| word.parse::<f32>().is_ok()).unwrap_or_else(|| panic!("{report}"));
    assert_eq!(cluster.scheduler()["queues"]["queue"][0]["numPendingApplications"], 1);

    write_am_percent(sandbox, value);
    hadoop(sandbox, "client.cli.RMAdminCLI", &["-refreshQueues"]).finish().exited(0);
    submit.until("the app to start", |submit| submit.stderr().contains("(state: RUNNING)").then_some(()));
}

fn spark_submit(options: &[&str]) -> Outcome {
    let sandbox = Sandbox::new();
    let spark = env::var("HEDDLE_SPARK_HOME").expect("HEDDLE_SPARK_HOME");
    let job = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/job.py");
    let mut command = sandbox.command(HEDDLE);
    command.args(["up", "--", "spark-submit", "--master", "yarn"]).args(options).arg(job);
    command.env("PATH", format!("{spark}/bin:{}", env::var("PATH").unwrap())).env("SPARK_HOME", spark);
    // This keeps Spark's own servers off the network.
    command.env("SPARK_LOCAL_IP", "127.0.0.1");
    Process::spawn(&mut command).finish()
}

/// Runs a class under `org.apache.hadoop.yarn` with the sandbox's configuration.
pub(crate) fn hadoop(sandbox: &Sandbox, class: &str, args: &[&str]) -> Process {
    let jars = env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
    let logging = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../peers/log4j.properties");
    let mut java = sandbox.command("java");
    java.args(["--add-opens=java.base/java.lang=ALL-UNNAMED", "-XX:TieredStopAtLevel=1", "-Duser.language=en"]);
    java.arg(format!("-Djava.io.tmpdir={}", sandbox.path("tmp").display()));
    java.arg(format!("-Dlog4j.configuration=file:{}", logging.display()));
    Process::spawn(java.args(["-cp", &format!("conf:{jars}/*"), &format!("org.apache.hadoop.yarn.{class}")]).args(args))
}

/// Output, a failure and a kill each make their way between the two daemons.
fn run_tasks(sandbox: &Sandbox, mut nm: Process) {
    let indexes = sandbox.heddle(&["run", "--conf", "conf", "-n", "3", "sh", "-c", "echo $HEDDLE_TASK_INDEX"]);
    assert_eq!(sorted_lines(indexes.exited(0)), ["0", "1", "2"]);
    sandbox.heddle(&["run", "--conf", "conf", "sh", "-c", "exit 7"]).exited(7);
    let host = sandbox.heddle(&["run", "--conf", "conf", "printenv", "NM_HOST"]).exited(0).trim().to_owned();
    sandbox.heddle(&["run", "--conf", "conf", "-n", "2", "--require", &host, "true"]).exited(0);

    let mut run = sandbox.spawn(&["run", "--conf", "conf", "sh", "-c", &sandbox.sleeper()]);
    let task = sandbox.sleeper_started_by(&mut run);
    run.stop(Signal::INT).exited(130);
    nm.until("the killed app's task to end", |_| (!is_running(&task)).then_some(()));
}
