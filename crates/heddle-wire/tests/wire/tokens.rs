//! Signing, verifying and rolling keys.

use heddle_model::{NodeId, Resource, Time};
use heddle_wire::token::{
    Claims, ContainerExtras, ContainerToken, KeyRing, MasterToken, NodeToken, SigningKey, TokenError,
};
use heddle_wire::{ToModel, proto};

use crate::support::{ATTEMPT, key};

const MASTER: MasterToken = MasterToken { attempt: ATTEMPT };

pub(crate) fn container_token() -> ContainerToken {
    let gpus = proto::CustomAmount { name: "gpu".to_owned(), amount: Some(2), units: None };
    ContainerToken {
        container: ATTEMPT.container(3),
        node: NodeId { host: "worker".into(), port: 8041 },
        user: "ada".into(),
        size: Resource::new(2048, 2),
        expires: Time(1_700_000_600_000),
        rm_id: 1_700_000_000_000,
        priority: 20,
        created: Time(1_700_000_000_500),
        is_master: true,
        version: 1,
        request_id: 0,
        extras: ContainerExtras {
            custom: vec![gpus],
            label: Some("ssd".to_owned()),
            tags: vec!["web".to_owned()],
            log_rules: Some(
                heddle_model::LogRules { rolled_include: Some("out".to_owned()), ..Default::default() }.into(),
            ),
        },
    }
}

pub(crate) fn node_token() -> NodeToken {
    NodeToken { attempt: ATTEMPT, node: container_token().node, user: "ada".into() }
}

#[test]
fn the_password_is_an_hmac_sha1() {
    // RFC 2202, case 2.
    let password = SigningKey::new(1, b"Jefe").password(b"what do ya want for nothing?");
    assert_eq!(hex::encode(password), "effcdf6ae5eb2fa2d27416d5f184df9c259a7c79");
}

#[test]
fn every_kind_verifies_with_a_key_that_came_over_the_wire() {
    let ring = KeyRing::new(proto::MasterKey::from(&key()).to_model().unwrap());
    let on_ipv6 =
        ContainerToken { node: NodeId { host: "[::1]".into(), port: 1 }, is_master: false, ..container_token() };
    assert_eq!(ring.verify(&key().sign(&MASTER)), Ok(MASTER));
    assert_eq!(ring.verify(&key().sign(&node_token())), Ok(node_token()));
    assert_eq!(ring.verify(&key().sign(&container_token())), Ok(container_token()));
    assert_eq!(ring.verify(&key().sign(&on_ipv6)), Ok(on_ipv6));
}

#[test]
fn any_change_to_a_token_is_noticed() {
    let (ring, token) = (KeyRing::new(key()), key().sign(&container_token()));
    let whole = [&token.identifier[..], &token.password].concat();
    for bit in 0..whole.len() * 8 {
        let mut changed = whole.clone();
        changed[bit / 8] ^= 1 << (bit % 8);
        let password = changed.split_off(token.identifier.len()).into();
        let changed = proto::Token { identifier: changed.into(), password, ..token.clone() };
        assert!(ring.verify::<ContainerToken>(&changed).is_err(), "bit {bit}");
    }
    for length in [0, 19] {
        let short = proto::Token { password: token.password.slice(..length), ..token.clone() };
        assert_eq!(ring.verify::<ContainerToken>(&short), Err(TokenError::Forged));
    }
}

#[test]
fn fields_that_heddle_does_not_read_are_still_signed() {
    let identifier = [container_token().to_identifier(key().id()), b"\x9a\x06\x03new".to_vec()].concat();
    let unsigned = proto::Token { identifier: identifier.into(), ..key().sign(&container_token()) };
    let signed = proto::Token { password: key().password(&unsigned.identifier).to_vec().into(), ..unsigned.clone() };
    assert_eq!(KeyRing::new(key()).verify(&signed), Ok(container_token()));
    assert_eq!(KeyRing::new(key()).verify::<ContainerToken>(&unsigned), Err(TokenError::Forged));
}

#[test]
fn keys_roll_without_a_gap() {
    let mut rm = KeyRing::random(8);
    let mut nm = KeyRing::new(rm.newest().clone());
    let accepts = |ring: &KeyRing, token: &proto::Token| ring.verify::<MasterToken>(token).is_ok();
    let first = rm.current().sign(&MASTER);

    rm.prepare_next(8);
    let second = rm.newest().sign(&MASTER);
    rm.prepare_next(8);
    assert_eq!(rm.current().sign(&MASTER), first);
    assert!(accepts(&rm, &first) && accepts(&rm, &second) && !accepts(&nm, &second));

    nm.install(rm.newest().clone());
    nm.install(rm.newest().clone());
    assert!(accepts(&nm, &first) && accepts(&nm, &second));

    rm.activate_next();
    assert_eq!(rm.current().sign(&MASTER), second);
    assert!(matches!(rm.verify::<MasterToken>(&first), Err(TokenError::UnknownKey(_))));

    rm.prepare_next(8);
    nm.install(rm.newest().clone());
    assert!(!accepts(&nm, &first) && accepts(&nm, &second));
}
