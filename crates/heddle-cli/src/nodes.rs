//! `heddle nodes`: every node that the RM knows, and how full it is.

use anyhow::Result;
use heddle_model::{NodeId, Resource};
use heddle_wire::proto::{self, NodeState};
use heddle_wire::{BadMessage, ToModel};
use serde_json::{Value, json};

use crate::amounts::{self, gauge, memory, state_name};
use crate::screen::Listing;
use crate::table::table_sparing;
use crate::{Action, Rm};

#[derive(clap::Args)]
pub struct Nodes {
    /// Only the nodes on this host, or in this /rack
    #[arg(value_name = "HOST|/RACK")]
    place: Option<String>,

    /// Only those in these states
    #[arg(short, long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    #[arg(value_parser = ["running", "unhealthy", "decommissioning", "decommissioned", "lost", "rebooted", "shutdown"])]
    states: Vec<String>,

    /// Only those with this label
    #[arg(long)]
    label: Option<String>,

    #[command(flatten)]
    listing: Listing,

    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub(crate) struct Node {
    pub(crate) id: NodeId,
    pub(crate) report: proto::NodeReport,
}

impl Action for Nodes {
    async fn run(self, rm: &mut Rm) -> Result<()> {
        let mut nodes = fetch(rm).await?;
        nodes.retain(|node| {
            self.place.as_deref().is_none_or(|place| node.is_called(place) || node.report.rack() == place)
                && (self.states.is_empty() || self.states.iter().any(|state| state.eq_ignore_ascii_case(node.state())))
                && self.label.as_ref().is_none_or(|label| node.report.labels.contains(label))
        });
        // Trouble comes first, so that a limit does not hide it.
        nodes.sort_by_key(|node| node.report.state() == NodeState::Running);
        self.listing.show(&nodes, self.json.then_some(Node::as_json), |shown| match shown {
            [] => "No nodes.".to_owned(),
            _ => {
                let headings = ["NODE", "STATE", "RACK", "LABEL", "MEMORY", "IN USE", "CORES", "CONTAINERS", "HEALTH"];
                table_sparing(&["IN USE", "CONTAINERS", "RACK"], headings, shown.iter().map(Node::row))
            }
        })
    }
}

/// In the order of their names.
pub(crate) async fn fetch(rm: &mut Rm) -> Result<Vec<Node>> {
    let reply: proto::NodesReply = rm.call("getClusterNodes", &proto::NodesRequest::default()).await?;
    let read = |report: proto::NodeReport| {
        // Hadoop lists an excluded host that has never registered, with the port -1.
        let id = report.id.clone().map(|id| proto::NodeId { port: Some(id.port().max(0)), ..id });
        Ok(Node { id: id.to_model()?, report })
    };
    let mut nodes = reply.reports.into_iter().map(read).collect::<Result<Vec<Node>, BadMessage>>()?;
    nodes.sort_by(|one, other| one.id.cmp(&other.id));
    Ok(nodes)
}

impl Node {
    /// By its host, with or without the port.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.id.host.eq_ignore_ascii_case(name.trim()) || self.id.to_string().eq_ignore_ascii_case(name.trim())
    }

    pub(crate) fn has_left(&self) -> bool {
        use NodeState::{Decommissioning, New, Running, Unhealthy};
        !matches!(self.report.state(), New | Running | Unhealthy | Decommissioning)
    }

    pub(crate) fn state(&self) -> &'static str {
        state_name(self.report.state().as_str_name())
    }

    pub(crate) fn size(&self) -> Resource {
        amounts::read(&self.report.size)
    }

    pub(crate) fn used(&self) -> Resource {
        amounts::read(&self.report.used)
    }

    fn row(&self) -> [String; 9] {
        let (report, size, used) = (&self.report, self.size(), self.used());
        [
            self.id.to_string(),
            self.state().to_owned(),
            report.rack().to_owned(),
            report.labels.join(","),
            format!("{}/{}", memory(used.memory()), memory(size.memory())),
            gauge(used.memory(), size.memory()),
            format!("{}/{}", used.vcores(), size.vcores()),
            report.containers().to_string(),
            report.health_report().to_owned(),
        ]
    }

    fn as_json(&self) -> Value {
        let report = &self.report;
        json!({
            "id": self.id.to_string(),
            "state": self.state(),
            "rack": report.rack(),
            "httpAddress": report.http_address(),
            "labels": report.labels,
            "attributes": report.attributes.iter().map(|each| (each.key.full_name(), each.value())).collect::<Value>(),
            "size": amounts::as_json(self.size()),
            "used": amounts::as_json(self.used()),
            "containers": report.containers(),
            "health": report.health_report(),
        })
    }
}
