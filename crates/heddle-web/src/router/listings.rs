//! Replies that are made of every member's. They fail rather than leave a member out.

use std::cmp::Reverse;

use axum::body::to_bytes;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use futures_util::future::join_all;
use heddle_router::successes;
use serde_json::{Value, json};

use super::Call;
use crate::rest::{Answer, Fault, Root};
use crate::rm::{MOST_APPS, TOTAL_HEADER};

/// Of one member's reply.
const MOST_BYTES: usize = 64 << 20;
/// What tells the items of a list apart, where they are added up.
const NAMES: [&str; 2] = ["name", "state"];

/// A member's answer in JSON, and how many rows it has in all.
pub(super) type Part = Result<(Value, usize), Fault>;

pub(super) async fn apps(call: Call) -> Answer {
    let params = call.params();
    let (offset, limit) =
        (params.number("offset", 0usize)?.unwrap_or(0), params.number("limit", 1)?.unwrap_or(MOST_APPS).min(MOST_APPS));
    let parts = every(&call, &[("offset", "0".into()), ("limit", offset.saturating_add(limit).to_string())]).await?;
    // A member gives only so many, and the page might hold some of its others.
    if offset.saturating_add(limit) > MOST_APPS && parts.iter().any(|&(_, total)| total > MOST_APPS) {
        return Err(Fault::bad_request(format_args!("Through a router, offset and limit may add up to {MOST_APPS}")));
    }
    let total: usize = parts.iter().map(|(_, total)| total).sum();
    let mut apps = rows(parts, "/apps/app");
    apps.sort_by_key(|app| Reverse(app["startedTime"].as_i64()));
    let page = apps.into_iter().skip(offset).take(limit).collect();
    Ok(([(TOTAL_HEADER, total)], list(&call, (Root::Named("apps"), "app"), page)).into_response())
}

pub(super) async fn nodes(call: Call) -> Answer {
    Ok(list(&call, (Root::Named("nodes"), "node"), rows(every(&call, &[]).await?, "/nodes/node")))
}

pub(super) async fn node(call: Call) -> Answer {
    Ok(call.format.reply(Root::Named("node"), &every(&call, &[]).await?[0].0["node"]))
}

pub(super) async fn reservations(call: Call) -> Answer {
    Ok(list(
        &call,
        (Root::Bare("reservationListInfo"), "reservations"),
        rows(every(&call, &[]).await?, "/reservations"),
    ))
}

/// Queues' limits hold in each member alone, so their trees are not added up.
pub(super) async fn schedulers(call: Call) -> Answer {
    let members = &call.hub.federation.settings.members;
    let mut list = Vec::new();
    for (member, part) in members.iter().zip(gather_all(&call, &[]).await?) {
        list.push(json!({"subClusterId": member.name, "schedulerInfo": part?.0["scheduler"]["schedulerInfo"]}));
    }
    Ok(call.format.reply(Root::Named("scheduler"), &json!({"list": list})))
}

pub(super) async fn sum(call: Call, root: Root) -> Answer {
    let (Root::Named(name) | Root::Bare(name), mut sum) = (root, Value::Null);
    every(&call, &[]).await?.into_iter().for_each(|(part, _)| add(&mut sum, part));
    Ok(call.format.reply(root, &sum[name]))
}

pub(super) async fn gather(call: &Call, members: &[usize], query: String) -> Vec<Part> {
    join_all(members.iter().map(|&member| read(call, member, &query))).await
}

async fn gather_all(call: &Call, own: &[(&str, String)]) -> Result<Vec<Part>, Fault> {
    let federation = &call.hub.federation;
    federation.absence().map_or(Ok(()), Err)?;
    _ = call.turn.set(call.hub.listings.clone().acquire_owned().await.map_err(Fault::unavailable)?);
    Ok(gather(call, &Vec::from_iter(0..federation.settings.members.len()), call.query(own)).await)
}

/// A member may lack the queue, the plan or the node that is asked about.
async fn every(call: &Call, own: &[(&str, String)]) -> Result<Vec<(Value, usize)>, Fault> {
    let parts = gather_all(call, own).await?;
    let is_lack = |fault: &Fault| matches!(fault.status(), StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND);
    match parts.iter().find_map(|part| part.as_ref().err().filter(|fault| !is_lack(fault))) {
        Some(fault) => Err(fault.clone()),
        None => successes(parts),
    }
}

async fn read(call: &Call, member: usize, query: &str) -> Part {
    let failed = |why: String| Fault::from(call.hub.federation.failure(member, why));
    let (head, body) = call.send(member, query, None).await?.into_parts();
    let bytes =
        to_bytes(body, MOST_BYTES).await.map_err(|why| failed(format!("{why}; if the list is long, set a limit")))?;
    let value: Value =
        call.hub.pace.document(move || serde_json::from_slice(&bytes)).await.map_err(|why| failed(why.to_string()))?;
    let message = value["RemoteException"]["message"].as_str().unwrap_or_default();
    match head.status {
        StatusCode::OK => {
            let total = head.headers.get(TOTAL_HEADER).and_then(|total| total.to_str().ok()?.parse().ok());
            Ok((value, total.unwrap_or(0)))
        }
        StatusCode::BAD_REQUEST => Err(Fault::bad_request(message)),
        StatusCode::NOT_FOUND => Err(Fault::not_found(message)),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Err(Fault::forbidden(message)),
        status => Err(failed(format!("{status}: {message}"))),
    }
}

fn rows(parts: Vec<(Value, usize)>, pointer: &str) -> Vec<Value> {
    let own =
        |(mut part, _): (Value, usize)| part.pointer_mut(pointer).and_then(Value::as_array_mut).map(std::mem::take);
    parts.into_iter().filter_map(own).flatten().collect()
}

fn list(call: &Call, names: (Root, &'static str), rows: Vec<Value>) -> axum::response::Response {
    let turn = call.turn.clone();
    call.format.list(&call.hub.pace, names, rows.into_iter(), move |value, row| {
        let _held = &turn;
        row.write(&value);
    })
}

/// Numbers are added, and so are the items of two lists that have one name. Of anything else, the first stays.
fn add(sum: &mut Value, more: Value) {
    match (&mut *sum, more) {
        (Value::Null, more) => *sum = more,
        (Value::Number(own), Value::Number(more)) => {
            *own = own.as_i64().unwrap_or(0).saturating_add(more.as_i64().unwrap_or(0)).into();
        }
        (Value::Object(own), Value::Object(more)) => {
            more.into_iter().for_each(|(key, value)| add(own.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(own), Value::Array(more)) => {
            for item in more {
                match own.iter_mut().find(|known| NAMES.iter().all(|name| known[name] == item[name])) {
                    Some(known) => add(known, item),
                    None => own.push(item),
                }
            }
        }
        _ => {}
    }
}

#[test]
fn totals_are_added_by_name() {
    let mut sum = json!({"nodes": 1, "on": true, "amounts": [{"name": "vcores", "value": 2}]});
    add(
        &mut sum,
        json!({"nodes": 3, "on": true, "amounts": [{"name": "gpu", "value": 1}, {"name": "vcores", "value": 5}]}),
    );
    assert_eq!(
        sum,
        json!({"nodes": 4, "on": true, "amounts": [{"name": "vcores", "value": 7}, {"name": "gpu", "value": 1}]})
    );
}
