//! The commands that read and change a running cluster: each is given the cluster that `--conf` names.

use std::path::Path;

use anyhow::Result;
use heddle_cli::{Action, State};
use heddle_conf::{ClientSettings, Loaded, StateSettings};

use crate::daemons::log;
use crate::{Conf, environment};

#[derive(clap::Args)]
pub(crate) struct Remote<A: Action> {
    #[command(flatten)]
    action: A,
    #[command(flatten)]
    conf: Conf,
}

impl<A: Action> Remote<A> {
    pub(crate) async fn run(self) -> Result<u8> {
        let Loaded { settings, warnings } = ClientSettings::load(&self.conf.required()?)?;
        log(&warnings);
        heddle_cli::run(self.action, settings).await.map(|()| 0)
    }
}

pub(crate) async fn state(conf: &Path, command: State) -> Result<u8> {
    let Loaded { settings, warnings } = StateSettings::load(conf)?;
    environment::ensure(environment::for_zookeeper(settings.store.as_ref(), settings.election.as_ref()));
    log(&warnings);
    command.run(&settings).await.map(|()| 0)
}
