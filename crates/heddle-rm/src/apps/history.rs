//! The containers of an app that have ended, so that their logs can still be found.

use std::collections::VecDeque;
use std::sync::Arc;

use heddle_core::Exit;
use heddle_model::{ExitStatus, Serial, Time};
use heddle_sched::{NodeKey, Spec, Usage};

use crate::text::tail;

/// Failures have a list of their own, so that no number of successes pushes one out.
const FAILED_KEPT: usize = 64;
/// The first failures often explain the later ones, so these stay.
const FIRST_FAILED_KEPT: usize = 8;
const OTHERS_KEPT: usize = 256;
const DIAGNOSTICS_BYTES: usize = 2048;

/// AMs' containers are not here: their attempts' records have them.
#[derive(Default)]
pub(crate) struct History {
    failed: VecDeque<Past>,
    others: VecDeque<Past>,
    /// How many have been pushed out.
    pub(crate) forgotten: u64,
    pub(crate) preempted: Usage,
}

#[derive(Clone)]
pub(crate) struct Past {
    pub(crate) serial: Serial,
    pub(crate) node: NodeKey,
    pub(crate) spec: Arc<Spec>,
    pub(crate) granted_at: Time,
    pub(crate) ended_at: Time,
    pub(crate) status: ExitStatus,
    /// Shared, so that a reader copies nothing while it holds the app's lock.
    pub(crate) diagnostics: Option<Arc<str>>,
}

impl History {
    /// Once its lists are full, this allocates only for diagnostics.
    pub(crate) fn add(&mut self, exit: &Exit, node: NodeKey, spec: &Arc<Spec>, granted_at: Time, now: Time) {
        let (status, text) = (exit.status, &exit.diagnostics);
        if status == ExitStatus::PREEMPTED {
            self.preempted += Usage { amount: spec.size, containers: 1 };
        }
        let (list, most, oldest) = match is_failure(status) {
            true => (&mut self.failed, FAILED_KEPT, FIRST_FAILED_KEPT),
            false => (&mut self.others, OTHERS_KEPT, 0),
        };
        if list.len() == most {
            list.remove(oldest);
            self.forgotten += 1;
        }
        let (serial, diagnostics) =
            (exit.container.into(), (!text.is_empty()).then(|| tail(text, DIAGNOSTICS_BYTES).into()));
        list.push_back(Past { serial, node, spec: spec.clone(), granted_at, ended_at: now, status, diagnostics });
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Past> {
        self.failed.iter().chain(&self.others)
    }
}

fn is_failure(status: ExitStatus) -> bool {
    use ExitStatus as Exit;
    !matches!(status, Exit::SUCCESS | Exit::ABORTED | Exit::PREEMPTED | Exit::KILLED_BY_MASTER | Exit::KILLED_AFTER_APP)
}

#[cfg(test)]
mod tests {
    use heddle_model::ContainerId;

    use super::*;

    #[test]
    fn the_first_and_last_failures_outlast_any_number_of_successes() {
        let (mut history, spec) = (History::default(), Arc::default());
        for number in 0..2000 {
            let status = ExitStatus(i32::from(number < 100));
            let exit =
                Exit {
                    container: ContainerId { number, ..Default::default() }, status, diagnostics: "é".repeat(2000)
                };
            history.add(&exit, NodeKey::default(), &spec, Time(0), Time(1));
        }
        let kept: Vec<i64> = history.iter().map(|past| past.serial.number).collect();
        assert_eq!(kept, (0..8).chain(44..100).chain(1744..2000).collect::<Vec<_>>());
        assert_eq!(history.forgotten, 2000 - 320);
        assert!(history.iter().all(|past| past.diagnostics.as_ref().unwrap().len() == DIAGNOSTICS_BYTES));
    }
}
