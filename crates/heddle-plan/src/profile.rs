//! A value that changes in steps over time.

use std::iter;
use std::ops::Range;

pub(crate) type Span = Range<i64>;

/// Each value holds from its time to the next. Before the first and from the last on, it is the default.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Profile<V>(Vec<(i64, V)>);

impl<V: Copy + Default + PartialEq> Profile<V> {
    pub(crate) fn block(span: Span, value: V) -> Profile<V> {
        iter::once((span, value)).collect()
    }

    /// How many times it changes.
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn len_in(&self, span: &Span) -> usize {
        self.changes_until(span.end) - self.changes_until(span.start)
    }

    /// From its first change to its last.
    pub(crate) fn span(&self) -> Span {
        self.0.first().zip(self.0.last()).map_or(0..0, |(first, last)| first.0..last.0)
    }

    pub(crate) fn at(&self, time: i64) -> V {
        self.after_changes(self.changes_until(time))
    }

    /// They cover the whole span, in order.
    pub(crate) fn pieces(&self, span: Span) -> impl Iterator<Item = (Span, V)> {
        let (mut changes, mut from) = (self.changes_until(span.start), span.start);
        iter::from_fn(move || {
            (from < span.end).then(|| {
                let until = self.0.get(changes).map_or(span.end, |next| next.0.min(span.end));
                changes += 1;
                (std::mem::replace(&mut from, until)..until, self.after_changes(changes - 1))
            })
        })
    }

    /// The pieces that are not the default.
    pub(crate) fn slices(&self) -> impl Iterator<Item = (Span, V)> {
        self.pieces(self.span()).filter(|(_, value)| *value != V::default())
    }

    pub(crate) fn map<W: Copy + Default + PartialEq>(&self, span: Span, change: impl Fn(V) -> W) -> Profile<W> {
        self.pieces(span).map(|(span, value)| (span, change(value))).collect()
    }

    pub(crate) fn zip<W: Copy + Default + PartialEq, X: Copy + Default + PartialEq>(
        &self,
        other: &Profile<W>,
        span: Span,
        combine: impl Fn(V, W) -> X,
    ) -> Profile<X> {
        let combine = &combine;
        let finer = |(span, own): (Span, V)| other.pieces(span).map(move |(span, theirs)| (span, combine(own, theirs)));
        self.pieces(span).flat_map(finer).collect()
    }

    /// Combines `other` into this, at the cost of the changes in its span. Its default must change nothing.
    pub(crate) fn merge<W: Copy + Default + PartialEq>(&mut self, other: &Profile<W>, combine: impl Fn(V, W) -> V) {
        let span = other.span();
        if span.is_empty() {
            return;
        }
        let (zipped, replaced) =
            (self.zip(other, span.clone(), combine), self.changes_until(span.start - 1)..self.changes_until(span.end));
        let (mut last, resumed) = (self.after_changes(replaced.start), (span.end, self.at(span.end)));
        let changes = zipped.pieces(span).map(|(span, value)| (span.start, value)).chain([resumed]);
        let changes: Vec<_> = changes.filter(|&(_, value)| std::mem::replace(&mut last, value) != value).collect();
        self.0.splice(replaced, changes);
    }

    /// With time running the other way.
    pub(crate) fn mirrored(&self) -> Profile<V> {
        self.0.windows(2).rev().map(|pair| (-pair[1].0..-pair[0].0, pair[0].1)).collect()
    }

    /// `span` must not start before the last change.
    pub(crate) fn push(&mut self, span: Span, value: V) {
        if span.is_empty() || value == V::default() {
            return;
        }
        self.0.pop_if(|last| last.0 == span.start);
        if self.after_changes(self.0.len()) != value {
            self.0.push((span.start, value));
        }
        self.0.push((span.end, V::default()));
    }

    fn changes_until(&self, time: i64) -> usize {
        self.0.partition_point(|change| change.0 <= time)
    }

    fn after_changes(&self, count: usize) -> V {
        count.checked_sub(1).map_or_else(V::default, |last| self.0[last].1)
    }
}

/// The spans must be in order, and must not overlap.
impl<V: Copy + Default + PartialEq> FromIterator<(Span, V)> for Profile<V> {
    fn from_iter<I: IntoIterator<Item = (Span, V)>>(pieces: I) -> Profile<V> {
        let mut profile = Profile(Vec::new());
        pieces.into_iter().for_each(|(span, value)| profile.push(span, value));
        profile
    }
}

/// Cuts `span` out of `profile` repeated every `period`. The profile must span no more than one period.
pub(crate) fn repeated<V: Copy + Default + PartialEq>(profile: &Profile<V>, period: i64, span: Span) -> Profile<V> {
    let own = profile.span();
    if own.is_empty() {
        return Profile::default();
    }
    let first = (span.start - own.start).div_euclid(period) * period;
    let shifts = (0..).map(|lap| first + lap * period).take_while(|shift| own.start + shift < span.end);
    let lap = |shift: i64| {
        let part = own.start.max(span.start - shift)..own.end.min(span.end - shift);
        profile.pieces(part).map(move |(span, value)| (span.start + shift..span.end + shift, value))
    };
    shifts.flat_map(lap).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merging_agrees_with_an_array_and_keeps_no_idle_change() {
        let (mut rng, mut profile, mut array) = (fastrand::Rng::with_seed(1), Profile::default(), [0; 24]);
        for _ in 0..2000 {
            let (start, length, change) = (rng.i64(0..16), rng.i64(0..8), rng.i64(-1..=1));
            profile.merge(&Profile::block(start..start + length, change), |own: i64, more| own + more);
            array[start as usize..(start + length) as usize].iter_mut().for_each(|own| *own += change);
            assert_eq!(profile, (0..).zip(array).map(|(time, value)| (time..time + 1, value)).collect());
            assert!((0..24).all(|time| profile.mirrored().at(-time - 1) == array[time as usize]));
            assert!((-30..50).all(|t| repeated(&profile, 24, -30..50).at(t) == array[t.rem_euclid(24) as usize]));
        }
    }
}
