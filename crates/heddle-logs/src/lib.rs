//! Aggregated logs, in Hadoop's layout and its default format.
//!
//! Each node uploads one file for an app, or several over time, into the app's folder of the [`Archive`]. A
//! [`LogWriter`] makes such a file, and [`AppLogs`] reads them all as one.

mod archive;
mod cache;
mod contents;
mod expiry;
mod reading;
mod tfile;
mod upload;
mod writer;

pub use archive::Archive;
#[cfg(feature = "fuzz")]
pub use contents::fuzz;
pub use reading::{AppLogs, StoredFolder, StoredLog};
pub use upload::Upload;
pub use writer::LogWriter;

/// Whose logs a file has, and whom else they let in. A list is users, a space, then groups.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Owner {
    pub user: String,
    pub view_acl: Option<String>,
    pub modify_acl: Option<String>,
}

const OWNER_KEY: &str = "APPLICATION_OWNER";
const ACL_KEY: &str = "APPLICATION_ACL";
const VIEW_ACL: &str = "VIEW_APP";
