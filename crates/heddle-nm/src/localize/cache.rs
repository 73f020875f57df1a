//! Which copies exist, who is using them, and which go when there are too many.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use heddle_conf::CacheSettings;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;

use super::fetch::{Stored, fetch};
use super::{FetchError, Source};
use crate::blocking;
use crate::disks::Disks;
use crate::janitor::Janitor;

/// Copies beyond the target size are removed as soon as nobody uses them, the longest unused first.
pub(crate) struct Cache {
    settings: CacheSettings,
    disks: Arc<Disks>,
    janitor: Janitor,
    fetches: Semaphore,
    books: Mutex<Books>,
}

/// A copy that stays in the cache at least until this is dropped.
pub(crate) struct Lease {
    pub(crate) path: PathBuf,
    pub(crate) bytes: u64,
    pub(crate) was_cached: bool,
    _claim: Claim,
}

/// The place is part of the key, so users share nothing private.
type Key = (PathBuf, Source);
/// Whoever holds the lock of an empty slot is the one to fill it.
type Slot = Arc<tokio::sync::Mutex<Option<Stored>>>;

#[derive(Default)]
struct Books {
    entries: HashMap<Key, Entry>,
    /// Entries without users, by when they lost the last.
    idle: BTreeMap<u64, Key>,
    bytes: u64,
    /// Numbers folders and orders `idle`.
    counter: u64,
}

#[derive(Default)]
struct Entry {
    slot: Slot,
    users: usize,
    idle_since: u64,
    stored: Option<Stored>,
}

struct Claim {
    cache: Arc<Cache>,
    key: Key,
}

impl Cache {
    pub(crate) fn new(settings: CacheSettings, disks: Arc<Disks>, janitor: Janitor) -> Arc<Cache> {
        let fetches = Semaphore::new(settings.parallel_fetches);
        Arc::new(Cache { settings, disks, janitor, fetches, books: Mutex::default() })
    }

    /// Finds or makes a copy under `place`, which is relative to a local folder.
    ///
    /// Give up through `cancel`, not by dropping the future: when this returns, it has stopped writing.
    pub(crate) async fn lease(
        self: &Arc<Self>,
        source: &Source,
        place: &Path,
        cancel: &CancellationToken,
    ) -> Result<Lease, FetchError> {
        let (claim, slot) = self.claim((place.to_owned(), source.clone()));
        let mut slot = cancel.run_until_cancelled(slot.lock()).await.ok_or(FetchError::Cancelled)?;
        // A disk may fail, and cleaners of temporary folders remove old files.
        if let Some(Stored { path, bytes, .. }) = slot.clone()
            && tokio::fs::try_exists(&path).await.unwrap_or(false)
        {
            return Ok(Lease { path, bytes, was_cached: true, _claim: claim });
        }

        let _turn = cancel.run_until_cancelled(self.fetches.acquire()).await.ok_or(FetchError::Cancelled)?;
        let parent = self.disks.local.next().ok_or(FetchError::NoDisk)?.join(place);
        let number = self.books.lock().count();
        let (source, limits, cancel) = (source.clone(), self.settings.limits, cancel.clone());
        let stored = blocking(move || {
            fs::create_dir_all(&parent)?;
            fetch(&source, parent.join(number.to_string()), limits, &cancel)
        })
        .await?;
        *slot = Some(stored.clone());
        self.record(&claim.key, stored.clone());
        Ok(Lease { path: stored.path, bytes: stored.bytes, was_cached: false, _claim: claim })
    }

    fn claim(self: &Arc<Self>, key: Key) -> (Claim, Slot) {
        let books = &mut *self.books.lock();
        let entry = books.entries.entry(key.clone()).or_default();
        books.idle.remove(&entry.idle_since);
        entry.users += 1;
        (Claim { cache: self.clone(), key }, entry.slot.clone())
    }

    fn record(&self, key: &Key, stored: Stored) {
        let books = &mut *self.books.lock();
        books.bytes += stored.bytes;
        if let Some(lost) = books.entries.get_mut(key).and_then(|entry| entry.stored.replace(stored)) {
            self.discard(books, lost);
        }
        self.evict(books);
    }

    fn release(&self, key: &Key) {
        let books = &mut *self.books.lock();
        let now = books.count();
        let Some(entry) = books.entries.get_mut(key) else { return };
        entry.users -= 1;
        if entry.users > 0 {
            return;
        }
        if entry.stored.is_some() {
            entry.idle_since = now;
            books.idle.insert(now, key.clone());
            self.evict(books);
        } else {
            books.entries.remove(key);
        }
    }

    fn evict(&self, books: &mut Books) {
        while books.bytes > self.settings.target_bytes
            && let Some((_, key)) = books.idle.pop_first()
        {
            if let Some(stored) = books.entries.remove(&key).and_then(|entry| entry.stored) {
                self.discard(books, stored);
            }
        }
    }

    fn discard(&self, books: &mut Books, stored: Stored) {
        books.bytes -= stored.bytes;
        self.janitor.remove(vec![stored.folder]);
    }
}

impl Books {
    fn count(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.cache.release(&self.key);
    }
}
