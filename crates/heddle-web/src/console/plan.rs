//! A plan's reservations over a stretch of time.

use std::iter;
use std::ops::Range;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use heddle_model::{Terms, Time};
use heddle_plan::{Load, Reservation};
use heddle_rm::{Caller, PlanView, View};
use serde::Deserialize;
use serde_json::{Value, json};

use super::Console;
use super::answer::{Frame, Search, name, paged};
use super::viewer::Viewer;

/// In seconds.
const SPANS: [i64; 4] = [900, 3600, 86_400, 604_800];
/// The sum is taken at so many moments, and a reservation is drawn with at most so many slices.
const MOMENTS: i64 = 180;
const SLICES: usize = 60;
const PAGE: usize = 20;
const PLANS_LISTED: usize = 500;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Wish {
    queue: String,
    by: usize,
    /// In seconds. By default, the shortest that shows the start of every reservation.
    span: Option<i64>,
    q: String,
    offset: usize,
}

pub(super) async fn show(
    State(console): State<Arc<Console>>,
    Viewer(caller): Viewer,
    Query(wish): Query<Wish>,
) -> Json<Value> {
    console.aside(move |console| describe(&console.view, &caller, &wish)).await
}

fn describe(view: &View, caller: &Caller, wish: &Wish) -> Json<Value> {
    let (frame, plans) = (Frame::new(view, wish.by), view.plans());
    let chosen = plans.iter().find(|plan| *plan.path == wish.queue).or(plans.first());
    frame.around(json!({
        "plans": Value::from_iter(plans.iter().take(PLANS_LISTED).map(|plan| &*plan.path)),
        "plan": chosen.map(|plan| timeline(&frame, caller, plan, wish)),
    }))
}

fn timeline(frame: &Frame, caller: &Caller, plan: &PlanView, wish: &Wish) -> Value {
    let mut listed = Vec::from_iter(plan.reservations.iter().map(|own| (next_start(own, frame.now), &**own)));
    let furthest = listed.iter().filter_map(|(start, _)| *start).max().map_or(0, |start| start.0 - frame.now.0);
    // A tenth of the span lies in the past.
    let needed = wish.span.unwrap_or(furthest / 1000 / 9 * 10);
    let span = SPANS.into_iter().find(|&span| span >= needed).unwrap_or(SPANS[SPANS.len() - 1]);
    // Whole steps keep the moments, and so the drawing, still between one request and the next.
    let step = span * 1000 / MOMENTS;
    let from = (frame.now.0 / step - MOMENTS / 10) * step;
    let shown = Time(from)..Time(from + MOMENTS * step);
    let mut times = Vec::from_iter((0..MOMENTS).map(|index| from + index * step).chain([frame.now.0]));
    times.sort_unstable();
    let mut booked = vec![0; times.len()];
    for (_, own) in listed.iter().filter(|(_, own)| occurrences(own, &shown).next().is_some()) {
        iter::zip(&mut booked, &times).for_each(|(sum, &time)| *sum += frame.one(&own.load_at(Time(time)).amount));
    }

    let (search, sees_all) = (Search::new(&wish.q), caller.may_list_reservations(&plan.path));
    listed.retain(|(_, own)| sees_all || *own.user == *caller.name());
    listed.retain(|(_, own)| {
        [&own.definition.name, &*own.user, &own.id.to_string()].iter().any(|text| search.finds(text))
    });
    listed.sort_by_key(|&(start, own)| (start.is_none(), start, own.id.number));
    let bookings = paged(&listed, wish.offset, PAGE, |&(start, own)| {
        json!({
            "id": own.id.to_string(),
            "name": name(&Terms { ops: None, ..own.terms }.write_into(&own.definition.name)),
            "user": name(&own.user),
            "period": own.definition.period,
            "ops": own.terms.ops,
            "peak": own.slices().map(|(_, load)| frame.one(&load.amount)).max().unwrap_or(0),
            "starts": start.map(|start| start.0),
            "slices": slices(frame, own, &shown),
        })
    });
    json!({
        "path": *plan.path,
        "size": frame.one(&plan.size.amount),
        "span": span,
        "from": shown.start.0,
        "until": shown.end.0,
        "times": times,
        "booked": booked,
        "bookings": bookings,
    })
}

/// How long after the first each occurrence comes that overlaps `shown`.
fn occurrences(reservation: &Reservation, shown: &Range<Time>) -> impl Iterator<Item = i64> {
    let windows = iter::successors(reservation.window_after(shown.start), |last| reservation.window_after(last.end));
    windows.take_while(|window| window.start < shown.end).map(|window| window.start.0 - reservation.window().start.0)
}

fn slices_in(reservation: &Reservation, shown: &Range<Time>) -> impl Iterator<Item = (Range<Time>, Load)> {
    let shifted = move |shift| {
        reservation.slices().map(move |(span, load)| (Time(span.start.0 + shift)..Time(span.end.0 + shift), load))
    };
    occurrences(reservation, shown)
        .flat_map(shifted)
        .filter(|(span, _)| span.end > shown.start && span.start < shown.end)
}

/// The start of its first slice that has not ended.
fn next_start(reservation: &Reservation, now: Time) -> Option<Time> {
    // The window that is open may have had its slices already, so the next one is looked at too.
    let first = reservation.window_after(now)?;
    let until = reservation.window_after(first.end).unwrap_or(first).end;
    slices_in(reservation, &(now..until)).next().map(|(span, _)| span.start)
}

/// Each is a start, an end and an amount. Where they are too many to draw, each part of the time has its peak.
fn slices(frame: &Frame, reservation: &Reservation, shown: &Range<Time>) -> Vec<[i64; 3]> {
    let within = |span: &Range<Time>| {
        let slices = slices_in(reservation, span).take(SLICES + 1);
        Vec::from_iter(slices.map(|(span, load)| [span.start.0, span.end.0, frame.one(&load.amount)]))
    };
    let exact = within(shown);
    if exact.len() <= SLICES {
        return exact;
    }
    let length = (shown.end.0 - shown.start.0) / SLICES as i64;
    let part = |start: i64| {
        let peak = within(&(Time(start)..Time(start + length))).iter().map(|&[.., amount]| amount).max()?;
        Some([start, start + length, peak])
    };
    (shown.start.0..shown.end.0).step_by(length as usize).filter_map(part).collect()
}
