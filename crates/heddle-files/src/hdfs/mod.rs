//! HDFS, through the `hdfs-native` client. That waits for a NameNode without limit, so the limits are here.

mod clients;
mod failure;

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use hdfs_native::client::FileStatus;
use hdfs_native::file::FileWriter;
use hdfs_native::{Client, WriteOptions};
use heddle_conf::FileSettings;
use heddle_model::{Time, spelled};
use tokio::time::{Instant, sleep, timeout};

use crate::error::{Error, ErrorKind, Result};
use crate::transfer::Sink;
use crate::{Attribute, Existing, Location, Reader, Status, Writer};
pub(crate) use clients::Clients;
use clients::{Connection, Service};

/// How long to go on trying one NameNode, and a name service, whose failover takes time.
const RETRY_ONE_FOR: Duration = Duration::from_secs(10);
const RETRY_SERVICE_FOR: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// A transfer may wait for each of three DataNodes in turn, and then for the NameNode.
const TIMEOUTS_PER_TRANSFER: u32 = 4;
/// So that a long write has a time limit for each piece, and not for the whole.
const WRITE_BYTES: usize = 1 << 20;

pub(crate) struct Hdfs<'a> {
    pub(crate) clients: &'a Clients,
    pub(crate) settings: &'a FileSettings,
    pub(crate) user: Option<&'a str>,
}

pub(crate) struct Upload {
    writer: FileWriter,
    transfer: Transfer,
}

/// Keeps a client's threads alive while data moves.
struct Transfer {
    _connection: Connection,
    patience: Duration,
}

/// Whether a call that got no answer may be sent again.
#[derive(Clone, Copy, PartialEq)]
enum Repeat {
    Safe,
    Unsafe,
}

impl Hdfs<'_> {
    /// Blocks.
    pub(crate) fn token_services(&self, at: &Location) -> Result<Vec<String>> {
        Ok(Service::of(at, self.settings)?.token_services())
    }

    pub(crate) fn is_configured(&self, at: &Location, default: Option<&Location>) -> bool {
        let name_nodes =
            |at: &Location| Service::of(at, self.settings).map_or(Vec::new(), |service| service.name_nodes);
        let listed = self.settings.hdfs.iter().filter(|(key, _)| key.starts_with("dfs.namenode.rpc-address"));
        let mut known = default.map_or(Vec::new(), name_nodes);
        known.extend(listed.map(|(key, address)| (key.clone(), address.clone())));
        name_nodes(at).iter().all(|(_, address)| known.iter().any(|(_, own)| own == address))
    }

    pub(crate) async fn status(&self, at: &Location) -> Result<Status> {
        let (status, _) =
            self.call(at, Repeat::Safe, |hdfs| async move { hdfs.get_file_info(at.path()).await }).await?;
        Ok(describe(at, status))
    }

    pub(crate) async fn list(&self, at: &Location) -> Result<Vec<Status>> {
        let listing = self.call(at, Repeat::Safe, |hdfs| async move { hdfs.list_status(at.path(), false).await });
        Ok(listing.await?.0.into_iter().map(|status| describe(at, status)).collect())
    }

    pub(crate) async fn read(&self, at: &Location, range: Range<u64>) -> Result<Reader> {
        let (file, transfer) = self.call(at, Repeat::Safe, |hdfs| async move { hdfs.read(at.path()).await }).await?;
        let [start, end] = [range.start, range.end].map(|offset| offset.min(file.file_length() as u64) as usize);
        if start == end {
            return Ok(Reader::empty(at));
        }
        let state = (file.read_range_stream(start, end - start).boxed(), transfer, at.clone());
        let chunks = stream::try_unfold(state, |(mut chunks, transfer, at)| async move {
            let chunk = transfer.step(&at, async { chunks.next().await.transpose() }).await?;
            Ok(chunk.map(|chunk| (chunk, (chunks, transfer, at))))
        });
        Ok(Reader::new(at, chunks, None))
    }

    pub(crate) async fn create(&self, at: &Location, mode: u32, existing: Existing) -> Result<Writer> {
        let mut options = WriteOptions::default().permission(mode).overwrite(existing == Existing::Replace);
        options.replication = self.settings.hdfs.get("dfs.replication").and_then(|count| count.parse().ok());
        let options = &options;
        let created = self.call(at, Repeat::Unsafe, |hdfs| async move { hdfs.create(at.path(), options).await });
        Ok(writer(at, created.await?))
    }

    pub(crate) async fn append(&self, at: &Location) -> Result<Writer> {
        Ok(writer(at, self.call(at, Repeat::Unsafe, |hdfs| async move { hdfs.append(at.path()).await }).await?))
    }

    pub(crate) async fn rename(&self, from: &Location, to: &Location, existing: Existing) -> Result<()> {
        let rename =
            |hdfs: Client| async move { hdfs.rename(from.path(), to.path(), existing == Existing::Replace).await };
        match self.call(from, Repeat::Unsafe, rename).await {
            Err(error) if error.kind == ErrorKind::Exists => Err(Error::exists(to)),
            other => other.map(drop),
        }
    }

    pub(crate) async fn delete(&self, at: &Location) -> Result<bool> {
        Ok(self.call(at, Repeat::Unsafe, |hdfs| async move { hdfs.delete(at.path(), true).await }).await?.0)
    }

    pub(crate) async fn make_folders(&self, at: &Location, mode: u32) -> Result<()> {
        self.call(at, Repeat::Safe, |hdfs| async move { hdfs.mkdirs(at.path(), mode, true).await }).await.map(drop)
    }

    pub(crate) async fn set(&self, at: &Location, attribute: Attribute) -> Result<()> {
        const UNCHANGED: u64 = u64::MAX;
        let attribute = &attribute;
        let set = |hdfs: Client| async move {
            match attribute {
                Attribute::Mode(mode) => hdfs.set_permission(at.path(), *mode).await,
                Attribute::Owner(owner, group) => hdfs.set_owner(at.path(), owner.as_deref(), group.as_deref()).await,
                Attribute::Modified(time) => hdfs.set_times(at.path(), time.0.max(0).cast_unsigned(), UNCHANGED).await,
            }
        };
        self.call(at, Repeat::Safe, set).await.map(drop)
    }

    /// Tries until a NameNode answers, or it is time to give up and each has had a turn.
    async fn call<T, F>(&self, at: &Location, repeat: Repeat, call: impl Fn(Client) -> F) -> Result<(T, Transfer)>
    where
        F: Future<Output = hdfs_native::Result<T>>,
    {
        let service = Service::of(at, self.settings)?;
        let usual = if service.name_nodes.len() > 1 { RETRY_SERVICE_FOR } else { RETRY_ONE_FOR };
        let give_up = Instant::now() + self.settings.retry_for.unwrap_or(usual);
        let mut turns = 0;
        loop {
            turns += 1;
            let connection = self.clients.get(&service, self.user, self.settings, at)?;
            let (error, was_refused) = match timeout(self.settings.timeout, call(connection.client.clone())).await {
                Ok(Ok(value)) => {
                    let patience = self.settings.timeout * TIMEOUTS_PER_TRANSFER;
                    return Ok((value, Transfer { _connection: connection, patience }));
                }
                Ok(Err(error)) => (failure::explain(at, &service, &error), failure::is_refusal(&error)),
                Err(_) => {
                    self.clients.pass_over(&connection);
                    let cause = format!("{service} did not answer within {}", spelled(self.settings.timeout));
                    (Error::new(ErrorKind::Unreachable, at, cause), false)
                }
            };
            let may_repeat = error.kind == ErrorKind::Unreachable && (repeat == Repeat::Safe || was_refused);
            if !may_repeat || (Instant::now() >= give_up && turns >= service.name_nodes.len()) {
                return Err(error);
            }
            sleep(RETRY_PAUSE).await;
        }
    }
}

impl Upload {
    pub(crate) async fn write(&mut self, at: &Location, mut content: Bytes) -> Result<()> {
        while !content.is_empty() {
            self.transfer.step(at, self.writer.write_bytes(content.split_to(content.len().min(WRITE_BYTES)))).await?;
        }
        Ok(())
    }

    pub(crate) async fn close(mut self, at: &Location) -> Result<()> {
        self.transfer.step(at, self.writer.close()).await
    }
}

impl Transfer {
    async fn step<T>(&self, at: &Location, step: impl Future<Output = hdfs_native::Result<T>>) -> Result<T> {
        let stalled =
            |_| Error::new(ErrorKind::Unreachable, at, format!("no data moved for {}", spelled(self.patience)));
        timeout(self.patience, step).await.map_err(stalled)?.map_err(|error| failure::explain(at, &"HDFS", &error))
    }
}

fn writer(at: &Location, (writer, transfer): (FileWriter, Transfer)) -> Writer {
    Writer { at: at.clone(), sink: Sink::Hdfs(Box::new(Upload { writer, transfer })) }
}

/// `status` is of `at`, or of something in it.
fn describe(at: &Location, status: FileStatus) -> Status {
    Status {
        location: at.join(status.path.strip_prefix(at.path()).unwrap_or_default()),
        is_folder: status.isdir,
        length: status.length as u64,
        modified: Time(status.modification_time.cast_signed()),
        mode: u32::from(status.permission) & 0o1777,
        owner: status.owner,
        group: status.group,
        version: None,
    }
}

#[test]
fn an_hdfs_is_foreign_unless_the_settings_name_it() {
    let keys = [("dfs.ha.namenodes.pair", "a"), ("dfs.namenode.rpc-address.pair.a", "nn-a:9000")];
    let hdfs = keys.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let files = crate::Files::new(FileSettings { default_fs: "hdfs://main".into(), hdfs, ..FileSettings::default() });
    let is_foreign = |url| files.is_foreign_hdfs(&files.locate(url).unwrap());
    assert_eq!(
        ["/a", "hdfs://main:8020/a", "hdfs://pair/a", "hdfs://nn-a:9000/a", "file:/a"].map(is_foreign),
        [false; 5]
    );
    assert_eq!(["hdfs://main:9/a", "hdfs://nn-a/a", "hdfs://other/a"].map(is_foreign), [true; 3]);
}
