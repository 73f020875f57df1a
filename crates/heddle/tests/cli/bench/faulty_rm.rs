//! An RM that knows one node and one app, and makes one mistake.

use std::sync::Arc;

use bytes::Bytes;
use heddle_model::{AppId, AttemptId, NodeId, Resource, Time};
use heddle_wire::rpc::{self, Auth, RpcError, Service, decode, encode};
use heddle_wire::token::{ContainerToken, MasterToken, SigningKey};
use heddle_wire::{ToModel, proto, protocol};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio_util::sync::CancellationToken;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fault {
    Overcommits,
    GrantsTwice,
    GrantsTooLittle,
    GrantsElsewhere,
    CompletesTwice,
    Preempts,
    SignsWithAnotherKey,
    SignsForAnotherContainer,
}

/// It serves until it is dropped.
pub(super) struct FaultyRm {
    /// For clients and nodes.
    pub(super) open_address: String,
    pub(super) scheduler_address: String,
    state: Arc<State>,
    _runtime: Runtime,
}

struct State {
    fault: Fault,
    key: SigningKey,
    node: Mutex<Option<NodeId>>,
    is_app_running: Mutex<bool>,
}

struct OpenPort(Arc<State>);
struct SchedulerPort(Arc<State>);

const ATTEMPT: AttemptId = AttemptId { app: AppId { cluster: 1, number: 1 }, number: 1 };

impl FaultyRm {
    pub(super) fn start(fault: Fault) -> FaultyRm {
        let key = SigningKey::new(1, b"genuine");
        let state = Arc::new(State { fault, key, node: Mutex::default(), is_app_running: Mutex::default() });
        let runtime = Runtime::new().unwrap();
        let open_address = serve(&runtime, OpenPort(state.clone()));
        let scheduler_address = serve(&runtime, SchedulerPort(state.clone()));
        FaultyRm { open_address, scheduler_address, state, _runtime: runtime }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.state.node.lock().is_none() && !*self.state.is_app_running.lock()
    }
}

fn serve(runtime: &Runtime, service: impl Service) -> String {
    let _within = runtime.enter();
    let listener = rpc::listen("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    runtime.spawn(rpc::serve(listener, Arc::new(service), rpc::Limits::default(), CancellationToken::new()));
    address
}

impl Service for OpenPort {
    type Caller = ();

    const PROTOCOLS: &'static [&'static str] = &[protocol::CLIENT, protocol::TRACKER];
    const AUTH: Auth<Self> = Auth::User(|_, _| Ok(()));

    fn protocol_of(method: &str) -> &'static str {
        if method.to_lowercase().contains("node") && method != "getClusterNodes" {
            protocol::TRACKER
        } else {
            protocol::CLIENT
        }
    }

    async fn call(&self, (): &mut (), method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let state = &self.0;
        Ok(match method {
            "registerNodeManager" => {
                *state.node.lock() = Some(decode::<proto::RegisterNodeRequest>(request)?.node.to_model()?);
                let key = Some(proto::MasterKey::from(&state.key));
                encode(&proto::RegisterNodeReply { container_key: key.clone(), node_key: key, ..Default::default() })
            }
            "unRegisterNodeManager" => {
                *state.node.lock() = None;
                Bytes::new()
            }
            "getNewApplication" => encode(&proto::NewAppReply { app: Some(ATTEMPT.app.into()), maximum_size: None }),
            "getApplicationReport" => {
                *state.is_app_running.lock() = true;
                let report = proto::AppReport {
                    state: Some(proto::AppState::Accepted.into()),
                    attempt: Some(ATTEMPT.into()),
                    master_token: Some(state.key.sign(&MasterToken { attempt: ATTEMPT })),
                    ..Default::default()
                };
                encode(&proto::AppReply { report: Some(report) })
            }
            "forceKillApplication" => {
                *state.is_app_running.lock() = false;
                encode(&proto::KillReply { done: Some(true) })
            }
            _ => Bytes::new(),
        })
    }
}

impl Service for SchedulerPort {
    type Caller = ();

    const PROTOCOLS: &'static [&'static str] = &[protocol::MASTER];
    const AUTH: Auth<Self> = Auth::Token(|port, identifier| Ok(((), port.0.key.password(identifier))));

    async fn call(&self, (): &mut (), method: &str, _: Bytes) -> Result<Bytes, RpcError> {
        let state = &self.0;
        let (granted, exits): (Vec<i64>, &[i32]) = match state.fault {
            _ if method != "allocate" => return Ok(Bytes::new()),
            Fault::Overcommits => ((1..=1025).collect(), &[]),
            Fault::GrantsTwice => (vec![1, 1], &[]),
            Fault::CompletesTwice => (vec![1], &[0, 0]),
            Fault::Preempts => (vec![1], &[-102]),
            _ => (vec![1], &[]),
        };
        let completion = |&exit_status: &i32| proto::ContainerStatus {
            id: Some(ATTEMPT.container(1).into()),
            exit_status: Some(exit_status),
            ..Default::default()
        };
        Ok(encode(&proto::AllocateReply {
            granted: granted.into_iter().map(|number| state.grant(number)).collect(),
            completed: exits.iter().map(completion).collect(),
            ..Default::default()
        }))
    }
}

impl State {
    fn grant(&self, number: i64) -> proto::Container {
        let node = match self.fault {
            Fault::GrantsElsewhere => NodeId { host: "stranger".into(), port: 1 },
            _ => self.node.lock().clone().unwrap(),
        };
        let size = Resource::new(if self.fault == Fault::GrantsTooLittle { 512 } else { 1024 }, 1);
        let claims = ContainerToken {
            container: ATTEMPT.container(number + i64::from(self.fault == Fault::SignsForAnotherContainer)),
            node: node.clone(),
            user: "user0".into(),
            size,
            expires: Time(0),
            rm_id: 1,
            priority: 1,
            created: Time(0),
            is_master: false,
            version: 0,
            request_id: 0,
            extras: Default::default(),
        };
        let key = if self.fault == Fault::SignsWithAnotherKey { &SigningKey::new(1, b"other") } else { &self.key };
        proto::Container {
            id: Some(ATTEMPT.container(number).into()),
            node: Some((&node).into()),
            size: Some(size.into()),
            token: Some(key.sign(&claims)),
            ..Default::default()
        }
    }
}
