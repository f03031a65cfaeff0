//! Choosing among the networks that training passes through, by how they do on instances held out.

use karush_core::Result;

use crate::score::Score;
use crate::staff::Staff;
use crate::statistics::mean;

/// A network is acceptable if an instance's worst violation is on average within this many slacks.
const ACCEPTABLE: f64 = 2.0;
/// It is tidy if its mean violation, plus two standard errors, is within this share of the slack.
const TIDY: f64 = 0.1;
/// Twice that violation, or more, costs this share of the objective's change from the start.
const TIDY_WORTH: f64 = 0.2;

/// What makes one network better than another.
#[derive(Clone, Copy, PartialEq)]
pub enum Selection {
    /// Its loss, which is least at the solution.
    Loss,
    /// Its objective, as long as its violations suit this slack. The loss is no guide for such a method, as it
    /// can be lowest for a network that is never feasible. Nor is feasibility alone, which favours a network
    /// that never moves.
    Tolerating(f64),
}

/// Lower is better: first how far a network is from acceptable, then its objective or its loss.
pub type Rank = (f64, f64);

/// How the network did on the validation instances after an epoch.
#[derive(Clone, Copy, Debug)]
pub struct Epoch {
    /// The name of the method in training.
    pub method: &'static str,
    /// The epochs done.
    pub number: usize,
    /// The epochs planned.
    pub total: usize,
    /// The mean objective.
    pub objective: f64,
    /// The mean violation.
    pub violation: f64,
}

/// Means over the validation instances.
#[derive(Default)]
pub struct Trial {
    pub objective: f64,
    pub violation: f64,
    violation_error: f64,
    worst_violation: f64,
    start_objective: f64,
    loss: f64,
}

impl Trial {
    pub fn new(staff: &Staff, weights: &[f32], chosen: &[usize]) -> Result<Self> {
        let network = staff.network;
        let scores = staff.scores(weights, chosen, &[0, network.steps()])?;
        let scores: &[[Score; 2]] = scores.as_chunks().0;
        let last = || scores.iter().map(|[_, last]| last);
        let violation = mean(last().map(|score| score.mean_violation));
        let variance = mean(last().map(|score| (score.mean_violation - violation).powi(2)));
        let (mut loss, mut room) = (0.0, Vec::new());
        for batch in chosen.chunks(8 * network.piece_len()).filter(|_| network.selection() == Selection::Loss)
        {
            let mut class = staff.class(batch)?;
            class.gradient(weights, &mut room)?;
            loss += class.loss() / chosen.len() as f64;
        }
        Ok(Self {
            objective: mean(last().map(|score| score.objective)),
            violation,
            violation_error: (variance / scores.len() as f64).sqrt(),
            worst_violation: mean(last().map(|score| score.worst_violation)),
            start_objective: mean(scores.iter().map(|[first, _]| first.objective)),
            loss,
        })
    }

    /// None if the network diverged.
    pub fn rank(&self, selection: Selection) -> Option<Rank> {
        let Selection::Tolerating(slack) = selection else {
            return self.loss.is_finite().then_some((0.0, self.loss));
        };
        let excess = self.worst_violation - ACCEPTABLE * slack;
        let (violation, tidy) = (self.violation + 2.0 * self.violation_error, TIDY * slack);
        let untidiness = if violation > tidy { (violation / tidy - 1.0).min(1.0) } else { 0.0 };
        let handicap = untidiness * TIDY_WORTH * (self.objective - self.start_objective).abs();
        (excess + self.objective).is_finite().then_some((excess.max(0.0), self.objective + handicap))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(objective: f64, violation: f64, worst_violation: f64) -> Option<Rank> {
        let trial = Trial { objective, violation, worst_violation, start_objective: 5.0, ..Trial::default() };
        trial.rank(Selection::Tolerating(0.1))
    }

    #[test]
    fn networks_rank_from_tidy_to_infeasible() {
        let (tidy, untidy, idle) = (rank(-4.0, 0.008, 0.1), rank(-4.5, 0.05, 0.1), rank(5.0, 0.0, 0.0));
        assert!([tidy, untidy, idle, rank(0.0, 0.2, 0.5), rank(-100.0, 3.0, 9.0)].is_sorted());
        assert_eq!(rank(f64::NAN, 0.0, 0.0), None);
    }
}
