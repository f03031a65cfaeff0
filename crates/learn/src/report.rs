//! A learned solver's own output, measured against the exact solver's.

use std::time::Instant;

use karush_core::{Failure, OnFailure, Result, Solution, Status, require};
use karush_expr::{Instances, Named};
use karush_nonlinear::Options;
use ndarray::{ArrayD, ArrayView1};

use crate::Solver;
use crate::score::{Score, largest, mean};

/// The most scores held at once.
const SCORES: usize = 1 << 20;

/// The Switch-L2O paper's three metrics, and more. Means are over the instances that have a reference
/// optimum.
#[derive(Clone, Debug)]
pub struct Report {
    /// The instances given.
    pub instances: usize,
    /// Those that the exact solver did not solve. They are left out of every figure below but the times.
    pub unsolved: usize,
    /// The mean of `(f - f*) / |f*|`. Positive is worse; a violation can make it negative.
    pub gap: f64,
    /// The mean of `|c|` and `max(g, 0)`, over constraints and instances.
    pub mean_violation: f64,
    /// The largest of them.
    pub worst_violation: f64,
    /// The mean of `|y - y*| / |y*|`.
    pub distance: f64,
    /// The time of [`Solver::predict`], per instance.
    pub predict_seconds: f64,
    /// The time of the exact solver from the family's start, per instance.
    pub reference_seconds: f64,
    /// The gap at the start and after every step.
    pub gap_by_step: Vec<f64>,
    /// The mean violation, likewise.
    pub violation_by_step: Vec<f64>,
}

impl Solver {
    /// Compares [`predict`](Self::predict) with the optima that the exact solver finds from the family's
    /// start.
    pub fn evaluate(&self, data: &Named) -> Result<Report> {
        let instances = Instances::new(&self.family, data)?;
        require!(instances.count() > 0, "there are no instances to evaluate");
        let options = Options { on_failure: OnFailure::Nan, ..Options::default() };
        let (reference, reference_seconds) = timed(|| karush_nonlinear::solve(&instances, &options))?;
        let statuses = reference.status.iter().enumerate();
        let solved: Vec<_> =
            statuses.filter(|(_, status)| **status == Status::Solved).map(|(i, _)| i).collect();
        if solved.is_empty() {
            return Err(Failure { status: reference.status }.into());
        }
        let (predictions, predict_seconds) = timed(|| self.predict(data))?;
        let steps = self.method.network().steps();
        let mut report = Report {
            instances: instances.count(),
            unsolved: instances.count() - solved.len(),
            gap: 0.0,
            mean_violation: 0.0,
            worst_violation: 0.0,
            distance: mean_distance(&predictions, &reference, &solved, self.family.variables()),
            predict_seconds: predict_seconds / instances.count() as f64,
            reference_seconds: reference_seconds / instances.count() as f64,
            gap_by_step: vec![0.0; steps + 1],
            violation_by_step: vec![0.0; steps + 1],
        };
        let optima = reference.value.flatten();
        for block in solved.chunks(SCORES.div_ceil(steps + 1)) {
            for (scores, &instance) in self.scores_by_step(&instances, block)?.chunks(steps + 1).zip(block) {
                report.add(scores, optima[instance], solved.len() as f64);
            }
        }
        Ok(Report {
            gap: report.gap_by_step[steps],
            mean_violation: report.violation_by_step[steps],
            ..report
        })
    }

    /// For each chosen instance, the score at the start and after every step.
    fn scores_by_step(&self, instances: &Instances, chosen: &[usize]) -> Result<Vec<Score>> {
        let network = self.method.network();
        let mut scores = vec![Score::default(); chosen.len() * (network.steps() + 1)];
        network.run_all(&self.weights, instances, chosen, &mut scores, |iterate, _, scores| {
            for (lane, scores) in scores.chunks_mut(network.steps() + 1).enumerate() {
                scores[iterate.step] = Score::at(iterate.probe, &self.family, lane);
            }
        })?;
        Ok(scores)
    }
}

impl Report {
    /// Adds one of `count` instances to the means by step.
    fn add(&mut self, scores: &[Score], optimum: f64, count: f64) {
        let scale = scale(optimum.abs(), scores[0].objective.abs());
        for ((gap, violation), score) in
            self.gap_by_step.iter_mut().zip(&mut self.violation_by_step).zip(scores)
        {
            *gap += (score.objective - optimum) / scale / count;
            *violation += score.mean_violation / count;
        }
        let last = scores.last().map(|score| score.worst_violation);
        self.worst_violation = largest(last.into_iter().chain([self.worst_violation]));
    }
}

fn mean_distance(predictions: &ArrayD<f64>, reference: &Solution, solved: &[usize], variables: usize) -> f64 {
    let norm = |vector: ArrayView1<f64>| vector.dot(&vector).sqrt();
    let (predictions, optima) = (predictions.flatten(), reference.x.flatten());
    mean(solved.iter().map(|instance| {
        let row = ndarray::s![instance * variables..(instance + 1) * variables];
        let (y, optimum) = (predictions.slice(row), optima.slice(row));
        norm((&y - &optimum).view()) / scale(norm(optimum), norm(y))
    }))
}

/// What an error is relative to: the optimum's `size`, or 1 if that is zero beside a `typical` size.
fn scale(size: f64, typical: f64) -> f64 {
    if size > 1e-9 * typical { size } else { 1.0 }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let began = Instant::now();
    Ok((work()?, began.elapsed().as_secs_f64()))
}
