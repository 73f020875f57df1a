//! The RM's side: it finds a container's node and asks that, since people often cannot reach nodes themselves.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Path, Query, State};
use axum::http::{Request, Response, StatusCode, header};
use axum::routing::get;
use heddle_model::ContainerId;
use heddle_rm::{Caller, DeclinedKind, View};
use tokio::net::{TcpStream, lookup_host};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::page::segment;
use super::{COMPLETE, Failure, Listing, MARK, NODE_PREFIX, PIECE_BYTES, Piece, PieceQuery, SIZE, START};
use super::{app, container_id, stock};
use crate::client::{Patience, exchange};
use crate::proxy::is_link_local;
use crate::rest::{Pace, Params};
use crate::rm::named_caller;

/// Further readers wait their turn.
const READS_AT_ONCE: usize = 32;
/// For a read, with its wait and all its requests.
const PATIENCE: Duration = Duration::from_secs(20);
const CONNECT_PATIENCE: Duration = Duration::from_secs(5);

struct Relay {
    view: View,
    pace: Pace,
    turns: Semaphore,
}

/// Where one container's logs are.
pub(super) struct Source {
    pub(super) container: ContainerId,
    pub(super) node: String,
    /// The node's web port.
    address: String,
    /// In the RM's books. A node does not know a container until its AM starts it.
    is_live: bool,
}

pub(crate) fn routes(view: View, pace: Pace) -> Router {
    Router::new()
        .route("/logs/apps/{app}", get(containers))
        .route("/logs/{container}", get(files))
        .route("/logs/{container}/{name}", get(piece))
        .with_state(Arc::new(Relay { view, pace, turns: Semaphore::new(READS_AT_ONCE) }))
}

async fn containers(
    State(relay): State<Arc<Relay>>,
    Path(app): Path<String>,
    params: Params,
) -> Result<Response<Body>, Failure> {
    let caller = relay.caller(&params).await?;
    relay.pace.document(move || app::containers(&caller, &app)).await
}

async fn files(
    State(relay): State<Arc<Relay>>,
    Path(container): Path<String>,
    params: Params,
) -> Result<Listing, Failure> {
    let source = relay.locate(&container, &params).await?;
    let listing = relay.in_turn(&source, source.list()).await;
    match listing {
        Err(Failure(StatusCode::NOT_FOUND, _)) if source.is_live => {
            let (container, node) = (source.container.to_string(), source.node);
            Ok(Listing { container, node, running: true, files: Vec::new(), truncated: false })
        }
        listing => listing.map(|listing| Listing { running: listing.running || source.is_live, ..listing }),
    }
}

async fn piece(
    State(relay): State<Arc<Relay>>,
    Path((container, name)): Path<(String, String)>,
    Query(query): Query<PieceQuery>,
    params: Params,
) -> Result<Piece, Failure> {
    let source = relay.locate(&container, &params).await?;
    // Hadoop's NM is not left to judge these.
    if name.contains(['/', '\\', '\0']) || matches!(&*name, "." | "..") {
        return Err(Failure::no_such_file(source.container, &name));
    }
    let piece = relay.in_turn(&source, source.piece(&name, query.start)).await?;
    Ok(Piece { is_last: piece.is_last && !source.is_live, ..piece })
}

impl Relay {
    async fn caller(&self, params: &Params) -> Result<Caller, Failure> {
        let bad_name = |_| Failure(StatusCode::BAD_REQUEST, "user.name is too long, or is not a name".to_owned());
        named_caller(&self.view, params).await.map_err(bad_name)
    }

    async fn locate(&self, container: &str, params: &Params) -> Result<Source, Failure> {
        let container = container_id(container)?;
        let caller = self.caller(params).await?;
        let found = caller.container(container).map_err(|declined| match declined.kind {
            DeclinedKind::Forbidden => Failure(StatusCode::FORBIDDEN, declined.message),
            _ => unknown(container),
        })?;
        let node = found.node.ok_or_else(|| unknown(container))?;
        Ok(Source { container, node: node.id.to_string(), address: node.http, is_live: found.end.is_none() })
    }

    async fn in_turn<T>(&self, source: &Source, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let work = async {
            let _turn = self.turns.acquire().await;
            read.await
        };
        let late = |_| Failure(StatusCode::GATEWAY_TIMEOUT, source.failed("no answer came in time").1);
        timeout(PATIENCE, work).await.map_err(late)?
    }
}

impl Source {
    async fn list(&self) -> Result<Listing, Failure> {
        let Some(response) = self.get_native("").await? else { return stock::list(self).await };
        serde_json::from_slice(&collect(self, response).await?).map_err(|why| self.failed(why))
    }

    async fn piece(&self, name: &str, start: i64) -> Result<Piece, Failure> {
        let Some(response) = self.get_native(&format!("/{}?start={start}", segment(name))).await? else {
            return stock::piece(self, name, start).await;
        };
        let headers = response.headers().clone();
        let fact = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        let number = |name| fact(name).parse().map_err(|_| self.failed("the answer is not a log"));
        let (start, size, is_last) = (number(START)?, number(SIZE)?, fact(COMPLETE) == "true");
        Ok(Piece { start, size, is_last, bytes: collect(self, response).await?.into() })
    }

    /// `None` if the node is not Heddle's.
    async fn get_native(&self, rest: &str) -> Result<Option<Response<Body>>, Failure> {
        let response = self.get(&format!("{NODE_PREFIX}/{}{rest}", self.container)).await?;
        let status = match response.status() {
            _ if !response.headers().contains_key(MARK) => return Ok(None),
            StatusCode::OK => return Ok(Some(response)),
            StatusCode::NOT_FOUND => StatusCode::NOT_FOUND,
            _ => StatusCode::BAD_GATEWAY,
        };
        Err(Failure(status, String::from_utf8_lossy(&collect(self, response).await?).trim_end().to_owned()))
    }

    pub(super) async fn get(&self, path: &str) -> Result<Response<Body>, Failure> {
        let request = Request::get(path)
            .header(header::HOST, &self.address)
            .header(header::ACCEPT, "application/json, */*;q=0.5");
        let request = request.body(Body::empty()).map_err(|why| self.failed(why))?;
        // Whoever registers a node chooses this address.
        let found = lookup_host(&self.address).await.map_err(|why| self.failed(why))?;
        let allowed = Vec::from_iter(found.filter(|address| !is_link_local(address.ip())));
        let stream = timeout(CONNECT_PATIENCE, TcpStream::connect(&*allowed)).await;
        let stream = stream.map_err(|why| self.failed(why))?.map_err(|why| self.failed(why))?;
        let patience = Patience { head: PATIENCE, pause: PATIENCE, whole: PATIENCE };
        exchange(stream, request, patience, ()).await.map_err(|why| self.failed(why))
    }

    pub(super) fn failed(&self, why: impl Display) -> Failure {
        let message = format!("Cannot read the logs of {} from its node at {}: {why}", self.container, self.address);
        Failure(StatusCode::BAD_GATEWAY, message)
    }
}

/// No answer that is read whole is larger than a piece.
pub(super) async fn collect(source: &Source, response: Response<Body>) -> Result<Bytes, Failure> {
    to_bytes(response.into_body(), PIECE_BYTES as usize).await.map_err(|why| source.failed(why))
}

fn unknown(container: ContainerId) -> Failure {
    let message = format!(
        "The ResourceManager does not know the node of {container}. It remembers only some of an app's ended \
         containers, and the node may still have the logs"
    );
    Failure(StatusCode::NOT_FOUND, message)
}
