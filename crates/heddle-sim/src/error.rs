//! Why a run ends without a report. Each prints as one line.

use std::io;
use std::time::Duration;

use heddle_model::{AppId, ContainerId, NodeId};
use heddle_wire::BadMessage;
use heddle_wire::fields::Garbled;
use heddle_wire::rpc::CallError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the ResourceManager failed a check: {0}")]
    Violation(#[from] Violation),
    #[error("the containers of {apps} apps need {needed} nodes: raise --nodes or lower --apps")]
    TooFewNodes { apps: usize, needed: usize },
    #[error("--containers is for the loads that hold them: steady, flood, scale and restart")]
    HoldsNothing,
    #[error(
        "the ResourceManager already has nodes ({0}), and fake ones would be given real work: use one that has none"
    )]
    HasNodes(i32),
    #[error("{method} to the ResourceManager at {address} failed: {}", first_line(&error.to_string()))]
    Call { method: &'static str, address: String, error: CallError },
    #[error("the ResourceManager's reply makes no sense: {0}")]
    Reply(String),
    #[error("the ResourceManager sent node {node} away: {}", first_line(reason))]
    Dismissed { node: NodeId, reason: String },
    #[error("{app} did not start in {queue}, a queue that --write-conf declares: {}", first_line(reason))]
    Rejected { app: AppId, queue: String, reason: String },
    #[error("gave up on {what} after {} s without progress, at {done} of {total}", waited.as_secs())]
    Stalled { what: &'static str, done: u64, total: u64, waited: Duration },
    #[error("the ResourceManager was still away when the measurement ended: {0}")]
    StillAway(String),
    #[error("no new ResourceManager came within {} s: restart it sooner, or raise --duration", .0.as_secs())]
    NoRestart(Duration),
    #[error(
        "gave up on the recovery after {} s: {nodes} nodes and {masters} AMs are back, and {charged} \
         apps are charged their containers",
        waited.as_secs()
    )]
    NotRecovered { nodes: u64, masters: u64, charged: u64, waited: Duration },
    #[error("cannot read the CPU time and memory of process {pid}: {error}")]
    Process { pid: u32, error: io::Error },
    #[error("apps ({apps}) and nodes ({nodes}) are left on the ResourceManager until they expire: {reason}")]
    LeftBehind { apps: usize, nodes: usize, reason: String },
}

/// Something that no correct RM does under these loads.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("node {node} is overcommitted, with containers of {used_mib} MiB in {size_mib} MiB")]
    Overcommitted { node: NodeId, used_mib: u64, size_mib: u64 },
    #[error("{0} was granted twice")]
    GrantedTwice(ContainerId),
    #[error("{0} was completed twice, or was never granted")]
    CompletedTwice(ContainerId),
    #[error("{container} was ended by the ResourceManager, with status {status}: {}", first_line(diagnostics))]
    Ended { container: ContainerId, status: i32, diagnostics: String },
    #[error("{container} is on {host:?}, which is not one of the load's nodes")]
    UnknownNode { container: ContainerId, host: String },
    #[error("{container} has {granted_mib} MiB, and the ask was for {asked_mib}")]
    TooSmall { container: ContainerId, granted_mib: u64, asked_mib: u64 },
    #[error("{container} has a token that its node would refuse: {reason}")]
    BadToken { container: ContainerId, reason: String },
}

impl Error {
    /// Whether the RM threw this exception.
    pub(crate) fn is(&self, class: &str) -> bool {
        matches!(self, Error::Call { error, .. } if error.is(class))
    }
}

impl From<prost::DecodeError> for Error {
    fn from(error: prost::DecodeError) -> Error {
        Error::Reply(error.to_string())
    }
}

impl From<BadMessage> for Error {
    fn from(error: BadMessage) -> Error {
        Error::Reply(error.to_string())
    }
}

impl From<Garbled> for Error {
    fn from(error: Garbled) -> Error {
        Error::Reply(error.to_string())
    }
}

/// Diagnostics lead with the cause, and go on to traces and dumps.
fn first_line(text: &str) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty());
    line.unwrap_or("no reason was given").replace(char::is_control, " ")
}
