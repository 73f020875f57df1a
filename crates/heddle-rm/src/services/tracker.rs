//! The tracker port: NodeManagers register, send heartbeats and leave. A heartbeat never waits for the scheduler.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use heddle_core::Exit;
use heddle_model::{ExitStatus, NodeId, NodeState, Resource, Time};
use heddle_wire::rpc::{Auth, RpcError, Service, decode, encode};
use heddle_wire::token::KeyRing;
use heddle_wire::{ToModel, proto, protocol};
use tracing::warn;

use super::{Turn, next_response_id, unsupported};
use crate::cluster::Cluster;
use crate::inbox::Receipt;
use crate::nodes::{Identity, NodeEdge, NodeLink, Seen};

/// The release whose protocol Heddle speaks. A stock NodeManager can be set to refuse older RMs.
const HADOOP_VERSION: &str = "3.5.0";
const LOOKUP_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct TrackerService(pub(crate) Arc<Cluster>);

impl Service for TrackerService {
    type Caller = ();

    const PROTOCOLS: &'static [&'static str] = &[protocol::TRACKER];
    const AUTH: Auth<Self> = Auth::Open(|_, _| ());

    async fn call(&self, (): &mut (), method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let (reply, receipt) = match method {
            "nodeHeartbeat" => self.heartbeat(decode(request)?)?,
            "registerNodeManager" => self.register(decode(request)?).await?,
            "unRegisterNodeManager" => (Bytes::new(), self.unregister(&decode(request)?)?),
            _ => return Err(unsupported(method)),
        };
        // There is one only where the node's state has changed.
        if let Some(mut receipt) = receipt {
            receipt.handled().await;
        }
        Ok(reply)
    }
}

impl TrackerService {
    async fn register(&self, request: proto::RegisterNodeRequest) -> Result<(Bytes, Option<Receipt>), RpcError> {
        let cluster = &*self.0;
        let (id, total) = (request.node.to_model()?, request.size.to_model()?);
        let names = names_of(&id).await;
        let hosts = cluster.hosts.read();
        let minimum = cluster.settings.policy.minimum_allocation;
        if !hosts.admits(&names) {
            return Ok((
                refusal(format!("Disallowed NodeManager from {}: see the include and exclude files", id.host)),
                None,
            ));
        } else if !minimum.fits_in(&total) {
            let keys = "yarn.scheduler.minimum-allocation-mb and -vcores";
            return Ok((refusal(format!("NodeManager {id} has {total}, less than the {minimum} of {keys}")), None));
        }
        let http_address = format!("{}:{}", id.host, request.http_port());
        let identity = Identity { http_address, rack: cluster.settings.racks.rack_of(&names).into(), names };
        let receipt = self.join(id, identity, total, request);
        let keys = cluster.keys.read();
        let reply = proto::RegisterNodeReply {
            container_key: Some(keys.container.current().into()),
            node_key: Some(keys.node.current().into()),
            action: Some(proto::NodeAction::Normal.into()),
            rm_id: Some(cluster.started.0),
            rm_version: Some(HADOOP_VERSION.to_owned()),
            ..Default::default()
        };
        Ok((encode(&reply), receipt))
    }

    fn join(
        &self,
        id: NodeId,
        identity: Identity,
        total: Resource,
        request: proto::RegisterNodeRequest,
    ) -> Option<Receipt> {
        let cluster = &*self.0;
        let is_over =
            |app| cluster.apps.read().get(app).and_then(|link| link.record()).is_none_or(|record| record.key.is_none());
        let apps = request.running_apps.iter().filter_map(|app| app.to_model().ok());
        let ended_apps: Vec<_> = apps.filter(|&app| is_over(app)).collect();

        let mut nodes = cluster.nodes.write();
        let known = nodes.find(&id).filter(|link| link.state.lock().state.is_active()).cloned();
        // A node that comes back with no apps has lost whatever it had been granted.
        let link = match known {
            Some(link) if !request.running_apps.is_empty() && link.identity == identity => link,
            _ => {
                known.and_then(|link| nodes.set_state(&cluster.inbox, &link, NodeState::Rebooted));
                nodes.insert(id, identity, NodeEdge::new(total))
            }
        };
        link.heard.start(&cluster.ticks);
        let state = link.report(&cluster.inbox, |node| {
            node.total = total;
            let held = request.containers.into_iter();
            node.observe(
                &link.id,
                held.filter_map(|held| self.seen(held.id, held.state(), held.exit_status(), held.diagnostics)),
            );
            node.restart_conversation();
            node.set_quiet(false);
            node.orders.clean_up.extend(ended_apps);
            request.status.map_or(NodeState::Running, |mut status| self.note_health(node, &mut status))
        });
        nodes.set_state(&cluster.inbox, &link, state)
    }

    fn heartbeat(&self, request: proto::HeartbeatRequest) -> Result<(Bytes, Option<Receipt>), RpcError> {
        let cluster = &*self.0;
        let status = request.status.unwrap_or_default();
        let id = status.node.to_model()?;
        let Some(link) = cluster.nodes.read().find(&id).cloned() else {
            return Ok((order(proto::NodeAction::Resync, format!("Node {id} is not registered")), None));
        };
        link.heard.renew(&cluster.ticks);
        let keys = cluster.keys.read();
        let reply = proto::HeartbeatReply {
            container_key: key_if_new(&keys.container, request.container_key),
            node_key: key_if_new(&keys.node, request.node_key),
            ..Default::default()
        };
        drop(keys);
        let (reply, new_state) = link.report(&cluster.inbox, |node| self.converse(&link, node, status, reply));
        Ok((reply, new_state.and_then(|state| cluster.set_node_state(&link, state))))
    }

    /// Returns the reply, and the node's new state if it has one.
    fn converse(
        &self,
        link: &NodeLink,
        node: &mut NodeEdge,
        mut status: proto::NodeStatus,
        reply: proto::HeartbeatReply,
    ) -> (Bytes, Option<NodeState>) {
        if !node.state.is_active() {
            let action = match node.state {
                NodeState::Decommissioned => proto::NodeAction::Shutdown,
                _ => proto::NodeAction::Resync,
            };
            return (order(action, format!("Node {} is {}", link.id, node.state)), None);
        }
        node.set_quiet(false);
        match (Turn::of(status.response_id(), node.response_id), &node.last_reply) {
            (Turn::Next, _) => {}
            (Turn::Repeat, Some(reply)) => return (reply.clone(), None),
            _ => {
                let why =
                    format!("Too far behind: the last reply was {}, not {}", node.response_id, status.response_id());
                return (order(proto::NodeAction::Resync, why), Some(NodeState::Rebooted));
            }
        }
        let state = self.note_health(node, &mut status);
        let listed = status.containers.into_iter();
        node.observe(
            &link.id,
            listed.filter_map(|one| self.seen(one.id, one.state(), one.exit_status(), one.diagnostics)),
        );
        for grown in status.increased {
            if let (Ok(container), Ok(size)) = (grown.id.to_model(), grown.size.to_model()) {
                node.confirm_growth(container, size);
            }
        }
        node.response_id = next_response_id(node.response_id);
        let orders = node.take_orders();
        let reply = encode(&proto::HeartbeatReply {
            response_id: Some(node.response_id),
            action: Some(proto::NodeAction::Normal.into()),
            interval_ms: Some(self.0.settings.heartbeat_interval.as_millis() as i64),
            containers_to_kill: orders.kill.into_iter().map(Into::into).collect(),
            containers_to_forget: orders.forget.into_iter().map(Into::into).collect(),
            finished_apps: orders.clean_up.into_iter().map(Into::into).collect(),
            containers_to_update: orders.resize.into_values().collect(),
            signals: orders.signals,
            ..reply
        });
        node.last_reply = Some(reply.clone());
        (reply, Some(state).filter(|&state| state != node.state))
    }

    fn unregister(&self, request: &proto::UnregisterNodeRequest) -> Result<Option<Receipt>, RpcError> {
        let link = self.0.nodes.read().find(&request.node.to_model()?).cloned();
        Ok(link.and_then(|link| self.0.set_node_state(&link, NodeState::Shutdown)))
    }

    /// Returns the state that the node's health calls for.
    fn note_health(&self, node: &mut NodeEdge, status: &mut proto::NodeStatus) -> NodeState {
        node.health.containers_utilization = status.containers_utilization;
        node.health.node_utilization = status.node_utilization;
        let Some(health) = status.health.take() else { return node.state };
        node.health.checked = Time(health.checked());
        let state = if health.healthy() { NodeState::Running } else { NodeState::Unhealthy };
        node.health.report = self.0.shorten(health.report.unwrap_or_default());
        state
    }

    fn seen(
        &self,
        id: Option<proto::ContainerId>,
        state: proto::ContainerState,
        exit: i32,
        text: Option<String>,
    ) -> Option<Seen> {
        let container = id.to_model().ok()?;
        Some(match state {
            proto::ContainerState::Complete => {
                let diagnostics = self.0.shorten(text.unwrap_or_default());
                Seen::Exited(Exit { container, status: ExitStatus(exit), diagnostics })
            }
            _ => Seen::Running(container),
        })
    }
}

/// The host's name, then its addresses as far as they can be found.
async fn names_of(id: &NodeId) -> Vec<String> {
    let mut names = vec![id.host.to_string()];
    if id.host.parse::<IpAddr>().is_err() {
        match tokio::time::timeout(LOOKUP_PATIENCE, tokio::net::lookup_host((&*id.host, id.port))).await {
            Ok(Ok(addresses)) => names.extend(addresses.map(|address| address.ip().to_string())),
            _ => warn!("The host of node {id} has no address that the RM can find, so AMs cannot be launched there"),
        }
        names[1..].sort();
    }
    names
}

fn key_if_new(ring: &KeyRing, known: Option<proto::MasterKey>) -> Option<proto::MasterKey> {
    (known.and_then(|known| known.id) != Some(ring.newest().id())).then(|| ring.newest().into())
}

fn refusal(why: String) -> Bytes {
    warn!("{why}");
    let action = Some(proto::NodeAction::Shutdown.into());
    encode(&proto::RegisterNodeReply { action, diagnostics: Some(why), ..Default::default() })
}

fn order(action: proto::NodeAction, why: String) -> Bytes {
    encode(&proto::HeartbeatReply { action: Some(action.into()), diagnostics: Some(why), ..Default::default() })
}
