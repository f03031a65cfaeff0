//! The choice of method for one instance. Each is tried in turn, from the cheapest, until one is certified.

use karush_core::{Error, Result, Status};

use super::focus::{Focus, Reach, is_drowned};
use super::polish::{Polisher, is_affordable};
use super::shared::Task;
use super::splitting::{self, Effort, Reached, Splitting};
use crate::canonical::{ConeAnswer, ConeCertifier, ConeInstance, Expected, Settings};
use crate::interior::ConeInterior;
use crate::kkt::{fold_pairs, larger};

/// The steps of splitting that count as one iteration, as they cost about one of the path's.
const STEPS_PER_ITERATION: u32 = 10;
/// Splitting gets the time of this many runs of Newton's method, and at most so many steps.
const SPLITTING_TIME: f64 = 3.0;
const MOST_STEPS: f64 = 2000.0;
/// From a cold start it gets one in this many of the caller's iterations, which leaves enough for the path.
const SPLITTING_SHARE: u32 = 4;
/// Newton's method nearly always converges from the first error, and often from the second.
const NEAR: f64 = 1e-3;
const IN_REACH: f64 = 3e-2;
/// The tolerance that lets the path resolve a small part.
const FINE: f64 = 1e-13;
/// Newton's method has stalled if it leaves a larger residual.
const ROUGH: f64 = 1e-8;
/// The most solves in focus.
const ROUNDS: usize = 3;

/// The methods, from the cheapest. A batch is described by the dearest that ran.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Method {
    #[default]
    None,
    Newton,
    Splitting,
    Path,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::Newton => "newton",
            Self::Splitting => "splitting",
            Self::Path => "interior_point",
        }
    }
}

/// Where a solve begins.
#[derive(Clone, Copy)]
enum Start<'a> {
    Cold,
    Guess([&'a [f64]; 3]),
    /// A certified answer to the same problem in other units.
    Solution([&'a [f64]; 3]),
}

impl<'a> Start<'a> {
    fn point(self) -> Option<[&'a [f64]; 3]> {
        match self {
            Self::Cold => None,
            Self::Guess(point) | Self::Solution(point) => Some(point),
        }
    }
}

/// One thread's workspace for one batch.
#[derive(Default)]
pub struct Solver {
    methods: Methods,
    answer: ConeAnswer,
    focus: Focus,
    second: ConeAnswer,
    certifier: ConeCertifier,
}

impl Solver {
    /// Solves an instance, from a `warm` point if there is one.
    pub fn solve(&mut self, task: Task<'_>, warm: Option<[&[f64]; 3]>) -> Result<(&ConeAnswer, Method)> {
        if is_drowned(task.instance) {
            self.answer.reset(task.instance);
            return Ok((&self.answer, Method::None));
        }
        let mut method =
            self.methods.settle(task, warm.map_or(Start::Cold, Start::Guess), &mut self.answer)?;
        if self.answer.status != Status::Solved && self.focus.aim_blindly(task.instance) {
            self.solve_anew(task)?;
        }
        for _ in 0..ROUNDS {
            let is_near = self.answer.residual <= NEAR.max(task.settings.tol);
            if !(is_near && self.focus.aim(task.instance, self.answer.point(), Reach::of(task))) {
                break;
            }
            let (second, is_better) = match self.solve_in_focus(task) {
                // The path is past the limit on memory, and the first answer did without it.
                Err(Error::Input(_)) => break,
                outcome => outcome?,
            };
            method = method.max(second);
            // Unless Newton's method sufficed, the point that chose the focus was far off.
            if !is_better || second == Method::Newton || !self.focus.is_magnified() {
                break;
            }
        }
        Ok((&self.answer, method))
    }

    /// Replaces a failure by the outcome in focus: in mixed units, a proof can be false.
    fn solve_anew(&mut self, task: Task<'_>) -> Result<()> {
        let (instance, spent) = (&self.focus.instance(task.instance), self.answer.iterations);
        let (settings, answer) = (&remaining(task.settings, spent), &mut self.answer);
        self.methods.settle(Task { instance, settings, ..task }, Start::Cold, answer)?;
        self.focus.restore(answer);
        if answer.status == Status::Solved {
            self.certifier.judge(task.instance, answer, settings.tol);
        }
        answer.iterations += spent;
        Ok(())
    }

    /// Solves again in focus, and takes that answer if it is better. Returns the method, and whether it was.
    fn solve_in_focus(&mut self, task: Task<'_>) -> Result<(Method, bool)> {
        let Self { methods, answer, focus, second, certifier } = self;
        let (instance, given) = (&focus.instance(task.instance), *task.settings);
        let tol = if focus.is_magnified() { given.tol.min(FINE) } else { given.tol };
        let settings = &Settings { tol, ..remaining(&given, answer.iterations) };
        let point = focus.answer.point();
        let start =
            if answer.status == Status::Solved { Start::Solution(point) } else { Start::Guess(point) };
        let method = methods.settle(Task { instance, settings, ..task }, start, second)?;
        let mut is_better = second.status == Status::Solved
            || (focus.is_magnified()
                && second.residual < certifier.judge(instance, &mut focus.answer.clone(), tol));
        let iterations = answer.iterations + second.iterations;
        focus.restore(second);
        is_better &= certifier.judge(task.instance, second, given.tol) <= given.tol;
        if is_better {
            std::mem::swap(answer, second);
        }
        answer.iterations = iterations;
        Ok((method, is_better))
    }
}

#[derive(Default)]
struct Methods {
    polisher: Polisher,
    splitting: Splitting,
    interior: ConeInterior,
    rough: ConeAnswer,
}

impl Methods {
    fn settle(&mut self, task: Task<'_>, start: Start<'_>, answer: &mut ConeAnswer) -> Result<Method> {
        let mut spent = 0;
        answer.reset(task.instance);
        for method in [Method::Newton, Method::Splitting] {
            let task = Task { settings: &remaining(task.settings, spent), ..task };
            self.polisher.reset();
            spent += match method {
                Method::Newton => self.resume(task, start, answer)?,
                _ => self.split(task, start, answer)?,
            };
            // Splitting is slowest along a weak curvature, where a small residual hides a large error.
            let is_rough = method == Method::Splitting && answer.residual > ROUGH && is_affordable(task);
            if answer.status == Status::Solved
                && !matches!(start, Start::Solution(_))
                && (is_rough || is_too_far(task, answer))
            {
                answer.reset(task.instance);
            }
            if answer.status != Status::NotConverged {
                answer.iterations = spent;
                return Ok(method);
            }
        }
        self.polisher.reset();
        let mut polish = |answer: &mut ConeAnswer| self.polisher.polish(task, answer);
        let (settings, analysis) = (remaining(task.settings, spent), &task.shared.analysis);
        self.interior.solve(task.instance, &settings, analysis, &mut polish, answer)?;
        if answer.status == Status::Solved {
            polish(answer)?;
        }
        answer.iterations += spent;
        Ok(Method::Path)
    }

    /// Newton's method from the start. Returns the iterations spent.
    fn resume(&mut self, task: Task<'_>, start: Start<'_>, answer: &mut ConeAnswer) -> Result<u32> {
        let Some(point) = start.point().filter(|_| is_affordable(task)) else { return Ok(0) };
        let spent =
            self.polisher.finish_from(task, point, task.settings.max_iter.unwrap_or(u32::MAX), answer)?;
        if answer.status == Status::Solved
            && matches!(start, Start::Guess(_))
            && !self.polisher.is_convex(task)?
        {
            (answer.status, answer.residual) = (Status::Invalid, f64::INFINITY);
        }
        Ok(spent)
    }

    /// Splitting, until it converges or Newton's method would be faster. Returns the iterations spent.
    fn split(&mut self, task: Task<'_>, start: Start<'_>, answer: &mut ConeAnswer) -> Result<u32> {
        let (can_polish, price) = (is_affordable(task), task.shared.newton_price);
        // A start from which Newton's method has failed is no use.
        let start = start.point().filter(|_| !can_polish);
        let most =
            task.settings.max_iter.unwrap_or(u32::MAX) / if start.is_some() { 1 } else { SPLITTING_SHARE };
        if most == 0 || !self.splitting.prepare(task)? {
            return Ok(0);
        }
        let budget =
            most.saturating_mul(STEPS_PER_ITERATION).min((SPLITTING_TIME * price).min(MOST_STEPS) as u32);
        let (effort, usable, final_error) = match can_polish {
            true => (Effort { budget, enough: NEAR, worthwhile: price }, IN_REACH, splitting::CONVERGED),
            false => (Effort::thorough(budget), splitting::ACCURATE, splitting::ACCURATE),
        };
        let Reached { error, steps } = self.splitting.solve(task.instance, start, effort)?;
        let mut spent = steps.div_ceil(STEPS_PER_ITERATION);
        if error <= usable {
            self.splitting.store(task.instance, &mut self.rough);
            if error <= final_error {
                self.polisher.certify(task, &mut self.rough, answer);
            }
            if answer.status != Status::Solved && can_polish {
                spent += self.polisher.finish_from(task, self.rough.point(), most - spent, answer)?;
            }
        }
        Ok(spent)
    }
}

/// The settings once `spent` iterations are gone.
fn remaining(settings: &Settings, spent: u32) -> Settings {
    Settings { max_iter: settings.max_iter.map(|most| most.saturating_sub(spent)), ..*settings }
}

/// Far enough out, any violation is a small share of its terms. Only the path can tell that from a solution.
fn is_too_far(task: Task<'_>, answer: &ConeAnswer) -> bool {
    answer.residual.max(f64::EPSILON) * growth(task.instance, answer) > task.settings.tol
}

/// How many times larger a point is than the data accounts for.
fn growth(instance: &ConeInstance<'_>, answer: &ConeAnswer) -> f64 {
    let (scaling, expected) = (instance.scaling(), Expected::new(instance));
    let balanced =
        |values: &[f64], units: &[f64]| fold_pairs(values, units, |value, unit| (value / unit).abs(), larger);
    let length = balanced(&answer.x, &scaling.variables) / expected.length.max(expected.forced);
    length.max(scaling.cost * balanced(&answer.z, &scaling.rows) / expected.force.max(expected.slope))
}
