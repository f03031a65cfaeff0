//! The interior-point method for any convex QP, dense or sparse.
//!
//! `polish` makes a solution exact and `rays` a certificate. This file decides when to do which. Nothing is
//! claimed that `judge` has not confirmed on the caller's data.

mod center;
mod form;
mod judge;
mod polish;
mod rays;
mod start;

use karush_core::{Result, Status};

use super::cones::Cone;
use super::path::{Path, Progress, Route};
use super::schedule::Schedule;
use super::{Follower, MAX_STEPS};
use crate::canonical::{Answer, Contact, Instance, Settings};
use crate::kkt::{Analysis, Convexity, Regularization};
use form::QpForm;
use judge::{Judge, Task};
use polish::Polisher;
use rays::Rays;

/// The error at which polishing is first tried.
const FIRST_POLISH: f64 = 1e-6;
/// The most rounds of corrections to the contacts of a warm start, and to those guessed along a route.
const WARM_ROUNDS: u32 = 12;
const POLISH_ROUNDS: u32 = 3;
/// The regularization of a warm start, as a share of a unit.
const WARM_SHARE: f64 = 1e-9;
/// Variables this many times larger than expected may have drifted along a flat direction.
const DRIFTED: f64 = 1e4;

/// A workspace for one thread.
#[derive(Debug, Default)]
pub struct InteriorPoint {
    form: QpForm,
    path: Path,
    polisher: Polisher,
    rays: Rays,
    convexity: Convexity,
    judge: Judge,
    /// The steps and rounds spent on this instance.
    spent: u32,
}

impl Follower for InteriorPoint {
    type Form = QpForm;

    fn parts(&mut self) -> (&mut Path, &mut QpForm, &mut u32) {
        (&mut self.path, &mut self.form, &mut self.spent)
    }
}

impl InteriorPoint {
    /// Solves `instance`, whose data must be free of NaN and crossed limits. `shared` must have seen no other
    /// sizes or patterns. `warm` holds the contacts of a nearby solution.
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        shared: &Analysis,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<()> {
        answer.reset(instance.sizes);
        self.form.system.load(instance, shared)?;
        if !self.convexity.holds(instance.cost, settings, &mut self.form.system)? {
            answer.status = Status::Invalid;
            return Ok(());
        }
        self.spent = 0;
        self.form.balance(instance, settings.smooth);
        let task = Task { instance, settings };
        if settings.smooth > 0.0 {
            self.smooth(task, answer)?;
        } else if !self.resume(task, warm, answer)? {
            self.search(task, answer)?;
        }
        if answer.status == Status::Unbounded {
            self.confirm_feasible(task, shared, answer)?;
        }
        answer.iterations = self.spent;
        Ok(())
    }

    /// Tries to finish from `warm`, or from no contacts if every variable has curvature. Returns whether that worked.
    fn resume(&mut self, task: Task<'_>, warm: Option<&[Contact]>, answer: &mut Answer) -> Result<bool> {
        let curved = || (0..task.instance.sizes.variables).all(|j| task.instance.cost.diagonal(j) > 0.0);
        let Some(contacts) = warm.or_else(|| curved().then_some(&[])) else { return Ok(false) };
        self.polisher.guess_from(&self.form, contacts);
        self.polisher.blind = warm.is_none();
        let added = Regularization::even(WARM_SHARE, self.form.scales.balance());
        // Half of a limit on steps is left for a cold solve.
        let rounds = WARM_ROUNDS.min(self.last_step(task).div_ceil(2));
        Ok(self.polish(task, added, rounds, answer)? == Some(true))
    }

    /// Follows the embedded route, and the direct one if that settles nothing.
    fn search(&mut self, task: Task<'_>, answer: &mut Answer) -> Result<()> {
        self.form.assign_slots();
        if !self.settle(task, Route::Embedded, answer)? && self.spent < self.last_step(task) {
            self.settle(task, Route::Direct(0.0), answer)?;
        }
        Ok(())
    }

    /// Steps until the outcome is settled, which it returns, or progress ends. The best answer met stays.
    fn settle(&mut self, task: Task<'_>, route: Route, answer: &mut Answer) -> Result<bool> {
        let mut settled = false;
        self.follow(route, Schedule::new(0.0, FIRST_POLISH), self.last_step(task), |this, progress, due| {
            settled = (due.infeasible && this.prove(task, Status::Infeasible, answer)?)
                || (due.unbounded && this.prove(task, Status::Unbounded, answer)?)
                || (due.polish && this.finish(task, progress, answer)?);
            if !settled && (progress.error <= 100.0 * task.settings.tol || due.end) {
                this.offer_point(task, answer);
            }
            let exact = due.rounding && task.is_exact(answer.residual);
            Ok(settled || exact || answer.residual <= task.settings.goal())
        })?;
        Ok(settled || task.is_exact(answer.residual))
    }

    /// The count of steps at which work that starts now must stop.
    fn last_step(&self, task: Task<'_>) -> u32 {
        task.settings.max_iter.unwrap_or(self.spent + MAX_STEPS)
    }

    /// Tries to prove `claim` from the path's point.
    fn prove(&mut self, task: Task<'_>, claim: Status, answer: &mut Answer) -> Result<bool> {
        let proven = self.rays.certify(task, claim, &mut self.form, &self.path.point, &mut self.judge)?;
        if proven {
            std::mem::swap(answer, &mut self.judge.trial);
            answer.status = claim;
        }
        Ok(proven)
    }

    /// Polishes from the path's point. Returns whether that gave an exact answer.
    fn finish(&mut self, task: Task<'_>, progress: Progress, answer: &mut Answer) -> Result<bool> {
        self.polisher.guess_along(&self.form, &self.path);
        let (added, rounds) = (self.path.regularization(), POLISH_ROUNDS);
        let Some(exact) = self.polish(task, added, rounds, answer)? else { return Ok(false) };
        if exact && progress.growth[0] <= DRIFTED {
            return Ok(true);
        }
        // Variables or multipliers that are not unique can be needlessly large, which costs digits.
        self.polisher.release_anchor();
        Ok(self.polish(task, added, rounds, answer)? == Some(true) || exact)
    }

    /// Corrects the guessed contacts. If they become consistent, returns whether the answer is now exact.
    fn polish(
        &mut self,
        task: Task<'_>,
        added: Regularization,
        rounds: u32,
        answer: &mut Answer,
    ) -> Result<Option<bool>> {
        let rounds = rounds.min(self.last_step(task).saturating_sub(self.spent));
        let Some(solved) = self.polisher.run(&mut self.form, added, rounds, &mut self.spent)? else {
            return Ok(None);
        };
        self.polisher.restore(&self.form, task.instance, &mut self.judge.trial);
        let residual = self.judge.measure(task);
        // Equations with no solution can pass too, at a point large enough. The route may yet prove that.
        let exact = solved && task.is_exact(residual);
        if exact || residual < answer.residual {
            self.judge.accept(task, answer);
        }
        Ok(Some(exact))
    }

    /// Takes the path's point as it stands, if it is the best so far. Every multiplier there is positive, so
    /// the contacts are the guessed ones.
    fn offer_point(&mut self, task: Task<'_>, answer: &mut Answer) {
        self.judge.restore(task, &self.form, &self.path.point);
        if self.judge.measure(task) < answer.residual {
            self.judge.accept(task, answer);
            self.polisher.guess_along(&self.form, &self.path);
            answer.contact.clone_from(&self.polisher.contact);
        }
    }

    /// A direction of descent shows unboundedness only if some point is feasible, so this looks for one.
    fn confirm_feasible(&mut self, task: Task<'_>, shared: &Analysis, answer: &mut Answer) -> Result<()> {
        let (cost, mut vectors) = (task.instance.cost.zeroed(), task.instance.vectors.clone());
        vectors.q.fill(0.0);
        vectors.penalty.iter_mut().filter(|penalty| penalty.is_finite()).for_each(|penalty| *penalty = 0.0);
        let (instance, mut outcome) =
            (&Instance { cost: &cost, vectors: &vectors, ..*task.instance }, Answer::default());
        outcome.reset(instance.sizes);
        self.form.system.load(instance, shared)?;
        self.form.balance(instance, 0.0);
        self.search(Task { instance, ..task }, &mut outcome)?;
        if outcome.status != Status::Solved {
            *answer = outcome;
        }
        Ok(())
    }

    /// Finds the central path's point for `settings.smooth`, or else why there is none.
    fn smooth(&mut self, task: Task<'_>, answer: &mut Answer) -> Result<()> {
        self.form.assign_slots();
        self.center(task, answer)?;
        if answer.residual <= task.settings.tol {
            answer.status = Status::Solved;
            return Ok(());
        }
        self.search(task, answer)?;
        if answer.status == Status::Solved {
            answer.reset(task.instance.sizes);
        }
        Ok(())
    }

    /// Steps to that point until its error stops falling. The best one met stays.
    fn center(&mut self, task: Task<'_>, answer: &mut Answer) -> Result<()> {
        let mu = task.settings.smooth * self.form.system.cost_scale;
        self.follow(Route::Direct(mu), Schedule::new(mu, 0.0), self.last_step(task), |this, progress, _| {
            let Self { form, path, judge, .. } = this;
            let is_near = form.cone.degree() == 0 || (progress.mu / mu - 1.0).abs() < 1e-3;
            if !is_near {
                return Ok(false);
            }
            judge.restore(task, form, &path.point);
            let (residual, before) = (center::residual(task, form, &path.point, judge), answer.residual);
            if residual < before {
                std::mem::swap(answer, &mut judge.trial);
                answer.residual = residual;
            }
            Ok(residual <= 8.0 * f64::EPSILON || (before <= task.settings.tol && residual > 0.25 * before))
        })
    }
}
