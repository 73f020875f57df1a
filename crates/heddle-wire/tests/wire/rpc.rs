//! The server and the client against each other, and against peers that misbehave.

use std::io::ErrorKind;
use std::time::Duration;

use heddle_wire::proto::{self, ErrorCode, ReplyStatus};
use heddle_wire::protocol;
use heddle_wire::rpc::{self, CallError, Client, Limits, Login, RpcError, Timeouts, class};
use heddle_wire::token::{MasterToken, SigningKey};
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use crate::support::{ATTEMPT, Guarded, Open, Server, master_token};

const PREAMBLE: &[u8] = b"hrpc\x09\x00\x00";
const BRIEF: Duration = Duration::from_millis(30);
/// Far longer than anything takes, and shorter than every default limit.
const AMPLE: Duration = Duration::from_secs(20);

fn ada() -> Login {
    Login::User("ada".to_owned())
}

async fn who(client: &mut Client) -> Result<String, CallError> {
    client.call("who", &()).await
}

fn remote(outcome: Result<String, CallError>) -> RpcError {
    match outcome {
        Err(CallError::Remote(error)) => error,
        other => panic!("expected an exception, and got {other:?}"),
    }
}

fn transport(outcome: Result<String, CallError>) -> ErrorKind {
    match outcome {
        Err(CallError::Transport(error)) => error.kind(),
        other => panic!("expected a transport failure, and got {other:?}"),
    }
}

fn frame(call_id: i32, rest: &[u8]) -> Vec<u8> {
    let header = proto::CallHeader { call_id, encoding: Some(2), ..Default::default() };
    let body = [&header.encode_length_delimited_to_vec(), rest].concat();
    [&(body.len() as u32).to_be_bytes()[..], &body].concat()
}

fn opening() -> Vec<u8> {
    let user = proto::UserNames { effective: Some("ada".to_owned()), real: None };
    let introduction = proto::Introduction { user: Some(user), protocol: None };
    [PREAMBLE, &frame(-3, &introduction.encode_length_delimited_to_vec())].concat()
}

fn call(id: i32, method: &str, request: &impl Message) -> Vec<u8> {
    let target = proto::CallTarget { method: method.into(), protocol: protocol::CLIENT.into(), protocol_version: 1 };
    frame(id, &[target.encode_length_delimited_to_vec(), request.encode_length_delimited_to_vec()].concat())
}

async fn send(server: &Server, bytes: &[u8]) -> TcpStream {
    let mut stream = TcpStream::connect(&server.address).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

async fn reply(stream: &mut TcpStream) -> proto::ReplyHeader {
    let mut frame = vec![0; stream.read_u32().await.unwrap() as usize];
    stream.read_exact(&mut frame).await.unwrap();
    proto::ReplyHeader::decode_length_delimited(&frame[..]).unwrap()
}

/// What the server sends before it closes the connection.
async fn rest(mut stream: TcpStream) -> Vec<u8> {
    let mut rest = Vec::new();
    let closed = timeout(AMPLE, stream.read_to_end(&mut rest)).await.expect("the server closes the connection");
    assert!(closed.is_ok() || closed.is_err_and(|error| error.kind() == ErrorKind::ConnectionReset));
    rest
}

#[tokio::test]
async fn an_open_port_takes_a_name_and_a_guarded_one_a_token() {
    let (open, guarded) = (Server::start(Open, Limits::default()), Server::start(Guarded, Limits::default()));
    assert_eq!(who(&mut open.client(ada())).await.unwrap(), "ada");
    assert_eq!(who(&mut guarded.client(Login::Token(master_token()))).await.unwrap(), ATTEMPT.to_string());
    assert_eq!(remote(who(&mut open.client(Login::User(String::new()))).await).class, class::ACCESS_CONTROL);
    assert_eq!(remote(who(&mut guarded.client(ada())).await).class, class::ACCESS_CONTROL);
}

#[tokio::test]
async fn a_bad_token_is_refused() {
    let server = Server::start(Guarded, Limits::default());
    let claims = MasterToken { attempt: ATTEMPT };
    for (token, class) in [
        (SigningKey::new(-5, b"a guess").sign(&claims), "javax.security.sasl.SaslException"),
        (SigningKey::new(6, b"a secret").sign(&claims), class::INVALID_TOKEN),
        (proto::Token { identifier: "nonsense".into(), ..master_token() }, class::INVALID_TOKEN),
    ] {
        let mut client = server.client(Login::Token(token));
        assert_eq!(remote(who(&mut client).await).class, class);
        client.set_login(Login::Token(master_token()));
        assert!(who(&mut client).await.is_ok());
    }
}

#[tokio::test]
async fn sasl_cannot_be_skipped() {
    let server = Server::start(Guarded, Limits::default());
    let negotiate = proto::Sasl { step: proto::SaslStep::Negotiate.into(), ..Default::default() };
    let simple = proto::SaslOffer { method: "SIMPLE".to_owned(), ..Default::default() };
    let initiate = proto::Sasl { step: proto::SaslStep::Initiate.into(), payload: None, offers: vec![simple] };
    let [negotiate, initiate] = [negotiate, initiate].map(|sasl| frame(-33, &sasl.encode_length_delimited_to_vec()));
    for second in [&opening()[PREAMBLE.len()..], &call(0, "who", &()), &initiate, &negotiate] {
        let mut stream = send(&server, &[b"hrpc\x09\x00\xDF", &negotiate[..], second].concat()).await;
        assert_eq!(reply(&mut stream).await.call_id, 4_294_967_263);
        assert_eq!(reply(&mut stream).await.status(), ReplyStatus::Fatal);
    }
}

#[tokio::test]
async fn an_exception_leaves_the_connection_usable() {
    let server = Server::start(Open, Limits { connections: 1, ..Limits::default() });
    let mut client = server.client(ada());
    assert_eq!(remote(client.call("getApplicationReport", &()).await), RpcError::app_not_found("ada has none"));
    assert!(client.call::<_, ()>("fly", &()).await.unwrap_err().is(class::NO_SUCH_METHOD));
    assert!(who(&mut client).await.is_ok());
}

#[tokio::test]
async fn another_protocol_is_refused_by_name() {
    let server = Server::start(Open, Limits::default());
    let error = remote(who(&mut Client::new(&server.address, protocol::ADMIN, ada())).await);
    assert_eq!(error.class, "org.apache.hadoop.ipc.RpcNoSuchProtocolException");
    assert!(error.message.contains(protocol::CLIENT));
}

#[tokio::test]
async fn a_frame_may_be_as_long_as_the_limit() {
    let server = Server::start(Open, Limits { frame: 4 << 20, ..Limits::default() });
    let mut client = server.client(ada());
    let long = "0123456789".repeat(400_000);
    assert!(client.call::<_, String>("echo", &long).await.unwrap() == long);
    assert!(remote(client.call("echo", &long.repeat(2)).await).message.contains("over the limit of 4194304"));
    assert!(who(&mut client).await.is_ok());
}

#[tokio::test]
async fn calls_sent_together_are_answered_in_order_and_pings_are_not() {
    let server = Server::start(Open, Limits::default());
    let calls = [opening(), call(5, "who", &()), frame(-4, &[]), call(9, "fly", &()), call(2, "who", &())];
    let mut stream = send(&server, &calls.concat()).await;
    for expected in [(5, ReplyStatus::Success), (9, ReplyStatus::Error), (2, ReplyStatus::Success)] {
        let header = reply(&mut stream).await;
        assert_eq!((header.call_id, header.status()), expected);
    }
}

#[tokio::test]
async fn a_bad_frame_costs_only_its_own_connection() {
    let server = Server::start(Open, Limits::default());
    let mut bystander = server.client(ada());
    let later = |bytes: &[u8]| [&opening(), bytes].concat();
    for (bytes, code) in [
        (b"SSH-2.0-OpenSSH".to_vec(), ErrorCode::RpcVersion),
        (b"hrpc\x08\x00\x00".to_vec(), ErrorCode::RpcVersion),
        (b"hrpc\x09\x00\x07".to_vec(), ErrorCode::BadHeader),
        ([PREAMBLE, &(1u32 << 20).to_be_bytes()].concat(), ErrorCode::BadRequest),
        ([PREAMBLE, &call(0, "who", &())].concat(), ErrorCode::BadHeader),
        (later(&[0xFF; 4]), ErrorCode::BadRequest),
        (later(&[0; 4]), ErrorCode::BadRequest),
        (later(&[0, 0, 0, 2, 9, 0]), ErrorCode::BadRequest),
        (later(&[0, 0, 0, 3, 2, 0xFF, 0xFF]), ErrorCode::BadRequest),
        (later(&frame(0, &[])), ErrorCode::BadRequest),
        (later(&opening()[PREAMBLE.len()..]), ErrorCode::BadHeader),
    ] {
        let mut stream = send(&server, &bytes).await;
        let header = reply(&mut stream).await;
        assert_eq!((header.status(), header.error_code()), (ReplyStatus::Fatal, code), "{}", bytes.escape_ascii());
        assert_eq!(rest(stream).await, b"");
        assert!(who(&mut bystander).await.is_ok());
    }

    let mut truncated = send(&server, &later(&call(0, "who", &())[..20])).await;
    truncated.shutdown().await.unwrap();
    assert_eq!(rest(truncated).await, b"");
    assert!(rest(send(&server, b"GET / HTTP/1.1\r\n\r\n").await).await.starts_with(b"HTTP/1.1 404"));
    assert!(who(&mut bystander).await.is_ok());
}

#[tokio::test]
async fn silence_closes_a_connection_at_every_stage() {
    let usual = Limits::default();
    for (limits, bytes) in [
        (Limits { handshake: BRIEF, ..usual }, Vec::new()),
        (Limits { handshake: BRIEF, ..usual }, PREAMBLE.to_vec()),
        (Limits { stall: BRIEF, ..usual }, [opening(), vec![0, 0, 1, 0, 7]].concat()),
        (Limits { idle: BRIEF, ..usual }, opening()),
    ] {
        assert_eq!(rest(send(&Server::start(Open, limits), &bytes).await).await, b"");
    }
}

#[tokio::test]
async fn a_peer_that_does_not_read_is_dropped() {
    let server = Server::start(Open, Limits { stall: BRIEF, ..Limits::default() });
    let mut stream = send(&server, &opening()).await;
    let call = call(0, "echo", &"x".repeat(10_000));
    let refused = async { while stream.write_all(&call).await.is_ok() {} };
    timeout(AMPLE, refused).await.expect("the server closes the connection");
}

#[tokio::test]
async fn connections_past_the_limit_are_closed_until_one_ends() {
    let server = Server::start(Open, Limits { connections: 1, ..Limits::default() });
    let (mut first, mut second) = (server.client(ada()), server.client(ada()));
    who(&mut first).await.unwrap();
    transport(who(&mut second).await);
    drop(first);
    timeout(AMPLE, async { while who(&mut second).await.is_err() {} }).await.expect("the place is free again");
}

#[tokio::test]
async fn the_client_connects_again_after_the_server_has_closed() {
    let listener = rpc::listen("127.0.0.1:0".parse().unwrap()).unwrap().into_std().unwrap();
    let start = || Server::on(TcpListener::from_std(listener.try_clone().unwrap()).unwrap(), Open, Limits::default());
    let server = start();
    let mut client = server.client(ada());
    who(&mut client).await.unwrap();
    let witness = send(&server, &[opening(), call(0, "hang", &())].concat()).await;
    who(&mut client).await.unwrap();
    server.stop().await;
    assert_eq!(rest(witness).await, b"");

    let _server = start();
    tokio::time::sleep(BRIEF).await;
    assert_eq!(who(&mut client).await.unwrap(), "ada");
}

#[tokio::test]
async fn a_call_that_is_dropped_does_not_spoil_the_next() {
    let server = Server::start(Open, Limits::default());
    let mut client = server.client(ada());
    who(&mut client).await.unwrap();
    assert!(timeout(BRIEF, client.call::<_, ()>("hang", &())).await.is_err());
    assert_eq!(who(&mut client).await.unwrap(), "ada");
}

#[tokio::test]
async fn a_server_that_is_silent_or_no_rpc_server_is_a_transport_failure() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let client = |login| Client::new(&address, protocol::MASTER, login);

    let web_server = async {
        let (mut stream, _) = listener.accept().await.unwrap();
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").await.unwrap();
        stream
    };
    let mut caller = client(ada());
    let (outcome, _stream) = tokio::join!(who(&mut caller), web_server);
    assert_eq!(transport(outcome), ErrorKind::InvalidData);

    let mut caller = client(ada()).with_timeouts(Timeouts { call: BRIEF, ..Timeouts::default() });
    assert_eq!(transport(who(&mut caller).await), ErrorKind::TimedOut);
    let mut caller = client(Login::Token(master_token())).with_timeouts(Timeouts { connect: BRIEF, call: AMPLE * 9 });
    assert_eq!(transport(timeout(AMPLE, who(&mut caller)).await.unwrap()), ErrorKind::TimedOut);
}
