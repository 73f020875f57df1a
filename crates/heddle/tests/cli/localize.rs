//! An NM that fetches its containers' files from real servers, onto disks that may be full.

use std::fs;
use std::path::PathBuf;

use heddle_conf::FileSettings;
use heddle_files::{Existing, Files};
use heddle_model::{AppId, Resource, Time};
use heddle_testing::free_addresses;
use heddle_wire::proto::{FileKind, Visibility};
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{ToModel, proto, protocol};
use rustix::process::Signal;

use crate::cluster::Cluster;
use crate::daemons::await_port;
use crate::hdfs::{Hdfs, wait};
use crate::s3::S3;
use crate::sandbox::{HEDDLE, Process, Sandbox};

struct Site {
    _nm: Process,
    cluster: Cluster,
    files: Files,
}

/// As a client describes what is there now. Its link has the same name.
pub(crate) fn resource(files: &Files, url: &str, kind: FileKind, visibility: Visibility) -> proto::NamedFile {
    let at = files.locate(url).unwrap();
    let (host, port) = at.authority().split_once(':').unwrap_or((at.authority(), "-1"));
    let [scheme, host, path] = [at.scheme().name(), host, at.path()].map(|part| Some(part.to_owned()));
    let file = proto::LocalFile {
        source: Some(proto::Url { scheme, host, path, port: port.parse().ok(), user: None }),
        modified: wait(files.status(&at)).ok().map(|status| status.modified.0),
        kind: Some(kind.into()),
        visibility: Some(visibility.into()),
        ..Default::default()
    };
    proto::NamedFile { name: Some(at.name().to_owned()), file: Some(file) }
}

impl Site {
    /// The NM runs in a shell, after `preamble`. It has `keys` in its hdfs-site.xml.
    fn start(preamble: &str, keys: &[(&str, &str)], files: Files) -> Site {
        let site = [
            ("yarn.resourcemanager.am.max-attempts", "1"),
            ("heddle.files.retry-ms", "1000"),
            ("yarn.nodemanager.local-dirs", "${env.DISKS-state/nm-local-dir}"),
        ];
        let cluster = Cluster::start(Sandbox::new(), &site);
        heddle_conf::write_properties(&cluster.sandbox.path("conf/hdfs-site.xml"), keys.to_vec()).unwrap();
        let mut shell = cluster.sandbox.command("sh");
        shell.env_remove("AWS_ACCESS_KEY_ID").args(["-c", &format!("{preamble}\nexec \"$0\" nm --conf conf"), HEDDLE]);
        Site { _nm: Process::spawn(&mut shell), cluster, files }
    }

    fn write(&self, url: &str, content: impl Into<Vec<u8>>, mode: u32) {
        wait(self.files.write(&self.files.locate(url).unwrap(), content.into(), mode, Existing::Replace)).unwrap();
    }

    fn resource(&self, url: &str, kind: FileKind, visibility: Visibility) -> proto::NamedFile {
        resource(&self.files, url, kind, visibility)
    }

    fn private(&self, url: &str) -> Vec<proto::NamedFile> {
        vec![self.resource(url, FileKind::File, Visibility::Private)]
    }

    /// Submits an app whose AM prints the files at `paths`, and fails, so that its diagnostics have the output.
    fn submit(&self, user: &str, files: Vec<proto::NamedFile>, paths: &str) -> AppId {
        let command = vec![format!("(echo -n printed:; cat {paths}) ><LOG_DIR>/stderr; exit 1")];
        let address = self.cluster.settings.client.to_string();
        wait(async {
            let mut client = Client::new(address, protocol::CLIENT, Login::User(user.into()));
            let reply: proto::NewAppReply = client.call("getNewApplication", &proto::Empty {}).await.unwrap();
            let submission = Some(proto::Submission {
                app: reply.app,
                master_size: Some(Resource::new(512, 1).into()),
                master_launch: Some(proto::LaunchContext { command, files, ..Default::default() }),
                ..Default::default()
            });
            let _: proto::Empty = client.call("submitApplication", &proto::SubmitRequest { submission }).await.unwrap();
            reply.app.to_model().unwrap()
        })
    }

    #[track_caller]
    fn assert_ends_with(&self, app: AppId, phrase: &str) {
        let report = self.cluster.until("the app's end", |cluster| {
            Some(cluster.get(&format!("apps/{app}")).1["app"].take()).filter(|report| report["state"] == "FAILED")
        });
        assert!(report["diagnostics"].as_str().unwrap().contains(phrase), "{phrase:?} is not in {report:#}");
    }

    /// Ann's private copies that are not whole.
    fn half_copies(&self) -> Vec<PathBuf> {
        let cache = fs::read_dir(self.cluster.sandbox.path("state/nm-local-dir/usercache/ann/filecache"));
        let copies = cache.into_iter().flatten().map(|entry| entry.unwrap().path());
        copies.filter(|folder| folder.extension().is_some()).collect()
    }

    fn fetches_every_kind(&self, root: &str) {
        let sandbox = &self.cluster.sandbox;
        fs::create_dir(sandbox.path("lib")).unwrap();
        fs::write(sandbox.path("lib/inner"), "packed ").unwrap();
        for (program, args) in
            [("tar", &["-czf", "env.tgz", "lib"][..]), ("python3", &["-m", "zipfile", "-c", "job.jar", "lib"])]
        {
            Process::spawn(sandbox.command(program).args(args)).finish().exited(0);
        }
        for name in ["env.tgz", "job.jar"] {
            self.write(&format!("{root}/{name}"), fs::read(sandbox.path(name)).unwrap(), 0o644);
        }
        self.write(&format!("{root}/plain"), "plain ", 0o644);
        self.write(&format!("{root}/folder/deep/leaf"), "leaf", 0o644);
        let resources = [
            ("plain", FileKind::File, Visibility::Application),
            ("env.tgz", FileKind::Archive, Visibility::Private),
            ("job.jar", FileKind::Pattern, Visibility::Application),
            ("folder", FileKind::File, Visibility::Public),
        ];
        let files =
            resources.map(|(name, kind, visibility)| self.resource(&format!("{root}/{name}"), kind, visibility));
        let app = self.submit("ann", files.into(), "plain env.tgz/lib/inner job.jar/lib/inner folder/deep/leaf");
        self.assert_ends_with(app, "printed:plain packed packed leaf");

        let mut stale = self.private(&format!("{root}/plain"));
        *stale[0].file.as_mut().unwrap().modified.as_mut().unwrap() -= 1000;
        self.assert_ends_with(self.submit("ann", stale, "plain"), "changed on src filesystem");
        let absent = self.private(&format!("{root}/absent"));
        self.assert_ends_with(self.submit("ann", absent, "absent"), "/absent: it does not exist");
    }
}

/// Part of another test, since a pair of NameNodes takes long to start. It leaves the second one active.
pub(crate) fn an_nm_fetches_through_a_failover(hdfs: &mut Hdfs) {
    let site = Site::start("", &hdfs.keys(), hdfs.files().as_user("ann"));
    site.fetches_every_kind("/shipped");

    // A node that has not been told of this HDFS fetches from it in another process.
    let (_, first) = hdfs.keys().into_iter().find(|(key, _)| key.ends_with("rpc-address.pair.nn0")).unwrap();
    Site::start("", &[], hdfs.files().as_user("ann")).fetches_every_kind(&format!("hdfs://{first}/foreign"));

    site.write("/shipped/secret", "of Ann", 0o600);
    site.assert_ends_with(site.submit("ann", site.private("/shipped/secret"), "secret"), "printed:of Ann");
    site.assert_ends_with(site.submit("bob", site.private("/shipped/secret"), "secret"), "Permission denied: user=bob");
    let public = vec![site.resource("/shipped/secret", FileKind::File, Visibility::Public)];
    site.assert_ends_with(site.submit("ann", public, "secret"), "is not publicly accessible");

    site.write("/shipped/moving", "old", 0o644);
    hdfs.signal_data_node(Signal::STOP);
    let app = site.submit("ann", site.private("/shipped/moving"), "moving");
    site.cluster.until("the download", |_| site.half_copies().pop().filter(|folder| folder.join("moving").exists()));
    wait(site.files.set_modified(&site.files.locate("/shipped/moving").unwrap(), Time(1000))).unwrap();
    hdfs.signal_data_node(Signal::CONT);
    site.assert_ends_with(app, "changed on src filesystem during the download");

    let moving = site.private("/shipped/moving");
    hdfs.stop_name_node(0);
    site.assert_ends_with(site.submit("ann", moving.clone(), "moving"), "the active NameNode of pair");
    assert_eq!(site.half_copies(), [] as [PathBuf; 0]);
    hdfs.activate(1);
    site.assert_ends_with(site.submit("ann", moving, "moving"), "printed:old");
}

pub(crate) fn an_nm_fetches_from_s3(s3: &S3) {
    let site = Site::start("", &s3.keys(), s3.files(&[]));
    site.fetches_every_kind("s3a://jobs/shipped");
    let mut keyless = site.private("s3a://jobs/shipped/plain");
    keyless[0].file.as_mut().unwrap().source.as_mut().unwrap().host = Some("other".to_owned());
    site.assert_ends_with(site.submit("ann", keyless, "plain"), "there are no keys for S3: set fs.s3a.access.key");
}

#[test]
fn a_write_that_finds_no_room_is_named_and_the_nm_carries_on() {
    // The shell counts in blocks of 512 or 1024 bytes.
    let site = Site::start("ulimit -f 1000", &[], Files::new(FileSettings::default()));
    let [large, small] = ["large", "small"].map(|name| site.cluster.sandbox.path(name).display().to_string());
    site.write(&large, vec![0; 2 << 20], 0o644);
    site.write(&small, "small", 0o644);
    site.assert_ends_with(site.submit("ann", site.private(&large), "large"), "ann/filecache\" is full: File too large");
    assert_eq!(site.half_copies(), [] as [PathBuf; 0]);
    site.assert_ends_with(site.submit("ann", site.private(&small), "small"), "printed:small");
}

#[test]
#[ignore = "needs `unshare` to be allowed to mount"]
fn a_file_goes_to_the_disk_that_has_room_and_so_does_an_archive_that_fills_one() {
    let nm = r#"mount -t tmpfs -o size=4m small small && exec "$0" nm --conf conf"#;
    let preamble = format!(r#"mkdir small; DISKS=large,small exec unshare --map-root-user --mount sh -c '{nm}' "$0""#);
    let site = Site::start(&preamble, &[], Files::new(FileSettings::default()));
    let sandbox = &site.cluster.sandbox;
    // The disks take turns, so of two fetches one meets the small disk.
    let both = |names: [&str; 2], kind| {
        names.map(|name| site.resource(sandbox.path(name).to_str().unwrap(), kind, Visibility::Private)).into()
    };
    for name in ["a", "b"] {
        fs::write(sandbox.path(name), vec![0; 5 << 20]).unwrap();
        Process::spawn(sandbox.command("tar").args(["-czf", &format!("{name}.tgz"), name])).finish().exited(0);
    }
    let archives = site.submit("ann", both(["a.tgz", "b.tgz"], FileKind::Archive), "a.tgz/a b.tgz/b | wc -c");
    site.assert_ends_with(archives, "printed:10485760");
    site.assert_ends_with(site.submit("ann", both(["a", "b"], FileKind::File), "a b | wc -c"), "printed:10485760");
}

#[test]
#[ignore = "needs OpenSSL: run peers/test"]
fn an_https_server_must_have_a_certificate_that_the_nm_trusts() {
    let served = Sandbox::new();
    fs::write(served.path("page"), "over TLS").unwrap();
    let openssl = |args: String| Process::spawn(served.command("openssl").args(args.split(' ')));
    let [(_trusted, trusted), (_stranger, stranger)] = ["trusted", "stranger"].map(|name| {
        let ([address], names) =
            (free_addresses(), "-addext subjectAltName=IP:127.0.0.2 -addext basicConstraints=CA:false");
        let files = format!("-keyout {name}.key -out {name}.pem");
        openssl(format!("req -x509 -newkey ed25519 -nodes -subj /CN={name} {names} {files}")).finish().exited(0);
        let mut server = openssl(format!("s_server -WWW -accept {address} -key {name}.key -cert {name}.pem"));
        await_port(&mut server, &address);
        (server, format!("https://{address}/page"))
    });
    let preamble = format!("export SSL_CERT_FILE='{}'", served.path("trusted.pem").display());
    let site = Site::start(&preamble, &[], Files::new(FileSettings::default()));
    site.assert_ends_with(site.submit("ann", site.private(&trusted), "page"), "printed:over TLS");
    site.assert_ends_with(site.submit("ann", site.private(&stranger), "page"), "invalid peer certificate");
}
