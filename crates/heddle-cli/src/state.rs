//! `heddle state`: reads the RM's state store itself, and removes an app from it.

mod stored;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use heddle_conf::{StateSettings, StoreKind};
use heddle_model::{AppId, counted};
use heddle_store::{AnyStore, Inspection, Key, current_leader};
use serde_json::json;
use tokio::net::TcpStream;
use tokio::time::timeout;

use self::stored::StoredApp;
use crate::clock::Clock;
use crate::parse_id;
use crate::screen::{print_json, print_line, printable};
use crate::table::{fields, table};

const PROBE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub struct State {
    #[command(subcommand)]
    command: Option<Command>,

    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Command {
    /// List all that the store holds. This is the default
    List,
    /// Show one application's record, with those of its attempts
    Show {
        #[arg(value_parser = parse_id::<AppId>)]
        app: AppId,
    },
    /// Remove one application, so that no ResourceManager recovers it. None may be running
    Remove {
        #[arg(value_parser = parse_id::<AppId>)]
        app: AppId,
    },
}

impl State {
    /// An error may quote other people's text, and is safe to print.
    pub async fn run(self, settings: &StateSettings) -> Result<()> {
        self.act(settings).await.map_err(|error| anyhow!(printable(&error.to_string())))
    }

    async fn act(self, settings: &StateSettings) -> Result<()> {
        let none = "this configuration keeps no state; see yarn.resourcemanager.recovery.enabled";
        let named = settings.store.as_ref().context(none)?;
        let mut store = AnyStore::new(named, "heddle state");
        let place = store.place();
        let absent = |app: AppId| anyhow!("{app} is not in {place}\n`heddle state` lists the applications that are.");
        match self.command.unwrap_or(Command::List) {
            Command::List => list(&place, &store.inspect().await?, self.json),
            Command::Show { app } => {
                let apps = StoredApp::all(&store.inspect().await?.records);
                let found = apps.iter().find(|found| found.id == app).ok_or_else(|| absent(app))?;
                if self.json { print_json(&found.as_json()) } else { print_line(&found.describe(&Clock::read()?)) }
            }
            Command::Remove { app } => {
                // The embedded store has a lock of its own.
                if matches!(named.kind, StoreKind::ZooKeeper(_)) {
                    refuse_if_running(settings).await?;
                }
                match store.remove_app(app).await? {
                    false => Err(absent(app)),
                    true if self.json => print_json(&json!({ "removed": app.to_string() })),
                    true => print_line(&format!("Removed {app} and its attempts.")),
                }
            }
        }
    }
}

/// A standby counts too, since it may take over at any moment.
async fn refuse_if_running(settings: &StateSettings) -> Result<()> {
    let advice = "stop every ResourceManager first, or use `heddle kill`";
    if let Some(election) = &settings.election
        && let Some(leader) = current_leader(election).await?
    {
        bail!("the ResourceManager {leader} has the election's lock; {advice}");
    }
    for address in settings.admin.to_strings() {
        if let Ok(Ok(_)) = timeout(PROBE_PATIENCE, TcpStream::connect(&address)).await {
            bail!("a ResourceManager is running at {address}; {advice}");
        }
    }
    Ok(())
}

fn list(place: &str, found: &Inspection, as_json: bool) -> Result<()> {
    let apps = StoredApp::all(&found.records);
    let others = found.records.iter().filter(|(key, _)| !matches!(key, Key::App(_) | Key::Attempt(_)));
    if as_json {
        let other = |(key, data): &(Key, bytes::Bytes)| json!({ "key": key.to_string(), "bytes": data.len() });
        return print_json(&json!({
            "store": place,
            "format": found.format,
            "nextEpoch": found.next_epoch,
            "apps": apps.iter().map(StoredApp::as_json).collect::<Vec<_>>(),
            "otherRecords": others.map(other).collect::<Vec<_>>(),
            "setAside": found.set_aside,
        }));
    }
    let Some(format) = &found.format else { return print_line(&format!("No ResourceManager has used {place}.")) };
    let facts = [
        ("Store", place.to_owned()),
        ("Format", format.clone()),
        ("Next epoch", found.next_epoch.to_string()),
        ("Holds", counted(apps.len(), "application")),
    ];
    let parts = [
        fields(facts),
        stored::tabulate(&apps),
        table(["RECORD", "BYTES"], others.map(|(key, data)| [key.to_string(), data.len().to_string()])),
        table(["SET ASIDE"], found.set_aside.iter().map(|name| [name.clone()])),
    ];
    print_line(&parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n\n"))
}
