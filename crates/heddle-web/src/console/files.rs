//! The console's files, which are part of the binary.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! embed {
    ($($name:literal),*) => {
        [$((concat!("/console/", $name), include_str!(concat!("../../console/", $name)))),*]
    };
}

const PAGE: &str = include_str!("../../console/index.html");
const ICONS: &[(&str, &str)] = &embed!["icon.svg"];
const STYLES: &[(&str, &str)] = &embed!["base.css", "charts.css", "parts.css"];
const SCRIPTS: &[(&str, &str)] = &embed![
    "api.js",
    "bars.js",
    "chart.js",
    "dom.js",
    "format.js",
    "main.js",
    "parts.js",
    "route.js",
    "pages/app.js",
    "pages/apps.js",
    "pages/bandwidth.js",
    "pages/kill.js",
    "pages/log.js",
    "pages/nodes.js",
    "pages/overview.js",
    "pages/plan.js",
    "pages/queues.js"
];

pub(super) fn routes() -> Router {
    assets().route("/", get(([(CONTENT_TYPE, "text/html; charset=utf-8")], PAGE)))
}

pub(crate) fn assets() -> Router {
    let kinds =
        [("image/svg+xml", ICONS), ("text/css; charset=utf-8", STYLES), ("text/javascript; charset=utf-8", SCRIPTS)];
    let files = kinds.into_iter().flat_map(|(kind, files)| files.iter().map(move |&(path, text)| (path, kind, text)));
    files.fold(Router::new(), |routes, (path, kind, text)| routes.route(path, get(([(CONTENT_TYPE, kind)], text))))
}
