//! The report as one page, with no script and nothing to fetch.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::plot::{Axis, Plot, corners};
use super::tables::{Table, mean_share, percentile};
use super::{Report, Side};
use crate::replay::{QueueTally, Series};
use crate::words::{counted, grouped, percent, plain, span};

const QUEUES_LISTED: usize = 1000;
const QUEUES_PLOTTED: usize = 16;
/// The style has this many colours for queues.
const QUEUES_STACKED: usize = 8;

impl Report {
    pub fn html(&self) -> String {
        let (queues, failures) = (self.busiest_queues(), self.failures());
        let time = Axis::time(self.sides.iter().map(|side| side.outcome.end).max().unwrap_or(0));
        let stacked = &queues[..queues.len().min(QUEUES_STACKED)];
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                    title { "Simulation of " (self.file) }
                    style { (PreEscaped(include_str!("style.css"))) }
                }
                body {
                    p.brand { "Heddle simulation" }
                    h1 { (self.file) }
                    p.quiet { (self.summary) }
                    div.row { @for (at, side) in self.sides.iter().enumerate() { (card(at, side)) } }
                    @if !failures.is_empty() {
                        section.trouble { h2 { "Did not finish" } ul { @for line in &failures { li { (line) } } } }
                    }
                    h2 { "The cluster over time" }
                    p.legend {
                        @for (at, path) in stacked.iter().enumerate() { span class={ "c" (at) } { (plain(path)) } }
                        @if stacked.len() < queues.len() { span.rest { "Other queues" } }
                    }
                    div.row { @for side in &self.sides { (stack(side, stacked, &time)) } }
                    (self.legend())
                    div.row {
                        (self.waits())
                        (self.waiting(&time, |side| Some(side.outcome.all())))
                    }
                    @for table in self.tables(QUEUES_LISTED) { (self.table(&table)) }
                    h2 { "Each queue over time" }
                    p.quiet {
                        "Each step is a mean over its time. A dashed line is the guarantee."
                        @if queues.len() > QUEUES_PLOTTED { " These are the " (QUEUES_PLOTTED) " that used most." }
                    }
                    (self.legend())
                    @for path in queues.iter().take(QUEUES_PLOTTED) {
                        h3 { (plain(path)) }
                        div.row.small { (self.share(&time, path)) (self.waiting(&time, |side| side.outcome.queue(path))) }
                    }
                    h2 { "Assumed" }
                    ul { @for line in &self.assumptions { li { (line) } } }
                }
            }
        };
        page.into_string() + "\n"
    }

    fn legend(&self) -> Markup {
        html! {
            @if self.sides.len() > 1 {
                p.legend {
                    @for (at, side) in self.sides.iter().enumerate() {
                        span class={ "s" (at) } { (side.prefixed(&side.setup.folder)) }
                    }
                }
            }
        }
    }

    fn table(&self, table: &Table) -> Markup {
        let sides = self.sides.len();
        html! {
            h2 { (table.title) }
            p.quiet { (table.legend) }
            div.scroll tabindex="0" {
                table {
                    thead {
                        tr {
                            th scope="col" rowspan=(sides) { "Queue" }
                            @for heading in &table.headings { th.group scope="col" colspan=(sides) { (heading) } }
                        }
                        @if sides > 1 {
                            tr {
                                @for (at, side) in table.headings.iter().flat_map(|_| self.sides.iter().enumerate()) {
                                    th scope="col" class={ "side s" (at) } { (side.letter) }
                                }
                            }
                        }
                    }
                    tbody {
                        @for (name, cells) in &table.rows {
                            tr {
                                th scope="row" { (name) }
                                @for pair in cells.chunks(sides) {
                                    @let is_same = sides > 1 && pair[0] == pair[1];
                                    @for (at, cell) in pair.iter().enumerate() {
                                        td.first[at == 0].quiet[is_same] { (cell) }
                                    }
                                }
                            }
                        }
                    }
                }
            }
            @if table.unlisted > 0 { p.quiet { "Not listed: " (counted(table.unlisted as u64, "queue")) " that used less." } }
        }
    }

    fn waits(&self) -> Markup {
        let longest = self.sides.iter().filter_map(|side| side.outcome.all().waits.last()).max().copied().unwrap_or(0);
        let (x, y) = (Axis::wait(longest), Axis::share(1.0));
        let mut plot = Plot::new(&x, &y);
        for (at, side) in self.sides.iter().enumerate() {
            let all = side.outcome.all();
            // Apps that never started keep the line below the top.
            let part = |rank: usize| rank as f64 / 100.0 * all.waits.len() as f64 / all.apps as f64;
            let step =
                |rank| percentile(&all.waits, rank).map(|wait| [rank - 1, rank].map(|at| (wait as f64, part(at))));
            let points = (1..=100).filter_map(step).flatten().chain([(f64::MAX, part(100))]);
            plot.draw(format!("line s{at}"), side.prefixed(&side.setup.folder), points);
        }
        plot.render("Apps that started within a given wait")
    }

    fn share(&self, time: &Axis, path: &str) -> Markup {
        let tallies =
            || self.sides.iter().enumerate().filter_map(|(at, side)| Some((at, side, side.outcome.queue(path)?)));
        let tops = tallies().map(|(.., tally)| highest(&tally.share).max(tally.guarantee.unwrap_or(0.0)));
        let y = Axis::share(tops.fold(0.0, f64::max));
        let mut plot = Plot::new(time, &y);
        for (at, side, tally) in tallies() {
            if let Some(level) = tally.guarantee {
                let name = side.prefixed(&format!("a guarantee of {}", percent(level)));
                plot.draw(format!("line dashed s{at}"), name, [(0.0, level), (f64::MAX, level)]);
            }
            plot.draw(format!("line s{at}"), side.prefixed(&side.setup.folder), corners(&tally.share));
        }
        plot.render("Share of the cluster")
    }

    fn waiting<'a>(&'a self, time: &Axis, tally: impl Fn(&'a Side) -> Option<&'a QueueTally>) -> Markup {
        let y = Axis::count(self.sides.iter().filter_map(&tally).map(|own| highest(&own.waiting)).fold(0.0, f64::max));
        let mut plot = Plot::new(time, &y);
        for (at, side) in self.sides.iter().enumerate() {
            let points = tally(side).map(|own| corners(&own.waiting)).unwrap_or_default();
            plot.draw(format!("line s{at}"), side.prefixed(&side.setup.folder), points);
        }
        plot.render("Containers waiting")
    }
}

fn card(at: usize, side: &Side) -> Markup {
    let all = side.outcome.all();
    let time = |sorted, rank| percentile(sorted, rank).map_or("-".to_owned(), span);
    let figures = [
        ("Median wait", time(&all.waits, 50)),
        ("95th wait", time(&all.waits, 95)),
        ("Mean use", percent(mean_share(all, side))),
        ("Preempted", grouped(all.preempted)),
    ];
    html! {
        section class={ "card s" (at) } {
            h2 { (side.prefixed(&side.setup.folder)) }
            dl { @for (name, figure) in &figures { div { dt { (name) } dd { (figure) } } } }
            p { (side.verdict()) }
            p.quiet { (side.setup.describe()) }
        }
    }
}

/// The layers are drawn from the top one down, each from the axis to its own upper edge.
fn stack(side: &Side, queues: &[&str], time: &Axis) -> Markup {
    let mut top: Vec<(f64, f64)> = corners(&side.outcome.all().share).into_iter().map(|(x, _)| (x, 0.0)).collect();
    let mut layers = Vec::new();
    for (at, tally) in queues.iter().enumerate().filter_map(|(at, path)| Some((at, side.outcome.queue(path)?))) {
        top.iter_mut().zip(corners(&tally.share)).for_each(|(point, (_, level))| point.1 += level);
        layers.push((format!("area c{at}"), plain(&tally.path), top.clone()));
    }
    if layers.len() < side.outcome.queues().len() {
        layers.push(("area rest".to_owned(), "Other queues".to_owned(), corners(&side.outcome.all().share)));
    }
    let y = Axis::share(1.0);
    let mut plot = Plot::new(time, &y);
    for (class, name, edge) in layers.into_iter().rev() {
        plot.draw(class, name, [(0.0, 0.0)].into_iter().chain(edge).chain([(side.outcome.end as f64, 0.0)]));
    }
    plot.render(&side.prefixed("Share of the cluster in use"))
}

fn highest(series: &Series) -> f64 {
    series.steps().map(|(.., level)| level).fold(0.0, f64::max)
}
