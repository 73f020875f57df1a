//! A caller, once known.

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Whose rights apply.
    pub user: Arc<str>,
    /// The principal that `user` is short for, or else the same.
    pub full_name: Arc<str>,
    /// The full name of the service that acts for the user.
    pub real_name: Option<Arc<str>>,
    pub proof: Proof,
    pub from: IpAddr,
}

/// How a caller, or the service that acts for them, logged in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// A visitor who gave no name, and is taken for the static user.
    Anonymous,
    /// A name, taken on trust.
    Name,
    Kerberos,
    /// A delegation token.
    Token,
}

impl Identity {
    pub fn new(user: &str, proof: Proof, from: IpAddr) -> Identity {
        let user: Arc<str> = user.into();
        Identity { full_name: user.clone(), user, real_name: None, proof, from }
    }
}

/// A user on this machine, taken on trust.
impl From<&str> for Identity {
    fn from(user: &str) -> Identity {
        Identity::new(user, Proof::Name, Ipv4Addr::LOCALHOST.into())
    }
}
