//! Auxiliary services, which serve an app's files after its containers have gone.
//!
//! MapReduce's `shuffle` runs in this process, and every other service in one `jvm` beside it. An AM gives a service
//! its data with a container's launch, and gets each service's metadata, such as a port, in return.

mod jvm;
pub(crate) mod shuffle;

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use heddle_conf::{NodeSettings, Problem};
use heddle_model::{AppId, ContainerId};
use heddle_wire::token::ContainerToken;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

pub use self::jvm::JvmReading;
pub use self::shuffle::ShuffleReading;

use self::jvm::Jvm;
use self::shuffle::Shuffle;
use crate::NodeMeters;
use crate::node::Node;

/// It is kept for as long as its app runs.
const MAX_DATA_BYTES: usize = 64 << 10;

/// By the name of the service. What an AM sends is often a secret.
pub(crate) type ServiceData = BTreeMap<String, Bytes>;

pub(crate) struct Auxiliary {
    shuffle: Option<Arc<Shuffle>>,
    jvm: Option<Arc<Jvm>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum BadServiceData {
    #[error("The auxService:{0} does not exist")]
    Unknown(String),
    #[error("The auxService:{0} has not started; the node's health report says why")]
    NotStarted(String),
    #[error("The data for the auxService:{0} is larger than the limit of {kib} KiB", kib = MAX_DATA_BYTES >> 10)]
    TooLarge(String),
}

/// A container's time on the node, as the services see it. Dropping it tells them that the container has ended.
pub(crate) struct Stay {
    container: ContainerId,
    jvm: Option<Arc<Jvm>>,
    /// The event that carries its data to the JVM, if it has any.
    event: Option<u64>,
}

/// The tasks of a node's services.
pub(crate) struct Running {
    stop: CancellationToken,
    tasks: JoinSet<()>,
}

impl Auxiliary {
    /// Blocks. Binds the shuffle's port, where callers wait until [`Running::start`].
    pub(crate) fn new(settings: &NodeSettings) -> Result<Auxiliary, Problem> {
        let shuffle = settings.auxiliary.shuffle.clone().map(|own| Shuffle::bind(own, &settings.local_dirs.paths));
        let jvm = settings.auxiliary.jvm.clone().map(Jvm::new);
        Ok(Auxiliary { shuffle: shuffle.transpose()?.map(Arc::new), jvm: jvm.map(Arc::new) })
    }

    /// The JVM's is from its last start, so it holds through a restart.
    pub(crate) fn metadata(&self) -> ServiceData {
        let mut metadata = self.jvm.as_ref().and_then(|jvm| jvm.metadata()).unwrap_or_default();
        metadata.extend(self.shuffle.as_ref().map(|shuffle| (shuffle.name().to_owned(), shuffle.metadata())));
        metadata
    }

    /// The metadata, for a container's environment.
    pub(crate) fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.metadata().into_iter().map(|(name, data)| (format!("NM_AUX_SERVICE_{name}"), STANDARD.encode(data)))
    }

    /// As in Hadoop, a service that has no metadata takes no data.
    pub(crate) fn check(&self, data: &ServiceData) -> Result<(), BadServiceData> {
        let is_down = |name: &str| self.jvm.as_ref().is_some_and(|jvm| jvm.hosts(name) && jvm.metadata().is_none());
        data.iter().try_for_each(|(name, bytes)| match self.metadata().contains_key(name) {
            true if bytes.len() <= MAX_DATA_BYTES => Ok(()),
            true => Err(BadServiceData::TooLarge(name.clone())),
            false if is_down(name) => Err(BadServiceData::NotStarted(name.clone())),
            false => Err(BadServiceData::Unknown(name.clone())),
        })
    }

    /// Waits until every service has started, or the node's health says why not.
    pub(crate) async fn until_tried(&self) {
        if let Some(jvm) = &self.jvm {
            jvm.until_tried().await;
        }
    }

    /// Gives each service its entry, in place of any that it had for the app. Other names are passed over.
    ///
    /// This is all that the services need to take an app back, and it may come before they start.
    pub(crate) fn on_app_data(&self, app: AppId, user: &Arc<str>, data: &ServiceData) {
        for (name, bytes) in data {
            match (&self.shuffle, &self.jvm) {
                (Some(shuffle), _) if shuffle.name() == name => shuffle.on_app_data(app, user, bytes),
                (_, Some(jvm)) if jvm.hosts(name) => jvm.books.lock().on_app_data(app, user, name, bytes),
                _ => {}
            }
        }
    }

    pub(crate) fn on_container_start(&self, token: &ContainerToken, data: &ServiceData) -> Stay {
        if let Some(jvm) = &self.jvm {
            jvm.books.lock().on_container_start(token);
        }
        self.on_app_data(token.container.app(), &token.user, data);
        let addressed = self.jvm.as_ref().filter(|jvm| data.keys().any(|name| jvm.hosts(name)));
        let event = addressed.map(|jvm| jvm.books.lock().last_event());
        Stay { container: token.container, jvm: self.jvm.clone(), event }
    }

    /// For when its containers have ended, and before its files go.
    pub(crate) fn on_app_end(&self, app: AppId) {
        if let Some(shuffle) = &self.shuffle {
            shuffle.on_app_end(app);
        }
        if let Some(jvm) = &self.jvm {
            jvm.books.lock().on_app_end(app);
        }
    }
}

impl Stay {
    /// Waits until the services have the container's data, since its first act may be to call one of them.
    pub(crate) async fn ready(&self, stopping: &CancellationToken) {
        if let (Some(jvm), Some(event)) = (&self.jvm, self.event) {
            stopping.run_until_cancelled(jvm.until_heard(event)).await;
        }
    }
}

impl Drop for Stay {
    fn drop(&mut self) {
        if let Some(jvm) = &self.jvm {
            jvm.books.lock().on_container_end(self.container);
        }
    }
}

impl Running {
    pub(crate) fn start(node: &Arc<Node>) -> Running {
        let (stop, mut tasks) = (CancellationToken::new(), JoinSet::new());
        if let Some(shuffle) = node.auxiliary.shuffle.clone() {
            tasks.spawn(shuffle.serve(stop.clone()).in_current_span());
        }
        if let Some(jvm) = node.auxiliary.jvm.clone() {
            tasks.spawn(jvm.supervise(node.clone(), stop.clone()).in_current_span());
        }
        Running { stop, tasks }
    }

    pub(crate) async fn stop(self) {
        self.stop.cancel();
        self.tasks.join_all().await;
    }
}

impl NodeMeters {
    /// `None` unless the node serves MapReduce's shuffle itself.
    pub fn shuffle(&self) -> Option<ShuffleReading> {
        self.0.auxiliary.shuffle.as_ref().map(|shuffle| shuffle.reading())
    }

    /// `None` unless a service needs Java.
    pub fn jvm(&self) -> Option<JvmReading> {
        self.0.auxiliary.jvm.as_ref().map(|jvm| jvm.reading())
    }
}
