//! Requests with the headers that browsers give them. Every one goes to the test's own daemon, whatever they name.

use serde_json::json;

use super::{Api, JSON};
use crate::cluster::Cluster;
use crate::sandbox::Sandbox;

const KILL: &str = r#"{"state": "KILLED"}"#;

#[test]
fn only_scripts_and_the_daemons_own_pages_may_change_anything() {
    let cluster = Cluster::start(Sandbox::new(), &[("heddle.webapp.allowed-hosts", "gateway.test")]);
    let api = Api::of(&cluster);
    let kill = |id: &str, headers: &[(&str, &str)]| {
        api.send("PUT", &format!("apps/{id}/state"), &[headers, &[JSON]].concat(), KILL)
    };
    let (id, own) = (api.submit("ann", json!({})), format!("http://{}", api.address));
    let (same, apps_page) = (("Sec-Fetch-Site", "same-origin"), format!("{own}/proxy/{id}/jobs/"));
    let refused: [(&[(&str, &str)], &str); 9] = [
        (&[("Origin", "http://other.test"), ("Sec-Fetch-Site", "cross-site")], "another site"),
        (&[("Origin", "http://127.0.0.2:1"), ("Sec-Fetch-Site", "same-site")], "another site"),
        (&[("Origin", "http://127.0.0.2:1")], "another site"),
        (&[("Origin", "http://gateway.test.other.test")], "another site"),
        (&[("Origin", "null")], "another site"),
        (&[("Referer", "http://other.test/form")], "another site"),
        (&[("Origin", &own), same, ("Referer", &apps_page)], "An app's page"),
        (&[("Host", "rebound.test:8088"), ("Origin", "http://rebound.test:8088")], "heddle.webapp.allowed-hosts"),
        (&[("Host", "rebound.test"), same], "rebound.test"),
    ];
    for (headers, words) in refused {
        kill(&id, headers).assert_refused(403, "Forbidden", words);
        api.send("POST", "apps/new-application", headers, "").assert_refused(403, "Forbidden", words);
    }
    for form in
        ["text/plain", "application/x-www-form-urlencoded", "multipart/form-data", "text/plain; application/json"]
    {
        let body = json!({"application-id": api.new_id()}).to_string();
        api.send("POST", "apps", &[("Content-Type", form)], &body).assert_refused(415, "NotSupported", "Content-Type");
    }
    assert_eq!((&api.app(&id)["state"], api.fetch("apps").header("heddle-total")), (&json!("ACCEPTED"), "1"));

    let allowed: [&[(&str, &str)]; 6] = [
        &[("User-Agent", "curl/8.5.0"), ("Host", "any-alias.test")],
        &[("Origin", &own), same, ("Referer", &own)],
        &[("Origin", &own)],
        &[("Host", "LocalHost:9999"), ("Origin", "http://localhost:9999")],
        &[("Host", "gateway.test"), ("Origin", "https://gateway.test"), same],
        &[("Origin", "http://gateway.test:8443")],
    ];
    for headers in allowed {
        assert_eq!(kill(&api.submit("ann", json!({})), headers).json(200)["state"], "KILLED", "{headers:?}");
    }
}

#[test]
fn a_loopback_port_is_not_read_under_a_strangers_name() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    cluster.add_node("127.0.0.3");
    let (browser, rebound) = (("User-Agent", "Mozilla/5.0"), ("Host", "rebound.test"));
    for api in [Api::of(&cluster), Api::of(&cluster).first_node()] {
        for path in ["info", "/jmx", "/metrics"] {
            api.send("GET", path, &[browser, rebound], "").assert_refused(403, "Forbidden", "rebound.test");
            assert_eq!(api.send("GET", path, &[rebound], "").status, 200);
        }
        let linked = api.send("GET", "info", &[browser, ("Sec-Fetch-Site", "cross-site")], "");
        let headers = ["x-frame-options", "x-content-type-options", "access-control-allow-origin"];
        assert_eq!((linked.status, headers.map(|name| linked.header(name))), (200, ["DENY", "nosniff", ""]));
    }
}
