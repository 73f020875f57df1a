//! The node's hierarchy of cgroups, in v2, v1 or both. Everything here blocks.
//!
//! The kernel gives each controller to one mount, so what is mounted decides the version.

mod folder;
mod group;
mod mounts;

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::io;
use std::process::Command;

use heddle_conf::{CgroupSettings, Problem, Source};
use heddle_model::{ContainerId, Resource};
use tracing::{info, warn};

pub(crate) use folder::CgroupError;
pub(crate) use group::{Cgroup, MemoryKill};

use self::folder::Folder;
use self::mounts::{Mount, Version};
use crate::executor::Executor;
use crate::process::BASH;

const PROBE: &str = "heddle-probe";

/// The parent of the containers' cgroups.
#[derive(Default)]
pub(crate) struct Cgroups {
    folders: Vec<Folder>,
    /// A second node would take this one's containers for leftovers.
    locks: Vec<File>,
    cpu: Option<(Folder, Cpu)>,
    /// Only where the limit is enforced.
    memory: Option<(Folder, Memory)>,
    devices: Option<Folder>,
    executor: Executor,
}

#[derive(Clone, Copy)]
struct Cpu {
    is_strict: bool,
    /// What all containers together may use.
    cores: f64,
    /// What the node offers those cores as.
    vcores: i64,
}

#[derive(Clone, Copy)]
struct Memory {
    soft_percent: f32,
    swappiness: u8,
}

impl Cgroups {
    /// Takes over the hierarchy, clears what an earlier run left there and is not `kept`, and tries it out.
    pub(crate) fn open(
        settings: &CgroupSettings,
        offer: Resource,
        machine: Resource,
        has_gpus: bool,
        kept: &BTreeSet<ContainerId>,
        executor: Executor,
    ) -> Result<Cgroups, Problem> {
        let (mounts, mut cgroups) = (mounts::find(&settings.mount_paths), Cgroups { executor, ..Cgroups::default() });
        let unusable = |error: CgroupError| {
            let advice = "the NM's user must own this hierarchy, or be able to create it";
            settings.hierarchy_source.problem(format!("cgroups cannot be used: {error}; {advice}"))
        };
        let having = |controller: &str| mounts.iter().find(|mount| mount.has(controller));
        let mut require = |controller: &str, source: &Source| {
            let mount =
                having(controller).ok_or_else(|| absent(settings, source, &format!("the {controller} controller")))?;
            let folder = cgroups.claim(mount, settings).map_err(unusable)?;
            hand_down(controller, mount, &folder).map(|()| folder).map_err(unusable)
        };
        let cpu = settings.cpu.as_ref().map(|cpu| require("cpu", &cpu.source)).transpose()?;
        let memory = settings.memory.as_ref().map(|memory| require("memory", &memory.source)).transpose()?;
        let devices =
            having("devices").filter(|_| has_gpus).map(|_| require("devices", &settings.source)).transpose()?;

        cgroups.devices = devices;
        cgroups.cpu = cpu.zip(settings.cpu.as_ref()).map(|(folder, limits)| {
            let cores = machine.vcores() as f64 * f64::from(limits.percent) / 100.0;
            (folder, Cpu { is_strict: limits.is_strict, cores, vcores: offer.vcores().max(1) })
        });
        cgroups.memory =
            memory.zip(settings.memory.as_ref().filter(|limits| limits.is_enforced)).map(|(folder, limits)| {
                (folder, Memory { soft_percent: limits.soft_percent, swappiness: limits.swappiness })
            });

        // A kill is certain only in v2 or the freezer. Limits are of use without either.
        if cgroups.folders.iter().all(|folder| folder.version == Version::V1) {
            let v2 = mounts.iter().find(|mount| mount.version == Version::V2);
            let holder = v2.filter(|_| settings.prefers_v2).or(having("freezer")).or(v2);
            match (holder.map(|mount| cgroups.claim(mount, settings)), cgroups.folders.is_empty()) {
                (None, true) => return Err(absent(settings, &settings.source, "v2 or the freezer controller")),
                (Some(Err(error)), true) => return Err(unusable(error)),
                (Some(Err(error)), false) => warn!("A process that keeps forking may outlive its container: {error}"),
                _ => {}
            }
        }

        cgroups.clear_leftovers(kept);
        cgroups.cap_cpu(machine).and_then(|()| cgroups.probe()).map_err(unusable)?;
        let places: Vec<String> = cgroups.folders.iter().map(|folder| folder.path.display().to_string()).collect();
        info!("Containers get cgroups below {}", places.join(" and "));
        Ok(cgroups)
    }

    /// It does not exist until [`Cgroup::create`].
    pub(crate) fn of(&self, id: ContainerId) -> Cgroup {
        self.child(&id.to_string())
    }

    pub(crate) fn can_deny_devices(&self) -> bool {
        self.devices.is_some()
    }

    /// Lets another node have the hierarchy.
    pub(crate) fn release(&self) {
        for lock in &self.locks {
            let _ = lock.unlock();
        }
    }

    fn child(&self, name: &str) -> Cgroup {
        Cgroup {
            folders: self.folders.iter().map(|folder| folder.child(name)).collect(),
            cpu: self.cpu.as_ref().map(|(folder, cpu)| (folder.child(name), *cpu)),
            memory: self.memory.as_ref().map(|(folder, memory)| (folder.child(name), *memory)),
            devices: self.devices.as_ref().map(|folder| folder.child(name)),
            executor: self.executor.clone(),
        }
    }

    fn claim(&mut self, mount: &Mount, settings: &CgroupSettings) -> Result<Folder, CgroupError> {
        let folder = Folder { path: mount.path.join(&settings.hierarchy), version: mount.version };
        if self.folders.contains(&folder) {
            return Ok(folder);
        }
        folder.create()?;
        rustix::fs::access(&folder.path, rustix::fs::Access::WRITE_OK)
            .map_err(|error| folder.failure("write to", error.into()))?;
        let lock = File::open(&folder.path).map_err(|error| folder.failure("open", error))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => folder.failure("share", io::Error::other("another NodeManager is using it")),
            TryLockError::Error(error) => folder.failure("lock", error),
        })?;
        self.locks.push(lock);
        self.folders.push(folder.clone());
        Ok(folder)
    }

    fn clear_leftovers(&self, kept: &BTreeSet<ContainerId>) {
        let children = self.folders.iter().flat_map(Folder::children);
        let ids = children.filter_map(|child| child.path.file_name()?.to_str()?.parse().ok());
        let ids: BTreeSet<ContainerId> = ids.filter(|id| !kept.contains(id)).collect();
        ids.iter().for_each(|&id| self.of(id).remove());
        if !ids.is_empty() {
            warn!("Cleared the cgroups of {} containers that an earlier run left", ids.len());
        }
    }

    fn cap_cpu(&self, machine: Resource) -> Result<(), CgroupError> {
        let Some((folder, cpu)) = &self.cpu else { return Ok(()) };
        // An earlier run may have set a cap. One that cannot be lifted is the operator's.
        let _ = folder.cap_cpu(None);
        if cpu.cores < machine.vcores() as f64 { folder.cap_cpu(Some(cpu.cores)) } else { Ok(()) }
    }

    /// Does all that a launch does, since the rights to make a cgroup, to limit it and to join it are separate.
    fn probe(&self) -> Result<(), CgroupError> {
        let (cgroup, Some(folder)) = (self.child(PROBE), self.folders.first()) else { return Ok(()) };
        let join = || {
            let output = Command::new(BASH).env_clear().args(cgroup.join_command()).output()?;
            let complaint = || io::Error::other(String::from_utf8_lossy(&output.stderr).trim());
            if output.status.success() { Ok(()) } else { Err(complaint()) }
        };
        let made = cgroup.create(Resource::new(64, 1)).and_then(|()| cgroup.deny_gpus(&[0]));
        let outcome = made.and_then(|()| join().map_err(|error| folder.failure("move a process below", error)));
        cgroup.remove();
        outcome
    }
}

/// In v2, a cgroup has a controller only if every cgroup above it passes that on.
fn hand_down(controller: &str, mount: &Mount, hierarchy: &Folder) -> Result<(), CgroupError> {
    const FILE: &str = "cgroup.subtree_control";
    let line =
        hierarchy.path.ancestors().take_while(|path| mount.version == Version::V2 && path.starts_with(&mount.path));
    for path in line.collect::<Vec<_>>().into_iter().rev() {
        let folder = Folder { path: path.to_owned(), version: Version::V2 };
        if !folder.read(FILE).split_whitespace().any(|enabled| enabled == controller) {
            folder.write(FILE, format!("+{controller}"))?;
        }
    }
    Ok(())
}

fn absent(settings: &CgroupSettings, source: &Source, what: &str) -> Problem {
    let folders: Vec<String> = settings.mount_paths.iter().map(|path| path.display().to_string()).collect();
    let place = if folders.is_empty() { "on this machine".to_owned() } else { format!("in {}", folders.join(" or ")) };
    source.problem(format!("asks for cgroups with {what}, and none are mounted {place}"))
}
