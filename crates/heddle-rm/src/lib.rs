//! The ResourceManager's edge: everything between the sockets and the core.
//!
//! The `services` decode, validate and answer what needs no decision. The rest goes through the `inbox` to the
//! `driver`, which runs the core one turn at a time and files its effects with the `apps` and `nodes` that they
//! concern. Those two tables, with a copy of the scheduler's books, are also the read model. All of that lasts for
//! one `term` as the active RM, and the next is filled from what was `stored`. The `seat` outlasts terms.

mod access;
mod apps;
mod budgets;
mod cluster;
mod driver;
mod explain;
#[cfg(test)]
mod faults;
mod filing;
mod inbox;
mod keys;
mod launcher;
mod liveness;
mod meters;
mod nodes;
mod racks;
mod refresh;
mod seat;
mod services;
mod stored;
mod term;
#[cfg(test)]
mod tests;
mod text;
mod tokens;
mod uploads;
mod view;
mod waiting;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use heddle_auth::Gate;
use heddle_conf::{Problem, RmSettings};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use crate::meters::{Histogram, Meters};
pub use crate::seat::{Addresses, Seat, Tenure};
use crate::term::Running;
pub use crate::term::TermError;
pub use crate::view::*;
pub use crate::waiting::{QueueWaits, Reason, Waiting, WaitingApp};

pub struct ResourceManager {
    seat: Arc<Seat>,
    addresses: Addresses,
    web_listener: Arc<TcpListener>,
    leadership: JoinSet<Result<(), TermError>>,
    shutdown: CancellationToken,
    servers: TaskTracker,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Setting(#[from] Problem),
    #[error(transparent)]
    Term(#[from] TermError),
    #[error("cannot start the election's thread: {0}")]
    Election(io::Error),
}

impl ResourceManager {
    /// A lone RM is active when this returns, and one of several is a standby. `conf_dir` is where the settings came
    /// from, to be read again on a refresh.
    pub async fn start(mut settings: RmSettings, conf_dir: PathBuf) -> Result<ResourceManager, StartError> {
        let gate = Gate::open(&settings.security.rules).await.map_err(|error| settings.security.blame(&error))?;
        settings.files.login = settings.security.file_login(&gate);
        settings.aggregation.iter_mut().for_each(|logs| logs.files.login = settings.files.login.clone());
        let (ports, web, addresses) = seat::bind(&settings).await?;
        settings.web.port = addresses.web.port();
        let seat = Arc::new(Seat::new(settings.clone(), gate, conf_dir.clone()).map_err(StartError::Election)?);
        let (shutdown, servers, mut leadership) = (CancellationToken::new(), TaskTracker::new(), JoinSet::new());
        if settings.ha.is_some() {
            leadership.spawn(seat::take_turns(seat.clone(), shutdown.clone()));
        } else {
            let running = Running::begin(settings, seat.gate().clone(), conf_dir, None).await?;
            leadership.spawn(seat::hold_alone(seat.clone(), running, shutdown.clone()));
        }
        ports.serve(&seat, &servers, &shutdown);
        Ok(ResourceManager { seat, addresses, web_listener: Arc::new(web), leadership, shutdown, servers })
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    /// The RM binds its web port, since tracking URLs name it, and leaves serving it to the caller.
    pub fn web_listener(&self) -> Arc<TcpListener> {
        self.web_listener.clone()
    }

    pub fn seat(&self) -> Arc<Seat> {
        self.seat.clone()
    }

    /// Ends when a shutdown has begun.
    pub fn stopping(&self) -> impl Future<Output = ()> + Send + use<> {
        self.shutdown.clone().cancelled_owned()
    }

    /// Waits until the RM gives up by itself. It then serves nobody.
    pub async fn failed(&mut self) -> TermError {
        match self.leadership.join_next().await {
            Some(Ok(Err(error))) => error,
            // A panic has been reported already, and a release build does not outlive one.
            _ => std::future::pending().await,
        }
    }

    pub async fn shut_down(mut self) {
        self.shutdown.cancel();
        self.leadership.join_next().await;
        self.servers.close();
        self.servers.wait().await;
    }
}
