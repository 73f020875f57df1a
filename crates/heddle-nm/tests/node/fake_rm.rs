//! An RM that records what it is told and answers with whatever a test has queued.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use heddle_wire::rpc::{self, Auth, Limits, RpcError, Service, decode, encode};
use heddle_wire::token::SigningKey;
use heddle_wire::{proto, protocol};
use parking_lot::Mutex;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub(crate) struct FakeRm(pub(crate) Mutex<State>);

pub(crate) struct State {
    pub(crate) id: i64,
    pub(crate) container_key: SigningKey,
    pub(crate) node_key: SigningKey,
    pub(crate) interval_ms: i64,
    /// Fails every call while it is set.
    pub(crate) outage: Option<RpcError>,
    pub(crate) failed_calls: usize,
    pub(crate) on_register: proto::NodeAction,
    pub(crate) orders: VecDeque<proto::HeartbeatReply>,
    pub(crate) registrations: Vec<proto::RegisterNodeRequest>,
    pub(crate) heartbeats: Vec<proto::NodeStatus>,
    pub(crate) uploads: Vec<proto::UploadReport>,
    pub(crate) unregistered: bool,
}

impl FakeRm {
    pub(crate) fn serve(listener: TcpListener) -> (Arc<FakeRm>, SocketAddr) {
        let rm = Arc::new(FakeRm(Mutex::new(State {
            id: 1,
            container_key: SigningKey::new(10, b"containers"),
            node_key: SigningKey::new(20, b"nodes"),
            interval_ms: 10,
            outage: None,
            failed_calls: 0,
            on_register: proto::NodeAction::Normal,
            orders: VecDeque::new(),
            registrations: Vec::new(),
            heartbeats: Vec::new(),
            uploads: Vec::new(),
            unregistered: false,
        })));
        let address = listener.local_addr().unwrap();
        tokio::spawn(rpc::serve(listener, rm.clone(), Limits::default(), CancellationToken::new()));
        (rm, address)
    }
}

impl Service for FakeRm {
    type Caller = ();
    const PROTOCOLS: &'static [&'static str] = &[protocol::TRACKER];
    const AUTH: Auth<Self> = Auth::User(|_, _| Ok(()));

    async fn call(&self, (): &mut (), method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let mut state = self.0.lock();
        if let Some(error) = state.outage.clone() {
            state.failed_calls += 1;
            return Err(error);
        }
        match method {
            "registerNodeManager" => {
                state.registrations.push(decode(request)?);
                Ok(encode(&proto::RegisterNodeReply {
                    container_key: Some((&state.container_key).into()),
                    node_key: Some((&state.node_key).into()),
                    action: Some(state.on_register.into()),
                    rm_id: Some(state.id),
                    diagnostics: Some("not on\nthe list".into()),
                    ..Default::default()
                }))
            }
            "nodeHeartbeat" => {
                let request: proto::HeartbeatRequest = decode(request)?;
                let news = |known: Option<proto::MasterKey>, key: &SigningKey| {
                    (known.unwrap().id() != key.id()).then(|| key.into())
                };
                let status = request.status.unwrap();
                let reply = proto::HeartbeatReply {
                    response_id: Some(status.response_id() + 1),
                    container_key: news(request.container_key, &state.container_key),
                    node_key: news(request.node_key, &state.node_key),
                    interval_ms: Some(state.interval_ms),
                    ..state.orders.pop_front().unwrap_or_default()
                };
                state.heartbeats.push(status);
                state.uploads.extend(request.uploads);
                Ok(encode(&reply))
            }
            "unRegisterNodeManager" => {
                state.unregistered = true;
                Ok(encode(&proto::Empty {}))
            }
            _ => Err(RpcError::no_such_method(method)),
        }
    }
}
