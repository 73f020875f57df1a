//! The rules that choose an app's queue.

mod fair;
mod mapping;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use fair::{FairRule, FairTarget};
pub use mapping::{Fallback, MappingAction, MappingRule, Matcher};

/// Rules are tried in order. By default there are none, and an app goes to the queue that it names.
#[derive(Clone, Debug, PartialEq)]
pub enum PlacementRules {
    /// A capacity file's mappings or JSON rules.
    Mappings {
        rules: Vec<MappingRule>,
        /// Whether they also apply to an app that names a queue.
        overrides: bool,
    },
    /// A fair file's `queuePlacementPolicy`.
    Fair {
        rules: Vec<FairRule>,
        /// The paths of the queues in the file. A rule that may not create a queue uses only these.
        declared: BTreeSet<String>,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct PlacementRequest<'a> {
    pub user: &'a str,
    /// The primary group comes first. It may be left empty unless [`PlacementRules::needs_groups`].
    pub groups: &'a [String],
    pub app_name: &'a str,
    /// As submitted. It is `default` for an app that names none.
    pub queue: &'a str,
}

/// The queues that exist now.
pub trait QueueDirectory {
    /// Takes a full path, or a short name that only one queue has.
    fn find(&self, name: &str) -> Option<FoundQueue>;
    /// Takes the full path of a leaf that does not exist.
    fn can_create(&self, path: &str) -> bool;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FoundQueue {
    pub path: Arc<str>,
    pub is_leaf: bool,
}

/// Why an app gets no queue, in the way that Hadoop tells the client.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    /// The submit call throws a `YarnException`, and no app is recorded.
    #[error("{0}")]
    Throws(String),
    /// The submit call succeeds, and the app ends FAILED with this as its diagnostics.
    #[error("{0}")]
    Fails(String),
}

/// What a client submits when it names no queue.
const UNNAMED: &str = "default";

impl PlacementRules {
    /// Whether the answer can depend on the user's groups, which are slow to look up.
    pub fn needs_groups(&self) -> bool {
        match self {
            PlacementRules::Mappings { rules, .. } => rules.iter().any(MappingRule::needs_groups),
            PlacementRules::Fair { rules, .. } => rules.iter().any(FairRule::needs_groups),
        }
    }

    /// The queue to submit to. It is a full path when a rule chose it, and otherwise the name as submitted.
    pub fn place(&self, request: &PlacementRequest, queues: &impl QueueDirectory) -> Result<String, Rejection> {
        match self {
            PlacementRules::Mappings { rules, overrides } if *overrides || request.queue == UNNAMED => {
                mapping::place(rules, request, queues)
            }
            PlacementRules::Mappings { .. } => Ok(request.queue.to_owned()),
            PlacementRules::Fair { rules, declared } => fair::place(rules, declared, request, queues),
        }
    }
}

impl Default for PlacementRules {
    fn default() -> PlacementRules {
        PlacementRules::Mappings { rules: Vec::new(), overrides: false }
    }
}

/// A user's or a group's name as one part of a path.
fn path_part(name: &str) -> String {
    name.replace('.', "_dot_")
}
