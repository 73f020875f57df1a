//! Where an app's secrets end up, with the default executor.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heddle_wire::{Credentials, proto};

use crate::restart::recovery;
use crate::rig::*;

const SECRET: &str = "open-sesame";

/// The names and modes of the files that have the secret.
fn holders(folder: &Path) -> Vec<(PathBuf, u32)> {
    let visit = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(SECRET) => {
            vec![(entry.file_name().into(), entry.metadata().map_or(0, |facts| facts.mode() & 0o777))]
        }
        Ok(_) => Vec::new(),
        Err(_) => holders(&entry.path()),
    };
    fs::read_dir(folder).into_iter().flatten().flatten().flat_map(visit).collect()
}

#[tokio::test]
async fn tokens_and_passwords_are_only_in_files_that_their_owner_alone_can_read() {
    let rig =
        Rig::new(&format!("{} yarn.log-aggregation-enable=true .remote-app-log-dir=DIR/remote", recovery())).await;
    let mut credentials = Credentials::default();
    credentials.set_token(
        "hdfs",
        proto::Token { kind: "HDFS_DELEGATION_TOKEN".into(), password: SECRET.into(), ..Default::default() },
    );
    let variable =
        |(name, value): (&str, &str)| proto::NamedText { name: Some(name.into()), value: Some(value.into()) };
    let environment = [("STORE_PASSWORD", SECRET), ("COLOUR", "teal")].map(variable).into();
    let launch = proto::LaunchContext {
        credentials: Some(credentials.to_bytes()),
        environment,
        ..rig.script("echo $$; sleep 600")
    };
    rig.start(container(1), launch).await;
    rig.announced(container(1), 1).await;
    let note = APP.to_string();
    until("the notes", || {
        ["logs", "local"].iter().all(|root| rig.site.path(root).join(".uploads").join(&note).exists()).then_some(())
    })
    .await;

    let mut found = holders(rig.site.root.path());
    found.sort();
    let wanted = [
        (&*note, 0o600),
        (&note, 0o600),
        ("container_tokens", 0o600),
        ("journal", 0o600),
        ("launch_container.sh", 0o700),
    ];
    assert_eq!(found, wanted.map(|(name, mode)| (name.into(), mode)));
    let logged =
        fs::read_to_string(rig.site.path(&format!("logs/{APP}/{}/launch_container.sh", container(1)))).unwrap();
    assert_says(&logged, &["STORE_PASSWORD='(hidden)'", "teal", "/container_tokens'"]);
    rig.dismiss().await;
}
