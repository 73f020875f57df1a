//! A case's reservations, by the names that it gives them.

use std::collections::HashMap;

use heddle_model::ReservationId;
use heddle_wire::rpc::RpcError;
use heddle_wire::{ToModel, proto};

use super::rig::ADMIN;
use super::script::{Line, batch};
use super::world::World;

#[derive(Default)]
pub(super) struct Bookings {
    by_name: HashMap<String, Booking>,
    /// The whole second that `from=` and `to=` count from. The first booking fixes it.
    origin: Option<i64>,
}

#[derive(Clone)]
struct Booking {
    id: ReservationId,
    user: String,
    plan: String,
}

impl Bookings {
    pub(super) fn id(&self, name: &str) -> Option<ReservationId> {
        self.by_name.get(name).map(|booking| booking.id)
    }
}

impl World {
    /// `reserve` with a name that is known repeats its id.
    pub(super) fn plan_step(&mut self, name: &str, line: &Line) -> Result<(), RpcError> {
        if !self.bookings.by_name.contains_key(name) {
            let (user, plan) = (line.text("user").unwrap_or("u1"), line.text("queue").unwrap_or("plan"));
            let reply: proto::NewReservationReply = self.rig.client(user, "getNewReservation", &())?;
            let booking = Booking { id: reply.id.to_model()?, user: user.to_owned(), plan: plan.to_owned() };
            self.bookings.by_name.insert(name.to_owned(), booking);
        }
        let Booking { id, user, plan } = self.bookings.by_name[name].clone();
        let (id, user) = (Some(id.into()), line.text("user").unwrap_or(&user));
        match line.verb.as_str() {
            "cancel" => self.rig.client(user, "deleteReservation", &proto::CancelRequest { id }),
            "amend" => {
                let request = proto::AmendRequest { definition: Some(self.definition(name, line)), id };
                self.rig.client(user, "updateReservation", &request)
            }
            _ => {
                let queue = Some(line.text("queue").map_or(plan, str::to_owned));
                let request = proto::ReserveRequest { queue, definition: Some(self.definition(name, line)), id };
                self.rig.client(user, "submitReservation", &request)
            }
        }
    }

    pub(super) fn listed(
        &mut self,
        user: &str,
        plan: &str,
        id: &str,
    ) -> Result<Vec<proto::ReservationReport>, RpcError> {
        let (queue, id) = (Some(plan.to_owned()), Some(id.to_owned()));
        let request =
            proto::ReservationsRequest { queue, id, from: Some(-1), until: Some(-1), with_slices: Some(true) };
        Ok(self.rig.client::<proto::ReservationsReply>(user, "listReservations", &request)?.reports)
    }

    pub(super) fn of_reservation(&mut self, name: &str, key: &str) -> Option<String> {
        let Booking { id, plan, .. } = self.bookings.by_name[name].clone();
        if !["peak", "from", "to"].contains(&key) {
            return self.of_queue(&id.to_string(), key);
        }
        let (reports, origin) = (self.listed(ADMIN, &plan, &id.to_string()).unwrap(), self.bookings.origin?);
        let slices = reports.iter().flat_map(|report| &report.slices);
        let found = match key {
            "peak" => slices.map(|slice| slice.amount.as_ref().unwrap().memory_mib()).max().unwrap_or(0),
            "from" => (slices.map(proto::Slice::start).min()? - origin) / 1000,
            _ => (slices.map(proto::Slice::end).max()? - origin) / 1000,
        };
        Some(found.to_string())
    }

    fn definition(&mut self, name: &str, line: &Line) -> proto::Definition {
        let now = self.rig.now();
        let origin = *self.bookings.origin.get_or_insert((now.0 / 1000 + 1) * 1000);
        let stages = line.words[1..].iter().map(|word| {
            let (containers, seconds) = word.trim_end_matches('s').split_once(':').expect("a stage is 10x1G:20s");
            let ((count, size), duration) = (batch(containers), 1000 * seconds.parse::<i64>().unwrap());
            let gang = line.value("gang").or(Some(count));
            proto::Stage { size: Some(size), count: Some(count), gang, duration: Some(duration) }
        });
        let order = ["R_ANY", "R_ALL", "R_ORDER", "R_ORDER_NO_GAP"]
            .iter()
            .position(|&order| order == line.text("order").unwrap_or("R_ALL"))
            .expect("an order is one of Hadoop's four");
        let millis = |key| 1000 * line.value::<i64>(key).unwrap_or(0);
        proto::Definition {
            stages: Some(proto::Stages { stages: stages.collect(), order: Some(order as i32) }),
            arrival: Some(origin + millis("from")),
            deadline: Some(origin + millis("to")),
            name: Some(line.text("name").unwrap_or(name).to_owned()),
            period: Some(millis("every").to_string()),
            priority: None,
        }
    }
}
