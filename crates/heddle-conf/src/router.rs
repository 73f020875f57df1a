//! A router, and the clusters behind it. Its own addresses are under the RM's keys, so its clients can have its files.

use std::path::Path;
use std::time::Duration;

use crate::address::{Address, Addresses, RM_CLIENT, RM_SCHEDULER};
use crate::ha::{HaSettings, Reading};
use crate::problem::{ConfError, Loaded, quoted};
use crate::proxy::ProxySettings;
use crate::reader::{Reader, SITE_FILES};
use crate::security::{self, AUTHENTICATION, SecuritySettings};
use crate::store::{StoreKind, StoreSettings, ZkStoreSettings};
use crate::web::WebAccess;
use crate::web::tls::WebScheme;
use crate::zookeeper::{self, ZkSettings};
use crate::{networks, unsupported};

const MEMBERS: &str = "heddle.router.members";
const MOST_MEMBERS: usize = 64;
const NO_KERBEROS: &str = "asks for Kerberos, which the router does not have; let clients call the members themselves";

#[derive(Clone, Debug)]
pub struct RouterSettings {
    pub client: Address,
    pub scheduler: Address,
    /// As others know it, and as it is bound.
    pub web: Address,
    pub web_listen: Address,
    pub web_access: WebAccess,
    pub proxy: ProxySettings,
    pub security: SecuritySettings,
    pub max_frame_bytes: usize,
    /// Where apps' homes are kept.
    pub zookeeper: ZkSettings,
    pub path: String,
    /// The least time for which a home is kept, since a client may still be submitting.
    pub keep_homes: Duration,
    /// At least one.
    pub members: Vec<MemberSettings>,
}

#[derive(Clone, Debug)]
pub struct MemberSettings {
    /// Its folder's. Homes are recorded under it.
    pub name: String,
    pub client: Addresses,
    pub scheduler: Addresses,
    pub web: Addresses,
    pub scheme: WebScheme,
    /// It has the keys of AMs' tokens.
    pub store: ZkStoreSettings,
}

impl RouterSettings {
    pub fn load(folder: &Path) -> Result<Loaded<RouterSettings>, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let settings = RouterSettings::read(&mut reader);
        reader.finish(settings)
    }

    /// Whether the folder is meant for a router.
    pub fn are_in(folder: &Path) -> bool {
        Reader::open(folder, SITE_FILES).is_ok_and(|reader| reader.is_set(MEMBERS))
    }

    fn read(reader: &mut Reader) -> RouterSettings {
        unsupported::check_daemon(reader);
        let id = HaSettings::read(reader, Reading::AsRm).map(|ha| ha.id);
        let (id, web_access) = (id.as_deref(), WebAccess::read(reader, "resourcemanager"));
        refuse_kerberos(reader);
        let web = web_access.http.scheme.rm_key();
        let settings = RouterSettings {
            client: reader.listen_address_of(RM_CLIENT, id),
            scheduler: reader.listen_address_of(RM_SCHEDULER, id),
            web: reader.public_address_of(web, id),
            web_listen: reader.listen_address_of(web, id),
            web_access,
            proxy: ProxySettings::read(reader),
            security: SecuritySettings::of_rm(reader, id),
            max_frame_bytes: reader.integer("ipc.maximum.data.length", 1..=i32::MAX as usize).unwrap_or_default(),
            zookeeper: ZkSettings::read(reader),
            path: zookeeper::znode_path(reader, "heddle.router.zk-path", "/heddle-router"),
            keep_homes: reader.seconds("heddle.router.keep-homes").unwrap_or(Duration::from_secs(3600)),
            members: members(reader),
        };
        if settings.zookeeper.kerberos.is_some() {
            reader.add_error(settings.zookeeper.source.problem(format!("this ZooKeeper's login {NO_KERBEROS}")));
        }
        for member in settings
            .members
            .iter()
            .filter(|member| member.client.to_strings().contains(&settings.client.to_dial().to_string()))
        {
            reader.error(MEMBERS, format!("{} has the router's own address; give each its own ports", member.name));
        }
        SecuritySettings::warn_of(reader, settings.exposure());
        settings
    }

    /// As for an RM.
    pub fn exposure(&self) -> Option<String> {
        networks::exposure(&self.security.rules, [&self.client, &self.web_listen])
    }
}

fn members(reader: &mut Reader) -> Vec<MemberSettings> {
    let folders = reader.list(MEMBERS).unwrap_or_default();
    if !(1..=MOST_MEMBERS).contains(&folders.len()) {
        reader.error(MEMBERS, format!("must list the configuration folders of 1 to {MOST_MEMBERS} clusters"));
        return Vec::new();
    }
    let mut members: Vec<MemberSettings> = Vec::new();
    for text in folders {
        let folder = reader.folder().join(&text);
        let name = folder.file_name().unwrap_or_default().to_string_lossy().into_owned();
        match MemberSettings::load(&folder, name) {
            Err(error) => error.problems.into_iter().for_each(|problem| reader.add_error(problem)),
            Ok(member) => match members.iter().find_map(|other| member.clash(other)) {
                Some(what) => reader.error(MEMBERS, format!("{} has the same {what} as another member", quoted(&text))),
                None => members.push(member),
            },
        }
    }
    members
}

impl MemberSettings {
    /// Its own RM gives the warnings.
    fn load(folder: &Path, name: String) -> Result<MemberSettings, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        refuse_kerberos(&mut reader);
        let (scheme, store) = (WebScheme::read(&mut reader), StoreSettings::read(&mut reader));
        let [client, scheduler, web] = [RM_CLIENT, RM_SCHEDULER, scheme.rm_key()].map(|key| reader.dial_addresses(key));
        match reader.finish(store)?.settings.map(|store| store.kind) {
            Some(StoreKind::ZooKeeper(store)) if store.zookeeper.kerberos.is_some() => {
                Err(store.zookeeper.source.problem(format!("this ZooKeeper's login {NO_KERBEROS}")).into())
            }
            Some(StoreKind::ZooKeeper(store)) => {
                Ok(MemberSettings { name, client, scheduler, web, scheme, store: *store })
            }
            _ => {
                let advice = "a member must keep its state in ZooKeeper; turn recovery on, with ZKRMStateStore";
                Err(crate::Origin::whole(folder).problem(advice).into())
            }
        }
    }

    /// What it must not share with the other, and does.
    fn clash(&self, other: &MemberSettings) -> Option<&'static str> {
        let store =
            |member: &MemberSettings| (member.store.zookeeper.address.clone(), member.store.parent_path.clone());
        let shared = [
            ("folder name", self.name == other.name),
            ("address", self.client.to_strings() == other.client.to_strings()),
            ("yarn.resourcemanager.zk-state-store.parent-path", store(self) == store(other)),
        ];
        shared.into_iter().find_map(|(what, is_shared)| is_shared.then_some(what))
    }
}

fn refuse_kerberos(reader: &mut Reader) {
    if security::is_kerberos(reader) {
        reader.error(AUTHENTICATION, NO_KERBEROS);
    }
    let of_web = "hadoop.http.authentication.type";
    if reader.text(of_web).is_some_and(|kind| kind.eq_ignore_ascii_case("kerberos")) {
        reader.error(of_web, NO_KERBEROS);
    }
}
