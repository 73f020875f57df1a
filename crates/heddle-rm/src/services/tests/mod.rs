//! What the edge decides by itself, tried through its ports' methods on a paused clock.

mod apps;
mod nodes;
mod tokens;

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use heddle_conf::RmSettings;
use heddle_model::{AppId, Resource};
use heddle_wire::rpc::{RpcError, Service, decode, encode};
use heddle_wire::{ToModel, proto};
use prost::Message;
use tempfile::TempDir;
use tokio::time::sleep;

use super::{AdminService, ClientService, TrackerService};
use crate::cluster::Cluster;
use crate::driver::Driver;
use crate::stored::Origin;
use crate::{liveness, refresh};

const ADMIN: &str = "boss";

struct Rig {
    cluster: Arc<Cluster>,
    folder: TempDir,
}

impl Rig {
    /// `$` in a value stands for the folder, and `cs.` in a key for the capacity scheduler's prefix.
    fn start(site: &[(&str, &str)], files: &[(&str, &str)]) -> Rig {
        Rig::start_with(site, files, |_| {})
    }

    fn start_with(site: &[(&str, &str)], files: &[(&str, &str)], adjust: impl FnOnce(&mut RmSettings)) -> Rig {
        let folder = TempDir::new().unwrap();
        let fixed = [
            ("yarn.admin.acl", ADMIN),
            ("yarn.resourcemanager.hostname", "127.0.0.1"),
            ("hadoop.user.group.static.mapping.overrides", "boss=;ann=dev;bo=ops;cy="),
        ];
        let property = |(key, value): &(&str, &str)| {
            let key = key.replace("cs.", "yarn.scheduler.capacity.");
            let value = value.replace('$', folder.path().to_str().unwrap());
            format!("<property><name>{key}</name><value>{value}</value></property>")
        };
        let one_queue = [("cs.root.queues", "default"), ("cs.root.default.capacity", "100")];
        let (queues, others): (Vec<_>, Vec<_>) = site.iter().partition(|(key, _)| key.starts_with("cs."));
        let queues = if queues.is_empty() { one_queue.into() } else { queues };
        for (name, entries) in [("yarn-site.xml", [&fixed[..], &others].concat()), ("capacity-scheduler.xml", queues)] {
            let text = format!("<configuration>{}</configuration>", entries.iter().map(property).collect::<String>());
            fs::write(folder.path().join(name), text).unwrap();
        }
        files.iter().for_each(|(name, text)| fs::write(folder.path().join(name), text).unwrap());
        let mut settings = RmSettings::load(folder.path()).unwrap().settings;
        adjust(&mut settings);
        let cluster = Arc::new(Cluster::new(
            settings.clone(),
            crate::tests::gate(&settings),
            folder.path().to_owned(),
            &Origin::without_store(SystemTime::now().into()),
        ));
        let driver = Driver::new(cluster.clone(), drop);
        tokio::spawn(async move {
            loop {
                driver.turn();
                sleep(Duration::from_millis(5)).await;
            }
        });
        tokio::spawn(liveness::watch(cluster.clone()));
        tokio::spawn(refresh::watch_allocation_file(cluster.clone()));
        Rig { cluster, folder }
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    async fn client<R: Message + Default>(
        &self,
        user: &str,
        method: &str,
        request: impl Message,
    ) -> Result<R, RpcError> {
        decode(ClientService(self.cluster.clone()).call(&mut user.into(), method, encode(&request)).await?)
    }

    async fn admin(&self, user: &str, method: &str, request: impl Message) -> Result<(), RpcError> {
        AdminService(self.cluster.clone()).call(&user.into(), method, encode(&request)).await.map(drop)
    }

    async fn tracker<R: Message + Default>(&self, method: &str, request: impl Message) -> R {
        decode(TrackerService(self.cluster.clone()).call(&mut (), method, encode(&request)).await.unwrap()).unwrap()
    }

    async fn register(&self, request: proto::RegisterNodeRequest) -> proto::RegisterNodeReply {
        self.tracker("registerNodeManager", request).await
    }

    async fn submit(&self, user: &str, submission: proto::Submission) -> Result<AppId, RpcError> {
        let new: proto::NewAppReply = self.client(user, "getNewApplication", proto::Empty {}).await?;
        let submission = Some(proto::Submission { app: new.app, ..submission });
        let _: proto::Empty = self.client(user, "submitApplication", proto::SubmitRequest { submission }).await?;
        Ok(new.app.to_model()?)
    }

    async fn report(&self, user: &str, app: AppId) -> proto::AppReport {
        let request = proto::AppRequest { app: Some(app.into()) };
        self.client::<proto::AppReply>(user, "getApplicationReport", request).await.unwrap().report.unwrap()
    }

    async fn kill(&self, user: &str, app: AppId) -> Result<proto::KillReply, RpcError> {
        self.client(user, "forceKillApplication", proto::KillRequest { app: Some(app.into()), diagnostics: None }).await
    }
}

fn node_id(host: &str, port: i32) -> Option<proto::NodeId> {
    Some(proto::NodeId { host: Some(host.to_owned()), port: Some(port) })
}

fn node(host: &str) -> proto::RegisterNodeRequest {
    proto::RegisterNodeRequest {
        node: node_id(host, 1),
        size: Some(Resource::new(8192, 8).into()),
        ..Default::default()
    }
}

fn managed(queue: &str) -> proto::Submission {
    let master_size = Some(Resource::new(1024, 1).into());
    proto::Submission { queue: Some(queue.to_owned()), master_size, ..Default::default() }
}
