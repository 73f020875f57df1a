//! The tracker port: NodeManagers register, send heartbeats and leave. A heartbeat never waits for the scheduler.

use std::sync::Arc;

use bytes::Bytes;
use heddle_auth::Gate;
use heddle_core::Exit;
use heddle_model::{ContainerId, ExitStatus, NodeState, Time};
use heddle_wire::fields::Put;
use heddle_wire::rpc::{Auth, RpcError, Service, decode, encode, unreadable};
use heddle_wire::token::KeyRing;
use heddle_wire::{Heartbeat, ToModel, proto, protocol};
use prost::Message;

use super::registration::Offer;
use super::{Turn, next_response_id, unsupported};
use crate::cluster::Cluster;
use crate::inbox::{Receipt, handled};
use crate::nodes::{NodeEdge, NodeLink};

/// A field of `HeartbeatReply`.
const CONTAINERS_TO_FORGET: u32 = 9;

pub(crate) struct TrackerService(pub(crate) Arc<Cluster>);

/// What a node says in a heartbeat.
struct Report {
    status: proto::NodeStatus,
    running: Vec<ContainerId>,
    exits: Vec<Exit>,
    offer: Offer,
}

/// What a heartbeat calls for once the node's lock is free.
enum Sequel {
    Nothing,
    Update,
    Reboot,
}

impl Service for TrackerService {
    type Caller = ();

    const PROTOCOLS: &'static [&'static str] = &[protocol::TRACKER];
    const AUTH: Auth<Self> = Auth::User(|service, who| Ok(service.0.gate.check_node(&who)?));

    fn gate(&self) -> Option<&Gate> {
        Some(&self.0.gate)
    }

    async fn call(&self, (): &mut (), method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let (reply, receipt) = match method {
            "nodeHeartbeat" => self.heartbeat(Heartbeat::read(&request).map_err(unreadable)?)?,
            "registerNodeManager" => self.register(decode(request)?).await?,
            "unRegisterNodeManager" => (Bytes::new(), self.unregister(&decode(request)?)?),
            _ => return Err(unsupported(method)),
        };
        // There is one only where the node's state or traits have changed.
        handled(receipt).await;
        Ok(reply)
    }
}

impl TrackerService {
    fn heartbeat(&self, heartbeat: Heartbeat) -> Result<(Bytes, Option<Receipt>), RpcError> {
        let Heartbeat { running, exited, rest: request } = heartbeat;
        let cluster = &*self.0;
        let status = request.status.unwrap_or_default();
        let id = status.node.to_model()?;
        let Some(link) = cluster.nodes.read().find(&id).cloned() else {
            return Ok((order(proto::NodeAction::Resync, format!("Node {id} is not registered")), None));
        };
        link.heard.renew(&cluster.ticks);
        cluster.note_uploads(&id, running.iter().copied().chain(exited.iter().map(|exit| exit.0)), &request.uploads);
        status.keep_alive_apps.iter().flat_map(ToModel::to_model).for_each(|app| cluster.keep_tokens_of(app));
        let offer = Offer::read(cluster, request.labels, request.attributes);
        let news =
            cluster.renewals.as_ref().map(|all| all.replacements.read().news(request.credentials_version.unwrap_or(0)));
        let (credentials_version, app_credentials) = news.unzip();
        let keys = cluster.keys.read();
        let reply = proto::HeartbeatReply {
            credentials_version,
            app_credentials: app_credentials.unwrap_or_default(),
            labels_accepted: offer.label.is_some().then_some(offer.is_label_known),
            attributes_accepted: offer.attributes.is_some().then_some(true),
            diagnostics: offer.complaint.clone(),
            container_key: key_if_new(&keys.container, request.container_key),
            node_key: key_if_new(&keys.node, request.node_key),
            ..Default::default()
        };
        drop(keys);
        let exits = exited.into_iter().map(|(container, status, text)| self.exit(container, status, text)).collect();
        let report = Report { status, running, exits, offer };
        let (reply, sequel) = link.report(&cluster.inbox, |node| self.converse(&link, node, report, reply));
        let receipt = match sequel {
            Sequel::Nothing => None,
            Sequel::Update => cluster.nodes.write().update(&cluster.inbox, &link),
            Sequel::Reboot => cluster.retire_node(&link, NodeState::Rebooted),
        };
        Ok((reply, receipt))
    }

    fn converse(
        &self,
        link: &NodeLink,
        node: &mut NodeEdge,
        Report { mut status, running, exits, offer }: Report,
        reply: proto::HeartbeatReply,
    ) -> (Bytes, Sequel) {
        if !node.state.is_active() {
            let action = match node.state {
                NodeState::Decommissioned => proto::NodeAction::Shutdown,
                _ => proto::NodeAction::Resync,
            };
            return (order(action, format!("Node {} is {}", link.id, node.state)), Sequel::Nothing);
        }
        node.set_quiet(false);
        match (Turn::of(status.response_id(), node.response_id), &node.last_reply) {
            (Turn::Next, _) => {}
            (Turn::Repeat, Some(reply)) => return (reply.clone(), Sequel::Nothing),
            _ => {
                let why =
                    format!("Too far behind: the last reply was {}, not {}", node.response_id, status.response_id());
                return (order(proto::NodeAction::Resync, why), Sequel::Reboot);
            }
        }
        self.note_health(node, &mut status);
        let has_changed = offer.apply(&mut node.offered) || node.due_state() != node.state;
        node.observe(&link.id, running, exits);
        for grown in status.increased {
            let size = grown.size.map(|size| size.read(self.0.resource_types()));
            if let (Ok(container), Some(Ok(size))) = (grown.id.to_model(), size) {
                node.confirm_growth(container, size);
            }
        }
        node.response_id = next_response_id(node.response_id);
        let orders = node.take_orders();
        let reply = proto::HeartbeatReply {
            response_id: Some(node.response_id),
            action: Some(proto::NodeAction::Normal.into()),
            interval_ms: Some(self.0.settings.heartbeat_interval.as_millis() as i64),
            containers_to_kill: orders.kill.into_iter().map(Into::into).collect(),
            finished_apps: orders.clean_up.into_iter().map(Into::into).collect(),
            containers_to_update: orders.resize.into_values().collect(),
            signals: orders.signals,
            size: orders.size.map(|size| proto::Resource::new(size, self.0.resource_types())),
            ..reply
        };
        let mut encoded = reply.encode_to_vec();
        orders.forget.into_iter().for_each(|container| _ = encoded.container_id(CONTAINERS_TO_FORGET, container));
        let reply = Bytes::from(encoded);
        node.last_reply = Some(reply.clone());
        (reply, if has_changed { Sequel::Update } else { Sequel::Nothing })
    }

    fn unregister(&self, request: &proto::UnregisterNodeRequest) -> Result<Option<Receipt>, RpcError> {
        let link = self.0.nodes.read().find(&request.node.to_model()?).cloned();
        Ok(link.and_then(|link| self.0.retire_node(&link, NodeState::Shutdown)))
    }

    pub(super) fn note_health(&self, node: &mut NodeEdge, status: &mut proto::NodeStatus) {
        node.health.containers_utilization = status.containers_utilization;
        node.health.node_utilization = status.node_utilization;
        let Some(health) = status.health.take() else { return };
        node.health.checked = Time(health.checked());
        node.health.is_bad = !health.healthy();
        node.health.report = self.0.shorten(health.report.unwrap_or_default());
    }

    pub(super) fn exit(&self, container: ContainerId, status: ExitStatus, diagnostics: String) -> Exit {
        Exit { container, status, diagnostics: self.0.shorten(diagnostics) }
    }
}

fn key_if_new(ring: &KeyRing, known: Option<proto::MasterKey>) -> Option<proto::MasterKey> {
    (known.and_then(|known| known.id) != Some(ring.newest().id())).then(|| ring.newest().into())
}

fn order(action: proto::NodeAction, why: String) -> Bytes {
    encode(&proto::HeartbeatReply { action: Some(action.into()), diagnostics: Some(why), ..Default::default() })
}
