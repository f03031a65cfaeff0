//! One instance's functions and their derivatives at one point.

use karush_core::Result;
use karush_expr::{Family, Probe};
use ndarray::Array2;

/// The second-order model of an instance. Constraints are the equalities, then the inequalities.
pub struct Local<'f> {
    pub family: &'f Family,
    pub probe: Probe<'f>,
    pub objective: f64,
    pub constraints: Vec<f64>,
    /// Of the objective.
    pub gradient: Vec<f64>,
    pub jacobian: Array2<f64>,
    /// Of the Lagrangian.
    pub hessian: Array2<f64>,
}

impl<'f> Local<'f> {
    pub fn new(family: &'f Family) -> Self {
        let (variables, constraints) = (family.variables(), family.constraints());
        Self {
            family,
            probe: Probe::new(family),
            objective: 0.0,
            constraints: vec![0.0; constraints],
            gradient: vec![0.0; variables],
            jacobian: Array2::zeros((constraints, variables)),
            hessian: Array2::zeros((variables, variables)),
        }
    }

    /// Finds the values and the gradient at `y`, and tells whether they are numbers. An inequality may be
    /// minus infinity, as it is under an infinite limit.
    pub fn move_to(&mut self, y: &[f64]) -> bool {
        self.probe.move_to(y);
        self.objective = self.probe.objective().lane(0)[0];
        self.probe.constraints().copy_to(&mut self.constraints);
        self.probe.objective_gradient().copy_to(&mut self.gradient);
        let excess = self.family.excess(&self.constraints);
        excess.chain(self.gradient.iter().copied()).chain([self.objective]).all(f64::is_finite)
    }

    /// Finds the Jacobian and the Hessian at the last point, and tells whether they are finite.
    pub fn differentiate(&mut self, multipliers: &[f64]) -> Result<bool> {
        self.probe.jacobian(self.jacobian.as_slice_mut().expect("the Jacobian is contiguous"))?;
        self.probe.hessian(multipliers, self.hessian.as_slice_mut().expect("the Hessian is contiguous"))?;
        Ok([&self.jacobian, &self.hessian].iter().all(|matrix| matrix.sum().is_finite()))
    }
}

/// The largest magnitude.
pub fn largest<'a>(values: impl IntoIterator<Item = &'a f64>) -> f64 {
    values.into_iter().fold(0.0, |most, value| value.abs().max(most))
}
