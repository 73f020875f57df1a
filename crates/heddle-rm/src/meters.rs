//! What the RM measures of itself. It is written once a turn, whatever the number of grants.

use std::time::Duration;

use heddle_model::AppState;
use heddle_sched::Served;

use crate::View;

/// A count for each of [`Histogram::BOUNDS`], of what was above the bound before and at most this one, then the rest.
#[derive(Clone, Default)]
pub struct Histogram {
    pub counts: [u64; Histogram::BOUNDS.len() + 1],
    pub sum_seconds: f64,
}

#[derive(Clone, Default)]
pub struct Meters {
    /// From an ask to its grant, for AMs' own containers.
    pub master_grants: Histogram,
    pub task_grants: Histogram,
    /// From the first mail of a turn to the turn's end.
    pub turns: Histogram,
    /// The time that the core has worked.
    pub busy: Duration,
    /// Indexed by [`AppState`]. Rejected apps count as failed.
    ended: [u64; AppState::ALL.len()],
}

impl Histogram {
    /// In microseconds.
    pub const BOUNDS: [u64; 17] = [
        250,
        500,
        1_000,
        2_500,
        5_000,
        10_000,
        25_000,
        100_000,
        250_000,
        1_000_000,
        2_500_000,
        10_000_000,
        30_000_000,
        60_000_000,
        300_000_000,
        1_800_000_000,
        7_200_000_000,
    ];

    fn add(&mut self, time: Duration, count: u32) {
        let micros = time.as_micros() as u64;
        self.counts[Histogram::BOUNDS.partition_point(|&bound| bound < micros)] += u64::from(count);
        self.sum_seconds += time.as_secs_f64() * f64::from(count);
    }
}

impl Meters {
    pub fn ended(&self, state: AppState) -> u64 {
        self.ended[state as usize]
    }

    /// The core's clock stands still within a turn and knows nothing of the inbox, so `lag` is added to each wait.
    pub(crate) fn note_turn(&mut self, busy: Duration, lag: Duration, served: &[Served]) {
        self.busy += busy;
        self.turns.add(lag, 1);
        for run in served.chunk_by(|one, next| (one.waited, one.is_master) == (next.waited, next.is_master)) {
            let histogram = if run[0].is_master { &mut self.master_grants } else { &mut self.task_grants };
            histogram.add(run[0].waited + lag, run.iter().map(|served| served.count).sum());
        }
    }

    pub(crate) fn note_end(&mut self, state: AppState) {
        self.ended[state as usize] += 1;
    }
}

impl View {
    pub fn meters(&self) -> Meters {
        self.0.meters.lock().clone()
    }

    /// How long the core has left its mail unread. It takes no lock that a stuck core could hold.
    pub fn backlog(&self) -> Duration {
        self.0.inbox.urgent_since().map_or(Duration::ZERO, |since| since.elapsed())
    }
}
