//! The settings of a cluster with several RMs.

mod common;

use common::{folder, load};
use heddle_conf::{ClientSettings, NodeSettings, Review};

/// The far address is of a reserved block, so it is no machine's. Nothing is sent to it.
const PAIR: &str = "rm.ha.enabled=true rm.ha.rm-ids=far,near rm.cluster-id=c rm.zk-address=z \
                    rm.hostname.near=127.0.0.1 rm.hostname.far=240.0.0.1 rm.admin.address.far=240.0.0.1:1 rm.address=unused:1";

#[test]
fn an_rm_has_the_addresses_of_its_id() {
    let loaded = load(&format!("{PAIR} rm.ha.id=far rm.bind-host=0.0.0.0")).unwrap();
    let (own, ha) = (&loaded.settings, loaded.settings.ha.as_ref().unwrap());
    assert_eq!(format!("{} {} {}", own.client, own.admin, own.web), "0.0.0.0:8032 0.0.0.0:1 240.0.0.1:8088");
    assert_eq!(ha.rms.iter().map(|rm| rm.admin.to_string()).collect::<Vec<_>>(), ["240.0.0.1:1", "127.0.0.1:8033"]);
    assert_eq!(ha.election.as_ref().unwrap().path, "/yarn-leader-election/c");
    let keys = Vec::from_iter(loaded.warnings.iter().map(|warning| warning.key.as_deref()));
    assert_eq!(keys, [Some("hadoop.security.authentication")]);

    let manual = load(&format!("{PAIR} rm.ha.automatic-failover.enabled=false")).unwrap().settings;
    assert_eq!(manual.ha.unwrap().election, None);
}

#[test]
fn an_rm_without_an_id_is_the_one_with_a_local_address() {
    assert_eq!(load(PAIR).unwrap().settings.ha.unwrap().id, "near");
    for (keys, words) in [
        ("rm.hostname.near=240.0.0.2", "ha.id: is not set, and no RM's address is this machine's"),
        ("rm.hostname.far=127.0.0.2", "ha.id: is not set, and several"),
        ("rm.ha.id=other", "ha.id: \"other\" is not among"),
        ("rm.ha.rm-ids=near", "rm-ids: names one RM"),
        ("rm.ha.rm-ids=,", "rm-ids: names no RM"),
    ] {
        let error = load(&format!("{PAIR} {keys}")).unwrap_err().to_string();
        assert!(error.contains(words) && error.lines().count() == 1, "{error}");
    }
    assert_eq!(Review::of_folder(folder(&format!("{PAIR} rm.hostname.near=240.0.0.2")).path()).errors, []);
}

#[test]
fn clients_and_nodes_have_every_rm_in_order() {
    let folder = folder(PAIR);
    let client = ClientSettings::load(folder.path()).unwrap().settings;
    assert_eq!(client.admin.to_string(), "240.0.0.1:1 or 127.0.0.1:8033");
    let node = NodeSettings::load(folder.path()).unwrap().settings;
    assert_eq!(node.rm.address.to_strings(), ["240.0.0.1:8031", "127.0.0.1:8031"]);
}
