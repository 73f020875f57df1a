//! `heddle members`: the clusters behind a router.

use anyhow::Result;
use heddle_wire::federation::{LIST_MEMBERS, MemberReport, MembersReply};
use serde_json::{Value, json};

use crate::amounts::{gauge, memory};
use crate::screen::Listing;
use crate::table::table_sparing;
use crate::{Action, Rm};

#[derive(clap::Args)]
pub struct Members {
    #[command(flatten)]
    listing: Listing,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Action for Members {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let reply: MembersReply = rm.call(LIST_MEMBERS, &()).await?;
        self.listing.show(&reply.members, self.json.then_some(as_json), |shown| {
            let headings = ["MEMBER", "STATE", "NODES", "APPS", "MEMORY", "IN USE", "OPS/S", "CONSOLE", "TROUBLE"];
            table_sparing(&["IN USE", "CONSOLE"], headings, shown.iter().map(row))
        })
    }
}

fn row(member: &MemberReport) -> [String; 9] {
    let (size, figure) = (member.size, |text: String| if member.trouble.is_none() { text } else { String::new() });
    [
        member.name.clone(),
        member.state().to_owned(),
        figure(size.nodes.to_string()),
        figure(size.apps.to_string()),
        figure(format!("{}/{}", memory(size.used_mib), memory(size.total_mib))),
        figure(gauge(size.used_mib, size.total_mib)),
        figure(format!("{}/{}", member.bandwidth_used, member.bandwidth_total)),
        member.console.clone(),
        member.trouble.clone().unwrap_or_default(),
    ]
}

fn as_json(member: &MemberReport) -> Value {
    json!({
        "name": member.name,
        "state": member.state(),
        "trouble": member.trouble,
        "console": member.console,
        "nodes": member.size.nodes,
        "apps": member.size.apps,
        "memoryMiB": {"used": member.size.used_mib, "total": member.size.total_mib},
        "opsPerSecond": {"used": member.bandwidth_used, "total": member.bandwidth_total},
    })
}
