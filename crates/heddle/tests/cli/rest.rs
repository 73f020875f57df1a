//! Hadoop's REST API, and what guards it.

mod aggregation;
mod apps;
mod cluster;
mod errors;
mod guard;

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::cluster::Cluster;

const JSON: (&str, &str) = ("Content-Type", "application/json");
const WANTS_XML: (&str, &str) = ("Accept", "application/xml");

/// One daemon's web port. A path that does not start with a slash is below its API.
pub(crate) struct Api {
    address: String,
    base: &'static str,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    head: String,
    pub(crate) body: String,
}

impl Api {
    fn of(cluster: &Cluster) -> Api {
        Api::at(cluster.settings.web.to_string())
    }

    pub(crate) fn at(address: String) -> Api {
        Api { address, base: "/ws/v1/cluster" }
    }

    fn first_node(&self) -> Api {
        Api { address: text(&self.get("nodes")["nodes"]["node"][0]["nodeHTTPAddress"]), base: "/ws/v1/node" }
    }

    pub(crate) fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Reply {
        let path = if path.starts_with('/') { path.to_owned() } else { format!("{}/{path}", self.base) };
        let length = body.len().to_string();
        let usual = [("Host", &*self.address), ("Content-Length", &length)];
        let usual = usual.iter().filter(|(name, _)| headers.iter().all(|given| given.0 != *name));
        let head: String = usual.chain(headers).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let (mut stream, mut response) = (TcpStream::connect(&self.address).unwrap(), String::new());
        stream.write_all(format!("{method} {path} HTTP/1.0\r\n{head}\r\n{body}").as_bytes()).unwrap();
        stream.read_to_string(&mut response).unwrap();
        let (head, body) = response.split_once("\r\n\r\n").unwrap();
        Reply { status: head[9..12].parse().unwrap(), head: head.to_owned(), body: body.to_owned() }
    }

    pub(crate) fn fetch(&self, path: &str) -> Reply {
        self.send("GET", path, &[], "")
    }

    #[track_caller]
    pub(crate) fn get(&self, path: &str) -> Value {
        self.fetch(path).json(200)
    }

    /// Without its declaration.
    #[track_caller]
    fn xml(&self, path: &str) -> String {
        let reply = self.send("GET", path, &[WANTS_XML], "");
        assert_eq!(reply.header("content-type"), "application/xml;charset=utf-8");
        reply.body.split_once("?>").unwrap().1.to_owned()
    }

    fn post(&self, path: &str, body: &Value) -> Reply {
        self.send("POST", path, &[JSON], &body.to_string())
    }

    fn put(&self, path: &str, body: &Value) -> Reply {
        self.send("PUT", path, &[JSON], &body.to_string())
    }

    fn new_id(&self) -> String {
        text(&self.send("POST", "apps/new-application", &[], "").json(200)["application-id"])
    }

    /// Unless `fields` say otherwise, its AM takes 1 GiB and only sleeps.
    #[track_caller]
    pub(crate) fn submit(&self, user: &str, fields: Value) -> String {
        let (id, spec) = (self.new_id(), json!({"commands": {"command": "sleep 600"}}));
        let mut body =
            json!({"application-id": id, "resource": {"memory": 1024, "vCores": 1}, "am-container-spec": spec});
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let reply = self.post(&format!("apps?user.name={user}"), &body);
        assert_eq!(reply.status, 202, "{}", reply.body);
        assert_eq!(reply.header("location"), format!("http://{}/ws/v1/cluster/apps/{id}", self.address));
        id
    }

    #[track_caller]
    fn app(&self, id: &str) -> Value {
        self.get(&format!("apps/{id}"))["app"].take()
    }
}

impl Reply {
    #[track_caller]
    fn json(&self, status: u16) -> Value {
        assert_eq!(self.status, status, "{}", self.body);
        if self.body.is_empty() { Value::Null } else { serde_json::from_str(&self.body).unwrap() }
    }

    pub(crate) fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
    }

    /// `exception` lacks `Exception`.
    #[track_caller]
    fn assert_refused(&self, status: u16, exception: &str, words: &str) {
        let fault = self.json(status)["RemoteException"].take();
        assert!(text(&fault["javaClassName"]).ends_with(&format!(".{exception}Exception")), "{fault}");
        assert_eq!(fault["exception"], format!("{exception}Exception"));
        assert!(text(&fault["message"]).contains(words), "{fault}");
    }
}

#[track_caller]
fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text")).to_owned()
}

/// One field of each of a list's items. An absent list has none.
fn column(list: &Value, field: &str) -> Vec<String> {
    list.as_array().into_iter().flatten().map(|item| text(&item[field])).collect()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "{part} is not in {text}"));
}
