//! Sines and cosines in loops without branches, which vectorize. They are within two units in the last place.

use std::f64::consts::FRAC_2_PI;

use karush_core::dense::vectorized;

/// `pi / 2` as a sum. The first three parts have 33 bits, so their multiples below `LARGEST` are exact.
const QUARTER_TURN: [f64; 4] = [
    1.570_796_326_734_125_6,
    6.077_100_506_303_966e-11,
    2.022_266_248_711_166_5e-21,
    8.478_427_660_368_9e-32,
];
/// Larger angles are left to the standard library.
const LARGEST: f64 = 1e6;
/// Adding this rounds to a whole number, and leaves it in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The Taylor coefficients of both: `1 / k!`, with signs that alternate in pairs.
const SERIES: [f64; 18] = {
    let (mut series, mut k) = ([1.0; 18], 1);
    while k < series.len() {
        series[k] = series[k - 1] / if k % 2 == 0 { -(k as f64) } else { k as f64 };
        k += 1;
    }
    series
};

/// Writes the sine of each angle, or with `cosine` its cosine.
pub fn apply(out: &mut [f64], angles: &[f64], cosine: bool) {
    let all_small = vectorized(
        #[inline(always)]
        || {
            out.iter_mut().zip(angles).for_each(|(out, &angle)| *out = sine(angle, cosine.into()));
            angles.iter().fold(true, |all, angle| all & (angle.abs() <= LARGEST))
        },
    );
    if !all_small {
        for (out, angle) in out.iter_mut().zip(angles).filter(|(_, angle)| angle.abs() > LARGEST) {
            *out = if cosine { angle.cos() } else { angle.sin() };
        }
    }
}

/// The sine of `angle` plus this many quarter turns.
#[inline(always)]
fn sine(angle: f64, turns: u64) -> f64 {
    let rounded = angle * FRAC_2_PI + ROUNDER;
    let (quarters, quadrant) = (rounded - ROUNDER, rounded.to_bits().wrapping_add(turns));
    let rest = QUARTER_TURN.iter().fold(angle, |rest, part| rest - quarters * part);
    let (square, is_odd) = (rest * rest, quadrant & 1 == 0);
    let coefficient = |k: usize| if is_odd { SERIES[2 * k + 1] } else { SERIES[2 * k] };
    let tail = (1..8).rev().fold(coefficient(8), |sum, k| sum * square + coefficient(k));
    let lead = if is_odd { rest } else { 1.0 };
    f64::from_bits((lead + lead * square * tail).to_bits() ^ (quadrant & 2) << 62)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_match_the_standard_library() {
        let spread = (-40_000..40_000).map(|k| (f64::from(k) * 4e-4).sinh());
        let near_zeros = (0..5000).map(|k| f64::from(k * 101) * std::f64::consts::FRAC_PI_2);
        let angles: Vec<_> =
            spread.chain(near_zeros).chain([1e-300, 1e300, f64::INFINITY, f64::NAN]).collect();
        let mut found = vec![0.0; angles.len()];
        for (cosine, exact) in [(false, f64::sin as fn(f64) -> f64), (true, f64::cos)] {
            apply(&mut found, &angles, cosine);
            for (&angle, found) in angles.iter().zip(&found) {
                let close = (found - exact(angle)).abs() <= 2.0 * f64::EPSILON * exact(angle).abs();
                assert!(close || (found.is_nan() && !angle.is_finite()), "{found} at {angle}");
            }
        }
    }
}
