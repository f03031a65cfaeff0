//! Reducing the violation alone, by damped Newton steps that stop at the bounds.
//!
//! ```text
//! minimize 1/2 sum_i (excess_i / unit_i)^2   subject to   lb <= y <= ub
//! ```
//!
//! This rescues an interior-point run that can go no further, shows that an instance is locally infeasible,
//! and solves a family with no objective, where it is Newton's method for a root.

use karush_convex::kkt::{fold_pairs, inner};
use karush_core::Result;

use crate::answer::Answer;
use crate::model::Model;
use crate::units::FARTHEST;
use crate::workspace::Workspace;

/// The share of the predicted decrease that a step must achieve.
const SUFFICIENT: f64 = 1e-4;
/// The unit of the sum of squares, in effect. It is small so that regularization barely shortens a step.
const FORCE: f64 = 1e-5;
/// The most halvings of a step before the damping is raised instead.
const HALVINGS: i32 = 4;
/// On a plateau the violated rows move by less than this share of their violation.
const PLATEAU: f64 = 1e-6;

/// When to stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    /// Once the violation's norm, in units, is at most this.
    Violation(f64),
    /// Once the point is certified.
    Root,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Reached,
    /// No nearby point has less violation, and this one has too much.
    Infeasible,
    Stalled,
}

pub struct Feasibility {
    /// The iterate, whose point is to be set before solving. Its multipliers are zero.
    pub answer: Answer,
    /// Whether steps are kept short, since a long one can lower the violation and land on a plateau.
    pub is_cautious: bool,
    /// `excess_i / unit_i^2`.
    weights: Vec<f64>,
    /// Of the sum of squares.
    gradient: Vec<f64>,
    trial: Vec<f64>,
    step: Vec<f64>,
}

impl Feasibility {
    pub fn new(model: &Model) -> Self {
        let (gradient, weights) = (model.gradient.clone(), model.constraints.clone());
        let step = vec![0.0; gradient.len() + weights.len()];
        let answer = Answer::new(model.family, "newton");
        Self { answer, is_cautious: false, trial: gradient.clone(), gradient, weights, step }
    }

    /// The units must have been measured.
    pub fn solve(&mut self, space: &mut Workspace, goal: Goal) -> Result<Outcome> {
        if !self.return_to_point(space)? {
            return Ok(Outcome::Stalled);
        }
        space.system.reset();
        let (mut damping, mut previous, mut idle) = (0.0f64, f64::INFINITY, 0);
        loop {
            let merit = merit(space);
            let slope = self.pose(space);
            idle = if merit > (1.0 - 1e-4) * previous { idle + 1 } else { 0 };
            if self.has_reached(space, goal, merit, space.aim) {
                return if goal == Goal::Root { self.sharpen(space, merit) } else { Ok(Outcome::Reached) };
            }
            // A small slope may be ill-conditioning. It is a minimum only if undamped steps gain nothing.
            let is_level = merit.sqrt() > 1e-8 && slope <= 1e-4 * merit.sqrt();
            if idle > 10 || (idle > 0 && is_level && damping < 1e-6) {
                return self.conclude(space, goal, is_level);
            }
            if !space.may_step()? {
                return self.conclude(space, goal, false);
            }
            // Gauss-Newton steps suit a violation that vanishes. Only exact ones settle on one that stays.
            if !self.advance(space, [merit, slope], merit > 0.8 * previous, &mut damping)? {
                return self.conclude(space, goal, is_level);
            }
            previous = merit;
        }
    }

    /// Takes one more step by default, since an ill-conditioned root is far less accurate than its residual.
    fn sharpen(&mut self, space: &mut Workspace, merit: f64) -> Result<Outcome> {
        if space.aim == space.tol || !space.may_step()? {
            return Ok(Outcome::Reached);
        }
        space.model.curve(0.0, &self.answer.multipliers)?;
        self.try_step(space, merit, 0.0)?;
        self.conclude(space, Goal::Root, false)
    }

    /// Linearizes the model at the iterate, and tells whether it is smooth there.
    fn return_to_point(&mut self, Workspace { model, .. }: &mut Workspace) -> Result<bool> {
        Ok(model.move_to(&self.answer.y) && model.linearize(&self.answer.multipliers, &mut self.trial)?)
    }

    fn has_reached(&mut self, space: &mut Workspace, goal: Goal, merit: f64, tol: f64) -> bool {
        match goal {
            Goal::Violation(enough) => (2.0 * merit).sqrt() <= enough,
            Goal::Root => {
                self.trial.fill(0.0);
                space.certify(&mut self.answer, &self.trial).meets(tol)
            }
        }
    }

    /// The outcome of stopping here.
    fn conclude(&mut self, space: &mut Workspace, goal: Goal, is_minimum: bool) -> Result<Outcome> {
        if !self.return_to_point(space)? {
            return Ok(Outcome::Stalled);
        }
        Ok(if self.has_reached(space, goal, merit(space), space.tol) {
            Outcome::Reached
        } else if is_minimum && !self.is_on_plateau(space)? {
            Outcome::Infeasible
        } else {
            Outcome::Stalled
        })
    }

    /// Whether the violation is level only because its rows have neither slope nor curvature here, as far out
    /// on a `tanh`. That says nothing of other points, unless a violated row ignores the variables.
    fn is_on_plateau(&mut self, space: &mut Workspace) -> Result<bool> {
        let (violation, Workspace { model, units, .. }) = (merit(space), space);
        let (family, reaches) = (model.family, &mut self.step[self.gradient.len()..]);
        model.algebra.apply_sizes(&units.sizes, reaches);
        model.curve(0.0, &self.weights)?;
        let movement = fold_pairs(&self.weights, reaches, |weight, reach| weight.abs() * reach, |a, b| a + b);
        Ok(!family.has_linear_constraints()
            && movement + units.bend(model) < PLATEAU * violation
            && family.constant_constraints().all(|i| self.weights[i] == 0.0))
    }

    /// Holds the variables that are pushed against a bound, and drops the rows that are met. Returns the
    /// largest slope that is left, in units.
    fn pose(&mut self, Workspace { model, units, system, .. }: &mut Workspace) -> f64 {
        units.follow(&self.answer.y);
        let ((lb, ub), equalities) = (model.family.bounds(), model.family.equalities());
        let (stiffness, compliance) = system.diagonal.split_at_mut(lb.len());
        for (i, (excess, unit)) in model.family.excess(&model.constraints).zip(&units.rows).enumerate() {
            self.weights[i] = excess / (unit * unit);
            compliance[i] = if i < equalities || excess > 0.0 { unit * unit } else { f64::INFINITY };
        }
        self.gradient.fill(0.0);
        model.algebra.pull(&self.weights, &mut self.gradient);
        for (j, (slope, &y)) in self.gradient.iter_mut().zip(&self.answer.y).enumerate() {
            let held = (y == lb[j] && *slope >= 0.0) || (y == ub[j] && *slope <= 0.0);
            (stiffness[j], *slope) = if held { (f64::INFINITY, 0.0) } else { (0.0, *slope) };
        }
        units.work(&self.gradient)
    }

    /// Takes a step that lowers the merit, raising the damping until there is one.
    fn advance(
        &mut self,
        space: &mut Workspace,
        [merit, slope]: [f64; 2],
        exact: bool,
        damping: &mut f64,
    ) -> Result<bool> {
        let weights = if exact { &self.weights } else { &self.answer.multipliers };
        if !space.model.curve(0.0, weights)? {
            return Ok(false);
        }
        // A damping of the slope gives a step of one unit. Far from feasible, that of the merit gives next to none.
        let firm = merit.min(slope.max(1.0)) / FORCE;
        while *damping < (1e3 * firm).clamp(1e15, 1e100) {
            if let Some(halvings) = self.try_step(space, merit, *damping)? {
                *damping = if halvings > 1 { (4.0 * *damping).max(1e-2 * firm) } else { *damping / 10.0 };
                return Ok(true);
            }
            *damping = (30.0 * space.system.damping.max(*damping)).max(firm).max(1e-9);
            self.return_to_point(space)?;
        }
        Ok(false)
    }

    /// Finds the step with at least this damping, and searches along it.
    fn try_step(&mut self, space: &mut Workspace, merit: f64, damping: f64) -> Result<Option<i32>> {
        let Workspace { model, units, system, .. } = space;
        system.balance(FORCE, units);
        if !system.factor_convex(model, units, damping)? {
            return Ok(None);
        }
        let (forces, values) = self.step.split_at_mut(self.gradient.len());
        forces.iter_mut().zip(&self.gradient).for_each(|(force, slope)| *force = -slope);
        values.fill(0.0);
        system.solve(model, units, &mut self.step, 1);
        self.search(space, merit)
    }

    /// Moves along the step, cut off at the bounds. Returns how often it was halved, if it ever succeeded.
    fn search(&mut self, space: &mut Workspace, before: f64) -> Result<Option<i32>> {
        let extent = if self.is_cautious { space.units.extent(&self.step[..self.trial.len()]) } else { 0.0 };
        for halvings in 0..=HALVINGS {
            let (y, length) = (&self.answer.y, (FARTHEST / extent).min(1.0) * 0.5f64.powi(halvings));
            (0..y.len()).for_each(|j| self.trial[j] = y[j] + length * self.step[j]);
            space.model.family.project(&mut self.trial);
            let predicted = inner(&self.gradient, &self.trial) - inner(&self.gradient, y);
            if space.model.move_to(&self.trial) && merit(space) < before + SUFFICIENT * predicted.min(0.0) {
                let slope = &mut self.answer.bound_multipliers;
                let smooth = space.model.linearize(&self.answer.multipliers, slope)?;
                slope.fill(0.0);
                if smooth {
                    self.answer.y.copy_from_slice(&self.trial);
                    return Ok(Some(halvings));
                }
            }
        }
        Ok(None)
    }
}

/// Half the sum of squares where the model is.
pub fn merit(Workspace { model, units, .. }: &Workspace) -> f64 {
    let excesses = model.family.excess(&model.constraints).zip(&units.rows);
    0.5 * excesses.map(|(excess, unit)| (excess / unit).powi(2)).sum::<f64>()
}
