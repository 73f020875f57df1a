//! The four RPC ports. Messages become model values here, so that the core sees none.

mod admin;
mod allocate;
mod app_changes;
mod app_reports;
mod asks;
mod attributes;
mod changes;
mod client;
mod cluster_reports;
mod constraints;
mod labels;
mod listing;
mod load;
mod master;
mod queue_reports;
mod registration;
mod reservations;
mod resubmit;
mod signer;
mod submit;
#[cfg(test)]
mod tests;
mod tracker;

use heddle_wire::rpc::RpcError;

pub(crate) use self::admin::AdminService;
pub(crate) use self::app_changes::format_time;
pub(crate) use self::app_reports::AppReports;
pub(crate) use self::client::ClientService;
pub(crate) use self::labels::{exclusivity, labelled_nodes};
pub(crate) use self::master::MasterService;
pub(crate) use self::reservations::Reservations;
pub(crate) use self::resubmit::recall_submission;
pub(crate) use self::signer::Signer;
pub(crate) use self::tracker::TrackerService;

/// A user's budget is charged an op for a call, and one for so many bytes of its request and its reply.
const BYTES_PER_OP: usize = 500;

/// Where a call stands in a conversation whose replies are numbered.
enum Turn {
    Next,
    /// The last reply was lost, and is to be sent again.
    Repeat,
    OutOfStep,
}

impl Turn {
    fn of(seen_by_caller: i32, last_sent: i32) -> Turn {
        if seen_by_caller == last_sent {
            Turn::Next
        } else if next_response_id(seen_by_caller) == last_sent {
            Turn::Repeat
        } else {
            Turn::OutOfStep
        }
    }
}

fn next_response_id(id: i32) -> i32 {
    id.wrapping_add(1) & i32::MAX
}

/// Not "no such method", which would send a client that has several RMs round all of them.
fn unsupported(method: &str) -> RpcError {
    RpcError::yarn(format!("This ResourceManager is Heddle, which does not support {method}"))
}

/// For an operator's change that was refused.
fn unchanged(why: impl std::fmt::Display) -> RpcError {
    RpcError::yarn(format!("Nothing was changed: {why}"))
}
