//! Plots. The lines are SVG that stretches to fit, and the labels are HTML, so they keep their size on any screen.

use std::fmt::Write;

use maud::{Markup, html};

use crate::replay::Series;
use crate::words::{grouped, percent, span, tenths};

/// The drawing's width and height, in its own units.
const SIDE: f64 = 1000.0;
const SECOND: i64 = 1000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

pub(super) struct Axis {
    /// From a value to its place between 0 and 1.
    place: Box<dyn Fn(f64) -> f64>,
    ticks: Vec<(f64, String)>,
}

pub(super) struct Plot<'a> {
    x: &'a Axis,
    y: &'a Axis,
    /// Each with its class and its name.
    paths: Vec<(String, String, String)>,
}

impl Axis {
    pub(super) fn time(end: i64) -> Axis {
        let units = [(SECOND, [1, 2, 5, 15, 30]), (MINUTE, [1, 2, 5, 15, 30]), (HOUR, [1, 2, 3, 6, 12])];
        let steps = units.into_iter().flat_map(|(unit, counts)| counts.map(|count| count * unit));
        let step = steps.chain(round_numbers().map(|days| days * DAY)).find(|step| end / step < 6).unwrap_or(end);
        Axis::linear(end.max(1) as f64, step as f64, |millis| span(millis as i64))
    }

    pub(super) fn share(most: f64) -> Axis {
        let step = [0.001, 0.005, 0.01, 0.025, 0.05, 0.1].into_iter().find(|step| most <= 4.0 * step).unwrap_or(0.25);
        Axis::linear((most.min(1.0) / step).ceil().max(1.0) * step, step, percent)
    }

    pub(super) fn count(most: f64) -> Axis {
        let step = round_numbers().map(|step| step as f64).find(|step| most <= 4.0 * step).unwrap_or(most);
        Axis::linear((most / step).ceil().max(1.0) * step, step, |count| grouped(count as u64))
    }

    /// Logarithmic above a second, since waits run from nothing to days.
    pub(super) fn wait(longest: i64) -> Axis {
        let log = |millis: f64| (millis / SECOND as f64).ln_1p();
        let most = longest.max(10 * SECOND);
        let ticks = [0, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, DAY, 30 * DAY].into_iter().filter(|&tick| tick <= most);
        Axis {
            place: Box::new(move |millis| log(millis) / log(most as f64)),
            ticks: ticks.map(|tick| (tick as f64, span(tick))).collect(),
        }
    }

    fn linear(most: f64, step: f64, label: fn(f64) -> String) -> Axis {
        let values = (0..).map(|count| f64::from(count) * step).take_while(|&value| value <= most * 1.0001);
        Axis { place: Box::new(move |value| value / most), ticks: values.map(|value| (value, label(value))).collect() }
    }

    fn percent(&self, value: f64) -> f64 {
        tenths((self.place)(value).clamp(0.0, 1.0) * 100.0)
    }
}

fn round_numbers() -> impl Iterator<Item = i64> {
    (0..10).flat_map(|power| [1, 2, 5].map(|first| first * 10_i64.pow(power)))
}

/// The corners of a line that is level across each bin.
pub(super) fn corners(series: &Series) -> Vec<(f64, f64)> {
    series.steps().flat_map(|(start, end, level)| [(start as f64, level), (end as f64, level)]).collect()
}

impl<'a> Plot<'a> {
    pub(super) fn new(x: &'a Axis, y: &'a Axis) -> Plot<'a> {
        Plot { x, y, paths: Vec::new() }
    }

    pub(super) fn draw(&mut self, class: String, name: String, points: impl IntoIterator<Item = (f64, f64)>) {
        let (mut path, mut last) = (String::new(), None);
        for (x, y) in points {
            let point = (self.x.percent(x) * SIDE / 100.0, SIDE - self.y.percent(y) * SIDE / 100.0);
            let _ = match last.replace(point) {
                None => write!(path, "M{:.0} {:.0}", point.0, point.1),
                Some(before) if before == point => Ok(()),
                Some((x, _)) if x == point.0 => write!(path, "V{:.0}", point.1),
                Some((_, y)) if y == point.1 => write!(path, "H{:.0}", point.0),
                Some(_) => write!(path, "L{:.0} {:.0}", point.0, point.1),
            };
        }
        self.paths.push((path, class, name));
    }

    pub(super) fn render(&self, caption: &str) -> Markup {
        html! {
            figure {
                figcaption { (caption) }
                div.plot {
                    @for (value, label) in &self.y.ticks {
                        div.y style={ "bottom:" (self.y.percent(*value)) "%" } { span { (label) } }
                    }
                    @for (value, label) in &self.x.ticks {
                        div.x style={ "left:" (self.x.percent(*value)) "%" } { (label) }
                    }
                    svg viewBox={ "0 0 " (SIDE) " " (SIDE) } preserveAspectRatio="none" role="img" aria-label=(caption) {
                        @for (path, class, name) in &self.paths {
                            path class=(class) d=(path) { title { (name) } }
                        }
                    }
                }
            }
        }
    }
}
