//! Reservations.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use heddle_model::{Definition, ReservationId, ResourceTypes, Stage, StageOrder, Time};
use heddle_rm::{ReservationQuery, ReservationReport};
use serde_json::{Value, json};

use super::amounts::{self, Amounts};
use super::api::Call;
use crate::rest::{Answer, Document, Fault, Field, Format, Root};

/// By the numbers that `reservation-request-interpreter` has for them.
const ORDERS: [StageOrder; 4] = [StageOrder::Any, StageOrder::All, StageOrder::InOrder, StageOrder::InOrderWithoutGaps];

pub(super) async fn new_id(call: Call) -> Answer {
    Ok(new_reservation(call.caller.new_reservation().await?, call.format))
}

/// Hadoop 3.5 names the outermost element in JSON, and earlier releases do not. This is both.
pub(crate) fn new_reservation(id: ReservationId, format: Format) -> Response {
    let mut reply = json!({"reservation-id": id.to_string()});
    if format == Format::Json {
        reply["new-reservation"] = reply.clone();
    }
    format.reply(Root::Bare("new-reservation"), &reply)
}

pub(super) async fn submit(call: Call, body: Document) -> Answer {
    let body = body.root("reservation-submission-context");
    let (id, queue): (_, String) = (body.get("reservation-id").required()?, body.get("queue").required()?);
    call.caller.reserve(id, &queue, &definition(&body, call.types())?).await?;
    Ok(StatusCode::ACCEPTED.into_response())
}

pub(super) async fn update(call: Call, body: Document) -> Answer {
    let body = body.root("reservation-update-context");
    call.caller.amend_reservation(body.get("reservation-id").required()?, &definition(&body, call.types())?).await?;
    call.reply(Root::Named("reservation-update-response"), &json!({}))
}

pub(super) async fn delete(call: Call, body: Document) -> Answer {
    call.caller.cancel_reservation(body.root("reservation-delete-context").get("reservation-id").required()?).await?;
    call.reply(Root::Named("reservation-delete-response"), &json!({}))
}

pub(super) async fn list(call: Call) -> Answer {
    let (params, types) = (&call.params, call.types().clone());
    let time = |name| Ok::<_, Fault>(params.number(name, -1)?.filter(|&time| time >= 0).map(Time));
    let query = ReservationQuery {
        queue: params.text("queue").unwrap_or("default").to_owned(),
        id: params.text("reservation-id").map(str::parse).transpose()?,
        from: time("start-time")?,
        until: time("end-time")?,
        with_slices: params.text("include-resource-allocations").is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
    };
    let (names, reports) =
        ((Root::Bare("reservationListInfo"), "reservations"), call.caller.reservations(query).await?);
    Ok(call
        .format
        .list(&call.pace, names, reports.into_iter(), move |report, row| row.write(&describe(report, &types))))
}

fn definition(body: &Field, types: &ResourceTypes) -> Result<Definition, Fault> {
    let given = body.get("reservation-definition");
    if !given.is_present() {
        return Err(given.wrong("is missing"));
    }
    let stage = |stage: Field| {
        Ok(Stage {
            size: amounts::read(&stage.get("capability"), types)?,
            count: stage.get("num-containers").required()?,
            gang: stage.get("min-concurrency").parsed()?.unwrap_or(1),
            duration: stage.get("duration").required()?,
        })
    };
    let (stages, order) = (given.get("reservation-requests"), "reservation-request-interpreter");
    let number: usize = stages.get(order).parsed()?.unwrap_or(0);
    Ok(Definition {
        name: given.get("reservation-name").text()?.unwrap_or_default(),
        arrival: Time(given.get("arrival").required()?),
        deadline: Time(given.get("deadline").required()?),
        order: *ORDERS.get(number).ok_or_else(|| stages.get(order).wrong("must be from 0 to 3"))?,
        stages: stages.get("reservation-request").items().map(stage).collect::<Result<_, Fault>>()?,
        period: given.get("recurrence-expression").parsed()?.unwrap_or(0),
        priority: given.get("priority").parsed()?,
    })
}

fn describe(report: ReservationReport, types: &ResourceTypes) -> Value {
    let Definition { name, arrival, deadline, order, stages, period, priority } = report.definition;
    let stages = stages.iter().map(|stage| {
        json!({
            "capability": Amounts(stage.size, types), "num-containers": stage.count,
            "min-concurrency": stage.gang, "duration": stage.duration,
        })
    });
    let mut info = json!({
        "reservation-id": report.id.to_string(), "user": report.user, "acceptance-time": report.accepted_at.0,
        "reservation-definition": {
            "reservation-name": name, "arrival": arrival.0, "deadline": deadline.0,
            "priority": priority.unwrap_or(0), "recurrence-expression": period.to_string(),
            "reservation-requests": {
                "reservation-request-interpreter": ORDERS.iter().position(|&known| known == order),
                "reservation-request": Value::from_iter(stages),
            },
        },
    });
    if !report.slices.is_empty() {
        let slice = |(from, until, amount): (Time, Time, _)| {
            let amount = Amounts(amount, types);
            json!({"startTime": from.0, "endTime": until.0, "resource": amount})
        };
        info["resource-allocations"] = report.slices.into_iter().map(slice).collect();
    }
    info
}
