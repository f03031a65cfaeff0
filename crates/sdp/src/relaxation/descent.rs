//! The Mixing method on a sparse matrix, in single precision, for as long as it pays.

use std::time::Instant;

use karush_core::batch::entries;
use karush_core::dense::vectorized;
use karush_core::{Result, interrupt};
use ndarray::Array2;

use super::certificate::Certifier;
use super::{LOOSE, Quadratic, Relaxation};
use crate::mixing::{self, Mix};
use crate::random::Stream;
use crate::search::{Deadline, Search};
use crate::vectors::Vectors;

/// Below this shift, single precision hides whether the vectors are optimal.
const LEAST_SHIFT: f64 = 3e-7;
const MOST_SWEEPS: u32 = 30_000;

pub struct Descent<'a> {
    quadratic: &'a Quadratic,
    vectors: Vectors<f32>,
    sweeps: u32,
    /// The seconds that a sweep takes.
    pace: f64,
    strengths: Vec<f32>,
    /// The estimate `-g_i.v_i` of each multiplier, and the objective, when they were last measured.
    multipliers: Vec<f64>,
    value: f64,
}

impl<'a> Descent<'a> {
    pub fn new(quadratic: &'a Quadratic, search: &Search) -> Result<Self> {
        let n = quadratic.len();
        let linked = (0..n).filter(|&i| !quadratic.links(i).is_empty()).count();
        let rank = search.rank.unwrap_or(((2 * linked).isqrt() + 1).min(32));
        entries("the array of vectors", &[n, rank])?;
        let vectors = Vectors::random(n, rank, &mut Stream::Start.of(search.seed));
        Ok(Self {
            quadratic,
            vectors,
            sweeps: 0,
            pace: f64::INFINITY,
            strengths: vec![0.0; n],
            multipliers: vec![0.0; n],
            value: f64::INFINITY,
        })
    }

    /// Descends until a stage gains little.
    pub fn approach(&mut self, deadline: Deadline) -> Result<()> {
        while self.stage(deadline, 0.0)?.is_some_and(|gain| gain > LOOSE * self.size()) {}
        Ok(())
    }

    /// Descends until a bound within the relative `gap` is proven. Failing that, proves the best it can.
    pub fn certify(&mut self, mut certifier: Certifier<'_>, gap: f64, deadline: Deadline) -> Result<f64> {
        const SPARE_FACTORIZATIONS: f64 = 2.5;
        /// The gap that can be proven is about this many times what the last stage gained.
        const GAP_PER_GAIN: f64 = 10.0;
        const MOST_STALLS: usize = 3;
        let leverage = certifier.leverage();
        let shift = |value: f64| (gap * value.abs() / leverage).clamp(LEAST_SHIFT, 1.0);
        let (mut stalls, mut last_gain) = (0, f64::INFINITY);
        while stalls < MOST_STALLS
            && let Some(gain) = self.stage(deadline, SPARE_FACTORIZATIONS * certifier.seconds)?
        {
            let allowance = shift(self.value) * leverage;
            if GAP_PER_GAIN * gain <= allowance
                && let Some(bound) = certifier.prove(&self.multipliers, shift(self.value))?
            {
                return Ok(bound);
            }
            // Vectors that have settled without a proof are of too low a rank.
            (stalls, last_gain) = (stalls + usize::from(gain <= 1e-3 * allowance), gain);
        }
        certifier.search(&self.multipliers, shift(self.value), GAP_PER_GAIN * last_gain / leverage, deadline)
    }

    /// Adds a third to the sweeps so far, and returns what that gains. Returns none if it had to stop
    /// in order to leave `spare` seconds.
    fn stage(&mut self, deadline: Deadline, spare: f64) -> Result<Option<f64>> {
        const SHORTEST: u32 = 16;
        /// Measuring takes about as long as this many sweeps.
        const MEASURING: f64 = 2.0;
        let (end, before) = (self.sweeps + SHORTEST.max(self.sweeps / 3), self.value);
        let mut affordable = f64::INFINITY;
        while self.sweeps < end && affordable >= 1.0 {
            interrupt::check()?;
            let overshoot = overshoot(self.sweeps, affordable.min(f64::from(end - self.sweeps)));
            let began = Instant::now();
            mixing::sweep(
                &mut self.quadratic,
                &mut self.vectors,
                &mut Mix::new(overshoot, &mut self.strengths),
            );
            self.sweeps += 1;
            // One slow sweep may only mean that the thread was paused.
            self.pace = began.elapsed().as_secs_f64().min(2.0 * self.pace).max(1e-9);
            affordable = (deadline.left() - spare) / self.pace - MEASURING;
        }
        self.measure();
        Ok((affordable >= 1.0 && self.sweeps < MOST_SWEEPS).then_some(before - self.value))
    }

    /// Computes the multipliers and the objective in double precision.
    pub fn measure(&mut self) {
        let Self { quadratic, vectors, multipliers, .. } = self;
        vectorized(
            #[inline(always)]
            || {
                let scales = Vec::from_iter(
                    (0..quadratic.len()).map(|i| dot(vectors.row(i), vectors.row(i)).sqrt().recip()),
                );
                for (i, multiplier) in multipliers.iter_mut().enumerate() {
                    *multiplier = 0.0;
                    for (j, weight) in quadratic.row(i) {
                        *multiplier -= weight * scales[i] * scales[j] * dot(vectors.row(i), vectors.row(j));
                    }
                }
            },
        );
        self.value = self.quadratic.constant - 0.5 * self.multipliers.iter().sum::<f64>();
    }

    /// The size of the part of the objective that depends on the vectors.
    fn size(&self) -> f64 {
        (self.value - self.quadratic.constant).abs()
    }

    pub fn finish(self) -> Relaxation {
        let shape = (self.vectors.len(), self.vectors.rank());
        let vectors = Array2::from_shape_fn(shape, |(i, k)| self.vectors.row(i)[k]);
        Relaxation { vectors, anchored: false, value: self.value }
    }
}

/// The slow modes that remain after many sweeps need an overshoot near 2. That stirs the fast ones, on
/// which the multipliers depend, so the last sweeps of a stage calm them.
fn overshoot(sweeps_done: u32, sweeps_left: f64) -> f64 {
    let damping = (5.0 / (5.0 + f64::from(sweeps_done))).max(0.015);
    2.0 - damping.max((1.0 - sweeps_left).exp2())
}

/// The product of two padded rows, in double precision.
#[inline(always)]
fn dot(left: &[f32], right: &[f32]) -> f64 {
    let mut sums = [0.0; 8];
    for (left, right) in left.as_chunks::<8>().0.iter().zip(right.as_chunks::<8>().0) {
        sums = std::array::from_fn(|k| sums[k] + f64::from(left[k]) * f64::from(right[k]));
    }
    sums.iter().sum()
}
