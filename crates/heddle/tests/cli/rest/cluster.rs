//! The cluster's totals, nodes, labels, queues, beans and reservations.

use std::time::SystemTime;

use heddle_model::Time;
use serde_json::{Value, json};

use super::{Api, assert_has, column, text};
use crate::cluster::{Cluster, assert_includes, write_queues};
use crate::sandbox::Sandbox;

#[test]
fn totals_nodes_queues_and_beans_agree_on_what_runs() {
    let mut cluster = Cluster::start(Sandbox::new(), &[]);
    cluster.add_node("127.0.0.3");
    let api = Api::of(&cluster);
    cluster.run(&["true"]).finish().exited(0);
    let _run = cluster.run(&["-n", "2", "-m", "2G", "sleep", "600"]);
    let metrics = cluster.until("two grants", |_| {
        Some(api.get("metrics")["clusterMetrics"].take()).filter(|metrics| metrics["allocatedMB"] == 4096)
    });
    let apps = json!({"appsSubmitted": 2, "appsCompleted": 1, "appsRunning": 1, "containersAllocated": 2});
    assert_includes(&metrics, &apps);
    assert_includes(&metrics, &json!({"totalMB": 12288, "availableMB": 8192, "activeNodes": 1, "lostNodes": 0}));
    let front = api.fetch("/cluster");
    assert!(front.status == 200 && front.body.contains("url=/"), "{}", front.head);
    assert_has(&api.xml("/ws/v1/cluster"), &["<clusterInfo>", "<state>STARTED</state>"]);

    let node = api.get("nodes?states=running")["nodes"]["node"][0].take();
    assert_includes(
        &node,
        &json!({"state": "RUNNING", "usedMemoryMB": 4096, "availMemoryMB": 8192, "version": "3.5.0"}),
    );
    assert_has(&api.xml(&format!("nodes/{}", text(&node["id"]))), &["<node><rack>/default-rack</rack>"]);
    assert_eq!(api.get("nodes?states=NEW,LOST"), json!({"nodes": {}}));
    let about = json!({"id": node["id"], "nodeHealthy": true, "totalPmemAllocatedContainersMB": 12288});
    assert_includes(&api.first_node().get("info")["nodeInfo"], &about);

    let user = json!({"numActiveApplications": 1, "resourcesUsed": {"memory": 4096}});
    assert_includes(&cluster.scheduler()["queues"]["queue"][0]["users"], &json!({"user": [user]}));
    let classes = [r#"xsi:type="capacityScheduler">"#, r#"xsi:type="capacitySchedulerLeafQueueInfo">"#];
    assert_has(
        &api.xml("scheduler"),
        &[classes[0], classes[1], "<capacity>100.0</capacity>", "<users><user><username>"],
    );

    let beans = |query: &str| api.get(&format!("/jmx?{query}"))["beans"].take();
    let queue = |path| {
        json!({
            "tag.Queue": path, "AllocatedMB": 4096, "AvailableMB": 8192, "AppsRunning": 1, "running_0": 1, "running_60": 0,
            "AggregateContainersAllocated": 3, "AggregateContainersReleased": 1,
        })
    };
    assert_includes(&beans("qry=Hadoop:name=Queue*,*"), &json!([queue("root"), queue("root.default")]));
    assert_eq!(column(&beans(""), "modelerType")[..3], ["RMInfo", "ClusterMetrics", "RMNMInfo"]);
    let one = beans("get=Hadoop:service=ResourceManager,name=RMNMInfo::LiveNodeManagers");
    let live: Value = serde_json::from_str(&text(&one[0]["LiveNodeManagers"])).unwrap();
    assert_includes(&live, &json!([{"NodeId": node["id"], "NumContainers": 2, "UsedMemoryMB": 4096}]));
    assert_eq!(beans("qry=java.lang:*"), json!([]));
}

#[test]
fn a_node_is_labelled_and_resized() {
    let mut cluster = Cluster::start(Sandbox::new(), &[("yarn.node-labels.enabled", "true")]);
    cluster.add_node("127.0.0.3");
    let api = Api::of(&cluster);
    let id = text(&api.get("nodes")["nodes"]["node"][0]["id"]);
    let post = |path: &str| api.send("POST", path, &[], "");
    assert_eq!(api.get("get-node-to-labels"), json!({}));
    api.post("add-node-labels", &json!({"nodeLabelInfo": [{"name": "gpu", "exclusivity": true}, {"name": "ssd"}]}))
        .json(200);
    post(&format!("nodes/{id}/replace-labels?labels=tpu")).assert_refused(400, "BadRequest", "no label \"tpu\"");
    post(&format!("nodes/{id}/replace-labels?labels=gpu")).json(200);

    let gpu = json!({"nodeLabelInfo": [{"name": "gpu", "exclusivity": true}]});
    assert_eq!(api.get(&format!("nodes/{id}/get-labels")), gpu);
    assert_eq!(api.get("get-node-to-labels"), json!({"nodeToLabels": {"entry": [{"key": id, "value": gpu}]}}));
    let mapping = json!([{"key": {"name": "gpu"}, "value": {"nodes": [id]}}]);
    assert_includes(&api.get("label-mappings")["labelsToNodes"]["entry"], &mapping);
    let totals = json!({"totalMB": 0, "totalClusterResourcesAcrossPartition": {"memory": 12288}});
    assert_includes(&api.get("metrics")["clusterMetrics"], &totals);

    api.post("replace-node-to-labels", &json!({"nodeToLabels": [{"nodeId": id, "labels": ["ssd"]}]})).json(200);
    post("remove-node-labels?labels=gpu").json(200);
    api.post(&format!("nodes/{id}/resource"), &json!({"resource": {"memory": 2048, "vCores": 2}})).json(200);
    let ssd = json!([{"name": "ssd", "exclusivity": false, "partitionInfo": {"resourceAvailable": {"memory": 2048}}}]);
    assert_includes(&api.get("get-node-labels")["nodeLabelInfo"], &ssd);
    assert_includes(&api.get(&format!("nodes/{id}"))["node"], &json!({"nodeLabels": ["ssd"], "availMemoryMB": 2048}));
}

#[test]
fn a_reservation_is_made_changed_and_deleted() {
    let sandbox = Sandbox::new();
    write_queues(&sandbox, &[("root.queues", "etl"), ("root.etl.capacity", "100"), ("root.etl.reservable", "true")]);
    let mut cluster = Cluster::start(sandbox, &[("yarn.resourcemanager.reservation-system.enable", "true")]);
    cluster.add_node("127.0.0.3");
    let api = Api::of(&cluster);
    let new = api.send("POST", "reservation/new-reservation", &[], "").json(200);
    let (id, now) = (text(&new["reservation-id"]), Time::from(SystemTime::now()).0);
    assert_eq!(new["new-reservation"]["reservation-id"], id);
    let booking = |count: i32| {
        let stage = json!({"duration": 60_000, "num-containers": count, "capability": {"memory": 1024, "vCores": 1}});
        let stages = json!({"reservation-request-interpreter": 1, "reservation-request": [stage]});
        let (arrival, deadline) = (now + 3_600_000, now + 3_690_000);
        let definition =
            json!({"arrival": arrival, "deadline": deadline, "reservation-name": "r", "reservation-requests": stages});
        json!({"queue": "etl", "reservation-id": id, "reservation-definition": definition})
    };
    assert_eq!(api.post("reservation/submit?user.name=ann", &booking(99)).status, 400);
    api.post("reservation/submit?user.name=ann", &booking(2)).json(202);
    api.post("reservation/update?user.name=ann", &json!({"reservation-update-context": booking(3)})).json(200);

    let listed = api.get("reservation/list?queue=etl&include-resource-allocations=true")["reservations"].take();
    let (definition, slices) = (booking(3)["reservation-definition"].take(), json!([{"resource": {"memory": 3072}}]));
    let wanted = json!({"reservation-id": id, "user": "ann", "reservation-definition": definition, "resource-allocations": slices});
    assert_includes(&listed, &json!([wanted]));
    assert_has(&api.xml("reservation/list?queue=etl"), &["<reservationListInfo><reservations>"]);
    assert_eq!(api.get(&format!("reservation/list?queue=etl&start-time=0&end-time={now}")), json!({}));
    assert_eq!(cluster.scheduler()["queues"]["queue"][0]["hideReservationQueues"], true);

    api.post("reservation/delete?user.name=ann", &json!({"reservation-id": id})).json(200);
    assert_eq!(api.get("reservation/list?queue=etl"), json!({}));
    api.post("reservation/delete", &json!({"reservation-id": id})).assert_refused(400, "BadRequest", &id);
}
