//! Arithmetic on weights that a proof can rest on, and their typical sizes.

/// The largest number of which all the weights are whole multiples, if their sums are exact.
pub fn grain(weights: impl Iterator<Item = f64> + Clone) -> Option<f64> {
    let finest = weights.clone().map(f64::abs).sum::<f64>() * f64::EPSILON;
    let mut grain = 0.0;
    for weight in weights.map(f64::abs).filter(|&weight| weight > 0.0) {
        // Euclid's algorithm: the remainder of floating-point numbers is exact.
        let mut other = weight;
        while other != 0.0 && other != grain {
            (grain, other) = (other, grain % other);
        }
        if grain < finest {
            return None;
        }
    }
    (grain > 0.0).then_some(grain)
}

/// The least sum of weights that is at least `bound`, as far as their grain tells.
pub fn rounded_up(bound: f64, grain: Option<f64>) -> f64 {
    grain.map_or(bound, |grain| (bound / grain).ceil() * grain)
}

/// A sum that rounding never takes below the true one. It is exact whenever the plain sum is.
pub fn sum_upward(terms: impl Iterator<Item = f64>) -> f64 {
    terms.fold(0.0, |before, term| {
        let sum = before + term;
        if sum - before < term || sum - term < before { sum.next_up() } else { sum }
    })
}

/// The value that this share of `values` lies below, unless there are none.
pub fn quantile(values: &mut [f64], share: f64) -> Option<f64> {
    let place = (share * values.len() as f64) as usize;
    (place < values.len()).then(|| *values.select_nth_unstable_by(place, f64::total_cmp).1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_grain_divides_every_weight() {
        assert_eq!(grain([6.0, -9.0, 0.0, 6.0].into_iter()), Some(3.0));
        assert_eq!(grain([0.75, 2.0].into_iter()), Some(0.25));
        assert_eq!(grain([0.1, 0.7, 100.0].into_iter()), None);
        assert_eq!(grain([1.0, 1e17].into_iter()), None);
        assert_eq!(grain([0.0].into_iter()), None);
        assert_eq!(rounded_up(-7.5, Some(3.0)), -6.0);
    }
}
