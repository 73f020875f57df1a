//! Nothing is left behind.

use std::fs::{self, File};
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::SystemTime;

use heddle_wire::proto::{self, Visibility};

use crate::rig::*;

/// Each prints its id once it has detached itself and stopped listening to SIGTERM.
const RUNAWAYS: &str = r#"
    hide='trap "" TERM; echo $$; exec sleep 600'
    bash -c "$hide" &
    (setsid bash -c "$hide" &)
    (set -m; env -i PATH="$PATH" bash -c "$hide" &)
"#;

fn finish_app() -> proto::HeartbeatReply {
    proto::HeartbeatReply { finished_apps: vec![APP.into()], ..Default::default() }
}

#[tokio::test]
async fn processes_that_left_the_group_die_when_the_container_exits() {
    let rig = Rig::new(".container-monitor.enabled=false").await;
    let (id, neighbour) = (container(1), container(10));
    rig.start(neighbour, rig.script("echo $$; exec sleep 600")).await;
    let bystander = rig.announced(neighbour, 1).await[0];
    let script = format!("{RUNAWAYS} until [ $(wc -l <$LOG_DIRS/stdout) = 3 ]; do sleep 0.01; done");
    assert_eq!(rig.run(id, rig.script(&script)).await.exit_status(), 0);
    assert_eq!(rig.announced(id, 3).await.into_iter().find(|&pid| is_alive(pid)), None);
    gone(&rig.app_dir(APP).join(id.to_string())).await;
    assert!(is_alive(bystander));
    rig.node.shutdown().await;
}

#[tokio::test]
async fn a_stop_also_finds_a_child_with_neither_the_session_nor_the_environment() {
    let rig = Rig::new(".container-monitor.enabled=false").await;
    let id = container(1);
    rig.start(id, rig.script(&format!(r#"{RUNAWAYS} setsid env -i PATH="$PATH" bash -c "$hide" & wait"#))).await;
    let pids = rig.announced(id, 4).await;
    rig.stop(id).await;
    assert_eq!(rig.end_of(id).await.exit_status(), -105);
    assert_eq!(pids.into_iter().find(|&pid| is_alive(pid)), None);
    rig.node.shutdown().await;
}

#[tokio::test]
async fn the_end_of_an_app_takes_its_containers_and_folders_and_keeps_its_logs() {
    let rig = Rig::new("").await;
    let id = container(1);
    let files = vec![file("conf", &rig.site.path("yarn-site.xml"), Visibility::Application)];
    let script = "mkdir -p ../locked/in; touch ../locked/in/file; chmod -R 500 ../locked; echo $$; exec sleep 600";
    rig.start(id, proto::LaunchContext { files, ..rig.script(script) }).await;
    let pid = rig.announced(id, 1).await[0];

    rig.order(finish_app()).await;
    assert_eq!(rig.end_of(id).await.exit_status(), -107);
    gone(&rig.app_dir(APP)).await;
    assert!(!is_alive(pid));
    assert_eq!(rig.order(Default::default()).await.containers, []);
    assert!(!rig.node.logs().open(id, "stdout").await.unwrap().unwrap().is_running);
    let late = rig.start_as(&rig.claims(container(2)), command("true")).await;
    assert_says(&late.unwrap_err().message, &["application has ended"]);
}

#[tokio::test]
async fn logs_go_when_their_time_is_up() {
    let rig = Rig::new(".log.retain-seconds=0").await;
    rig.run(container(1), rig.script("echo hello")).await;
    assert_eq!(rig.stdout(container(1)), "hello\n");
    rig.order(finish_app()).await;
    gone(&rig.site.path(&format!("logs/{APP}"))).await;
}

#[tokio::test]
async fn a_debug_delay_keeps_the_work_folder() {
    let rig = Rig::new(".delete.debug-delay-sec=600 .log.retain-seconds=0").await;
    rig.run(container(1), command("true")).await;
    rig.order(finish_app()).await;
    let script = rig.app_dir(APP).join(container(1).to_string()).join("launch_container.sh");
    rig.node.shutdown().await;
    assert!(script.exists() && rig.site.path(&format!("logs/{APP}")).exists());
}

#[tokio::test]
async fn a_shutdown_leaves_the_rm_and_nothing_but_logs() {
    let rig = Rig::new("").await;
    let files = vec![file("conf", &rig.site.path("yarn-site.xml"), Visibility::Private)];
    rig.start(container(1), proto::LaunchContext { files, ..rig.script(&format!("{RUNAWAYS} wait")) }).await;
    let pids = rig.announced(container(1), 3).await;
    rig.node.shutdown().await;
    assert!(rig.site.rm().unregistered);
    assert_eq!(pids.into_iter().find(|&pid| is_alive(pid)), None);
    assert_eq!(fs::read_dir(rig.site.path("local")).unwrap().count(), 0);
    assert!(rig.site.path(&format!("logs/{APP}")).exists());
}

#[tokio::test]
async fn a_start_clears_what_an_earlier_run_left_and_nothing_else() {
    let site = Site::new().await;
    let work_dir = format!("usercache/ada/appcache/{APP}/{}", container(1));
    let (old_logs, new_logs) = (site.path(&format!("logs/{APP}")), site.path(&format!("logs/{OTHER_APP}")));
    for folder in
        [&format!("local/{work_dir}"), "local/filecache/1", "local/usercache_DEL_1/a", "local/mine", "logs/mine"]
    {
        fs::create_dir_all(site.path(folder)).unwrap();
    }
    fs::create_dir(&old_logs).and_then(|()| fs::create_dir(&new_logs)).unwrap();
    File::open(&old_logs).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    let [mut leftover, mut anothers] = ["local", "local2"].map(|local| {
        Command::new("sleep").arg("600").env("HEDDLE_CONTAINER_DIR", site.path(local).join(&work_dir)).spawn().unwrap()
    });
    for child in [&leftover, &anothers] {
        let environment = format!("/proc/{}/environ", child.id());
        let is_marked = |text: Vec<u8>| String::from_utf8_lossy(&text).contains("HEDDLE_CONTAINER_DIR");
        until("the exec", || fs::read(&environment).is_ok_and(is_marked).then_some(())).await;
    }

    let rig = site.start("").await;
    assert!(!is_alive(leftover.id()) && is_alive(anothers.id()));
    assert_eq!(leftover.wait().unwrap().signal(), Some(9));
    anothers.kill().and_then(|()| anothers.wait()).unwrap();
    gone(&old_logs).await;
    until("the leftovers to go", || (fs::read_dir(rig.site.path("local")).unwrap().count() == 1).then_some(())).await;
    assert!(rig.site.path("local/mine").exists() && rig.site.path("logs/mine").exists() && new_logs.exists());
}
