//! Hadoop's own RPC client, RPC server and token classes against ours.

use std::process::Stdio;

use heddle_wire::rpc::{CallError, Client, Limits, Login, RpcError};
use heddle_wire::{Credentials, proto, protocol};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use crate::support::{ATTEMPT, Guarded, Open, Server, java, key, master_token};
use crate::tokens::{container_token, node_token};

#[tokio::test]
#[ignore = "needs Hadoop: run peers/test"]
async fn hadoop_and_heddle_understand_each_other() {
    let (open, guarded) = (Server::start(Open, Limits::default()), Server::start(Guarded, Limits::default()));
    let mut credentials = Credentials::default();
    credentials.set_token("master", master_token());
    credentials.set_token("node", key().sign(&node_token()));
    credentials.set_token("container", key().sign(&container_token()));

    let mut command = Command::from(java("Peer.java"));
    command.args([&open.address, &guarded.address, &hex::encode(credentials.to_bytes())]);
    let mut peer = command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(peer.stdout.take().unwrap()).lines();
    let mut next_line = async || lines.next_line().await.unwrap().expect("the peer has more to say");

    assert_eq!(next_line().await, format!("YARN_AM_RM_TOKEN {ATTEMPT} true"));
    assert_eq!(next_line().await, format!("NMToken {ATTEMPT} true"));
    assert_eq!(next_line().await, format!("ContainerToken {} true", container_token().container));
    assert_eq!(next_line().await, "ada has none");
    assert_eq!(next_line().await, "bob has none");
    assert_eq!(next_line().await, format!("{ATTEMPT} <memory:4096, vCores:3>"));

    let mut client = Client::new(next_line().await, protocol::MASTER, Login::Token(master_token()));
    let refused = client.call::<_, proto::AllocateReply>("allocate", &proto::AllocateRequest::default()).await;
    let expected = RpcError::invalid_master_request("Not now");
    assert!(matches!(&refused, Err(CallError::Remote(error)) if *error == expected), "{refused:?}");
    let request = proto::RegisterMasterRequest::default();
    let reply: proto::RegisterMasterReply = client.call("registerApplicationMaster", &request).await.unwrap();
    assert_eq!(reply.queue(), ATTEMPT.to_string());
}
