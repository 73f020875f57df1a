//! Whose ACLs apply to a request.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use heddle_rm::Caller;

use super::Console;
use crate::rest::{Fault, Params};
use crate::rm::named_caller;

pub(super) struct Viewer(pub(super) Caller);

impl FromRequestParts<Arc<Console>> for Viewer {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, console: &Arc<Console>) -> Result<Viewer, Fault> {
        let Ok(params) = Params::from_request_parts(parts, console).await;
        named_caller(&console.view, &params).await.map(Viewer)
    }
}
