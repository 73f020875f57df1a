//! Who gets how much of the RM's work, with AMs that call again as soon as they are answered.

use heddle_core::{Effect, Event};
use heddle_model::{AppId, Bandwidth, PlanPolicy, QueuePolicy, SchedulerKind};
use heddle_sched::Cause;

use crate::rig::{Rig, gb, open_queue, policy, row};

struct Flooder {
    app: AppId,
    /// What each call costs, less the call itself.
    rows: usize,
    /// In milliseconds, as is the time of its next call.
    round_trip: i64,
    next: i64,
}

fn queue(name: &str, capacity: f32, guaranteed: Option<u32>, maximum: Option<u32>) -> QueuePolicy {
    QueuePolicy { bandwidth: Bandwidth { guaranteed, maximum }, ..open_queue(name, capacity) }
}

fn cluster(queues: Vec<QueuePolicy>) -> Rig {
    let (mut rig, _) = Rig::cluster(&policy(queues), &[100_000]);
    rig.audits = false;
    rig
}

fn flooders(rig: &mut Rig, count: usize, user: &str, queue: &str, rows: usize, round_trip: i64) -> Vec<Flooder> {
    (0..count).map(|_| Flooder { app: rig.start(user, queue), rows, round_trip, next: 0 }).collect()
}

/// The ops a second that each group gets, once its burst has been spent.
fn rates<const N: usize>(rig: &mut Rig, mut groups: [Vec<Flooder>; N]) -> [f64; N] {
    let (warm, measured) = (3000, 4000);
    let ops = |rig: &Rig, groups: &[Vec<Flooder>; N]| {
        groups.each_ref().map(|group| group.iter().map(|own| rig.book(own.app).ops).sum::<u64>())
    };
    // One large call spends all that has been saved up.
    for group in &groups {
        let saved = rig.saved_ops(group[0].app);
        rig.call(group[0].app, |news| news.unblacklisted = vec!["h".into(); saved]);
    }
    let mut before = [0; N];
    for now in 0..warm + measured {
        before = if now == warm { ops(rig, &groups) } else { before };
        for flooder in groups.iter_mut().flatten() {
            if !rig.is_held(flooder.app) && flooder.next <= now {
                let rows = vec![row("h9", 0, gb(1)); flooder.rows];
                rig.call(flooder.app, |news| (news.rows, news.is_hasty) = (rows, true));
                flooder.next = now + flooder.round_trip;
            } else if rig.is_held(flooder.app) {
                flooder.next = now + flooder.round_trip;
            }
        }
        rig.wait(1);
        rig.effects.clear();
    }
    let after = ops(rig, &groups);
    std::array::from_fn(|group| (after[group] - before[group]) as f64 * 1000.0 / measured as f64)
}

#[track_caller]
fn assert_near(found: f64, wanted: f64) {
    assert!((found / wanted - 1.0).abs() < 0.1, "{found} is not within 10% of {wanted}");
}

#[test]
fn guarantees_of_three_to_one_give_ops_in_that_ratio() {
    // However many AMs each has, whatever their calls' sizes, and even where one AM cannot keep the RM busy.
    for (apps, rows, round_trip) in
        [([2, 2], [0, 0], 1), ([1, 1], [10, 10], 3), ([1, 8], [100, 100], 1), ([4, 2], [20, 200], 1)]
    {
        let mut rig = cluster(vec![queue("a", 0.1, Some(300), None), queue("b", 0.9, Some(100), None)]);
        let groups = [0, 1].map(|at| flooders(&mut rig, apps[at], "u", ["a", "b"][at], rows[at], round_trip));
        let [a, b] = rates(&mut rig, groups);
        assert_near(a / b, 3.0);
        assert!(b > 300.0, "what is not promised is lent, but b has only {b}");
    }
}

#[test]
fn with_nothing_set_queues_share_by_capacity_and_then_users_equally() {
    let mut rig = cluster(vec![open_queue("a", 0.8), open_queue("b", 0.2)]);
    let groups = [(1, "ann", "a"), (6, "bo", "a"), (6, "cy", "b")]
        .map(|(apps, user, queue)| flooders(&mut rig, apps, user, queue, 100, 1));
    let [ann, bo, cy] = rates(&mut rig, groups);
    assert_near(ann / bo, 1.0);
    assert_near((ann + bo) / cy, 4.0);
}

#[test]
fn a_maximum_is_kept_and_slows_nobody_else() {
    let mut rig = cluster(vec![queue("a", 0.5, None, Some(500)), open_queue("b", 0.5)]);
    let groups = [(4, "a", 1), (1, "b", 100)].map(|(apps, queue, rows)| flooders(&mut rig, apps, "u", queue, rows, 1));
    let slowed = groups[0][0].app;
    let [a, b] = rates(&mut rig, groups);
    assert_near(a, 500.0);
    assert!(b > 25_000.0, "{b}");
    assert!(matches!(rig.causes(slowed)[..], [Cause::BandwidthMaximum { maximum: 500, .. }]));
}

#[test]
fn a_reservation_gets_the_ops_that_it_booked_while_others_flood() {
    let plan = queue("plan", 0.01, Some(600), Some(600)).into_plan(
        "root.plan",
        SchedulerKind::Capacity,
        PlanPolicy::default(),
    );
    let mut rig = cluster(vec![open_queue("noisy", 0.99), plan]);
    let id = rig.reserve("root.plan", "heddle.ops=500", &[(10, 60)], 0).unwrap();
    assert!(rig.reserve("root.plan", "heddle.ops=101", &[(10, 60)], 0).is_err());
    let groups = [(1, &*id.to_string()), (8, "plan"), (8, "noisy")]
        .map(|(apps, queue)| flooders(&mut rig, apps, "u", queue, 10, 1));
    let [reserved, beside, _] = rates(&mut rig, groups);
    assert_near(reserved, 500.0);
    assert_near(reserved + beside, 600.0);
}

#[test]
fn an_app_that_moves_leaves_its_debts_behind() {
    let mut rig = cluster(vec![open_queue("a", 0.5), queue("b", 0.5, None, Some(20))]);
    rig.together(|rig| {
        let app = rig.submit("u", "a", |_| {});
        rig.attempt_to(Event::Moved { app, queue: "b".to_owned() }).unwrap();
    });
    assert_eq!([rig.ops_of("a"), rig.ops_of("b")], [100, 0]);
}

#[test]
fn a_caller_that_pauses_is_not_held_up_by_a_flood() {
    let mut rig = cluster(vec![open_queue("a", 1.0)]);
    let (flood, quiet) = (flooders(&mut rig, 20, "u", "a", 1000, 1), rig.start("u", "a"));
    for flooder in &flood {
        rig.call(flooder.app, |news| (news.rows, news.is_hasty) = (vec![row("h9", 0, gb(1)); 1000], true));
    }
    assert!(flood.iter().filter(|flooder| rig.is_held(flooder.app)).count() >= 18);
    rig.ask(quiet, vec![row("*", 1, gb(1))]);
    assert_eq!((rig.tasks(quiet).len(), rig.is_held(quiet)), (1, false));
}

#[test]
fn grants_come_at_the_maximum_and_are_shared_between_apps() {
    let mut rig = cluster(vec![queue("a", 1.0, None, Some(100))]);
    let apps = ["ann", "bo"].map(|user| rig.start(user, "a"));
    rig.together(|rig| apps.into_iter().for_each(|app| rig.ask(app, vec![row("*", 1_000_000_000, gb(1))])));
    let burst = apps.map(|app| rig.tasks(app).len());
    (0..2000).for_each(|_| rig.wait(10));
    let [ann, bo] = [0, 1].map(|at| (rig.tasks(apps[at]).len() - burst[at]) as f64);
    // The two submissions and calls took 204 of the 1000 that were saved up.
    assert_near((burst[0] + burst[1]) as f64, 796.0);
    assert_near(ann + bo, 2000.0);
    assert_near(ann / bo, 1.0);
}

#[test]
fn while_a_call_waits_its_rows_merge_and_what_frees_something_applies() {
    let (mut rig, _) = Rig::cluster(&policy(vec![queue("a", 1.0, None, Some(20))]), &[1000]);
    let app = rig.start("u", "a");
    rig.ask(app, vec![row("*", 3, gb(1))]);
    rig.call(app, |news| news.unblacklisted = vec!["h".into(); 200]);
    let first = rig.tasks(app)[0].id;
    for count in [9, 7, 5] {
        rig.ask(app, vec![row("*", count, gb(1))]);
    }
    rig.call(app, |news| news.released = vec![first]);
    assert_eq!((rig.is_held(app), rig.tasks(app).len(), rig.book(app).rows), (true, 2, 1));
    (0..100).for_each(|_| rig.wait(100));
    assert_eq!((rig.is_held(app), rig.tasks(app).len()), (false, 7));
}

#[test]
fn a_waiting_row_loses_the_grants_that_its_am_hears_of_meanwhile() {
    let (mut rig, _) = Rig::open(&[1000]);
    let (app, noisy) = (rig.start("u", "a"), rig.start("v", "a"));
    rig.ask(app, vec![row("*", 3, gb(1))]);
    rig.call(noisy, |news| (news.unblacklisted, news.is_hasty) = (vec!["h".into(); 50_000], true));
    rig.call(app, |news| (news.rows, news.collected, news.is_hasty) = (vec![row("*", 5, gb(1))], 0, true));
    assert!(rig.is_held(app));
    rig.attempt_to(Event::Collected { attempt: rig.attempt(app), through: 3 }).unwrap();
    rig.wait(1000);
    assert_eq!(rig.tasks(app).len(), 5);
}

#[test]
fn an_rm_that_is_behind_takes_calls_in_a_fair_order() {
    let mut rig = cluster(vec![open_queue("a", 0.5), open_queue("b", 0.5)]);
    let (heavy, light) = (flooders(&mut rig, 30, "u", "a", 1000, 1), rig.start("u", "b"));
    rig.together(|rig| {
        heavy.iter().for_each(|own| rig.ask(own.app, vec![row("h9", 0, gb(1)); own.rows]));
        rig.ask(light, vec![row("*", 1, gb(1))]);
    });
    let held = |app| rig.effects.iter().any(|effect| matches!(effect, Effect::Held { app: own, .. } if *own == app));
    assert!(heavy.iter().filter(|own| held(own.app)).count() >= 20 && !held(light));
    assert!(heavy.iter().all(|own| !rig.is_held(own.app)));
}
