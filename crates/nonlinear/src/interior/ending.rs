//! The ways in which a run ends, or is rescued.

use karush_convex::kkt::largest;
use karush_core::Result;

use super::{Depth, Errors, Interior, direction};
use crate::feasibility::{self, Goal, Outcome};
use crate::workspace::Workspace;

/// The most Newton steps on the active constraints in one attempt to finish.
const FINISHING_STEPS: u32 = 5;
/// The damping that may hide curvature which is only the barrier's.
const SLIGHT: f64 = 1e-5;
/// The share of the objective's unit below which its slope and curvature have both vanished.
const FLAT: f64 = 1e-9;
/// A variable past this has run away.
const RUNAWAY: f64 = 1e20;

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Solved,
    /// The first-order conditions hold, but the curvature does not show a minimum.
    Doubtful,
    Infeasible,
    Unbounded,
    /// The functions or their derivatives are not finite at the start.
    Undefined,
    Stalled,
}

impl Interior {
    /// Tries to end the run on the active constraints, or else where it is. Returns whether the aim was
    /// reached. A point that is only solved is noted in `certified`. Either is kept in `answer`.
    pub(super) fn finish(&mut self, space: &mut Workspace, certified: &mut Option<Ending>) -> Result<bool> {
        let units = space.units.clone();
        self.point.export(&space.model, Some(&units), &self.slope, &mut self.active.answer);
        let polished = self.active.solve(space, FINISHING_STEPS)?;
        space.units = units;
        if !polished {
            self.return_to_point(space)?;
            space.model.curve(1.0, self.point.multipliers())?;
            self.point.export(&space.model, None, &self.slope, &mut self.active.answer);
            if !space.certify(&mut self.active.answer, &self.slope).meets(space.tol) {
                return Ok(false);
            }
            direction::pose(&self.point, &space.model, &mut space.system.diagonal);
        }
        let Workspace { model, units, system, aim, .. } = space;
        let is_curved = units.current_cost(model) > FLAT * units.cost;
        let is_minimum = is_curved && (polished || system.factor(model, units, SLIGHT)?);
        *certified = Some(if is_minimum { Ending::Solved } else { Ending::Doubtful });
        self.answer.copy_from(&self.active.answer);
        Ok(polished || self.answer.residual.meets(*aim))
    }

    /// The last try of a run that can go no further, but is near a minimum or perhaps a degenerate one.
    pub(super) fn salvage(
        &mut self,
        space: &mut Workspace,
        mut certified: Option<Ending>,
    ) -> Result<Option<Ending>> {
        if certified.is_none() {
            self.finish(space, &mut certified)?;
        }
        if certified.is_none() && space.model.plan.takes_rigid_rows() {
            let units = space.units.clone();
            self.point.export(&space.model, Some(&units), &self.slope, &mut self.active.answer);
            if self.active.creep(space)? {
                self.answer.copy_from(&self.active.answer);
                certified = Some(Ending::Solved);
            }
            space.units = units;
        }
        Ok(certified)
    }

    /// How the run ends, if its point has left for infinity.
    pub(super) fn runaway(&self, space: &Workspace, errors: Errors) -> Option<Ending> {
        let falls = errors.primal <= space.tol && self.objective < self.bottom;
        (largest(self.point.y()) > RUNAWAY).then_some(if falls { Ending::Unbounded } else { Ending::Stalled })
    }

    /// Cuts the violation to a hundredth, and below `enough`, then starts again from there. Returns how the
    /// run ends if that fails.
    pub(super) fn rescue(
        &mut self,
        space: &mut Workspace,
        depth: Depth,
        enough: &mut f64,
    ) -> Result<Option<Ending>> {
        self.feasibility.answer.y.copy_from_slice(self.point.y());
        space.model.move_to(self.point.y());
        *enough = (0.01 * enough.min((2.0 * feasibility::merit(space)).sqrt())).max(1e-10);
        match self.feasibility.solve(space, Goal::Violation(*enough))? {
            Outcome::Reached => {}
            Outcome::Infeasible => return Ok(Some(Ending::Infeasible)),
            Outcome::Stalled => return Ok(Some(Ending::Stalled)),
        }
        let weight = (self.weight / space.units.cost).min(depth.weight).max(1e-6);
        let (rescued, depth) =
            (self.feasibility.answer.clone(), Depth { gap: weight.min(depth.gap), weight });
        if !self.start(space, &rescued, depth)? {
            return Ok(Some(Ending::Stalled));
        }
        self.estimate_multipliers(space)?;
        Ok(None)
    }

    /// Brings the model back from a trial point.
    pub(super) fn return_to_point(&mut self, space: &mut Workspace) -> Result<()> {
        space.model.move_to(self.point.y());
        space.model.linearize(self.point.multipliers(), &mut self.slope).map(drop)
    }
}
