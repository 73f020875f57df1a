//! What all callers share: the members, apps' homes, and new ids.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use heddle_auth::Gate;
use heddle_conf::{Problem, RouterSettings};
use heddle_model::{AppId, ReservationId, Time};
use heddle_store::Homes;
use heddle_wire::federation::MemberReport;
use heddle_wire::rpc::RpcError;
use parking_lot::Mutex;
use tokio::time::sleep;
use tracing::warn;

use crate::member::Member;

const SURVEY_PAUSE: Duration = Duration::from_millis(500);
const RETRY_PAUSE: Duration = Duration::from_secs(1);
const REMEMBERED_HOMES: usize = 100_000;

pub struct Federation {
    pub settings: RouterSettings,
    pub gate: Arc<Gate>,
    pub started: Time,
    pub(crate) members: Vec<Member>,
    pub(crate) homes: Homes,
    /// A home changes only after its member has forgotten the id.
    remembered: Mutex<HashMap<String, usize>>,
    /// The members' own ids could be equal, so the router has a timestamp of its own.
    last_id: tokio::sync::Mutex<AppId>,
}

/// A member or ZooKeeper is out of reach. It says which.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub(crate) String);

impl Federation {
    pub(crate) async fn open(settings: RouterSettings, gate: Gate) -> Result<Federation, Problem> {
        let (homes, started) = (Homes::new(&settings.zookeeper, &settings.path), now());
        let mut has_warned = false;
        let cluster = loop {
            match homes.take_stamp(now()).await {
                Ok(stamp) => break stamp,
                Err(heddle_store::Error::Unavailable(_)) if has_warned => {}
                Err(heddle_store::Error::Unavailable(why)) => warn!("{why}; trying until it answers"),
                Err(error) => return Err(Problem { origin: None, key: None, message: error.to_string() }),
            }
            has_warned = true;
            sleep(RETRY_PAUSE).await;
        };
        let members =
            Vec::from_iter(settings.members.iter().map(|member| Member::new(member.clone(), gate.own_user())));
        join_all(members.iter().map(Member::survey)).await;
        let (remembered, last_id) = (Mutex::default(), AppId { cluster, number: 0 }.into());
        Ok(Federation { settings, gate: gate.into(), started, members, homes, remembered, last_id })
    }

    /// In the order of the settings, by which members are numbered.
    pub fn reports(&self) -> Vec<MemberReport> {
        self.members.iter().map(Member::report).collect()
    }

    /// The place among its RMs of the one that answered last.
    pub fn active_rm(&self, member: usize) -> usize {
        self.members[member].standing.lock().active
    }

    pub fn members_up(&self) -> Result<Vec<usize>, Unavailable> {
        let up = Vec::from_iter((0..self.members.len()).filter(|&at| self.members[at].is_up()));
        if up.is_empty() { Err(self.absence().unwrap_or_else(|| self.failure(0, "it is coming back"))) } else { Ok(up) }
    }

    pub async fn new_app_id(&self) -> Result<AppId, Unavailable> {
        let mut last = self.last_id.lock().await;
        if last.number == i32::MAX {
            *last = AppId { cluster: self.homes.take_stamp(now()).await?, number: 0 };
        }
        last.number += 1;
        Ok(*last)
    }

    pub async fn new_reservation_id(&self) -> Result<ReservationId, Unavailable> {
        self.new_app_id().await.map(|id| ReservationId { cluster: id.cluster, number: id.number.into() })
    }

    pub fn failure(&self, member: usize, why: impl std::fmt::Display) -> Unavailable {
        Unavailable(format!(
            "The member {} of the federation cannot be reached: {why}",
            self.members[member].settings.name
        ))
    }

    /// That of the first member that is down.
    pub fn absence(&self) -> Option<Unavailable> {
        let mut troubles = self.members.iter().map(|member| member.standing.lock().trouble.clone()).enumerate();
        troubles.find_map(|(at, trouble)| Some(self.failure(at, trouble?)))
    }

    pub(crate) async fn recorded_home(&self, id: &str) -> Result<Option<usize>, Unavailable> {
        if let Some(&member) = self.remembered.lock().get(id) {
            return Ok(Some(member));
        }
        self.homes.find(id).await?.map(|name| self.remember(id, &name)).transpose()
    }

    /// Another router may have been first.
    pub(crate) async fn record_home(&self, id: &str, member: usize) -> Result<usize, Unavailable> {
        self.remember(id, &self.homes.claim(id, &self.members[member].settings.name).await?)
    }

    pub(crate) async fn forget_home(&self, id: &str) -> Result<(), Unavailable> {
        self.remembered.lock().remove(id);
        Ok(self.homes.forget(id).await?)
    }

    pub(crate) async fn watch_members(&self) {
        let watch = async |member: &Member| loop {
            sleep(SURVEY_PAUSE).await;
            member.survey().await;
        };
        join_all(self.members.iter().map(watch)).await;
    }

    fn remember(&self, id: &str, name: &str) -> Result<usize, Unavailable> {
        let unlisted =
            || Unavailable(format!("{id} lives in {name:.256}, which is not in this router's heddle.router.members"));
        let member = self.members.iter().position(|member| member.settings.name == name).ok_or_else(unlisted)?;
        let mut remembered = self.remembered.lock();
        if remembered.len() == REMEMBERED_HOMES {
            remembered.clear();
        }
        remembered.insert(id.to_owned(), member);
        Ok(member)
    }
}

impl From<heddle_store::Error> for Unavailable {
    fn from(error: heddle_store::Error) -> Unavailable {
        Unavailable(format!("The router cannot reach its record of apps' homes: {error}"))
    }
}

/// Clients and AMs try again after this class, at another router if they have one.
impl From<Unavailable> for RpcError {
    fn from(why: Unavailable) -> RpcError {
        RpcError::standby(why.0)
    }
}

pub(crate) fn now() -> Time {
    SystemTime::now().into()
}
