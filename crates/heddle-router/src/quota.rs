//! How many connections or listings one user or app may have at once. A member never sees an idle connection.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::Hash;
use std::sync::{Arc, Weak};

use heddle_wire::rpc::RpcError;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) struct Quota<K> {
    most: usize,
    holders: Mutex<HashMap<K, Weak<Semaphore>>>,
}

impl<K: Clone + Display + Eq + Hash> Quota<K> {
    pub(crate) fn new(most: usize) -> Quota<K> {
        Quota { most, holders: Mutex::default() }
    }

    pub(crate) fn take(&self, holder: &K) -> Result<Option<OwnedSemaphorePermit>, RpcError> {
        let full = |_| {
            RpcError::access_control(format!("{holder:.256} has the {} connections that a router allows", self.most))
        };
        self.of(holder).try_acquire_owned().map(Some).map_err(full)
    }

    pub(crate) async fn await_turn(&self, holder: &K) -> Option<OwnedSemaphorePermit> {
        self.of(holder).acquire_owned().await.ok()
    }

    fn of(&self, holder: &K) -> Arc<Semaphore> {
        let mut holders = self.holders.lock();
        if holders.len() == holders.capacity() {
            holders.retain(|_, own| own.strong_count() > 0);
        }
        let own = holders.get(holder).and_then(Weak::upgrade).unwrap_or_else(|| Arc::new(Semaphore::new(self.most)));
        holders.insert(holder.clone(), Arc::downgrade(&own));
        own
    }
}

#[test]
fn each_holder_has_its_own_and_those_who_left_are_forgotten() {
    let quota = Quota::new(1);
    let held = quota.take(&0).unwrap();
    assert!((1..1000).all(|holder| quota.take(&holder).is_ok()) && quota.take(&0).is_err());
    drop(held);
    assert!(quota.take(&0).is_ok() && quota.holders.lock().len() < 10);
}
