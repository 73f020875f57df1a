//! The tracking proxy's settings.

use std::time::Duration;

use ipnet::IpNet;

use crate::networks;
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
        ProxySettings {
            networks: networks::read(reader, Self::NETWORKS_KEY).0,
            confines_pages: reader.boolean("heddle.proxy.confine-pages").unwrap_or(true),
            timeout: reader.millis("yarn.resourcemanager.proxy.connection.timeout").unwrap_or(Duration::from_secs(60)),
        }
    }
}
