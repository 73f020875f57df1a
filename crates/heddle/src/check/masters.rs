//! Finds the queues in which a user's second app would wait for the first, and the setting that would let it start.

use heddle_conf::{Origin, Problem, Review, Source};
use heddle_model::SchedulerKind;
use heddle_sched::QueueKey;

use super::sizes::{ON_DEMAND, Preview};
use super::table::size;

const PREFIX: &str = "yarn.scheduler.capacity.";
const SETTING: &str = "maximum-am-resource-percent";

pub(super) fn warnings(preview: &Preview, review: &Review) -> Vec<Problem> {
    let (books, policy) = (&preview.books, preview.books.policy());
    // A queue with a default label runs its AMs on nodes that the preview does not have.
    let leaves =
        books.queues().filter(|(_, own)| own.is_leaf() && !own.policy.stopped && own.policy.default_label.is_empty());
    let mut cramped: Vec<(QueueKey, Option<f32>)> =
        leaves.filter(|&(key, _)| !fits_two(preview, key)).map(|(key, _)| (key, None)).collect();
    for share in (1..=10_u8).map(|tenths| f32::from(tenths) / 10.0) {
        if cramped.iter().any(|(_, enough)| enough.is_none()) {
            let trial = preview.with_am_share(share);
            let fits =
                |key: QueueKey| trial.books.find_queue(&books.queue(key).path).is_some_and(|own| fits_two(&trial, own));
            cramped
                .iter_mut()
                .filter(|(key, enough)| enough.is_none() && fits(*key))
                .for_each(|own| own.1 = Some(share));
        }
    }
    let warning = |(key, enough): (QueueKey, Option<f32>)| {
        let (path, (limit, count)) = (&books.queue(key).path, preview.masters_of_one_user(key)?);
        let [limit, master] = [limit, preview.master].map(|own| size(&own, policy));
        let effect = match (policy.kind, count) {
            (SchedulerKind::Fair, 0) => format!("no AM of {master} can start"),
            _ => format!("only one AM of {master} starts and the next app waits"),
        };
        let remedy = match (enough, policy.kind) {
            (Some(share), _) => format!("{share} would fit two"),
            (None, SchedulerKind::Capacity) => {
                "no value would fit two, so raise its capacity or user-limit-factor".to_owned()
            }
            (None, SchedulerKind::Fair) if books.queue(key).share().maximum.memory() < 2 * preview.master.memory() => {
                "no share would fit two, so raise its maxResources".to_owned()
            }
            (None, SchedulerKind::Fair) => {
                "no share would fit two, so set it to -1 or raise its maxResources".to_owned()
            }
        };
        let whose = if policy.kind == SchedulerKind::Fair { "all" } else { "one user's" };
        let message = format!("in {path}, {whose} AMs may hold {limit}, so {effect}; {remedy}");
        Some(source(review, policy.kind, path).problem(message))
    };
    cramped.into_iter().filter_map(warning).collect()
}

fn fits_two(preview: &Preview, leaf: QueueKey) -> bool {
    preview.masters_of_one_user(leaf).is_none_or(|(_, count)| count >= 2)
}

/// The key that is in force, or else the one to add.
fn source(review: &Review, kind: SchedulerKind, path: &str) -> Source {
    if kind == SchedulerKind::Fair {
        let origin = review.files.last().map(|file| Origin { file: file.as_path().into(), line: None });
        return Source { key: "maxAMShare".to_owned(), origin };
    }
    let parts = match path.strip_suffix(ON_DEMAND) {
        Some(parent) => {
            ["auto-queue-creation-v2.leaf-template", "auto-queue-creation-v2.template", "leaf-queue-template"]
                .map(|template| format!("{parent}{template}."))
                .to_vec()
        }
        None => vec![format!("{path}.")],
    };
    let source = |part: &str| review.source(&format!("{PREFIX}{part}{SETTING}"));
    let is_v2 = path.strip_suffix(ON_DEMAND).is_some_and(|parent| {
        review.source(&format!("{PREFIX}{parent}auto-queue-creation-v2.enabled")).origin.is_some()
    });
    let own = parts.iter().map(|part| source(part)).find(|own| own.origin.is_some());
    own.unwrap_or_else(|| source(if is_v2 { &parts[0] } else { "" }))
}
