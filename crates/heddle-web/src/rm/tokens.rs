//! Getting, renewing and cancelling the RM's delegation tokens.

use axum::http::HeaderMap;
use axum::response::IntoResponse;
use heddle_rm::IssuedToken;
use heddle_wire::token::{Claims, DelegationToken};
use serde_json::json;

use super::api::Call;
use crate::rest::{Answer, Document, Fault, Root};

const HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";
const ROOT: &str = "delegation-token";

pub(super) async fn issue(call: Call, body: Document) -> Answer {
    check_secure(&call)?;
    let renewer = body.root(ROOT).get("renewer").text()?.unwrap_or_default();
    let IssuedToken { text, claims, expires } = call.caller.new_token(renewer).await?;
    let token = json!({
        "token": text, "renewer": claims.renewer, "owner": claims.owner, "kind": DelegationToken::KIND,
        "expiration-time": expires.0, "max-validity": claims.max_date.0,
    });
    call.reply(Root::Bare(ROOT), &token)
}

pub(super) async fn renew(call: Call, headers: HeaderMap) -> Answer {
    check_secure(&call)?;
    call.reply(Root::Bare(ROOT), &json!({"expiration-time": call.caller.renew_token(token(&headers)?).await?.0}))
}

pub(super) async fn cancel(call: Call, headers: HeaderMap) -> Answer {
    check_secure(&call)?;
    Ok(call.caller.cancel_token(token(&headers)?).await?.into_response())
}

fn check_secure(call: &Call) -> Result<(), Fault> {
    match call.view.gate().is_secure() {
        true => Ok(()),
        false => Err(Fault::forbidden(
            "Delegation token operations can only be carried out on a Kerberos authenticated channel",
        )),
    }
}

fn token(headers: &HeaderMap) -> Result<&str, Fault> {
    let token = headers.get(HEADER).and_then(|value| value.to_str().ok());
    token.ok_or_else(|| Fault::bad_request(format_args!("Header '{HEADER}' containing encoded token not found")))
}
