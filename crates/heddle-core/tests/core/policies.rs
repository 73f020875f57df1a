//! Random policies, of both kinds of file.

use std::time::Duration;

use fastrand::Rng;
use heddle_model::{Amount, Bandwidth, Calculator, Ordering, PlanPolicy, PreemptionPolicy, QueuePolicy, Resource};
use heddle_model::{SchedulerKind, SchedulerPolicy, SharePolicy, WithinQueues};

use crate::rig::policy;

pub(crate) fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

/// What a refresh cannot change comes from `lasting`, and the rest from `rng`.
pub(crate) fn random(lasting: u64, rng: &mut Rng) -> SchedulerPolicy {
    let shape = &mut Rng::with_seed(lasting);
    let is_fair = shape.u8(..3) == 0;
    let mut policy = policy(queues(shape, rng, is_fair, 2));
    policy.root.ordering = ordering(rng, is_fair, false);
    policy.kind = if is_fair { SchedulerKind::Fair } else { SchedulerKind::Capacity };
    if is_fair {
        policy.root.share.maximum.fill(Amount::OfCluster(pick(rng, &[1.0, 1.0, 0.5])));
    }
    policy.calculator = if is_fair || shape.bool() { Calculator::Dominant } else { Calculator::Memory };
    policy.locality.offers_before_rack = pick(rng, &[0, 2, 40]);
    policy.locality.more_offers_before_any = pick(rng, &[None, Some(0), Some(3)]);
    policy.locality.rack_grant_resets = rng.bool();
    policy.pack = rng.bool();
    policy.maximum_priority = 5;
    policy.default_user_parallel_apps = pick(rng, &[None, None, Some(3)]);
    let within = WithinQueues { threshold: 0.5, round_budget: 0.5, priority_first: rng.bool() };
    policy.preemption = (rng.u8(..3) > 0).then(|| PreemptionPolicy {
        interval: Duration::from_millis(200),
        kill_wait: Duration::from_millis(pick(rng, &[0, 400])),
        observe_only: false,
        round_budget: pick(rng, &[0.1, 1.0]),
        dead_zone: pick(rng, &[0.0, 0.1]),
        damping: pick(rng, &[0.2, 1.0]),
        utilization_threshold: 0.0,
        within_queues: rng.bool().then_some(within),
    });
    policy
}

/// With the plans, which take apps as leaves do.
pub(crate) fn leaves(queue: &QueuePolicy, path: &str) -> Vec<String> {
    if queue.children.is_empty() || queue.plan.is_some() {
        return vec![path.to_owned()];
    }
    queue.children.iter().flat_map(|child| leaves(child, &format!("{path}.{}", child.name))).collect()
}

fn queues(shape: &mut Rng, rng: &mut Rng, is_fair: bool, depth: u32) -> Vec<QueuePolicy> {
    let mut capacities = pick(shape, &[&[1.0][..], &[0.5, 0.5], &[0.7, 0.3, 0.0], &[0.1, 0.3, 0.6]]).to_vec();
    rng.shuffle(&mut capacities);
    let by_weight = rng.bool();
    let queue = |(index, capacity)| {
        let mut queue = QueuePolicy::new(&format!("q{index}"), capacity);
        let maximum = pick(rng, &[1.0f32, 1.0, 0.6, 0.3]).max(capacity);
        let guarantee = match (is_fair, by_weight) {
            (true, _) => Amount::Absolute(pick(rng, &[0, 0, 4096])),
            (false, true) => Amount::Weight(10.0 * capacity),
            (false, false) => Amount::Fraction(capacity),
        };
        queue.share = SharePolicy {
            guarantee: [guarantee; Resource::MAX_TYPES],
            maximum: [Amount::Fraction(maximum); Resource::MAX_TYPES],
            am_share: Some(pick(rng, &[0.1, 0.5, 1.0])),
        };
        if is_fair {
            queue.share.guarantee[1..].fill(Amount::Absolute(0));
        }
        queue.label_shares = ["own", "shared"].map(|label| (label.to_owned(), queue.share)).into();
        (queue.weight, queue.priority) = (pick(rng, &[1.0, 3.0, 0.0]), rng.i32(0..2));
        queue.minimum_user_share = pick(rng, &[1.0, 0.5, 0.1]);
        queue.user_limit_factor = pick(rng, &[None, Some(1.0), Some(4.0)]);
        queue.user_weights.insert("u0".to_owned(), pick(rng, &[1.0, 1.5, 0.5, 0.0]));
        (queue.maximum_apps, queue.parallel_apps) =
            (Some(pick(rng, &[3, 100, 100])), pick(rng, &[None, None, Some(2)]));
        queue.delay = pick(rng, &[None, None, Some("0s/1s"), Some("1s/never")]).map(|delay| delay.parse().unwrap());
        queue.preemption.gives_to_others = rng.u8(..5) > 0;
        queue.preemption.fair_share_timeout = pick(rng, &[None, Some(Duration::ZERO)]);
        queue.preemption.minimum_share_timeout = pick(rng, &[None, Some(Duration::from_millis(300))]);
        if depth > 0 && shape.u8(..3) == 0 {
            queue.children = queues(shape, rng, is_fair, depth - 1);
        }
        queue.ordering = ordering(rng, is_fair, queue.children.is_empty());
        queue.bandwidth = Bandwidth {
            guaranteed: pick(rng, &[None, Some(4)]),
            maximum: pick(shape, &[None, None, None, None, None, Some(20)]),
        };
        if queue.children.is_empty() && shape.u8(..3) == 0 {
            let (window, kind) =
                (Duration::from_secs(5), if is_fair { SchedulerKind::Fair } else { SchedulerKind::Capacity });
            queue =
                queue.into_plan("", kind, PlanPolicy { moves_on_expiry: rng.bool(), window, ..PlanPolicy::default() });
        }
        queue
    };
    capacities.into_iter().enumerate().map(queue).collect()
}

fn ordering(rng: &mut Rng, is_fair: bool, is_leaf: bool) -> Ordering {
    let (fair, dominant) = (Ordering::Fair { by_size: rng.bool() }, Ordering::DominantFair { by_size: false });
    match (is_fair, is_leaf) {
        (true, true) => pick(rng, &[Ordering::Standard, fair, dominant]),
        (true, false) => pick(rng, &[fair, dominant]),
        (false, true) => pick(rng, &[Ordering::Standard, fair]),
        (false, false) => pick(rng, &[Ordering::Standard, Ordering::PriorityUtilization]),
    }
}
