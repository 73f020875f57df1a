//! The store on ZooKeeper, laid out as Hadoop's is, so that either RM can take over from the other.

pub(crate) mod federation;
mod fence;
mod layout;
mod read;
pub(crate) mod session;
#[cfg(test)]
mod tests;
mod tree;

use heddle_conf::{Epochs, ZkLogin, ZkStoreSettings};
use heddle_model::AppId;
use heddle_wire::proto::StoredEpoch;
use prost::Message;
use zookeeper_client::{Acl, Client, SessionState};

use self::fence::Fence;
use self::layout::{Layout, below};
pub(crate) use self::read::unless_missing;
use self::read::{HADOOP_FORMAT, Header, OWN_FORMAT, Succession, format_record};
use self::session::{at, connect, placed};
use self::tree::{Step, Tree};
use crate::{Change, Contents, Error, Inspection, Key, Store, not_taken_over};

/// A server drops the connection on a larger request, unless its `jute.maxbuffer` has been raised.
const USUAL_MAX_REQUEST: usize = 0xf_ffff;
/// Room for the fence's own steps, and for the znodes above a record.
const SPARE_STEPS: usize = 10;

pub(crate) struct ZkStore {
    settings: ZkStoreSettings,
    epochs: Epochs,
    layout: Layout,
    acl: Vec<Acl>,
    login: ZkLogin,
    term: Option<Term>,
    /// Put back only by a call that succeeds. After any other, the tree may be wrong.
    link: Option<(Client, Tree)>,
}

#[derive(Clone, Copy)]
struct Term {
    epoch: u64,
    fence: Fence,
    own_format: (i32, i32),
}

impl ZkStore {
    pub(crate) fn new(settings: &ZkStoreSettings, epochs: Epochs, writer: &str) -> ZkStore {
        ZkStore {
            settings: settings.clone(),
            epochs,
            layout: Layout::new(&settings.parent_path, settings.split_index, settings.token_split_index),
            acl: session::acl(&settings.zookeeper.acl),
            login: fence::own_login(writer),
            term: None,
            link: None,
        }
    }

    pub(crate) fn place(&self) -> String {
        format!("{} on ZooKeeper at {}", self.layout.root, self.settings.zookeeper.address)
    }

    pub(crate) async fn inspect(&self) -> Result<Inspection, Error> {
        let inspection = async {
            let (client, layout) = (connect(&self.settings.zookeeper, None).await?, &self.layout);
            let header = Header::read(&client, layout).await?;
            let znodes = read::znodes(&client, layout.tops()).await?;
            let set_aside = znodes.keys().filter_map(|path| Some(below(path, &layout.aside)?.join("/")));
            Ok(Inspection {
                format: header.hadoop_format.map(|(major, minor)| format!("Hadoop's znodes, version {major}.{minor}")),
                next_epoch: header.epoch.map_or(self.epochs.first, |(epoch, _)| epoch),
                records: layout.records(&znodes),
                set_aside: set_aside.collect(),
            })
        };
        inspection.await.map_err(|error| placed(&self.settings.zookeeper, error))
    }

    pub(crate) async fn remove_app(&self, app: AppId) -> Result<bool, Error> {
        let removal = async {
            let (client, layout) = (connect(&self.settings.zookeeper, None).await?, &self.layout);
            Header::read(&client, layout).await?;
            let znodes = read::znodes(&client, layout.app_paths(app).collect()).await?;
            let steps = Tree::new(layout, znodes.into_keys()).remove(layout, &Key::App(app));
            let mut multi = client.new_multi_writer();
            steps.iter().try_for_each(|step| fence::add(&mut multi, step, &self.acl))?;
            multi.commit().await.map_err(|error| session::failure(&app.to_string(), error.into()))?;
            Ok(!steps.is_empty())
        };
        removal.await.map_err(|error| placed(&self.settings.zookeeper, error))
    }

    async fn begin_term(&mut self) -> Result<Contents, Error> {
        (self.term, self.link) = (None, None);
        let (client, layout) = (connect(&self.settings.zookeeper, Some(&self.login)).await?, &self.layout);
        // An RM that cannot use the store must not fence one that can.
        Header::read(&client, layout).await?;
        session::make_path(&client, &layout.root, &self.acl).await?;
        let root_acl = fence::root_acl(&self.settings, &self.login);
        client.set_acl(&layout.root, &root_acl, None).await.map_err(at(&layout.root))?;
        unless_missing(client.delete(&layout.fencing_lock, None).await).map_err(at(&layout.fencing_lock))?;

        let header = Header::read(&client, layout).await?;
        let epoch = header.epoch.map_or(self.epochs.first, |(epoch, _)| epoch);
        let next_epoch = self.epochs.after(epoch);
        let dynasty = header.succession.filter(|last| last.next_epoch == epoch).map_or(epoch, |last| last.dynasty);
        let next = StoredEpoch { epoch: Some(next_epoch.cast_signed()) }.encode_to_vec().into();
        let mut steps = Vec::new();
        if header.hadoop_format.is_none() {
            steps.push(Step::Create(layout.version.clone(), format_record(HADOOP_FORMAT)));
        }
        if header.own_format.is_none() {
            steps.push(Step::Create(layout.heddle.clone(), format_record(OWN_FORMAT)));
        }
        let succession = Succession { next_epoch, dynasty }.encode_to_vec().into();
        steps.push(if header.succession.is_some() { Step::Set } else { Step::Create }(
            layout.succession.clone(),
            succession,
        ));
        steps.push(if header.epoch.is_some() { Step::Set } else { Step::Create }(layout.epoch.clone(), next));
        let found = Fence { epoch: header.epoch.map(|(_, version)| version), series: None };
        let fence = Fence { epoch: Some(found.write(&client, layout, &self.acl, &steps).await?), series: None };

        let mut term = Term { epoch, fence, own_format: header.own_format.unwrap_or(OWN_FORMAT) };
        self.begin_series(&client, &mut term).await?;
        let znodes = read::znodes(&client, layout.tops()).await?;
        let records = layout.records(&znodes);
        (self.term, self.link) = (Some(term), Some((client, Tree::new(layout, znodes.into_keys()))));
        Ok(Contents { epoch, dynasty, records })
    }

    async fn begin_series(&self, client: &Client, term: &mut Term) -> Result<(), Error> {
        let step = Step::Set(self.layout.heddle.clone(), format_record(term.own_format));
        let open = Fence { series: None, ..term.fence };
        term.fence.series = Some(open.write(client, &self.layout, &self.acl, &[step]).await?);
        Ok(())
    }

    async fn apply(&mut self, changes: &[Change]) -> Result<(), Error> {
        let (mut term, layout) = (self.term.ok_or_else(not_taken_over)?, &self.layout);
        let (client, mut tree) =
            match self.link.take().filter(|(client, _)| client.state() == SessionState::SyncConnected) {
                Some(link) => link,
                None => {
                    let client = connect(&self.settings.zookeeper, Some(&self.login)).await?;
                    self.begin_series(&client, &mut term).await?;
                    let tree = Tree::new(layout, read::znodes(&client, layout.tops()).await?.into_keys());
                    (client, tree)
                }
            };
        let mut pending = Vec::new();
        for change in changes {
            let steps = match change {
                Change::Put(key, data) => tree.put(layout, key, data.clone()),
                Change::Remove(key) => tree.remove(layout, key),
                Change::SetAside(key) => {
                    self.write(&client, term, std::mem::take(&mut pending)).await?;
                    let mut steps = self.copy_aside(&client, &mut tree, key, term.epoch).await?;
                    steps.extend(tree.remove(layout, key));
                    steps
                }
            };
            pending.push(steps);
        }
        self.write(&client, term, pending).await?;
        (self.term, self.link) = (Some(term), Some((client, tree)));
        Ok(())
    }

    /// One request at a time, so that none is made after an earlier one has failed.
    async fn write(&self, client: &Client, term: Term, changes: Vec<Vec<Step>>) -> Result<(), Error> {
        for batch in tree::batches(changes, self.room() + SPARE_STEPS / 2 * self.overhead(), self.overhead()) {
            term.fence.write(client, &self.layout, &self.acl, &batch).await?;
        }
        Ok(())
    }

    /// A copy is named for the epoch and for where it was. One too large for a request goes in numbered parts.
    async fn copy_aside(&self, client: &Client, tree: &mut Tree, key: &Key, epoch: u64) -> Result<Vec<Step>, Error> {
        let mut steps = Vec::new();
        for (path, mut data) in read::znodes(client, vec![tree.path(&self.layout, key)]).await? {
            let name = below(&path, &self.layout.root).unwrap_or_default().join(":");
            let first = format!("{}/{epoch}:{name}", self.layout.aside);
            if tree.has(&first) {
                continue;
            }
            let head = data.split_to(data.len().min(self.room()));
            // The first part is written last, and so stands for them all.
            for (number, part) in (2..).zip(data.chunks(self.room())) {
                steps.extend(tree.write(format!("{first}:{number}"), data.slice_ref(part)));
            }
            steps.extend(tree.write(first, head));
        }
        Ok(steps)
    }

    /// The most data that one request can carry.
    fn room(&self) -> usize {
        let request = self.settings.max_znode_bytes.saturating_sub(1).max(USUAL_MAX_REQUEST);
        request.saturating_sub(SPARE_STEPS * self.overhead()).max(1)
    }

    /// More than any step takes beside its data.
    fn overhead(&self) -> usize {
        let acl: usize = self.acl.iter().map(|entry| entry.scheme().len() + entry.id().len() + 12).sum();
        acl + self.settings.zookeeper.address.len() + self.layout.root.len() + 256
    }
}

impl Store for ZkStore {
    async fn take_over(&mut self) -> Result<Contents, Error> {
        let outcome = self.begin_term().await;
        outcome.map_err(|error| placed(&self.settings.zookeeper, error))
    }

    async fn commit(&mut self, changes: &[Change]) -> Result<(), Error> {
        let outcome = self.apply(changes).await;
        outcome.map_err(|error| placed(&self.settings.zookeeper, error))
    }

    fn max_record_bytes(&self) -> usize {
        self.settings.max_znode_bytes.min(self.room())
    }
}
