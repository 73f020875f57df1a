//! Asks Heddle's RM, on its web port, why an app waits.

use bytes::Bytes;
use heddle_model::AppId;
use hyper::StatusCode;
use serde::Deserialize;

use crate::web::{Unreachable, WebPort};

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
    #[error(transparent)]
    Unreachable(#[from] Unreachable),
    #[error("the ResourceManager at {address} does not know {app}; it may have ended long ago, or on another cluster")]
    UnknownApp { address: String, app: AppId },
    #[error("the ACLs of {0} do not let you view it; ask its owner or an administrator of its queue")]
    Forbidden(AppId),
    #[error("the server at {address} ({key}) answers {status} with no explanation; only Heddle's RM gives one")]
    NotHeddle { address: String, key: &'static str, status: StatusCode },
}

impl Explanation {
    pub async fn fetch(port: &WebPort, app: AppId) -> Result<Explanation, ExplainError> {
        let answer = port.get(&format!("/ws/v1/cluster/apps/{app}/explain")).await?;
        let address = port.address().to_owned();
        let (status, json) = (answer.status(), answer.into_body());
        match serde_json::from_slice::<Explanation>(&json) {
            Ok(explanation) => Ok(Explanation { json, ..explanation }),
            Err(_) if says_not_found(&json, app) => Err(ExplainError::UnknownApp { address, app }),
            Err(_) if status == StatusCode::FORBIDDEN => Err(ExplainError::Forbidden(app)),
            Err(_) => Err(ExplainError::NotHeddle { address, key: port.key, status }),
        }
    }
}

/// Hadoop's RM answers 404 too, since it lacks the route, so the status alone does not tell.
fn says_not_found(json: &[u8], app: AppId) -> bool {
    let body: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    body["RemoteException"]["message"].as_str().is_some_and(|message| message.ends_with(&format!("{app} not found")))
}
