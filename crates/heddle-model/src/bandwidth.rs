//! The RM's own work as a resource: its prices, a queue's part of it, and the bucket that holds a user to a rate.

use std::time::Duration;

use crate::Time;

/// In ops a second.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bandwidth {
    pub guaranteed: Option<u32>,
    pub maximum: Option<u32>,
}

impl Bandwidth {
    /// What can be promised unless the files say otherwise. Two cores sustain several times as much.
    pub const USUAL_TOTAL: u32 = 100_000;
    /// For how long unused ops are saved up.
    pub const BURST: Duration = Duration::from_secs(10);
    /// A call, a row, a grant, a release and a blacklist's entry cost one op each.
    pub const SUBMISSION_OPS: u64 = 100;
    pub const NODES_SCANNED_PER_OP: u64 = 100;
}

/// Fills at a steady rate. Work may start while there is any credit, and leaves a debt if it costs more.
#[derive(Clone, Copy, Debug)]
pub struct Bucket {
    per_milli: f64,
    /// The credit and the debt that it can hold, as milliseconds of its rate.
    burst: f64,
    debt: f64,
    credit: f64,
    at: Time,
}

impl Bucket {
    /// It starts full. A debt that would take longer than `debt` to repay is forgiven that far.
    pub fn new(per_second: u32, burst: Duration, debt: Duration) -> Bucket {
        let (per_milli, burst) = (f64::from(per_second.max(1)) / 1000.0, burst.as_millis() as f64);
        Bucket { per_milli, burst, debt: debt.as_millis() as f64, credit: per_milli * burst, at: Time::default() }
    }

    pub fn set_rate(&mut self, per_second: u32, now: Time) {
        self.take(0, now);
        self.per_milli = f64::from(per_second.max(1)) / 1000.0;
        self.take(0, now);
    }

    pub fn has_credit(&self, now: Time) -> bool {
        self.ready_at() <= now
    }

    pub fn is_full(&self, now: Time) -> bool {
        self.credit_at(now) >= self.per_milli * self.burst
    }

    /// When it has credit again, which may be in the past.
    pub fn ready_at(&self) -> Time {
        match self.credit > 0.0 {
            true => Time::default(),
            false => Time(self.at.0 + (-self.credit / self.per_milli) as i64 + 1),
        }
    }

    pub fn take(&mut self, ops: u64, now: Time) {
        self.credit = (self.credit_at(now) - ops as f64).max(-self.per_milli * self.debt);
        self.at = self.at.max(now);
    }

    fn credit_at(&self, now: Time) -> f64 {
        (self.credit + (now.0 - self.at.0).max(0) as f64 * self.per_milli).min(self.per_milli * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_allows_its_burst_and_then_its_rate() {
        let (mut bucket, mut taken) = (Bucket::new(70, Bandwidth::BURST, Duration::from_secs(60)), 0);
        for now in (5000..105_000).map(Time) {
            while bucket.has_credit(now) {
                bucket.take(3, now);
                taken += 3;
            }
        }
        assert!((7700..=7703).contains(&taken), "{taken}");
    }

    #[test]
    fn a_debt_is_bounded() {
        let mut bucket = Bucket::new(10, Duration::from_secs(1), Duration::from_secs(60));
        bucket.take(u64::MAX, Time(1000));
        assert_eq!(bucket.ready_at(), Time(61_001));
        assert!(!bucket.is_full(Time(61_500)) && bucket.is_full(Time(62_001)));
    }
}
