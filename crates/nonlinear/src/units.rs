//! The sizes against which a method judges variables, constraints and the objective.
//!
//! Newton steps do not depend on units, so no matrix is ever scaled. Only what is compared or added needs
//! them: errors, the first slacks and multipliers, and the regularization.

use karush_convex::kkt::{fold_pairs, larger};
use karush_core::Result;

use crate::model::Model;

/// How far from the start, as a share of each variable's size, the units are measured a second time.
const ASIDE: f64 = 0.01;
/// The most that a variable moves in one cautious step, as a multiple of its size.
pub const FARTHEST: f64 = 3.0;

#[derive(Clone)]
pub struct Units {
    /// The least size of a variable. It is 1, unless a run at that scale has failed or ended far below it.
    pub least: f64,
    /// Of each variable: its magnitude, but no less than that.
    pub sizes: Vec<f64>,
    /// Of each constraint: how far it moves when the variables change by their sizes.
    pub rows: Vec<f64>,
    /// Of the objective: how far one variable can move it.
    pub cost: f64,
    scratch: Vec<f64>,
}

impl Units {
    pub fn new(model: &Model) -> Self {
        let rows = model.constraints.clone();
        Self { least: 1.0, sizes: model.gradient.clone(), scratch: rows.clone(), rows, cost: 1.0 }
    }

    pub fn reset(&mut self) {
        self.sizes.fill(1.0);
        self.rows.fill(1.0);
        (self.least, self.cost) = (1.0, 1.0);
    }

    pub fn follow(&mut self, point: &[f64]) {
        self.sizes.iter_mut().zip(point).for_each(|(size, y)| *size = larger(self.least, y.abs()));
    }

    /// The largest move in `step`, as a multiple of its variable's size.
    pub fn extent(&self, step: &[f64]) -> f64 {
        fold_pairs(step, &self.sizes, |change, size| change.abs() / size, larger)
    }

    /// How far one variable, changing by its size, moves a function with these slopes.
    pub fn work(&self, slopes: &[f64]) -> f64 {
        fold_pairs(slopes, &self.sizes, |slope, size| slope.abs() * size, larger)
    }

    /// The objective's unit where the model is now.
    pub fn force(&self, model: &Model) -> f64 {
        self.work(&model.gradient)
    }

    /// How far the curvature along one variable can move the Lagrangian.
    pub fn bend(&self, model: &Model) -> f64 {
        fold_pairs(&model.curvature, &self.sizes, |entry, size| entry.abs() * size * size, larger)
    }

    /// The force, but no less than the curvature suggests, since every slope may vanish at a minimum.
    pub fn current_cost(&self, model: &Model) -> f64 {
        self.force(model).max(1e-3 * self.bend(model))
    }

    /// How far one constraint, with these multipliers, can move the Lagrangian.
    pub fn pull(&self, multipliers: &[f64]) -> f64 {
        fold_pairs(multipliers, &self.rows, |multiplier, unit| multiplier.abs() * unit, larger)
    }

    /// Whether a constraint of this `unit` seems active: its multiplier is larger than its slack.
    pub fn outweighs(&self, multiplier: f64, slack: f64, unit: f64) -> bool {
        multiplier > 0.0 && multiplier * unit * unit >= slack * self.cost
    }

    /// Measures at `point`, where the model has been linearized.
    pub fn measure(&mut self, model: &mut Model, point: &[f64]) {
        self.clear(point);
        self.widen(model);
        self.settle(model);
    }

    /// Measures at `point` and beside it, since slopes often vanish at a start. Leaves the model linearized
    /// at `point` if it is smooth there, and tells whether it is.
    pub fn survey(
        &mut self,
        model: &mut Model,
        point: &[f64],
        multipliers: &[f64],
        slope: &mut [f64],
    ) -> Result<bool> {
        self.clear(point);
        slope.copy_from_slice(point);
        self.disturb(model, slope, ASIDE);
        if model.move_to(slope) && model.linearize(multipliers, slope)? {
            self.widen(model);
        }
        let smooth = model.move_to(point) && model.linearize(multipliers, slope)?;
        self.widen(model);
        self.settle(model);
        Ok(smooth)
    }

    /// Moves each variable by about `share` of its size, less than halfway to a bound. Each share has its own
    /// fixed pattern of moves, which its negative reverses.
    pub fn disturb(&self, model: &Model, point: &mut [f64], share: f64) {
        let (lb, ub) = model.family.bounds();
        for (j, y) in point.iter_mut().enumerate().filter(|(_, y)| y.is_finite()) {
            let step = share * y.abs().max(self.least) * noise(j, share.abs().to_bits());
            let inward = if *y == lb[j] {
                step.abs()
            } else if *y == ub[j] {
                -step.abs()
            } else {
                step
            };
            *y += inward.clamp(0.45 * (lb[j] - *y), 0.45 * (ub[j] - *y));
        }
    }

    fn clear(&mut self, point: &[f64]) {
        self.follow(point);
        self.rows.fill(0.0);
        self.cost = 0.0;
    }

    fn widen(&mut self, model: &mut Model) {
        model.algebra.apply_sizes(&self.sizes, &mut self.scratch);
        self.rows.iter_mut().zip(&self.scratch).for_each(|(unit, &reach)| *unit = larger(*unit, reach));
        self.cost = larger(self.cost, self.force(model));
    }

    /// Makes each inequality's unit no less than its slack, and gives one to whatever has shown no slope.
    fn settle(&mut self, model: &Model) {
        let inequalities = self.rows.iter_mut().zip(&model.constraints).skip(model.family.equalities());
        inequalities.for_each(|(unit, value)| *unit = larger(*unit, -value));
        let usable = |unit: f64| (1e-100..1e100).contains(&unit);
        for (unit, value) in self.rows.iter_mut().zip(&model.constraints).filter(|(unit, _)| !usable(**unit))
        {
            *unit = if usable(value.abs()) { value.abs() } else { 1.0 };
        }
        self.cost = if usable(self.cost) { self.cost } else { 1.0 };
    }
}

/// Entry `j` of a fixed pattern of numbers of either sign, from a half to 1 in size.
pub fn noise(j: usize, seed: u64) -> f64 {
    let mixed = (j as u64 ^ seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let uniform = (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) as i64 as f64 / i64::MAX as f64;
    0.5 * uniform + 0.5f64.copysign(uniform)
}
