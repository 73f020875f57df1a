//! One task in one container: start it, pass on its output, and judge how it ended.

use std::time::Duration;

use heddle_model::{ContainerId, ExitStatus, NodeId};
use heddle_wire::rpc::{CallError, Client, Login, RpcError};
use heddle_wire::{proto, protocol};
use tokio::sync::{Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use crate::error::first_line;
use crate::launch::Launch;
use crate::logs::{LogClient, LogError, LogTail};
use crate::output::{Output, Stream};
use crate::roster::{MAX_TRIES, Try, Verdict};

/// What all tasks share.
pub(crate) struct Runner {
    launch: Launch,
    output: Output,
    logs: LogClient,
    starts: Semaphore,
}

pub(crate) struct Task {
    pub(crate) this_try: Try,
    pub(crate) container: ContainerId,
    pub(crate) container_token: proto::Token,
    pub(crate) node: NodeId,
    pub(crate) node_token: proto::Token,
    pub(crate) node_http_address: String,
}

const CONCURRENT_STARTS: usize = 16;
/// The pause between looks at a task's logs doubles while they do not grow.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// Gives a node that failed to answer some time to recover.
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const LAST_READ_TRIES: u32 = 5;
const FAILED: Verdict = Verdict::Failed { exit_code: 1 };

impl Runner {
    pub(crate) fn new(launch: Launch, output: Output) -> Runner {
        Runner { launch, output, logs: LogClient::new(), starts: Semaphore::new(CONCURRENT_STARTS) }
    }

    /// `ended` gives the container's last status. Dropping its sender abandons the task.
    pub(crate) async fn run(&self, task: Task, mut ended: oneshot::Receiver<proto::ContainerStatus>) -> Verdict {
        let name = format!("task {} ({} on {})", task.this_try.index, task.container, task.node);
        let started = tokio::select! {
            biased;
            status = &mut ended => match status {
                Ok(status) => Err(first_line(status.diagnostics()).to_owned()),
                Err(_abandoned) => return FAILED,
            },
            started = self.start(&task) => started.map_err(|error| first_line(&error.to_string()).to_owned()),
        };
        if let Err(reason) = started {
            let verdict = self.retry(task.this_try, format!("{name} could not be started: {reason}")).await;
            sleep(RETRY_PAUSE).await;
            return verdict;
        }

        let mut tails = [Stream::Out, Stream::Err]
            .map(|stream| LogTail::new(&task.node_http_address, task.container, stream, self.output.lines(stream)));
        let status = self.follow(&mut tails, ended).await;
        let exit = status.as_ref().map_or(ExitStatus::ABORTED, |status| ExitStatus(status.exit_status()));
        let mut unread: Option<LogError> = None;
        for mut tail in tails {
            unread = unread.or(self.read_to_end(&mut tail, exit).await.err());
            tail.finish().await;
        }

        let Some(status) = status else { return FAILED };
        if exit.is_clusters_doing() {
            let how = if exit == ExitStatus::PREEMPTED { "preempted" } else { "lost" };
            return self.retry(task.this_try, format!("{name} was {how}: {}", first_line(status.diagnostics()))).await;
        }
        if let Some(error) = &unread {
            let address = &task.node_http_address;
            self.output.note(format!("cannot read all the output of {name} from {address}: {error}")).await;
        }
        if exit == ExitStatus::SUCCESS {
            return if unread.is_some() { FAILED } else { Verdict::Succeeded };
        }
        self.output
            .note(format!("{name} failed with exit status {exit}: {}", reason(exit, status.diagnostics())))
            .await;
        Verdict::Failed { exit_code: u8::try_from(exit.0).unwrap_or(1) }
    }

    /// Each start has a connection of its own, so that a job on many nodes does not hold one open to each.
    async fn start(&self, task: &Task) -> Result<(), CallError> {
        let _turn = self.starts.acquire().await;
        let start = proto::ContainerStart {
            launch: Some(self.launch.for_task(task.this_try.index)),
            token: Some(task.container_token.clone()),
        };
        let mut node = Client::new(task.node.to_string(), protocol::NODE, Login::Token(task.node_token.clone()));
        let reply: proto::StartReply =
            node.call("startContainers", &proto::StartRequest { starts: vec![start] }).await?;
        match reply.failed.into_iter().next() {
            Some(failure) => Err(RpcError::from(&failure.exception.unwrap_or_default()).into()),
            None => Ok(()),
        }
    }

    async fn follow(
        &self,
        tails: &mut [LogTail],
        mut ended: oneshot::Receiver<proto::ContainerStatus>,
    ) -> Option<proto::ContainerStatus> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            if let Ok(status) = timeout(pause, &mut ended).await {
                return status.ok();
            }
            pause = LONGEST_PAUSE.min(pause * 2);
            for tail in &mut *tails {
                // A failure loses nothing, since the next read starts from the same place.
                if tail.read(&self.logs).await.is_ok_and(|count| count > 0) {
                    pause = SHORTEST_PAUSE;
                }
            }
        }
    }

    async fn read_to_end(&self, tail: &mut LogTail, exit: ExitStatus) -> Result<(), LogError> {
        let mut failures: u32 = 0;
        loop {
            let before = tail.position();
            match tail.read(&self.logs).await {
                Ok(0) => return Ok(()),
                Ok(_) if exit.is_clusters_doing() => return Ok(()),
                Ok(_) => {}
                // A task that never ran has no logs.
                Err(LogError::Missing) if exit != ExitStatus::SUCCESS => return Ok(()),
                Err(_) if tail.position() > before => failures = 0,
                Err(error) if exit.is_clusters_doing() || failures + 1 == LAST_READ_TRIES => return Err(error),
                Err(_) => {
                    failures += 1;
                    sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    async fn retry(&self, this_try: Try, what_happened: String) -> Verdict {
        let what_happened = what_happened.trim_end_matches('.');
        if this_try.number < MAX_TRIES {
            self.output.note(format!("{what_happened}; running it again")).await;
            Verdict::Retry
        } else {
            self.output.note(format!("{what_happened}; it has failed, after {MAX_TRIES} tries")).await;
            FAILED
        }
    }
}

/// For a process that exited, diagnostics would only repeat its standard error, which the user has just seen.
fn reason(exit: ExitStatus, diagnostics: &str) -> String {
    match exit {
        ExitStatus::OVER_PHYSICAL_MEMORY | ExitStatus::OVER_VIRTUAL_MEMORY => {
            format!("it needs more --memory. {}", first_line(diagnostics))
        }
        ExitStatus(126) => "the command could not be executed".to_owned(),
        ExitStatus(127) => "the command was not found".to_owned(),
        ExitStatus(code @ 129..=192) => format!("it was killed by signal {}", code - 128),
        ExitStatus(1..) => "the command reported an error".to_owned(),
        ExitStatus(_) => first_line(diagnostics).to_owned(),
    }
}
