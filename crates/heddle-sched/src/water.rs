//! Divides an amount by weights, where each part has a least and a most: the level that water would find.

#[derive(Clone, Copy, Debug)]
pub(crate) struct Vessel {
    pub(crate) weight: f64,
    pub(crate) least: f64,
    pub(crate) most: f64,
}

impl Vessel {
    fn at(&self, level: f64) -> f64 {
        (self.weight * level).max(self.least).min(self.most)
    }
}

/// The parts add up to `total`, unless the leasts are more than that or the mosts less.
pub(crate) fn pour(total: f64, vessels: &[Vessel]) -> Vec<f64> {
    let volume = |level: f64| vessels.iter().map(|vessel| vessel.at(level)).sum::<f64>();
    // The volume is a straight line between the levels at which some vessel starts or stops filling.
    let filling = vessels.iter().filter(|vessel| vessel.weight > 0.0);
    let mut bends: Vec<f64> =
        filling.flat_map(|vessel| [vessel.least, vessel.most].map(|v| v / vessel.weight)).collect();
    bends.push(0.0);
    bends.sort_by(f64::total_cmp);
    let above = bends.partition_point(|&level| volume(level) < total);
    let level = match (above.checked_sub(1).map(|below| bends[below]), bends.get(above)) {
        (Some(low), Some(&high)) => low + (high - low) * (total - volume(low)) / (volume(high) - volume(low)),
        (Some(highest), None) => highest,
        (None, _) => 0.0,
    };
    vessels.iter().map(|vessel| vessel.at(level)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parts(total: f64, vessels: &[(f64, f64, f64)]) -> Vec<i64> {
        let vessels: Vec<_> = vessels.iter().map(|&(weight, least, most)| Vessel { weight, least, most }).collect();
        pour(total, &vessels).into_iter().map(|part| part.round() as i64).collect()
    }

    #[test]
    fn parts_follow_the_weights_within_their_bounds() {
        let weights = [2.0, 1.0, 1.0, 0.5];
        assert_eq!(parts(45.0, &weights.map(|weight| (weight, 0.0, 45.0))), [20, 10, 10, 5]);
        assert_eq!(
            parts(45.0, &[(2.0, 0.0, 10.0), (1.0, 0.0, 11.0), (1.0, 0.0, 30.0), (0.5, 0.0, 20.0)]),
            [10, 11, 16, 8]
        );
        assert_eq!(parts(10.0, &[(1.0, 8.0, 99.0), (1.0, 0.0, 99.0), (0.0, 1.0, 99.0)]), [8, 1, 1]);
        assert_eq!(parts(99.0, &[(1.0, 0.0, 5.0), (1.0, 0.0, 7.0)]), [5, 7]);
    }
}
