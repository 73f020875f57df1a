//! `heddle simulate`. What it works out is tested in `heddle-replay`.

use std::fs;
use std::net::TcpListener;

use crate::sandbox::Sandbox;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/simulate");

#[test]
fn the_manuals_example_is_what_it_prints_and_the_report_never_varies() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink(EXAMPLE, sandbox.path("simulate")).unwrap();
    let command = "simulate --conf simulate/today simulate/morning.csv --against simulate/proposed --nodes 4";
    let run = || {
        let printed = sandbox.heddle(&command.split(' ').collect::<Vec<_>>()).exited(0).replace("simulate/", "");
        (printed, fs::read(sandbox.path("simulation.html")).unwrap())
    };
    let first = run();
    assert!(include_str!("../../../../docs/simulate.md").contains(&first.0), "{}", first.0);
    assert!(first.1.starts_with(b"<!DOCTYPE html>") && run() == first);
}

#[test]
fn it_calls_nobody_and_its_exit_code_tells_a_bad_file_from_a_stuck_app() {
    let (sandbox, listener) = (Sandbox::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let property = format!("<property><name>yarn.resourcemanager.address</name><value>{address}</value></property>");
    fs::write(sandbox.path("yarn-site.xml"), format!("<configuration>{property}</configuration>")).unwrap();
    let simulate = |row: &str, report: &str| {
        fs::write(sandbox.path("apps.csv"), format!("submit_s,duration_s\n{row}\n")).unwrap();
        sandbox.heddle(&["simulate", "--conf", ".", "apps.csv", "--nodes=1", "--node-memory=3072", "--report", report])
    };
    assert!(simulate("0,1", "stuck.html").exited(3).contains("1 app in root.default could never finish"));
    assert!(sandbox.path("stuck.html").exists() && listener.accept().is_err());
    for (row, report, words) in [
        ("0,soon", "bad.html", "apps.csv:2: duration_s: \"soon\" is not a number"),
        ("0,1", "./apps.csv", "--report names the workload"),
        ("0,1", "nowhere/report.html", "nowhere/report.html: cannot be written"),
    ] {
        let outcome = simulate(row, report);
        outcome.exited(1);
        outcome.assert_said(words);
    }
}
