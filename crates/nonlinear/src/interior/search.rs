//! The line search, with second-order corrections against the Maratos effect.

use karush_convex::kkt::fold_pairs;
use karush_core::Result;

use super::direction::{self, Aim};
use super::filter::{Filter, Merit};
use super::{Interior, Iterate};
use crate::model::all_finite;
use crate::units::FARTHEST;
use crate::workspace::Workspace;

/// The most corrections of one step.
const CORRECTIONS: usize = 3;
/// By what factor a price may fall short of the barrier's weight over its gap.
const SPREAD: f64 = 1e10;
/// By what factor the limit on a step grows, when one that it cut short is accepted.
const WIDER: f64 = 4.0;
/// A search fails once its step is shorter than this.
const SHORTEST: f64 = 1e-7;
/// The least share of its width to which a slack narrows so as to match its inequality.
const NARROWEST: f64 = 0.05;

/// A step that was taken.
#[derive(Clone, Copy)]
pub struct Taken {
    pub length: f64,
    pub halvings: u32,
}

impl Interior {
    /// Moves along `step`, halving it at most this many times.
    pub(super) fn search(&mut self, space: &mut Workspace, most_halvings: u32) -> Result<Option<Taken>> {
        let (weight, cost) = (self.weight, space.units.cost);
        let share = (1.0 - weight / cost).clamp(0.99, 1.0 - 1e-10);
        let [mut length, dual] = self.point.reach(&self.step, share);
        let here =
            Merit { violation: self.violation, barrier: (self.objective - weight * self.log_gaps) / cost };
        let sum = |a, b| a + b;
        let relative_gain = fold_pairs(&self.step.gaps, &self.point.gaps, |change, gap| change / gap, sum);
        let slope = (fold_pairs(self.step.y(), &self.gradient, |dy, slope| dy * slope, sum)
            - weight * relative_gain)
            / cost;
        let extent = space.units.extent(self.step.y());
        if !(slope.is_finite() && all_finite(&self.step.unknowns)) {
            return Ok(None);
        }
        let is_capped = length * extent > self.farthest;
        length = length.min(self.farthest / extent);
        for halvings in 0..=most_halvings {
            self.trial.combine(&self.point, &self.step, [length, dual]);
            if let Some(merit) = self.judge(space) {
                // A step lost in rounding cannot be judged, but the multipliers still need theirs.
                let tiny = extent < 1e-13 && merit.violation <= 1e-4;
                let accepted = tiny
                    || self.filter.accepts(here, merit, slope, length)
                    || (halvings == 0
                        && merit.violation >= here.violation
                        && self.correct(space, share, length, |filter, merit| {
                            filter.accepts(here, merit, slope, length)
                        }));
                if accepted && self.accept(space)? {
                    self.farthest = if is_capped && halvings == 0 { WIDER * self.farthest } else { FARTHEST };
                    return Ok(Some(Taken { length, halvings }));
                }
            }
            length /= 2.0;
            if length * extent.max(1.0) < SHORTEST {
                break;
            }
        }
        Ok(None)
    }

    /// Evaluates the trial point, unless it is outside the functions' domain.
    fn judge(&mut self, Workspace { model, units, .. }: &mut Workspace) -> Option<Merit> {
        model.family.project(self.trial.y_mut());
        if !model.move_to(self.trial.y()) {
            return None;
        }
        let violation =
            residuals(&mut self.trial, &model.constraints, &units.rows, &mut self.trial_residuals);
        (self.trial_violation, self.trial_log_gaps) = (violation, self.trial.log_gaps());
        Some(Merit { violation, barrier: (model.objective - self.weight * self.trial_log_gaps) / units.cost })
    }

    /// Tries steps that also undo the violation which the trial met. Leaves an accepted one as the trial.
    fn correct(
        &mut self,
        space: &mut Workspace,
        share: f64,
        mut length: f64,
        mut accepts: impl FnMut(&mut Filter, Merit) -> bool,
    ) -> bool {
        self.corrected.copy_from_slice(&self.residuals);
        let mut violation = self.trial_violation;
        for _ in 0..if violation > 0.0 { CORRECTIONS } else { 0 } {
            self.corrected
                .iter_mut()
                .zip(&self.trial_residuals)
                .for_each(|(sum, met)| *sum = length * *sum + met);
            let aim = Aim {
                slope: &self.slope,
                residuals: &self.corrected,
                targets: &self.targets,
                refinements: 0,
            };
            direction::solve(space, &self.point, &aim, &mut self.correction);
            let lengths = self.point.reach(&self.correction, share);
            self.trial.combine(&self.point, &self.correction, lengths);
            let Some(merit) = self.judge(space) else { break };
            if accepts(&mut self.filter, merit) {
                return true;
            }
            if merit.violation > 0.99 * violation {
                break;
            }
            (length, violation) = (lengths[0], merit.violation);
        }
        false
    }

    /// Makes the trial the current point, unless its derivatives are not finite.
    fn accept(&mut self, space: &mut Workspace) -> Result<bool> {
        let (gaps, prices) = self.trial.pairs_mut();
        for (gap, price) in gaps.iter().zip(prices) {
            let product = gap * *price;
            if product * SPREAD < self.weight {
                *price = self.weight / (SPREAD * gap);
            }
        }
        let smooth = space.model.linearize(self.trial.multipliers(), &mut self.trial_slope)?;
        if smooth {
            std::mem::swap(&mut self.point, &mut self.trial);
            std::mem::swap(&mut self.slope, &mut self.trial_slope);
            std::mem::swap(&mut self.residuals, &mut self.trial_residuals);
            (self.violation, self.log_gaps) = (self.trial_violation, self.trial_log_gaps);
            self.arrive(space);
        }
        Ok(smooth)
    }
}

/// Matches each slack to the room that its inequality has, if there is enough. Writes `c` and `g + s`,
/// and returns their sum in units.
pub fn residuals(point: &mut Iterate, constraints: &[f64], units: &[f64], out: &mut [f64]) -> f64 {
    out.copy_from_slice(constraints);
    let equalities = constraints.len() - point.inequalities();
    for (residual, slack) in out[equalities..].iter_mut().zip(&mut point.gaps) {
        *slack = if -*residual > NARROWEST * *slack { -*residual } else { *slack };
        *residual += *slack;
    }
    fold_pairs(out, units, |residual, unit| residual.abs() / unit, |a, b| a + b)
}
