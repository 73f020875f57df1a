//! Checks what an AM asks for, and answers a bad request with the exception that Hadoop would.

use std::collections::HashSet;

use heddle_core::{AppRecord, MasterNews};
use heddle_model::{AppId, AttemptId, ContainerId, Resource};
use heddle_sched::{Books, Ceiling, Name, Place, QueueKey, Row, Spec, TooLarge};
use heddle_wire::rpc::RpcError;
use heddle_wire::{ToModel, proto};

use crate::apps::Outbox;

const ANY: &str = "*";

/// Takes the asks, releases and blacklist out of `request`.
pub(super) fn read_news(
    books: &Books,
    queue: Option<QueueKey>,
    attempt: AttemptId,
    record: &AppRecord,
    request: &mut proto::AllocateRequest,
) -> Result<MasterNews, RpcError> {
    if !request.constrained_asks.is_empty() {
        return Err(RpcError::yarn("Found non empty SchedulingRequest, but placement constraints are disabled"));
    }
    let rows = request.asks.iter().map(|ask| read_row(books, queue, ask)).collect::<Result<_, _>>()?;
    let blacklist = request.blacklist.take().unwrap_or_default();
    if blacklist.added.iter().any(|name| name == ANY) {
        return Err(RpcError::invalid_blacklist_request("Cannot add * to the blacklist"));
    }
    let released = request.releases.iter().map(|id| {
        let id = id.to_model()?;
        let is_inherited = id.app() == attempt.app && record.submission.keep_containers;
        match id.attempt == attempt || is_inherited {
            true => Ok(id),
            false => Err(RpcError::invalid_release(format!("Cannot release {id}: it does not belong to {attempt}"))),
        }
    });
    Ok(MasterNews {
        rows,
        released: released.collect::<Result<_, _>>()?,
        blacklisted: blacklist.added.into_iter().map(Name::from).collect(),
        unblacklisted: blacklist.removed.into_iter().map(Name::from).collect(),
        ..MasterNews::default()
    })
}

pub(super) fn read_row(books: &Books, queue: Option<QueueKey>, ask: &proto::Ask) -> Result<Row, RpcError> {
    check_label(ask.label())?;
    let size = books.container_size(queue, amounts(ask.size.as_ref())).map_err(|error| too_large(&error))?;
    Ok(Row {
        spec: Spec {
            size,
            priority: ask.priority.unwrap_or_default().value(),
            request: ask.request_id(),
            ..Spec::default()
        },
        place: if ask.place() == ANY { Place::Any } else { Place::Named(ask.place().into()) },
        count: ask.count().try_into().unwrap_or(0),
        relax: ask.relax_locality(),
    })
}

pub(super) fn check_label(label: &str) -> Result<(), RpcError> {
    match label.trim() {
        "" => Ok(()),
        label => Err(RpcError::invalid_label_request(format!(
            "Invalid resource request, node label not enabled but request contains label expression {label:?}"
        ))),
    }
}

/// A bad update fails by itself, and not the call.
pub(super) fn read_updates(
    books: &Books,
    queue: Option<QueueKey>,
    app: AppId,
    outbox: &Outbox,
    updates: &[proto::Update],
) -> (Vec<(ContainerId, Resource)>, Vec<proto::UpdateError>) {
    let (mut resized, mut errors, mut named) = (Vec::new(), Vec::new(), HashSet::new());
    for update in updates {
        let id = update.container.to_model().ok().filter(|id| id.app() == app);
        let known = id.and_then(|id| Some((id, outbox.spec(id)?)));
        let size = books.container_size(queue, amounts(update.size.as_ref()));
        let reason = match (known, size) {
            (None, _) => "INVALID_CONTAINER_ID",
            (Some((_, spec)), _) if spec.version != update.version => "INCORRECT_CONTAINER_VERSION_ERROR",
            (Some((id, _)), _) if !named.insert(id) => "UPDATE_OUTSTANDING_ERROR",
            (Some((id, spec)), Ok(size)) if goes_its_way(update.kind(), &spec.size, &size) => {
                resized.push((id, size));
                continue;
            }
            _ => "RESOURCE_OUTSIDE_ALLOWED_RANGE",
        };
        let current_version = Some(known.map_or(-1, |(_, spec)| spec.version));
        errors.push(proto::UpdateError {
            reason: Some(reason.to_owned()),
            update: Some(update.clone()),
            current_version,
        });
    }
    (resized, errors)
}

fn goes_its_way(kind: proto::UpdateKind, before: &Resource, after: &Resource) -> bool {
    match kind {
        proto::UpdateKind::Increase => before.fits_in(after),
        proto::UpdateKind::Decrease => after.fits_in(before),
        proto::UpdateKind::Promote | proto::UpdateKind::Demote => false,
    }
}

/// Unchecked, since an amount out of range has an exception of its own.
fn amounts(size: Option<&proto::Resource>) -> Resource {
    size.map_or(Resource::ZERO, |size| Resource::new(size.memory_mib(), size.vcores().into()))
}

fn too_large(error: &TooLarge) -> RpcError {
    let TooLarge { asked, kind, maximum, ceiling } = error;
    let (name, suffix) = if *kind == 0 { ("memory-mb", "mb") } else { ("vcores", "vcores") };
    if asked[*kind] < 0 {
        return RpcError::invalid_resource_request(format!(
            "Invalid resource request! Cannot allocate containers as requested resource is less than 0! \
             Requested resource type=[{name}], Requested resource={asked}"
        ));
    }
    let limit = match ceiling {
        Ceiling::Cluster => format!("yarn.scheduler.maximum-allocation-{suffix}"),
        Ceiling::Queue(path) => format!("yarn.scheduler.capacity.{path}.maximum-allocation-{suffix}"),
        Ceiling::LargestNode => "the size of the largest node".to_owned(),
    };
    RpcError::invalid_resource_request(format!(
        "Invalid resource request! Cannot allocate containers as requested resource is greater than maximum allowed \
         allocation. Requested resource type=[{name}], Requested resource={asked}, maximum allowed allocation={maximum}, \
         which is set by {limit}"
    ))
}
