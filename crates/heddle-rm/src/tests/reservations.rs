//! What Heddle's reservations promise beyond Hadoop's.

use super::world::World;

const PLAN: &str = "set rm.reservation-system.enable=true
    queue root.default capacity=50 user-limit-factor=2
    queue root.plan capacity=50 reservable=true user-limit-factor=10";
const PREEMPTION: &str =
    "set rm.scheduler.monitor.enable=true pre.monitoring_interval=500 pre.max_wait_before_kill=1000";
const FAIR: &str = "set rm.reservation-system.enable=true
    fair <queue name='default'/><queue name='plan'><reservation/></queue>";

fn diagnostics(world: &mut World, app: &str) -> String {
    world.report(world.app(app)).unwrap().diagnostics.unwrap()
}

#[track_caller]
fn assert_thrown(world: &World, words: &str) {
    let message = &world.thrown.as_ref().unwrap().message;
    assert!(message.contains(words), "{message}");
}

#[test]
fn hundreds_of_ams_fill_their_own_reservation_and_its_sibling_starts_on_time() {
    for files in [PLAN, FAIR] {
        let mut world = World::play(&format!(
            "{files}
             node n1,n2 100G
             reserve r1 40x1G:600s from=0 to=600
             reserve r2 60x1G:300s from=6 to=306 user=u2
             app a1..a200 am=1G queue=plan reservation=r1
             expect a1..a200 RUNNING=40 ACCEPTED=160 ams=40 within=2
             expect r1 used=40G
             await r2 exists=true
             app b1..b10 am=2G queue=plan reservation=r2 user=u2
             await b1..b10 RUNNING=10 within=1.2
             ask b1..b10 4x1G
             expect b1..b10 tasks=40 within=0
             expect r1 used=40G"
        ));
        assert!(diagnostics(&mut world, "a41").contains("has 40960 MB"));
        world.then("kill a1 \n expect a41 state=RUNNING \n expect a1..a200 ams=40");
    }
}

#[test]
fn apps_that_wait_in_a_closing_reservation_meet_the_default_childs_am_limit() {
    World::play(&format!(
        "{PLAN}
         node n1 100G
         reserve r1 10x1G:600s from=0 to=600
         app a1..a30 am=1G queue=r1
         expect a1..a30 ams=10
         cancel r1
         expect a1..a30 ams=10 ACCEPTED=20
         expect a30 queue=root.plan.plan-default"
    ));
}

#[test]
fn the_name_bounds_the_number_of_ams() {
    let mut world = World::play(&format!(
        "{PLAN}
         node n1 100G
         reserve r1 20x1G:600s from=0 to=600 name='etl heddle.ams=2'
         app a1..a3 am=1G queue=r1
         expect a1..a3 RUNNING=2 ACCEPTED=1
         app a4 am=1G
         move a4 plan
         expect a4 queue=root.plan.plan-default state=RUNNING"
    ));
    assert!(diagnostics(&mut world, "a3").contains("heddle.ams"));
    let reservation = world.bookings.id("r1").unwrap();
    world.then(&format!("move a4 {reservation} throws=YarnException"));
    world.then("amend r1 20x1G:600s from=0 to=600 name=heddle.ams=three throws=YarnException");
    assert_thrown(&world, "heddle.ams=20");
    world.then("amend r1 20x1G:600s from=0 to=600 name=heddle.ams=3 \n expect a1..a3 RUNNING=3");
}

#[test]
fn apps_wait_while_their_reservation_is_at_zero_and_are_told_until_when() {
    let mut world = World::play(&format!(
        "{PLAN}
         node n1 100G
         reserve r1 50x1G:10s from=0 to=10
         reserve r2 10x1G:10s from=0 to=20
         reserve r3 10x1G:10s from=60 to=70
         app a1 am=1G queue=r2
         app a2 am=1G queue=r3
         expect a1 state=ACCEPTED ams=0 hold=8"
    ));
    let [second, third] =
        ["r2", "r3"].map(|name| world.rig.cluster.reservations.read()[&world.bookings.id(name).unwrap()].clone());
    let starts = format!("Its capacity starts at {}", second.slices().next().unwrap().0.start);
    assert!(diagnostics(&mut world, "a1").contains(&starts));
    assert!(diagnostics(&mut world, "a2").contains(&format!("it opens at {}", third.window().start)));
    world.then("await a1 state=RUNNING within=3.2");
}

#[test]
fn preemption_gives_a_reservation_all_that_it_booked() {
    // Its 2 GB are within the dead zone of the queue that has borrowed them.
    for files in
        [format!("{PLAN} \n {PREEMPTION}"), format!("{FAIR} \n set fs.preemption=true fs.waitTimeBeforeKill=1000")]
    {
        World::play(&format!(
            "{files}
             node n1 100G
             app a1 queue=plan
             ask a1 200x1G
             expect a1 tasks=100
             reserve r1 2x1G:600s from=0 to=600
             app a2 queue=r1
             ask a2 2x1G
             expect a2 tasks=2 within=4
             expect a1 tasks=98"
        ));
    }
}

#[test]
fn the_excess_ams_of_a_shrunken_reservation_go_only_to_a_sibling() {
    World::play(&format!(
        "{PLAN}
         {PREEMPTION}
         node n1 20G
         reserve r1 10x1G:600s from=0 to=600
         app a1..a10 am=1G queue=r1
         expect a1..a10 ams=10
         amend r1 4x1G:600s from=0 to=600
         app b1
         app c1 queue=plan
         ask b1 10x1G
         ask c1 6x1G
         expect a1..a10 ams=10 hold=5
         expect c1 tasks=0
         reserve r2 6x1G:600s from=0 to=600
         app d1 queue=r2
         ask d1 8x1G
         expect d1 tasks=6 hold=5
         expect a1..a10 ams=4"
    ));
}

#[test]
fn an_am_that_has_no_container_yet_does_not_start_on_what_its_reservation_has_lost() {
    World::play(&format!(
        "{PLAN}
         node n1 20G
         app b1
         ask b1 20x1G
         reserve r1 4x1G:600s from=0 to=600
         app a1..a4 am=1G queue=r1
         sleep 2
         amend r1 2x1G:600s from=0 to=600
         kill b1
         expect a1,a2 RUNNING=2
         expect a3,a4 ams=0"
    ));
}

#[test]
fn a_recurring_reservation_opens_in_each_period() {
    World::play(&format!(
        "{PLAN}
         node n1 20G
         reserve r1 5x1G:3s from=0 to=3 every=10
         await r1 capacity=50
         app a1 am=1G queue=r1
         await a1 state=RUNNING queue=root.plan.plan-default within=5
         expect r1 exists=false hold=5
         await r1 capacity=50 within=3"
    ));
}

#[test]
fn a_plan_with_bookings_cannot_be_refreshed_away() {
    let mut world = World::play(&format!(
        "{PLAN}
         node n1 20G
         reserve r1 5x1G:30s from=600 to=630
         queue root.plan reservable=false
         refresh throws=YarnException"
    ));
    assert_thrown(&world, "must stay reservable");
    world.then("cancel r1 \n cancel r1 throws=YarnException");
}

#[test]
fn strangers_may_not_change_or_list_what_the_acls_keep_from_them() {
    let mut world = World::play(&format!(
        "{PLAN} acl_administer_reservations=admin acl_list_reservations=admin
         set yarn.acl.enable=true yarn.acl.reservation-enable=true
         node n1 20G
         reserve r1 5x1G:30s from=600 to=630
         amend r1 6x1G:30s from=600 to=630 user=u2 throws=YarnException
         cancel r1 user=u2 throws=YarnException
         amend r1 7x1G:30s from=600 to=630 user=admin"
    ));
    let id = world.bookings.id("r1").unwrap().to_string();
    assert!(world.listed("u1", "plan", "").is_err() && world.listed("u2", "plan", &id).is_err());
    assert_eq!(world.listed("u1", "plan", &id).unwrap()[0].user(), "u1");
    let view = crate::View(world.rig.cluster.clone());
    let may_list =
        ["u1", "admin"].map(|user| world.rig.run(view.caller(&user.into())).may_list_reservations("root.plan"));
    assert_eq!(may_list, [false, true]);
}
