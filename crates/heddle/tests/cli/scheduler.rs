//! `/ws/v1/cluster/scheduler`, for both kinds of file.

use std::fs;

use serde_json::{Value, json};

use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::Sandbox;

fn amounts(memory: i64, vcores: i64) -> Value {
    json!({"memory": memory, "vCores": vcores})
}

#[test]
fn a_capacity_file_is_reported_in_hadoops_shape() {
    let sandbox = Sandbox::new();
    let queues = [
        ("root.queues", "p,a"),
        ("root.a.capacity", "75"),
        ("root.a.maximum-capacity", "75"),
        ("root.a.minimum-user-limit-percent", "25"),
        ("root.a.acl_submit_applications", "ann,bo ops"),
        ("root.p.capacity", "25"),
        ("root.p.queues", "x"),
        ("root.p.x.capacity", "2w"),
        ("root.p.x.state", "STOPPED"),
        ("root.p.x.user-limit-factor", "-1"),
    ];
    write_queues(&sandbox, &queues);
    let mut cluster = Cluster::start(sandbox, &[]);
    cluster.add_node("127.0.0.3");
    let _run = cluster.run(&["-q", "a", "-n", "4", "-m", "3G", "sleep", "600"]);
    let info = cluster.until("three grants", |cluster| {
        Some(cluster.scheduler()).filter(|info| info["queues"]["queue"][0]["allocatedContainers"] == 3)
    });

    let shares = json!({
        "type": "capacitySchedulerLeafQueueInfo", "queueName": "a", "queuePath": "root.a", "state": "RUNNING",
        "capacity": 75.0, "maxCapacity": 75.0, "usedCapacity": 100.0, "weight": -1.0, "mode": "percentage",
        "absoluteCapacity": 75.0, "absoluteMaxCapacity": 75.0, "absoluteUsedCapacity": 75.0,
        "minEffectiveCapacity": amounts(9216, 6), "nodeLabels": ["*"], "orderingPolicyInfo": "fifo",
        "queueCapacityVectorInfo": {"configuredCapacityVector": "[memory-mb=75.0%,vcores=75.0%]"},
        "queueAcls": {"queueAcl": [{"accessControlList": " "}, {"accessControlList": "ann,bo ops"}]},
    });
    let usage = json!({
        "numApplications": 1, "numActiveApplications": 1, "numPendingApplications": 0, "numContainers": 3,
        "pendingContainers": 1, "resourcesUsed": amounts(9216, 3), "userLimit": 25.0, "userLimitFactor": 1.0,
        "maxApplications": 7500, "maxApplicationsPerUser": 1875, "configuredMaxAMResourceLimit": 0.1,
        "AMResourceLimit": {"memory": 1024}, "usedAMResource": {"memory": 1024}, "preemptionDisabled": true,
    });
    let weighted = json!({
        "queuePath": "root.p.x", "state": "STOPPED", "capacity": 0.0, "absoluteCapacity": 25.0, "weight": 2.0,
        "normalizedWeight": 1.0, "mode": "weight", "userLimitFactor": -1.0, "queues": null,
    });
    let parent = json!({"type": null, "queueType": "parent", "capacity": 25.0, "queues": {"queue": [weighted]}});
    let root = json!({"type": "capacityScheduler", "usedCapacity": 75.0, "queues": {"queue": [shares, parent]}});
    assert_includes(&info, &root);
    assert_includes(&info["queues"]["queue"][0], &usage);
}

#[test]
fn a_fair_file_is_reported_in_hadoops_shape() {
    let sandbox = Sandbox::new();
    let file = sandbox.path("fair.xml");
    let queues = r#"<allocations>
        <queue name="a">
            <weight>3</weight><maxRunningApps>5</maxRunningApps>
            <minResources>1024 mb,1 vcores</minResources><maxResources>6144 mb,6 vcores</maxResources>
        </queue>
        <queue name="e" type="parent"><allowPreemptionFrom>false</allowPreemptionFrom></queue>
    </allocations>"#;
    fs::write(&file, queues).unwrap();
    let class = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler";
    let site = [
        ("yarn.resourcemanager.scheduler.class", class),
        ("yarn.scheduler.fair.allocation.file", file.to_str().unwrap()),
    ];
    let mut cluster = Cluster::start(sandbox, &site);
    cluster.add_node("127.0.0.3");
    let _run = cluster.run(&["-q", "a", "-n", "4", "-m", "2G", "sleep", "600"]);
    let info = cluster.until("three grants", |cluster| {
        Some(cluster.scheduler()).filter(|info| info["rootQueue"]["allocatedContainers"] == 3)
    });

    let leaf = json!({
        "type": "fairSchedulerLeafQueueInfo", "queueName": "root.a", "schedulingPolicy": "fair", "maxApps": 5,
        "minResources": amounts(1024, 1), "maxResources": amounts(6144, 6), "usedResources": amounts(6144, 3),
        "demandResources": amounts(6144, 4), "steadyFairResources": {"memory": 6144}, "preemptable": true,
        "pendingContainers": 1, "numActiveApps": 1, "numPendingApps": 0,
    });
    let parent = json!({"type": null, "queueName": "root.e", "preemptable": false, "childQueues": null});
    let root = json!({
        "queueName": "root", "maxApps": i32::MAX, "maxResources": amounts(12288, 8),
        "demandResources": amounts(6144, 4), "childQueues": {"queue": [leaf, parent]},
    });
    assert_includes(&info, &json!({"type": "fairScheduler", "rootQueue": root}));
}
