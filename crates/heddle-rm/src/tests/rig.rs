//! An RM with no sockets and no thread. Its driver is turned by hand, and time passes only when a test says so.

use std::future::poll_fn;
use std::path::Path;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::task::Poll;
use std::time::{Duration, SystemTime};

use heddle_conf::RmSettings;
use heddle_model::Time;
use heddle_sched::Grant;
use heddle_wire::proto;
use heddle_wire::rpc::{Auth, RpcError, Service, decode, encode};
use prost::Message;
use tokio::runtime::{Builder, Runtime};
use tokio::time::{Instant, advance, sleep, sleep_until};

use crate::cluster::Cluster;
use crate::driver::Driver;
use crate::services::{AdminService, ClientService, MasterService, TrackerService};
use crate::stored::Origin;
use crate::{keys, liveness, refresh};

pub(super) type Master = <MasterService as Service>::Caller;

pub(super) const ADMIN: &str = "admin";
/// How long a call or a step may take, on the simulated clock.
pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub(super) struct Rig {
    pub(super) cluster: Arc<Cluster>,
    /// The AMs that the driver wants started.
    pub(super) launches: mpsc::Receiver<Grant>,
    pub(super) crank: Crank,
    runtime: Runtime,
}

/// Turns the driver when its thread would wake: for mail, or at the time that it asked for.
pub(super) struct Crank {
    /// While this is set, the core's thread takes no turn.
    pub(super) is_held: bool,
    cluster: Arc<Cluster>,
    driver: Arc<Driver>,
    due: Option<Instant>,
}

impl Rig {
    pub(super) fn start(folder: &Path) -> Rig {
        let runtime = Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        let settings = RmSettings::load(folder).unwrap_or_else(|error| panic!("{error}")).settings;
        let (sender, launches) = mpsc::channel();
        let crank = runtime.block_on(async {
            let cluster = Arc::new(Cluster::new(
                settings.clone(),
                super::gate(&settings),
                folder.to_owned(),
                &Origin::without_store(SystemTime::now().into()),
            ));
            let driver = Arc::new(Driver::new(cluster.clone(), move |grant| sender.send(grant).unwrap()));
            tokio::spawn(liveness::watch(cluster.clone()));
            tokio::spawn(keys::roll(cluster.clone()));
            tokio::spawn(refresh::watch_allocation_file(cluster.clone()));
            Crank { is_held: false, cluster, driver, due: Some(Instant::now()) }
        });
        Rig { cluster: crank.cluster.clone(), launches, crank, runtime }
    }

    /// Runs `work` to its end, with turns of the core whenever it waits.
    pub(super) fn run<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.runtime.block_on(async {
            let (mut work, started) = (pin!(work), Instant::now());
            loop {
                let progress = poll_fn(|context| Poll::Ready(work.as_mut().poll(context))).await;
                let turned = self.crank.turn_while_due();
                match progress {
                    Poll::Ready(result) => return result,
                    Poll::Pending if turned => {}
                    Poll::Pending => sleep(Duration::from_millis(1)).await,
                }
                assert!(started.elapsed() < PATIENCE, "a call was never answered");
            }
        })
    }

    pub(super) fn pass(&mut self, time: Duration) {
        self.runtime.block_on(async {
            let end = Instant::now() + time;
            while Instant::now() < end {
                sleep_until(self.crank.due.filter(|_| !self.crank.is_held).map_or(end, |due| due.min(end))).await;
                self.crank.turn_while_due();
            }
        });
    }

    pub(super) fn now(&self) -> Time {
        let _clock = self.runtime.enter();
        self.cluster.now()
    }

    /// Moves the clock while nothing in the RM runs.
    pub(super) fn stall(&mut self, time: Duration) {
        self.runtime.block_on(advance(time));
    }

    pub(super) fn client<R: Message + Default>(
        &mut self,
        user: &str,
        method: &str,
        request: &impl Message,
    ) -> Result<R, RpcError> {
        self.call_as(ClientService(self.cluster.clone()), user, method, request)
    }

    pub(super) fn admin(&mut self, method: &str, request: &impl Message) -> Result<(), RpcError> {
        let service = AdminService(self.cluster.clone());
        self.run(service.call(&ADMIN.into(), method, encode(request))).map(drop)
    }

    pub(super) fn tracker<R: Message + Default>(&mut self, method: &str, request: &impl Message) -> R {
        self.call_as(TrackerService(self.cluster.clone()), ADMIN, method, request).unwrap()
    }

    pub(super) fn master<R: Message + Default>(
        &mut self,
        master: &mut Master,
        method: &str,
        request: &impl Message,
    ) -> Result<R, RpcError> {
        let service = self.masters();
        decode(self.run(service.call(master, method, encode(request)))?)
    }

    /// What opening a connection with the token would do.
    pub(super) fn log_in(&self, token: &proto::Token) -> Result<Master, RpcError> {
        let (master, password) = self.masters().identify(&token.identifier)?;
        assert_eq!(token.password, password[..], "an AM's token has the wrong password");
        Ok(master)
    }

    fn masters(&self) -> MasterService {
        MasterService { cluster: self.cluster.clone(), driver: self.crank.driver.clone() }
    }

    fn call_as<S: Service, R: Message + Default>(
        &mut self,
        service: S,
        user: &str,
        method: &str,
        request: &impl Message,
    ) -> Result<R, RpcError> {
        let (Auth::User(admit) | Auth::UserOrDelegate(admit, _)) = S::AUTH else { panic!("{method} needs a token") };
        let mut caller = admit(&service, user.into())?;
        decode(self.run(service.call(&mut caller, method, encode(request)))?)
    }
}

impl Crank {
    /// Returns whether there was a turn.
    fn turn_while_due(&mut self) -> bool {
        let mut turns = 0;
        while !self.is_held
            && (self.cluster.inbox.len() > 0
                || self.cluster.inbox.is_urgent()
                || self.due.is_some_and(|due| due <= Instant::now()))
        {
            self.due = Instant::now().checked_add(self.driver.turn());
            self.driver.audit();
            turns += 1;
            assert!(turns < 1000, "the core never settles");
        }
        turns > 0
    }
}
