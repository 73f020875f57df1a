//! How large the machine is, within the limits of the daemon's cgroup.

use std::fs;
use std::path::Path;

use heddle_conf::NodeSize;
use heddle_model::Resource;

/// The share of memory that containers get when no key says what to keep back, as in Hadoop's own detection.
const OFFERED_PERCENT: i64 = 80;

/// Blocks.
pub(crate) fn measure() -> Resource {
    let read = |path: &str| fs::read_to_string(path).unwrap_or_default();
    let installed = kib_field(&read("/proc/meminfo"), "MemTotal").unwrap_or(0);
    let limit = cgroup_memory_limit(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    let memory_mib = installed.min(limit.unwrap_or(u64::MAX)) >> 20;
    // This counts the affinity mask and the cgroup's quota.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    Resource::new(memory_mib.cast_signed(), cores as i64)
}

/// What the node offers to the RM: the configured amounts, and a share of the machine where there is none.
pub(crate) fn offer(size: &NodeSize, machine: Resource) -> Resource {
    let spare = match size.reserved_memory_mib {
        Some(reserved) => machine.memory() - reserved,
        None => machine.memory() * OFFERED_PERCENT / 100,
    };
    let cores = (machine.vcores() as f64 * size.vcores_per_core).round().max(1.0) as i64;
    Resource::new(size.memory_mib.unwrap_or(spare), size.vcores.unwrap_or(cores)) + size.custom
}

/// The bytes in a line of `/proc` such as `MemTotal:  1024 kB`.
pub(crate) fn kib_field(text: &str, name: &str) -> Option<u64> {
    let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
    value.split_whitespace().next()?.parse::<u64>().ok()?.checked_mul(1024)
}

/// The lowest limit on the process's cgroup or any above it, in either version of the hierarchy.
fn cgroup_memory_limit(membership: &str, mount: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (mount.join("memory"), "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group: &Path| fs::read_to_string(root.join(group).join(file)).ok()?.trim().parse::<u64>().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_above_the_process_binds() {
        let mount = tempfile::tempdir().unwrap();
        for (file, limit) in
            [("a/b/memory.max", "max\n"), ("a/memory.max", "5000\n"), ("memory/memory.limit_in_bytes", "700\n")]
        {
            let path = mount.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        assert_eq!(cgroup_memory_limit("0::/a/b\n", mount.path()), Some(5000));
        assert_eq!(cgroup_memory_limit("4:memory:/not/mounted\n0::/\n", mount.path()), Some(700));
        assert_eq!(cgroup_memory_limit("1:cpu:/a\n0::/\n", mount.path()), None);
    }

    #[test]
    fn keys_win_over_the_machine() {
        let machine = Resource::new(10_000, 8);
        let unset = NodeSize {
            memory_mib: None,
            vcores: None,
            reserved_memory_mib: None,
            vcores_per_core: 1.0,
            custom: Resource::ZERO,
        };
        assert_eq!(offer(&unset, machine), Resource::new(8000, 8));
        let shaped = NodeSize { reserved_memory_mib: Some(1000), vcores_per_core: 1.5, ..unset };
        assert_eq!(offer(&shaped, machine), Resource::new(9000, 12));
        let told = NodeSize { memory_mib: Some(64_000), vcores: Some(2), ..shaped };
        assert_eq!(offer(&told, machine), Resource::new(64_000, 2));
    }
}
