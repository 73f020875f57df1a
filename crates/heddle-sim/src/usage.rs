//! The CPU time and memory of a process, from `/proc`.

use std::time::Duration;
use std::{fs, io};

use crate::Error;

pub(crate) struct Usage {
    pub(crate) cpu_seconds: f64,
    pub(crate) resident_mib: f64,
    /// Since the process started.
    pub(crate) peak_mib: f64,
}

/// Resident memory over time. However long the run, the samples are evenly spaced and few.
pub(crate) struct Series {
    /// Seconds and MiB.
    pub(crate) samples: Vec<(f64, f64)>,
    interval: Duration,
}

const MOST_SAMPLES: usize = 2000;

impl Usage {
    pub(crate) fn of(pid: u32) -> Result<Usage, Error> {
        let read = || {
            let file = |name: &str| fs::read(format!("/proc/{pid}/{name}"));
            let (stat, status) = (file("stat")?, file("status")?);
            let usage = Usage::parse(&String::from_utf8_lossy(&stat), &String::from_utf8_lossy(&status));
            usage.ok_or_else(|| io::Error::other("it is not running"))
        };
        read().map_err(|error| Error::Process { pid, error })
    }

    fn parse(stat: &str, status: &str) -> Option<Usage> {
        // The name before the last bracket may hold anything. User and system time are the 12th and 13th after it.
        let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
        let ticks: f64 = times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<_>>()?;
        let mib = |key: &str| {
            let kib = status.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
            Some(kib.parse::<f64>().ok()? / 1024.0)
        };
        let cpu_seconds = ticks / rustix::param::clock_ticks_per_second() as f64;
        Some(Usage { cpu_seconds, resident_mib: mib("VmRSS:")?, peak_mib: mib("VmHWM:")? })
    }
}

impl Series {
    pub(crate) fn new() -> Series {
        Series { samples: Vec::new(), interval: Duration::from_secs(1) }
    }

    pub(crate) fn is_due(&self, elapsed: Duration) -> bool {
        elapsed >= self.interval * self.samples.len() as u32
    }

    pub(crate) fn push(&mut self, elapsed: Duration, mib: f64) {
        if self.samples.len() == MOST_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.interval *= 2;
        }
        self.samples.push((elapsed.as_millis() as f64 / 1000.0, mib));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usage_is_read_past_an_awkward_name() {
        let stat = "7 (a) b) S 1 7 7 0 -1 4194560 9 0 0 0 300 100 5 5 20 0 1 0";
        let usage = Usage::parse(stat, "Name:\ta) b\nVmHWM:\t    4096 kB\nVmRSS:\t    1536 kB\n").unwrap();
        assert_eq!(usage.cpu_seconds * rustix::param::clock_ticks_per_second() as f64, 400.0);
        assert_eq!((usage.resident_mib, usage.peak_mib), (1.5, 4.0));
        assert!(Usage::parse(stat, "State:\tZ (zombie)\n").is_none());
    }

    #[test]
    fn a_long_series_is_thinned_evenly() {
        let mut series = Series::new();
        for elapsed in (0..5000).map(Duration::from_secs) {
            if series.is_due(elapsed) {
                series.push(elapsed, 1.0);
            }
        }
        assert!(series.samples.iter().map(|&(seconds, _)| seconds as u32).eq((0..5000).step_by(4)));
    }
}
