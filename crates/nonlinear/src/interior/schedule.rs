//! When the barrier's weight is chosen afresh at every step, and when it is held.
//!
//! It is free for as long as the error keeps falling. Otherwise it is held until its barrier problem is
//! solved, which converges from anywhere (Nocedal, Waechter and Waltz, 2009).

use karush_convex::kkt::{fold_pairs, larger};

use super::{Errors, Iterate, Pace};

/// A barrier problem is solved once its error is this many times its weight.
const SOLVED: f64 = 10.0;
/// The least weight, in the objective's unit.
const LEAST: f64 = 1e-25;

pub struct Schedule {
    pub is_free: bool,
    may_be_free: bool,
    /// The errors before the last few free steps.
    recent: [f64; 4],
}

impl Schedule {
    pub fn new(pace: Pace, point: &Iterate) -> Self {
        let is_free = pace == Pace::Fast && !point.gaps.is_empty();
        Self { is_free, may_be_free: is_free, recent: [f64::INFINITY; 4] }
    }

    /// Decides on the next step. Returns the weight to hold, which a free step replaces.
    pub fn update(&mut self, point: &Iterate, errors: Errors, weight: f64, cost: f64) -> f64 {
        let (error, mut next) = (errors.largest(), weight);
        if !self.is_free {
            next = lowered(point, errors, weight, cost);
            self.is_free = self.may_be_free && next < weight && error < self.recent[0];
        } else if error > 0.9999 * self.recent.into_iter().fold(0.0, larger) {
            (self.is_free, next) = (false, 0.8 * point.complementarity());
        }
        if self.is_free {
            self.recent.rotate_right(1);
            self.recent[0] = error;
        }
        next
    }
}

/// The first weight, from this one down, whose barrier problem `point` does not solve.
fn lowered(point: &Iterate, errors: Errors, mut weight: f64, cost: f64) -> f64 {
    loop {
        let spread =
            fold_pairs(&point.gaps, point.prices(), |gap, price| (gap * price - weight).abs(), larger);
        let share = weight / cost;
        if !(errors.primal.max(errors.dual).max(spread / cost) <= SOLVED * share && share >= LEAST) {
            return weight;
        }
        weight *= share.sqrt().clamp(1e-3, 0.2);
    }
}

/// Notices a run that is getting nowhere.
#[derive(Default)]
pub struct Progress {
    /// Steps in a row that barely changed a violation, and the last violation.
    crawling: u32,
    violation: f64,
    /// Steps near the end since the error last halved, and what it was then.
    idle: u32,
    record: f64,
}

impl Progress {
    /// Whether the run has lingered near its end for too long.
    pub fn is_stagnant(&mut self, error: f64) -> bool {
        let advanced = error > 1e-5 || error < 0.5 * self.record || self.record == 0.0;
        (self.record, self.idle) = if advanced { (error, 0) } else { (self.record, self.idle + 1) };
        self.idle > 50
    }

    /// Whether, with a step of this length, the run is jammed against bounds or conflicting rows.
    pub fn is_jammed(&mut self, length: f64, errors: Errors) -> bool {
        let change = errors.primal - std::mem::replace(&mut self.violation, errors.primal);
        let crawls = length < 0.02 || change.abs() < 1e-3 * errors.primal || errors.pull > 1e8;
        self.crawling = if crawls && errors.primal > 1e-6 { self.crawling + 1 } else { 0 };
        self.crawling >= 10
    }
}
