//! Who is let in at the web ports, without Kerberos.

use crate::rig::{Rig, get, send, until};

#[tokio::test]
async fn submission_through_rest_can_be_turned_off() {
    let rig = Rig::start(&[("yarn.webapp.enable-rest-app-submissions", "false")]).await;
    for route in ["apps/new-application", "apps"] {
        let path = format!("/ws/v1/cluster/{route}?user.name=ann");
        send(rig.web(), "POST", &path, &[("content-type", "application/json")], "{}")
            .await
            .assert_says(403, "disabled");
    }
    assert_eq!(send(rig.web(), "OPTIONS", "/ws/v1/cluster/apps", &[], "").await.status, 200);
}

#[tokio::test]
async fn a_node_gives_the_rm_no_log_of_another_users_app_with_the_same_id() {
    let rig = Rig::start(&[]).await;
    let node = rig.add_node(&[]).await;
    let path = format!("/node/logs/{}", rig.run("sleep 600").await);
    until(node.web_address(), &path, |reply| reply.status == 200).await;
    send(node.web_address(), "GET", &path, &[("x-log-owner", "namesake")], "").await.assert_says(404, "no logs");
    assert_eq!(get(node.web_address(), &path).await.status, 200);
}
