//! A real ZooKeeper for one test, from Hadoop's jars, on loopback.

use std::{env, fs};

use heddle_testing::free_addresses;
use rustix::process::Signal;
use zookeeper_client::Client;

use crate::hdfs::wait;
use crate::sandbox::{Process, Sandbox};

pub(crate) const ZK_STORE: &str = "org.apache.hadoop.yarn.server.resourcemanager.recovery.ZKRMStateStore";

/// It grants sessions of 1 to 60 seconds, and ends one at most half a second late.
pub(crate) struct ZooKeeper {
    server: Option<Process>,
    pub(crate) address: String,
    sandbox: Sandbox,
}

impl ZooKeeper {
    pub(crate) fn start() -> ZooKeeper {
        ZooKeeper::start_with_login(None)
    }

    /// `login` is a JAAS file's text.
    pub(crate) fn start_with_login(login: Option<&str>) -> ZooKeeper {
        let (sandbox, [address]) = (Sandbox::new(), free_addresses());
        let (host, port) = address.split_once(':').unwrap();
        let settings = format!(
            "tickTime=500\nmaxSessionTimeout=60000\ndataDir=./data\npreAllocSize=1024\nadmin.enableServer=false\n\
             clientPortAddress={host}\nclientPort={port}\n\
             authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider\n"
        );
        fs::write(sandbox.path("zoo.cfg"), settings).unwrap();
        login.inspect(|text| fs::write(sandbox.path("jaas.conf"), text).unwrap());
        let mut zookeeper = ZooKeeper { server: None, address, sandbox };
        zookeeper.restart();
        zookeeper
    }

    /// For `Sandbox::configure`. They make the RM keep its state here.
    pub(crate) fn keys(&self) -> Vec<(&str, &str)> {
        vec![
            ("yarn.resourcemanager.recovery.enabled", "true"),
            ("yarn.resourcemanager.store.class", ZK_STORE),
            ("yarn.resourcemanager.zk-address", &self.address),
        ]
    }

    /// Call its methods through [`wait`].
    pub(crate) fn client(&self) -> Client {
        wait(Client::connect(&self.address)).unwrap()
    }

    pub(crate) fn kill(&mut self) {
        self.server.take().unwrap().stop(Signal::KILL);
    }

    pub(crate) fn signal(&self, signal: Signal) {
        self.server.as_ref().unwrap().signal(signal);
    }

    /// With the data that it had.
    pub(crate) fn restart(&mut self) {
        let jars = env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS");
        let mut java = self.sandbox.command("java");
        java.args(["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xshare:auto", "-Xmx256m"]);
        java.arg(concat!("-Dlog4j.configuration=file:", env!("CARGO_MANIFEST_DIR"), "/../../peers/log4j.properties"));
        java.args(self.sandbox.path("jaas.conf").exists().then_some("-Djava.security.auth.login.config=jaas.conf"));
        java.args(["-Djava.net.preferIPv4Stack=true", "-cp", &format!("{jars}/*")]);
        let mut server = Process::spawn(java.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]));
        server
            .until("ZooKeeper to start", |_| wait(Client::connector().with_fail_eagerly().connect(&self.address)).ok());
        self.server = Some(server);
    }
}
