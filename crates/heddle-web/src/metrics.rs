//! `/metrics` for Prometheus, and the health checks, on the RM and the NM.
//!
//! No label takes a value that a user chooses, so the number of series depends on the operator's files alone.

pub(crate) mod node;
pub(crate) mod rm;
mod text;

use std::fs;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use rustix::param::{clock_ticks_per_second, page_size};

use self::text::Exposition;

const MIB: f64 = (1 << 20) as f64;

/// The answer to a health check: `ok`, or what is wrong.
pub(crate) fn verdict(complaint: Option<String>) -> Response {
    let status = if complaint.is_some() { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::OK };
    let headers = [(header::CACHE_CONTROL, "no-store"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")];
    (status, headers, complaint.unwrap_or_else(|| "ok".to_owned()) + "\n").into_response()
}

/// What both export, under the names that Prometheus's own clients use.
fn describe_process(out: &mut Exposition, daemon: &str) {
    let labels = [("daemon", daemon), ("version", env!("CARGO_PKG_VERSION"))];
    out.gauge("heddle_build_info", "Which daemon this is.").add(&labels, 1.0);
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    // The second field is the program's name, which may have spaces.
    let fields: Vec<&str> = stat.rsplit(") ").next().unwrap_or_default().split(' ').collect();
    let field = |number: usize| fields.get(number - 3).and_then(|text| text.parse::<f64>().ok());
    if let (Some(user), Some(system), Some(pages)) = (field(14), field(15), field(24)) {
        let seconds = (user + system) / clock_ticks_per_second() as f64;
        out.counter("process_cpu_seconds_total", "CPU time of the daemon itself.").add(&[], seconds);
        out.gauge("process_resident_memory_bytes", "Memory of the daemon itself.").add(&[], pages * page_size() as f64);
    }
}
