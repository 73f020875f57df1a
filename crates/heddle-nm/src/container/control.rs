//! How the rest of the node steers a container, and how it learns of the end.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};

use heddle_model::ExitStatus;
use rustix::process::Signal;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

/// The kernel, too, merges signals that come faster than they are handled.
const MAX_PENDING_SIGNALS: usize = 16;

#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub(crate) status: ExitStatus,
    pub(crate) diagnostics: String,
}

pub(crate) struct Control {
    pub(super) stopping: CancellationToken,
    reason: OnceLock<Outcome>,
    memory_mib: AtomicI64,
    signals: mpsc::Sender<Signal>,
}

impl Outcome {
    pub(crate) fn new(status: ExitStatus, diagnostics: impl Into<String>) -> Outcome {
        Outcome { status, diagnostics: diagnostics.into() }
    }
}

impl Control {
    pub(crate) fn new(memory_mib: i64) -> (Arc<Control>, mpsc::Receiver<Signal>) {
        let (signals, receiver) = mpsc::channel(MAX_PENDING_SIGNALS);
        let (stopping, reason) = (CancellationToken::new(), OnceLock::new());
        (Arc::new(Control { stopping, reason, memory_mib: memory_mib.into(), signals }), receiver)
    }

    /// The first reason counts.
    pub(crate) fn stop(&self, reason: Outcome) {
        self.reason.get_or_init(|| reason);
        self.stopping.cancel();
    }

    pub(crate) fn is_stopping(&self) -> bool {
        self.reason.get().is_some()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        let _ = self.signals.try_send(signal);
    }

    pub(crate) fn set_memory(&self, mib: i64) {
        self.memory_mib.store(mib, Ordering::Relaxed);
    }

    pub(super) fn memory_bytes(&self) -> u64 {
        self.memory_mib.load(Ordering::Relaxed).cast_unsigned().saturating_mul(1 << 20)
    }

    pub(super) fn reason(&self) -> Option<Outcome> {
        self.reason.get().cloned()
    }
}
