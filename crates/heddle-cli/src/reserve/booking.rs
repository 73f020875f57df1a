//! Reservations as the RM lists them.

use std::ops::Range;

use anyhow::{Result, anyhow, bail};
use heddle_model::{Definition, ReservationId, Resource, ResourceType, ResourceTypes, Terms, Time};
use heddle_wire::{BadMessage, ToModel, proto};
use serde_json::{Value, json};

use super::define::describe;
use crate::queues::{self, Queue};
use crate::{Rm, amounts};

/// The times are those of its first occurrence that has not ended, or else of its last.
#[derive(Clone, Debug)]
pub(super) struct Booking {
    pub(super) id: ReservationId,
    pub(super) plan: String,
    pub(super) user: String,
    pub(super) definition: Definition,
    /// In order.
    pub(super) slices: Vec<(Range<Time>, Resource)>,
}

/// The plans that a command is about.
pub(super) struct Plans {
    pub(super) queues: Vec<Queue>,
    pub(super) types: ResourceTypes,
}

/// Beyond any real booking, and low enough that sums of times cannot overflow.
const LATEST: i64 = 1 << 50;

impl Plans {
    /// The one that is named, or else all.
    pub(super) async fn find(rm: &mut Rm, name: Option<&str>) -> Result<Plans> {
        let mut queues = queues::fetch(rm, "root").await?;
        queues.retain(|queue| queue.is_plan);
        if queues.is_empty() {
            bail!(
                "no queue takes reservations\nSet yarn.resourcemanager.reservation-system.enable, and a queue's \
                 `reservable` key (in a fair file, its <reservation/>), and restart the ResourceManager."
            );
        }
        if let Some(name) = name.map(str::trim) {
            let all = paths(&queues);
            queues.retain(|queue| queue.path == name || queue.path.ends_with(&format!(".{name}")));
            if queues.is_empty() {
                bail!("no queue called {name:?} takes reservations; these do: {all}");
            }
        }
        let reply: proto::ResourceTypesReply = rm.call("getResourceTypeInfo", &proto::Empty {}).await?;
        let custom = reply.types.into_iter().filter(|kind| ResourceTypes::default().position(&kind.name).is_none());
        let custom = custom.map(|kind| ResourceType { unit: kind.units().to_owned(), name: kind.name });
        Ok(Plans { queues, types: ResourceTypes::with(custom).unwrap_or_default() })
    }

    pub(super) fn only(&self) -> Result<&Queue> {
        match &self.queues[..] {
            [only] => Ok(only),
            all => bail!("several queues take reservations, so name one with --queue: {}", paths(all)),
        }
    }

    /// In the order of their starts.
    pub(super) async fn list(
        &self,
        rm: &mut Rm,
        plan: &Queue,
        id: Option<ReservationId>,
        now: Time,
    ) -> Result<Vec<Booking>> {
        let request = proto::ReservationsRequest {
            queue: Some(plan.path.clone()),
            id: Some(id.map(|id| id.to_string()).unwrap_or_default()),
            from: Some(-1),
            until: Some(-1),
            with_slices: Some(true),
        };
        let reply: proto::ReservationsReply = rm.call("listReservations", &request).await?;
        let read = |report| Ok(Booking::read(report, &plan.path, &self.types)?.brought_to(now));
        let mut bookings = reply.reports.iter().map(read).collect::<Result<Vec<Booking>, BadMessage>>()?;
        bookings.sort_by_key(|booking| (booking.span().start, booking.id));
        Ok(bookings)
    }

    pub(super) async fn get(&self, rm: &mut Rm, id: ReservationId, now: Time) -> Result<Booking> {
        let mut failure = None;
        for plan in &self.queues {
            match self.list(rm, plan, Some(id), now).await.map(|mut found| found.pop()) {
                Ok(Some(booking)) => return Ok(booking),
                // Another plan's ACL is no reason to stop looking.
                outcome => failure = failure.or(outcome.err()),
            }
        }
        Err(failure.unwrap_or_else(|| anyhow!("there is no {id}; `heddle reserve list --all` shows what there is")))
    }
}

fn paths(queues: &[Queue]) -> String {
    queues.iter().map(|queue| queue.path.as_str()).collect::<Vec<_>>().join(", ")
}

impl Booking {
    fn read(report: &proto::ReservationReport, plan: &str, types: &ResourceTypes) -> Result<Booking, BadMessage> {
        let time = |millis: i64| Time(millis.clamp(0, LATEST));
        let sent = report.definition.as_ref().ok_or(BadMessage::Missing("definition"))?.read(types)?;
        let (arrival, deadline, period) = (time(sent.arrival.0), time(sent.deadline.0), time(sent.period).0);
        let slices = report.slices.iter().map(|slice| {
            let (start, end) = (time(slice.start()).0, time(slice.end()).0);
            // Hadoop counts a recurring one's slices from the start of its period.
            let shift = if period > 0 { arrival.0 + (start - arrival.0).rem_euclid(period) - start } else { 0 };
            (Time(start + shift)..Time(end + shift), amounts::read(&slice.amount))
        });
        let mut slices: Vec<_> =
            slices.filter(|(span, amount)| !span.is_empty() && *amount != Resource::ZERO).collect();
        slices.sort_by_key(|(span, _)| span.start);
        let definition = Definition { arrival, deadline, period, ..sent };
        Ok(Booking {
            id: report.id.to_model()?,
            plan: plan.to_owned(),
            user: report.user().to_owned(),
            definition,
            slices,
        })
    }

    /// The RM lists the first occurrence, however long ago that was.
    pub(super) fn brought_to(mut self, time: Time) -> Booking {
        let Definition { arrival, deadline, period, .. } = &mut self.definition;
        if *period > 0 && *deadline <= time {
            let shift = ((time.0 - deadline.0) / *period + 1) * *period;
            let slices = self.slices.iter_mut().flat_map(|(span, _)| [&mut span.start, &mut span.end]);
            slices.chain([arrival, deadline]).for_each(|time| time.0 += shift);
        }
        self
    }

    pub(super) fn window(&self) -> Range<Time> {
        self.definition.arrival..self.definition.deadline
    }

    /// From the start of its capacity to the end.
    pub(super) fn span(&self) -> Range<Time> {
        self.slices.first().zip(self.slices.last()).map_or(self.window(), |(first, last)| first.0.start..last.0.end)
    }

    pub(super) fn peak(&self) -> Resource {
        self.slices.iter().fold(Resource::ZERO, |peak, (_, amount)| peak.each_max(*amount))
    }

    pub(super) fn state(&self, now: Time) -> &'static str {
        match self.window() {
            _ if self.slices.iter().any(|(span, _)| span.contains(&now)) => "LIVE",
            window if window.contains(&now) => "OPEN",
            window if now < window.start => "BOOKED",
            _ => "ENDED",
        }
    }

    pub(super) fn terms(&self) -> Terms {
        Terms::of(&self.definition.name).unwrap_or_default()
    }

    /// Without its terms.
    pub(super) fn name(&self) -> String {
        Terms::default().write_into(&self.definition.name)
    }

    pub(super) fn as_json(&self, now: Time) -> Value {
        let slice = |(span, amount): &(Range<Time>, Resource)| {
            let size = amounts::as_json(*amount);
            json!({"start": span.start.0, "end": span.end.0, "size": size})
        };
        json!({
            "id": self.id.to_string(),
            "queue": self.plan,
            "user": self.user,
            "name": self.name(),
            "words": describe(&self.definition),
            "state": self.state(now),
            "arrival": self.definition.arrival.0,
            "deadline": self.definition.deadline.0,
            "periodMs": self.definition.period,
            "ops": self.terms().ops,
            "maxAms": self.terms().masters,
            "slices": self.slices.iter().map(slice).collect::<Value>(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::tests::utc;

    #[test]
    fn either_rms_recurring_slices_are_brought_to_the_present() {
        const DAY: i64 = 86_400_000;
        let (arrival, deadline) = (utc("2030-01-01T21:00").0, utc("2030-01-01T22:00").0);
        for start in [arrival, arrival % DAY] {
            let (end, amount) = (Some(start + deadline - arrival), Some(Resource::new(1024, 1).into()));
            let report = proto::ReservationReport {
                id: Some(ReservationId::default().into()),
                definition: Some(proto::Definition {
                    stages: Some(proto::Stages::default()),
                    arrival: Some(arrival),
                    deadline: Some(deadline),
                    period: Some(DAY.to_string()),
                    ..Default::default()
                }),
                slices: vec![proto::Slice { start: Some(start), end, amount }],
                ..Default::default()
            };
            let booking = Booking::read(&report, "root.p", &ResourceTypes::default()).unwrap();
            let booking = booking.brought_to(utc("2030-01-05T22:00"));
            assert_eq!(booking.span(), utc("2030-01-06T21:00")..utc("2030-01-06T22:00"));
            assert_eq!(booking.window(), booking.span());
        }
    }
}
