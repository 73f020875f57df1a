//! Counts containers' tags by node and by rack, and tests placement constraints against them.

use std::collections::HashMap;
use std::time::Duration;

use heddle_model::{Constraint, Namespace, Scope};
use rustc_hash::FxHashMap;
use slotmap::SlotMap;

use crate::apps::App;
use crate::nodes::Node;
use crate::{AppKey, AskKey, Name, NodeKey, Scheduler};

/// Only nodes and racks that have a tagged container have an entry.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Tags {
    nodes: FxHashMap<NodeKey, Counts>,
    racks: HashMap<Name, Counts>,
}

type Counts = HashMap<Name, FxHashMap<AppKey, u32>>;

impl Tags {
    pub(crate) fn add(&mut self, key: NodeKey, rack: &Name, app: AppKey, tags: &[Name], change: i32) {
        let apply = |counts: &mut Counts| {
            for tag in tags {
                let apps = counts.entry(tag.clone()).or_default();
                let count = apps.entry(app).or_default();
                *count = count.wrapping_add_signed(change);
                if *count == 0 && apps.remove(&app).is_some() && apps.is_empty() {
                    counts.remove(tag);
                }
            }
            counts.is_empty()
        };
        if apply(self.nodes.entry(key).or_default()) {
            self.nodes.remove(&key);
        }
        if apply(self.racks.entry(rack.clone()).or_default()) {
            self.racks.remove(rack);
        }
    }
}

impl Scheduler {
    /// If the ask has a constraint, it is looked at again when the tags that it counts next change.
    pub(crate) fn watch_tags(&mut self, key: AskKey) {
        let ask = &self.asks[key];
        if let Some(constraint) = &ask.any.spec.constraint {
            self.tag_watchers.entry((!counts_other_apps(constraint)).then_some(ask.app)).or_default().insert(key);
        }
    }

    pub(crate) fn stop_watching_tags(&mut self, key: AskKey) {
        for app in [Some(self.asks[key].app), None] {
            if self.tag_watchers.get_mut(&app).is_some_and(|asks| asks.remove(&key) && asks.is_empty()) {
                self.tag_watchers.remove(&app);
            }
        }
    }

    pub(crate) fn wake_tag_watchers(&mut self) {
        let mut woken = Vec::new();
        while let Some(app) = self.changes.tags.pop() {
            woken.extend([Some(app), None].iter().filter_map(|app| self.tag_watchers.remove(app)).flatten());
        }
        for ask in woken {
            self.reconsider_places(ask);
            if !self.asks[ask].held.is_empty() {
                self.watch_tags(ask);
            }
        }
    }
}

/// Whether it has an affinity, which the end of a container could break.
pub(crate) fn needs_company(constraint: &Constraint) -> bool {
    has_part(constraint, &|part| matches!(part, Constraint::Tags { least: 1.., .. }))
}

fn counts_other_apps(constraint: &Constraint) -> bool {
    has_part(constraint, &|part| matches!(part, Constraint::Tags { namespace, .. } if *namespace != Namespace::Own))
}

fn has_part(constraint: &Constraint, test: &impl Fn(&Constraint) -> bool) -> bool {
    match constraint {
        Constraint::Tags { .. } | Constraint::Attribute { .. } => test(constraint),
        Constraint::All(parts) | Constraint::Any(parts) => parts.iter().any(|part| has_part(part, test)),
        Constraint::Delayed(stages) => stages.iter().any(|(part, _)| has_part(part, test)),
    }
}

/// Tests one app's constraints.
#[derive(Clone, Copy)]
pub(crate) struct Judge<'a> {
    pub(crate) tags: &'a Tags,
    pub(crate) apps: &'a SlotMap<AppKey, App>,
    pub(crate) app: AppKey,
}

impl Judge<'_> {
    /// `waited` is how long the ask has been turning down space.
    pub(crate) fn accepts(&self, constraint: &Constraint, key: NodeKey, node: &Node, waited: Duration) -> bool {
        match constraint {
            Constraint::Tags { scope, namespace, tags, least, most } => {
                let counts = match scope {
                    Scope::Node => self.tags.nodes.get(&key),
                    Scope::Rack => self.tags.racks.get(&node.rack),
                };
                let count = |tag: &Name| match counts.and_then(|counts| counts.get(tag)) {
                    None => 0,
                    Some(apps) if *namespace == Namespace::Own => apps.get(&self.app).copied().unwrap_or(0),
                    Some(apps) => {
                        apps.iter().filter(|&(&app, _)| self.covers(namespace, app)).map(|(_, count)| count).sum()
                    }
                };
                let is_within = |count: u32| (*least..=*most).contains(&count);
                if !tags.is_empty() {
                    return tags.iter().map(count).all(is_within);
                }
                let mut present =
                    counts.into_iter().flat_map(Counts::keys).map(count).filter(|&count| count > 0).peekable();
                if present.peek().is_some() { present.all(is_within) } else { is_within(0) }
            }
            Constraint::Attribute { name, value, equal } => {
                node.attributes.iter().any(|own| own.0 == *name && own.1 == *value) == *equal
            }
            Constraint::All(parts) => parts.iter().all(|part| self.accepts(part, key, node, waited)),
            Constraint::Any(parts) => parts.iter().any(|part| self.accepts(part, key, node, waited)),
            Constraint::Delayed(stages) => {
                let mut open = stage_starts(stages).take_while(|&(_, start)| start <= waited);
                open.any(|(part, _)| self.accepts(part, key, node, waited))
            }
        }
    }

    fn covers(&self, namespace: &Namespace, app: AppKey) -> bool {
        match namespace {
            Namespace::Own => app == self.app,
            Namespace::Others => app != self.app,
            Namespace::All => true,
            Namespace::App(id) => self.apps[app].attempt.app == *id,
            Namespace::Tagged(tag) => self.apps[app].tags.iter().any(|own| own.eq_ignore_ascii_case(tag)),
        }
    }
}

/// How long the ask must have waited before the constraint next accepts more than it does after `waited`.
pub(crate) fn next_stage(constraint: &Constraint, waited: Duration) -> Option<Duration> {
    match constraint {
        Constraint::Tags { .. } | Constraint::Attribute { .. } => None,
        Constraint::All(parts) | Constraint::Any(parts) => {
            parts.iter().filter_map(|part| next_stage(part, waited)).min()
        }
        Constraint::Delayed(stages) => {
            let next = |(part, start)| if start > waited { Some(start) } else { next_stage(part, waited) };
            stage_starts(stages).filter_map(next).min()
        }
    }
}

fn stage_starts(stages: &[(Constraint, Duration)]) -> impl Iterator<Item = (&Constraint, Duration)> {
    stages.iter().scan(Duration::ZERO, |start, (part, delay)| {
        // The scheduler's clock counts whole milliseconds.
        let delay = Duration::from_millis(delay.as_millis().try_into().unwrap_or(u64::MAX));
        Some((part, std::mem::replace(start, start.saturating_add(delay))))
    })
}
