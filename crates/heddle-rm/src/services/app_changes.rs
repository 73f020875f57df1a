//! What clients may do to a live app: kill it, signal it, move it, and change its priority or lifetime.

use heddle_core::{AppRecord, Event};
use heddle_model::{AppId, Time};
use heddle_wire::rpc::RpcError;
use heddle_wire::{ToModel, proto};
use jiff::Timestamp;

use super::app_reports::AppReports;
use crate::access::Destination;
use crate::apps::Found;

/// The most signals that may wait for one node's next heartbeat.
const SIGNALS_QUEUED: usize = 100;

pub(super) struct AppChanges<'a>(pub(super) AppReports<'a>);

impl AppChanges<'_> {
    pub(super) async fn kill(&self, request: proto::KillRequest) -> Result<proto::KillReply, RpcError> {
        let AppReports { cluster, viewer } = self.0;
        let app = self.find(request.app.to_model()?)?.1.id();
        let note = Some(request.diagnostics()).filter(|note| !note.is_empty());
        let note = note.map(|note| format!(" with diagnostic message: {note}")).unwrap_or_default();
        let diagnostics = cluster.shorten(format!("Application {app} was killed by user {}{note}", viewer.name));
        self.send(Event::Killed { app, diagnostics }).await?;
        Ok(proto::KillReply { done: Some(true) })
    }

    pub(super) async fn fail_attempt(&self, request: &proto::AttemptRequest) -> Result<(), RpcError> {
        let attempt = request.attempt.to_model()?;
        AppReports::attempt_of(&self.find(attempt.app)?.1, attempt)?;
        let diagnostics = format!("Attempt failed by user {}", self.0.viewer.name);
        self.send(Event::AttemptBroke { attempt, diagnostics }).await
    }

    pub(super) fn signal(&self, request: proto::SignalRequest) -> Result<(), RpcError> {
        let id = request.container.to_model()?;
        let (grant, _) = AppReports::container_of(&self.find(id.app())?, id)?;
        let mut is_full = false;
        self.0.cluster.nodes.read().order(grant.node, |orders| {
            is_full = orders.signals.len() >= SIGNALS_QUEUED;
            orders.signals.extend((!is_full).then_some(request));
        });
        match is_full {
            true => Err(RpcError::yarn(format!("{SIGNALS_QUEUED} signals already wait for the node of {id}"))),
            false => Ok(()),
        }
    }

    pub(super) async fn move_to_queue(&self, request: proto::MoveRequest) -> Result<(), RpcError> {
        let AppReports { cluster, viewer } = self.0;
        let (_, record) = self.find(request.app.to_model()?)?;
        let app = record.id();
        if record.state.is_over() {
            return Err(RpcError::yarn(format!("App in {} state cannot be moved", record.state)));
        }
        let queue = {
            let (books, name) = (cluster.books.read(), request.queue.trim());
            let absent = || RpcError::yarn(format!("{app} cannot be moved: the queue {name:.256} does not exist"));
            let path = books.queue(books.find_queue(name).ok_or_else(absent)?).path.clone();
            let may_enter = || Destination::find(&books, &path).is_some_and(|queue| viewer.may_enter(&books, &queue));
            if cluster.gate.enforces_acls() && !may_enter() {
                return Err(viewer.refused(format_args!("move {app} to the queue {path}")));
            }
            path.to_string()
        };
        self.send(Event::Moved { app, queue }).await
    }

    /// An app that has ended keeps the priority that it had.
    pub(super) async fn prioritize(&self, request: &proto::PriorityRequest) -> Result<proto::PriorityReply, RpcError> {
        let (link, record) = self.find(request.app.to_model()?)?;
        if !record.state.is_over() {
            self.check_priority(&record, request.priority.value())?;
            self.send(Event::Prioritized { app: record.id(), priority: request.priority.value() }).await?;
        }
        Ok(proto::PriorityReply { priority: Some(link.record().unwrap_or(record).priority.into()) })
    }

    /// The queue's longest lifetime caps the new one. An app that has ended is left as it is.
    pub(super) async fn set_lifetime(&self, request: proto::ExpiriesRequest) -> Result<proto::ExpiriesReply, RpcError> {
        let cluster = self.0.cluster;
        let (_, record) = self.find(request.app.to_model()?)?;
        let asked = request.expiries.last().ok_or_else(|| RpcError::yarn("The request names no timeout"))?.at();
        let wanted = parse_time(asked)?;
        if record.state.is_over() {
            return Ok(proto::ExpiriesReply { expiries: request.expiries });
        } else if wanted < cluster.now() {
            return Err(RpcError::yarn(format!("Expire time is less than current time: {asked}")));
        }
        let longest = Destination::find(&cluster.books.read(), &record.queue).and_then(|to| to.policy.maximum_lifetime);
        let expires = longest.map_or(wanted, |longest| wanted.min(record.submitted_at + longest));
        self.send(Event::LifetimeSet { app: record.id(), expires }).await?;
        let expiry = proto::Expiry { kind: Some(proto::TimeoutKind::Lifetime.into()), at: Some(format_time(expires)) };
        Ok(proto::ExpiriesReply { expiries: vec![expiry] })
    }

    fn find(&self, app: AppId) -> Result<Found, RpcError> {
        self.0.find_for(proto::Access::Modify, app)
    }

    fn check_priority(&self, record: &AppRecord, priority: i32) -> Result<(), RpcError> {
        let AppReports { cluster, viewer } = self.0;
        let books = cluster.books.read();
        match Destination::find(&books, &record.queue).filter(|_| cluster.gate.enforces_acls()) {
            Some(queue) if !viewer.may_use_priority(&books, queue.policy, priority) => {
                Err(viewer.refused(format_args!("give {} the priority {priority}", record.id())))
            }
            _ => Ok(()),
        }
    }

    async fn send(&self, event: Event) -> Result<(), RpcError> {
        self.0.cluster.send_durably(event).await?.map_err(|refused| RpcError::yarn(refused.to_string()))
    }
}

/// In the one form of ISO 8601 that Hadoop's clients read.
pub(crate) fn format_time(time: Time) -> String {
    Timestamp::from_millisecond(time.0).unwrap_or(Timestamp::MAX).strftime("%Y-%m-%dT%H:%M:%S%.3f%z").to_string()
}

fn parse_time(text: &str) -> Result<Time, RpcError> {
    let unreadable = |_| RpcError::yarn(format!("The expire time {text:.64} is not like 2030-01-31T12:00:00.000+0000"));
    Ok(Time(text.trim().parse::<Timestamp>().map_err(unreadable)?.as_millisecond()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_in_hadoops_form() {
        assert_eq!(parse_time("2023-11-15T03:43:20.250+0530"), Ok(Time(1_700_000_000_250)));
        assert_eq!(format_time(Time(1_700_000_000_000)), "2023-11-14T22:13:20.000+0000");
        assert!(parse_time(&format_time(Time(i64::MAX))).is_ok() && parse_time("tomorrow").is_err());
    }
}
