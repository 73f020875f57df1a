//! A secured cluster in this process, with an app, a container and a reservation of the owner's.

use std::time::SystemTime;

use heddle_auth::Initiator;
use heddle_conf::{NodeSettings, RmSettings, write_properties};
use heddle_model::{AppId, ContainerId, ReservationId, Resource, Time};
use heddle_nm::NodeManager;
use heddle_rm::ResourceManager;
use heddle_testing::Realm;
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{ToModel, proto, protocol};
use prost::Message;
use tempfile::TempDir;

use super::Who;
use crate::Front;

pub(super) struct World {
    pub(super) rm: ResourceManager,
    pub(super) node: NodeManager,
    pub(super) admits_anonymous: bool,
    pub(super) owners: Job,
    pub(super) strangers: Job,
    realm: Realm,
    _folder: TempDir,
}

/// An unmanaged AM's app, with one container.
#[derive(Default)]
pub(super) struct Job {
    pub(super) container: ContainerId,
    pub(super) master_token: proto::Token,
    pub(super) node_token: proto::Token,
    pub(super) container_token: proto::Token,
}

impl World {
    pub(super) async fn start(realm: &Realm, admits_anonymous: bool) -> World {
        let folder = TempDir::new().unwrap();
        let write = |more: &[(String, String)]| {
            let site = site(realm, admits_anonymous, &folder.path().display().to_string());
            write_properties(&folder.path().join("yarn-site.xml"), site.iter().chain(more).cloned()).unwrap();
        };
        write(&[]);
        let settings = RmSettings::load(folder.path()).unwrap().settings;
        let front = Front::open(&settings.web_access).await.unwrap();
        let rm = ResourceManager::start(settings, folder.path().to_owned()).await.unwrap();
        tokio::spawn(front.serve_rm(&rm));
        write(&[("yarn.resourcemanager.resource-tracker.address".into(), rm.addresses().tracker.to_string())]);
        let settings = NodeSettings::load(folder.path()).unwrap().settings;
        let front = Front::open(&settings.web_access).await.unwrap();
        let node = NodeManager::start(settings).await.unwrap();
        tokio::spawn(front.serve_node(&node));
        node.registered().await.unwrap();

        let (owners, strangers, realm) = (Job::default(), Job::default(), realm.clone());
        let mut world = World { rm, node, admits_anonymous, owners, strangers, realm, _folder: folder };
        world.owners = world.run(Who::Owner, "default").await;
        world.strangers = world.run(Who::Stranger, "open").await;
        world
    }

    pub(super) async fn stop(self) {
        self.node.shutdown().await;
        self.rm.shut_down().await;
    }

    pub(super) fn tickets(&self, name: &str) -> Initiator {
        Initiator::from_keytab(name, self.realm.keytab(name).as_ref()).unwrap()
    }

    pub(super) fn login(&self, name: &str) -> Login {
        Login::Kerberos { tickets: self.tickets(name), server: "rm/localhost".into(), acting_for: None }
    }

    pub(super) async fn ask<R: Message + Default>(&self, who: Who, method: &str, request: impl Message) -> R {
        let mut client = Client::new(self.rm.addresses().client.to_string(), protocol::CLIENT, self.login(who.name()));
        client.call(method, &request).await.unwrap()
    }

    pub(super) async fn submission(&self, queue: &str) -> proto::Submission {
        let new: proto::NewAppReply = self.ask(Who::Owner, "getNewApplication", ()).await;
        let (queue, master_launch) = (Some(queue.to_owned()), Some(proto::LaunchContext::default()));
        proto::Submission { app: new.app, queue, master_launch, unmanaged: Some(true), ..Default::default() }
    }

    pub(super) async fn submit(&self, who: Who, queue: &str) -> AppId {
        let submission = self.submission(queue).await;
        let app = submission.app.to_model().unwrap();
        self.ask::<()>(who, "submitApplication", proto::SubmitRequest { submission: Some(submission) }).await;
        app
    }

    /// The owner's, which the admin may renew.
    pub(super) async fn delegation_token(&self) -> proto::Token {
        let request = proto::NewTokenRequest { renewer: Who::Admin.name().into() };
        self.ask::<proto::NewTokenReply>(Who::Owner, "getDelegationToken", request).await.token.unwrap()
    }

    /// Of one container for a second, some time tomorrow.
    pub(super) async fn booking(&self) -> proto::ReserveRequest {
        let new: proto::NewReservationReply = self.ask(Who::Owner, "getNewReservation", ()).await;
        let stage =
            proto::Stage { size: Some(Resource::new(1024, 1).into()), duration: Some(1000), ..Default::default() };
        let arrival = Time::from(SystemTime::now()).0 + 86_400_000;
        let definition = proto::Definition {
            stages: Some(proto::Stages { stages: vec![stage], order: None }),
            arrival: Some(arrival),
            deadline: Some(arrival + 3_600_000),
            ..Default::default()
        };
        proto::ReserveRequest { queue: Some("plan".into()), definition: Some(definition), id: new.id }
    }

    pub(super) async fn reservation(&self) -> ReservationId {
        let booking = self.booking().await;
        self.ask::<()>(Who::Owner, "submitReservation", booking.clone()).await;
        booking.id.to_model().unwrap()
    }

    async fn run(&self, who: Who, queue: &str) -> Job {
        let request = proto::AppRequest { app: Some(self.submit(who, queue).await.into()) };
        let report = self.ask::<proto::AppReply>(who, "getApplicationReport", request).await.report;
        let master_token = report.unwrap().master_token.unwrap();
        let login = Login::Token(master_token.clone());
        let mut master = Client::new(self.rm.addresses().scheduler.to_string(), protocol::MASTER, login);
        let _: () = master.call("registerApplicationMaster", &()).await.unwrap();
        let size = Some(Resource::new(1024, 1).into());
        let mut asks = vec![proto::Ask { place: Some("*".into()), size, count: Some(1), ..Default::default() }];
        let mut reply = proto::AllocateReply { response_id: Some(0), ..Default::default() };
        while reply.granted.is_empty() {
            let (asks, response_id) = (std::mem::take(&mut asks), reply.response_id);
            let request = proto::AllocateRequest { asks, response_id, ..Default::default() };
            reply = master.call("allocate", &request).await.unwrap();
        }
        let (granted, node_token) = (reply.granted.remove(0), reply.node_tokens.remove(0).token.unwrap());
        let command = vec!["echo hello ><LOG_DIR>/stdout; exec sleep 600".to_owned()];
        let launch = Some(proto::LaunchContext { command, ..Default::default() });
        let request =
            proto::StartRequest { starts: vec![proto::ContainerStart { launch, token: granted.token.clone() }] };
        let mut node = Client::new(self.node.address().to_string(), protocol::NODE, Login::Token(node_token.clone()));
        let _: () = node.call("startContainers", &request).await.unwrap();
        let container = granted.id.to_model().unwrap();
        while self.node.logs().open(container, "stdout").await.unwrap().is_none() {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        Job { container, master_token, node_token, container_token: granted.token.unwrap() }
    }
}

fn site(realm: &Realm, admits_anonymous: bool, folder: &str) -> Vec<(String, String)> {
    let ports = ["", "scheduler.", "resource-tracker.", "admin.", "webapp."].map(|port| format!("RM.{port}address"));
    let ports = ports.into_iter().chain(["NM.address".into(), "NM.webapp.address".into()]);
    let (rm_keytab, nm_keytab) = (realm.keytab("rm/localhost"), realm.keytab("nm/localhost"));
    let web_keytab = realm.keytab("HTTP/localhost");
    let keys = [
        ("hadoop.security.authentication", "kerberos"),
        ("hadoop.rpc.protection", "privacy"),
        ("hadoop.http.authentication.type", if admits_anonymous { "simple" } else { "kerberos" }),
        ("hadoop.security.instrumentation.requires.admin", "true"),
        ("hadoop.tmp.dir", folder),
        ("RM.principal", "rm/_HOST"),
        ("RM.keytab", &rm_keytab),
        ("NM.principal", "nm/localhost"),
        ("NM.keytab", &nm_keytab),
        ("RM.webapp.spnego-principal", "HTTP/_HOST"),
        ("RM.webapp.spnego-keytab-file", &web_keytab),
        ("NM.webapp.spnego-principal", "HTTP/localhost"),
        ("NM.webapp.spnego-keytab-file", &web_keytab),
        ("NM.log-dirs", "${hadoop.tmp.dir}/logs"),
        ("NM.resource.memory-mb", "65536"),
        ("NM.resource.cpu-vcores", "64"),
        ("NM.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ("RM.reservation-system.enable", "true"),
        ("yarn.acl.enable", "true"),
        ("yarn.acl.reservation-enable", "true"),
        ("yarn.admin.acl", "admin"),
        ("CS.maximum-am-resource-percent", "1"),
        ("CS.root.queues", "default,open,plan"),
        ("CS.root.acl_submit_applications", " "),
        ("CS.root.acl_administer_queue", "admin"),
        ("CS.root.default.capacity", "40"),
        ("CS.root.default.acl_submit_applications", "ann"),
        ("CS.root.open.capacity", "30"),
        ("CS.root.open.acl_submit_applications", "*"),
        ("CS.root.plan.capacity", "30"),
        ("CS.root.plan.reservable", "true"),
        ("CS.root.plan.acl_submit_reservations", "ann"),
        ("CS.root.plan.acl_list_reservations", "ann"),
        ("CS.root.plan.acl_administer_reservations", "admin"),
    ];
    let spell = |key: String| {
        let key = key.replace("RM.", "yarn.resourcemanager.").replace("NM.", "yarn.nodemanager.");
        key.replace("CS.", "yarn.scheduler.capacity.")
    };
    let keys = keys.map(|(key, value)| (key.to_owned(), value));
    ports.map(|key| (key, "127.0.0.1:0")).chain(keys).map(|(key, value)| (spell(key), value.to_owned())).collect()
}
