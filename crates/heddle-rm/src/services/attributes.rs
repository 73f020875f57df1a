//! Node attributes: those that nodes give, the operator's changes, and the clients' queries.

use std::collections::{BTreeMap, BTreeSet};

use heddle_sched::Name;
use heddle_wire::proto;
use heddle_wire::rpc::RpcError;

use super::labels::MOST_HOSTS;
use super::unchanged;
use crate::cluster::Cluster;
use crate::inbox::handled;
use crate::nodes::Attributes;

pub(super) const NODES_PREFIX: &str = "nm.yarn.io";
const OPERATORS_PREFIX: &str = "rm.yarn.io";
/// From a node, and again from operators.
const MOST_ATTRIBUTES: usize = 256;
const LONGEST_WORD: usize = 255;

/// Each source has a prefix of its own, so that no node can claim what only an operator may say.
pub(super) fn read(attributes: &[proto::Attribute], prefix: &str) -> Result<Attributes, String> {
    if attributes.len() > MOST_ATTRIBUTES {
        return Err(too_many());
    }
    let one = |attribute: &proto::Attribute| {
        let (key, value) = (&attribute.key, attribute.value());
        if key.name.is_empty() || key.name.contains('/') || key.name.len().max(value.len()) > LONGEST_WORD {
            Err(format!("an attribute needs a name with no slash, and it and its value may have {LONGEST_WORD} bytes"))
        } else if key.prefix() != prefix {
            Err(format!("the attribute {} must have the prefix {prefix}", key.name))
        } else {
            Ok((key.full_name().into(), value.into()))
        }
    };
    attributes.iter().map(one).collect()
}

pub(super) fn to_wire(attributes: &Attributes) -> Vec<proto::Attribute> {
    attributes.iter().map(|(name, value)| proto::Attribute::new(name, value)).collect()
}

pub(super) async fn map(cluster: &Cluster, request: proto::MapAttributesRequest) -> Result<(), RpcError> {
    let mut all = cluster.nodes.read().assigned().attributes.clone();
    for entry in &request.hosts {
        let (host, named) = (entry.host(), read(&entry.attributes, OPERATORS_PREFIX).map_err(unchanged)?);
        if host.is_empty() || host.len() > LONGEST_WORD {
            return Err(unchanged(format_args!("a host's name must have from 1 to {LONGEST_WORD} bytes")));
        } else if request.fail_on_unknown_nodes() && cluster.nodes.read().on_host(host).next().is_none() {
            return Err(unchanged(format_args!("{host} is an unknown node")));
        }
        let own = all.entry(host.into()).or_default();
        match request.change() {
            proto::AttributeChange::Replace => *own = named,
            proto::AttributeChange::Add => own.extend(named),
            proto::AttributeChange::Remove => own.retain(|name, _| !named.contains_key(name)),
        }
        if own.len() > MOST_ATTRIBUTES {
            return Err(unchanged(too_many()));
        }
    }
    all.retain(|_, own| !own.is_empty());
    if all.len() > MOST_HOSTS {
        return Err(unchanged(format_args!("at most {MOST_HOSTS} hosts may be given attributes")));
    }
    handled(cluster.assign(|assigned| assigned.attributes = all)).await;
    Ok(())
}

pub(super) fn list(cluster: &Cluster) -> proto::AttributesReply {
    let names: BTreeSet<Name> = of_hosts(cluster).into_values().flat_map(Attributes::into_keys).collect();
    let known = |name: Name| proto::KnownAttribute {
        key: proto::AttributeKey::new(&name),
        kind: proto::AttributeKind::String.into(),
    };
    proto::AttributesReply { attributes: names.into_iter().map(known).collect() }
}

pub(super) fn by_host(cluster: &Cluster, request: &proto::HostsToAttributesRequest) -> proto::HostsToAttributesReply {
    let wanted: BTreeSet<&str> = request.hosts.iter().map(String::as_str).collect();
    let hosts = of_hosts(cluster).into_iter().filter(|(host, _)| wanted.is_empty() || wanted.contains(&**host));
    let entry =
        |(host, own): (Name, _)| proto::AttributesOfHost { host: Some(host.to_string()), attributes: to_wire(&own) };
    proto::HostsToAttributesReply { hosts: hosts.map(entry).collect() }
}

pub(super) fn by_name(cluster: &Cluster, request: &proto::AttributesToHostsRequest) -> proto::AttributesToHostsReply {
    let wanted: BTreeSet<String> = request.keys.iter().map(proto::AttributeKey::full_name).collect();
    let mut names: BTreeMap<Name, Vec<proto::HostValue>> = BTreeMap::new();
    for (host, own) in of_hosts(cluster) {
        for (name, value) in own.into_iter().filter(|(name, _)| wanted.is_empty() || wanted.contains(&**name)) {
            names.entry(name).or_default().push(proto::HostValue { host: host.to_string(), value: value.to_string() });
        }
    }
    let entry = |(name, hosts): (Name, _)| proto::HostsOfAttribute { key: proto::AttributeKey::new(&name), hosts };
    proto::AttributesToHostsReply { attributes: names.into_iter().map(entry).collect() }
}

fn of_hosts(cluster: &Cluster) -> BTreeMap<Name, Attributes> {
    let nodes = cluster.nodes.read();
    let mut hosts = nodes.assigned().attributes.clone();
    for link in nodes.iter() {
        let node = link.state.lock();
        if node.state.is_active() && !node.traits.attributes.is_empty() {
            hosts.entry(link.id.host.clone()).or_default().extend(node.traits.attributes.clone());
        }
    }
    hosts
}

fn too_many() -> String {
    format!("a host may have {MOST_ATTRIBUTES} attributes")
}
