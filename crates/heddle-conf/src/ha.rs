//! Several RMs, of which one is active.

use std::net::{ToSocketAddrs, UdpSocket};

use crate::address::{Address, RM_ADMIN, RM_CLIENT, RM_SCHEDULER, RM_TRACKER};
use crate::problem::quoted;
use crate::reader::Reader;
use crate::unsupported::Trigger::{OtherThan, True};
use crate::unsupported::{self, Feature};
use crate::web::tls::WebScheme;
use crate::zookeeper::{self, ZkSettings};

const ENABLED: &str = "yarn.resourcemanager.ha.enabled";
pub(crate) const IDS: &str = "yarn.resourcemanager.ha.rm-ids";
const OWN_ID: &str = "yarn.resourcemanager.ha.id";
const CLUSTER_ID: &str = "yarn.resourcemanager.cluster-id";
const MAX_RMS: usize = 16;

/// An RM that takes part in another election would not see this one's leader.
const REFUSED_ELECTORS: &[Feature] = &[
    Feature("yarn.resourcemanager.ha.curator-leader-elector.enabled", True, "Curator's election"),
    Feature("yarn.resourcemanager.ha.automatic-failover.embedded", OtherThan(&["true"]), "an election outside the RM"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HaSettings {
    /// This RM's.
    pub id: String,
    /// All of them, this one too, in the order of the files.
    pub rms: Vec<RmAddresses>,
    /// `None` where an administrator chooses the active RM.
    pub election: Option<ElectionSettings>,
}

/// Where others find one RM.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RmAddresses {
    pub id: String,
    pub client: Address,
    pub scheduler: Address,
    pub tracker: Address,
    pub admin: Address,
    pub web: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ElectionSettings {
    pub zookeeper: ZkSettings,
    pub cluster_id: String,
    /// The znode that the lock is in. It ends with the cluster's id.
    pub path: String,
}

/// Who is reading the files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reading {
    /// One of the RMs, which looks for its own address if it is given no id.
    AsRm,
    /// On any machine, so no name is looked up. The first RM stands for all.
    AsReviewer,
}

impl HaSettings {
    pub(crate) fn read(reader: &mut Reader, reading: Reading) -> Option<HaSettings> {
        let rms: Vec<RmAddresses> = ids(reader)?.into_iter().map(|id| RmAddresses::read(reader, id)).collect();
        if rms.len() == 1 {
            reader.error(IDS, format!("names one RM; add another, or set {ENABLED} to false"));
        }
        let id = own_id(reader, &rms, reading).or_else(|| Some(rms.first()?.id.clone()))?;
        Some(HaSettings { id, rms, election: ElectionSettings::read(reader) })
    }
}

impl RmAddresses {
    fn read(reader: &mut Reader, id: String) -> RmAddresses {
        let [client, scheduler, tracker, admin, web] =
            [RM_CLIENT, RM_SCHEDULER, RM_TRACKER, RM_ADMIN, WebScheme::read(reader).rm_key()]
                .map(|key| reader.address_of_rm(key, &id).to_dial());
        RmAddresses { id, client, scheduler, tracker, admin, web }
    }
}

impl ElectionSettings {
    pub(crate) fn read(reader: &mut Reader) -> Option<ElectionSettings> {
        let is_automatic = reader.boolean("yarn.resourcemanager.ha.automatic-failover.enabled").unwrap_or(true);
        if !is_automatic || !is_enabled(reader) {
            return None;
        }
        unsupported::refuse(reader, REFUSED_ELECTORS);
        let cluster_id = reader.text(CLUSTER_ID).unwrap_or_default();
        if !cluster_id.split('/').all(zookeeper::is_znode_name) {
            reader.error(CLUSTER_ID, "the election needs a name for the cluster; give all its RMs the same one");
        }
        let key = "yarn.resourcemanager.ha.automatic-failover.zk-base-path";
        let path = format!("{}/{cluster_id}", zookeeper::znode_path(reader, key, "/yarn-leader-election"));
        Some(ElectionSettings { zookeeper: ZkSettings::read(reader), cluster_id, path })
    }
}

pub(crate) fn is_enabled(reader: &mut Reader) -> bool {
    reader.boolean(ENABLED).unwrap_or(false)
}

/// `None` where there is a lone RM.
pub(crate) fn ids(reader: &mut Reader) -> Option<Vec<String>> {
    if !is_enabled(reader) {
        return None;
    }
    let mut ids: Vec<String> = Vec::new();
    for id in reader.list(IDS).unwrap_or_default() {
        if ids.len() == MAX_RMS {
            reader.error(IDS, format!("names more than {MAX_RMS} RMs"));
            break;
        } else if !ids.contains(&id) {
            ids.push(id);
        }
    }
    if ids.is_empty() {
        reader.error(IDS, format!("names no RM; list their ids, such as rm1,rm2, or set {ENABLED} to false"));
    }
    Some(ids).filter(|ids| !ids.is_empty())
}

fn own_id(reader: &mut Reader, rms: &[RmAddresses], reading: Reading) -> Option<String> {
    if let Some(id) = reader.text(OWN_ID).filter(|id| !id.is_empty()) {
        if rms.iter().any(|rm| rm.id == id) {
            return Some(id);
        }
        reader.error(OWN_ID, format!("{} is not among those in {IDS}", quoted(&id)));
    } else if reading == Reading::AsRm && !reader.has_errors() {
        match rms.iter().filter(|rm| is_local(&rm.client)).collect::<Vec<_>>()[..] {
            [only] => return Some(only.id.clone()),
            [] => reader.error(OWN_ID, "is not set, and no RM's address is this machine's; set it to this RM's id"),
            _ => reader
                .error(OWN_ID, "is not set, and several RMs' addresses are this machine's; set it to this RM's id"),
        }
    }
    None
}

/// Only an address of this machine can be bound.
fn is_local(address: &Address) -> bool {
    (address.host.as_str(), 0).to_socket_addrs().is_ok_and(|mut found| found.any(|own| UdpSocket::bind(own).is_ok()))
}
