//! A predictor of the solution and its multipliers, trained on the exact solver's answers.
//!
//! `targets` turns an answer into one vector, `baseline` explains what it can of that linearly, and a network
//! learns the rest. The network has a head for each basin, and a gate that picks one.

mod baseline;
mod basins;
mod targets;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use baseline::{Baseline, Rows};
use karush_core::Result;
use karush_expr::{Family, Instances};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};
use targets::Targets;

use crate::constants::Constants;
use crate::course::Course;
use crate::features::Features;
use crate::method::{Recipe, Schedule, check_count};
use crate::mlp::Mlp;
use crate::network::{Iterate, Lesson, Network, Tensor};
use crate::selection::Selection;

const MAX_BASINS: usize = 16;
const PIECE: usize = 32;
/// By default, training sees this many instances times weights, and no instance more often than this.
const WORK: usize = 1 << 36;
const MAX_PASSES: usize = 400;

/// The settings of the warm start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WarmStart {
    /// The units in each of the two hidden layers.
    pub width: usize,
    /// The most heads.
    pub basins: usize,
}

impl Default for WarmStart {
    fn default() -> Self {
        Self { width: 128, basins: 4 }
    }
}

impl Recipe for WarmStart {
    fn check(&self, _: &Family) -> Result<()> {
        Mlp::check_width(self.width)?;
        check_count("basins", self.basins, 1..=MAX_BASINS)
    }

    fn needs_labels(&self) -> bool {
        true
    }

    fn schedule(&self, course: &Course, weights: usize) -> Schedule {
        let (epochs, batch) = (100, 2 * PIECE);
        let seen = (WORK / weights).min(MAX_PASSES * course.training.len());
        Schedule { epochs, epoch_len: (seen / epochs).max(1).next_multiple_of(batch), batch, rate: 3e-3 }
    }

    fn measure(&self, course: &Course) -> Result<Constants> {
        let (family, mut constants) = (course.family(), Constants::default());
        Features::measure(course, &mut constants)?;
        Targets::measure(course, &mut constants);
        let features = &Features::new(family, &constants)?.of(course.instances, &course.training);
        let targets = &Targets::new(family, &constants)?.encode(course, &course.training);
        let rows = Rows { features, targets, count: course.training.len(), variables: family.variables() };
        Baseline::fit(rows, self.basins, &mut constants)?;
        Ok(constants)
    }

    fn network<'a>(&'a self, family: &'a Family, constants: &'a Constants) -> Result<Box<dyn Network + 'a>> {
        let (features, targets) = (Features::new(family, constants)?, Targets::new(family, constants)?);
        let baseline = Baseline::new(features.len(), targets.len(), constants)?;
        let mlp = Mlp::two_hidden(features.len(), self.width, baseline.basins() * (1 + targets.len()))?;
        Ok(Box::new(Predictor { family, features, targets, baseline, mlp }))
    }
}

/// Its outputs are the gate's score for each basin, then each basin's head.
struct Predictor<'a> {
    family: &'a Family,
    features: Features<'a>,
    targets: Targets<'a>,
    baseline: Baseline<'a>,
    mlp: Mlp,
}

impl Predictor<'_> {
    /// For each labelled instance, its basin and what that head should give.
    fn answers<'c>(&self, course: &'c Course) -> &'c HashMap<usize, (usize, Vec<f32>)> {
        let of = |chosen: &[usize]| {
            let (features, targets) =
                (&self.features.of(course.instances, chosen), &self.targets.encode(course, chosen));
            let rows = Rows { features, targets, count: chosen.len(), variables: self.family.variables() };
            chosen.iter().copied().zip(self.baseline.outputs(rows)).collect::<Vec<_>>()
        };
        course.prepared(|| {
            [&course.training, &course.validation]
                .iter()
                .flat_map(|all| all.chunks(256))
                .flat_map(of)
                .collect()
        })
    }

    /// The loss is the gate's cross-entropy, plus the mean Huber loss of the right basin's head.
    fn learn(&self, weights: &[f32], course: &Course, piece: &[usize], gradient: &mut [f32]) -> f64 {
        let pass = self.mlp.forward(weights, self.features.of(course.instances, piece), piece.len());
        let (mut adjoints, width, mut loss) =
            (pass.outputs().to_vec(), pass.outputs().len() / piece.len(), 0.0);
        for (row, instance) in adjoints.chunks_mut(width).zip(piece) {
            let (basin, wanted) = &self.answers(course)[instance];
            let (gate, head) = (0..self.baseline.basins(), self.head(*basin));
            row[gate.end..head.start].fill(0.0);
            row[head.end..].fill(0.0);
            loss += f64::from(cross_entropy(&mut row[gate], *basin) + huber(&mut row[head], wanted));
        }
        self.mlp.backward(weights, &pass, adjoints, gradient);
        loss
    }

    /// Where the head of `basin` is among one instance's outputs.
    fn head(&self, basin: usize) -> std::ops::Range<usize> {
        let first = self.baseline.basins() + basin * self.targets.len();
        first..first + self.targets.len()
    }
}

impl Network for Predictor<'_> {
    fn tensors(&self) -> Vec<Tensor> {
        self.mlp.tensors()
    }

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32> {
        self.mlp.initial_weights(rng)
    }

    fn steps(&self) -> usize {
        1
    }

    fn piece_len(&self) -> usize {
        self.family.lanes(PIECE)
    }

    fn selection(&self) -> Selection {
        Selection::Loss
    }

    fn lesson<'a>(&'a self, course: &'a Course, piece: &'a [usize]) -> Result<Lesson<'a>> {
        Ok(Box::new(move |weights, gradient, _| Ok(self.learn(weights, course, piece, gradient))))
    }

    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()> {
        let pass = self.mlp.forward(weights, self.features.of(instances, piece), piece.len());
        let choose = |outputs| {
            let scores: &[f32] = outputs;
            let basin =
                (0..self.baseline.basins()).max_by(|&a, &b| scores[a].total_cmp(&scores[b])).unwrap_or(0);
            (basin, &scores[self.head(basin)])
        };
        let chosen: Vec<_> = pass.outputs().chunks(pass.outputs().len() / piece.len()).map(choose).collect();
        let targets = self.baseline.targets(pass.inputs(), &chosen);
        let (variables, duals) =
            (self.family.variables(), self.family.constraints() + self.family.variables());
        let (mut points, mut multipliers) =
            (vec![0.0; piece.len() * variables], vec![0.0; piece.len() * duals]);
        for (lane, (point, multipliers)) in
            points.chunks_mut(variables).zip(multipliers.chunks_mut(duals)).enumerate()
        {
            self.targets.decode(targets.col_as_slice(lane), point, multipliers);
        }
        visit(Iterate { step: 1, points: &points, multipliers: Some(&multipliers) });
        Ok(())
    }
}

/// `-log softmax(scores)[right]`. The scores become its gradient.
fn cross_entropy(scores: &mut [f32], right: usize) -> f32 {
    let top = scores.iter().copied().fold(f32::NEG_INFINITY, f32::max);
    let log_sum = top + scores.iter().map(|score| (score - top).exp()).sum::<f32>().ln();
    let loss = log_sum - scores[right];
    scores.iter_mut().for_each(|score| *score = (*score - log_sum).max(-30.0).exp());
    scores[right] -= 1.0;
    loss
}

/// The mean of `sqrt(miss^2 + KNEE^2)`, which is quadratic only in small misses, so that an instance in a
/// basin with no head does little harm. The outputs become its gradient.
fn huber(outputs: &mut [f32], wanted: &[f32]) -> f32 {
    const KNEE: f32 = 0.1;
    let (share, mut loss) = ((wanted.len() as f32).recip(), 0.0);
    for (output, wanted) in outputs.iter_mut().zip(wanted) {
        let miss = *output - wanted;
        let size = (miss * miss + KNEE * KNEE).sqrt();
        (*output, loss) = (share * miss / size, loss + size);
    }
    share * loss
}
