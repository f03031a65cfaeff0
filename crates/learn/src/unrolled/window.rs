//! The meta-gradient: the derivative in the weights of a loss over a window of steps.
//!
//! As in Andrychowicz et al. (2016), the network's inputs and the window's first state count as constants.
//! An output then acts only by shifting every later iterate, so with `y_t = y_(t-1) + step_t`
//!
//! ```text
//! d loss / d step_t  =  sum_(s >= t) d loss / d y_s
//! ```
//!
//! A bound that holds a coordinate cuts this chain.

use karush_core::Result;

use crate::lstm::{Memory, Tape};
use crate::network::Threads;

/// The record of one LSTM's window. Pieces take turns with it, so that it stays in cache.
#[derive(Default)]
pub struct Window {
    pub tape: Tape,
    /// Step by step: the loss's derivative in each coordinate.
    pub derivatives: Vec<f32>,
    /// Likewise: how far an output of 1 moved the coordinate. None where a bound held it.
    pub gains: Vec<Option<f32>>,
}

impl Window {
    pub(super) fn begin(&mut self, memory: &Memory, steps: usize) {
        self.tape.begin(memory, steps);
        self.derivatives.clear();
        self.gains.clear();
    }

    /// Adds the meta-gradient of the `steps` recorded to `gradient`. This uses up the record.
    pub(super) fn add_gradient(
        &mut self,
        weights: &[f32],
        steps: usize,
        gradient: &mut [f32],
        threads: Threads,
    ) -> Result<()> {
        let mut sums = vec![0.0; self.gains.len() / steps];
        let width = sums.len().max(1);
        for (adjoints, gains) in self.derivatives.chunks_mut(width).zip(self.gains.chunks(width)).rev() {
            for ((adjoint, gain), sum) in adjoints.iter_mut().zip(gains).zip(&mut sums) {
                *sum = if gain.is_some() { *sum + *adjoint } else { 0.0 };
                *adjoint = gain.unwrap_or(0.0) * *sum;
            }
        }
        self.tape.backward(weights, &self.derivatives, gradient, threads)
    }
}
