//! What routers use ZooKeeper for: where each app lives, and the members' keys. Any number of them may write at once.
//!
//! Under the top znode, `format` has the format, `stamp` the last timestamp that a router took for its ids, and
//! `homes/BUCKET/ID` the name of a member.

use std::time::Duration;

use bytes::Bytes;
use heddle_conf::{ZkSettings, ZkStoreSettings};
use heddle_model::Time;
use tokio::sync::Mutex;
use tokio::time::timeout;
use zookeeper_client::{self as zk, Acl, Client};

use super::layout::Layout;
use super::session::{self, at, persistent};
use super::unless_missing;
use crate::Error;

const FORMAT: &[u8] = b"1";
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Homes {
    link: Link,
    root: String,
    acl: Vec<Acl>,
}

/// Reads the record of the keys that sign a member's AMs' tokens.
pub struct MemberKeys {
    link: Link,
    path: String,
}

/// A session that is made again after it has ended.
struct Link {
    settings: ZkSettings,
    client: Mutex<Option<Client>>,
}

impl Homes {
    /// A listing of one znode's children may have 1 MiB, which is about 25,000 ids.
    pub const BUCKETS: u64 = 256;

    pub fn new(settings: &ZkSettings, root: &str) -> Homes {
        Homes { link: Link::new(settings), root: root.to_owned(), acl: session::acl(&settings.acl) }
    }

    /// Gives a time from `now` on that no other router has been given. The first call makes the top znodes.
    pub async fn take_stamp(&self, now: Time) -> Result<i64, Error> {
        let work = |client: Client| async move {
            let (format, stamp) = (format!("{}/format", self.root), format!("{}/stamp", self.root));
            session::make_path(&client, &format!("{}/homes", self.root), &self.acl).await?;
            if self.create(&client, &format, FORMAT).await? != FORMAT {
                return Err(Error::Unusable(format!("{format} is of a later release of Heddle")));
            }
            self.create(&client, &stamp, b"0").await?;
            loop {
                let (last, stat) = client.get_data(&stamp).await.map_err(at(&stamp))?;
                let next = now.0.max(String::from_utf8_lossy(&last).parse().unwrap_or(0i64).saturating_add(1));
                match client.set_data(&stamp, next.to_string().as_bytes(), Some(stat.version)).await {
                    Err(zk::Error::BadVersion) => {}
                    outcome => return outcome.map(|_| next).map_err(at(&stamp)),
                }
            }
        };
        self.link.run(work).await
    }

    /// Gives the home that `id` has afterwards, which is `member` unless it had one.
    pub async fn claim(&self, id: &str, member: &str) -> Result<String, Error> {
        let work = |client: Client| async move {
            session::make_path(&client, &self.bucket(bucket_of(id)), &self.acl).await?;
            self.create(&client, &self.path(id), member.as_bytes()).await.map(|name| text(&name))
        };
        self.link.run(work).await
    }

    pub async fn find(&self, id: &str) -> Result<Option<String>, Error> {
        let work =
            |client: Client| async move { Ok(read(&client, &self.path(id)).await?.map(|(name, _)| text(&name))) };
        self.link.run(work).await
    }

    /// The ids in one bucket that were recorded before `then`, each with its home.
    pub async fn recorded_before(&self, bucket: u64, then: Time) -> Result<Vec<(String, String)>, Error> {
        let work = |client: Client| async move {
            let (folder, mut old) = (self.bucket(bucket), Vec::new());
            let ids = absent_as_none(client.list_children(&folder).await, &folder)?.unwrap_or_default();
            // Each is sent as it is made, so they cost one round trip together.
            let reads = Vec::from_iter(ids.into_iter().map(|id| (client.get_data(&format!("{folder}/{id}")), id)));
            for (found, id) in reads {
                let found = absent_as_none(found.await, &folder)?.filter(|(_, stat)| stat.ctime < then.0);
                old.extend(found.map(|(name, _)| (id, text(&name))));
            }
            Ok(old)
        };
        self.link.run(work).await
    }

    pub async fn forget(&self, id: &str) -> Result<(), Error> {
        let work = |client: Client| async move { absent_as_none(client.delete(&self.path(id), None).await, id) };
        self.link.run(work).await.map(drop)
    }

    /// Gives the data that the znode has afterwards.
    async fn create(&self, client: &Client, path: &str, data: &[u8]) -> Result<Vec<u8>, Error> {
        match client.create(path, data, &persistent(&self.acl)).await {
            Err(zk::Error::NodeExists) => Ok(client.get_data(path).await.map_err(at(path))?.0),
            outcome => outcome.map(|_| data.to_vec()).map_err(at(path)),
        }
    }

    fn bucket(&self, number: u64) -> String {
        format!("{}/homes/{number}", self.root)
    }

    fn path(&self, id: &str) -> String {
        format!("{}/{id}", self.bucket(bucket_of(id)))
    }
}

impl MemberKeys {
    pub fn new(store: &ZkStoreSettings) -> MemberKeys {
        MemberKeys { link: Link::new(&store.zookeeper), path: Layout::new(&store.parent_path, 0, 0).master_keys }
    }

    /// `None` until its RM has first started.
    pub async fn read(&self) -> Result<Option<Bytes>, Error> {
        let found = self.link.run(|client| async move { read(&client, &self.path).await }).await?;
        Ok(found.map(|(record, _)| record.into()).filter(|record: &Bytes| !record.is_empty()))
    }
}

impl Link {
    fn new(settings: &ZkSettings) -> Link {
        Link { settings: settings.clone(), client: Mutex::default() }
    }

    async fn run<T, F: Future<Output = Result<T, Error>>>(&self, work: impl FnOnce(Client) -> F) -> Result<T, Error> {
        let attempt = async { work(self.client().await?).await };
        let outcome = timeout(PATIENCE, attempt)
            .await
            .unwrap_or_else(|_| Err(Error::Unavailable("no answer came in time".into())));
        outcome.map_err(|error| session::placed(&self.settings, error))
    }

    async fn client(&self) -> Result<Client, Error> {
        let mut kept = self.client.lock().await;
        match kept.as_ref().filter(|client| !client.state().is_terminated()) {
            Some(client) => Ok(client.clone()),
            None => Ok(kept.insert(session::connect(&self.settings, None).await?).clone()),
        }
    }
}

async fn read(client: &Client, path: &str) -> Result<Option<(Vec<u8>, zk::Stat)>, Error> {
    absent_as_none(client.get_data(path).await, path)
}

fn absent_as_none<T>(outcome: Result<T, zk::Error>, path: &str) -> Result<Option<T>, Error> {
    unless_missing(outcome).map_err(at(path))
}

/// By the number at the id's end.
fn bucket_of(id: &str) -> u64 {
    id.rsplit('_').next().and_then(|number| number.parse::<u64>().ok()).unwrap_or(0) % Homes::BUCKETS
}

fn text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into_owned()
}
