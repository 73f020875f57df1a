use super::*;

fn read(constraint: &proto::Constraint) -> Result<TaggedConstraint, RpcError> {
    let heartbeat_interval = Duration::from_secs(1);
    let mut reader = ConstraintReader { heartbeat_interval, node_count: 10, terms_left: MOST_TERMS, label: None };
    reader.read_tagged(&[], Some(constraint))
}

fn simple(kind: proto::TargetKind, key: &str, value: &str, least: i32, most: i32) -> proto::Constraint {
    let targets = vec![proto::Target { kind: kind.into(), key: Some(key.to_owned()), values: vec![value.to_owned()] }];
    let simple = proto::SimpleConstraint {
        scope: "node".to_owned(),
        targets,
        least: Some(least),
        most: Some(most),
        comparison: None,
    };
    proto::Constraint { simple: Some(simple), composite: None }
}

fn joined(kind: proto::Composition, children: Vec<proto::Constraint>) -> proto::Constraint {
    let composite = proto::CompositeConstraint { kind: kind.into(), children, timed_children: Vec::new() };
    proto::Constraint { simple: None, composite: Some(composite) }
}

fn away_from_db() -> (proto::Constraint, Constraint) {
    let (namespace, tags) = (Namespace::Tagged("hbase".into()), vec!["db".into()]);
    let model = Constraint::Tags { scope: Scope::Node, namespace, tags, least: 0, most: 0 };
    (simple(proto::TargetKind::Tag, "app-tag/HBase", "db", 0, 0), model)
}

#[test]
fn a_partition_becomes_the_label() {
    let (gpu, (away, model)) = (simple(proto::TargetKind::Attribute, LABEL_KEY, "gpu", 1, i32::MAX), away_from_db());
    let both = read(&joined(proto::Composition::And, vec![gpu.clone(), away.clone()])).unwrap();
    assert_eq!((both.label.as_deref(), both.constraint), (Some("gpu"), Some(model)));
    assert!(read(&joined(proto::Composition::Or, vec![gpu, away])).is_err());
}

#[test]
fn an_attribute_without_a_prefix_is_the_operators() {
    let found = read(&simple(proto::TargetKind::Attribute, "os", "bsd", 0, 0)).unwrap().constraint;
    assert_eq!(found, Some(Constraint::Attribute { name: "rm.yarn.io/os".into(), value: "bsd".into(), equal: false }));
}

#[test]
fn opportunities_become_times() {
    let (away, model) = away_from_db();
    let steps = [
        (proto::DelayUnit::Opportunities, 3),
        (proto::DelayUnit::Opportunities, 99),
        (proto::DelayUnit::Milliseconds, 7),
    ];
    let mut delayed = joined(proto::Composition::DelayedOr, Vec::new());
    delayed.composite.as_mut().unwrap().timed_children = steps
        .map(|(unit, delay)| proto::TimedConstraint { constraint: away.clone(), delay, unit: Some(unit.into()) })
        .into();
    let expected = [300, 1000, 7].map(|millis| (model.clone(), Duration::from_millis(millis)));
    assert_eq!(read(&delayed).unwrap().constraint, Some(Constraint::Delayed(expected.into())));
}

#[test]
fn what_is_past_a_limit_or_senseless_is_refused() {
    let nested = |depth| (1..depth).fold(away_from_db().0, |inner, _| joined(proto::Composition::Or, vec![inner]));
    assert!(read(&nested(DEEPEST)).is_ok());
    for bad in [
        nested(DEEPEST + 1),
        joined(proto::Composition::And, vec![away_from_db().0; MOST_TERMS]),
        joined(proto::Composition::Or, Vec::new()),
        simple(proto::TargetKind::Tag, "", &"x".repeat(LONGEST_WORD + 1), 0, 0),
        simple(proto::TargetKind::Tag, "app-id/7", "db", 0, 0),
        simple(proto::TargetKind::Tag, "", "db", 2, 1),
        simple(proto::TargetKind::Tag, "", "db", 0, -1),
    ] {
        assert!(read(&bad).is_err(), "{bad:?}");
    }
}
