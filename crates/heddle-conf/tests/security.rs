//! What is said of a cluster that is less protected than its operator may think.

mod common;

use common::{folder, load};
use heddle_conf::NodeSettings;

const KERBEROS: &str = "hadoop.security.authentication=Kerberos rm.principal=rm/_HOST@HOME";
const CLOSED: &str = "yarn.acl.enable=true yarn.admin.acl=ann";

fn warnings(keys: &str) -> String {
    load(keys).unwrap().warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

#[test]
fn a_port_beyond_loopback_without_logins_says_who_can_run_code() {
    assert_eq!(warnings("rm.hostname=127.0.0.1"), "");
    let open = warnings("rm.hostname=127.0.0.1 rm.webapp.address=0.0.0.0:1");
    assert!(open.contains("Anyone who can reach the ResourceManager at 0.0.0.0:1 can run any command"), "{open}");
    assert!(open.contains("heddle.allowed-networks"), "{open}");
    let fenced = warnings("rm.hostname=a heddle.allowed-networks=10.0.0.0/8,192.0.2.7");
    assert!(fenced.contains("Anyone in 10.0.0.0/8") && !fenced.contains("heddle.allowed-networks"), "{fenced}");
    assert_eq!(warnings(&format!("rm.hostname=a {KERBEROS} {CLOSED}")), "");

    let node = NodeSettings::load(folder("rm.hostname=a").path()).unwrap().warnings;
    assert!(node.iter().any(|warning| warning.to_string().contains("ResourceManager at a:8031")), "{node:?}");
}

#[test]
fn kerberos_with_a_door_left_open_is_warned_of() {
    let zookeeper = "rm.recovery.enabled=true hadoop.zk.address=z:1 \
                     rm.store.class=org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";
    for (keys, words) in [
        (String::new(), "yarn.acl.enable: is off"),
        ("yarn.acl.enable=true".to_owned(), "yarn.admin.acl: makes everyone an administrator"),
        (format!("{CLOSED} {zookeeper}"), "hadoop.zk.acl"),
    ] {
        let said = warnings(&format!("{KERBEROS} {keys}"));
        assert!(said.contains(words) && said.lines().count() == 1, "{said}");
    }
}

#[test]
fn a_mistake_in_a_security_key_names_it() {
    for (keys, key) in [
        ("hadoop.security.authentication=kerberos", "yarn.resourcemanager.principal"),
        ("hadoop.security.authentication=kerberos rm.principal=rm@HOME", "yarn.resourcemanager.principal"),
        ("hadoop.security.auth_to_local=RULE:[1:$1", "hadoop.security.auth_to_local"),
        ("hadoop.http.authentication.type=kerberos", "hadoop.http.authentication.type"),
        ("hadoop.proxyuser.livy.hosts=10.0.0.0/33", "hadoop.proxyuser.livy.hosts"),
        ("heddle.allowed-networks=office", "heddle.allowed-networks"),
    ] {
        let problems = load(keys).unwrap_err().problems;
        assert_eq!(Vec::from_iter(problems.iter().map(|problem| problem.key.as_deref())), [Some(key)], "{keys}");
    }
}
