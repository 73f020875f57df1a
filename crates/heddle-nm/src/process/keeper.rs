//! Processes that outlive the node. Only a parent learns an exit code, so each has a small shell for one: its keeper.
//!
//! The keeper stays out of the container's session and cgroup, and has no mark, so nothing meant for the container
//! reaches it.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use heddle_model::ExitStatus;
use rustix::process::{Pid, PidfdFlags, pidfd_open};
use tokio::net::unix::pipe;
use tokio::process::Child;
use tokio::time::sleep;

use super::{Leader, Process};
use crate::blocking;
use crate::recovery::records::{Identity, Run};

/// Hadoop's code for a container whose own is not known.
pub(crate) const LOST: ExitStatus = ExitStatus(154);
/// Of a process that never got the word to start.
pub(crate) const UNSTARTED: ExitStatus = ExitStatus::INVALID;
/// Its arguments are the exit file, the mark and the command. The subshell says who it is and waits for the word. It
/// runs in the foreground, since one in the background would ignore SIGINT and SIGQUIT.
const KEEP: &str = r#"trap : HUP INT TERM; exec 3>&2 2>/dev/null 4<>"$0"
(read -r me </proc/self/stat; echo "$me" >&0; read -r go || { echo -1000 >&4; kill -KILL $$; exit; }
export HEDDLE_CONTAINER_DIR="$1"; shift; exec "$@" </dev/null 2>&3 3>&- 4>&-)
code=$?; echo $code >&4; exit $code"#;
/// It takes the disk space, so that the code can be written over it even on a full disk.
const NO_CODE_YET: &str = "running\n";
/// For kernels before 5.3, which cannot tell when a stranger ends.
const POLL: Duration = Duration::from_millis(100);

/// A process that waits to be recorded before it does anything. Dropping this ends it.
pub(crate) struct Gate {
    pub(crate) run: Run,
    socket: UnixStream,
    keeper: Child,
}

/// Tells one boot of the machine from all others.
pub(crate) fn boot() -> Option<u64> {
    static BOOT: LazyLock<Option<u64>> = LazyLock::new(|| {
        let text = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        u128::from_str_radix(&text.trim().replace('-', ""), 16).ok().map(|id| (id ^ (id >> 64)) as u64)
    });
    *BOOT
}

impl Gate {
    /// Blocks. Takes the program, arguments and folder of `command`, and gives it no variable but the mark.
    pub(crate) fn spawn(command: &Command, output: [File; 2], mark: &Path, exit_file: &Path) -> io::Result<Gate> {
        // The keeper of the last run may still have the old file open.
        let _ = fs::remove_file(exit_file);
        fs::write(exit_file, NO_CODE_YET)
            .map_err(|error| io::Error::new(error.kind(), format!("cannot write {}: {error}", exit_file.display())))?;
        let ((socket, far), [stdout, stderr]) = (UnixStream::pair()?, output);
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell.args(["-c", KEEP]).args([exit_file, mark]).arg(command.get_program()).args(command.get_args());
        shell.current_dir(command.get_current_dir().unwrap_or(Path::new("/"))).env_clear().process_group(0);
        let keeper = shell.stdin(OwnedFd::from(far)).stdout(stdout).stderr(stderr).spawn()?;
        drop(shell);

        let mut stat = Vec::new();
        BufReader::new(&socket).read_until(b'\n', &mut stat)?;
        let leader = Process::from_stat(&stat).map(|leader| leader.identity());
        let both = keeper.id().and_then(Identity::of).zip(leader).map(|(keeper, leader)| Run { keeper, leader });
        let run = both.ok_or_else(|| io::Error::other("the shell that keeps its exit code ended at once"))?;
        Ok(Gate { run, socket, keeper })
    }

    pub(crate) fn open(self) -> Leader {
        let Gate { run, mut socket, mut keeper } = self;
        // If it has been killed meanwhile, its keeper tells.
        let _ = socket.write_all(b"\n");
        Leader::watch(run.leader, true, async move {
            let code = keeper.wait().await.ok().and_then(|status| status.code());
            run.leader.end().await;
            code.map_or(LOST, ExitStatus)
        })
    }
}

impl Leader {
    /// One that an earlier run started. It may have ended long ago, and its id may be another's by now.
    pub(crate) fn adopt(run: Run, exit_file: PathBuf) -> Leader {
        Leader::watch(run.leader, run.leader.find().is_some(), async move {
            run.keeper.end().await;
            run.leader.end().await;
            let text = blocking(move || fs::read_to_string(exit_file)).await.unwrap_or_default();
            text.lines().next().and_then(|code| code.parse().ok()).map_or(LOST, ExitStatus)
        })
    }
}

impl Process {
    pub(crate) fn identity(&self) -> Identity {
        Identity { boot: boot().unwrap_or(0), pid: self.pid, started: self.started }
    }
}

impl Identity {
    pub(crate) fn of(pid: u32) -> Option<Identity> {
        Process::read(pid.cast_signed()).map(|process| process.identity())
    }

    /// `None` once it has ended.
    pub(super) fn find(self) -> Option<Process> {
        Process::read(self.pid).filter(|process| process.identity() == self)
    }

    async fn end(self) {
        if self.find().is_none() {
            return;
        }
        let handle = Pid::from_raw(self.pid).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        // It is never read, so tokio can wait on it as on a pipe.
        // The handle is this process's only if it is still there once the handle is open.
        if let Some(Ok(handle)) = handle.map(pipe::Receiver::from_owned_fd_unchecked)
            && self.find().is_some()
        {
            let _ = handle.readable().await;
        }
        while self.find().is_some() {
            sleep(POLL).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::Signal;

    use super::*;
    use crate::process::{Family, Launcher, MARK, ProcessTable};

    fn gate(folder: &Path, script: &str) -> Gate {
        let mut command = Launcher::find().unwrap().command(Path::new("/bin/sh"));
        command.args(["-c", script]).current_dir(folder);
        let output = ["out", "err"].map(|name| File::create(folder.join(name)).unwrap());
        Gate::spawn(&command, output, folder, &folder.join("exit")).unwrap()
    }

    #[tokio::test]
    async fn the_parent_and_a_stranger_learn_the_same_code_and_the_keeper_prints_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let marked = format!("[ \"${MARK}\" = {} ] && exit 42", folder.path().display());
        for (script, code) in [(&*marked, 42), ("kill -KILL -$$", 137), ("kill -INT $$", 130), ("true", 0)] {
            let gate = gate(folder.path(), script);
            let adopted = Leader::adopt(gate.run, folder.path().join("exit"));
            assert_eq!((gate.open().exit().await.0, adopted.exit().await.0), (code, code), "{script}");
            assert_eq!(fs::read(folder.path().join("err")).unwrap(), b"");
        }
    }

    #[tokio::test]
    async fn a_process_that_is_never_given_the_word_does_nothing_and_says_so() {
        let folder = tempfile::tempdir().unwrap();
        let run = gate(folder.path(), ": >ran").run;
        assert_eq!(Leader::adopt(run, folder.path().join("exit")).exit().await, UNSTARTED);
        assert!(!folder.path().join("ran").exists());
    }

    #[tokio::test]
    async fn a_stranger_with_the_id_is_neither_adopted_nor_killed() {
        let folder = tempfile::tempdir().unwrap();
        let mut stranger = Launcher::find().unwrap().command(Path::new("sleep")).arg("60").spawn().unwrap();
        let real = Identity::of(stranger.id()).unwrap();
        while real.find().unwrap().session != real.pid {
            sleep(Duration::from_millis(1)).await;
        }
        for earlier in [Identity { started: real.started - 1, ..real }, Identity { boot: !real.boot, ..real }] {
            let leader = Leader::adopt(Run { keeper: earlier, leader: earlier }, folder.path().join("exit"));
            assert_eq!(leader.exit().await, LOST);
            Family::new(leader, folder.path().into(), None).end(&ProcessTable::default(), Duration::ZERO).await;
        }
        real.find().unwrap().signal(Signal::USR1).unwrap();
        assert_eq!(stranger.wait().unwrap().signal(), Some(Signal::USR1.as_raw()));
    }
}
