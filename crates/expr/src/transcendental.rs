//! The commonest functions in loops without branches, which vectorize. They are within four units in the last
//! place.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LN_2, LOG2_E};
use std::ops::RangeInclusive;

use karush_core::dense::vectorized;

use crate::Unary;

/// For fewer entries than this the standard library is faster.
pub const FEWEST: usize = 4;

/// `pi / 2` as a sum. The first three parts have 33 bits, so their multiples in `ANGLES` are exact.
const QUARTER_TURN: [f64; 4] = [
    1.570_796_326_734_125_6,
    6.077_100_506_303_966e-11,
    2.022_266_248_711_166_5e-21,
    8.478_427_660_368_9e-32,
];
/// `ln 2` likewise.
const DOUBLING: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
/// The arguments that are not left to the standard library.
const ANGLES: RangeInclusive<f64> = -1e6..=1e6;
const EXPONENTS: RangeInclusive<f64> = -700.0..=700.0;
const NORMAL: RangeInclusive<f64> = f64::MIN_POSITIVE..=f64::MAX;
/// Adding this rounds to a whole number, and leaves it in the lowest bits.
const ROUNDER: f64 = (3u64 << 51) as f64;

/// The Taylor coefficients of sine and cosine: `1 / k!`, with signs that alternate in pairs.
const SERIES: [f64; 18] = {
    let (mut series, mut k) = ([1.0; 18], 1);
    while k < series.len() {
        series[k] = series[k - 1] / if k % 2 == 0 { -(k as f64) } else { k as f64 };
        k += 1;
    }
    series
};

/// Writes `function` of each entry, and tells whether it is one of those here.
pub fn apply(function: Unary, out: &mut [f64], a: &[f64]) -> bool {
    let operands = (function, out, a);
    match function {
        Unary::Sin => map(
            operands,
            ANGLES,
            #[inline(always)]
            |a| sine(a, 0),
        ),
        Unary::Cos => map(
            operands,
            ANGLES,
            #[inline(always)]
            |a| sine(a, 1),
        ),
        Unary::Exp => map(operands, EXPONENTS, exp),
        Unary::Expm1 => map(operands, EXPONENTS, expm1),
        Unary::Expit => map(operands, EXPONENTS, expit),
        Unary::Sinh => map(operands, EXPONENTS, sinh),
        Unary::Cosh => map(operands, EXPONENTS, cosh),
        Unary::Tanh => map(operands, EXPONENTS, tanh),
        Unary::Log => map(operands, NORMAL, log),
        _ => return false,
    }
    true
}

#[inline(always)]
fn map(
    (function, out, a): (Unary, &mut [f64], &[f64]),
    range: RangeInclusive<f64>,
    fast: impl Fn(f64) -> f64,
) {
    let (low, high) = range.into_inner();
    let is_within = |a: f64| (low <= a) & (a <= high);
    let all_within = vectorized(
        #[inline(always)]
        || {
            for (out, &a) in out.iter_mut().zip(a) {
                *out = fast(a);
            }
            a.iter().fold(true, |all, &a| all & is_within(a))
        },
    );
    if !all_within {
        for (out, &a) in out.chunks_mut(1).zip(a).filter(|(_, a)| !is_within(**a)) {
            function.apply_each(out, &[a]);
        }
    }
}

/// `(s, p)` with `exp(a) = s (1 + p)`, where `s` is a power of two.
#[inline(always)]
fn split_exponential(a: f64) -> (f64, f64) {
    let rounded = a * LOG2_E + ROUNDER;
    let rest = DOUBLING.iter().fold(a, |rest, part| rest - (rounded - ROUNDER) * part);
    let square = rest * rest;
    let tail = (1..7)
        .rev()
        .fold(0.0, |sum, k| sum * square + (SERIES[2 * k].abs() + rest * SERIES[2 * k + 1].abs()));
    (f64::from_bits(rounded.to_bits().wrapping_add(1023) << 52), rest + square * tail)
}

#[inline(always)]
fn exp(a: f64) -> f64 {
    let (scale, part) = split_exponential(a);
    scale * (1.0 + part)
}

#[inline(always)]
fn expm1(a: f64) -> f64 {
    let (scale, part) = split_exponential(a);
    scale * part + (scale - 1.0)
}

#[inline(always)]
fn expit(a: f64) -> f64 {
    1.0 / (1.0 + exp(-a))
}

#[inline(always)]
fn sinh(a: f64) -> f64 {
    let excess = expm1(a.abs());
    (0.5 * (excess + excess / (excess + 1.0))).copysign(a)
}

#[inline(always)]
fn cosh(a: f64) -> f64 {
    let large = exp(a.abs());
    0.5 * large + 0.5 / large
}

#[inline(always)]
fn tanh(a: f64) -> f64 {
    let excess = expm1(2.0 * a.abs().min(20.0));
    (excess / (excess + 2.0)).copysign(a)
}

/// With `a = 2^k (1 + f)` and `s = f / (2 + f)`, it is `k ln 2 + 2 atanh(s)`, and `2 s = f - s f`.
#[inline(always)]
fn log(a: f64) -> f64 {
    let biased = a.to_bits().wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let doublings = f64::from_bits(ROUNDER.to_bits() + biased) - (ROUNDER + 1023.0);
    let f = f64::from_bits(a.to_bits().wrapping_sub(biased.wrapping_sub(1023) << 52)) - 1.0;
    let s = f / (2.0 + f);
    let tail = (1..11).rev().fold(0.0, |sum, k| (sum + 2.0 / f64::from(2 * k + 1)) * (s * s));
    doublings * LN_2 + (f - s * (f - tail))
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
        let powers = (-1074..1024).map(|k| 1.37 * 2f64.powi(k / 2) * 2f64.powi(k - k / 2));
        let edges = [-700.0, 700.0, f64::MIN_POSITIVE, f64::MAX, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        let arguments: Vec<_> = spread.chain(near_zeros).chain(powers).chain(edges).collect();
        let (mut found, mut exact) = (arguments.clone(), arguments.clone());
        use Unary::*;
        for function in [Sin, Cos, Exp, Expm1, Expit, Sinh, Cosh, Tanh, Log] {
            assert!(apply(function, &mut found, &arguments));
            function.apply_each(&mut exact, &arguments);
            for ((a, found), exact) in arguments.iter().zip(&found).zip(&exact) {
                let units = if matches!(function, Sin | Cos) { 2.0 } else { 4.0 };
                let is_close = (found - exact).abs() <= units * f64::EPSILON * exact.abs();
                assert!(is_close || found.to_bits() == exact.to_bits(), "{function:?}({a}) gave {found}");
            }
        }
    }
}
