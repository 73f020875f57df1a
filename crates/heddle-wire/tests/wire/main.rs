//! The crate as its users and its peers see it.

mod convert;
mod credentials;
mod descriptors;
mod fields;
mod hadoop;
mod rpc;
mod support;
mod tokens;
