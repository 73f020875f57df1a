//! The RM's configuration folder, as a case's settings have left it so far.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use heddle_conf::write_properties;
use heddle_model::DEFAULT_RACK;
use tempfile::TempDir;

use super::script::{Line, location};

const CAPACITY: &str = "yarn.scheduler.capacity.";
const FAIR_CLASS: &str = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
const ABBREVIATIONS: [(&str, &str); 4] = [
    ("cs.", CAPACITY),
    ("fs.", "yarn.scheduler.fair."),
    ("rm.", "yarn.resourcemanager."),
    ("pre.", "yarn.resourcemanager.monitor.capacity.preemption."),
];
/// A key goes in the first file whose prefix it has.
const FILES: [(&str, &str); 4] = [
    (CAPACITY, "capacity-scheduler.xml"),
    ("yarn.resource-types", "resource-types.xml"),
    ("yarn.", "yarn-site.xml"),
    ("", "core-site.xml"),
];

pub(super) struct Files {
    folder: TempDir,
    keys: BTreeMap<String, String>,
    queues: Vec<String>,
    fair: Vec<String>,
    racks: BTreeMap<String, String>,
}

impl Files {
    /// The rack table is read once, so it is made from all the `node` lines of the case.
    pub(super) fn new(case: &[Line]) -> Files {
        let folder = TempDir::new().unwrap();
        let mut racks = BTreeMap::new();
        for line in case.iter().filter(|line| line.verb == "node") {
            if let Some(rack) = line.text("rack") {
                racks.extend(line.subjects().into_iter().map(|node| (node, rack.to_owned())));
            }
        }
        let table = folder.path().join("racks");
        fs::write(&table, racks.iter().map(|(node, rack)| format!("{} {rack}\n", location(node))).collect::<String>())
            .unwrap();
        let groups: String = (1..10).map(|number| format!("u{number}=g{number};")).collect();
        let keys = [
            ("hadoop.tmp.dir", folder.path().to_str().unwrap()),
            ("hadoop.user.group.static.mapping.overrides", &format!("admin=admins;{groups}")),
            ("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping"),
            ("net.topology.table.file.name", table.to_str().unwrap()),
            ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "250"),
        ];
        let keys = keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        Files { folder, keys, queues: Vec::new(), fair: Vec::new(), racks }
    }

    pub(super) fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn rack(&self, node: &str) -> &str {
        self.racks.get(node).map_or(DEFAULT_RACK, String::as_str)
    }

    pub(super) fn apply(&mut self, settings: &[Line]) {
        if settings.iter().any(|line| line.verb == "fair") {
            self.fair.clear();
        }
        for line in settings {
            match line.verb.as_str() {
                "fair" => self.fair.push(line.words[0].clone()),
                "set" => self.keys.extend(line.options.iter().map(|(key, value)| (in_full(key), value.clone()))),
                _ => line.subjects().into_iter().for_each(|path| self.add_queue(path, line)),
            }
        }
        self.write();
    }

    fn add_queue(&mut self, path: String, line: &Line) {
        self.keys.extend(line.options.iter().map(|(key, value)| (format!("{CAPACITY}{path}.{key}"), value.clone())));
        if !self.queues.contains(&path) {
            self.queues.push(path);
        }
    }

    fn write(&self) {
        let mut keys = self.keys.clone();
        if !self.fair.is_empty() {
            let text = format!("<allocations>\n{}\n</allocations>\n", self.fair.join("\n"));
            fs::write(self.folder().join("fair-scheduler.xml"), text).unwrap();
            keys.insert("yarn.resourcemanager.scheduler.class".into(), FAIR_CLASS.into());
        } else if self.queues.is_empty() {
            keys.insert(format!("{CAPACITY}root.queues"), "default".into());
            keys.insert(format!("{CAPACITY}root.default.capacity"), "100".into());
        }
        for (parent, child) in self.queues.iter().filter_map(|path| path.rsplit_once('.')) {
            let children = keys.entry(format!("{CAPACITY}{parent}.queues"));
            children.and_modify(|list| *list = format!("{list},{child}")).or_insert(child.to_owned());
        }
        for (prefix, file) in FILES {
            let own: BTreeMap<_, _>;
            (own, keys) = keys.into_iter().partition(|(key, _)| key.starts_with(prefix));
            write_properties(&self.folder().join(file), own).unwrap();
        }
    }
}

fn in_full(key: &str) -> String {
    let expanded = ABBREVIATIONS.iter().find_map(|(short, long)| Some(format!("{long}{}", key.strip_prefix(short)?)));
    expanded.unwrap_or(key.to_owned())
}
