//! Whom a daemon's web port takes its visitors for, and under which names it lets browsers in.

use crate::reader::Reader;

#[derive(Clone, Debug)]
pub struct WebAccess {
    /// The caller of a request that names none.
    pub static_user: String,
    /// Besides the daemon's own.
    pub allowed_hosts: Vec<String>,
}

impl WebAccess {
    pub const HOSTS_KEY: &str = "heddle.webapp.allowed-hosts";

    pub(crate) fn read(reader: &mut Reader) -> WebAccess {
        let static_user = reader.text("hadoop.http.staticuser.user").filter(|user| !user.is_empty());
        let allowed_hosts = reader.list(WebAccess::HOSTS_KEY).unwrap_or_default();
        if let Some(host) = allowed_hosts.iter().find(|host| !crate::address::is_host_name(host)) {
            reader.error(WebAccess::HOSTS_KEY, format!("{host:?} is not a host name; leave out any scheme or port"));
        }
        WebAccess { static_user: static_user.unwrap_or_else(|| "dr.who".to_owned()), allowed_hosts }
    }
}
