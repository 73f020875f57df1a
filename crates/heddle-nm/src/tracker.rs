//! The node's side of the tracker protocol: registering, heartbeats, and carrying out the RM's orders.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use heddle_auth::Gate;
use heddle_model::{ExitStatus, HADOOP_VERSION, Resource};
use heddle_wire::rpc::{CallError, Login, RmClient, RpcError, class};
use heddle_wire::token::{Claims, ContainerToken};
use heddle_wire::{BadMessage, Credentials, ToModel, proto, protocol};
use prost::Message;
use tokio::time::{Instant, sleep, timeout};
use tracing::{debug, info, warn};

use crate::container::Outcome;
use crate::ledger::Record;
use crate::node::Node;
use crate::recovery::records;
use crate::service;
use crate::utilization::Use;

/// Why a node has given up. It prints as one line.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fatal {
    #[error("the RM told this node to shut down: {0}")]
    Dismissed(String),
    #[error("{key}: the RM at {address} refused this node: {reason}")]
    Refused { key: String, address: String, reason: String },
    #[error(
        "{key}: the RM at {address} has not answered for {} s (yarn.resourcemanager.connect.max-wait.ms): {reason}",
        waited.as_secs()
    )]
    Unreachable { key: String, address: String, waited: Duration, reason: String },
    #[error("the node stopped after an internal error")]
    Crashed,
}

const DEFAULT_INTERVAL: Duration = Duration::from_secs(1);
const FIRST_RETRY: Duration = Duration::from_millis(20);
/// Trying costs an RM no more than a heartbeat does, so there is no reason to wait Hadoop's 30 s.
const LONGEST_RETRY: Duration = Duration::from_millis(100);
/// A KDC may lock an account that fails to log in often.
const KDC_RETRY: Duration = Duration::from_secs(10);
/// Well within the ten minutes for which an RM keeps them.
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(60);
const UNREGISTER_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct Tracker {
    node: Arc<Node>,
    client: RmClient,
    size: Resource,
    machine: Resource,
    response_id: i32,
    /// Of the apps' tokens that the RM sent last.
    credentials_version: Option<i64>,
    /// When to tell the RM next of the uploads that still need their tokens. `None` without Kerberos.
    next_keep_alive: Option<Instant>,
}

impl Tracker {
    pub(crate) fn new(node: Arc<Node>, gate: &Gate, size: Resource, machine: Resource) -> Tracker {
        let rms = node.settings.rm.address.to_strings();
        let client = RmClient::new(rms, Duration::ZERO, protocol::TRACKER, Login::to_rm(gate));
        let client = client.with_protection(gate.protection());
        node.tally.lock().size = size;
        let next_keep_alive = gate.is_secure().then(Instant::now);
        Tracker { node, client, size, machine, response_id: 0, credentials_version: None, next_keep_alive }
    }

    pub(crate) async fn register(&mut self) -> Result<(), Fatal> {
        self.node.registering.store(true, Ordering::SeqCst);
        self.node.tally.lock().is_in_touch = false;
        self.response_id = 0;
        self.node.uploads.iter().for_each(|uploads| uploads.reports.repeat());
        let reply: proto::RegisterNodeReply = self.call("registerNodeManager", Tracker::registration).await?;
        if reply.action() == proto::NodeAction::Shutdown {
            return Err(Fatal::Dismissed(one_line(reply.diagnostics())));
        }
        let both = reply.container_key.to_model().and_then(|key| Ok((key, reply.node_key.to_model()?)));
        let (container_key, node_key) = both.map_err(|error| self.refused(&error))?;
        let mut keys = self.node.keys.write();
        keys.rm_id = reply.rm_id();
        keys.install(Some(container_key), Some(node_key), &self.node.store);
        drop(keys);
        self.node.registering.store(false, Ordering::SeqCst);
        self.take_size(reply.size.as_ref());
        let settings = &self.node.settings;
        let offer = settings.resource_types.describe(&self.size);
        info!("Registered with the RM at {}, offering {offer}", self.client.rms().current());
        if settings.label.is_some() && !reply.labels_accepted()
            || settings.attributes.is_some() && !reply.attributes_accepted()
        {
            warn!(reason = reply.diagnostics(), "The RM did not take this node's label or attributes");
        }
        Ok(())
    }

    /// One heartbeat is in flight at a time. Whatever happens meanwhile goes in the next, which follows at once.
    pub(crate) async fn keep_in_touch(&mut self) -> Result<Infallible, Fatal> {
        loop {
            // A retry repeats the request: the RM may answer it with the reply that it stored for the first.
            let request = self.heartbeat();
            let reply: proto::HeartbeatReply = self.call("nodeHeartbeat", |_| request.clone()).await?;
            match reply.action() {
                proto::NodeAction::Shutdown => return Err(Fatal::Dismissed(one_line(reply.diagnostics()))),
                proto::NodeAction::Resync => self.resync(reply.diagnostics()).await?,
                proto::NodeAction::Normal => {
                    self.node.tally.lock().is_in_touch = true;
                    self.obey(&reply);
                    let ended = request.status.iter().flat_map(|status| &status.containers);
                    let ended = ended.filter(|container| container.state() == proto::ContainerState::Complete);
                    self.node.on_reported(ended.filter_map(|one| one.id.to_model().ok()));
                    let interval = u64::try_from(reply.interval_ms()).ok().filter(|&ms| ms > 0);
                    let interval = interval.map_or(DEFAULT_INTERVAL, Duration::from_millis);
                    self.rest(interval).await;
                }
            }
        }
    }

    /// An RM that dies can be back long before the next heartbeat is due, and grants nothing until its nodes are.
    async fn rest(&mut self, interval: Duration) {
        let hung_up = async {
            self.client.hung_up().await;
            // A peer that closes after every reply must not set off a busy loop.
            sleep(FIRST_RETRY).await;
        };
        tokio::select! {
            () = hung_up => {}
            _ = timeout(interval, self.node.heartbeat.notified()) => {}
        }
    }

    pub(crate) async fn unregister(&mut self) {
        let request = proto::UnregisterNodeRequest { node: Some((&self.node.id).into()) };
        match timeout(UNREGISTER_TIMEOUT, self.client.call("unRegisterNodeManager", &request)).await {
            Ok(Ok(proto::Empty {})) => {}
            Ok(Err(error)) => warn!(%error, "Could not tell the RM that the node is leaving"),
            Err(_) => warn!("The RM did not answer when told that the node is leaving"),
        }
    }

    async fn resync(&mut self, reason: &str) -> Result<(), Fatal> {
        warn!(reason, "The RM told this node to register again");
        if !self.node.settings.rm.keep_containers_on_resync {
            for record in self.node.ledger.lock().records() {
                record.control.stop(killed_by_rm());
            }
        }
        // An RM that turns down every first heartbeat must not set off a busy loop.
        if self.response_id == 0 {
            sleep(LONGEST_RETRY).await;
        }
        self.register().await
    }

    /// An order that makes no sense is passed over, so that the others are still carried out.
    fn obey(&mut self, reply: &proto::HeartbeatReply) {
        self.response_id = reply.response_id();
        self.take_size(reply.size.as_ref());
        // Hadoop's RM before 3.3 has no versions, and sends them with every reply.
        let version = std::mem::replace(&mut self.credentials_version, reply.credentials_version);
        if version != reply.credentials_version || !reply.app_credentials.is_empty() {
            let read =
                |of: &proto::AppCredentials| Some((of.app.to_model().ok()?, Credentials::read(of.credentials()).ok()?));
            self.node.set_app_credentials(reply.app_credentials.iter().filter_map(read).collect());
        }
        let node = &self.node;
        node.keys.write().install(reply.container_key.to_model().ok(), reply.node_key.to_model().ok(), &node.store);
        for id in sensible(&reply.containers_to_kill) {
            if let Ok(record) = node.ledger.lock().get(id) {
                record.control.stop(killed_by_rm());
            }
        }
        for id in sensible(&reply.containers_to_forget) {
            node.ledger.lock().on_forget(id);
        }
        for app in sensible(&reply.finished_apps) {
            node.end_app(app);
        }
        for container in reply.containers_to_update.iter().chain(&reply.containers_to_decrease) {
            if let Err(error) = self.resize(container) {
                debug!(%error, "Passed over a resize from the RM");
            }
        }
        for request in &reply.signals {
            if let Err(error) = service::deliver_signal(node, request) {
                warn!(%error, "Passed over a signal from the RM");
            }
        }
    }

    fn take_size(&mut self, size: Option<&proto::Resource>) {
        self.size = size.and_then(|size| size.read(&self.node.settings.resource_types).ok()).unwrap_or(self.size);
        self.node.tally.lock().size = self.size;
    }

    /// The word of the RM needs no signature, so without a token the grant's own fields serve.
    fn resize(&self, container: &proto::Container) -> Result<(), RpcError> {
        let (id, size) = (container.id.to_model()?, container.size.to_model()?);
        let signed = container.token.as_ref().and_then(|token| self.node.keys.read().verify(token, &self.node.id).ok());
        let mut ledger = self.node.ledger.lock();
        let held = &ledger.get(id)?.token;
        let version = container.version.unwrap_or(held.version.saturating_add(1));
        let token = signed.unwrap_or_else(|| ContainerToken { size, version, ..held.clone() });
        ledger.resize(token, |token| {
            self.node.store.note(id, |record: &mut records::Container| record.token = token.to_identifier(0));
            Ok(())
        })
    }

    fn registration(&self) -> proto::RegisterNodeRequest {
        let running_apps = self.node.apps().into_iter().map(Into::into).collect();
        let containers = self.node.ledger.lock().records().map(held_container).collect();
        let settings = &self.node.settings;
        proto::RegisterNodeRequest {
            node: Some((&self.node.id).into()),
            http_port: Some(self.node.web_port.into()),
            size: Some(proto::Resource::new(self.size, &settings.resource_types)),
            version: Some(HADOOP_VERSION.to_owned()),
            containers,
            running_apps,
            physical_size: Some(self.machine.into()),
            status: Some(self.status()),
            labels: settings.label.as_deref().map(labels),
            attributes: settings.attributes.as_deref().map(attributes),
            uploads: Vec::new(),
        }
    }

    fn heartbeat(&mut self) -> proto::HeartbeatRequest {
        let increased = self.node.ledger.lock().take_increased();
        let grant = |token: ContainerToken| proto::Container {
            id: Some(token.container.into()),
            size: Some(proto::Resource { custom: token.extras.custom, ..token.size.into() }),
            version: Some(token.version),
            ..Default::default()
        };
        let mut status = proto::NodeStatus { increased: increased.into_iter().map(grant).collect(), ..self.status() };
        if let Some(due) = self.next_keep_alive.as_mut().filter(|due| **due <= Instant::now()) {
            *due = Instant::now() + KEEP_ALIVE_INTERVAL;
            status.keep_alive_apps = self.node.uploads.iter().flat_map(|all| all.overdue()).map(Into::into).collect();
        }
        let keys = self.node.keys.read();
        proto::HeartbeatRequest {
            status: Some(status),
            credentials_version: self.credentials_version,
            container_key: Some(keys.container.current().into()),
            node_key: Some(keys.node.current().into()),
            uploads: self.node.uploads.iter().flat_map(|uploads| uploads.reports.take()).collect(),
            ..Default::default()
        }
    }

    fn status(&self) -> proto::NodeStatus {
        let (verdict, used) = (self.node.health.verdict(), *self.node.utilization.lock());
        proto::NodeStatus {
            node: Some((&self.node.id).into()),
            response_id: Some(self.response_id),
            containers: self.node.ledger.lock().records().map(service::status).collect(),
            health: Some(proto::NodeHealth {
                healthy: Some(verdict.healthy),
                report: Some(verdict.report),
                checked: Some(verdict.checked.0),
            }),
            containers_utilization: used.map(|used| utilization(used.containers)),
            node_utilization: used.map(|used| utilization(used.machine)),
            ..Default::default()
        }
    }

    /// Tries until the RM answers, refuses, or has been silent for too long.
    async fn call<Request: Message, Reply: Message + Default>(
        &mut self,
        method: &str,
        request: impl Fn(&Tracker) -> Request,
    ) -> Result<Reply, Fatal> {
        let settings = self.node.settings.rm.clone();
        let (begun, mut pause, mut has_warned) = (Instant::now(), FIRST_RETRY, false);
        loop {
            let error = match self.client.call(method, &request(self)).await {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            self.node.tally.lock().is_in_touch = false;
            // A node that has joined has work to lose, so it outlasts any error.
            let is_passing = [class::IO, class::STANDBY, class::RETRIABLE].into_iter().any(|class| error.is(class));
            if matches!(error, CallError::Remote(_)) && !is_passing && self.node.registering.load(Ordering::SeqCst) {
                return Err(self.refused(&error));
            }
            if let Some(waited) = settings.max_wait.filter(|&limit| begun.elapsed() >= limit) {
                let (key, address) = (settings.address.source.to_string(), settings.address.to_string());
                return Err(Fatal::Unreachable { key, address, waited, reason: one_line(&error.to_string()) });
            }
            if !std::mem::replace(&mut has_warned, true) {
                warn!(%error, "Cannot reach the RM at {}; trying until it answers", settings.address);
            }
            let asks_kdc = matches!(error, CallError::Kerberos(_));
            sleep(if asks_kdc { settings.retry_interval.clamp(pause, KDC_RETRY) } else { pause }).await;
            pause = (pause * 2).min(settings.retry_interval.clamp(FIRST_RETRY, LONGEST_RETRY));
        }
    }

    fn refused(&self, reason: &dyn std::error::Error) -> Fatal {
        let address = &self.node.settings.rm.address;
        Fatal::Refused {
            key: address.source.to_string(),
            address: address.to_string(),
            reason: one_line(&reason.to_string()),
        }
    }
}

fn held_container(record: &Record) -> proto::HeldContainer {
    let (status, token) = (service::status(record), &record.token);
    proto::HeldContainer {
        id: status.id,
        state: status.state,
        size: status.size,
        priority: Some(token.priority.into()),
        diagnostics: status.diagnostics,
        exit_status: status.exit_status,
        created: Some(token.created.0),
        label: Some(token.extras.label.clone().unwrap_or_default()),
        version: Some(token.version),
        execution: status.execution,
        request_id: Some(token.request_id),
        tags: token.extras.tags.clone(),
    }
}

fn utilization(used: Use) -> proto::Utilization {
    let mib = |bytes: u64| Some(i32::try_from(bytes >> 20).unwrap_or(i32::MAX));
    proto::Utilization {
        physical_mib: mib(used.physical_bytes),
        virtual_mib: mib(used.virtual_bytes),
        cpu: Some(used.cpu),
    }
}

fn labels(label: &str) -> proto::Labels {
    let named = (!label.is_empty()).then(|| proto::Label { name: Some(label.to_owned()), exclusive: None });
    proto::Labels { labels: named.into_iter().collect() }
}

fn attributes(pairs: &[(String, String)]) -> proto::Attributes {
    proto::Attributes { attributes: pairs.iter().map(|(name, value)| proto::Attribute::new(name, value)).collect() }
}

fn killed_by_rm() -> Outcome {
    Outcome::new(ExitStatus::KILLED_BY_RM, "Container Killed by ResourceManager")
}

fn sensible<T: ToModel>(messages: &[T]) -> impl Iterator<Item = T::Model> {
    let complain = |error: &BadMessage| warn!(%error, "Passed over an order from the RM");
    messages.iter().filter_map(move |message| message.to_model().inspect_err(complain).ok())
}

fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}
