//! The optimality conditions, measured on the caller's own functions.
//!
//! ```text
//! grad f + J' multipliers + bound_multipliers = 0      c = 0      g <= 0      multiplier_i g_i = 0
//! ```
//!
//! Each error is measured twice. Relative to the size of its terms, it does not change when the objective or
//! a constraint is scaled. As it stands, it is what the caller sees; there only rounding is forgiven.

use karush_convex::kkt::{larger, largest};

use crate::answer::Answer;
use crate::model::{Model, SLACKEST};

/// A size counts as at least this share of the largest of its kind, so that noise around zero can pass.
const FLOOR: f64 = 1e-3;
/// The share of its terms below which an error is rounding.
const ROUNDING: f64 = 1e-13;
/// No variable counts as larger, or any error would pass for rounding once the point has run far enough.
const LARGEST: f64 = 1e10;

/// The largest errors in the optimality conditions.
#[derive(Clone, Copy, Debug, Default)]
pub struct Residual {
    pub relative: f64,
    pub absolute: f64,
}

impl Residual {
    pub const UNKNOWN: Self = Self { relative: f64::INFINITY, absolute: f64::INFINITY };

    /// Whether a point with these errors is solved to `tol`.
    pub fn meets(self, tol: f64) -> bool {
        self.relative <= tol && self.absolute <= tol.max(crate::TOL)
    }

    #[inline(always)]
    fn include(&mut self, error: f64, scale: f64) {
        self.relative = larger(self.relative, error.abs() / scale);
        self.absolute = larger(self.absolute, error.abs() - ROUNDING * scale);
    }
}

/// The working memory of the check.
pub struct Certifier {
    sizes: Vec<f64>,
    /// The size of the terms in each entry of the Lagrangian's gradient.
    scales: Vec<f64>,
    /// How far each constraint moves when the variables change by their sizes.
    reaches: Vec<f64>,
}

impl Certifier {
    pub fn new(model: &Model) -> Self {
        Self {
            sizes: model.gradient.clone(),
            scales: model.gradient.clone(),
            reaches: model.constraints.clone(),
        }
    }

    /// The errors of `answer`, whose point is within the bounds. The model must be linearized there, with
    /// the finite `slope` for its multipliers, and its curvature must be from nearby. `unit` is the scale of
    /// the variables, if that is below 1.
    pub fn check(&mut self, model: &mut Model, answer: &Answer, slope: &[f64], unit: f64) -> Residual {
        let force = self.find_scales(model, answer, unit.min(1.0));
        let (mut residual, equalities) = (Residual::default(), model.family.equalities());
        let rows = model.constraints.iter().zip(&self.reaches).zip(&answer.multipliers);
        for ((&value, &reach), _) in rows.clone().take(equalities) {
            residual.include(value, reach);
        }
        for ((&value, &reach), &multiplier) in rows.skip(equalities) {
            residual.include(larger(0.0, value), reach);
            // A value that was cut off may be as large as its terms, which were not.
            let slack = if value == SLACKEST { larger(reach, -value) } else { -value };
            residual.include(multiplier * slack, larger(force, multiplier * reach));
            residual.absolute = if multiplier < 0.0 { f64::INFINITY } else { residual.absolute };
        }
        let ((lb, ub), least_scale) = (model.family.bounds(), FLOOR * largest(&self.scales));
        for (j, &multiplier) in answer.bound_multipliers.iter().enumerate() {
            // The variable's own last digits move the slope by this much.
            let noise = 16.0 * f64::EPSILON * model.curvature[j].abs() * self.sizes[j];
            let error = larger(0.0, (slope[j] + multiplier).abs() - noise);
            residual.include(error, larger(least_scale, self.scales[j]));
            if multiplier != 0.0 {
                let room = if multiplier > 0.0 { ub[j] - answer.y[j] } else { answer.y[j] - lb[j] };
                residual.include(multiplier * room, force);
            }
        }
        if force.is_finite() && largest(&self.reaches).is_finite() { residual } else { Residual::UNKNOWN }
    }

    /// Returns how far one variable, changing by its size, moves the terms of the Lagrangian.
    fn find_scales(&mut self, model: &mut Model, answer: &Answer, unit: f64) -> f64 {
        let least = FLOOR * largest(&answer.y).clamp(unit, 1.0 / FLOOR);
        self.sizes.iter_mut().zip(&answer.y).for_each(|(size, y)| *size = y.abs().clamp(least, LARGEST));
        model.algebra.apply_sizes(&self.sizes, &mut self.reaches);
        // At an unconstrained minimum every term vanishes, and only curvature tells what is small.
        for (j, scale) in self.scales.iter_mut().enumerate() {
            *scale =
                model.gradient[j].abs() + FLOOR * model.curvature[j].abs() * self.sizes[j].min(1.0 / FLOOR);
        }
        model.algebra.pull_sizes(&answer.multipliers, &mut self.scales);
        self.scales.iter().zip(&self.sizes).fold(0.0, |force, (scale, size)| larger(force, scale * size))
    }
}
