//! `heddle up`, with a command and without.

use std::os::unix::fs::symlink;
use std::{env, fs};

use rustix::process::Signal;

use crate::sandbox::{HEDDLE, Process, Sandbox, is_running};

#[test]
fn the_command_has_the_cluster_and_standard_output_to_itself() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.heddle(&["up", "--nodes", "2", "--", HEDDLE, "run", "-n", "2", "echo", "hello"]);
    assert_eq!(outcome.exited(0), "hello\nhello\n");
    assert!(outcome.stderr.starts_with("export HADOOP_CONF_DIR=/"), "{}", outcome.stderr);
    assert!(!outcome.stderr.contains("temporary"), "{}", outcome.stderr);
    sandbox.assert_tidy();
}

#[test]
fn it_exits_as_a_shell_would() {
    let sandbox = Sandbox::new();
    let quiet = sandbox.heddle(&["up", "--", "sh", "-c", "exit 7"]);
    quiet.exited(7);
    assert_eq!(quiet.stderr.lines().count(), 2, "{}", quiet.stderr);
    quiet.assert_said("the console is at http://127.0.0.1:");
    sandbox.heddle(&["up", "--", "sh", "-c", "kill -KILL $$"]).exited(137);
    sandbox.heddle(&["up", "--", "./absent"]).exited(127);
    sandbox.heddle(&["up", "--", "./tmp"]).exited(126);
    sandbox.assert_tidy();
}

#[test]
fn a_signal_goes_to_the_command() {
    for signal in [Signal::INT, Signal::TERM] {
        let sandbox = Sandbox::new();
        let mut up = sandbox.spawn(&["up", "--", "sh", "-c", &sandbox.sleeper()]);
        sandbox.sleeper_started_by(&mut up);
        up.stop(signal).exited(128 + signal.as_raw());
        sandbox.assert_tidy();
    }
}

#[test]
fn a_hang_up_under_nohup_is_ignored() {
    let sandbox = Sandbox::new();
    let mut up = Process::spawn(sandbox.command("nohup").args([HEDDLE, "up"]));
    let conf = exported_folder(&mut up);
    up.signal(Signal::HUP);
    sandbox.heddle(&["run", "--conf", &conf, "true"]).exited(0);
}

#[test]
fn without_a_command_it_serves_until_stopped() {
    let sandbox = Sandbox::new();
    let mut up = sandbox.spawn(&["up"]);
    let conf = exported_folder(&mut up);
    let mut run = Process::spawn(
        sandbox.command(HEDDLE).args(["run", "sh", "-c", &sandbox.sleeper()]).env("HADOOP_CONF_DIR", &conf),
    );
    let task = sandbox.sleeper_started_by(&mut run);
    up.stop(Signal::INT).exited(0);
    assert!(!is_running(&task));
    sandbox.assert_tidy();
}

#[test]
fn an_awkward_temporary_folder_and_umask_do_no_harm() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("a, b")).unwrap();
    let mut command = sandbox.command("sh");
    command.args(["-c", r#"umask 077 && exec "$0" up -- "$0" run echo hello"#, HEDDLE]);
    assert_eq!(Process::spawn(command.env("TMPDIR", sandbox.path("a, b"))).finish().exited(0), "hello\n");
}

#[test]
fn containers_get_a_java_home_from_the_path() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("jdk/bin")).unwrap();
    fs::write(sandbox.path("jdk/bin/java"), "").unwrap();
    symlink("jdk/bin/java", sandbox.path("java")).unwrap();
    let mut command = sandbox.command(HEDDLE);
    command.args(["up", HEDDLE, "run", "printenv", "JAVA_HOME", "PYSPARK_PYTHON"]).env_remove("JAVA_HOME");
    command.env("PATH", format!(".:{}", env::var("PATH").unwrap())).env("PYSPARK_PYTHON", "snake");
    let home = sandbox.path("jdk").canonicalize().unwrap();
    assert_eq!(Process::spawn(&mut command).finish().exited(0), format!("{}\nsnake\n", home.display()));
}

fn exported_folder(up: &mut Process) -> String {
    up.until("the export line", |up| {
        Some(up.stdout().strip_prefix("export HADOOP_CONF_DIR=")?.strip_suffix('\n')?.to_owned())
    })
}
