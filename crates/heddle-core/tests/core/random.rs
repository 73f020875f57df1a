//! Random clusters and events under the rig's checks. `HEDDLE_SEEDS=17..18` replays a seed, and a wider range runs more.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use heddle_core::{Event, NodeNews};
use heddle_model::{AppId, Constraint, Namespace, Resource, SchedulerKind, Scope};
use heddle_sched::{Grant, Name, NodeKey, Row, Spec, Usage};

use crate::policies;
use crate::rig::{EXPIRY_MS, Rig, managed, row, settings};

#[test]
fn invariants_hold_whatever_happens() {
    let seeds = std::env::var("HEDDLE_SEEDS").unwrap_or("0..40".to_owned());
    let (first, end) = seeds.split_once("..").expect("a range such as 0..1000");
    let (mut grants, mut preempted, mut held, mut reserved, mut failed) = (0, 0, 0, 0, Vec::<u64>::new());
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let run = std::panic::catch_unwind(|| run(seed).ledger);
        let Ok(ledger) = run else {
            failed.push(seed);
            continue;
        };
        grants += ledger.granted.len();
        preempted += ledger.preempted.len();
        (held, reserved) = (held + ledger.holds, reserved + ledger.reserved_masters);
    }
    assert!(failed.is_empty(), "replay each of {failed:?} with HEDDLE_SEEDS=N..N+1");
    println!(
        "{grants} grants, of which {preempted} were preempted; {held} held replies; {reserved} AMs in reservations"
    );
    assert!(grants > 0 && (preempted.min(held).min(reserved) > 0 || first != "0"));
}

#[test]
fn a_seed_repeats_its_effects() {
    for seed in 0..5 {
        assert!(format!("{:?}", run(seed).effects) == format!("{:?}", run(seed).effects), "seed {seed}");
    }
}

struct World {
    seed: u64,
    rng: Rng,
    has_labels: bool,
    leaves: Vec<String>,
    nodes: Vec<NodeKey>,
    apps: Vec<AppId>,
    /// Some have ended, so that reports of them are stray.
    seen: Vec<Grant>,
}

fn run(seed: u64) -> Rig {
    let mut world = World {
        seed,
        has_labels: false,
        rng: Rng::with_seed(seed),
        leaves: vec![],
        nodes: vec![],
        apps: vec![],
        seen: vec![],
    };
    let policy = policies::random(seed, &mut world.rng);
    world.leaves = policies::leaves(&policy.root, "root");
    world.has_labels = policy.kind == SchedulerKind::Capacity && world.rng.bool();
    let mut settings = settings();
    settings.master_blacklist_threshold = world.pick(&[None, Some(0.6)]);
    let mut rig = Rig::new(&policy, settings);
    if world.has_labels {
        rig.attempt_to(Event::LabelsAdded(vec![("own".into(), true), ("shared".into(), false)])).unwrap();
    }
    (0..world.rng.usize(1..7)).for_each(|_| world.add_node(&mut rig));
    world.submit(&mut rig);
    for _ in 0..200 {
        rig.budget = world.pick(&[1, 7, u64::MAX]);
        let events = world.pick(&[1, 1, 2, 5]);
        rig.together(|rig| (0..events).for_each(|_| world.act(rig)));
        if world.rng.bool() {
            rig.watch_preemption(250);
        }
    }

    for &app in &world.apps {
        rig.kill(app);
        rig.break_attempt(rig.attempt(app));
    }
    for id in rig.ledger.reservations.keys().copied().collect::<Vec<_>>() {
        _ = rig.attempt_to(Event::Cancelled(id));
    }
    rig.tell_kills();
    rig.wait(10_000);
    let root = rig.share("root");
    assert_eq!([root.used, root.held, root.pending], [Usage::default(); 3]);
    assert!(rig.is_idle() && rig.ledger.live.is_empty() && rig.ledger.held.is_empty());
    let is_told = |id: &_| rig.ledger.completed.contains(id);
    assert!(world.seen.iter().all(|grant| grant.spec.master != is_told(&grant.id)), "a completion was never told");
    rig
}

impl World {
    fn act(&mut self, rig: &mut Rig) {
        let live: Vec<_> = self.apps.iter().copied().filter(|&app| rig.record(app).key.is_some()).collect();
        let any_app = live.is_empty() || self.rng.u8(..20) == 0;
        let app = self.pick(&if any_app { self.apps.clone() } else { live });
        let node = self.pick(&self.nodes.clone());
        match self.rng.u8(..118) {
            108.. => self.act_on_plan(rig, app),
            100 | 101 => {
                _ = rig.attempt_to(Event::Moved { app, queue: self.rng.choice(&self.leaves).unwrap().clone() })
            }
            102 | 103 => _ = rig.attempt_to(Event::Prioritized { app, priority: self.rng.i32(0..3) }),
            104 => rig.attempt_to(Event::Reconfigured(Arc::new(policies::random(self.seed, &mut self.rng)))).unwrap(),
            105..108 => rig.change_node(node, |facts| {
                (facts.label, facts.draining) = (self.label(), self.rng.u8(..4) == 0);
                facts.attributes = vec![("os".into(), self.pick(&["old", "new"]).into())];
            }),
            0..8 => self.submit(rig),
            8..14 => rig.register(app),
            14..38 => {
                let (rows, late, is_hasty) = (self.rows(6), self.pick(&[0, 0, 1, 3]), self.rng.bool());
                rig.call(app, |news| {
                    (news.rows, news.collected, news.is_hasty) = (rows, news.collected - late, is_hasty)
                });
            }
            38..41 => {
                let (more, fewer) = (self.place(), self.place());
                rig.call(app, |news| (news.blacklisted, news.unblacklisted) = (vec![more.into()], vec![fewer.into()]));
            }
            41 => rig.kill(app),
            42 => rig.unregister(app),
            43 => rig.break_attempt(app.attempt(self.rng.i32(1..3))),
            44..46 => self.add_node(rig),
            46 => rig.lose_node(node),
            47..50 => rig.size_node(node, self.node_size()),
            50..53 => rig.report(node, NodeNews { quiet: Some(self.rng.u8(..3) == 0), ..NodeNews::default() }),
            53..59 => rig.wait(self.pick(&[1, 300, 300, 1000, 1000, EXPIRY_MS / 2, EXPIRY_MS])),
            59..63 => rig.tell_kills(),
            _ => self.act_on_container(rig, node),
        }
    }

    fn act_on_plan(&mut self, rig: &mut Rig, app: AppId) {
        let stages: Vec<(i32, i64)> =
            (0..self.rng.u8(1..3)).map(|_| (self.rng.i32(1..5), self.pick(&[1, 3, 900, 900]))).collect();
        let (name, start) = (self.pick(&["", "", "heddle.ams=1", "heddle.ops=3"]), self.pick(&[0, 0, 0, 2]));
        match (self.rng.choice(rig.ledger.reservations.keys().copied()), self.rng.u8(..8)) {
            (Some(id), 0) => _ = rig.attempt_to(Event::Cancelled(id)),
            (Some(id), 1) => _ = rig.attempt_to(Event::Amended(rig.request(id, name, &stages, start))),
            (Some(id), 2) => _ = rig.attempt_to(Event::Moved { app, queue: id.to_string() }),
            (Some(_), 3 | 4) => self.submit(rig),
            _ => self.leaves.iter().for_each(|queue| _ = rig.reserve(queue, name, &stages, start)),
        }
    }

    fn act_on_container(&mut self, rig: &mut Rig, other_node: NodeKey) {
        self.seen.extend(self.rng.choice(rig.ledger.live.values()).cloned());
        let Some(mut grant) = self.seen.last().cloned() else { return };
        match self.rng.u8(..12) {
            0 => grant.node = other_node,
            1 | 2 => grant = self.rng.choice(&self.seen).unwrap().clone(),
            _ => {}
        }
        let (size, late) = (self.size(), self.pick(&[0, 0, 0, 9]));
        match self.rng.u8(..12) {
            0..3 => rig.launch(&grant),
            3..7 => rig.exit(&grant, self.pick(&[0, 1, -100, -102])),
            7 | 8 => rig.call(grant.id.app(), |news| {
                (news.released, news.collected) = (vec![grant.id], news.collected - late);
            }),
            9 | 10 => rig.call(grant.id.app(), |news| {
                (news.resized, news.collected) = (vec![(grant.id, size)], news.collected - late);
            }),
            _ => rig.confirm_size(&grant, size),
        }
    }

    fn label(&mut self) -> Name {
        if self.has_labels { self.pick(&["", "", "", "own", "shared"]).into() } else { Name::default() }
    }

    fn constraint(&mut self) -> Constraint {
        let (scope, tags) = (self.pick(&[Scope::Node, Scope::Rack]), vec!["web".into()]);
        let namespace = if self.rng.bool() { Namespace::Own } else { Namespace::All };
        match self.rng.u8(..4) {
            0 => Constraint::Tags { scope, namespace, tags, least: 0, most: self.rng.u32(..2) },
            1 => Constraint::Tags { scope, namespace, tags, least: 1, most: u32::MAX },
            2 => Constraint::Attribute { name: "os".into(), value: "new".into(), equal: self.rng.bool() },
            _ => Constraint::Delayed((0..2).map(|_| (self.constraint(), Duration::from_millis(500))).collect()),
        }
    }

    fn add_node(&mut self, rig: &mut Rig) {
        let host = self.rng.u8(..6);
        let node = rig.add_node(&format!("h{host}"), &format!("/r{}", host % 3), self.node_size());
        self.nodes.push(node);
    }

    fn submit(&mut self, rig: &mut Rig) {
        let (user, queue) = (format!("u{}", self.rng.u8(..3)), self.rng.choice(&self.leaves).unwrap().clone());
        let reservation = self.rng.choice(rig.ledger.reservations.values().cloned()).filter(|_| self.rng.bool());
        let queue = reservation.as_ref().map_or(queue, |own| own.plan.to_string());
        let app = rig.submit(&user, &queue, |app| {
            app.reservation = reservation.map(|own| own.id);
            (app.priority, app.max_attempts) = (Some(self.rng.i32(0..2)), self.rng.u32(1..4));
            app.keep_containers = self.rng.bool();
            app.failure_window = self.pick(&[None, Some(Duration::from_secs(1))]);
            if self.rng.bool() {
                let rows = self.rows(1).into_iter().map(|row| Row { count: 1, ..row }).collect();
                managed(app, rows);
            }
        });
        self.apps.push(app);
        rig.register(app);
    }

    /// The rows of one ask. Only where `most` is above 1 may they lack the `*` row.
    fn rows(&mut self, most: u32) -> Vec<Row> {
        let mut places = Vec::from_iter((most == 1 || self.rng.u8(..8) > 0).then(|| "*".to_owned()));
        for _ in 0..self.pick(&[0, 0, 1, 3]) {
            let host = self.rng.u8(..7);
            places.extend([format!("h{host}"), format!("/r{}", host % 3)].into_iter().filter(|_| self.rng.u8(..6) > 0));
        }
        let (size, priority, request) = (self.size(), self.rng.i32(0..2), self.rng.i64(0..2));
        let (is_mixed, is_strict) = (self.rng.u8(..4) == 0, places.len() > 1 && self.rng.bool());
        let (label, constraint) = (self.label(), (self.rng.u8(..8) == 0).then(|| Arc::new(self.constraint())));
        let (tags, impatient) =
            (Vec::from_iter(self.rng.bool().then(|| "web".into())), most > 1 && self.rng.u8(..20) == 0);
        let write = |place: &String| {
            let mut row = row(place, self.rng.u32(..=most), if is_mixed { self.size() } else { size });
            (row.spec.priority, row.spec.request, row.relax) = (priority, request, !is_strict || self.rng.bool());
            row.spec = Spec {
                label: label.clone(),
                constraint: constraint.clone(),
                tags: tags.clone(),
                impatient,
                ..row.spec
            };
            row
        };
        places.iter().map(write).collect()
    }

    fn place(&mut self) -> String {
        self.pick(&["h0", "h1", "h2", "h3", "/r0"]).to_owned()
    }

    fn size(&mut self) -> Resource {
        Resource::new(1024 * self.pick(&[1, 1, 1, 2, 3, 6]), self.pick(&[1, 1, 2, 4]))
    }

    fn node_size(&mut self) -> Resource {
        Resource::new(self.pick(&[0, 2048, 4500, 8192, 8192, 16384]), self.pick(&[2, 8, 16]))
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        policies::pick(&mut self.rng, choices)
    }
}
