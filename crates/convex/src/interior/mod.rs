//! The interior-point method: any convex QP, dense or sparse, to a checked answer or a certificate.
//!
//! [`path`] takes the steps and [`polish`] makes the answer exact. This file decides when to do which, and
//! what may be claimed. Nothing is claimed that the [`Certifier`] has not confirmed on the caller's data.

mod center;
mod cones;
mod damping;
mod form;
mod newton;
mod path;
mod polish;
mod rays;
mod start;

use karush_core::{Result, Status};

use crate::canonical::{Answer, Certifier, Contact, Instance, Settings, Vectors};
pub use crate::kkt::Analysis;
use crate::kkt::{Convexity, Regularization};
use form::Form;
use path::{Path, Progress, Route};
use polish::Polisher;
use rays::{Check, Rays};
use start::Scales;

/// The most steps on each route, unless the settings name a limit for all together.
const MAX_STEPS: u32 = 250;
/// The most rounds of corrections to a warm start.
const WARM_ROUNDS: u32 = 10;
/// A point this many times larger than expected may be a certificate.
const RUNAWAY: f64 = 1e2;
/// A residual that is not worth improving.
const EXACT: f64 = 1e-10;

/// A workspace for one thread.
#[derive(Debug, Default)]
pub struct InteriorPoint {
    form: Form,
    path: Path,
    polisher: Polisher,
    rays: Rays,
    convexity: Convexity,
    certifier: Certifier,
    trial: Answer,
    /// The steps and rounds spent on this instance.
    spent: u32,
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
        if !self.convexity.holds(instance, settings, &mut self.form.system)? {
            answer.status = Status::Invalid;
            return Ok(());
        }
        self.spent = 0;
        self.form.balance(instance);
        if settings.smooth > 0.0 {
            self.smooth(instance, settings, answer)?;
        } else if !self.resume(instance, settings, warm, answer)? {
            self.search(instance, settings, answer)?;
        }
        if answer.status == Status::Unbounded {
            self.confirm_feasible(instance, settings, answer)?;
        }
        answer.iterations = self.spent;
        Ok(())
    }

    /// Tries to finish from `warm`.
    fn resume(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<bool> {
        let Some(contacts) = warm else { return Ok(false) };
        self.polisher.guess_from(&self.form, contacts);
        let scales = Scales::new(&self.form);
        self.polish(instance, settings, Regularization::even(1e-9, scales.balance()), WARM_ROUNDS, answer)
    }

    /// Follows the embedded route, and the direct one if that gives no exact answer.
    fn search(&mut self, instance: &Instance<'_>, settings: &Settings, answer: &mut Answer) -> Result<()> {
        self.form.assign_slots();
        for route in [Route::Embedded, Route::Direct(0.0)] {
            if self.follow(instance, settings, route, answer)? {
                break;
            }
        }
        Ok(())
    }

    /// Steps until the outcome is settled, which it returns, or progress ends. The best answer met stays.
    fn follow(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        route: Route,
        answer: &mut Answer,
    ) -> Result<bool> {
        self.path.begin(&mut self.form, route)?;
        let (last, mut watch) = (self.last_step(settings), Watch::default());
        let (mut polish_below, mut refute_above) = (1e-6, [RUNAWAY; 2]);
        loop {
            let progress = self.path.measure(&mut self.form);
            let ended = watch.has_stalled(progress, 0.0) || self.spent >= last;
            let polishing = progress.error <= polish_below || (ended && progress.error < 1e-4);
            for (side, claim) in [(1, Status::Infeasible), (0, Status::Unbounded)] {
                let growth = progress.growth[side];
                if ended
                    || (growth > refute_above[side]
                        && (progress.escaping[side] || (polishing && growth > 1e6)))
                {
                    refute_above[side] = 100.0 * growth;
                    if self.refute(instance, settings, claim, answer)? {
                        return Ok(true);
                    }
                }
            }
            if polishing {
                polish_below = 1e-2 * progress.error;
                self.polisher.guess_along(&self.form, &self.path);
                if self.polish(instance, settings, self.path.regularization(), 3, answer)? {
                    return Ok(true);
                }
            }
            if progress.error <= 1e2 * settings.tol || ended {
                self.offer_point(instance, settings, answer);
            }
            if ended || answer.residual <= settings.goal() {
                return Ok(answer.residual <= settings.tol.min(EXACT));
            }
            self.path.advance(&mut self.form)?;
            self.spent += 1;
        }
    }

    fn last_step(&self, settings: &Settings) -> u32 {
        settings.max_iter.unwrap_or(self.spent + MAX_STEPS)
    }

    /// Polishes the current guess. Returns whether that gave the answer.
    fn polish(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        added: Regularization,
        rounds: u32,
        answer: &mut Answer,
    ) -> Result<bool> {
        let rounds = rounds.min(self.last_step(settings).saturating_sub(self.spent));
        if rounds == 0 {
            return Ok(false);
        }
        let consistent = self.polisher.run(&mut self.form, added, rounds)?;
        self.spent += self.polisher.rounds;
        if !consistent {
            return Ok(false);
        }
        self.trial.reset(instance.sizes);
        self.polisher.restore(&self.form, instance, &mut self.trial);
        self.judge(instance, settings);
        let exact = self.trial.residual <= settings.tol.min(EXACT);
        if exact || self.trial.residual < answer.residual {
            self.accept(instance, settings, answer);
        }
        Ok(exact)
    }

    /// Sets the trial's residual. No relative test can pass variables or multipliers that are all noise
    /// around zero, so those are tried as zeros too.
    fn judge(&mut self, instance: &Instance<'_>, settings: &Settings) {
        let Answer { x, y, residual, values: zeros, .. } = &mut self.trial;
        *residual = self.certifier.residual(instance, x, y, settings.goal());
        if *residual < 1e-3 {
            return;
        }
        zeros.reset(y.len(), 0.0);
        for (still, idle) in [(false, true), (true, false), (true, true)] {
            let pair =
                (if still { &zeros[..x.len()] } else { &x[..] }, if idle { &zeros[..] } else { &y[..] });
            let error = self.certifier.residual(instance, pair.0, pair.1, settings.goal());
            if error <= settings.goal() {
                [(x, still), (y, idle)]
                    .into_iter()
                    .filter(|(_, zero)| *zero)
                    .for_each(|(part, _)| part.fill(0.0));
                *residual = error;
                return;
            }
        }
        self.certifier.strict_residual(instance, x, y);
    }

    /// Makes the trial, which was the last point certified, the answer.
    fn accept(&mut self, instance: &Instance<'_>, settings: &Settings, answer: &mut Answer) {
        std::mem::swap(answer, &mut self.trial);
        if answer.residual <= settings.tol {
            answer.status = Status::Solved;
            self.certifier.describe(instance, answer);
        }
    }

    /// Takes the path's point as it stands, if it is the best so far. Every multiplier there is positive, so
    /// the contacts are the guessed ones.
    fn offer_point(&mut self, instance: &Instance<'_>, settings: &Settings, answer: &mut Answer) {
        self.restore_point(instance);
        self.judge(instance, settings);
        if self.trial.residual < answer.residual {
            self.accept(instance, settings, answer);
            self.polisher.guess_along(&self.form, &self.path);
            answer.contact.clone_from(&self.polisher.contact);
        }
    }

    /// Writes the path's point into the trial.
    fn restore_point(&mut self, instance: &Instance<'_>) {
        let (form, trial, vectors) = (&self.form, &mut self.trial, instance.vectors);
        trial.reset(instance.sizes);
        let (point, units) = (&self.path.point, &form.system.units);
        for j in 0..instance.sizes.variables {
            trial.x[j] = (point.x[j] * units[j]).min(vectors.upper[j]).max(vectors.lower[j]);
        }
        for (slot, z) in form.slots.iter().zip(&point.z) {
            trial.y[slot.constraint] += slot.sign * z / (units[slot.constraint] * form.system.cost_scale);
        }
        for j in form.soft.iter().map(|&k| form.slots[k].constraint) {
            trial.y[j] = trial.y[j].min(vectors.penalty[j]);
        }
        if !form.fixed.is_empty() {
            self.certifier.strict_residual(instance, &trial.x, &trial.y);
            form.fixed.iter().for_each(|&j| trial.y[j] = -self.certifier.gradient[j]);
        }
    }

    /// Tries to prove `claim` from the path's point.
    fn refute(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        claim: Status,
        answer: &mut Answer,
    ) -> Result<bool> {
        let check = Check { instance, tol: settings.tol, certifier: &mut self.certifier };
        let proven = self.rays.certify(claim, &mut self.form, &self.path.point, check, &mut self.trial)?;
        if proven {
            std::mem::swap(answer, &mut self.trial);
        }
        Ok(proven)
    }

    /// A direction of descent shows unboundedness only if some point is feasible: solves without `q` to see.
    fn confirm_feasible(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        answer: &mut Answer,
    ) -> Result<()> {
        let mut vectors: Vectors = instance.vectors.clone();
        vectors.q.fill(0.0);
        let (level, mut outcome) = (Instance { vectors: &vectors, ..*instance }, Answer::default());
        outcome.reset(instance.sizes);
        self.form.balance(&level);
        self.search(&level, settings, &mut outcome)?;
        if outcome.status != Status::Solved {
            *answer = outcome;
        }
        Ok(())
    }

    /// Finds the central path's point for `settings.smooth`, or else why there is none.
    fn smooth(&mut self, instance: &Instance<'_>, settings: &Settings, answer: &mut Answer) -> Result<()> {
        self.form.assign_slots();
        let mu = settings.smooth * self.form.system.cost_scale;
        self.path.begin(&mut self.form, Route::Direct(mu))?;
        let (last, mut watch) = (self.last_step(settings), Watch::default());
        loop {
            let progress = self.path.measure(&mut self.form);
            let near = self.form.degree() == 0 || (progress.mu / mu - 1.0).abs() < 1e-3;
            if near {
                self.restore_point(instance);
                let Self { form, path, certifier, trial, .. } = self;
                trial.residual =
                    center::residual(form, instance, &path.point, settings.smooth, certifier, trial);
                let settled = answer.residual <= settings.tol && trial.residual > 0.25 * answer.residual;
                if trial.residual < answer.residual {
                    std::mem::swap(answer, trial);
                }
                if settled || answer.residual <= 8.0 * f64::EPSILON {
                    break;
                }
            }
            if watch.has_stalled(progress, mu) || self.spent >= last {
                break;
            }
            self.path.advance(&mut self.form)?;
            self.spent += 1;
        }
        if answer.residual <= settings.tol {
            answer.status = Status::Solved;
            return Ok(());
        }
        self.search(instance, settings, answer)?;
        if answer.status == Status::Solved {
            answer.reset(instance.sizes);
        }
        Ok(())
    }
}

/// Notices when a route has stopped getting anywhere.
#[derive(Debug)]
struct Watch {
    least: [f64; 4],
    idle: u32,
}

impl Default for Watch {
    fn default() -> Self {
        Self { least: [f64::INFINITY; 4], idle: 0 }
    }
}

impl Watch {
    /// Takes the next point of a route that ends at `mu`.
    fn has_stalled(&mut self, progress: Progress, mu: f64) -> bool {
        let Progress { residuals: [dual, primal], error, growth, .. } = progress;
        self.idle += 1;
        for (least, now) in self.least.iter_mut().zip([dual, primal, error, (progress.mu - mu).abs()]) {
            if now < 0.7 * *least && (mu > 0.0 || error > 1e-14) && now > 1e-20 * dual.max(primal) {
                (*least, self.idle) = (now, 0);
            }
        }
        let sane = growth[0] + growth[1] < 1e30 && progress.mu.is_finite();
        !sane || self.idle > 12
    }
}
