//! Whose ACLs apply to a request.

use std::convert::Infallible;
use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use heddle_rm::Caller;

use super::Console;
use crate::login::visitor;

pub(super) struct Viewer(pub(super) Caller);

impl FromRequestParts<Arc<Console>> for Viewer {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Viewer, Infallible> {
        Ok(Viewer(console.view.caller(visitor(parts)).await))
    }
}
