//! The daemons, a test's part as an AM, and both ends of HTTP.

use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::http::{HeaderMap, Request, Response, header};
use heddle_conf::{NodeSettings, RmSettings, write_properties};
use heddle_model::{AppId, ContainerId, Resource};
use heddle_nm::NodeManager;
use heddle_rm::ResourceManager;
use heddle_web::Front;
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{ToModel, proto, protocol};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep};

pub(crate) const ANY_PORT: &str = "127.0.0.1:0";

pub(crate) struct Rig {
    pub(crate) rm: ResourceManager,
    pub(crate) root: TempDir,
}

/// An unmanaged AM that has registered.
pub(crate) struct Master {
    pub(crate) app: AppId,
    client: Client,
    response_id: i32,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Rig {
    /// `cs.` in a key stands for the capacity scheduler's prefix.
    pub(crate) async fn start(site: &[(&str, &str)]) -> Rig {
        let root = TempDir::new().unwrap();
        let ports = ["", "scheduler.", "resource-tracker.", "admin.", "webapp."];
        let ports = ports.map(|port| (format!("yarn.resourcemanager.{port}address"), ANY_PORT));
        let usual = [("cs.root.queues", "default"), ("cs.root.default.capacity", "100")];
        let usual = usual.iter().filter(|_| site.iter().all(|(key, _)| *key != "cs.root.queues"));
        let site = usual.chain(site).map(|(key, value)| (key.replace("cs.", "yarn.scheduler.capacity."), *value));
        let (queues, others): (Vec<_>, Vec<_>) =
            ports.into_iter().chain(site).partition(|(key, _)| key.contains(".capacity."));
        write_properties(&root.path().join("capacity-scheduler.xml"), queues).unwrap();
        write_properties(&root.path().join("yarn-site.xml"), others).unwrap();
        let settings = RmSettings::load(root.path()).unwrap().settings;
        let rm = ResourceManager::start(settings, root.path().to_owned()).await.unwrap();
        tokio::spawn(Front::open(&rm.seat().settings().web_access).await.unwrap().serve_rm(&rm));
        Rig { rm, root }
    }

    /// It has 8 GiB, and its logs are in `node/logs`.
    pub(crate) async fn add_node(&self, more: &[(&str, &str)]) -> NodeManager {
        let folder = self.root.path().join("node");
        std::fs::create_dir(&folder).unwrap();
        let (tracker, path) = (self.rm.addresses().tracker.to_string(), folder.display().to_string());
        let properties = [
            ("yarn.resourcemanager.resource-tracker.address", &*tracker),
            ("yarn.nodemanager.address", ANY_PORT),
            ("yarn.nodemanager.webapp.address", ANY_PORT),
            ("hadoop.tmp.dir", &path),
            ("yarn.nodemanager.log-dirs", "${hadoop.tmp.dir}/logs"),
            ("yarn.nodemanager.resource.memory-mb", "8192"),
            ("yarn.nodemanager.resource.cpu-vcores", "8"),
            ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
        ];
        write_properties(&folder.join("yarn-site.xml"), properties.iter().chain(more).copied()).unwrap();
        let node = NodeManager::start(NodeSettings::load(&folder).unwrap().settings).await.unwrap();
        tokio::spawn(Front::open(&node.view().settings().web_access).await.unwrap().serve_node(&node));
        node.registered().await.unwrap();
        node
    }

    pub(crate) fn client(&self) -> Client {
        Client::new(self.rm.addresses().client.to_string(), protocol::CLIENT, Login::User("ann".into()))
    }

    pub(crate) async fn submit(&self, submission: proto::Submission) -> AppId {
        let mut client = self.client();
        let new: proto::NewAppReply = client.call("getNewApplication", &proto::Empty {}).await.unwrap();
        let submission = Some(proto::Submission { app: new.app, max_attempts: Some(1), ..submission });
        let _: proto::Empty = client.call("submitApplication", &proto::SubmitRequest { submission }).await.unwrap();
        new.app.to_model().unwrap()
    }

    /// Submits an app whose AM is this shell command, and gives the AM's container.
    pub(crate) async fn run(&self, command: &str) -> ContainerId {
        let master_launch = Some(proto::LaunchContext { command: vec![command.to_owned()], ..Default::default() });
        let master_size = Some(Resource::new(1024, 1).into());
        self.submit(proto::Submission { master_launch, master_size, ..Default::default() })
            .await
            .attempt(1)
            .container(1)
    }

    pub(crate) async fn master(&self, queue: &str, tracking_url: &str) -> Master {
        let (queue, master_launch) = (Some(queue.to_owned()), Some(proto::LaunchContext::default()));
        let app =
            self.submit(proto::Submission { queue, master_launch, unmanaged: Some(true), ..Default::default() }).await;
        let request = proto::AppRequest { app: Some(app.into()) };
        let reply: proto::AppReply = self.client().call("getApplicationReport", &request).await.unwrap();
        let login = Login::Token(reply.report.unwrap().master_token.unwrap());
        let mut client = Client::new(self.rm.addresses().scheduler.to_string(), protocol::MASTER, login);
        let request = proto::RegisterMasterRequest { tracking_url: Some(tracking_url.into()), ..Default::default() };
        let _: proto::RegisterMasterReply = client.call("registerApplicationMaster", &request).await.unwrap();
        Master { app, client, response_id: 0 }
    }

    pub(crate) async fn kill(&self, app: AppId) {
        let request = proto::KillRequest { app: Some(app.into()), diagnostics: None };
        let _: proto::KillReply = self.client().call("forceKillApplication", &request).await.unwrap();
    }

    pub(crate) fn web(&self) -> SocketAddr {
        self.rm.addresses().web
    }

    pub(crate) async fn get(&self, path: &str) -> Reply {
        get(self.web(), path).await
    }
}

impl Master {
    pub(crate) async fn allocate(&mut self, request: proto::AllocateRequest) -> proto::AllocateReply {
        let request = proto::AllocateRequest { response_id: Some(self.response_id), ..request };
        let reply: proto::AllocateReply = self.client.call("allocate", &request).await.unwrap();
        self.response_id = reply.response_id();
        reply
    }

    /// For containers of 1 GiB anywhere.
    pub(crate) async fn ask(&mut self, count: i32) {
        let (place, size) = (Some("*".to_owned()), Some(Resource::new(1024, 1).into()));
        let asks = vec![proto::Ask { place, size, count: Some(count), ..Default::default() }];
        self.allocate(proto::AllocateRequest { asks, ..Default::default() }).await;
    }

    pub(crate) async fn finish(mut self, tracking_url: &str) {
        let final_status = Some(proto::FinalStatus::Succeeded.into());
        let request =
            proto::FinishMasterRequest { diagnostics: None, tracking_url: Some(tracking_url.into()), final_status };
        let _: proto::FinishMasterReply = self.client.call("finishApplicationMaster", &request).await.unwrap();
    }
}

impl Reply {
    /// Empty if it is absent.
    pub(crate) fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    #[track_caller]
    pub(crate) fn assert_says(&self, status: u16, words: &str) {
        assert!(self.status == status && self.body.contains(words), "no {status} with {words:?}: {self:?}");
    }
}

/// Returns once the response's head has come.
pub(crate) async fn open(server: SocketAddr, mut request: Request<Body>) -> Response<Body> {
    let stream = TokioIo::new(TcpStream::connect(server).await.unwrap());
    let (mut sender, connection) = hyper::client::conn::http1::handshake(stream).await.unwrap();
    tokio::spawn(connection);
    request.headers_mut().insert(header::HOST, server.to_string().parse().unwrap());
    sender.send_request(request).await.unwrap().map(Body::new)
}

pub(crate) async fn send(server: SocketAddr, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
    let request = Request::builder().method(method).uri(path);
    let request = headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
    let (head, body) = open(server, request.body(Body::from(body.to_owned())).unwrap()).await.into_parts();
    let body = String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap()).into_owned();
    Reply { status: head.status.as_u16(), headers: head.headers, body }
}

pub(crate) async fn get(server: SocketAddr, path: &str) -> Reply {
    send(server, "GET", path, &[], "").await
}

/// Each request has its peer's address as an extension.
pub(crate) async fn serve(routes: Router) -> SocketAddr {
    let listener = TcpListener::bind(ANY_PORT).await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = TowerToHyperService::new(routes.clone().layer(axum::Extension(peer)));
            tokio::spawn(hyper::server::conn::http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    });
    address
}

/// Asks until the reply is as wanted. Only a hang takes as long as it waits.
pub(crate) async fn until(server: SocketAddr, path: &str, is_wanted: impl Fn(&Reply) -> bool) -> Reply {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let reply = get(server, path).await;
        if is_wanted(&reply) {
            return reply;
        }
        assert!(Instant::now() < deadline, "gave up on {path}: {reply:?}");
        sleep(Duration::from_millis(50)).await;
    }
}
