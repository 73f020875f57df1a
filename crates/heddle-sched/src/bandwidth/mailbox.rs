//! An app's rows while they wait for its turn. However many calls come meanwhile, it has one row for each place.

use std::collections::{HashMap, HashSet};

use crate::asks::{AskId, GrantCounts, Place, Row};

#[derive(Default)]
pub(crate) struct Mailbox(Vec<Row>);

impl Mailbox {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// Returns the asks that these rows withdraw. Those wait for nothing, and none of their rows is kept.
    pub(crate) fn put(&mut self, mut rows: Vec<Row>) -> Vec<AskId> {
        let stars = rows.iter().filter(|row| row.place == Place::Any).map(|row| (row.spec.ask_id(), row.count));
        let mut withdrawn: HashMap<AskId, u32> = stars.collect();
        withdrawn.retain(|_, count| *count == 0);
        if self.0.is_empty() {
            self.0 = rows;
        } else {
            let rewritten: HashSet<(AskId, &Place)> = rows.iter().map(|row| (row.spec.ask_id(), &row.place)).collect();
            self.0.retain(|row| !rewritten.contains(&(row.spec.ask_id(), &row.place)));
            self.0.append(&mut rows);
        }
        if !withdrawn.is_empty() {
            self.0.retain(|row| !withdrawn.contains_key(&row.spec.ask_id()));
        }
        let mut withdrawn: Vec<AskId> = withdrawn.into_keys().collect();
        withdrawn.sort_unstable();
        withdrawn
    }

    /// Drops the rows that would remove what the app does not have, and returns how many.
    pub(crate) fn drop_idle_rows(&mut self, is_stored: impl Fn(&Row) -> bool) -> usize {
        self.0.extract_if(.., |row| row.count == 0 && !is_stored(row)).count()
    }

    /// The AM has now heard of these grants, and had not when it wrote the rows.
    pub(crate) fn subtract(&mut self, grants: &GrantCounts) {
        self.0.iter_mut().for_each(|row| row.count = grants.unmet(row));
    }

    pub(crate) fn take(&mut self) -> Vec<Row> {
        std::mem::take(&mut self.0)
    }
}
