//! `heddle admin`: what the RM's admin port can do.

mod hosts;
mod labels;

use std::time::Duration;

use anyhow::Result;
use heddle_wire::proto::{self, Decommission};

use self::labels::{Attributes, Labels};
use crate::screen::print_line;
use crate::{Action, Rm};

#[derive(clap::Args)]
pub struct Admin {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Have the ResourceManager read part of its configuration again
    Refresh { part: Part },
    /// Let the nodes in the exclude file finish their work, and then leave
    ///
    /// First add their hosts to the file that yarn.resourcemanager.nodes.exclude-path names, on the ResourceManager's
    /// machine. To call it off, take them out and run this again.
    Drain {
        /// When they leave even so, such as 30m, or "never" [default: the cluster's]
        #[arg(long, value_name = "LENGTH", value_parser = parse_timeout)]
        timeout: Option<i32>,
        /// Return only when they have left
        #[arg(long)]
        wait: bool,
    },
    /// Make the nodes in the exclude file leave at once, which ends their containers
    Decommission,
    /// Change what a node offers
    Resize {
        /// As `heddle nodes` names it. The port may be left out if the host has one node
        node: String,
        /// Its memory, such as 64G
        #[arg(short, long, value_name = "SIZE", value_parser = heddle_run::parse_memory)]
        #[arg(required_unless_present = "vcores")]
        memory: Option<i64>,
        /// Its cores
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
        vcores: Option<i32>,
    },
    /// List, add and remove node labels, and put them on nodes
    Labels {
        #[command(subcommand)]
        command: Labels,
    },
    /// Set and remove hosts' attributes
    Attributes {
        #[command(subcommand)]
        command: Attributes,
    },
    /// Show a user's groups, as the ResourceManager finds them
    Groups { user: String },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    /// The scheduler's file and keys
    Queues,
    /// The include and exclude files. A barred node leaves at once
    Nodes,
    /// yarn.cluster.max-application-priority
    MaxPriority,
    /// yarn.admin.acl
    AdminAcls,
    /// Users' groups
    Groups,
    /// Who may act in others' names
    ProxyUsers,
    /// hadoop-policy.xml
    ServiceAcls,
}

/// In seconds, where a negative number is for ever.
fn parse_timeout(text: &str) -> Result<i32, &'static str> {
    let seconds = |length: Duration| length.as_secs().try_into().ok();
    let timeout = if text == "never" { Some(-1) } else { humantime::parse_duration(text).ok().and_then(seconds) };
    timeout.ok_or("give a length such as 30m, or \"never\"")
}

impl Action for Admin {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        match self.command {
            Command::Refresh { part } => refresh(rm, part).await,
            Command::Decommission => hosts::refresh(rm, Decommission::Normal, None).await,
            Command::Drain { timeout, wait } => {
                hosts::refresh(rm, Decommission::Graceful, timeout).await?;
                if wait { hosts::await_drains(rm).await } else { Ok(()) }
            }
            Command::Resize { node, memory, vcores } => hosts::resize(rm, &node, memory, vcores).await,
            Command::Labels { command } => command.run(rm).await,
            Command::Attributes { command } => command.run(rm).await,
            Command::Groups { user } => {
                let reply: proto::GroupsReply =
                    rm.administer("getGroupsForUser", &proto::GroupsRequest { user }).await?;
                print_line(&reply.groups.join(" "))
            }
        }
    }
}

async fn refresh(rm: &mut Rm, part: Part) -> Result<()> {
    let (method, what) = match part {
        Part::Nodes => return hosts::refresh(rm, Decommission::Normal, None).await,
        Part::Queues => ("refreshQueues", "the queues"),
        Part::MaxPriority => ("refreshClusterMaxPriority", "the highest priority"),
        Part::AdminAcls => ("refreshAdminAcls", "the administrators"),
        Part::Groups => ("refreshUserToGroupsMappings", "users' groups"),
        Part::ProxyUsers => ("refreshSuperUserGroupsConfiguration", "the proxy users"),
        Part::ServiceAcls => ("refreshServiceAcls", "the service ACLs"),
    };
    rm.administer::<proto::Empty>(method, &proto::Empty {}).await?;
    print_line(&format!("Refreshed {what}."))
}
