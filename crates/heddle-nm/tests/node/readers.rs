//! What a node knows of who may read an app's logs.

use heddle_model::AppId;
use heddle_nm::AppAccess;
use heddle_wire::proto;

use crate::restart::recovery;
use crate::rig::*;

async fn run_and_end(rig: &Rig, app: AppId, acls: Vec<proto::Acl>) {
    rig.run(app.attempt(1).container(1), proto::LaunchContext { acls, ..command("true") }).await;
    rig.run(app.attempt(1).container(2), command("true")).await;
    rig.order(proto::HeartbeatReply { finished_apps: vec![app.into()], ..Default::default() }).await;
    gone(&rig.app_dir(app)).await;
}

#[tokio::test]
async fn the_first_launchs_viewers_are_known_through_a_restart_until_the_logs_go() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    let acl =
        |access: proto::Access, list: &str| proto::Acl { access: Some(access.into()), allowed: Some(list.into()) };
    run_and_end(&rig, APP, vec![acl(proto::Access::View, "bo staff"), acl(proto::Access::Modify, "*")]).await;
    run_and_end(&rig, OTHER_APP, Vec::new()).await;

    let rig = rig.restart(&keys).await;
    let known = |rig: &Rig| [APP, OTHER_APP].map(|app| rig.node.view().app_access(app));
    assert_eq!(
        known(&rig),
        ["bo staff", " "].map(|list| Some(AppAccess { owner: "ada".into(), viewers: list.into() }))
    );

    let rig = rig.restart(&format!("{keys} .log.retain-seconds=0")).await;
    for app in [APP, OTHER_APP] {
        gone(&rig.site.path(&format!("logs/{app}"))).await;
    }
    assert_eq!(known(&rig.restart(&keys).await), [None, None]);
}
