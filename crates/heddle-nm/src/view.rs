//! What a node knows, for readers outside this crate. Each read gives a copy.

use std::sync::Arc;

use heddle_conf::NodeSettings;
use heddle_model::{AppId, ContainerId, ExitStatus, NodeId, Resource, Time};

use crate::ledger::Record;
use crate::node::Node;
use crate::readers::AppAccess;

#[derive(Clone)]
pub struct View(pub(crate) Arc<Node>);

pub struct ContainerView {
    pub id: ContainerId,
    pub user: Arc<str>,
    pub size: Resource,
    /// Until then its files are being fetched.
    pub is_launched: bool,
    pub is_stopping: bool,
    /// With its diagnostics.
    pub end: Option<(ExitStatus, String)>,
}

impl View {
    pub fn id(&self) -> &NodeId {
        &self.0.id
    }

    pub fn web_port(&self) -> u16 {
        self.0.web_port
    }

    pub fn settings(&self) -> &NodeSettings {
        &self.0.settings
    }

    pub fn started(&self) -> Time {
        self.0.started
    }

    pub fn health_checked_at(&self) -> Time {
        self.0.health.verdict().checked
    }

    /// Those that have run a container here and have not ended, each with its user.
    pub fn apps(&self) -> Vec<(AppId, Arc<str>)> {
        self.0.apps_with_users()
    }

    /// Known for as long as the app's logs are on the node.
    pub fn app_access(&self, app: AppId) -> Option<AppAccess> {
        self.0.retention.readers.of(app)
    }

    /// In the order of their ids. One that has ended stays until its AM has heard so.
    pub fn containers(&self) -> Vec<ContainerView> {
        self.0.ledger.lock().records().map(describe).collect()
    }

    pub fn container(&self, id: ContainerId) -> Option<ContainerView> {
        self.0.ledger.lock().get(id).ok().map(describe)
    }
}

fn describe(record: &Record) -> ContainerView {
    ContainerView {
        id: record.token.container,
        user: record.token.user.clone(),
        size: record.token.size,
        is_launched: record.launched,
        is_stopping: record.control.is_stopping(),
        end: record.outcome.clone().map(|outcome| (outcome.status, outcome.diagnostics)),
    }
}
