//! Solving the linearized conditions of one instance: by splitting where that is cheaper, and else directly.

use karush_core::{Result, require};

use super::focus::{Focus, Reach};
use super::newton::{Newton, Patience};
use super::shared::Task;
use super::splitting::{self, Effort, Splitting};

/// The most entries in the rotated rows of a derivative. With their factorization they take up to 6 GiB.
const MAX_ENTRIES: usize = 1 << 26;
/// A point with a larger error is polished before it is differentiated.
const ACCURATE: f64 = 1e-11;
/// One whose error stays larger than this is refused: that of its gradient can be a hundred times as large.
const ACCEPTABLE: f64 = 1e-5;
/// Splitting is tried if a direct solve would take as long as this many of its steps, and for at most so many.
const LEAST_STEPS: f64 = 45.0;
const MOST_STEPS: f64 = 2000.0;

/// Why there is no derivative, as the end of a sentence about it.
pub type Refusal = Option<&'static str>;

/// One thread's workspace.
#[derive(Default)]
pub struct Sensitivity {
    focus: Focus,
    methods: Methods,
    given_side: Vec<f64>,
}

#[derive(Default)]
struct Methods {
    splitting: Splitting,
    newton: Newton,
}

impl Sensitivity {
    /// Replaces the right side `(r_x, r_y)` by the solution of the conditions, linearized at `point`.
    pub fn solve(&mut self, task: Task<'_>, point: [&[f64]; 3], side: &mut [f64]) -> Result<Refusal> {
        if !self.focus.aim(task.instance, point, Reach::of(task)) {
            return self.methods.solve(task, point, side);
        }
        side.clone_into(&mut self.given_side);
        let refusal = self.solve_in_focus(task, side)?;
        if refusal.is_none() || !self.focus.is_magnified() {
            return Ok(refusal);
        }
        // What looked like a small part may be a degenerate one, which Newton's method cannot resolve.
        side.copy_from_slice(&self.given_side);
        match self.focus.aim(task.instance, point, Reach::Cones) {
            true => self.solve_in_focus(task, side),
            false => self.methods.solve(task, point, side),
        }
    }

    fn solve_in_focus(&mut self, task: Task<'_>, side: &mut [f64]) -> Result<Refusal> {
        let (instance, n) = (&self.focus.instance(task.instance), task.instance.variables());
        self.focus.apply_factors(&mut side[n..]);
        let refusal = self.methods.solve(Task { instance, ..task }, self.focus.answer.point(), side)?;
        self.focus.apply_factors(&mut side[n..]);
        Ok(refusal)
    }
}

impl Methods {
    fn solve(&mut self, task: Task<'_>, point: [&[f64]; 3], side: &mut [f64]) -> Result<Refusal> {
        let (on_variables, on_rows) = side.split_at_mut(task.instance.variables());
        if self.solve_by_splitting(task, point, [on_variables, on_rows])? {
            return Ok(None);
        }
        let entries = task.shared.fill.all;
        require!(
            entries <= MAX_ENTRIES,
            "the derivative needs a matrix of {entries} entries, and the limit is {MAX_ENTRIES}: a semidefinite \
             cone takes its rows times its variables. The gradient of the value alone has no limit"
        );
        self.solve_directly(task, point, [on_variables, on_rows])
    }

    /// Returns whether it converged.
    fn solve_by_splitting(
        &mut self,
        task: Task<'_>,
        point: [&[f64]; 3],
        sides: [&mut [f64]; 2],
    ) -> Result<bool> {
        let Task { instance, shared, .. } = task;
        // Else its own factorization would cost as much as the one that it saves.
        let is_cheap = shared.has_matrices_of(instance) || shared.fill.semidefinite > 0;
        if !(is_cheap && shared.newton_price >= LEAST_STEPS && self.splitting.prepare(task)?) {
            return Ok(false);
        }
        let budget = shared.newton_price.min(MOST_STEPS) as u32;
        let reached = self.splitting.solve(instance, Some(point), Effort::thorough(budget))?;
        Ok(reached.error <= splitting::ACCURATE
            && self.splitting.solve_linearized(instance.cones, sides, budget)?)
    }

    fn solve_directly(
        &mut self,
        task: Task<'_>,
        point: [&[f64]; 3],
        [on_variables, on_rows]: [&mut [f64]; 2],
    ) -> Result<Refusal> {
        let (newton, scaling) = (&mut self.newton, task.instance.scaling());
        newton.start(task.instance, point);
        newton.improve(task, ACCURATE, Patience::BRIEF)?;
        newton.improve(task, 0.1 * ACCEPTABLE, Patience::LONG)?;
        if newton.point.error > ACCEPTABLE {
            return Ok(Some("needs a more accurate solution; lower tol"));
        }
        newton.linearize(task)?;
        let (linear, cost) = (&mut newton.linear, newton.conditions.terms.units.cost);
        on_variables.iter_mut().zip(scaling.variables.iter()).for_each(|(r, unit)| *r *= cost * unit);
        on_rows.iter_mut().zip(scaling.rows.iter()).for_each(|(r, factor)| *r *= factor);
        if !linear.solve(task.layout(), [on_variables, on_rows], newton.point.error)? {
            return Ok(Some("is too ill-conditioned to compute; add curvature to Q, or rescale its cones"));
        }
        on_variables.iter_mut().enumerate().for_each(|(j, out)| *out = linear.dx[j] * scaling.variables[j]);
        on_rows.iter_mut().enumerate().for_each(|(i, out)| *out = linear.dy[i] * scaling.rows[i] / cost);
        Ok(None)
    }
}
