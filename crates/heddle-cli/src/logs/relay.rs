//! The routes under `/logs`, through which Heddle's RM reads its nodes' logs.

use anyhow::{Context, Result, bail};
use heddle_model::{AppId, ContainerId};
use heddle_run::WebPort;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::Rm;

pub(super) struct Relay {
    port: WebPort,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Roll {
    pub(super) containers: Vec<Member>,
    /// How many more the app has had.
    pub(super) left_out: usize,
    /// Whether the RM knows the app only by its aggregated logs.
    #[serde(default)]
    pub(super) forgotten: bool,
    /// Why those may have more.
    pub(super) trouble: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Member {
    pub(super) container: String,
    pub(super) am: bool,
    pub(super) running: bool,
}

#[derive(Deserialize)]
pub(super) struct Folder {
    pub(super) node: String,
    pub(super) running: bool,
    pub(super) files: Vec<File>,
    pub(super) truncated: bool,
    pub(super) trouble: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct File {
    pub(super) name: String,
    pub(super) size: u64,
}

pub(super) struct Piece {
    pub(super) start: u64,
    pub(super) bytes: Vec<u8>,
}

/// The RM has answered, and says why one container's logs cannot be had.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub(super) struct Unavailable {
    /// As against out of reach.
    pub(super) is_absent: bool,
    message: String,
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Forbidden(String);

const NOT_HEDDLE: &str = "the ResourceManager does not relay logs, which only Heddle's does: use `yarn logs`";

impl Relay {
    pub(super) fn new(rm: &Rm) -> Relay {
        Relay { port: WebPort::new(&rm.settings) }
    }

    pub(super) async fn containers(&self, app: AppId) -> Result<Roll> {
        self.read(&format!("apps/{app}")).await
    }

    /// For an app of which the RM gave no report, but `error`. That stands unless the app has aggregated logs.
    pub(super) async fn containers_of_forgotten(&self, app: AppId, error: anyhow::Error) -> Result<Roll> {
        let says_more = |own: &anyhow::Error| {
            own.is::<Forbidden>() || own.downcast_ref::<Unavailable>().is_some_and(|trouble| !trouble.is_absent)
        };
        match self.containers(app).await {
            Ok(roll) if roll.forgotten => Ok(roll),
            Err(own) if says_more(&own) => Err(own),
            _ => Err(error),
        }
    }

    pub(super) async fn folder(&self, container: ContainerId) -> Result<Folder> {
        self.read(&container.to_string()).await
    }

    /// As much as the RM gives at once. A negative start is from the end.
    pub(super) async fn piece(&self, container: ContainerId, file: &str, start: i64) -> Result<Piece> {
        let route = format!("{container}/{}?start={start}", utf8_percent_encode(file, NON_ALPHANUMERIC));
        let (start, bytes) = self.get(&route).await?;
        Ok(Piece { start: start.context(NOT_HEDDLE)?, bytes })
    }

    async fn read<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        serde_json::from_slice(&self.get(route).await?.1).context(NOT_HEDDLE)
    }

    async fn get(&self, route: &str) -> Result<(Option<u64>, Vec<u8>)> {
        let (head, body) = self.port.get(&format!("/logs/{route}")).await?.into_parts();
        let header = |name: &str| head.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let message = || String::from_utf8_lossy(&body).trim_end().to_owned();
        match head.status.as_u16() {
            200 => Ok((header("x-log-start").parse().ok(), body.into())),
            _ if !header("content-type").starts_with("text/plain") => bail!(NOT_HEDDLE),
            status @ (404 | 502..=504) => bail!(Unavailable { is_absent: status == 404, message: message() }),
            403 => bail!(Forbidden(message())),
            _ => bail!(message()),
        }
    }
}
