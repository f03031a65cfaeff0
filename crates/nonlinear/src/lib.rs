//! Solving a batch of instances of a family, with no learning.
//!
//! An instance is solved when its point meets the first-order optimality conditions. That is the global
//! minimum of a convex problem, and otherwise a local one.

mod answer;
mod certificate;
mod local;
mod quadratic;
mod sqp;

use answer::Answer;
use karush_convex::{Cache, Reuse};
use karush_core::{OnFailure, Result, Solution, Status, batch, require, threads};
use karush_expr::Instances;
use local::Local;

/// The most entries in the dense Hessian and Jacobian of one instance together.
pub const MAX_DENSE_ENTRIES: usize = 1 << 24;

/// How to solve.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The largest relative error in the optimality conditions that counts as solved.
    pub tol: f64,
    /// The most iterations from one start, or none for the method's own limit.
    pub max_iter: Option<u32>,
    /// What to do about instances that are not solved.
    pub on_failure: OnFailure,
}

impl Default for Options {
    fn default() -> Self {
        Self { tol: 1e-9, max_iter: None, on_failure: OnFailure::Raise }
    }
}

/// Solves every instance. If the instances have points, those are tried before the family's own start.
pub fn solve(instances: &Instances, options: &Options) -> Result<Solution> {
    let (family, tol) = (instances.family(), options.tol);
    let (variables, constraints) = (family.variables(), family.constraints());
    require!(tol > 0.0 && tol < 1.0, "tol must be between 0 and 1, not {tol}");
    require!(
        variables + constraints <= MAX_DENSE_ENTRIES / variables,
        "{variables} variables and {constraints} constraints are past the exact solver's limit of \
         {MAX_DENSE_ENTRIES} entries in dense matrices"
    );
    batch::entries("the solution", &[instances.count(), variables + constraints])?;
    let cache = instances.share_matrices().then(|| Cache::new(Reuse::Constant));
    let mut answers = vec![Answer::default(); instances.count()];
    let worker = || Worker { local: Local::new(family), cache: cache.as_ref(), has_matrices: false };
    threads::for_each(answers.iter_mut().enumerate(), worker, |worker, (instance, answer)| {
        *answer = worker.solve(instances, instance, options)?;
        Ok(())
    })?;
    answer::assemble(instances, &answers).settle(options.on_failure)
}

/// One thread's workspace.
struct Worker<'a> {
    local: Local<'a>,
    /// Present if all instances share their matrices.
    cache: Option<&'a Cache>,
    has_matrices: bool,
}

impl Worker<'_> {
    /// Chooses the method: the QP solver for a convex QP, and SQP for all else.
    fn solve(&mut self, instances: &Instances, instance: usize, options: &Options) -> Result<Answer> {
        let family = instances.family();
        let invalid =
            Answer { status: Status::Invalid, ..Answer::new(family, vec![0.0; family.variables()], "") };
        if instances.nan_in(instance).is_some() {
            return Ok(invalid);
        }
        self.local.probe.load(instances, &[instance]);
        let guess = instances.point(instance).filter(|guess| guess.iter().all(|entry| entry.is_finite()));
        if family.is_quadratic() {
            let local = &mut self.local;
            let warm =
                guess.and_then(|guess| local.move_to(guess).then(|| quadratic::contacts(local, guess)));
            if !(local.move_to(&invalid.y)
                && (self.has_matrices || local.differentiate(&invalid.multipliers)?))
            {
                return Ok(invalid);
            }
            self.has_matrices = self.cache.is_some();
            let answer = quadratic::solve(local, warm, self.cache, options)?;
            // The data is finite, so only a nonconvex cost is invalid.
            if answer.status != Status::Invalid {
                return Ok(answer);
            }
        }
        sqp::solve(&mut self.local, guess, options)
    }
}
