//! A supervised node that stops and starts again under its containers. It stores nothing at a stop, so this is also
//! what a crash leaves.

use std::fs;

use heddle_model::{ContainerId, Resource};
use heddle_nm::{Fatal, NodeManager};
use heddle_wire::proto::{self, ContainerState, Visibility};
use heddle_wire::token::SigningKey;
use rustix::process::{Pid, Signal, kill_process};

use crate::cgroups::resize;
use crate::gpus::{ALLOWED, GPUS, with_gpus};
use crate::retries::{NO_PAUSE, retried};
use crate::rig::*;

/// With a port that stays the same between two runs.
pub(crate) fn recovery() -> String {
    let [address] = heddle_testing::free_addresses();
    format!(".recovery.enabled=true .recovery.supervised=true .recovery.dir=DIR/state .address={address}")
}

impl Rig {
    pub(crate) async fn down(self) -> Site {
        self.node.shutdown().await;
        self.site.rm().heartbeats.clear();
        self.site
    }

    pub(crate) async fn restart(self, keys: &str) -> Rig {
        self.down().await.start(keys).await
    }

    /// Ends its containers, which a stop would not.
    pub(crate) async fn dismiss(self) -> Site {
        let order = proto::HeartbeatReply { action: Some(proto::NodeAction::Shutdown.into()), ..Default::default() };
        self.site.rm().orders.push_back(order);
        assert!(matches!(self.node.failed().await, Fatal::Dismissed(_)));
        self.down().await
    }

    /// Says its id, and after `first` waits for [`Site::end`]. It also ends if the test has.
    fn waiter(&self, first: &str) -> proto::LaunchContext {
        let folder = self.site.root.path().display();
        let launch = self.script(&format!(
            "{first}\necho $$; until [ -s {folder}/$$ ]; do [ -d {folder} ] || exit; sleep 0.02; done; exit $(<{folder}/$$)"
        ));
        // Each run adds to the output of the last.
        command(&launch.command[0].replace(" ><LOG_DIR>", " >><LOG_DIR>"))
    }

    async fn start_waiter(&self, number: i64, first: &str) -> u32 {
        self.start(container(number), self.waiter(first)).await;
        self.announced(container(number), 1).await[0]
    }

    fn registered_containers(&self) -> Vec<(ContainerState, i32)> {
        let rm = self.site.rm();
        rm.registrations.last().unwrap().containers.iter().map(|one| (one.state(), one.exit_status())).collect()
    }
}

impl Site {
    async fn end(&self, pid: u32, code: i32) {
        fs::write(self.path(&pid.to_string()), code.to_string()).unwrap();
        ended(pid).await;
    }
}

async fn ended(pid: u32) {
    until("a process to end", || (!is_alive(pid)).then_some(())).await;
}

fn kill(pid: u32) {
    kill_process(Pid::from_raw(pid.cast_signed()).unwrap(), Signal::KILL).unwrap();
}

fn parent(pid: u32) -> u32 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    stat.rsplit(')').next().unwrap().split_whitespace().nth(1).unwrap().parse().unwrap()
}

#[tokio::test]
async fn exit_codes_from_before_during_and_after_the_gap_all_reach_the_rm() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    let before = rig.run(container(1), rig.script("echo oops >&2; exit 41")).await;
    let (during, after) = (rig.start_waiter(2, "echo why >&2").await, rig.start_waiter(3, "").await);
    let site = rig.down().await;
    assert!(!site.rm().unregistered);
    site.end(during, 42).await;

    let rig = site.start(&keys).await;
    assert_eq!(rig.site.rm().registrations[1].running_apps, [APP.into()]);
    assert_eq!(rig.end_of(container(1)).await, before);
    let end = rig.end_of(container(2)).await;
    assert_says(end.diagnostics(), &["Exit code: 42", "why"]);
    gone(&rig.app_dir(APP).join(container(2).to_string())).await;

    let rig = rig.restart(&keys).await;
    let (complete, running) = (ContainerState::Complete, ContainerState::Running);
    assert_eq!(rig.registered_containers(), [(complete, 41), (complete, 42), (running, -1000)]);
    rig.site.end(after, 0).await;
    assert_eq!(rig.end_of(container(3)).await.exit_status(), 0);
    let exits = rig.site.path("state/heddle-nm-state/exits");
    until("the exit files to go", || fs::read_dir(&exits).unwrap().next().is_none().then_some(())).await;
}

#[tokio::test]
async fn an_adopted_container_can_be_signalled_and_stopped_with_all_that_it_started() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    rig.start(container(1), rig.waiter("(setsid sleep 600 & echo $!)")).await;
    rig.start(container(2), rig.waiter("env -i sleep 600 & echo $!")).await;
    let family = [rig.announced(container(1), 2).await, rig.announced(container(2), 2).await].concat();
    let rig = rig.restart(&keys).await;
    assert!(family.iter().all(|&pid| is_alive(pid)));

    rig.stop(container(1)).await;
    let signals = vec![proto::SignalRequest { container: container(2).into(), signal: proto::Signal::Kill.into() }];
    rig.order(proto::HeartbeatReply { signals, ..Default::default() }).await;
    assert_eq!(rig.end_of(container(1)).await.exit_status(), -105);
    assert_eq!(rig.end_of(container(2)).await.exit_status(), 137);
    for pid in family {
        ended(pid).await;
    }
}

#[tokio::test]
async fn a_stop_and_a_start_that_were_acknowledged_are_carried_through() {
    let keys = format!("{} {GPUS} {ALLOWED}=0:0,1:1", recovery());
    let rig = Rig::new(&format!("{keys} .sleep-delay-before-sigkill.ms=600000")).await;
    let start = async |number, launch| rig.start_as(&with_gpus(&rig, container(number), 1), launch).await.unwrap();
    start(1, rig.waiter("echo $HEDDLE_GPUS")).await;
    assert_eq!(rig.announced(container(1), 2).await[0], 0);
    start(2, rig.waiter("trap '' TERM")).await;
    let stubborn = rig.announced(container(2), 1).await[0];
    start(3, rig.script("echo $HEDDLE_GPUS")).await;
    rig.stop(container(2)).await;
    let site = rig.down().await;
    assert!(is_alive(stubborn));

    let rig = site.start(&keys).await;
    assert_eq!(rig.end_of(container(2)).await.exit_status(), -105);
    assert_eq!((rig.end_of(container(3)).await.exit_status(), rig.stdout(container(3))), (0, "1\n".to_owned()));
    ended(stubborn).await;
    rig.dismiss().await;
}

#[tokio::test]
async fn a_start_from_before_the_machine_restarted_is_not_carried_through() {
    let keys = format!("{} {GPUS} {ALLOWED}=0:0", recovery());
    let rig = Rig::new(&format!("{keys} .sleep-delay-before-sigkill.ms=600000")).await;
    let start = async |number, launch| rig.start_as(&with_gpus(&rig, container(number), 1), launch).await.unwrap();
    start(1, rig.waiter("trap '' TERM")).await;
    rig.announced(container(1), 1).await;
    start(2, command("true")).await;
    rig.stop(container(1)).await;
    let site = rig.down().await;

    // The last frame about it ends with the boot. The change, and a new checksum, are sealed by the head's own.
    let journal = site.path("state/heddle-nm-state/journal");
    let (mut bytes, key) = (fs::read(&journal).unwrap(), format!("container/{}", container(2)));
    let key_at = bytes.windows(key.len()).rposition(|window| window == key.as_bytes()).unwrap();
    let (head, value) = (key_at - 26, key_at + key.len() + 4);
    let end = value + u32::from_be_bytes(*bytes[head + 10..].first_chunk().unwrap()) as usize;
    bytes[end - 1] ^= 1;
    for (covered, at) in [(value..end, key_at - 4), (head..value - 4, value - 4)] {
        let checksum = crc32fast::hash(&bytes[covered]);
        bytes[at..at + 4].copy_from_slice(&checksum.to_be_bytes());
    }
    fs::write(journal, bytes).unwrap();

    let rig = site.start(&keys).await;
    assert_eq!(rig.end_of(container(2)).await.exit_status(), 154);
    rig.dismiss().await;
}

#[tokio::test]
async fn a_container_whose_keeper_is_killed_runs_on_and_its_code_is_lost() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    let pid = rig.start_waiter(1, "").await;
    let keeper = parent(parent(pid));
    kill(keeper);
    ended(keeper).await;
    let rig = rig.restart(&keys).await;
    assert_eq!(rig.order(Default::default()).await.containers[0].state(), ContainerState::Running);
    rig.site.end(pid, 0).await;
    assert_says(rig.end_of(container(1)).await.diagnostics(), &["Exit code: 154", "the code is lost"]);
}

#[tokio::test]
async fn sizes_retries_and_spent_tokens_are_remembered() {
    let keys = format!("{} {NO_PAUSE}", recovery());
    let rig = Rig::new(&keys).await;
    let (id, size) = (container(1), Resource::new(2048, 2));
    rig.run(container(2), command("true")).await;
    let containers_to_forget = vec![container(2).into()];
    rig.order(proto::HeartbeatReply { containers_to_forget, ..Default::default() }).await;
    rig.order(Default::default()).await;
    rig.start(id, retried(rig.waiter(""), 2)).await;
    rig.site.end(rig.announced(id, 1).await[0], 5).await;
    let second = rig.announced(id, 2).await[1];
    resize(&rig, id, size, 1).await;
    let site = rig.down().await;
    site.end(second, 6).await;

    let rig = site.start(&keys).await;
    let [held] = rig.site.rm().registrations[1].containers.clone().try_into().unwrap();
    assert_eq!((held.size, held.version), (Some(size.into()), Some(1)));
    assert_says(&rig.start_as(&rig.claims(container(2)), command("true")).await.unwrap_err().message, &["relaunch"]);
    rig.site.end(rig.announced(id, 3).await[2], 7).await;
    let end = rig.end_of(id).await;
    assert_eq!((end.exit_status(), end.diagnostics().matches("Retrying").count()), (7, 2));
}

#[tokio::test]
async fn an_ams_token_and_a_grant_from_before_a_roll_are_still_good() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    rig.run(container(1), command("true")).await;
    let first = rig.node_token(APP);
    for id in [21, 22] {
        rig.site.rm().node_key = SigningKey::new(id, b"later");
        rig.order(Default::default()).await;
    }
    let other = OTHER_APP.attempt(1).container(1);
    let tokens = [(first, container(2)), (rig.node_token(OTHER_APP), other)];
    let tokens = tokens.map(|(login, id)| (login, rig.sign(&rig.claims(id))));
    let site = rig.down().await;
    site.rm().container_key = SigningKey::new(11, b"rolled");
    site.rm().node_key = SigningKey::new(23, b"rolled");

    let rig = site.start(&keys).await;
    for (login, grant) in tokens {
        start(&mut rig.client(login), grant, command("true")).await.unwrap();
    }
    rig.dismiss().await;
}

#[tokio::test]
async fn copies_are_used_again_and_those_in_use_stay_while_strays_go() {
    let keys = format!("{} .localizer.cache.target-size-mb=0", recovery());
    let rig = Rig::new(&keys).await;
    let files = [("mine", Visibility::Private), ("ours", Visibility::Application)].map(|(name, visibility)| {
        fs::write(rig.site.path(name), name).unwrap();
        file(name, &rig.site.path(name), visibility)
    });
    rig.start(container(1), proto::LaunchContext { files: files[..1].into(), ..rig.waiter("") }).await;
    let holder = rig.announced(container(1), 1).await[0];
    rig.run(container(2), proto::LaunchContext { files: files[1..].into(), ..command("true") }).await;
    let (app_dir, other_dir) = (rig.app_dir(APP), rig.app_dir(OTHER_APP));
    let site = rig.down().await;
    let strays = [site.path("local/filecache/1.tmp"), app_dir.join(container(9).to_string()), other_dir];
    strays.iter().chain([&app_dir.join("output")]).for_each(|folder| fs::create_dir_all(folder).unwrap());
    ["mine", "ours"].iter().for_each(|source| fs::remove_file(site.path(source)).unwrap());

    let rig = site.start(&keys).await;
    assert!(strays.iter().all(|stray| !stray.exists()) && app_dir.join("output").exists());
    fs::write(rig.site.path("new"), "new").unwrap();
    let files = [&files[..], &[file("new", &rig.site.path("new"), Visibility::Private)]].concat();
    rig.run(container(3), proto::LaunchContext { files, ..rig.script("cat mine ours new") }).await;
    assert_eq!(rig.stdout(container(3)), "mineoursnew");
    let copy = fs::read_link(app_dir.join(container(1).to_string()).join("mine")).unwrap();
    assert!(copy.exists());
    rig.site.end(holder, 0).await;
    gone(&copy).await;
}

#[tokio::test]
async fn a_copy_that_is_not_the_one_recorded_is_fetched_again_for_a_retry() {
    let keys = format!("{} {NO_PAUSE}", recovery());
    let (rig, id) = (Rig::new(&keys).await, container(1));
    fs::write(rig.site.path("source"), "7\n").unwrap();
    let files = vec![file("data", &rig.site.path("source"), Visibility::Private)];
    rig.start(id, retried(proto::LaunchContext { files, ..rig.waiter("cat data") }, 1)).await;
    let pid = rig.announced(id, 2).await[1];
    let copy = fs::read_link(rig.app_dir(APP).join(id.to_string()).join("data")).unwrap();
    let site = rig.down().await;
    fs::rename(copy.parent().unwrap(), copy.parent().unwrap().with_extension("old")).unwrap();
    fs::create_dir(copy.parent().unwrap()).and_then(|()| fs::write(&copy, "8\n")).unwrap();
    site.end(pid, 1).await;

    let rig = site.start(&keys).await;
    assert_eq!(rig.announced(id, 3).await[2], 7);
    rig.dismiss().await;
}

#[tokio::test]
async fn logs_are_kept_while_their_app_lives_and_from_its_end() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    let ids = [APP, OTHER_APP].map(|app| app.attempt(1).container(1));
    for id in ids {
        rig.run(id, command("true")).await;
    }
    rig.order(proto::HeartbeatReply { finished_apps: vec![ids[1].app().into()], ..Default::default() }).await;
    gone(&rig.app_dir(ids[1].app())).await;
    let site = rig.down().await;
    let logs = |id: ContainerId| site.path(&format!("logs/{}", id.app()));
    let ([live, ended], unknown) = (ids.map(logs), site.path("logs/application_1_0009"));
    fs::create_dir(&unknown).unwrap();
    let age = ["logs", "-exec", "touch", "-d", "1 day ago", "{}", "+"];
    assert!(std::process::Command::new("find").args(age).current_dir(site.root.path()).status().unwrap().success());

    let rig = site.start(&keys).await;
    gone(&unknown).await;
    let late = rig.claims(ids[1].app().attempt(1).container(2));
    assert_says(&rig.start_as(&late, command("true")).await.unwrap_err().message, &["application has ended"]);
    let site = rig.down().await;
    assert!(live.exists() && ended.exists());
    let rig = site.start(&format!("{keys} .log.retain-seconds=0")).await;
    gone(&ended).await;
    let _site = rig.down().await;
    assert!(live.exists());
}

#[tokio::test]
async fn a_node_that_is_not_supervised_or_is_dismissed_ends_its_containers_and_starts_clean() {
    let keys = recovery();
    let rig = Rig::new(&keys.replace("supervised=true", "supervised=false")).await;
    let pid = rig.start_waiter(1, "").await;
    let rig = rig.restart(&keys).await;
    assert!(!is_alive(pid) && rig.site.rm().unregistered && rig.registered_containers().is_empty());

    let pid = rig.start_waiter(2, "").await;
    let rig = rig.dismiss().await.start(&keys).await;
    assert!(!is_alive(pid) && rig.registered_containers().is_empty() && !rig.app_dir(APP).exists());
}

#[tokio::test]
async fn a_damaged_record_costs_its_own_container_and_no_other() {
    let keys = recovery();
    let rig = Rig::new(&keys).await;
    let (kept, lost) = (rig.start_waiter(1, "").await, rig.start_waiter(2, "").await);
    let site = rig.down().await;
    let journal = site.path("state/heddle-nm-state/journal");
    let mut bytes = fs::read(&journal).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(journal, bytes).unwrap();

    let rig = site.start(&keys).await;
    assert_eq!(rig.registered_containers().len(), 1);
    assert!(is_alive(kept) && !is_alive(lost));
    rig.dismiss().await;
}

#[tokio::test]
async fn state_that_is_not_this_nodes_to_use_stops_start_up_and_is_left_alone() {
    let rig = Rig::new(&recovery()).await;
    let site = Site::new().await;
    let files =
        [("hadoop/yarn-nm-state/CURRENT", "MANIFEST-1"), ("newer/heddle-nm-state/journal", "heddle-nm-state 2")];
    for (name, content) in files {
        fs::create_dir_all(site.path(name).parent().unwrap()).unwrap();
        fs::write(site.path(name), content).unwrap();
    }
    for (folder, words) in [
        ("DIR/hadoop", "holds the state of Hadoop's NodeManager"),
        ("DIR/newer", "format 2, from a newer Heddle"),
        ("DIR/yarn-site.xml/state", "cannot keep the node's state"),
        (rig.site.path("state").to_str().unwrap(), "in use by another NodeManager"),
    ] {
        let settings = site.settings(&format!("{} .recovery.dir={folder}", recovery()));
        assert_says(&NodeManager::start(settings).await.err().unwrap().to_string(), &["recovery.dir", words]);
    }
    files.iter().for_each(|(name, content)| assert_eq!(&fs::read_to_string(site.path(name)).unwrap(), content));
    assert_says(&site.load(".recovery.enabled=true").unwrap_err().to_string(), &["needs a fixed port"]);
}
