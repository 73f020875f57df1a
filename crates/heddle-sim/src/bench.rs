//! The phases of a run: nodes join, apps join, the cluster fills, the load warms up, and it is measured.

mod recovery;

use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{panic, process};

use heddle_wire::proto;
use indicatif::HumanCount;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::charges::Charges;
use crate::line::{Line, PATIENCE};
use crate::load::Work;
use crate::meters::{Counter, Meters};
use crate::node::{self, Life};
use crate::port::Ports;
use crate::progress::Progress;
use crate::report::RmUsage;
use crate::usage::{Series, Usage};
use crate::world::{Stage, World};
use crate::{Error, Load, Report, Target, clean_up, tenants};

/// The load goes on from [`set_up`](Bench::set_up) until [`clean_up`](Bench::clean_up), or until this is dropped.
pub struct Bench {
    world: Arc<World>,
    tasks: JoinSet<Result<(), Error>>,
}

/// A load that is ready to be measured.
pub struct SetUp {
    joining: Duration,
    fill: Option<Duration>,
    /// What a new RM must come to know, if one is awaited.
    charges: Option<Charges>,
}

/// The running totals at one moment.
struct Reading {
    at: Instant,
    completed: u64,
    apps_finished: u64,
    apps_accepted: u64,
    runaway_calls: u64,
    rm: Option<Usage>,
    generator: Usage,
}

/// How often a count is looked at, which is also how exactly the time to fill is known.
const COUNT_TICK: Duration = Duration::from_millis(10);
const CLOCK_TICK: Duration = Duration::from_millis(100);
/// How long a clean-up waits for submissions and registrations that are under way.
const ADDITION_PATIENCE: Duration = Duration::from_secs(10);

impl Bench {
    pub fn new(load: Load, target: Target) -> Bench {
        Bench { world: Arc::new(World::new(load, &target)), tasks: JoinSet::new() }
    }

    /// Shows its progress on standard error. Call it once, and then `measure`; each may be dropped at any point.
    pub async fn set_up(&mut self) -> Result<SetUp, Error> {
        let (world, began) = (self.world.clone(), Instant::now());
        let (load, meters) = (&world.load, &world.meters);
        world.pid.map(Usage::of).transpose()?;
        refuse_real_nodes(&world.ports).await?;
        world.ports.set_patient(true);
        for link in 0..load.node_links() {
            self.tasks.spawn(node::serve(world.clone(), link));
        }
        self.count_up("registering nodes", &meters.nodes_registered, load.nodes).await?;
        let apps = self.start_tenants();
        self.count_up("starting apps", &meters.apps_registered, apps).await?;

        let asked = Instant::now();
        world.stage.send_replace(Stage::Asking);
        match load.work {
            Work::Hold(each) => self.count_up("filling the nodes", &meters.granted, load.apps * each).await?,
            Work::Churn(_) => self.count_up("the first container", &meters.completed, 1).await?,
            Work::Short(_) => self.count_up("the first app", &meters.apps_finished, 1).await?,
            Work::Submit(_) => self.count_up("the first app", &meters.apps_accepted, 1).await?,
        }
        let fill = matches!(load.work, Work::Hold(_)).then(|| asked.elapsed());
        world.stage.send_replace(Stage::Filled);

        // Submitted apps stay, so a fast RM would otherwise be measured with many more of them.
        let most_apps = matches!(load.work, Work::Submit(_)).then_some(load.apps as u64);
        self.watch("warming up", load.warm_up, most_apps).await?;
        let charges = load.awaits_restart().then(|| Charges::on_nodes(&world)).transpose()?;
        if let Some(charges) = &charges {
            self.tasks.spawn(charges.clone().confirm(world.clone()));
            self.count_up("checking charges", &meters.apps_charged, load.apps).await?;
            [&meters.apps_charged, &meters.nodes_rejoined, &meters.apps_rejoined].into_iter().for_each(Counter::reset);
        }
        Ok(SetUp { joining: asked - began, fill, charges })
    }

    /// `restarted` is when the caller started a new RM, if it has.
    pub async fn measure(&mut self, set_up: SetUp, restarted: Option<Instant>) -> Result<Report, Error> {
        let world = self.world.clone();
        let (load, meters) = (&world.load, &world.meters);
        let (is_short, is_submit) = (matches!(load.work, Work::Short(_)), matches!(load.work, Work::Submit(_)));
        for timings in [&meters.heartbeat, &meters.allocate, &meters.grant] {
            timings.take();
        }
        let first = Reading::take(&world)?;
        let most_apps = (is_short || is_submit).then_some(load.apps as u64);
        let (mut memory, recovery) = match set_up.charges {
            Some(charges) => (Series::new(), Some(self.time_recovery(charges, restarted).await?)),
            None => (self.watch("measuring", load.duration, most_apps).await?, None),
        };
        let last = Reading::take(&world)?;
        world.ports.ensure_present()?;
        // An ask that is never granted must not look better than one that is granted late.
        if let Some(sent) = *meters.open_ask.lock() {
            meters.grant.record_since(sent);
        }

        let seconds = (last.at - first.at).as_secs_f64();
        let rate = |of: fn(&Reading) -> u64| (of(&last) - of(&first)) as f64 / seconds;
        let cores = |first: &Usage, last: &Usage| (last.cpu_seconds - first.cpu_seconds) / seconds;
        let heartbeat_ms = meters.heartbeat.take();
        let heartbeats_due = seconds / load.heartbeat.as_secs_f64() * load.nodes as f64;
        let rm = first.rm.as_ref().zip(last.rm.as_ref()).map(|(before, after)| {
            memory.push(last.at - first.at, after.resident_mib);
            RmUsage { cores: cores(before, after), peak_mib: after.peak_mib, resident_mib: memory.samples }
        });
        Ok(Report {
            load: load.name.to_string(),
            nodes: load.nodes,
            apps: load.apps,
            setup_s: set_up.joining.as_secs_f64(),
            fill_s: set_up.fill.map(|fill| fill.as_secs_f64()),
            measured_s: seconds,
            containers_per_s: (most_apps.is_none() && recovery.is_none()).then(|| rate(|reading| reading.completed)),
            apps_finished: is_short.then(|| last.apps_finished - first.apps_finished),
            apps_per_s: is_short.then(|| rate(|reading| reading.apps_finished)),
            submissions_per_s: is_submit.then(|| rate(|reading| reading.apps_accepted)),
            recovery,
            runaway_calls_per_s: (load.runaways() > 0).then(|| rate(|reading| reading.runaway_calls)),
            heartbeats_served: heartbeat_ms.as_ref().map_or(0.0, |calls| calls.count as f64 / heartbeats_due),
            heartbeat_ms,
            allocate_ms: meters.allocate.take(),
            grant_ms: meters.grant.take(),
            rm,
            generator_cores: cores(&first.generator, &last.generator),
            nodes_rejoined: meters.nodes_rejoined.get(),
            apps_rejoined: meters.apps_rejoined.get(),
            grants_checked: meters.granted.get(),
            tokens_verified: meters.tokens_verified.get(),
        })
    }

    /// Ends the load, kills its apps and unregisters its nodes.
    pub async fn clean_up(mut self) -> Result<(), Error> {
        let no_more = timeout(ADDITION_PATIENCE, self.world.additions.write()).await;
        self.tasks.shutdown().await;
        drop(no_more);
        self.world.ports.set_patient(false);
        clean_up::run(&self.world).await
    }

    /// Returns how many apps must register before any asks.
    fn start_tenants(&mut self) -> usize {
        let (world, tasks) = (&self.world, &mut self.tasks);
        let load = &world.load;
        let (wanted, life, quiet_apps) = match load.work {
            Work::Churn(wanted) => (wanted, Life::Brief, 0),
            Work::Hold(wanted) => (wanted, Life::Endless, usize::from(!load.awaits_restart())),
            Work::Short(at_once) => {
                (0..at_once).for_each(|worker| _ = tasks.spawn(tenants::short_apps(world.clone(), worker, at_once)));
                return 1;
            }
            Work::Submit(at_once) => {
                (0..at_once).for_each(|worker| _ = tasks.spawn(tenants::submitter(world.clone(), worker, at_once)));
                return 0;
            }
        };
        (0..load.apps).for_each(|number| _ = tasks.spawn(tenants::busy(world.clone(), number, wanted, life)));
        (0..load.idle_apps()).for_each(|number| _ = tasks.spawn(tenants::idle(world.clone(), number)));
        (0..quiet_apps).for_each(|_| _ = tasks.spawn(tenants::quiet(world.clone())));
        (0..load.runaways()).for_each(|_| _ = tasks.spawn(tenants::runaway(world.clone())));
        (0..load.listers()).for_each(|_| _ = tasks.spawn(tenants::lister(world.clone())));
        load.apps + load.idle_apps() + quiet_apps + load.runaways()
    }

    /// Waits for `counter` to reach `total`, for as long as it keeps moving.
    async fn count_up(&mut self, what: &'static str, counter: &Counter, total: usize) -> Result<(), Error> {
        let total = total as u64;
        let mut progress = Progress::start(what, total);
        let (mut done, mut moved) = (0, Instant::now());
        while done < total {
            self.pause(COUNT_TICK).await?;
            match counter.get() {
                now if now > done => (done, moved) = (now, Instant::now()),
                _ if moved.elapsed() > PATIENCE => return Err(Error::Stalled { what, done, total, waited: PATIENCE }),
                _ => {}
            }
            progress.show(done, format!("{} of {}", HumanCount(done), HumanCount(total)));
        }
        Ok(())
    }

    /// Lets the load run for `duration`, or until `apps` more have finished or been accepted.
    /// Returns the RM's memory meanwhile.
    async fn watch(&mut self, what: &'static str, duration: Duration, apps: Option<u64>) -> Result<Series, Error> {
        const WHOLE: u64 = 1000;
        let world = self.world.clone();
        let (counter, unit) = pace(&world.load, &world.meters);
        let (mut progress, mut memory) = (Progress::start(what, WHOLE), Series::new());
        let (began, before) = (Instant::now(), counter.get());
        loop {
            let (elapsed, done) = (began.elapsed(), counter.get() - before);
            if let Some(pid) = world.pid.filter(|_| memory.is_due(elapsed)) {
                memory.push(elapsed, Usage::of(pid)?.resident_mib);
            }
            if elapsed >= duration || apps.is_some_and(|apps| done >= apps) {
                return Ok(memory);
            }
            let share = elapsed.div_duration_f64(duration).max(apps.map_or(0.0, |apps| done as f64 / apps as f64));
            let rate = HumanCount((done as f64 / elapsed.max(CLOCK_TICK).as_secs_f64()) as u64);
            let resident = memory.samples.last().map(|(_, mib)| format!(", RM at {mib:.0} MiB")).unwrap_or_default();
            progress.show((share * WHOLE as f64) as u64, format!("{rate} {unit} a second{resident}"));
            self.pause(CLOCK_TICK.min(duration - elapsed)).await?;
        }
    }

    /// Sleeps, unless a task fails.
    async fn pause(&mut self, time: Duration) -> Result<(), Error> {
        match timeout(time, self.tasks.join_next()).await {
            Ok(Some(Ok(outcome))) => outcome,
            Ok(Some(Err(fault))) => panic::resume_unwind(fault.into_panic()),
            Ok(None) | Err(_) => Ok(()),
        }
    }
}

impl Reading {
    fn take(world: &World) -> Result<Reading, Error> {
        Ok(Reading {
            at: Instant::now(),
            completed: world.meters.completed.get(),
            apps_finished: world.meters.apps_finished.get(),
            apps_accepted: world.meters.apps_accepted.get(),
            runaway_calls: world.meters.runaway_calls.get(),
            rm: world.pid.map(Usage::of).transpose()?,
            generator: Usage::of(process::id())?,
        })
    }
}

/// What shows how fast a load is going, and its name.
fn pace<'m>(load: &Load, meters: &'m Meters) -> (&'m Counter, &'static str) {
    match load.work {
        Work::Churn(_) | Work::Hold(_) => (&meters.completed, "containers"),
        Work::Short(_) => (&meters.apps_finished, "apps"),
        Work::Submit(_) => (&meters.apps_accepted, "apps"),
    }
}

async fn refuse_real_nodes(ports: &Ports) -> Result<(), Error> {
    let reply: proto::ClusterMetricsReply =
        Line::client(ports, "yarn").call("getClusterMetrics", &proto::Empty {}).await?;
    match reply.nodes.unwrap_or_default().registered() {
        0 => Ok(()),
        count => Err(Error::HasNodes(count)),
    }
}
