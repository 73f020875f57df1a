//! A fair file's rules, which behave as the subclasses of Hadoop's `FSPlacementRule`.

use std::collections::BTreeSet;

use super::{PlacementRequest, QueueDirectory, Rejection, UNNAMED, path_part};

#[derive(Clone, Debug, PartialEq)]
pub struct FairRule {
    pub target: FairTarget,
    pub create: bool,
    /// Chooses the parent of a user's or a group's queue, which is otherwise the root.
    pub parent: Option<Box<FairRule>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum FairTarget {
    Specified,
    User,
    PrimaryGroup,
    /// The first group that has a queue in the file. Hadoop 3.5 tries the primary group too.
    ExistingGroup,
    /// A full path.
    Queue(String),
    Reject,
}

impl FairRule {
    /// Puts `root.` before a name that lacks it.
    pub fn full_path(name: &str) -> String {
        if name == "root" || name.starts_with("root.") { name.to_owned() } else { format!("root.{name}") }
    }

    pub(super) fn needs_groups(&self) -> bool {
        matches!(self.target, FairTarget::PrimaryGroup | FairTarget::ExistingGroup)
            || self.parent.as_deref().is_some_and(FairRule::needs_groups)
    }

    /// `None` passes the app on to the next rule.
    fn apply(
        &self,
        declared: &BTreeSet<String>,
        request: &PlacementRequest,
        queues: &impl QueueDirectory,
    ) -> Result<Option<String>, Rejection> {
        let PlacementRequest { user, groups, queue, .. } = *request;
        if groups.is_empty() && matches!(self.target, FairTarget::PrimaryGroup | FairTarget::ExistingGroup) {
            return Err(Rejection::Throws(format!("A placement rule needs the groups of {user}, who has none")));
        }
        let parent = match &self.parent {
            None => None,
            Some(rule) => match rule.apply(declared, request, queues)? {
                Some(path) if !queues.find(&path).is_some_and(|found| found.is_leaf) => Some(path),
                _ => return Ok(None),
            },
        };
        let child = |name: &str| match &parent {
            Some(parent) => format!("{parent}.{}", path_part(name.trim())),
            None => FairRule::full_path(&path_part(name.trim())),
        };
        let path = match &self.target {
            FairTarget::Specified if queue != queue.trim() || queue.starts_with('.') || queue.ends_with('.') => {
                return Err(Rejection::Throws(format!(
                    "Illegal queue name '{queue}' from user {user}: it starts or ends with a space or a dot"
                )));
            }
            FairTarget::Specified => (queue != UNNAMED).then(|| FairRule::full_path(queue)),
            FairTarget::User => Some(child(user)),
            FairTarget::PrimaryGroup => groups.first().map(|group| child(group)),
            FairTarget::ExistingGroup => groups.iter().map(|group| child(group)).find(|path| declared.contains(path)),
            FairTarget::Queue(path) => Some(path.clone()),
            FairTarget::Reject => None,
        };
        Ok(path.filter(|path| self.create || declared.contains(path)))
    }
}

pub(super) fn place(
    rules: &[FairRule],
    declared: &BTreeSet<String>,
    request: &PlacementRequest,
    queues: &impl QueueDirectory,
) -> Result<String, Rejection> {
    for rule in rules {
        if let Some(path) = rule.apply(declared, request, queues)? {
            return Ok(path);
        }
    }
    Err(Rejection::Fails(format!(
        "The application was rejected by placement rules: none in queuePlacementPolicy gives user {} a queue (it \
         asked for '{}')",
        request.user, request.queue
    )))
}
