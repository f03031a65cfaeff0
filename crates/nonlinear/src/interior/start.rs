//! The first iterate: a guess moved strictly inside, with every pair's product near the barrier's weight.

use karush_convex::kkt::accumulate;
use karush_core::Result;

use super::{Interior, search};
use crate::answer::Answer;
use crate::units::FARTHEST;
use crate::workspace::Workspace;

/// How far inside to start.
#[derive(Clone, Copy, Debug)]
pub struct Depth {
    /// The least gap of a pair with no price, in its unit.
    pub gap: f64,
    /// The barrier's weight, in the objective's unit.
    pub weight: f64,
}

impl Interior {
    /// Starts from the point and multipliers of `guess`. Tells whether the functions are smooth there.
    pub(super) fn start(&mut self, space: &mut Workspace, guess: &Answer, depth: Depth) -> Result<bool> {
        let (n, count, first) = (guess.y.len(), self.point.inequalities(), self.point.first_price());
        self.point.unknowns[..n].copy_from_slice(&guess.y);
        self.point.unknowns[n..first + count].copy_from_slice(&guess.multipliers);
        self.leave_bounds(space, guess, depth);
        let Workspace { model, units, system, .. } = space;
        if !units.survey(model, self.point.y(), &guess.multipliers, &mut self.slope)? {
            return Ok(false);
        }
        (self.weight, self.bottom) = (depth.weight * units.cost, model.objective - 1e8 * units.cost);
        let (gaps, prices) = self.point.pairs_mut();
        for (pair, i) in (model.family.equalities()..model.constraints.len()).enumerate() {
            let least = (depth.gap * units.rows[i]).min(self.weight / prices[pair].max(0.0));
            gaps[pair] = model.constraints[i].abs().max(least);
        }
        gaps.iter().zip(prices).for_each(|(gap, price)| *price = price.max(self.weight / gap));
        self.violation =
            search::residuals(&mut self.point, &model.constraints, &units.rows, &mut self.residuals);
        self.log_gaps = self.point.log_gaps();
        self.filter.restart(self.violation);
        self.farthest = FARTHEST;
        system.reset();
        let smooth = model.slope(self.point.multipliers(), &mut self.slope);
        self.arrive(space);
        Ok(smooth)
    }

    /// Moves the variables off their bounds, and fills in the bounds' pairs.
    fn leave_bounds(&mut self, Workspace { model, units, .. }: &Workspace, guess: &Answer, depth: Depth) {
        let ((lb, ub), count, first) =
            (model.family.bounds(), self.point.inequalities(), self.point.first_price());
        model.family.project(self.point.y_mut());
        for (pair, bound) in (count..).zip(&model.plan.bounds) {
            let (j, unknowns) = (bound.variable, &mut self.point.unknowns);
            let price = (-bound.sign * guess.bound_multipliers[j]).max(0.0);
            let free = depth.gap * bound.limit.abs().max(units.least).min(ub[j] - lb[j]);
            let least = free.min(depth.weight * units.cost / price).max(1e-8 * free);
            if bound.sign * (unknowns[j] - bound.limit) < least {
                unknowns[j] = bound.limit + bound.sign * least;
            }
            (unknowns[first + pair], self.point.gaps[pair]) = (price, least);
        }
        for (gap, bound) in self.point.gaps[count..].iter_mut().zip(&model.plan.bounds) {
            *gap = gap.max(bound.sign * (self.point.unknowns[bound.variable] - bound.limit));
        }
    }

    /// Replaces the multipliers of the equalities by those that best cancel the slope, if they are modest.
    pub(super) fn estimate_multipliers(&mut self, space: &mut Workspace) -> Result<()> {
        let Workspace { model, units, system, .. } = space;
        let (n, first) = (self.slope.len(), self.point.first_price());
        self.corrected.fill(0.0);
        system.diagonal.fill(f64::INFINITY);
        system.diagonal[..first].fill(0.0);
        model.plan.fixed.iter().for_each(|&j| system.diagonal[j] = f64::INFINITY);
        system.balance(units.cost, units);
        if first == n || !(model.curve(0.0, &self.corrected)? && system.factor(model, units, 1.0)?) {
            return Ok(());
        }
        let vector = &mut self.step.unknowns[..system.diagonal.len()];
        vector.fill(0.0);
        vector[..n].copy_from_slice(&self.slope);
        self.point.add_bound_forces(model, vector);
        system.solve(model, units, vector, 0);
        system.reset();
        if vector[n..first]
            .iter()
            .zip(&units.rows)
            .all(|(change, unit)| change.abs() * unit <= 1e3 * units.cost)
        {
            accumulate(&mut self.point.unknowns[n..first], -1.0, &vector[n..]);
            model.slope(self.point.multipliers(), &mut self.slope);
        }
        Ok(())
    }
}
