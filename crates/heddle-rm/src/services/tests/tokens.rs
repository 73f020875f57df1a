//! The HDFS tokens that the RM gets for apps go to no other user's app.

use heddle_conf::RenewalSettings;
use heddle_wire::Credentials;

use super::*;

const APP: AppId = AppId { cluster: 1, number: 1 };

fn start(site: &[(&str, &str)]) -> Rig {
    Rig::start_with(site, &[], |settings| {
        settings.renewal = Some(RenewalSettings {
            name_node_principal: None,
            names_by_address: true,
            replace_within: Some(Duration::from_secs(60)),
            always_cancels: false,
            concurrency: 2,
            timeout: Duration::from_secs(1),
        });
    })
}

async fn submit_as(rig: &Rig, user: &str) -> Result<proto::Empty, RpcError> {
    let submission = Some(proto::Submission { app: Some(APP.into()), ..managed("default") });
    rig.client(user, "submitApplication", proto::SubmitRequest { submission }).await
}

/// Whose token the nodes are sent for the app.
fn token_owner(rig: &Rig) -> String {
    let (_, all) = rig.cluster.renewals.as_ref().unwrap().replacements.read().news(0);
    let own = all.iter().find(|entry| entry.app == Some(APP.into())).unwrap();
    let credentials = Credentials::read(own.credentials()).unwrap();
    String::from_utf8(credentials.tokens().next().unwrap().password.to_vec()).unwrap()
}

#[tokio::test(start_paused = true)]
async fn the_loser_of_a_race_for_an_id_leaves_no_token_with_the_winner() {
    let rig = start(&[]);
    let second = async {
        sleep(Duration::from_millis(10)).await;
        submit_as(&rig, "bo").await
    };
    tokio::try_join!(submit_as(&rig, "ann"), second).unwrap();
    assert_eq!(rig.report("ann", APP).await.user(), "ann");
    assert_eq!(token_owner(&rig), "ann");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_apps_id_is_refused_while_its_token_is_kept_for_uploads() {
    let rig = start(&[
        ("yarn.resourcemanager.max-completed-applications", "1"),
        ("yarn.log-aggregation-enable", "true"),
        ("yarn.log-aggregation-status.time-out.ms", "5000"),
    ]);
    submit_as(&rig, "ann").await.unwrap();
    rig.kill("ann", APP).await.unwrap();
    let later = rig.submit("bo", managed("default")).await.unwrap();
    rig.kill("bo", later).await.unwrap();
    assert!(submit_as(&rig, "bo").await.unwrap_err().message.contains("take a new id"));

    sleep(Duration::from_secs(10)).await;
    submit_as(&rig, "bo").await.unwrap();
    assert_eq!(token_owner(&rig), "bo");
}
