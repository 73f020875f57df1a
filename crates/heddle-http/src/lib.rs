//! What both ends of HTTP need: TLS from Java's keystores or PEM, and a client that logs in to Hadoop's web ports.

mod acceptor;
mod client;
mod jks;
mod keystore;
mod logins;
mod trust;

pub use acceptor::Acceptor;
pub use client::{Client, RequestError};
pub use logins::{LoginError, Logins};
pub use trust::Trust;

/// The name of the cookie that stands for a login.
pub const COOKIE: &str = "hadoop.auth";

/// What follows the scheme's name in the value of `Authorization` or `WWW-Authenticate`, if the scheme is SPNEGO.
pub fn negotiated(value: &hyper::header::HeaderValue) -> Option<&str> {
    let text = value.to_str().ok()?;
    let (scheme, rest) = text.split_once(' ').unwrap_or((text, ""));
    scheme.eq_ignore_ascii_case("Negotiate").then(|| rest.trim())
}

fn provider() -> rustls::crypto::CryptoProvider {
    rustls::crypto::aws_lc_rs::default_provider()
}
