//! What the containers and the whole machine really use, for heartbeats to report.

use std::collections::HashMap;
use std::fs;
use std::time::{Duration, Instant};

use crate::machine::kib_field;
use crate::node::Node;
use crate::process::Process;
use crate::{blocking, layout};

#[derive(Clone, Copy, Default)]
pub(crate) struct Utilization {
    /// Its `cpu` counts the node's vcores.
    pub(crate) containers: Use,
    /// Its `cpu` counts cores.
    pub(crate) machine: Use,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Use {
    pub(crate) physical_bytes: u64,
    pub(crate) virtual_bytes: u64,
    pub(crate) cpu: f32,
}

/// The counters at one moment. Use of the CPU is the difference between two.
struct Sample {
    at: Instant,
    memory: String,
    busy_ticks: u64,
    processes: HashMap<(i32, u64), Process>,
}

pub(crate) async fn keep_measuring(node: &Node, interval: Duration) {
    let cores = blocking(|| std::thread::available_parallelism().map_or(1, usize::from)).await;
    let cores_offered = cores as f32 * node.settings.usage.cpu_percent as f32 / 100.0;
    let mut last = Sample::take(node).await;
    loop {
        let sample = Sample::take(node).await;
        let vcores_per_core = node.tally.lock().size.vcores() as f32 / cores_offered;
        let ticks = sample.at.duration_since(last.at).max(interval).as_secs_f32() * ticks_per_second();
        *node.utilization.lock() = Some(Utilization {
            containers: sample.containers_since(&last, vcores_per_core / ticks),
            machine: sample.machine_since(&last, 1.0 / ticks),
        });
        last = sample;
        tokio::time::sleep(interval).await;
    }
}

fn ticks_per_second() -> f32 {
    rustix::param::clock_ticks_per_second() as f32
}

impl Sample {
    async fn take(node: &Node) -> Sample {
        let mut processes = Vec::new();
        if node.ledger.lock().records().any(|record| record.launched && record.outcome.is_none()) {
            let user_caches = layout::below_each(&node.disks.local.all, layout::USER_CACHE);
            processes = node.processes.snapshot().await.with_descendants(|process| process.comes_from(&user_caches));
        }
        let read = |path| fs::read_to_string(path).unwrap_or_default();
        let [memory, stat] = blocking(move || ["/proc/meminfo", "/proc/stat"].map(read)).await;
        let processes = processes.into_iter().map(|process| ((process.pid, process.started), process)).collect();
        Sample { at: Instant::now(), memory, busy_ticks: busy_ticks(&stat), processes }
    }

    fn containers_since(&self, last: &Sample, cpu_per_tick: f32) -> Use {
        let mut total = Use::default();
        for (identity, process) in &self.processes {
            let before = last.processes.get(identity).map_or(0, |process| process.cpu_ticks);
            total.physical_bytes = total.physical_bytes.saturating_add(process.resident_bytes);
            total.virtual_bytes = total.virtual_bytes.saturating_add(process.virtual_bytes);
            total.cpu += process.cpu_ticks.saturating_sub(before) as f32 * cpu_per_tick;
        }
        total
    }

    /// As in Hadoop, a machine's virtual memory is its physical memory and its swap.
    fn machine_since(&self, last: &Sample, cpu_per_tick: f32) -> Use {
        let bytes = |name| kib_field(&self.memory, name).unwrap_or(0);
        let physical_bytes = bytes("MemTotal").saturating_sub(bytes("MemAvailable"));
        Use {
            physical_bytes,
            virtual_bytes: physical_bytes + bytes("SwapTotal").saturating_sub(bytes("SwapFree")),
            cpu: self.busy_ticks.saturating_sub(last.busy_ticks) as f32 * cpu_per_tick,
        }
    }
}

/// The first line of `/proc/stat` begins with the times in user code, in nice code and in the kernel.
fn busy_ticks(stat: &str) -> u64 {
    stat.split_ascii_whitespace().skip(1).take(3).filter_map(|ticks| ticks.parse::<u64>().ok()).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_machines_use_leaves_out_idle_time_and_caches() {
        let sample = |stat| Sample {
            at: Instant::now(),
            memory: "MemTotal: 10 kB\nMemFree: 1 kB\nMemAvailable: 6 kB\nSwapTotal: 8 kB\nSwapFree: 7 kB\n".into(),
            busy_ticks: busy_ticks(stat),
            processes: HashMap::new(),
        };
        let used = sample("cpu  15 3 4 900 7\ncpu0 1 1 1").machine_since(&sample("cpu  10 2 2 100 1\n"), 0.25);
        assert_eq!(used, Use { physical_bytes: 4096, virtual_bytes: 5120, cpu: 2.0 });
    }
}
