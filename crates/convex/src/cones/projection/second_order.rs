//! The projection onto a second-order cone, which is its own dual.
//!
//! For `v = (t, x)` with `|t| < |x|` and `u = x / |x|`, the dual is `(|x| + t) / 2 (1, u)` and the slack is
//! `(|x| - t) / 2 (1, -u)`. The weight is 1 along the first, 0 along the second, and `(|x| + t) / 2|x|`
//! across. The frame is the unit vector that the first row becomes.

use std::f64::consts::FRAC_1_SQRT_2;

use super::Split;
use crate::kkt::{accumulate, inner};

pub fn project(v: &[f64], mut out: Split<'_>) {
    let (t, x) = (v[0], &v[1..]);
    let radius = inner(x, x).sqrt();
    if radius <= t.abs() {
        out.frame.fill(0.0);
        out.frame[0] = 1.0;
        return out.by_entries(v, |_| t > 0.0);
    }
    let (pushed, left) = (0.5 * (radius + t), 0.5 * (radius - t));
    (out.dual[0], out.slack[0], out.frame[0]) = (pushed, left, FRAC_1_SQRT_2);
    for (i, unit) in (1..).zip(x.iter().map(|entry| entry / radius)) {
        (out.dual[i], out.slack[i], out.frame[i]) = (pushed * unit, -left * unit, FRAC_1_SQRT_2 * unit);
    }
    out.weights.fill(pushed / radius);
    out.weights[0] = 1.0;
}

#[inline]
pub fn rotate(frame: &[f64], vector: &mut [f64]) {
    let along = inner(&frame[1..], &vector[1..]);
    vector[0] = frame[0] * vector[0] + along;
    accumulate(&mut vector[1..], -2.0 * along, &frame[1..]);
}

#[inline]
pub fn rotate_back(frame: &[f64], vector: &mut [f64]) {
    let along = vector[0] - 2.0 * inner(&frame[1..], &vector[1..]);
    vector[0] *= frame[0];
    accumulate(&mut vector[1..], along, &frame[1..]);
}
