//! Between messages and the model. Going out is `From`; coming in is [`ToModel`], which can fail.

use heddle_model::{
    AppId, AppState, AttemptId, AttemptState, ContainerId, FinalStatus, NodeId, NodeState, StageOrder, UploadState,
};

use crate::proto;

/// Reads a message as a model value. It also works on an optional field, where absence is an error.
pub trait ToModel {
    type Model;
    /// What errors call it.
    const NAME: &'static str;

    fn to_model(&self) -> Result<Self::Model, BadMessage>;
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadMessage {
    #[error("the {0} is missing")]
    Missing(&'static str),
    #[error("the {what} is out of range: {value}")]
    OutOfRange { what: &'static str, value: i64 },
    #[error("{0:?} is not a unit")]
    Unit(String),
    #[error("the period {0:?} is not a whole number of milliseconds")]
    Period(String),
}

/// The longest name that DNS allows.
const MAX_HOST_LENGTH: usize = 255;

impl<T: ToModel> ToModel for Option<T> {
    type Model = T::Model;
    const NAME: &'static str = T::NAME;

    fn to_model(&self) -> Result<T::Model, BadMessage> {
        self.as_ref().ok_or(BadMessage::Missing(T::NAME))?.to_model()
    }
}

impl ToModel for proto::AppId {
    type Model = AppId;
    const NAME: &'static str = "application id";

    fn to_model(&self) -> Result<AppId, BadMessage> {
        let (cluster, number) = self.cluster.zip(self.number).ok_or(BadMessage::Missing(Self::NAME))?;
        Ok(AppId { cluster, number })
    }
}

impl ToModel for proto::AttemptId {
    type Model = AttemptId;
    const NAME: &'static str = "attempt id";

    fn to_model(&self) -> Result<AttemptId, BadMessage> {
        Ok(self.app.to_model()?.attempt(self.number.ok_or(BadMessage::Missing(Self::NAME))?))
    }
}

impl ToModel for proto::ContainerId {
    type Model = ContainerId;
    const NAME: &'static str = "container id";

    fn to_model(&self) -> Result<ContainerId, BadMessage> {
        Ok(self.attempt.to_model()?.container(self.number.ok_or(BadMessage::Missing(Self::NAME))?))
    }
}

impl ToModel for proto::NodeId {
    type Model = NodeId;
    const NAME: &'static str = "node id";

    fn to_model(&self) -> Result<NodeId, BadMessage> {
        let host = self.host();
        if host.is_empty() {
            return Err(BadMessage::Missing("node's host"));
        }
        if host.len() > MAX_HOST_LENGTH {
            return Err(BadMessage::OutOfRange { what: "length of the node's host", value: host.len() as i64 });
        }
        let port = self.port.ok_or(BadMessage::Missing("node's port"))?;
        let port = port.try_into().map_err(|_| BadMessage::OutOfRange { what: "node's port", value: port.into() })?;
        Ok(NodeId { host: host.into(), port })
    }
}

impl From<AppId> for proto::AppId {
    fn from(id: AppId) -> proto::AppId {
        proto::AppId { number: Some(id.number), cluster: Some(id.cluster) }
    }
}

impl From<AttemptId> for proto::AttemptId {
    fn from(id: AttemptId) -> proto::AttemptId {
        proto::AttemptId { app: Some(id.app.into()), number: Some(id.number) }
    }
}

impl From<ContainerId> for proto::ContainerId {
    fn from(id: ContainerId) -> proto::ContainerId {
        proto::ContainerId { attempt: Some(id.attempt.into()), number: Some(id.number) }
    }
}

impl From<&NodeId> for proto::NodeId {
    fn from(id: &NodeId) -> proto::NodeId {
        proto::NodeId { host: Some(String::from(&*id.host)), port: Some(id.port.into()) }
    }
}

impl From<i32> for proto::Priority {
    fn from(value: i32) -> proto::Priority {
        proto::Priority { value: Some(value) }
    }
}

impl proto::AttributeKey {
    /// From `prefix/name`.
    pub fn new(full_name: &str) -> proto::AttributeKey {
        let (prefix, name) =
            full_name.rsplit_once('/').map_or((None, full_name), |(prefix, name)| (Some(prefix), name));
        proto::AttributeKey { prefix: prefix.map(str::to_owned), name: name.to_owned() }
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.prefix(), self.name)
    }
}

impl proto::Attribute {
    pub fn new(full_name: &str, value: &str) -> proto::Attribute {
        let kind = Some(proto::AttributeKind::String.into());
        proto::Attribute { key: proto::AttributeKey::new(full_name), kind, value: Some(value.to_owned()) }
    }
}

macro_rules! same_variants {
    ($from:ty => $to:ty: $($variant:ident)*) => {
        impl From<$from> for $to {
            fn from(state: $from) -> $to {
                match state {
                    $(<$from>::$variant => <$to>::$variant,)*
                }
            }
        }
    };
}

// The wire has states that Heddle never enters, so these three go one way.
same_variants!(AppState => proto::AppState: Accepted Running Finished Failed Killed);
same_variants!(AttemptState => proto::AttemptState:
    Scheduled Allocated Launched Running Finishing Finished Failed Killed);
same_variants!(NodeState => proto::NodeState: Running Unhealthy Decommissioning Decommissioned Lost Rebooted Shutdown);
same_variants!(FinalStatus => proto::FinalStatus: Undefined Succeeded Failed Killed Ended);
same_variants!(proto::FinalStatus => FinalStatus: Undefined Succeeded Failed Killed Ended);
same_variants!(StageOrder => proto::StageOrder: Any All InOrder InOrderWithoutGaps);
same_variants!(proto::StageOrder => StageOrder: Any All InOrder InOrderWithoutGaps);
same_variants!(UploadState => proto::LogAggregation:
    Disabled NotStarted Running RunningWithFailure Succeeded Failed TimedOut);
same_variants!(proto::LogAggregation => UploadState:
    Disabled NotStarted Running RunningWithFailure Succeeded Failed TimedOut);
