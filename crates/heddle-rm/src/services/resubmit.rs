//! Reads a submission that an earlier RM accepted. No limit applies a second time, whatever it has become since.

use std::sync::Arc;

use heddle_core::Submission;
use heddle_model::{AppDelays, AppId, PlacementRequest, Resource};
use heddle_sched::{Name, Row, Spec};
use heddle_wire::{ToModel, proto};

use super::asks::{ANY, Asker};
use super::submit::{master_asks, plain_parts, rows_of};
use crate::access::Destination;
use crate::cluster::Cluster;

pub(crate) async fn recall_submission(
    cluster: &Cluster,
    id: AppId,
    user: &str,
    context: &proto::Submission,
    is_live: bool,
) -> Result<Submission, String> {
    let plain = plain_parts(cluster, id, user.into(), context);
    let queue = if is_live { find_queue(cluster, &plain, context.queue()).await } else { context.queue().to_owned() };
    let books = cluster.books.read();
    let policy = Destination::find(&books, &queue).map(|destination| destination.policy);
    let app_label = context.label().trim();
    let asker = Asker { settings: &cluster.settings, books: &books, queue: None, policy, app_label };
    let tags: Vec<String> = context.tags.iter().map(|tag| tag.to_lowercase()).collect();
    Ok(Submission {
        delays: AppDelays::from_tags(&tags).unwrap_or_default(),
        tags,
        log_rules: context.log_rules.clone().map(|rules| Arc::new(rules.into())),
        queue,
        reservation: context.reservation.and_then(|id| id.to_model().ok()),
        priority: context.priority.map(|priority| priority.value()),
        label: asker.label(Some(app_label)).unwrap_or_default(),
        master_rows: if context.unmanaged() { Vec::new() } else { master_rows(&asker, context)? },
        ..plain
    })
}

/// Hadoop may have stored only the last part of the name of a queue that its placement rules made.
async fn find_queue(cluster: &Cluster, app: &Submission, named: &str) -> String {
    if named.starts_with("root.") || cluster.books.read().find_queue(named).is_some() {
        return named.to_owned();
    }
    let groups = cluster.gate.groups(&app.user).await;
    let request = PlacementRequest { user: &app.user, groups: &groups, app_name: &app.name, queue: named };
    let books = cluster.books.read();
    books.policy().placement.place(&request, &*books).unwrap_or_else(|_| named.to_owned())
}

fn master_rows(asker: &Asker, context: &proto::Submission) -> Result<Vec<Row>, String> {
    let wanted = master_asks(context);
    let any = wanted.iter().find(|ask| ask.place() == ANY).ok_or("it does not say how large its AM is")?;
    let asked = any.size.clone().unwrap_or_default();
    let as_asked = || Resource::new(asked.memory_mib(), asked.vcores().into()).each_max(Resource::new(1, 1));
    let size = asker.size(Some(&asked)).unwrap_or_else(|_| as_asked());
    let label: Name = asker.label(any.label.as_deref()).unwrap_or_default();
    let spec = Spec { size, label, request: any.request_id(), master: true, ..Spec::default() };
    Ok(rows_of(&wanted, &spec))
}
