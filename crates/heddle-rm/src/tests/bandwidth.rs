//! How the edge slows a caller, and the limits on what one may send.

use std::time::Duration;

use heddle_model::Resource;
use heddle_wire::proto;
use heddle_wire::rpc::{Service, class};

use super::world::World;
use crate::services::ClientService;

fn host_rows(hosts: impl Iterator<Item = usize>, count: i32) -> proto::AllocateRequest {
    let (size, count) = (Some(Resource::new(1024, 1).into()), Some(count));
    let row = |host| proto::Ask { place: Some(format!("h{host}")), size: size.clone(), count, ..Default::default() };
    proto::AllocateRequest { asks: hosts.map(row).collect(), ..Default::default() }
}

/// On the simulated clock.
fn time<T>(world: &mut World, steps: impl FnOnce(&mut World) -> T) -> Duration {
    let before = world.rig.now();
    steps(world);
    world.rig.now().since(before)
}

fn causes(world: &mut World, app: usize) -> Vec<&'static str> {
    let cluster = world.rig.cluster.clone();
    world.rig.run(cluster.explain(world.apps[app].id)).unwrap().iter().map(|(wait, _)| wait.cause.name()).collect()
}

#[test]
fn a_reply_over_budget_is_held_for_a_second_and_carries_completions() {
    let mut world = World::play(
        "set heddle.queue.root.default.bandwidth.maximum=20
         node n1 8G
         app a1
         ask a1 2x1G
         expect n1 running=2
         pause a1",
    );
    world.allocate(0, host_rows(0..400, 1), 0).unwrap();
    world.then("finish a1 1 \n sleep 0.1");
    assert_eq!(time(&mut world, |world| world.then("ask a1 3x1G pri=2")), Duration::from_secs(1));
    assert_eq!(world.containers[0].exit_heard, Some(0));
    assert_eq!(causes(&mut world, 0), ["bandwidth_maximum"]);
    world.then("resume a1 \n expect a1 tasks=1 hold=5");
    world.then("expect a1 tasks=4 state=RUNNING");
}

#[test]
fn rows_that_ask_for_nothing_do_not_pile_up_behind_a_debt() {
    let mut world =
        World::play("set heddle.queue.root.default.bandwidth.maximum=20 \n node n1 8G \n app a1 \n pause a1");
    world.allocate(0, host_rows(0..2000, 1), 0).unwrap();
    (0..10).for_each(|call| world.allocate(0, host_rows(call * 1000..(call + 1) * 1000, 0), 0).unwrap());
    let rows = |world: &World| {
        let key = world.rig.cluster.apps.read()[world.apps[0].id].record().unwrap().key;
        world.rig.cluster.books.read().app(key.unwrap()).unwrap().rows
    };
    assert_eq!(rows(&world), 1 + 2000 + 2000 + 1000);
    world.then("sleep 70");
    assert_eq!(rows(&world), 0);
}

#[test]
fn a_submission_over_budget_waits_ten_seconds_and_says_why_and_a_kill_does_not_wait() {
    let mut world = World::play("set heddle.queue.root.default.bandwidth.maximum=2 \n node n1 80G \n app a1 am=1G");
    assert_eq!(time(&mut world, |world| world.then("app a2 am=1G")), Duration::from_secs(10));
    let report = world.report(1).unwrap();
    assert_eq!(report.state(), proto::AppState::Accepted);
    assert!(
        report.diagnostics().contains("heddle.queue.root.default.bandwidth.maximum to 4"),
        "{}",
        report.diagnostics()
    );
    assert_eq!(time(&mut world, |world| world.then("kill a1")), Duration::ZERO);
    world.then("await a2 state=RUNNING within=120");
}

#[test]
fn an_am_that_never_pauses_is_slowed_and_told_so() {
    let mut world = World::play("node n1 8G \n app a1");
    let spent = time(&mut world, |world| (0..100).for_each(|_| world.allocate(0, host_rows(0..1000, 1), 0).unwrap()));
    assert!((1000..1200).contains(&spent.as_millis()), "{spent:?}");
    assert_eq!(causes(&mut world, 0), ["bandwidth_shared"]);
    world.then("sleep 5");
    assert_eq!(causes(&mut world, 0), [""; 0]);
}

#[test]
fn ten_empty_calls_a_second_are_free() {
    let mut world = World::play("node n1 8G \n app a1 \n pause a1 \n sleep 2");
    let ops = |world: &World| {
        let books = world.rig.cluster.books.read();
        books.queue(books.root()).ops
    };
    for (pause, paid) in [(100, 0..1), (20, 380..410)] {
        let before = ops(&world);
        for _ in 0..10_000 / pause {
            world.rig.pass(Duration::from_millis(pause));
            world.allocate(0, proto::AllocateRequest::default(), 0).unwrap();
        }
        assert!(paid.contains(&(ops(&world) - before)), "{}", ops(&world) - before);
    }
}

#[test]
fn refused_calls_and_listings_are_slowed_for_their_user_alone() {
    let mut world = World::play("set heddle.bandwidth.reads=100 \n node n1 8G \n app a1 \n app a2 user=u2");
    let list = |world: &mut World, user| {
        time(world, |world| world.rig.client::<proto::AppsReply>(user, "getApplications", &()).unwrap())
    };
    let refused =
        |world: &mut World| (0..100).all(|_| world.allocate(0, proto::AllocateRequest::default(), 5).is_err());
    assert!(time(&mut world, |world| assert!(refused(world))) > Duration::from_secs(5));

    assert_eq!([list(&mut world, "u2"), time(&mut world, |world| world.report(0).unwrap())], [Duration::ZERO; 2]);
    let spent: Duration = (0..1000).map(|_| list(&mut world, "u2")).sum();
    assert!(spent > Duration::from_secs(5), "{spent:?}");
}

#[test]
fn rows_and_blacklists_have_limits_and_can_be_lowered_again() {
    let mut world = World::play("node n1 8G \n app a1");
    let refusal = world.allocate(0, host_rows(0..200_001, 1), 0).unwrap_err();
    assert!(refusal.message.contains("one call may have 200000"), "{refusal}");
    for first in [0, 125_000] {
        world.allocate(0, host_rows(first..first + 125_000, 1), 0).unwrap();
    }
    assert!(world.allocate(0, host_rows(0..1, 2), 0).unwrap_err().message.contains("250000 rows"));
    world.allocate(0, host_rows(0..10, 0), 0).unwrap();

    let blacklist = |added| proto::AllocateRequest {
        blacklist: Some(proto::BlacklistChange { added, removed: vec![] }),
        ..Default::default()
    };
    world.allocate(0, blacklist((0..200_000).map(|host| format!("h{host}")).collect()), 0).unwrap();
    let refusal = world.allocate(0, blacklist(vec!["another".to_owned()]), 0).unwrap_err();
    assert!(refusal.message.contains("200000 names"), "{refusal}");
}

#[test]
fn a_user_has_only_so_many_apps_and_connections() {
    let mut world = World::play(
        "set heddle.limits.apps-per-user=2 heddle.limits.connections-per-user=2
         node n1 80G
         app a1..a3 am=1G
         app b1 am=1G user=u2
         expect a3 state=FAILED
         expect a1,a2,b1 RUNNING=3
         kill a1
         app a4 am=1G
         expect a4 state=RUNNING",
    );
    assert!(world.report(2).unwrap().diagnostics().contains("heddle.limits.apps-per-user"));
    let service = ClientService(world.rig.cluster.clone());
    let mut open: Vec<_> = ["u1", "u1", "u2"].iter().map(|&user| service.admit(&user.into()).unwrap()).collect();
    assert_eq!(service.admit(&"u1".into()).unwrap_err().class, class::ACCESS_CONTROL);
    open.remove(0);
    assert!(service.admit(&"u1".into()).is_ok());
}
