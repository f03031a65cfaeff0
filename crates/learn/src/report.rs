//! A learned solver measured against the exact solver: its own output, and what it gains once certified.

use std::time::Instant;

use karush_core::{Failure, Result, Solution, Status, require};
use karush_expr::{Instances, Named, Probe};
use ndarray::{ArrayD, ArrayView1};
use serde::Serialize;

use crate::Solver;
use crate::score::Score;
use crate::statistics::{largest, mean};
use crate::timing::{lenient, timed};

/// The most scores held at once.
const SCORES: usize = 1 << 20;
/// The most instances that are also timed one at a time.
const TIMED_ALONE: usize = 1000;

/// The Switch-L2O paper's three metrics, and more. Means are over the instances that have a reference
/// optimum. Times are in seconds per instance, on the threads in use.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    /// The instances given.
    pub instances: usize,
    /// Those that the exact solver did not solve. They are left out of every figure below but the times.
    pub unsolved: usize,
    /// The mean of `(f - f*) / |f*|` at the prediction. Positive is worse; a violation can make it negative.
    pub gap: f64,
    /// The mean of `|c|` and `max(g, 0)`, over constraints and instances.
    pub mean_violation: f64,
    /// The largest of them.
    pub worst_violation: f64,
    /// The mean of `|y - y*| / |y*|`.
    pub distance: f64,
    /// The gap of the certified answers, which may be other local optima.
    pub certified_gap: f64,
    /// The share of the instances whose prediction led nowhere, and that were begun again from a cold start.
    pub fallback_rate: f64,
    /// The time of [`Solver::predict`] on the whole batch.
    pub predict_seconds: f64,
    /// The time of [`Solver::solve`] on the whole batch.
    pub solve_seconds: f64,
    /// The median time of [`Solver::solve`] on one instance alone.
    pub median_seconds: f64,
    /// Its 99th percentile.
    pub p99_seconds: f64,
    /// The time of the exact solver from the family's start, on the whole batch.
    pub reference_seconds: f64,
    /// How many times faster than that [`Solver::solve`] is.
    pub gain: f64,
    /// The time that learning took, in all.
    pub training_seconds: f64,
    /// After how many solves the time saved has paid for learning. None if no time is saved.
    pub break_even: Option<u64>,
    /// The gap at the start and after every step.
    pub gap_by_step: Vec<f64>,
    /// The mean violation, likewise.
    pub violation_by_step: Vec<f64>,
}

impl Solver {
    /// Compares [`predict`](Self::predict) and [`solve`](Self::solve) with what the exact solver finds from
    /// the family's start.
    pub fn evaluate(&self, data: &Named) -> Result<Report> {
        let instances = Instances::new(&self.family, data)?;
        require!(instances.count() > 0, "there are no instances to evaluate");
        karush_nonlinear::prepare(&self.family)?;
        let (reference, reference_seconds) =
            timed(&instances, || karush_nonlinear::solve(&instances, &lenient()))?;
        let statuses = reference.status.iter().enumerate();
        let solved: Vec<_> =
            statuses.filter(|(_, status)| **status == Status::Solved).map(|(i, _)| i).collect();
        if solved.is_empty() {
            return Err(Failure { status: reference.status }.into());
        }
        let mut report = Report {
            instances: instances.count(),
            unsolved: instances.count() - solved.len(),
            reference_seconds,
            training_seconds: self.record.seconds,
            ..Report::default()
        };
        let scales = self.judge_predictions(&instances, &reference, &solved, &mut report)?;
        let (finished, seconds) = timed(&instances, || self.finish(&instances, &lenient()))?;
        let (values, optima) = (finished.solution.value.flatten(), reference.value.flatten());
        report.certified_gap =
            mean(solved.iter().zip(scales).map(|(&i, scale)| (values[i] - optima[i]) / scale));
        report.fallback_rate = finished.fallbacks as f64 / instances.count() as f64;
        // A solver that starts cold does the very work of the reference: any difference in time is noise.
        report.solve_seconds = if self.record.starts_cold { reference_seconds } else { seconds };
        report.gain = reference_seconds / report.solve_seconds;
        let saved = reference_seconds - report.solve_seconds;
        report.break_even = (saved > 0.0).then(|| (self.record.seconds / saved).ceil() as u64);
        [report.median_seconds, report.p99_seconds] = self.times_alone(&instances, [0.5, 0.99])?;
        Ok(report)
    }

    /// Fills in the figures of the raw output. Returns what each solved instance's gap is relative to.
    fn judge_predictions(
        &self,
        instances: &Instances,
        reference: &Solution,
        solved: &[usize],
        report: &mut Report,
    ) -> Result<Vec<f64>> {
        let (predictions, seconds) = timed(instances, || self.predict_instances(instances))?;
        report.predict_seconds = seconds;
        report.distance = mean_distance(&predictions, reference, solved, self.family.variables());
        let (network, optima, mut scales) = (self.network()?, reference.value.flatten(), Vec::new());
        let (mut probe, points) = (Probe::new(&self.family), reference.x.flatten().to_vec());
        let steps: Vec<_> = (0..=network.steps()).collect();
        (report.gap_by_step, report.violation_by_step) = (vec![0.0; steps.len()], vec![0.0; steps.len()]);
        for block in solved.chunks(SCORES.div_ceil(steps.len())) {
            let scores = network.scores(&self.weights, instances, block, &steps)?;
            for (scores, &instance) in scores.chunks(steps.len()).zip(block) {
                let typical = scores[0].objective.abs().max(reach(&mut probe, instances, instance, &points));
                let scale = scale(optima[instance].abs(), typical);
                report.add(scores, optima[instance], scale, solved.len() as f64);
                scales.push(scale);
            }
        }
        report.gap = report.gap_by_step[network.steps()];
        report.mean_violation = report.violation_by_step[network.steps()];
        Ok(scales)
    }

    /// Quantiles of the time to solve one instance in a call of its own.
    fn times_alone(&self, instances: &Instances, quantiles: [f64; 2]) -> Result<[f64; 2]> {
        let mut times = Vec::new();
        for instance in 0..instances.count().min(TIMED_ALONE) {
            let (alone, began) = (instances.select(&[instance]), Instant::now());
            self.finish(&alone, &lenient())?;
            times.push(began.elapsed().as_secs_f64());
        }
        times.sort_by(f64::total_cmp);
        Ok(quantiles.map(|quantile| times[(quantile * times.len() as f64).ceil() as usize - 1]))
    }
}

impl Report {
    /// Adds one of `count` instances to the means by step.
    fn add(&mut self, scores: &[Score], optimum: f64, scale: f64, count: f64) {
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

/// How much the objective would change, at its slope, over a move as large as the instance's point.
fn reach(probe: &mut Probe, instances: &Instances, instance: usize, points: &[f64]) -> f64 {
    let variables = instances.family().variables();
    let point = &points[instance * variables..][..variables];
    probe.load(instances, &[instance]);
    probe.move_to(point);
    let size = |vector: &[f64]| largest(vector.iter().map(|entry| entry.abs()));
    size(probe.objective_gradient().lane(0)) * size(point)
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
