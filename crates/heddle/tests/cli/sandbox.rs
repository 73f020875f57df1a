//! A folder for one test, and the processes that it starts.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use heddle_testing::free_addresses;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

/// The first keys of a configured `yarn-site.xml`, after `yarn.`.
pub(crate) const PORTS: [&str; 8] = [
    "resourcemanager.address",
    "resourcemanager.scheduler.address",
    "resourcemanager.resource-tracker.address",
    "resourcemanager.admin.address",
    "resourcemanager.webapp.address",
    "nodemanager.address",
    "nodemanager.localizer.address",
    "nodemanager.webapp.address",
];

pub(crate) const HEDDLE: &str = env!("CARGO_BIN_EXE_heddle");

/// Only a hang should take this long, even for a JVM on a busy machine.
const PATIENCE: Duration = Duration::from_secs(400);

pub(crate) struct Sandbox(TempDir);

/// Stopped when dropped, so that a failed test leaves nothing running.
pub(crate) struct Process {
    child: Child,
    logs: TempDir,
}

#[derive(Debug)]
pub(crate) struct Outcome {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Sandbox {
    pub(crate) fn new() -> Sandbox {
        let sandbox = Sandbox(TempDir::new().unwrap());
        fs::create_dir(sandbox.path("tmp")).unwrap();
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// It runs in the sandbox, and knows of no cluster.
    pub(crate) fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).env("TMPDIR", self.path("tmp"));
        for variable in ["HADOOP_CONF_DIR", "YARN_CONF_DIR", "HEDDLE_LOG"] {
            command.env_remove(variable);
        }
        command
    }

    pub(crate) fn spawn(&self, args: &[&str]) -> Process {
        Process::spawn(self.command(HEDDLE).args(args))
    }

    pub(crate) fn heddle(&self, args: &[&str]) -> Outcome {
        self.spawn(args).finish()
    }

    /// Writes the folder `conf` for an RM and one NM on free ports, then `more`. Returns the RM's client address.
    pub(crate) fn configure(&self, more: &[(&str, &str)]) -> String {
        let addresses: [String; PORTS.len()] = free_addresses();
        let state = self.path("state").display().to_string();
        let fixed = [
            ("hadoop.tmp.dir", state.as_str()),
            ("yarn.nodemanager.log-dirs", "${hadoop.tmp.dir}/logs"),
            ("yarn.nodemanager.resource.memory-mb", "8192"),
            ("yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage", "100"),
            ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "100"),
            ("yarn.resourcemanager.connect.retry-interval.ms", "200"),
        ];
        let keys = PORTS.map(|port| format!("yarn.{port}"));
        let properties = keys.iter().zip(&addresses).map(|(key, address)| (key.as_str(), address.as_str()));
        fs::create_dir_all(self.path("conf")).unwrap();
        let properties = properties.chain(fixed).chain(more.iter().copied());
        heddle_conf::write_properties(&self.path("conf/yarn-site.xml"), properties).unwrap();
        addresses[0].clone()
    }

    /// A shell command that records its process id in the file `pid`, and sleeps.
    pub(crate) fn sleeper(&self) -> String {
        format!("echo $$ >'{0}.new' && mv '{0}.new' '{0}' && exec sleep 600", self.path("pid").display())
    }

    /// Waits for the sleeper to start, and returns its folder under `/proc`.
    pub(crate) fn sleeper_started_by(&self, parent: &mut Process) -> PathBuf {
        let pid = parent.until("the sleeper to start", |_| fs::read_to_string(self.path("pid")).ok());
        Path::new("/proc").join(pid.trim())
    }

    #[track_caller]
    pub(crate) fn assert_tidy(&self) {
        let left: Vec<_> = fs::read_dir(self.path("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect();
        assert_eq!(left, [] as [PathBuf; 0]);
    }
}

impl Process {
    pub(crate) fn spawn(command: &mut Command) -> Process {
        let logs = TempDir::new().unwrap();
        let log = |name: &str| File::create(logs.path().join(name)).unwrap();
        command.stdin(Stdio::null()).stdout(log("stdout")).stderr(log("stderr")).process_group(0);
        Process { child: command.spawn().unwrap(), logs }
    }

    pub(crate) fn stdout(&self) -> String {
        self.log("stdout")
    }

    pub(crate) fn stderr(&self) -> String {
        self.log("stderr")
    }

    /// Waits for `probe` to give a value, which it must do before this process ends.
    #[track_caller]
    pub(crate) fn until<T>(&mut self, what: &str, mut probe: impl FnMut(&mut Process) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let running = self.child.try_wait().unwrap().is_none();
            if let Some(value) = probe(self) {
                return value;
            }
            assert!(running && Instant::now() < deadline, "gave up waiting for {what}:\n{}", self.stderr());
            thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Outcome {
        let status = self.until("the exit", |process| process.child.try_wait().unwrap());
        Outcome { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub(crate) fn kill(&mut self) {
        self.child.kill().unwrap();
        self.child.wait().unwrap();
    }

    #[track_caller]
    pub(crate) fn stop(self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.finish()
    }

    fn log(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.logs.path().join(name)).unwrap()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // The first signal lets an NM stop its containers, which are in groups of their own.
        for signal in [Signal::TERM, Signal::KILL] {
            let deadline = Instant::now() + Duration::from_secs(20);
            if matches!(self.child.try_wait(), Ok(None)) {
                let _ = kill_process_group(Pid::from_child(&self.child), signal);
            }
            while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
                thread::sleep(Duration::from_millis(20));
            }
        }
        if thread::panicking() {
            let log = self.stderr();
            let lines: Vec<&str> = log.lines().collect();
            eprintln!(
                "--- the log of process {}\n{}",
                self.child.id(),
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}

impl Outcome {
    /// Its standard output, given that it exited with `code`.
    #[track_caller]
    pub(crate) fn exited(&self, code: i32) -> &str {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub(crate) fn assert_said(&self, words: &str) {
        assert!(self.stderr.contains(words), "{words:?} is not in:\n{}", self.stderr);
    }
}

/// A zombie counts as gone: it waits only for an init that reaps.
pub(crate) fn is_running(process: &Path) -> bool {
    fs::read_to_string(process.join("stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub(crate) fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<&str> = text.lines().collect();
    lines.sort_unstable();
    lines
}
