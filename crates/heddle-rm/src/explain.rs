//! Why an app waits: the scheduler's reasons, with what only the edge knows about the nodes that it cannot use.

use std::sync::Arc;
use std::time::Duration;

use heddle_core::{AppRecord, Event};
use heddle_model::{AppId, AppState, AttemptState, NodeState};
use heddle_sched::Wait;

use crate::apps::AppLink;
use crate::cluster::Cluster;
use crate::nodes::NodeTable;

/// However many clients poll an app, the core explains it about this often.
const FRESH_FOR: Duration = Duration::from_millis(500);
const HOSTS_NAMED: usize = 5;
const LONGEST_HEALTH_REPORT: usize = 1000;

impl Cluster {
    /// Each wait with its whole sentence. `None` for an app that is not known.
    pub(crate) async fn explain(&self, app: AppId) -> Option<Vec<(Wait, String)>> {
        let link = self.apps.read().get(app)?.clone();
        self.freshen_waits(&link, &*link.record()?).await;
        let waits = link.waits();
        let nodes = self.nodes.read();
        Some(waits.iter().map(|wait| (wait.clone(), sentence(&nodes, wait))).collect())
    }

    pub(crate) async fn freshen_waits(&self, link: &AppLink, record: &AppRecord) {
        let explained_at = link.state.lock().waits.as_ref().map(|&(_, at)| at);
        if record.key.is_some() && explained_at.is_none_or(|at| self.now().since(at) >= FRESH_FOR) {
            self.inbox.send(Event::Explain { app: record.id() }).handled().await;
        }
    }

    /// For an app's report. It locks the nodes, and asks the core nothing.
    pub(crate) fn diagnostics(&self, link: &AppLink, record: &AppRecord) -> String {
        let waits = if is_held_back(record) { link.waits() } else { Arc::default() };
        waits.first().map_or_else(|| record.diagnostics.clone(), |wait| sentence(&self.nodes.read(), wait))
    }
}

/// Whether the app may be ACCEPTED because the scheduler has not let its AM in yet.
pub(crate) fn is_held_back(record: &AppRecord) -> bool {
    let lacks_container = record.attempt().is_some_and(|attempt| attempt.state == AttemptState::Scheduled);
    record.state == AppState::Accepted && (lacks_container || record.submission.is_unmanaged())
}

pub(crate) fn sentence(nodes: &NodeTable, wait: &Wait) -> String {
    let hosts = wait.cause.hosts().iter().filter_map(|host| about_host(nodes, host)).take(HOSTS_NAMED);
    let notes: Vec<String> = hosts.chain(wait.cause.blames_nodes().then(|| about_nodes(nodes)).flatten()).collect();
    let sentence = wait.to_string();
    if notes.is_empty() { sentence } else { format!("{}. {}.", sentence.trim_end_matches('.'), notes.join(". ")) }
}

/// `None` for a rack, and for a host that is in service.
fn about_host(nodes: &NodeTable, host: &str) -> Option<String> {
    let states: Vec<_> = nodes.on_host(host).map(|link| (link, link.state.lock().state)).collect();
    if host.starts_with('/') || states.iter().any(|&(_, state)| state == NodeState::Running) {
        return None;
    }
    Some(match states.iter().max_by_key(|(_, state)| state.is_active()) {
        None => format!("No node has registered from the host {host}; `yarn node -list -all` shows their names"),
        Some((link, NodeState::Unhealthy)) => {
            format!("The host {host} is UNHEALTHY: {}", excerpt(&link.state.lock().health.report))
        }
        Some((_, NodeState::Decommissioning)) => format!("The host {host} is DECOMMISSIONING"),
        Some((_, state)) => format!("The host {host} is down: it is {state}"),
    })
}

fn about_nodes(nodes: &NodeTable) -> Option<String> {
    let states = [
        (NodeState::Unhealthy, "unhealthy"),
        (NodeState::Lost, "lost"),
        (NodeState::Decommissioning, "decommissioning"),
        (NodeState::Decommissioned, "decommissioned"),
        (NodeState::Shutdown, "shut down"),
    ];
    let counts = states.into_iter().map(|(state, word)| (nodes.count(state), word)).filter(|&(count, _)| count > 0);
    let counts: Vec<String> = counts.map(|(count, word)| format!("{count} {word}")).collect();
    if counts.is_empty() {
        return (nodes.count(NodeState::Running) == 0).then(|| "No NodeManager has registered".to_owned());
    }
    let example = nodes.in_state(NodeState::Unhealthy).next();
    let example = example.map(|link| format!(". {} reports: {}", link.id, excerpt(&link.state.lock().health.report)));
    Some(format!("Nodes out of service: {}{}", counts.join(", "), example.unwrap_or_default()))
}

fn excerpt(report: &str) -> String {
    let words: Vec<&str> = report[..report.floor_char_boundary(LONGEST_HEALTH_REPORT)].split_whitespace().collect();
    words.join(" ").trim_end_matches('.').to_owned()
}
