//! Both sides of a login, against a real KDC.

use std::path::PathBuf;
use std::time::Duration;

use heddle_auth::{Acceptor, Initiator, KerberosError, Mechanism, Session, Step, Target};
use heddle_testing::{Kdc, REALM};

#[tokio::test]
#[ignore = "needs a KDC: run peers/test"]
async fn logins_prove_both_sides_and_outlast_their_tickets() {
    if let Some(realm) = Kdc::inherited() {
        return log_in_every_way(realm.path("")).await;
    }
    let kdc = Kdc::start(&["ann", "brief", "rm/localhost", "HTTP/localhost"]);
    kdc.admin(&["modprinc", "-maxlife", "4 seconds", "brief"]);
    kdc.run_this_test_again("ann");
    let log = std::fs::read_to_string(kdc.path("kdc.log")).unwrap();
    let logins =
        log.lines().filter(|line| line.contains("AS_REQ") && line.contains("ISSUE") && line.contains("brief@"));
    assert!(logins.count() >= 3, "one by kinit, one from the keytab, and one when that had run out: {log}");
}

async fn log_in_every_way(folder: PathBuf) {
    let rm_name = Target::Principal(format!("rm/localhost@{REALM}"));
    let web_name = Target::Service("HTTP@localhost".into());
    let (rm_keys, web_keys) = (folder.join("rm-localhost.keytab"), folder.join("HTTP-localhost.keytab"));
    let rm = Acceptor::from_keytab(rm_name.clone(), &rm_keys).await.unwrap();
    let web = Acceptor::from_keytab(Target::Service("HTTP".into()), &web_keys).await.unwrap();
    let ann = Initiator::from_ticket_cache();
    assert_eq!(ann.principal().await.unwrap(), format!("ann@{REALM}"));

    let (mut client, mut server) = log_in(&ann, Mechanism::Kerberos, &rm_name, &rm, Mechanism::Kerberos).await.unwrap();
    assert_eq!(server.peer(), format!("ann@{REALM}"));
    let sealed = client.wrap(b"a secret", true).unwrap();
    assert!(!sealed.windows(6).any(|part| part == b"secret"));
    assert_eq!(server.unwrap(&sealed, true).unwrap(), b"a secret");
    assert!(server.unwrap(&sealed, true).is_err(), "a replay");
    assert!(client.unwrap(&server.wrap(b"only signed", false).unwrap(), true).is_err());

    for mechanism in [Mechanism::Spnego, Mechanism::Kerberos] {
        let (_, server) = log_in(&ann, mechanism, &web_name, &web, Mechanism::Spnego).await.unwrap();
        assert_eq!(server.peer(), format!("ann@{REALM}"));
    }
    assert!(log_in(&ann, Mechanism::Spnego, &rm_name, &web, Mechanism::Spnego).await.is_err(), "another's ticket");
    assert!(web.begin(Mechanism::Spnego).step(b"noise".to_vec()).await.is_err());
    let error = Acceptor::from_keytab(rm_name.clone(), &web_keys).await.unwrap_err().to_string();
    assert!(error.contains("rm/localhost"), "{error}");

    let brief = Initiator::from_keytab("brief", &folder.join("brief.keytab")).unwrap();
    for pause in [0, 5] {
        tokio::time::sleep(Duration::from_secs(pause)).await;
        let (_, server) = log_in(&brief, Mechanism::Kerberos, &rm_name, &rm, Mechanism::Kerberos).await.unwrap();
        assert_eq!(server.peer(), format!("brief@{REALM}"));
    }
}

/// The client's session, and the server's.
async fn log_in(
    client: &Initiator,
    sent: Mechanism,
    target: &Target,
    server: &Acceptor,
    taken: Mechanism,
) -> Result<(Session, Session), KerberosError> {
    let Step::Continue(token, client) = client.begin(sent, target.clone()).step(Vec::new()).await? else { panic!() };
    let Step::Done(answer, accepted) = server.begin(taken).step(token.clone()).await? else { panic!() };
    assert!(server.begin(taken).step(token).await.is_err(), "a replay");
    let Step::Done(_, initiated) = client.step(answer).await? else { panic!() };
    Ok((initiated, accepted))
}
