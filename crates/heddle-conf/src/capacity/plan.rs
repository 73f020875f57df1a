//! A reservable queue's rules.

use heddle_model::{Acl, PlanPolicy};

use super::keys::Keys;
use super::tree::Tree;
use crate::plans::{self, CHOICES, ENABLE};

impl Tree<'_> {
    /// `None` unless the queue is to be a plan.
    pub(super) fn plan(&mut self, keys: &Keys, is_parent: bool) -> Option<PlanPolicy> {
        self.switch(keys, "reservable").filter(|&is_reservable| is_reservable)?;
        let reader = &mut *self.reader;
        let key = keys.find(reader, "reservable");
        let Some(usual) = self.plan.clone() else {
            reader.warn(&key, format!("has no effect unless {ENABLE} is true"));
            return None;
        };
        if is_parent {
            reader.error(&key, "only a leaf can be reservable; move this key to one");
            return None;
        }
        let [peak, average] = ["instantaneous-max-capacity", "average-capacity"].map(|setting| {
            let key = keys.find(reader, setting);
            reader.float(&key, 0.0..=f32::MAX).map_or(1.0, |percent| percent / 100.0)
        });
        let [submit_acl, admin_acl, list_acl] = ["submit", "administer", "list"].map(|right| {
            let key = keys.find(reader, &format!("acl_{right}_reservations"));
            reader.acl(&key).unwrap_or(Acl::EVERYONE)
        });
        let [window, enforcement_window] = [("window", 366), ("enforcement-window", 7)].map(|(name, days)| {
            let key = keys.find(reader, &format!("reservation-{name}"));
            plans::length(reader, &key, 0, days)
        });
        let mut plan = PlanPolicy {
            user_peak: peak,
            user_average: average,
            window: window.unwrap_or(usual.window),
            enforcement_window: enforcement_window.unwrap_or(usual.enforcement_window),
            moves_on_expiry: self.switch(keys, "reservation-move-on-expiry").unwrap_or(usual.moves_on_expiry),
            submit_acl,
            admin_acl,
            list_acl,
            ..usual
        };
        for choice in &CHOICES {
            let key = keys.find(self.reader, choice.setting);
            self.reader.parsed(&key, &choice.expected(), |text| choice.parse(text)).inspect(|change| change(&mut plan));
        }
        Some(plan)
    }
}
