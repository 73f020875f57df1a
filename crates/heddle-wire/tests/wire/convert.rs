//! Between messages and the model.

use heddle_model::{NodeId, Resource, ResourceType, ResourceTypes};
use heddle_wire::{BadMessage, ToModel, proto};
use prost::Message;

use crate::support::ATTEMPT;

#[test]
fn values_survive_the_trip() {
    let (container, size) = (ATTEMPT.container(3 << 40 | 9), Resource::new(1 << 33, 4));
    let node = NodeId { host: "worker".into(), port: 65_535 };
    assert_eq!(proto::ContainerId::from(container).to_model(), Ok(container));
    assert_eq!(proto::Resource::from(size).to_model(), Ok(size));
    assert_eq!(proto::NodeId::from(&node).to_model(), Ok(node));
    assert_eq!(proto::Resource::from(Resource::new(0, 1 << 40)).vcores, Some(i32::MAX));
}

#[test]
fn a_missing_part_is_an_error() {
    assert_eq!(None::<proto::ContainerId>.to_model(), Err(BadMessage::Missing("container id")));
    let no_app = proto::ContainerId { attempt: Some(proto::AttemptId { app: None, number: Some(1) }), number: Some(1) };
    assert_eq!(no_app.to_model(), Err(BadMessage::Missing("application id")));
    assert!(proto::NodeId { host: None, port: Some(1) }.to_model().is_err());
    assert!(proto::MasterKey { id: Some(1), secret: None }.to_model().is_err());
}

#[test]
fn a_part_out_of_range_is_an_error() {
    for (host, port) in [("a".to_owned(), -1), ("a".to_owned(), 65_536), ("a".repeat(256), 1)] {
        let node = proto::NodeId { host: Some(host), port: Some(port) };
        assert!(matches!(node.to_model(), Err(BadMessage::OutOfRange { .. })), "{node:?}");
    }
    for (memory, vcores) in [(-1, 1), (1, -1), (i64::MAX, 1)] {
        let size = proto::Resource { memory_mib: Some(memory), vcores: Some(vcores), custom: Vec::new() };
        assert!(matches!(size.to_model(), Err(BadMessage::OutOfRange { .. })), "{size:?}");
    }
}

fn custom(name: &str, amount: i64, units: &str) -> proto::CustomAmount {
    proto::CustomAmount { name: name.to_owned(), amount: Some(amount), units: Some(units.to_owned()) }
}

#[test]
fn custom_amounts_go_by_name_and_in_the_clusters_units() {
    let kind = |name: &str, unit: &str| ResourceType { name: name.to_owned(), unit: unit.to_owned() };
    let types = ResourceTypes::with([kind("gpu", ""), kind("disk", "Mi")]).unwrap();
    let sent = |custom| proto::Resource { custom, ..Resource::new(512, 1).into() };
    let repeated = vec![custom("memory-mb", 9, "Gi"), custom("vcores", 9, "")];
    assert_eq!(proto::Resource::decode(&sent(repeated).encode_to_vec()[..]).unwrap(), sent(Vec::new()));

    let bytes = sent(vec![custom("disk", 3, "Gi"), custom("unknown", 1, ""), custom("gpu", 2, "k")]).encode_to_vec();
    let size = proto::Resource::decode(&bytes[..]).unwrap().read(&types).unwrap();
    assert_eq!(size.amounts()[..4], [512, 1, 2000, 3072]);
    assert_eq!(proto::Resource::new(size, &types), sent(vec![custom("gpu", 2000, ""), custom("disk", 3072, "Mi")]));
    for bad in [custom("gpu", -1, ""), custom("gpu", i64::MAX, "Pi"), custom("gpu", 1, "dozen")] {
        assert!(sent(vec![bad]).read(&types).is_err());
    }
    assert!((1..bytes.len()).any(|end| proto::Resource::decode(&bytes[..end]).is_err()));
}
