//! The scheduler port. Spark gives its AM the client's files, so AMs come here too.
//!
//! The member whose key signed an AM's token is the app's home, so these calls need no ZooKeeper.

use std::sync::Arc;

use bytes::Bytes;
use heddle_auth::Gate;
use heddle_wire::protocol;
use heddle_wire::rpc::{Auth, Login, RmClient, RpcError, Service};
use heddle_wire::token::{Claims, MasterToken, Password, TokenError};

use crate::Federation;
use crate::caller::{PATIENCE, relay};

pub(crate) struct SchedulerPort(pub(crate) Arc<Federation>);

pub(crate) struct Master {
    claims: MasterToken,
    key: i32,
    member: usize,
    link: RmClient,
}

impl Service for SchedulerPort {
    type Caller = Master;

    const PROTOCOLS: &'static [&'static str] = &[protocol::MASTER];
    const AUTH: Auth<Self> = Auth::Token(SchedulerPort::identify);

    fn gate(&self) -> Option<&Gate> {
        Some(&self.0.gate)
    }

    async fn call(&self, master: &mut Master, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        let member = &self.0.members[master.member];
        // An AM's connection can outlast its key, and the one to the member may have to be made again.
        if let Some(key) = member.key(master.key).is_none().then(|| member.newest_key()).flatten() {
            master.key = key.id();
            master.link.set_login(Login::Token(key.sign(&master.claims)));
        }
        relay(&self.0, master.member, &mut master.link, method, request).await
    }
}

impl SchedulerPort {
    fn identify(&self, identifier: &[u8]) -> Result<(Master, Password), RpcError> {
        let ((claims, key_id), members) = (MasterToken::from_identifier(identifier)?, &self.0.members);
        let Some((member, key)) = members.iter().enumerate().find_map(|(at, member)| Some((at, member.key(key_id)?)))
        else {
            // An AM gives up for good on a bad token, so that is said only when every member's keys are known.
            return Err(match members.iter().position(|member| !member.has_keys()) {
                Some(member) => RpcError::standby(self.0.failure(member, "its keys have not been read").0),
                None => TokenError::UnknownKey(key_id).into(),
            });
        };
        let (addresses, login) = (members[member].settings.scheduler.to_strings(), Login::Token(key.sign(&claims)));
        let link = RmClient::new(addresses, PATIENCE, protocol::MASTER, login);
        Ok((Master { claims, key: key_id, member, link }, key.password(identifier)))
    }
}
