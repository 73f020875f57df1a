//! Searching the apps.

use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::Arc;

use heddle_core::AppRecord;
use heddle_model::{AppId, AppState, FinalStatus, Time};

use super::{AppView, Caller};
use crate::apps::{Found, Term, allows, is_within};

/// An app must pass every filter. It passes a list that is empty, or that has any value of its own.
///
/// States, tags, types and users are looked up in indexes. The default matches every app.
#[derive(Clone, Debug, Default)]
pub struct AppQuery {
    pub states: Vec<AppState>,
    /// Tags and types match in any case.
    pub tags: Vec<String>,
    pub kinds: Vec<String>,
    pub users: Vec<String>,
    /// A name or a path. The queues below it count too.
    pub queue: Option<String>,
    pub final_status: Option<FinalStatus>,
    /// Whether it must want a container that it does not have.
    pub only_waiting: bool,
    /// The whole name.
    pub name: Option<String>,
    /// Part of the id, name, user, queue, type or a tag, in any case.
    pub text: Option<String>,
    pub submitted: Option<RangeInclusive<Time>>,
    /// An app that has not finished counts as having done so at time 0, as in Hadoop.
    pub finished: Option<RangeInclusive<Time>>,
    pub offset: usize,
    pub limit: Option<usize>,
}

pub struct AppPage {
    /// How many match, whatever the offset and limit.
    pub total: usize,
    pub apps: AppRows,
}

/// Newest first. Each is described only when it is taken, so a reader of many can yield between them.
pub struct AppRows {
    caller: Caller,
    found: std::vec::IntoIter<Found>,
}

impl Caller {
    pub async fn apps(&self, query: &AppQuery) -> AppPage {
        let queue = query.queue.as_deref().map(|name| self.queue_path(name).unwrap_or_else(|| name.into()));
        let text = query.text.as_deref().map(|text| text.trim().to_lowercase());
        let waiting: Option<HashSet<AppId>> =
            query.only_waiting.then(|| self.cluster.books.read().demands().map(|demand| demand.app).collect());
        let page = query.offset..query.offset.saturating_add(query.limit.unwrap_or(usize::MAX));
        let (mut total, mut found) = (0, Vec::new());
        for (number, piece) in self.cluster.candidates(query.terms()).enumerate() {
            if number > 0 {
                tokio::task::yield_now().await;
            }
            for (link, record) in piece {
                if query.passes(&record)
                    && self.cluster.lists(&self.user, &link, &record)
                    && waiting.as_ref().is_none_or(|waiting| waiting.contains(&record.id()))
                    && queue.as_ref().is_none_or(|queue| is_within(&record.queue, queue))
                    && text.as_ref().is_none_or(|text| mentions(&record, text))
                {
                    found.extend(page.contains(&total).then_some((link, record)));
                    total += 1;
                }
            }
        }
        AppPage { total, apps: AppRows { caller: self.clone(), found: found.into_iter() } }
    }

    /// `None` if no queue has this name or path.
    pub fn queue_path(&self, name: &str) -> Option<Arc<str>> {
        let books = self.cluster.books.read();
        books.find_queue(name).map(|key| books.queue(key).path.clone())
    }
}

impl AppQuery {
    fn terms(&self) -> [Vec<Term>; 4] {
        [
            self.states.iter().copied().map(Term::State).collect(),
            self.tags.iter().map(|tag| Term::tag(tag)).collect(),
            self.kinds.iter().map(|kind| Term::kind(kind)).collect(),
            self.users.iter().map(|user| Term::User(user.as_str().into())).collect(),
        ]
    }

    fn passes(&self, record: &AppRecord) -> bool {
        let submission = &record.submission;
        allows(&self.states, |&state| state == record.state)
            && allows(&self.tags, |tag| submission.tags.iter().any(|own| own.eq_ignore_ascii_case(tag)))
            && allows(&self.kinds, |kind| kind.eq_ignore_ascii_case(&submission.kind))
            && allows(&self.users, |user| **user == *submission.user)
            && self.final_status.is_none_or(|status| status == record.final_status)
            && self.name.as_ref().is_none_or(|name| *name == submission.name)
            && self.submitted.as_ref().is_none_or(|span| span.contains(&record.submitted_at))
            && self.finished.as_ref().is_none_or(|span| span.contains(&record.finished_at.unwrap_or_default()))
    }
}

impl Iterator for AppRows {
    type Item = AppView;

    fn next(&mut self) -> Option<AppView> {
        let (link, record) = self.found.next()?;
        Some(self.caller.cluster.describe(&self.caller.user, &link, &record))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.found.size_hint()
    }
}

impl ExactSizeIterator for AppRows {}

fn mentions(record: &AppRecord, lower_case: &str) -> bool {
    let submission = &record.submission;
    let texts = [&*submission.name, &submission.user, &record.queue, &submission.kind];
    texts
        .into_iter()
        .chain(submission.tags.iter().map(String::as_str))
        .any(|text| text.to_lowercase().contains(lower_case))
        || record.id().to_string().contains(lower_case)
}
