//! What a user asks a plan for, and what an operator allows in one.

use std::time::Duration;

use crate::{Acl, Resource, Time};

/// As its user sent it. A plan checks it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Definition {
    /// Its `heddle.` words are the [`Terms`].
    pub name: String,
    pub arrival: Time,
    pub deadline: Time,
    pub order: StageOrder,
    pub stages: Vec<Stage>,
    /// The milliseconds after which it comes again, or 0 for once.
    pub period: i64,
    /// Listed, and otherwise unused, as in Hadoop.
    pub priority: Option<i32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stage {
    pub size: Resource,
    pub count: i32,
    /// How many of the containers must run at the same time.
    pub gang: i32,
    /// How long each container runs, in milliseconds.
    pub duration: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum StageOrder {
    /// One of the stages is enough.
    Any,
    #[default]
    All,
    InOrder,
    InOrderWithoutGaps,
}

/// What a reservation's name asks for. Clients would drop these from anywhere else.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    /// The most AMs that may run in it.
    pub masters: Option<u32>,
    /// Of the RM's bandwidth, a second.
    pub ops: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{0:?} in its name is not of the form heddle.ams=20 or heddle.ops=500: each may come once, with a whole number \
     above 0, and between spaces or commas"
)]
pub struct BadTerm(String);

/// The rules of a queue that takes reservations.
#[derive(Clone, Debug, PartialEq)]
pub struct PlanPolicy {
    /// This and the next are the same for all plans, and no refresh changes them. Times are multiples of the step.
    pub step: Duration,
    /// Every period must divide it.
    pub cycle: Duration,
    pub favors_early: bool,
    /// Whether stages are first tried in the least loaded time, and only then packed.
    pub spreads: bool,
    /// In how many rounds a stage's gangs are dealt out when they are spread.
    pub smoothness: u32,
    /// The fraction of the plan that one user may book at any moment, and on average over any `window`.
    pub user_peak: f32,
    pub user_average: f32,
    /// A reservation is also listed for this long after it has ended.
    pub window: Duration,
    /// How far ahead a plan that has shrunk is made to fit.
    pub enforcement_window: Duration,
    /// Whether a reservation's apps outlive it, in the plan's default child.
    pub moves_on_expiry: bool,
    pub submit_acl: Acl,
    pub admin_acl: Acl,
    pub list_acl: Acl,
}

impl StageOrder {
    pub fn is_ordered(self) -> bool {
        matches!(self, StageOrder::InOrder | StageOrder::InOrderWithoutGaps)
    }
}

impl Terms {
    const MASTERS: &str = "heddle.ams";
    const OPS: &str = "heddle.ops";

    pub fn of(name: &str) -> Result<Terms, BadTerm> {
        let mut terms = Terms::default();
        for word in Terms::words(name).filter(|word| Terms::is_term(word)) {
            let (key, value) = word.split_once('=').unwrap_or((word, ""));
            let slot = match key.to_ascii_lowercase().as_str() {
                Terms::MASTERS => Some(&mut terms.masters),
                Terms::OPS => Some(&mut terms.ops),
                _ => None,
            };
            match (slot, value.parse()) {
                (Some(slot @ None), Ok(value @ 1..)) => *slot = Some(value),
                _ => return Err(BadTerm(word.chars().take(64).collect())),
            }
        }
        Ok(terms)
    }

    /// `name` with these terms in place of any that it has.
    pub fn write_into(self, name: &str) -> String {
        let has_terms = Terms::words(name).any(Terms::is_term);
        let plain = Terms::words(name).filter(|word| !Terms::is_term(word)).collect::<Vec<_>>().join(" ");
        let own = [(Terms::MASTERS, self.masters), (Terms::OPS, self.ops)];
        let own: String = own.iter().filter_map(|(key, value)| Some(format!(" {key}={}", (*value)?))).collect();
        format!("{}{own}", if has_terms { &plain } else { name }).trim().to_owned()
    }

    fn words(name: &str) -> impl Iterator<Item = &str> {
        name.split(|c: char| c.is_whitespace() || c == ',').filter(|word| !word.is_empty())
    }

    /// Also where one is stuck to other text, which its writer would not expect to be passed over.
    fn is_term(word: &str) -> bool {
        let word = word.to_ascii_lowercase();
        word.starts_with("heddle.") || word.contains(Terms::MASTERS) || word.contains(Terms::OPS)
    }
}

impl Default for PlanPolicy {
    /// Hadoop's defaults.
    fn default() -> PlanPolicy {
        PlanPolicy {
            step: Duration::from_secs(1),
            cycle: Duration::from_secs(86_400),
            favors_early: true,
            spreads: true,
            smoothness: 10,
            user_peak: 1.0,
            user_average: 1.0,
            window: Duration::from_secs(86_400),
            enforcement_window: Duration::from_secs(3600),
            moves_on_expiry: true,
            submit_acl: Acl::EVERYONE,
            admin_acl: Acl::EVERYONE,
            list_acl: Acl::EVERYONE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terms_are_words_of_the_name() {
        let both = Terms { masters: Some(20), ops: Some(500) };
        assert_eq!(Terms::of("nightly heddle.ams=20,HEDDLE.OPS=500"), Ok(both));
        assert_eq!(Terms::of("built with heddle"), Ok(Terms::default()));
        assert_eq!(both.write_into("heddle.ops=1, nightly"), "nightly heddle.ams=20 heddle.ops=500");
        assert_eq!(Terms::default().write_into("a,  b"), "a,  b");
    }

    #[test]
    fn a_malformed_term_is_named() {
        for word in ["heddle.ams", "heddle.ams=0", "heddle.ams=-1", "heddle.ops=1k", "heddle.am=2", "x_heddle.ops=5"] {
            assert_eq!(Terms::of(&format!("etl {word}")), Err(BadTerm(word.to_owned())));
        }
        assert!(Terms::of("heddle.ams=1 heddle.ams=2").is_err());
    }
}
