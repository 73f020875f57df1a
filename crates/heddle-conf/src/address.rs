//! Where daemons listen, and where their peers find them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use crate::defaults::default_of;
use crate::problem::Source;
use crate::reader::Reader;

const LOOPBACK: &str = "127.0.0.1";

pub(crate) const RM_CLIENT: &str = "yarn.resourcemanager.address";
pub(crate) const RM_SCHEDULER: &str = "yarn.resourcemanager.scheduler.address";
pub(crate) const RM_TRACKER: &str = "yarn.resourcemanager.resource-tracker.address";
pub(crate) const RM_ADMIN: &str = "yarn.resourcemanager.admin.address";
pub(crate) const RM_WEB: &str = "yarn.resourcemanager.webapp.address";
const RM_HOSTNAME: &str = "yarn.resourcemanager.hostname";

/// A host and port. It prints as `host:port`, which can be resolved, or put in a URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: u16,
    pub source: Source,
}

impl Address {
    /// Whether the host stands for every interface.
    pub fn is_wildcard(&self) -> bool {
        self.host.parse().is_ok_and(|ip: IpAddr| ip.is_unspecified())
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.host.contains(':') {
            true => write!(f, "[{}]:{}", self.host, self.port),
            false => write!(f, "{}:{}", self.host, self.port),
        }
    }
}

/// In each method, `key` is an address of the RM or the NM that has an entry in `defaults`.
impl Reader {
    /// What to bind: the daemon's `bind-host`, else the key's host, else loopback on a cluster of one machine.
    pub(crate) fn listen_address(&mut self, key: &str) -> Address {
        let address = self.address(key);
        match self.host(&sibling(key, "bind-host")) {
            Some(host) => Address { host, ..address },
            None if self.is_private(key) => Address { host: LOOPBACK.to_owned(), ..address },
            None => address,
        }
    }

    /// What a daemon tells its peers of its own port. A wildcard becomes this machine's name.
    pub(crate) fn public_address(&mut self, key: &str) -> Address {
        let address = self.address(key);
        if !address.is_wildcard() {
            return address;
        }
        let bound = self.listen_address(key);
        match bound.is_wildcard() {
            true => Address { host: rustix::system::uname().nodename().to_string_lossy().into_owned(), ..address },
            false => bound,
        }
    }

    /// What to connect to. A wildcard means this machine.
    pub(crate) fn dial_address(&mut self, key: &str) -> Address {
        let address = self.address(key);
        if address.is_wildcard() { Address { host: LOOPBACK.to_owned(), ..address } } else { address }
    }

    /// Whether nothing in the files suggests that another machine needs the port.
    fn is_private(&self, key: &str) -> bool {
        let own = [key, &sibling(key, "hostname")];
        let of_rm = [RM_HOSTNAME, RM_CLIENT];
        // The tracker's address is the only one of the RM's that an NM needs.
        let is_remote_node = key.starts_with("yarn.nodemanager.") && self.is_set(RM_TRACKER);
        !(is_remote_node || own.iter().chain(&of_rm).any(|key| self.is_set(key)))
    }

    fn address(&mut self, key: &str) -> Address {
        let default_port = default_of(key).and_then(|default| default.rsplit(':').next()?.parse().ok()).unwrap_or(0);
        let hostname = self.host(&sibling(key, "hostname"));
        let written = match self.is_set(key) {
            true => self.parsed(key, "a host:port", |text| parse_address(text, default_port)),
            false => None,
        };
        let (host, port) = written.unwrap_or_else(|| (hostname.unwrap_or_else(|| "0.0.0.0".to_owned()), default_port));
        Address { host, port, source: self.source(key) }
    }

    fn host(&mut self, key: &str) -> Option<String> {
        let parse = |text: &str| if text.is_empty() { Some(None) } else { parse_host(text).map(Some) };
        self.parsed(key, "a host name or an IP address, without a port", parse)?
    }
}

/// The key called `name` of the daemon that `key` belongs to.
fn sibling(key: &str, name: &str) -> String {
    key.split('.').take(2).chain([name]).collect::<Vec<_>>().join(".")
}

fn parse_address(text: &str, default_port: u16) -> Option<(String, u16)> {
    // Hadoop reads an address as a URI, and takes no notice of its scheme or path.
    let text = text.split_once("://").map_or(text, |(_, rest)| rest.trim_end_matches('/'));
    match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((host, port)) => Some((parse_host(host)?, port.parse().ok()?)),
        None => Some((parse_host(text)?, default_port)),
    }
}

fn parse_host(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    (is_host_name(text) || bare.parse::<Ipv6Addr>().is_ok()).then(|| bare.to_owned())
}

pub(crate) fn is_host_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
}
