//! A queue, and as much of the tree below it as fits on a page.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::extract::{Query, State};
use heddle_rm::{QueueView, ShareView, View};
use heddle_sched::UserStanding;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::answer::{Answer, Frame, Page, Search, name, not_found};

/// How many of the queue's own children or users a page has.
const PAGE: usize = 40;
/// Below those, it has so many more rows in all, and under any one queue.
const DEEPER_ROWS: usize = 120;
const DEEPER_ROWS_EACH: usize = 8;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    queue: Option<String>,
    label: String,
    by: usize,
    q: String,
    offset: usize,
}

#[derive(Clone, Copy)]
struct Branch<'a> {
    queue: &'a QueueView,
    share: &'a ShareView,
    user: Option<&'a UserStanding>,
}

pub(super) async fn show(State(console): State<Arc<Console>>, Query(wish): Query<Wish>) -> Answer {
    console.aside(move |console| describe(&console.view, &wish)).await
}

fn describe(view: &View, wish: &Wish) -> Answer {
    let (frame, tree, search) = (Frame::new(view, wish.by), view.scheduler(), Search::new(&wish.q));
    let path = wish.queue.as_deref().unwrap_or("root");
    let queue = tree.root.descendants().find(|queue| *queue.book.path == *path);
    let queue = queue.ok_or_else(|| not_found(format!("There is no queue {}.", name(path))))?;
    let top = Branch::new(queue, &wish.label).unwrap_or(Branch { queue, share: &queue.unlabelled, user: None });

    let mut below = if search.is_empty() { top.below() } else { top.matches(&search) };
    let page = Page::new(below.len(), wish.offset, PAGE);
    put_busiest_first(&mut below, &frame, PAGE);
    let mut rows = Vec::new();
    for branch in page.of(&below) {
        match search.is_empty() {
            true => branch.unfold(&frame, 0, DEEPER_ROWS / page.of(&below).len(), &mut rows),
            false => rows.push(branch.row(&frame, 0, 0)),
        }
    }
    Ok(frame.around(json!({
        "queue": top.row(&frame, 0, 0),
        "isLeaf": queue.book.is_leaf(),
        "label": *top.share.label,
        "labels": Value::from_iter(queue.shares().map(|share| &*share.label)),
        "total": frame.one(&top.share.total),
        "below": page.with(rows),
    })))
}

/// Only if they are more than `room`, and by name within each page, so that rows seldom move under the reader.
fn put_busiest_first(branches: &mut [Branch], frame: &Frame, room: usize) {
    if branches.len() > room {
        branches.sort_by_cached_key(|branch| Reverse(branch.used(frame) + branch.pending(frame)));
        branches.chunks_mut(room.max(1)).for_each(|page| page.sort_by_key(|branch| branch.name()));
    }
}

impl<'a> Branch<'a> {
    /// `None` for a queue that may not use the label.
    fn new(queue: &'a QueueView, label: &str) -> Option<Branch<'a>> {
        Some(Branch { queue, share: queue.shares().find(|share| *share.label == *label)?, user: None })
    }

    fn below(self) -> Vec<Branch<'a>> {
        if self.user.is_some() {
            return Vec::new();
        }
        // Users' figures are those of the nodes that have no label.
        let users = self.queue.users.iter().filter(|_| self.share.label.is_empty());
        let users = users.map(|user| Branch { user: Some(user), ..self });
        self.queue.children.iter().filter_map(|child| Branch::new(child, &self.share.label)).chain(users).collect()
    }

    fn matches(self, search: &Search) -> Vec<Branch<'a>> {
        let with_deeper = |branch: Branch<'a>| {
            search.finds(branch.name()).then_some(branch).into_iter().chain(branch.matches(search))
        };
        self.below().into_iter().flat_map(with_deeper).collect()
    }

    /// Adds its row, and at most `room` more.
    fn unfold(self, frame: &Frame, depth: usize, room: usize, rows: &mut Vec<Value>) {
        let mut below = self.below();
        let shown = below.len().min(room).min(DEEPER_ROWS_EACH);
        rows.push(self.row(frame, depth, below.len() - shown));
        put_busiest_first(&mut below, frame, shown);
        below[..shown].iter().for_each(|branch| branch.unfold(frame, depth + 1, (room - shown) / shown, rows));
    }

    fn row(self, frame: &Frame, depth: usize, hidden: usize) -> Value {
        let (book, share) = (&self.queue.book, &self.share.share);
        json!({
            "kind": if self.user.is_some() { "user" } else { "queue" },
            "name": name(self.name()),
            "path": *book.path,
            "depth": depth,
            "hidden": hidden,
            "used": self.used(frame),
            "pending": self.pending(frame),
            "guarantee": self.user.is_none().then(|| frame.one(&share.guarantee)),
            "maximum": self.user.map_or(Some(share.maximum), |user| user.limit).map(|most| frame.one(&most)),
            "apps": self.user.map_or(book.apps, |user| user.apps),
            "stopped": self.user.is_none() && self.queue.stopped,
        })
    }

    fn name(self) -> &'a str {
        self.user.map_or(&self.queue.book.policy.name, |user| &user.name)
    }

    fn used(self, frame: &Frame) -> i64 {
        frame.one(self.user.map_or(&self.share.share.used.amount, |user| &user.used))
    }

    /// It is not kept by user.
    fn pending(self, frame: &Frame) -> i64 {
        if self.user.is_some() { 0 } else { frame.one(&self.share.share.pending.amount) }
    }
}
