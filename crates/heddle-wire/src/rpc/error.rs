//! Failures as Hadoop's clients know them: Java exceptions.

use std::borrow::Cow;

use heddle_auth::Denied;

use crate::token::TokenError;
use crate::{BadMessage, proto};

/// An exception that a server throws. Its class decides whether a stock client fails, retries or registers again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct RpcError {
    pub class: Cow<'static, str>,
    pub message: String,
}

macro_rules! exceptions {
    ($($(#[$doc:meta])* $constructor:ident, $constant:ident = $class:literal;)*) => {
        /// The classes that [`RpcError`] has constructors for.
        pub mod class {
            $($(#[$doc])* pub const $constant: &str = $class;)*
        }

        impl RpcError {$(
            $(#[$doc])*
            pub fn $constructor(message: impl Into<String>) -> RpcError {
                RpcError::new(class::$constant, message)
            }
        )*}
    };
}

exceptions! {
    /// Fails the call at once. Use it for anything permanent that has no class of its own.
    yarn, YARN = "org.apache.hadoop.yarn.exceptions.YarnException";
    access_control, ACCESS_CONTROL = "org.apache.hadoop.security.AccessControlException";
    /// By a service ACL, or the rules for proxy users.
    authorization, AUTHORIZATION = "org.apache.hadoop.security.authorize.AuthorizationException";
    invalid_token, INVALID_TOKEN = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
    /// Clients retry this for many minutes.
    io, IO = "java.io.IOException";
    /// Under HA a client retries this only once.
    retriable, RETRIABLE = "org.apache.hadoop.ipc.RetriableException";
    /// Sends a client to the next RM.
    standby, STANDBY = "org.apache.hadoop.ipc.StandbyException";
    /// An RM could not change its role.
    transition_failed, TRANSITION_FAILED = "org.apache.hadoop.ha.ServiceFailedException";
    unhealthy, UNHEALTHY = "org.apache.hadoop.ha.HealthCheckFailedException";
    /// Under HA this too sends a client to the next RM, so a known method that is not supported should use `yarn`.
    no_such_method, NO_SUCH_METHOD = "org.apache.hadoop.ipc.RpcNoSuchMethodException";
    app_not_found, APP_NOT_FOUND = "org.apache.hadoop.yarn.exceptions.ApplicationNotFoundException";
    /// Makes an AM shut down.
    attempt_not_found, ATTEMPT_NOT_FOUND = "org.apache.hadoop.yarn.exceptions.ApplicationAttemptNotFoundException";
    container_not_found, CONTAINER_NOT_FOUND = "org.apache.hadoop.yarn.exceptions.ContainerNotFoundException";
    /// Makes an AM register again and repeat its open asks.
    master_not_registered, MASTER_NOT_REGISTERED =
        "org.apache.hadoop.yarn.exceptions.ApplicationMasterNotRegisteredException";
    /// A bad response id, or a second registration.
    invalid_master_request, INVALID_MASTER_REQUEST =
        "org.apache.hadoop.yarn.exceptions.InvalidApplicationMasterRequestException";
    invalid_resource_request, INVALID_RESOURCE_REQUEST =
        "org.apache.hadoop.yarn.exceptions.InvalidResourceRequestException";
    invalid_label_request, INVALID_LABEL_REQUEST =
        "org.apache.hadoop.yarn.exceptions.InvalidLabelResourceRequestException";
    invalid_blacklist_request, INVALID_BLACKLIST_REQUEST =
        "org.apache.hadoop.yarn.exceptions.InvalidResourceBlacklistRequestException";
    invalid_release, INVALID_RELEASE = "org.apache.hadoop.yarn.exceptions.InvalidContainerReleaseException";
    /// A container token from an earlier RM.
    invalid_container, INVALID_CONTAINER = "org.apache.hadoop.yarn.exceptions.InvalidContainerException";
    invalid_aux_service, INVALID_AUX_SERVICE = "org.apache.hadoop.yarn.exceptions.InvalidAuxServiceException";
    /// Clients of an NM retry this.
    node_not_ready, NODE_NOT_READY = "org.apache.hadoop.yarn.exceptions.NMNotYetReadyException";
}

impl RpcError {
    pub fn new(class: impl Into<Cow<'static, str>>, message: impl Into<String>) -> RpcError {
        RpcError { class: class.into(), message: message.into() }
    }

    /// Hadoop's servers put the class before the message and a stack trace after it. Both are dropped.
    pub(super) fn from_remote(class: &str, text: &str) -> RpcError {
        let text = text.strip_prefix(class).and_then(|rest| rest.strip_prefix(": ")).unwrap_or(text);
        let message = text.split_once("\n\tat ").map_or(text, |(message, _trace)| message);
        RpcError::new(class.to_owned(), message.trim_end())
    }
}

impl From<BadMessage> for RpcError {
    fn from(error: BadMessage) -> RpcError {
        RpcError::yarn(format!("Invalid request: {error}"))
    }
}

impl From<Denied> for RpcError {
    fn from(denied: Denied) -> RpcError {
        RpcError::authorization(denied.to_string())
    }
}

impl From<TokenError> for RpcError {
    fn from(error: TokenError) -> RpcError {
        RpcError::invalid_token(format!("Invalid token: {error}"))
    }
}

/// For one container's failure within a reply.
impl From<RpcError> for proto::Exception {
    fn from(error: RpcError) -> proto::Exception {
        proto::Exception { message: Some(error.message), trace: None, class: Some(error.class.into_owned()) }
    }
}

impl From<&proto::Exception> for RpcError {
    fn from(exception: &proto::Exception) -> RpcError {
        RpcError::from_remote(exception.class(), exception.message())
    }
}
