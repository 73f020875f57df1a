//! Errors, as Hadoop's `RemoteException` body.

use std::fmt::Display;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use heddle_model::BadId;
use heddle_rm::{Declined, DeclinedKind};
use serde_json::json;

use super::{Format, Root};

/// A message may quote what the client sent.
const LONGEST_MESSAGE: usize = 4096;

pub(crate) type Answer = Result<Response, Fault>;

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    status: StatusCode,
    package: &'static str,
    /// The name of Hadoop's exception, without `Exception`.
    kind: &'static str,
    message: String,
}

impl Fault {
    pub(crate) fn bad_request(message: impl Display) -> Fault {
        Fault::yarn(StatusCode::BAD_REQUEST, "BadRequest", message)
    }

    pub(crate) fn not_found(message: impl Display) -> Fault {
        Fault::yarn(StatusCode::NOT_FOUND, "NotFound", message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Fault {
        Fault::yarn(StatusCode::FORBIDDEN, "Forbidden", message)
    }

    pub(crate) fn failed(message: impl Display) -> Fault {
        Fault::yarn(StatusCode::INTERNAL_SERVER_ERROR, "WebApp", message)
    }

    pub(crate) fn unavailable(message: impl Display) -> Fault {
        Fault::jax(StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailable", message)
    }

    /// Hadoop lets Java's own exception through for some parameters.
    pub(crate) fn illegal_argument(message: impl Display) -> Fault {
        Fault { package: "java.lang", ..Fault::yarn(StatusCode::BAD_REQUEST, "IllegalArgument", message) }
    }

    pub(crate) fn jax(status: StatusCode, kind: &'static str, message: impl Display) -> Fault {
        Fault { package: "javax.ws.rs", ..Fault::yarn(status, kind, message) }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn into_text(self) -> Response {
        (self.status, self.message + "\n").into_response()
    }

    fn yarn(status: StatusCode, kind: &'static str, message: impl Display) -> Fault {
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(LONGEST_MESSAGE));
        Fault { status, package: "org.apache.hadoop.yarn.webapp", kind, message }
    }

    fn reply(&self, format: Format) -> Response {
        let Fault { status, package, kind, message } = self;
        let class = format!("{package}.{kind}Exception");
        let body = json!({"exception": format!("{kind}Exception"), "message": message, "javaClassName": class});
        (*status, format.reply(Root::Named("RemoteException"), &body)).into_response()
    }
}

/// In JSON, unless [`render`] finds that XML was asked for.
impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        let mut response = self.reply(Format::Json);
        response.extensions_mut().insert(self);
        response
    }
}

impl From<Declined> for Fault {
    fn from(declined: Declined) -> Fault {
        match declined.kind {
            DeclinedKind::NotFound => Fault::not_found(declined),
            DeclinedKind::Unavailable => Fault::unavailable(declined),
            DeclinedKind::Forbidden => Fault::forbidden(declined),
            DeclinedKind::Invalid => Fault::bad_request(declined),
        }
    }
}

impl From<BadId> for Fault {
    fn from(error: BadId) -> Fault {
        Fault::bad_request(format_args!("Invalid id: {error}"))
    }
}

pub(super) async fn render(request: Request, next: Next) -> Response {
    let format = Format::accepted(request.headers());
    let response = next.run(request).await;
    match response.extensions().get::<Fault>() {
        Some(fault) if format == Format::Xml => fault.reply(format),
        _ => response,
    }
}
