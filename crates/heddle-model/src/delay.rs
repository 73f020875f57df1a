//! How long an ask waits for the places that it prefers, and the application tags that say so.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::Duration;

const TAG: &str = "heddle.delay";

/// Both times count from when the ask first turns down space. `None` is never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Delay {
    pub rack: Option<Duration>,
    pub any: Option<Duration>,
}

/// What an app's tags say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppDelays {
    app: Option<Delay>,
    priorities: Vec<(i32, Delay)>,
    requests: Vec<(RangeInclusive<i64>, Delay)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadDelay {
    #[error("{0:?} is not a delay; write the times before a rack and before anywhere, as in 500ms/10s or 1m/never")]
    Form(String),
    #[error("{0:?} would accept any place before a preferred rack; make the second time the longer")]
    Order(String),
    #[error(
        "the tag {0:?} is not of the form heddle.delay=2s/10s, heddle.delay.p20=0s/5s or heddle.delay.r100-199=30s/never"
    )]
    Tag(String),
    #[error("the tag {0:?} covers asks that another heddle.delay tag does")]
    Overlap(String),
}

impl Delay {
    pub const NONE: Delay = Delay { rack: Some(Duration::ZERO), any: Some(Duration::ZERO) };
}

impl FromStr for Delay {
    type Err = BadDelay;

    fn from_str(text: &str) -> Result<Delay, BadDelay> {
        let parts = text.split_once('/').and_then(|(rack, any)| time(rack).zip(time(any)));
        let (rack, any) = parts.ok_or_else(|| BadDelay::Form(text.to_owned()))?;
        match rack.unwrap_or(Duration::MAX) <= any.unwrap_or(Duration::MAX) {
            true => Ok(Delay { rack, any }),
            false => Err(BadDelay::Order(text.to_owned())),
        }
    }
}

fn time(text: &str) -> Option<Option<Duration>> {
    let text = text.trim().to_ascii_lowercase();
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let millis = match unit {
        "never" if digits.is_empty() => return Some(None),
        "ms" => 1,
        "s" => 1000,
        "m" => 60_000,
        "h" => 3_600_000,
        _ => return None,
    };
    Some(Some(Duration::from_millis(u64::from(digits.parse::<u32>().ok()?) * millis)))
}

impl AppDelays {
    /// Takes all of an app's tags, in lower case.
    pub fn from_tags(tags: &[String]) -> Result<AppDelays, BadDelay> {
        let mut delays = AppDelays::default();
        for (tag, rest) in tags.iter().filter_map(|tag| Some((tag, tag.trim().strip_prefix(TAG)?))) {
            let malformed = || BadDelay::Tag(tag.clone());
            let (subject, value) = rest.split_once('=').ok_or_else(malformed)?;
            let delay: Delay = value.parse()?;
            let overlaps = if subject.is_empty() {
                delays.app.replace(delay).is_some()
            } else if let Some(priority) = subject.strip_prefix(".p") {
                let priority = priority.parse().map_err(|_| malformed())?;
                delays.priorities.push((priority, delay));
                delays.priorities.iter().filter(|(other, _)| *other == priority).count() > 1
            } else {
                let ids = subject.strip_prefix(".r").and_then(id_range).ok_or_else(malformed)?;
                let overlaps =
                    delays.requests.iter().any(|(other, _)| other.start() <= ids.end() && ids.start() <= other.end());
                delays.requests.push((ids, delay));
                overlaps
            };
            if overlaps {
                return Err(BadDelay::Overlap(tag.clone()));
            }
        }
        Ok(delays)
    }

    /// The request id wins over the priority, and that over the app.
    pub fn of(&self, priority: i32, request: i64) -> Option<Delay> {
        let by_request = self.requests.iter().find(|(ids, _)| ids.contains(&request)).map(|&(_, delay)| delay);
        let by_priority = || self.priorities.iter().find(|&&(own, _)| own == priority).map(|&(_, delay)| delay);
        by_request.or_else(by_priority).or(self.app)
    }
}

fn id_range(text: &str) -> Option<RangeInclusive<i64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.parse().ok()?..=last.parse().ok()?).filter(|ids| !ids.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(tags: &[&str]) -> Result<AppDelays, BadDelay> {
        AppDelays::from_tags(&tags.iter().map(|tag| tag.to_string()).collect::<Vec<_>>())
    }

    #[test]
    fn the_narrowest_tag_wins() {
        let delays =
            read(&["etl", "heddle.delay=2s/10s", "heddle.delay.p20=0s/5s", "heddle.delay.r100-199=30s/never"]).unwrap();
        let seconds = |seconds| Some(Duration::from_secs(seconds));
        assert_eq!(delays.of(1, 0), Some(Delay { rack: seconds(2), any: seconds(10) }));
        assert_eq!(delays.of(20, 200), Some(Delay { rack: seconds(0), any: seconds(5) }));
        assert_eq!(delays.of(20, 199), Some(Delay { rack: seconds(30), any: None }));
        assert_eq!(read(&["etl"]).unwrap().of(1, 0), None);
    }

    #[test]
    fn bad_tags_are_refused() {
        for tag in
            ["heddle.delay", "heddle.delay=2s", "heddle.delay=2/10", "heddle.delay.x1=1s/2s", "heddle.delay.r9-1=1s/2s"]
        {
            assert!(matches!(read(&[tag]), Err(BadDelay::Tag(_) | BadDelay::Form(_))), "{tag}");
        }
        assert!(matches!(read(&["heddle.delay=never/1s"]), Err(BadDelay::Order(_))));
        for other in ["heddle.delay=1s/3s", "heddle.delay.p1=1s/3s", "heddle.delay.r5=1s/3s"] {
            let tags = ["heddle.delay=1s/2s", "heddle.delay.p1=1s/2s", "heddle.delay.r1-5=1s/2s", other];
            assert_eq!(read(&tags), Err(BadDelay::Overlap(other.to_owned())));
        }
    }
}
