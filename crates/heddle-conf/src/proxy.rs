//! The tracking proxy's settings.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use crate::reader::Reader;

#[derive(Clone, Debug)]
pub struct ProxySettings {
    /// Where apps' pages may be. Empty for anywhere.
    pub networks: Vec<IpNet>,
    /// Whether browsers are told to keep an app's pages away from the rest of the RM's.
    pub confines_pages: bool,
    /// How long an app may be silent in answering.
    pub timeout: Duration,
}

impl ProxySettings {
    pub const NETWORKS_KEY: &str = "heddle.proxy.allowed-networks";

    pub(crate) fn read(reader: &mut Reader) -> ProxySettings {
        let mut networks = Vec::new();
        for item in reader.list(Self::NETWORKS_KEY).unwrap_or_default() {
            match item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from)) {
                Ok(network) => networks.push(network),
                Err(_) => reader.error(
                    Self::NETWORKS_KEY,
                    format!("{item:?} is not an IP address, or a network such as 10.0.0.0/8"),
                ),
            }
        }
        ProxySettings {
            networks,
            confines_pages: reader.boolean("heddle.proxy.confine-pages").unwrap_or(true),
            timeout: reader.millis("yarn.resourcemanager.proxy.connection.timeout").unwrap_or(Duration::from_secs(60)),
        }
    }
}
