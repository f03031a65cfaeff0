//! How good an iterate is, as far as can be told without the optimum.

use karush_core::Result;
use karush_expr::{Family, Instances, Probe};

use crate::network::Network;
use crate::probing::move_to_start;
use crate::statistics::{largest, mean};

/// One instance's figures. A violation is `|c|` or `max(g, 0)`; the bounds always hold.
#[derive(Clone, Copy, Debug, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Score {
    pub objective: f64,
    pub mean_violation: f64,
    pub worst_violation: f64,
}

impl Score {
    /// The score of the instance in one lane of `probe`.
    pub fn at(probe: &mut Probe, family: &Family, lane: usize) -> Self {
        let objective = probe.objective().lane(lane)[0];
        let constraints = probe.constraints().lane(lane);
        let violations = || family.excess(constraints).map(f64::abs);
        Self { objective, mean_violation: mean(violations()), worst_violation: largest(violations()) }
    }

    pub fn is_finite(self) -> bool {
        self.objective.is_finite() && self.worst_violation.is_finite()
    }
}

impl dyn Network + '_ {
    /// For each chosen instance, its score after each of `steps`, which rise. Step 0 is the start.
    pub fn scores(
        &self,
        weights: &[f32],
        instances: &Instances,
        chosen: &[usize],
        steps: &[usize],
    ) -> Result<Vec<Score>> {
        let (family, mut scores) = (instances.family(), vec![Score::default(); chosen.len() * steps.len()]);
        self.for_pieces(chosen, &mut scores, |piece, scores| {
            let mut probe = Probe::new(family);
            let start = move_to_start(&mut probe, instances, piece);
            let mut score = |step: usize, points: &[f64]| {
                if let Ok(column) = steps.binary_search(&step) {
                    probe.move_to(points);
                    for (lane, row) in scores.chunks_mut(steps.len()).enumerate() {
                        row[column] = Score::at(&mut probe, family, lane);
                    }
                }
            };
            score(0, &start);
            self.run(weights, instances, piece, &mut |iterate| score(iterate.step, iterate.points))
        })?;
        Ok(scores)
    }
}
