//! Asks Heddle's RM, on its web port, why an app waits.

use std::time::Duration;

use bytes::Bytes;
use heddle_model::AppId;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::StatusCode;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde::Deserialize;
use tokio::time::timeout;

use crate::error::root_cause;
use crate::login::user_name;

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub name: String,
    pub user: String,
    pub queue: String,
    pub state: String,
    pub final_status: String,
    pub diagnostics: String,
    pub waits: Vec<Wait>,
    /// The whole answer, as it came.
    #[serde(skip)]
    pub json: Bytes,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Wait {
    pub cause: String,
    pub sentence: String,
    pub apps_ahead: Option<usize>,
    pub key: Option<String>,
    pub value: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExplainError {
    #[error("cannot reach the ResourceManager's web port at {address} ({KEY}): {reason}")]
    Unreachable { address: String, reason: String },
    #[error("the ResourceManager at {address} does not know {app}; it may have ended long ago, or on another cluster")]
    UnknownApp { address: String, app: AppId },
    #[error("the ACLs of {0} do not let you view it; ask its owner or an administrator of its queue")]
    Forbidden(AppId),
    #[error("the server at {address} ({KEY}) answers {status} with no explanation; only Heddle's RM gives one")]
    NotHeddle { address: String, status: StatusCode },
}

const KEY: &str = "yarn.resourcemanager.webapp.address";
const PATIENCE: Duration = Duration::from_secs(20);
const MAX_ANSWER: usize = 64 << 20;

impl Explanation {
    /// `address` is `host:port`.
    pub async fn fetch(address: String, app: AppId) -> Result<Explanation, ExplainError> {
        let user: String = form_urlencoded::byte_serialize(user_name().unwrap_or_default().as_bytes()).collect();
        let url = format!("http://{address}/ws/v1/cluster/apps/{app}/explain?user.name={user}");
        let (status, json) = match timeout(PATIENCE, get(&url)).await.unwrap_or_else(|late| Err(late.into())) {
            Ok(answer) => answer,
            Err(error) => return Err(ExplainError::Unreachable { address, reason: root_cause(&*error) }),
        };
        match serde_json::from_slice::<Explanation>(&json) {
            Ok(explanation) => Ok(Explanation { json, ..explanation }),
            Err(_) if says_not_found(&json, app) => Err(ExplainError::UnknownApp { address, app }),
            Err(_) if status == StatusCode::FORBIDDEN => Err(ExplainError::Forbidden(app)),
            Err(_) => Err(ExplainError::NotHeddle { address, status }),
        }
    }
}

async fn get(url: &str) -> Result<(StatusCode, Bytes), Box<dyn std::error::Error + Send + Sync>> {
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let (head, body) = client.get(url.parse()?).await?.into_parts();
    Ok((head.status, Limited::new(body, MAX_ANSWER).collect().await?.to_bytes()))
}

/// Hadoop's RM answers 404 too, since it lacks the route, so the status alone does not tell.
fn says_not_found(json: &[u8], app: AppId) -> bool {
    let body: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    body["RemoteException"]["message"].as_str().is_some_and(|message| message.ends_with(&format!("{app} not found")))
}
