//! The commands that read and change a running cluster.
//!
//! They use Hadoop's RPC wherever it has the data, and so work against Hadoop's RM too. [`State`] alone reads the
//! RM's store, and needs no RM.

mod admin;
mod amounts;
mod apps;
mod clock;
mod kill;
mod logs;
mod members;
mod nodes;
mod queues;
mod reserve;
mod rm;
mod screen;
mod state;
mod table;
mod top;

use std::str::FromStr;

use anyhow::{Result, anyhow};
use heddle_conf::ClientSettings;

pub use admin::Admin;
pub use apps::Apps;
pub use kill::Kill;
pub use logs::Logs;
pub use members::Members;
pub use nodes::Nodes;
pub use queues::Queues;
pub use reserve::{Reserve, plan_of};
pub use rm::Rm;
pub use screen::{print, print_json, printable};
pub use state::State;
pub use top::Top;

/// A command's arguments, and what it does with them.
pub trait Action: clap::Args {
    fn run(self, rm: &mut Rm) -> impl Future<Output = Result<()>>;
}

/// A reader that has seen enough is no failure. An error may quote other people's text, and is safe to print.
pub async fn run(action: impl Action, settings: ClientSettings) -> Result<()> {
    match action.run(&mut Rm::new(settings)?).await {
        Err(error) if !error.is::<screen::Closed>() => Err(anyhow!(printable(&error.to_string()))),
        _ => Ok(()),
    }
}

/// One that was pasted may have spaces around it.
fn parse_id<Id: FromStr>(text: &str) -> Result<Id, Id::Err> {
    text.trim().parse()
}
