//! A capacity file's rules, which behave as Hadoop's `CSMappingPlacementRule`.

use super::{PlacementRequest, QueueDirectory, Rejection, UNNAMED, path_part};

#[derive(Clone, Debug, PartialEq)]
pub struct MappingRule {
    pub matcher: Matcher,
    pub action: MappingAction,
}

/// The names may hold variables, so the application `%application` is every one.
#[derive(Clone, Debug, PartialEq)]
pub enum Matcher {
    All,
    User(String),
    /// Any of the user's groups.
    Group(String),
    Application(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum MappingAction {
    /// Any whole part of `path` may be one of [`MappingRule::VARIABLES`].
    Place {
        path: String,
        create: bool,
        fallback: Fallback,
    },
    /// Changes `%default` for the rules that follow.
    SetDefault(String),
    Reject,
}

/// What a rule does when its queue cannot take apps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Skip,
    PlaceDefault,
    Reject,
}

impl MappingRule {
    pub const VARIABLES: [&str; 6] =
        ["%secondary_group", "%primary_group", "%application", "%specified", "%default", "%user"];

    pub(super) fn needs_groups(&self) -> bool {
        let names_one = |text: &str| text.contains("%primary_group") || text.contains("%secondary_group");
        let to_match = match &self.matcher {
            Matcher::All => false,
            Matcher::Group(_) => true,
            Matcher::User(name) | Matcher::Application(name) => names_one(name),
        };
        to_match
            || matches!(&self.action, MappingAction::Place { path, .. } | MappingAction::SetDefault(path) if names_one(path))
    }
}

pub(super) fn place(
    rules: &[MappingRule],
    request: &PlacementRequest,
    queues: &impl QueueDirectory,
) -> Result<String, Rejection> {
    let mut variables = Variables { request, default: "root.default".to_owned() };
    for (index, rule) in rules.iter().enumerate() {
        if !variables.matches(&rule.matcher) {
            continue;
        }
        // Like Hadoop, this does not show the rule itself to the client.
        let rejected = |detail: &str| {
            Rejection::Throws(format!("The application was rejected by mapping rule {}{detail}", index + 1))
        };
        match &rule.action {
            MappingAction::Reject => return Err(rejected("")),
            MappingAction::SetDefault(path) => variables.default = variables.in_text(path),
            MappingAction::Place { path, create, fallback } => {
                match (leaf(&variables.in_path(path, queues), *create, queues), fallback) {
                    (Some(path), _) => return Ok(path),
                    (None, Fallback::Skip) => {}
                    (None, Fallback::Reject) => return Err(rejected(", whose queue is missing or is not a leaf")),
                    (None, Fallback::PlaceDefault) => {
                        return leaf(&variables.default, false, queues).ok_or_else(|| {
                            rejected(", as neither its queue nor the default queue is a leaf that exists")
                        });
                    }
                }
            }
        }
    }
    Ok(request.queue.to_owned())
}

/// The full path of the leaf that `name` stands for. Its first part may be a short name.
fn leaf(name: &str, create: bool, queues: &impl QueueDirectory) -> Option<String> {
    if name.split('.').any(str::is_empty) {
        return None;
    }
    let (first, rest) = name.split_at(name.find('.').unwrap_or(name.len()));
    let path = format!("{}{rest}", queues.find(first)?.path);
    let usable = queues.find(&path).map_or_else(|| create && queues.can_create(&path), |queue| queue.is_leaf);
    usable.then_some(path)
}

struct Variables<'a> {
    request: &'a PlacementRequest<'a>,
    default: String,
}

impl Variables<'_> {
    fn matches(&self, matcher: &Matcher) -> bool {
        match matcher {
            Matcher::All => true,
            Matcher::User(name) => self.in_text(name) == self.request.user,
            Matcher::Group(name) => self.request.groups.contains(&self.in_text(name)),
            Matcher::Application(name) => self.in_text(name) == self.request.app_name,
        }
    }

    /// `%secondary_group` has a value only in a path.
    fn value(&self, variable: &str) -> Option<String> {
        let request = self.request;
        Some(match variable {
            "%user" => path_part(request.user),
            "%primary_group" => request.groups.first().map(|group| path_part(group)).unwrap_or_default(),
            "%application" => request.app_name.to_owned(),
            "%specified" if request.queue == UNNAMED => String::new(),
            "%specified" => request.queue.to_owned(),
            "%default" => self.default.clone(),
            _ => return None,
        })
    }

    /// One pass, so that a variable's name inside an app's name stays text.
    fn in_text(&self, text: &str) -> String {
        let mut result = String::new();
        let mut rest = text;
        while let Some(at) = rest.find('%') {
            result.push_str(&rest[..at]);
            let name = MappingRule::VARIABLES.into_iter().find(|name| rest[at..].starts_with(name)).unwrap_or("%");
            result.push_str(self.value(name).as_deref().unwrap_or(name));
            rest = &rest[at + name.len()..];
        }
        result + rest
    }

    fn in_path(&self, pattern: &str, queues: &impl QueueDirectory) -> String {
        let mut path = String::new();
        for part in pattern.split('.') {
            let value = match part {
                "%secondary_group" => {
                    let mut secondary = self.request.groups.iter().skip(1).map(|group| path_part(group));
                    secondary.find(|group| queues.find(&format!("{path}{group}")).is_some()).unwrap_or_default()
                }
                _ => self.value(part).unwrap_or_else(|| part.to_owned()),
            };
            path.push_str(&value);
            path.push('.');
        }
        path.pop();
        path
    }
}
