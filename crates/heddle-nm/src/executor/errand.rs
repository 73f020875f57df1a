//! Work that is done in a process of its own: as another user, or with an app's tokens.
//!
//! The process is `heddle errand NAME`. Its standard output is the [`Line`], and its standard input is its file of
//! tokens, which is on no disk. The HDFS client takes tokens in no other way than from one file for the whole process.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};
use std::{env, thread};

use prost::Message;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::Signal;

use super::{Account, Executor, Line};

/// How long an errand has to end once its line is closed.
const GRACE: Duration = Duration::from_secs(2);
const LONGEST_POLL: Duration = Duration::from_millis(100);
const REAPER_STACK_BYTES: usize = 256 << 10;
const COMPLAINT_BYTES: usize = 1000;
const VARIABLES: [(&str, &str); 4] = [
    ("HADOOP_TOKEN_FILE_LOCATION", "/proc/self/fd/0"),
    // It is to have no ticket that its Unix user happens to hold.
    ("KRB5CCNAME", "MEMORY:none"),
    ("TOKIO_WORKER_THREADS", "1"),
    ("MIMALLOC_ALLOW_THP", "0"),
];
const INHERITED: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];

/// One request with one answer. It may just as well be carried out inside the node.
pub(crate) trait Errand: Message + Default {
    const NAME: &str;
    /// Its user can stop it.
    const PATIENCE: Duration = Duration::from_secs(60);
    type Answer: Message + Default;

    fn run(self) -> io::Result<Self::Answer>;

    fn serve(line: &Line) -> io::Result<()> {
        line.answer(line.request::<Self>()?.run())
    }
}

/// An errand's process. Dropping this ends it.
pub(crate) struct Runner {
    pub(crate) line: Line,
    complaints: File,
    child: Option<Child>,
    executor: Executor,
}

impl Executor {
    /// Inside the node, if there is no account.
    pub(crate) fn run<E: Errand>(&self, account: Option<&Account>, errand: E) -> io::Result<E::Answer> {
        match account {
            Some(_) => self.dispatch(account, E::NAME, &[])?.call(&errand, E::PATIENCE),
            None => errand.run(),
        }
    }

    /// As the node's user, if there is no account.
    pub(crate) fn dispatch(&self, account: Option<&Account>, name: &str, tokens: &[u8]) -> io::Result<Runner> {
        let program =
            self.program.as_deref().ok_or_else(|| io::Error::other("this program cannot find its own path"))?;
        let inherited = INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?)));
        let variables =
            Vec::from_iter(VARIABLES.map(|(name, value)| (name, value.into())).into_iter().chain(inherited));
        let mut words: Vec<OsString> = account.map_or_else(Vec::new, |account| self.run_as(account, &variables));
        words.extend([program.into(), "errand".into(), name.into()]);

        let in_memory = |name: &str| memfd_create(name, MemfdFlags::CLOEXEC).map(File::from);
        let (mut token_file, complaints, (near, far)) =
            (in_memory("tokens")?, in_memory("errors")?, UnixStream::pair()?);
        token_file.write_all(tokens)?;
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir("/").env_clear();
        // The helper sets the variables, and starts a session, which the leader of a group cannot do.
        if account.is_none() {
            command.envs(variables).process_group(0);
        }
        let child = command.stdin(token_file).stdout(OwnedFd::from(far)).stderr(complaints.try_clone()?).spawn();
        let child = child.map_err(|error| io::Error::other(format!("cannot run {}: {error}", words[0].display())))?;
        Ok(Runner { line: Line(near), complaints, child: Some(child), executor: self.clone() })
    }
}

impl Runner {
    pub(crate) fn call<A: Message + Default>(&self, request: &impl Message, patience: Duration) -> io::Result<A> {
        self.send(request).and_then(|()| self.answer(patience))
    }

    pub(crate) fn send(&self, request: &impl Message) -> io::Result<()> {
        self.line.send(request).map_err(|error| self.explain(&error))
    }

    pub(crate) fn answer<A: Message + Default>(&self, patience: Duration) -> io::Result<A> {
        self.line.await_answer(patience).map_err(|error| self.explain(&error))?
    }

    /// The helper's refusals come this way.
    fn explain(&self, error: &io::Error) -> io::Error {
        let mut bytes = [0; COMPLAINT_BYTES];
        let count = self.complaints.read_at(&mut bytes, 0).unwrap_or(0);
        match String::from_utf8_lossy(&bytes[..count]).replace(char::is_control, " ").trim() {
            "" => io::Error::new(error.kind(), format!("the process that was to do it gave no answer: {error}")),
            complaint => io::Error::new(error.kind(), complaint),
        }
    }
}

impl Drop for Runner {
    /// Does not block.
    fn drop(&mut self) {
        self.line.hang_up();
        let (Some(mut child), executor) = (self.child.take(), self.executor.clone()) else { return };
        let reap = move || {
            let begun = Instant::now();
            while matches!(child.try_wait(), Ok(None)) {
                if begun.elapsed() > GRACE {
                    executor.signal_others(&[child.id().cast_signed()], Signal::KILL);
                    return drop((child.kill(), child.wait()));
                }
                thread::sleep(begun.elapsed().clamp(Duration::from_millis(2), LONGEST_POLL));
            }
        };
        let _ = thread::Builder::new().name("errand-reaper".into()).stack_size(REAPER_STACK_BYTES).spawn(reap);
    }
}

/// The errand's side. `work` gets the line.
pub(crate) fn serve(work: impl FnOnce(&Line) -> io::Result<()>) -> io::Result<()> {
    work(&Line(io::stdout().as_fd().try_clone_to_owned()?.into()))
}
