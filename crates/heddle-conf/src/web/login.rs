//! How visitors say who they are: `hadoop.http.authentication.*`.

use std::path::PathBuf;
use std::time::Duration;

use crate::defaults::system_property;
use crate::problem::{Source, quoted};
use crate::reader::Reader;

const PREFIX: &str = "hadoop.http.authentication.";
const INITIALIZERS: &str = "hadoop.http.filter.initializers";
/// What these do is either built in, or protects nothing.
const KNOWN_INITIALIZERS: [&str; 5] = [
    "org.apache.hadoop.http.lib.StaticUserWebFilter",
    "org.apache.hadoop.security.AuthenticationFilterInitializer",
    "org.apache.hadoop.security.HttpCrossOriginFilterInitializer",
    "org.apache.hadoop.security.authentication.server.ProxyUserAuthenticationFilterInitializer",
    "org.apache.hadoop.yarn.server.security.http.RMAuthenticationFilterInitializer",
];

#[derive(Clone, Debug)]
pub struct WebLogin {
    /// Whether `?user.name=` is believed. It never is where anything uses Kerberos.
    pub trusts_names: bool,
    /// Whether a visitor who is nobody is let in, as the static user.
    pub admits_anonymous: bool,
    /// Where that is so in any case.
    pub open_paths: Vec<String>,
    pub spnego: Option<SpnegoSettings>,
    /// Whether an RM's delegation token stands for a login.
    pub takes_tokens: bool,
    pub cookie: CookieSettings,
}

#[derive(Clone, Debug)]
pub struct SpnegoSettings {
    /// It may have `_HOST` in it. `*` is every `HTTP/` principal in the keytab.
    pub principal: String,
    pub keytab: PathBuf,
    /// Of the keytab.
    pub source: Source,
}

#[derive(Clone, Debug)]
pub struct CookieSettings {
    /// `None` for a secret of the process's own.
    pub secret_file: Option<(PathBuf, Source)>,
    pub validity: Duration,
    /// How long it lasts unused.
    pub idle: Option<Duration>,
    pub domain: Option<String>,
    /// Whether a browser keeps it when it closes.
    pub is_persistent: bool,
}

impl WebLogin {
    pub(crate) fn read(reader: &mut Reader, daemon: &str) -> WebLogin {
        let is_required = reader.text(&key("type")).is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos"));
        let is_secured = crate::security::is_kerberos(reader);
        let classes = reader.list(INITIALIZERS).unwrap_or_default();
        if let Some(class) = classes.iter().find(|class| !KNOWN_INITIALIZERS.contains(&class.as_str())) {
            reader.error(INITIALIZERS, format!("{} is a filter in Java, which Heddle cannot run", quoted(class)));
        }
        let general = SpnegoSettings::read(reader, &key("kerberos.principal"), &key("kerberos.keytab"));
        let own = format!("yarn.{daemon}.webapp.spnego");
        let own = SpnegoSettings::read(reader, &format!("{own}-principal"), &format!("{own}-keytab-file"));
        let spnego = if is_required { general.or(own) } else { own.filter(|_| is_secured) };
        if is_required && spnego.is_none() {
            reader.error(&key("type"), format!("kerberos needs {PREFIX}kerberos.principal and .keytab; set both"));
        }
        let allows_anonymous = reader.boolean(&key("simple.anonymous.allowed")).unwrap_or(true);
        let open_paths = reader.list(&key("kerberos.endpoint.whitelist")).unwrap_or_default();
        if let Some(path) = open_paths.iter().find(|path| !path.starts_with('/')) {
            reader.error(&key("kerberos.endpoint.whitelist"), format!("{} is not a path such as /jmx", quoted(path)));
        }
        let takes_tokens = reader.boolean("yarn.resourcemanager.webapp.delegation-token-auth-filter.enabled");
        WebLogin {
            trusts_names: !is_required && !is_secured,
            admits_anonymous: !is_required && allows_anonymous,
            open_paths,
            takes_tokens: daemon == "resourcemanager" && is_secured && takes_tokens.unwrap_or(true),
            cookie: CookieSettings::read(reader, spnego.is_some()),
            spnego,
        }
    }
}

impl SpnegoSettings {
    fn read(reader: &mut Reader, principal: &str, keytab: &str) -> Option<SpnegoSettings> {
        let (principal, path) = (reader.text(principal).filter(|name| !name.is_empty()), reader.path(keytab));
        Some(SpnegoSettings { principal: principal?, keytab: path?, source: reader.source(keytab) })
    }
}

impl CookieSettings {
    fn read(reader: &mut Reader, has_spnego: bool) -> CookieSettings {
        let (file, provider, domain) =
            (key("signature.secret.file"), key("signer.secret.provider"), key("cookie.domain"));
        let usual = || Some(PathBuf::from(system_property("user.home")?).join("hadoop-http-auth-signature-secret"));
        let secret_file = match reader.text(&provider).as_deref() {
            None | Some("" | "file") => reader.path(&file).or_else(usual),
            Some("random") => None,
            Some(other) => {
                if has_spnego {
                    reader.warn(&provider, format!("{} is ignored, so a cookie is good at one daemon", quoted(other)));
                }
                None
            }
        };
        let name = |text: &str| (text.is_empty() || crate::address::is_host_name(text)).then(|| text.to_owned());
        let idle = reader.integer(&key("token.max-inactive-interval"), i64::MIN..=i32::MAX.into());
        CookieSettings {
            secret_file: secret_file.map(|path| (path, reader.source(&file))),
            validity: reader.seconds(&key("token.validity")).unwrap_or(Duration::from_secs(36_000)),
            idle: idle.filter(|&seconds| seconds > 0).map(|seconds| Duration::from_secs(seconds.cast_unsigned())),
            domain: reader.parsed(&domain, "a domain's name", name).filter(|name| !name.is_empty()),
            is_persistent: reader.boolean(&key("cookie.persistent")).unwrap_or(false),
        }
    }
}

fn key(name: &str) -> String {
    format!("{PREFIX}{name}")
}
