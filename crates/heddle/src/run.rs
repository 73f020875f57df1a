//! `heddle run`: chooses the cluster, and hands over to the AM.

use std::path::{Path, PathBuf};

use anyhow::Result;
use heddle_cli::Rm;
use heddle_conf::{ClientSettings, Loaded};
use heddle_run::Args;

use crate::daemons::log;
use crate::local::{Layout, LocalCluster};
use crate::say;
use crate::signals::{Stops, exit_code};

pub(crate) async fn run(conf: Option<PathBuf>, args: Args) -> Result<u8> {
    let mut stops = Stops::watch()?;
    if let Some(conf) = conf {
        return run_on(&conf, args, &mut stops).await;
    }
    say("starting a temporary local cluster, as neither --conf nor HADOOP_CONF_DIR names one");
    let cluster = LocalCluster::start(Layout::plain(1)).await?;
    let outcome = match stops.arrived() {
        Some(stop) => Ok(exit_code(stop.signal.as_raw())),
        None => run_on(cluster.conf(), args, &mut stops).await,
    };
    cluster.shut_down().await;
    outcome
}

async fn run_on(conf: &Path, mut args: Args, stops: &mut Stops) -> Result<u8> {
    let Loaded { settings, warnings } = ClientSettings::load(conf)?;
    log(&warnings);
    if let (Some(id), None) = (args.reservation, &args.queue) {
        let mut rm = Rm::new(settings.clone())?;
        // If the plan cannot be found, the submission says why, or Heddle's RM does without it.
        args.queue = tokio::select! {
            plan = heddle_cli::plan_of(&mut rm, id) => plan.ok(),
            stop = stops.next() => return Ok(exit_code(stop.signal.as_raw())),
        };
    }
    Ok(heddle_run::run(args, &settings, async { stops.next().await.signal.as_raw() as u8 }).await)
}
