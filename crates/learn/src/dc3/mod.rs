//! DC3 (Donti, Rolnick and Kolter, "DC3: A Learning Method for Optimization with Hard Constraints").
//!
//! A network maps the parameters to some of the variables. [`completion`] solves the equalities for the others,
//! and [`correction`] descends on what is still violated. Training goes through both, on the loss
//!
//! ```text
//! f(y) / unit + penalty |violation|
//! ```

mod completion;
mod correction;
mod head;
mod partition;
#[cfg(test)]
mod tests;
mod violation;

use completion::Completion;
use head::Head;
use karush_core::{Result, require};
use karush_expr::{Family, Instances};
use partition::Partition;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::constants::Constants;
use crate::course::Course;
use crate::features::Features;
use crate::method::{Recipe, Schedule, check_count, check_size};
use crate::mlp::{Mlp, Pass};
use crate::network::{Iterate, Lesson, Network, Tensor};
use crate::probing::LazyProducts;
use crate::selection::Selection;
use crate::units;

const MAX_STEPS: usize = 10_000;
/// The most numbers that the correction of one piece keeps.
const MAX_KEPT: usize = 1 << 26;
const PIECE: usize = 25;

/// The settings of DC3.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dc3 {
    /// The weight of the violation's norm in the loss.
    pub penalty: f64,
    /// An instance's correction ends once no constraint is off by more than this.
    pub slack: f64,
    /// The most correction steps in a prediction.
    pub steps: usize,
    /// The most of them that training takes, and differentiates. The gradient does not see where the correction
    /// stops, so with more the network tends to lean on it, and ends farther from the optimum.
    pub unroll: usize,
    /// The units in each of the two hidden layers.
    pub width: usize,
}

impl Default for Dc3 {
    fn default() -> Self {
        Self { penalty: 5.0, slack: 1e-4, steps: 100, unroll: 1, width: 200 }
    }
}

impl Dc3 {
    fn training_steps(&self) -> usize {
        self.unroll.min(self.steps)
    }
}

impl Recipe for Dc3 {
    fn check(&self, family: &Family) -> Result<()> {
        let Self { penalty, slack, steps, .. } = *self;
        check_size("penalty", penalty)?;
        check_size("slack", slack)?;
        check_count("steps", steps, 0..=MAX_STEPS)?;
        partition::check_jacobian(family)?;
        let factors = if family.has_linear_equalities() {
            0
        } else {
            family.equalities().min(family.variables()).pow(2)
        };
        let kept = steps * family.variables() + self.training_steps() * (factors + family.constraints());
        require!(
            kept <= MAX_KEPT,
            "the correction would keep {kept} numbers, past the limit of {MAX_KEPT}: lower steps or unroll"
        );
        Ok(())
    }

    fn schedule(&self, course: &Course, _weights: usize) -> Schedule {
        // Nonlinear equalities cost a factorization at every step.
        let epoch_len = if course.family().has_linear_equalities() { 1000 } else { 100 };
        Schedule { epochs: 50, epoch_len, batch: 2 * PIECE, rate: 1e-3 }
    }

    fn measure(&self, course: &Course) -> Result<Constants> {
        let mut constants = units::measure(course)?;
        Features::measure(course, &mut constants)?;
        Partition::choose(course.instances, course.training[0], &mut constants)?;
        Ok(constants)
    }

    fn network<'a>(&'a self, family: &'a Family, constants: &'a Constants) -> Result<Box<dyn Network + 'a>> {
        let (features, partition) = (Features::new(family, constants)?, Partition::new(family, constants)?);
        let mlp = Mlp::two_hidden(features.len(), self.width, partition.free.len())?;
        let (unit, products) = (units::objective(constants)?, LazyProducts::default());
        Ok(Box::new(Pipeline { settings: self, family, unit, features, mlp, partition, products }))
    }
}

/// DC3 on one family. Its first step is the network and the completion, and the others are the correction.
struct Pipeline<'a> {
    settings: &'a Dc3,
    family: &'a Family,
    unit: f64,
    features: Features<'a>,
    mlp: Mlp,
    partition: Partition,
    products: LazyProducts,
}

impl Pipeline<'_> {
    /// Runs the network on `piece`, and hands each instance's outputs to `work` as a head.
    fn for_heads(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        mut work: impl FnMut(Head, &mut Completion, usize) -> Result<()>,
    ) -> Result<Pass> {
        let pass = self.mlp.forward(weights, self.features.of(instances, piece), piece.len());
        let (mut completion, free) =
            (Completion::new(self.family, &self.partition), self.partition.free.len());
        for (lane, &instance) in piece.iter().enumerate() {
            let head =
                Head::new(&mut completion, instances, instance, &pass.outputs()[lane * free..][..free])?;
            work(head, &mut completion, instance)?;
        }
        Ok(pass)
    }
}

impl Network for Pipeline<'_> {
    fn tensors(&self) -> Vec<Tensor> {
        self.mlp.tensors()
    }

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32> {
        self.mlp.initial_weights(rng)
    }

    fn steps(&self) -> usize {
        1 + self.settings.steps
    }

    fn piece_len(&self) -> usize {
        self.family.lanes(PIECE.min(MAX_KEPT / self.steps() / self.family.variables()))
    }

    fn selection(&self) -> Selection {
        Selection::Loss
    }

    fn lesson<'a>(&'a self, course: &'a Course, piece: &'a [usize]) -> Result<Lesson<'a>> {
        let (products, instances) = (self.products.of(self.family)?, course.instances);
        Ok(Box::new(move |weights, gradient, _| {
            let (mut loss, mut adjoints) = (0.0, Vec::new());
            let pass = self.for_heads(weights, instances, piece, |head, completion, instance| {
                let mut products = products.probe(instances, &[instance]);
                let (own, adjoint) = head.loss(completion, &mut products, self.settings, self.unit)?;
                loss += own;
                adjoints.extend(adjoint.iter().map(|&entry| entry as f32));
                Ok(())
            })?;
            self.mlp.backward(weights, &pass, adjoints, gradient);
            Ok(loss)
        }))
    }

    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()> {
        let mut paths = Vec::new();
        self.for_heads(weights, instances, piece, |head, completion, _| {
            head.path(completion, self.settings).map(|path| paths.push(path))
        })?;
        let mut points = vec![0.0; piece.len() * self.family.variables()];
        for step in 1..=self.steps() {
            for (point, path) in points.chunks_mut(self.family.variables()).zip(&paths) {
                if let Some(reached) = path.get(step - 1) {
                    point.copy_from_slice(reached);
                    self.family.project(point);
                }
            }
            visit(Iterate { step, points: &points, multipliers: None });
        }
        Ok(())
    }
}
