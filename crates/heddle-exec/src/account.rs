//! A user who may run containers, and the three things that are done for one.

use std::ffi::CString;
use std::fs;
use std::os::fd::{AsFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::{Mode, SFlag, fchmod, fstat, umask};
use nix::unistd::{
    Gid, Pid, Uid, User, close, fchown, getgrouplist, getpid, getsid, setgroups, setresgid, setresuid, setsid,
};

use crate::Result;
use crate::setup::Setup;

/// With setgid, all that the user makes inside has the NodeManager's group, through which that reads logs and outputs.
const FOLDER_MODE: Mode = Mode::from_bits_truncate(0o2750);
const UMASK: Mode = Mode::from_bits_truncate(0o027);

pub(crate) struct Account {
    user: User,
    groups: Vec<Gid>,
}

impl Account {
    pub(crate) fn admit(name: &str, setup: &Setup) -> Result<Account> {
        let user = User::from_name(name)?.ok_or_else(|| format!("this machine has no user {name}"))?;
        setup.config.admit(&user.name, user.uid.as_raw())?;
        for banned in &setup.config.banned {
            if User::from_name(banned)?.is_some_and(|banned| banned.uid == user.uid) {
                return Err(format!("the user {name} has the id of {banned}, who is in banned.users").into());
            }
        }
        let groups = getgrouplist(&CString::new(user.name.as_str())?, user.gid)?;
        if user.uid == setup.caller || groups.contains(&setup.group) {
            return Err(format!("the user {name} is in the NodeManager's group, and so could act as any other").into());
        }
        Ok(Account { user, groups })
    }

    /// The folder comes open, so no link is followed, and nothing can take its place after the check.
    pub(crate) fn give(&self, folder: impl AsFd, setup: &Setup) -> Result<()> {
        let facts = fstat(&folder)?;
        let is_folder = facts.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFDIR.bits();
        match Uid::from_raw(facts.st_uid) {
            // Two launches may ask at once.
            owner if is_folder && owner == self.user.uid => Ok(()),
            owner if is_folder && owner == setup.caller => {
                fchmod(&folder, FOLDER_MODE)?;
                Ok(fchown(&folder, Some(self.user.uid), Some(setup.group))?)
            }
            _ => Err("only a folder of the caller's own can be given away".into()),
        }
    }

    /// Only the effective id becomes the user's. That is enough to send signals, and too little for the user's
    /// processes to save themselves by stopping this one.
    pub(crate) fn signal(&self, signal: Signal, ids: &[i32], setup: &Setup) -> Result<()> {
        setresuid(setup.caller, self.user.uid, setup.caller)?;
        let failure = |id: &i32| kill(Pid::from_raw(*id), signal).err().filter(|errno| *errno != Errno::ESRCH);
        match ids.iter().filter_map(failure).collect::<Vec<_>>().first() {
            Some(errno) => Err(format!("cannot send {signal} as {}: {}", self.user.name, errno.desc()).into()),
            None => Ok(()),
        }
    }

    /// Returns only if it fails.
    pub(crate) fn run(&self, command: &mut Command) -> Result<()> {
        // The user gets neither the caller's terminal nor its open files.
        if getsid(None)? != getpid() {
            setsid().map_err(|errno| format!("cannot start a session: {errno}"))?;
        }
        let names = fs::read_dir("/proc/self/fd")?.map(|entry| Ok(entry?.file_name().to_string_lossy().parse()?));
        for descriptor in names.collect::<Result<Vec<RawFd>>>()?.into_iter().filter(|&descriptor| descriptor > 2) {
            let _ = close(descriptor);
        }
        umask(UMASK);
        let User { uid, gid, .. } = self.user;
        setgroups(&self.groups)?;
        setresgid(gid, gid, gid)?;
        setresuid(uid, uid, uid)?;
        if setresuid(uid, Uid::from_raw(0), uid).is_ok() {
            return Err("root's rights could not be given up".into());
        }
        let error = command.exec();
        Err(format!("{} cannot run {}: {error}", self.user.name, command.get_program().display()).into())
    }
}
