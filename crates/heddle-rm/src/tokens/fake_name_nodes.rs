//! Takes the place of `name_nodes` in this crate's tests. It gives anyone a token, whose password is their name.

use std::time::Duration;

use heddle_conf::RenewalSettings;
use heddle_model::Time;
use heddle_wire::proto;
use heddle_wire::rpc::CallError;
use heddle_wire::token::HdfsToken;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::cluster::Cluster;

const DAY: Duration = Duration::from_secs(86_400);

pub(super) struct NameNodes<'a> {
    pub(super) cluster: &'a Cluster,
    pub(super) settings: &'a RenewalSettings,
    pub(super) turns: &'a Semaphore,
}

impl NameNodes<'_> {
    pub(super) async fn renew(&self, _: &proto::Token) -> Result<Time, CallError> {
        Ok(self.cluster.now() + DAY)
    }

    pub(super) async fn cancel(&self, _: &proto::Token) -> Result<(), CallError> {
        Ok(())
    }

    /// It takes a while, so that calls overlap.
    pub(super) async fn get(&self, service: &str, user: &str) -> Result<proto::Token, CallError> {
        let _turn = self.turns.acquire().await;
        sleep(self.settings.timeout / 10).await;
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        // The first byte says that eight follow.
        let time = |time: Time| [&[0x88][..], &time.0.to_be_bytes()].concat();
        let (now, renewer) = (self.cluster.now(), self.cluster.gate.own_user());
        let identifier = [vec![0], text(user), text(renewer), text(""), time(now), time(now + 7 * DAY)].concat();
        Ok(proto::Token {
            identifier: identifier.into(),
            password: user.to_owned().into(),
            kind: HdfsToken::KIND.to_owned(),
            service: service.to_owned(),
        })
    }

    pub(super) async fn default_service(&self) -> Option<String> {
        Some("ha-hdfs:test".to_owned())
    }
}
