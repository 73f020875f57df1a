//! Time as a value, so that code which decides never reads a clock.

use std::fmt;
use std::ops::Add;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub i64);

impl Time {
    /// The time since `earlier`, or zero if that is later.
    pub fn since(self, earlier: Time) -> Duration {
        Duration::from_millis(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    fn add(self, span: Duration) -> Time {
        Time(self.0.saturating_add(i64::try_from(span.as_millis()).unwrap_or(i64::MAX)))
    }
}

/// As in `2030-01-31T12:00:00Z`, with the milliseconds if there are any.
impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The form has four digits for the year.
        const LAST: i64 = 253_402_300_799_000;
        let time = UNIX_EPOCH + Time(self.0.min(LAST)).since(Time(0));
        match self.0 % 1000 {
            0 => humantime::format_rfc3339_seconds(time).fmt(f),
            _ => humantime::format_rfc3339_millis(time).fmt(f),
        }
    }
}

/// As in `2h 30m`.
pub fn spelled(length: Duration) -> impl fmt::Display {
    humantime::format_duration(length)
}

impl From<SystemTime> for Time {
    fn from(time: SystemTime) -> Time {
        Time(0) + time.duration_since(UNIX_EPOCH).unwrap_or_default()
    }
}
