//! Choosing among the networks that training passes through, by how they do on instances held out.
//!
//! The training loss is no guide, as it can be lowest for a network that is never feasible. Nor is
//! feasibility alone, which favours a network that never moves.

use karush_core::Result;
use karush_expr::Instances;

use crate::method::Network;
use crate::score::{Score, mean};

/// A network is acceptable if an instance's worst violation is on average within this many slacks.
const ACCEPTABLE: f64 = 2.0;
/// It is tidy if its mean violation, plus three standard errors, is within this share of the slack.
const TIDY: f64 = 0.09;
/// Being tidy is worth this share of the objective's change from the start.
const TIDY_WORTH: f64 = 0.2;

/// How the network did on the validation instances after an epoch.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    /// The epochs done.
    pub number: usize,
    /// The mean objective.
    pub objective: f64,
    /// The mean violation.
    pub violation: f64,
    violation_error: f64,
    worst_violation: f64,
    start_objective: f64,
}

impl Epoch {
    pub(crate) fn validate(
        number: usize,
        network: &dyn Network,
        weights: &[f32],
        instances: &Instances,
        chosen: &[usize],
    ) -> Result<Self> {
        let mut scores = vec![[Score::default(); 2]; chosen.len()];
        network.run_all(weights, instances, chosen, &mut scores, |iterate, _, scores| {
            if let Some(end) = [0, network.steps()].iter().position(|&step| step == iterate.step) {
                for (lane, ends) in scores.iter_mut().enumerate() {
                    ends[end] = Score::at(iterate.probe, instances.family(), lane);
                }
            }
        })?;
        let last = || scores.iter().map(|[_, last]| last);
        let violation = mean(last().map(|score| score.mean_violation));
        let variance = mean(last().map(|score| (score.mean_violation - violation).powi(2)));
        Ok(Self {
            number,
            objective: mean(last().map(|score| score.objective)),
            violation,
            violation_error: (variance / scores.len() as f64).sqrt(),
            worst_violation: mean(last().map(|score| score.worst_violation)),
            start_objective: mean(scores.iter().map(|[first, _]| first.objective)),
        })
    }

    /// Lower is better: first how far it is from acceptable, then its objective. None if it diverged.
    pub(crate) fn rank(&self, slack: f64) -> Option<(f64, f64)> {
        let excess = self.worst_violation - ACCEPTABLE * slack;
        let tidy = self.violation + 3.0 * self.violation_error <= TIDY * slack;
        let handicap = if tidy { 0.0 } else { TIDY_WORTH * (self.objective - self.start_objective).abs() };
        (excess + self.objective).is_finite().then_some((excess.max(0.0), self.objective + handicap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(objective: f64, violation: f64, worst_violation: f64) -> Option<(f64, f64)> {
        let (number, violation_error, start_objective) = (1, 0.0, 5.0);
        Epoch { number, objective, violation, violation_error, worst_violation, start_objective }.rank(0.1)
    }

    #[test]
    fn networks_rank_from_tidy_to_infeasible() {
        let (tidy, untidy, idle) = (rank(-4.0, 0.008, 0.1), rank(-4.5, 0.05, 0.1), rank(5.0, 0.0, 0.0));
        assert!([tidy, untidy, idle, rank(0.0, 0.2, 0.5), rank(-100.0, 3.0, 9.0)].is_sorted());
        assert_eq!(rank(f64::NAN, 0.0, 0.0), None);
    }
}
