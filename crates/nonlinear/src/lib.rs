//! Solving a batch of instances of a family, with no learning, and differentiating the solutions.
//!
//! An instance is solved when its point meets the optimality conditions. That is the global minimum of a
//! convex problem, and otherwise a local one.

mod active;
mod answer;
mod attempts;
mod certificate;
mod derivative;
mod doubt;
mod feasibility;
mod interior;
mod model;
mod plan;
mod quadratic;
mod system;
mod units;
mod warm;
mod wells;
mod workspace;

use karush_core::{OnFailure, Result, Solution, Status, batch, require, threads};
use karush_expr::{Family, Instances};

use answer::Answer;
use attempts::Attempts;
pub use derivative::{Linearization, Outputs};
use model::Model;
use plan::Plan;
use warm::Guesses;
pub use warm::Multipliers;

/// By default, the largest error in the optimality conditions that counts as solved.
pub const TOL: f64 = 1e-6;

/// How to solve.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// The largest error in the optimality conditions that counts as solved, at which the work stops. By
    /// default [`TOL`] counts as solved, and the work goes on to a thousandth of that where it can.
    pub tol: Option<f64>,
    /// The most iterations from one start, or none for the method's own limit.
    pub max_iter: Option<u32>,
    /// What to do about instances that are not solved.
    pub on_failure: OnFailure,
}

/// Does the symbolic work on `family` now, which its first solve would otherwise do.
pub fn prepare(family: &Family) -> Result<()> {
    Plan::of(family).map(drop)
}

/// Solves every instance. If the instances have points, those are tried before the family's own start.
pub fn solve(instances: &Instances, options: &Options) -> Result<Solution> {
    solve_warm(instances, None, options)
}

/// Like [`solve`], given multipliers to go with the instances' points. Those that are positive mark the
/// constraints that are guessed to be active.
pub fn solve_warm(
    instances: &Instances,
    multipliers: Option<&Multipliers>,
    options: &Options,
) -> Result<Solution> {
    Ok(finish(instances, multipliers, options)?.solution)
}

/// A solution, and what the guesses were worth.
#[derive(Clone, Debug)]
pub struct Finished {
    /// The solution.
    pub solution: Solution,
    /// How many instances were begun again from the family's start.
    pub fallbacks: usize,
}

/// Like [`solve_warm`], and counts the guesses that led nowhere.
pub fn finish(
    instances: &Instances,
    multipliers: Option<&Multipliers>,
    options: &Options,
) -> Result<Finished> {
    let (family, tol) = (instances.family(), options.tol.unwrap_or(TOL));
    require!(tol > 0.0 && tol < 1.0, "tol must be between 0 and 1, not {tol}");
    batch::entries("the solution", &[instances.count(), family.variables() + family.constraints()])?;
    let (plan, guesses) = (Plan::of(family)?, Guesses::new(instances, multipliers)?);
    let mut answers = vec![Answer { status: Status::Invalid, ..Answer::default() }; instances.count()];
    if family.is_quadratic() && family.has_objective() && !answers.is_empty() {
        quadratic::solve(instances, &guesses, options, &mut answers)?;
    }
    let is_open = |answer: &Answer| answer.status == Status::Invalid;
    let pieces = answers.chunks_mut(plan.piece).enumerate().filter(|(_, piece)| piece.iter().any(is_open));
    let attempts = || Attempts::new(Model::new(family, plan), options);
    threads::for_each(pieces.collect::<Vec<_>>().into_iter(), attempts, |attempts, (k, piece)| {
        for (instance, answer) in (k * plan.piece..).zip(piece).filter(|(_, answer)| is_open(answer)) {
            *answer = attempts.solve(instances, &guesses, instance)?;
        }
        Ok(())
    })?;
    let solution = answer::assemble(instances, &answers).settle(options.on_failure)?;
    Ok(Finished { solution, fallbacks: answers.iter().filter(|answer| answer.cold).count() })
}
