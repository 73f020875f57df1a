//! Whether this program is installed safely, and whether its caller may use it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use heddle_exec::{Config, parse_config};
use nix::unistd::{Gid, Group, Uid, geteuid, getgid, getgroups, getuid};

use crate::{Result, THIS_PROGRAM};

/// The first that exists counts. The relative one starts above this program's folder, as in Hadoop's own layout.
const CONFIG_FILES: [&str; 3] = [
    "etc/hadoop/container-executor.cfg",
    "/etc/hadoop/conf/container-executor.cfg",
    "/etc/hadoop/container-executor.cfg",
];

pub(crate) struct Setup {
    pub(crate) config: Config,
    pub(crate) config_file: PathBuf,
    pub(crate) group: Gid,
    pub(crate) caller: Uid,
}

impl Setup {
    pub(crate) fn check() -> Result<Setup> {
        let (program, facts, caller) = (fs::read_link(THIS_PROGRAM)?, fs::metadata(THIS_PROGRAM)?, getuid());
        if facts.uid() != 0 || facts.mode() & 0o4023 != 0o4000 {
            return Err(format!("{} must belong to root and have the mode 4750", program.display()).into());
        } else if !geteuid().is_root() {
            return Err("setuid had no effect: look for a nosuid mount, or NoNewPrivileges in the service".into());
        } else if caller.is_root() {
            return Err("the NodeManager must run as an ordinary user, and not as root".into());
        }
        // Or a caller could choose the file, by linking this program into another folder.
        check_only_root_changes(&program)?;
        let home = program.ancestors().nth(2).unwrap_or(Path::new("/"));
        let places = CONFIG_FILES.map(|file| home.join(file));
        let config_file = places.iter().find(|file| file.try_exists().unwrap_or(true));
        let config_file = config_file.ok_or_else(|| format!("none of {places:?} exists"))?.clone();
        check_only_root_changes(&config_file)?;
        let config =
            parse_config(&fs::read(&config_file)?).map_err(|why| format!("{}: {why}", config_file.display()))?;

        let name = &config.group;
        let group = Group::from_name(name)?.ok_or_else(|| format!("this machine has no group {name}"))?.gid;
        if facts.gid() != group.as_raw() {
            return Err(
                format!("{} must have the group {name}, as {} says", program.display(), config_file.display()).into()
            );
        } else if getgid() != group && !getgroups()?.contains(&group) {
            return Err(format!("the caller is not in the group {name}").into());
        }
        Ok(Setup { config, config_file, group, caller })
    }
}

/// Root's own links may lie on the way, so both the folders that hold them and those that they lead to count.
fn check_only_root_changes(path: &Path) -> Result<()> {
    for step in path.ancestors() {
        let real = step.canonicalize().map_err(|error| format!("{}: {error}", step.display()))?;
        for part in real.ancestors() {
            let facts = fs::symlink_metadata(part)?;
            if facts.uid() != 0 || facts.mode() & 0o022 != 0 {
                return Err(format!("{} must belong to root, and be writable by nobody else", part.display()).into());
            }
        }
    }
    Ok(())
}
