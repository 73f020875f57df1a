//! A map over one app's containers.

use std::collections::VecDeque;
use std::ops::Index;

use crate::{AppId, ContainerId};

/// A container's id within its app.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Serial {
    pub attempt: i32,
    pub number: i64,
}

/// Containers are numbered in order and mostly end in order, so their records lie side by side and are found by
/// subtraction. A hash table would cost a cache miss for each.
pub struct ContainerMap<T> {
    /// Sorted. A removed entry leaves a gap, so that its neighbours keep their places.
    entries: VecDeque<(Serial, Option<T>)>,
    len: usize,
    /// Of the last entry.
    newest: Serial,
}

/// Gaps are closed once there are this many entries for each value.
const SPARSEST: usize = 4;
/// Fewer entries than this are not worth tidying.
const FEW: usize = 32;

impl Serial {
    pub fn of(self, app: AppId) -> ContainerId {
        app.attempt(self.attempt).container(self.number)
    }
}

impl From<ContainerId> for Serial {
    fn from(id: ContainerId) -> Serial {
        Serial { attempt: id.attempt.number, number: id.number }
    }
}

impl<T> ContainerMap<T> {
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get(&self, serial: Serial) -> Option<&T> {
        self.entries[self.position(serial).ok()?].1.as_ref()
    }

    pub fn get_mut(&mut self, serial: Serial) -> Option<&mut T> {
        let position = self.position(serial).ok()?;
        self.entries[position].1.as_mut()
    }

    /// Oldest first.
    pub fn iter(&self) -> impl Iterator<Item = (Serial, &T)> {
        self.entries.iter().filter_map(|(serial, value)| Some((*serial, value.as_ref()?)))
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.iter().map(|(_, value)| value)
    }

    pub fn insert(&mut self, serial: Serial, value: T) {
        if self.entries.is_empty() || serial > self.newest {
            self.entries.push_back((serial, Some(value)));
            self.newest = serial;
        } else {
            match self.position(serial) {
                Ok(position) => self.len -= usize::from(self.entries[position].1.replace(value).is_some()),
                Err(position) => self.entries.insert(position, (serial, Some(value))),
            }
        }
        self.len += 1;
    }

    pub fn remove(&mut self, serial: Serial) -> Option<T> {
        let position = self.position(serial).ok()?;
        let value = self.entries[position].1.take()?;
        self.len -= 1;
        if position == 0 {
            while self.entries.pop_front_if(|(_, value)| value.is_none()).is_some() {}
        }
        if self.entries.len() > FEW + SPARSEST * self.len {
            self.retain(|_| true);
        }
        if self.entries.capacity() > FEW + 2 * SPARSEST * self.entries.len() {
            self.entries.shrink_to(2 * self.entries.len());
        }
        Some(value)
    }

    pub fn retain(&mut self, keeps: impl Fn(&T) -> bool) {
        self.entries.retain(|(_, value)| value.as_ref().is_some_and(&keeps));
        self.len = self.entries.len();
        self.newest = self.entries.back().map_or(Serial::default(), |entry| entry.0);
    }

    fn position(&self, serial: Serial) -> Result<usize, usize> {
        let later = self.newest.number.wrapping_sub(serial.number) as usize;
        let guess = self.entries.len().wrapping_sub(later).wrapping_sub(1);
        match self.entries.get(guess) {
            Some((found, _)) if *found == serial => Ok(guess),
            _ => self.entries.binary_search_by_key(&serial, |entry| entry.0),
        }
    }
}

impl<T> Default for ContainerMap<T> {
    fn default() -> Self {
        ContainerMap { entries: VecDeque::new(), len: 0, newest: Serial::default() }
    }
}

impl<T> Index<Serial> for ContainerMap<T> {
    type Output = T;

    fn index(&self, serial: Serial) -> &T {
        self.get(serial).expect("the container is in the map")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_tree() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut map, mut tree) = (ContainerMap::default(), BTreeMap::new());
        let mut next = Serial::default();
        for step in 0..40_000 {
            let stray = [next.number - rng.i64(0..300), i64::MIN, i64::MAX][rng.usize(..40).saturating_sub(37)];
            let other = Serial { attempt: next.attempt - rng.i32(0..20) / 19, number: stray };
            let is_growing = step / 1000 % 2 == 0;
            match rng.u8(..10) {
                0..6 if is_growing => {
                    next.number += 1;
                    map.insert(next, step);
                    tree.insert(next, step);
                }
                6 if is_growing && other < next => {
                    map.insert(other, step);
                    tree.insert(other, step);
                }
                _ if step % 9000 == 0 => next = Serial { attempt: next.attempt + 1, number: 0 },
                _ => assert_eq!(map.remove(other), tree.remove(&other)),
            }
            assert_eq!((map.get(other), map.get(next), map.len), (tree.get(&other), tree.get(&next), tree.len()));
        }
        assert!(map.iter().eq(tree.iter().map(|(serial, value)| (*serial, value))));
    }

    #[test]
    fn one_old_container_does_not_keep_the_room_of_those_after_it() {
        let mut map = ContainerMap::default();
        let serials = || (0..100_000).map(|number| Serial { attempt: 1, number });
        serials().for_each(|serial| map.insert(serial, ()));
        serials().skip(1).for_each(|serial| assert!(map.remove(serial).is_some()));
        assert!(map.entries.capacity() < 500);
        assert_eq!(map.iter().count(), 1);
    }
}
