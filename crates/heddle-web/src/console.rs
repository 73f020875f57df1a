//! The console: its files, and the JSON that its pages draw.
//!
//! The routes under `/console/api` serve those pages alone. Each answer is bounded, whatever the size of the cluster.

mod answer;
mod app;
mod apps;
mod bandwidth;
mod files;
mod history;
mod nodes;
mod overview;
mod plan;
mod queues;
mod viewer;

use std::sync::Arc;

use axum::Router;
use axum::http::{HeaderValue, header};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::get;
use heddle_rm::View;
use parking_lot::Mutex;
use tokio::time::timeout;

use self::bandwidth::Readings;
pub(crate) use self::files::assets;
use self::history::History;
use crate::rest::Pace;

/// Nothing runs or loads but the console's own files, and no string can become markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

struct Console {
    view: View,
    pace: Pace,
    history: Mutex<History>,
    readings: Mutex<Readings>,
}

impl Console {
    /// For a walk over every node, queue or reservation, which would hold up the RPCs that share a worker with it.
    async fn aside<T: Send + 'static>(self: &Arc<Console>, work: impl FnOnce(&Console) -> T + Send + 'static) -> T {
        let console = self.clone();
        self.pace.document(move || work(&console)).await
    }
}

/// Gives the routes, and samples the cluster's use for them until `stop`.
pub(crate) fn start(view: View, pace: Pace, stop: impl Future<Output = ()> + Send + 'static) -> Router {
    let (history, readings) = (Mutex::default(), Mutex::new(Readings::new(view.started())));
    let console = Arc::new(Console { view, pace, history, readings });
    tokio::spawn(keep_history(console.clone(), stop));
    Router::new()
        .route("/console/api/overview", get(overview::show))
        .route("/console/api/queues", get(queues::show))
        .route("/console/api/apps", get(apps::show))
        .route("/console/api/apps/{app}", get(app::show))
        .route("/console/api/nodes", get(nodes::show))
        .route("/console/api/plan", get(plan::show))
        .route("/console/api/bandwidth", get(bandwidth::show))
        .with_state(console)
        .merge(files::routes())
        .route_layer(map_response(protect))
}

async fn keep_history(console: Arc<Console>, stop: impl Future<Output = ()>) {
    tokio::pin!(stop);
    loop {
        let load = console.view.load();
        console.history.lock().record(console.view.now(), load);
        if timeout(history::STEP, &mut stop).await.is_ok() {
            return;
        }
    }
}

pub(crate) async fn protect(mut response: Response) -> Response {
    let headers = [(header::CONTENT_SECURITY_POLICY, POLICY), (header::CACHE_CONTROL, "no-cache")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}
