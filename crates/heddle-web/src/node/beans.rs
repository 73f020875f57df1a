//! The NM's bean. An attribute that Heddle does not measure is left out, and never given as zero.

use heddle_nm::{NodeMeters, NodeReading, View};
use serde_json::json;

use crate::jmx::Beans;
use crate::rest::{Answer, Params};

pub(super) fn answer(view: &View, meters: &NodeMeters, params: &Params) -> Answer {
    let mut beans = Beans::wanted("NodeManager", params)?;
    beans.add("NodeManagerMetrics", || {
        let NodeReading { tally, localizing, running, allocated, local_folders, log_folders, .. } = meters.read();
        let ([succeeded, failed, killed, over_memory, not_launched], free) = (tally.ended, tally.size - allocated);
        json!({
            "ContainersLaunched": tally.launched, "ContainersCompleted": succeeded,
            "ContainersFailed": failed + not_launched, "ContainersKilled": killed + over_memory,
            "ContainersIniting": localizing, "ContainersRunning": running, "AllocatedContainers": localizing + running,
            "AllocatedGB": allocated.memory().unsigned_abs().div_ceil(1024), "AllocatedVCores": allocated.vcores(),
            "AvailableGB": free.memory().div_euclid(1024), "AvailableVCores": free.vcores(),
            "ApplicationsRunning": view.apps().len(), "BadLocalDirs": local_folders.bad, "BadLogDirs": log_folders.bad,
            "LocalizedCacheHitBytes": tally.cached_bytes, "LocalizedCacheMissBytes": tally.fetched_bytes,
        })
    });
    Ok(beans.reply())
}
