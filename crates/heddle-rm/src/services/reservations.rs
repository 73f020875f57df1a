//! The five calls of the reservation system.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use heddle_core::{Event, Refused};
use heddle_model::{Acl, PlanPolicy, ReservationId, Time};
use heddle_plan::{Request, Reservation};
use heddle_wire::rpc::{RpcError, decode, encode};
use heddle_wire::{ToModel, proto};

use super::listing::list;
use crate::access::User;
use crate::cluster::Cluster;

/// Far more than the largest definition that a plan takes.
const LONGEST_REQUEST: usize = 64 << 10;
const LONGEST_NAME: usize = 1024;
/// A field of `ReservationsReply`.
const REPORTS: u32 = 1;

pub(crate) struct Reservations<'a> {
    pub(crate) cluster: &'a Cluster,
    pub(crate) user: &'a User,
}

#[derive(Clone, Copy, Debug)]
enum Right {
    Submit,
    Administer,
    List,
}

impl Reservations<'_> {
    pub(super) async fn call(&self, method: &str, request: Bytes) -> Result<Bytes, RpcError> {
        if !self.cluster.settings.reservations_enabled {
            return Err(RpcError::yarn(
                "Reservation is not enabled: see yarn.resourcemanager.reservation-system.enable",
            ));
        } else if request.len() > LONGEST_REQUEST {
            return Err(RpcError::yarn(format!("A request about a reservation may have {LONGEST_REQUEST} bytes")));
        }
        match method {
            "getNewReservation" => {
                let number = self.cluster.reservations_issued.fetch_add(1, Relaxed) + 1;
                let id = ReservationId { cluster: self.cluster.id, number };
                return Ok(encode(&proto::NewReservationReply { id: Some(id.into()) }));
            }
            "submitReservation" => self.submit(decode(request)?).await?,
            "updateReservation" => self.update(&decode(request)?).await?,
            "deleteReservation" => self.delete(&decode(request)?).await?,
            _ => return self.list(&decode(request)?).await,
        }
        Ok(Bytes::new())
    }

    pub(crate) fn may_list(&self, plan: &str) -> bool {
        let books = self.cluster.books.read();
        let plan = books.find_queue(plan.trim()).and_then(|key| books.queue(key).policy.plan.as_deref());
        plan.is_some_and(|plan| self.has(Right::List, plan))
    }

    async fn submit(&self, request: proto::ReserveRequest) -> Result<(), RpcError> {
        let queue = self.plan(request.queue(), Right::Submit, None)?.to_string();
        let request = self.read(request.id, request.definition.as_ref())?;
        self.send(request.id, "booked", Event::Reserved { queue, request }).await
    }

    async fn update(&self, request: &proto::AmendRequest) -> Result<(), RpcError> {
        let request = self.read(request.id, request.definition.as_ref())?;
        self.check_may_change(request.id)?;
        self.send(request.id, "changed, and stays as it was", Event::Amended(request)).await
    }

    async fn delete(&self, request: &proto::CancelRequest) -> Result<(), RpcError> {
        let id = request.id.to_model()?;
        self.check_may_change(id)?;
        self.send(id, "cancelled", Event::Cancelled(id)).await
    }

    async fn list(&self, request: &proto::ReservationsRequest) -> Result<Bytes, RpcError> {
        let id = Some(request.id().trim()).filter(|id| !id.is_empty()).map(str::parse::<ReservationId>).transpose();
        let id = id.map_err(|error| RpcError::yarn(format!("{:.512}", error.to_string())))?;
        let one = id.map(|id| self.find(id).ok());
        let path = self.plan(request.queue(), Right::List, one.as_ref().and_then(Option::as_deref))?;
        let (from, until) = (Time(request.from().max(0)), request.until.filter(|&until| until >= 0).map(Time));
        if until.is_some_and(|until| until < from) {
            return Err(RpcError::yarn("The specified end time must be greater than the specified start time"));
        }
        let found: Vec<Arc<Reservation>> = match one {
            Some(one) => one.into_iter().collect(),
            None => self.cluster.reservations.read().values().cloned().collect(),
        };
        let overlaps = |own: &Reservation| {
            own.window_after(from).is_some_and(|window| until.is_none_or(|until| window.start <= until))
        };
        let is_wanted = |own: &Reservation| own.plan == path && (id.is_some() || overlaps(own));
        Ok(list(self.cluster, REPORTS, &found, |own| is_wanted(own).then(|| self.report(own, request.with_slices())))
            .await)
    }

    fn report(&self, reservation: &Reservation, with_slices: bool) -> proto::ReservationReport {
        let (types, window) = (self.cluster.resource_types(), reservation.window());
        let slices = reservation.slices().take_while(|_| with_slices).map(|(span, load)| proto::Slice {
            start: Some(span.start.0),
            end: Some(span.end.0),
            amount: Some(proto::Resource::new(load.amount, types)),
        });
        proto::ReservationReport {
            definition: Some(proto::Definition::new(&reservation.definition, types)),
            slices: slices.collect(),
            start: Some(window.start.0),
            end: Some(window.end.0),
            user: Some(reservation.user.to_string()),
            // Hadoop's planners never set it either.
            has_gangs: Some(false),
            accepted: Some(reservation.accepted_at.0),
            id: Some(reservation.id.into()),
        }
    }

    fn read(
        &self,
        id: Option<proto::ReservationId>,
        definition: Option<&proto::Definition>,
    ) -> Result<Box<Request>, RpcError> {
        let definition = definition.ok_or_else(|| RpcError::yarn("Missing reservation definition"))?;
        if definition.name().len() > LONGEST_NAME {
            return Err(RpcError::yarn(format!("A reservation's name may have {LONGEST_NAME} bytes")));
        }
        let definition = definition.read(self.cluster.resource_types())?;
        Ok(Box::new(Request { id: id.to_model()?, user: self.user.name.clone(), definition }))
    }

    fn find(&self, id: ReservationId) -> Result<Arc<Reservation>, RpcError> {
        let found = self.cluster.reservations.read().get(&id).cloned();
        found.ok_or_else(|| RpcError::yarn(Refused::UnknownReservation(id).to_string()))
    }

    fn check_may_change(&self, id: ReservationId) -> Result<(), RpcError> {
        let reservation = self.find(id)?;
        self.plan(&reservation.plan, Right::Administer, Some(&reservation)).map(drop)
    }

    /// The plan's path, if the user has the right in it or owns the one reservation that the call is about.
    fn plan(&self, name: &str, right: Right, about: Option<&Reservation>) -> Result<Arc<str>, RpcError> {
        let books = self.cluster.books.read();
        let queue = books.find_queue(name.trim()).map(|key| books.queue(key));
        let Some((queue, plan)) = queue.and_then(|queue| Some((queue, queue.policy.plan.as_deref()?))) else {
            return Err(RpcError::yarn(Refused::NoPlan(name.to_owned()).to_string()));
        };
        match self.has(right, plan) || about.is_some_and(|reservation| reservation.user == self.user.name) {
            true => Ok(queue.path.clone()),
            false => {
                let right = format!("{right:?}").to_lowercase();
                Err(self.user.refused(format_args!("{right} reservations in queue {}", queue.path)))
            }
        }
    }

    fn has(&self, right: Right, plan: &PlanPolicy) -> bool {
        !self.cluster.settings.reservation_acls_enabled
            || [right, Right::Administer].iter().any(|right| self.user.is_in(right.acl(plan)))
    }

    async fn send(&self, id: ReservationId, done: &str, event: Event) -> Result<(), RpcError> {
        let outcome = self.cluster.send_durably(event).await?;
        outcome.map_err(|refused| RpcError::yarn(format!("{id} cannot be {done}: {refused}")))
    }
}

impl Right {
    fn acl(self, plan: &PlanPolicy) -> &Acl {
        match self {
            Right::Submit => &plan.submit_acl,
            Right::Administer => &plan.admin_acl,
            Right::List => &plan.list_acl,
        }
    }
}
