//! Parents that make queues on demand, in both of Hadoop's versions.

use heddle_model::{Amount, OnDemand, QueuePolicy};

use super::keys::{Keys, PREFIX, V1, V1_TEMPLATE, V2};
use super::limits::UserLimits;
use super::shares::{LEGACY_MODE, Usual};
use super::siblings::Mode;
use super::tree::{Draft, Level, MAX_DEPTH, Tree};

/// Stands for the name of a queue that is yet to be made, in paths as it does in keys.
const ANY: &str = "*";

impl Tree<'_> {
    pub(super) fn on_demand_v1(&mut self, parent: &Level) -> Option<OnDemand> {
        let maximum_children = self.maximum_children(parent, V1)?;
        let nothing = Amount::Fraction(0.0);
        let draft = Draft {
            name: ANY,
            keys: Keys::of_v1_template(&parent.path),
            is_parent: false,
            shares: Usual { guarantee: nothing, label_guarantee: nothing, am_share: self.am_share },
            user_limits: self.user_limits,
        };
        let template_path = Some(format!("{}.{V1_TEMPLATE}", parent.path));
        let leaf = QueuePolicy { template_path, ..self.level(draft, parent).queue };
        let is_absolute = |queue: &QueuePolicy| Mode::of(queue, "") == Some(Mode::Absolute);
        if self.legacy && is_absolute(&leaf) && !is_absolute(&parent.queue) {
            self.refuse_half_absolute(&format!("{PREFIX}{}.{V1_TEMPLATE}.capacity", parent.path), &parent.path);
        }
        Some(OnDemand { leaf, parent: None, nests: false, maximum_children })
    }

    pub(super) fn on_demand_v2(&mut self, parent: &Level, children: &[QueuePolicy]) -> Option<OnDemand> {
        let mut depth =
            |path: &str| self.reader.integer(&format!("{PREFIX}{path}{V2}.maximum-queue-depth"), 1..=i32::MAX as usize);
        let usual = depth("");
        let depth = depth(&format!("{}.", parent.path)).or(usual).unwrap_or(2);
        let on_demand = self.templates(parent, depth, depth);
        let unweighted = children.iter().all(|child| Mode::of(child, "") != Some(Mode::Weight));
        if self.legacy && unweighted && !children.is_empty() {
            let advice = format!("give them weights such as 1w, or set {PREFIX}{LEGACY_MODE} to false");
            let message = format!("makes no queues beside children that have no weights; {advice}");
            self.reader.warn(&format!("{PREFIX}{}.{V2}.enabled", parent.path), message);
            return None;
        }
        on_demand
    }

    /// `levels` is how many more may be made below `parent`.
    fn templates(&mut self, parent: &Level, levels: usize, wildcards: usize) -> Option<OnDemand> {
        let maximum_children = self.maximum_children(parent, V2)?;
        let one = Amount::Weight(1.0);
        let user_limits = UserLimits { factor: None, ..self.user_limits };
        let draft = |kind: &str| Draft {
            name: ANY,
            keys: Keys::of_v2_template(&parent.path, kind, wildcards),
            is_parent: kind == "parent",
            shares: Usual { guarantee: one, label_guarantee: one, am_share: 1.0 },
            user_limits,
        };
        let path = |kind: &str| Some(format!("{}.{V2}.{kind}-template", parent.path));
        let leaf = QueuePolicy { template_path: path("leaf"), ..self.level(draft("leaf"), parent).queue };
        let between = (levels > 1 && parent.depth < MAX_DEPTH).then(|| {
            let level = self.level(draft("parent"), parent);
            let on_demand = self.templates(&level, levels - 1, wildcards).map(Box::new);
            QueuePolicy { on_demand, template_path: path("parent"), ..level.queue }
        });
        Some(OnDemand { leaf, parent: between, nests: false, maximum_children })
    }

    /// `None` if there is no room for a template.
    fn maximum_children(&mut self, parent: &Level, version: &str) -> Option<usize> {
        let key = |setting: &str| format!("{PREFIX}{}.{version}.{setting}", parent.path);
        let most = self.reader.integer(&key("max-queues"), 0..=i32::MAX as usize).unwrap_or(1000);
        self.has_room(&key("enabled"), 1, parent).then_some(most)
    }
}
