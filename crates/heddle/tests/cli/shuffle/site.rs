//! The folders and processes around the shuffle's jobs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use heddle_conf::write_properties;
use heddle_testing::free_port;

use crate::cluster::Cluster;
use crate::sandbox::{HEDDLE, Process, Sandbox};

pub(super) const QUICK_JVM: &str =
    "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData -Djava.net.preferIPv4Stack=true";

/// Runs the test again where Hadoop's servers, which listen on every address, can be reached from nowhere else.
pub(super) fn ran_on_loopback(test: &str) -> bool {
    if env::var_os("HEDDLE_LOOPBACK").is_some() {
        return false;
    }
    let mut again = Command::new("python3");
    again.args([peers("loopback.py"), env::current_exe().unwrap()]);
    let output = again.args(["--ignored", "--nocapture", "--exact", &format!("shuffle::{test}")]).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success() && said.contains(" 1 passed"), "{said}");
    print!("{said}");
    true
}

/// Writes the folder `name` for a node of 4 GiB or a client, with the RM's keys. Gives the node's port.
pub(super) fn configure(sandbox: &Sandbox, name: &str, more: &[(&str, &str)]) -> u16 {
    let (folder, port) = (sandbox.path(name), free_port());
    fs::create_dir(&folder).unwrap();
    fs::copy(peers("log4j.properties"), folder.join("log4j.properties")).unwrap();
    let own = [
        ("hadoop.tmp.dir", &shown(sandbox, name)[..]),
        ("yarn.nodemanager.address", &format!("127.0.0.1:{port}")),
        ("yarn.nodemanager.localizer.address", "127.0.0.1:0"),
        ("yarn.nodemanager.webapp.address", "127.0.0.1:0"),
        ("yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/a,${hadoop.tmp.dir}/b"),
        ("yarn.nodemanager.resource.memory-mb", "4096"),
        ("yarn.nodemanager.resource.cpu-vcores", "4"),
        ("yarn.nodemanager.vmem-check-enabled", "false"),
        ("heddle.nodemanager.aux-jvm.opts", QUICK_JVM),
    ];
    write_properties(&folder.join("own.xml"), own.iter().chain(more).copied()).unwrap();
    let includes = [shown(sandbox, "conf/yarn-site.xml"), shown(sandbox, &format!("{name}/own.xml"))]
        .map(|file| format!("<xi:include href=\"{file}\"/>"));
    let site =
        format!("<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">{}</configuration>", includes.concat());
    fs::write(folder.join("yarn-site.xml"), site).unwrap();

    let (class_path, options) =
        (format!("{},{}", shown(sandbox, "classes"), hadoop_jars()), format!("{QUICK_JVM} -Xmx1g"));
    let mapreduce = [
        ("mapreduce.framework.name", "yarn"),
        ("mapreduce.shuffle.port", "0"),
        ("mapreduce.application.classpath", &class_path),
        ("mapreduce.jobhistory.address", ""),
        ("mapreduce.client.completion.pollinterval", "100"),
        ("mapreduce.input.fileinputformat.split.minsize", "1000000000"),
        ("mapreduce.job.reduce.slowstart.completedmaps", "1"),
        ("yarn.app.mapreduce.am.staging-dir", &shown(sandbox, "staging")),
        ("yarn.app.mapreduce.am.resource.mb", "1024"),
        ("yarn.app.mapreduce.am.command-opts", &options),
        ("yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms", "100"),
    ];
    // A node holds the AM and one task. No task runs twice, which could hide a failed fetch.
    let of_tasks = [("memory.mb", "3072"), ("java.opts", &options), ("maxattempts", "1"), ("speculative", "false")];
    let of_tasks =
        ["map", "reduce"].map(|kind| of_tasks.map(|(key, value)| (format!("mapreduce.{kind}.{key}"), value)));
    let keys = mapreduce.map(|(key, value)| (key.to_owned(), value)).into_iter().chain(of_tasks.into_iter().flatten());
    write_properties(&folder.join("mapred-site.xml"), keys).unwrap();
    port
}

/// Maven has no `hadoop` command, so a script stands in for it.
pub(super) fn nm_with_hadoop(sandbox: &Sandbox) -> Process {
    let script = "mkdir -p bin && printf '#!/bin/sh\\ntest $1 = classpath && echo \"%s\"' \"$0\" >bin/hadoop && chmod +x bin/hadoop";
    Process::spawn(sandbox.command("sh").args(["-c", script, &hadoop_jars()])).finish().exited(0);
    let mut nm = sandbox.command(HEDDLE);
    nm.args(["nm", "--conf", "heddle"]).env("HADOOP_HOME", sandbox.path("")).env("SPARK_LOCAL_IP", "127.0.0.1");
    Process::spawn(&mut nm)
}

pub(super) fn await_node(cluster: &Cluster, node: &mut Process, count: usize) {
    node.until("the nodes to join", |_| {
        let metrics = cluster.get("metrics").1["clusterMetrics"].take();
        assert_eq!(metrics["unhealthyNodes"], 0);
        (metrics["activeNodes"] == count).then_some(())
    });
}

pub(super) fn sort(cluster: &Cluster, nodes: &mut [Process]) {
    let (sandbox, count) = (&cluster.sandbox, nodes.len());
    compile(sandbox, &["Sort"], &hadoop_jars());
    configure(sandbox, "client", &[]);
    await_node(cluster, &mut nodes[count - 1], count);
    let mut job = java(sandbox, "client");
    job.args(["Sort", &shown(sandbox, ""), &count.to_string()]);
    // A large sort outlasts the sandbox's patience, and MapReduce itself ends a task that hangs.
    let output = job.output().unwrap();
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && log.contains("Failed Shuffles=0\n"), "{log}");
}

pub(super) fn compile(sandbox: &Sandbox, classes: &[&str], class_path: &str) {
    let mut javac = sandbox.command("javac");
    javac.args(["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-cp", class_path, "-d", "classes"]);
    Process::spawn(javac.args(classes.iter().map(|class| peers(&format!("java/{class}.java"))))).finish().exited(0);
}

pub(super) fn java(sandbox: &Sandbox, conf: &str) -> Command {
    let mut java = sandbox.command("java");
    java.args(QUICK_JVM.split(' ')).args(["--add-opens=java.base/java.lang=ALL-UNNAMED", "-Duser.language=en"]);
    java.arg(format!("-Djava.io.tmpdir={}", shown(sandbox, "tmp"))).env("JAVA_HOME", java_home());
    java.args(["-cp", &format!("{}:{}:{}", shown(sandbox, conf), shown(sandbox, "classes"), hadoop_jars())]);
    java
}

/// Hadoop's NM passes this on to MapReduce's tasks, and does not work it out.
fn java_home() -> PathBuf {
    let java =
        env::split_paths(&env::var_os("PATH").unwrap()).find_map(|folder| folder.join("java").canonicalize().ok());
    java.expect("java on the PATH").ancestors().nth(2).unwrap().to_owned()
}

pub(super) fn hadoop_jars() -> String {
    env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS") + "/*"
}

pub(super) fn peers(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../peers").join(name)
}

pub(super) fn shown(sandbox: &Sandbox, name: &str) -> String {
    sandbox.path(name).display().to_string()
}
