//! Makes the tokens that go out with an app's containers.

use std::time::SystemTime;

use heddle_core::AppRecord;
use heddle_model::{AttemptId, ResourceTypes, Time};
use heddle_sched::{Grant, Name, NodeKey};
use heddle_wire::proto;
use heddle_wire::token::{ContainerExtras, ContainerToken, NodeToken};

use crate::cluster::Cluster;
use crate::keys::Keys;
use crate::nodes::{NodeLink, NodeTable};

pub(crate) struct Signer<'a> {
    pub(crate) keys: Keys,
    types: &'a ResourceTypes,
    user: Name,
    rm_id: i64,
    created: Time,
    expires: Time,
}

impl<'a> Signer<'a> {
    pub(crate) fn new(cluster: &'a Cluster, record: &AppRecord) -> Signer<'a> {
        // Nodes compare the expiry with their own clocks, so this follows the machine's when that is set.
        let created = Time::from(SystemTime::now());
        Signer {
            keys: cluster.keys.read().clone(),
            types: cluster.resource_types(),
            user: record.submission.user.clone(),
            rm_id: cluster.started.0,
            created,
            expires: created + cluster.settings.allocation_expiry,
        }
    }

    pub(crate) fn container(&self, grant: &Grant, node: &NodeLink) -> proto::Container {
        let spec = &*grant.spec;
        let size = proto::Resource::new(spec.size, self.types);
        let tags: Vec<String> = spec.tags.iter().map(|tag| tag.to_string()).collect();
        let label = (!spec.label.is_empty()).then(|| spec.label.to_string());
        let claims = ContainerToken {
            container: grant.id,
            node: node.id.clone(),
            user: self.user.clone(),
            size: spec.size,
            expires: self.expires,
            rm_id: self.rm_id,
            priority: spec.priority,
            created: self.created,
            is_master: spec.master,
            version: spec.version,
            request_id: spec.request,
            extras: ContainerExtras { custom: size.custom.clone(), label, tags: tags.clone() },
        };
        proto::Container {
            id: Some(grant.id.into()),
            node: Some((&node.id).into()),
            node_http_address: Some(node.identity.http_address.clone()),
            size: Some(size),
            priority: Some(spec.priority.into()),
            token: Some(self.keys.container.current().sign(&claims)),
            execution: None,
            request_id: Some(spec.request),
            version: Some(spec.version).filter(|&version| version > 0),
            tags,
        }
    }

    /// A grant on a node that is no longer known is left out. Its completion follows.
    pub(crate) fn containers(&self, grants: &[Grant], nodes: &NodeTable) -> Vec<proto::Container> {
        grants.iter().filter_map(|grant| Some(self.container(grant, nodes.get(grant.node)?))).collect()
    }

    pub(crate) fn node_token(&self, attempt: AttemptId, node: &NodeLink) -> proto::Token {
        self.keys.node.current().sign(&NodeToken { attempt, node: node.id.clone(), user: self.user.clone() })
    }

    pub(crate) fn node_tokens(
        &self,
        attempt: AttemptId,
        keys: &[NodeKey],
        nodes: &NodeTable,
    ) -> Vec<proto::NodeTokenEntry> {
        let links = keys.iter().filter_map(|&key| nodes.get(key));
        let entry = |node: &NodeLink| proto::NodeTokenEntry {
            node: Some((&node.id).into()),
            token: Some(self.node_token(attempt, node)),
        };
        links.map(|node| entry(node)).collect()
    }
}
