//! Draws a plan: what is booked against its size, and a lane for each reservation that there is room for.

use std::ops::Range;

use heddle_model::{Resource, Time, counted};
use serde_json::{Value, json};

use super::booking::Booking;
use crate::amounts::{self, memory, rough_length};
use crate::clock::Clock;
use crate::screen::{Screen, one_line};
use crate::table::{cut, fitted};

pub(super) struct Timeline<'a> {
    pub(super) path: &'a str,
    pub(super) size: Resource,
    span: Range<Time>,
    /// Those that have something in the span, the soonest first.
    bookings: Vec<Booking>,
    /// How many have nothing until after it.
    later: usize,
}

/// Memory, cores and ops.
type Load = [i64; 3];

const MINUTE: i64 = 60_000;
const DAY: i64 = 1440 * MINUTE;
/// A booking that is far off would otherwise squeeze this week's into one column.
const LONGEST_USUAL: i64 = 7 * DAY;
/// With their repeats. A span that has more is shortened.
const MOST_SLICES: i64 = 1_000_000;
const EIGHTHS: [char; 9] = [' ', '▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const CHART_ROWS: usize = 8;
/// Those of the drawing that are neither the chart nor lanes, and the prompt.
const OTHER_ROWS: usize = 8;
const SMALLEST: Screen = Screen { width: 40, height: 14 };

impl<'a> Timeline<'a> {
    /// With no `length`, it reaches as far as the bookings do.
    pub(super) fn new(path: &'a str, size: Resource, bookings: Vec<Booking>, from: Time, length: Option<i64>) -> Self {
        let mut bookings: Vec<Booking> = bookings.into_iter().map(|booking| booking.brought_to(from)).collect();
        bookings.retain(|booking| booking.definition.period > 0 || booking.span().end > from);
        bookings.sort_by_key(|booking| (booking.span().start, booking.id));
        let reach = bookings.iter().map(|booking| booking.span().end.0 + booking.definition.period - from.0).max();
        let mut length = length.unwrap_or_else(|| reach.unwrap_or(DAY).clamp(MINUTE, LONGEST_USUAL));
        let slices = |length: i64| {
            let of_one = |booking: &Booking| {
                let repeats = length.checked_div(booking.definition.period).unwrap_or(0);
                repeats.saturating_mul(booking.slices.len() as i64)
            };
            bookings.iter().map(of_one).fold(0, i64::saturating_add)
        };
        while slices(length) > MOST_SLICES {
            length /= 2;
        }
        let span = from..Time(from.0 + length.max(1));
        let later = bookings.split_off(bookings.partition_point(|booking| booking.span().start < span.end)).len();
        Timeline { path, size, span, bookings, later }
    }

    pub(super) fn draw(&self, screen: Screen, clock: &Clock) -> String {
        let Screen { width, height } = screen;
        let (width, height) = (width.max(SMALLEST.width), height.max(SMALLEST.height));
        let margin = (width / 3).min(48);
        let columns = width - margin - 1;
        let steps = self.steps(&self.bookings);
        let mut lines = vec![
            format!("{} has {}. Times are in {}.", self.path, amounts::size(self.size), clock.zone_name()),
            self.summary(&steps, clock),
        ];

        let (peaks, rows) = (self.peaks(&steps, columns), CHART_ROWS.min(height / 3));
        // A plan that has shrunk may have more booked than it has.
        let top = peaks.iter().copied().fold(self.size.memory(), i64::max);
        for row in (0..rows).rev() {
            let label = if row + 1 == rows || row + 1 == rows / 2 {
                memory(top * (row as i64 + 1) / rows as i64)
            } else {
                String::new()
            };
            let cell = |&peak: &i64| match eighths(peak, top, rows).saturating_sub(8 * row) {
                0 if row + 1 == rows => '╌',
                eighths => EIGHTHS[eighths.min(8)],
            };
            lines.push(format!("{label:>0$} │{1}", margin - 1, peaks.iter().map(cell).collect::<String>()));
        }
        let (axis, labels) = self.axis(columns, clock);
        lines.extend([format!("{:margin$}└{axis}", ""), format!("{:margin$} {labels}", "")]);

        let shown = &self.bookings[..self.bookings.len().min(height - rows - OTHER_ROWS)];
        lines.extend(shown.iter().map(|booking| format!("{} {}", label(booking, margin), self.lane(booking, columns))));
        if shown.len() < self.bookings.len() {
            lines.push(format!("and {} more, which `heddle reserve list` shows", self.bookings.len() - shown.len()));
        }
        if self.later > 0 {
            lines.push(format!("{} later than this; --for shows more time", counted(self.later, "reservation")));
        }
        lines.iter().map(|line| cut(line.trim_end(), width)).collect::<Vec<_>>().join("\n")
    }

    pub(super) fn as_json(&self) -> Value {
        let step = |(span, [mib, vcores, ops]): (Range<Time>, Load)| {
            let size = amounts::as_json(Resource::new(mib, vcores));
            json!({"start": span.start.0, "end": span.end.0, "size": size, "ops": ops})
        };
        json!({
            "queue": self.path,
            "size": amounts::as_json(self.size),
            "start": self.span.start.0,
            "end": self.span.end.0,
            "booked": self.steps(&self.bookings).into_iter().map(step).collect::<Value>(),
        })
    }

    /// The stretches in which these bookings have anything, with their sum.
    fn steps(&self, bookings: &[Booking]) -> Vec<(Range<Time>, Load)> {
        let mut changes: Vec<(Time, Load)> = Vec::new();
        for booking in bookings {
            let (period, ops) = (booking.definition.period, booking.terms().ops.map_or(0, i64::from));
            for (slice, amount) in &booking.slices {
                let load = [amount.memory(), amount.vcores(), ops];
                let repeats = (self.span.end.0 - slice.start.0).checked_div(period).unwrap_or(0);
                for shift in (0..=repeats).map(|repeat| repeat * period) {
                    let start = Time(slice.start.0 + shift).max(self.span.start);
                    let end = Time(slice.end.0 + shift).min(self.span.end);
                    if start < end {
                        changes.extend([(start, load), (end, load.map(|amount| -amount))]);
                    }
                }
            }
        }
        changes.sort_unstable_by_key(|&(time, _)| time);
        let (mut steps, mut sum) = (Vec::new(), Load::default());
        for pair in changes.windows(2) {
            sum = [0, 1, 2].map(|kind| sum[kind].wrapping_add(pair[0].1[kind]));
            if pair[0].0 < pair[1].0 && sum != Load::default() {
                steps.push((pair[0].0..pair[1].0, sum));
            }
        }
        steps
    }

    /// The most memory in each column's time.
    fn peaks(&self, steps: &[(Range<Time>, Load)], columns: usize) -> Vec<i64> {
        let mut peaks = vec![0; columns];
        for (span, [mib, ..]) in steps {
            let covered = self.column(span.start, columns)..=self.column(Time(span.end.0 - 1), columns);
            peaks[covered].iter_mut().for_each(|peak| *peak = (*mib).clamp(*peak, Resource::MAX_AMOUNT));
        }
        peaks
    }

    fn column(&self, time: Time, columns: usize) -> usize {
        (i128::from(time.0 - self.span.start.0) * columns as i128 / i128::from(self.length())) as usize
    }

    fn length(&self) -> i64 {
        self.span.end.0 - self.span.start.0
    }

    fn summary(&self, steps: &[(Range<Time>, Load)], clock: &Clock) -> String {
        let within =
            format!("In the {} from {}", rough_length(self.length()), clock.format(self.span.start, "%a %H:%M"));
        let Some((busiest, [mib, vcores, _])) = steps.iter().rev().max_by_key(|(_, load)| load[0]) else {
            return format!("{within}, nothing is booked.");
        };
        let ops = steps.iter().map(|(_, load)| load[2]).max().filter(|&ops| ops > 0);
        let ops = ops.map(|ops| format!(", and {ops} ops")).unwrap_or_default();
        let (most, at) = (amounts::size(Resource::new(*mib, *vcores)), clock.format(busiest.start, "%a %H:%M"));
        format!("{within}, the peak is {most} ({at}){ops}.")
    }

    /// The line with its ticks, and the line of their labels. Ticks are at round local times.
    fn axis(&self, columns: usize, clock: &Clock) -> (String, String) {
        const ROOM: i64 = 10;
        const SECONDS: [i64; 14] = [10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200, 86_400];
        let least = self.length() / columns as i64 * ROOM;
        let spacing = SECONDS.map(|seconds| seconds * 1000).into_iter().find(|&spacing| spacing >= least);
        let spacing = spacing.unwrap_or((least / DAY + 1) * DAY);
        let (mut axis, mut labels) = (vec!['─'; columns], String::new());
        let mut time = self.span.start;
        loop {
            time.0 += spacing - (time.0 + clock.offset(time)).rem_euclid(spacing);
            if time >= self.span.end {
                return (axis.into_iter().collect(), labels);
            }
            let form = match (time.0 + clock.offset(time)).rem_euclid(DAY) {
                _ if spacing >= DAY => "%b %-d",
                0 => "%a %-d",
                _ if spacing < MINUTE => "%H:%M:%S",
                _ => "%H:%M",
            };
            let (column, label) = (self.column(time, columns), clock.format(time, form));
            if (labels.is_empty() || labels.len() < column) && column + label.len() <= columns {
                axis[column] = '┬';
                labels = format!("{labels:column$}{label}");
            }
        }
    }

    /// Against its own peak.
    fn lane(&self, booking: &Booking, columns: usize) -> String {
        let (peaks, top) = (self.peaks(&self.steps(std::slice::from_ref(booking)), columns), booking.peak().memory());
        // A full block would run into the lane above.
        peaks.iter().map(|&peak| if peak == 0 { '·' } else { EIGHTHS[eighths(peak, top, 1).div_ceil(2) + 1] }).collect()
    }
}

/// Anything at all shows.
fn eighths(part: i64, whole: i64, rows: usize) -> usize {
    (part.unsigned_abs() * 8 * rows as u64).div_ceil(whole.max(1).unsigned_abs()) as usize
}

/// The number is the end of its id.
fn label(booking: &Booking, width: usize) -> String {
    let peak = memory(booking.peak().memory());
    let who = one_line(&format!("{:04} {} {}", booking.id.number, booking.user, booking.name()));
    format!("{} {peak}", fitted(&who, width.saturating_sub(peak.len() + 1)))
}

#[cfg(test)]
mod tests {
    use console::measure_text_width;
    use heddle_model::{Definition, ReservationId, StageOrder};

    use super::*;
    use crate::clock::tests::berlin;

    const HOUR: i64 = 60 * MINUTE;

    /// Its times are from `now`.
    fn booking(number: i64, now: Time, span: Range<i64>, gib: i64, period: i64) -> Booking {
        let (arrival, deadline) = (Time(now.0 + span.start), Time(now.0 + span.end));
        let name = "etl\x1b[2J".to_owned();
        let definition =
            Definition { name, arrival, deadline, order: StageOrder::All, stages: vec![], period, priority: None };
        let slices = vec![(arrival..deadline, Resource::new(gib << 10, 1))];
        Booking {
            id: ReservationId { cluster: 1, number },
            plan: "root.p".into(),
            user: "ann".into(),
            definition,
            slices,
        }
    }

    #[test]
    fn bookings_add_up_and_recurring_ones_come_again() {
        let clock = berlin("2030-01-31T11:00");
        let bookings = vec![
            booking(1, clock.now, HOUR..3 * HOUR, 4, 0),
            booking(2, clock.now, -46 * HOUR..-45 * HOUR, 4, 4 * HOUR),
            booking(3, clock.now, -2 * HOUR..-HOUR, 8, 0),
            booking(4, clock.now, 9 * HOUR..10 * HOUR, 8, 0),
        ];
        let timeline = Timeline::new("root.p", Resource::new(8192, 8), bookings, clock.now, Some(8 * HOUR));
        let wanted = "\
root.p has 8G and 8 cores. Times are in CET.
In the 8h from Thu 12:00, the peak is 8G and 2 cores (Thu 14:00).
                     8G │╌╌╌╌╌╌╌╌╌╌╌╌██████╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌╌
                        │            ██████
                     4G │      ████████████                  ██████
                        │      ████████████                  ██████
                        └────────────┬───────────┬───────────┬───────────
                                     14:00       16:00       18:00
0001 ann etl\u{fffd}[2J      4G ······▅▅▅▅▅▅▅▅▅▅▅▅······························
0002 ann etl\u{fffd}[2J      4G ············▅▅▅▅▅▅··················▅▅▅▅▅▅······
1 reservation later than this; --for shows more time";
        assert_eq!(timeline.draw(Screen { width: 73, height: 14 }, &clock), wanted);
    }

    #[test]
    fn ten_thousand_fit_any_terminal() {
        let clock = berlin("2030-03-30T11:00");
        let period = |number| if number % 10 == 0 { HOUR } else { 0 };
        let one = |number| booking(number, clock.now, number * MINUTE..(number + 30) * MINUTE, 1, period(number));
        let timeline = Timeline::new("root.p", Resource::ZERO, (0..10_000).map(one).collect(), clock.now, None);
        for (width, height) in [(40, 14), (80, 24), (250, 70)] {
            let drawing = timeline.draw(Screen { width, height }, &clock);
            assert!(drawing.lines().count() < height && drawing.contains(" more, "), "{drawing}");
            assert!(drawing.lines().all(|line| measure_text_width(line) <= width), "{drawing}");
        }
    }

    #[test]
    fn a_span_with_too_many_repeats_is_shortened() {
        let now = berlin("2030-01-31T11:00").now;
        let timeline = Timeline::new("root.p", Resource::ZERO, vec![booking(1, now, 0..1, 1, 2)], now, Some(366 * DAY));
        assert!((MOST_SLICES..=2 * MOST_SLICES).contains(&timeline.length()));
    }
}
