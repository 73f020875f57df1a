//! Gives each request to the routes of the RM's present role. Those of an active RM are made afresh for each term.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use heddle_http::Trust;
use heddle_rm::{Addresses, Seat, Tenure};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use parking_lot::Mutex;

use crate::rest::{Fault, Pace};
use crate::{console, logs, metrics, proxy, rm, standby};

pub(crate) struct Switch {
    seat: Arc<Seat>,
    addresses: Addresses,
    trust: Trust,
    active: Mutex<Option<(Tenure, Router)>>,
    standby: Router,
}

impl Switch {
    pub(crate) fn new(seat: Arc<Seat>, addresses: Addresses, trust: Trust) -> Arc<Switch> {
        Arc::new(Switch { standby: standby::routes(seat.clone()), seat, addresses, trust, active: Mutex::default() })
    }

    pub(crate) fn routes(self: &Arc<Self>) -> Router {
        Router::new().fallback(attend).with_state(self.clone())
    }

    /// Starts the console's history with each term, and lets go of a term that is over.
    pub(crate) async fn follow_terms(&self) {
        loop {
            let tenure = self.seat.next_tenure().await;
            _ = self.routes_of(&tenure);
            tenure.over().await;
            self.active.lock().take_if(|(known, _)| *known == tenure);
        }
    }

    fn routes_of(&self, tenure: &Tenure) -> Router {
        let mut active = self.active.lock();
        active.take_if(|(known, _)| known != tenure);
        active.get_or_insert_with(|| (tenure.clone(), active_routes(tenure, self.addresses, &self.trust))).1.clone()
    }
}

pub(crate) fn active_routes(tenure: &Tenure, addresses: Addresses, trust: &Trust) -> Router {
    let pace = Pace::default();
    rm::routes(tenure.view(), pace.clone())
        .merge(logs::relay::routes(tenure.view(), pace.clone(), trust.clone()))
        .merge(metrics::rm::routes(tenure.view()))
        .merge(proxy::routes(tenure.view(), addresses, trust.clone()))
        .merge(console::start(tenure.view(), pace, tenure.over()))
}

async fn attend(State(switch): State<Arc<Switch>>, request: Request) -> Response {
    let Some(tenure) = switch.seat.tenure() else { return ask(switch.standby.clone(), request).await };
    let response = tokio::select! {
        response = ask(switch.routes_of(&tenure), request) => Some(response),
        () = tenure.over() => None,
    };
    let deposed = || Fault::unavailable("This RM stopped being active, and the request may not have been carried out");
    response.filter(|_| tenure.is_current()).unwrap_or_else(|| deposed().into_response())
}

async fn ask(routes: Router, request: Request) -> Response {
    let Ok(response) = TowerToHyperService::new(routes).call(request).await;
    response
}
