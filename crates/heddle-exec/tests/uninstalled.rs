//! The program as it is built, before anyone has installed it.

use std::process::Command;

#[test]
fn it_runs_nothing_until_it_is_installed() {
    let output = Command::new(env!("CARGO_BIN_EXE_heddle-exec")).args(["run", "nobody", "/bin/echo", "ran"]).output();
    let output = output.unwrap();
    assert_eq!((output.status.code(), &output.stdout[..]), (Some(125), &b""[..]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("must belong to root and have the mode 4750"));
}
