//! An app's containers: those that run, and those whose ends are remembered.

use heddle_core::{AppRecord, AttemptRecord};
use heddle_model::{AppId, ContainerId, ExitStatus, Resource, Time};
use heddle_sched::Grant;
use heddle_wire::proto::Access;

use super::{Caller, Declined, DeclinedKind, NodeAddress};
use crate::apps::Past;

pub struct ContainerList {
    /// In the order of their ids.
    pub containers: Vec<ContainerView>,
    /// Live containers beyond the number that was asked for.
    pub live_left_out: u64,
    /// Ended containers that are no longer kept. AMs' containers always are, and failed ones in preference to others.
    pub forgotten: u64,
}

pub struct ContainerView {
    pub id: ContainerId,
    pub is_master: bool,
    /// `None` if the node left so long ago that it is forgotten.
    pub node: Option<NodeAddress>,
    pub size: Resource,
    pub priority: i32,
    pub granted_at: Time,
    /// `None` while it is live.
    pub end: Option<ContainerEnd>,
}

pub struct ContainerEnd {
    pub at: Time,
    pub status: ExitStatus,
    pub diagnostics: String,
}

impl Caller {
    /// Of all the app's attempts. The app's lock is held while its oldest `most_live` live containers are copied.
    pub fn containers(&self, app: AppId, most_live: usize) -> Result<ContainerList, Declined> {
        let (link, record) = self.reports().find_for(Access::View, app)?;
        let (record, live, past, forgotten) = {
            let state = link.state.lock();
            let past: Vec<Past> = state.history.iter().cloned().collect();
            let live = state.outbox.first_containers(app, most_live);
            (state.record().cloned().unwrap_or(record), live, past, state.history.forgotten)
        };
        let granted = record.key.and_then(|key| Some(self.cluster.books.read().app(key)?.granted.containers as u64));
        let live_left_out = granted.filter(|_| live.len() == most_live).unwrap_or(0).saturating_sub(most_live as u64);
        let mut containers: Vec<_> = live.iter().map(|(grant, at)| self.live(grant, *at)).collect();
        containers.extend(past.iter().map(|past| self.past(app, past)).chain(self.past_masters(&record)));
        containers.sort_unstable_by_key(|container| container.id);
        Ok(ContainerList { containers, live_left_out, forgotten })
    }

    pub fn container(&self, id: ContainerId) -> Result<ContainerView, Declined> {
        let (link, record) = self.reports().find_for(Access::View, id.app())?;
        let (record, live, past) = {
            let state = link.state.lock();
            let past = state.history.iter().find(|past| past.serial == id.into()).cloned();
            (state.record().cloned().unwrap_or(record), state.outbox.container(id), past)
        };
        let found =
            past.map(|past| self.past(id.app(), &past)).or_else(|| live.map(|(grant, at)| self.live(&grant, at)));
        found.or_else(|| self.past_masters(&record).find(|master| master.id == id)).ok_or_else(|| Declined {
            kind: DeclinedKind::NotFound,
            message: format!("Container with id '{id}' doesn't exist in RM."),
        })
    }

    fn live(&self, grant: &Grant, granted_at: Time) -> ContainerView {
        ContainerView {
            id: grant.id,
            is_master: grant.spec.master,
            node: self.cluster.node_address(grant.node),
            size: grant.spec.size,
            priority: grant.spec.priority,
            granted_at,
            end: None,
        }
    }

    fn past(&self, app: AppId, past: &Past) -> ContainerView {
        let diagnostics = past.diagnostics.as_deref().unwrap_or_default().to_owned();
        let grant = Grant { id: past.serial.of(app), node: past.node, spec: past.spec.clone() };
        let end = ContainerEnd { at: past.ended_at, status: past.status, diagnostics };
        ContainerView { end: Some(end), ..self.live(&grant, past.granted_at) }
    }

    fn past_masters(&self, record: &AppRecord) -> impl Iterator<Item = ContainerView> {
        let master = |attempt: &AttemptRecord| {
            let (grant, granted_at) = attempt.master.as_ref().zip(attempt.master_granted_at)?;
            let status = attempt.master_exit.unwrap_or(ExitStatus::ABORTED);
            let end = ContainerEnd { at: attempt.finished_at?, status, diagnostics: attempt.diagnostics.clone() };
            Some(ContainerView { end: Some(end), ..self.live(grant, granted_at) })
        };
        record.attempts.iter().filter_map(move |attempt| master(attempt))
    }
}
