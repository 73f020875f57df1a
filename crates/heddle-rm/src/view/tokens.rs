//! Delegation tokens, in the form that goes in a URL or a header.

use std::net::IpAddr;

use heddle_auth::Identity;
use heddle_model::Time;
use heddle_wire::proto;
use heddle_wire::rpc::RpcError;
use heddle_wire::token::{Claims, DelegationToken};

use super::{Caller, Declined, View};

pub struct IssuedToken {
    pub text: String,
    pub claims: DelegationToken,
    pub expires: Time,
}

impl View {
    pub fn token_holder(&self, token: &str, from: IpAddr) -> Result<Identity, Declined> {
        Ok(self.0.token_holder(&read(token)?, from)?)
    }
}

impl Caller {
    pub async fn new_token(&self, renewer: String) -> Result<IssuedToken, Declined> {
        let reply: proto::NewTokenReply = self.call("getDelegationToken", proto::NewTokenRequest { renewer }).await?;
        let token = reply.token.unwrap_or_default();
        let (claims, _) = DelegationToken::from_identifier(&token.identifier).map_err(RpcError::from)?;
        let expires = claims.max_date.min(claims.issued + self.cluster.settings.delegation.renew_interval);
        Ok(IssuedToken { text: token.to_url_text(), claims, expires })
    }

    /// Gives its new expiry.
    pub async fn renew_token(&self, token: &str) -> Result<Time, Declined> {
        let request = proto::TokenRequest { token: read(token)? };
        let reply: proto::RenewalReply = self.call("renewDelegationToken", request).await?;
        Ok(Time(reply.expires.cast_signed()))
    }

    pub async fn cancel_token(&self, token: &str) -> Result<(), Declined> {
        self.tell("cancelDelegationToken", proto::TokenRequest { token: read(token)? }).await
    }
}

fn read(text: &str) -> Result<proto::Token, RpcError> {
    proto::Token::from_url_text(text).map_err(|_| RpcError::invalid_token("That is not a delegation token"))
}
