//! How fast an AM calls: which of its calls are free, and which are hasty.

use std::time::Duration;

use heddle_model::{Bucket, Time};

const FREE_CALLS_PER_SECOND: u32 = 10;
/// A call that follows the last reply sooner than this is hasty. Stock AMs pause for 100 ms or more.
const PAUSE: Duration = Duration::from_millis(10);
/// So is one that takes its AM past this many entries a second, however it pauses.
const CALM_ENTRIES_PER_SECOND: u32 = 5000;
const CALM_BURST: Duration = Duration::from_secs(2);

pub(crate) struct Pace {
    free_calls: Bucket,
    entries: Bucket,
    answered_at: Time,
}

impl Default for Pace {
    fn default() -> Pace {
        Pace {
            free_calls: Bucket::new(FREE_CALLS_PER_SECOND, Duration::from_secs(1), Duration::from_secs(1)),
            entries: Bucket::new(CALM_ENTRIES_PER_SECOND, CALM_BURST, CALM_BURST),
            answered_at: Time::default(),
        }
    }
}

impl Pace {
    /// Returns false if it has had all of them for now.
    pub(crate) fn take_free_call(&mut self, now: Time) -> bool {
        let has_one = self.free_calls.has_credit(now);
        self.free_calls.take(has_one.into(), now);
        has_one
    }

    pub(crate) fn is_hasty(&mut self, entries: u64, now: Time) -> bool {
        self.entries.take(entries, now);
        now < self.answered_at + PAUSE || !self.entries.has_credit(now)
    }

    pub(crate) fn note_answer(&mut self, now: Time) {
        self.answered_at = now;
    }
}
