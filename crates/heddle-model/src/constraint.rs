//! Placement constraints: which nodes a container will accept, by what runs there and what the nodes are.

use std::sync::Arc;
use std::time::Duration;

use crate::AppId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constraint {
    /// Each of the tags is on at least `least` and at most `most` containers in the scope. No tags stands for all.
    /// Affinity is a `least` of 1, and anti-affinity a `most` of 0.
    Tags {
        scope: Scope,
        namespace: Namespace,
        tags: Vec<Arc<str>>,
        least: u32,
        most: u32,
    },
    /// The node has the attribute, with its prefix, at this value. Or it has not, where `equal` is false.
    Attribute {
        name: Arc<str>,
        value: Arc<str>,
        equal: bool,
    },
    All(Vec<Constraint>),
    Any(Vec<Constraint>),
    /// The first alone until its delay is over, then the second as well, and so on.
    Delayed(Vec<(Constraint, Duration)>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Node,
    Rack,
}

/// Whose containers' tags count.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Namespace {
    Own,
    Others,
    All,
    App(AppId),
    /// The apps that have this application tag.
    Tagged(Arc<str>),
}
