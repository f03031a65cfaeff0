//! A primal-dual iteration with learned step sizes, trained on its own error in the optimality conditions.
//!
//! `walk` is the iteration, `sizes` reads the weights, and `backward` is the loss. Before training, `scales`
//! measures the family and `start` looks for the deepest well.

mod backward;
mod scales;
mod sizes;
mod start;
mod walk;

use backward::Adjoints;
use karush_core::{Result, require};
use karush_expr::{Family, Instances};
use rand_chacha::ChaCha8Rng;
use scales::Scales;
use serde::{Deserialize, Serialize};
use walk::{Iteration, State, row};

use crate::constants::Constants;
use crate::course::Course;
use crate::method::{Recipe, Schedule, check_count};
use crate::network::{Iterate, Lesson, Network, Tensor};
use crate::probing::LazyProducts;
use crate::selection::Selection;
use crate::units;

const MAX_STEPS: usize = 10_000;
/// The most coordinate-steps in the record of one instance, at 24 bytes each.
const MAX_RECORDED: usize = 1 << 24;
const PIECE: usize = 8;

/// The settings of the learned primal-dual iteration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PrimalDual {
    /// The steps from the start to the prediction.
    pub steps: usize,
}

impl Default for PrimalDual {
    fn default() -> Self {
        Self { steps: 30 }
    }
}

impl Recipe for PrimalDual {
    fn check(&self, family: &Family) -> Result<()> {
        let (steps, coordinates) = (self.steps, family.variables() + family.constraints());
        check_count("steps", steps, 1..=MAX_STEPS)?;
        require!(
            coordinates <= MAX_RECORDED / steps,
            "{coordinates} variables and constraints over {steps} steps are past the limit of {MAX_RECORDED} \
             for their product"
        );
        Ok(())
    }

    fn schedule(&self, _: &Course, _: usize) -> Schedule {
        Schedule { epochs: 30, epoch_len: 800, batch: 2 * PIECE, rate: 2e-2 }
    }

    fn measure(&self, course: &Course) -> Result<Constants> {
        let mut constants = units::measure(course)?;
        let scales = Scales::measure(course, units::objective(&constants)?, self.steps)?;
        Scales { shift: start::search(course, &scales)?, ..scales }.write(&mut constants);
        Ok(constants)
    }

    fn network<'a>(&'a self, family: &'a Family, constants: &'a Constants) -> Result<Box<dyn Network + 'a>> {
        let scales = Scales::read(family, constants)?;
        Ok(Box::new(Stepper { family, scales, steps: self.steps, products: LazyProducts::default() }))
    }
}

struct Stepper<'a> {
    family: &'a Family,
    scales: Scales,
    steps: usize,
    products: LazyProducts,
}

impl Network for Stepper<'_> {
    fn tensors(&self) -> Vec<Tensor> {
        sizes::tensors(&self.scales, self.steps)
    }

    fn initial_weights(&self, _: &mut ChaCha8Rng) -> Vec<f32> {
        sizes::zero_weights(&self.scales, self.steps)
    }

    fn steps(&self) -> usize {
        self.steps
    }

    fn piece_len(&self) -> usize {
        self.family.lanes(PIECE)
    }

    fn selection(&self) -> Selection {
        Selection::Loss
    }

    fn lesson<'a>(&'a self, course: &'a Course, piece: &'a [usize]) -> Result<Lesson<'a>> {
        let (products, Self { family, scales, .. }) = (self.products.of(self.family)?, self);
        Ok(Box::new(move |weights, gradient, _| {
            let (iteration, mut states) = (Iteration::new(family, scales, weights), Vec::new());
            iteration
                .run(course.instances, piece, &scales.shift, |_, state, _| states.push(state.clone()))?;
            Adjoints::add_gradient(
                &iteration,
                &states,
                &mut products.probe(course.instances, piece),
                gradient,
            );
            Ok(backward::loss(&states))
        }))
    }

    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()> {
        let iteration = Iteration::new(self.family, &self.scales, weights);
        iteration.run(instances, piece, &self.scales.shift, |step, state, _| {
            let multipliers = (step == self.steps).then(|| multipliers(&iteration, state));
            if step > 0 {
                visit(Iterate { step, points: &state.positions[0], multipliers: multipliers.as_deref() });
            }
        })
    }
}

/// In the objective's own unit. A bound's multiplier is the force that it takes.
fn multipliers(iteration: &Iteration, state: &State) -> Vec<f64> {
    let of = |lane: usize| {
        let forces = row(&state.forces[0], lane, iteration.family.variables());
        state
            .pulls(lane)
            .chain(forces.iter().zip(iteration.free_forces(state, lane)).map(|(all, free)| all - free))
    };
    (0..state.lanes.len()).flat_map(of).map(|multiplier| iteration.scales.unit * multiplier).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Method, testing};

    #[test]
    fn the_gradient_matches_finite_differences() -> Result<()> {
        testing::check_gradient(&Method::PrimalDual(PrimalDual { steps: 6 }), 0.2)
    }
}
