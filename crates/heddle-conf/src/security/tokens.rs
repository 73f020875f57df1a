//! The RM's own delegation tokens, and how it keeps apps' HDFS tokens alive.

use std::time::Duration;

use super::principal;
use crate::reader::Reader;

const DAY: Duration = Duration::from_secs(86_400);
const MOST_TOKENS: usize = 10_000_000;

#[derive(Clone, Copy, Debug)]
pub struct DelegationSettings {
    pub key_roll: Duration,
    /// How long a token lasts from its issue or its last renewal.
    pub renew_interval: Duration,
    /// How long renewals can keep it.
    pub max_lifetime: Duration,
    /// How many tokens may be live, in all and for one owner.
    pub max_tokens: usize,
    pub max_tokens_per_user: usize,
}

#[derive(Clone, Debug)]
pub struct RenewalSettings {
    /// Its host may be `_HOST`.
    pub name_node_principal: Option<String>,
    /// Whether a token names its NameNode by address, and not by host.
    pub names_by_address: bool,
    /// Where the RM may get tokens in users' names: how near to its end a token is replaced.
    pub replace_within: Option<Duration>,
    /// Whether tokens are cancelled even where their app asks for them to be kept.
    pub always_cancels: bool,
    pub concurrency: usize,
    /// For one call to a NameNode.
    pub timeout: Duration,
}

impl DelegationSettings {
    pub const LIMIT_KEY: &str = "heddle.limits.delegation-tokens";

    pub(crate) fn read(reader: &mut Reader) -> DelegationSettings {
        let mut time = |name| reader.millis(&format!("yarn.resourcemanager.delegation.{name}"));
        let per_user = format!("{}-per-user", Self::LIMIT_KEY);
        DelegationSettings {
            key_roll: time("key.update-interval").unwrap_or(DAY),
            renew_interval: time("token.renew-interval").unwrap_or(DAY),
            max_lifetime: time("token.max-lifetime").unwrap_or(7 * DAY),
            max_tokens: reader.integer(Self::LIMIT_KEY, 1..=MOST_TOKENS).unwrap_or(200_000),
            max_tokens_per_user: reader.integer(&per_user, 1..=MOST_TOKENS).unwrap_or(20_000),
        }
    }
}

impl RenewalSettings {
    pub const PRINCIPAL_KEY: &str = "dfs.namenode.kerberos.principal";

    pub(crate) fn read(reader: &mut Reader) -> RenewalSettings {
        let key = |name: &str| format!("yarn.resourcemanager.{name}");
        let margin = reader.millis(&key("system-credentials.valid-time-remaining")).unwrap_or(DAY / 8);
        let name_node = reader.beside("hdfs-site.xml", true, |hdfs| principal(hdfs, Self::PRINCIPAL_KEY, false));
        RenewalSettings {
            name_node_principal: name_node.flatten(),
            names_by_address: reader.boolean("hadoop.security.token.service.use_ip").unwrap_or(true),
            replace_within: reader.boolean(&key("proxy-user-privileges.enabled")).unwrap_or(false).then_some(margin),
            always_cancels: reader.boolean(&key("delegation-token.always-cancel")).unwrap_or(false),
            concurrency: reader.integer(&key("delegation-token-renewer.thread-count"), 1..=10_000).unwrap_or(50),
            timeout: reader.millis(&key("delegation-token-renewer.thread-timeout")).unwrap_or(Duration::from_secs(60)),
        }
    }
}
