//! What keeps a node's containers apart: cgroups, GPUs and runtimes.

use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use heddle_model::ResourceTypes;

use super::{cpu_percent, nm};
use crate::problem::{Source, quoted};
use crate::reader::Reader;
use crate::unsupported::Trigger::{OtherThan, True};
use crate::unsupported::{self, Feature};

#[derive(Clone, Debug)]
pub struct IsolationSettings {
    pub cgroups: Option<CgroupSettings>,
    pub gpus: Option<GpuSettings>,
}

#[derive(Clone, Debug)]
pub struct CgroupSettings {
    /// The first key that asks for cgroups.
    pub source: Source,
    /// The parent of the containers' cgroups, relative to each mount.
    pub hierarchy: PathBuf,
    pub hierarchy_source: Source,
    /// Each is a v2 mount, or a folder of v1 mounts. Where there is none, the kernel is asked.
    pub mount_paths: Vec<PathBuf>,
    /// Whether a v2 mount holds the processes even where the limits come from v1.
    pub prefers_v2: bool,
    pub cpu: Option<CpuLimits>,
    pub memory: Option<MemoryLimits>,
}

#[derive(Clone, Debug)]
pub struct CpuLimits {
    pub source: Source,
    /// Whether a container is held to its share even while cores are idle.
    pub is_strict: bool,
    /// How much of the machine all containers together may use.
    pub percent: u32,
}

#[derive(Clone, Debug)]
pub struct MemoryLimits {
    pub source: Source,
    /// Otherwise the kernel only counts.
    pub is_enforced: bool,
    /// The part of a container's memory that is the last to be reclaimed.
    pub soft_percent: f32,
    pub swappiness: u8,
}

#[derive(Clone, Debug)]
pub struct GpuSettings {
    /// Where GPUs are among the resource types.
    pub position: usize,
    pub list: GpuList,
}

#[derive(Clone, Debug)]
pub enum GpuList {
    Given(Vec<Gpu>),
    Discovered {
        /// `nvidia-smi` or its folder. `None` leaves it to the `PATH`.
        program: Option<PathBuf>,
        source: Source,
        timeout: Duration,
        /// Otherwise a node that cannot list its GPUs offers none.
        is_required: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gpu {
    /// As `nvidia-smi` numbers them.
    pub index: u32,
    /// The N of `/dev/nvidiaN`.
    pub minor: u32,
}

const HANDLER: &str = "yarn.nodemanager.linux-container-executor.resources-handler.class";
const DEFAULT_HANDLER: &str = "org.apache.hadoop.yarn.server.nodemanager.util.DefaultLCEResourcesHandler";
const CGROUPS_HANDLER: &str = "org.apache.hadoop.yarn.server.nodemanager.util.CgroupsLCEResourcesHandler";
const RUNTIMES: &str = "yarn.nodemanager.runtime.linux.allowed-runtimes";
const PLAIN_RUNTIME: &str = "default";

const REFUSED: &[Feature] = &[
    Feature("yarn.nodemanager.runtime.linux.type", OtherThan(&[PLAIN_RUNTIME]), "another container runtime"),
    Feature("yarn.nodemanager.runtime.linux.sandbox-mode", OtherThan(&["disabled"]), "a sandbox for Java"),
];

const IGNORED: &[Feature] = &[
    Feature(HANDLER, OtherThan(&[DEFAULT_HANDLER, CGROUPS_HANDLER]), "limits set by a Java class"),
    Feature("yarn.nodemanager.elastic-memory-control.enabled", True, "one limit on all containers' memory"),
    Feature("yarn.nodemanager.resource.disk.enabled", True, "shares of the disks"),
    Feature("yarn.nodemanager.resource.network.enabled", True, "shares of the network"),
    Feature("yarn.nodemanager.numa-awareness.enabled", True, "placing containers on NUMA nodes"),
];

impl CgroupSettings {
    /// Asks for cgroups without asking for a limit.
    pub const KEY: &str = "heddle.nodemanager.cgroups.enabled";
}

impl GpuSettings {
    pub const RESOURCE: &str = "yarn.io/gpu";
}

impl IsolationSettings {
    pub(super) fn read(reader: &mut Reader, types: &ResourceTypes) -> IsolationSettings {
        unsupported::refuse(reader, REFUSED);
        unsupported::warn(reader, IGNORED);
        check_runtimes(reader);
        IsolationSettings { cgroups: cgroups(reader), gpus: gpus(reader, types) }
    }

    pub(super) fn kernel_limits_memory(&self) -> bool {
        self.cgroups.as_ref().and_then(|cgroups| cgroups.memory.as_ref()).is_some_and(|memory| memory.is_enforced)
    }
}

/// Whether a container's variable asks for more than a plain process, such as Docker.
pub fn is_other_runtime(name: &str, value: &str) -> bool {
    name == "YARN_CONTAINER_RUNTIME_TYPE" && !["", PLAIN_RUNTIME].contains(&value.trim().to_lowercase().as_str())
}

fn check_runtimes(reader: &mut Reader) {
    let listed = reader.list(RUNTIMES).unwrap_or_default();
    let others: Vec<&str> =
        listed.iter().map(String::as_str).filter(|name| !name.eq_ignore_ascii_case(PLAIN_RUNTIME)).collect();
    let names = quoted(&others.join(","));
    if !others.is_empty() && others.len() == listed.len() {
        reader.error(RUNTIMES, format!("allows only {names}, which Heddle does not have; to run without, add default"));
    } else if !others.is_empty() {
        reader.warn(RUNTIMES, format!("Heddle does not have {names}, and refuses a container that asks for it"));
    }
}

/// The key's source, if it is true.
fn switch(reader: &mut Reader, key: &str) -> Option<Source> {
    reader.boolean(key)?.then(|| reader.source(key))
}

fn cgroups(reader: &mut Reader) -> Option<CgroupSettings> {
    let key = |name: &str| nm(&format!("linux-container-executor.cgroups.{name}"));
    let is_strict = reader.boolean(&key("strict-resource-usage")).unwrap_or(false);
    let percent = cpu_percent(reader);
    let by_handler = reader.text(HANDLER).filter(|class| class.eq_ignore_ascii_case(CGROUPS_HANDLER));
    let cpu = switch(reader, &nm("resource.cpu.enabled")).or(by_handler.map(|_| reader.source(HANDLER)));
    let cpu = cpu.map(|source| CpuLimits { source, is_strict, percent });
    let memory = memory(reader);

    let paths = ["mount-path", "v2.mount-path"].map(|name| reader.path(&key(name)));
    let mut mount_paths: Vec<PathBuf> = paths.into_iter().flatten().collect();
    let wants_mounting = reader.boolean(&key("mount")).unwrap_or(false);
    let prefers_v2 = reader.boolean(&key("v2.enabled")).unwrap_or(false);
    let hierarchy_key = key("hierarchy");
    reader.accept(&hierarchy_key);
    let sources = [cpu.as_ref().map(|cpu| &cpu.source), memory.as_ref().map(|memory| &memory.source)];
    let source = sources.into_iter().flatten().next().cloned().or(switch(reader, CgroupSettings::KEY))?;

    if wants_mounting {
        reader.warn(&key("mount"), "is ignored, as are the mount paths: Heddle uses the cgroups that are mounted");
        mount_paths.clear();
    }
    let hierarchy = reader.parsed(&hierarchy_key, "a path below the cgroups' root, such as /hadoop-yarn", below_root);
    let (hierarchy, hierarchy_source) = (hierarchy.unwrap_or("hadoop-yarn".into()), reader.source(&hierarchy_key));
    Some(CgroupSettings { source, hierarchy, hierarchy_source, mount_paths, prefers_v2, cpu, memory })
}

fn below_root(text: &str) -> Option<PathBuf> {
    let path: PathBuf = Path::new(text.trim_start_matches('/')).components().collect();
    let is_plain = path.components().all(|part| matches!(part, Component::Normal(_)));
    (is_plain && path.file_name().is_some()).then_some(path)
}

fn memory(reader: &mut Reader) -> Option<MemoryLimits> {
    let key = |name: &str| nm(&format!("resource.memory.{name}"));
    let is_enforced = reader.boolean(&key("enforced")).unwrap_or(true);
    let soft_percent = reader.float(&key("cgroups.soft-limit-percentage"), 0.0..=100.0).unwrap_or(90.0);
    let swappiness = reader.integer(&key("cgroups.swappiness"), 0..=100).unwrap_or(0);
    Some(MemoryLimits { source: switch(reader, &key("enabled"))?, is_enforced, soft_percent, swappiness })
}

fn gpus(reader: &mut Reader, types: &ResourceTypes) -> Option<GpuSettings> {
    let plugins_key = nm("resource-plugins");
    let key = |name: &str| format!("{plugins_key}.gpu.{name}");
    let (devices_key, program_key) = (key("allowed-gpu-devices"), key("path-to-discovery-executables"));
    let devices = reader.text(&devices_key).filter(|text| !text.eq_ignore_ascii_case("auto"));
    let discovered = GpuList::Discovered {
        program: reader.path(&program_key),
        source: reader.source(&program_key),
        timeout: reader.millis(&key("discovery-timeout")).unwrap_or(Duration::from_secs(10)),
        is_required: reader.boolean(&format!("{plugins_key}.fail-fast")).unwrap_or(true),
    };

    let plugins = reader.list(&plugins_key).unwrap_or_default();
    for other in plugins.iter().filter(|name| *name != GpuSettings::RESOURCE) {
        reader.warn(&plugins_key, format!("{} is ignored, because Heddle has no such plugin", quoted(other)));
    }
    let name = plugins.iter().find(|name| *name == GpuSettings::RESOURCE)?;
    let Some(position) = types.position(name) else {
        reader.error(&plugins_key, format!("{name} is not among yarn.resource-types; add it there"));
        return None;
    };
    let expected = "auto, or a list of INDEX:MINOR such as 0:0,1:1, with no index or minor number twice";
    let list = match devices {
        Some(_) => GpuList::Given(reader.parsed(&devices_key, expected, parse_gpus)?),
        None => discovered,
    };
    Some(GpuSettings { position, list })
}

fn parse_gpus(text: &str) -> Option<Vec<Gpu>> {
    let mut gpus: Vec<Gpu> = Vec::new();
    for item in text.split([',', '\n']).filter(|item| !item.trim().is_empty()) {
        let (index, minor) = item.split_once(':')?;
        // The driver keeps the minor number 255 for itself.
        let number = |text: &str| text.trim().parse().ok().filter(|&number| number < 255);
        let gpu = Gpu { index: number(index)?, minor: number(minor)? };
        if gpus.iter().any(|other| other.index == gpu.index || other.minor == gpu.minor) {
            return None;
        }
        gpus.push(gpu);
    }
    Some(gpus)
}
