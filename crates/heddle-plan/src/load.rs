//! What is booked at one moment, and the size of the plan that it must fit in.

use std::ops::{Add, Mul, Sub};

use heddle_model::Resource;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub amount: Resource,
    /// Of the RM's bandwidth, a second.
    pub ops: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    pub total: Load,
    /// How many resource types, from the first, a booking must fit in.
    pub width: usize,
    pub largest_container: Resource,
}

impl Load {
    pub(crate) fn each_max(self, other: Load) -> Load {
        Load { amount: self.amount.each_max(other.amount), ops: self.ops.max(other.ops) }
    }

    pub(crate) fn each_min(self, other: Load) -> Load {
        Load { amount: self.amount.each_min(other.amount), ops: self.ops.min(other.ops) }
    }

    /// A fraction such as 0.7 has no exact binary form, and must not cost a booking its last MiB.
    pub(crate) fn part(self, fraction: f32) -> Load {
        let part = |whole: i64| (whole as f64 * f64::from(fraction)).round() as i64;
        Load { amount: self.amount.map(part), ops: part(self.ops) }
    }
}

impl Size {
    pub(crate) fn fits(&self, amount: &Resource, room: &Resource) -> bool {
        (0..self.width).all(|kind| amount[kind] <= room[kind])
    }

    /// `each` has some memory.
    pub(crate) fn times_in(&self, each: &Resource, room: &Resource) -> i64 {
        let counts = (0..self.width).filter(|&kind| each[kind] > 0).map(|kind| room[kind].max(0) / each[kind]);
        counts.min().unwrap_or(0)
    }

    /// The largest share of the plan, in terms of its memory.
    pub(crate) fn weigh(&self, amount: &Resource) -> f64 {
        let total = &self.total.amount;
        let weigh = |kind: usize| amount[kind] as f64 * (total.memory() as f64 / total[kind].max(1) as f64);
        (0..self.width).map(weigh).fold(0.0, f64::max)
    }
}

impl Add for Load {
    type Output = Load;

    fn add(self, other: Load) -> Load {
        Load { amount: self.amount + other.amount, ops: self.ops + other.ops }
    }
}

impl Sub for Load {
    type Output = Load;

    fn sub(self, other: Load) -> Load {
        Load { amount: self.amount - other.amount, ops: self.ops - other.ops }
    }
}

impl Mul<i64> for Load {
    type Output = Load;

    fn mul(self, count: i64) -> Load {
        Load { amount: self.amount * count, ops: self.ops * count }
    }
}
