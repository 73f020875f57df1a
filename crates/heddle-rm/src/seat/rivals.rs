//! Which of the other RMs is active. They are asked, since a leader that has died keeps the lock for a while.

use std::time::Duration;

use heddle_auth::{Gate, Protection};
use heddle_conf::{Address, RmAddresses, RmSettings};
use heddle_wire::rpc::{CallError, Client, Login, Timeouts, class};
use heddle_wire::{proto, protocol};
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use tokio::time::Instant;

/// A leader that is slower than this is taken for frozen.
const PATIENCE: Duration = Duration::from_secs(1);
/// While none is active, they are asked no more often than this.
const FRESH_FOR: Duration = Duration::from_millis(100);

pub(super) struct Rivals {
    all: Vec<RmAddresses>,
    login: Login,
    protection: Vec<Protection>,
    /// With the time when it was asked for.
    last_answer: Mutex<Option<(Instant, Option<Address>)>>,
}

impl Rivals {
    pub(super) fn new(settings: &RmSettings, gate: &Gate) -> Rivals {
        let others = settings.ha.iter().flat_map(|ha| ha.rms.iter().filter(|rm| rm.id != ha.id));
        let (login, protection) = (Login::to_rm(gate), gate.protection().into());
        Rivals { all: others.cloned().collect(), login, protection, last_answer: Mutex::default() }
    }

    /// Its web address.
    pub(super) async fn active(&self) -> Option<Address> {
        let arrived = Instant::now();
        let mut last = self.last_answer.lock().await;
        // A caller may have come because the leader has just died, so only a newer answer can send it back there.
        let is_fresh = |(asked, active): &&(Instant, Option<Address>)| {
            *asked >= arrived || active.is_none() && asked.elapsed() < FRESH_FOR
        };
        if let Some((_, active)) = last.as_ref().filter(is_fresh) {
            return active.clone();
        }
        let asked = Instant::now();
        last.insert((asked, self.ask_all().await)).1.clone()
    }

    async fn ask_all(&self) -> Option<Address> {
        let client = |rm: &RmAddresses| Client::new(rm.admin.to_string(), protocol::FAILOVER, self.login.clone());
        let ask = |rm: &RmAddresses| ask(client(rm).with_protection(&self.protection), rm.web.clone());
        let mut calls: JoinSet<_> = self.all.iter().map(ask).collect();
        while let Some(answer) = calls.join_next().await {
            if let Ok(Some(web)) = answer {
                return Some(web);
            }
        }
        None
    }
}

async fn ask(client: Client, web: Address) -> Option<Address> {
    let mut client = client.with_timeouts(Timeouts { connect: PATIENCE, call: PATIENCE });
    let is_active = match client.call("getServiceStatus", &proto::Empty {}).await {
        Ok(proto::RoleReply { role, .. }) => role == i32::from(proto::Role::Active),
        // Hadoop's RM tells only its administrators. It is alive, at least.
        Err(error @ CallError::Remote(_)) => error.is(class::ACCESS_CONTROL),
        Err(CallError::Transport(_) | CallError::Kerberos(_)) => false,
    };
    is_active.then_some(web)
}
