//! Who administers the cluster, and how users' groups are found.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use heddle_model::Acl;

use crate::problem::ConfError;
use crate::reader::{Reader, SITE_FILES};

#[derive(Clone, Debug)]
pub struct People {
    pub admin_acl: Acl,
    /// Users whose groups are not looked up.
    pub static_groups: BTreeMap<String, Vec<String>>,
    /// How long a user's groups are remembered.
    pub group_cache: Duration,
}

impl People {
    /// It reads these keys alone, so that a mistake in the queues cannot keep an administrator in place.
    pub fn load(folder: &Path) -> Result<People, ConfError> {
        let mut reader = Reader::open(folder, SITE_FILES)?;
        let people = People::read(&mut reader);
        Ok(reader.finish(people)?.settings)
    }

    pub(crate) fn read(reader: &mut Reader) -> People {
        People {
            admin_acl: reader.acl("yarn.admin.acl").unwrap_or(Acl::EVERYONE),
            static_groups: static_groups(reader),
            group_cache: reader.seconds("hadoop.security.groups.cache.secs").unwrap_or(Duration::from_secs(300)),
        }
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
