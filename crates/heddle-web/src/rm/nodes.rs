//! The nodes, in the shape of Hadoop's `NodeInfo`.

use axum::extract::Path;
use heddle_model::{NodeId, NodeState, Resource, ResourceTypes};
use heddle_rm::NodeView;
use serde::Serialize;

use super::amounts::{self, Amounts, Shown};
use super::api::Call;
use crate::rest::{Answer, Document, Fault, Root, one_of};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct NodeInfo<'a> {
    rack: &'a str,
    state: Shown<NodeState>,
    id: Shown<&'a NodeId>,
    node_host_name: &'a str,
    #[serde(rename = "nodeHTTPAddress")]
    node_http_address: &'a str,
    last_health_update: i64,
    version: &'a str,
    health_report: &'a str,
    num_containers: i64,
    #[serde(rename = "usedMemoryMB")]
    used_memory_mb: i64,
    #[serde(rename = "availMemoryMB")]
    avail_memory_mb: i64,
    used_virtual_cores: i64,
    available_virtual_cores: i64,
    #[serde(flatten)]
    opportunistic: Opportunistic,
    #[serde(skip_serializing_if = "Option::is_none")]
    node_labels: Option<[&'a str; 1]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resource_utilization: Option<Utilization>,
    used_resource: Amounts<'a>,
    available_resource: Amounts<'a>,
    node_attributes_info: Attributes<'a>,
    total_resource: Amounts<'a>,
}

/// All zero, since the RM grants no such container.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Opportunistic {
    num_running_opport_containers: u8,
    #[serde(rename = "usedMemoryOpportGB")]
    used_memory_opport_gb: u8,
    used_virtual_cores_opport: u8,
    num_queued_containers: u8,
}

#[derive(Serialize)]
struct Utilization {
    #[serde(rename = "nodePhysicalMemoryMB")]
    physical: i32,
    #[serde(rename = "nodeVirtualMemoryMB")]
    r#virtual: i32,
    #[serde(rename = "nodeCPUUsage")]
    cpu: f32,
    #[serde(rename = "aggregatedContainersPhysicalMemoryMB")]
    containers_physical: i32,
    #[serde(rename = "aggregatedContainersVirtualMemoryMB")]
    containers_virtual: i32,
    #[serde(rename = "containersCPUUsage")]
    containers_cpu: f32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Attributes<'a> {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    node_attribute_info: Vec<Attribute<'a>>,
}

#[derive(Serialize)]
struct Attribute<'a> {
    prefix: &'a str,
    name: &'a str,
    r#type: &'static str,
    value: &'a str,
}

pub(super) async fn list(call: Call) -> Answer {
    let (asked, mut states) = (call.params.list("states")?, Vec::new());
    // No node is ever seen in Hadoop's first state.
    for name in asked.iter().filter(|name| !name.eq_ignore_ascii_case("NEW")) {
        states.push(one_of("node state", name, &NodeState::ALL).map_err(Fault::illegal_argument)?);
    }
    let (view, types) = (call.view.clone(), call.types().clone());
    let nodes = call.pace.document(move || view.nodes(if asked.is_empty() { &NodeState::ALL } else { &states })).await;
    let names = (Root::Named("nodes"), "node");
    Ok(call.format.list(&call.pace, names, nodes, move |node, row| row.write(&describe(&node, &types))))
}

pub(super) async fn one(call: Call, Path(node): Path<String>) -> Answer {
    call.reply(Root::Named("node"), &describe(&find(&call, &node)?, call.types()))
}

pub(super) async fn resize(call: Call, Path(id): Path<String>, body: Document) -> Answer {
    let (node, size) = (find(&call, &id)?, body.root("resourceOption").get("resource"));
    if !size.is_present() {
        return Err(size.wrong("is missing"));
    }
    call.caller.resize_node(&node.address.id, amounts::read(&size, call.types())?).await?;
    call.reply(Root::Named("resourceInfo"), &Amounts(find(&call, &id)?.total, call.types()))
}

fn find(call: &Call, id: &str) -> Result<NodeView, Fault> {
    let node = call.view.node(&id.parse().map_err(Fault::illegal_argument)?);
    node.ok_or_else(|| Fault::not_found(format_args!("nodeId, {id}, is not found")))
}

fn describe<'a>(node: &'a NodeView, types: &'a ResourceTypes) -> NodeInfo<'a> {
    let is_in_service = matches!(node.state, NodeState::Running | NodeState::Decommissioning);
    let (used, containers) = (node.granted.amount, node.containers_utilization.unwrap_or_default());
    let available = if is_in_service { node.total - used } else { Resource::ZERO };
    let attributes = node.attributes.iter().map(|(key, value)| {
        let (prefix, name) = key.split_once('/').unwrap_or(("", key));
        Attribute { prefix, name, r#type: "STRING", value }
    });
    NodeInfo {
        rack: &node.rack,
        state: Shown(node.state),
        id: Shown(&node.address.id),
        node_host_name: &node.address.id.host,
        node_http_address: if node.state.is_active() { &node.address.http } else { "" },
        last_health_update: node.health_checked_at.0,
        version: &node.version,
        health_report: &node.health_report,
        num_containers: node.granted.containers,
        used_memory_mb: used.memory(),
        avail_memory_mb: available.memory(),
        used_virtual_cores: used.vcores(),
        available_virtual_cores: available.vcores(),
        opportunistic: Opportunistic::default(),
        node_labels: (!node.label.is_empty()).then_some([&node.label]),
        resource_utilization: node.utilization.map(|whole| Utilization {
            physical: whole.physical_mib,
            r#virtual: whole.virtual_mib,
            cpu: whole.cpu,
            containers_physical: containers.physical_mib,
            containers_virtual: containers.virtual_mib,
            containers_cpu: containers.cpu,
        }),
        used_resource: Amounts(used, types),
        available_resource: Amounts(available, types),
        node_attributes_info: Attributes { node_attribute_info: attributes.collect() },
        total_resource: Amounts(node.total, types),
    }
}
