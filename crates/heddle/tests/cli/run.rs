//! `heddle run` on its temporary cluster.

use std::fs;

use rustix::process::Signal;

use crate::sandbox::{Sandbox, is_running, sorted_lines};

#[test]
fn four_tasks_say_hello() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.heddle(&["run", "-n", "4", "--", "echo", "hello"]);
    assert_eq!(outcome.exited(0), "hello\n".repeat(4));
    outcome.assert_said("temporary local cluster");
    sandbox.assert_tidy();
}

#[test]
fn a_failed_task_is_named() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.heddle(&["run", "--", "false"]);
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said("task 0 ");
    outcome.assert_said("exit status 1");
    sandbox.assert_tidy();
}

#[test]
fn arguments_arrive_as_typed() {
    let words = ["", "two words", "\"$HOME\" `id` 'a'", "{{PWD}} <LOG_DIR>", "a\nb", "*", "--conf", "żółć"];
    let outcome = Sandbox::new().heddle(&[&["run", "--", "printf", "[%s]\n"], &words[..]].concat());
    assert_eq!(outcome.exited(0), words.map(|word| format!("[{word}]\n")).concat());
}

#[test]
fn tasks_get_their_index_environment_and_files() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("my data"), "shipped").unwrap();
    let script = r#"echo "$HEDDLE_TASK_INDEX/$HEDDLE_TASK_COUNT $GREETING $(cat 'my data')"; echo aside >&2"#;
    let outcome = sandbox.heddle(&["run", "-n", "2", "-e", "GREETING=a b", "-f", "my data", "sh", "-c", script]);
    assert_eq!(sorted_lines(outcome.exited(0)), ["0/2 a b shipped", "1/2 a b shipped"]);
    outcome.assert_said("aside\n");
}

#[test]
fn a_task_too_large_for_the_node_is_refused() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.heddle(&["run", "--memory", "100T", "true"]);
    outcome.exited(1);
    outcome.assert_said("maximum");
    sandbox.assert_tidy();
}

#[test]
fn a_signal_ends_the_tasks_and_leaves_nothing() {
    for signal in [Signal::INT, Signal::QUIT] {
        let sandbox = Sandbox::new();
        let mut run = sandbox.spawn(&["run", "sh", "-c", &sandbox.sleeper()]);
        let task = sandbox.sleeper_started_by(&mut run);
        let outcome = run.stop(signal);
        outcome.exited(128 + signal.as_raw());
        outcome.assert_said("stopped by signal");
        assert!(!is_running(&task));
        sandbox.assert_tidy();
    }
}
