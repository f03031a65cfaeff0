//! What completion leaves violated, as a function of the free variables.
//!
//! `r` holds `max(g, 0)`, the equalities that complete nothing, and how far each completed variable is past its
//! bounds. With `R` its Jacobian, and `H` the Hessian of the constraints weighed by `r` and by the completing
//! rows' multipliers:
//!
//! ```text
//! V = |r|^2 / 2        grad V = Z' R' r        hess V = Z' (R' R + H) Z
//! ```

use karush_core::Result;
use karush_expr::ProductProbe;

use super::completion::{Basis, Completion};
use crate::statistics::largest;

/// A completed point, and its violation.
pub struct Point {
    pub y: Vec<f64>,
    pub basis: Basis,
    /// `V`.
    pub violation: f64,
    /// The largest entry of `|r|`.
    pub worst: f64,
    /// `grad V`.
    pub slope: Vec<f64>,
    multipliers: Vec<f64>,
}

impl Point {
    /// Completes `y`, given the basis nearby. None if that fails, or the constraints are not finite there.
    pub fn new(completion: &mut Completion, mut y: Vec<f64>, near: &Basis) -> Result<Option<Self>> {
        let Some(basis) = completion.complete(&mut y, near)? else { return Ok(None) };
        let family = completion.family;
        let mut multipliers: Vec<_> = family.excess(completion.probe.constraints().lane(0)).collect();
        completion.partition.rows.iter().for_each(|&i| multipliers[i] = 0.0);
        let mut gradient = y.clone();
        family.project(&mut gradient);
        gradient.iter_mut().zip(&y).for_each(|(inside, y)| *inside = y - *inside);
        let residuals = || multipliers.iter().chain(&gradient);
        let violation = residuals().map(|entry| entry * entry).sum::<f64>() / 2.0;
        let worst = largest(residuals().map(|entry| entry.abs()));
        let mut slope = vec![0.0; completion.partition.free.len()];
        if violation > 0.0 {
            add(&mut gradient, 1.0, completion.probe.constraint_gradient(&multipliers).lane(0));
            slope = completion.reduce(&basis, &gradient, &mut multipliers);
        }
        let finite = violation.is_finite() && slope.iter().all(|entry| entry.is_finite());
        Ok(finite.then_some(Self { y, basis, violation, worst, slope, multipliers }))
    }

    /// `(hess V) direction`.
    pub fn bend(
        &self,
        completion: &mut Completion,
        products: &mut ProductProbe,
        direction: &[f64],
    ) -> Vec<f64> {
        completion.probe.move_to(&self.y);
        products.move_to(&self.y, 0.0, &self.multipliers);
        let (family, tangent) = (completion.family, completion.tangent(products, &self.basis, direction));
        let mut changes = products.change(&tangent).lane(0).to_vec();
        for (change, &multiplier) in changes.iter_mut().zip(&self.multipliers).skip(family.equalities()) {
            *change = if multiplier > 0.0 { *change } else { 0.0 };
        }
        let mut product = products.pull(&tangent, &changes).lane(0).to_vec();
        let (lb, ub) = family.bounds();
        for &j in completion.partition.completed.iter().filter(|&&j| !(lb[j]..=ub[j]).contains(&self.y[j])) {
            product[j] += tangent[j];
        }
        completion.reduce(&self.basis, &product, &mut changes)
    }

    /// The objective and its gradient in `z`, if they are finite.
    pub fn objective(&self, completion: &mut Completion) -> Option<(f64, Vec<f64>)> {
        completion.probe.move_to(&self.y);
        let objective = completion.probe.objective().lane(0)[0];
        let gradient = completion.probe.objective_gradient().lane(0).to_vec();
        let slope = completion.reduce(&self.basis, &gradient, &mut self.multipliers.clone());
        (objective.is_finite() && slope.iter().all(|entry| entry.is_finite())).then_some((objective, slope))
    }
}

/// `sum += factor * term`.
pub fn add(sum: &mut [f64], factor: f64, term: &[f64]) {
    sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += factor * term);
}
