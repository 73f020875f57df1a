//! One container's cgroup, in every mount that the node uses. What touches its files blocks.

use std::collections::HashSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::time::{Duration, Instant};
use std::{fs, thread};

use heddle_model::Resource;
use rustix::process::{Pid, Signal, kill_process};
use tracing::warn;

use super::folder::{CgroupError, Folder};
use super::mounts::Version::{V1, V2};
use super::{Cpu, Memory};
use crate::executor::Executor;
use crate::process::BASH;

/// A process that outlasts this is stuck in the kernel.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);
/// Moves the shell itself, which the kernel calls 0, and then becomes the command after `--`.
const JOIN: &str = r#"while [ "$1" != -- ]; do echo 0 >"$1"; shift; done; shift; exec "$@""#;
const NVIDIA_MAJOR: u32 = 195;

pub(crate) struct Cgroup {
    /// With those of the controllers below.
    pub(super) folders: Vec<Folder>,
    pub(super) cpu: Option<(Folder, Cpu)>,
    pub(super) memory: Option<(Folder, Memory)>,
    pub(super) devices: Option<Folder>,
    pub(super) executor: Executor,
}

/// Why the kernel has killed a process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MemoryKill {
    OwnLimit,
    /// The machine, or a cgroup further up, had none left.
    Shortage,
}

impl Cgroup {
    /// It may exist already.
    pub(crate) fn create(&self, size: Resource) -> Result<(), CgroupError> {
        self.folders.iter().try_for_each(Folder::create)?;
        self.limit(size)
    }

    /// Arguments for bash that make it join, and only then run the command that follows them.
    pub(crate) fn join_command(&self) -> Vec<OsString> {
        // Moving a single thread, as v1 can, spares the kernel a lock on all of the machine's forks.
        let door = |folder: &Folder| folder.path.join(if folder.version == V1 { "tasks" } else { "cgroup.procs" });
        let doors = self.folders.iter().map(|folder| door(folder).into());
        ["-ec", JOIN, BASH].map(OsString::from).into_iter().chain(doors).chain(["--".into()]).collect()
    }

    pub(crate) fn limit(&self, size: Resource) -> Result<(), CgroupError> {
        if let Some((folder, cpu)) = &self.cpu {
            match folder.version {
                V1 => folder.write("cpu.shares", size.vcores().saturating_mul(1024).clamp(2, 262_144))?,
                V2 => folder.write("cpu.weight", size.vcores().saturating_mul(100).clamp(1, 10_000))?,
            }
            if cpu.is_strict {
                let share = size.vcores() as f64 / cpu.vcores as f64;
                folder.cap_cpu((share < 1.0).then_some(share * cpu.cores))?;
            }
        }
        if let Some((folder, memory)) = &self.memory {
            let hard = size.memory().saturating_mul(1 << 20);
            let soft = ((size.memory() as f64 * f64::from(memory.soft_percent) / 100.0) as i64).saturating_mul(1 << 20);
            if folder.version == V1 {
                folder.write("memory.limit_in_bytes", hard)?;
                folder.write("memory.soft_limit_in_bytes", soft)?;
                return folder.write("memory.swappiness", memory.swappiness);
            }
            if memory.swappiness == 0 && folder.has("memory.swap.max") {
                folder.write("memory.swap.max", 0)?;
            }
            if folder.has("memory.oom.group") {
                folder.write("memory.oom.group", 1)?;
            }
            folder.write("memory.max", hard)?;
            folder.write("memory.low", soft)?;
        }
        Ok(())
    }

    /// Does nothing without the devices controller.
    pub(crate) fn deny_gpus(&self, minors: &[u32]) -> Result<(), CgroupError> {
        let Some(folder) = &self.devices else { return Ok(()) };
        minors.iter().try_for_each(|minor| folder.write("devices.deny", format!("c {NVIDIA_MAJOR}:{minor} rwm")))
    }

    pub(crate) fn memory_kill(&self) -> Option<MemoryKill> {
        let (folder, _) = self.memory.as_ref()?;
        let events = if folder.version == V1 { "memory.oom_control" } else { "memory.events" };
        let met_limit = || match folder.version {
            V1 => folder.read("memory.failcnt").trim() != "0",
            V2 => folder.counter(events, "oom") > 0,
        };
        let cause = || if met_limit() { MemoryKill::OwnLimit } else { MemoryKill::Shortage };
        (folder.counter(events, "oom_kill") > 0).then(cause)
    }

    pub(crate) fn pids(&self) -> HashSet<i32> {
        let folders = self.folders.iter().flat_map(Folder::with_descendants);
        let lists: Vec<String> = folders.map(|folder| folder.read("cgroup.procs")).collect();
        // A process of another PID namespace is listed as 0.
        lists.iter().flat_map(|list| list.lines()).filter_map(|pid| pid.parse().ok()).filter(|&pid| pid > 0).collect()
    }

    /// Returns once it is empty. A failed write only makes that take more rounds.
    pub(crate) fn kill(&self) {
        let write_everywhere = |file: &str, value: &str| {
            self.folders.iter().filter(|folder| folder.has(file)).for_each(|folder| drop(folder.write(file, value)));
        };
        let deadline = Instant::now() + PATIENCE;
        while !self.pids().is_empty() {
            if Instant::now() > deadline {
                return warn!("SIGKILL did not end the processes {:?}", self.pids());
            }
            // With either of these, no process can escape by forking.
            write_everywhere("cgroup.kill", "1");
            write_everywhere("freezer.state", "FROZEN");
            let is_refused =
                |pid: &i32| Pid::from_raw(*pid).is_some_and(|pid| kill_process(pid, Signal::KILL).is_err());
            self.executor.signal_others(&Vec::from_iter(self.pids().into_iter().filter(is_refused)), Signal::KILL);
            write_everywhere("freezer.state", "THAWED");
            thread::sleep(POLL);
        }
    }

    /// Kills what is left in it.
    pub(crate) fn remove(&self) {
        self.kill();
        let deadline = Instant::now() + PATIENCE;
        for folder in self.folders.iter().flat_map(Folder::with_descendants).rev() {
            while let Err(error) = fs::remove_dir(&folder.path) {
                match error.kind() {
                    ErrorKind::NotFound => break,
                    // A process is no longer listed a moment before it lets go.
                    ErrorKind::ResourceBusy if Instant::now() < deadline => thread::sleep(POLL),
                    _ => {
                        warn!("{}", folder.failure("remove", error));
                        break;
                    }
                }
            }
        }
    }
}

impl CgroupError {
    /// Where v2 would kill, v1 turns down a limit that is below what is in use.
    pub(crate) fn is_memory_in_use(&self) -> bool {
        self.error.kind() == ErrorKind::ResourceBusy && self.path.ends_with("memory.limit_in_bytes")
    }
}
