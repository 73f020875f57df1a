//! The queue tree as it is configured, whatever the cluster's size.

use heddle_model::{Amount, Calculator, Ordering, QueuePolicy, SchedulerKind, SchedulerPolicy};

use super::table::{amount, indented, percent, size, table};

pub(super) fn describe(policy: &SchedulerPolicy) -> String {
    let (scheduler, guarantee) = match (policy.kind, policy.calculator) {
        (SchedulerKind::Fair, _) => ("fair scheduler", "MINIMUM"),
        (_, Calculator::Memory) => ("capacity scheduler, which counts only memory", "CAPACITY"),
        (_, Calculator::Dominant) => ("capacity scheduler, which counts every resource", "CAPACITY"),
    };
    let [least, most] = [policy.minimum_allocation, policy.maximum_allocation].map(|own| size(&own, policy));
    let preemption = if policy.preemption.is_some() { "on" } else { "off" };
    let mut rows = Vec::new();
    add_rows(&mut rows, &policy.root.name, &policy.root, 0, policy);
    let table = table(&["QUEUE", "WEIGHT", guarantee, "MAXIMUM", "ONE USER", "AMS", "NOTES"], rows);
    format!("The {scheduler}. Containers are from {least} to {most}. Preemption is {preemption}.\n{table}")
}

fn add_rows(rows: &mut Vec<Vec<String>>, name: &str, queue: &QueuePolicy, depth: usize, policy: &SchedulerPolicy) {
    let is_fair = policy.kind == SchedulerKind::Fair;
    let is_leaf = queue.is_leaf();
    let only_if = |shown: bool, text: String| if shown { text } else { String::new() };
    let unlimited = || "no limit".to_owned();
    rows.push(vec![
        indented(name, depth),
        only_if(is_fair && depth > 0, queue.weight.to_string()),
        only_if(!is_fair || depth > 0, amounts(&queue.share.guarantee, policy)),
        amounts(&queue.share.maximum, policy),
        only_if(is_leaf && !is_fair, queue.user_limit_factor.map_or_else(unlimited, |own| format!("{own} x capacity"))),
        only_if(is_leaf, queue.share.am_share.map_or_else(unlimited, percent)),
        notes(queue, policy).join("; "),
    ]);
    for child in &queue.children {
        add_rows(rows, &child.name, child, depth + 1, policy);
    }
    if let Some(on_demand) = &queue.on_demand {
        add_rows(rows, "(on demand)", &on_demand.leaf, depth + 1, policy);
    }
}

fn amounts(amounts: &[Amount], policy: &SchedulerPolicy) -> String {
    let types = policy.resource_types.all();
    let one = |at: usize| match amounts[at] {
        Amount::Absolute(own) => amount(own, at, policy),
        Amount::Fraction(share) => percent(share),
        Amount::OfCluster(share) => format!("{} of all", percent(share)),
        Amount::Weight(weight) => format!("{weight}w"),
    };
    let is_unset =
        |at: usize| matches!(amounts[at], Amount::Absolute(0) | Amount::Fraction(1.0) | Amount::OfCluster(1.0));
    let is_uniform = amounts[..types.len()].iter().all(|&own| own == amounts[0]);
    match amounts[0] {
        Amount::Absolute(0) if is_uniform => "0".to_owned(),
        Amount::Fraction(_) | Amount::OfCluster(_) | Amount::Weight(_) if is_uniform => one(0),
        _ => {
            let named = |at: usize| match amounts[at] {
                Amount::Absolute(_) => one(at),
                _ => format!("{} {}", types[at].name, one(at)),
            };
            (0..types.len()).filter(|&at| at < 2 || !is_unset(at)).map(named).collect::<Vec<_>>().join(", ")
        }
    }
}

/// What sets the queue apart from one with only defaults.
fn notes(queue: &QueuePolicy, policy: &SchedulerPolicy) -> Vec<String> {
    let order = match (queue.ordering, policy.kind) {
        (Ordering::Standard, SchedulerKind::Fair) => Some("fifo"),
        (Ordering::Fair { .. }, SchedulerKind::Capacity) => Some("fair"),
        (Ordering::DominantFair { .. }, _) => Some("drf"),
        (Ordering::PriorityUtilization, _) => Some("priority-utilization"),
        _ => None,
    };
    let is_protected = policy.preemption.is_some() && !queue.preemption.gives_to_others;
    let has_own_size = queue.maximum_allocation != policy.maximum_allocation;
    let notes = [
        queue.stopped.then(|| "stopped".to_owned()),
        queue.plan.is_some().then(|| "takes reservations".to_owned()),
        queue.bandwidth.guaranteed.map(|ops| format!("{ops} ops a second")),
        queue.bandwidth.maximum.map(|ops| format!("up to {ops} ops a second")),
        order.map(|order| format!("{order} order")),
        (queue.priority != 0).then(|| format!("priority {}", queue.priority)),
        queue.parallel_apps.map(|apps| format!("{apps} apps at once")),
        queue.maximum_lifetime.map(|time| format!("apps live up to {} s", time.as_secs())),
        has_own_size.then(|| format!("containers up to {}", size(&queue.maximum_allocation, policy))),
        is_protected.then(|| "never preempted".to_owned()),
        (!queue.default_label.is_empty()).then(|| format!("asks default to {}", queue.default_label.escape_debug())),
    ];
    let shares = queue.label_shares.iter();
    let labels = shares.map(|(label, own)| format!("{} of {}", amounts(&own.guarantee, policy), label.escape_debug()));
    notes.into_iter().flatten().chain(labels).collect()
}
