//! How callers are identified. These hold the paths of keys, and never a key.

mod rights;
pub(crate) mod tokens;

use std::path::Path;

use heddle_auth::{Gate, KerberosError, KerberosRules, NameRules, Networks, Principal, Protection, Rights, Rules};

use crate::address::{Address, RM_CLIENT, RM_TRACKER};
use crate::files::FileLogin;
use crate::networks;
use crate::problem::{ConfError, Problem, Source};
use crate::reader::{Reader, SITE_FILES};

pub(crate) const AUTHENTICATION: &str = "hadoop.security.authentication";
const NAME_RULES: &str = "hadoop.security.auth_to_local";
const RM_PRINCIPAL: &str = "yarn.resourcemanager.principal";
const NM_PRINCIPAL: &str = "yarn.nodemanager.principal";
const ACLS: &str = "yarn.acl.enable";
const RM: &str = "resourcemanager";

/// A daemon's.
#[derive(Clone, Debug)]
pub struct SecuritySettings {
    pub rules: Rules,
    keytab: Source,
    acts_for_users: bool,
}

#[derive(Clone, Debug)]
pub struct ClientSecurity {
    /// `None` without Kerberos. Its host may be `_HOST`.
    pub rm_principal: Option<String>,
    pub protection: Vec<Protection>,
}

impl SecuritySettings {
    /// For a refresh. It reads these keys alone, so that a mistake elsewhere cannot keep a right in place.
    pub fn load_rights(folder: &Path) -> Result<Rights, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let rights = rights::read(&mut reader, true);
        Ok(reader.finish(rights)?.settings)
    }

    /// Says which setting a daemon's failure to log in is about.
    pub fn blame(&self, error: &KerberosError) -> Problem {
        let login =
            self.rules.kerberos.as_ref().map(|own| format!(" as {} from {}", own.principal, own.keytab.display()));
        self.keytab.problem(format!("cannot log in{}: {error}", login.unwrap_or_default()))
    }

    /// The daemon's own, once its gate has filled in its principal.
    pub fn file_login(&self, gate: &Gate) -> Option<FileLogin> {
        let (principal, keytab) = (gate.keys()?.principal.clone(), self.rules.kerberos.as_ref()?.keytab.clone());
        Some(FileLogin { principal, keytab, acts_for_users: self.acts_for_users })
    }

    /// `id` is that of one RM among several.
    pub(crate) fn of_rm(reader: &mut Reader, id: Option<&str>) -> SecuritySettings {
        let mut settings = SecuritySettings::read(reader, RM);
        if let Some(kerberos) = &mut settings.rules.kerberos {
            kerberos.host = Some(reader.address_of(RM_CLIENT, id)).filter(|own| !own.is_wildcard()).map(|own| own.host);
            if !settings.rules.acls_enabled {
                reader.warn(ACLS, "is off, so any user may kill another's app and read its logs; set it to true");
            } else if settings.rules.rights.admin_acl.allows("", &[]) {
                reader.warn(rights::ADMINS, "makes everyone an administrator, whom no ACL keeps out; name some");
            }
        }
        settings
    }

    /// `address` is where AMs call the node.
    pub(crate) fn of_node(reader: &mut Reader, address: &Address) -> SecuritySettings {
        let mut settings = SecuritySettings::read(reader, "nodemanager");
        let rms = reader.dial_addresses(RM_TRACKER).all;
        let exposure = networks::exposure(&settings.rules, &rms).filter(|_| !address.is_loopback());
        SecuritySettings::warn_of(reader, exposure);
        if let Some(kerberos) = &mut settings.rules.kerberos {
            kerberos.rm_hosts = rms.into_iter().map(|rm| rm.host).collect();
        }
        settings
    }

    pub(crate) fn warn_of(reader: &mut Reader, exposure: Option<String>) {
        exposure.inspect(|sentence| reader.warn(AUTHENTICATION, format!("is not kerberos. {sentence}")));
    }

    fn read(reader: &mut Reader, daemon: &str) -> SecuritySettings {
        let keytab = format!("yarn.{daemon}.keytab");
        let kerberos = is_kerberos(reader).then(|| {
            let rm_principal = principal(reader, RM_PRINCIPAL, true).unwrap_or_default();
            let nm_principal = principal(reader, NM_PRINCIPAL, daemon != RM);
            KerberosRules {
                principal: if daemon == RM { rm_principal.clone() } else { nm_principal.clone().unwrap_or_default() },
                keytab: reader.path(&keytab).unwrap_or_else(|| "/etc/krb5.keytab".into()),
                host: None,
                rm_principal,
                rm_hosts: Vec::new(),
                nm_principal,
            }
        });
        let rules = Rules {
            kerberos,
            protection: protection(reader),
            names: name_rules(reader),
            networks: networks::read(reader, Networks::KEY),
            acls_enabled: reader.boolean(ACLS).unwrap_or(false),
            rights: rights::read(reader, daemon == RM),
        };
        let acts_for_users = reader.boolean(&format!("yarn.{daemon}.proxy-user-privileges.enabled")).unwrap_or(false);
        SecuritySettings { rules, keytab: reader.source(&keytab), acts_for_users }
    }
}

impl ClientSecurity {
    pub(crate) fn read(reader: &mut Reader) -> ClientSecurity {
        let rm_principal = is_kerberos(reader).then(|| principal(reader, RM_PRINCIPAL, true)).flatten();
        ClientSecurity { rm_principal, protection: protection(reader) }
    }
}

pub(crate) fn is_kerberos(reader: &mut Reader) -> bool {
    reader.parsed(AUTHENTICATION, "simple or kerberos", |text| either(text, "simple", "kerberos")).unwrap_or(false)
}

/// Whether `text` is the second word. Blank counts as the first.
fn either(text: &str, first: &str, second: &str) -> Option<bool> {
    let is_second = text.eq_ignore_ascii_case(second);
    (is_second || text.is_empty() || text.eq_ignore_ascii_case(first)).then_some(is_second)
}

pub(crate) fn principal(reader: &mut Reader, key: &str, is_needed: bool) -> Option<String> {
    if reader.text(key).is_none_or(|text| text.is_empty()) {
        if is_needed {
            reader.error(key, "is not set, and Kerberos needs it; set it to a name such as yarn/_HOST@EXAMPLE.COM");
        }
        return None;
    }
    // A server tells its clients its principal as a service and a host.
    let is_sound = |principal: Principal| principal.host.is_some() || key != RM_PRINCIPAL;
    let parse =
        |text: &str| (Principal::parse(text).is_some_and(is_sound) && !text.contains("${")).then(|| text.into());
    reader.parsed(key, "a principal such as yarn/_HOST@EXAMPLE.COM", parse)
}

fn protection(reader: &mut Reader) -> Vec<Protection> {
    let level = |word: &str| Protection::ALL.into_iter().find(|level| level.name().eq_ignore_ascii_case(word));
    let parse = |text: &str| text.split(',').map(str::trim).filter(|word| !word.is_empty()).map(level).collect();
    let levels: Option<Vec<_>> =
        reader.parsed("hadoop.rpc.protection", "authentication, integrity, privacy or a list of them", parse);
    levels.filter(|levels| !levels.is_empty()).unwrap_or_else(|| vec![Protection::Authentication])
}

fn name_rules(reader: &mut Reader) -> NameRules {
    let mechanism = format!("{NAME_RULES}.mechanism");
    let is_lenient = reader.parsed(&mechanism, "hadoop or mit", |text| either(text, "hadoop", "mit")).unwrap_or(false);
    match reader.text(NAME_RULES) {
        None if !is_lenient => NameRules::default(),
        text => NameRules::parse(text.as_deref().unwrap_or("DEFAULT"), is_lenient)
            .map_err(|error| reader.error(NAME_RULES, error))
            .unwrap_or_default(),
    }
}
