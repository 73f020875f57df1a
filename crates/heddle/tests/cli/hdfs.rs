//! A real HDFS for one test: Hadoop's NameNode and DataNode, on loopback.

use std::path::Path;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use heddle_conf::FileSettings;
use heddle_files::{Existing, Files};
use heddle_testing::free_addresses;
use rustix::process::Signal;
use tokio::runtime::Runtime;

use crate::sandbox::{Outcome, Process, Sandbox};

const SUPERUSER: &str = "hdfs";
const NAME_NODE: &str = "hdfs.server.namenode.NameNode";

/// Anyone may make things in its root, as in `/tmp`.
pub(crate) struct Hdfs {
    name_nodes: Vec<Option<Process>>,
    data_node: Option<Process>,
    /// What a client needs in its configuration, `fs.defaultFS` first.
    keys: Vec<(String, String)>,
    sandbox: Sandbox,
}

impl Hdfs {
    /// One NameNode and one DataNode.
    pub(crate) fn start() -> Hdfs {
        Hdfs::start_with(&[])
    }

    pub(crate) fn start_with(more: &[(&str, &str)]) -> Hdfs {
        let ([address], more) = (free_addresses(), more.iter().map(|&(key, value)| (key.into(), value.into())));
        Hdfs::launch([("fs.defaultFS".to_owned(), format!("hdfs://{address}"))].into_iter().chain(more).collect(), 1)
    }

    /// The name service `pair`, of two NameNodes. The first is active.
    pub(crate) fn start_pair() -> Hdfs {
        let [first, second, first_web, second_web] = free_addresses();
        let provider = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";
        let keys = [
            ("fs.defaultFS", "hdfs://pair"),
            ("dfs.nameservices", "pair"),
            ("dfs.ha.namenodes.pair", "nn0, nn1"),
            ("dfs.namenode.rpc-address.pair.nn0", &first),
            ("dfs.namenode.rpc-address.pair.nn1", &second),
            ("dfs.namenode.http-address.pair.nn0", &first_web),
            ("dfs.namenode.http-address.pair.nn1", &second_web),
            ("dfs.client.failover.proxy.provider.pair", provider),
        ];
        Hdfs::launch(keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into(), 2)
    }

    /// Such as `hdfs://127.0.0.2:40000`.
    pub(crate) fn url(&self) -> &str {
        &self.keys[0].1
    }

    /// For `Sandbox::configure`. They make this the default file system.
    pub(crate) fn keys(&self) -> Vec<(&str, &str)> {
        self.keys.iter().map(|(key, value)| (key.as_str(), value.as_str())).collect()
    }

    pub(crate) fn settings(&self) -> FileSettings {
        FileSettings::load(&self.sandbox.path("client")).unwrap().settings
    }

    /// As the superuser. Call its methods through [`wait`].
    pub(crate) fn files(&self) -> Files {
        Files::new(self.settings()).as_user(SUPERUSER)
    }

    /// Hadoop's own `hdfs dfs`, as the superuser.
    pub(crate) fn dfs(&self, args: &[&str]) -> Outcome {
        self.java("client", "fs.FsShell", args).finish()
    }

    /// Kills it. They count from 0.
    pub(crate) fn stop_name_node(&mut self, index: usize) {
        self.name_nodes[index].take().unwrap().stop(Signal::KILL);
    }

    pub(crate) fn signal_name_node(&self, index: usize, signal: Signal) {
        self.name_nodes[index].as_ref().unwrap().signal(signal);
    }

    pub(crate) fn signal_data_node(&self, signal: Signal) {
        self.data_node.as_ref().unwrap().signal(signal);
    }

    /// Starts a lone NameNode again, and waits until files can be written.
    pub(crate) fn start_name_node(&mut self) {
        self.name_nodes[0] = Some(self.java("nn0", NAME_NODE, &[]));
        self.await_writes(0);
    }

    /// Makes one of a pair active. The other must not be.
    pub(crate) fn activate(&mut self, index: usize) {
        let name_node = self.name_nodes[index].as_mut().unwrap();
        name_node.until("the standby to start", |it| it.stderr().contains("standby checkpoint thread").then_some(()));
        let args = ["-transitionToActive", "--forceactive", &format!("nn{index}")];
        self.java("client", "hdfs.tools.DFSHAAdmin", &args).finish().exited(0);
        self.await_writes(index);
    }

    fn launch(mut keys: Vec<(String, String)>, count: usize) -> Hdfs {
        keys.push(("dfs.replication".to_owned(), "1".to_owned()));
        let mut hdfs = Hdfs { name_nodes: Vec::new(), data_node: None, keys, sandbox: Sandbox::new() };
        for role in ["client", "dn", "nn0", "nn1"] {
            hdfs.configure(role, count > 1);
        }
        hdfs.java("nn0", NAME_NODE, &["-format", "-nonInteractive"]).finish().exited(0);
        if count > 1 {
            Process::spawn(hdfs.sandbox.command("cp").args(["-r", "nn0/dfs", "nn1/dfs"])).finish().exited(0);
        }
        hdfs.name_nodes = (0..count).map(|index| Some(hdfs.java(&format!("nn{index}"), NAME_NODE, &[]))).collect();
        hdfs.data_node = Some(hdfs.java("dn", "hdfs.server.datanode.DataNode", &[]));
        if count > 1 {
            hdfs.activate(0)
        } else {
            hdfs.await_writes(0)
        }
        let files = hdfs.files();
        wait(files.set_mode(&files.locate("/").unwrap(), 0o1777)).unwrap();
        hdfs
    }

    fn configure(&self, role: &str, is_pair: bool) {
        let folder = self.sandbox.path(role);
        // The daemons insist on these, and the jars lack them.
        for pages in ["hdfs", "datanode", "static"] {
            fs::create_dir_all(folder.join("webapps").join(pages)).unwrap();
        }
        let (home, edits) = (folder.display().to_string(), format!("file://{}", self.sandbox.path("edits").display()));
        let mut keys = self.keys();
        keys.extend([
            ("hadoop.tmp.dir", home.as_str()),
            // Small, so that a test's file has several.
            ("dfs.blocksize", "1048576"),
            ("dfs.datanode.address", "127.0.0.1:0"),
            ("dfs.datanode.hostname", "127.0.0.1"),
            ("dfs.datanode.http.address", "127.0.0.1:0"),
            ("dfs.datanode.ipc.address", "127.0.0.1:0"),
            ("dfs.heartbeat.interval", "1"),
            ("dfs.namenode.datanode.registration.ip-hostname-check", "false"),
            ("dfs.namenode.delegation.token.always-use", "true"),
            ("dfs.namenode.http-address", "127.0.0.1:0"),
            ("dfs.namenode.resource.du.reserved", "0"),
            ("dfs.namenode.safemode.extension", "0"),
            ("ipc.client.connect.max.retries", "0"),
        ]);
        if is_pair && role.starts_with("nn") {
            keys.extend([("dfs.ha.namenode.id", role), ("dfs.namenode.shared.edits.dir", &edits)]);
        }
        heddle_conf::write_properties(&folder.join("hdfs-site.xml"), keys).unwrap();
        heddle_conf::write_properties(
            &folder.join("core-site.xml"),
            self.keys().into_iter().filter(|(key, _)| !key.starts_with("dfs.")),
        )
        .unwrap();
    }

    fn await_writes(&mut self, name_node: usize) {
        let settings = FileSettings { retry_for: Some(Duration::ZERO), ..self.settings() };
        let files = Files::new(settings).as_user(SUPERUSER);
        let probe = files.locate("/probe").unwrap();
        self.name_nodes[name_node].as_mut().unwrap().until("HDFS to take a file", |_| {
            thread::sleep(Duration::from_millis(200));
            wait(files.write(&probe, "x", 0o644, Existing::Replace)).ok()
        });
        wait(files.delete(&probe)).unwrap();
    }

    /// Runs a class under `org.apache.hadoop` with the configuration of `role`.
    fn java(&self, role: &str, class: &str, args: &[&str]) -> Process {
        let jars = env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
        let logging = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../peers/log4j.properties");
        let mut java = self.sandbox.command("java");
        java.env("HADOOP_USER_NAME", SUPERUSER).arg("--add-opens=java.base/java.lang=ALL-UNNAMED");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx512m", "-Duser.language=en"]);
        java.arg("-Djava.net.preferIPv4Stack=true");
        java.arg(format!("-Djava.io.tmpdir={}", self.sandbox.path("tmp").display()));
        java.arg(format!("-Dlog4j.configuration=file:{}", logging.display()));
        Process::spawn(
            java.args(["-cp", &format!("{role}:{jars}/*"), &format!("org.apache.hadoop.{class}")]).args(args),
        )
    }
}

/// Runs a future to its end, from a test that is asynchronous or not.
pub(crate) fn wait<T: Send>(future: impl Future<Output = T> + Send) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    let ended = thread::scope(|scope| scope.spawn(|| RUNTIME.block_on(future)).join());
    ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
