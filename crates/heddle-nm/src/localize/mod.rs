//! Localization: copies of the files that containers ask for, made once and shared.

mod archive;
mod cache;
mod errand;
mod error;
mod fetch;
mod fetcher;
mod local;
mod remote;
mod stored;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use heddle_model::Time;
use tokio_util::sync::CancellationToken;

pub(crate) use cache::{Cache, Lease};
pub(crate) use errand::{ERRAND, serve};
pub(crate) use error::FetchError;

use crate::container::Container;
use crate::hdfs_access::Tokens;
use crate::layout;
use crate::recovery::records::LocalCopy;

/// How many of its resources a container waits for at once. Fewer may have their turn to be fetched.
const MAX_AWAITED: usize = 32;

/// One version of a file or folder, and what to make of it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    pub(crate) scheme: String,
    pub(crate) authority: String,
    pub(crate) path: String,
    pub(crate) modified: Time,
    pub(crate) packing: Packing,
    pub(crate) visibility: Visibility,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    File,
    Archive,
    /// A jar, kept beside those of its entries that match.
    Pattern(Option<String>),
}

/// Who shares a copy: everyone, one user's apps, or one app's containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Visibility {
    Public,
    Private,
    Application,
}

/// The app for which a fetch is made.
#[derive(Default)]
pub(crate) struct Asker {
    pub(crate) user: Arc<str>,
    pub(crate) tokens: Tokens,
}

/// Copies of all of `sources`, in their order. The first to fail ends the others, and none is being written on return.
pub(crate) async fn lease_all(
    container: &Container,
    asker: &Arc<Asker>,
    sources: Vec<&Source>,
    stop: &CancellationToken,
) -> Result<Vec<Lease>, (Box<Source>, Arc<FetchError>)> {
    let (node, cancel) = (&container.node, &stop.child_token());
    let lease = async |index: usize, source: &Source| {
        let (cache, place) = home(container, source);
        (index, cache.lease(source, asker, &place, cancel).await)
    };
    let (mut waiting, mut running) = (sources.iter().enumerate(), FuturesUnordered::new());
    let (mut leases, mut failure) = (BTreeMap::new(), None);
    loop {
        let room =
            if failure.is_some() { 0 } else { MAX_AWAITED.max(node.settings.cache.parallel_fetches) - running.len() };
        for (index, source) in waiting.by_ref().take(room) {
            running.push(lease(index, source));
        }
        match running.next().await {
            Some((index, Ok(lease))) => drop(leases.insert(index, lease)),
            Some((index, Err(error))) => {
                cancel.cancel();
                failure.get_or_insert_with(|| (Box::new(sources[index].clone()), error));
            }
            None => return failure.map_or_else(|| Ok(leases.into_values().collect()), Err),
        }
    }
}

/// Blocks. A copy that the container had under an earlier run, if it is still there.
pub(crate) fn lease_again(container: &Container, source: &Source, copy: &LocalCopy) -> Option<Lease> {
    let (cache, place) = home(container, source);
    cache.restore(source, &place, copy)
}

fn home<'a>(container: &'a Container, source: &Source) -> (&'a Arc<Cache>, PathBuf) {
    let Container { node, user, app_cache, id, .. } = container;
    let cache = if source.visibility == Visibility::Application { app_cache } else { &node.cache };
    (cache, layout::cache_dir(source.visibility, user, id.app()))
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.scheme.as_str(), self.authority.as_str()) {
            ("", _) => f.write_str(&self.path),
            (scheme, "") => write!(f, "{scheme}:{}", self.path),
            (scheme, authority) => write!(f, "{scheme}://{authority}{}", self.path),
        }
    }
}
