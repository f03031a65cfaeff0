//! Semismooth Newton's method on the optimality conditions.
//!
//! It converges quadratically, but only from nearby: from a rough interior point, or from the solution of a
//! similar problem. Its points are exactly complementary, which those of an interior path never are.
//! Regularizing in proportion to the error keeps that speed, and bounds the step where the system is
//! singular.

use karush_core::{Result, interrupt};

use super::conditions::{Conditions, Iterate};
use super::linear::Linearization;
use super::shared::Task;
use crate::canonical::ConeInstance;
use crate::kkt::Regularization;

/// The regularization as a share of the error, and its least value.
const DAMPING: f64 = 1e-2;
const LEAST_DAMPING: f64 = 1e-9;
/// A factorization is used again after a step that leaves at most this share of the error.
const FAST: f64 = 0.05;
/// Below this error, a step that does not help has met rounding.
const ROUNDING: f64 = 1e-11;
/// From this error there is no way back.
const LOST: f64 = 10.0;
const MAX_HALVINGS: i32 = 8;

/// When to give up. Without strict complementarity, convergence is only linear.
#[derive(Clone, Copy)]
pub struct Patience {
    /// The most factorizations.
    steps: u32,
    /// A factorization whose first step leaves more than this share of the error is a stall.
    slow: f64,
    /// The factor by which a stall raises the regularization.
    caution: f64,
    stalls: u32,
}

impl Patience {
    /// For a caller that has something to fall back on.
    pub const BRIEF: Self = Self { steps: 25, slow: 0.7, caution: 100.0, stalls: 3 };
    /// For one that would otherwise fail.
    pub const LONG: Self = Self { steps: 100, slow: 0.95, caution: 4.0, stalls: 12 };

    /// The same, with at most this many factorizations.
    pub fn within(self, steps: u32) -> Self {
        Self { steps: steps.min(self.steps), ..self }
    }
}

/// One thread's workspace.
#[derive(Default)]
pub struct Newton {
    pub conditions: Conditions,
    pub linear: Linearization,
    /// The best point so far.
    pub point: Iterate,
    trial: Iterate,
    /// Whether `linear` has this instance. Its layout may be large, so that waits for the first step.
    is_loaded: bool,
}

impl Newton {
    /// Starts from an `x`, a slack and a dual in the caller's units.
    pub fn start(&mut self, instance: &ConeInstance<'_>, point: [&[f64]; 3]) {
        self.conditions.start(instance, point, &mut self.point);
        self.is_loaded = false;
    }

    /// Linearizes the conditions at the best point.
    pub fn linearize(&mut self, task: Task<'_>) -> Result<()> {
        if !std::mem::replace(&mut self.is_loaded, true) {
            self.linear.load(task.instance, task.layout(), self.conditions.terms.units);
        }
        self.linear.linearize(task.instance, task.layout(), &self.point.projection)
    }

    /// Whether the cost is convex. It ends the use of the last linearization.
    pub fn is_convex(&mut self, task: Task<'_>) -> Result<bool> {
        if !self.is_loaded {
            self.linearize(task)?;
        }
        self.linear.is_convex(task.settings)
    }

    /// Lowers the error toward `goal` until it stalls. Returns how many factorizations it made.
    pub fn improve(&mut self, task: Task<'_>, goal: f64, patience: Patience) -> Result<u32> {
        // Less would let the multipliers of dependent rows chase the rounding of the data. As much on the
        // variables would drown a weak curvature.
        let least_compliance = LEAST_DAMPING.max(task.settings.noise());
        let (mut damping, mut stalls) = (DAMPING, 0);
        for spent in 0..patience.steps {
            if self.point.error <= goal || self.point.error > LOST {
                return Ok(spent);
            }
            self.linearize(task)?;
            let even = Regularization::even((damping * self.point.error).max(LEAST_DAMPING), 1.0);
            self.linear
                .factor(Regularization { compliance: even.compliance.max(least_compliance), ..even })?;
            let at_rounding = self.point.error <= ROUNDING;
            let mut left = self.advance(task, if at_rounding { 0 } else { MAX_HALVINGS })?;
            if left > patience.slow {
                stalls += 1;
                if at_rounding || stalls == patience.stalls {
                    return Ok(spent + 1);
                }
                damping *= patience.caution;
            }
            while left <= FAST && self.point.error > goal {
                left = self.advance(task, 0)?;
            }
        }
        Ok(patience.steps)
    }

    /// Steps with the last factorization if that helps. Returns the share of the error that is left.
    fn advance(&mut self, task: Task<'_>, halvings: i32) -> Result<f64> {
        let Self { conditions, linear, point, trial, .. } = self;
        linear.solve_roughly(task.layout(), -1.0, [&point.stationarity, &point.feasibility]);
        for share in (0..=halvings).map(|count| 0.5f64.powi(count)) {
            interrupt::check()?;
            conditions.step(task.instance, point, share, [&linear.dx, &linear.dy], trial);
            if trial.error < point.error {
                std::mem::swap(point, trial);
                return Ok(point.error / trial.error);
            }
        }
        Ok(1.0)
    }
}
