//! A router's members, and what it refuses of them.

mod common;

use common::{folder, load};
use heddle_conf::RouterSettings;

const STORE: &str = "rm.recovery.enabled=true rm.zk-address=z \
                     rm.store.class=org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";

fn outcome(own: &str, second: &str) -> Result<usize, String> {
    let members = [folder(&format!("{STORE} rm.hostname=a")), folder(second)];
    let [one, other] = members.each_ref().map(|member| member.path().display());
    let router = folder(&format!("rm.zk-address=z heddle.router.members={one},{other} {own}"));
    RouterSettings::load(router.path()).map(|loaded| loaded.settings.members.len()).map_err(|error| error.to_string())
}

#[test]
fn what_the_router_cannot_honour_stops_it() {
    let sound = format!("{STORE} rm.hostname=b rm.zk-state-store.parent-path=/b");
    assert!(load(&sound).is_ok());
    assert_eq!(outcome("", &sound), Ok(2));
    for (own, second, words) in [
        ("heddle.router.members=,", &*sound, "must list the configuration folders"),
        ("heddle.router.members=absent", &sound, "absent: is not a folder"),
        ("hadoop.security.authentication=kerberos", &sound, "which the router does not have"),
        ("rm.hostname=b", &sound, "the router's own address"),
        ("", &format!("{sound} hadoop.http.authentication.type=kerberos"), "which the router does not have"),
        ("", "rm.hostname=b", "must keep its state in ZooKeeper"),
        ("", &format!("{STORE} rm.hostname=b"), "the same yarn.resourcemanager.zk-state-store.parent-path"),
        ("", &format!("{sound} rm.hostname=a"), "the same address"),
    ] {
        let error = outcome(own, second).unwrap_err();
        assert!(error.contains(words), "{words}: {error}");
    }
}
