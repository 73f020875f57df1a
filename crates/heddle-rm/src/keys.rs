//! The three master keys, and their rolling.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_conf::{RmSettings, StoreKind};
use heddle_store::{Change, Key};
use heddle_wire::token::{KeyRing, SigningKey};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tracing::info;

use crate::cluster::Cluster;
use crate::stored::Entry;

#[derive(Clone)]
pub(crate) struct Keys {
    pub(crate) master: KeyRing,
    pub(crate) node: KeyRing,
    pub(crate) container: KeyRing,
}

impl Keys {
    pub(crate) fn random(master_bytes: usize) -> Keys {
        let usual = || KeyRing::random(SigningKey::USUAL_BYTES);
        Keys { master: KeyRing::random(master_bytes), node: usual(), container: usual() }
    }
}

/// Hadoop's RM throws away a stored key of any length but its own, and so locks out every AM. It can take over only on ZooKeeper.
pub(crate) fn master_bytes(settings: &RmSettings) -> usize {
    match settings.store.as_ref().map(|store| &store.kind) {
        Some(StoreKind::ZooKeeper(_)) => settings.hadoop_key_bytes,
        _ => settings.hadoop_key_bytes.max(SigningKey::USUAL_BYTES),
    }
}

/// Only the keys of AMs' tokens are stored. Nodes are given new ones as they register, and keep the old.
pub(crate) fn store(cluster: &Cluster, ring: &KeyRing) {
    cluster.journal.add(Entry::Ready(Change::Put(Key::MasterKeys, ring.to_record())));
}

pub(crate) fn recall(cluster: &Cluster, record: Bytes) -> Result<(), String> {
    cluster.keys.write().master = KeyRing::from_record(record)?;
    Ok(())
}

pub(crate) async fn roll(cluster: Arc<Cluster>) {
    let (settings, usual) = (&cluster.settings, SigningKey::USUAL_BYTES);
    tokio::join!(
        roll_one(&cluster, "AM", settings.am_token_key_roll, settings.am_expiry, master_bytes(settings), |keys| {
            &mut keys.master
        }),
        roll_one(&cluster, "NM", settings.nm_token_key_roll, settings.nm_expiry, usual, |keys| &mut keys.node),
        roll_one(&cluster, "container", settings.container_token_key_roll, settings.nm_expiry, usual, |keys| &mut keys
            .container),
    );
}

/// Every peer that has not expired will have called, and so been sent the next key, before that key signs anything.
async fn roll_one(
    cluster: &Cluster,
    name: &str,
    period: Duration,
    expiry: Duration,
    bytes: usize,
    ring: fn(&mut Keys) -> &mut KeyRing,
) {
    let mut rolls = interval(period);
    rolls.set_missed_tick_behavior(MissedTickBehavior::Delay);
    rolls.tick().await;
    loop {
        // The last RM may have left a roll half done.
        if ring(&mut cluster.keys.write()).next().is_none() {
            rolls.tick().await;
            change(cluster, ring, |ring| ring.prepare_next(bytes)).await;
        }
        sleep(expiry.mul_f64(1.5)).await;
        change(cluster, ring, KeyRing::activate_next).await;
        info!("The key for {name} tokens has rolled");
    }
}

/// No AM is given a token that the next RM could not check.
async fn change(cluster: &Cluster, ring: fn(&mut Keys) -> &mut KeyRing, step: impl FnOnce(&mut KeyRing)) {
    let before = cluster.keys.read().clone();
    let mut after = before.clone();
    step(ring(&mut after));
    let ids = |keys: &Keys| (keys.master.current().id(), keys.master.newest().id());
    if ids(&before) != ids(&after) {
        store(cluster, &after.master);
        cluster.journal.flushed().await;
    }
    *ring(&mut cluster.keys.write()) = ring(&mut after).clone();
}
