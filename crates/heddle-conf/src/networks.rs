//! Lists of networks, and what a cluster without logins lays open to them.

use std::net::IpAddr;

use heddle_auth::{Networks, Rules};
use ipnet::IpNet;

use crate::address::Address;
use crate::reader::Reader;

pub(crate) fn read(reader: &mut Reader, key: &str) -> Networks {
    let mut networks = Vec::new();
    for item in reader.list(key).unwrap_or_default() {
        match item.parse().or_else(|_| item.parse::<IpAddr>().map(IpNet::from)) {
            Ok(network) => networks.push(network),
            Err(_) => reader.error(key, format!("{item:?} is not an IP address, or a network such as 10.0.0.0/8")),
        }
    }
    Networks(networks)
}

/// Says who can run code on the nodes, unless callers must log in or all these ports of the RM are on loopback.
pub(crate) fn exposure<'a>(rules: &Rules, ports: impl IntoIterator<Item = &'a Address>) -> Option<String> {
    let open = Vec::from_iter(ports.into_iter().filter(|port| !port.is_loopback()).map(Address::to_string));
    let ports = Some(open.join(" or ")).filter(|ports| !ports.is_empty() && rules.kerberos.is_none())?;
    let (who, remedy) = match rules.networks.0.is_empty() {
        true => (String::new(), format!(", or list the networks that you trust in {}", Networks::KEY)),
        false => (format!(" in {}", rules.networks), String::new()),
    };
    Some(format!(
        "Anyone{who} who can reach the ResourceManager at {ports} can run any command on the nodes, with no login. \
         To prevent that, turn on Kerberos{remedy}"
    ))
}
