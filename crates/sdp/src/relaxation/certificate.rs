//! Proving a bound. If `A = C + diag(y)` is positive semidefinite, then for any signs or unit vectors
//!
//! ```text
//! sum_{i < j} C_ij x_i x_j = (x'A x - sum y) / 2 >= -sum y / 2.
//! ```
//!
//! The relaxation suggests `y`, and a Cholesky factorization proves the condition. One that succeeds in
//! floating point is exact for some `A + E`, where `|E_ij| <= (n + 1) u sqrt(A_ii A_jj)` to first order in
//! the unit roundoff `u` (Demmel, 1989). The bound gives that much away, twice over.

use std::sync::{Arc, Mutex};
use std::time::Instant;

use karush_core::{Result, interrupt};

use super::Quadratic;
use super::cholesky::{Cholesky, abandonable};
use crate::search::Deadline;

/// Tests `C + diag(y)` for `y_i = multiplier_i + shift * reach_i`, where `reach_i = sum_j |C_ij|`.
pub struct Certifier<'a> {
    quadratic: &'a Quadratic,
    reaches: Vec<f64>,
    /// The matrix is scaled by this power of two, to keep clear of underflow.
    scale: f64,
    cholesky: Arc<Mutex<Cholesky>>,
    factor_entries: usize,
    /// The seconds that the last test took, or at first the expected ones.
    pub seconds: f64,
}

impl<'a> Certifier<'a> {
    /// None if a test should take more than `seconds`.
    pub fn new(quadratic: &'a Quadratic, seconds: f64) -> Result<Option<Self>> {
        let reach = |i| quadratic.row(i).map(|(_, weight)| weight.abs()).sum();
        let reaches: Vec<f64> = (0..quadratic.len()).map(reach).collect();
        let scale = (-reaches.iter().copied().fold(f64::MIN_POSITIVE, f64::max).log2().ceil()).exp2();
        Ok(Cholesky::new(quadratic, scale, seconds)?.map(|cholesky| Self {
            quadratic,
            reaches,
            scale,
            factor_entries: cholesky.entries(),
            seconds: cholesky.seconds,
            cholesky: Arc::new(Mutex::new(cholesky)),
        }))
    }

    /// A shift lowers the bound by this many times itself.
    pub fn leverage(&self) -> f64 {
        0.5 * self.reaches.iter().sum::<f64>()
    }

    /// The bound that this shift proves, if it does.
    pub fn prove(&mut self, multipliers: &[f64], shift: f64) -> Result<Option<f64>> {
        let y = multipliers.iter().zip(&self.reaches).map(|(multiplier, reach)| multiplier + shift * reach);
        // A variable in no term is a block of its own, with nothing to prove.
        let scaled =
            y.clone().zip(&self.reaches).map(|(y, &reach)| if reach > 0.0 { self.scale * y } else { 1.0 });
        let (diagonal, cholesky, began) = (Vec::from_iter(scaled), self.cholesky.clone(), Instant::now());
        let factored = abandonable(self.seconds, move || {
            cholesky.lock().is_ok_and(|mut cholesky| cholesky.factor(&diagonal))
        })?;
        self.seconds = began.elapsed().as_secs_f64();

        // |x'E x| is at most the sum of |E_ij|, and E has the pattern of the factor and its transpose.
        let (n, trace, largest) = (multipliers.len() as f64, y.clone().sum::<f64>(), y.fold(0.0, f64::max));
        let rounding = (n + 2.0) * f64::EPSILON * (n * trace).min(2.0 * self.factor_entries as f64 * largest);
        Ok(factored.then_some(self.quadratic.constant - 0.5 * (trace + rounding) - self.quadratic.error))
    }

    /// The best bound from a shift above `failed`, in the time that is left. It tries at least the `guess`.
    pub fn search(
        &mut self,
        multipliers: &[f64],
        mut failed: f64,
        guess: f64,
        deadline: Deadline,
    ) -> Result<f64> {
        const STRIDE: f64 = 8.0;
        // This shift makes the matrix diagonally dominant.
        let (mut proven, mut bound) = (2.0, f64::NEG_INFINITY);
        let mut shift = guess.min(0.05).max(2.0 * failed);
        loop {
            interrupt::check()?;
            match self.prove(multipliers, shift)? {
                Some(better) => (proven, bound) = (shift, better),
                None => failed = shift,
            }
            if proven < 1.5 * failed || deadline.left() < self.seconds {
                return Ok(bound);
            }
            shift = (failed * proven).sqrt().clamp(shift / STRIDE, shift * STRIDE);
        }
    }
}
