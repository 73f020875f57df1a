//! A pass costs what it grants. Costs are counted, never timed.

use heddle_model::{AppId, Constraint, Namespace, Scope};

use crate::rig::{Rig, gb, only_on, open_queue, policy, row};

/// Starts apps of one user without an audit or a pass for each.
fn crowd(rig: &mut Rig, apps: usize, each: impl Fn(&mut Rig, AppId)) {
    rig.audits = false;
    rig.together(|rig| {
        for _ in 0..apps {
            let app = rig.start("u", "a");
            each(rig, app);
        }
    });
}

#[test]
fn an_ask_is_granted_without_news_from_a_node() {
    let (mut rig, _) = Rig::open(&[8]);
    let app = rig.start("u", "a");
    rig.ask(app, vec![row("*", 3, gb(1))]);
    assert_eq!(rig.tasks(app).len(), 3);
    assert_eq!(rig.cost(|rig| rig.wait(1000)), 0);
}

#[test]
fn idle_apps_cost_nothing() {
    let cost = |idle| {
        let (mut rig, _) = Rig::open(&[200_000]);
        crowd(&mut rig, idle, |_, _| {});
        let app = rig.start("u", "a");
        let cost = rig.cost(|rig| rig.ask(app, vec![row("*", 5, gb(1))]));
        assert_eq!(rig.tasks(app).len(), 5);
        cost
    };
    assert_eq!(cost(10), cost(100_000));
}

#[test]
fn left_over_host_rows_wake_nobody() {
    let cost = |apps| {
        let (mut rig, _) = Rig::open(&[1, 1000]);
        let first = rig.start("u", "a");
        rig.ask(first, only_on("h0", 1, gb(1)));
        crowd(&mut rig, apps, |rig, app| rig.ask(app, [only_on("h1", 1, gb(1)), vec![row("h0", 1, gb(1))]].concat()));
        assert_eq!(rig.ledger.live.len(), apps + 1);
        let cost = rig.cost(|rig| rig.exit(&rig.tasks(first)[0], 0));
        assert_eq!(rig.ledger.live.len(), apps);
        cost
    };
    assert_eq!(cost(0), cost(500));
}

#[test]
fn a_huge_ask_costs_what_it_grants() {
    let cost = |count, size| {
        let (mut rig, _) = Rig::open(&[size, size]);
        let app = rig.start("u", "a");
        let cost = rig.cost(|rig| rig.ask(app, vec![row("*", count, gb(1))]));
        assert_eq!(rig.tasks(app).len() as i64, 2 * size);
        cost
    };
    assert_eq!(cost(101, 50), cost(1_000_000_000, 50));
    assert!((200..1000).contains(&cost(1_000_000_000, 100)));
}

#[test]
fn freed_space_costs_the_same_however_many_wait() {
    let cost = |waiting| {
        let (mut rig, _) = Rig::open(&[8 * 1300]);
        let first = rig.start("u", "a");
        rig.audits = false;
        rig.ask(first, vec![row("*", 1300, gb(8))]);
        crowd(&mut rig, waiting, |rig, app| rig.ask(app, vec![row("*", 2, gb(8))]));
        let cost = rig.cost(|rig| rig.exit(&rig.tasks(first)[0], 0));
        assert_eq!(rig.ledger.granted.len(), 1301);
        cost
    };
    assert_eq!(cost(10), cost(10_000));
}

#[test]
fn users_over_their_limit_cost_nothing() {
    let cost = |users| {
        let mut queue = open_queue("a", 1.0);
        // Each user's limit comes to 1 GB, and so to one container of 2 GB.
        queue.user_limit_factor = Some(1e-5);
        let (mut rig, _) = Rig::cluster(&policy(vec![queue]), &[50_000]);
        rig.audits = false;
        rig.together(|rig| {
            for user in 0..users {
                let app = rig.start(&format!("u{user}"), "a");
                rig.ask(app, vec![row("*", 2, gb(2))]);
            }
        });
        let app = rig.start("last", "a");
        let cost = rig.cost(|rig| rig.ask(app, vec![row("*", 1, gb(2))]));
        assert_eq!(rig.ledger.live.len(), users + 1);
        cost
    };
    assert_eq!(cost(10), cost(10_000));
}

#[test]
fn a_tagged_container_wakes_only_the_asks_that_count_it() {
    let apart = |count| {
        let (mut row, tags) = (row("*", count, gb(1)), vec!["web".into()]);
        row.spec.tags = tags.clone();
        let constraint = Constraint::Tags { scope: Scope::Node, namespace: Namespace::Own, tags, least: 0, most: 0 };
        row.spec.constraint = Some(constraint.into());
        vec![row]
    };
    let cost = |waiting| {
        let (mut rig, _) = Rig::open(&[2000]);
        crowd(&mut rig, waiting, |rig, app| rig.ask(app, apart(2)));
        let app = rig.start("u", "a");
        let cost = rig.cost(|rig| rig.ask(app, apart(1)));
        assert_eq!(rig.ledger.live.len(), waiting + 1);
        cost
    };
    assert_eq!(cost(10), cost(1000));
}

#[test]
fn a_limit_that_rises_with_each_grant_does_not_break_up_a_run() {
    let cost = |floor| {
        let mut queue = open_queue("a", 1.0);
        queue.minimum_user_share = floor;
        let (mut rig, _) = Rig::cluster(&policy(vec![queue]), &[1000]);
        let app = rig.start("u", "a");
        let cost = rig.cost(|rig| rig.ask(app, vec![row("*", 900, gb(1))]));
        assert_eq!(rig.tasks(app).len(), 900);
        cost
    };
    assert_eq!(cost(0.001), cost(1.0));
}
