//! The rules on how children's guarantees fit together, and fit in their parent's. Most hold only in legacy mode.
//!
//! The arithmetic is in `f32` and in Hadoop's order, so that both accept the same files.

use heddle_model::{Amount, Calculator, QueuePolicy, Resource};

use super::keys::{LABELS, PREFIX};
use super::shares::{LEGACY_MODE, absolute};
use super::tree::Tree;

/// How far from whole the shares of siblings may sum.
const TOLERANCE: f32 = 0.0005;
const MAX_NAMED: usize = 12;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mode {
    Percent,
    Weight,
    Absolute,
}

impl Mode {
    /// `None` for a guarantee of nothing, which goes with any.
    pub(super) fn of(queue: &QueuePolicy, label: &str) -> Option<Mode> {
        match queue.share_of(label).guarantee[0] {
            Amount::Weight(_) => Some(Mode::Weight),
            Amount::Absolute(amount) => (amount > 0).then_some(Mode::Absolute),
            Amount::Fraction(share) | Amount::OfCluster(share) => (share > 0.0).then_some(Mode::Percent),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Mode::Percent => "percentages",
            Mode::Weight => "weights",
            Mode::Absolute => "absolute amounts",
        }
    }
}

impl Tree<'_> {
    pub(super) fn check_children(&mut self, path: &str, parent: &QueuePolicy) {
        let allow_zero = self.reader.boolean(&format!("{PREFIX}{path}.allow-zero-capacity-sum")) == Some(true);
        let labels: Vec<&str> = [""].into_iter().chain(parent.label_shares.keys().map(String::as_str)).collect();
        let key = format!("{PREFIX}{path}.queues");
        if !self.legacy {
            for label in labels {
                let sum: f32 = parent.children.iter().map(|child| fraction(child, label)).sum();
                if sum > 1.0 + TOLERANCE {
                    self.reader.warn(&key, format!("{}; the excess cannot be guaranteed", total(parent, label, sum)));
                }
            }
            return;
        }
        let own = labels.iter().filter_map(|label| Mode::of(parent, label)).max().unwrap_or(Mode::Percent);
        let Some(theirs) = self.common_mode(&key, &parent.children, &labels) else { return };
        if (own == Mode::Absolute) != (theirs == Mode::Absolute) && path != "root" {
            return self.refuse_half_absolute(&key, path);
        }
        for label in labels {
            match theirs {
                Mode::Percent => self.check_percentages(path, parent, label, allow_zero || own != Mode::Percent),
                Mode::Absolute => self.check_amounts(path, parent, label),
                Mode::Weight => {}
            }
        }
    }

    pub(super) fn refuse_half_absolute(&mut self, key: &str, path: &str) {
        let advice = format!("change one side, or set {PREFIX}{LEGACY_MODE} to false");
        self.reader
            .error(key, format!("{path} and its children must both have absolute capacities, or neither; {advice}"));
    }

    /// As Hadoop compares amounts before any node has joined.
    pub(super) fn exceeds(&self, amount: &Resource, limit: &Resource) -> bool {
        match self.base.calculator {
            Calculator::Memory => amount.memory() > limit.memory(),
            Calculator::Dominant => limit.fits_in(amount) && amount != limit,
        }
    }

    /// `None` if they are refused for having no mode in common.
    fn common_mode(&mut self, key: &str, children: &[QueuePolicy], labels: &[&str]) -> Option<Mode> {
        // For each mode, the last queue that uses it and its turn among all.
        let mut last = [None; 3];
        let uses = children
            .iter()
            .flat_map(|child| labels.iter().filter_map(move |label| Some((Mode::of(child, label)?, child))));
        uses.enumerate().for_each(|(turn, (mode, child))| last[mode as usize] = Some((turn, mode, &child.name)));
        let used: Vec<_> = last.iter().flatten().collect();
        let mode = used.last().map_or(Mode::Percent, |&&(_, mode, _)| mode);
        if used.len() < 2 {
            return Some(mode);
        }
        let kinds: Vec<String> = used.iter().map(|(_, mode, name)| format!("{} ({name})", mode.name())).collect();
        let advice = format!("use one kind, or set {PREFIX}{LEGACY_MODE} to false");
        let message = format!("these queues mix {}; {advice}", kinds.join(" and "));
        // Hadoop overlooks percentages that come before the last absolute amount.
        if matches!(last, [Some((percent, ..)), None, Some((amount, ..))] if percent < amount) {
            self.reader.warn(key, message);
            return Some(mode);
        }
        self.reader.error(key, message);
        None
    }

    fn check_percentages(&mut self, path: &str, parent: &QueuePolicy, label: &str, allow_zero: bool) {
        let capacity = fraction(parent, label);
        let sum: f32 = parent.children.iter().map(|child| fraction(child, label)).sum();
        let (is_whole, is_zero) = ((1.0 - sum).abs() <= TOLERANCE, sum <= TOLERANCE);
        let advice = if is_whole && capacity <= 0.0 && !allow_zero {
            format!("set them to 0, or give {path} a capacity")
        } else if is_whole || is_zero && (capacity <= TOLERANCE || allow_zero) {
            return;
        } else if label.is_empty() {
            "make them total 100".to_owned()
        } else {
            format!("make each one's {LABELS}.{label}.capacity total 100, or remove all the keys for this label")
        };
        let keys = [format!("{PREFIX}{path}.{LABELS}.{label}.capacity"), format!("{PREFIX}{path}.queues")];
        let key = &keys[usize::from(!is_zero || !self.reader.is_set(&keys[0]))];
        self.reader.error(key, format!("{}; {advice}", total(parent, label, sum)));
    }

    fn check_amounts(&mut self, path: &str, parent: &QueuePolicy, label: &str) {
        let amount = |queue: &QueuePolicy| absolute(&queue.share_of(label).guarantee);
        let sum = parent.children.iter().filter_map(amount).fold(Resource::ZERO, |sum, own| sum + own);
        if let Some(own) = amount(parent).filter(|own| self.exceeds(&sum, own)) {
            let [sum, own] = [sum, own].map(|amount| self.base.resource_types.describe(&amount));
            let message = format!("{} total {sum}, more than the {own} of {path}; lower them", subject(label));
            self.reader.error(&format!("{PREFIX}{path}.queues"), message);
        }
    }
}

fn fraction(queue: &QueuePolicy, label: &str) -> f32 {
    if let Amount::Fraction(own) = queue.share_of(label).guarantee[0] { own } else { 0.0 }
}

fn subject(label: &str) -> String {
    format!("these queues' capacities{}{label}", if label.is_empty() { "" } else { " for the label " })
}

fn total(parent: &QueuePolicy, label: &str, sum: f32) -> String {
    let percent = |share: f32| (f64::from(share) * 1e5).round() / 1e3 + 0.0;
    let named = parent.children.iter().take(MAX_NAMED);
    let shares = named.map(|child| format!("{} {}", child.name, percent(fraction(child, label))));
    let shares: Vec<String> = shares.chain((parent.children.len() > MAX_NAMED).then(|| "...".to_owned())).collect();
    format!("{} total {} ({})", subject(label), percent(sum), shares.join(", "))
}
