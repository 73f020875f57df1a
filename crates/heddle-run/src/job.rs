//! The AM's loop: ask for containers, give each to a task, and hear how it ended.

use std::collections::HashMap;
use std::mem;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use heddle_model::{ContainerId, FinalStatus, NodeId, Resource};
use heddle_wire::{BadMessage, ToModel, proto};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use crate::Args;
use crate::app::App;
use crate::error::{Error, first_line};
use crate::launch::Launch;
use crate::output::Output;
use crate::roster::{Roster, Try, Verdict};
use crate::task::{Runner, Task};

pub(crate) struct Job<'a> {
    args: &'a Args,
    output: Output,
    runner: Arc<Runner>,
    roster: Roster,
    node_tokens: HashMap<NodeId, proto::Token>,
    /// For each container that the RM has yet to report as ended, how to tell its task.
    live: HashMap<ContainerId, oneshot::Sender<proto::ContainerStatus>>,
    tasks: JoinSet<(ContainerId, Try, Verdict)>,
    releases: Vec<proto::ContainerId>,
    /// When to next find out why nothing runs, and what was said last time.
    explain_at: Instant,
    explained: String,
}

/// The pause between calls to the RM doubles while nothing happens.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// A wait shorter than this needs no explanation.
const QUIET_WAIT: Duration = Duration::from_secs(3);

impl<'a> Job<'a> {
    pub(crate) fn new(args: &'a Args, output: Output) -> Result<Job<'a>, Error> {
        Ok(Job {
            args,
            runner: Arc::new(Runner::new(Launch::new(args)?, output.clone())),
            output,
            roster: Roster::new(args.tasks),
            node_tokens: HashMap::new(),
            live: HashMap::new(),
            tasks: JoinSet::new(),
            releases: Vec::new(),
            explain_at: Instant::now() + QUIET_WAIT,
            explained: String::new(),
        })
    }

    pub(crate) async fn run(&mut self, app: &mut App) -> Result<(), Error> {
        let program = self.args.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        app.submit(self.args.name.as_deref().unwrap_or(&program), &self.args.queue).await?;
        let token = self.wait_for_token(app).await?;
        app.register(token).await?;
        self.run_tasks(app).await?;

        let Some(exit_code) = self.roster.first_failure() else {
            return app.finish(FinalStatus::Succeeded, String::new()).await;
        };
        let error = Error::Tasks { failed: self.roster.progress().failed, total: self.args.tasks, exit_code };
        app.finish(FinalStatus::Failed, error.to_string()).await?;
        Err(error)
    }

    /// Lets the running tasks pass on what they have printed so far.
    pub(crate) async fn abandon(mut self) {
        self.runner.stop_starting();
        self.live.clear();
        self.tasks.join_all().await;
    }

    async fn wait_for_token(&mut self, app: &mut App) -> Result<proto::Token, Error> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            let mut report = app.report().await?;
            if let Some(token) = report.master_token.take() {
                return Ok(token);
            }
            if Instant::now() >= self.explain_at {
                self.explain_wait(&report, "the application to be accepted");
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn run_tasks(&mut self, app: &mut App) -> Result<(), Error> {
        let mut pause = SHORTEST_PAUSE;
        while !self.roster.is_done() {
            let reply = app.allocate(self.next_request()).await?;
            let (eventful, no_nodes) = (reply.granted.len() + reply.completed.len() > 0, reply.node_count == Some(0));
            self.on_reply(reply)?;
            self.output.show(self.roster.progress());

            if self.roster.progress().running > 0 {
                self.explain_at = Instant::now() + QUIET_WAIT;
            } else if Instant::now() >= self.explain_at {
                let room = format!("room for {} in queue {}", self.size(), self.args.queue);
                self.explain_wait(&app.report().await?, if no_nodes { "a node to join the cluster" } else { &room });
            }

            pause = if eventful { SHORTEST_PAUSE } else { LONGEST_PAUSE.min(pause * 2) };
            let mut ended = tokio::select! {
                Some(ended) = self.tasks.join_next() => Some(ended),
                () = sleep(pause) => None,
            };
            while let Some(joined) = ended {
                let (container, ended_try, verdict) = joined.unwrap_or_else(|error| resume_unwind(error.into_panic()));
                // A container that could not be started still holds its space.
                if self.live.remove(&container).is_some() {
                    self.releases.push(container.into());
                }
                self.roster.on_verdict(ended_try, verdict);
                ended = self.tasks.try_join_next();
            }
        }
        Ok(())
    }

    fn next_request(&mut self) -> proto::AllocateRequest {
        let ask = self.roster.take_ask().map(|count| proto::Ask {
            priority: Some(0.into()),
            place: Some("*".to_owned()),
            size: Some(self.size().into()),
            count: Some(count.cast_signed()),
            execution: Some(proto::ExecutionWish::default()),
            request_id: Some(0),
            ..Default::default()
        });
        proto::AllocateRequest {
            asks: ask.into_iter().collect(),
            releases: mem::take(&mut self.releases),
            progress: Some(self.roster.progress().done() as f32 / self.args.tasks as f32),
            ..Default::default()
        }
    }

    fn on_reply(&mut self, reply: proto::AllocateReply) -> Result<(), BadMessage> {
        for entry in reply.node_tokens {
            self.node_tokens.insert(entry.node.to_model()?, entry.token.ok_or(BadMessage::Missing("NM token"))?);
        }
        for grant in reply.granted {
            self.on_grant(grant)?;
        }
        for status in reply.completed {
            match self.live.remove(&status.id.to_model()?) {
                // A task that has stopped listening has its verdict already.
                Some(task) => drop(task.send(status)),
                None => self.roster.on_stray_completion(),
            }
        }
        Ok(())
    }

    fn on_grant(&mut self, grant: proto::Container) -> Result<(), BadMessage> {
        let (container, node) = (grant.id.to_model()?, grant.node.to_model()?);
        let Some(this_try) = self.roster.on_grant() else {
            self.releases.push(container.into());
            return Ok(());
        };
        let task = Task {
            this_try,
            container,
            container_token: grant.token.ok_or(BadMessage::Missing("container token"))?,
            node_token: self.node_tokens.get(&node).ok_or(BadMessage::Missing("NM token"))?.clone(),
            node,
            node_http_address: grant.node_http_address.ok_or(BadMessage::Missing("node's web address"))?,
        };
        let (tell, ended) = oneshot::channel();
        self.live.insert(container, tell);
        let runner = self.runner.clone();
        self.tasks.spawn(async move { (container, this_try, runner.run(task, ended).await) });
        Ok(())
    }

    fn explain_wait(&mut self, report: &proto::AppReport, awaited: &str) {
        self.explain_at = Instant::now() + QUIET_WAIT;
        let explanation = match report.diagnostics().trim() {
            "" | "N/A" => format!("waiting for {awaited}"),
            diagnostics => format!("waiting for {awaited}: {}", first_line(diagnostics)),
        };
        if explanation != self.explained {
            self.output.note_if_room(explanation.clone());
            self.explained = explanation;
        }
    }

    fn size(&self) -> Resource {
        Resource::new(self.args.memory_mib, self.args.vcores.into())
    }
}
