//! `heddle explain`: says what holds an app back.

use std::path::Path;

use anyhow::Result;
use heddle_cli::{print, print_json, printable};
use heddle_conf::{ClientSettings, Loaded};
use heddle_model::AppId;
use heddle_run::{Explanation, Wait, WebPort};

use crate::daemons::log;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The application's id, such as application_1700000000000_0001
    #[arg(value_parser = |text: &str| text.trim().parse::<AppId>())]
    app: AppId,

    /// Print the ResourceManager's answer as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) async fn run(conf: &Path, args: Args) -> Result<u8> {
    let Loaded { settings, warnings } = ClientSettings::load(conf)?;
    log(&warnings);
    let explanation = Explanation::fetch(&WebPort::new(&settings), args.app).await?;
    match args.json {
        true => print_json(&serde_json::from_slice(&explanation.json)?)?,
        false => print(&(printable(&describe(args.app, &explanation)) + "\n"))?,
    }
    Ok(0)
}

fn describe(id: AppId, app: &Explanation) -> String {
    let Explanation { name, user, queue, state, final_status, diagnostics, waits, .. } = app;
    let heading = format!("{id} ({name:?}, of user {user} in queue {queue}) is {state}.");
    let body = match (state.as_str(), diagnostics.trim()) {
        _ if !waits.is_empty() => waits.iter().map(describe_wait).collect::<Vec<String>>().join("\n\n"),
        ("ACCEPTED", _) => "The scheduler holds nothing back: its AM has yet to start and register.".to_owned(),
        ("RUNNING", _) => "Nothing waits: it has been granted every container that it has asked for.".to_owned(),
        (_, "") => format!("Nothing waits: it has ended, with the final status {final_status}."),
        (_, diagnostics) => {
            format!("Nothing waits: it has ended, with the final status {final_status}.\n{diagnostics}")
        }
    };
    format!("{heading}\n\n{body}")
}

fn describe_wait(wait: &Wait) -> String {
    let mut lines = vec![wait.sentence.clone(), format!("  Cause:   {}", wait.cause)];
    lines.extend(wait.apps_ahead.map(|ahead| format!("  In line: number {} in its queue", ahead.saturating_add(1))));
    lines.extend(wait.key.as_ref().zip(wait.value.as_ref()).map(|(key, value)| format!("  Set:     {key} = {value}")));
    lines.join("\n")
}
