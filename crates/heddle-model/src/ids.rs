//! Identifiers. They print and parse in the forms that Hadoop's users see.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

/// A container's number holds the RM's epoch above this many bits.
const EPOCH_SHIFT: u32 = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AppId {
    /// When the RM that issued the id started, in milliseconds since the Unix epoch.
    pub cluster: i64,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub app: AppId,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    pub number: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ReservationId {
    /// As in an [`AppId`].
    pub cluster: i64,
    pub number: i64,
}

/// A NodeManager, named by the address of its container management port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Arc<str>,
    pub port: u16,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not of the form {form}")]
pub struct BadId {
    text: String,
    form: &'static str,
}

impl AppId {
    pub fn attempt(self, number: i32) -> AttemptId {
        AttemptId { app: self, number }
    }
}

impl AttemptId {
    pub fn container(self, number: i64) -> ContainerId {
        ContainerId { attempt: self, number }
    }
}

impl ContainerId {
    pub fn app(self) -> AppId {
        self.attempt.app
    }

    /// Its number without the RM's epoch.
    pub fn serial(self) -> i64 {
        self.number & ((1 << EPOCH_SHIFT) - 1)
    }

    /// What the numbers of an epoch's containers count up from. Epochs too large for an id wrap round.
    pub fn base_of(epoch: u64) -> i64 {
        (epoch << EPOCH_SHIFT).cast_signed() & i64::MAX
    }

    /// That of the RM that granted it.
    pub fn base(self) -> i64 {
        self.number >> EPOCH_SHIFT << EPOCH_SHIFT
    }
}

impl fmt::Display for AppId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster, self.number)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "appattempt_{}_{:04}_{:06}", self.app.cluster, self.app.number, self.number)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        let (epoch, serial) = (self.number >> EPOCH_SHIFT, self.serial());
        if epoch > 0 {
            write!(f, "e{epoch:02}_")?;
        }
        let app = self.app();
        write!(f, "{}_{:04}_{:02}_{serial:06}", app.cluster, app.number, self.attempt.number)
    }
}

impl fmt::Display for ReservationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "reservation_{}_{:04}", self.cluster, self.number)
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl FromStr for AppId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<AppId, BadId> {
        let parse = || match text.split('_').collect::<Vec<_>>()[..] {
            ["application", cluster, number] => app_from_parts(cluster, number),
            _ => None,
        };
        parse().ok_or_else(|| BadId { text: text.to_owned(), form: "application_1700000000000_0001" })
    }
}

impl FromStr for AttemptId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<AttemptId, BadId> {
        let parse = || match text.split('_').collect::<Vec<_>>()[..] {
            ["appattempt", cluster, app, number] => Some(app_from_parts(cluster, app)?.attempt(number.parse().ok()?)),
            _ => None,
        };
        parse().ok_or_else(|| BadId { text: text.to_owned(), form: "appattempt_1700000000000_0001_000001" })
    }
}

impl FromStr for NodeId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<NodeId, BadId> {
        let parse = || {
            let (host, port) = text.rsplit_once(':').filter(|(host, _)| !host.is_empty())?;
            Some(NodeId { host: host.into(), port: port.parse().ok()? })
        };
        parse().ok_or_else(|| BadId { text: text.to_owned(), form: "host:port" })
    }
}

impl ReservationId {
    /// Spark and Flink cannot send a reservation's id, but they can name its queue, alone or by its path.
    pub fn of_queue(queue: &str) -> Option<ReservationId> {
        queue.trim().rsplit('.').next()?.parse().ok()
    }
}

impl FromStr for ReservationId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<ReservationId, BadId> {
        let parse = || {
            let (cluster, number) = text.strip_prefix("reservation_")?.split_once('_')?;
            Some(ReservationId { cluster: cluster.parse().ok()?, number: number.parse().ok()? })
        };
        parse().ok_or_else(|| BadId { text: text.to_owned(), form: "reservation_1700000000000_0001" })
    }
}

impl FromStr for ContainerId {
    type Err = BadId;

    fn from_str(text: &str) -> Result<ContainerId, BadId> {
        let parse = || {
            let (epoch, cluster, app, attempt, serial) = match text.split('_').collect::<Vec<_>>()[..] {
                ["container", cluster, app, attempt, serial] => ("e0", cluster, app, attempt, serial),
                ["container", epoch, cluster, app, attempt, serial] => (epoch, cluster, app, attempt, serial),
                _ => return None,
            };
            let epoch = i64::from(epoch.strip_prefix('e')?.parse::<u32>().ok()?).checked_mul(1 << EPOCH_SHIFT)?;
            let serial = serial.parse::<i64>().ok().filter(|serial| serial >> EPOCH_SHIFT == 0)?;
            Some(app_from_parts(cluster, app)?.attempt(attempt.parse().ok()?).container(epoch | serial))
        };
        parse().ok_or_else(|| BadId { text: text.to_owned(), form: "container_1700000000000_0001_01_000001" })
    }
}

fn app_from_parts(cluster: &str, number: &str) -> Option<AppId> {
    Some(AppId { cluster: cluster.parse().ok()?, number: number.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::*;

    const APP: AppId = AppId { cluster: 1_700_000_000_000, number: 7 };

    #[test]
    fn ids_print_as_in_hadoop() {
        assert_eq!(APP.to_string(), "application_1700000000000_0007");
        assert_eq!(APP.attempt(2).to_string(), "appattempt_1700000000000_0007_000002");
        assert_eq!(APP.attempt(2).container(3).to_string(), "container_1700000000000_0007_02_000003");
        assert_eq!(APP.attempt(2).container(5 << 40 | 3).to_string(), "container_e05_1700000000000_0007_02_000003");
    }

    #[test]
    fn ids_parse_back() {
        assert_eq!(APP.to_string().parse(), Ok(APP));
        assert_eq!("reservation_17_0002".parse::<ReservationId>().unwrap().to_string(), "reservation_17_0002");
        for id in [APP.attempt(1).container(1), APP.attempt(100).container(17 << 40 | 1_234_567)] {
            assert_eq!(id.to_string().parse(), Ok(id));
        }
    }

    #[test]
    fn other_text_is_no_id() {
        for text in ["", "container_1_2_3", "container_x1_1_2_3_4", "container_1_2_3_-4", "container_1_2_3_4/.."] {
            assert!(text.parse::<ContainerId>().is_err(), "{text}");
        }
        assert!("application_1_2_3".parse::<AppId>().is_err());
    }
}
