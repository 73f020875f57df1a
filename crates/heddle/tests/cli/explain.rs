//! `heddle explain`, and the route behind it.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::{HEDDLE, Sandbox};

pub(crate) const AM_PERCENT: &str = "yarn.scheduler.capacity.root.default.maximum-am-resource-percent";

/// Its queue lets AMs have 3072 MB, of which 1536 MB are in use.
pub(crate) fn cluster_with_one_am() -> Cluster {
    let sandbox = Sandbox::new();
    write_am_percent(&sandbox, "0.25");
    let mut cluster = Cluster::start(sandbox, &[("yarn.scheduler.minimum-allocation-mb", "512")]);
    cluster.add_node("127.0.0.3");
    cluster.submit("ann", 1536);
    cluster
}

pub(crate) fn write_am_percent(sandbox: &Sandbox, value: &str) {
    let percent = ("root.default.maximum-am-resource-percent", value);
    write_queues(sandbox, &[("root.queues", "default"), ("root.default.capacity", "100"), percent]);
}

#[test]
fn an_am_limit_is_explained_with_its_numbers_and_its_key() {
    let mut cluster = cluster_with_one_am();
    let app = cluster.submit("bo", 2048).to_string();
    let answer: Value = serde_json::from_str(&cluster.explain(&[&app, "--json"])).unwrap();
    let wait = json!({"cause": "queue_am_limit", "key": AM_PERCENT, "ask": null, "appsAhead": 0});
    let wanted = json!({"id": app, "user": "bo", "queue": "root.default", "state": "ACCEPTED", "waits": [wait]});
    assert_includes(&answer, &wanted);

    let [sentence, value] = ["sentence", "value"].map(|field| answer["waits"][0][field].as_str().unwrap());
    assert!(["3072", "1536", "2048", AM_PERCENT, value].iter().all(|part| sentence.contains(part)), "{sentence}");
    assert!(value.parse::<f64>().unwrap() * 12288.0 > 3072.0, "{value}");
    assert_eq!(answer["diagnostics"], sentence);

    let text = cluster.explain(&[&app]);
    for part in ["is ACCEPTED", "number 1 in its queue", sentence, &format!("{AM_PERCENT} = {value}")] {
        assert!(text.contains(part) && !text.contains('\x1b'), "{text}");
    }
    let first = cluster.app(1);
    assert!(cluster.explain(&[&first]).contains("holds nothing back"));
}

#[test]
fn an_app_that_runs_or_has_ended_waits_for_nothing() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    cluster.add_node("127.0.0.3");
    let mut run = cluster.run(&["sh", "-c", &cluster.sandbox.sleeper()]);
    cluster.sandbox.sleeper_started_by(&mut run);
    let app = cluster.app(1);
    let text = cluster.explain(&[&app]);
    assert!(text.contains("is RUNNING.\n\nNothing waits"), "{text}");

    run.stop(Signal::INT).exited(130);
    let text = cluster.explain(&[&app]);
    assert!(text.contains("is KILLED.\n\nNothing waits") && text.contains("stopped by signal 2"), "{text}");
}

#[test]
fn an_unknown_or_malformed_id_gets_hadoops_error() {
    let cluster = Cluster::start(Sandbox::new(), &[]);
    for (id, status, class) in [("application_1_0001", 404, "NotFoundException"), ("1", 400, "BadRequestException")] {
        let (found, body) = cluster.get(&format!("apps/{id}/explain"));
        let class = json!({"exception": class, "javaClassName": format!("org.apache.hadoop.yarn.webapp.{class}")});
        assert_eq!(found, status);
        assert_includes(&body["RemoteException"], &class);
    }
}

#[test]
fn a_failure_to_explain_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.configure(&[]);
    let app = "application_1_0001";
    for (args, code, words) in [
        (&["explain", app][..], 1, "--conf"),
        (&["explain", "--conf", "conf", "17"], 2, "is not of the form application_"),
        (&["explain", "--conf", "conf", app], 1, "cannot reach the ResourceManager's web port at 127.0.0.2:"),
        (&["up", "--", HEDDLE, "explain", app], 1, "does not know application_1_0001"),
    ] {
        let outcome = sandbox.heddle(args);
        assert_eq!(outcome.exited(code), "");
        outcome.assert_said(words);
    }
}
