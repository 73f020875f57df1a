//! Reads scheduling requests and their placement constraints.

use std::sync::Arc;
use std::time::Duration;

use heddle_conf::ConstraintHandler;
use heddle_model::{Constraint, Namespace, Scope};
use heddle_sched::{Name, Place, Row, Spec};
use heddle_wire::proto;
use heddle_wire::rpc::RpcError;

use super::asks::Asker;
use crate::apps::TaggedConstraint;

const DEEPEST: usize = 16;
/// For one request's constraint, and for all that an AM registers. Each operator, target and value is a term.
const MOST_TERMS: usize = 1024;
const MOST_TAGS: usize = 64;
const LONGEST_WORD: usize = 512;
/// Hadoop's clients write a label as a test of this attribute.
const LABEL_KEY: &str = "yarn_node_partition/";

pub(super) struct ConstraintReader {
    heartbeat_interval: Duration,
    node_count: usize,
    terms_left: usize,
    /// The label that the constraint has named.
    label: Option<Name>,
}

/// Where in a constraint the reader is.
#[derive(Clone, Copy)]
struct Position<'a> {
    depth: usize,
    /// Whether every operator above is an AND.
    is_required: bool,
    own_tags: &'a [Name],
}

pub(super) fn check_enabled(handler: ConstraintHandler) -> Result<(), RpcError> {
    match handler {
        ConstraintHandler::Disabled => Err(RpcError::yarn(
            "Placement constraints are disabled: set yarn.resourcemanager.placement-constraints.handler to scheduler \
             or placement-processor",
        )),
        _ => Ok(()),
    }
}

/// What the AM has registered for any of the request's tags applies too.
pub(super) fn read_row(
    asker: &Asker,
    registered: &[TaggedConstraint],
    ask: &proto::ConstrainedAsk,
) -> Result<Row, RpcError> {
    let handler = asker.settings.constraint_handler;
    check_enabled(handler)?;
    if handler == ConstraintHandler::Scheduler
        && ask.execution.unwrap_or_default().execution() == proto::Execution::Opportunistic
    {
        return Err(invalid("only GUARANTEED containers can have one"));
    }
    let sizing = ask.sizing.as_ref().ok_or_else(|| invalid("it has no size"))?;
    let own = ConstraintReader::new(asker).read_tagged(&ask.tags, ask.constraint.as_ref())?;
    let applies = |entry: &&TaggedConstraint| entry.tags.iter().all(|tag| own.tags.contains(tag));
    let all = [&own].into_iter().chain(registered.iter().filter(applies));
    let constraints: Vec<Constraint> = all.clone().filter_map(|entry| entry.constraint.clone()).collect();
    let spec = Spec {
        size: asker.size(sizing.size.as_ref())?,
        priority: ask.priority.unwrap_or_default().value(),
        request: ask.request_id(),
        label: asker.label(all.clone().find_map(|entry| entry.label.as_deref()))?,
        constraint: all_of(constraints).map(Arc::new),
        impatient: handler == ConstraintHandler::Processor,
        tags: own.tags.clone(),
        ..Spec::default()
    };
    Ok(Row { spec, place: Place::Any, count: sizing.count().try_into().unwrap_or(0), relax: true })
}

/// An entry that names no tags is for no request, as in Hadoop.
pub(super) fn read_registered(
    asker: &Asker,
    entries: &[proto::TaggedConstraint],
) -> Result<Vec<TaggedConstraint>, RpcError> {
    let mut reader = ConstraintReader::new(asker);
    let read = |entry: &proto::TaggedConstraint| {
        check_enabled(asker.settings.constraint_handler)?;
        reader.read_tagged(&entry.tags, entry.constraint.as_ref())
    };
    entries.iter().filter(|entry| !entry.tags.is_empty()).map(read).collect()
}

impl ConstraintReader {
    fn new(asker: &Asker) -> ConstraintReader {
        let (heartbeat_interval, node_count) = (asker.settings.heartbeat_interval, asker.books.node_count());
        ConstraintReader { heartbeat_interval, node_count, terms_left: MOST_TERMS, label: None }
    }

    fn read_tagged(
        &mut self,
        tags: &[String],
        constraint: Option<&proto::Constraint>,
    ) -> Result<TaggedConstraint, RpcError> {
        if tags.len() > MOST_TAGS {
            return Err(invalid(format!("it has more than {MOST_TAGS} allocation tags")));
        }
        let tags = self.words(tags)?;
        let top = Position { depth: 0, is_required: true, own_tags: &tags };
        let constraint = constraint.map(|constraint| self.read(constraint, top)).transpose()?.flatten();
        Ok(TaggedConstraint { tags, constraint, label: self.label.take() })
    }

    /// `None` is one that every node meets.
    fn read(&mut self, constraint: &proto::Constraint, at: Position) -> Result<Option<Constraint>, RpcError> {
        self.spend(1)?;
        if at.depth == DEEPEST {
            return Err(invalid(format!("its constraint is nested more than {DEEPEST} deep")));
        }
        match (&constraint.simple, &constraint.composite) {
            (Some(simple), _) => {
                let each = simple.targets.iter().map(|target| self.read_target(simple, target, at));
                Ok(all_of(each.filter_map(Result::transpose).collect::<Result<_, _>>()?))
            }
            (None, Some(composite)) => self.read_composite(composite, at),
            (None, None) => Ok(None),
        }
    }

    fn read_composite(
        &mut self,
        composite: &proto::CompositeConstraint,
        at: Position,
    ) -> Result<Option<Constraint>, RpcError> {
        let is_and = composite.kind() == proto::Composition::And;
        let below = Position { depth: at.depth + 1, is_required: at.is_required && is_and, ..at };
        let or_anywhere = |read: Option<Constraint>| read.unwrap_or(Constraint::All(Vec::new()));
        match composite.kind() {
            proto::Composition::And => {
                let children = composite.children.iter().filter_map(|child| self.read(child, below).transpose());
                Ok(all_of(children.collect::<Result<_, _>>()?))
            }
            proto::Composition::Or if !composite.children.is_empty() => {
                let children = composite.children.iter().map(|child| self.read(child, below).map(or_anywhere));
                Ok(Some(Constraint::Any(children.collect::<Result<_, _>>()?)))
            }
            proto::Composition::DelayedOr if !composite.timed_children.is_empty() => {
                let steps = composite.timed_children.iter().map(|step| {
                    Ok::<_, RpcError>((or_anywhere(self.read(&step.constraint, below)?), self.delay(step)))
                });
                Ok(Some(Constraint::Delayed(steps.collect::<Result<_, _>>()?)))
            }
            _ => Err(invalid("an OR has no alternatives")),
        }
    }

    fn read_target(
        &mut self,
        simple: &proto::SimpleConstraint,
        target: &proto::Target,
        at: Position,
    ) -> Result<Option<Constraint>, RpcError> {
        let (key, values) = (word(target.key())?, self.words(&target.values)?);
        let scope = match simple.scope.as_str() {
            "node" => Scope::Node,
            "rack" => Scope::Rack,
            _ => return Err(invalid("a scope is neither node nor rack")),
        };
        // Hadoop's clients give a test of an attribute the cardinality -1..-1, so only tags need a true one.
        let tags = |namespace, tags| match (simple.least().try_into(), simple.most.map_or(Ok(u32::MAX), u32::try_from))
        {
            (Ok(least), Ok(most)) if least <= most => {
                Ok(Some(Constraint::Tags { scope, namespace, tags, least, most }))
            }
            _ => Err(invalid(format!("{}..{} is not a cardinality", simple.least(), simple.most()))),
        };
        match target.kind() {
            proto::TargetKind::Tag => tags(namespace(&key)?, values),
            proto::TargetKind::Self_ => tags(Namespace::Own, at.own_tags.to_vec()),
            proto::TargetKind::Attribute if &*key == LABEL_KEY => {
                let label = values.first().cloned().unwrap_or_default();
                if !at.is_required || values.len() > 1 || *self.label.get_or_insert(label.clone()) != label {
                    return Err(invalid("it may name only one node partition, and not inside an OR"));
                }
                Ok(None)
            }
            proto::TargetKind::Attribute if values.is_empty() => {
                Err(invalid(format!("{key} is compared with nothing")))
            }
            proto::TargetKind::Attribute => {
                let name: Name = proto::AttributeKey::new(&key).full_name().into();
                let equal = match simple.comparison() {
                    proto::Comparison::None => simple.most != Some(0),
                    comparison => comparison == proto::Comparison::Equal,
                };
                let tests: Vec<_> = values
                    .into_iter()
                    .map(|value| Constraint::Attribute { name: name.clone(), value, equal })
                    .collect();
                Ok(if equal && tests.len() > 1 { Some(Constraint::Any(tests)) } else { all_of(tests) })
            }
        }
    }

    /// Each node makes one offer in a heartbeat interval, and no wait in offers is longer than that.
    fn delay(&self, step: &proto::TimedConstraint) -> Duration {
        let amount = u32::try_from(step.delay.max(0)).unwrap_or(u32::MAX);
        let nodes = u32::try_from(self.node_count.max(1)).unwrap_or(u32::MAX);
        match step.unit() {
            proto::DelayUnit::Milliseconds => Duration::from_millis(amount.into()),
            proto::DelayUnit::Opportunities => self.heartbeat_interval.saturating_mul(amount.min(nodes)) / nodes,
        }
    }

    /// Sorted, and each once.
    fn words(&mut self, texts: &[String]) -> Result<Vec<Name>, RpcError> {
        self.spend(texts.len().max(1))?;
        let mut words = texts.iter().map(|text| word(text)).collect::<Result<Vec<_>, _>>()?;
        words.sort_unstable();
        words.dedup();
        Ok(words)
    }

    fn spend(&mut self, terms: usize) -> Result<(), RpcError> {
        let left = self.terms_left.checked_sub(terms);
        self.terms_left = left.ok_or_else(|| invalid(format!("it has more than {MOST_TERMS} terms")))?;
        Ok(())
    }
}

fn all_of(mut parts: Vec<Constraint>) -> Option<Constraint> {
    if parts.len() > 1 { Some(Constraint::All(parts)) } else { parts.pop() }
}

fn namespace(key: &str) -> Result<Namespace, RpcError> {
    let found = match key.split_once('/').unwrap_or((key, "")) {
        ("" | "self", "") => Some(Namespace::Own),
        ("not-self", "") => Some(Namespace::Others),
        ("all", "") => Some(Namespace::All),
        ("app-id", id) => id.parse().ok().map(Namespace::App),
        ("app-tag", tag) if !tag.is_empty() => Some(Namespace::Tagged(tag.to_lowercase().into())),
        _ => None,
    };
    found.ok_or_else(|| invalid(format!("{key:?} is not self, not-self, all, app-id/ID or app-tag/TAG")))
}

fn word(text: &str) -> Result<Name, RpcError> {
    match text.len() {
        ..=LONGEST_WORD => Ok(text.into()),
        _ => Err(invalid(format!("a tag, name or value is longer than {LONGEST_WORD} bytes"))),
    }
}

fn invalid(why: impl std::fmt::Display) -> RpcError {
    RpcError::invalid_resource_request(format!("Invalid SchedulingRequest: {why}"))
}

#[cfg(test)]
mod tests;
