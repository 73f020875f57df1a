//! The list of who waits: exact in its apps, and bounded in what it asks of the core.

use std::sync::Arc;
use std::time::Duration;

use super::world::World;
use crate::{View, Waiting};

fn waiting(world: &mut World) -> Arc<Waiting> {
    let view = View(world.rig.cluster.clone());
    world.rig.run(view.waiting())
}

#[test]
fn waiting_apps_are_listed_longest_first_with_their_reasons() {
    let mut world = World::play(
        "queue root.a capacity=50 maximum-capacity=50
         queue root.b capacity=50
         node n1 8G
         app a1 queue=a
         app b1 queue=b user=bo
         app content queue=b
         ask a1 6x1G
         expect a1 tasks=4
         sleep 5
         ask b1 1x1G at=n9 strict=true
         sleep 1",
    );
    let first = waiting(&mut world);
    let listed: Vec<_> = first
        .apps
        .iter()
        .map(|app| (app.record.id(), &*app.record.queue, app.reason.as_ref().unwrap().cause))
        .collect();
    let (a1, b1) = (world.apps[0].id, world.apps[1].id);
    assert_eq!(listed, [(a1, "root.a", "queue_maximum"), (b1, "root.b", "required_place_absent")]);
    assert!(first.apps[1].since.since(first.apps[0].since) >= Duration::from_secs(5));
    assert!(first.apps[1].reason.as_ref().unwrap().sentence.contains("No node has registered from the host"));
    assert_eq!((first.total, first.unexplained, first.by_cause["queue_maximum"]), (2, 0, 1));
    assert_eq!(first.by_queue["root.b"].by_cause["required_place_absent"], 1);
    assert!(Arc::ptr_eq(&first, &waiting(&mut world)), "readers share an answer");

    world.then("finish a1 1 \n sleep 2");
    let order: Vec<_> = waiting(&mut world).apps.iter().map(|app| app.record.id()).collect();
    assert_eq!(order, [b1, a1], "a grant starts the wait anew");
    world.then("finish a1 1 \n kill b1 \n sleep 2");
    assert_eq!(waiting(&mut world).total, 0);
}

#[test]
fn a_busy_core_is_asked_for_one_reason_and_the_rest_are_said_to_be_unknown() {
    let mut world = World::play("node n1 1G \n app a1..a30 \n ask a1..a30 2x1G \n sleep 1");
    world.rig.crank.is_held = true;
    let before = world.rig.cluster.inbox.len();
    for _ in 0..3 {
        let held = waiting(&mut world);
        assert_eq!((held.total, held.unexplained, held.by_cause.len()), (30, 30, 0));
        assert!(held.apps.iter().all(|app| app.reason.is_none()));
        world.rig.stall(Duration::from_secs(1));
    }
    let asked = world.rig.cluster.inbox.len() - before;
    assert!((1..=2).contains(&asked), "{asked}: the explanation, and perhaps the silent node");

    let view = View(world.rig.cluster.clone());
    assert!(world.rig.run(async { view.backlog() }) >= Duration::from_secs(3));

    world.rig.crank.is_held = false;
    world.then("sleep 2");
    assert_eq!(world.rig.run(async { view.backlog() }), Duration::ZERO);
    let later = waiting(&mut world);
    assert_eq!((later.total, later.unexplained, later.by_cause.values().sum::<usize>()), (30, 0, 30));
}
