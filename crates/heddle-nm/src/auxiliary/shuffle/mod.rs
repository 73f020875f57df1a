//! MapReduce's shuffle: reducers fetch their parts of this node's map outputs, over HTTP.
//!
//! Each connection has a thread. `sendfile` waits for the disk whatever the socket's mode, so it must stay off the
//! threads that serve calls, and a slow reducer must not hold one of those that launch containers.

mod connection;
mod outputs;
pub(crate) mod request;

use std::collections::HashMap;
use std::net::{Shutdown, TcpStream};
use std::os::fd::{AsRawFd, RawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{io, thread};

use bytes::Bytes;
use heddle_conf::{Problem, ShuffleSettings};
use heddle_model::AppId;
use heddle_wire::Credentials;
use heddle_wire::token::SigningKey;
use parking_lot::{Mutex, RwLock};
use rustix::process::{Resource, getrlimit};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{debug, warn};

use self::outputs::Outputs;
use self::request::Refusal;
use crate::startup;

const STACK_BYTES: usize = 256 << 10;
/// Callers that are being told to come back later. The rest wait in the kernel's backlog.
const MAX_TURNED_AWAY: usize = 32;
/// How long a refused caller has to read why. Closing with its request unread would reset the connection instead.
const FAREWELL: Duration = Duration::from_secs(2);
/// Accepting fails for lack of descriptors or threads, and trying again at once would spin.
const ACCEPT_PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Shuffle {
    settings: ShuffleSettings,
    port: u16,
    listener: Mutex<Option<TcpListener>>,
    jobs: RwLock<HashMap<AppId, Job>>,
    outputs: Outputs,
    connections: Mutex<HashMap<RawFd, Arc<TcpStream>>>,
    tally: Mutex<ShuffleReading>,
}

#[derive(Clone)]
struct Job {
    app: AppId,
    user: Arc<str>,
    secret: SigningKey,
}

/// Totals since the start, and the connections now.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShuffleReading {
    pub connections: usize,
    /// Of map outputs, in requests that were served whole.
    pub sent_bytes: u64,
    pub served: u64,
    /// For a missing or damaged output, or because the caller left.
    pub failed: u64,
    /// For a bad form, or a lack of proof.
    pub refused: u64,
    /// For a lack of room.
    pub turned_away: u64,
}

impl Shuffle {
    /// Blocks.
    pub(super) fn bind(mut settings: ShuffleSettings, local_dirs: &[PathBuf]) -> Result<Shuffle, Problem> {
        let port = startup::bind(&settings.address)?;
        port.announce("holders of a job's secret to fetch its map outputs");
        // A connection holds a socket and a file, and together they get a quarter of the descriptors.
        let open_files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        settings.max_connections = settings.max_connections.min((open_files / 8) as usize);
        Ok(Shuffle {
            port: port.bound.port(),
            listener: Mutex::new(Some(port.listener)),
            jobs: RwLock::default(),
            outputs: Outputs::new(local_dirs.to_vec(), settings.index_cache_bytes),
            connections: Mutex::default(),
            tally: Mutex::default(),
            settings,
        })
    }

    pub(super) fn name(&self) -> &str {
        &self.settings.name
    }

    pub(super) fn metadata(&self) -> Bytes {
        Bytes::copy_from_slice(&u32::from(self.port).to_be_bytes())
    }

    pub(super) fn reading(&self) -> ShuffleReading {
        let connections = self.connections.lock().len();
        ShuffleReading { connections, ..*self.tally.lock() }
    }

    /// The data is the job's token, whose password is the secret. As in Hadoop, a bad one does not fail the container.
    pub(super) fn on_app_data(&self, app: AppId, user: &Arc<str>, data: &[u8]) {
        let mut credentials = Credentials::default();
        let read = credentials.set_written_token("", data).ok();
        match read.and(credentials.tokens().next()).filter(|token| !token.password.is_empty()) {
            Some(token) => {
                let job = Job { app, user: user.clone(), secret: SigningKey::new(0, &token.password) };
                self.jobs.write().insert(app, job);
            }
            None => warn!(%app, "The data for the shuffle is ignored, because it is not a token with a secret"),
        }
    }

    pub(super) fn on_app_end(&self, app: AppId) {
        if self.jobs.write().remove(&app).is_some() {
            self.outputs.forget_app(app);
        }
    }

    /// Serves until `stop` is cancelled, then closes the port and every connection.
    pub(super) async fn serve(self: Arc<Self>, stop: CancellationToken) {
        let Some(listener) = self.listener.lock().take() else { return };
        let mut turned_away = JoinSet::new();
        let accept = async {
            loop {
                if let Err(error) = self.accept(&listener, &mut turned_away).await {
                    warn!(%error, "The shuffle cannot take a connection");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        };
        stop.run_until_cancelled(accept).await;
        for stream in self.connections.lock().values() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    async fn accept(self: &Arc<Self>, listener: &TcpListener, turned_away: &mut JoinSet<()>) -> io::Result<()> {
        let (stream, _) = listener.accept().await?;
        if self.connections.lock().len() < self.settings.max_connections {
            return self.attend(stream.into_std()?);
        }
        self.tally.lock().turned_away += 1;
        if turned_away.len() >= MAX_TURNED_AWAY {
            turned_away.join_next().await;
        }
        turned_away.spawn(turn_away(stream));
        Ok(())
    }

    fn attend(self: &Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let (shuffle, key, stream) = (self.clone(), stream.as_raw_fd(), Arc::new(stream));
        self.connections.lock().insert(key, stream.clone());
        let spawned = thread::Builder::new().name("shuffle".into()).stack_size(STACK_BYTES).spawn(move || {
            if let Err(error) = connection::serve(&shuffle, &stream) {
                debug!(%error, "A connection to the shuffle ended");
            }
            shuffle.connections.lock().remove(&key);
        });
        spawned.map(drop).inspect_err(|_| drop(self.connections.lock().remove(&key)))
    }

    /// Idle connections must not take the room that other reducers need.
    fn has_room_for_idlers(&self) -> bool {
        self.connections.lock().len() <= self.settings.max_connections / 2
    }
}

async fn turn_away(mut stream: tokio::net::TcpStream) {
    let farewell = async {
        stream.write_all(Refusal::Busy.response().as_bytes()).await?;
        stream.shutdown().await?;
        tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
    };
    let _ = timeout(FAREWELL, farewell).await;
}
