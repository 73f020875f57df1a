//! Reservations, between messages and the model.

use heddle_model::{Definition, ReservationId, ResourceTypes, Stage, Time};

use crate::{BadMessage, ToModel, proto};

impl ToModel for proto::ReservationId {
    type Model = ReservationId;
    const NAME: &'static str = "reservation id";

    fn to_model(&self) -> Result<ReservationId, BadMessage> {
        let (cluster, number) = self.cluster.zip(self.number).ok_or(BadMessage::Missing(Self::NAME))?;
        Ok(ReservationId { cluster, number })
    }
}

impl From<ReservationId> for proto::ReservationId {
    fn from(id: ReservationId) -> proto::ReservationId {
        proto::ReservationId { number: Some(id.number), cluster: Some(id.cluster) }
    }
}

impl proto::Definition {
    pub fn new(definition: &Definition, types: &ResourceTypes) -> proto::Definition {
        let stages = definition.stages.iter().map(|stage| proto::Stage {
            size: Some(proto::Resource::new(stage.size, types)),
            count: Some(stage.count),
            gang: Some(stage.gang),
            duration: Some(stage.duration),
        });
        let order = Some(proto::StageOrder::from(definition.order).into());
        proto::Definition {
            stages: Some(proto::Stages { stages: stages.collect(), order }),
            arrival: Some(definition.arrival.0),
            deadline: Some(definition.deadline.0),
            name: Some(definition.name.clone()),
            period: Some(definition.period.to_string()),
            priority: definition.priority.map(Into::into),
        }
    }

    pub fn read(&self, types: &ResourceTypes) -> Result<Definition, BadMessage> {
        let stages = self.stages.as_ref().ok_or(BadMessage::Missing("list of stages"))?;
        let read = |stage: &proto::Stage| {
            let size = stage.size.as_ref().ok_or(BadMessage::Missing("size of a stage"))?.read(types)?;
            Ok(Stage { size, count: stage.count(), gang: stage.gang(), duration: stage.duration() })
        };
        let unreadable = |_| BadMessage::Period(self.period().chars().take(64).collect());
        Ok(Definition {
            name: self.name().to_owned(),
            arrival: Time(self.arrival()),
            deadline: Time(self.deadline()),
            order: stages.order().into(),
            stages: stages.stages.iter().map(read).collect::<Result<_, BadMessage>>()?,
            period: self.period().trim().parse().map_err(unreadable)?,
            priority: self.priority.map(|priority| priority.value()),
        })
    }
}
