//! How amounts are rounded and compared, under either resource calculator.

use heddle_model::{Calculator, Resource, SchedulerPolicy};

/// What holds for the whole cluster.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    pub(crate) calculator: Calculator,
    /// How many resource types, from the first, a container must fit in.
    pub(crate) width: usize,
    pub(crate) minimum: Resource,
    pub(crate) step: Resource,
    pub(crate) maximum: Resource,
}

impl Rules {
    pub(crate) fn new(policy: &SchedulerPolicy) -> Rules {
        let width = match policy.calculator {
            Calculator::Memory => 1,
            Calculator::Dominant => policy.resource_types.all().len(),
        };
        let (step, mut minimum) = (policy.increment.map(|step| step.max(1)), policy.minimum_allocation);
        // A fair file's minimum may be zero, and containers of no size would never run out.
        if minimum[0] <= 0 {
            minimum[0] = step[0];
        }
        Rules { calculator: policy.calculator, width, minimum, step, maximum: policy.maximum_allocation }
    }

    pub(crate) fn fits(&self, size: &Resource, room: &Resource) -> bool {
        size.amounts()[..self.width].iter().zip(room.amounts()).all(|(amount, room)| amount <= room)
    }

    /// Applies `change` to each counted amount and its rounding step, and drops the others.
    fn each(&self, amount: Resource, change: impl Fn(i64, i64) -> i64) -> Resource {
        let mut changed = Resource::ZERO;
        for kind in 0..self.width {
            changed[kind] = change(amount[kind], self.step[kind]);
        }
        changed
    }

    pub(crate) fn up(&self, amount: Resource) -> Resource {
        self.each(amount, |amount, step| amount.saturating_add(step - 1) / step * step)
    }

    pub(crate) fn down(&self, amount: Resource) -> Resource {
        self.each(amount, |amount, step| amount / step * step)
    }

    pub(crate) fn times_ceil(&self, amount: Resource, factor: f64) -> Resource {
        self.each(amount, |amount, _| {
            let product = amount as f64 * factor;
            (product - slack(product)).ceil() as i64
        })
    }

    pub(crate) fn times_floor(&self, amount: Resource, factor: f64) -> Resource {
        self.each(amount, |amount, _| times_floor(amount, factor))
    }

    /// As Hadoop's calculators do it: memory alone is first taken to the nearest MiB.
    pub(crate) fn times_up(&self, amount: Resource, factor: f64) -> Resource {
        match self.calculator {
            Calculator::Memory => self.up(self.each(amount, |amount, _| (amount as f64 * factor).round() as i64)),
            Calculator::Dominant => self.up(self.times_ceil(amount, factor)),
        }
    }
}

pub(crate) fn times_floor(amount: i64, factor: f64) -> i64 {
    let product = amount as f64 * factor;
    (product + slack(product)).floor() as i64
}

/// Ratios such as 0.7 have no exact binary form, and a product a hair off a whole number must not round past it.
fn slack(product: f64) -> f64 {
    (product * 2e-7).min(0.25)
}

/// Compares amounts within one partition.
#[derive(Clone, Copy)]
pub(crate) struct Scale<'a> {
    pub(crate) calculator: Calculator,
    pub(crate) total: &'a Resource,
}

/// An amount's place on a [`Scale`]: its memory, or its largest share of the partition and then its second largest.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) struct Measure(pub(crate) f64, pub(crate) f64);

impl Scale<'_> {
    pub(crate) fn measure(&self, amount: &Resource) -> Measure {
        if self.calculator == Calculator::Memory {
            return Measure(amount.memory() as f64, 0.0);
        }
        let present = amount.amounts().iter().zip(self.total.amounts()).filter(|&(_, &total)| total > 0);
        present
            .map(|(&amount, &total)| amount as f64 / total as f64)
            .fold(Measure(0.0, 0.0), |top, share| Measure(top.0.max(share), top.1.max(top.0.min(share))))
    }

    /// The type of which `amount` is the largest share.
    pub(crate) fn dominant_kind(&self, amount: &Resource) -> usize {
        let share = |kind: usize| amount[kind] as f64 / self.total[kind].max(1) as f64;
        (0..Resource::MAX_TYPES).rev().max_by(|&one, &other| share(one).total_cmp(&share(other))).unwrap_or(0)
    }

    pub(crate) fn at_most(&self, amount: &Resource, limit: &Resource) -> bool {
        self.measure(amount) <= self.measure(limit)
    }

    pub(crate) fn larger(&self, one: Resource, other: Resource) -> Resource {
        if self.at_most(&other, &one) { one } else { other }
    }

    pub(crate) fn smaller(&self, one: Resource, other: Resource) -> Resource {
        if self.at_most(&one, &other) { one } else { other }
    }
}
