//! The reservation system's own keys, and the names of Hadoop's classes that choose a plan's rules.

use std::time::Duration;

use heddle_model::PlanPolicy;

use crate::reader::Reader;

const PREFIX: &str = "yarn.resourcemanager.reservation-system";
pub(crate) const ENABLE: &str = "yarn.resourcemanager.reservation-system.enable";
const PACKAGE: &str = "org.apache.hadoop.yarn.server.resourcemanager.reservation.";
const DAY_MS: u64 = 86_400_000;

pub(crate) type PlanChange = fn(&mut PlanPolicy);

/// One of Hadoop's classes for a plan: the setting that names it, its choices, and what each does to a plan.
pub(crate) struct Choice {
    pub(crate) setting: &'static str,
    classes: &'static [(&'static str, PlanChange)],
}

/// The sharing policy comes last, since it overrides a queue's own quotas.
pub(crate) const CHOICES: [Choice; 3] = [
    Choice {
        setting: "reservation-agent",
        classes: &[
            ("planning.AlignedPlannerWithGreedy", |plan| plan.spreads = true),
            ("planning.GreedyReservationAgent", |plan| plan.spreads = false),
        ],
    },
    Choice { setting: "reservation-planner", classes: &[("planning.SimpleCapacityReplanner", |_| {})] },
    Choice {
        setting: "reservation-policy",
        classes: &[
            ("CapacityOverTimePolicy", |_| {}),
            ("NoOverCommitPolicy", |plan| {
                (plan.user_peak, plan.user_average, plan.window) = (1.0, 1.0, Duration::ZERO)
            }),
        ],
    },
];

impl Choice {
    pub(crate) fn parse(&self, text: &str) -> Option<PlanChange> {
        self.classes.iter().find(|(class, _)| Some(*class) == text.strip_prefix(PACKAGE)).map(|&(_, change)| change)
    }

    pub(crate) fn expected(&self) -> String {
        self.classes.iter().map(|(class, _)| format!("{PACKAGE}{class}")).collect::<Vec<_>>().join(" or ")
    }
}

/// What every plan starts from. `None` while the reservation system is off.
pub(crate) fn read(reader: &mut Reader) -> Option<PlanPolicy> {
    let usual = PlanPolicy::default();
    let plan = PlanPolicy {
        step: step(reader),
        cycle: length(reader, &format!("{PREFIX}.max-periodicity"), 1, 366).unwrap_or(usual.cycle),
        favors_early: reader.boolean(&format!("{PREFIX}.favor-early-allocation")).unwrap_or(usual.favors_early),
        smoothness: reader.integer(&format!("{PREFIX}.smoothness-factor"), 1..=u32::MAX).unwrap_or(usual.smoothness),
        ..usual
    };
    reader.boolean(ENABLE)?.then_some(plan)
}

pub(crate) fn step(reader: &mut Reader) -> Duration {
    // Hadoop takes a negative step for none given.
    let millis = reader.integer(&format!("{PREFIX}.planfollower.time-step"), i64::MIN..=DAY_MS as i64);
    millis.filter(|&millis| millis > 0).map_or(PlanPolicy::default().step, |ms| Duration::from_millis(ms as u64))
}

/// From `least` milliseconds to so many days.
pub(crate) fn length(reader: &mut Reader, key: &str, least: u64, days: u64) -> Option<Duration> {
    reader.integer(key, least..=days * DAY_MS).map(Duration::from_millis)
}
