//! Over real RPC: the ops that saturating tenants get, as they count them, and the time that an admission takes.

mod rm;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use heddle_model::Resource;
use heddle_wire::proto;
use heddle_wire::rpc::Client;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::rm::{Rm, reserve};

const WARM: Duration = Duration::from_secs(5);
const MEASURED: Duration = Duration::from_secs(10);
const RESERVATIONS: i64 = 10_000;
const MONTH: i64 = 30 * 86_400;

/// A queue, how many AMs flood it, and the rows in each of their calls.
type Tenant<'a> = (&'a str, usize, usize);

#[tokio::main]
async fn main() -> Result<()> {
    let guarantees = [
        ("heddle.bandwidth.total", "4000"),
        ("heddle.queue.root.a.bandwidth.guaranteed", "3000"),
        ("heddle.queue.root.b.bandwidth.guaranteed", "1000"),
    ];
    for tenants in [[("a", 1, 0), ("b", 1, 0)], [("a", 1, 10), ("b", 16, 10)], [("a", 4, 100), ("b", 4, 1000)]] {
        let [a, b] = flood(&Rm::start(&guarantees).await?, tenants).await?;
        println!("Guarantees of 3000 and 1000, {tenants:?}: {a:.0} and {b:.0} ops/s, {:.2} to 1", a / b);
    }

    let rm = Rm::start(&[("heddle.queue.root.a.bandwidth.maximum", "2000")]).await?;
    let [a, b] = flood(&rm, [("a", 8, 20), ("b", 8, 1000)]).await?;
    println!("A maximum of 2000: {a:.0} ops/s, beside a queue with {b:.0}");

    let limits = ["guaranteed", "maximum"].map(|bound| format!("heddle.queue.root.plan.bandwidth.{bound}"));
    let rm = Rm::start(&limits.each_ref().map(|key| (&**key, "600"))).await?;
    let id = reserve(&mut rm.client("tenant"), "heddle.ops=500", 600, [0, 600]).await?.to_string();
    let [reserved, beside, b] = flood(&rm, [(&id, 1, 10), ("plan", 8, 10), ("b", 32, 1000)]).await?;
    println!(
        "500 booked of a plan's maximum of 600: {reserved:.0} ops/s, beside {beside:.0} in the plan and {b:.0} outside"
    );

    admit(&Rm::start(&[]).await?).await?;
    admit_open(&Rm::start(&[]).await?).await
}

/// The ops a second of each tenant.
async fn flood<const N: usize>(rm: &Rm, tenants: [Tenant<'_>; N]) -> Result<[f64; N]> {
    let (counts, mut callers, mut masters) = (tenants.map(|_| Arc::new(AtomicU64::new(0))), JoinSet::new(), Vec::new());
    for (&(queue, apps, rows), count) in tenants.iter().zip(&counts) {
        for _ in 0..apps {
            masters.push(call_without_pause(rm.master(queue).await?, rows, count.clone()));
        }
    }
    masters.into_iter().for_each(|master| _ = callers.spawn(master));
    sleep(WARM).await;
    counts.iter().for_each(|count| count.store(0, Relaxed));
    sleep(MEASURED).await;
    if let Some(ended) = callers.try_join_next() {
        bail!("an AM has failed: {ended:?}");
    }
    Ok(counts.map(|count| count.load(Relaxed) as f64 / MEASURED.as_secs_f64()))
}

async fn call_without_pause(mut master: Client, rows: usize, ops: Arc<AtomicU64>) -> Result<()> {
    let size = Some(Resource::new(1024, 1).into());
    let row = |host| proto::Ask { place: Some(format!("host{host}")), size: size.clone(), ..Default::default() };
    let mut request = proto::AllocateRequest { asks: (0..rows).map(row).collect(), ..Default::default() };
    loop {
        let count = Some(1 + request.response_id() % 2);
        request.asks.iter_mut().for_each(|ask| ask.count = count);
        request.response_id = master.call::<_, proto::AllocateReply>("allocate", &request).await?.response_id;
        ops.fetch_add(1 + rows as u64, Relaxed);
    }
}

/// Each has a queue of its own from the start, which is the dearest case.
async fn admit_open(rm: &Rm) -> Result<()> {
    let (mut client, mut times) = (rm.client("tenant"), Vec::new());
    for _ in 0..RESERVATIONS {
        let began = Instant::now();
        reserve(&mut client, "", 60, [0, 8 * 3600]).await?;
        times.push(began.elapsed());
    }
    let last = times.last_chunk_mut::<100>().expect("there are more");
    last.sort_unstable();
    println!("The last 100 of {RESERVATIONS} that are all open: median {:.1?}, longest {:.1?}", last[50], last[99]);
    Ok(())
}

async fn admit(rm: &Rm) -> Result<()> {
    let (mut client, began) = (rm.client("tenant"), Instant::now());
    for number in 0..RESERVATIONS {
        let (from, seconds) = (number * 7919 % MONTH * 263 % MONTH, 600 + number % 3000);
        reserve(&mut client, "", seconds, [from, from + 2 * seconds]).await?;
    }
    println!("{RESERVATIONS} reservations over a month were booked in {:.1?}", began.elapsed());
    for (name, window) in [("a night", 8 * 3600), ("the whole month", MONTH)] {
        let mut times = Vec::new();
        for _ in 0..100 {
            let began = Instant::now();
            reserve(&mut client, "", 7200, [0, window]).await?;
            times.push(began.elapsed());
        }
        times.sort_unstable();
        println!("One more, with a window of {name}: median {:.1?}, longest {:.1?}", times[50], times[99]);
    }
    Ok(())
}
