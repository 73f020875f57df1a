//! Node labels.

use axum::extract::Path;
use axum::response::IntoResponse;
use heddle_model::{NodeId, Resource};
use serde_json::{Value, json};

use super::amounts::Amounts;
use super::api::Call;
use crate::rest::{Answer, Document, Fault, Field, Root, listed};

struct Label {
    name: String,
    /// As Hadoop's `NodeLabelInfo`.
    info: Value,
    total: Resource,
}

pub(super) async fn list(call: Call) -> Answer {
    let describe = |Label { mut info, total, .. }| {
        info["partitionInfo"] = partition(&call, total);
        info
    };
    call.reply(Root::Bare("nodeLabelsInfo"), &listed("nodeLabelInfo", labels(&call).into_iter().map(describe)))
}

pub(super) async fn of_node(call: Call, Path(node): Path<String>) -> Answer {
    let id = node_id(&node)?;
    let (view, labels) = (call.view.clone(), labels(&call));
    let name = match call.view.node(&id) {
        Some(node) => Some(node.label),
        None => call.pace.document(move || view.labelled_nodes().remove(&id)).await,
    };
    let own = labels.into_iter().filter(|label| name.as_deref() == Some(&label.name)).map(|label| label.info);
    call.reply(Root::Bare("nodeLabelsInfo"), &listed("nodeLabelInfo", own))
}

pub(super) async fn by_node(call: Call) -> Answer {
    let describe = |call: Call| {
        let labels = labels(&call);
        let entries = call.view.labelled_nodes().into_iter().filter_map(|(node, name)| {
            let label = labels.iter().find(|label| label.name == *name)?;
            Some(json!({"key": node.to_string(), "value": {"nodeLabelInfo": [label.info]}}))
        });
        call.reply(Root::Bare("nodeToLabelsInfo"), &map("nodeToLabels", entries))
    };
    call.pace.clone().document(move || describe(call)).await
}

pub(super) async fn by_label(call: Call) -> Answer {
    let describe = |call: Call| {
        let (wanted, nodes) = (call.params.list("labels")?, call.view.labelled_nodes());
        let labels = labels(&call).into_iter().filter(|label| wanted.is_empty() || wanted.contains(&label.name));
        let entries = labels.filter_map(|label| {
            let own = nodes.iter().filter(|(_, name)| ***name == label.name);
            let own = Some(own.map(|(node, _)| node.to_string()).collect::<Vec<_>>()).filter(|own| !own.is_empty())?;
            Some(json!({"key": label.info, "value": {"nodes": own, "partitionInfo": partition(&call, label.total)}}))
        });
        call.reply(Root::Bare("labelsToNodesInfo"), &map("labelsToNodes", entries))
    };
    call.pace.clone().document(move || describe(call)).await
}

/// Unlike with `yarn rmadmin`, a label is not exclusive unless it is said to be.
pub(super) async fn add(call: Call, body: Document) -> Answer {
    let read = |label: Field| Ok((label.get("name").required()?, label.get("exclusivity").parsed()?.unwrap_or(false)));
    let labels = body.root("nodeLabelsInfo").get("nodeLabelInfo").items().map(read).collect::<Result<_, Fault>>()?;
    Ok(call.caller.add_labels(labels).await?.into_response())
}

pub(super) async fn remove(call: Call) -> Answer {
    Ok(call.caller.remove_labels(call.params.list("labels")?).await?.into_response())
}

pub(super) async fn replace_on_node(call: Call, Path(node): Path<String>) -> Answer {
    Ok(call.caller.label_nodes(vec![(node_id(&node)?, call.params.list("labels")?)]).await?.into_response())
}

pub(super) async fn replace(call: Call, body: Document) -> Answer {
    let read = |node: Field| Ok((node_id(&node.get("nodeId").required::<String>()?)?, node.get("labels").texts()?));
    let nodes = body.root("nodeToLabelsName").get("nodeToLabels").items().map(read).collect::<Result<_, Fault>>()?;
    Ok(call.caller.label_nodes(nodes).await?.into_response())
}

fn labels(call: &Call) -> Vec<Label> {
    let labels = call.view.partitions().into_iter().filter(|partition| !partition.label.is_empty()).map(|partition| {
        let info = json!({"name": &*partition.label, "exclusivity": partition.exclusive});
        Label { name: partition.label.to_string(), info, total: partition.total }
    });
    labels.collect()
}

fn partition(call: &Call, total: Resource) -> Value {
    json!({"resourceAvailable": Amounts(total, call.types())})
}

/// A host alone stands for all its nodes.
fn node_id(text: &str) -> Result<NodeId, Fault> {
    if text.contains(':') { text.parse() } else { format!("{text}:0").parse() }.map_err(Fault::illegal_argument)
}

fn map(name: &str, entries: impl Iterator<Item = Value>) -> Value {
    Value::from_iter(Some(listed("entry", entries)).filter(|map| map.get("entry").is_some()).map(|map| (name, map)))
}
