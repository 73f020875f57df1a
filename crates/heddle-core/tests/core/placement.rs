//! Limits, holds and locality, in small worked cases.

use heddle_core::{Effect, NodeNews};
use heddle_model::{Amount, AppId, QueuePolicy, Resource};
use heddle_sched::NodeKey;

use crate::rig::{Rig, gb, managed, only_on, open_queue, policy, row, settings, strict};

/// A cluster of one node, where `queue` has a sibling with the rest of the capacity.
fn with_queue(queue: QueuePolicy, size: i64) -> Rig {
    let Amount::Fraction(capacity) = queue.share.guarantee[0] else { panic!("not a percentage") };
    let rest = QueuePolicy::new("rest", 1.0 - capacity);
    Rig::cluster(&policy(vec![queue, rest]), &[size]).0
}

fn set_quiet(rig: &mut Rig, node: NodeKey, quiet: bool) {
    rig.report(node, NodeNews { quiet: Some(quiet), ..NodeNews::default() });
}

/// Who gets the first three grants, where the older user A has this weight and ask, and B asks for 2 x 1 GB.
fn first_grants(weight: f32, count: u32, size: i64) -> String {
    let mut queue = open_queue("a", 0.085);
    (queue.minimum_user_share, queue.user_limit_factor) = (0.5, Some(2.0));
    queue.user_weights.insert("A".to_owned(), weight);
    let mut rig = with_queue(queue, 16);
    let (a, b) = (rig.start("A", "a"), rig.start("B", "a"));
    rig.together(|rig| {
        rig.ask(a, vec![row("*", count, gb(size))]);
        rig.ask(b, vec![row("*", 2, gb(1))]);
    });
    let owners = rig.effects.iter().filter_map(|effect| match effect {
        Effect::Granted(grant) => Some(if grant.id.app() == a { 'A' } else { 'B' }),
        _ => None,
    });
    owners.take(3).collect()
}

#[test]
fn the_user_limit_rises_with_the_queues_usage() {
    assert_eq!(first_grants(1.0, 2, 3), "ABA");
}

#[test]
fn a_weight_raises_a_users_limit() {
    assert_eq!(first_grants(1.5, 3, 4), "AAB");
}

#[test]
fn a_users_am_limit_is_shared_with_other_active_users() {
    let mut queue = QueuePolicy::new("a", 0.1);
    (queue.minimum_user_share, queue.user_limit_factor) = (0.5, Some(5.0));
    let mut rig = with_queue(queue, 80);
    let submit = |rig: &mut Rig, user| rig.submit(user, "a", |app| managed(app, vec![row("*", 1, gb(2))]));
    let apps = ["A", "A", "B", "B"].map(|user| {
        let app = submit(&mut rig, user);
        rig.register(app);
        rig.ask(app, only_on("absent", 1, gb(1)));
        app
    });
    assert_eq!(apps.map(|app| rig.master(app).is_some()), [true, true, true, false]);
    apps[..2].iter().for_each(|&app| rig.ask(app, vec![row("*", 0, gb(1))]));
    assert!(rig.master(apps[3]).is_some(), "the limit rose when A stopped asking");
}

#[test]
fn headroom_is_the_less_of_the_users_and_the_queues() {
    let mut rig = with_queue(QueuePolicy::new("a", 0.8), 16);
    let (a, b) = (rig.start("A", "a"), rig.start("B", "a"));
    rig.ask(a, vec![row("*", 1, gb(4))]);
    assert_eq!(rig.headroom(a), gb(9));
    rig.ask(b, vec![row("*", 1, gb(4))]);
    assert_eq!([rig.headroom(a), rig.headroom(b)], [gb(8); 2]);
}

/// The first app has 2 x 1 GB on `h0`, which the second holds for 4 GB. The other node is quiet.
fn with_hold() -> (Rig, NodeKey, AppId, AppId) {
    let (mut rig, nodes) = Rig::open(&[4, 4]);
    set_quiet(&mut rig, nodes[1], true);
    let (small, large) = (rig.start("A", "a"), rig.start("B", "a"));
    rig.ask(small, vec![row("*", 2, gb(1))]);
    rig.ask(large, vec![row("*", 1, gb(4))]);
    (rig, nodes[1], small, large)
}

#[test]
fn a_hold_counts_as_usage_and_keeps_small_asks_off_its_node() {
    let (mut rig, _, small, large) = with_hold();
    rig.ask(small, vec![row("*", 1, gb(1))]);
    for used in [6, 5] {
        assert_eq!((rig.share("a").used.amount.memory(), rig.share("a").held.amount), (used * 1024, gb(4)));
        rig.exit(&rig.tasks(small)[0], 0);
    }
    assert_eq!((rig.share("a").used.amount, rig.tasks(large).len()), (gb(4), 1));
}

#[test]
fn a_hold_dissolves_once_its_ask_fits_elsewhere() {
    let (mut rig, other, _, large) = with_hold();
    set_quiet(&mut rig, other, false);
    assert_eq!((rig.tasks(large)[0].node, rig.share("a").held.containers), (other, 0));
}

#[test]
fn a_moved_hold_keeps_the_size_that_the_limits_allowed() {
    let (mut rig, _, _, large) = with_hold();
    rig.ask(large, vec![row("h9", 1, gb(8)), row("/r", 1, gb(8))]);
    rig.add_node("h9", "/r", gb(8));
    assert_eq!(rig.tasks(large)[0].spec.size, gb(4));
}

#[test]
fn room_that_a_queue_cannot_use_yet_is_withheld_from_its_siblings() {
    let mut capped = open_queue("a", 0.5);
    capped.share.maximum = [Amount::Fraction(0.5); Resource::MAX_TYPES];
    let (mut rig, _) = Rig::cluster(&policy(vec![capped, open_queue("b", 0.5)]), &[8]);
    let (a, b) = (rig.start("A", "a"), rig.start("B", "b"));
    rig.ask(a, vec![row("*", 1, gb(1))]);
    rig.ask(a, vec![row("*", 1, gb(4))]);
    rig.ask(b, vec![row("*", 8, gb(1))]);
    assert_eq!(rig.tasks(b).len(), 4);
    rig.exit(&rig.tasks(a)[0], 0);
    assert_eq!(rig.tasks(a)[0].spec.size, gb(4));
}

#[test]
fn a_preferred_host_is_taken_at_once_then_its_rack_then_anywhere() {
    let mut policy = policy(vec![open_queue("a", 1.0)]);
    (policy.locality.offers_before_rack, policy.locality.more_offers_before_any) = (1, Some(2));
    policy.locality.rack_grant_resets = false;
    let mut rig = Rig::new(&policy, settings());
    let places = [("h0", "/r", 1), ("h1", "/r", 1), ("h2", "/s", 8), ("h3", "/s", 1)];
    let nodes = places.map(|(host, rack, size)| rig.add_node(host, rack, gb(size)));
    let app = rig.start("u", "a");
    rig.ask(app, ["h0", "/r", "*"].map(|place| row(place, 3, gb(1))).into());
    // Four nodes make an offer every 250 ms.
    for (wait, granted) in [(249, 1), (1, 2), (499, 2), (1, 3)] {
        rig.wait(wait);
        assert_eq!(Vec::from_iter(rig.tasks(app).iter().map(|task| task.node)), nodes[..granted]);
    }
}

#[test]
fn strict_asks_take_only_their_places() {
    let (mut rig, _) = Rig::open(&[8]);
    let (by_host, by_rack) = (rig.start("u", "a"), rig.start("u", "a"));
    rig.ask(by_host, only_on("h1", 1, gb(1)));
    rig.ask(by_rack, vec![row("/s", 1, gb(1)), strict(row("*", 1, gb(1)))]);
    rig.wait(5000);
    assert!(rig.ledger.live.is_empty());
    let nodes = [rig.add_node("h1", "/r", gb(1)), rig.add_node("h2", "/s", gb(1))];
    rig.wait(1000);
    assert_eq!([by_host, by_rack].map(|app| rig.tasks(app)[0].node), nodes);
}

#[test]
fn queues_take_turns_unless_there_is_plenty_for_all() {
    let owners = |node_size| {
        let (mut rig, _) = Rig::cluster(&policy(vec![open_queue("a", 0.5), open_queue("b", 0.5)]), &[node_size]);
        let apps = [rig.start("u", "a"), rig.start("u", "b")];
        rig.together(|rig| apps.into_iter().for_each(|app| rig.ask(app, vec![row("*", 3, gb(1))])));
        let owners = rig.effects.iter().filter_map(|effect| match effect {
            Effect::Granted(grant) => Some(if grant.id.app() == apps[0] { 'a' } else { 'b' }),
            _ => None,
        });
        owners.collect::<String>()
    };
    assert_eq!([4, 6, 13].map(owners), ["abab", "ababab", "aaabbb"]);
}
