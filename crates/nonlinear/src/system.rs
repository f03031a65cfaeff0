//! The Newton system, made solvable in any order of elimination and convex along the constraints.

use karush_convex::kkt::{accumulate, larger};
use karush_core::Result;

use crate::model::{Model, all_finite};
use crate::units::Units;

/// The regularization of the variables and of the rows, in units. A row that is eliminated before its
/// variables loses as many digits as its own is small.
const STIFFNESS: f64 = 1e-11;
const COMPLIANCE: f64 = 1e-10;
/// The factor between one damping and the next that is tried.
const GROWTH: f64 = 8.0;
/// The damping past which a model is given up.
const MOST_DAMPING: f64 = 1e20;

/// A solution is exact once a refinement changes each entry by no more than the first of these shares of it,
/// or the second of the largest.
const SETTLED: [f64; 2] = [1e-8, 1e-14];
const MOST_REFINEMENTS: usize = 3;

pub struct System {
    /// `(stiffness, compliance)`, to be set before factoring.
    pub diagonal: Vec<f64>,
    /// The multiple of the identity in `H`, in units, at the last factorization.
    pub damping: f64,
    /// The last damping that was needed.
    remembered: f64,
    /// Whether the last step needed so much that it is not worth trying without.
    is_concave: bool,
    /// The unit of the objective at the last factorization.
    force: f64,
    /// By what factor the rows' regularization is below the usual.
    pub rigidity: f64,
    regularized: Vec<f64>,
    residual: Vec<f64>,
    rhs: Vec<f64>,
}

impl System {
    pub fn new(model: &Model) -> Self {
        let zeros = vec![0.0; model.gradient.len() + model.constraints.len()];
        let [diagonal, regularized, residual, rhs] = std::array::from_fn(|_| zeros.clone());
        Self {
            diagonal,
            damping: 0.0,
            remembered: 0.0,
            is_concave: false,
            force: 1.0,
            rigidity: 1.0,
            regularized,
            residual,
            rhs,
        }
    }

    /// Forgets the damping of earlier steps.
    pub fn reset(&mut self) {
        (self.damping, self.remembered, self.is_concave) = (0.0, 0.0, false);
    }

    /// Sets the objective's unit for the next factorizations, unless `force` has vanished.
    pub fn balance(&mut self, force: f64, units: &Units) {
        self.force = if force > 1e-200 { force } else { units.cost };
    }

    /// Factors with this damping. Returns whether the model is then convex along the constraints.
    pub fn factor(&mut self, model: &mut Model, units: &Units, damping: f64) -> Result<bool> {
        self.damping = damping;
        let (force, n) = (self.force, units.sizes.len());
        let (variables, rows) = self.regularized.split_at_mut(n);
        for ((out, given), size) in variables.iter_mut().zip(&self.diagonal).zip(&units.sizes) {
            *out = given + force * (damping * share(*size, units) + STIFFNESS / (size * size));
        }
        for ((out, given), unit) in rows.iter_mut().zip(&self.diagonal[n..]).zip(&units.rows) {
            *out = given + COMPLIANCE / (force * self.rigidity) * unit * unit;
        }
        Ok(model.algebra.factor(&model.curvature, &self.regularized)? == 0)
    }

    /// Factors with about the least damping, from `least` up, that makes the model convex along the
    /// constraints (after Waechter and Biegler). Returns whether there is any.
    pub fn factor_convex(&mut self, model: &mut Model, units: &Units, least: f64) -> Result<bool> {
        if !self.is_concave && self.factor(model, units, least)? {
            return Ok(true);
        }
        let first = if self.remembered == 0.0 { 1e-2 } else { self.remembered / 3.0 };
        let mut damping = first.max(GROWTH * least).max(1e-8);
        while damping < MOST_DAMPING {
            if self.factor(model, units, damping)? {
                (self.remembered, self.is_concave) = (damping, damping > 4e-3);
                return Ok(true);
            }
            damping *= GROWTH;
        }
        Ok(false)
    }

    /// Overwrites a right-hand side with the solution. Each of the `refinements` removes most of the error
    /// that regularization and rounding leave.
    pub fn solve(&mut self, model: &mut Model, units: &Units, vector: &mut [f64], refinements: usize) {
        mask(vector, &self.diagonal);
        if refinements > 0 {
            self.rhs.copy_from_slice(vector);
        }
        model.algebra.solve(vector);
        (0..refinements).for_each(|_| self.refine(model, units, vector));
    }

    /// Like [`solve`](Self::solve), and tells whether refining made the solution exact. It never does if the
    /// system is singular or nearly so.
    pub fn solve_exactly(&mut self, model: &mut Model, units: &Units, vector: &mut [f64]) -> bool {
        self.solve(model, units, vector, 1);
        for _ in 1..MOST_REFINEMENTS {
            if self.is_settled(units, vector) {
                return true;
            }
            self.refine(model, units, vector);
        }
        self.is_settled(units, vector)
    }

    fn is_settled(&self, units: &Units, vector: &[f64]) -> bool {
        let ((u, w), (du, dw)) =
            (vector.split_at(units.sizes.len()), self.residual.split_at(units.sizes.len()));
        let floor = SETTLED[1] * units.extent(u).max(units.pull(w) / self.force);
        let is_small =
            |change: f64, entry: f64, unit: f64| change.abs() <= SETTLED[0] * entry.abs() + floor * unit;
        all_finite(vector)
            && (0..u.len()).all(|j| is_small(du[j], u[j], units.sizes[j]))
            && (0..w.len()).all(|i| is_small(dw[i], w[i], self.force / units.rows[i]))
    }

    /// Leaves its correction in `residual`.
    fn refine(&mut self, model: &mut Model, units: &Units, vector: &mut [f64]) {
        self.find_residual(model, units, vector);
        model.algebra.solve(&mut self.residual);
        accumulate(vector, 1.0, &self.residual);
    }

    fn find_residual(&mut self, model: &mut Model, units: &Units, vector: &[f64]) {
        let n = model.gradient.len();
        let ((u, w), (gradient, values)) = (vector.split_at(n), self.residual.split_at_mut(n));
        for (j, &size) in units.sizes.iter().enumerate() {
            gradient[j] = (self.diagonal[j] + self.force * self.damping * share(size, units)) * u[j];
        }
        model.algebra.bend(&model.curvature, u, gradient);
        model.algebra.pull(w, gradient);
        model.algebra.apply(u, values);
        values
            .iter_mut()
            .zip(&self.diagonal[n..])
            .zip(w)
            .for_each(|((out, compliance), w)| *out -= compliance * w);
        self.residual.iter_mut().zip(&self.rhs).for_each(|(error, rhs)| *error = rhs - *error);
        mask(&mut self.residual, &self.diagonal);
    }
}

/// The share of the damping that a variable of this size gets: all of it, unless it is large.
#[inline(always)]
fn share(size: f64, units: &Units) -> f64 {
    100.0 / larger(100.0 * units.least * units.least, size * size)
}

/// Zeroes the dropped unknowns.
fn mask(vector: &mut [f64], diagonal: &[f64]) {
    for (entry, diagonal) in vector.iter_mut().zip(diagonal) {
        *entry = if *diagonal < f64::INFINITY { *entry } else { 0.0 };
    }
}
