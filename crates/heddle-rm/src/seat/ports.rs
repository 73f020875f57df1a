//! The RM's ports. They stay bound whatever its role, and each connection belongs to one term.

use std::net::SocketAddr;
use std::sync::Arc;

use heddle_conf::{Address, Problem, RmSettings};
use heddle_wire::rpc::{self, Connection, RpcError, Service};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::{info, warn};

use super::Seat;
use super::roles::AdminPort;
use crate::term::Term;

pub(crate) struct Ports {
    client: TcpListener,
    scheduler: TcpListener,
    tracker: TcpListener,
    admin: TcpListener,
}

/// The ports as they were bound.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub client: SocketAddr,
    pub scheduler: SocketAddr,
    pub tracker: SocketAddr,
    pub admin: SocketAddr,
    pub web: SocketAddr,
}

/// The listener is the web port's.
pub(crate) async fn bind(settings: &RmSettings) -> Result<(Ports, TcpListener, Addresses), Problem> {
    let (client, scheduler) = (bind_one(&settings.client).await?, bind_one(&settings.scheduler).await?);
    let (tracker, admin) = (bind_one(&settings.tracker).await?, bind_one(&settings.admin).await?);
    let web = bind_one(&settings.web_listen).await?;
    let is_secure = settings.security.rules.kerberos.is_some();
    let users = |powers| Some(powers).filter(|_| !is_secure);
    announce(&settings.client, client.1, users("submit apps, and kill any, as any user"));
    announce(&settings.scheduler, scheduler.1, None);
    announce(&settings.tracker, tracker.1, users("join as a node"));
    announce(&settings.admin, admin.1, users("administer the cluster"));
    let reading = Some("read what no ACL hides").filter(|_| settings.web_access.login.admits_anonymous);
    announce(&settings.web_listen, web.1, users("submit apps, kill any and change nodes, as any user").or(reading));
    let addresses =
        Addresses { client: client.1, scheduler: scheduler.1, tracker: tracker.1, admin: admin.1, web: web.1 };
    Ok((Ports { client: client.0, scheduler: scheduler.0, tracker: tracker.0, admin: admin.0 }, web.0, addresses))
}

impl Ports {
    pub(crate) fn serve(self, seat: &Arc<Seat>, tasks: &TaskTracker, stop: &CancellationToken) {
        let limits = rpc::Limits { frame: seat.settings.max_frame_bytes, ..rpc::Limits::default() };
        tasks.spawn(serve(self.client, seat.clone(), |term| &term.clients, limits, stop.clone()));
        tasks.spawn(serve(self.scheduler, seat.clone(), |term| &term.masters, limits, stop.clone()));
        tasks.spawn(serve(self.tracker, seat.clone(), |term| &term.tracker, limits, stop.clone()));
        tasks.spawn(rpc::serve(self.admin, Arc::new(AdminPort { seat: seat.clone() }), limits, stop.clone()));
    }
}

async fn serve<S: Service>(
    listener: TcpListener,
    seat: Arc<Seat>,
    service: fn(&Term) -> &S,
    limits: rpc::Limits,
    stop: CancellationToken,
) {
    rpc::serve_each(listener, limits, stop, |connection| attend(connection, seat.clone(), service)).await;
}

async fn attend<S: Service>(connection: Connection, seat: Arc<Seat>, service: fn(&Term) -> &S) -> Option<String> {
    let term = match seat.active() {
        Some(term) => Some(term),
        // Boxed, or every connection would carry its size.
        None => Box::pin(seat.hold_caller()).await,
    };
    let Some(term) = term else { return connection.turn_away(seat.standby_error()).await };
    // A token of its own, or every connection would take one lock at every wake.
    let over = term.cluster.over.child_token();
    over.run_until_cancelled(connection.attend(service(&term), || term.check())).await?
}

impl Seat {
    pub(super) fn standby_error(&self) -> RpcError {
        let id = self.settings.ha.as_ref().map_or("", |ha| &ha.id);
        let why = self.election_trouble().map(|why| format!(" It is out of touch with the election: {why}"));
        RpcError::standby(format!("ResourceManager {id} is not Active!{}", why.unwrap_or_default()))
    }
}

async fn bind_one(address: &Address) -> Result<(TcpListener, SocketAddr), Problem> {
    rpc::listen_at(&address.to_string()).await.map_err(|error| address.source.problem(error))
}

/// `powers` are what a caller may do there without proving anything.
fn announce(address: &Address, local: SocketAddr, powers: Option<&str>) {
    let key = &address.source.key;
    match powers {
        None => info!("{key} is {local}, open to those who log in"),
        Some(powers) if local.ip().is_loopback() => info!("{key} is {local}: anyone on this machine may {powers}"),
        Some(powers) => warn!("{key} is {local}: anyone who can reach it may {powers}"),
    }
}
