//! One client for each user of each NameNode or name service.

use std::collections::HashMap;
use std::fmt;
use std::net::ToSocketAddrs;
use std::sync::Arc;

use hdfs_native::{Client, ClientBuilder};
use heddle_conf::FileSettings;
use parking_lot::Mutex;
use tokio::runtime::{Builder, Handle, Runtime};

use crate::Location;
use crate::error::{Error, ErrorKind, Result};

const DEFAULT_PORT: u16 = 8020;
/// After making this many clients, the pool starts anew.
const MAX_CLIENTS: usize = 256;

/// What the authority of a location stands for.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Service {
    /// The name of a name service, or else the one NameNode's address.
    name: String,
    /// Each one's id and address. Only those of a name service have ids.
    pub(super) name_nodes: Vec<(String, String)>,
}

#[derive(Default)]
pub(crate) struct Clients(Mutex<Pool>);

#[derive(Default)]
struct Pool {
    threads: Option<Arc<Threads>>,
    made: usize,
    connections: HashMap<Key, Connection>,
    /// For each name service, how many times its first NameNode was passed over.
    turns: HashMap<String, usize>,
}

/// The service's name and the user.
type Key = (String, Option<String>);

#[derive(Clone)]
pub(super) struct Connection {
    pub(super) client: Client,
    key: Key,
    turn: usize,
    is_service: bool,
    _threads: Arc<Threads>,
}

/// Where the clients' tasks run. A client that has written leaves one behind, which only ends with its runtime.
struct Threads {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Service {
    pub(super) fn of(at: &Location, settings: &FileSettings) -> Result<Service> {
        let authority = at.authority();
        let host = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |(host, _)| host);
        let address_key = format!("dfs.namenode.rpc-address.{host}");
        let Some(ids) = settings.hdfs.get(&format!("dfs.ha.namenodes.{host}")) else {
            let address = match settings.hdfs.get(&address_key) {
                _ if host != authority => authority.to_owned(),
                Some(address) => address.clone(),
                None => format!("{host}:{DEFAULT_PORT}"),
            };
            return Ok(Service { name: address.clone(), name_nodes: vec![(String::new(), address)] });
        };
        let name_node = |id: &str| match settings.hdfs.get(&format!("{address_key}.{id}")) {
            Some(address) => Ok((id.to_owned(), address.clone())),
            None => Err(Error::new(ErrorKind::Invalid, at, format!("{address_key}.{id} is not set"))),
        };
        Ok(Service { name: host.to_owned(), name_nodes: ids.split(',').map(name_node).collect::<Result<_>>()? })
    }

    /// Blocks. Hadoop's clients name a lone NameNode by its IP address, unless they are told not to.
    pub(super) fn token_services(&self) -> Vec<String> {
        if self.is_service() {
            return vec![format!("ha-hdfs:{}", self.name)];
        }
        let addresses = self.name.to_socket_addrs().into_iter().flatten().map(|address| address.to_string());
        let mut services = Vec::from_iter([self.name.clone()].into_iter().chain(addresses));
        services.dedup();
        services
    }

    fn is_service(&self) -> bool {
        self.name_nodes.iter().any(|(id, _)| !id.is_empty())
    }

    fn client(
        &self,
        turn: usize,
        user: Option<&str>,
        settings: &FileSettings,
        handle: Handle,
    ) -> hdfs_native::Result<Client> {
        let mut keys = settings.hdfs.clone();
        let mut ids: Vec<&str> = self.name_nodes.iter().map(|(id, _)| id.as_str()).collect();
        ids.rotate_left(turn % self.name_nodes.len());
        keys.insert(format!("dfs.ha.namenodes.{}", self.name), ids.join(","));
        keys.remove(&format!("dfs.client.failover.random.order.{}", self.name));
        // Two quick rounds, so that the caller soon hears why they failed and can choose to go on.
        keys.insert("dfs.client.failover.max.attempts".to_owned(), (2 * ids.len() - 1).to_string());
        keys.insert("dfs.client.failover.sleep.base.millis".to_owned(), "50".to_owned());
        keys.insert("dfs.client.socket-timeout".to_owned(), settings.timeout.as_millis().to_string());
        // Without a folder, it would read the one that the environment names.
        let builder = ClientBuilder::new().with_config_dir("/dev/null").with_config(keys).with_io_runtime(handle);
        let mut builder = builder.with_url(format!("hdfs://{}", self.name));
        if let Some(own) = &settings.login {
            builder =
                builder.with_kerberos_principal(&own.principal).with_kerberos_keytab(own.keytab.to_string_lossy());
        }
        user.into_iter().fold(builder, ClientBuilder::with_user).build()
    }
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.is_service() {
            return write!(f, "the NameNode {}", self.name);
        }
        let addresses: Vec<&str> = self.name_nodes.iter().map(|(_, address)| address.as_str()).collect();
        write!(f, "the active NameNode of {} ({})", self.name, addresses.join(" or "))
    }
}

impl Clients {
    pub(super) fn get(
        &self,
        service: &Service,
        user: Option<&str>,
        settings: &FileSettings,
        at: &Location,
    ) -> Result<Connection> {
        let user = user.filter(|_| settings.login.as_ref().is_none_or(|own| own.acts_for_users));
        let pool = &mut *self.0.lock();
        let key = (service.name.clone(), user.map(str::to_owned));
        let turn = pool.turns.get(&service.name).copied().unwrap_or(0);
        if let Some(connection) = pool.connections.get(&key).filter(|connection| connection.turn == turn) {
            return Ok(connection.clone());
        }
        if pool.made >= MAX_CLIENTS {
            (pool.threads, pool.made, pool.connections) = (None, 0, HashMap::new());
        }
        let threads = match &pool.threads {
            Some(threads) => threads.clone(),
            None => {
                pool.threads.insert(Threads::start().map_err(|error| Error::new(ErrorKind::Other, at, error))?).clone()
            }
        };
        let client = service.client(turn, user, settings, threads.handle.clone());
        let client = client.map_err(|error| Error::new(ErrorKind::Invalid, at, error))?;
        let connection =
            Connection { client, key: key.clone(), turn, is_service: service.is_service(), _threads: threads };
        pool.made += 1;
        pool.connections.insert(key, connection.clone());
        Ok(connection)
    }

    /// Drops a client whose NameNode is silent. The next starts with another NameNode, if there is one.
    pub(super) fn pass_over(&self, connection: &Connection) {
        let pool = &mut *self.0.lock();
        if pool.connections.get(&connection.key).is_some_and(|current| current.turn == connection.turn) {
            pool.connections.remove(&connection.key);
        }
        if connection.is_service {
            let turn = pool.turns.entry(connection.key.0.clone()).or_default();
            *turn = (connection.turn + 1).max(*turn);
        }
    }
}

impl Threads {
    fn start() -> std::io::Result<Arc<Threads>> {
        let runtime = Builder::new_multi_thread().worker_threads(2).thread_name("hdfs").enable_all().build()?;
        Ok(Arc::new(Threads { handle: runtime.handle().clone(), runtime: Some(runtime) }))
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        // A plain drop would block, which a task may not do.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}
