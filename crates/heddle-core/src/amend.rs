//! What a user can change about a live app: its queue, its priority and its lifetime.

use heddle_model::{AppId, Time};

use crate::apps::App;
use crate::{Core, Refused, Timer};

impl Core {
    pub(crate) fn on_moved(&mut self, id: AppId, queue: &str) -> Result<(), Refused> {
        let key = self.unfinished(id)?.key;
        self.scheduler.move_app(key, queue)?;
        self.update_record(id);
        Ok(())
    }

    pub(crate) fn on_prioritized(&mut self, id: AppId, priority: i32) -> Result<(), Refused> {
        let key = self.unfinished(id)?.key;
        self.scheduler.set_priority(key, priority);
        self.update_record(id);
        Ok(())
    }

    pub(crate) fn on_lifetime_set(&mut self, id: AppId, expires: Time) -> Result<(), Refused> {
        let app = self.unfinished(id)?;
        let most = self.scheduler.queue_of(app.key).policy.maximum_lifetime;
        if let Some(most) = most.filter(|&most| expires > app.record.submitted_at + most) {
            return Err(Refused::LifetimeTooLong { app: id, most });
        }
        self.set_expiry(id, Some(expires));
        self.update_record(id);
        Ok(())
    }

    pub(crate) fn set_expiry(&mut self, id: AppId, expires: Option<Time>) {
        let record = &mut self.apps.get_mut(&id).expect("the caller found it").record;
        if let Some(before) = std::mem::replace(&mut record.expires_at, expires) {
            self.timers.remove(&(before, Timer::Lifetime(id)));
        }
        self.timers.extend(expires.map(|due| (due, Timer::Lifetime(id))));
    }

    fn unfinished(&self, id: AppId) -> Result<&App, Refused> {
        self.apps.get(&id).filter(|app| !app.record.state.is_over()).ok_or(Refused::Ended(id))
    }

    pub(crate) fn update_record(&mut self, id: AppId) {
        let app = self.apps.get_mut(&id).expect("the caller found it");
        app.record.queue = self.scheduler.queue_of(app.key).path.clone();
        app.record.priority = self.scheduler.priority(app.key);
        self.effects.push(app.announce());
    }
}
