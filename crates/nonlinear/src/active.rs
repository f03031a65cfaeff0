//! Newton's method on the constraints that seem active, which revises that guess at every step.
//!
//! It finishes an interior-point run, and it is all that a good warm start needs. Its answers are exactly
//! complementary. It has no line search, so it gives up as soon as it strays.

use karush_convex::kkt::{accumulate, fold_pairs, larger};
use karush_core::Result;

use crate::answer::Answer;
use crate::model::Model;
use crate::workspace::Workspace;

/// The damping that may hide curvature which is only the error of a nearby point.
const SLIGHT: f64 = 1e-6;
/// By what factor the error may exceed its least so far. It does rise while the guess changes.
const STRAY: f64 = 1e3;
/// Toward a minimum with no multipliers, each step covers only a third or a half of the way.
const CREEPING_STEPS: u32 = 50;

pub struct ActiveSet {
    /// The iterate, to be set before solving. Its multipliers mark the constraints that seem active.
    pub answer: Answer,
    /// The best certified iterate.
    best: Answer,
    slope: Vec<f64>,
    step: Vec<f64>,
}

impl ActiveSet {
    pub fn new(model: &Model) -> Self {
        let (answer, slope) = (Answer::new(model.family, "active_set"), model.gradient.clone());
        Self { best: answer.clone(), answer, step: vec![0.0; slope.len() + model.constraints.len()], slope }
    }

    /// Returns whether it made `answer` a certified point at which the model is convex along the active
    /// constraints.
    pub fn solve(&mut self, space: &mut Workspace, most_steps: u32) -> Result<bool> {
        let (mut previous, mut least, mut certified) = (f64::INFINITY, f64::INFINITY, false);
        // Steps cost little here, and finite differences of a solution need all of its digits.
        let aim = if space.aim < space.tol { 1e-3 * space.aim } else { space.aim };
        for count in 0..=most_steps {
            if !(if count == 0 { self.begin(space)? } else { self.evaluate(space)? }) {
                break;
            }
            let changes = self.revise(space);
            let error = self.error(space);
            if count > 0 && (error <= space.tol || error >= previous) {
                let residual = space.certify(&mut self.answer, &self.slope);
                if residual.meets(aim) {
                    return Ok(true);
                }
                if residual.meets(space.tol)
                    && !(certified && self.best.residual.relative < residual.relative)
                {
                    self.best.copy_from(&self.answer);
                    certified = true;
                }
                if residual.meets(space.aim) && error > 0.1 * previous {
                    break;
                }
            }
            let stuck = changes == 0 && error > 0.9 * previous && count > 1;
            if count == most_steps || stuck || error > STRAY * least.max(1e-6) {
                break;
            }
            // Close to the solution the last factorization serves as well as a new one.
            let reuse = count > 0 && changes == 0 && error < 1e-2 * previous && error < 1e-4;
            if !(reuse || (space.may_step()? && self.factor(space)?)) {
                break;
            }
            self.advance(space);
            (previous, least) = (error, least.min(error));
        }
        if certified {
            self.answer.copy_from(&self.best);
        }
        Ok(certified)
    }

    /// Whether the model at a solved `answer` stays convex without the constraints that are held but push with
    /// no force. A guess can land on a bound at a maximum, which a path from inside would have left.
    pub fn needs_no_idle_constraint(&mut self, space: &mut Workspace) -> Result<bool> {
        let (Workspace { model, units, system, tol, .. }, mut released) = (&mut *space, false);
        let ((lb, ub), slight) = (model.family.bounds(), *tol * units.cost);
        let (stiffness, compliance) = system.diagonal.split_at_mut(lb.len());
        for (j, multiplier) in self.answer.bound_multipliers.iter().enumerate() {
            if stiffness[j] > 0.0 && lb[j] < ub[j] && multiplier.abs() * units.sizes[j] <= slight {
                (stiffness[j], released) = (0.0, true);
            }
        }
        for (i, multiplier) in self.answer.multipliers.iter().enumerate().skip(model.family.equalities()) {
            if compliance[i] == 0.0 && multiplier * units.rows[i] <= slight {
                (compliance[i], released) = (f64::INFINITY, true);
            }
        }
        if released { self.factor(space) } else { Ok(true) }
    }

    /// Like [`solve`](Self::solve), toward a minimum that has no multipliers, such as a cusp. They grow
    /// without limit on the way and lag behind the point, so each step is followed by two that let them
    /// catch up while the constraints keep their values.
    pub fn creep(&mut self, space: &mut Workspace) -> Result<bool> {
        let (mut smooth, mut certified) = (self.begin(space)?, false);
        for count in 0..3 * CREEPING_STEPS {
            if !smooth {
                break;
            }
            let Workspace { model, units, system, .. } = space;
            units.measure(model, &self.answer.y);
            system.rigidity = (units.pull(&self.answer.multipliers) / units.cost).clamp(1.0, 1e20).powi(3);
            self.revise(space);
            certified = count > 0 && space.certify(&mut self.answer, &self.slope).meets(space.tol);
            self.error(space);
            if count % 3 > 0 {
                self.step[self.slope.len()..].fill(0.0);
            }
            if certified || !(space.may_step()? && self.factor(space)?) {
                break;
            }
            self.advance(space);
            smooth = self.evaluate(space)?;
        }
        space.system.rigidity = 1.0;
        Ok(certified)
    }

    /// Keeps the multipliers that outweigh their slacks, and moves the variables with one onto their bounds.
    fn begin(&mut self, space: &mut Workspace) -> Result<bool> {
        if !self.evaluate(space)? {
            return Ok(false);
        }
        let (Workspace { model, units, .. }, Answer { y, multipliers, bound_multipliers, .. }) =
            (&mut *space, &mut self.answer);
        units.measure(model, y);
        for (i, multiplier) in multipliers.iter_mut().enumerate().skip(model.family.equalities()) {
            if !units.outweighs(*multiplier, -model.constraints[i], units.rows[i]) {
                *multiplier = 0.0;
            }
        }
        let ((lb, ub), mut moved) = (model.family.bounds(), false);
        for (j, (y, &multiplier)) in y.iter_mut().zip(&*bound_multipliers).enumerate() {
            let bound = if multiplier > 0.0 { ub[j] } else { lb[j] };
            if *y != bound && units.outweighs(multiplier.abs(), (*y - bound).abs(), units.sizes[j]) {
                (*y, moved) = (bound, true);
            }
        }
        if moved { self.evaluate(space) } else { Ok(model.slope(multipliers, &mut self.slope)) }
    }

    fn evaluate(&mut self, space: &mut Workspace) -> Result<bool> {
        let (Answer { y, multipliers, .. }, model) = (&mut self.answer, &mut space.model);
        model.family.project(y);
        multipliers[model.family.equalities()..].iter_mut().for_each(|entry| *entry = larger(0.0, *entry));
        let smooth = model.move_to(y) && model.linearize(multipliers, &mut self.slope)?;
        // Where the objective is level no constraint is needed, and any multiplier is noise.
        if model.gradient.iter().all(|slope| *slope == 0.0) {
            multipliers.fill(0.0);
            self.slope.fill(0.0);
        }
        Ok(smooth)
    }

    /// Holds the variables that are pushed against a bound, and the rows that are violated or have a
    /// multiplier. Returns how many changed sides.
    fn revise(&mut self, space: &mut Workspace) -> usize {
        let (model, mut changes) = (&space.model, 0);
        let ((lb, ub), equalities) = (model.family.bounds(), model.family.equalities());
        let (stiffness, compliance) = space.system.diagonal.split_at_mut(lb.len());
        let mut set = |entry: &mut f64, dropped: bool| {
            let new = if dropped { f64::INFINITY } else { 0.0 };
            changes += usize::from(std::mem::replace(entry, new) != new);
        };
        for (j, (&y, &slope)) in self.answer.y.iter().zip(&self.slope).enumerate() {
            let held = (y == lb[j] && slope >= 0.0) || (y == ub[j] && slope <= 0.0);
            self.answer.bound_multipliers[j] = if held { -slope } else { 0.0 };
            set(&mut stiffness[j], held);
        }
        for (i, (&value, &multiplier)) in model.constraints.iter().zip(&self.answer.multipliers).enumerate() {
            set(&mut compliance[i], i >= equalities && multiplier == 0.0 && value <= 0.0);
        }
        changes
    }

    /// Writes the right side of the Newton system, and returns its largest entry in units.
    fn error(&mut self, Workspace { model, units, system, .. }: &Workspace) -> f64 {
        let residuals = self.slope.iter().chain(&model.constraints);
        for ((out, residual), diagonal) in self.step.iter_mut().zip(residuals).zip(&system.diagonal) {
            *out = if *diagonal == 0.0 { -residual } else { 0.0 };
        }
        let (forces, values) = self.step.split_at(self.slope.len());
        let dual = units.work(forces) / units.cost;
        dual.max(fold_pairs(values, &units.rows, |value, unit| value.abs() / unit, larger))
    }

    fn factor(&mut self, Workspace { model, units, system, .. }: &mut Workspace) -> Result<bool> {
        if !model.curve(1.0, &self.answer.multipliers)? {
            return Ok(false);
        }
        system.balance(units.current_cost(model), units);
        units.cost = units.cost.max(units.current_cost(model));
        Ok(system.factor(model, units, 0.0)? || system.factor(model, units, SLIGHT)?)
    }

    fn advance(&mut self, Workspace { model, units, system, .. }: &mut Workspace) {
        system.solve(model, units, &mut self.step, 0);
        let (dy, dm) = self.step.split_at(self.slope.len());
        accumulate(&mut self.answer.y, 1.0, dy);
        accumulate(&mut self.answer.multipliers, 1.0, dm);
    }
}
