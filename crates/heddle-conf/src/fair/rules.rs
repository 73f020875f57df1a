//! `queuePlacementPolicy`, and the two keys that stand in for it.

use std::mem::discriminant;

use heddle_model::{FairRule, FairTarget};
use roxmltree::Node;

use super::PREFIX;
use super::declared::is_true;
use super::file::{File, nearest};
use crate::problem::quoted;
use crate::reader::Reader;

const NESTED: &str = "nestedUserQueue";
const NAMES: &[&str] =
    &["specified", "user", "primaryGroup", "secondaryGroupExistingQueue", NESTED, "default", "reject"];
const DEFAULT_QUEUE: &str = "root.default";

pub(super) fn from_keys(reader: &mut Reader) -> Vec<FairRule> {
    let create = reader.boolean(&format!("{PREFIX}.allow-undeclared-pools")).unwrap_or(true);
    let by_user = reader.boolean(&format!("{PREFIX}.user-as-default-queue")).unwrap_or(true);
    let rule = |target: FairTarget, create: bool| FairRule { target, create, parent: None };
    let mut rules = vec![rule(FairTarget::Specified, create)];
    rules.extend(by_user.then(|| rule(FairTarget::User, create)));
    rules.extend((!by_user || !create).then(|| rule(FairTarget::Queue(DEFAULT_QUEUE.to_owned()), true)));
    rules
}

/// `None` leaves the choice to the keys.
pub(super) fn from_element(file: &mut File, policy: Node) -> Option<Vec<FairRule>> {
    let elements = rule_elements(file, policy);
    let Some(&last) = elements.last() else {
        let message = "has no <rule>; add some, or remove it";
        if policy.children().any(|child| !child.is_comment()) {
            file.warn(policy, message);
        } else {
            file.error(policy, message);
        }
        return None;
    };
    let mut rules = Vec::new();
    for element in elements {
        let Some(rule) = with_parent(file, element) else { continue };
        match (is_terminal(&rule), element == last) {
            (true, false) => file.error(
                element,
                r#"takes every app, so the rules after it can never be reached; remove them, or give it create="false""#,
            ),
            (false, true) => file.error(
                element,
                r#"is the last rule and may pass an app on; add <rule name="default"/> or <rule name="reject"/> after it"#,
            ),
            _ => {}
        }
        rules.push(rule);
    }
    Some(rules)
}

fn rule_elements<'a, 'input>(file: &mut File, outer: Node<'a, 'input>) -> Vec<Node<'a, 'input>> {
    let is_rule = |element: &Node| element.tag_name().name().eq_ignore_ascii_case("rule");
    let (rules, others): (Vec<Node>, Vec<Node>) = outer.children().filter(Node::is_element).partition(is_rule);
    others.into_iter().for_each(|element| file.unknown(element, &["rule"]));
    rules
}

/// A rule inside another chooses the parent queue. Hadoop takes the last one, and looks no deeper.
fn with_parent(file: &mut File, element: Node) -> Option<FairRule> {
    let rule = alone(file, element)?;
    let mut inner = rule_elements(file, element);
    let Some(chosen) = inner.pop() else {
        if element.attribute("name") == Some(NESTED) {
            file.error(element, "needs a rule inside it to choose the parent queue; add one");
            return None;
        }
        return Some(rule);
    };
    inner.into_iter().for_each(|lost| file.warn(lost, "is ignored, as only the last rule inside another counts"));
    let parent = alone(file, chosen)?;
    let fault = if !matches!(rule.target, FairTarget::User | FairTarget::PrimaryGroup | FairTarget::ExistingGroup) {
        "only a rule for a user or a group can have a rule inside it; remove this one"
    } else if parent.target == FairTarget::Reject
        || chosen.attribute("name") == Some(NESTED)
        || discriminant(&parent.target) == discriminant(&rule.target)
    {
        "cannot choose the parent here; use another kind, such as default with a queue"
    } else {
        return Some(FairRule { parent: Some(Box::new(parent)), ..rule });
    };
    file.error(chosen, fault);
    None
}

fn alone(file: &mut File, element: Node) -> Option<FairRule> {
    let target = match element.attribute("name").unwrap_or_default() {
        "specified" => FairTarget::Specified,
        "user" | NESTED => FairTarget::User,
        "primaryGroup" => FairTarget::PrimaryGroup,
        "secondaryGroupExistingQueue" => FairTarget::ExistingGroup,
        "default" => FairTarget::Queue(default_queue(file, element)),
        "reject" => FairTarget::Reject,
        name => {
            let fix =
                nearest(name, NAMES).map_or(format!("use {}", NAMES.join(", ")), |own| format!("did you mean {own}?"));
            file.error(element, format!("no rule has the name {}; {fix}", quoted(name)));
            return None;
        }
    };
    let create = element.attribute("create").filter(|text| !text.is_empty());
    Some(FairRule { target, create: create.is_none_or(|text| is_true(file, element, text)), parent: None })
}

fn default_queue(file: &mut File, element: Node) -> String {
    match element.attribute("queue").unwrap_or_default() {
        "" => DEFAULT_QUEUE.to_owned(),
        name if name.trim().trim_matches('.') == name => FairRule::full_path(name),
        name => {
            let fault = "starts or ends with a space or a dot";
            file.warn(element, format!("the queue {} {fault}, so {DEFAULT_QUEUE} is used", quoted(name)));
            DEFAULT_QUEUE.to_owned()
        }
    }
}

/// Whether Hadoop counts it as one that decides for every app.
fn is_terminal(rule: &FairRule) -> bool {
    let decides = match rule.target {
        FairTarget::Specified | FairTarget::ExistingGroup => false,
        FairTarget::Reject => true,
        FairTarget::User | FairTarget::PrimaryGroup | FairTarget::Queue(_) => rule.create,
    };
    decides && rule.parent.as_deref().is_none_or(is_terminal)
}
