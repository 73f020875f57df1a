//! Where daemons listen, and where their peers find them.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};

use crate::defaults::default_of;
use crate::ha;
use crate::problem::Source;
use crate::reader::Reader;

const LOOPBACK: &str = "127.0.0.1";

pub(crate) const RM_CLIENT: &str = "yarn.resourcemanager.address";
pub(crate) const RM_SCHEDULER: &str = "yarn.resourcemanager.scheduler.address";
pub(crate) const RM_TRACKER: &str = "yarn.resourcemanager.resource-tracker.address";
pub(crate) const RM_ADMIN: &str = "yarn.resourcemanager.admin.address";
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

    /// As far as can be told without looking the name up.
    pub(crate) fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// What to connect to. A wildcard means this machine.
    pub(crate) fn to_dial(&self) -> Address {
        let host = if self.is_wildcard() { LOOPBACK } else { &self.host };
        Address { host: host.to_owned(), ..self.clone() }
    }
}

/// One service's address on each RM of a cluster. It prints as `a:1`, or as `a:1 or b:1`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Addresses {
    /// At least one, in the order of the files.
    pub all: Vec<Address>,
    /// The address's own key, or the one that lists the RMs.
    pub source: Source,
}

impl Addresses {
    /// Each as `host:port`.
    pub fn to_strings(&self) -> Vec<String> {
        self.all.iter().map(Address::to_string).collect()
    }
}

impl fmt::Display for Addresses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_strings().join(" or "))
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
        self.listen_address_of(key, None)
    }

    /// `rm` is the id of one RM among several.
    pub(crate) fn listen_address_of(&mut self, key: &str, rm: Option<&str>) -> Address {
        let address = self.address_of(key, rm);
        match self.host(&sibling(key, "bind-host")) {
            Some(host) => Address { host, ..address },
            None if rm.is_none() && self.is_private(key) => Address { host: LOOPBACK.to_owned(), ..address },
            None => address,
        }
    }

    /// What a daemon tells its peers of its own port. A wildcard becomes this machine's name.
    pub(crate) fn public_address(&mut self, key: &str) -> Address {
        self.public_address_of(key, None)
    }

    pub(crate) fn public_address_of(&mut self, key: &str, rm: Option<&str>) -> Address {
        let address = self.address_of(key, rm);
        if !address.is_wildcard() {
            return address;
        }
        let bound = self.listen_address_of(key, rm);
        match bound.is_wildcard() {
            true => Address { host: rustix::system::uname().nodename().to_string_lossy().into_owned(), ..address },
            false => bound,
        }
    }

    /// What to connect to, on each RM.
    pub(crate) fn dial_addresses(&mut self, key: &str) -> Addresses {
        match ha::ids(self) {
            Some(ids) => Addresses {
                all: ids.iter().map(|id| self.address_of_rm(key, id).to_dial()).collect(),
                source: self.source(ha::IDS),
            },
            None => Addresses { all: vec![self.address(key).to_dial()], source: self.source(key) },
        }
    }

    /// As in Hadoop, the keys without an id count for nothing here.
    pub(crate) fn address_of_rm(&mut self, key: &str, id: &str) -> Address {
        let (own_key, host_key) = (format!("{key}.{id}"), format!("{RM_HOSTNAME}.{id}"));
        let (hostname, port) = (self.host(&host_key), default_port(key));
        let written = self.parsed(&own_key, "a host:port", |text| parse_address(text, port));
        if !self.is_set(&own_key) && hostname.is_none() {
            self.error(&host_key, format!("is not set, so the RM {id} has no address; set it to that RM's host"));
        }
        let source = self.source(if written.is_some() { &own_key } else { &host_key });
        let (host, port) = written.unwrap_or_else(|| (hostname.unwrap_or_default(), port));
        Address { host, port, source }
    }

    pub(crate) fn address_of(&mut self, key: &str, rm: Option<&str>) -> Address {
        match rm {
            Some(id) => self.address_of_rm(key, id),
            None => self.address(key),
        }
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
        let default_port = default_port(key);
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

fn default_port(key: &str) -> u16 {
    default_of(key).and_then(|default| default.rsplit(':').next()?.parse().ok()).unwrap_or(0)
}

pub(crate) fn parse_address(text: &str, default_port: u16) -> Option<(String, u16)> {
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
