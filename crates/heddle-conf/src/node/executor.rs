//! As whom containers run.

use std::path::PathBuf;

use super::{absolute, nm};
use crate::problem::Source;
use crate::reader::Reader;
use crate::security::is_kerberos;

const DEFAULT_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.DefaultContainerExecutor";
const LINUX_CLASS: &str = "org.apache.hadoop.yarn.server.nodemanager.LinuxContainerExecutor";
const HELPER: &str = "heddle.nodemanager.executor.path";
const USER_PATTERN: &str = "^[_.A-Za-z0-9][-@_.A-Za-z0-9]{0,255}?[$]?$";

/// For running containers as users other than the NM's.
#[derive(Clone, Debug)]
pub struct ExecutorSettings {
    /// The key that asks for it.
    pub source: Source,
    /// Absolute. `None` is `heddle-exec` beside this program.
    pub helper: Option<PathBuf>,
    /// What `container-executor.cfg` must name too.
    pub group: Option<(String, Source)>,
    /// The one user of all containers. `None` where each runs as its app's.
    pub local_user: Option<(String, Source)>,
    /// What the name of an app's user must match. `None` where Kerberos vouches for it.
    pub user_pattern: Option<(String, Source)>,
    /// Absolute. A user reads the keys to S3 there, and so has them only if the files allow it.
    pub conf_folder: PathBuf,
}

impl ExecutorSettings {
    /// `None` where containers run as the NM's user.
    pub(crate) fn read(reader: &mut Reader) -> Option<ExecutorSettings> {
        let own = |name: &str| nm(&format!("linux-container-executor.{name}"));
        let text = |reader: &mut Reader, name: &str| {
            let value = reader.text(&own(name)).filter(|value| !value.is_empty());
            (value, reader.source(&own(name)))
        };
        let (group, group_source) = text(reader, "group");
        let (user, user_source) = text(reader, "nonsecure-mode.local-user");
        let (pattern, pattern_source) = text(reader, "nonsecure-mode.user-pattern");
        let limits_users = reader.boolean(&own("nonsecure-mode.limit-users")).unwrap_or(true);
        // It names Hadoop's own program, which stays in place for a swap back.
        reader.accept(&own("path"));
        let helper = reader.path(HELPER).map(absolute);

        let class = nm("container-executor.class");
        let is_known = |name: &str| ["", DEFAULT_CLASS, LINUX_CLASS].contains(&name).then(|| name == LINUX_CLASS);
        let is_on = reader.parsed(&class, &format!("{DEFAULT_CLASS} or {LINUX_CLASS}"), is_known).unwrap_or(false);
        let is_open = !is_kerberos(reader);
        if !is_on && !is_open {
            let advice =
                format!("so any user's container can read the NM's keytab and others' tokens; set it to {LINUX_CLASS}");
            reader.warn(&class, format!("has all containers run as the NM's user, {advice}"));
        }
        is_on.then(|| ExecutorSettings {
            source: reader.source(&class),
            helper,
            group: group.map(|group| (group, group_source)),
            local_user: (is_open && limits_users).then(|| (user.unwrap_or_else(|| "nobody".into()), user_source)),
            user_pattern: is_open.then(|| (pattern.unwrap_or_else(|| USER_PATTERN.into()), pattern_source)),
            conf_folder: absolute(reader.folder().to_owned()),
        })
    }
}
