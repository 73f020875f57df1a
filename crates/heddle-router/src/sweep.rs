//! Removes the homes of the apps and reservations that their members have forgotten.
//!
//! Each router goes through all the buckets once in the time for which a home is kept.

use std::sync::Arc;

use heddle_model::Time;
use heddle_store::Homes;
use heddle_wire::federation::{LoadRequest, MOST_IDS};
use tokio::time::sleep;
use tracing::debug;

use crate::federation::now;
use crate::{Caller, Federation, Unavailable};

pub(crate) async fn run(federation: &Arc<Federation>) {
    let mut caller = Caller::new(federation, federation.gate.own_user());
    // Routers that started at different times are at different buckets.
    for bucket in (0..Homes::BUCKETS).cycle().skip((federation.started.0.unsigned_abs() % Homes::BUCKETS) as usize) {
        sleep(federation.settings.keep_homes / Homes::BUCKETS as u32).await;
        let then = Time(now().0 - federation.settings.keep_homes.as_millis() as i64);
        if let Err(error) = sweep(&mut caller, bucket, then).await {
            debug!(%error, "Cannot tidy apps' homes");
        }
    }
}

async fn sweep(caller: &mut Caller, bucket: u64, then: Time) -> Result<(), Unavailable> {
    let federation = caller.federation.clone();
    let old = federation.homes.recorded_before(bucket, then).await?;
    for member in federation.members_up()? {
        let own = old.iter().filter(|(_, home)| *home == federation.members[member].settings.name);
        for ids in Vec::from_iter(own.map(|(id, _)| id.clone())).chunks(MOST_IDS) {
            for (_, answer) in caller.load_of(&[member], &LoadRequest { wish: None, ids: ids.to_vec() }).await {
                let known = answer?.known;
                for id in ids.iter().filter(|id| !known.contains(id)) {
                    federation.forget_home(id).await?;
                }
            }
        }
    }
    Ok(())
}
