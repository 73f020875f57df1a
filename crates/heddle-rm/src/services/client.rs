//! The client port: submitting and killing apps, and reports on everything.

use std::sync::Arc;

use bytes::Bytes;
use heddle_core::Event;
use heddle_model::AppId;
use heddle_sched::Name;
use heddle_wire::rpc::{Auth, RpcError, Service, decode, encode};
use heddle_wire::{ToModel, proto, protocol};

use super::app_reports::AppReports;
use super::{cluster_reports, submit, unsupported};
use crate::cluster::Cluster;

/// The most signals that may wait for one node's next heartbeat.
const SIGNALS_QUEUED: usize = 100;

pub(crate) struct ClientService(pub(crate) Arc<Cluster>);

impl Service for ClientService {
    type Caller = Name;

    const PROTOCOLS: &'static [&'static str] = &[protocol::CLIENT];
    const AUTH: Auth<Self> = Auth::Open(|_, user| user.into());

    async fn call(&self, user: &mut Name, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let cluster = &*self.0;
        let apps = AppReports { cluster, viewer: user };
        Ok(match method {
            "getNewApplication" => encode(&self.new_app()),
            "submitApplication" => submit::submit(cluster, user, decode(request)?).await.map(|()| Bytes::new())?,
            "forceKillApplication" => encode(&self.kill(&apps, decode(request)?).await?),
            "failApplicationAttempt" => self.fail_attempt(&apps, &decode(request)?).await.map(|()| Bytes::new())?,
            "signalToContainer" => self.signal(&apps, decode(request)?).map(|()| Bytes::new())?,
            "getApplicationReport" => encode(&apps.app(&decode(request)?)?),
            "getApplications" => encode(&proto::AppsReply { reports: apps.apps(&decode(request)?) }),
            "getApplicationAttemptReport" => encode(&apps.attempt(&decode(request)?)?),
            "getApplicationAttempts" => encode(&apps.attempts(&decode(request)?)?),
            "getContainerReport" => encode(&apps.container(&decode(request)?)?),
            "getContainers" => encode(&apps.containers(&decode(request)?)?),
            "getClusterMetrics" => encode(&cluster_reports::metrics(cluster)),
            "getClusterNodes" => encode(&cluster_reports::nodes(cluster, &decode(request)?)),
            "getQueueInfo" => encode(&cluster_reports::queue(&apps, &decode(request)?)),
            "getQueueUserAcls" => encode(&cluster_reports::queue_rights(cluster)),
            "getResourceTypeInfo" => encode(&proto::ResourceTypesReply { types: cluster_reports::resource_types() }),
            // No node has a label or an attribute, so each of these lists is empty.
            "getClusterNodeLabels" | "getNodeToLabels" | "getLabelsToNodes" => Bytes::new(),
            "getClusterNodeAttributes" | "getNodesToAttributes" | "getAttributesToNodes" => Bytes::new(),
            "getResourceProfiles" | "getResourceProfile" => {
                let class = "org.apache.hadoop.yarn.exceptions.YARNFeatureNotEnabledException";
                return Err(RpcError::new(class, "Resource profiles are not enabled"));
            }
            _ => return Err(unsupported(method)),
        })
    }
}

impl ClientService {
    fn new_app(&self) -> proto::NewAppReply {
        let id = AppId { cluster: self.0.started.0, number: self.0.apps.write().next_number() };
        proto::NewAppReply {
            app: Some(id.into()),
            maximum_size: Some(self.0.books.read().maximum_allocation(None).into()),
        }
    }

    async fn kill(&self, apps: &AppReports<'_>, request: proto::KillRequest) -> Result<proto::KillReply, RpcError> {
        let app = apps.find(request.app.to_model()?)?.1.id();
        let note = Some(request.diagnostics()).filter(|note| !note.is_empty());
        let note = note.map(|note| format!(" with diagnostic message: {note}")).unwrap_or_default();
        let diagnostics = self.0.shorten(format!("Application {app} was killed by user {}{note}", apps.viewer));
        self.0.inbox.send(Event::Killed { app, diagnostics }).handled().await;
        Ok(proto::KillReply { done: Some(true) })
    }

    async fn fail_attempt(&self, apps: &AppReports<'_>, request: &proto::AttemptRequest) -> Result<(), RpcError> {
        let attempt = apps.find_attempt(request.attempt.to_model()?)?.2.id;
        let diagnostics = format!("Attempt failed by user {}", apps.viewer);
        self.0.inbox.send(Event::AttemptBroke { attempt, diagnostics }).handled().await;
        Ok(())
    }

    fn signal(&self, apps: &AppReports<'_>, request: proto::SignalRequest) -> Result<(), RpcError> {
        let (grant, ..) = apps.find_container(request.container.to_model()?)?;
        let mut is_full = false;
        self.0.nodes.read().order(grant.node, |orders| {
            is_full = orders.signals.len() >= SIGNALS_QUEUED;
            orders.signals.extend((!is_full).then_some(request));
        });
        match is_full {
            true => Err(RpcError::yarn(format!("{SIGNALS_QUEUED} signals already wait for the node of {}", grant.id))),
            false => Ok(()),
        }
    }
}
