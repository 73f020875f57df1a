//! The auxiliary services: which one the NM runs itself, and which need a JVM.

use std::path::PathBuf;
use std::time::Duration;

use super::{NodeRecovery, absolute, is_variable_name, nm};
use crate::address::Address;
use crate::problem::quoted;
use crate::reader::Reader;

const SERVICES: &str = "yarn.nodemanager.aux-services";
const NATIVE: &str = "heddle.nodemanager.shuffle.native";
const SHUFFLE_CLASS: &str = "org.apache.hadoop.mapred.ShuffleHandler";
const SERVICE_KEYS: [&str; 4] = [".class", ".classpath", ".remote-classpath", ".system-classes"];
const MAPREDUCE_FILE: &str = "mapred-site.xml";

#[derive(Clone, Debug, Default)]
pub struct AuxiliarySettings {
    pub shuffle: Option<ShuffleSettings>,
    /// `None` where no service needs Java.
    pub jvm: Option<JvmSettings>,
}

/// MapReduce's shuffle, served by the NM itself.
#[derive(Clone, Debug)]
pub struct ShuffleSettings {
    pub name: String,
    pub address: Address,
    /// Whether a connection stays open even if its request does not ask for that.
    pub keep_alive: bool,
    pub keep_alive_time: Duration,
    pub max_connections: usize,
    pub index_cache_bytes: usize,
}

#[derive(Clone, Debug)]
pub struct JvmSettings {
    /// Each one's name and class. The JVM reads their class paths from the files.
    pub services: Vec<(String, String)>,
    /// `None` leaves it to `JAVA_HOME` and the `PATH`.
    pub java: Option<PathBuf>,
    pub options: Vec<String>,
    /// Hadoop's jars, in Java's form. `None` leaves it to `hadoop classpath`.
    pub class_path: Option<String>,
    /// The configuration folder.
    pub conf: PathBuf,
    /// Holds a folder for each service's state. `None` where recovery is off.
    pub recovery: Option<PathBuf>,
    /// How long the JVM may take to start, or to answer.
    pub timeout: Duration,
}

impl JvmSettings {
    pub const JAVA_KEY: &str = "heddle.nodemanager.aux-jvm.java";
    pub const CLASS_PATH_KEY: &str = "heddle.nodemanager.aux-jvm.classpath";
    pub const TIMEOUT_KEY: &str = "heddle.nodemanager.aux-jvm.timeout-ms";
}

impl AuxiliarySettings {
    pub(super) fn read(reader: &mut Reader, recovery: Option<&NodeRecovery>) -> AuxiliarySettings {
        // Files often describe a service that is not in use, under a name like that of one that is.
        for key in reader.keys_under(SERVICES) {
            if SERVICE_KEYS.iter().any(|end| key.ends_with(end)) {
                reader.accept(&key);
            }
        }
        let is_native = reader.boolean(NATIVE).unwrap_or(true);
        let (mut shuffle, mut hosted) = (None, Vec::new());
        for name in names(reader) {
            let key = |end: &str| format!("{SERVICES}.{name}.{end}");
            let [class, local, remote] = ["class", "classpath", "remote-classpath"]
                .map(|end| reader.text(&key(end)).filter(|value| !value.is_empty()));
            if local.is_some() && remote.is_some() {
                reader.error(&key("remote-classpath"), format!("cannot be set as well as {}", key("classpath")));
            }
            match class {
                None => reader.error(SERVICES, format!("the service {name} has no class; set {}", key("class"))),
                Some(class) if class == SHUFFLE_CLASS && is_native && shuffle.is_none() => {
                    shuffle = read_shuffle(reader, name);
                }
                Some(class) => hosted.push((name, class)),
            }
        }
        AuxiliarySettings {
            shuffle,
            jvm: Some(read_jvm(reader, hosted, recovery)).filter(|jvm| !jvm.services.is_empty()),
        }
    }
}

fn names(reader: &mut Reader) -> Vec<String> {
    let mut names = Vec::new();
    for name in reader.list(SERVICES).unwrap_or_default() {
        if !is_variable_name(&name) {
            let rule = "a name has only letters, digits and _, and does not start with a digit";
            reader.error(SERVICES, format!("{} cannot name a service: {rule}", quoted(&name)));
        } else if !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Hadoop's shuffle also reads MapReduce's file, which nothing else on a node does.
fn read_shuffle(node: &mut Reader, name: String) -> Option<ShuffleSettings> {
    let mut files = node.files().to_vec();
    let own = node.folder().join(MAPREDUCE_FILE);
    if own.try_exists().unwrap_or(true) && !files.contains(&own) {
        files.push(own);
    }
    let host = node.listen_address(&nm("address")).host;
    let (settings, (errors, warnings)) = match Reader::open_files(node.folder(), files) {
        Ok(mut reader) => (Some(shuffle(&mut reader, name, host)), reader.take_problems()),
        Err(error) => (None, (error.problems, Vec::new())),
    };
    errors.into_iter().for_each(|error| node.add_error(error));
    warnings.into_iter().for_each(|warning| node.add_warning(warning));
    settings
}

fn shuffle(reader: &mut Reader, name: String, host: String) -> ShuffleSettings {
    let key = |name: &str| format!("mapreduce.shuffle.{name}");
    if reader.boolean(&key("ssl.enabled")) == Some(true) {
        let remedy = format!("to run Hadoop's shuffle in a JVM instead, set {NATIVE} to false");
        reader.error(&key("ssl.enabled"), format!("asks for TLS, which Heddle's own shuffle does not have; {remedy}"));
    }
    let port = reader.integer(&key("port"), 0..=u16::MAX).unwrap_or(13562);
    let keep_alive_seconds = reader.integer(&key("connection-keep-alive.timeout"), i32::MIN..=i32::MAX).unwrap_or(5);
    // Hadoop takes anything below 1 to mean no limit.
    let max_connections = reader.integer(&key("max.connections"), i32::MIN..=i32::MAX).filter(|&most| most > 0);
    let index_cache_mib = reader.integer("mapreduce.reduce.shuffle.indexcache.mb", 0..=1_usize << 20).unwrap_or(10);
    ShuffleSettings {
        name,
        address: Address { host, port, source: reader.source(&key("port")) },
        keep_alive: reader.boolean(&key("connection-keep-alive.enable")).unwrap_or(true),
        keep_alive_time: Duration::from_secs(keep_alive_seconds.max(1).unsigned_abs().into()),
        max_connections: max_connections.map_or(1024, |most| most.unsigned_abs() as usize),
        index_cache_bytes: index_cache_mib << 20,
    }
}

fn read_jvm(reader: &mut Reader, services: Vec<(String, String)>, recovery: Option<&NodeRecovery>) -> JvmSettings {
    let options = reader.text("heddle.nodemanager.aux-jvm.opts").unwrap_or_default();
    let class_path = reader.list(JvmSettings::CLASS_PATH_KEY).filter(|items| !items.is_empty());
    JvmSettings {
        services,
        java: reader.path(JvmSettings::JAVA_KEY),
        options: options.split_whitespace().map(str::to_owned).collect(),
        class_path: class_path.map(|items| items.join(":")),
        conf: absolute(reader.folder().to_owned()),
        recovery: recovery.map(|recovery| recovery.folder.join("nm-aux-services")),
        timeout: reader.millis(JvmSettings::TIMEOUT_KEY).unwrap_or(Duration::from_secs(120)),
    }
}
