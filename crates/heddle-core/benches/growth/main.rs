//! Times the core alone, and grows one thing at a time. An argument chooses the series whose names contain it.

mod cluster;
mod loads;

use crate::cluster::Shape;
use crate::loads::Cost;

/// As in the binary.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BASE: Shape = Shape {
    nodes: 1000,
    queues: 100,
    users: 1000,
    idle_apps: 0,
    request_ids: 1,
    containers_per_ask: 10,
    strict: false,
    constrained: false,
    blacklisted: 0,
    preempts: false,
    contended: true,
};

const LARGE: Shape = Shape { nodes: 10_000, queues: 1000, ..BASE };

/// Neighbours on a shared machine can halve its speed for seconds, so sizes take turns and the best try counts.
const TRIES: usize = 5;

type Series = (&'static str, &'static [usize], fn(usize) -> Shape);

const SERIES: [Series; 11] = [
    ("users, 1,000 queues, with room", &[10_000], |users| Shape { users, contended: false, ..LARGE }),
    ("users, 1,000 queues, contended", &[10_000], |users| Shape { users, ..LARGE }),
    ("nodes", &[1000, 10_000, 100_000], |nodes| Shape { nodes, ..BASE }),
    ("queues", &[10, 100, 1000, 10_000], |queues| Shape { queues, users: 10_000, ..BASE }),
    ("users", &[100, 1000, 10_000, 100_000], |users| Shape { users, ..BASE }),
    ("idle apps", &[1000, 10_000, 100_000], |idle_apps| Shape { idle_apps, ..BASE }),
    ("request ids of each app", &[10, 100, 1000, 10_000], |request_ids| Shape {
        request_ids,
        users: 10,
        containers_per_ask: 1,
        ..BASE
    }),
    ("strict asks", &[1000, 10_000, 100_000], |asks| Shape {
        request_ids: asks / 100,
        users: 100,
        containers_per_ask: 1,
        strict: true,
        ..BASE
    }),
    ("apps with anti-affinity", &[10, 100, 1000], |users| Shape { users, constrained: true, ..BASE }),
    ("blacklisted of 10,000 nodes", &[10, 100, 1000], |blacklisted| Shape {
        blacklisted,
        nodes: 10_000,
        users: 100,
        ..BASE
    }),
    ("full nodes, with preemption", &[100, 1000, 10_000], |nodes| Shape { nodes, users: 100, preempts: true, ..BASE }),
];

fn main() {
    let wanted = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    println!(
        "{:<38}{:>12}{:>13}{:>10}{:>8}{:>14}{:>14}",
        "", "grants/s", "slowest try", "ns each", "growth", "with its end", "longest turn"
    );
    for (name, sizes, shape_of) in SERIES.into_iter().filter(|(name, ..)| name.contains(&wanted)) {
        let measure = |shape: Shape| if shape.preempts { loads::contend(shape) } else { loads::churn(shape) };
        let mut costs: Vec<Vec<Cost>> = sizes.iter().map(|_| Vec::new()).collect();
        for _ in 0..TRIES {
            costs.iter_mut().zip(sizes).for_each(|(tries, &size)| tries.push(measure(shape_of(size))));
        }
        let mut before = None;
        for (mut tries, size) in costs.into_iter().zip(sizes) {
            tries.sort_by(|one, other| one.grant_ns.total_cmp(&other.grant_ns));
            let (Cost { grant_ns, life_ns, longest_turn }, slowest) = (&tries[0], 1e9 / tries[TRIES - 1].grant_ns);
            let growth = before.replace(*grant_ns).map(|before| format!("{:.2}x", grant_ns / before));
            let (rate, growth) = (1e9 / grant_ns, growth.unwrap_or_default());
            let rest = format!("{grant_ns:>10.0}{growth:>8}{life_ns:>14.0}{longest_turn:>14.1?}");
            println!("{size:>7} {name:<30}{rate:>12.0}{slowest:>13.0}{rest}");
        }
    }
}
