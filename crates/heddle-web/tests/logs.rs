//! The log route of a real node, over a real socket.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use heddle_conf::{NodeSettings, write_properties};
use heddle_nm::NodeManager;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

const CONTAINER: &str = "container_1_0001_01_000001";

struct Rig {
    node: NodeManager,
    server: JoinHandle<()>,
    logs: PathBuf,
    root: TempDir,
    _silent_rm: TcpListener,
}

struct Reply {
    status: u16,
    head: String,
    body: Vec<u8>,
}

impl Rig {
    async fn new() -> Rig {
        let (root, rm) = (TempDir::new().unwrap(), TcpListener::bind("127.0.0.1:0").await.unwrap());
        let folder = root.path().display();
        let properties = [
            ("yarn.resourcemanager.resource-tracker.address", rm.local_addr().unwrap().to_string()),
            ("yarn.nodemanager.address", "127.0.0.1:0".into()),
            ("yarn.nodemanager.webapp.address", "127.0.0.1:0".into()),
            ("yarn.nodemanager.local-dirs", format!("{folder}/local")),
            ("yarn.nodemanager.log-dirs", format!("{folder}/logs1,{folder}/logs2")),
        ];
        write_properties(&root.path().join("yarn-site.xml"), properties).unwrap();
        let node = NodeManager::start(NodeSettings::load(root.path()).unwrap().settings).await.unwrap();
        let logs = root.path().join("logs2/application_1_0001").join(CONTAINER);
        fs::create_dir_all(&logs).and_then(|()| fs::write(logs.join("stdout"), "0123456789")).unwrap();
        Rig {
            server: tokio::spawn(
                heddle_web::Front::open(&node.view().settings().web_access).await.unwrap().serve_node(&node),
            ),
            node,
            logs,
            root,
            _silent_rm: rm,
        }
    }

    async fn get(&self, path: &str) -> Reply {
        let mut stream = TcpStream::connect(self.node.web_address()).await.unwrap();
        stream.write_all(format!("GET /ws/v1/node/{path} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).await.unwrap();
        let body = bytes.split_off(bytes.windows(4).position(|four| four == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap();
        Reply { status: head[9..12].parse().unwrap(), head, body }
    }

    async fn log(&self, name: &str) -> Reply {
        self.get(&format!("containers/{CONTAINER}/logs/{name}")).await
    }
}

#[tokio::test]
async fn a_log_comes_in_hadoops_format_by_either_route() {
    let rig = Rig::new().await;
    let title = format!("Container: {CONTAINER} on {}", rig.node.id());
    let cases = [
        ("", "0123456789"),
        ("?size=3", "012"),
        ("?size=-3", "789"),
        ("?size=0", ""),
        ("?size=-9223372036854775808", "0123456789"),
    ];
    for (query, content) in cases {
        let reply = rig.log(&format!("stdout{query}")).await;
        assert!(reply.head.contains("text/plain") && reply.head.contains("nosniff"));
        assert!(!reply.head.contains("heddle-log-offset"));
        assert_eq!(rig.get(&format!("containerlogs/{CONTAINER}/stdout{query}")).await.body, reply.body);
        let body = String::from_utf8(reply.body).unwrap();
        let (before, rest) = body.split_once("LogLastModifiedTime:").unwrap();
        let (time, after) = rest.split_once('\n').unwrap();
        assert_eq!(
            before,
            format!("{title}\nLogAggregationType: LOCAL\n{}\nLogType:stdout\n", "=".repeat(title.len()))
        );
        assert_eq!(time.len(), "Thu Jan 01 00:00:00 +0000 1970".len());
        assert_eq!(
            after,
            format!("LogLength:10\nLogContents:\n{content}End of LogType:stdout.\n{}\n\n", "*".repeat(71))
        );
    }
}

#[tokio::test]
async fn an_offset_gives_the_bare_bytes_from_there() {
    let rig = Rig::new().await;
    let content: Vec<u8> = (0..300_000_u32).map(|n| (n % 251) as u8).collect();
    fs::write(rig.logs.join("stderr"), &content).unwrap();
    for offset in [0, 7, 300_000, usize::MAX] {
        let reply = rig.log(&format!("stderr?offset={offset}")).await;
        assert!(reply.head.contains(&format!("heddle-log-offset: {offset}\r\n")), "{}", reply.head);
        assert!(reply.body == content[offset.min(content.len())..], "{offset}");
    }
    assert_eq!(rig.log("stdout?offset=2&size=3").await.body, b"234");
}

#[tokio::test]
async fn nothing_outside_the_containers_folder_is_served() {
    let rig = Rig::new().await;
    let secret = rig.root.path().join("yarn-site.xml");
    symlink(&secret, rig.logs.join("link")).unwrap();
    symlink(rig.root.path(), rig.logs.with_file_name("container_1_0001_01_000002")).unwrap();
    fs::create_dir(rig.logs.join("folder")).unwrap();
    let absolute = secret.to_str().unwrap().replace('/', "%2F");
    for name in
        ["absent", "link", "folder", "..", "..%2F..%2F..%2Fyarn-site.xml", &absolute, "stdout%00", &"x".repeat(300)]
    {
        assert_eq!(rig.log(name).await.status, 404, "{name}");
    }
    assert_eq!(rig.get("containers/container_1_0001_01_000002/logs/yarn-site.xml").await.status, 404);
    assert_eq!(rig.get("containers/..%2F../logs/yarn-site.xml").await.status, 400);
    for query in ["size=x", "offset=-1", "format=html"] {
        assert_eq!(rig.log(&format!("stdout?{query}")).await.status, 400, "{query}");
    }
}

#[tokio::test]
async fn serving_ends_with_the_node() {
    let rig = Rig::new().await;
    let mut idle = TcpStream::connect(rig.node.web_address()).await.unwrap();
    assert_eq!(rig.log("stdout").await.status, 200);
    rig.node.shutdown().await;
    rig.server.await.unwrap();
    assert_eq!(idle.read(&mut [0]).await.unwrap(), 0);
}
