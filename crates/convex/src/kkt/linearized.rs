//! The optimality conditions, linearized at a solution: the system that the implicit derivative solves.

use karush_core::Result;
use karush_core::dense::{Vector, add_scaled};

use super::{Analysis, Refiner, Regularization, System, largest};
use crate::canonical::Instance;

/// The regularizations to try, until one gives an accurate answer.
const SHARES: [f64; 4] = [1e-8, 1e-11, 1e-14, 1e-18];
/// A relative error that ends the search.
const ACCURATE: f64 = 1e-13;
/// One that is still accepted when the search ends.
const ACCEPTABLE: f64 = 1e-10;
/// A unit vector is in the null space if no block of the matrix maps it to more than this.
const NULL: f64 = 1e-13;

/// A workspace that solves
///
/// ```text
/// Q u + w_bounds + C'w_rows = rhs_x,    (u, Cu)_j - compliance_j w_j = rhs_y_j
/// ```
///
/// A compliance of zero holds its constraint, and an infinite one leaves it out, with `w_j = 0`.
#[derive(Debug, Default)]
pub struct Linearized {
    system: System,
    refiner: Refiner,
    balance: f64,
    rhs: Vector,
    /// The held variables at their values, and zeros.
    start: Vector,
    point: Vector,
    best: Vector,
    consistent: Vector,
    probe: Vector,
}

impl Linearized {
    /// Writes `u` and `w`, and returns whether they are accurate. `compliance`, `rhs_y` and `w` run over all
    /// constraints. A singular system with no solution is solved for the part of its right side that has one.
    #[expect(clippy::too_many_arguments, reason = "they are the terms of the equation")]
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        analysis: &Analysis,
        compliance: &[f64],
        rhs_x: &[f64],
        rhs_y: &[f64],
        u: &mut [f64],
        w: &mut [f64],
    ) -> Result<bool> {
        self.system.load(instance, analysis)?;
        self.pose(compliance, rhs_x, rhs_y);
        let error = self.search()?;
        self.refiner.measure(&self.system, &self.rhs, &self.best, self.balance);
        let System { sizes, units, cost_scale, diagonal, .. } = &self.system;
        w.fill(0.0);
        for j in 0..sizes.variables {
            u[j] = self.best[j] * units[j];
            // Each formula for a bound's multiplier cancels where the other does not.
            if diagonal[j] > self.balance {
                w[j] = rhs_x[j] - self.refiner.product[j] / (cost_scale * units[j]);
            } else if diagonal[j] > 0.0 {
                w[j] = (u[j] - rhs_y[j]) / compliance[j];
            }
        }
        (sizes.first_row()..sizes.equality_rows().end)
            .for_each(|j| w[j] = self.best[j] / (cost_scale * units[j]));
        Ok(error <= ACCEPTABLE)
    }

    /// Balances the system, and folds the bounds into its diagonal.
    fn pose(&mut self, compliance: &[f64], rhs_x: &[f64], rhs_y: &[f64]) {
        let curved = self.system.is_curved();
        let System { sizes, units, cost_scale, diagonal, .. } = &mut self.system;
        self.rhs.reset(sizes.constraints(), 0.0);
        self.start.reset(sizes.constraints(), 0.0);
        let (mut logarithms, mut count) = (0.0, 0.0);
        for j in (0..sizes.variables).chain(sizes.first_row()..sizes.equality_rows().end) {
            let stiffness = *cost_scale * units[j] * units[j] / compliance[j].abs();
            let target = if stiffness > 0.0 { rhs_y[j] / units[j] } else { 0.0 };
            if stiffness.is_normal() {
                (logarithms, count) = (logarithms + stiffness.ln(), count + 1.0);
            }
            if j >= sizes.first_row() {
                (diagonal[j], self.rhs[j]) = (1.0 / stiffness, target);
            } else if stiffness.is_finite() {
                (diagonal[j], self.rhs[j]) =
                    (stiffness, *cost_scale * units[j] * rhs_x[j] + stiffness * target);
            } else {
                self.start[j] = target;
            }
        }
        let typical = if count > 0.0 { f64::exp(logarithms / count) } else { 1.0 };
        self.balance = if curved { typical.max(1.0) } else { typical };
    }

    /// Leaves the most accurate solution found in `best`, and returns its error.
    fn search(&mut self) -> Result<f64> {
        let mut least = f64::INFINITY;
        self.best.assign(&self.start);
        for share in SHARES {
            if share == SHARES[1] {
                self.system.sharpen();
            }
            self.system.factor(Regularization::even(share, self.balance))?;
            self.consistent.assign(&self.rhs);
            let mut error = self.settle();
            if error > ACCURATE && self.is_inconsistent() {
                // The residual that refinement cannot touch is the part of the right side with no solution.
                for _ in 0..2 {
                    add_scaled(&mut self.consistent, -1.0, &self.refiner.residual);
                    error = self.settle();
                }
            }
            error = self.refiner.refine(
                &mut self.system,
                &self.consistent,
                &mut self.point,
                self.balance,
                error,
            )?;
            if error < least {
                least = error;
                self.best.assign(&self.point);
            }
            if least <= ACCURATE {
                break;
            }
        }
        Ok(least)
    }

    /// Refines plainly from the start while that converges fast. Returns the error.
    fn settle(&mut self) -> f64 {
        self.point.assign(&self.start);
        let mut error = self.refiner.measure(&self.system, &self.consistent, &self.point, self.balance);
        for step in 0..8 {
            self.refiner.correct(&mut self.system, &mut self.point);
            let before = error;
            error = self.refiner.measure(&self.system, &self.consistent, &self.point, self.balance);
            if error <= 0.01 * ACCURATE || (step > 0 && error > 0.1 * before) {
                break;
            }
        }
        error
    }

    /// Whether the residual only drives the point along the null space. As `Q` is semidefinite, that is
    /// where the matrix annihilates the variables' part and the multipliers' part, each on its own.
    fn is_inconsistent(&mut self) -> bool {
        let (system, len) = (&mut self.system, self.point.len());
        let (drift, image) = (&mut self.probe, &mut self.refiner.product);
        let (first_row, root) = (system.sizes.first_row(), self.balance.sqrt());
        let norm = |vector: &[f64], weight: f64| {
            (largest(&vector[..first_row]) * weight).max(largest(&vector[first_row..]) / weight)
        };
        [0..first_row, first_row..len].into_iter().all(|other| {
            drift.assign(&self.refiner.residual);
            system.solve(drift);
            let size = norm(drift, root);
            drift[other].fill(0.0);
            system.multiply(drift, image);
            for j in 0..len {
                let entry = image[j] + system.diagonal_term(j, drift[j]);
                image[j] = if system.diagonal[j].is_finite() { entry } else { 0.0 };
            }
            norm(image, 1.0 / root) <= NULL * size
        })
    }
}
