use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use heddle_model::ReservationId;
use heddle_wire::proto;

use super::*;

const APP: AppId = AppId { cluster: 17, number: 42 };

/// Each step as `+`, `=` or `-`, and its path from the top znode.
fn spelled(steps: Vec<Step>) -> Vec<String> {
    let sign = |step: &Step| match step {
        Step::Create(..) => '+',
        Step::Set(..) => '=',
        Step::Delete(_) => '-',
    };
    steps.iter().map(|step| format!("{}{}", sign(step), step.path().trim_start_matches("/ZKRMStateRoot/"))).collect()
}

#[test]
fn the_znodes_of_hadoops_rm_are_read() {
    let parse = |line: &str| {
        let (path, data) = line.split_once(' ').unwrap_or((line, ""));
        (path.to_owned(), Bytes::from(BASE64_STANDARD.decode(data).unwrap()))
    };
    let znodes: BTreeMap<String, Bytes> = include_str!("../../samples/znodes.txt").lines().map(parse).collect();
    let layout = Layout::new("/rmstore", 0, 0);
    assert_eq!(znodes[&layout.version], format_record(HADOOP_FORMAT));
    assert_eq!(znodes[&layout.heddle], format_record(OWN_FORMAT));

    let is_delegation = |(key, _): &(Key, Bytes)| matches!(key, Key::DelegationKey(_) | Key::DelegationSequence);
    let (delegation, records): (Vec<_>, Vec<_>) = layout.records(&znodes).into_iter().partition(is_delegation);
    assert!([1, 2].map(Key::DelegationKey).iter().all(|key| delegation.iter().any(|(found, _)| found == key)));
    let [
        (Key::App(_), _),
        (Key::App(app), stored),
        (Key::Attempt(attempt), _),
        (Key::MasterKeys, keys),
        (Key::Own(own), _),
    ] = &records[..]
    else {
        panic!("{records:?}")
    };
    assert_eq!(proto::StoredApp::decode(stored.clone()).unwrap().submission.unwrap().app, Some((*app).into()));
    assert!(proto::StoredMasterKeys::decode(keys.clone()).unwrap().current.is_some());
    assert_eq!((*attempt, own.as_str()), (app.attempt(1), "roster"));
}

#[test]
fn an_app_stays_under_the_split_that_it_was_stored_with() {
    let (split, flat) = (Layout::new("", 2, 2), Layout::new("", 0, 0));
    let mut tree = Tree::new(&split, ["/ZKRMStateRoot/RMAppRoot".to_owned()]);
    let group = "RMAppRoot/HIERARCHIES/2/application_17_00";
    let made = spelled(tree.put(&split, &Key::App(APP), Bytes::new()));
    assert_eq!(
        made,
        ["+RMAppRoot/HIERARCHIES", "+RMAppRoot/HIERARCHIES/2", &format!("+{group}"), &format!("+{group}/42")]
    );

    let attempt = format!("{group}/42/appattempt_17_0042_000001");
    assert_eq!(spelled(tree.put(&flat, &Key::App(APP), Bytes::new())), [format!("={group}/42")]);
    assert_eq!(spelled(tree.put(&flat, &Key::Attempt(APP.attempt(1)), Bytes::new())), [format!("+{attempt}")]);
    let removed = spelled(tree.remove(&flat, &Key::App(APP)));
    assert_eq!(removed, [format!("-{attempt}"), format!("-{group}/42"), format!("-{group}")]);
    assert_eq!(spelled(tree.put(&flat, &Key::App(APP), Bytes::new())), ["+RMAppRoot/application_17_0042"]);
}

#[test]
fn delegation_records_are_where_hadoop_has_them_under_any_split() {
    let (split, flat) = (Layout::new("", 0, 2), Layout::new("", 0, 0));
    let places = [
        (&flat, Key::DelegationKey(3), "RMDTMasterKeysRoot/DelegationKey_3"),
        (&flat, Key::DelegationToken(7), "RMDelegationTokensRoot/RMDelegationToken_7"),
        (&split, Key::DelegationToken(8), "RMDelegationTokensRoot/2/RMDelegationToken_00/08"),
        (&flat, Key::DelegationSequence, "RMDTSequentialNumber"),
    ];
    for (layout, key, place) in places {
        let made = Tree::new(layout, []).put(layout, &key, Bytes::new());
        assert_eq!(made.last().unwrap().path(), format!("/ZKRMStateRoot/RMDTSecretManagerRoot/{place}"));
        let znodes = made.iter().map(|step| (step.path().to_owned(), Bytes::from("data"))).collect();
        assert_eq!(flat.records(&znodes), [(key.clone(), Bytes::from("data"))]);
        assert_eq!(Key::parse(&key.to_string()), Some(key));
    }
}

#[test]
fn a_plan_goes_with_its_last_reservation() {
    let layout = Layout::new("", 0, 0);
    let mut tree = Tree::new(&layout, []);
    let keys =
        [1, 2].map(|number| Key::Reservation { plan: "p".to_owned(), id: ReservationId { cluster: 17, number } });
    keys.iter().for_each(|key| drop(tree.put(&layout, key, Bytes::new())));
    assert_eq!(spelled(tree.remove(&layout, &keys[0])), ["-ReservationSystemRoot/p/reservation_17_0001"]);
    let last = spelled(tree.remove(&layout, &keys[1]));
    assert_eq!(last, ["-ReservationSystemRoot/p/reservation_17_0002", "-ReservationSystemRoot/p"]);
}

#[test]
fn batches_fit_a_request_and_split_a_change_only_if_they_must() {
    let change = |sizes: &[usize]| sizes.iter().map(|&size| Step::Delete("x".repeat(size - 1))).collect();
    let changes = vec![change(&[4]), change(&[4, 4]), change(&[2]), change(&[6, 6, 3])];
    let sizes = |batch: Vec<Step>| batch.iter().map(|step| step.path().len() + 1).collect::<Vec<_>>();
    let packed: Vec<_> = tree::batches(changes, 10, 1).into_iter().map(sizes).collect();
    assert_eq!(packed, [&[4][..], &[4, 4, 2], &[6], &[6, 3]]);
}
