//! Writes `docs/keys.md` from the keys that the settings ask for, with every feature turned on in turn.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

use crate::defaults::default_of;
use crate::{ClientSettings, NodeSettings, RmSettings, RouterSettings, write_properties};

const HEAD: &str = "# Keys

Every key that Heddle reads from Hadoop's site files, who reads it, and what it takes. [Configuration](configuration.md) and the pages
that it links to say what each does, and give the defaults that are blank here. `QUEUE`, `ID` and `NAME` stand for names of yours. Some
keys are read only to [refuse them or warn of them](configuration.md#errors-and-warnings). A queue's keys also work in
[templates](capacity.md).

This page is generated: `HEDDLE_WRITE_KEYS=1 cargo test -p heddle-conf reference` writes it, and `cargo test` fails if it is out of date.

| Key | Read by | Takes | Default |
|---|---|---|---|
";
const PACKAGE: &str = "org.apache.hadoop.yarn.server";
/// Each turns on keys that are otherwise not looked at. `rm.`, `nm.`, `cs.` and `...` stand for the usual prefixes.
const FEATURES: [&str; 6] = [
    "cs.root.queues=QUEUE cs.root.QUEUE.capacity=100 cs.root.QUEUE.auto-queue-creation-v2.enabled=true \
     yarn.resource-types=NAME rm.scheduler.monitor.enable=true yarn.node-labels.enabled=true rm.recovery.enabled=true",
    "cs.root.queues=QUEUE cs.root.QUEUE.capacity=100 cs.root.QUEUE.reservable=true rm.reservation-system.enable=true \
     rm.recovery.enabled=true rm.store.class=...resourcemanager.recovery.LeveldbRMStateStore",
    "rm.scheduler.class=...resourcemanager.scheduler.fair.FairScheduler yarn.scheduler.fair.preemption=true",
    "rm.ha.enabled=true rm.ha.rm-ids=ID rm.ha.id=ID rm.zk-address=z rm.recovery.enabled=true \
     rm.store.class=...resourcemanager.recovery.ZKRMStateStore hadoop.zk.kerberos.keytab=/k",
    "hadoop.security.authentication=kerberos hadoop.security.authorization=true yarn.http.policy=HTTPS_ONLY \
     ssl.server.keystore.location=/k hadoop.proxyuser.NAME.users=a",
    "yarn.log-aggregation-enable=true yarn.log-aggregation.retain-seconds=9 nm.recovery.enabled=true \
     nm.aux-services=mapreduce_shuffle,NAME nm.container-executor.class=...nodemanager.LinuxContainerExecutor \
     nm.resource-plugins=yarn.io/gpu nm.resource.cpu.enabled=true nm.resource.memory.enabled=true \
     nm.health-checker.scripts=NAME nm.health-checker.NAME.path=/k nm.node-labels.provider=config \
     nm.node-attributes.provider=config net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping",
];

thread_local! {
    static ASKED: RefCell<Vec<(String, String)>> = RefCell::default();
}

/// The first to be noted of a key is the most exact.
pub(crate) fn note(key: &str, takes: &str) {
    ASKED.with_borrow_mut(|asked| asked.push((key.to_owned(), takes.to_owned())));
}

fn write_site(folder: &Path, words: &str) {
    let property = |word: &str| {
        let (key, value) = word.split_once('=').unwrap();
        let key = match key.split_once('.').unwrap() {
            ("rm", rest) => format!("yarn.resourcemanager.{rest}"),
            ("nm", rest) => format!("yarn.nodemanager.{rest}"),
            ("cs", rest) => format!("yarn.scheduler.capacity.{rest}"),
            _ => key.to_owned(),
        };
        (key, value.replace("...", &format!("{PACKAGE}.")))
    };
    write_properties(&folder.join("yarn-site.xml"), words.split_whitespace().map(property)).unwrap();
}

fn page() -> String {
    type Load = fn(&Path);
    let readers: [(&str, Load); 4] = [
        ("RM", |folder| drop(RmSettings::load(folder))),
        ("NM", |folder| drop(NodeSettings::load(folder))),
        ("router", |folder| drop(RouterSettings::load(folder))),
        ("commands", |folder| drop(ClientSettings::load(folder))),
    ];
    let mut keys: BTreeMap<String, (String, BTreeSet<usize>)> = BTreeMap::new();
    for words in FEATURES {
        let folder = tempfile::tempdir().unwrap();
        write_site(folder.path(), words);
        for (at, (_, load)) in readers.iter().enumerate() {
            load(folder.path());
            for (key, takes) in ASKED.take() {
                let known = keys.entry(key).or_insert_with(|| (takes.clone(), BTreeSet::new()));
                known.1.insert(at);
                if known.0 == "text" {
                    known.0 = takes;
                }
            }
        }
    }
    // The root has the keys of any queue.
    let is_twin = |key: &str| key.contains(".root.") && keys.contains_key(&key.replacen(".root.", ".root.QUEUE.", 1));
    let is_derived = |key: &str| {
        ["template.", ".*.*.", ".*.auto", "default."].iter().any(|part| key.contains(".root.") && key.contains(part))
    };
    let mut page = HEAD.to_owned();
    for (key, (takes, users)) in keys.iter().filter(|(key, _)| !is_twin(key) && !is_derived(key)) {
        let users = Vec::from_iter(users.iter().map(|&at| readers[at].0)).join(", ");
        let default = default_of(key).filter(|value| !value.is_empty()).map(|value| format!("`{value}`"));
        writeln!(page, "| `{key}` | {users} | {} | {} |", takes.replace('|', "\\|"), default.unwrap_or_default())
            .unwrap();
    }
    page
}

#[test]
fn the_page_of_keys_is_up_to_date() {
    let (path, page) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/keys.md"), page());
    if env::var_os("HEDDLE_WRITE_KEYS").is_some() {
        fs::write(&path, &page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "run: HEDDLE_WRITE_KEYS=1 cargo test -p heddle-conf reference");
}
