//! A level over time, in a bounded number of bins, for a run whose length is not known in advance.

const MOST_BINS: usize = 256;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Series {
    /// The level times the time, in each.
    bins: Vec<f64>,
    /// A bin is 2 to this power milliseconds wide.
    scale: u32,
    end: i64,
    /// The highest level that lasted any time.
    pub(crate) peak: f64,
}

impl Series {
    /// The level has been this since the last call.
    pub(super) fn extend_to(&mut self, end: i64, level: f64) {
        if end <= self.end {
            return;
        }
        while (end - 1) >> self.scale >= MOST_BINS as i64 {
            self.bins = self.bins.chunks(2).map(|pair| pair.iter().sum()).collect();
            self.scale += 1;
        }
        self.bins.resize(((end - 1) >> self.scale) as usize + 1, 0.0);
        while self.end < end {
            let bin = self.end >> self.scale;
            let until = end.min((bin + 1) << self.scale);
            self.bins[bin as usize] += level * (until - self.end) as f64;
            self.end = until;
        }
        self.peak = self.peak.max(level);
    }

    pub(crate) fn area(&self) -> f64 {
        self.bins.iter().fold(0.0, |sum, area| sum + area)
    }

    /// Each bin's start, end and mean level.
    pub(crate) fn steps(&self) -> impl Iterator<Item = (i64, i64, f64)> {
        self.bins.iter().zip(0_i64..).map(|(area, bin)| {
            let (start, end) = (bin << self.scale, self.end.min((bin + 1) << self.scale));
            (start, end, area / (end - start) as f64)
        })
    }
}
