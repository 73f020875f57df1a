//! Services to call, and a way to run Java.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use bytes::Bytes;
use heddle_model::{AppId, AttemptId};
use heddle_wire::rpc::{self, Auth, Client, Limits, Login, RpcError, Service};
use heddle_wire::token::{Claims, KeyRing, MasterToken, Password, SigningKey};
use heddle_wire::{proto, protocol};
use proptest::test_runner::{Config, RngSeed};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

pub(crate) const ATTEMPT: AttemptId = AttemptId { app: AppId { cluster: 1_700_000_000_000, number: 7 }, number: 2 };

pub(crate) fn key() -> SigningKey {
    SigningKey::new(-5, b"a secret")
}

pub(crate) fn master_token() -> proto::Token {
    key().sign(&MasterToken { attempt: ATTEMPT })
}

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub(crate) struct Open;
pub(crate) struct Guarded;

impl Service for Open {
    type Caller = String;
    const PROTOCOLS: &[&str] = &[protocol::CLIENT];
    const AUTH: Auth<Open> = Auth::User(|_, who| Ok(who.user.to_string()));

    async fn call(&self, user: &mut String, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        answer(user, method, request).await
    }
}

impl Service for Guarded {
    type Caller = AttemptId;
    const PROTOCOLS: &[&str] = &[protocol::MASTER];
    const AUTH: Auth<Guarded> = Auth::Token(Guarded::look_up);

    async fn call(&self, attempt: &mut AttemptId, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        answer(&attempt.to_string(), method, request).await
    }
}

impl Guarded {
    fn look_up(&self, identifier: &[u8]) -> Result<(AttemptId, Password), RpcError> {
        let (claims, key_id) = MasterToken::from_identifier(identifier)?;
        Ok((claims.attempt, KeyRing::new(key()).key(key_id)?.password(identifier)))
    }
}

async fn answer(caller: &str, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
    match method {
        "echo" => Ok(request),
        "hang" => std::future::pending().await,
        "who" => Ok(rpc::encode(&caller.to_owned())),
        "getApplicationReport" => Err(RpcError::app_not_found(format!("{caller} has none"))),
        "registerApplicationMaster" => Ok(rpc::encode(&proto::RegisterMasterReply {
            queue: Some(caller.to_owned()),
            maximum_size: Some(heddle_model::Resource::new(4096, 3).into()),
            ..Default::default()
        })),
        _ => Err(RpcError::no_such_method(method)),
    }
}

pub(crate) struct Server {
    pub(crate) address: String,
    protocol: &'static str,
    shutdown: CancellationToken,
    task: JoinHandle<()>,
}

impl Server {
    pub(crate) fn start<S: Service>(service: S, limits: Limits) -> Server {
        Server::on(rpc::listen("127.0.0.1:0".parse().unwrap()).unwrap(), service, limits)
    }

    pub(crate) fn on<S: Service>(listener: TcpListener, service: S, limits: Limits) -> Server {
        let (address, shutdown) = (listener.local_addr().unwrap().to_string(), CancellationToken::new());
        let task = tokio::spawn(rpc::serve(listener, Arc::new(service), limits, shutdown.clone()));
        Server { address, protocol: S::PROTOCOLS[0], shutdown, task }
    }

    pub(crate) fn client(&self, login: Login) -> Client {
        Client::new(&self.address, self.protocol, login)
    }

    pub(crate) async fn stop(self) {
        self.shutdown.cancel();
        self.task.await.unwrap();
    }
}

/// One of the programs in `java/`, on Hadoop's jars.
pub(crate) fn java(program: &str) -> Command {
    let jars = std::env::var("HEDDLE_HADOOP_JARS").expect("HEDDLE_HADOOP_JARS names the folder of Hadoop's jars");
    let mut command = Command::new("java");
    command.args(["-XX:TieredStopAtLevel=1", "-cp", &format!("{jars}/*")]);
    command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/wire/java").join(program));
    command
}
