//! The loads that need an RM with a store.

use std::fs;

use heddle_conf::{ClientSettings, NodeSettings, write_properties};
use heddle_testing::free_addresses;
use rustix::process::Signal;
use serde_json::Value;

use super::{census, number, report, spawn, start_rm, until_measuring};
use crate::daemons::await_port;
use crate::peers::hadoop;
use crate::sandbox::{Process, Sandbox};

const SMALL: &str = "--nodes 8 --apps 70 --containers 210 --warm-up 0s --json";

fn heddle(sandbox: &Sandbox) -> Process {
    sandbox.spawn(&["rm", "--conf", "conf"])
}

fn stock(sandbox: &Sandbox) -> Process {
    hadoop(sandbox, "server.resourcemanager.ResourceManager", &[])
}

#[track_caller]
fn assert_recovered(report: &Value) {
    let counts = ["/nodes_rejoined", "/apps_rejoined", "/recovery/containers", "/grants_checked"];
    assert_eq!(counts.map(|count| number(report, count)), [8.0, 70.0, 210.0, 210.0], "{report}");
    assert!(number(report, "/recovery/charged_s") > 0.0, "{report}");
}

fn recovers(start: fn(&Sandbox) -> Process) {
    let sandbox = Sandbox::new();
    let rm = start_rm(&sandbox, "restart", || start(&sandbox));
    let mut bench = spawn(&sandbox, &format!("restart --conf conf {SMALL}"));
    bench.until("the load to be ready", |bench| bench.stderr().contains("ready:").then_some(()));
    rm.stop(Signal::KILL);
    let _rm = start(&sandbox);
    assert_recovered(&report(&bench.finish()));
}

#[test]
fn the_recovery_of_its_own_rm_is_timed_from_the_start() {
    let sandbox = Sandbox::new();
    let report = report(&spawn(&sandbox, &format!("restart {SMALL}")).finish());
    assert_recovered(&report);
    assert!(number(&report, "/recovery/start_s") > 0.0);
    sandbox.assert_tidy();
}

#[test]
fn it_waits_for_a_restart_by_others() {
    recovers(heddle);
}

#[test]
#[ignore = "needs Hadoop: run peers/test"]
fn a_stock_rm_recovers_the_load() {
    recovers(stock);
}

#[test]
fn an_rm_that_is_not_restarted_gives_no_figure() {
    let outcome = {
        let sandbox = Sandbox::new();
        let _rm = start_rm(&sandbox, "restart", || heddle(&sandbox));
        spawn(&sandbox, "restart --conf conf --nodes 1 --apps 1 --warm-up 0s --duration 1s").finish()
    };
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said("no new ResourceManager came within 1 s");
}

#[test]
fn an_rm_that_stays_away_gives_no_figure() {
    let sandbox = Sandbox::new();
    let rm = start_rm(&sandbox, "churn", || heddle(&sandbox));
    let mut bench = spawn(&sandbox, "--conf conf --nodes 4 --apps 1 --warm-up 0s --duration 4s");
    until_measuring(&mut bench);
    rm.stop(Signal::KILL);
    let outcome = bench.finish();
    assert_eq!(outcome.exited(1), "");
    outcome.assert_said("still away");
}

#[test]
fn churn_finds_the_active_rm_and_goes_on_after_a_restart() {
    let sandbox = Sandbox::new();
    let rm = start_rm(&sandbox, "restart", || heddle(&sandbox));
    let conf = sandbox.path("conf");
    let (app, node) = (ClientSettings::load(&conf).unwrap().settings, NodeSettings::load(&conf).unwrap().settings);
    let [closed] = free_addresses();
    let mut site = vec![("ha.enabled".to_owned(), "true".to_owned()), ("ha.rm-ids".to_owned(), "down,up".to_owned())];
    let ports = ["address", "scheduler.address", "resource-tracker.address", "admin.address", "webapp.address"];
    for (key, address) in ports.into_iter().zip([app.client, app.scheduler, node.rm.address, app.admin, app.web]) {
        site.extend([(format!("{key}.down"), closed.clone()), (format!("{key}.up"), address.to_string())]);
    }
    fs::create_dir(sandbox.path("pair")).unwrap();
    let site = site.into_iter().map(|(key, value)| (format!("yarn.resourcemanager.{key}"), value));
    write_properties(&sandbox.path("pair/yarn-site.xml"), site).unwrap();

    let mut bench = spawn(&sandbox, "churn --conf pair --nodes 20 --apps 1 --warm-up 0s --duration 12s --json");
    until_measuring(&mut bench);
    rm.stop(Signal::KILL);
    let _rm = heddle(&sandbox);
    let report = report(&bench.finish());
    assert_eq!(["/nodes_rejoined", "/apps_rejoined"].map(|count| number(&report, count)), [20.0, 1.0], "{report}");
    // The app keeps 2,000 going, and the first RM had no time to grant them more than twice.
    assert!(number(&report, "/grants_checked") > 3.0 * 2000.0, "{report}");
}

#[test]
fn submissions_count_once_they_are_stored() {
    let sandbox = Sandbox::new();
    let rm = start_rm(&sandbox, "submit", || heddle(&sandbox));
    let args = "submit --conf conf --nodes 2 --apps 200 --warm-up 0s --duration 1m --no-clean-up --json";
    let report = report(&spawn(&sandbox, args).finish());
    let counted = (number(&report, "/submissions_per_s") * number(&report, "/measured_s")).round() as usize;
    rm.stop(Signal::KILL);
    let mut rm = heddle(&sandbox);
    let client = ClientSettings::load(&sandbox.path("conf")).unwrap().settings.client;
    await_port(&mut rm, &client.to_string());
    assert!((200..=census(&sandbox).1.len()).contains(&counted), "{report}");
}
