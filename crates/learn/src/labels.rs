//! Solutions to learn from, found by the exact solver from the family's start.

use std::collections::HashMap;
use std::time::Instant;

use karush_core::{Result, Solution, Status, require, threads};
use karush_expr::{Family, Instances};
use ndarray::{ArrayD, Axis};

use crate::crew::Remote;
use crate::timing::lenient;

/// The most instances that are solved, and the most entries in all of their solutions.
const MAX_LABELS: usize = 20_000;
const MAX_ENTRIES: usize = 1 << 26;
/// The instances solved before the clock is first read. Each later round adds a quarter.
const FIRST_ROUND: usize = 8;

/// One instance's solution.
pub struct Label {
    pub point: Vec<f64>,
    /// For the constraints, then for the bounds: positive at an upper bound, negative at a lower one.
    pub multipliers: Vec<f64>,
}

/// How many instances to label: at least some, and then more for as long as there is time.
#[derive(Clone, Copy)]
pub struct Quota {
    pub least: usize,
    pub seconds: f64,
}

pub struct Labels {
    /// By instance.
    pub solved: HashMap<usize, Label>,
    /// The instances that were tried, and have no solution.
    pub unsolved: Vec<usize>,
}

impl Labels {
    /// Solves the instances in `order` until `quota` is met. Also returns those that it solved.
    pub fn find(
        instances: &Instances,
        order: &[usize],
        quota: Quota,
        remote: Option<Remote>,
    ) -> Result<(Vec<usize>, Self)> {
        let (family, began) = (instances.family(), Instant::now());
        let most =
            (MAX_ENTRIES / (2 * family.variables() + family.constraints())).clamp(FIRST_ROUND, MAX_LABELS);
        let least = FIRST_ROUND.max(remote.map_or_else(threads::num_threads, |remote| remote.size()));
        let (mut rest, mut statuses, mut labels) =
            (&order[..order.len().min(most)], Vec::new(), HashMap::new());
        while !rest.is_empty()
            && (statuses.is_empty()
                || labels.len() < quota.least
                || began.elapsed().as_secs_f64() < quota.seconds)
        {
            let round;
            (round, rest) = rest.split_at((statuses.len() / 4).max(least).min(rest.len()));
            let outcomes = remote.map_or_else(|| solve(instances, round), |remote| remote.labels(round))?;
            for (&instance, (status, label)) in round.iter().zip(outcomes) {
                labels.extend((status == Status::Solved).then_some((instance, label)));
                statuses.push(status);
            }
        }
        require!(
            !labels.is_empty(),
            "there is no solution to learn from: none of the {} instances tried was solved. Instance {} is {}",
            statuses.len(),
            order[0],
            statuses[0].cause_and_remedy()
        );
        let (solved, unsolved) =
            order[..statuses.len()].iter().partition(|instance| labels.contains_key(instance));
        Ok((solved, Self { solved: labels, unsolved }))
    }

    /// The solution of an instance that [`find`](Self::find) returned.
    pub fn of(&self, instance: usize) -> &Label {
        &self.solved[&instance]
    }
}

/// How each of the `chosen` instances ended, and where.
pub fn solve(instances: &Instances, chosen: &[usize]) -> Result<Vec<(Status, Label)>> {
    let solution = karush_nonlinear::solve(&instances.select(chosen), &lenient())?;
    Ok(solution
        .status
        .iter()
        .enumerate()
        .map(|(row, &status)| (status, Label::new(&solution, row)))
        .collect())
}

impl Label {
    /// Each one's point and multipliers, end to end.
    pub fn rows<'a>(labels: impl Iterator<Item = &'a Self>) -> Vec<f64> {
        labels.flat_map(|label| label.point.iter().chain(&label.multipliers)).copied().collect()
    }

    pub fn from_rows(family: &Family, rows: &[f64]) -> Vec<Self> {
        let rows = rows.chunks_exact(2 * family.variables() + family.constraints());
        let parts = rows.map(|row| row.split_at(family.variables()));
        parts
            .map(|(point, multipliers)| Self { point: point.to_vec(), multipliers: multipliers.to_vec() })
            .collect()
    }

    fn new(solution: &Solution, row: usize) -> Self {
        let of = |array: &ArrayD<f64>| array.index_axis(Axis(0), row).iter().copied().collect::<Vec<_>>();
        let dual = solution.dual.as_ref().map(of);
        let bounds = dual.ub.iter().zip(&dual.lb).map(|(up, down)| up - down).collect();
        Self { point: of(&solution.x), multipliers: [dual.eq, dual.ineq, bounds].concat() }
    }
}
