//! Bounds the requests that are out to apps, so that slow apps cannot take the whole web port.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::StatusCode;
use heddle_model::AppId;
use parking_lot::Mutex;

use super::Refusal;

/// Half of the server's connections.
const FOR_ALL_APPS: usize = 128;
const FOR_ONE_APP: usize = 32;

#[derive(Clone, Default)]
pub(super) struct Slots(Arc<Mutex<HashMap<AppId, usize>>>);

pub(super) struct Slot(Slots, AppId);

impl Slots {
    pub(super) fn take(&self, app: AppId) -> Result<Slot, Refusal> {
        let mut taken = self.0.lock();
        let busy = |whom: String, most| {
            let message = format!("The proxy already has {most} requests out to {whom}; try again");
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, message))
        };
        if taken.get(&app) == Some(&FOR_ONE_APP) {
            return busy(app.to_string(), FOR_ONE_APP);
        } else if taken.values().sum::<usize>() == FOR_ALL_APPS {
            return busy("apps".to_owned(), FOR_ALL_APPS);
        }
        *taken.entry(app).or_default() += 1;
        Ok(Slot(self.clone(), app))
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.0.0.lock();
        if let Some(count) = taken.remove(&self.1).filter(|&count| count > 1) {
            taken.insert(self.1, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_app_cannot_take_all_and_all_apps_have_a_limit() {
        let (slots, app) = (Slots::default(), |number: usize| format!("application_1_{number:04}").parse().unwrap());
        let grab = |number| (0..1000).map_while(|_| slots.take(app(number)).ok()).collect::<Vec<_>>();
        let held = [1, 2, 3, 4, 5].map(grab);
        assert_eq!(held.each_ref().map(Vec::len), [32, 32, 32, 32, 0]);
        drop(held);
        assert!(slots.0.lock().is_empty());
    }
}
