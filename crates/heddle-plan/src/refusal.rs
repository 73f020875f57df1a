//! Why a plan turned a reservation down, and how to say so.

use std::fmt::{self, Display, Formatter};
use std::ops::Range;
use std::time::Duration;

use heddle_model::{BadTerm, ReservationId, Resource, Time, spelled};

use crate::Load;
use crate::admission::{MOST_OF_ONE_USER, MOST_RESERVATIONS, MOST_SLICES_IN_PLAN};
use crate::check::{FURTHEST_DAYS, LONGEST_WINDOW_DAYS, MOST_SLICES, MOST_STAGES};

/// Lengths of time are in milliseconds.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Name(#[from] BadTerm),
    #[error("its deadline, {0}, has passed")]
    PastDeadline(Time),
    #[error(
        "its deadline may be at most {LONGEST_WINDOW_DAYS} days after its arrival, and {FURTHEST_DAYS} days from now"
    )]
    TooLong,
    #[error("it has {0} stages, and must have from 1 to {MOST_STAGES}")]
    Stages(usize),
    #[error("in stage {number}, {fault}")]
    Stage { number: usize, fault: String },
    #[error(
        "its period of {period} ms must be no shorter than the {window} ms from its arrival to its deadline, and must \
         divide the {cycle} ms of yarn.resourcemanager.reservation-system.max-periodicity"
    )]
    Period { period: i64, window: i64, cycle: i64 },
    #[error("it is repeated or divided too finely: with its repeats in one cycle, it may have {MOST_SLICES} slices")]
    TooFine,
    #[error(
        "it needs {}, and there is only {} from its arrival to its deadline, in whole steps of {}",
        length(*needed), length(*window), length(*step)
    )]
    ShortWindow { window: i64, needed: i64, step: i64 },
    /// The gang, and the plan.
    #[error("a gang of {} is larger than the whole plan, which has {}", .0.0, .0.1)]
    GangTooLarge(Box<(Resource, Resource)>),
    #[error(
        "a plan holds {MOST_RESERVATIONS} reservations with {MOST_SLICES_IN_PLAN} slices, and {MOST_OF_ONE_USER} with a \
         quarter of those from one user; cancel some, including those that have ended"
    )]
    PlanFull,
    #[error("placing it takes too long; narrow its window, or give it fewer and larger gangs")]
    TooIntricate,
    #[error("{obstacle}. {}", when(earliest))]
    NoRoom { obstacle: Box<Obstacle>, earliest: Option<Range<Time>> },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `at` is the busiest moment of its window, and `holders` are those who have the most then.
    Booked {
        lacks_ops: bool,
        total: Load,
        at: Time,
        booked: Load,
        holders: Vec<ReservationId>,
        more_holders: usize,
    },
    UserPeak {
        most: Load,
    },
    UserAverage {
        most: Load,
        window: Duration,
    },
}

impl Display for Obstacle {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let with_ops = |load: &Load| match load.ops {
            0 => load.amount.to_string(),
            ops => format!("{} and {ops} ops a second", load.amount),
        };
        match self {
            Obstacle::Booked { lacks_ops, total, at, booked, holders, more_holders } => {
                let say = |load: &Load| match lacks_ops {
                    true => format!("{} ops a second", load.ops),
                    false => load.amount.to_string(),
                };
                write!(f, "the plan has {}", say(total))?;
                if *lacks_ops {
                    f.write_str(" (see heddle.queue.<its path>.bandwidth.guaranteed)")?;
                }
                if holders.is_empty() {
                    return f.write_str(", which is too little for it in its window");
                }
                let named: Vec<String> = holders.iter().map(ReservationId::to_string).collect();
                write!(f, ", and at {at} {} of that is booked by {}", say(booked), named.join(", "))?;
                if *more_holders > 0 { write!(f, " and {more_holders} more") } else { Ok(()) }
            }
            Obstacle::UserPeak { most } => {
                write!(f, "one user may have {} booked at a time (see instantaneous-max-capacity)", with_ops(most))
            }
            Obstacle::UserAverage { most, window } => {
                let (most, window) = (with_ops(most), spelled(*window));
                write!(f, "one user may have {most} booked on average over any {window} (see average-capacity)")
            }
        }
    }
}

fn when(earliest: &Option<Range<Time>>) -> String {
    match earliest {
        Some(Range { start, end }) => format!("The earliest that it would fit is from {start} to {end}"),
        None => "No later time was found at which it would fit".to_owned(),
    }
}

fn length(millis: i64) -> impl Display {
    spelled(Duration::from_millis(millis.unsigned_abs()))
}
