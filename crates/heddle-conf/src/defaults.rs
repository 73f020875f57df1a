//! What holds where no file says otherwise: Hadoop's defaults, its renamed keys, and Java's system properties.

use std::env;

use uzers::os::unix::UserExt;

/// The part of Hadoop's `*-default.xml` files that Heddle reads, or that values commonly name as a variable.
const DEFAULTS: &[(&str, &str)] = &[
    ("fs.defaultFS", "file:///"),
    ("hadoop.tmp.dir", "/tmp/hadoop-${user.name}"),
    ("ipc.maximum.data.length", "134217728"),
    ("yarn.am.liveness-monitor.expiry-interval-ms", "900000"),
    ("yarn.app.attempt.diagnostics.limit.kc", "64"),
    // Hadoop's scripts always pass this one, and there may be no Hadoop here.
    ("yarn.log.dir", "${hadoop.tmp.dir}/logs"),
    ("hadoop.log.dir", "${hadoop.tmp.dir}/logs"),
    ("yarn.nm.liveness-monitor.expiry-interval-ms", "600000"),
    ("yarn.node-attribute.fs-store.root-dir", "file:///tmp/hadoop-yarn-${user.name}/node-attribute"),
    ("yarn.node-labels.fs-store.root-dir", "file:///tmp/hadoop-yarn-${user.name}/node-labels"),
    ("yarn.nodemanager.address", "${yarn.nodemanager.hostname}:0"),
    ("yarn.nodemanager.aux-services.mapreduce_shuffle.class", "org.apache.hadoop.mapred.ShuffleHandler"),
    ("yarn.nodemanager.hostname", "0.0.0.0"),
    ("yarn.nodemanager.local-dirs", "${hadoop.tmp.dir}/nm-local-dir"),
    ("yarn.nodemanager.log-dirs", "${yarn.log.dir}/userlogs"),
    ("yarn.nodemanager.recovery.dir", "${hadoop.tmp.dir}/yarn-nm-recovery"),
    ("yarn.nodemanager.webapp.address", "${yarn.nodemanager.hostname}:8042"),
    ("yarn.nodemanager.webapp.https.address", "${yarn.nodemanager.hostname}:8044"),
    ("yarn.resourcemanager.address", "${yarn.resourcemanager.hostname}:8032"),
    ("yarn.resourcemanager.admin.address", "${yarn.resourcemanager.hostname}:8033"),
    ("yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs", "86400"),
    ("yarn.resourcemanager.am.max-attempts", "2"),
    ("yarn.resourcemanager.amlauncher.thread-count", "50"),
    ("yarn.resourcemanager.application.max-tag.length", "100"),
    ("yarn.resourcemanager.application.max-tags", "10"),
    ("yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs", "86400"),
    ("yarn.resourcemanager.fs.state-store.uri", "${hadoop.tmp.dir}/yarn/system/rmstore"),
    ("yarn.resourcemanager.hostname", "0.0.0.0"),
    ("yarn.resourcemanager.leveldb-state-store.path", "${hadoop.tmp.dir}/yarn/system/rmstore"),
    ("yarn.resourcemanager.max-completed-applications", "1000"),
    ("yarn.resourcemanager.nm-tokens.master-key-rolling-interval-secs", "86400"),
    ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "1000"),
    ("yarn.resourcemanager.resource-tracker.address", "${yarn.resourcemanager.hostname}:8031"),
    ("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", "600000"),
    ("yarn.resourcemanager.scheduler.address", "${yarn.resourcemanager.hostname}:8030"),
    (
        "yarn.resourcemanager.store.class",
        "org.apache.hadoop.yarn.server.resourcemanager.recovery.FileSystemRMStateStore",
    ),
    ("yarn.resourcemanager.webapp.address", "${yarn.resourcemanager.hostname}:8088"),
    ("yarn.resourcemanager.webapp.https.address", "${yarn.resourcemanager.hostname}:8090"),
    ("yarn.scheduler.maximum-allocation-mb", "8192"),
    ("yarn.scheduler.maximum-allocation-vcores", "4"),
    ("yarn.scheduler.minimum-allocation-mb", "1024"),
    ("yarn.scheduler.minimum-allocation-vcores", "1"),
];

/// Each old name, then the key that it now sets.
const RENAMED: &[(&str, &str)] = &[
    ("dfs.umaskmode", "fs.permissions.umask-mode"),
    ("fs.default.name", "fs.defaultFS"),
    ("topology.node.switch.mapping.impl", "net.topology.node.switch.mapping.impl"),
    ("topology.script.file.name", "net.topology.script.file.name"),
    ("yarn.resourcemanager.display.per-user-apps", "yarn.webapp.filter-entity-list-by-user"),
    ("yarn.resourcemanager.system-metrics-publisher.enabled", "yarn.system-metrics-publisher.enabled"),
    ("yarn.resourcemanager.zk-acl", "hadoop.zk.acl"),
    ("yarn.resourcemanager.zk-auth", "hadoop.zk.auth"),
    ("yarn.resourcemanager.zk-timeout-ms", "hadoop.zk.timeout-ms"),
];

pub(crate) fn default_of(key: &str) -> Option<&'static str> {
    DEFAULTS.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
}

pub(crate) fn current_name(key: &str) -> &str {
    RENAMED.iter().find(|(old, _)| *old == key).map_or(key, |(_, new)| new)
}

/// What a daemon started by Hadoop's scripts would find. In a variable, these win over the files.
pub(crate) fn system_property(name: &str) -> Option<String> {
    let variable = |name: &str| env::var(name).ok().filter(|value| !value.is_empty());
    let uid = uzers::get_current_uid();
    match name {
        "user.name" => Some(match uzers::get_user_by_uid(uid) {
            Some(user) => user.name().to_string_lossy().into_owned(),
            None => uid.to_string(),
        }),
        "user.home" => {
            uzers::get_user_by_uid(uid).map(|user| user.home_dir().display().to_string()).or_else(|| variable("HOME"))
        }
        "user.dir" => env::current_dir().ok().map(|folder| folder.display().to_string()),
        "java.io.tmpdir" => Some("/tmp".to_owned()),
        "file.separator" => Some("/".to_owned()),
        "path.separator" => Some(":".to_owned()),
        "hadoop.home.dir" => variable("HADOOP_HOME"),
        "yarn.home.dir" => variable("HADOOP_YARN_HOME").or_else(|| variable("HADOOP_HOME")),
        "yarn.log.dir" | "hadoop.log.dir" => variable("YARN_LOG_DIR")
            .or_else(|| variable("HADOOP_LOG_DIR"))
            .or_else(|| variable("HADOOP_HOME").map(|home| format!("{home}/logs"))),
        _ => None,
    }
}
