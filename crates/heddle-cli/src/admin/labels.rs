//! Node labels and hosts' attributes.

use anyhow::Result;
use heddle_model::counted;
use heddle_wire::proto::{self, AttributeChange};
use serde_json::json;

use crate::Rm;
use crate::screen::{print_json, print_line};
use crate::table::table;

#[derive(clap::Subcommand)]
pub(super) enum Labels {
    /// List the cluster's labels, and the nodes that have each
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Add labels to the cluster
    Add {
        #[arg(required = true, value_delimiter = ',')]
        labels: Vec<String>,
        /// Lend their nodes' idle room to work that asks for no label
        #[arg(long)]
        shared: bool,
    },
    /// Remove labels from the cluster and from its nodes
    Remove {
        #[arg(required = true, value_delimiter = ',')]
        labels: Vec<String>,
    },
    /// Put a label on nodes, in place of any that they have
    Set {
        label: String,
        #[command(flatten)]
        targets: Targets,
    },
    /// Take the label off nodes
    Clear(Targets),
}

#[derive(clap::Args)]
pub(super) struct Targets {
    /// HOST for every node on a host, or HOST:PORT
    #[arg(required = true, value_delimiter = ',', value_parser = parse_node)]
    nodes: Vec<proto::NodeId>,
    /// Allow nodes that have yet to join
    #[arg(long)]
    force: bool,
}

#[derive(clap::Subcommand)]
pub(super) enum Attributes {
    /// Give a host attributes, and keep its others. `heddle nodes --json` shows them
    Set {
        host: String,
        #[arg(required = true, value_name = "NAME[=VALUE]")]
        attributes: Vec<String>,
    },
    /// Take attributes from a host
    Remove {
        host: String,
        #[arg(required = true, value_name = "NAME")]
        attributes: Vec<String>,
    },
}

fn parse_node(text: &str) -> Result<proto::NodeId, &'static str> {
    let (host, port) = text.trim().rsplit_once(':').unwrap_or((text.trim(), "0"));
    let port: u16 = port.parse().ok().filter(|_| !host.is_empty()).ok_or("give a host, or a host and its port")?;
    Ok(proto::NodeId { host: Some(host.to_owned()), port: Some(port.into()) })
}

impl Labels {
    pub(super) async fn run(self, rm: &mut Rm) -> Result<()> {
        match self {
            Labels::List { json } => list(rm, json).await,
            Labels::Add { labels, shared } => {
                let label = |name: &String| proto::Label { name: Some(name.clone()), exclusive: Some(!shared) };
                let request = proto::AddLabelsRequest { names: Vec::new(), labels: labels.iter().map(label).collect() };
                rm.administer::<proto::Empty>("addToClusterNodeLabels", &request).await?;
                print_line(&format!("Added {}.", labels.join(", ")))
            }
            Labels::Remove { labels } => {
                let request = proto::RemoveLabelsRequest { labels };
                rm.administer::<proto::Empty>("removeFromClusterNodeLabels", &request).await?;
                print_line(&format!("Removed {}.", request.labels.join(", ")))
            }
            Labels::Set { label, targets } => targets.replace(rm, Some(label)).await,
            Labels::Clear(targets) => targets.replace(rm, None).await,
        }
    }
}

impl Targets {
    async fn replace(self, rm: &mut Rm, label: Option<String>) -> Result<()> {
        let names = self.nodes.iter().map(node_name).collect::<Vec<_>>().join(", ");
        let entry = |node| proto::LabelsOfNode { node: Some(node), labels: label.iter().cloned().collect() };
        let nodes = self.nodes.into_iter().map(entry).collect();
        let request = proto::ReplaceLabelsRequest { nodes, fail_on_unknown_nodes: Some(!self.force) };
        rm.administer::<proto::Empty>("replaceLabelsOnNodes", &request).await?;
        print_line(&label.map_or(format!("Took the label off {names}."), |label| format!("Put {label} on {names}.")))
    }
}

fn node_name(node: &proto::NodeId) -> String {
    if node.port() == 0 { node.host().to_owned() } else { format!("{}:{}", node.host(), node.port()) }
}

async fn list(rm: &mut Rm, as_json: bool) -> Result<()> {
    let known: proto::LabelsReply = rm.call("getClusterNodeLabels", &proto::Empty {}).await?;
    let placed: proto::LabelsToNodesReply =
        rm.call("getLabelsToNodes", &proto::LabelsToNodesRequest::default()).await?;
    let labels = known.labels.iter().map(|label| {
        let nodes = placed.labels.iter().filter(|entry| entry.label() == label.name()).flat_map(|entry| &entry.nodes);
        (label.name(), !label.exclusive(), nodes.map(node_name).collect::<Vec<String>>())
    });
    if as_json {
        return print_json(
            &labels.map(|(name, shared, nodes)| json!({"name": name, "shared": shared, "nodes": nodes})).collect(),
        );
    } else if known.labels.is_empty() {
        return print_line("No labels. `heddle admin labels add` makes one.");
    }
    let row = |(name, shared, nodes): (&str, bool, Vec<String>)| {
        [name.to_owned(), if shared { "shared" } else { "exclusive" }.to_owned(), nodes.join(" ")]
    };
    print_line(&table(["LABEL", "KIND", "NODES"], labels.map(row)))
}

impl Attributes {
    pub(super) async fn run(self, rm: &mut Rm) -> Result<()> {
        let (change, done, host, written) = match self {
            Attributes::Set { host, attributes } => (AttributeChange::Add, "Set", host, attributes),
            Attributes::Remove { host, attributes } => (AttributeChange::Remove, "Removed", host, attributes),
        };
        let attribute = |text: &String| {
            let (name, value) = text.split_once('=').unwrap_or((text, ""));
            proto::Attribute::new(name.trim(), value.trim())
        };
        let hosts = vec![proto::AttributesOfHost {
            host: Some(host.clone()),
            attributes: written.iter().map(attribute).collect(),
        }];
        let request =
            proto::MapAttributesRequest { change: Some(change.into()), hosts, fail_on_unknown_nodes: Some(true) };
        rm.administer::<proto::Empty>("mapAttributesToNodes", &request).await?;
        print_line(&format!("{done} {} of {host}.", counted(written.len(), "attribute")))
    }
}
