//! The conversation with the RM, both as the app's client and as its AM.

use std::time::Duration;

use heddle_conf::ClientSettings;
use heddle_model::{AppId, FinalStatus};
use heddle_wire::proto::{self, AppState};
use heddle_wire::rpc::{CallError, Login, RmClient, class};
use heddle_wire::{BadMessage, ToModel, protocol};
use prost::Message;
use tokio::time::{sleep, timeout};

use crate::error::Error;
use crate::{Args, rm_client};

pub(crate) struct App {
    client: RmClient,
    scheduler: RmClient,
    /// Known from just before the submission until the app is over.
    live: Option<AppId>,
    response_id: i32,
}

/// How long there may be no active RM. The RM recognises a repeat of each call.
const PATIENCE: Duration = Duration::from_secs(60);
/// Between asking whether a finish or a kill has been recorded.
const CONFIRM_PAUSE: Duration = Duration::from_millis(20);
const KILL_PATIENCE: Duration = Duration::from_secs(5);

impl App {
    pub(crate) fn new(cluster: &ClientSettings) -> Result<App, Error> {
        Ok(App {
            client: rm_client(cluster, &cluster.client, protocol::CLIENT, PATIENCE)?,
            scheduler: rm_client(cluster, &cluster.scheduler, protocol::MASTER, PATIENCE)?,
            live: None,
            response_id: 0,
        })
    }

    pub(crate) async fn submit(&mut self, name: &str, args: &Args) -> Result<AppId, Error> {
        let reply: proto::NewAppReply = call(&mut self.client, "getNewApplication", &proto::Empty {}).await?;
        let id = reply.app.to_model()?;
        let submission = proto::Submission {
            app: Some(id.into()),
            name: Some(name.to_owned()),
            queue: Some(args.queue()),
            reservation: args.reservation.map(Into::into),
            tags: args.tags.clone(),
            app_type: Some("HEDDLE".to_owned()),
            unmanaged: Some(true),
            max_attempts: Some(1),
            // Hadoop reads these even for an AM that it does not launch.
            priority: Some(0.into()),
            master_launch: Some(proto::LaunchContext::default()),
            ..Default::default()
        };
        self.live = Some(id);
        let request = proto::SubmitRequest { submission: Some(submission) };
        call::<proto::Empty>(&mut self.client, "submitApplication", &request).await?;
        Ok(id)
    }

    pub(crate) async fn running_nodes(&mut self) -> Result<Vec<proto::NodeReport>, Error> {
        let request = proto::NodesRequest { states: vec![proto::NodeState::Running.into()] };
        Ok(call::<proto::NodesReply>(&mut self.client, "getClusterNodes", &request).await?.reports)
    }

    /// Fails if the app is over.
    pub(crate) async fn report(&mut self) -> Result<proto::AppReport, Error> {
        let request = proto::AppRequest { app: self.live.map(Into::into) };
        let reply: proto::AppReply = call(&mut self.client, "getApplicationReport", &request).await?;
        let report = reply.report.ok_or(BadMessage::Missing("application report"))?;
        let how = match report.state() {
            AppState::Finished => "finished early",
            AppState::Failed => "failed",
            AppState::Killed => "was killed",
            _ => return Ok(report),
        };
        self.live = None;
        Err(Error::Ended { app: report.id.to_model()?, how, diagnostics: report.diagnostics.unwrap_or_default() })
    }

    pub(crate) async fn register(&mut self, token: proto::Token) -> Result<(), Error> {
        self.scheduler.set_login(Login::Token(token));
        match self.introduce().await {
            // Either the address is wrong or the RM is restarting, and a report waits for that.
            Err(Error::Unreachable { .. }) => {
                self.report().await?;
                self.introduce().await
            }
            outcome => outcome,
        }
    }

    /// `None` if a new RM has taken over. That one has had none of the asks and releases, not even these.
    pub(crate) async fn allocate(
        &mut self,
        request: proto::AllocateRequest,
    ) -> Result<Option<proto::AllocateReply>, Error> {
        let request = proto::AllocateRequest { response_id: Some(self.response_id), ..request };
        let outcome = match call::<proto::AllocateReply>(&mut self.scheduler, "allocate", &request).await {
            Ok(reply) => {
                self.response_id = reply.response_id();
                if let Some(token) = &reply.master_token {
                    self.scheduler.set_login(Login::Token(token.clone()));
                }
                Ok(Some(reply))
            }
            Err(error) if is_stranger(&error) => self.introduce().await.map(|()| None),
            Err(error) => Err(error),
        };
        match outcome {
            Err(refusal @ Error::Refused(_)) => Err(self.fate().await.unwrap_or(refusal)),
            outcome => outcome,
        }
    }

    pub(crate) async fn finish(&mut self, status: FinalStatus, diagnostics: String) -> Result<(), Error> {
        let request = proto::FinishMasterRequest {
            diagnostics: Some(diagnostics),
            tracking_url: None,
            final_status: Some(proto::FinalStatus::from(status).into()),
        };
        let method = "finishApplicationMaster";
        loop {
            match call::<proto::FinishMasterReply>(&mut self.scheduler, method, &request).await {
                Ok(reply) if !reply.done() => sleep(CONFIRM_PAUSE).await,
                Ok(_) => break,
                // The RM may forget the attempt between two of these calls.
                Err(Error::Refused(_)) if self.fate().await.is_some() => break,
                Err(error) if is_stranger(&error) => self.introduce().await?,
                Err(error) => return Err(error),
            }
        }
        self.live = None;
        Ok(())
    }

    /// Does nothing if the app was never submitted, or is over.
    pub(crate) async fn kill(&mut self, reason: &Error) -> Result<(), Error> {
        let Some(app) = self.live.take() else { return Ok(()) };
        let request = proto::KillRequest { app: Some(app.into()), diagnostics: Some(format!("heddle run: {reason}")) };
        let kill = async {
            loop {
                match self.client.call::<_, proto::KillReply>("forceKillApplication", &request).await {
                    Ok(reply) if !reply.done() => sleep(CONFIRM_PAUSE).await,
                    Err(error) if !error.is(class::APP_NOT_FOUND) => return Err(error.to_string()),
                    _ => return Ok(()),
                }
            }
        };
        let outcome = timeout(KILL_PATIENCE, kill).await.unwrap_or_else(|elapsed| Err(elapsed.to_string()));
        outcome.map_err(|reason| Error::NotKilled { app, reason })
    }

    async fn introduce(&mut self) -> Result<(), Error> {
        let request = proto::RegisterMasterRequest {
            host: Some(whoami::hostname().unwrap_or_default()),
            port: Some(-1),
            tracking_url: Some(String::new()),
            ..Default::default()
        };
        self.response_id = 0;
        match call::<proto::RegisterMasterReply>(&mut self.scheduler, "registerApplicationMaster", &request).await {
            // The call was repeated, and only the answer to the first was lost.
            Err(Error::Refused(refusal)) if refusal.class == class::INVALID_MASTER_REQUEST => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// How the app ended, if it has. That explains a refusal better than the refusal does.
    async fn fate(&mut self) -> Option<Error> {
        match self.report().await.err()? {
            Error::Refused(refusal) if refusal.class == class::APP_NOT_FOUND => self.live.take().map(Error::Forgotten),
            error => matches!(error, Error::Ended { .. }).then_some(error),
        }
    }
}

/// Whether the RM knows the attempt, but has not heard from its AM.
fn is_stranger(error: &Error) -> bool {
    matches!(error, Error::Refused(refusal) if refusal.class == class::MASTER_NOT_REGISTERED)
}

async fn call<Reply: Message + Default>(
    client: &mut RmClient,
    method: &str,
    request: &impl Message,
) -> Result<Reply, Error> {
    client.call(method, request).await.map_err(|error| match error {
        CallError::Remote(error) => Error::Refused(error),
        CallError::Kerberos(error) => Error::NoTicket(error),
        CallError::Transport(error) => Error::Unreachable { address: client.rms().to_string(), error },
    })
}
