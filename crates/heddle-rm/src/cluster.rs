//! What the services, the driver and the background tasks share.
//!
//! Locks nest in the order of the fields, then an app's or a node's own lock, then the inbox's. Only the first two
//! are held across an `await`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use heddle_auth::Gate;
use heddle_conf::{HostLists, RmSettings};
use heddle_model::{ReservationId, ResourceTypes, Time};
use heddle_plan::Reservation;
use heddle_sched::Books;
use parking_lot::RwLock;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::apps::AppTable;
use crate::budgets::Budgets;
use crate::inbox::Inbox;
use crate::keys::Keys;
use crate::liveness::Ticks;
use crate::meters::Meters;
use crate::nodes::NodeTable;
use crate::racks::RackScript;
use crate::stored::{Entry, Journal, LabelKeeper, Origin, Roster};
use crate::text::tail;
use crate::tokens::{Delegations, Renewals};
use crate::waiting::Sampler;

pub(crate) struct Cluster {
    /// As at start-up. What a refresh can change is in the fields below, with the policy in `books`.
    pub(crate) settings: RmSettings,
    pub(crate) conf_dir: PathBuf,
    pub(crate) gate: Arc<Gate>,
    /// Ends with the term.
    pub(crate) over: CancellationToken,
    /// Part of every app's id, and the RM's own id in tokens.
    pub(crate) id: i64,
    /// As the store gave it.
    pub(crate) dynasty: u64,
    pub(crate) started: Time,
    clock: Instant,
    pub(crate) max_record_bytes: usize,
    pub(crate) ticks: Ticks,
    pub(crate) rack_script: RackScript,
    /// `None` where log aggregation is off.
    pub(crate) archive: Option<heddle_logs::Archive>,
    /// Held for the length of an operator's change, so that they come one at a time.
    pub(crate) administration: tokio::sync::Mutex<()>,
    pub(crate) sampler: tokio::sync::Mutex<Sampler>,
    pub(crate) hosts: RwLock<HostLists>,
    pub(crate) apps: RwLock<AppTable>,
    pub(crate) nodes: RwLock<NodeTable>,
    /// A copy, no older than any effect that has been filed.
    pub(crate) books: RwLock<Books>,
    pub(crate) reservations: RwLock<BTreeMap<ReservationId, Arc<Reservation>>>,
    pub(crate) reservations_issued: AtomicI64,
    pub(crate) keys: RwLock<Keys>,
    pub(crate) delegations: parking_lot::Mutex<Delegations>,
    /// `None` without Kerberos.
    pub(crate) renewals: Option<Renewals>,
    pub(crate) budgets: Budgets,
    pub(crate) inbox: Inbox,
    pub(crate) meters: parking_lot::Mutex<Meters>,
    pub(crate) roster: Arc<Roster>,
    pub(crate) journal: Arc<Journal<Entry>>,
    pub(crate) label_keeper: LabelKeeper,
}

impl Cluster {
    pub(crate) fn new(settings: RmSettings, gate: Arc<Gate>, conf_dir: PathBuf, origin: &Origin) -> Cluster {
        let journal = Arc::new(Journal::new(origin.max_record_bytes.is_some()));
        let roster = Arc::new(Roster::new(journal.clone()));
        let keys = RwLock::new(Keys::random(crate::keys::master_bytes(&settings)));
        Cluster {
            hosts: RwLock::new(settings.hosts.clone()),
            gate,
            over: CancellationToken::new(),
            delegations: parking_lot::Mutex::default(),
            renewals: Renewals::new(&settings, origin.id),
            budgets: Budgets::new(&settings),
            rack_script: RackScript::new(),
            archive: settings.aggregation.as_ref().map(heddle_logs::Archive::new),
            administration: tokio::sync::Mutex::default(),
            sampler: tokio::sync::Mutex::default(),
            label_keeper: LabelKeeper::new(&settings),
            settings,
            conf_dir,
            id: origin.id,
            dynasty: origin.dynasty,
            started: origin.started,
            clock: Instant::now(),
            max_record_bytes: origin.max_record_bytes.unwrap_or_default(),
            ticks: Ticks::default(),
            apps: RwLock::default(),
            nodes: RwLock::new(NodeTable::new(roster.clone())),
            books: RwLock::default(),
            reservations: RwLock::default(),
            reservations_issued: AtomicI64::default(),
            keys,
            inbox: Inbox::default(),
            meters: parking_lot::Mutex::default(),
            roster,
            journal,
        }
    }

    /// It never jumps, whatever is done to the machine's clock.
    pub(crate) fn now(&self) -> Time {
        self.started + self.clock.elapsed()
    }

    /// No refresh changes them.
    pub(crate) fn resource_types(&self) -> &ResourceTypes {
        &self.settings.policy.resource_types
    }

    /// Keeps the end of a peer's diagnostics, where the cause usually is.
    pub(crate) fn shorten(&self, diagnostics: String) -> String {
        let limit = self.settings.max_diagnostics_chars;
        if diagnostics.len() <= limit {
            return diagnostics;
        }
        format!("...{}", tail(&diagnostics, limit))
    }
}
