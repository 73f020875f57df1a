//! The racks, each as a count of its nodes by how they stand, and the list of nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use heddle_model::NodeState;
use heddle_rm::{NodeView, View};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::answer::{Frame, Search, excerpt, name, paged};

pub(super) const AILING: [NodeState; 2] = [NodeState::Unhealthy, NodeState::Lost];
const RACKS_PAGE: usize = 56;
const NODES_PAGE: usize = 25;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    by: usize,
    q: String,
    rack: Option<String>,
    offset: usize,
    /// The offset among the racks.
    racks: usize,
}

/// In the order of the page's `SHADES`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shade {
    Ailing,
    Draining,
    Full,
    OverTwoThirds,
    OverOneThird,
    InUse,
    Idle,
    Gone,
}

#[derive(Default)]
struct Rack {
    used: i64,
    total: i64,
    shades: [usize; Shade::Gone as usize + 1],
}

pub(super) async fn show(State(console): State<Arc<Console>>, Query(wish): Query<Wish>) -> Json<Value> {
    console.aside(move |console| describe(&console.view, &wish)).await
}

pub(super) fn row(frame: &Frame, node: &NodeView) -> Value {
    json!({
        "id": name(&node.address.id.to_string()),
        "rack": name(&node.rack),
        "state": node.state.to_string(),
        "label": name(&node.label),
        "report": excerpt(&node.health_report),
        "used": frame.all(&node.granted.amount),
        "total": frame.all(&node.total),
        "containers": node.granted.containers,
    })
}

fn describe(view: &View, wish: &Wish) -> Json<Value> {
    let (frame, search) = (Frame::new(view, wish.by), Search::new(&wish.q));
    let nodes = Vec::from_iter(view.nodes(&NodeState::ALL));
    let mut racks: BTreeMap<&str, Rack> = BTreeMap::new();
    for node in &nodes {
        let rack = racks.entry(&node.rack).or_default();
        rack.shades[shade(&frame, node) as usize] += 1;
        if matches!(node.state, NodeState::Running | NodeState::Decommissioning) {
            rack.used += frame.one(&node.granted.amount);
            rack.total += frame.one(&node.total);
        }
    }
    // Trouble comes first, or it could lie on a later page.
    let mut racks = Vec::from_iter(racks);
    racks.sort_by_key(|(_, rack)| rack.shades[Shade::Ailing as usize] == 0);

    let states = Vec::from_iter(NodeState::ALL.into_iter().filter(|state| search.finds(&state.to_string())));
    let is_wanted = |node: &&NodeView| {
        wish.rack.as_ref().is_none_or(|rack| *rack == name(&node.rack))
            && (states.contains(&node.state) || search.finds(&node.label) || search.finds(&node.address.id.to_string()))
    };
    let mut listed = Vec::from_iter(nodes.iter().filter(is_wanted));
    listed.sort_by_key(|node| match shade(&frame, node) {
        out @ (Shade::Ailing | Shade::Draining | Shade::Gone) => out,
        _ => Shade::InUse,
    });
    frame.around(json!({
        "count": nodes.len(),
        "racks": paged(&racks, wish.racks, RACKS_PAGE, |(own, Rack { used, total, shades })| {
            json!({"name": name(own), "used": used, "total": total, "shades": shades})
        }),
        "nodes": paged(&listed, wish.offset, NODES_PAGE, |node| row(&frame, node)),
    }))
}

fn shade(frame: &Frame, node: &NodeView) -> Shade {
    let (used, total) = (frame.one(&node.granted.amount), frame.one(&node.total));
    match node.state {
        NodeState::Unhealthy | NodeState::Lost => Shade::Ailing,
        NodeState::Decommissioning => Shade::Draining,
        NodeState::Decommissioned | NodeState::Rebooted | NodeState::Shutdown => Shade::Gone,
        NodeState::Running if used == 0 => Shade::Idle,
        NodeState::Running if used >= total => Shade::Full,
        NodeState::Running if 3 * used > 2 * total => Shade::OverTwoThirds,
        NodeState::Running if 3 * used > total => Shade::OverOneThird,
        NodeState::Running => Shade::InUse,
    }
}
