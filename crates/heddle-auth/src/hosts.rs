//! Lists of machines.

use std::fmt;
use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use tokio::net::lookup_host;
use tokio::sync::OnceCell;
use tracing::warn;

/// Empty for everywhere.
#[derive(Clone, Debug, Default)]
pub struct Networks(pub Vec<IpNet>);

/// As proxy users and service ACLs have them. The default has none. Names are looked up once, when they are first needed.
#[derive(Clone, Debug, Default)]
pub struct Hosts {
    is_all: bool,
    networks: Vec<IpNet>,
    names: Vec<String>,
    named: Arc<OnceCell<Vec<IpAddr>>>,
}

impl Networks {
    /// Where callers of a daemon's RPC and web ports may be.
    pub const KEY: &str = "heddle.allowed-networks";

    pub(crate) fn include(&self, address: IpAddr) -> bool {
        self.0.is_empty() || self.0.iter().any(|network| network.contains(&address.to_canonical()))
    }
}

impl fmt::Display for Networks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(IpNet::to_string)).join(", "))
    }
}

impl Hosts {
    /// `*`, or names, addresses and networks with commas between. `None` if a network is malformed.
    pub fn parse(text: &str) -> Option<Hosts> {
        let mut hosts = Hosts { is_all: text.trim() == "*", ..Hosts::default() };
        for entry in text.split([',', '\n']).map(str::trim).filter(|entry| !matches!(*entry, "" | "*")) {
            match entry.parse::<IpAddr>() {
                Ok(address) => hosts.networks.push(address.to_canonical().into()),
                Err(_) if entry.contains('/') => hosts.networks.push(entry.parse().ok()?),
                Err(_) => hosts.names.push(entry.to_owned()),
            }
        }
        Some(hosts)
    }

    pub fn all() -> Hosts {
        Hosts { is_all: true, ..Hosts::default() }
    }

    pub(crate) async fn include(&self, address: IpAddr) -> bool {
        let address = address.to_canonical();
        self.is_all
            || self.networks.iter().any(|network| network.contains(&address))
            || self.named.get_or_init(|| self.look_up()).await.contains(&address)
    }

    async fn look_up(&self) -> Vec<IpAddr> {
        let mut addresses = Vec::new();
        for name in &self.names {
            match lookup_host((name.as_str(), 0)).await {
                Ok(found) => addresses.extend(found.map(|address| address.ip())),
                Err(error) => warn!(name, %error, "A host in an access list has no address, and is passed over"),
            }
        }
        addresses
    }
}
