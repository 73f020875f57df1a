//! Says why a queue's key has no effect: a slip in its path or its last part, or a queue that it does not suit.

use std::collections::HashMap;

use heddle_model::QueuePolicy;

use super::keys::{LABELS, PREFIX, V1, V1_TEMPLATE, V2};
use crate::reader::Reader;
use crate::spelling::{did_you_mean, nearest, slip_for};

const OF_LEAVES: &[&str] = &[
    "acl_application_max_priority",
    "default-application-priority",
    "maximum-applications",
    "minimum-user-limit-percent",
    "ordering-policy.fair.enable-size-based-weight",
    "user-limit-factor",
];

/// Hadoop's other settings of a queue, with those that Heddle has no use for.
const OF_ANY: &str = "accessible-node-labels acl_administer_queue acl_administer_reservations acl_list_reservations \
    acl_submit_applications acl_submit_reservations allow-zero-capacity-sum auto-create-child-queue.enabled \
    auto-create-child-queue.fail-on-exceeding-parent-capacity auto-create-child-queue.management-policy \
    auto-create-child-queue.max-queues auto-queue-creation-v2.enabled auto-queue-creation-v2.max-queues \
    auto-queue-creation-v2.maximum-queue-depth auto-queue-creation-v2.queue-auto-removal.enable average-capacity \
    capacity default-application-lifetime default-node-label-expression disable_preemption \
    instantaneous-max-capacity intra-queue-preemption.disable_preemption max-parallel-apps maximum-allocation \
    maximum-allocation-mb maximum-allocation-vcores maximum-am-resource-percent maximum-application-lifetime \
    maximum-capacity multi-node-sorting.policy ordering-policy ordering-policy.exclusive-enforced-partitions priority \
    queues reservable reservation-agent reservation-enforcement-window reservation-move-on-expiry \
    reservation-planner reservation-policy reservation-window show-reservations-as-queues state";

const OF_LABELS: &[&str] = &["capacity", "maximum-capacity", "maximum-am-resource-percent"];
const OWN: &[&str] = &["bandwidth.guaranteed", "bandwidth.maximum", "delay"];
/// Queues' names are short, so two edits would make any of them into another.
const NAME_BYTES_PER_EDIT: usize = 3;

/// Finds queues by path.
pub(crate) struct Paths<'a>(HashMap<String, &'a QueuePolicy>);

impl<'a> Paths<'a> {
    pub(crate) fn new(root: &'a QueuePolicy) -> Paths<'a> {
        let (mut paths, mut rest) = (HashMap::new(), vec![(root.name.clone(), root)]);
        while let Some((path, queue)) = rest.pop() {
            rest.extend(queue.children.iter().map(|child| (format!("{path}.{}", child.name), child)));
            paths.insert(path, queue);
        }
        Paths(paths)
    }

    /// Warns of each key under `prefix` that was not read. That is the capacity scheduler's prefix or Heddle's own.
    pub(crate) fn warn_of_unread(&self, reader: &mut Reader, prefix: &str) {
        let settings: Vec<&str> = match prefix {
            PREFIX => OF_ANY.split_whitespace().chain(OF_LEAVES.iter().copied()).collect(),
            _ => OWN.to_vec(),
        };
        let search = Search { paths: self, prefix, settings };
        reader.explain_unread(prefix, |key| search.complaint(&key[prefix.len()..]));
    }

    /// The longest path of a queue that starts `text`, that queue, and what follows.
    fn split<'t>(&self, text: &'t str) -> Option<(&'t str, &QueuePolicy, &'t str)> {
        let found = |(at, _): (usize, &str)| Some((&text[..at], *self.0.get(&text[..at])?, &text[at + 1..]));
        text.match_indices('.').map_while(found).last()
    }
}

struct Search<'a> {
    paths: &'a Paths<'a>,
    prefix: &'a str,
    settings: Vec<&'a str>,
}

impl Search<'_> {
    fn complaint(&self, text: &str) -> Option<String> {
        let prefix = self.prefix;
        let Some((path, queue, rest)) = self.paths.split(text) else { return self.without_root(text) };
        let meant = |setting: &str| did_you_mean(&format!("{prefix}{path}.{setting}"));
        if let Some((version, setting)) = template(rest) {
            return match self.correct(setting) {
                Some(real) if real != setting => Some(meant(&format!("{}{real}", &rest[..rest.len() - setting.len()]))),
                Some(_) if queue.on_demand.is_some() || rest.starts_with('*') => None,
                Some(_) => Some(format!("has no effect unless {prefix}{path}.{version}.enabled is true")),
                None => Some(UNKNOWN.to_owned()),
            };
        }
        if OF_LEAVES.contains(&rest) && prefix == PREFIX {
            return Some("has no effect on a parent queue, and is not inherited; set it on each leaf".to_owned());
        } else if self.is_setting(rest) {
            return None;
        }
        let (name, tail) = rest.split_once('.').unwrap_or((rest, ""));
        let has_setting = rest.match_indices('.').any(|(at, _)| self.is_setting(&rest[at + 1..]));
        if let Some(real) = self.correct(rest).filter(|_| !has_setting || name == LABELS) {
            return Some(meant(&real));
        } else if !has_setting {
            return Some(nearest(rest, self.settings.iter().copied()).map_or(UNKNOWN.to_owned(), meant));
        }
        let compound = rest.match_indices('.').nth(1).map_or(rest, |(at, _)| &rest[..at]);
        let names = queue.children.iter().map(|child| child.name.as_str());
        if let Some(real) = slip_for(name, [LABELS, V1_TEMPLATE, V1, V2, "user-settings"]) {
            Some(meant(&format!("{real}.{tail}")))
        } else if let Some(real) = slip_for(name, names).filter(|real| is_like(name, real)) {
            Some(format!("is ignored, because there is no queue {path}.{name}; did you mean {path}.{real}?"))
        } else if name == V2 {
            Some(format!("is ignored, because {compound} is not a template, a leaf-template or a parent-template"))
        } else if queue.on_demand.is_some() {
            Some(format!(
                "is ignored: a queue made on demand has only its template's settings; {}",
                declare(path, name)
            ))
        } else {
            Some(format!("is ignored, because there is no queue {path}.{name}; {}", declare(path, name)))
        }
    }

    /// For a path whose `root` is missing or misspelt.
    fn without_root(&self, text: &str) -> Option<String> {
        let (first, tail) = text.split_once('.')?;
        let whole = format!("root.{}", if slip_for(first, ["root"]).is_some() { tail } else { text });
        let names_queue = self.paths.split(&whole).is_some_and(|(_, _, rest)| self.is_setting(rest));
        names_queue.then(|| did_you_mean(&format!("{}{whole}", self.prefix)))
    }

    fn is_setting(&self, text: &str) -> bool {
        self.correct(text).is_some_and(|real| real == text)
    }

    /// The setting that `text` is, or is a slip for.
    fn correct(&self, text: &str) -> Option<String> {
        let among = |word: &str, known: &[&str]| {
            let exact = known.iter().copied().find(|&own| own == word);
            exact.or_else(|| slip_for(word, known.iter().copied())).map(str::to_owned)
        };
        let (start, last) = text.rsplit_once('.').unwrap_or(("", text));
        match start.split_once('.') {
            Some((LABELS, _)) => Some(format!("{start}.{}", among(last, OF_LABELS)?)),
            Some(("user-settings", _)) => Some(format!("{start}.{}", among(last, &["weight"])?)),
            _ => among(text, &self.settings),
        }
    }
}

const UNKNOWN: &str = "is not a setting of a queue that Heddle knows, so it is ignored";

/// The version of the template that `text` is part of, and the setting in it.
fn template(text: &str) -> Option<(&'static str, &str)> {
    if let Some(setting) = text.strip_prefix(V1_TEMPLATE).and_then(|rest| rest.strip_prefix('.')) {
        return Some((V1, setting));
    }
    let (kind, setting) = text.trim_start_matches("*.").strip_prefix(V2)?.strip_prefix('.')?.split_once('.')?;
    ["template", "leaf-template", "parent-template"].contains(&kind).then_some((V2, setting))
}

fn is_like(name: &str, real: &str) -> bool {
    strsim::osa_distance(&name.to_lowercase(), &real.to_lowercase()) * NAME_BYTES_PER_EDIT <= real.len()
}

fn declare(path: &str, name: &str) -> String {
    format!("add {name} to the queues of {path}, or remove this key")
}
