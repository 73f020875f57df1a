//! Times as people say them, and the instants that they mean.

use heddle_model::Time;
use jiff::civil::{self, Date, DateTime, Weekday};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{Timestamp, ToSpan};

use super::cursor::{BadWords, Cursor, Place};
use crate::clock::Clock;

pub(crate) const TIME_FORMS: &str = "a time such as 06:00, 6am, tomorrow 22:00, 2030-01-31 12:00, in 30m or now";

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Moment {
    said: Said,
    pub(crate) place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Said {
    /// Milliseconds from now.
    In(i64),
    Exact(Time),
    /// It has a day, an hour, or both.
    Local {
        day: Option<Day>,
        hour: Option<Hour>,
        is_utc: bool,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Day {
    FromToday(i8),
    Weekday(Weekday),
    Date(Date),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Hour {
    At(civil::Time),
    /// The one that ends the day.
    Midnight,
}

/// Someone who types 22:00 at ten seconds past does not mean tomorrow.
const GRACE: i64 = 60_000;
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

impl Moment {
    pub(crate) fn read(words: &mut Cursor<'_>) -> Option<Moment> {
        let start = *words;
        let said = words.attempt(|words| {
            if words.take(&["now"]) {
                return Some(Said::In(0));
            } else if words.take(&["in"]) {
                return words.length().map(Said::In);
            }
            words.longest(1, read_iso).or_else(|| read_local(words))
        })?;
        Some(Moment { said, place: words.place_since(&start) })
    }

    /// The next time that it comes. A day alone means its start.
    pub(crate) fn as_start(&self, clock: &Clock) -> Result<Time, BadWords> {
        let start = self.first_after(Time(clock.now.0 - GRACE), Hour::At(civil::Time::midnight()), clock);
        match self.said {
            Said::Local { day: Some(Day::FromToday(0)), hour: None, .. } => Ok(clock.now),
            _ => start,
        }
    }

    /// The first time that it comes after `start`. A day alone means its end.
    pub(crate) fn as_end(&self, start: Time, clock: &Clock) -> Result<Time, BadWords> {
        self.first_after(start.max(clock.now), Hour::Midnight, clock)
    }

    fn first_after(&self, bound: Time, usual: Hour, clock: &Clock) -> Result<Time, BadWords> {
        let bad = |complaint: String| BadWords::at(&self.place, complaint);
        let too_soon = |time: Time| match time <= clock.now {
            true => bad(format!("{} has passed: it is now {}", clock.show(time), clock.show(clock.now))),
            false => bad(format!("{} is not after the start, {}", clock.show(time), clock.show(bound))),
        };
        let checked = |time: Time| if time > bound { Ok(time) } else { Err(too_soon(time)) };
        let (day, hour, clock) = match self.said {
            Said::In(length) => return checked(Time(clock.now.0 + length)),
            Said::Exact(time) => return checked(time),
            Said::Local { day, hour, is_utc: false } => (day, hour, clock.clone()),
            Said::Local { day, hour, is_utc: true } => (day, hour, Clock { zone: TimeZone::UTC, ..*clock }),
        };
        let coming = clock.local(bound).date().series(1.day()).take(8);
        let dates: Vec<Date> = match day {
            None => coming.collect(),
            Some(Day::Weekday(weekday)) => coming.filter(|date| date.weekday() == weekday).collect(),
            Some(Day::FromToday(days)) => vec![clock.local(clock.now).date().saturating_add(days.days())],
            Some(Day::Date(date)) => vec![date],
        };
        let mut latest = bound;
        for date in dates {
            let local = match hour.unwrap_or(usual) {
                Hour::At(time) => date.to_datetime(time),
                Hour::Midnight => date.saturating_add(1.day()).to_datetime(civil::Time::midnight()),
            };
            let meanings = clock.zone.to_ambiguous_timestamp(local);
            let is_skipped = matches!(meanings.offset(), AmbiguousOffset::Gap { .. });
            for meaning in [meanings.compatible(), meanings.later()] {
                latest = Time(meaning.map_err(|_| bad("this is too far off".to_owned()))?.as_millisecond());
                if latest > bound && is_skipped && matches!(hour, Some(Hour::At(_))) {
                    let (skipped, next) = (local.strftime("%Y-%m-%d %H:%M"), clock.show(latest));
                    return Err(bad(format!("there is no {skipped}, as the clocks go forward then; {next} would do")));
                } else if latest > bound {
                    return Ok(latest);
                }
            }
        }
        Err(too_soon(latest))
    }
}

/// As in `2030-01-31T12:00`, with or without an offset.
fn read_iso(word: &str) -> Option<Said> {
    word.contains('t').then_some(())?;
    if let Ok(time) = word.parse::<Timestamp>() {
        return Some(Said::Exact(Time(time.as_millisecond())));
    }
    // The parser would pass over a zone's name in brackets.
    let local: DateTime = word.parse().ok().filter(|_| !word.contains('['))?;
    Some(Said::Local { day: Some(Day::Date(local.date())), hour: Some(Hour::At(local.time())), is_utc: false })
}

fn read_local(words: &mut Cursor<'_>) -> Option<Said> {
    let day = words.attempt(read_day);
    let hour = words.attempt(|words| {
        _ = day.is_some() && words.take(&["at"]);
        words.longest(2, read_hour)
    });
    let is_utc = words.take(&["utc"]);
    let day = day.or_else(|| words.attempt(read_day));
    (day.is_some() || hour.is_some()).then_some(Said::Local { day, hour, is_utc })
}

fn read_day(words: &mut Cursor<'_>) -> Option<Day> {
    words.take(&["on"]);
    match words.next()? {
        "today" => Some(Day::FromToday(0)),
        "tomorrow" => Some(Day::FromToday(1)),
        word => match WEEKDAYS.iter().position(|name| word == *name || word == &name[..3]) {
            Some(at) => Weekday::from_monday_zero_offset(at as i8).ok().map(Day::Weekday),
            None => Date::strptime("%Y-%m-%d", word).ok().filter(|date| date.year() >= 1000).map(Day::Date),
        },
    }
}

/// A bare number could be either half of the day, and is not taken.
fn read_hour(text: &str) -> Option<Hour> {
    match text {
        "noon" => return read_hour("12:00"),
        "midnight" | "24:00" => return Some(Hour::Midnight),
        _ => {}
    }
    let half = [("am", 0), ("pm", 12)].into_iter().find_map(|(name, add)| Some((text.strip_suffix(name)?.trim(), add)));
    let number = |part: &str| part.parse::<i8>().ok().filter(|_| part.bytes().all(|byte| byte.is_ascii_digit()));
    let parts: Vec<i8> = half.map_or(text, |(digits, _)| digits).split(':').map(number).collect::<Option<_>>()?;
    let hour = match (half, &parts[..]) {
        (Some((_, add)), [hour @ 1..=12, ..]) => hour % 12 + add,
        (None, [hour, _, ..]) => *hour,
        _ => return None,
    };
    let part = |at: usize| parts.get(at).copied().unwrap_or(0);
    civil::Time::new(hour, part(1), part(2), 0).ok().filter(|_| parts.len() <= 3).map(Hour::At)
}
