//! The RM's and clients' settings, and what is said of mistakes in them.

mod common;

use std::fs;
use std::time::Duration;

use common::{folder, load};
use heddle_conf::{ClientSettings, ConstraintHandler, HostLists, NodeSettings, RmSettings};

const TABLE: &str = "net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping";

fn addresses(keys: &str) -> String {
    let RmSettings { client, scheduler, tracker, admin, .. } = load(keys).unwrap().settings;
    format!("{client} {scheduler} {tracker} {admin}")
}

fn warnings(keys: &str) -> String {
    load(keys).unwrap().warnings.iter().map(|warning| format!("{warning}\n")).collect()
}

#[test]
fn ports_bind_loopback_until_an_address_is_set() {
    assert_eq!(addresses(""), "127.0.0.1:8032 127.0.0.1:8030 127.0.0.1:8031 127.0.0.1:8033");
    assert_eq!(addresses("rm.admin.address=a"), "127.0.0.1:8032 127.0.0.1:8030 127.0.0.1:8031 a:8033");
    assert_eq!(addresses("rm.address=a:1"), "a:1 0.0.0.0:8030 0.0.0.0:8031 0.0.0.0:8033");
    assert_eq!(addresses("rm.hostname=a rm.admin.address=[::1]:2"), "a:8032 a:8030 a:8031 [::1]:2");
    assert_eq!(addresses("rm.address=a:1 rm.bind-host=b"), "b:1 b:8030 b:8031 b:8033");
}

#[test]
fn addresses_that_others_use_are_never_wildcards() {
    let web = |keys: &str| load(keys).unwrap().settings.web;
    assert_eq!(web("").to_string(), "127.0.0.1:8088");
    assert_eq!(web("rm.hostname=a rm.bind-host=0.0.0.0").to_string(), "a:8088");
    assert!(!web("rm.hostname=0.0.0.0").is_wildcard());
    let settings = ClientSettings::load(folder("rm.address=a:1 rm.bind-host=b").path()).unwrap().settings;
    assert_eq!(format!("{} {}", settings.client, settings.scheduler), "a:1 127.0.0.1:8030");
}

#[test]
fn defaults_and_values_are_typed() {
    let usual = load("").unwrap().settings;
    assert_eq!((usual.am_expiry, usual.nm_expiry), (Duration::from_secs(900), Duration::from_secs(600)));
    assert_eq!((usual.am_max_attempts, usual.am_global_max_attempts, usual.am_blacklist_threshold), (2, 2, None));
    assert_eq!((usual.max_frame_bytes, usual.max_diagnostics_chars), (128 << 20, 64 << 10));

    let keys = "yarn.am.liveness-monitor.expiry-interval-ms=15m rm.nm-tokens.master-key-rolling-interval-secs=7 \
                rm.am.max-attempts=0xA rm.am-scheduling.node-blacklisting-enabled=True";
    let set = load(keys).unwrap().settings;
    assert_eq!((set.am_expiry, set.nm_token_key_roll), (Duration::from_secs(900), Duration::from_secs(7)));
    assert_eq!((set.am_max_attempts, set.am_global_max_attempts, set.am_blacklist_threshold), (10, 10, Some(0.2)));
}

#[test]
fn every_mistake_is_reported_with_its_file_line_and_key() {
    let folder =
        folder("rm.am.max-attempts=0 rm.hostname=a:1 rm.address=${host}:1 yarn.scheduler.minimum-allocation-mb=9000");
    let error = RmSettings::load(folder.path()).unwrap_err().to_string();
    assert_eq!(
        error.replace(folder.path().to_str().unwrap(), "").lines().collect::<Vec<_>>(),
        [
            r#"/yarn-site.xml:4: yarn.resourcemanager.am.max-attempts: "0" is not a whole number from 1 to 2147483647"#,
            r#"/yarn-site.xml:8: yarn.resourcemanager.hostname: "a:1" is not a host name or an IP address, without a port"#,
            r#"/yarn-site.xml:12: yarn.resourcemanager.address: "${host}" has no value; define it or remove it"#,
            "/yarn-site.xml:16: yarn.scheduler.minimum-allocation-mb: 9000 is above the maximum of 8192; \
             lower it, or raise yarn.scheduler.maximum-allocation-mb",
        ]
    );
}

#[test]
fn a_missing_protection_stops_start_up() {
    for setting in [
        "hadoop.security.authentication=ldap",
        "hadoop.http.authentication.type=com.example.SingleSignOn",
        "hadoop.http.filter.initializers=com.example.Guard",
        "hadoop.ssl.require.client.cert=TRUE",
        "hadoop.security.impersonation.provider.class=com.example.Judge",
        "yarn.authorization-provider=com.example.Judge",
        "hadoop.rpc.protection=authentication,secrecy",
        "hadoop.security.secret-manager.key-generator.algorithm=HmacSHA256",
        "yarn.acl.enable=yes",
        "yarn.http.policy=HTTPS_ONLY",
        "yarn.resourcemanager.scheduler.class=org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler",
    ] {
        let problems = load(setting).unwrap_err().problems;
        assert_eq!(problems.iter().map(|p| p.key.as_deref()).collect::<Vec<_>>(), [setting.split('=').next()]);
    }
    assert_eq!(warnings("hadoop.security.authentication=SIMPLE yarn.acl.enable=false"), "");
}

#[test]
fn a_missing_feature_is_a_warning() {
    assert!(warnings("yarn.federation.enabled=true").contains("yarn.federation.enabled: is ignored"));
}

#[test]
fn a_misspelt_key_is_told_the_real_one() {
    for (slip, meant) in [
        ("yarn-scheduler.maximum-allocation-vcores", "yarn.scheduler.maximum-allocation-vcores"),
        ("yarn.resourceManager.HostName", "yarn.resourcemanager.hostname"),
        ("cs.root.default.user-limit-facter", "yarn.scheduler.capacity.root.default.user-limit-factor"),
        ("heddle.resourcemanager.hostname", "yarn.resourcemanager.hostname"),
    ] {
        let warning = warnings(&format!("{slip}=1"));
        assert!(warning.ends_with(&format!("did you mean {meant}?\n")), "{slip}: {warning}");
    }
    assert_eq!(warnings("rm.address.1=a:1 rm.client.thread-count=1 vendor.key=1"), "");
}

#[test]
fn racks_come_from_the_table() {
    let folder = folder(&format!("{TABLE} net.topology.table.file.name=DIR/racks"));
    assert!(RmSettings::load(folder.path()).unwrap_err().to_string().contains("racks: cannot be read"));
    fs::write(folder.path().join("racks"), "\u{feff}10.0.0.1\t/r1\r\n# note\r\n\r\n Host /r2 # why\r\nother\r\n")
        .unwrap();
    let loaded = RmSettings::load(folder.path()).unwrap();
    let racks =
        [["10.0.0.1", "host"], ["10.0.0.2", "HOST"], ["10.0.0.3", "other"]].map(|n| loaded.settings.racks.rack_of(&n));
    assert_eq!(racks, ["/r1", "/r2", "/default-rack"]);
    assert!(loaded.warnings[0].to_string().contains("racks:5: this line is ignored"));
}

#[test]
fn host_lists_are_read_afresh() {
    let folder = folder("rm.nodes.include-path=DIR/in rm.nodes.exclude-path=DIR/out.xml");
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let admitted = |lists: HostLists| ["a", "b", "c", "d"].map(|host| lists.admits(&[host, "10.0.0.1"]));
    assert!(RmSettings::load(folder.path()).unwrap_err().to_string().contains("include-path"));

    write("in", "\u{feff}A b\r\nc # d\r\n");
    let at_start = RmSettings::load(folder.path()).unwrap();
    assert_eq!(admitted(at_start.settings.hosts), [true, true, true, false]);
    assert!(at_start.warnings[0].to_string().contains("no node is excluded"));
    assert!(HostLists::load(folder.path()).unwrap_err().to_string().contains("out.xml: cannot be read"));

    write("out.xml", "<hosts><host><name>a, b</name><timeout>5</timeout></host></hosts>");
    assert_eq!(admitted(HostLists::load(folder.path()).unwrap()), [false, false, true, false]);
    write("in", "");
    let timeouts = ["a", "c"].map(|host| HostLists::load(folder.path()).unwrap().timeout_of(&[host]));
    assert_eq!(timeouts, [Some(Some(Duration::from_secs(5))), None]);
    assert_eq!(admitted(HostLists::load(folder.path()).unwrap()), [false, false, true, true]);
    write("in", "a\nb,c");
    assert!(HostLists::load(folder.path()).unwrap_err().to_string().contains("in:2: \"b,c\" is not a host"));
}

#[test]
fn the_keys_of_a_shared_cluster_are_read() {
    let usual = load("").unwrap().settings;
    assert!(
        !usual.security.rules.acls_enabled
            && !usual.labels_enabled
            && usual.security.rules.rights.admin_acl.allows("anyone", &[])
    );
    assert_eq!((usual.decommission_timeout, usual.allocation_file), (Some(Duration::from_secs(3600)), None));

    let keys = "yarn.acl.enable=true yarn.admin.acl=ann hadoop.user.group.static.mapping.overrides=ann=a,b;bo=; \
                rm.placement-constraints.handler=placement-processor topology.script.file.name=/racks \
                rm.nodemanager-graceful-decommission-timeout-secs=-1";
    let set = load(keys).unwrap().settings;
    assert!(set.security.rules.acls_enabled && !set.security.rules.rights.admin_acl.allows("bo", &[]));
    assert_eq!(format!("{:?}", set.security.rules.rights.groups.fixed), r#"{"ann": ["a", "b"], "bo": []}"#);
    assert_eq!((set.constraint_handler, set.decommission_timeout), (ConstraintHandler::Processor, None));
    assert_eq!(set.rack_script, Some("/racks".into()));
}

#[test]
fn a_node_has_its_own_resources_label_and_attributes() {
    let keys = "yarn.resource-types=disk yarn.resource-types.disk.units=M nm.resource-type.disk=2G \
                nm.resource-type.memory-mb=4Gi nm.resource.memory-mb=1 heddle.placement=pack \
                nm.node-labels.provider=config nm.node-labels.provider.configured-node-partition=ssd \
                nm.node-attributes.provider=config nm.node-attributes.provider.configured-node-attributes=os,STRING,linux";
    let load = |keys: &str| NodeSettings::load(folder(&keys.replace("nm.", "yarn.nodemanager.")).path());
    let loaded = load(keys).unwrap();
    let NodeSettings { size, label, attributes, .. } = loaded.settings;
    assert_eq!((size.memory_mib, &size.custom.amounts()[..3]), (Some(4096), &[0, 0, 2000][..]));
    assert_eq!(label.as_deref(), Some("ssd"));
    assert_eq!(attributes, Some(vec![("nm.yarn.io/os".to_owned(), "linux".to_owned())]));
    assert_eq!(loaded.warnings, []);
    assert!(load(&keys.replace(",STRING", "")).unwrap_err().to_string().contains("is not a list such as"));
    assert!(load("nm.resource-type.disk=1").unwrap().warnings[0].message.contains("does not list \"disk\""));
}

#[test]
fn two_services_cannot_share_a_port() {
    let error = load("rm.address=a:8030 rm.bind-host=0.0.0.0").unwrap_err().to_string();
    assert!(error.contains("yarn.resourcemanager.address: port 8030 is also that of"), "{error}");
    assert!(load("rm.address=a:1 rm.admin.address=b:1 rm.scheduler.address=a:0 rm.webapp.address=a:0").is_ok());
}

#[test]
fn settings_that_cannot_work_as_meant_get_a_warning() {
    for (keys, words) in [
        ("net.topology.script.file.name=/absent/racks.sh", "there is no file /absent/racks.sh"),
        ("cs.root.maximum-capacity=25", "root always has 100"),
        ("cs.root.queues=a cs.root.a.capacity=100 cs.root.a.maximum-capacity=30", "below the queue's capacity"),
        ("cs.root.queues=a cs.root.a.capacity=100 cs.root.a.default-node-label-expression=gpu", "is off"),
    ] {
        assert!(warnings(keys).contains(words), "{keys}: {}", warnings(keys));
    }
}

#[test]
fn a_bad_capacity_hides_only_the_sums_that_rest_on_it() {
    let keys = "cs.root.queues=a cs.root.a.capacity=90 cs.root.a.queues=x cs.root.a.x.capacity=100%";
    let error = load(keys).unwrap_err().to_string();
    assert!(error.lines().count() == 2 && error.contains("total 90"), "{error}");
}

#[test]
fn administrators_are_read_even_while_the_queues_are_wrong() {
    let folder = folder("yarn.admin.acl=ann cs.root.queues=a cs.root.a.capacity=90");
    assert!(RmSettings::load(folder.path()).is_err());
    assert!(!heddle_conf::SecuritySettings::load_rights(folder.path()).unwrap().admin_acl.allows("bo", &[]));
}
