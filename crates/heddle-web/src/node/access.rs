//! Who may read an app's logs on a node.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Extension, RawPathParams, Request, State};
use axum::http::{HeaderMap, StatusCode};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use heddle_auth::{Gate, Identity, audit};
use heddle_model::{Acl, AppId, ContainerId};
use heddle_nm::{NodeManager, View};

use crate::logs::OWNER;

#[derive(Clone)]
pub(crate) struct Access {
    view: View,
    gate: Arc<Gate>,
}

impl Access {
    pub(crate) fn new(node: &NodeManager) -> Access {
        Access { view: node.view(), gate: node.gate().clone() }
    }

    /// Lets only an app's viewers through to these routes, each of which names a `{container}`.
    pub(crate) fn guard<S: Clone + Send + Sync + 'static>(&self, routes: Router<S>) -> Router<S> {
        routes.route_layer(from_fn_with_state(self.clone(), attend))
    }

    /// Only administrators may view an app whose owner the node has forgotten.
    pub(crate) async fn allows(&self, who: &Identity, app: AppId) -> bool {
        let (owner, viewers) = self.view.app_access(app).map(|app| (app.owner, Acl::parse(&app.viewers))).unzip();
        let groups = self.gate.groups_for_acls(&who.user).await;
        self.gate.opens_app(&who.user, &groups, owner.as_deref().unwrap_or_default(), &viewers.unwrap_or(Acl::NOBODY))
    }

    pub(crate) async fn check(&self, who: &Identity, container: ContainerId) -> Result<(), (StatusCode, String)> {
        let app = container.app();
        if self.allows(who, app).await {
            return Ok(());
        } else if self.view.app_access(app).is_none() {
            return Err(self.absent(container));
        }
        audit::refused(who, format_args!("see the logs of {app} (VIEW_APP)"));
        Err((StatusCode::FORBIDDEN, format!("User {} is not authorized to view the logs of {app}", who.user)))
    }

    fn absent(&self, container: ContainerId) -> (StatusCode, String) {
        let message = format!("{} has no logs of {container}. `heddle logs {container}` looks further", self.view.id());
        (StatusCode::NOT_FOUND, message)
    }

    /// Whether the RM means another user's app than the one that the node has under this id.
    fn is_namesake(&self, app: AppId, headers: &HeaderMap) -> bool {
        headers.get(OWNER).zip(self.view.app_access(app)).is_some_and(|(meant, own)| meant != own.owner.as_bytes())
    }
}

async fn attend(
    State(access): State<Access>,
    Extension(who): Extension<Identity>,
    path: RawPathParams,
    request: Request,
    next: Next,
) -> Response {
    let named = path.iter().find(|(name, _)| *name == "container").map_or("", |(_, value)| value);
    let verdict = match named.parse::<ContainerId>() {
        Ok(container) if access.is_namesake(container.app(), request.headers()) => Err(access.absent(container)),
        Ok(container) => access.check(&who, container).await,
        Err(error) => Err((StatusCode::BAD_REQUEST, format!("{error}"))),
    };
    match verdict {
        Ok(()) => next.run(request).await,
        Err((status, why)) => (status, why + "\n").into_response(),
    }
}
