//! Labels, attributes, sizes and decommissioning.

use proto::{Decommission, NodeAction, NodeState};

use super::*;

const HOST: &str = "127.0.0.2";

impl Rig {
    async fn only_node(&self) -> proto::NodeReport {
        let reply: proto::NodesReply = self.client(ADMIN, "getClusterNodes", proto::Empty {}).await.unwrap();
        let [report] = reply.reports.try_into().unwrap();
        report
    }

    async fn heartbeat(&self, response_id: i32) -> proto::HeartbeatReply {
        let status = proto::NodeStatus { node: node_id(HOST, 1), response_id: Some(response_id), ..Default::default() };
        self.tracker("nodeHeartbeat", proto::HeartbeatRequest { status: Some(status), ..Default::default() }).await
    }

    async fn exclude(&self, hosts: &str, how: Decommission, timeout_seconds: Option<i32>) {
        self.write("excluded", hosts);
        let request = proto::RefreshNodesRequest { decommission: Some(how.into()), timeout_seconds };
        self.admin(ADMIN, "refreshNodes", request).await.unwrap();
    }

    async fn state_after(&self, seconds: u64) -> NodeState {
        sleep(Duration::from_secs(seconds)).await;
        self.only_node().await.state()
    }
}

async fn busy_node() -> (Rig, AppId) {
    let rig = Rig::start(&[("yarn.resourcemanager.nodes.exclude-path", "$/excluded")], &[("excluded", "")]);
    rig.register(node(HOST)).await;
    let app = rig.submit("ann", managed("default")).await.unwrap();
    assert_eq!(rig.only_node().await.containers(), 1);
    (rig, app)
}

#[tokio::test(start_paused = true)]
async fn a_draining_node_leaves_after_its_app_unless_it_is_called_back() {
    let (rig, app) = busy_node().await;
    rig.exclude(HOST, Decommission::Graceful, None).await;
    assert_eq!(rig.state_after(3).await, NodeState::Decommissioning);
    rig.exclude("", Decommission::Normal, None).await;
    assert_eq!(rig.state_after(0).await, NodeState::Running);

    rig.exclude(HOST, Decommission::Graceful, None).await;
    let again = proto::RegisterNodeRequest { running_apps: vec![app.into()], ..node(HOST) };
    assert_eq!(rig.register(again).await.action(), NodeAction::Normal);
    rig.kill("ann", app).await.unwrap();
    assert_eq!(rig.state_after(3).await, NodeState::Decommissioning);
    assert_eq!(rig.heartbeat(0).await.finished_apps, [app.into()]);
    assert_eq!(rig.state_after(3).await, NodeState::Decommissioned);
    assert_eq!(rig.heartbeat(1).await.action(), NodeAction::Shutdown);
    assert_eq!(rig.register(node(HOST)).await.action(), NodeAction::Shutdown);
}

#[tokio::test(start_paused = true)]
async fn a_drain_ends_at_its_time_or_by_force() {
    let (rig, _) = busy_node().await;
    rig.exclude(HOST, Decommission::Graceful, Some(10)).await;
    assert_eq!(rig.state_after(9).await, NodeState::Decommissioning);
    assert_eq!(rig.state_after(2).await, NodeState::Decommissioned);

    let (rig, _) = busy_node().await;
    rig.exclude(HOST, Decommission::Graceful, Some(-1)).await;
    assert_eq!(rig.state_after(3).await, NodeState::Decommissioning);
    rig.exclude(HOST, Decommission::Forceful, None).await;
    assert_eq!(rig.state_after(0).await, NodeState::Decommissioned);
}

#[tokio::test(start_paused = true)]
async fn a_new_size_reaches_the_node_and_outlasts_its_restart() {
    let rig = Rig::start(&[], &[]);
    let size = Some(proto::Resource::from(Resource::new(2048, 2)));
    let change = Some(proto::NewSize { size: size.clone(), overcommit_ms: None });
    let request = proto::NodeSizesRequest { nodes: vec![proto::NodeSize { node: node_id(HOST, 1), change }] };
    assert!(rig.admin(ADMIN, "updateNodeResource", request.clone()).await.is_err());
    rig.register(node(HOST)).await;
    rig.admin(ADMIN, "updateNodeResource", request).await.unwrap();
    assert_eq!(rig.heartbeat(0).await.size, size);
    assert_eq!(rig.register(node(HOST)).await.size, size);
    assert_eq!(rig.only_node().await.size, size);
}

#[tokio::test(start_paused = true)]
async fn labels_and_attributes_may_come_before_their_node() {
    let rig = Rig::start(&[("yarn.node-labels.enabled", "true")], &[]);
    let gpu = || vec!["gpu".to_owned()];
    let nodes = vec![proto::LabelsOfNode { node: node_id(HOST, 0), labels: gpu() }];
    let replace = proto::ReplaceLabelsRequest { nodes, fail_on_unknown_nodes: None };
    let add = |names| rig.admin(ADMIN, "addToClusterNodeLabels", proto::AddLabelsRequest { names, labels: Vec::new() });
    assert!(add(vec!["gpu".to_owned(), "a b".to_owned()]).await.is_err());
    assert!(rig.admin(ADMIN, "replaceLabelsOnNodes", replace.clone()).await.is_err());
    add(gpu()).await.unwrap();
    rig.admin(ADMIN, "replaceLabelsOnNodes", replace).await.unwrap();
    let (given, own) = (proto::Attribute::new("rm.yarn.io/os", "bsd"), proto::Attribute::new("nm.yarn.io/java", "17"));
    let hosts = vec![proto::AttributesOfHost { host: Some(HOST.to_owned()), attributes: vec![given.clone()] }];
    rig.admin(ADMIN, "mapAttributesToNodes", proto::MapAttributesRequest { hosts, ..Default::default() })
        .await
        .unwrap();

    let offering = |attribute: &proto::Attribute| proto::RegisterNodeRequest {
        attributes: Some(proto::Attributes { attributes: vec![attribute.clone()] }),
        ..node(HOST)
    };
    assert!(!rig.register(offering(&given)).await.attributes_accepted());
    assert!(rig.register(offering(&own)).await.attributes_accepted());
    let report = rig.only_node().await;
    assert_eq!((report.labels, report.attributes), (gpu(), vec![own, given]));

    rig.admin(ADMIN, "removeFromClusterNodeLabels", proto::RemoveLabelsRequest { labels: gpu() }).await.unwrap();
    assert!(rig.only_node().await.labels.is_empty());
    let left: proto::LabelsReply = rig.client(ADMIN, "getClusterNodeLabels", proto::Empty {}).await.unwrap();
    assert!(left.labels.is_empty());
}
