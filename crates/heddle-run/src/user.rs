//! Who a command acts as.

use std::env;

#[derive(Debug, thiserror::Error)]
#[error("cannot tell who you are, so set HADOOP_USER_NAME: {0}")]
pub struct UnknownUser(whoami::Error);

/// `HADOOP_USER_NAME`, or else the user who runs this process.
pub fn user_name() -> Result<String, UnknownUser> {
    let named = env::var("HADOOP_USER_NAME").ok().filter(|name| !name.is_empty());
    named.map_or_else(whoami::username, Ok).map_err(UnknownUser)
}
