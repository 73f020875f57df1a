//! A user's calls about reservations.

use heddle_model::{Definition, ReservationId, Resource, Time};
use heddle_wire::{BadMessage, ToModel, proto};

use super::{Caller, Declined};

pub struct ReservationReport {
    pub id: ReservationId,
    pub user: String,
    pub accepted_at: Time,
    pub definition: Definition,
    /// What is booked from each time until another. Empty unless it was asked for.
    pub slices: Vec<(Time, Time, Resource)>,
}

/// A filter that is `None` allows all.
pub struct ReservationQuery {
    pub queue: String,
    pub id: Option<ReservationId>,
    pub from: Option<Time>,
    pub until: Option<Time>,
    pub with_slices: bool,
}

impl Caller {
    pub async fn new_reservation(&self) -> Result<ReservationId, Declined> {
        let reply: proto::NewReservationReply = self.call("getNewReservation", proto::Empty {}).await?;
        Ok(reply.id.to_model()?)
    }

    pub async fn reserve(&self, id: ReservationId, queue: &str, definition: &Definition) -> Result<(), Declined> {
        let definition = Some(proto::Definition::new(definition, self.cluster.resource_types()));
        let request = proto::ReserveRequest { queue: Some(queue.to_owned()), definition, id: Some(id.into()) };
        self.tell("submitReservation", request).await
    }

    pub async fn amend_reservation(&self, id: ReservationId, definition: &Definition) -> Result<(), Declined> {
        let definition = Some(proto::Definition::new(definition, self.cluster.resource_types()));
        self.tell("updateReservation", proto::AmendRequest { definition, id: Some(id.into()) }).await
    }

    pub async fn cancel_reservation(&self, id: ReservationId) -> Result<(), Declined> {
        self.tell("deleteReservation", proto::CancelRequest { id: Some(id.into()) }).await
    }

    pub async fn reservations(&self, query: ReservationQuery) -> Result<Vec<ReservationReport>, Declined> {
        let request = proto::ReservationsRequest {
            queue: Some(query.queue),
            id: Some(query.id.map(|id| id.to_string()).unwrap_or_default()),
            from: Some(query.from.map_or(-1, |time| time.0)),
            until: Some(query.until.map_or(-1, |time| time.0)),
            with_slices: Some(query.with_slices),
        };
        let reply: proto::ReservationsReply = self.call("listReservations", request).await?;
        let types = self.cluster.resource_types();
        let slice = |slice: &proto::Slice| {
            Ok((Time(slice.start()), Time(slice.end()), slice.amount.clone().unwrap_or_default().read(types)?))
        };
        let report = |report: &proto::ReservationReport| {
            Ok(ReservationReport {
                id: report.id.to_model()?,
                user: report.user().to_owned(),
                accepted_at: Time(report.accepted()),
                definition: report.definition.as_ref().ok_or(BadMessage::Missing("definition"))?.read(types)?,
                slices: report.slices.iter().map(slice).collect::<Result<_, BadMessage>>()?,
            })
        };
        Ok(reply.reports.iter().map(report).collect::<Result<_, BadMessage>>()?)
    }
}
