//! What the apps and nodes do. Events are made before the clock starts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use heddle_core::{Event, Exit, MasterNews, NodeNews};
use heddle_model::{AttemptId, Constraint, ExitStatus, Namespace, Resource, Scope, Time};
use heddle_sched::{Grant, Name, NodeKey, Place, Row, Spec};

use crate::cluster::{Cluster, Shape};

pub(crate) struct Cost {
    /// From the ask to the effect, for one container.
    pub(crate) grant_ns: f64,
    /// The same, with its launch and its exit.
    pub(crate) life_ns: f64,
    pub(crate) longest_turn: Duration,
}

const CONTAINER: Resource = Resource::new(1024, 1);
const LEAST_ROUNDS: usize = 5;
const LEAST_GRANTS: usize = 300_000;

/// All apps ask at once, and then all their containers end. The cost is that of the median round.
pub(crate) fn churn(shape: Shape) -> Cost {
    let mut cluster = Cluster::new(shape, CONTAINER * 4096);
    let per_app = shape.request_ids * shape.containers_per_ask as usize;
    let per_round = shape.users * per_app;
    for attempt in cluster.masters.clone() {
        let blacklisted = cluster.places[..shape.blacklisted].iter().map(|(host, _)| host.clone()).collect();
        time(&mut cluster, vec![Event::MasterNews { attempt, news: MasterNews { blacklisted, ..<_>::default() } }]);
    }
    if shape.contended {
        // It names no place and takes no other, so it is wanted for ever.
        let spec = Spec { size: CONTAINER, priority: 1, ..Spec::default() };
        let rows = vec![Row { spec, place: Place::Any, count: 1_000_000_000, relax: false }];
        let event = Event::MasterNews { attempt: cluster.masters[0], news: MasterNews { rows, ..<_>::default() } };
        time(&mut cluster, vec![event]);
    }
    let (mut grants, mut lives) = (Vec::new(), Vec::new());
    for round in 0..LEAST_ROUNDS.max(LEAST_GRANTS / per_round) {
        let asks = cluster.masters.iter().map(|&attempt| ask(&cluster, shape, attempt)).collect();
        let granting = time(&mut cluster, asks);
        let granted = std::mem::take(&mut cluster.granted);
        assert_eq!(granted.len(), per_round);
        let through = ((round + 1) * per_app) as i64;
        let heard = cluster.masters.iter().map(|&attempt| Event::Collected { attempt, through });
        let rest = heard.chain(by_node(&granted, launch)).chain(by_node(&granted, exit)).collect();
        grants.push(granting);
        lives.push(granting + time(&mut cluster, rest));
    }
    let median = |mut times: Vec<Duration>| {
        times.sort_unstable();
        times[times.len() / 2].as_nanos() as f64 / per_round as f64
    };
    Cost { grant_ns: median(grants), life_ns: median(lives), longest_turn: cluster.longest_turn }
}

/// Half the queues fill the cluster, and then the others ask for all of it. For a minute, a thousandth of the
/// containers ends every tenth of a second. Both costs are all of that, over the grants that it led to.
pub(crate) fn contend(shape: Shape) -> Cost {
    const PER_NODE: usize = 32;
    let mut cluster = Cluster::new(shape, CONTAINER * PER_NODE as i64);
    let shape = Shape { containers_per_ask: 1_000_000, ..shape };
    let asks_of_half = |cluster: &Cluster, half: usize| {
        cluster.masters.iter().skip(half).step_by(2).map(|&attempt| ask(cluster, shape, attempt)).collect()
    };
    let early = asks_of_half(&cluster, 0);
    time(&mut cluster, early);
    let (mut late, mut running) = (asks_of_half(&cluster, 1), Vec::new());
    let (mut rng, mut spent, mut grants) = (fastrand::Rng::with_seed(1), Duration::ZERO, 0);
    for tick in 0..600 {
        let launches = by_node(&cluster.granted, launch).collect();
        running.append(&mut cluster.granted);
        let launching = time(&mut cluster, launches);
        if tick == 0 {
            cluster.longest_turn = Duration::ZERO;
        } else {
            spent += launching;
        }
        let ending = (0..shape.nodes * PER_NODE / 1000).map(|_| running.swap_remove(rng.usize(..running.len())));
        let events = by_node(&ending.collect::<Vec<_>>(), exit).chain(std::mem::take(&mut late)).collect();
        cluster.core.advance_to(Time(100 * tick));
        spent += time(&mut cluster, events);
        grants += cluster.granted.len();
    }
    assert!(cluster.killed > 0);
    let each = spent.as_nanos() as f64 / grants as f64;
    Cost { grant_ns: each, life_ns: each, longest_turn: cluster.longest_turn }
}

fn time(cluster: &mut Cluster, events: Vec<Event>) -> Duration {
    let began = Instant::now();
    events.into_iter().for_each(|event| cluster.core.handle(event).unwrap());
    cluster.settle();
    began.elapsed()
}

fn ask(cluster: &Cluster, shape: Shape, attempt: AttemptId) -> Event {
    let mut rows = Vec::new();
    for request in 0..shape.request_ids {
        let mut spec = Spec { size: CONTAINER, request: request as i64, ..Spec::default() };
        if shape.constrained {
            let (scope, namespace, tags) = (Scope::Node, Namespace::Own, vec![Name::from("web")]);
            spec.tags = tags.clone();
            spec.constraint = Some(Arc::new(Constraint::Tags { scope, namespace, tags, least: 0, most: 0 }));
        }
        let row = |place| Row { spec: spec.clone(), place, count: shape.containers_per_ask, relax: !shape.strict };
        if shape.strict {
            let (host, rack) = &cluster.places[(attempt.app.number as usize * 7 + request) % shape.nodes];
            rows.extend([host, rack].map(|name| row(Place::Named(name.clone()))));
        }
        rows.push(row(Place::Any));
    }
    Event::MasterNews { attempt, news: MasterNews { rows, ..MasterNews::default() } }
}

fn by_node(grants: &[Grant], report: fn(&mut NodeNews, &Grant)) -> impl Iterator<Item = Event> + use<> {
    let mut all = BTreeMap::<NodeKey, NodeNews>::new();
    grants.iter().for_each(|grant| report(all.entry(grant.node).or_default(), grant));
    all.into_iter().map(|(node, news)| Event::NodeNews { node, news })
}

fn launch(news: &mut NodeNews, grant: &Grant) {
    news.launched.push(grant.id);
}

fn exit(news: &mut NodeNews, grant: &Grant) {
    news.exited.push(Exit { container: grant.id, status: ExitStatus(0), diagnostics: String::new() });
}
