//! Durable records, on SQLite or ZooKeeper. What the records mean is the caller's business.

mod any;
mod election;
mod embedded;
mod key;
mod labels;
mod zookeeper;

use bytes::Bytes;
use heddle_model::{AppId, AttemptId, ReservationId};

pub use any::{AnyStore, Inspection};
pub use election::{Election, Lease, Standing, current_leader};
pub use labels::{HostAttributes, LabelStore, NodeLabels};
pub use zookeeper::federation::{Homes, MemberKeys};

/// Where a record is kept. An app's sorts before those of its attempts.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    App(AppId),
    Attempt(AttemptId),
    Reservation {
        plan: String,
        id: ReservationId,
    },
    /// The keys that sign AMs' tokens.
    MasterKeys,
    /// A key that signs delegation tokens, by its id.
    DelegationKey(i32),
    /// By its sequence number.
    DelegationToken(i32),
    /// The last of those numbers.
    DelegationSequence,
    /// A record that Hadoop does not have. The name is of letters, digits, `-`, `_` and `.`.
    Own(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// An attempt of an app that is not there is dropped.
    Put(Key, Bytes),
    /// An app's attempts go with it. A record that is not there is no error.
    Remove(Key),
    /// Moves a record that cannot be understood, with an app's attempts, to where no RM reads it.
    SetAside(Key),
}

/// All that a store holds.
#[derive(Debug, Default)]
pub struct Contents {
    /// The number of this writer, as Hadoop counts them. Container ids carry it, so none is used twice.
    pub epoch: u64,
    /// It changes only when Hadoop's RM has had the store, and has so left Heddle's own records out of date.
    pub dynasty: u64,
    /// In the order of their keys.
    pub records: Vec<(Key, Bytes)>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The same call may succeed later. Some of its changes may have been made.
    #[error("{0}")]
    Unavailable(String),
    /// No write of this one's will be taken again.
    #[error("another RM has taken over the store")]
    Fenced,
    /// It takes an operator.
    #[error("{0}")]
    Unusable(String),
}

pub trait Store: Send + 'static {
    /// Becomes the only writer, counts an epoch, and reads everything.
    fn take_over(&mut self) -> impl Future<Output = Result<Contents, Error>> + Send;

    /// Returns once the changes are durable. They are made in order, and making them again does no harm.
    ///
    /// With no changes, it checks that this is still the only writer.
    fn commit(&mut self, changes: &[Change]) -> impl Future<Output = Result<(), Error>> + Send;

    /// The size of the largest record that it takes.
    fn max_record_bytes(&self) -> usize;
}

/// Refuses a whole commit, before any of it is made, for a record that is too large.
fn check_sizes(changes: &[Change], limit: usize) -> Result<(), Error> {
    changes.iter().try_for_each(|change| match change {
        Change::Put(key, data) if data.len() > limit => {
            Err(Error::Unusable(format!("the record {key} has {} bytes, and the store takes {limit}", data.len())))
        }
        _ => Ok(()),
    })
}

fn not_taken_over() -> Error {
    Error::Unusable("the store was written to before it was taken over".to_owned())
}

impl Error {
    fn reword(self, change: impl FnOnce(String) -> String) -> Error {
        match self {
            Error::Unavailable(why) => Error::Unavailable(change(why)),
            Error::Unusable(why) => Error::Unusable(change(why)),
            Error::Fenced => Error::Fenced,
        }
    }
}
