//! HTTPS: the policy, and the stores that `ssl-server.xml` and `ssl-client.xml` name. No store is opened here.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use crate::problem::Source;
use crate::reader::Reader;

const POLICY: &str = "yarn.http.policy";
const SERVER_FILE: &str = "ssl-server.xml";
const KEYSTORE: &str = "ssl.server.keystore";
const PROTOCOLS: &str = "hadoop.ssl.enabled.protocols";

/// It prints as in a URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WebScheme {
    #[default]
    Http,
    Https,
}

/// How to reach the cluster's web ports.
#[derive(Clone, Debug, Default)]
pub struct HttpSettings {
    pub scheme: WebScheme,
    /// `None` for the system's certificates.
    pub trust: Option<Keystore>,
}

#[derive(Clone, Debug)]
pub struct ServerTls {
    pub keystore: Keystore,
    pub key_password: Option<Password>,
    /// For a PEM file that has only the certificates.
    pub key_file: Option<Keystore>,
    pub allows_tls_1_2: bool,
    /// By their standard names. Empty for all.
    pub included_ciphers: Vec<String>,
    pub excluded_ciphers: Vec<String>,
    /// How often to look for a new certificate. `None` is never.
    pub reload_interval: Option<Duration>,
}

/// A file in JKS, PKCS#12 or PEM.
#[derive(Clone, Debug)]
pub struct Keystore {
    pub path: PathBuf,
    pub password: Option<Password>,
    pub source: Source,
}

/// It never prints.
#[derive(Clone)]
pub struct Password(String);

impl WebScheme {
    pub(crate) fn read(reader: &mut Reader) -> WebScheme {
        let known = ["", "HTTP_ONLY", "HTTPS_ONLY", "HTTP_AND_HTTPS"];
        let parse = |text: &str| known.into_iter().find(|policy| policy.eq_ignore_ascii_case(text));
        match reader.parsed(POLICY, "HTTP_ONLY or HTTPS_ONLY", parse) {
            Some("HTTPS_ONLY") => return WebScheme::Https,
            Some("HTTP_AND_HTTPS") => reader.warn(POLICY, "gives plain HTTP alone, as in YARN; set it to HTTPS_ONLY"),
            _ => {}
        }
        WebScheme::Http
    }

    /// The key of the RM's web address.
    pub fn rm_key(self) -> &'static str {
        match self {
            WebScheme::Http => "yarn.resourcemanager.webapp.address",
            WebScheme::Https => "yarn.resourcemanager.webapp.https.address",
        }
    }

    pub(crate) fn node_key(self) -> &'static str {
        match self {
            WebScheme::Http => "yarn.nodemanager.webapp.address",
            WebScheme::Https => "yarn.nodemanager.webapp.https.address",
        }
    }
}

impl HttpSettings {
    pub(crate) fn read(reader: &mut Reader) -> HttpSettings {
        let scheme = WebScheme::read(reader);
        let file = reader.text("hadoop.ssl.client.conf").filter(|file| !file.is_empty());
        let file = file.as_deref().unwrap_or("ssl-client.xml");
        // Without HTTPS only some apps' pages need the file, and most users may not even read it.
        let trust = reader.beside(file, scheme == WebScheme::Https, |own| Keystore::read(own, "ssl.client.truststore"));
        HttpSettings { scheme, trust: trust.flatten() }
    }
}

impl ServerTls {
    pub(crate) fn read(reader: &mut Reader) -> Option<ServerTls> {
        if WebScheme::read(reader) == WebScheme::Http {
            return None;
        }
        let protocols = reader.list(PROTOCOLS).unwrap_or_default();
        let allows = |version| protocols.is_empty() || protocols.iter().any(|name| name == version);
        if !allows("TLSv1.2") && !allows("TLSv1.3") {
            reader.error(PROTOCOLS, "has neither TLSv1.2 nor TLSv1.3, and Heddle speaks no other");
        }
        let tls = reader.beside(SERVER_FILE, true, |own| {
            let reload_ms = own.integer("ssl.server.stores.reload.interval", i64::MIN..=i32::MAX.into());
            let reload_ms = u64::try_from(reload_ms.unwrap_or(10_000)).ok().filter(|&ms| ms > 0);
            Some(ServerTls {
                keystore: Keystore::read(own, KEYSTORE)?,
                key_password: Password::read(own, &format!("{KEYSTORE}.keypassword")),
                key_file: Keystore::read(own, "heddle.ssl.server.key"),
                allows_tls_1_2: allows("TLSv1.2"),
                included_ciphers: own.list("ssl.server.include.cipher.list").unwrap_or_default(),
                excluded_ciphers: own.list("ssl.server.exclude.cipher.list").unwrap_or_default(),
                reload_interval: reload_ms.map(Duration::from_millis),
            })
        })?;
        if tls.is_none() {
            reader.error(POLICY, format!("HTTPS needs a certificate; set {KEYSTORE}.location in {SERVER_FILE}"));
        }
        tls
    }
}

impl Keystore {
    fn read(reader: &mut Reader, prefix: &str) -> Option<Keystore> {
        let (key, password) = (format!("{prefix}.location"), Password::read(reader, &format!("{prefix}.password")));
        Some(Keystore { path: reader.path(&key)?, password, source: reader.source(&key) })
    }
}

impl Password {
    fn read(reader: &mut Reader, key: &str) -> Option<Password> {
        reader.untrimmed(key).filter(|text| !text.is_empty()).map(Password)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Password {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Password(..)")
    }
}

impl fmt::Display for WebScheme {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == WebScheme::Https { "https" } else { "http" })
    }
}
