//! `submitApplication`: a malformed submission fails the call, and one that its queue refuses becomes a failed app.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use heddle_core::{Event, Submission};
use heddle_sched::{Name, Place, Row, Spec};
use heddle_wire::rpc::RpcError;
use heddle_wire::{Credentials, ToModel, proto};

use super::{asks, unsupported};
use crate::cluster::Cluster;

const LONGEST_APP_TYPE: usize = 20;
/// For an app's name and its queue's. Both are kept after it ends, and are in every listing.
const LONGEST_NAME: usize = 4096;

pub(super) async fn submit(cluster: &Cluster, user: &Name, request: proto::SubmitRequest) -> Result<(), RpcError> {
    let mut context = request.submission.unwrap_or_default();
    let id = context.app.to_model()?;
    // A client that lost the reply submits again.
    if cluster.apps.read().get(id).is_some() {
        return Ok(());
    }
    if context.reservation.is_some() {
        return Err(unsupported("reservations"));
    }
    let launch = context.master_launch.take().unwrap_or_default();
    Credentials::read(launch.credentials())
        .map_err(|error| RpcError::yarn(format!("The tokens of {id} cannot be read: {error}")))?;
    let settings = &cluster.settings;
    let queue = Some(context.queue().trim()).filter(|queue| !queue.is_empty()).unwrap_or("default");
    let submission = Submission {
        id,
        user: user.clone(),
        name: context.name().chars().take(LONGEST_NAME).collect(),
        kind: context.app_type().chars().take(LONGEST_APP_TYPE).collect(),
        tags: read_tags(cluster, &context.tags)?,
        queue: queue.chars().take(LONGEST_NAME).collect(),
        // Hadoop's default for the cluster's highest priority.
        priority: context.priority.unwrap_or_default().value().min(0),
        master_rows: if context.unmanaged() { Vec::new() } else { read_master_rows(cluster, queue, &context)? },
        max_attempts: match u32::try_from(context.max_attempts()) {
            Ok(attempts @ 1..) => attempts,
            _ => settings.am_max_attempts,
        }
        .min(settings.am_global_max_attempts),
        failure_window: u64::try_from(context.failure_window_ms()).ok().filter(|&ms| ms > 0).map(Duration::from_millis),
        keep_containers: context.keep_containers(),
    };
    let is_new = cluster.apps.write().insert(id, launch);
    if is_new {
        cluster.inbox.send(Event::Submitted(Arc::new(submission))).handled().await;
    }
    Ok(())
}

fn read_master_rows(cluster: &Cluster, queue: &str, context: &proto::Submission) -> Result<Vec<Row>, RpcError> {
    asks::check_label(context.label())?;
    let plain = context.master_size.map(|size| proto::Ask {
        place: Some("*".to_owned()),
        size: Some(size),
        ..Default::default()
    });
    let wanted = if context.master_asks.is_empty() { plain.as_slice() } else { &context.master_asks };
    let mut anywhere = wanted.iter().filter(|ask| ask.place() == "*");
    let (Some(any), None) = (anywhere.next(), anywhere.next()) else {
        return Err(RpcError::invalid_resource_request(
            "Invalid resource request, the AM needs a size and exactly one ask for *",
        ));
    };
    let books = cluster.books.read();
    let queue = books.find_queue(queue);
    let spec = Spec { priority: 0, master: true, ..asks::read_row(&books, queue, any)?.spec };
    let row = |ask: &proto::Ask| {
        let place = if ask.place() == "*" { Place::Any } else { Place::Named(ask.place().into()) };
        Row { spec: spec.clone(), place, count: 1, relax: ask.relax_locality() }
    };
    Ok(wanted.iter().map(row).collect())
}

fn read_tags(cluster: &Cluster, tags: &[String]) -> Result<Vec<String>, RpcError> {
    let (most, longest) = (cluster.settings.max_app_tags, cluster.settings.max_app_tag_length);
    let key = "yarn.resourcemanager.application";
    if tags.len() > most {
        return Err(RpcError::yarn(format!("Too many applicationTags: {key}.max-tags allows {most}")));
    } else if tags.iter().any(|tag| tag.len() > longest) {
        return Err(RpcError::yarn(format!("A tag is too long: {key}.max-tag.length allows {longest} characters")));
    } else if let Some(tag) = tags.iter().find(|tag| !tag.bytes().all(|byte| (b' '..=b'~').contains(&byte))) {
        return Err(RpcError::yarn(format!("A tag can only have ASCII characters! Invalid tag - {tag:?}")));
    }
    Ok(tags.iter().map(|tag| tag.to_lowercase()).collect::<BTreeSet<_>>().into_iter().collect())
}
