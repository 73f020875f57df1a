//! The demo's reservations: one that a job runs in, and a few later ones for the timeline.

use std::time::{Duration, SystemTime};

use anyhow::Result;
use heddle_model::{Definition, ReservationId, Resource, ResourceTypes, Stage, StageOrder, Time};
use heddle_wire::rpc::{Client, Login};
use heddle_wire::{ToModel, proto, protocol};

use super::layout::REPORTS;
use super::{BOOKED, ROUND};
use crate::local::LocalCluster;

/// Times are in seconds.
struct Booking {
    user: &'static str,
    name: &'static str,
    start: u64,
    period: u64,
    /// One after another: so many containers of 1 GiB, for so long.
    stages: &'static [(i32, u64)],
}

const USED: Booking = Booking {
    user: BOOKED.user,
    name: "sales-report heddle.ops=5",
    start: BOOKED.start - 2,
    period: ROUND.as_secs(),
    stages: &[((BOOKED.tasks * BOOKED.mib / 1024) as i32, 120)],
};
const LATER: [Booking; 2] = [
    Booking {
        user: "grace",
        name: "month-end-close heddle.ops=3",
        start: 200,
        period: 0,
        stages: &[(1, 90), (2, 150), (1, 60)],
    },
    Booking { user: "hiro", name: "audit-export", start: 560, period: 1200, stages: &[(2, 180)] },
];
/// A plan works in whole seconds, and rounds a window inward.
const SLACK: Duration = Duration::from_secs(2);

/// Gives the reservation that a job is to run in.
pub(super) async fn book(cluster: &LocalCluster) -> Result<ReservationId> {
    let now = SystemTime::now().into();
    let id = USED.submit(cluster, now).await?;
    for booking in &LATER {
        booking.submit(cluster, now).await?;
    }
    Ok(id)
}

impl Booking {
    async fn submit(&self, cluster: &LocalCluster, now: Time) -> Result<ReservationId> {
        let mut client = Client::new(cluster.client_address(), protocol::CLIENT, Login::User(self.user.into()));
        let proto::NewReservationReply { id } = client.call("getNewReservation", &proto::Empty {}).await?;
        let definition = proto::Definition::new(&self.definition(now), &ResourceTypes::default());
        let request = proto::ReserveRequest { queue: Some(REPORTS.into()), definition: Some(definition), id };
        let _: proto::Empty = client.call("submitReservation", &request).await?;
        Ok(id.to_model()?)
    }

    fn definition(&self, now: Time) -> Definition {
        let arrival = now + Duration::from_secs(self.start);
        let length = Duration::from_secs(self.stages.iter().map(|&(_, seconds)| seconds).sum());
        let stage = |&(count, seconds): &(i32, u64)| Stage {
            size: Resource::new(1024, 1),
            count,
            gang: count,
            duration: seconds as i64 * 1000,
        };
        Definition {
            name: self.name.into(),
            arrival,
            deadline: arrival + length + SLACK,
            order: StageOrder::InOrder,
            stages: self.stages.iter().map(stage).collect(),
            period: self.period as i64 * 1000,
            priority: None,
        }
    }
}
