//! One app's conversation with the RM, as its client and as its unmanaged AM. Each grant is checked as it comes.

use std::time::Duration;

use heddle_model::{AttemptId, ContainerId};
use heddle_wire::fields::{Fields, Put, Value};
use heddle_wire::proto::{self, AppState};
use heddle_wire::{BadMessage, ToModel};
use prost::Message;
use smallvec::SmallVec;
use tokio::time::sleep;

use crate::ledger::Ledger;
use crate::line::Line;
use crate::node::{Container, Life, Node};
use crate::raw::Raw;
use crate::shape::Shape;
use crate::world::World;
use crate::{Error, Violation};

pub(crate) struct App<'w> {
    world: &'w World,
    attempt: AttemptId,
    line: Line,
    response_id: u64,
    shape: &'static Shape,
    life: Life,
    ledger: Ledger,
    grants: u64,
    /// The node and the encoded id of the last grant.
    newest: Option<(&'w Node, SmallVec<[u8; 32]>)>,
}

pub(crate) struct Plan {
    pub(crate) user: String,
    pub(crate) queue: String,
    pub(crate) shape: &'static Shape,
    /// Of its containers.
    pub(crate) life: Life,
}

/// How many containers one reply brought and ended.
#[derive(Default)]
pub(crate) struct News {
    pub(crate) granted: usize,
    pub(crate) completed: usize,
}

/// Waits that double, for asking again whether something has happened.
pub(crate) struct Backoff(Duration);

/// Each app's first token is verified, and then one in this many.
const TOKEN_SAMPLE: u64 = 64;

impl<'w> App<'w> {
    /// `client` is logged in as the plan's user.
    pub(crate) async fn start(world: &'w World, client: &mut Line, plan: Plan) -> Result<App<'w>, Error> {
        let (attempt, token) = submit(world, client, &plan).await?;
        let mut line = Line::scheduler(&world.target, token);
        let request = proto::RegisterMasterRequest {
            host: Some("127.0.0.1".to_owned()),
            port: Some(-1),
            tracking_url: Some(String::new()),
            ..Default::default()
        };
        line.call::<Raw>("registerApplicationMaster", &request).await?;
        world.meters.apps_registered.add(1);
        let Plan { shape, life, .. } = plan;
        Ok(App {
            world,
            attempt,
            line,
            response_id: 0,
            shape,
            life,
            ledger: Ledger::default(),
            grants: 0,
            newest: None,
        })
    }

    pub(crate) fn held(&self) -> usize {
        self.ledger.held()
    }

    /// A request for containers anywhere.
    pub(crate) fn ask(&self, count: usize) -> Vec<u8> {
        let mut request = Vec::new();
        self.shape.ask(&mut request, "*", count);
        request
    }

    /// `request` is an `AllocateRequest` without its response id. Each grant is launched on its node.
    pub(crate) async fn allocate(&mut self, mut request: Vec<u8>) -> Result<News, Error> {
        request.number(4, self.response_id as i64);
        let reply: Raw = self.line.call("allocate", &Raw::from(request)).await?;
        let (mut reply, mut news) = (Fields(&reply.0), News::default());
        while let Some(field) = reply.read()? {
            match field {
                (2, Value::Number(response_id)) => self.response_id = response_id,
                (3, Value::Nested(grant)) => {
                    self.on_granted(grant)?;
                    news.granted += 1;
                }
                (4, Value::Nested(status)) => {
                    self.on_completed(status)?;
                    news.completed += 1;
                }
                _ => {}
            }
        }
        self.world.meters.granted.add(news.granted);
        self.world.meters.completed.add(news.completed);
        Ok(news)
    }

    /// For an app that holds one container at most.
    pub(crate) async fn finish(mut self) -> Result<(), Error> {
        if let Some((node, id)) = &self.newest {
            node.discharge(id);
        }
        let succeeded = Some(proto::FinalStatus::Succeeded.into());
        let request = proto::FinishMasterRequest { final_status: succeeded, ..Default::default() };
        let mut backoff = Backoff::new();
        while !self.line.call::<proto::FinishMasterReply>("finishApplicationMaster", &request).await?.done() {
            backoff.wait().await;
        }
        self.world.apps.lock().remove(&self.attempt.app);
        self.world.meters.apps_finished.add(1);
        Ok(())
    }

    /// Takes a `Container`.
    fn on_granted(&mut self, grant: Fields<'_>) -> Result<(), Error> {
        let (id, host, mib) = (grant.nested(1)?, grant.nested(2)?.nested(1)?, grant.nested(4)?.number(1)?);
        let container = self.container(id)?;
        let node = self.world.node(host.0).ok_or_else(|| Violation::UnknownNode { container, host: host.text() })?;
        if mib < self.shape.mib {
            return Err(Violation::TooSmall { container, granted_mib: mib, asked_mib: self.shape.mib }.into());
        }
        self.ledger.on_granted(container)?;
        if self.grants.is_multiple_of(TOKEN_SAMPLE) {
            node.verify(container, mib, &proto::Token::decode(grant.nested(6)?.0)?)?;
            self.world.meters.tokens_verified.add(1);
        }
        self.grants += 1;
        let id = SmallVec::from_slice(id.0);
        self.newest = Some((node, SmallVec::from_slice(&id)));
        Ok(node.launch(Container { id, shape: self.shape, charged_mib: mib, life: self.life })?)
    }

    /// Takes a `ContainerStatus`.
    fn on_completed(&mut self, ended: Fields<'_>) -> Result<(), Error> {
        let container = self.container(ended.nested(1)?)?;
        self.ledger.on_completed(container)?;
        match ended.number(4)? as i32 {
            0 => Ok(()),
            status => {
                let diagnostics = ended.nested(3).unwrap_or_default().text();
                Err(Violation::Ended { container, status, diagnostics }.into())
            }
        }
    }

    fn container(&self, id: Fields<'_>) -> Result<ContainerId, Error> {
        Ok(self.attempt.container(id.number(3)? as i64))
    }
}

/// Returns once the app's AM may register.
async fn submit(world: &World, client: &mut Line, plan: &Plan) -> Result<(AttemptId, proto::Token), Error> {
    let app = client.call::<proto::NewAppReply>("getNewApplication", &proto::Empty {}).await?.app.to_model()?;
    let submission = proto::Submission {
        app: Some(app.into()),
        name: Some("heddle bench".to_owned()),
        queue: Some(plan.queue.clone()),
        app_type: Some("BENCH".to_owned()),
        unmanaged: Some(true),
        // Hadoop reads these even for an AM that it does not launch.
        priority: Some(0.into()),
        master_launch: Some(proto::LaunchContext::default()),
        master_size: Some(heddle_model::Resource::new(1024, 1).into()),
        ..Default::default()
    };
    let adding = world.additions.read().await;
    world.apps.lock().insert(app, plan.user.clone());
    client.call::<proto::Empty>("submitApplication", &proto::SubmitRequest { submission: Some(submission) }).await?;
    drop(adding);

    let (request, mut backoff) = (proto::AppRequest { app: Some(app.into()) }, Backoff::new());
    loop {
        let reply: proto::AppReply = client.call("getApplicationReport", &request).await?;
        let report = reply.report.ok_or(BadMessage::Missing("application report"))?;
        match (report.state(), report.master_token) {
            (AppState::Finished | AppState::Failed | AppState::Killed, _) => {
                let reason = report.diagnostics.unwrap_or_default();
                return Err(Error::Rejected { app, queue: plan.queue.clone(), reason });
            }
            (AppState::Accepted | AppState::Running, Some(token)) => return Ok((report.attempt.to_model()?, token)),
            _ => backoff.wait().await,
        }
    }
}

impl Backoff {
    const LONGEST: Duration = Duration::from_millis(200);

    pub(crate) fn new() -> Backoff {
        Backoff(Duration::from_millis(1))
    }

    pub(crate) async fn wait(&mut self) {
        sleep(self.0).await;
        self.0 = (self.0 * 2).min(Backoff::LONGEST);
    }
}
