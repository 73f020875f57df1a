//! The demo's cluster: 40 GiB on five nodes in two racks, and a sixth node that is unhealthy.

use std::time::Duration;

use heddle_conf::{HealthScript, NodeSettings};

use crate::local::Layout;

pub(super) const ETL: &str = "root.etl";
pub(super) const TRAINING: &str = "root.ml.training";
pub(super) const NOTEBOOKS: &str = "root.ml.notebooks";
pub(super) const REPORTS: &str = "root.reports";
pub(super) const SENSORS: &str = "root.sensors";
pub(super) const DEFAULT: &str = "root.default";

const NODES: u16 = 6;
const RACKS: &str = "127.0.0.11 /rack-a\n127.0.0.12 /rack-a\n127.0.0.13 /rack-a\n\
    127.0.0.14 /rack-b\n127.0.0.15 /rack-b\n127.0.0.16 /rack-b\n";

pub(crate) const LAYOUT: Layout = Layout { nodes: NODES, keys: KEYS, queues: QUEUES, racks: Some(RACKS), fit_node };

const KEYS: &[(&str, &str)] = &[
    ("yarn.nodemanager.resource.memory-mb", "8192"),
    ("yarn.nodemanager.resource.cpu-vcores", "8"),
    ("yarn.scheduler.maximum-allocation-mb", "8192"),
    ("yarn.scheduler.maximum-allocation-vcores", "8"),
    ("yarn.resourcemanager.reservation-system.enable", "true"),
    ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
    // With the usual values, taking back a share lasts minutes.
    ("yarn.resourcemanager.monitor.capacity.preemption.monitoring_interval", "1000"),
    ("yarn.resourcemanager.monitor.capacity.preemption.max_wait_before_kill", "3000"),
    ("yarn.resourcemanager.monitor.capacity.preemption.total_preemption_per_round", "1"),
    ("yarn.resourcemanager.monitor.capacity.preemption.natural_termination_factor", "1"),
    ("heddle.bandwidth.total", "100"),
    ("heddle.queue.root.etl.bandwidth.guaranteed", "8"),
    ("heddle.queue.root.ml.bandwidth.guaranteed", "10"),
    ("heddle.queue.root.ml.training.bandwidth.guaranteed", "6"),
    ("heddle.queue.root.reports.bandwidth.guaranteed", "10"),
    ("heddle.queue.root.sensors.bandwidth.guaranteed", "1"),
    ("heddle.queue.root.sensors.bandwidth.maximum", "12"),
];

const QUEUES: &[(&str, &str)] = &[
    ("maximum-am-resource-percent", "0.5"),
    ("root.queues", "etl,ml,reports,sensors,default"),
    ("root.etl.capacity", "30"),
    ("root.etl.user-limit-factor", "4"),
    ("root.ml.capacity", "40"),
    ("root.ml.maximum-capacity", "75"),
    ("root.ml.queues", "training,notebooks"),
    ("root.ml.training.capacity", "75"),
    ("root.ml.training.minimum-user-limit-percent", "50"),
    ("root.ml.notebooks.capacity", "25"),
    ("root.ml.notebooks.maximum-capacity", "40"),
    ("root.ml.notebooks.user-limit-factor", "0.5"),
    ("root.reports.capacity", "20"),
    ("root.reports.maximum-capacity", "50"),
    ("root.reports.reservable", "true"),
    ("root.sensors.capacity", "1.25"),
    ("root.sensors.maximum-capacity", "1.25"),
    ("root.default.capacity", "8.75"),
    ("root.default.user-limit-factor", "12"),
];

/// Racks go by host, so each node has a loopback address of its own.
fn fit_node(number: u16, settings: &mut NodeSettings) {
    let host = format!("127.0.0.1{number}");
    (settings.address.host, settings.web.host, settings.host) = (host.clone(), host.clone(), host);
    if number == NODES {
        settings.health_before_start = true;
        settings.health_scripts = vec![HealthScript {
            name: "sample".into(),
            path: "/bin/sh".into(),
            args: vec!["-c".into(), "echo ERROR: this sample node fails its health check on purpose".into()],
            interval: None,
            timeout: Duration::from_secs(60),
        }];
    }
}
