//! Finding whichever RM is active, through a failover or a restart.

use std::fmt::Display;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use heddle_auth::Protection;
use prost::Message;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::{CallError, Client, Login, class};

/// How long the RM that answered last may be silent before the others are asked too.
const HEAD_START: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);

/// One port of each of a cluster's RMs. It prints as `a:1`, or as `a:1 or b:1`.
///
/// A slow leader looks like a frozen one. So a question to a silent RM stays open while the others are asked, and the
/// first answer counts. A request may thus be carried out twice, which YARN's protocols allow for.
pub struct Rms {
    addresses: Vec<String>,
    /// The one that answered last.
    current: AtomicUsize,
    has_answered: AtomicBool,
    patience: Duration,
}

/// Calls one protocol on the active RM.
pub struct RmClient {
    rms: Rms,
    clients: Vec<Mutex<Client>>,
}

impl Rms {
    /// Each address is `host:port`. `patience` is how long to go on asking while none is active. A lone RM that has
    /// never answered gets none, since its address is most likely wrong.
    pub fn new(addresses: Vec<String>, patience: Duration) -> Rms {
        Rms { addresses, current: AtomicUsize::new(0), has_answered: AtomicBool::new(false), patience }
    }

    pub fn addresses(&self) -> &[String] {
        &self.addresses
    }

    /// The address of the one that answered last.
    pub fn current(&self) -> &str {
        self.addresses.get(self.current.load(Ordering::Relaxed)).map_or("", String::as_str)
    }

    /// `ask` takes the index of an address, and fails if that RM is not active. Without an answer, this gives each
    /// RM's last failure.
    pub async fn ask<T, E, F>(&self, ask: impl Fn(usize) -> F) -> Result<T, Vec<E>>
    where
        F: Future<Output = Result<T, E>>,
    {
        let is_doubtful = self.addresses.len() < 2 && !self.has_answered.load(Ordering::Relaxed);
        let (begun, patience) = (Instant::now(), if is_doubtful { Duration::ZERO } else { self.patience });
        let attempt = |at: usize, pause: Duration| {
            let asking = ask(at);
            async move {
                if !pause.is_zero() {
                    sleep(pause).await;
                }
                (at, pause, asking.await)
            }
        };
        let first = self.current.load(Ordering::Relaxed);
        let mut failures: Vec<Option<E>> = self.addresses.iter().map(|_| None).collect();
        let mut unasked: Vec<usize> = (0..failures.len()).filter(|&at| at != first).collect();
        let mut open = FuturesUnordered::from_iter([attempt(first, Duration::ZERO)]);
        while failures.iter().any(Option::is_none) || begun.elapsed() < patience {
            let ended = match unasked.is_empty() {
                true => open.next().await,
                false => timeout(HEAD_START, open.next()).await.unwrap_or(None),
            };
            match ended {
                Some((at, _, Ok(answer))) => {
                    self.current.store(at, Ordering::Relaxed);
                    self.has_answered.store(true, Ordering::Relaxed);
                    return Ok(answer);
                }
                Some((at, pause, Err(failure))) => {
                    failures[at] = Some(failure);
                    open.push(attempt(at, (pause * 2).clamp(FIRST_PAUSE, LONGEST_PAUSE)));
                }
                None => {}
            }
            while let Some(at) = unasked.pop() {
                open.push(attempt(at, Duration::ZERO));
            }
        }
        Err(failures.into_iter().flatten().collect())
    }

    /// What `ask`'s failures come to, on one line.
    pub fn summary(&self, failures: &[impl Display]) -> String {
        if let [only] = failures {
            return only.to_string();
        }
        let each = self.addresses.iter().zip(failures).map(|(address, failure)| format!("{address}: {failure}"));
        format!("none is active ({})", each.collect::<Vec<_>>().join("; "))
    }
}

impl Display for Rms {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.addresses.join(" or "))
    }
}

impl RmClient {
    /// The arguments are as for [`Rms::new`] and [`Client::new`]. There must be an address.
    pub fn new(addresses: Vec<String>, patience: Duration, protocol: &'static str, login: Login) -> RmClient {
        let clients =
            addresses.iter().map(|address| Mutex::new(Client::new(address, protocol, login.clone()))).collect();
        RmClient { rms: Rms::new(addresses, patience), clients }
    }

    /// As for [`Client::with_protection`].
    pub fn with_protection(self, levels: &[Protection]) -> RmClient {
        let clients = self.clients.into_iter().map(|client| Mutex::new(client.into_inner().with_protection(levels)));
        RmClient { clients: clients.collect(), ..self }
    }

    pub fn rms(&self) -> &Rms {
        &self.rms
    }

    pub fn set_patience(&mut self, patience: Duration) {
        self.rms.patience = patience;
    }

    /// Takes effect with the next connection.
    pub fn set_login(&mut self, login: Login) {
        self.clients.iter_mut().for_each(|client| client.get_mut().set_login(login.clone()));
    }

    /// Ends when the RM that answered last drops its connection, as it does when it dies or steps down.
    pub async fn hung_up(&mut self) {
        self.clients[self.rms.current.load(Ordering::Relaxed)].get_mut().hung_up().await;
    }

    pub async fn call<Request: Message, Reply: Message + Default>(
        &mut self,
        method: &str,
        request: &Request,
    ) -> Result<Reply, CallError> {
        let clients = &self.clients;
        let ask = |at: usize| async move {
            match clients[at].lock().await.call(method, request).await {
                Err(error) if is_absence(&error) => Err(error),
                answer => Ok(answer),
            }
        };
        self.rms.ask(ask).await.unwrap_or_else(|mut failures| {
            match failures.len() == 1 || failures.iter().all(|error| matches!(error, CallError::Kerberos(_))) {
                true => Err(failures.remove(0)),
                false => Err(io::Error::other(self.rms.summary(&failures)).into()),
            }
        })
    }
}

/// Whether an RM that is active might answer otherwise. Each has its own principal, which may have gone with it.
fn is_absence(error: &CallError) -> bool {
    matches!(error, CallError::Transport(_) | CallError::Kerberos(_))
        || error.is(class::STANDBY)
        || error.is(class::RETRIABLE)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_secs(60);

    /// How an RM behaves at so many milliseconds: how long it takes, and whether it is active.
    type Script = fn(u64) -> (u64, bool);
    const ACTIVE: Script = |_| (1, true);
    const DOWN: Script = |_| (0, false);
    const FROZEN: Script = |_| (60_000, false);

    fn rms(count: usize) -> Rms {
        Rms::new((0..count).map(|at| format!("rm{at}")).collect(), MINUTE)
    }

    /// Who answered, and after how many milliseconds.
    async fn ask(rms: &Rms, scripts: &[Script]) -> (Result<usize, String>, u64) {
        let begun = Instant::now();
        let now = move || begun.elapsed().as_millis() as u64;
        let play = |at: usize| async move {
            let (delay, is_active) = scripts[at](now());
            sleep(Duration::from_millis(delay)).await;
            if is_active { Ok(at) } else { Err("away") }
        };
        (rms.ask(play).await.map_err(|failures| rms.summary(&failures)), now())
    }

    #[tokio::test(start_paused = true)]
    async fn a_refusal_moves_on_at_once_and_the_answerer_is_asked_first_next_time() {
        let rms = rms(3);
        assert_eq!(ask(&rms, &[DOWN, DOWN, ACTIVE]).await, (Ok(2), 1));
        assert_eq!(ask(&rms, &[ACTIVE, ACTIVE, ACTIVE]).await, (Ok(2), 1));
        assert_eq!(rms.current(), "rm2");
    }

    #[tokio::test(start_paused = true)]
    async fn a_frozen_rm_is_left_for_its_successor_but_a_slow_one_is_heard() {
        let (answer, at) = ask(&rms(2), &[FROZEN, |now| (0, now >= 10_000)]).await;
        assert!(answer == Ok(1) && (10_000..=10_200).contains(&at), "{answer:?} at {at}");
        assert_eq!(ask(&rms(2), &[FROZEN, ACTIVE]).await, (Ok(1), 1001));
        assert_eq!(ask(&rms(2), &[|_| (5000, true), DOWN]).await, (Ok(0), 5000));
    }

    #[tokio::test(start_paused = true)]
    async fn a_lone_rm_is_waited_for_only_once_it_has_answered() {
        let (rms, restarting): (Rms, Script) = (rms(1), |now| (0, now >= 3000));
        assert_eq!(ask(&rms, &[restarting]).await, (Err("away".to_owned()), 0));
        assert_eq!(ask(&rms, &[ACTIVE]).await, (Ok(0), 1));
        let (answer, at) = ask(&rms, &[restarting]).await;
        assert!(answer == Ok(0) && (3000..=3200).contains(&at), "{answer:?} at {at}");
    }

    #[tokio::test(start_paused = true)]
    async fn patience_ends_with_every_rm_s_failure() {
        let (answer, at) = ask(&rms(2), &[DOWN, DOWN]).await;
        assert_eq!((answer, at / 1000), (Err("none is active (rm0: away; rm1: away)".to_owned()), 60));
    }
}
