//! Who administers the cluster, who may act for others or use each protocol, and how users' groups are found.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use heddle_auth::{GroupRules, Hosts, ProxyRule, Rights, ServiceAcl};
use heddle_model::Acl;

use crate::reader::Reader;

pub(super) const ADMINS: &str = "yarn.admin.acl";
const SERVICES: [&str; 6] = [
    "applicationclient",
    "applicationmaster",
    "containermanagement",
    "ha.service",
    "resourcemanager-administration",
    "resourcetracker",
];

pub(super) fn read(reader: &mut Reader, is_rm: bool) -> Rights {
    let lifetime = reader.seconds("hadoop.security.groups.cache.secs").unwrap_or(Duration::from_secs(300));
    let has_policy = reader.boolean("hadoop.security.authorization").unwrap_or(false);
    let all = |policy: &mut Reader| SERVICES.map(|name| (name, service(policy, name))).into();
    Rights {
        admin_acl: reader.acl(ADMINS).unwrap_or(Acl::EVERYONE),
        groups: GroupRules { fixed: static_groups(reader), lifetime },
        proxy_users: proxy_users(reader, is_rm),
        services: has_policy.then(|| reader.beside("hadoop-policy.xml", true, all)).flatten().unwrap_or_default(),
    }
}

/// `ann=ops,dev;bo=;`
fn static_groups(reader: &mut Reader) -> BTreeMap<String, Vec<String>> {
    let one = |entry: &str| {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        let names = groups.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned);
        (!user.trim().is_empty() && !groups.contains('=')).then(|| (user.trim().to_owned(), names.collect()))
    };
    let parse = |text: &str| text.split(';').filter(|entry| !entry.trim().is_empty()).map(one).collect();
    let groups =
        reader.parsed("hadoop.user.group.static.mapping.overrides", "a list such as ann=ops,dev;bo=dev", parse);
    groups.unwrap_or_else(|| BTreeMap::from([("dr.who".to_owned(), Vec::new())]))
}

/// The RM's own keys win over the common ones, one by one.
fn proxy_users(reader: &mut Reader, is_rm: bool) -> BTreeMap<String, ProxyRule> {
    let prefixes = &["yarn.resourcemanager.proxyuser.", "hadoop.proxyuser."][usize::from(!is_rm)..];
    let mut names = BTreeSet::new();
    for prefix in prefixes {
        let keys = reader.keys_under(prefix);
        names.extend(keys.iter().filter_map(|key| Some(key[prefix.len()..].rsplit_once('.')?.0.to_owned())));
    }
    let rule = |name: String| {
        let keys = |end: &str| prefixes.iter().map(|prefix| format!("{prefix}{name}.{end}")).collect::<Vec<_>>();
        let mut list = |end| keys(end).iter().find_map(|key| reader.list(key)).unwrap_or_default();
        let users = Acl::of(list("users"), list("groups"));
        let hosts = keys("hosts").iter().find_map(|key| hosts(reader, key)).unwrap_or_default();
        (name, ProxyRule { users, hosts })
    };
    names.into_iter().map(rule).collect()
}

fn service(reader: &mut Reader, name: &str) -> ServiceAcl {
    let stems = [format!("security.{name}.protocol"), "security.service.authorization.default".to_owned()];
    let mut users = |end| stems.iter().find_map(|stem| reader.acl(&format!("{stem}.{end}")));
    let (users, blocked_users) = (users("acl").unwrap_or(Acl::EVERYONE), users("acl.blocked").unwrap_or(Acl::NOBODY));
    let mut hosts = |end| stems.iter().find_map(|stem| hosts(reader, &format!("{stem}.{end}")));
    ServiceAcl {
        users,
        blocked_users,
        hosts: hosts("hosts").unwrap_or_else(Hosts::all),
        blocked_hosts: hosts("hosts.blocked").unwrap_or_default(),
    }
}

fn hosts(reader: &mut Reader, key: &str) -> Option<Hosts> {
    reader.parsed(key, "* or a list of hosts, addresses and networks such as 10.1.0.0/16", Hosts::parse)
}
