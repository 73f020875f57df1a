//! What all the answers share.

use std::borrow::Cow;

use axum::Json;
use axum::http::StatusCode;
use heddle_model::{Resource, ResourceTypes, Time};
use heddle_rm::View;
use serde_json::{Value, json};

pub(super) type Answer = Result<Json<Value>, Refusal>;
/// A page shows the text as it is.
pub(super) type Refusal = (StatusCode, String);

/// In bytes. Lists have only the start of a longer text.
const LONGEST_NAME: usize = 256;
const LONGEST_EXCERPT: usize = 600;

/// The moment of an answer, and the resource that its single amounts are of.
pub(super) struct Frame {
    pub(super) now: Time,
    types: ResourceTypes,
    by: usize,
    /// Who can run code on the cluster without logging in.
    exposure: Option<String>,
}

/// A stretch of a list.
#[derive(Clone, Copy)]
pub(super) struct Page {
    total: usize,
    pub(super) offset: usize,
    size: usize,
}

/// What was typed in a search box. It matches a part of a name, in any case.
pub(super) struct Search(String);

impl Frame {
    /// `by` is a position among the resource types. Memory stands in for one that is not there.
    pub(super) fn new(view: &View, by: usize) -> Frame {
        let types = view.settings().policy.resource_types.clone();
        let (by, exposure) = (if by < types.all().len() { by } else { 0 }, view.settings().exposure());
        Frame { now: view.now(), by, types, exposure }
    }

    pub(super) fn one(&self, amount: &Resource) -> i64 {
        amount[self.by]
    }

    pub(super) fn all<'a>(&self, amount: &'a Resource) -> &'a [i64] {
        &amount.amounts()[..self.types.all().len()]
    }

    pub(super) fn around(&self, mut body: Value) -> Json<Value> {
        let resources = self.types.all().iter().map(|kind| json!({"name": kind.name, "unit": kind.unit}));
        (body["now"], body["by"], body["resources"]) = (self.now.0.into(), self.by.into(), resources.collect());
        body["exposure"] = self.exposure.as_deref().into();
        Json(body)
    }
}

impl Page {
    /// A list may shrink under its reader, so an offset past the end gives the last page.
    pub(super) fn new(total: usize, offset: usize, size: usize) -> Page {
        Page { total, offset: if offset < total { offset } else { total.saturating_sub(1) / size * size }, size }
    }

    pub(super) fn of<T>(self, items: &[T]) -> &[T] {
        &items[self.offset..items.len().min(self.offset + self.size)]
    }

    pub(super) fn with(self, rows: impl IntoIterator<Item = Value>) -> Value {
        json!({"total": self.total, "offset": self.offset, "size": self.size, "rows": Value::from_iter(rows)})
    }
}

impl Search {
    pub(super) fn new(text: &str) -> Search {
        Search(text.trim().to_lowercase())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn finds(&self, name: &str) -> bool {
        self.is_empty() || name.to_lowercase().contains(&self.0)
    }
}

pub(super) fn paged<T>(items: &[T], offset: usize, size: usize, row: impl FnMut(&T) -> Value) -> Value {
    let page = Page::new(items.len(), offset, size);
    page.with(page.of(items).iter().map(row))
}

pub(super) fn name(text: &str) -> Cow<'_, str> {
    clip(text, LONGEST_NAME)
}

pub(super) fn excerpt(text: &str) -> Cow<'_, str> {
    clip(text, LONGEST_EXCERPT)
}

pub(super) fn not_found(message: String) -> Refusal {
    (StatusCode::NOT_FOUND, message)
}

fn clip(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_offset_past_the_end_gives_the_last_page() {
        let items: Vec<u32> = (0..10).collect();
        for (offset, wanted) in [(0, 0..4), (7, 7..10), (10, 8..10), (usize::MAX, 8..10)] {
            assert_eq!(Page::new(10, offset, 4).of(&items), &items[wanted]);
        }
        assert!(Page::new(0, 9, 4).of::<u32>(&[]).is_empty());
    }

    #[test]
    fn a_long_name_is_cut_between_characters() {
        assert_eq!(name(&"語".repeat(1000)), "語".repeat(85) + "…");
        assert_eq!(name("short"), "short");
    }
}
