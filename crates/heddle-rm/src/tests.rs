//! The services and the driver together, without sockets and on a paused clock.
//!
//! A `world` plays a `script` of `steps` against a `rig`, with fake `node`s and `app`s, and checks `facts`.

mod app;
mod bandwidth;
mod cases;
mod edge;
mod facts;
mod files;
mod node;
mod plans;
mod reservations;
mod rig;
mod script;
mod steps;
mod waiting;
mod world;

/// Without Kerberos, opening one waits for nothing.
pub(crate) fn gate(settings: &heddle_conf::RmSettings) -> std::sync::Arc<heddle_auth::Gate> {
    futures_util::FutureExt::now_or_never(heddle_auth::Gate::open(&settings.security.rules)).unwrap().unwrap().into()
}
