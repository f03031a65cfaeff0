//! Switch-L2O (Liu and Cherian, "Learning a Constrained Optimizer: A Primal Method").
//!
//! A coordinate-wise LSTM turns gradients into steps. It is fed the gradient of the objective while the
//! constraints hold to within a slack, and that of their squared violation otherwise.

#[cfg(test)]
mod tests;
mod unroll;
mod walk;

use std::sync::{Mutex, PoisonError};

use karush_core::{Result, interrupt, require, threads};
use karush_expr::{Family, Instances};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use unroll::{Piece, Window};
use walk::Walk;

use crate::adam::Adam;
use crate::lstm::{self, Memory, Tape};
use crate::method::{Iterate, Network};

/// The most steps from the start to a prediction.
const MAX_STEPS: usize = 100_000;
/// The most coordinate-steps in the record of one window, at 1 KiB each.
const MAX_RECORDED: usize = 1 << 21;
/// A piece holds about this many coordinates.
const PIECE_COORDINATES: usize = 512;
/// The longest window.
const MAX_UNROLL: usize = 1000;

/// The settings of Switch-L2O.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Switch {
    /// How far a constraint may be violated before the network turns from the objective to it.
    pub slack: f64,
    /// The steps from the start to the prediction.
    pub steps: usize,
    /// The steps between two updates of the weights, and how far back their gradient reaches.
    pub unroll: usize,
}

impl Default for Switch {
    fn default() -> Self {
        Self { slack: 0.1, steps: 100, unroll: 20 }
    }
}

impl Network for Switch {
    fn check(&self, family: &Family) -> Result<()> {
        let Self { slack, steps, unroll } = *self;
        require!(slack >= 0.0 && slack.is_finite(), "slack must be finite and not negative, but is {slack}");
        require!((1..=MAX_STEPS).contains(&steps), "steps must be from 1 to {MAX_STEPS}, not {steps}");
        require!((1..=MAX_UNROLL).contains(&unroll), "unroll must be from 1 to {MAX_UNROLL}, not {unroll}");
        require!(
            family.variables() <= MAX_RECORDED / unroll,
            "{} variables unrolled by {unroll} are past the limit of {MAX_RECORDED} for their product",
            family.variables()
        );
        Ok(())
    }

    fn tensors(&self) -> Vec<(&'static str, &'static [usize])> {
        lstm::TENSORS.to_vec()
    }

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32> {
        lstm::initial_weights(rng)
    }

    fn steps(&self) -> usize {
        self.steps
    }

    fn piece_len(&self, family: &Family) -> usize {
        family.lanes(PIECE_COORDINATES / family.variables())
    }

    fn slack(&self) -> f64 {
        self.slack
    }

    fn train(&self, instances: &Instances, batches: &[&[usize]], adam: &mut Adam) -> Result<()> {
        let (piece_len, weights) = (self.piece_len(instances.family()), adam.weights.len());
        let idle_windows = Mutex::new(Vec::<Window>::new());
        let idle = || idle_windows.lock().unwrap_or_else(PoisonError::into_inner);
        for batch in batches {
            let piece = |chosen| Piece::new(instances, chosen, self.slack, weights);
            let mut pieces: Vec<_> = batch.chunks(piece_len).map(piece).collect();
            for done in (0..self.steps).step_by(self.unroll) {
                threads::for_each(
                    pieces.iter_mut(),
                    || (),
                    |(), piece| {
                        let mut window = idle().pop().unwrap_or_default();
                        piece.unroll(&adam.weights, self.unroll.min(self.steps - done), &mut window)?;
                        idle().push(window);
                        Ok(())
                    },
                )?;
                adam.update(&mean_gradient(&pieces, batch.len()));
            }
        }
        Ok(())
    }

    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()> {
        let (mut walk, mut tape) = (Walk::new(instances, piece, self.slack), Tape::default());
        let mut outputs = vec![0.0; walk.points.len()];
        tape.begin(&Memory::new(outputs.len()), 1);
        visit(Iterate { step: 0, points: &walk.points, probe: &mut walk.probe });
        for step in 1..=self.steps {
            interrupt::check()?;
            tape.step(weights, &walk.gradient, &mut outputs);
            walk.advance(&outputs);
            visit(Iterate { step, points: &walk.points, probe: &mut walk.probe });
        }
        Ok(())
    }
}

/// Sums in the pieces' own order, so that the result does not depend on which thread ran which.
fn mean_gradient(pieces: &[Piece], instances: usize) -> Vec<f32> {
    let mut mean = vec![0.0; pieces[0].gradient.len()];
    for piece in pieces {
        mean.iter_mut().zip(&piece.gradient).for_each(|(mean, sum)| *mean += sum / instances as f32);
    }
    mean
}
