//! What a daemon's files say of its callers. They hold the paths of keys, and never a key.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use heddle_model::Acl;

use crate::{Hosts, NameRules, Networks};

#[derive(Clone, Debug)]
pub struct Rules {
    /// `None` where callers are believed.
    pub kerberos: Option<KerberosRules>,
    /// The levels that RPC logins may agree on, the preferred one first. There is at least one.
    pub protection: Vec<Protection>,
    pub names: NameRules,
    /// Where callers may be, besides this machine.
    pub networks: Networks,
    /// Whether the ACLs of queues and apps are enforced.
    pub acls_enabled: bool,
    pub rights: Rights,
}

/// What a refresh can change.
#[derive(Clone, Debug)]
pub struct Rights {
    pub admin_acl: Acl,
    pub groups: GroupRules,
    /// By the user name of the service that each trusts.
    pub proxy_users: BTreeMap<String, ProxyRule>,
    /// By the protocol's name in their keys. Empty where `hadoop.security.authorization` is off.
    pub services: BTreeMap<&'static str, ServiceAcl>,
}

/// A principal's host may be `_HOST`.
#[derive(Clone, Debug)]
pub struct KerberosRules {
    pub principal: String,
    pub keytab: PathBuf,
    /// What `_HOST` is in its own principal. `None` for this machine's name.
    pub host: Option<String>,
    pub rm_principal: String,
    pub rm_hosts: Vec<String>,
    pub nm_principal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct GroupRules {
    /// Users whose groups are not looked up.
    pub fixed: BTreeMap<String, Vec<String>>,
    /// How long a user's groups are remembered.
    pub lifetime: Duration,
}

/// What lets a service act in others' names.
#[derive(Clone, Debug)]
pub struct ProxyRule {
    /// For whom it may act.
    pub users: Acl,
    /// From where.
    pub hosts: Hosts,
}

/// Who may use one protocol.
#[derive(Clone, Debug)]
pub struct ServiceAcl {
    pub users: Acl,
    pub blocked_users: Acl,
    pub hosts: Hosts,
    pub blocked_hosts: Hosts,
}

/// What `hadoop.rpc.protection` may ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// Only the login is protected.
    Authentication,
    /// Every byte is signed.
    Integrity,
    /// Every byte is signed and encrypted.
    Privacy,
}

impl Protection {
    pub const ALL: [Protection; 3] = [Protection::Authentication, Protection::Integrity, Protection::Privacy];

    /// As the key has it.
    pub fn name(self) -> &'static str {
        ["authentication", "integrity", "privacy"][self as usize]
    }
}
