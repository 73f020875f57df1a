//! How the RM reaches ZooKeeper, and who may use what it keeps there.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use heddle_auth::Principal;

use crate::address::parse_address;
use crate::problem::{Source, quoted};
use crate::reader::Reader;
use crate::security::principal;
use crate::text::Text;
use crate::unsupported::Trigger::True;
use crate::unsupported::{self, Feature};

const OWN_ADDRESS: &str = "yarn.resourcemanager.zk-address";
const SHARED_ADDRESS: &str = "hadoop.zk.address";
const AUTH: &str = "hadoop.zk.auth";
const ACL: &str = "hadoop.zk.acl";
const KEYTAB: &str = "hadoop.zk.kerberos.keytab";
const DEFAULT_PORT: u16 = 2181;

const REFUSED: &[Feature] = &[
    Feature("hadoop.zk.ssl.enabled", True, "TLS to ZooKeeper"),
    Feature("yarn.resourcemanager.zk-client-ssl.enabled", True, "TLS to ZooKeeper"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZkSettings {
    /// `host:port`s with commas between them, and then any path that all others are under.
    pub address: String,
    pub source: Source,
    /// The servers may grant another.
    pub session_timeout: Duration,
    /// For each znode that the RM makes.
    pub acl: Vec<ZkGrant>,
    pub logins: Vec<ZkLogin>,
    pub kerberos: Option<ZkKerberos>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZkKerberos {
    /// Its host may be `_HOST`.
    pub principal: String,
    pub keytab: PathBuf,
    /// The first part of the servers' principal.
    pub service: String,
    /// The second, unless that is each server's own name.
    pub server_host: Option<String>,
}

/// One entry of a znode's ACL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ZkGrant {
    pub scheme: String,
    pub id: String,
    /// Some of the letters `rwcda`.
    pub rights: String,
}

#[derive(Clone, PartialEq, Eq)]
pub struct ZkLogin {
    pub scheme: String,
    pub secret: String,
}

impl fmt::Debug for ZkLogin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ZkLogin").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

impl ZkSettings {
    pub(crate) fn read(reader: &mut Reader) -> ZkSettings {
        unsupported::refuse(reader, REFUSED);
        let is_given = |key: &&str| reader.text(key).is_some_and(|text| !text.is_empty());
        let key = [OWN_ADDRESS, SHARED_ADDRESS].into_iter().find(is_given);
        let address = match key {
            Some(key) => reader.parsed(key, "a list of host:port, with an optional /path at its end", parse_servers),
            None => {
                reader.error(OWN_ADDRESS, "is not set; list ZooKeeper's servers in it, as host:port,host:port");
                None
            }
        };
        let anyone = || vec![ZkGrant { scheme: "world".into(), id: "anyone".into(), rights: "rwcda".into() }];
        let timeout = reader.integer("hadoop.zk.timeout-ms", 1..=u64::from(i32::MAX.cast_unsigned()));
        let acl = acl(reader, ACL).unwrap_or_else(anyone);
        ZkSettings {
            kerberos: ZkKerberos::read(reader, &acl),
            address: address.unwrap_or_default(),
            source: reader.source(key.unwrap_or(OWN_ADDRESS)),
            session_timeout: Duration::from_millis(timeout.unwrap_or(10_000)),
            acl,
            logins: logins(reader),
        }
    }
}

impl ZkKerberos {
    /// Hadoop's RM may have its login in a JAAS file instead. An ACL that names a principal then shows the need for one.
    fn read(reader: &mut Reader, acl: &[ZkGrant]) -> Option<ZkKerberos> {
        let (key, own, keytab) = match reader.path(KEYTAB) {
            Some(keytab) => (KEYTAB, "hadoop.zk.kerberos.principal", keytab),
            None if acl.iter().any(|grant| grant.scheme == "sasl") => {
                let keytab = reader.path("yarn.resourcemanager.keytab").unwrap_or_else(|| "/etc/krb5.keytab".into());
                (ACL, "yarn.resourcemanager.principal", keytab)
            }
            None => return None,
        };
        if !cfg!(feature = "zookeeper-kerberos") {
            let remedy = "build Heddle with --features zookeeper-kerberos, or use a digest: ACL with hadoop.zk.auth";
            reader.error(key, format!("asks for a Kerberos login to ZooKeeper, which this build lacks; {remedy}"));
        }
        let server = principal(reader, "hadoop.zk.server.principal", false);
        let server = server.as_deref().and_then(Principal::parse);
        Some(ZkKerberos {
            principal: principal(reader, own, true)?,
            keytab,
            service: server.map_or("zookeeper", |server| server.name).to_owned(),
            server_host: server.filter(|server| !server.is_pattern()).and_then(|server| server.host).map(str::to_owned),
        })
    }
}

/// The path of a znode, without a `/` at its end. So the top one is empty.
pub(crate) fn znode_path(reader: &mut Reader, key: &str, default: &str) -> String {
    reader.parsed(key, "a path that starts with /", parse_path).unwrap_or_else(|| default.to_owned())
}

pub(crate) fn is_znode_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(|c: char| c == '/' || c.is_control())
}

/// `None` if the key lists nothing.
pub(crate) fn acl(reader: &mut Reader, key: &str) -> Option<Vec<ZkGrant>> {
    let parse = |entry: &String| {
        let (scheme, rest) = entry.split_once(':')?;
        let (id, rights) = rest.rsplit_once(':')?;
        let grant = ZkGrant { scheme: scheme.to_owned(), id: id.to_owned(), rights: rights.to_owned() };
        rights.chars().all(|right| "rwcda".contains(right)).then_some(grant)
    };
    let grants: Option<Vec<ZkGrant>> = entries(reader, key).iter().map(parse).collect();
    if grants.is_none() {
        reader.error(key, "has an entry that is not scheme:id:rights, as world:anyone:rwcda is");
    }
    grants.filter(|grants| !grants.is_empty())
}

fn logins(reader: &mut Reader) -> Vec<ZkLogin> {
    let parse = |entry: &String| {
        let (scheme, secret) = entry.split_once(':')?;
        Some(ZkLogin { scheme: scheme.to_owned(), secret: secret.to_owned() })
    };
    entries(reader, AUTH).iter().map(parse).collect::<Option<_>>().unwrap_or_else(|| {
        reader.error(AUTH, "has an entry that is not scheme:secret, as digest:user:password is");
        Vec::new()
    })
}

/// A value of `@` and a path stands for that file's text. No message may quote an entry, which can be a password.
fn entries(reader: &mut Reader, key: &str) -> Vec<String> {
    let mut text = reader.text(key).unwrap_or_default();
    if let Some(file) = text.strip_prefix('@').map(str::trim) {
        text = Text::read(file.as_ref()).map(|read| read.content).unwrap_or_else(|problem| {
            reader.error(key, format!("{} {}", quoted(file), problem.message));
            String::new()
        });
    }
    let entries = text.split(',').map(str::trim);
    entries.filter(|entry| !entry.is_empty()).map(str::to_owned).collect()
}

fn parse_path(text: &str) -> Option<String> {
    let path = text.trim_end_matches('/');
    (text.starts_with('/') && path.split('/').skip(1).all(is_znode_name)).then(|| path.to_owned())
}

fn parse_servers(text: &str) -> Option<String> {
    let (servers, top) = text.find('/').map_or((text, "/"), |at| text.split_at(at));
    let servers = servers.split(',').map(str::trim).filter(|server| !server.is_empty());
    let canonical = |server: &str| match parse_address(server, DEFAULT_PORT)? {
        (_, 0) => None,
        (host, port) if host.contains(':') => Some(format!("[{host}]:{port}")),
        (host, port) => Some(format!("{host}:{port}")),
    };
    let servers = servers.map(canonical).collect::<Option<Vec<_>>>().filter(|servers| !servers.is_empty())?;
    Some(servers.join(",") + &parse_path(top)?)
}
