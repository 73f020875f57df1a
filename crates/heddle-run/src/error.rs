//! Why a run did not succeed. Each prints as one line.

use std::io;
use std::path::PathBuf;

use heddle_auth::KerberosError;
use heddle_model::AppId;
use heddle_wire::BadMessage;
use heddle_wire::rpc::RpcError;

use crate::UnknownUser;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot ship {path:?}: {reason}")]
    File { path: PathBuf, reason: String },
    #[error("a command's name cannot contain '=': to set a variable, use --env")]
    Assignment,
    #[error("the command and its environment take {length} bytes once quoted, and the limit is {limit}")]
    TooLong { length: usize, limit: usize },
    #[error(transparent)]
    User(#[from] UnknownUser),
    #[error("cannot log in with Kerberos: {0}; run kinit")]
    NoTicket(KerberosError),
    #[error("cannot reach the ResourceManager at {address}: {error}")]
    Unreachable { address: String, error: io::Error },
    #[error("the ResourceManager refused: {}", first_line(&.0.message))]
    Refused(RpcError),
    #[error("the ResourceManager's reply makes no sense: {0}")]
    Reply(#[from] BadMessage),
    #[error("{app} {how}: {}", first_line(diagnostics))]
    Ended { app: AppId, how: &'static str, diagnostics: String },
    #[error("the ResourceManager no longer knows {0}; it has probably restarted")]
    Forgotten(AppId),
    #[error("cannot kill {app}, which may run on until it expires: {reason}")]
    NotKilled { app: AppId, reason: String },
    #[error("{failed} of {total} tasks failed")]
    Tasks { failed: u32, total: u32, exit_code: u8 },
    #[error("cannot write the output: {0}")]
    Output(io::Error),
    #[error("stopped by signal {0}")]
    Signal(u8),
}

const SIGPIPE: u8 = 13;

impl Error {
    pub(crate) fn exit_code(&self) -> u8 {
        match self {
            Error::Tasks { exit_code, .. } => *exit_code,
            Error::Signal(number) => 128 + number,
            Error::Output(error) if error.kind() == io::ErrorKind::BrokenPipe => 128 + SIGPIPE,
            _ => 1,
        }
    }

    /// A reader that has seen enough needs no message, and a lone task has already been named.
    pub(crate) fn is_silent(&self) -> bool {
        match self {
            Error::Output(error) => error.kind() == io::ErrorKind::BrokenPipe,
            Error::Tasks { total, .. } => *total == 1,
            _ => false,
        }
    }
}

/// Diagnostics lead with the cause, and go on to traces and dumps.
pub(crate) fn first_line(text: &str) -> &str {
    text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or("no reason was given")
}

pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
