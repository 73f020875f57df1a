//! Writes grants and their tokens straight into a reply, with what they have in common encoded once.
//!
//! An identifier's fields must be in order of number: Hadoop encodes it again to check the password.

use heddle_model::{AttemptId, ContainerId, NodeId};
use prost::Message;

use super::{Claims, ContainerToken, NodeToken, SigningKey};
use crate::fields::Put;
use crate::proto;

/// A node's three forms in a grant, in one allocation.
pub struct EncodedNode {
    /// Its `NodeId` message, then `host:port`, then its HTTP address.
    bytes: Box<[u8]>,
    address_start: usize,
    http_start: usize,
}

/// For containers that differ only in their ids and nodes.
pub struct ContainerWriter {
    key: SigningKey,
    shared_claims: Vec<u8>,
    shared_fields: Vec<u8>,
}

/// For one attempt's tokens.
pub struct NodeTokenWriter<'a> {
    pub key: &'a SigningKey,
    pub attempt: AttemptId,
    pub user: &'a str,
}

impl EncodedNode {
    pub fn new(id: &NodeId, http_address: &str) -> EncodedNode {
        let (message, address) = (proto::NodeId::from(id).encode_to_vec(), id.to_string());
        EncodedNode {
            bytes: [&message, address.as_bytes(), http_address.as_bytes()].concat().into(),
            address_start: message.len(),
            http_start: message.len() + address.len(),
        }
    }

    fn id(&self) -> &[u8] {
        &self.bytes[..self.address_start]
    }

    fn address(&self) -> &[u8] {
        &self.bytes[self.address_start..self.http_start]
    }

    fn http_address(&self) -> &[u8] {
        &self.bytes[self.http_start..]
    }
}

impl ContainerWriter {
    /// `claims` are those of any one of the containers. `shared` must have no id, node, address or token.
    pub fn new(key: &SigningKey, claims: &ContainerToken, shared: &proto::Container) -> ContainerWriter {
        let shared_claims = claims.without_place(key.id()).encode_to_vec();
        ContainerWriter { key: key.clone(), shared_claims, shared_fields: shared.encode_to_vec() }
    }

    /// Appends a `Container`.
    pub fn put(&self, out: &mut Vec<u8>, field: u32, id: ContainerId, node: &EncodedNode) {
        out.nested_with(field, |container| {
            let start = container.len();
            // The id is the first field of both messages.
            let encoded_id = start..container.container_id(1, id).len();
            container.nested(2, node.id()).nested(3, node.http_address()).extend_from_slice(&self.shared_fields);
            put_token::<ContainerToken>(container, 6, &self.key, b"", |identifier| {
                identifier.extend_from_within(encoded_id);
                identifier.nested(2, node.address()).extend_from_slice(&self.shared_claims);
            });
        });
    }
}

impl NodeTokenWriter<'_> {
    /// Appends a `NodeTokenEntry`.
    pub fn put(&self, out: &mut Vec<u8>, field: u32, node: &EncodedNode) {
        out.nested_with(field, |entry| {
            put_token::<NodeToken>(entry.nested(1, node.id()), 2, self.key, node.address(), |identifier| {
                identifier.attempt_id(1, self.attempt).nested(2, node.id());
                identifier.nested(3, self.user.as_bytes()).number(4, self.key.id().into());
            });
        });
    }
}

fn put_token<C: Claims>(
    out: &mut Vec<u8>,
    field: u32,
    key: &SigningKey,
    service: &[u8],
    write_identifier: impl FnOnce(&mut Vec<u8>),
) {
    out.nested_with(field, |token| {
        let mut password = Default::default();
        token.nested_with(1, |identifier| {
            let start = identifier.len();
            write_identifier(identifier);
            password = key.password(&identifier[start..]);
        });
        token.nested(2, &password).nested(3, C::KIND.as_bytes()).nested(4, service);
    });
}
