//! The NodeManager's settings.

pub(crate) mod auxiliary;
pub(crate) mod executor;
pub(crate) mod isolation;
mod traits;
pub(crate) mod usage;

use std::collections::BTreeMap;
use std::path::{self, Path, PathBuf};
use std::time::Duration;

use heddle_model::{Resource, ResourceTypes};

use self::isolation::IsolationSettings;
use crate::address::{Address, Addresses, RM_TRACKER};
use crate::aggregation::{Aggregation, UploadSettings};
use crate::files::FileSettings;
use crate::problem::{ConfError, Loaded, Source};
use crate::reader::{Reader, SITE_FILES};
use crate::resources::{self, TYPES_FILE};
use crate::security::SecuritySettings;
use crate::unsupported::Trigger::True;
use crate::unsupported::{self, Feature};
use crate::web::WebAccess;

#[derive(Clone, Debug)]
pub struct NodeSettings {
    /// Where to bind the port that starts and stops containers.
    pub address: Address,
    /// Where to bind the web port.
    pub web: Address,
    pub web_access: WebAccess,
    pub security: SecuritySettings,
    /// The host by which peers reach this node. It is never a wildcard.
    pub host: String,
    pub rm: TrackerSettings,
    /// The largest RPC request.
    pub max_frame_bytes: usize,
    pub resource_types: ResourceTypes,
    pub size: NodeSize,
    /// The label that the node reports, which may be the empty one. `None` where it has no provider of labels.
    pub label: Option<String>,
    /// Each attribute's `prefix/name` and value. `None` where it has no provider of attributes.
    pub attributes: Option<Vec<(String, String)>>,
    pub local_dirs: Folders,
    pub log_dirs: Folders,
    /// How long an app's logs stay after it ends.
    pub log_retention: Duration,
    /// `None` where log aggregation is off.
    pub aggregation: Option<(Aggregation, UploadSettings)>,
    /// How long work folders, app folders and logs stay beyond their time, for debugging.
    pub delete_delay: Duration,
    pub launch: LaunchSettings,
    /// `None` where containers run as the NM's user.
    pub executor: Option<executor::ExecutorSettings>,
    pub memory: MemorySettings,
    pub isolation: IsolationSettings,
    pub cache: CacheSettings,
    pub auxiliary: auxiliary::AuxiliarySettings,
    pub files: FileSettings,
    pub disks: DiskSettings,
    pub usage: usage::UsageSettings,
    pub health_scripts: Vec<HealthScript>,
    /// Whether the scripts run once before the node registers.
    pub health_before_start: bool,
    /// `None` where containers do not outlive the NM.
    pub recovery: Option<NodeRecovery>,
}

#[derive(Clone, Debug)]
pub struct NodeRecovery {
    /// Absolute.
    pub folder: PathBuf,
    pub source: Source,
    /// Whether something starts the NM again whenever it stops, so that it leaves its containers running.
    pub is_supervised: bool,
}

#[derive(Clone, Debug)]
pub struct TrackerSettings {
    pub address: Addresses,
    /// How long to go on trying an RM that does not answer. `None` is for ever.
    pub max_wait: Option<Duration>,
    pub retry_interval: Duration,
    /// Whether containers live on when the RM tells the node to register again.
    pub keep_containers_on_resync: bool,
}

/// An amount that is `None` comes from the machine.
#[derive(Clone, Copy, Debug)]
pub struct NodeSize {
    pub memory_mib: Option<i64>,
    pub vcores: Option<i64>,
    /// What to keep back from the machine's memory.
    pub reserved_memory_mib: Option<i64>,
    pub vcores_per_core: f64,
    /// The amounts of the other types. Its memory and cores are zero.
    pub custom: Resource,
}

/// At least one absolute path, and none twice.
#[derive(Clone, Debug)]
pub struct Folders {
    pub paths: Vec<PathBuf>,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub struct LaunchSettings {
    /// The daemon's variables that containers get.
    pub env_whitelist: Vec<String>,
    /// Variables for every container. A value may name others with `$`.
    pub admin_env: BTreeMap<String, String>,
    /// Goes before every container's `PATH`.
    pub forced_path: Option<String>,
    pub home: String,
    /// Whether the launch script and a listing of the work folder go with the logs.
    pub debug_info: bool,
    /// The time from SIGTERM to SIGKILL.
    pub kill_delay: Duration,
    /// The shortest time from a failure to the retry that an AM has asked for.
    pub least_retry_pause: Duration,
    pub max_diagnostics_bytes: usize,
    /// How much of one log goes in diagnostics.
    pub log_tail_bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct MemorySettings {
    pub check_physical: bool,
    pub check_virtual: bool,
    /// The virtual limit, as a multiple of the physical one.
    pub virtual_ratio: f64,
    pub interval: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct CacheSettings {
    /// For public and private resources together.
    pub target_bytes: u64,
    pub parallel_fetches: usize,
    pub limits: ResourceLimits,
}

/// The most that one localized resource may hold, once unpacked.
#[derive(Clone, Copy, Debug)]
pub struct ResourceLimits {
    pub max_bytes: u64,
    pub max_entries: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct DiskSettings {
    /// `None` where disks are not checked.
    pub interval: Option<Duration>,
    /// The share of the local folders, and of the log folders, that a healthy node has usable.
    pub min_healthy: f32,
    /// A disk that goes past this is full.
    pub full: Headroom,
    /// A full disk is usable again once it is within this.
    pub recovered: Headroom,
}

#[derive(Clone, Copy, Debug)]
pub struct Headroom {
    pub max_used_percent: f32,
    pub min_free_mib: u64,
}

#[derive(Clone, Debug)]
pub struct HealthScript {
    pub name: String,
    pub path: PathBuf,
    pub args: Vec<String>,
    /// `None` where it runs only once.
    pub interval: Option<Duration>,
    pub timeout: Duration,
}

pub(crate) const NODE_FILES: &[&str] = &[SITE_FILES[0], SITE_FILES[1], TYPES_FILE, "node-resources.xml"];
const PREFIX: &str = "yarn.nodemanager.";
const INT_MAX: u64 = i32::MAX as u64;
const LONG_MAX: u64 = i64::MAX as u64;
const WHITELIST: &str = "JAVA_HOME HADOOP_COMMON_HOME HADOOP_HDFS_HOME HADOOP_CONF_DIR CLASSPATH_PREPEND_DISTCACHE \
    HADOOP_YARN_HOME HADOOP_HOME PATH LANG TZ";

const IGNORED: &[Feature] = &[
    Feature("yarn.nodemanager.aux-services.manifest.enabled", True, "auxiliary services listed in a manifest"),
    Feature("yarn.nodemanager.container-monitor.procfs-tree.smaps-based-rss.enabled", True, "memory read from smaps"),
    Feature("yarn.nodemanager.amrmproxy.enabled", True, "a proxy between AMs and the RM"),
];

impl ResourceLimits {
    pub const SIZE_KEY: &str = "heddle.nodemanager.localizer.max-resource-mb";
    pub const ENTRIES_KEY: &str = "heddle.nodemanager.localizer.max-resource-entries";
}

impl NodeRecovery {
    pub const FOLDER_KEY: &str = "yarn.nodemanager.recovery.dir";

    fn read(reader: &mut Reader, address: &Address) -> Option<NodeRecovery> {
        let is_supervised = reader.boolean(&nm("recovery.supervised")).unwrap_or(false);
        if reader.boolean(&nm("recovery.enabled")) != Some(true) {
            return None;
        }
        if address.port == 0 {
            let rule = "needs a fixed port in yarn.nodemanager.address, since the port is part of the node's name";
            reader.error(&nm("recovery.enabled"), rule);
        }
        if reader.text(Self::FOLDER_KEY).is_none_or(|text| text.is_empty()) {
            reader.error(Self::FOLDER_KEY, "names no folder");
        }
        let folder = absolute(reader.path(Self::FOLDER_KEY)?);
        Some(NodeRecovery { folder, source: reader.source(Self::FOLDER_KEY), is_supervised })
    }
}

impl NodeSettings {
    pub fn load(folder: &Path) -> Result<Loaded<NodeSettings>, ConfError> {
        let mut reader = Reader::open(folder, NODE_FILES)?;
        let settings = NodeSettings::read(&mut reader);
        reader.finish(settings)
    }

    pub(crate) fn read(reader: &mut Reader) -> NodeSettings {
        unsupported::check_daemon(reader);
        unsupported::warn(reader, IGNORED);
        let seconds = |reader: &mut Reader, name: &str, default: u64| {
            Duration::from_secs(reader.integer(&nm(name), 0..=INT_MAX).unwrap_or(default))
        };
        // Hadoop takes -1 to mean that nothing is ever deleted.
        let delete_delay = reader.integer(&nm("delete.debug-delay-sec"), -1..=INT_MAX.cast_signed()).unwrap_or(0);
        let resource_types = resources::read_types(reader);
        let isolation = IsolationSettings::read(reader, &resource_types);
        let address = reader.listen_address(&nm("address"));
        let recovery = NodeRecovery::read(reader, &address);
        let web_access = WebAccess::read(reader, "nodemanager");
        NodeSettings {
            security: SecuritySettings::of_node(reader, &address),
            address,
            web: reader.listen_address(web_access.http.scheme.node_key()),
            web_access,
            host: reader.public_address(&nm("address")).host,
            rm: tracker(reader),
            max_frame_bytes: reader.integer("ipc.maximum.data.length", 1..=INT_MAX as usize).unwrap_or(1),
            size: size(reader, &resource_types),
            resource_types,
            label: traits::label(reader),
            attributes: traits::attributes(reader),
            local_dirs: folders(reader, &nm("local-dirs")),
            log_dirs: folders(reader, &nm("log-dirs")),
            log_retention: seconds(reader, "log.retain-seconds", 10_800),
            aggregation: UploadSettings::read(reader),
            delete_delay: Duration::from_secs(u64::try_from(delete_delay).unwrap_or(INT_MAX)),
            launch: launch(reader),
            executor: executor::ExecutorSettings::read(reader),
            memory: memory(reader, isolation.kernel_limits_memory()),
            isolation,
            cache: cache(reader),
            auxiliary: auxiliary::AuxiliarySettings::read(reader, recovery.as_ref()),
            recovery,
            files: FileSettings::read(reader),
            disks: disks(reader),
            usage: usage::UsageSettings::read(reader),
            health_scripts: health_scripts(reader),
            health_before_start: reader.boolean(&nm("health-checker.run-before-startup")).unwrap_or(false),
        }
    }
}

fn nm(name: &str) -> String {
    format!("{PREFIX}{name}")
}

fn absolute(path: PathBuf) -> PathBuf {
    path::absolute(&path).unwrap_or(path)
}

fn tracker(reader: &mut Reader) -> TrackerSettings {
    let mut own_or_shared = |name: &str, least: i64| {
        let shared = reader.integer(&format!("yarn.{name}"), least..=i64::MAX);
        reader.integer(&nm(name), least..=i64::MAX).or(shared)
    };
    let max_wait = own_or_shared("resourcemanager.connect.max-wait.ms", -1).unwrap_or(900_000);
    let retry_interval = own_or_shared("resourcemanager.connect.retry-interval.ms", 0).unwrap_or(30_000);
    let work_preserving = reader.boolean("yarn.resourcemanager.work-preserving-recovery.enabled");
    TrackerSettings {
        address: reader.dial_addresses(RM_TRACKER),
        max_wait: u64::try_from(max_wait).ok().map(Duration::from_millis),
        retry_interval: Duration::from_millis(retry_interval.cast_unsigned()),
        keep_containers_on_resync: work_preserving.unwrap_or(true),
    }
}

fn size(reader: &mut Reader, types: &ResourceTypes) -> NodeSize {
    let mut custom = traits::amounts(reader, types);
    let [typed_memory, typed_vcores] = [0, 1].map(|at| Some(std::mem::take(&mut custom[at])).filter(|&own| own > 0));
    let mut unless_detected =
        |name: &str| reader.integer(&nm(name), -1..=INT_MAX.cast_signed()).filter(|&amount| amount >= 0);
    let (memory_mib, vcores) = (unless_detected("resource.memory-mb"), unless_detected("resource.cpu-vcores"));
    let reserved_memory_mib = unless_detected("resource.system-reserved-memory-mb");
    let multiplier = reader.float(&nm("resource.pcores-vcores-multiplier"), 0.01..=f32::MAX).unwrap_or(1.0);
    let percent = cpu_percent(reader);
    let vcores_per_core = f64::from(multiplier) * f64::from(percent) / 100.0;
    let (memory_mib, vcores) = (typed_memory.or(memory_mib), typed_vcores.or(vcores));
    NodeSize { memory_mib, vcores, reserved_memory_mib, vcores_per_core, custom }
}

fn cpu_percent(reader: &mut Reader) -> u32 {
    reader.integer(&nm("resource.percentage-physical-cpu-limit"), 1..=100).unwrap_or(100)
}

fn folders(reader: &mut Reader, key: &str) -> Folders {
    let items = reader.list(key).unwrap_or_default();
    if items.is_empty() {
        reader.error(key, "names no folder");
    }
    let mut paths = Vec::new();
    for item in items {
        match reader.path_in(key, &item).map(path::absolute) {
            Some(Ok(path)) if !paths.contains(&path) => paths.push(path.components().collect()),
            Some(Err(error)) => reader.error(key, format!("{item:?} cannot be used: {error}")),
            Some(Ok(_)) | None => {}
        }
    }
    Folders { paths, source: reader.source(key) }
}

fn launch(reader: &mut Reader) -> LaunchSettings {
    let whitelist = reader.list(&nm("env-whitelist"));
    let kill_delay = reader.integer(&nm("sleep-delay-before-sigkill.ms"), 0..=INT_MAX).unwrap_or(250);
    let retry_pause = reader.integer(&nm("container-retry-minimum-interval-ms"), 0..=INT_MAX).unwrap_or(1000);
    let mut bytes = |name: &str, default: usize| reader.integer(&nm(name), 0..=1 << 20).unwrap_or(default);
    LaunchSettings {
        max_diagnostics_bytes: bytes("container-diagnostics-maximum-size", 10_000),
        log_tail_bytes: bytes("container.stderr.tail.bytes", 4096),
        env_whitelist: whitelist.unwrap_or_else(|| WHITELIST.split_whitespace().map(str::to_owned).collect()),
        admin_env: admin_env(reader),
        forced_path: reader.text(&nm("force.path")).filter(|path| !path.is_empty()),
        home: reader.text(&nm("user-home-dir")).unwrap_or_else(|| "/home/".to_owned()),
        debug_info: reader.boolean(&nm("log-container-debug-info.enabled")).unwrap_or(true),
        kill_delay: Duration::from_millis(kill_delay),
        least_retry_pause: Duration::from_millis(retry_pause),
    }
}

/// The list `A=1,B=2`, and keys such as `admin-env.C` for values with commas.
fn admin_env(reader: &mut Reader) -> BTreeMap<String, String> {
    let key = nm("admin-env");
    let listed = reader.list(&key).unwrap_or_else(|| vec!["MALLOC_ARENA_MAX=$MALLOC_ARENA_MAX".to_owned()]);
    let mut variables = BTreeMap::new();
    let mut add = |reader: &mut Reader, key: &str, name: &str, value: &str| {
        if isolation::is_other_runtime(name, value) {
            reader.error(key, format!("asks for the container runtime {value:?}, which Heddle does not have"));
        } else if is_variable_name(name) {
            variables.insert(name.to_owned(), value.to_owned());
        } else {
            reader.error(key, format!("{name:?} is not a name that a shell variable can have"));
        }
    };
    for item in listed {
        match item.split_once('=') {
            Some((name, value)) => add(reader, &key, name.trim(), value.trim()),
            None => reader.warn(&key, format!("{item:?} is ignored, because it is not of the form NAME=VALUE")),
        }
    }
    let prefix = format!("{key}.");
    for key in reader.keys_under(&prefix) {
        let value = reader.text(&key).unwrap_or_default();
        add(reader, &key, &key[prefix.len()..], &value);
    }
    variables
}

/// Whether a shell can export a variable of this name.
pub fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

fn memory(reader: &mut Reader, kernel_limits: bool) -> MemorySettings {
    let monitored = reader.boolean(&nm("container-monitor.enabled")).unwrap_or(true);
    let interval = reader.integer(&nm("resource-monitor.interval-ms"), i64::MIN..=i64::MAX);
    let interval = reader.integer(&nm("container-monitor.interval-ms"), i64::MIN..=i64::MAX).or(interval);
    let interval = interval.unwrap_or(3000);
    let monitored = monitored && interval > 0;
    MemorySettings {
        // A sum over processes counts shared pages many times, and the kernel does not.
        check_physical: reader.boolean(&nm("pmem-check-enabled")).unwrap_or(true) && monitored && !kernel_limits,
        check_virtual: reader.boolean(&nm("vmem-check-enabled")).unwrap_or(false) && monitored,
        virtual_ratio: reader.float(&nm("vmem-pmem-ratio"), 1.0..=f32::MAX).map_or(2.1, f64::from),
        interval: Duration::from_millis(interval.max(1).cast_unsigned()),
    }
}

fn cache(reader: &mut Reader) -> CacheSettings {
    let mut bytes = |key: &str, default_mib: u64| reader.integer(key, 0..=1 << 40).unwrap_or(default_mib) << 20;
    let target_bytes = bytes(&nm("localizer.cache.target-size-mb"), 10_240);
    let max_bytes = bytes(ResourceLimits::SIZE_KEY, 32_768);
    let max_entries = reader.integer(ResourceLimits::ENTRIES_KEY, 1..=INT_MAX).unwrap_or(1_000_000);
    let parallel_fetches = reader.integer(&nm("localizer.fetch.thread-count"), 1..=10_000).unwrap_or(4);
    CacheSettings { target_bytes, parallel_fetches, limits: ResourceLimits { max_bytes, max_entries } }
}

fn disks(reader: &mut Reader) -> DiskSettings {
    let key = |name: &str| nm(&format!("disk-health-checker.{name}"));
    let mut switch = |name: &str| reader.boolean(&key(name)).unwrap_or(true);
    let enabled = switch("enable");
    let (by_share, by_size) =
        (switch("disk-utilization-threshold.enabled"), switch("disk-free-space-threshold.enabled"));

    let mut percent = |name: &str| reader.float(&key(name), 0.0..=f32::MAX).filter(|_| by_share);
    let most = percent("max-disk-utilization-per-disk-percentage").unwrap_or(if by_share { 90.0 } else { 100.0 });
    let most_to_recover = percent("disk-utilization-watermark-low-per-disk-percentage").unwrap_or(most).min(most);
    let mut mib = |name: &str| reader.integer(&key(name), 0..=LONG_MAX).filter(|_| by_size).unwrap_or(0);
    let least = mib("min-free-space-per-disk-mb");
    let least_to_recover = mib("min-free-space-per-disk-watermark-high-mb").max(least);
    DiskSettings {
        interval: Some(reader.millis(&key("interval-ms")).unwrap_or(Duration::from_secs(120))).filter(|_| enabled),
        min_healthy: reader.float(&key("min-healthy-disks"), 0.0..=1.0).unwrap_or(0.25),
        full: Headroom { max_used_percent: most, min_free_mib: least },
        recovered: Headroom { max_used_percent: most_to_recover, min_free_mib: least_to_recover },
    }
}

fn health_scripts(reader: &mut Reader) -> Vec<HealthScript> {
    let key = |name: &str| nm(&format!("health-checker.{name}"));
    let interval = reader.integer(&key("interval-ms"), 0..=LONG_MAX).unwrap_or(600_000);
    let timeout = reader.millis(&key("timeout-ms")).unwrap_or(Duration::from_secs(1200));
    let names = reader.list(&key("scripts")).unwrap_or_else(|| vec!["script".to_owned()]);
    let read = |name: String| {
        let own = |setting: &str| key(&format!("{name}.{setting}"));
        let args = reader.list(&own("opts")).unwrap_or_default();
        let own_interval = reader.integer(&own("interval-ms"), 0..=LONG_MAX).filter(|&ms| ms > 0);
        let interval = Some(own_interval.unwrap_or(interval)).filter(|&ms| ms > 0).map(Duration::from_millis);
        let timeout = reader.millis(&own("timeout-ms")).unwrap_or(timeout);
        let path = path::absolute(reader.path(&own("path"))?).ok()?;
        if !path.is_file() || rustix::fs::access(&path, rustix::fs::Access::EXEC_OK).is_err() {
            reader.warn(&own("path"), format!("is ignored, because {} is not an executable file", path.display()));
            return None;
        }
        Some(HealthScript { name, path, args, interval, timeout })
    };
    names.into_iter().filter_map(read).collect()
}
