//! The members, for programs and for people.

use axum::response::Html;
use heddle_wire::federation::MemberReport;
use maud::{DOCTYPE, Markup, html};
use serde_json::json;

use super::Call;
use crate::rest::{Answer, Root};

pub(super) async fn list(call: Call) -> Answer {
    let describe = |member: MemberReport| {
        json!({
            "name": member.name, "state": member.state(), "trouble": member.trouble.unwrap_or_default(),
            "console": member.console, "nodes": member.size.nodes, "apps": member.size.apps,
            "totalMB": member.size.total_mib, "allocatedMB": member.size.used_mib,
            "opsPerSecond": member.bandwidth_used, "totalOpsPerSecond": member.bandwidth_total,
        })
    };
    let members = Vec::from_iter(call.hub.federation.reports().into_iter().map(describe));
    Ok(call.format.reply(Root::Named("members"), &json!({"member": members})))
}

pub(super) async fn page(call: Call) -> Html<String> {
    let federation = &call.hub.federation;
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="refresh" content="5";
                title { "Members · Heddle" }
                link rel="icon" href="console/icon.svg";
                @for sheet in ["base", "parts"] { link rel="stylesheet" href={ "console/" (sheet) ".css" }; }
            }
            body {
                header.top { a.brand href="./" { img src="console/icon.svg" alt="" width="24" height="24"; "Heddle" } }
                main { div.page {
                    @if let Some(exposure) = federation.settings.exposure() { p.exposure role="note" { (exposure) "." } }
                    div.heading { div {
                        h1 { "Members" }
                        p.muted { "Each app lives in one of these clusters. Its queues, apps and nodes are in that one's console." }
                    } }
                    section.card { div.scroll { table {
                        thead { tr {
                            @for title in ["Member", "State"] { th scope="col" { (title) } }
                            @for title in ["Nodes", "Apps", "Memory in use, GiB", "Bandwidth in use, ops/s"] { th.number scope="col" { (title) } }
                        } }
                        tbody { @for member in federation.reports() { (row(&member)) } }
                    } } }
                } }
            }
        }
    };
    Html(page.into_string())
}

fn row(member: &MemberReport) -> Markup {
    let gib = |mib: i64| format!("{:.1}", mib as f64 / 1024.0);
    html! {
        tr {
            td { a.name href=(member.console) { (member.name) } }
            @if let Some(why) = &member.trouble {
                td { span.badge.bad { "Down" } }
                td.muted colspan="4" { (why) }
            } @else {
                td { span.badge.good { "Up" } }
                td.number { (member.size.nodes) }
                td.number { (member.size.apps) }
                td.number { (gib(member.size.used_mib)) " of " (gib(member.size.total_mib)) }
                td.number { (member.bandwidth_used) " of " (member.bandwidth_total) }
            }
        }
    }
}
