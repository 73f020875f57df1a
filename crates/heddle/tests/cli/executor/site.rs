//! An RM, an NM that runs as its own user, and apps whose only container runs a script.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};

use heddle_conf::NodeSettings;
use heddle_model::{AppId, ContainerId, Resource, Time};
use heddle_wire::proto::{FileKind, Visibility};
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{Credentials, ToModel, proto, protocol};

use crate::accounts::Installation;
use crate::cluster::Cluster;
use crate::hdfs::wait;
use crate::sandbox::{Process, Sandbox};

pub(super) struct Site {
    pub(super) nm: Option<Process>,
    pub(super) cluster: Cluster,
    pub(super) installed: Installation,
}

pub(super) struct Job {
    pub(super) user: &'static str,
    pub(super) app: AppId,
    pub(super) container: ContainerId,
}

impl Site {
    pub(super) fn start(keys: &[(&str, &str)]) -> Site {
        let mut site = Site::without_node(keys);
        site.start_node();
        site
    }

    /// In a value, `DIR` is the installation's folder.
    pub(super) fn without_node(keys: &[(&str, &str)]) -> Site {
        let installed = Installation::new();
        let folder = installed.path("").display().to_string();
        let own = keys.iter().map(|(key, value)| (*key, value.replace("DIR/", &folder)));
        let all = Vec::from_iter(installed.keys().into_iter().chain(own));
        let mut all = Vec::from_iter(all.iter().map(|(key, value)| (*key, value.as_str())));
        all.push(("yarn.scheduler.capacity.maximum-am-resource-percent", "1"));
        Site { nm: None, cluster: Cluster::start(Sandbox::new(), &all), installed }
    }

    pub(super) fn spawn_node(&self) -> Process {
        Process::spawn(&mut self.installed.node(&self.cluster.sandbox.path("conf")))
    }

    pub(super) fn start_node(&mut self) {
        let nm = self.nm.insert(self.spawn_node());
        nm.until("it to register", |nm| nm.stderr().contains("Registered with the RM").then_some(()));
    }

    /// The script has `$SHARED`, and `await NAME` waits for a file there.
    pub(super) fn script(&self, text: &str) -> proto::LaunchContext {
        let (_, path) = tempfile::NamedTempFile::new_in(self.installed.path("shared")).unwrap().keep().unwrap();
        let shared = self.installed.path("shared").display().to_string();
        let start = "await() { until [ -e $SHARED/$1 ]; do [ -e $SHARED ] || exit; sleep 0.05; done; }";
        fs::write(&path, format!("SHARED={shared}\n{start}\n{text}\n")).unwrap();
        self.installed.set_mode(path.to_str().unwrap(), 0o644);
        let command = vec![format!("exec bash {} >><LOG_DIR>/stdout 2>><LOG_DIR>/stderr", path.display())];
        proto::LaunchContext { command, ..Default::default() }
    }

    pub(super) fn submit(&self, user: &'static str, launch: proto::LaunchContext) -> Job {
        self.submit_with(user, launch, None)
    }

    pub(super) fn submit_with(
        &self,
        user: &'static str,
        launch: proto::LaunchContext,
        log_rules: Option<proto::LogRules>,
    ) -> Job {
        let app: AppId = wait(async {
            let mut client =
                Client::new(self.cluster.settings.client.to_string(), protocol::CLIENT, Login::User(user.into()));
            let reply: proto::NewAppReply = client.call("getNewApplication", &proto::Empty {}).await.unwrap();
            let submission = Some(proto::Submission {
                app: reply.app,
                max_attempts: Some(1),
                master_size: Some(Resource::new(1024, 1).into()),
                master_launch: Some(launch),
                log_rules,
                ..Default::default()
            });
            let _: proto::Empty = client.call("submitApplication", &proto::SubmitRequest { submission }).await.unwrap();
            reply.app.to_model().unwrap()
        });
        Job { user, app, container: app.attempt(1).container(1) }
    }

    /// Gives its app's diagnostics, which have the exit status.
    pub(super) fn end_of(&self, job: &Job) -> String {
        self.cluster.until("the app's end", |cluster| {
            let app = cluster.get(&format!("apps/{}", job.app)).1["app"].take();
            (app["state"] == "FAILED").then(|| app["diagnostics"].as_str().unwrap().to_owned())
        })
    }

    /// Registers in the place of the job's script, and gives the connection to the NM that its AM would have.
    pub(super) fn act_as_master(&self, job: &Job) -> Client {
        let file = fs::read(self.app_dir(job).join(job.container.to_string()).join("container_tokens")).unwrap();
        let login = Login::Token(Credentials::read(&file).unwrap().tokens().next().unwrap().clone());
        let mut rm = Client::new(self.cluster.settings.scheduler.to_string(), protocol::MASTER, login);
        let _: proto::RegisterMasterReply =
            wait(rm.call("registerApplicationMaster", &proto::RegisterMasterRequest::default())).unwrap();
        // The node's token comes with a grant.
        let (priority, size) = (Some(Default::default()), Some(Resource::new(1024, 1).into()));
        let ask = proto::Ask { priority, size, place: Some("*".into()), count: Some(1), ..Default::default() };
        let mut request = proto::AllocateRequest { asks: vec![ask], response_id: Some(0), ..Default::default() };
        let token = self.cluster.until("a grant", |_| {
            let mut reply: proto::AllocateReply = wait(rm.call("allocate", &request)).unwrap();
            request = proto::AllocateRequest { response_id: reply.response_id, ..Default::default() };
            reply.node_tokens.pop()?.token
        });
        Client::new(token.service.clone(), protocol::NODE, Login::Token(token))
    }

    pub(super) fn kill(&self, job: &Job) {
        self.cluster.says(&format!("kill {}", job.app));
    }

    /// Lets the scripts that `await` it go on.
    pub(super) fn allow(&self, name: &str) {
        fs::write(self.installed.path("shared").join(name), "").unwrap();
    }

    /// Its output, once that ends with the line `ready`, without that line.
    pub(super) fn output(&self, job: &Job) -> String {
        self.cluster.until("its output", |cluster| {
            let app = cluster.get(&format!("apps/{}", job.app)).1["app"].take();
            let output = fs::read_to_string(self.log_dir(job).join("stdout")).unwrap_or_default();
            assert!(output.ends_with("ready\n") || app["state"] != "FAILED", "{output}{}", app["diagnostics"]);
            output.strip_suffix("ready\n").map(str::to_owned)
        })
    }

    pub(super) fn app_dir(&self, job: &Job) -> PathBuf {
        self.installed.path(&format!("state/local/usercache/{}/appcache/{}", job.user, job.app))
    }

    pub(super) fn log_dir(&self, job: &Job) -> PathBuf {
        self.installed.path(&format!("state/logs/{}/{}", job.app, job.container))
    }

    pub(super) fn await_gone(&self, path: &Path) {
        self.cluster.until(&format!("{} to go", path.display()), |_| fs::symlink_metadata(path).err());
    }

    /// The status and the log's content that the NM's web port gives.
    pub(super) fn log(&self, job: &Job, name: &str) -> (u16, String) {
        let web = NodeSettings::load(&self.installed.path("conf")).unwrap().settings.web.to_string();
        let route = format!("/ws/v1/node/containers/{}/logs/{name}?user.name={}", job.container, job.user);
        let (status, body) = get(&web, &format!("GET {route} HTTP/1.0\r\n\r\n"));
        let content = body.split_once("LogContents:\n").and_then(|(_, rest)| rest.split_once("End of LogType"));
        (status, content.map_or("", |(content, _)| content).to_owned())
    }
}

pub(super) fn get(address: &str, request: &str) -> (u16, String) {
    let (mut stream, mut response) = (TcpStream::connect(address).unwrap(), Vec::new());
    stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_end(&mut response)).unwrap();
    let response = String::from_utf8_lossy(&response);
    (response[9..12].parse().unwrap(), response.split_once("\r\n\r\n").unwrap().1.to_owned())
}

pub(super) fn file(link: &str, path: &Path, kind: FileKind, visibility: Visibility) -> proto::NamedFile {
    let source = proto::Url { scheme: Some("file".into()), path: path.to_str().map(Into::into), ..Default::default() };
    let modified = Some(Time::from(fs::metadata(path).unwrap().modified().unwrap()).0);
    let (kind, visibility) = (Some(kind.into()), Some(visibility.into()));
    let file = proto::LocalFile { source: Some(source), modified, kind, visibility, ..Default::default() };
    proto::NamedFile { name: Some(link.to_owned()), file: Some(file) }
}

/// The folders under `/proc` of the ids in a script's output.
pub(super) fn processes(output: &str) -> Vec<PathBuf> {
    output.split_whitespace().map(|pid| Path::new("/proc").join(pid.parse::<u32>().unwrap().to_string())).collect()
}

#[track_caller]
pub(super) fn assert_says(text: &str, phrase: &str) {
    assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
}
