//! Who a command acts as.

use std::env;
use std::time::Duration;

use heddle_auth::Initiator;
use heddle_conf::{Addresses, ClientSettings};
use heddle_wire::rpc::{Login, RmClient};

#[derive(Debug, thiserror::Error)]
#[error("cannot tell who you are, so set HADOOP_USER_NAME: {0}")]
pub struct UnknownUser(whoami::Error);

/// `HADOOP_USER_NAME`, or else the user who runs this process.
pub fn user_name() -> Result<String, UnknownUser> {
    variable("HADOOP_USER_NAME").map_or_else(whoami::username, Ok).map_err(UnknownUser)
}

/// Under Kerberos it has the ticket that `kinit` left, and acts for any `HADOOP_PROXY_USER`.
pub fn rm_client(
    settings: &ClientSettings,
    port: &Addresses,
    protocol: &'static str,
    patience: Duration,
) -> Result<RmClient, UnknownUser> {
    let login = match settings.security.rm_principal.clone() {
        Some(server) => Login::Kerberos { tickets: Initiator::from_ticket_cache(), server, acting_for: proxied_user() },
        None => Login::User(user_name()?),
    };
    Ok(RmClient::new(port.to_strings(), patience, protocol, login).with_protection(&settings.security.protection))
}

pub(crate) fn web_client(settings: &ClientSettings) -> heddle_http::Client {
    let acting_for = settings.security.rm_principal.as_ref().and_then(|_| proxied_user());
    heddle_http::Client::new(&settings.http, &user_name().unwrap_or_default(), acting_for.as_deref())
}

fn proxied_user() -> Option<String> {
    variable("HADOOP_PROXY_USER")
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
