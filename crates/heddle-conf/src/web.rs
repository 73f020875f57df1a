//! What a daemon's web port asks of its visitors, and how it speaks to them.

pub(crate) mod login;
pub(crate) mod tls;

use self::login::WebLogin;
use self::tls::{HttpSettings, ServerTls};
use crate::reader::Reader;

#[derive(Clone, Debug)]
pub struct WebAccess {
    pub http: HttpSettings,
    /// `None` for plain HTTP.
    pub tls: Option<ServerTls>,
    pub login: WebLogin,
    /// The caller of a request that names none.
    pub static_user: String,
    /// Besides the daemon's own.
    pub allowed_hosts: Vec<String>,
    /// Whether lists leave out the apps that the visitor may not view.
    pub hides_apps: bool,
    /// Whether `/jmx` and `/metrics` are for administrators only.
    pub hides_metrics: bool,
    /// Whether apps may be submitted through REST.
    pub takes_submissions: bool,
}

impl WebAccess {
    pub const HOSTS_KEY: &str = "heddle.webapp.allowed-hosts";
    pub const METRICS_KEY: &str = "hadoop.security.instrumentation.requires.admin";
    pub const SUBMISSIONS_KEY: &str = "yarn.webapp.enable-rest-app-submissions";

    /// `daemon` is `resourcemanager` or `nodemanager`.
    pub(crate) fn read(reader: &mut Reader, daemon: &str) -> WebAccess {
        let static_user = reader.text("hadoop.http.staticuser.user").filter(|user| !user.is_empty());
        let allowed_hosts = reader.list(WebAccess::HOSTS_KEY).unwrap_or_default();
        if let Some(host) = allowed_hosts.iter().find(|host| !crate::address::is_host_name(host)) {
            reader.error(WebAccess::HOSTS_KEY, format!("{host:?} is not a host name; leave out any scheme or port"));
        }
        WebAccess {
            http: HttpSettings::read(reader),
            tls: ServerTls::read(reader),
            login: WebLogin::read(reader, daemon),
            static_user: static_user.unwrap_or_else(|| "dr.who".to_owned()),
            allowed_hosts,
            hides_apps: reader.boolean("yarn.webapp.filter-entity-list-by-user").unwrap_or(false),
            hides_metrics: reader.boolean(WebAccess::METRICS_KEY).unwrap_or(false),
            takes_submissions: reader.boolean(WebAccess::SUBMISSIONS_KEY).unwrap_or(true),
        }
    }
}
