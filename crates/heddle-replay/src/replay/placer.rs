//! Chooses each app's queue by the files' own rules, and finds a stand-in for one that the files lack.

use std::collections::BTreeMap;
use std::sync::Arc;

use heddle_model::{PlacementRequest, QueueDirectory, SchedulerKind};
use heddle_sched::{Books, QueueKey};

use crate::args::Queues;
use crate::setup::Setup;
use crate::words::listed;
use crate::workload::App;

pub(super) struct Placer<'a> {
    setup: &'a Setup,
    flags: &'a Queues,
    /// The leaves that could run an app, in the files' order.
    leaves: Vec<Arc<str>>,
    /// From the flag, by user.
    dealt: Dealt,
    /// Stand-ins, by the name of the missing queue, and by user for apps that name none.
    for_queues: Dealt,
    for_users: Dealt,
}

/// Gives each new name the next queue in turn.
#[derive(Default)]
struct Dealt(BTreeMap<String, String>);

impl Dealt {
    fn queue(&mut self, name: &str, queues: &[impl AsRef<str>]) -> Option<String> {
        let next = queues[self.0.len().checked_rem(queues.len())?].as_ref();
        Some(self.0.entry(name.to_owned()).or_insert_with(|| next.trim().to_owned()).clone())
    }

    fn note(&self, start: &str) -> Option<String> {
        let pairs = listed(self.0.iter().map(|(name, queue)| format!("{name} to {queue}")));
        (!self.0.is_empty()).then(|| format!("{start}: {pairs}."))
    }
}

impl<'a> Placer<'a> {
    pub(super) fn new(setup: &'a Setup, flags: &'a Queues, books: &Books) -> Placer<'a> {
        let (dealt, for_queues, for_users) = Default::default();
        Placer { setup, flags, leaves: open_leaves(books, books.root()), dealt, for_queues, for_users }
    }

    /// The error is why the rules refuse the app.
    pub(super) fn place(&mut self, app: &App, books: &Books) -> Result<String, String> {
        let named = app.queue.clone().or_else(|| self.dealt.queue(&app.user, &self.flags.dealt));
        let own_group = [app.user.clone()];
        let groups = self.setup.groups.get(&app.user).map_or(&own_group[..], Vec::as_slice);
        let queue = named.as_deref().unwrap_or("default");
        let request = PlacementRequest { user: &app.user, groups, app_name: &app.name, queue };
        let placed = books.policy().placement.place(&request, books).map_err(|why| why.to_string())?;
        if self.flags.reject_unknown_queues || books.find_queue(&placed).is_some() || books.can_create(&placed) {
            return Ok(placed);
        }
        let stand_in = match named {
            Some(_) => self.for_queues.queue(&placed, &self.leaves),
            None => self.for_users.queue(&app.user, &self.leaves),
        };
        Ok(stand_in.unwrap_or(placed))
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let notes = [
            self.dealt.note("Apps that name no queue are submitted by user"),
            self.for_queues.note("Queues that the files lack have stand-ins (--reject-unknown-queues)"),
            self.for_users.note("The files have no default queue, so apps that name none go by user (--queues)"),
        ];
        notes.into_iter().flatten().collect()
    }
}

fn open_leaves(books: &Books, key: QueueKey) -> Vec<Arc<str>> {
    let queue = books.queue(key);
    let has_share = books.policy().kind == SchedulerKind::Fair || queue.share().guarantee.memory() > 0;
    match (queue.policy.stopped || !has_share, queue.is_leaf()) {
        (true, _) => Vec::new(),
        (false, true) => vec![queue.path.clone()],
        (false, false) => queue.children.iter().flat_map(|&child| open_leaves(books, child)).collect(),
    }
}
