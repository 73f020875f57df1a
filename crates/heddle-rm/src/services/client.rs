//! The client port: submitting and killing apps, and reports on everything.

use std::sync::Arc;

use bytes::Bytes;
use heddle_model::AppId;
use heddle_sched::Name;
use heddle_wire::rpc::{Auth, RpcError, Service, decode, encode};
use heddle_wire::{proto, protocol};

use super::app_changes::AppChanges;
use super::app_reports::AppReports;
use super::{attributes, cluster_reports, labels, queue_reports, submit, unsupported};
use crate::cluster::Cluster;

pub(crate) struct ClientService(pub(crate) Arc<Cluster>);

impl Service for ClientService {
    type Caller = Name;

    const PROTOCOLS: &'static [&'static str] = &[protocol::CLIENT];
    const AUTH: Auth<Self> = Auth::Open(|_, user| user.into());

    async fn call(&self, user: &mut Name, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let cluster = &*self.0;
        let viewer = &cluster.user(user).await;
        let apps = AppReports { cluster, viewer };
        let changes = AppChanges(apps);
        let done = |()| Bytes::new();
        Ok(match method {
            "getNewApplication" => encode(&self.new_app()),
            "submitApplication" => submit::submit(cluster, viewer, decode(request)?).await.map(done)?,
            "forceKillApplication" => encode(&changes.kill(decode(request)?).await?),
            "failApplicationAttempt" => changes.fail_attempt(&decode(request)?).await.map(done)?,
            "signalToContainer" => changes.signal(decode(request)?).map(done)?,
            "moveApplicationAcrossQueues" => changes.move_to_queue(decode(request)?).await.map(done)?,
            "updateApplicationPriority" => encode(&changes.prioritize(&decode(request)?).await?),
            "updateApplicationTimeouts" => encode(&changes.set_lifetime(decode(request)?).await?),
            "getApplicationReport" => encode(&apps.app(&decode(request)?).await?),
            "getApplications" => encode(&proto::AppsReply { reports: apps.apps(&decode(request)?) }),
            "getApplicationAttemptReport" => encode(&apps.attempt(&decode(request)?)?),
            "getApplicationAttempts" => encode(&apps.attempts(&decode(request)?)?),
            "getContainerReport" => encode(&apps.container(&decode(request)?)?),
            "getContainers" => encode(&apps.containers(&decode(request)?)?),
            "getClusterMetrics" => encode(&cluster_reports::metrics(cluster)),
            "getClusterNodes" => encode(&cluster_reports::nodes(cluster, &decode(request)?)),
            "getQueueInfo" => encode(&queue_reports::queue(&apps, &decode(request)?)),
            "getQueueUserAcls" => encode(&queue_reports::rights(cluster, viewer)),
            "getResourceTypeInfo" => {
                encode(&proto::ResourceTypesReply { types: cluster_reports::resource_types(cluster) })
            }
            "getClusterNodeLabels" => encode(&labels::list(cluster)),
            "getNodeToLabels" => encode(&labels::by_node(cluster)),
            "getLabelsToNodes" => encode(&labels::by_label(cluster, &decode(request)?)),
            "getClusterNodeAttributes" => encode(&attributes::list(cluster)),
            "getNodesToAttributes" => encode(&attributes::by_host(cluster, &decode(request)?)),
            "getAttributesToNodes" => encode(&attributes::by_name(cluster, &decode(request)?)),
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
        let maximum = proto::Resource::new(self.0.books.read().maximum_allocation(None), self.0.resource_types());
        proto::NewAppReply { app: Some(id.into()), maximum_size: Some(maximum) }
    }
}
