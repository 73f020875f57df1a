//! `heddle rm` and `heddle nm` as separate processes.

use std::fs;
use std::net::{TcpListener, TcpStream};

use rustix::process::Signal;

use crate::sandbox::{HEDDLE, Outcome, Process, Sandbox, is_running};

pub(crate) fn await_port(daemon: &mut Process, address: &str) {
    daemon.until("the port to open", |_| TcpStream::connect(address).ok());
}

#[track_caller]
fn assert_refused(outcome: &Outcome, key: &str) {
    outcome.exited(1);
    let complaints: Vec<&str> = outcome.stderr.lines().filter(|line| !line.contains(" INFO ")).collect();
    assert!(matches!(complaints[..], [only] if only.contains(key)), "{}", outcome.stderr);
}

#[test]
fn an_rm_and_an_nm_run_tasks_and_stop_cleanly() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[("yarn.scheduler.minimum-alocation-mb", "1")]);
    let mut nm = Process::spawn(sandbox.command(HEDDLE).arg("nm").env("YARN_CONF_DIR", "conf"));
    let mut rm = sandbox.spawn(&["rm", "--conf", "conf"]);
    await_port(&mut rm, &address);
    assert_eq!(sandbox.heddle(&["run", "--conf", "conf", "-n", "2", "echo", "hello"]).exited(0), "hello\nhello\n");

    let mut run = sandbox.spawn(&["run", "--conf", "conf", "sh", "-c", &sandbox.sleeper()]);
    let task = sandbox.sleeper_started_by(&mut run);
    run.stop(Signal::INT).exited(130);
    nm.until("the killed app's task to end", |_| (!is_running(&task)).then_some(()));

    assert_eq!(nm.stop(Signal::TERM).exited(0), "");
    let rm = rm.stop(Signal::INT);
    assert_eq!(rm.exited(0), "");
    rm.assert_said("did you mean yarn.scheduler.minimum-allocation-mb?");
    assert!(!rm.stderr.contains('\x1b'));
}

#[test]
fn an_nm_asks_for_no_huge_pages_and_leaves_its_containers_free_to() {
    let sandbox = Sandbox::new();
    let address = sandbox.configure(&[]);
    let (mut rm, nm) = (sandbox.spawn(&["rm", "--conf", "conf"]), sandbox.spawn(&["nm", "--conf", "conf"]));
    await_port(&mut rm, &address);
    let status = sandbox.heddle(&["run", "--conf", "conf", "cat", "/proc/self/status"]);
    let flag = |status: &str| status.lines().find(|line| line.starts_with("THP_enabled")).map(str::to_owned);
    assert_eq!(flag(status.exited(0)), flag(&fs::read_to_string("/proc/self/status").unwrap()));
    let maps = fs::read_to_string(format!("/proc/{}/smaps", nm.id())).unwrap();
    assert!(!maps.lines().any(|line| line.starts_with("VmFlags") && line.contains(" hg")));
}

#[test]
fn an_nm_that_has_no_rm_yet_can_be_stopped() {
    let sandbox = Sandbox::new();
    sandbox.configure(&[]);
    let mut nm = sandbox.spawn(&["nm", "--conf", "conf"]);
    nm.until("its folders", |_| sandbox.path("state").exists().then_some(()));
    nm.stop(Signal::TERM).exited(0);
}

#[test]
fn an_nm_that_the_rm_sends_away_has_an_exit_code_of_its_own() {
    let sandbox = Sandbox::new();
    sandbox.configure(&[("yarn.nodemanager.resource.memory-mb", "512")]);
    let _rm = sandbox.spawn(&["rm", "--conf", "conf"]);
    let outcome = sandbox.heddle(&["nm", "--conf", "conf"]);
    outcome.exited(3);
    outcome.assert_said("the RM told this node to shut down");
}

#[test]
fn a_busy_port_is_named_by_its_key() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    for (daemon, key) in [
        ("rm", "yarn.resourcemanager.admin.address"),
        ("rm", "yarn.resourcemanager.webapp.address"),
        ("nm", "yarn.nodemanager.address"),
        ("nm", "yarn.nodemanager.webapp.address"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.configure(&[(key, &taken.local_addr().unwrap().to_string())]);
        assert_refused(&sandbox.heddle(&[daemon, "--conf", "conf"]), key);
    }
}

#[test]
fn an_unwritable_folder_is_named_by_its_key() {
    for key in ["yarn.nodemanager.local-dirs", "yarn.nodemanager.log-dirs"] {
        let sandbox = Sandbox::new();
        // Not even root can make a folder under a file.
        fs::write(sandbox.path("file"), "").unwrap();
        sandbox.configure(&[(key, sandbox.path("file/folder").to_str().unwrap())]);
        assert_refused(&sandbox.heddle(&["nm", "--conf", "conf"]), key);
    }
}

#[test]
fn a_bad_value_is_named_by_its_key() {
    for (daemon, key) in [("rm", "yarn.scheduler.maximum-allocation-mb"), ("nm", "yarn.nodemanager.resource.memory-mb")]
    {
        let sandbox = Sandbox::new();
        sandbox.configure(&[(key, "8G")]);
        let outcome = sandbox.heddle(&[daemon, "--conf", "conf"]);
        assert_refused(&outcome, key);
        outcome.assert_said("conf/yarn-site.xml:");
    }
}

#[test]
fn a_missing_folder_or_a_bad_log_level_is_explained() {
    let sandbox = Sandbox::new();
    assert_refused(&sandbox.heddle(&["rm"]), "--conf");
    assert_refused(&sandbox.heddle(&["run", "--conf", "absent", "true"]), "absent: is not a folder");
    assert_refused(&Process::spawn(sandbox.command(HEDDLE).arg("up").env("HEDDLE_LOG", "loud")).finish(), "HEDDLE_LOG");
}
