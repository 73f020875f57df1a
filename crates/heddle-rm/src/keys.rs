//! The three master keys, and their rolling.

use std::sync::Arc;
use std::time::Duration;

use heddle_wire::token::KeyRing;
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::info;

use crate::cluster::Cluster;

#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) master: KeyRing,
    pub(crate) node: KeyRing,
    pub(crate) container: KeyRing,
}

impl Keys {
    pub(crate) fn random() -> Keys {
        Keys { master: KeyRing::random(), node: KeyRing::random(), container: KeyRing::random() }
    }
}

pub(crate) async fn roll(cluster: Arc<Cluster>) {
    let settings = &cluster.settings;
    tokio::join!(
        roll_one(&cluster, "AM", settings.am_token_key_roll, settings.am_expiry, |keys| &mut keys.master),
        roll_one(&cluster, "NM", settings.nm_token_key_roll, settings.nm_expiry, |keys| &mut keys.node),
        roll_one(&cluster, "container", settings.container_token_key_roll, settings.nm_expiry, |keys| &mut keys
            .container),
    );
}

/// Every peer that has not expired will have called, and so been sent the next key, before that key signs anything.
async fn roll_one(
    cluster: &Cluster,
    name: &str,
    period: Duration,
    expiry: Duration,
    ring: fn(&mut Keys) -> &mut KeyRing,
) {
    let mut rolls = interval(period);
    rolls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    rolls.tick().await;
    loop {
        rolls.tick().await;
        ring(&mut cluster.keys.write()).prepare_next();
        sleep(expiry.mul_f64(1.5)).await;
        ring(&mut cluster.keys.write()).activate_next();
        info!("The key for {name} tokens has rolled");
    }
}
