//! The admin port: what `yarn rmadmin` calls.

use std::sync::Arc;

use bytes::Bytes;
use heddle_conf::HostLists;
use heddle_model::NodeState;
use heddle_wire::rpc::{Auth, RpcError, Service, decode};
use heddle_wire::{proto, protocol};
use tracing::info;

use super::unsupported;
use crate::cluster::Cluster;

pub(crate) struct AdminService(pub(crate) Arc<Cluster>);

impl Service for AdminService {
    type Caller = String;

    const PROTOCOLS: &'static [&'static str] = &[protocol::ADMIN];
    const AUTH: Auth<Self> = Auth::Open(|_, user| user.to_owned());

    async fn call(&self, user: &mut String, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        match method {
            "refreshNodes" => self.refresh_nodes(decode(request)?).await?,
            _ => return Err(unsupported(method)),
        }
        info!(user, "Did {method}");
        Ok(Bytes::new())
    }
}

impl AdminService {
    async fn refresh_nodes(&self, request: proto::RefreshNodesRequest) -> Result<(), RpcError> {
        if request.decommission() == proto::Decommission::Graceful {
            return Err(unsupported("graceful decommissioning"));
        }
        let (cluster, folder) = (&self.0, self.0.conf_dir.clone());
        let lists = tokio::task::spawn_blocking(move || HostLists::load(&folder)).await;
        let lists = lists.map_err(|error| RpcError::yarn(error.to_string()))?;
        let lists = lists.map_err(|error| RpcError::yarn(format!("Nothing was changed: {error}")))?;
        let last_receipt = {
            let mut hosts = cluster.hosts.write();
            *hosts = lists;
            let barred: Vec<_> =
                cluster.nodes.read().iter().filter(|link| !hosts.admits(&link.identity.names)).cloned().collect();
            barred.iter().fold(None, |last, link| cluster.set_node_state(link, NodeState::Decommissioned).or(last))
        };
        if let Some(mut receipt) = last_receipt {
            receipt.handled().await;
        }
        Ok(())
    }
}
