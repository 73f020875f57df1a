//! Hadoop's `container-executor.cfg`, and whom it lets run containers.

const GROUP: &str = "yarn.nodemanager.linux-container-executor.group";
const USUALLY_BANNED: &str = "yarn,mapred,hdfs,bin";
const USUAL_MIN_UID: u32 = 1000;

#[derive(Debug, PartialEq, Eq)]
pub struct Config {
    /// The NodeManager's.
    pub group: String,
    pub banned: Vec<String>,
    min_uid: u32,
    allowed_system_users: Vec<String>,
}

/// As in Hadoop, `#` starts a comment anywhere, a key's first value counts, and an empty one is none.
pub fn parse_config(file: &[u8]) -> Result<Config, String> {
    let (text, mut entries) = (String::from_utf8_lossy(file), Vec::new());
    for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim();
        match line.split_once('=') {
            Some((key, value)) => entries.push((key.trim(), value.trim())),
            // No section has a key with the name of one that is read here.
            None if line.is_empty() || line.starts_with('[') => {}
            None => return Err(format!("line {} is not of the form KEY=VALUE", index + 1)),
        }
    }
    let get = |wanted: &str| entries.iter().find(|(key, value)| *key == wanted && !value.is_empty()).map(|one| one.1);
    let names = |list: &str| list.split([',', ' ', '\t']).filter(|name| !name.is_empty()).map(str::to_owned).collect();
    let min_uid = get("min.user.id").map_or(Ok(USUAL_MIN_UID), str::parse);
    Ok(Config {
        group: get(GROUP).ok_or(format!("{GROUP} is not set"))?.to_owned(),
        banned: names(get("banned.users").unwrap_or(USUALLY_BANNED)),
        min_uid: min_uid.map_err(|_| "min.user.id is not a whole number")?,
        allowed_system_users: names(get("allowed.system.users").unwrap_or_default()),
    })
}

impl Config {
    pub fn admit(&self, name: &str, uid: u32) -> Result<(), String> {
        let is_in = |list: &[String]| list.iter().any(|listed| listed == name);
        // To the kernel the largest id means "no change", which would leave root's.
        if uid == 0 || uid == u32::MAX {
            Err("running as root is not allowed".to_owned())
        } else if is_in(&self.banned) {
            Err(format!("the user {name} is in banned.users"))
        } else if uid < self.min_uid && !is_in(&self.allowed_system_users) {
            let least = self.min_uid;
            Err(format!(
                "the user {name} has the id {uid}, below min.user.id ({least}), and is not in allowed.system.users"
            ))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(rest: &str) -> Result<Config, String> {
        parse_config(format!("{GROUP} = hadoop # the NM's\n{rest}").as_bytes())
    }

    #[test]
    fn keys_that_are_absent_or_hold_only_a_comment_have_hadoops_defaults() {
        let config = parse("banned.users=#none yet\r\n\n[docker]\n  module.enabled=true\n").unwrap();
        assert_eq!(config.group, "hadoop");
        assert_eq!(config.admit("ann", 1000), Ok(()));
        assert!(config.admit("ann", 999).unwrap_err().contains("min.user.id (1000)"));
        assert!(config.admit("hdfs", 2000).unwrap_err().contains("banned.users"));
    }

    #[test]
    fn a_listed_system_user_passes_the_least_id_but_not_a_ban_and_root_never_passes() {
        let config =
            parse("min.user.id=500#\nmin.user.id=0\nbanned.users=bo, cy\nallowed.system.users=al,bo,root").unwrap();
        let users = [("al", 5), ("bo", 6), ("cy", 600), ("di", 499), ("hdfs", 500), ("root", 0), ("ed", u32::MAX)];
        assert_eq!(
            users.map(|(name, uid)| config.admit(name, uid).is_ok()),
            [true, false, false, false, true, false, false]
        );
    }

    #[test]
    fn a_byte_order_mark_hides_no_ban() {
        assert_eq!(parse_config(format!("\u{feff}banned.users=bo\n{GROUP}=x").as_bytes()).unwrap().banned, ["bo"]);
    }

    #[test]
    fn a_slip_is_refused_and_not_taken_for_a_default() {
        assert!(parse("min.user.id=-1").unwrap_err().contains("min.user.id"));
        assert!(parse("banned.users ann").unwrap_err().contains("line 2"));
        assert!(parse_config(b"\xff=\0").unwrap_err().contains(GROUP));
    }
}
