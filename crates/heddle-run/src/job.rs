//! The AM's loop: ask for containers, give each to a task, and hear how it ended.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::panic::resume_unwind;
use std::sync::Arc;
use std::time::Duration;

use heddle_conf::ClientSettings;
use heddle_model::{AppId, ContainerId, FinalStatus, NodeId, Resource};
use heddle_wire::{BadMessage, ToModel, proto};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::app::App;
use crate::error::Error;
use crate::launch::Launch;
use crate::output::Output;
use crate::places::{ANYWHERE, Places};
use crate::reasons::Reasons;
use crate::releases::Releases;
use crate::roster::{Roster, Try, Verdict};
use crate::task::{Runner, Task};
use crate::user::web_client;
use crate::{Args, WebPort};

pub(crate) struct Job<'a> {
    args: &'a Args,
    output: Output,
    runner: Arc<Runner>,
    roster: Roster,
    node_tokens: HashMap<NodeId, proto::Token>,
    /// For each container that the RM has yet to report as ended, how to tell its task.
    live: HashMap<ContainerId, oneshot::Sender<proto::ContainerStatus>>,
    tasks: JoinSet<(ContainerId, Try, Verdict)>,
    releases: Releases,
    /// Every container whose end has been reported. A new RM may report one again.
    ended: HashSet<ContainerId>,
    places: Places,
    reasons: Reasons,
}

/// The pause between calls to the RM doubles while nothing happens.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

impl<'a> Job<'a> {
    pub(crate) fn new(args: &'a Args, cluster: &ClientSettings, output: Output) -> Result<Job<'a>, Error> {
        Ok(Job {
            args,
            runner: Arc::new(Runner::new(
                Launch::new(args)?,
                output.clone(),
                web_client(cluster),
                &cluster.security.protection,
            )),
            places: Places::new(args),
            reasons: Reasons::new(WebPort::new(cluster), output.clone()),
            output,
            roster: Roster::new(args.tasks),
            node_tokens: HashMap::new(),
            live: HashMap::new(),
            tasks: JoinSet::new(),
            releases: Releases::default(),
            ended: HashSet::new(),
        })
    }

    pub(crate) async fn run(&mut self, app: &mut App) -> Result<(), Error> {
        let program = self.args.command.first().map(|program| program.to_string_lossy()).unwrap_or_default();
        let id = app.submit(self.args.name.as_deref().unwrap_or(&program), self.args).await?;
        let token = self.wait_for_token(app, id).await?;
        app.register(token).await?;
        self.locate(app).await?;
        if !self.places.absent().is_empty() {
            self.output.note_if_room(format!("no node is running on {}", self.places.absent().join(", ")));
        }
        self.run_tasks(app, id).await?;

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

    async fn wait_for_token(&mut self, app: &mut App, id: AppId) -> Result<proto::Token, Error> {
        let mut pause = SHORTEST_PAUSE;
        loop {
            if let Some(token) = app.report().await?.master_token {
                return Ok(token);
            }
            self.reasons.on_wait(app, id, false, "the application to be accepted").await?;
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    async fn run_tasks(&mut self, app: &mut App, id: AppId) -> Result<(), Error> {
        let room = format!("room for {} in queue {}", self.size(), self.args.queue());
        let (mut pause, mut node_count) = (SHORTEST_PAUSE, None);
        while !self.roster.is_done() {
            let Some(reply) = app.allocate(self.next_request()).await? else {
                self.roster.restate_ask();
                self.releases.restate();
                sleep(SHORTEST_PAUSE).await;
                continue;
            };
            let eventful = reply.granted.len() + reply.completed.len() > 0;
            let nodes_changed = mem::replace(&mut node_count, reply.node_count) != node_count;
            self.on_reply(reply)?;
            self.output.show(self.roster.progress());
            if nodes_changed {
                self.locate(app).await?;
            }

            if eventful || self.roster.waiting() == 0 {
                self.reasons.on_progress();
            } else {
                let awaited = if node_count == Some(0) { "a node to join the cluster" } else { &room };
                self.reasons.on_wait(app, id, self.roster.progress().running > 0, awaited).await?;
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
                    self.releases.add(container);
                }
                self.roster.on_verdict(ended_try, verdict);
                ended = self.tasks.try_join_next();
            }
        }
        Ok(())
    }

    /// Looks up the racks of the wanted hosts, unless they are all known.
    async fn locate(&mut self, app: &mut App) -> Result<(), Error> {
        if !self.places.absent().is_empty() && self.places.locate(&app.running_nodes().await?) {
            self.roster.restate_ask();
        }
        Ok(())
    }

    fn next_request(&mut self) -> proto::AllocateRequest {
        let rows = self.roster.take_ask().map(|count| self.places.take_rows(count)).unwrap_or_default();
        let asks = rows.into_iter().map(|row| proto::Ask {
            priority: Some(0.into()),
            label: self.args.label.clone().filter(|_| row.place == ANYWHERE),
            place: Some(row.place),
            size: Some(self.size().into()),
            count: Some(row.count.cast_signed()),
            relax_locality: Some(row.relax),
            execution: Some(proto::ExecutionWish::default()),
            request_id: Some(0),
        });
        proto::AllocateRequest {
            asks: asks.collect(),
            releases: self.releases.take_unsent().into_iter().map(Into::into).collect(),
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
            let container = status.id.to_model()?;
            self.releases.on_completion(container);
            if !self.ended.insert(container) {
                continue;
            }
            match self.live.remove(&container) {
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
            self.releases.add(container);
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

    fn size(&self) -> Resource {
        Resource::new(self.args.memory_mib, self.args.vcores.into())
    }
}
