//! An S3 server for one test: moto's, on loopback, with the bucket `jobs`.

use std::env;
use std::io::{Read, Write};
use std::net::TcpStream;

use heddle_conf::FileSettings;
use heddle_files::Files;
use heddle_testing::free_addresses;

use crate::daemons::await_port;
use crate::sandbox::{Process, Sandbox};

pub(crate) struct S3 {
    _server: Process,
    address: String,
    /// What a client needs in its configuration.
    keys: [(&'static str, String); 3],
    sandbox: Sandbox,
}

impl S3 {
    pub(crate) fn start() -> S3 {
        let ([address], sandbox) = (free_addresses(), Sandbox::new());
        let (host, port) = address.split_once(':').unwrap();
        let mut python = sandbox.command("python3");
        python.env("PYTHONPATH", env::var("HEDDLE_S3").expect("HEDDLE_S3")).env("AWS_EC2_METADATA_DISABLED", "true");
        let mut server = Process::spawn(python.args(["-m", "moto.server", "-H", host, "-p", port]));
        await_port(&mut server, &address);

        let iam = |action: &str| {
            let form = "Content-Type: application/x-www-form-urlencoded\r\n";
            send(&address, "iam", "POST /", form, &format!("Version=2010-05-08&UserName=node&Action={action}"))
        };
        let policy = r#"{"Version":"2012-10-17","Statement":[{"Effect":"Allow","Action":"s3:*","Resource":"*"}]}"#;
        iam("CreateUser");
        iam(&format!("PutUserPolicy&PolicyName=all&PolicyDocument={policy}"));
        let made = iam("CreateAccessKey");
        let element = |name| made.split_once(&format!("<{name}>")).unwrap().1.split('<').next().unwrap().to_owned();
        let keys = [
            ("fs.s3a.endpoint", format!("http://{address}")),
            ("fs.s3a.bucket.jobs.access.key", element("AccessKeyId")),
            ("fs.s3a.bucket.jobs.secret.key", element("SecretAccessKey")),
        ];
        let s3 = S3 { _server: server, address, keys, sandbox };
        s3.put("", "");
        s3
    }

    /// Stores an object that anyone may read, without Heddle's help. Not after `check_signatures`.
    pub(crate) fn put(&self, key: &str, content: &str) {
        send(&self.address, "s3", &format!("PUT /jobs/{key}"), "x-amz-acl: public-read\r\n", content);
    }

    /// From now on, every request must be signed with the right keys.
    pub(crate) fn check_signatures(&self) {
        send(&self.address, "s3", "POST /moto-api/reset-auth", "Content-Type: text/plain\r\n", "0");
    }

    pub(crate) fn keys(&self) -> Vec<(&str, &str)> {
        self.keys.iter().map(|(key, value)| (*key, value.as_str())).collect()
    }

    /// With `more` after the server's own keys.
    pub(crate) fn files(&self, more: &[(&str, &str)]) -> Files {
        heddle_conf::write_properties(&self.sandbox.path("core-site.xml"), [&self.keys(), more].concat()).unwrap();
        Files::new(FileSettings::load(&self.sandbox.path("")).unwrap().settings)
    }
}

/// The server picks a service by the scope of a signature, even while it checks none.
fn send(address: &str, service: &str, line: &str, headers: &str, body: &str) -> String {
    let scope = format!("Credential=none/20300101/us-east-1/{service}/aws4_request");
    let signature = format!("Authorization: AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature=none");
    let (mut stream, length) = (TcpStream::connect(address).unwrap(), body.len());
    let head = format!("{line} HTTP/1.0\r\nHost: {address}\r\n{signature}\r\n{headers}Content-Length: {length}");
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
    let mut response = String::new();
    stream.read_to_string(&mut response).unwrap();
    assert_eq!(response.split(' ').nth(1), Some("200"), "{response}");
    response
}
