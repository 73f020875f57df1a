//! One application: the client that submits it, and the AM of its current attempt.

use std::collections::HashSet;

use heddle_model::{AppId, ContainerId};
use heddle_wire::rpc::RpcError;
use heddle_wire::{ToModel, proto};
use prost::Message;

use super::rig::Master;
use super::script::{Line, size};
use super::world::{Container, World, simple_name};

pub(super) struct App {
    pub(super) name: String,
    pub(super) user: String,
    pub(super) id: AppId,
    /// The report that came straight after the submission.
    pub(super) first_report: proto::AppReport,
    pub(super) is_paused: bool,
    pub(super) rejected: usize,
    pub(super) master: MasterState,
    submission: proto::SubmitRequest,
    /// Whether every allocate is sent twice.
    echoes: bool,
}

#[derive(Default)]
pub(super) struct MasterState {
    pub(super) container: Option<ContainerId>,
    /// The newest that the RM has given it.
    pub(super) token: Option<proto::Token>,
    pub(super) connection: Option<Master>,
    pub(super) last_reply: Option<proto::AllocateReply>,
    /// The class of the exception that ended its loop.
    pub(super) error: Option<String>,
    pub(super) inherited: usize,
    is_starting: bool,
    response_id: i32,
    completions: HashSet<ContainerId>,
    node_tokens: Vec<proto::NodeId>,
}

impl App {
    /// It registers in the next tick.
    pub(super) fn start_master(&mut self, container: ContainerId, token: proto::Token) {
        self.master =
            MasterState { container: Some(container), token: Some(token), is_starting: true, ..MasterState::default() };
    }
}

impl World {
    /// An unmanaged AM has registered when this returns.
    pub(super) fn add_app(&mut self, name: &str, line: &Line) -> Result<(), RpcError> {
        let user = line.text("user").unwrap_or("u1");
        let id = self.rig.client::<proto::NewAppReply>(user, "getNewApplication", &())?.app;
        let queue = line.text("queue").unwrap_or("default");
        let master_size = line.text("am").map(|text| size(text, 1));
        let is_unmanaged = master_size.is_none();
        let lifetime =
            |seconds| proto::Timeout { kind: Some(proto::TimeoutKind::Lifetime.into()), seconds: Some(seconds) };
        let submission = proto::Submission {
            app: id,
            name: Some(name.to_owned()),
            queue: Some(self.bookings.id(queue).map_or(queue.to_owned(), |id| id.to_string())),
            priority: line.value::<i32>("priority").map(Into::into),
            master_launch: Some(proto::LaunchContext { command: vec!["true".to_owned()], ..Default::default() }),
            unmanaged: Some(is_unmanaged),
            max_attempts: Some(line.value("attempts").unwrap_or(1)),
            master_size,
            keep_containers: line.value("keep"),
            label: line.value("label"),
            reservation: line.text("reservation").map(|name| self.bookings.id(name).unwrap().into()),
            timeouts: line.value("lifetime").map(lifetime).into_iter().collect(),
            ..Default::default()
        };
        self.apps.push(App {
            name: name.to_owned(),
            user: user.to_owned(),
            id: id.to_model().unwrap(),
            first_report: proto::AppReport::default(),
            is_paused: false,
            rejected: 0,
            master: MasterState::default(),
            submission: proto::SubmitRequest { submission: Some(submission) },
            echoes: line.value("echo").unwrap_or(false),
        });
        let app = self.apps.len() - 1;
        self.submit(app)?;
        self.apps[app].first_report = self.report(app)?;
        if is_unmanaged && self.apps[app].first_report.state() == proto::AppState::Accepted {
            self.tick_until("an unmanaged AM's token", |world| {
                world.apps[app].master.token = world.report(app).unwrap().master_token;
                world.apps[app].master.token.is_some()
            });
            self.connect(app)?;
        }
        Ok(())
    }

    pub(super) fn submit(&mut self, app: usize) -> Result<(), RpcError> {
        self.rig.client(&self.apps[app].user, "submitApplication", &self.apps[app].submission)
    }

    pub(super) fn report(&mut self, app: usize) -> Result<proto::AppReport, RpcError> {
        let request = proto::AppRequest { app: Some(self.apps[app].id.into()) };
        Ok(self.rig.client::<proto::AppReply>(&self.apps[app].user, "getApplicationReport", &request)?.report.unwrap())
    }

    pub(super) fn tick_app(&mut self, app: usize) {
        if self.apps[app].master.container.is_some_and(|id| self.container(id).unwrap().exit_on_node.is_some()) {
            let master = &mut self.apps[app].master;
            (master.connection, master.is_starting) = (None, false);
        }
        let mut result = Ok(());
        if std::mem::take(&mut self.apps[app].master.is_starting) {
            result = self.connect(app);
        }
        if result.is_ok() && self.apps[app].master.connection.is_some() && !self.apps[app].is_paused {
            result = self.allocate(app, proto::AllocateRequest::default(), 0);
        }
        if let Err(error) = result {
            let master = &mut self.apps[app].master;
            (master.connection, master.error) = (None, Some(simple_name(&error).to_owned()));
        }
    }

    /// The app of this name, once its AM has registered.
    pub(super) fn running(&mut self, name: &str) -> usize {
        let app = self.app(name);
        self.tick_until(&format!("the AM of {name} to register"), |world| {
            assert_eq!(world.apps[app].master.error, None, "the AM of {name} has stopped");
            world.apps[app].master.connection.is_some()
        });
        app
    }

    pub(super) fn register(&mut self, app: usize) -> Result<proto::RegisterMasterReply, RpcError> {
        let request =
            proto::RegisterMasterRequest { host: Some("127.0.0.1".into()), port: Some(-1), ..Default::default() };
        self.call(app, "registerApplicationMaster", &request)
    }

    /// `skew` is added to the right response id.
    pub(super) fn allocate(&mut self, app: usize, request: proto::AllocateRequest, skew: i32) -> Result<(), RpcError> {
        let response_id = self.apps[app].master.response_id;
        let request = proto::AllocateRequest { response_id: Some(response_id + skew), ..request };
        let reply: proto::AllocateReply = self.call(app, "allocate", &request)?;
        if self.apps[app].echoes {
            assert_eq!(
                self.call::<proto::AllocateReply>(app, "allocate", &request)?,
                reply,
                "a repeat got another reply"
            );
        }
        assert_eq!(reply.response_id(), response_id + 1);
        self.apps[app].master.response_id += 1;
        self.absorb(app, reply);
        Ok(())
    }

    pub(super) fn unregister(&mut self, app: usize, status: proto::FinalStatus) -> Result<(), RpcError> {
        let request = proto::FinishMasterRequest { final_status: Some(status.into()), ..Default::default() };
        assert!(self.call::<proto::FinishMasterReply>(app, "finishApplicationMaster", &request)?.done());
        self.end_master(app, 0);
        Ok(())
    }

    pub(super) fn end_master(&mut self, app: usize, exit: i32) {
        self.apps[app].master.connection = None;
        if let Some(id) = self.apps[app].master.container {
            self.container(id).unwrap().stop(exit);
        }
    }

    /// Starts a granted container on its node.
    pub(super) fn adopt(&mut self, app: usize, granted: &proto::Container) {
        let (node, claims) = self.admit(granted);
        assert_eq!(claims.container.app(), self.apps[app].id, "an app was given another's container");
        assert!(self.container(claims.container).is_none(), "{} was granted twice", claims.container);
        self.containers.push(Container {
            id: claims.container,
            app,
            node,
            is_master: claims.is_master,
            priority: granted.priority.unwrap_or_default().value(),
            request: granted.request_id(),
            size: granted.size.clone().unwrap(),
            version: granted.version(),
            exit_on_node: None,
            exit_heard: None,
            is_released: false,
            is_warned: false,
            is_forgotten: false,
        });
    }

    fn call<R: Message + Default>(&mut self, app: usize, method: &str, request: &impl Message) -> Result<R, RpcError> {
        self.rig.master(self.apps[app].master.connection.as_mut().unwrap(), method, request)
    }

    fn connect(&mut self, app: usize) -> Result<(), RpcError> {
        let master = &mut self.apps[app].master;
        master.connection = Some(self.rig.log_in(master.token.as_ref().unwrap())?);
        let welcome = self.register(app)?;
        let master = &mut self.apps[app].master;
        master.inherited = welcome.inherited.len();
        master.node_tokens.extend(welcome.node_tokens.into_iter().filter_map(|entry| entry.node));
        Ok(())
    }

    fn absorb(&mut self, app: usize, reply: proto::AllocateReply) {
        self.apps[app].master.node_tokens.extend(reply.node_tokens.iter().filter_map(|entry| entry.node.clone()));
        for granted in &reply.granted {
            let node = granted.node.as_ref().unwrap();
            assert!(self.apps[app].master.node_tokens.contains(node), "a container on {node:?} came with no NMToken");
            self.adopt(app, granted);
        }
        for proto::UpdatedContainer { container: updated, .. } in &reply.updated {
            let container = self.container(updated.id.to_model().unwrap()).unwrap();
            (container.size, container.version) = (updated.size.clone().unwrap(), updated.version());
        }
        for status in &reply.completed {
            let id = status.id.to_model().unwrap();
            assert!(self.apps[app].master.completions.insert(id), "an attempt heard twice that {id} had completed");
            if let Some(container) = self.container(id) {
                container.exit_heard = Some(status.exit_status());
            }
        }
        let proto::Preemption { fixed, negotiable } = reply.preemption.clone().unwrap_or_default();
        for victim in [fixed.unwrap_or_default().victims, negotiable.unwrap_or_default().victims].concat() {
            if let Some(container) = self.container(victim.container.to_model().unwrap()) {
                container.is_warned = true;
            }
        }
        let app = &mut self.apps[app];
        app.rejected += reply.rejected.len();
        app.master.token = reply.master_token.clone().or(app.master.token.take());
        app.master.last_reply = Some(reply);
    }
}
