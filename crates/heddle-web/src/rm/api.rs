//! The table of the RM's REST routes, and what each of them is given.

use axum::Router;
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::routing::{get, post, put};
use heddle_conf::WebScheme;
use heddle_model::ResourceTypes;
use heddle_rm::{Caller, View};
use serde::Serialize;

use super::{apps, attempts, beans, changes, cluster, explain, labels, nodes, reservations, submission, tokens};
use crate::login::visitor;
use crate::rest::{Answer, Fault, Format, Pace, Params, Root, mount};

pub(crate) const BASE: &str = "/ws/v1/cluster";

#[derive(Clone)]
pub(super) struct Api {
    view: View,
    pace: Pace,
}

/// One request, with its visitor.
pub(super) struct Call {
    pub(super) view: View,
    pub(super) pace: Pace,
    pub(super) caller: Caller,
    pub(super) format: Format,
    pub(super) params: Params,
}

pub(crate) fn routes(view: View, pace: Pace) -> Router {
    let routes = [
        ("", get(cluster::info)),
        ("/info", get(cluster::info)),
        ("/userinfo", get(cluster::user)),
        ("/metrics", get(cluster::metrics)),
        ("/scheduler", get(cluster::scheduler)),
        ("/appstatistics", get(apps::statistics)),
        ("/apps", get(apps::list).post(submission::submit)),
        ("/apps/new-application", post(submission::new_app)),
        ("/apps/{app}", get(apps::one)),
        ("/apps/{app}/explain", get(explain::answer)),
        ("/apps/{app}/state", get(changes::state).put(changes::kill)),
        ("/apps/{app}/queue", get(changes::queue).put(changes::move_to_queue)),
        ("/apps/{app}/priority", get(changes::priority).put(changes::prioritize)),
        ("/apps/{app}/timeouts", get(changes::timeouts)),
        ("/apps/{app}/timeouts/{kind}", get(changes::timeout)),
        ("/apps/{app}/timeout", put(changes::set_timeout)),
        ("/apps/{app}/containers", get(attempts::all_containers)),
        ("/apps/{app}/appattempts", get(attempts::list)),
        ("/apps/{app}/appattempts/{attempt}", get(attempts::one)),
        ("/apps/{app}/appattempts/{attempt}/containers", get(attempts::live_containers)),
        ("/apps/{app}/appattempts/{attempt}/containers/{container}", get(attempts::container)),
        ("/containers/{container}/signal/{command}", post(changes::signal)),
        ("/nodes", get(nodes::list)),
        ("/nodes/{node}", get(nodes::one)),
        ("/nodes/{node}/resource", post(nodes::resize)),
        ("/nodes/{node}/get-labels", get(labels::of_node)),
        ("/nodes/{node}/replace-labels", post(labels::replace_on_node)),
        ("/get-node-labels", get(labels::list)),
        ("/get-rm-node-labels", get(labels::list)),
        ("/get-node-to-labels", get(labels::by_node)),
        ("/label-mappings", get(labels::by_label)),
        ("/add-node-labels", post(labels::add)),
        ("/remove-node-labels", post(labels::remove)),
        ("/replace-node-to-labels", post(labels::replace)),
        ("/reservation/new-reservation", post(reservations::new_id)),
        ("/reservation/submit", post(reservations::submit)),
        ("/reservation/update", post(reservations::update)),
        ("/reservation/delete", post(reservations::delete)),
        ("/reservation/list", get(reservations::list)),
        ("/delegation-token", post(tokens::issue).delete(tokens::cancel)),
        ("/delegation-token/expiration", post(tokens::renew)),
    ];
    mount(BASE, routes).route("/jmx", get(beans::answer)).with_state(Api { view, pace })
}

impl FromRequestParts<Api> for Call {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Call, Fault> {
        let Ok(format) = Format::from_request_parts(parts, api).await;
        let Ok(params) = Params::from_request_parts(parts, api).await;
        let caller = api.view.caller(visitor(parts)).await;
        Ok(Call { view: api.view.clone(), pace: api.pace.clone(), caller, format, params })
    }
}

impl Call {
    pub(super) fn reply(&self, root: Root, value: &impl Serialize) -> Answer {
        Ok(self.format.reply(root, value))
    }

    pub(super) fn scheme(&self) -> WebScheme {
        self.view.settings().web_access.http.scheme
    }

    pub(super) fn types(&self) -> &ResourceTypes {
        &self.view.settings().policy.resource_types
    }
}
