//! One term of the real RM, with no thread and no socket. Nothing in it runs unless it is polled.

use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use heddle_conf::RmSettings;
use heddle_model::Time;
use heddle_sched::Grant;
use heddle_store::Store;
use heddle_wire::rpc::{RpcError, Service};
use tokio::time::Instant;

use super::disk::Handle;
use super::wire::{Peer, Reply, Request};
use crate::cluster::Cluster;
use crate::driver::Driver;
use crate::services::{ClientService, MasterService, TrackerService};
use crate::stored::{self, Origin, Writer};
use crate::{keys, liveness};

type Work<T> = Pin<Box<dyn Future<Output = T>>>;

pub(super) struct Rm {
    pub(super) term: usize,
    pub(super) cluster: Arc<Cluster>,
    /// The AMs that it has yet to start.
    pub(super) to_launch: Vec<Grant>,
    launches: mpsc::Receiver<Grant>,
    driver: Arc<Driver>,
    due: Option<Instant>,
    /// `None` once it serves.
    recovery: Option<Work<()>>,
    /// `None` once it has been fenced.
    writer: Option<Work<heddle_store::Error>>,
    chores: Vec<Work<()>>,
    calls: Vec<Work<Reply>>,
}

impl Rm {
    pub(super) fn start(settings: &RmSettings, store: Handle, wall_clock: Time) -> Rm {
        let (term, contents) = (store.term, store.disk.lock().hand_to(store.term));
        let origin = Origin::after(&contents, store.max_record_bytes(), wall_clock).unwrap();
        let cluster =
            Arc::new(Cluster::new(settings.clone(), crate::tests::gate(settings), Default::default(), &origin));
        let (sender, launches) = mpsc::channel();
        let driver = Arc::new(Driver::new(cluster.clone(), move |grant| sender.send(grant).unwrap()));
        let own = cluster.clone();
        let recovery = async move {
            stored::restore(&own, contents).await;
            own.settle_store().await;
        };
        Rm {
            term,
            to_launch: Vec::new(),
            launches,
            driver,
            due: None,
            recovery: Some(Box::pin(recovery)),
            writer: Some(Box::pin(Writer::new(cluster.clone(), store).run())),
            chores: vec![
                Box::pin(stored::wait_for_nodes(cluster.clone())),
                Box::pin(liveness::watch(cluster.clone())),
                Box::pin(keys::roll(cluster.clone())),
            ],
            calls: Vec::new(),
            cluster,
        }
    }

    pub(super) fn is_serving(&self) -> bool {
        self.recovery.is_none() && self.writer.is_some()
    }

    pub(super) fn accept(&mut self, request: Request) {
        let (cluster, driver) = (self.cluster.clone(), self.driver.clone());
        let Request { from: to, serial, method, .. } = request;
        self.calls.push(Box::pin(async move {
            Reply { to, serial, method, outcome: serve(cluster, driver, request).await }
        }));
    }

    /// Lets everything run `rounds` times, so that a crash can come between any two of its parts.
    pub(super) fn run(&mut self, rounds: u32) -> Vec<Reply> {
        let mut replies = Vec::new();
        for _ in 0..rounds {
            self.recovery.take_if(|recovery| poll(recovery).is_ready());
            self.writer.take_if(|writer| poll(writer).is_ready());
            if self.is_serving() {
                self.chores.retain_mut(|chore| poll(chore).is_pending());
                self.calls.retain_mut(|call| poll(call).map(|reply| replies.push(reply)).is_pending());
            }
            if !self.cluster.inbox.is_urgent() && self.due.is_none_or(|due| due > Instant::now()) {
                break;
            }
            self.due = Instant::now().checked_add(self.driver.turn());
            self.driver.audit();
        }
        self.to_launch.extend(self.launches.try_iter());
        replies
    }
}

async fn serve(cluster: Arc<Cluster>, driver: Arc<Driver>, request: Request) -> Result<Bytes, RpcError> {
    let Request { from, method, body, token, .. } = request;
    match from {
        Peer::Node(_) => TrackerService(cluster).call(&mut (), method, body).await,
        Peer::Client(_) => ClientService(cluster).call(&mut "user".into(), method, body).await,
        Peer::Master(_) => {
            let (service, token) = (MasterService { cluster, driver }, token.unwrap());
            let (mut master, password) = service.identify(&token.identifier)?;
            assert_eq!(token.password, password[..]);
            service.call(&mut master, method, body).await
        }
    }
}

fn poll<T>(work: &mut Work<T>) -> Poll<T> {
    work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}
