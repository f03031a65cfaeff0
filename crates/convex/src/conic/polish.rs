//! When the forward pass tries Newton's method, and the check of what that finds.

use karush_core::{Result, Status};

use super::newton::{Newton, Patience};
use super::shared::Task;
use crate::canonical::{ConeAnswer, ConeCertifier};

/// Past this many rotated entries in semidefinite cones, a Newton step can cost more than the whole path.
const MOST_SEMIDEFINITE: usize = 1 << 18;
/// Newton's method is tried early up to this many rows, or this many rotated entries. In a larger problem
/// some cone is nearly always undecided then, so it waits for the end of the path, or an error of [`LATE`].
const FEW_ROWS: usize = 1 << 10;
const FEW_ENTRIES: usize = 1 << 15;
const LATE: f64 = 1e-9;

/// Whether Newton's method may be tried at all.
pub fn is_affordable(task: Task<'_>) -> bool {
    task.shared.fill.semidefinite <= MOST_SEMIDEFINITE
}

/// One thread's workspace.
#[derive(Default)]
pub struct Polisher {
    newton: Newton,
    certifier: ConeCertifier,
    candidate: ConeAnswer,
    /// Whether it has solved this instance.
    done: bool,
    /// The error at which its last attempt began.
    last_start: Option<f64>,
}

impl Polisher {
    /// Takes a new instance.
    pub fn reset(&mut self) {
        (self.done, self.last_start) = (false, None);
    }

    /// Settles `answer` if that is in reach of this point within `budget` factorizations. Returns their number.
    pub fn finish_from(
        &mut self,
        task: Task<'_>,
        point: [&[f64]; 3],
        budget: u32,
        answer: &mut ConeAnswer,
    ) -> Result<u32> {
        self.newton.start(task.instance, point);
        self.finish(task, budget, answer)
    }

    /// Makes `point` the `answer` if it is a solution as it stands.
    pub fn certify(&mut self, task: Task<'_>, point: &mut ConeAnswer, answer: &mut ConeAnswer) {
        if self.certifier.judge(task.instance, point, task.settings.tol) <= task.settings.tol {
            std::mem::swap(answer, point);
        }
    }

    /// Whether the cost is convex. The conditions prove a minimum only then.
    pub fn is_convex(&mut self, task: Task<'_>) -> Result<bool> {
        self.newton.is_convex(task)
    }

    /// Takes a point of the path. Returns whether it is now a polished and certified solution.
    pub fn polish(&mut self, task: Task<'_>, answer: &mut ConeAnswer) -> Result<bool> {
        let is_small = task.instance.b.len() <= FEW_ROWS || task.shared.fill.all <= FEW_ENTRIES;
        let is_due = is_small || answer.residual <= LATE || answer.status == Status::Solved;
        if !self.done && is_due && is_affordable(task) {
            self.newton.start(task.instance, answer.point());
            // The path may end at the point that it offered last.
            let error = self.newton.point.error;
            if self.last_start.replace(error) != Some(error) {
                self.finish(task, u32::MAX, answer)?;
            }
        }
        Ok(self.done)
    }

    /// Goes on from where Newton's method was started, and replaces `answer` if it can. Returns the steps
    /// taken.
    fn finish(&mut self, task: Task<'_>, budget: u32, answer: &mut ConeAnswer) -> Result<u32> {
        let (Self { newton, certifier, candidate, done, .. }, Task { instance, settings, .. }) = (self, task);
        let mut steps = 0;
        // The certifier may hold a part that is far smaller than the rest to a scale of its own.
        for goal in [settings.goal(), f64::EPSILON] {
            steps += newton.improve(task, goal, Patience::BRIEF.within(budget - steps))?;
            if newton.point.error <= settings.tol {
                newton.conditions.store(instance, &newton.point, candidate);
                *done = certifier.judge(instance, candidate, settings.tol) <= settings.tol;
            }
            if *done || newton.point.error > goal {
                break;
            }
        }
        if *done {
            candidate.iterations = answer.iterations;
            std::mem::swap(answer, candidate);
        }
        Ok(steps)
    }
}
