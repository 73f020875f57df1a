//! A fetch in a process of its own: as the user whose copy it is, with the app's token, or from a stranger's HDFS.

use std::io;
use std::path::Path;
use std::time::Duration;

use heddle_conf::{FileSettings, ResourceLimits};
use heddle_files::{Files, Scheme};
use prost::Message;
use tokio_util::sync::CancellationToken;

use super::fetch::{Fetch, Stored};
use super::{FetchError, Source};
use crate::executor::{Account, Executor, Line};
use crate::hdfs_access::OpenSettings;
use crate::recovery::records::{self, from_path, to_path};

pub(crate) const ERRAND: &str = "fetch";
const CANCEL_POLL: Duration = Duration::from_millis(50);
/// For an answer that has begun, or for clearing up after a cancellation.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Message)]
struct Request {
    #[prost(message, required, tag = 1)]
    source: records::Source,
    #[prost(bytes = "vec", tag = 2)]
    folder: Vec<u8>,
    #[prost(uint64, tag = 3)]
    max_bytes: u64,
    #[prost(uint64, tag = 4)]
    max_entries: u64,
    #[prost(message, required, tag = 5)]
    settings: OpenSettings,
    /// The caller of HDFS.
    #[prost(string, tag = 6)]
    user: String,
    /// Where the keys to S3 are, if they are needed. A user can read their errand's memory, so the node sends none.
    #[prost(bytes = "vec", optional, tag = 7)]
    conf_folder: Option<Vec<u8>>,
}

#[derive(Message)]
struct Answer {
    #[prost(uint64, tag = 1)]
    bytes: u64,
    #[prost(string, optional, tag = 2)]
    failure: Option<String>,
    #[prost(bool, tag = 3)]
    lacks_room: bool,
}

/// Who fetches.
pub(super) struct Agent<'a> {
    pub(super) executor: &'a Executor,
    pub(super) account: Option<&'a Account>,
    pub(super) user: &'a str,
    pub(super) token_file: &'a [u8],
}

impl Agent<'_> {
    /// Blocks. As [`Fetch::run`].
    pub(super) fn run(&self, fetch: &Fetch, files: &Files, cancel: &CancellationToken) -> Result<Stored, FetchError> {
        let needs_keys = matches!(fetch.location.scheme(), Scheme::S3 | Scheme::S3a);
        let request = Request {
            source: (&fetch.source).into(),
            folder: from_path(&fetch.folder),
            max_bytes: fetch.limits.max_bytes,
            max_entries: fetch.limits.max_entries,
            settings: files.settings().into(),
            user: self.user.to_owned(),
            conf_folder: self.executor.conf_folder().filter(|_| needs_keys).map(from_path),
        };
        let runner = self.executor.dispatch(self.account, ERRAND, self.token_file)?;
        runner.send(&request)?;
        while !cancel.is_cancelled() && !runner.line.has_news(CANCEL_POLL) {}
        runner.line.hang_up();
        match runner.answer(PATIENCE) {
            Ok(Answer { bytes, failure: None, .. }) => Ok(fetch.stored(bytes.min(fetch.most_disk_bytes()))),
            Ok(_) if cancel.is_cancelled() => Err(FetchError::Cancelled),
            Ok(Answer { failure, lacks_room, .. }) => {
                Err(FetchError::Relayed { why: failure.unwrap_or_default(), lacks_room })
            }
            Err(error) => {
                drop(runner);
                self.executor.remove(&fetch.staging());
                Err(error.into())
            }
        }
    }
}

/// The errand's side. It gives up, and clears up, when the node hangs up or dies.
pub(crate) fn serve(line: &Line) -> io::Result<()> {
    let (request, cancel) = (line.request::<Request>()?, CancellationToken::new());
    let guard = cancel.clone().drop_guard();
    line.on_news(move || drop(guard))?;
    line.answer(Ok(match request.run(&cancel) {
        Ok(stored) => Answer { bytes: stored.bytes, ..Answer::default() },
        Err(error) => Answer { bytes: 0, lacks_room: error.lacks_room(), failure: Some(error.to_string()) },
    }))
}

impl Request {
    fn run(self, cancel: &CancellationToken) -> Result<Stored, FetchError> {
        let mut settings = FileSettings::from(self.settings);
        if let Some(folder) = self.conf_folder {
            settings.s3 = load_keys(&to_path(folder))?.s3;
        }
        let (files, source) = (Files::new(settings).as_user(&self.user), Source::from(&self.source));
        let location =
            files.locate_parts(&source.scheme, &source.authority, &source.path).map_err(FetchError::BadLocation)?;
        let limits = ResourceLimits { max_bytes: self.max_bytes, max_entries: self.max_entries };
        Fetch { source, location, folder: to_path(self.folder), limits }.run(&files, cancel)
    }
}

fn load_keys(folder: &Path) -> io::Result<FileSettings> {
    let loaded = FileSettings::load(folder).map(|loaded| loaded.settings);
    loaded.map_err(|error| io::Error::other(format!("the container's user cannot read the settings for S3: {error}")))
}
