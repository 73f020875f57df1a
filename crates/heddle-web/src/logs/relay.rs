//! The RM's side: it finds a container's node and asks that, since people often cannot reach nodes themselves.
//! What the node does not give, it looks for among the aggregated logs.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Extension, Path, Query, State};
use axum::http::{Response, StatusCode};
use axum::routing::get;
use heddle_auth::Identity;
use heddle_http::Trust;
use heddle_model::{AppId, ContainerId};
use heddle_rm::{ContainerView, DeclinedKind, View};
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::source::{Nodes, PATIENCE, Source};
use super::stored::Stored;
use super::{Failure, Listing, Piece, PieceQuery, app, container_id};
use crate::rest::Pace;

/// Further readers wait their turn.
const READS_AT_ONCE: usize = 32;

struct Relay {
    view: View,
    pace: Pace,
    nodes: Arc<Nodes>,
    turns: Semaphore,
    archive_turns: Semaphore,
}

/// Where one container's logs may be.
struct Found {
    container: ContainerId,
    /// `None` if the RM does not know its node.
    source: Option<Source>,
    /// `None` where nothing of it can have been uploaded.
    stored: Option<Stored>,
}

pub(crate) fn routes(view: View, pace: Pace, trust: Trust) -> Router {
    Router::new()
        .route("/logs/apps/{app}", get(containers))
        .route("/logs/{container}", get(files))
        .route("/logs/{container}/{name}", get(piece))
        .with_state(Arc::new(Relay {
            nodes: Nodes::new(&view, trust).into(),
            view,
            pace,
            turns: Semaphore::new(READS_AT_ONCE),
            archive_turns: Semaphore::new(READS_AT_ONCE),
        }))
}

async fn containers(
    State(relay): State<Arc<Relay>>,
    Path(app): Path<String>,
    Extension(who): Extension<Identity>,
) -> Result<Response<Body>, Failure> {
    let caller = relay.view.caller(&who).await;
    let app: AppId = app.parse().map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{error}")))?;
    let uploaded = match Stored::of(&caller, app).await {
        Some(stored) => relay.in_archive(app::uploaded(&stored)).await,
        None => Ok(Default::default()),
    };
    relay.pace.document(move || app::containers(&caller, app, uploaded)).await
}

async fn files(
    State(relay): State<Arc<Relay>>,
    Path(container): Path<String>,
    Extension(who): Extension<Identity>,
) -> Result<Listing, Failure> {
    let found = relay.locate(&container, &who).await?;
    let (id, is_live) = (found.container, found.is_live());
    let local = async {
        let source = found.source()?;
        match relay.in_turn(source, source.list()).await {
            Err(Failure(StatusCode::NOT_FOUND, _)) if is_live => {
                Ok(Listing { container: id.to_string(), node: source.node.to_string(), ..Listing::default() })
            }
            listing => listing,
        }
    };
    let listing = match &found.stored {
        None => local.await?,
        Some(stored) => {
            let uploads = relay.in_archive(stored.list(id, found.host()));
            match if stored.is_whole() { None } else { Some(local.await) } {
                Some(Ok(local)) if !stored.rolls() && (is_live || !local.files.is_empty()) => local,
                Some(Ok(local)) => match uploads.await {
                    Ok(uploads) => local.with_uploads(uploads.unwrap_or_default()),
                    Err(Failure(_, why)) => Listing { trouble: Some(why), ..local },
                },
                Some(Err(failure)) => instead_of(failure, uploads.await)?,
                None => uploads.await?.ok_or_else(|| not_uploaded(id))?,
            }
        }
    };
    Ok(Listing { running: listing.running || is_live, ..listing })
}

async fn piece(
    State(relay): State<Arc<Relay>>,
    Path((container, name)): Path<(String, String)>,
    Query(query): Query<PieceQuery>,
    Extension(who): Extension<Identity>,
) -> Result<Piece, Failure> {
    let found = relay.locate(&container, &who).await?;
    let id = found.container;
    // Hadoop's NM is not left to judge these.
    if name.contains(['/', '\\', '\0']) || matches!(&*name, "." | "..") {
        return Err(Failure::no_such_file(id, &name));
    }
    let local = async { relay.in_turn(found.source()?, found.source()?.piece(&name, query.start)).await };
    let piece = match &found.stored {
        None => local.await?,
        Some(stored) => {
            let uploaded = relay.in_archive(stored.piece(id, found.host(), &name, query.start));
            match if stored.is_whole() { None } else { Some(local.await) } {
                Some(Ok(piece)) => piece,
                Some(Err(failure)) => instead_of(failure, uploaded.await)?,
                None => uploaded.await?.ok_or_else(|| not_uploaded(id))?,
            }
        }
    };
    Ok(Piece { is_last: piece.is_last && !found.is_live(), ..piece })
}

/// Of two failures, a node that is out of reach says more than an upload that is.
fn instead_of<T>(of_node: Failure, uploaded: Result<Option<T>, Failure>) -> Result<T, Failure> {
    match uploaded {
        Ok(Some(found)) => Ok(found),
        Err(failure) if of_node.0 == StatusCode::NOT_FOUND => Err(failure),
        Ok(None) | Err(_) => Err(of_node),
    }
}

impl Found {
    fn source(&self) -> Result<&Source, Failure> {
        self.source.as_ref().ok_or_else(|| unknown(self.container))
    }

    fn host(&self) -> Option<&str> {
        self.source.as_ref().map(|source| &*source.node.host)
    }

    fn is_live(&self) -> bool {
        self.source.as_ref().is_some_and(|source| source.is_live)
    }
}

impl Relay {
    async fn locate(&self, container: &str, who: &Identity) -> Result<Found, Failure> {
        let (container, caller) = (container_id(container)?, self.view.caller(who).await);
        let source = match caller.container(container) {
            Ok(ContainerView { node: Some(node), end, .. }) => {
                let owner =
                    caller.app(container.app()).await.map(|app| app.submission.user.clone()).unwrap_or_default();
                let nodes = self.nodes.clone();
                Some(Source { container, owner, node: node.id, address: node.http, is_live: end.is_none(), nodes })
            }
            Err(declined) if declined.kind == DeclinedKind::Forbidden => {
                return Err(Failure(StatusCode::FORBIDDEN, declined.message));
            }
            Ok(_) | Err(_) => None,
        };
        let is_live = source.as_ref().is_some_and(|source| source.is_live);
        let stored = Stored::of(&caller, container.app()).await.filter(|stored| !is_live || stored.rolls());
        Ok(Found { container, source, stored })
    }

    /// These have turns of their own, so that a NameNode that is down keeps nobody from a node's logs.
    async fn in_archive<T>(&self, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let late = "The aggregated logs were not read in time. Large ones are still being gone through, so try again";
        in_time(&self.archive_turns, read).await.ok_or_else(|| Failure(StatusCode::GATEWAY_TIMEOUT, late.to_owned()))?
    }

    async fn in_turn<T>(&self, source: &Source, read: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let late = || Failure(StatusCode::GATEWAY_TIMEOUT, source.failed("no answer came in time").1);
        in_time(&self.turns, read).await.ok_or_else(late)?
    }
}

async fn in_time<T>(turns: &Semaphore, read: impl Future<Output = T>) -> Option<T> {
    let work = async {
        let _turn = turns.acquire().await;
        read.await
    };
    timeout(PATIENCE, work).await.ok()
}

fn unknown(container: ContainerId) -> Failure {
    let message = format!(
        "The ResourceManager does not know the node of {container}. It remembers only some of an app's ended \
         containers, and the node may still have the logs"
    );
    Failure(StatusCode::NOT_FOUND, message)
}

fn not_uploaded(container: ContainerId) -> Failure {
    let message = format!(
        "The aggregated logs have nothing of {container}. Either it never started, its app's rules or policy left it \
         out, or they have been deleted (yarn.log-aggregation.retain-seconds)"
    );
    Failure(StatusCode::NOT_FOUND, message)
}
