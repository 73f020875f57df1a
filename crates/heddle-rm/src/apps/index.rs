//! The apps in the order of their submission, and by state, tag, type and user.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::iter;
use std::sync::Arc;

use heddle_core::AppRecord;
use heddle_model::{AppId, AppState, Time};
use heddle_sched::Name;

use super::AppLink;
use crate::cluster::Cluster;

/// About how many entries a reader visits while it holds the lock, which the core needs for every app that changes.
const PIECE: usize = 256;
/// A filter with more values than this is cheaper to apply to every app.
const MOST_TERMS: usize = 32;

pub(crate) type Found = (Arc<AppLink>, Arc<AppRecord>);
type Position = (Time, AppId);

#[derive(Default)]
pub(crate) struct AppIndex {
    all: BTreeMap<Position, Found>,
    by_term: HashMap<Term, BTreeSet<Position>>,
}

#[derive(PartialEq, Eq, Hash)]
pub(crate) enum Term {
    State(AppState),
    /// This and the type are in lower case.
    Tag(String),
    Kind(String),
    User(Name),
}

impl Term {
    pub(crate) fn tag(tag: &str) -> Term {
        Term::Tag(tag.to_ascii_lowercase())
    }

    pub(crate) fn kind(kind: &str) -> Term {
        Term::Kind(kind.to_ascii_lowercase())
    }

    fn all_of(record: &AppRecord) -> impl Iterator<Item = Term> {
        let submission = &record.submission;
        let own = [Term::State(record.state), Term::kind(&submission.kind), Term::User(submission.user.clone())];
        own.into_iter().chain(submission.tags.iter().map(|tag| Term::tag(tag)))
    }
}

impl AppIndex {
    pub(super) fn update(&mut self, link: &Arc<AppLink>, record: &Arc<AppRecord>) {
        let at = position(record);
        match self.all.insert(at, (link.clone(), record.clone())) {
            None => Term::all_of(record).for_each(|term| _ = self.by_term.entry(term).or_default().insert(at)),
            Some((_, before)) if before.state != record.state => {
                self.unlist(&Term::State(before.state), at);
                self.by_term.entry(Term::State(record.state)).or_default().insert(at);
            }
            Some(_) => {}
        }
    }

    pub(super) fn remove(&mut self, record: &AppRecord) {
        self.all.remove(&position(record));
        Term::all_of(record).for_each(|term| self.unlist(&term, position(record)));
    }

    pub(crate) fn count(&self, term: &Term) -> usize {
        self.by_term.get(term).map_or(0, BTreeSet::len)
    }

    fn unlist(&mut self, term: &Term, at: Position) {
        if self.by_term.get_mut(term).is_some_and(|listed| listed.remove(&at) && listed.is_empty()) {
            self.by_term.remove(term);
        }
    }

    /// The newest apps before `end` that have any of the terms, or of all apps.
    fn piece(&self, terms: Option<&[Term]>, end: Position) -> Vec<Found> {
        let Some(terms) = terms else {
            return self.all.range(..end).rev().take(PIECE).map(|(_, found)| found.clone()).collect();
        };
        let most = PIECE / terms.len();
        let lists = terms.iter().filter_map(|term| self.by_term.get(term));
        let mut merged: Vec<&Position> = lists.flat_map(|listed| listed.range(..end).rev().take(most)).collect();
        merged.sort_unstable_by(|a, b| b.cmp(a));
        merged.dedup();
        merged.into_iter().take(most).map(|at| self.all[at].clone()).collect()
    }
}

impl Cluster {
    /// Apps that may pass some filters, newest first and in pieces, with no lock held between two.
    ///
    /// Each filter is a list of terms of which an app must have one, or empty if it allows all. Only the narrowest is
    /// looked up, so the caller must still apply them all.
    pub(crate) fn candidates(
        &self,
        filters: impl IntoIterator<Item = Vec<Term>>,
    ) -> impl Iterator<Item = Vec<Found>> + Send {
        let narrowest = {
            let apps = self.apps.read();
            let index = apps.index.lock();
            let usable = filters.into_iter().filter(|terms| (1..=MOST_TERMS).contains(&terms.len()));
            usable.min_by_key(|terms| terms.iter().map(|term| index.count(term)).sum::<usize>())
        };
        let mut end = (Time(i64::MAX), AppId::default());
        iter::from_fn(move || {
            let piece = self.apps.read().index.lock().piece(narrowest.as_deref(), end);
            end = position(&piece.last()?.1);
            Some(piece)
        })
    }
}

/// A filter that lists nothing allows all.
pub(crate) fn allows<T>(listed: &[T], matches: impl Fn(&T) -> bool) -> bool {
    listed.is_empty() || listed.iter().any(matches)
}

/// Whether a queue is `above`, or lies below it.
pub(crate) fn is_within(path: &str, above: &str) -> bool {
    path.strip_prefix(above).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

fn position(record: &AppRecord) -> Position {
    (record.submitted_at, record.id())
}
