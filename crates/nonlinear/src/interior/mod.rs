//! The primal-dual interior-point method.
//!
//! It follows Waechter and Biegler (2006): a filter line search, with damping where the model is not convex.
//! The barrier's weight comes from Mehrotra's predictor where that works.

mod direction;
mod ending;
mod filter;
mod iterate;
mod schedule;
mod search;
mod start;

use karush_convex::kkt::{fold_pairs, larger, largest};
use karush_core::Result;

use crate::active::ActiveSet;
use crate::answer::Answer;
use crate::feasibility::Feasibility;
use crate::model::Model;
use crate::workspace::Workspace;
use direction::Aim;
pub use ending::Ending;
use filter::Filter;
use iterate::Iterate;
use schedule::{Progress, Schedule};
use search::Taken;
pub use start::Depth;

/// The most times that one run is rescued.
const RESCUES: usize = 10;
/// The error below which a run first tries to finish.
const NEAR: f64 = 1e-5;
/// The damping of the first step. It fades while steps are accepted whole.
const FIRST_DAMPING: f64 = 3e-3;

/// How boldly to run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    /// Predictor and corrector steps, with unrefined solves.
    Fast,
    /// One barrier problem after another, with refined solves.
    Careful,
}

/// The errors in the optimality conditions, in units.
#[derive(Clone, Copy, Debug)]
struct Errors {
    primal: f64,
    dual: f64,
    complementarity: f64,
    /// The largest term of a multiplier. It grows without limit where constraints conflict.
    pull: f64,
}

impl Errors {
    fn largest(self) -> f64 {
        self.primal.max(self.dual).max(self.complementarity)
    }
}

pub struct Interior {
    /// What the last run ended with.
    pub answer: Answer,
    pub active: ActiveSet,
    pub feasibility: Feasibility,
    /// The current point, and what is known there. The model itself moves on to trial points.
    point: Iterate,
    objective: f64,
    gradient: Vec<f64>,
    /// `grad f + J' multipliers`.
    slope: Vec<f64>,
    /// `c`, then `g + s`.
    residuals: Vec<f64>,
    violation: f64,
    log_gaps: f64,
    /// An objective so far below the first that the problem may be unbounded.
    bottom: f64,
    /// Of the barrier.
    weight: f64,
    /// The most that a variable may move in the next step, as a multiple of its size.
    farthest: f64,
    filter: Filter,
    step: Iterate,
    /// What the step aims for in each pair's product.
    targets: Vec<f64>,
    trial: Iterate,
    trial_slope: Vec<f64>,
    trial_residuals: Vec<f64>,
    trial_violation: f64,
    trial_log_gaps: f64,
    /// The residuals and the step of a second-order correction.
    corrected: Vec<f64>,
    correction: Iterate,
}

impl Interior {
    pub fn new(model: &Model) -> Self {
        let (point, along, across) =
            (Iterate::new(model), || model.gradient.clone(), || model.constraints.clone());
        Self {
            answer: Answer::new(model.family, "interior_point"),
            active: ActiveSet::new(model),
            feasibility: Feasibility::new(model),
            objective: 0.0,
            gradient: along(),
            slope: along(),
            residuals: across(),
            violation: 0.0,
            log_gaps: 0.0,
            bottom: 0.0,
            weight: 0.0,
            farthest: 0.0,
            filter: Filter::default(),
            step: point.clone(),
            targets: point.gaps.clone(),
            trial: point.clone(),
            trial_slope: along(),
            trial_residuals: across(),
            trial_violation: 0.0,
            trial_log_gaps: 0.0,
            corrected: across(),
            correction: point.clone(),
            point,
        }
    }

    /// Runs from `guess`. If the run is solved or doubtful, its point is left in `answer`.
    pub fn run(&mut self, space: &mut Workspace, guess: &Answer, depth: Depth, pace: Pace) -> Result<Ending> {
        if !self.start(space, guess, depth)? {
            return Ok(Ending::Undefined);
        }
        if pace == Pace::Careful {
            self.estimate_multipliers(space)?;
        }
        let mut enough = f64::INFINITY;
        for _ in 0..RESCUES {
            if let Some(ending) = self.follow_path(space, pace, FIRST_DAMPING.min(depth.weight))? {
                return Ok(ending);
            }
            if let Some(ending) = self.rescue(space, depth, &mut enough)? {
                return Ok(ending);
            }
        }
        Ok(Ending::Stalled)
    }

    /// Steps until the run ends, or returns nothing if it needs a rescue.
    fn follow_path(&mut self, space: &mut Workspace, pace: Pace, mut damping: f64) -> Result<Option<Ending>> {
        let (mut schedule, mut progress) = (Schedule::new(pace, &self.point), Progress::default());
        let (mut near, mut certified, mut whole) = (NEAR, None, 0);
        loop {
            let errors = self.errors(space);
            if errors.largest() <= near {
                near = 0.01 * errors.largest();
                if self.finish(space, &mut certified)? {
                    return Ok(certified);
                }
            }
            if let Some(ending) = self.runaway(space, errors) {
                return Ok(certified.or(Some(ending)));
            }
            if progress.is_stagnant(errors.largest()) || !space.may_step()? {
                return Ok(self.salvage(space, certified)?.or(Some(Ending::Stalled)));
            }
            let weight = schedule.update(&self.point, errors, self.weight, space.units.cost);
            self.set_weight(weight);
            let Some(taken) = self.advance(space, pace, schedule.is_free.then_some(errors), damping)? else {
                return if errors.largest() < 10.0 * NEAR {
                    self.salvage(space, certified)
                } else {
                    Ok(certified)
                };
            };
            whole = if taken.halvings == 0 { whole + 1 } else { 0 };
            damping = match taken.halvings {
                0 => damping / if whole > 2 { 1e3 } else { 10.0 },
                1..4 => damping,
                _ => (10.0 * space.system.damping).max(1e-4),
            };
            if progress.is_jammed(taken.length, errors) {
                return Ok(certified);
            }
        }
    }

    /// Takes one step with at least this damping. Given the `errors`, it also chooses the barrier's weight.
    fn advance(
        &mut self,
        space: &mut Workspace,
        pace: Pace,
        errors: Option<Errors>,
        damping: f64,
    ) -> Result<Option<Taken>> {
        let Workspace { model, units, system, .. } = space;
        direction::pose(&self.point, model, &mut system.diagonal);
        if !model.curve(1.0, self.point.multipliers())? {
            return Ok(None);
        }
        system.balance(units.current_cost(model).max(self.point.complementarity()), units);
        if !system.factor_convex(model, units, damping)? {
            return Ok(None);
        }
        if let Some(errors) = errors {
            self.predict(space, errors);
            self.aim(space, 0);
            // A corrected step need not descend, so it is taken whole or not at all.
            if let Some(taken) = self.search(space, 0)? {
                return Ok(Some(taken));
            }
        }
        self.targets.fill(self.weight);
        self.aim(space, if pace == Pace::Careful { 2 } else { 0 });
        self.search(space, u32::MAX)
    }

    /// Finds the step toward `targets`.
    fn aim(&mut self, space: &mut Workspace, refinements: usize) {
        let aim = Aim { slope: &self.slope, residuals: &self.residuals, targets: &self.targets, refinements };
        direction::solve(space, &self.point, &aim, &mut self.step);
    }

    /// Sets the barrier's weight by how far a step toward zero would get. The targets make up for that
    /// step's second-order term, as far as it can be trusted.
    fn predict(&mut self, space: &mut Workspace, errors: Errors) {
        self.targets.fill(0.0);
        self.aim(space, 0);
        let (now, lengths) = (self.point.complementarity(), self.point.reach(&self.step, 1.0));
        let share = (self.point.complementarity_after(&self.step, lengths) / now).powi(3).clamp(1e-3, 1.0);
        let floor = 1e-6 * errors.primal.max(errors.dual) * space.units.cost;
        self.set_weight((share * now).max(floor.min(now)));
        let trust = lengths[0].min(lengths[1]);
        for ((target, gap), price) in self.targets.iter_mut().zip(&self.step.gaps).zip(self.step.prices()) {
            *target = self.weight - trust * gap * price;
        }
    }

    fn set_weight(&mut self, weight: f64) {
        if std::mem::replace(&mut self.weight, weight) != weight {
            self.filter.clear();
        }
    }

    /// Keeps what the model knows at the current point.
    fn arrive(&mut self, Workspace { model, units, .. }: &mut Workspace) {
        self.objective = model.objective;
        self.gradient.copy_from_slice(&model.gradient);
        units.follow(self.point.y());
        // A start where the objective is nearly level understates its unit.
        let force = units.force(model);
        if force > 1e4 * units.cost {
            units.cost = force;
            self.filter.clear();
        }
    }

    fn errors(&mut self, Workspace { model, units, tol, lowest, .. }: &mut Workspace) -> Errors {
        let forces = &mut self.trial_slope;
        forces.copy_from_slice(&self.slope);
        self.point.add_bound_forces(model, forces);
        // Huge multipliers cannot be expected to cancel to the objective's precision.
        let pull = units.pull(self.point.multipliers());
        let dual = units.work(forces) / units.cost.max(0.01 * pull);
        let primal = fold_pairs(&self.residuals, &units.rows, |residual, unit| residual.abs() / unit, larger);
        if primal <= *tol && largest(&self.residuals) <= *tol {
            *lowest = lowest.min(self.objective);
        }
        Errors {
            primal,
            dual,
            pull: pull / units.cost,
            complementarity: self.point.complementarity() / units.cost,
        }
    }
}
