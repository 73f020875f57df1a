//! Collections that remember what changed, so that catching up costs no more than the change did.

use std::ops::{Index, IndexMut};

use slotmap::{Key, SecondaryMap};

/// Keys that await attention, each at most once. A key may have died by the time it is popped.
#[derive(Clone)]
pub(crate) struct Marks<K: Key> {
    keys: Vec<K>,
    marked: SecondaryMap<K, ()>,
}

impl<K: Key> Marks<K> {
    pub(crate) fn mark(&mut self, key: K) {
        if !self.marked.contains_key(key) {
            self.marked.insert(key, ());
            self.keys.push(key);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<K> {
        let key = self.keys.pop()?;
        self.marked.remove(key);
        Some(key)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }
}

impl<K: Key> Default for Marks<K> {
    fn default() -> Self {
        Marks { keys: Vec::new(), marked: SecondaryMap::new() }
    }
}

/// A map that notes every entry that is written.
#[derive(Clone)]
pub(crate) struct Tracked<K: Key, V> {
    values: SecondaryMap<K, V>,
    written: Marks<K>,
}

impl<K: Key, V: Clone> Tracked<K, V> {
    pub(crate) fn get(&self, key: K) -> Option<&V> {
        self.values.get(key)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &V)> {
        self.values.iter()
    }

    pub(crate) fn len(&self) -> usize {
        self.values.len()
    }

    pub(crate) fn insert(&mut self, key: K, value: V) {
        self.written.mark(key);
        self.values.insert(key, value);
    }

    pub(crate) fn remove(&mut self, key: K) {
        self.written.mark(key);
        self.values.remove(key);
    }

    pub(crate) fn copy_changes_to(&mut self, copy: &mut Tracked<K, V>) {
        while let Some(key) = self.written.pop() {
            match self.values.get(key) {
                Some(value) => copy.values.insert(key, value.clone()),
                None => copy.values.remove(key),
            };
        }
    }
}

impl<K: Key, V> Default for Tracked<K, V> {
    fn default() -> Self {
        Tracked { values: SecondaryMap::new(), written: Marks::default() }
    }
}

impl<K: Key, V> Index<K> for Tracked<K, V> {
    type Output = V;

    fn index(&self, key: K) -> &V {
        &self.values[key]
    }
}

impl<K: Key, V> IndexMut<K> for Tracked<K, V> {
    fn index_mut(&mut self, key: K) -> &mut V {
        self.written.mark(key);
        &mut self.values[key]
    }
}
