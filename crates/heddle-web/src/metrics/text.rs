//! Prometheus's text format. The figures are copies that the daemons hand out, so there is no registry.

use std::fmt::Write;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use heddle_rm::Histogram;

#[derive(Default)]
pub(super) struct Exposition(String);

/// One metric. It borrows the text, so its series stay together, as the format demands.
pub(super) struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
}

impl Exposition {
    pub(super) fn gauge<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "gauge", help)
    }

    pub(super) fn counter<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "counter", help)
    }

    pub(super) fn histogram<'a>(&'a mut self, name: &'a str, help: &str) -> Family<'a> {
        self.family(name, "histogram", help)
    }

    fn family<'a>(&'a mut self, name: &'a str, kind: &str, help: &str) -> Family<'a> {
        _ = writeln!(self.0, "# HELP {name} {help}\n# TYPE {name} {kind}");
        Family { text: &mut self.0, name }
    }
}

impl Family<'_> {
    pub(super) fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        self.line("", labels, value);
    }

    /// A series for each value of one label.
    pub(super) fn add_each<T: AsRef<str>>(&mut self, label: &str, series: impl IntoIterator<Item = (T, f64)>) {
        series.into_iter().for_each(|(text, value)| self.add(&[(label, text.as_ref())], value));
    }

    pub(super) fn add_histogram(&mut self, labels: &[(&str, &str)], histogram: &Histogram) {
        let bounds = Histogram::BOUNDS.iter().map(|&micros| (micros as f64 / 1e6).to_string());
        let mut total = 0;
        for (bound, count) in bounds.chain(["+Inf".to_owned()]).zip(histogram.counts) {
            total += count;
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), total as f64);
        }
        self.line("_sum", labels, histogram.sum_seconds);
        self.line("_count", labels, total as f64);
    }

    fn line(&mut self, suffix: &str, labels: &[(&str, &str)], value: f64) {
        self.text.extend([self.name, suffix]);
        for (index, (label, text)) in labels.iter().enumerate() {
            self.text.extend([if index == 0 { "{" } else { "," }, label, "=\""]);
            for character in text.chars() {
                match character {
                    '\\' | '"' => self.text.extend(['\\', character]),
                    '\n' => self.text.push_str("\\n"),
                    _ => self.text.push(character),
                }
            }
            self.text.push('"');
        }
        _ = writeln!(self.text, "{} {value}", if labels.is_empty() { "" } else { "}" });
    }
}

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        let kind = (header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
        ([kind, (header::X_CONTENT_TYPE_OPTIONS, "nosniff")], self.0).into_response()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_labels_value_stays_one_value() {
        let mut out = Exposition::default();
        out.gauge("up", "Help.").add(&[("a", "x\"} 1\n\\"), ("b", "")], 0.5);
        assert_eq!(out.0, "# HELP up Help.\n# TYPE up gauge\nup{a=\"x\\\"} 1\\n\\\\\",b=\"\"} 0.5\n");
    }
}
