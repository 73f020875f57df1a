//! Whether a rule's queue could ever take an app, as Hadoop's `MappingRuleValidationContextImpl` judges it.

use std::collections::HashMap;

use heddle_model::{MappingRule, QueuePolicy};

use crate::problem::quoted;

/// The queues of the file.
#[derive(Default)]
pub(super) struct Targets<'a> {
    by_path: HashMap<String, &'a QueuePolicy>,
    paths_by_name: HashMap<&'a str, Vec<String>>,
}

impl<'a> Targets<'a> {
    pub(super) fn new(root: &'a QueuePolicy) -> Targets<'a> {
        let mut targets = Targets::default();
        let mut unvisited = vec![("root".to_owned(), root)];
        while let Some((path, queue)) = unvisited.pop() {
            unvisited.extend(queue.children.iter().map(|child| (format!("{path}.{}", child.name), child)));
            targets.paths_by_name.entry(&queue.name).or_default().push(path.clone());
            targets.by_path.insert(path, queue);
        }
        targets
    }

    /// Only the parts before the first variable can be judged.
    pub(super) fn check(&self, pattern: &str) -> Result<(), String> {
        let parts: Vec<&str> = pattern.split('.').collect();
        let variable_at = parts.iter().position(|part| MappingRule::VARIABLES.contains(part));
        let fixed = &parts[..variable_at.unwrap_or(parts.len())];
        if fixed.contains(&"") {
            return Err("the queue's path has an empty part; name a queue there".to_owned());
        }
        let Some((first, rest)) = fixed.split_first() else { return Ok(()) };
        let path = [&[self.full_path(first)?], rest].concat().join(".");
        let on_demand =
            |levels_up: usize| self.by_path.get(path.rsplitn(levels_up + 1, '.').nth(levels_up)?)?.on_demand.as_ref();
        match (self.by_path.get(&path).map(|queue| queue.is_leaf()), variable_at) {
            (Some(true), None) | (Some(false), Some(_)) => Ok(()),
            (Some(false), None) => Err(format!("{path} is a parent queue; name a leaf")),
            (Some(true), Some(_)) => Err(format!("{path} is a leaf, so no queue can be below it; name a parent")),
            (None, _) if on_demand(1).is_some() => Ok(()),
            (None, None) if on_demand(2).is_some_and(|makes| makes.parent.is_some()) && !self.has_parent(&path) => {
                Ok(())
            }
            (None, _) => Err(format!(
                "there is no queue {}; add it, or set auto-queue-creation-v2.enabled on its parent",
                quoted(&path)
            )),
        }
    }

    fn full_path(&self, name: &str) -> Result<&str, String> {
        match self.paths_by_name.get(name).map(Vec::as_slice) {
            _ if name == "root" => Ok("root"),
            Some([only]) => Ok(only),
            Some([one, other, ..]) => Err(format!("{name} could be {other} or {one}; give the full path")),
            _ => Err(format!("there is no queue {}; add it, or name one that exists", quoted(name))),
        }
    }

    fn has_parent(&self, path: &str) -> bool {
        path.rsplit_once('.').is_some_and(|(parent, _)| self.by_path.contains_key(parent))
    }
}
