//! Inequalities: `s >= 0` and `z >= 0`, with `s_i z_i = mu` on the central path.

use karush_core::dense::vectorized;

use super::{Cone, Pair, Scales};
use crate::kkt::{fold_pairs, inner, larger};

/// The first point is at least this share of its scale inside.
const LEAST_SHIFT: f64 = 1e-2;

#[derive(Debug)]
pub struct Nonnegative;

impl Cone for Nonnegative {
    fn degree(&self, len: usize) -> usize {
        len
    }

    /// Mehrotra's shifts: past the most negative entry, and then far enough to even out the products.
    fn enter(&self, s: &mut [f64], z: &mut [f64], scales: Scales) {
        let shift = |vector: &mut [f64], amount: f64| vector.iter_mut().for_each(|entry| *entry += amount);
        for (vector, unit) in [(&mut *s, scales.length), (&mut *z, scales.force)] {
            let least = vector.iter().copied().fold(0.0, f64::min);
            shift(vector, (-1.5 * least).max(LEAST_SHIFT * unit));
        }
        let (gap, sums) = (inner(s, z), (s.iter().sum::<f64>(), z.iter().sum::<f64>()));
        shift(s, 0.5 * gap / sums.1);
        shift(z, 0.5 * gap / sums.0);
    }

    fn compliance(&mut self, Pair { s, z }: Pair<'_>, out: &mut [f64]) {
        vectorized(
            #[inline(always)]
            || out.iter_mut().zip(s.iter().zip(z)).for_each(|(out, (s, z))| *out = s / z),
        );
    }

    /// `z ds + s dz = mu - s z - ds_trial dz_trial`.
    fn offset(&self, point: Pair<'_>, trial: Pair<'_>, mu: f64, out: &mut [f64]) {
        let [s, z, ds, dz] = [point.s, point.z, trial.s, trial.z].map(|vector| &vector[..out.len()]);
        vectorized(
            #[inline(always)]
            || (0..out.len()).for_each(|i| out[i] = s[i] + (ds[i] * dz[i] - mu) / z[i]),
        );
    }

    fn room(&self, point: Pair<'_>, step: Pair<'_>) -> [f64; 2] {
        [1.0 / fastest_fall(point.s, step.s), 1.0 / fastest_fall(point.z, step.z)]
    }
}

/// The largest `-change_i / value_i`, or zero.
fn fastest_fall(values: &[f64], changes: &[f64]) -> f64 {
    fold_pairs(values, changes, |value, change| -change / value, larger)
}
