//! A learned solver.

use karush_core::{Result, Solution, batch};
use karush_expr::{Family, Instances, Named};
use karush_nonlinear::Options;
use ndarray::ArrayD;

use crate::score::Score;
use crate::{Method, Training};

/// A family, and a network trained to solve it.
#[derive(Clone, Debug)]
pub struct Solver {
    pub(crate) family: Family,
    pub(crate) method: Method,
    pub(crate) training: Training,
    pub(crate) weights: Vec<f32>,
}

impl Solver {
    /// The family that it solves.
    pub fn family(&self) -> &Family {
        &self.family
    }

    /// The method that it was learned by.
    pub fn method(&self) -> &Method {
        &self.method
    }

    /// How it was trained.
    pub fn training(&self) -> &Training {
        &self.training
    }

    /// The network's own output, unchecked. It is NaN for an instance whose data or functions are not finite.
    pub fn predict(&self, data: &Named) -> Result<ArrayD<f64>> {
        let (instances, variables) = (Instances::new(&self.family, data)?, self.family.variables());
        let mut predictions = batch::zeros("the prediction", instances.shape(), &[variables])?;
        let out = predictions.as_slice_mut().expect("zeros are contiguous");
        let (network, all) = (self.method.network(), (0..instances.count()).collect::<Vec<_>>());
        network.run_all(&self.weights, &instances, &all, out, |iterate, piece, out| {
            if iterate.step == network.steps() {
                out.copy_from_slice(iterate.points);
                for (lane, row) in out.chunks_mut(variables).enumerate() {
                    let score = Score::at(iterate.probe, &self.family, lane);
                    if instances.nan_in(piece[lane]).is_some() || !score.is_finite() {
                        row.fill(f64::NAN);
                    }
                }
            }
        })?;
        Ok(predictions)
    }

    /// Predicts, then finishes with the exact solver, which certifies each answer as it does its own.
    pub fn solve(&self, data: &Named, options: &Options) -> Result<Solution> {
        let predictions = self.predict(data)?;
        let instances =
            Instances::new(&self.family, data)?.with_points("the prediction", predictions.view())?;
        karush_nonlinear::solve(&instances, options)
    }
}
