//! `heddle kill`.

use std::time::Duration;

use anyhow::{Result, bail};
use heddle_model::AppId;
use heddle_wire::proto;
use tokio::time::{Instant, sleep};

use crate::apps::App;
use crate::screen::print_line;
use crate::{Action, Rm, parse_id};

/// How long Hadoop's RM may take to record a kill.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
pub struct Kill {
    /// The applications' ids
    #[arg(required = true, value_name = "APP", value_parser = parse_id::<AppId>)]
    apps: Vec<AppId>,

    /// Why. It goes in their diagnostics
    #[arg(short, long)]
    reason: Option<String>,
}

impl Action for Kill {
    /// One that cannot be killed does not spare the rest.
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let mut failures = Vec::new();
        for &app in &self.apps {
            match kill(rm, app, self.reason.clone()).await {
                Ok(outcome) => print_line(&outcome)?,
                Err(error) => failures.push(format!("cannot kill {app}: {error}")),
            }
        }
        if failures.is_empty() { Ok(()) } else { bail!(failures.join("\n")) }
    }
}

async fn kill(rm: &mut Rm, id: AppId, diagnostics: Option<String>) -> Result<String> {
    let app = App::fetch(rm, id).await?;
    if app.is_over() {
        return Ok(format!("{id} had already ended, as {}.", app.state()));
    }
    let (request, deadline) = (proto::KillRequest { app: Some(id.into()), diagnostics }, Instant::now() + PATIENCE);
    while !rm.call::<proto::KillReply>("forceKillApplication", &request).await?.done() {
        if Instant::now() > deadline {
            bail!("the ResourceManager has yet to confirm it; see `heddle apps {id}`");
        }
        sleep(PAUSE).await;
    }
    Ok(format!("Killed {id}."))
}
