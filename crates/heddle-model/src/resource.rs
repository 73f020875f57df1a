//! Amounts of memory, cores and whatever else a cluster counts.

use std::fmt;
use std::ops::{Add, AddAssign, Index, IndexMut, Mul, Sub, SubAssign};
use std::sync::Arc;

/// One amount per resource type: at the type's position in [`ResourceTypes`].
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resource([i64; Resource::MAX_TYPES]);

impl Resource {
    /// Amounts are inline, so that the scheduler never allocates for one.
    pub const MAX_TYPES: usize = 8;
    /// The most that one container or node may have of anything. Sums over a whole cluster then fit an `i64`.
    pub const MAX_AMOUNT: i64 = 1 << 42;
    pub const ZERO: Resource = Resource([0; Resource::MAX_TYPES]);

    pub const fn new(memory_mib: i64, vcores: i64) -> Resource {
        let mut amounts = [0; Resource::MAX_TYPES];
        amounts[0] = memory_mib;
        amounts[1] = vcores;
        Resource(amounts)
    }

    /// In MiB.
    pub fn memory(&self) -> i64 {
        self.0[0]
    }

    pub fn vcores(&self) -> i64 {
        self.0[1]
    }

    pub fn amounts(&self) -> &[i64; Resource::MAX_TYPES] {
        &self.0
    }

    /// Whether no amount exceeds `room`'s.
    pub fn fits_in(&self, room: &Resource) -> bool {
        self.0.iter().zip(&room.0).all(|(amount, room)| amount <= room)
    }

    pub fn map(self, change: impl FnMut(i64) -> i64) -> Resource {
        Resource(self.0.map(change))
    }

    pub fn zip_with(self, other: Resource, mut combine: impl FnMut(i64, i64) -> i64) -> Resource {
        Resource(std::array::from_fn(|index| combine(self.0[index], other.0[index])))
    }

    pub fn each_min(self, other: Resource) -> Resource {
        self.zip_with(other, i64::min)
    }

    pub fn each_max(self, other: Resource) -> Resource {
        self.zip_with(other, i64::max)
    }
}

impl Index<usize> for Resource {
    type Output = i64;

    fn index(&self, position: usize) -> &i64 {
        &self.0[position]
    }
}

impl IndexMut<usize> for Resource {
    fn index_mut(&mut self, position: usize) -> &mut i64 {
        &mut self.0[position]
    }
}

// The arithmetic wraps: a peer can ask for absurd totals, and a sum that wrapped is right again once they are withdrawn.
impl Add for Resource {
    type Output = Resource;

    fn add(self, other: Resource) -> Resource {
        self.zip_with(other, i64::wrapping_add)
    }
}

impl Sub for Resource {
    type Output = Resource;

    fn sub(self, other: Resource) -> Resource {
        self.zip_with(other, i64::wrapping_sub)
    }
}

impl Mul<i64> for Resource {
    type Output = Resource;

    fn mul(self, count: i64) -> Resource {
        self.map(|amount| amount.wrapping_mul(count))
    }
}

impl AddAssign for Resource {
    fn add_assign(&mut self, other: Resource) {
        *self = *self + other;
    }
}

impl SubAssign for Resource {
    fn sub_assign(&mut self, other: Resource) {
        *self = *self - other;
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<memory:{}, vCores:{}>", self.memory(), self.vcores())
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let used = self.0.iter().rposition(|&amount| amount != 0).map_or(0, |last| last + 1);
        self.0[..used.max(2)].fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceType {
    pub name: String,
    /// Hadoop's unit prefix, such as `Mi`. Empty for a plain count.
    pub unit: String,
}

/// What a cluster counts: `memory-mb`, `vcores`, then its own types. A type's position is its place in a [`Resource`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResourceTypes(Arc<[ResourceType]>);

impl ResourceTypes {
    /// `None` if they would be more than [`Resource::MAX_TYPES`] in all.
    pub fn with(custom: impl IntoIterator<Item = ResourceType>) -> Option<ResourceTypes> {
        let all: Arc<[_]> = ResourceTypes::default().0.iter().cloned().chain(custom).collect();
        (all.len() <= Resource::MAX_TYPES).then_some(ResourceTypes(all))
    }

    pub fn all(&self) -> &[ResourceType] {
        &self.0
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|kind| kind.name == name)
    }

    /// Hadoop's form, with the custom types that are not zero.
    pub fn describe(&self, resource: &Resource) -> String {
        let custom = self.0.iter().zip(resource.0).skip(2).filter(|&(_, amount)| amount != 0);
        let custom: String = custom.map(|(kind, amount)| format!(", {}: {amount}{}", kind.name, kind.unit)).collect();
        format!("<memory:{}, vCores:{}{custom}>", resource.memory(), resource.vcores())
    }
}

impl Default for ResourceTypes {
    fn default() -> ResourceTypes {
        let kind = |name: &str, unit: &str| ResourceType { name: name.to_owned(), unit: unit.to_owned() };
        ResourceTypes([kind("memory-mb", "Mi"), kind("vcores", "")].into())
    }
}
