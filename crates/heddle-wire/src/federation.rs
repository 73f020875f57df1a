//! Heddle's own two calls on the client port: a router asks its members one, and answers the other.

use prost::Message;

pub const DESCRIBE_LOAD: &str = "describeLoad";
pub const LIST_MEMBERS: &str = "listMembers";
/// In one [`LoadRequest`].
pub const MOST_IDS: usize = 1000;

#[derive(Clone, PartialEq, Message)]
pub struct LoadRequest {
    /// What the caller may submit.
    #[prost(message, optional, tag = "1")]
    pub wish: Option<Wish>,
    /// Of apps and reservations, as they print.
    #[prost(string, repeated, tag = "2")]
    pub ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Wish {
    /// As the user named it.
    #[prost(string, tag = "1")]
    pub queue: String,
    /// Placement rules may depend on it.
    #[prost(string, tag = "2")]
    pub app_name: String,
    #[prost(string, tag = "3")]
    pub label: String,
    #[prost(int64, tag = "4")]
    pub master_mib: i64,
    #[prost(bool, tag = "5")]
    pub is_reservation: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct LoadReply {
    #[prost(message, required, tag = "1")]
    pub size: Size,
    /// The root's, and then those of the queues that have a maximum.
    #[prost(message, repeated, tag = "2")]
    pub meters: Vec<Meter>,
    /// Absent if the wish would be refused.
    #[prost(message, optional, tag = "3")]
    pub offer: Option<Offer>,
    /// Those of the ids that the RM has.
    #[prost(string, repeated, tag = "4")]
    pub known: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Size {
    #[prost(uint64, tag = "1")]
    pub nodes: u64,
    /// Those that have not ended.
    #[prost(uint64, tag = "2")]
    pub apps: u64,
    #[prost(int64, tag = "3")]
    pub total_mib: i64,
    #[prost(int64, tag = "4")]
    pub used_mib: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Meter {
    #[prost(string, tag = "1")]
    pub queue: String,
    /// So far.
    #[prost(uint64, tag = "2")]
    pub ops: u64,
    /// In ops a second.
    #[prost(uint32, tag = "3")]
    pub limit: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Offer {
    /// The full path of the queue that it would go to.
    #[prost(string, tag = "1")]
    pub queue: String,
    /// Whether its AM would start now, under the AM limits, that queue's maximum and those above.
    #[prost(bool, tag = "2")]
    pub has_room: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct MembersReply {
    #[prost(message, repeated, tag = "1")]
    pub members: Vec<MemberReport>,
}

#[derive(Clone, PartialEq, Message)]
pub struct MemberReport {
    #[prost(string, tag = "1")]
    pub name: String,
    /// The URL of its console.
    #[prost(string, tag = "2")]
    pub console: String,
    /// Why it gets no new apps. The figures are then zero.
    #[prost(string, optional, tag = "3")]
    pub trouble: Option<String>,
    #[prost(message, required, tag = "4")]
    pub size: Size,
    /// Both in ops a second.
    #[prost(uint64, tag = "5")]
    pub bandwidth_used: u64,
    #[prost(uint64, tag = "6")]
    pub bandwidth_total: u64,
}

impl MemberReport {
    pub fn state(&self) -> &'static str {
        if self.trouble.is_none() { "UP" } else { "DOWN" }
    }
}
