//! Jobs that run as their own Unix user against a Kerberized HDFS, whose tokens last only seconds.

use std::env;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::Command;

use heddle_files::Existing;
use heddle_model::Resource;
use heddle_wire::rpc::Client;
use heddle_wire::{Credentials, ToModel};

use super::*;
use crate::accounts::{ANN, Installation, NM, uid};
use crate::hdfs::Hdfs;
use crate::localize::resource;

/// A user's home folder may be closed to the job's user, so this is the system's.
const PYTHON: &str = "/usr/bin/python3";

struct Cluster {
    _node: Process,
    rm: Process,
    site: Site,
    hdfs: Hdfs,
    installation: Installation,
}

impl Cluster {
    fn start(realm: &Realm, protection: &str, renewal_s: u32, lifetime_s: u32) -> Cluster {
        let (installation, principal) = (Installation::new(), format!("hdfs/localhost@{REALM}"));
        let (keytab, web_keytab) = (realm.keytab("hdfs/localhost"), realm.keytab("HTTP/localhost"));
        let [renewal, lifetime] = [renewal_s, lifetime_s].map(|seconds| format!("{seconds}000"));
        let hdfs = Hdfs::start_with(&[
            ("hadoop.security.authentication", "kerberos"),
            ("hadoop.rpc.protection", protection),
            ("hadoop.proxyuser.hdfs.hosts", "*"),
            ("hadoop.proxyuser.hdfs.users", "*"),
            ("hadoop.proxyuser.rm.hosts", "*"),
            ("hadoop.proxyuser.rm.users", ANN),
            ("dfs.namenode.kerberos.principal", &principal),
            ("dfs.namenode.keytab.file", &keytab),
            ("dfs.datanode.kerberos.principal", &principal),
            ("dfs.datanode.keytab.file", &keytab),
            ("dfs.web.authentication.kerberos.principal", &format!("HTTP/localhost@{REALM}")),
            ("dfs.web.authentication.kerberos.keytab", &web_keytab),
            ("dfs.block.access.token.enable", "true"),
            ("dfs.data.transfer.protection", protection),
            ("ignore.secure.ports.for.testing", "true"),
            ("dfs.namenode.delegation.token.renew-interval", &renewal),
            ("dfs.namenode.delegation.token.max-lifetime", &lifetime),
        ]);
        let of_executor = installation.keys();
        let own = [
            ("yarn.log-aggregation-enable", "true"),
            ("yarn.resourcemanager.proxy-user-privileges.enabled", "true"),
            ("yarn.resourcemanager.system-credentials.valid-time-remaining", "64000"),
            ("yarn.nodemanager.env-whitelist", "JAVA_HOME,PATH,JAVA_TOOL_OPTIONS,SPARK_LOCAL_IP"),
        ];
        let keys = hdfs.keys().into_iter().chain(of_executor.iter().map(|(key, value)| (*key, value.as_str())));
        let site = Site::new(realm, &Vec::from_iter(keys.chain(own)));
        for keytab in [realm.keytab("nm/localhost"), web_keytab] {
            chown(keytab, Some(uid(NM)), None).unwrap();
        }
        let node = Process::spawn(installation.node(&site.sandbox.path("conf")).env("SPARK_LOCAL_IP", "127.0.0.1"));
        Cluster { _node: node, rm: site.start_rm(), site, hdfs, installation }
    }

    /// The app's logs, from HDFS, once the RM has cancelled its token.
    fn aggregated_logs(&mut self, app: &proto::AppRequest) -> String {
        let id = app.app.to_model().unwrap().to_string();
        self.rm.until("the cancelling", |rm| rm.stderr().contains(&format!("Cancelled a token of {id}")).then_some(()));
        assert_eq!(self.site.report(ANN, app).log_aggregation(), proto::LogAggregation::Succeeded);
        self.site.heddle(ANN, &[], &["logs", &id]).exited(0).to_owned()
    }
}

#[test]
#[ignore = "needs Hadoop, Spark, a KDC and root: run peers/test"]
fn spark_runs_from_a_kinit_as_its_own_user_past_its_tokens_first_expiry() {
    let Some(realm) = in_realm(&[ANN]) else { return };
    let mut cluster = Cluster::start(&realm, "integrity", 20, 3600);
    let (files, installation) = (cluster.hdfs.files(), &cluster.installation);
    wait(files.write(&files.locate("/words").unwrap(), "warp\nweft\nwarp\n", 0o644, Existing::Keep)).unwrap();
    let (spark, job) = (installation.path("spark"), installation.path("late.py"));
    let mut copy = Command::new("sh");
    copy.args(["-ec", r#"cp -rT "$0" "$1"; chmod -R a+rX "$1""#, &env::var("HEDDLE_SPARK_HOME").unwrap()]);
    Process::spawn(copy.arg(&spark)).finish().exited(0);
    fs::copy(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/jobs/late.py"), &job).unwrap();
    installation.set_mode("late.py", 0o644);
    chown(realm.ticket(ANN), Some(uid(ANN)), None).unwrap();

    let mut submit = installation.command(ANN, spark.join("bin/spark-submit"));
    submit.envs(realm.env(ANN)).env("HADOOP_CONF_DIR", installation.path("conf")).env("SPARK_HOME", &spark);
    submit.env("SPARK_LOCAL_IP", "127.0.0.1").env("PYSPARK_PYTHON", PYTHON);
    submit.args(["--master", "yarn", "--deploy-mode", "cluster", "--num-executors", "1"]);
    let jars = format!("spark.yarn.jars=local:{}/jars/*", spark.display());
    for setting in [&jars, "spark.yarn.stagingDir=/", "spark.ui.enabled=false", "spark.yarn.maxAppAttempts=1"] {
        submit.args(["--conf", setting]);
    }
    Process::spawn(submit.args(["--conf", &format!("spark.pyspark.python={PYTHON}")]).arg(job).arg("22"))
        .finish()
        .exited(0);

    let apps: proto::AppsReply = cluster.site.ask(ANN, "getApplications", ());
    let logs = cluster.aggregated_logs(&proto::AppRequest { app: apps.reports[0].id });
    assert!(logs.contains(&format!("[('warp', 2), ('weft', 1)] read by {{{}}}", uid(ANN))), "{logs}");
    assert!(cluster.rm.stderr().contains("Renewed a token"));
}

#[test]
#[ignore = "needs Hadoop, a KDC and root: run peers/test"]
fn an_app_that_outlives_its_token_restarts_its_am_and_uploads_its_logs_with_another() {
    let Some(realm) = in_realm(&[ANN]) else { return };
    // The HDFS client does not use a token in its last minute, so this one is good for 12 s.
    let mut cluster = Cluster::start(&realm, "privacy", 6, 72);
    let (site, files) = (&cluster.site, cluster.hdfs.files());
    let (script, service) = (files.locate("/am.sh").unwrap(), cluster.hdfs.url().trim_start_matches("hdfs://"));
    let text =
        "case $CONTAINER_ID in *_01_000001) sleep 14; exit 1;; esac; od -An -tx1 -v container_tokens | tr -d ' \\n'";
    wait(files.write(&script, text, 0o644, Existing::Keep)).unwrap();
    let submit = |token: &proto::Token| {
        let mut credentials = Credentials::default();
        credentials.replace_token(token.clone());
        let launch = proto::LaunchContext {
            files: vec![resource(&files, "/am.sh", proto::FileKind::File, proto::Visibility::Application)],
            credentials: Some(credentials.to_bytes()),
            command: vec!["sh am.sh ><LOG_DIR>/stdout".into()],
            ..Default::default()
        };
        let master_size = Some(Resource::new(1024, 1).into());
        site.submit(ANN, proto::Submission { master_launch: Some(launch), master_size, ..Default::default() })
    };
    let mut name_node = Client::new(service, protocol::NAME_NODE, site.login(ANN, "hdfs"));
    let reply: proto::NewTokenReply =
        wait(name_node.call("getDelegationToken", &proto::NewTokenRequest { renewer: "rm".into() })).unwrap();
    let token = proto::Token { service: service.to_owned(), ..reply.token.unwrap() };

    let forged = site.report(ANN, &submit(&proto::Token { password: "guess".into(), ..token.clone() }));
    assert!(forged.state() == proto::AppState::Failed && forged.diagnostics().contains("Failed to renew token"));
    let app = submit(&token);
    let logs = cluster.aggregated_logs(&app);
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert!(logs.contains(&hex(token.kind.as_bytes())) && !logs.contains(&hex(&token.password)), "{logs}");
}
