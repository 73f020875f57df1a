//! What lasts as long as the process: whether this RM is active, and what becomes of callers while it is not.

mod leadership;
mod ports;
mod rivals;
mod roles;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use heddle_auth::Gate;
use heddle_conf::{Address, RmSettings};
use heddle_store::Election;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

pub(crate) use self::leadership::{hold_alone, take_turns};
pub use self::ports::Addresses;
pub(crate) use self::ports::bind;
use self::rivals::Rivals;
use crate::View;
use crate::term::Term;

/// Stock clients give a connection a minute to answer.
const LONGEST_HOLD: Duration = Duration::from_secs(30);
const LOOK_AGAIN: Duration = Duration::from_millis(100);

pub struct Seat {
    /// As at start-up.
    settings: RmSettings,
    gate: Arc<Gate>,
    conf_dir: PathBuf,
    term: watch::Sender<Option<Arc<Term>>>,
    /// Whether it is to be active when it can. Administrators change this.
    is_willing: watch::Sender<bool>,
    election: Option<Election>,
    rivals: Rivals,
}

/// One spell as the active RM.
#[derive(Clone)]
pub struct Tenure(Arc<Term>);

impl Seat {
    pub(crate) fn new(settings: RmSettings, gate: Gate, conf_dir: PathBuf) -> std::io::Result<Seat> {
        let electing = settings.ha.as_ref().and_then(|ha| Some((ha.election.as_ref()?, &ha.id)));
        let election = electing.map(|(election, id)| Election::start(election, id)).transpose()?;
        Ok(Seat {
            rivals: Rivals::new(&settings, &gate),
            gate: gate.into(),
            term: watch::Sender::default(),
            is_willing: watch::Sender::new(election.is_some()),
            election,
            settings,
            conf_dir,
        })
    }

    pub fn settings(&self) -> &RmSettings {
        &self.settings
    }

    pub fn gate(&self) -> &Arc<Gate> {
        &self.gate
    }

    /// `None` for a standby.
    pub fn tenure(&self) -> Option<Tenure> {
        self.active().map(Tenure)
    }

    /// Waits until it is active.
    pub async fn next_tenure(&self) -> Tenure {
        Tenure(self.await_term().await)
    }

    /// The web address of another RM that is active now.
    pub async fn active_rival(&self) -> Option<Address> {
        self.rivals.active().await
    }

    /// Why the election is out of reach.
    pub fn election_trouble(&self) -> Option<String> {
        match &*self.election.as_ref()?.standing().borrow() {
            heddle_store::Standing::OutOfTouch(why) => Some(why.to_string()),
            _ => None,
        }
    }

    fn active(&self) -> Option<Arc<Term>> {
        self.term.borrow().clone().filter(|term| term.is_current())
    }

    async fn await_term(&self) -> Arc<Term> {
        let mut changes = self.term.subscribe();
        loop {
            if let Some(term) = self.active() {
                return term;
            }
            changes.changed().await.expect("the seat has the sender");
        }
    }

    /// Stock clients try the next RM at once, but sleep for up to a minute if that one refuses them too. So a caller is
    /// turned away only where another RM is active, and otherwise waits here for the election.
    async fn hold_caller(&self) -> Option<Arc<Term>> {
        let rival_leads = async {
            while self.rivals.active().await.is_none() {
                sleep(LOOK_AGAIN).await;
            }
        };
        tokio::select! {
            biased;
            term = self.await_term() => Some(term),
            _ = timeout(LONGEST_HOLD, rival_leads) => None,
        }
    }
}

impl Tenure {
    pub fn view(&self) -> View {
        View(self.0.cluster.clone())
    }

    /// Whether what is read from it may still be told to anyone.
    pub fn is_current(&self) -> bool {
        self.0.is_current()
    }

    pub fn over(&self) -> impl Future<Output = ()> + Send + use<> {
        self.0.cluster.over.child_token().cancelled_owned()
    }
}

impl PartialEq for Tenure {
    fn eq(&self, other: &Tenure) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}
