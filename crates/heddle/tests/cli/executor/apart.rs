//! Two users on one node, and what each cannot get of the other, by itself or through the NM.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use heddle_testing::free_port;
use heddle_wire::proto::{FileKind, Visibility};
use heddle_wire::token::SigningKey;
use heddle_wire::{Credentials, proto};

use super::site::{Job, Site, assert_says, file, get, processes};
use crate::accounts::{ANN, BOB, NM, gid, uid};
use crate::aggregation::{ENABLE, ROOT};
use crate::sandbox::is_running;

const SECRET: &str = "a-secret-of-the-owner";

/// It has a token, a private file, an output, a log and a process that all hold the secret.
fn start_owner(site: &Site, user: &'static str) -> (Job, String) {
    let source = site.installed.path(&format!("shared/{user}"));
    site.installed
        .command(user, "sh")
        .args(["-c", &format!("umask 077; echo {SECRET} >$0")])
        .arg(&source)
        .status()
        .unwrap();
    let mut credentials = Credentials::default();
    credentials.set_token(
        "hdfs",
        proto::Token { kind: "HDFS_DELEGATION_TOKEN".into(), password: SECRET.into(), ..Default::default() },
    );
    let launch = proto::LaunchContext {
        credentials: Some(credentials.to_bytes()),
        files: vec![file("private", &source, FileKind::File, Visibility::Private)],
        environment: vec![proto::NamedText { name: Some("WORD".into()), value: Some(SECRET.into()) }],
        ..site.script("cp private ../output; cp private $LOG_DIRS/log; chmod 644 ../output $LOG_DIRS/log; echo $$; echo ready; await end")
    };
    let job = site.submit(user, launch);
    let pid = site.output(&job).trim().to_owned();
    (job, pid)
}

#[test]
#[ignore = "needs root: run peers/test"]
fn neither_user_reads_the_others_files_tokens_or_logs_or_signals_their_processes() {
    let site = Site::start(&[("yarn.nodemanager.recovery.enabled", "true"), ENABLE, (ROOT, "DIR/state/remote")]);
    let owners = [ANN, BOB].map(|user| start_owner(&site, user));
    for (owner, pid) in &owners {
        let (app_dir, log_dir, user) = (site.app_dir(owner), site.log_dir(owner), owner.user);
        let (work, helper) = (app_dir.join(owner.container.to_string()), site.installed.path("bin/heddle-exec"));
        let copy = fs::read_link(work.join("private")).unwrap();
        let files = [
            copy,
            app_dir.join("output"),
            work.join("container_tokens"),
            work.join("launch_container.sh"),
            log_dir.join("log"),
        ];
        let files = files.map(|path| path.display().to_string()).join(" ");
        let (helper, folder) = (helper.display(), app_dir.display());
        let script = format!(
            "for file in {files} /proc/{pid}/environ; do grep -q {SECRET} $file && echo read; done
            ls {folder} >/dev/null && echo listed; touch {folder}/new && echo wrote; kill -0 {pid} && echo signalled
            {helper} signal {user} 9 {pid} && echo helped; {helper} run {user} /bin/true && echo helped
            grep -rl {SECRET} $SHARED/../state | grep -v -e /$USER/ -e /application_; echo ready"
        );
        for prober in [ANN, BOB] {
            let all = format!("{}listed\nwrote\nsignalled\n", "read\n".repeat(6));
            let probe = site.submit(prober, site.script(&format!("{script}; await probed")));
            assert_eq!(site.output(&probe), if prober == user { &all } else { "" }, "{prober} of {user}");
        }
        assert!(is_running(&processes(pid)[0]));
        for folder in [app_dir.ancestors().nth(2).unwrap(), &work, log_dir.parent().unwrap(), &log_dir] {
            let facts = fs::metadata(folder).unwrap();
            assert_eq!((facts.uid(), facts.gid(), facts.mode() & 0o7777), (uid(user), gid(NM), 0o2750), "{folder:?}");
        }
    }

    // The NM's own files have the tokens too, so the search above had something to find.
    let found = site.installed.command(NM, "grep").args(["-rl", SECRET, "state"]).output().unwrap();
    let found = String::from_utf8(found.stdout).unwrap();
    ["/journal", "logs/.uploads/"].into_iter().for_each(|name| assert_says(&found, name));
    site.allow("end");
    for (owner, _) in &owners {
        site.cluster.await_uploads(&owner.app.to_string(), "SUCCEEDED");
    }
    let search = |user| {
        site.installed.command(user, "grep").args(["-rl", SECRET, "state/remote", "state/logs"]).output().unwrap()
    };
    assert_says(&String::from_utf8_lossy(&search(NM).stdout), &format!("remote/{ANN}/"));
    assert_eq!([ANN, BOB].map(|user| search(user).stdout), [b""; 2]);
    assert!(!site.nm.as_ref().unwrap().stderr().contains(SECRET));
}

#[test]
#[ignore = "needs root: run peers/test"]
fn no_link_makes_the_node_show_copy_overwrite_or_remove_what_is_another_users() {
    let site = Site::start(&[("yarn.nodemanager.log.retain-seconds", "0")]);
    let (anns, _) = start_owner(&site, ANN);
    let (log, output) = (site.log_dir(&anns).join("log"), site.app_dir(&anns).join("output"));
    assert_eq!(site.log(&anns, "log"), (200, format!("{SECRET}\n")));

    // The second launch writes its files anew, and the failure after it quotes the logs.
    let (folder, to) = (site.app_dir(&anns).display().to_string(), log.display());
    let script = format!(
        "[ -e again ] && exit 3; touch again; ln -sf {to} container_tokens; ln -s {folder} ../folder; cd $LOG_DIRS
        ln -s {to} soft.err; ln -s {folder} folder; echo ready; await go; exit 3"
    );
    let relaunch = Some(proto::Relaunch { on: Some(1), limit: Some(1), ..Default::default() });
    let bobs = site.submit(BOB, proto::LaunchContext { relaunch, ..site.script(&script) });
    site.output(&bobs);
    // Where fs.protected_hardlinks is 0, a user can do this to any file that they can reach.
    fs::hard_link(&log, site.log_dir(&bobs).join("hard.err")).unwrap();
    assert_eq!(["stdout", "soft.err", "hard.err"].map(|name| site.log(&bobs, name).0), [200, 404, 404]);
    site.allow("go");
    let diagnostics = site.end_of(&bobs);
    assert!(
        diagnostics.contains("Retrying") && diagnostics.contains("of stdout") && !diagnostics.contains(SECRET),
        "{diagnostics}"
    );
    [site.app_dir(&bobs), site.log_dir(&bobs).parent().unwrap().into()]
        .iter()
        .for_each(|folder| site.await_gone(folder));
    assert_eq!(
        [&log, &output].map(|path| fs::read_to_string(path).unwrap()),
        [format!("{SECRET}\n"), format!("{SECRET}\n")]
    );

    let (link, holder) = (site.installed.path("shared/link"), site.installed.path("shared/holder"));
    fs::create_dir(&holder)
        .and_then(|()| symlink(&output, &link))
        .and_then(|()| symlink(&output, holder.join("link")))
        .unwrap();
    site.installed.set_mode("shared/holder", 0o755);
    for (source, visibility, why) in [
        (&output, Visibility::Application, "Permission denied"),
        (&link, Visibility::Private, "Permission denied"),
        (&link, Visibility::Public, "not publicly accessible"),
        (&holder, Visibility::Public, "not publicly accessible"),
    ] {
        let files = vec![file("loot", source, FileKind::File, visibility)];
        assert_says(&site.end_of(&site.submit(BOB, proto::LaunchContext { files, ..site.script("true") })), why);
    }
}

#[test]
#[ignore = "needs root: run peers/test"]
fn a_process_that_claims_another_users_container_is_not_counted_with_it() {
    let site = Site::start(&[]);
    let (anns, _) = start_owner(&site, ANN);
    let mark = site.app_dir(&anns).join(anns.container.to_string());
    let bobs = site.submit(
        BOB,
        site.script(&format!("HEDDLE_CONTAINER_DIR={} sleep 600 & echo $!; echo ready; wait", mark.display())),
    );
    let pretender = processes(&site.output(&bobs)).remove(0);
    site.kill(&anns);
    site.await_gone(&site.app_dir(&anns));
    assert!(is_running(&pretender));
}

#[test]
#[ignore = "needs root: run peers/test"]
fn the_shuffle_serves_a_users_own_output_and_no_link_to_anothers() {
    let port = free_port().to_string();
    let address = format!("127.0.0.2:{port}");
    let site =
        Site::start(&[("yarn.nodemanager.aux-services", "mapreduce_shuffle"), ("mapreduce.shuffle.port", &port)]);
    let (anns, _) = start_owner(&site, ANN);
    let loot = site.app_dir(&anns).join("output");

    let record = [0, SECRET.len() as u64, SECRET.len() as u64].map(u64::to_be_bytes).concat();
    fs::write(
        site.installed.path("shared/index"),
        [&record[..], &u64::from(crc32fast::hash(&record)).to_be_bytes()].concat(),
    )
    .unwrap();
    site.installed.set_mode("shared/index", 0o644);
    let script = format!(
        "cd ..; for map in own soft hard; do mkdir -p output/$map; cat $SHARED/index >output/$map/file.out.index; done
        echo {} >output/own/file.out; ln -s {} output/soft/file.out; echo ready; await end",
        SECRET.to_uppercase(),
        loot.display()
    );
    let job_token =
        proto::NamedBytes { name: Some("mapreduce_shuffle".into()), value: Some(b"\0\x03key\0\0"[..].into()) };
    let bobs = site.submit(BOB, proto::LaunchContext { service_data: vec![job_token], ..site.script(&script) });
    site.output(&bobs);
    fs::hard_link(&loot, site.app_dir(&bobs).join("output/hard/file.out")).unwrap();

    let fetch = |map: &str| {
        let path = format!("/mapOutput?job={}&reduce=0&map={map}", bobs.app.to_string().replace("application", "job"));
        let hash = STANDARD.encode(SigningKey::new(0, b"key").password(format!("{port}{path}").as_bytes()));
        let headers = format!("UrlHash: {hash}\r\nname: mapreduce\r\nversion: 1.0.0\r\nConnection: close\r\n");
        get(&address.to_string(), &format!("GET {path} HTTP/1.1\r\n{headers}\r\n"))
    };
    assert_says(&fetch("own").1, &SECRET.to_uppercase());
    assert_says(&fetch("soft").1, "lies behind a link");
    assert_says(&fetch("hard").1, "does not belong to the job's user");
}

#[test]
#[ignore = "needs root: run peers/test"]
fn logs_are_not_uploaded_into_a_folder_that_another_user_has_made() {
    let site = Site::start(&[ENABLE, (ROOT, "DIR/shared")]);
    site.installed.command(BOB, "mkdir").args(["-m", "777", &format!("shared/{ANN}")]).status().unwrap();
    let job = site.submit(ANN, site.script("echo private"));
    assert_says(
        &site.cluster.await_uploads(&job.app.to_string(), "RUNNING_WITH_FAILURE"),
        "not a folder of the NM's user",
    );
    fs::remove_dir(site.installed.path(&format!("shared/{ANN}"))).unwrap();
    site.cluster.await_uploads(&job.app.to_string(), "SUCCEEDED");
}
