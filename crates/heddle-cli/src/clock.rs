//! The present, and the zone in which the user reads and writes times.

use std::env;
use std::ops::Range;
use std::time::SystemTime;

use anyhow::{Result, bail};
use heddle_model::Time;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;

#[derive(Clone)]
pub(crate) struct Clock {
    pub(crate) now: Time,
    pub(crate) zone: TimeZone,
}

impl Clock {
    /// A machine with no zone is in UTC. A misspelt one would book the wrong hours, so it is refused.
    pub(crate) fn read() -> Result<Clock> {
        let zone = match (TimeZone::try_system(), env::var("TZ")) {
            (Ok(zone), _) => zone,
            (Err(_), Ok(name)) => bail!("TZ: {name:?} is no time zone; give one such as Europe/Berlin"),
            (Err(_), Err(_)) => TimeZone::UTC,
        };
        Ok(Clock { now: SystemTime::now().into(), zone })
    }

    pub(crate) fn local(&self, time: Time) -> DateTime {
        self.zone.to_datetime(timestamp(time))
    }

    /// In a form that `heddle reserve` reads. A time that the clocks show twice gets its offset.
    pub(crate) fn show(&self, time: Time) -> String {
        let local = self.local(time);
        let form = match local.second() {
            _ if self.zone.to_ambiguous_timestamp(local).is_ambiguous() => "%Y-%m-%dT%H:%M:%S%:z",
            0 => "%Y-%m-%d %H:%M",
            _ => "%Y-%m-%d %H:%M:%S",
        };
        self.format(time, form)
    }

    /// The date is given once if both ends have it.
    pub(crate) fn show_span(&self, span: &Range<Time>) -> String {
        let (start, end) = (self.show(span.start), self.show(span.end));
        let same_day = end.split_once(' ').filter(|(date, _)| start.starts_with(date));
        format!("{start} to {}", same_day.map_or(end.as_str(), |(_, time)| time))
    }

    pub(crate) fn format(&self, time: Time, form: &str) -> String {
        timestamp(time).to_zoned_datetime(self.zone.clone()).strftime(form).to_string()
    }

    pub(crate) fn zone_name(&self) -> String {
        self.zone.iana_name().map_or_else(|| self.format(self.now, "%Z"), str::to_owned)
    }

    /// From UTC, in milliseconds.
    pub(crate) fn offset(&self, time: Time) -> i64 {
        i64::from(self.zone.to_offset(timestamp(time)).seconds()) * 1000
    }

    /// When the zone's offset next changes.
    pub(crate) fn next_change(&self, after: Time) -> Option<Time> {
        let offset = self.zone.to_offset(timestamp(after));
        let change = self.zone.following(timestamp(after)).take(4).find(|change| change.offset() != offset)?;
        Some(Time(change.timestamp().as_millisecond()))
    }

    /// Rewrites the UTC times in one of the RM's sentences.
    pub(crate) fn localize(&self, text: &str) -> String {
        let rewrite = |word: &str| {
            let bare = word.trim_end_matches(|c: char| !c.is_alphanumeric());
            match bare.parse::<Timestamp>() {
                Ok(time) if bare.ends_with('Z') => self.show(Time(time.as_millisecond())) + &word[bare.len()..],
                _ => word.to_owned(),
            }
        };
        let local: String = text.split_inclusive(char::is_whitespace).map(rewrite).collect();
        if local == text { local } else { format!("{local} (times are in {})", self.zone_name()) }
    }
}

fn timestamp(time: Time) -> Timestamp {
    Timestamp::from_millisecond(time.0.max(0)).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub(crate) fn utc(text: &str) -> Time {
        Time(format!("{text}Z").parse::<Timestamp>().unwrap().as_millisecond())
    }

    /// In 2030 its clocks go forward on 31 March, and back on 27 October.
    pub(crate) fn berlin(now: &str) -> Clock {
        Clock { now: utc(now), zone: TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap() }
    }

    #[test]
    fn the_rms_times_become_local() {
        let clock = berlin("2030-01-31T10:00");
        assert_eq!(
            clock.localize("its deadline, 2030-01-31T12:00:00Z, is before 2030-07-01T12:00:05.250Z. Z"),
            "its deadline, 2030-01-31 13:00, is before 2030-07-01 14:00:05. Z (times are in CET)"
        );
        assert_eq!(clock.localize("no room"), "no room");
    }

    #[test]
    fn no_time_is_shown_in_a_way_that_means_two() {
        let clock = berlin("2030-01-31T10:00");
        assert_eq!(clock.show(utc("2030-10-27T00:30")), "2030-10-27T02:30:00+02:00");
        assert_eq!(clock.show(utc("2030-10-27T01:30")), "2030-10-27T02:30:00+01:00");
        assert_eq!(clock.show_span(&(clock.now..utc("2030-01-31T12:00"))), "2030-01-31 11:00 to 13:00");
        assert_eq!(clock.next_change(clock.now), Some(utc("2030-03-31T01:00")));
        assert!(!clock.show(Time(i64::MAX)).is_empty() && !clock.show(Time(i64::MIN)).is_empty());
    }
}
