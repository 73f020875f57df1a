//! A real MIT KDC for one test, on loopback.

use std::ffi::OsString;
use std::net::TcpStream;
use std::ops::Deref;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;

pub const REALM: &str = "HEDDLE.TEST";
const INHERITED: &str = "HEDDLE_TEST_REALM";

pub struct Kdc {
    server: Option<Child>,
    realm: Realm,
    _folder: TempDir,
}

/// The folder of a KDC's files.
#[derive(Clone)]
pub struct Realm(PathBuf);

impl Kdc {
    /// Each name, such as `ann` or `rm/localhost`, gets a keytab and a ticket cache.
    pub fn start(names: &[&str]) -> Kdc {
        let own = TempDir::new().unwrap();
        let mut kdc = Kdc { server: None, realm: Realm(own.path().to_owned()), _folder: own };
        let [address] = crate::free_addresses();
        let folder = kdc.realm.0.display();
        let clients = format!(
            "[libdefaults]\ndefault_realm = {REALM}\nudp_preference_limit = 1\nrdns = false\ndns_lookup_kdc = false\n\
             dns_lookup_realm = false\ndns_uri_lookup = false\ndns_canonicalize_hostname = false\n\
             qualify_shortname = \"\"\n[realms]\n{REALM} = {{\nkdc = {address}\n}}\n[domain_realm]\nlocalhost = {REALM}\n"
        );
        let server = format!(
            "[realms]\n{REALM} = {{\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
             database_name = {folder}/principals\nkey_stash_file = {folder}/stash\n}}\n\
             [logging]\ndefault = FILE:{folder}/kdc.log\n"
        );
        fs::write(kdc.path("krb5.conf"), clients).unwrap();
        fs::write(kdc.path("kdc.conf"), server).unwrap();
        // Daemons and jobs may run as other users. The keys and tickets are closed to them.
        fs::create_dir(kdc.path("replays")).unwrap();
        for (name, mode) in [("", 0o755), ("krb5.conf", 0o644), ("replays", 0o1777)] {
            fs::set_permissions(kdc.path(name), fs::Permissions::from_mode(mode)).unwrap();
        }
        run(kdc.tool("kdb5_util", "nobody").args(["create", "-s", "-r", REALM, "-P", "for one test"]));
        for name in names {
            kdc.admin(&["addprinc", "-randkey", name]);
            kdc.admin(&["ktadd", "-k", &kdc.keytab(name), name]);
        }
        kdc.server = Some(kdc.tool("krb5kdc", "nobody").arg("-n").stderr(Stdio::null()).spawn().unwrap());
        let begun = Instant::now();
        while TcpStream::connect(&address).is_err() {
            assert!(begun.elapsed() < Duration::from_secs(60), "the KDC did not start");
            thread::sleep(Duration::from_millis(10));
        }
        for name in names {
            run(kdc.tool("kinit", name).args(["-k", "-t", &kdc.keytab(name), name]));
        }
        kdc
    }

    /// The library finds its realm through the environment, so a test that calls it runs again with that set.
    pub fn run_this_test_again(&self, name: &str) {
        let mut again = Command::new(env::current_exe().unwrap());
        again.args(["--ignored", "--exact", thread::current().name().unwrap()]);
        let output = again.envs(self.env(name)).env(INHERITED, &self.realm.0).output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(said.contains("ok. 1 passed"), "{said}");
    }

    /// `None` unless this is that second run.
    pub fn inherited() -> Option<Realm> {
        env::var_os(INHERITED).map(|folder| Realm(folder.into()))
    }
}

impl Realm {
    /// Runs one command of `kadmin`.
    pub fn admin(&self, words: &[&str]) {
        run(self.tool("kadmin.local", "nobody").args(["-p", "setup"]).args(words));
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn keytab(&self, name: &str) -> String {
        self.path(&format!("{}.keytab", name.replace('/', "-"))).display().to_string()
    }

    pub fn ticket(&self, name: &str) -> PathBuf {
        self.path(&format!("{}.ticket", name.replace('/', "-")))
    }

    /// The variables for a process, a JVM too, that has `name`'s ticket. A name that the KDC was not given has none.
    pub fn env(&self, name: &str) -> [(&'static str, OsString); 4] {
        [
            ("KRB5_CONFIG", self.path("krb5.conf").into()),
            ("KRB5RCACHEDIR", self.path("replays").into()),
            ("KRB5CCNAME", format!("FILE:{}", self.ticket(name).display()).into()),
            ("JAVA_TOOL_OPTIONS", format!("-Djava.security.krb5.conf={}", self.path("krb5.conf").display()).into()),
        ]
    }

    fn tool(&self, program: &str, name: &str) -> Command {
        let home = PathBuf::from(env::var_os("HEDDLE_KDC").expect("HEDDLE_KDC"));
        let mut command = Command::new(home.join(if program == "kinit" { "bin" } else { "sbin" }).join(program));
        command.envs(self.env(name)).env("KRB5_KDC_PROFILE", self.path("kdc.conf")).stdin(Stdio::null());
        command
    }
}

impl Deref for Kdc {
    type Target = Realm;

    fn deref(&self) -> &Realm {
        &self.realm
    }
}

impl Drop for Kdc {
    fn drop(&mut self) {
        if let Some(server) = &mut self.server {
            let _ = server.kill();
            let _ = server.wait();
        }
    }
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}
