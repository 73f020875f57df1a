//! The configuration folder of a local cluster, which its daemons and its clients share.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io, thread};

use heddle_conf::{NodeSettings, write_properties};
use heddle_rm::Addresses;

/// Spark's default driver and two executors take over 4 GiB, and use little of it in a small job.
const LEAST_NODE_MIB: u64 = 8192;
const LEAST_NODE_VCORES: usize = 8;

/// Hadoop's usual variables, and those that let a container find the Python and the interface that its client uses.
const INHERITED: &str = "PATH,LANG,LC_ALL,TZ,JAVA_HOME,HADOOP_HOME,HADOOP_COMMON_HOME,HADOOP_HDFS_HOME,\
    HADOOP_YARN_HOME,HADOOP_MAPRED_HOME,HADOOP_CLASSPATH,PYSPARK_PYTHON,PYENV_VERSION,VIRTUAL_ENV,CONDA_PREFIX,SPARK_LOCAL_IP";

/// Flink brings none of Hadoop's jars, and has its users name them in `HADOOP_CLASSPATH`.
const CLASS_PATH: &str = "$HADOOP_CONF_DIR,$HADOOP_CLASSPATH";

/// What differs between one local cluster and another.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) nodes: u16,
    /// For `yarn-site.xml`, in place of any usual values.
    pub(crate) keys: &'static [(&'static str, &'static str)],
    /// Each key follows `yarn.scheduler.capacity.`.
    pub(crate) queues: &'static [(&'static str, &'static str)],
    /// Lines of `HOST /RACK`.
    pub(crate) racks: Option<&'static str>,
    /// Changes the settings of the node with this number, from 1.
    pub(crate) fit_node: fn(u16, &mut NodeSettings),
}

impl Layout {
    pub(crate) fn plain(nodes: u16) -> Layout {
        let queues =
            &[("root.queues", "default"), ("root.default.capacity", "100"), ("maximum-am-resource-percent", "0.5")];
        Layout { nodes, keys: &[], queues, racks: None, fit_node: |_, _| {} }
    }
}

pub(super) struct Site {
    layout: Layout,
    pub(super) conf: PathBuf,
    scratch: PathBuf,
    node_mib: u64,
    node_vcores: usize,
}

impl Site {
    /// The nodes split the machine, but each is large enough for a job even if they then promise more than there is.
    pub(super) fn new(folder: &Path, layout: Layout) -> Site {
        let nodes = layout.nodes;
        let machine = rustix::system::sysinfo();
        let machine_mib = (machine.totalram as u64 * u64::from(machine.mem_unit)) >> 20;
        let cores = thread::available_parallelism().map_or(1, usize::from);
        Site {
            layout,
            conf: folder.join("conf"),
            scratch: folder.join("tmp"),
            node_mib: (machine_mib * 4 / 5 / u64::from(nodes) / 1024 * 1024).max(LEAST_NODE_MIB),
            node_vcores: (cores / usize::from(nodes)).max(LEAST_NODE_VCORES),
        }
    }

    /// Until the RM has its ports, the files ask for any free ones.
    pub(super) fn write(&self, rm: Option<Addresses>) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o755).create(&self.conf)?;
        let mut core = vec![
            ("hadoop.tmp.dir", self.scratch.display().to_string()),
            ("ipc.client.connect.max.retries", "2".into()),
        ];
        if let Some(racks) = self.layout.racks {
            let table = self.conf.join("racks");
            fs::write(&table, racks)?;
            core.push(("net.topology.node.switch.mapping.impl", "org.apache.hadoop.net.TableMapping".into()));
            core.push(("net.topology.table.file.name", table.display().to_string()));
        }
        write_properties(&self.conf.join("core-site.xml"), core)?;
        let own = self.layout.keys.iter().map(|&(key, value)| (key.to_owned(), value.to_owned()));
        write_properties(&self.conf.join("yarn-site.xml"), self.yarn(rm).chain(own).collect::<BTreeMap<_, _>>())?;
        let queues = self.layout.queues.iter().map(|(key, value)| (format!("yarn.scheduler.capacity.{key}"), value));
        write_properties(&self.conf.join("capacity-scheduler.xml"), queues)
    }

    fn yarn(&self, rm: Option<Addresses>) -> impl Iterator<Item = (String, String)> {
        let any_port = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        let rm = rm.unwrap_or(Addresses {
            client: any_port,
            scheduler: any_port,
            tracker: any_port,
            admin: any_port,
            web: any_port,
        });
        let home = env::home_dir().unwrap_or_default();
        let keys: [(&str, &dyn ToString); _] = [
            ("resourcemanager.hostname", &any_port.ip()),
            ("resourcemanager.address", &rm.client),
            ("resourcemanager.scheduler.address", &rm.scheduler),
            ("resourcemanager.resource-tracker.address", &rm.tracker),
            ("resourcemanager.admin.address", &rm.admin),
            ("resourcemanager.webapp.address", &rm.web),
            ("resourcemanager.nodemanagers.heartbeat-interval-ms", &200),
            // A cluster that has gone is not coming back, and clients would otherwise wait 15 minutes for it.
            ("resourcemanager.connect.max-wait.ms", &5000),
            ("resourcemanager.connect.retry-interval.ms", &1000),
            ("client.nodemanager-connect.max-wait-ms", &5000),
            ("client.nodemanager-connect.retry-interval-ms", &1000),
            ("application.classpath", &CLASS_PATH),
            ("scheduler.minimum-allocation-mb", &128),
            ("scheduler.maximum-allocation-mb", &self.node_mib),
            ("scheduler.maximum-allocation-vcores", &self.node_vcores),
            ("nodemanager.hostname", &any_port.ip()),
            ("nodemanager.webapp.address", &any_port),
            ("nodemanager.resourcemanager.connect.max-wait.ms", &-1),
            ("nodemanager.resource.memory-mb", &self.node_mib),
            ("nodemanager.resource.cpu-vcores", &self.node_vcores),
            // There is no other disk for the work to go to.
            ("nodemanager.disk-health-checker.enable", &false),
            ("nodemanager.env-whitelist", &INHERITED),
            ("nodemanager.admin-env.HADOOP_CONF_DIR", &self.conf.display()),
            ("nodemanager.user-home-dir", &home.display()),
        ];
        keys.map(|(key, value)| (format!("yarn.{key}"), value.to_string())).into_iter()
    }
}
