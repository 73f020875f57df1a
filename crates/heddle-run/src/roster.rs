//! Which tasks wait, run and are done, and so what to ask the RM for. No I/O.

use std::collections::VecDeque;
use std::mem;

/// How many containers one task may be given.
pub(crate) const MAX_TRIES: u8 = 5;

pub(crate) struct Roster {
    total: u32,
    next_index: u32,
    retries: VecDeque<Try>,
    ask_is_stale: bool,
    progress: Progress,
    first_failure: Option<u8>,
}

/// One run of one task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Try {
    pub(crate) index: u32,
    /// From 1.
    pub(crate) number: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Succeeded,
    Failed { exit_code: u8 },
    Retry,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Progress {
    pub(crate) running: u32,
    pub(crate) succeeded: u32,
    pub(crate) failed: u32,
}

impl Progress {
    pub(crate) fn done(self) -> u32 {
        self.succeeded + self.failed
    }
}

impl Roster {
    pub(crate) fn new(total: u32) -> Roster {
        let (retries, progress) = (VecDeque::new(), Progress::default());
        Roster { total, next_index: 0, retries, ask_is_stale: true, progress, first_failure: None }
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress
    }

    pub(crate) fn is_done(&self) -> bool {
        self.progress.done() == self.total
    }

    /// The exit code of the first task that failed.
    pub(crate) fn first_failure(&self) -> Option<u8> {
        self.first_failure
    }

    /// The number of containers to ask for, if the RM needs telling. It counts its own grants off, and restating the
    /// number after each would make Hadoop grant again what is already on its way.
    pub(crate) fn take_ask(&mut self) -> Option<u32> {
        mem::take(&mut self.ask_is_stale).then(|| self.waiting())
    }

    pub(crate) fn restate_ask(&mut self) {
        self.ask_is_stale = true;
    }

    /// Says what to run in a new container. With `None`, it is one too many.
    pub(crate) fn on_grant(&mut self) -> Option<Try> {
        let next = self.retries.pop_front().or_else(|| {
            (self.next_index < self.total).then(|| {
                self.next_index += 1;
                Try { index: self.next_index - 1, number: 1 }
            })
        });
        self.progress.running += u32::from(next.is_some());
        self.ask_is_stale |= self.waiting() == 0;
        next
    }

    /// A container ended that no task had. If its grant never arrived, the RM has counted off one too many.
    pub(crate) fn on_stray_completion(&mut self) {
        self.ask_is_stale |= self.waiting() > 0;
    }

    pub(crate) fn on_verdict(&mut self, ended: Try, verdict: Verdict) {
        self.progress.running -= 1;
        match verdict {
            Verdict::Succeeded => self.progress.succeeded += 1,
            Verdict::Failed { exit_code } => {
                self.progress.failed += 1;
                self.first_failure.get_or_insert(exit_code);
            }
            Verdict::Retry => {
                self.retries.push_back(Try { number: ended.number + 1, ..ended });
                self.ask_is_stale = true;
            }
        }
    }

    pub(crate) fn waiting(&self) -> u32 {
        self.total - self.progress.done() - self.progress.running
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ask_is_restated_only_when_the_rm_cannot_know_it() {
        let mut roster = Roster::new(3);
        assert_eq!((roster.take_ask(), roster.take_ask()), (Some(3), None));
        let first = roster.on_grant().unwrap();
        assert_eq!(roster.take_ask(), None);
        roster.on_stray_completion();
        assert_eq!(roster.take_ask(), Some(2));
        roster.on_verdict(first, Verdict::Retry);
        assert_eq!(roster.take_ask(), Some(3));

        let grants = [(); 4].map(|()| roster.on_grant().map(|next| (next.index, next.number)));
        assert_eq!(grants, [Some((0, 2)), Some((1, 1)), Some((2, 1)), None]);
        assert_eq!(roster.take_ask(), Some(0));
    }

    #[test]
    fn the_first_failure_gives_the_exit_code() {
        let mut roster = Roster::new(3);
        for verdict in [Verdict::Succeeded, Verdict::Failed { exit_code: 7 }, Verdict::Failed { exit_code: 2 }] {
            assert!(!roster.is_done());
            let next = roster.on_grant().unwrap();
            roster.on_verdict(next, verdict);
        }
        assert!(roster.is_done());
        assert_eq!(roster.first_failure(), Some(7));
        assert_eq!(roster.progress(), Progress { running: 0, succeeded: 1, failed: 2 });
    }
}
