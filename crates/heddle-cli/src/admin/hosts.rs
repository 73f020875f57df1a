//! Nodes leave, drain, and change their size.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail};
use heddle_model::NodeId;
use heddle_wire::proto::{self, Decommission, NodeState};
use tokio::time::sleep;

use crate::nodes::{self, Node};
use crate::screen::print_line;
use crate::{Rm, amounts};

const PAUSE: Duration = Duration::from_millis(500);

/// Has the host lists read again, and says which nodes that changed.
pub(super) async fn refresh(rm: &mut Rm, how: Decommission, timeout_seconds: Option<i32>) -> Result<()> {
    let before = states(&nodes::fetch(rm).await?);
    let request = proto::RefreshNodesRequest { decommission: Some(how.into()), timeout_seconds };
    rm.administer::<proto::Empty>("refreshNodes", &request).await?;
    let mut changed = changes(&before, &nodes::fetch(rm).await?);
    if changed.is_empty() {
        // Hadoop's RM answers before it has acted.
        sleep(PAUSE).await;
        changed = changes(&before, &nodes::fetch(rm).await?);
    }
    print_line(match changed.as_str() {
        "" if before.values().any(|&state| state == "DECOMMISSIONING") => "No node has changed. A drain is under way.",
        "" => {
            "No node has changed. To take one out, add its host to the file that \
             yarn.resourcemanager.nodes.exclude-path names, and run this again."
        }
        changed => changed,
    })
}

/// The RM keeps the time, and ends a drain that has taken too long.
pub(super) async fn await_drains(rm: &mut Rm) -> Result<()> {
    let mut nodes = nodes::fetch(rm).await?;
    while nodes.iter().any(|node| node.report.state() == NodeState::Decommissioning) {
        sleep(PAUSE).await;
        let before = states(&nodes);
        nodes = nodes::fetch(rm).await?;
        match changes(&before, &nodes).as_str() {
            "" => {}
            changed => print_line(changed)?,
        }
    }
    Ok(())
}

fn states(nodes: &[Node]) -> BTreeMap<NodeId, &'static str> {
    nodes.iter().map(|node| (node.id.clone(), node.state())).collect()
}

fn changes(before: &BTreeMap<NodeId, &str>, nodes: &[Node]) -> String {
    let changed = nodes.iter().filter(|node| before.get(&node.id) != Some(&node.state()));
    changed.map(|node| format!("{} is {}.", node.id, node.state())).collect::<Vec<_>>().join("\n")
}

/// What is not given stays as it is, with any other resource types.
pub(super) async fn resize(rm: &mut Rm, name: &str, memory: Option<i64>, vcores: Option<i32>) -> Result<()> {
    let mut nodes = nodes::fetch(rm).await?;
    nodes.retain(|node| node.is_called(name) && !node.has_left());
    let node = match &nodes[..] {
        [node] => node,
        [] => bail!("no node called {name:?} is in the cluster; `heddle nodes` lists them"),
        [first, ..] => bail!("{name} has {} nodes, so give the port too, as in {}", nodes.len(), first.id),
    };
    let old = node.report.size.clone().unwrap_or_default();
    let size = Some(proto::Resource { memory_mib: memory.or(old.memory_mib), vcores: vcores.or(old.vcores), ..old });
    let said = format!("{} now offers {}.", node.id, amounts::size(amounts::read(&size)));
    let change = Some(proto::NewSize { size, overcommit_ms: Some(-1) });
    let request = proto::NodeSizesRequest { nodes: vec![proto::NodeSize { node: Some((&node.id).into()), change }] };
    rm.administer::<proto::Empty>("updateNodeResource", &request).await?;
    print_line(&said)
}
