//! Points that meet the optimality conditions, and may still be no minimum.
//!
//! A positive curvature proves one only where the functions are smooth and that curvature is not next to
//! zero. The system's response `(dy, dm)` to a random force lies mostly along its softest directions, and keeps
//! the active constraints. If it is large, the Lagrangian is evaluated at `(y, m) + t (dy, dm)`, where up to
//! third order it is the objective along those constraints.

use karush_convex::kkt::{accumulate, inner};
use karush_core::Result;

use crate::answer::Answer;
use crate::model::Model;
use crate::units::{Units, noise};
use crate::workspace::Workspace;

/// A direction is soft if it yields this many times more than the stiffest variable.
const SOFT: f64 = 1e3;
/// A thorough look damps the directions that yield more than this.
const SOFTEST: f64 = 1e6;
/// How far to look along it, as a share of the variables' sizes.
const REACH: f64 = 0.05;
/// Where the Lagrangian rises this many times more than its curvature says, higher orders decide.
const STEEPER: f64 = 10.0;
/// A kink is looked for within this share of the sizes, and shows as this share of the objective's unit.
const BESIDE: f64 = 1e-12;
const JUMP: f64 = 1e-5;

/// How closely to look.
#[derive(Clone, Copy, PartialEq)]
pub enum Scrutiny {
    /// For a kink, and for a fall along the softest direction. A guess has as a rule passed the other before.
    Quick,
    /// Along all soft directions alike, and also for a rise of higher order, which may hide a fall beside it.
    Thorough,
}

pub struct Examiner {
    force: Vec<f64>,
    response: Vec<f64>,
    /// A point, then its multipliers.
    trial: Vec<f64>,
}

impl Examiner {
    pub fn new(model: &Model) -> Self {
        let zeros = vec![0.0; model.gradient.len() + model.constraints.len()];
        Self { force: model.gradient.clone(), response: zeros.clone(), trial: zeros }
    }

    /// Whether `answer`, at which the system must still be factored, may be no minimum.
    pub fn doubts(&mut self, space: &mut Workspace, answer: &Answer, scrutiny: Scrutiny) -> Result<bool> {
        let cost = space.units.force(&space.model).max(space.units.bend(&space.model));
        for (j, (force, size)) in self.force.iter_mut().zip(&space.units.sizes).enumerate() {
            *force = cost * noise(j, REACH.to_bits()) / size;
        }
        let mut extent = self.respond(space);
        // A direction that is level, as along an unused variable, would drown one that is nearly so.
        if scrutiny == Scrutiny::Thorough && extent > SOFTEST {
            let Workspace { model, units, system, .. } = space;
            system.balance(cost, units);
            system.factor(model, units, 1.0 / SOFTEST)?;
            extent = self.respond(space);
        }
        let Workspace { model, units, .. } = space;
        if kink_at(model, units, answer)?.is_some() {
            return Ok(true);
        }
        if extent < SOFT {
            return Ok(false);
        }
        let length = REACH / extent;
        let expected = 0.5 * length * length * inner(&self.force, &self.response);
        let terms = answer.objective.abs() + units.pull(&answer.multipliers);
        let rounding = 1e-13 * terms + answer.residual.relative * REACH * cost;
        let [here, ahead, behind] =
            [0.0, length, -length].map(|length| self.lagrangian(model, answer, length));
        let change = ahead.min(behind) - here;
        Ok(change < -rounding || (scrutiny == Scrutiny::Thorough && change > rounding + STEEPER * expected))
    }

    /// Finds the response to `force`, and returns its extent.
    fn respond(&mut self, Workspace { model, units, system, .. }: &mut Workspace) -> f64 {
        self.response.fill(0.0);
        self.response[..self.force.len()].copy_from_slice(&self.force);
        system.solve(model, units, &mut self.response, 0);
        units.extent(&self.response[..self.force.len()])
    }

    fn lagrangian(&mut self, model: &mut Model, answer: &Answer, length: f64) -> f64 {
        let (y, multipliers) = self.trial.split_at_mut(answer.y.len());
        y.copy_from_slice(&answer.y);
        multipliers.copy_from_slice(&answer.multipliers);
        accumulate(y, length, &self.response);
        accumulate(multipliers, length, &self.response[y.len()..]);
        model.family.project(y);
        model.move_to(y);
        model.objective + inner(multipliers, &model.constraints)
    }
}

/// How the Lagrangian's gradient jumps at `answer`, if it does. There the mean of its two sides stood in for it.
/// What was factored can still be solved, but the model has moved.
pub fn kink_at(model: &mut Model, units: &Units, answer: &Answer) -> Result<Option<Vec<f64>>> {
    if !model.family.has_kinks() {
        return Ok(None);
    }
    let (cost, mut slopes) = (units.cost.max(units.bend(model)), [answer.y.clone(), answer.y.clone()]);
    for (slope, share) in slopes.iter_mut().zip([BESIDE, -BESIDE]) {
        let mut point = answer.y.clone();
        units.disturb(model, &mut point, share);
        model.algebra.lagrangian_gradient(&point, &answer.multipliers, slope)?;
    }
    // At a bound both sides are the inner one. The jump that matters there is to a slope that falls inward.
    let ([mut jump, below], (lb, ub)) = (slopes, model.family.bounds());
    for (j, (above, &y)) in jump.iter_mut().zip(&answer.y).enumerate() {
        let falls = lb[j] < ub[j] && ((y == lb[j] && *above < 0.0) || (y == ub[j] && *above > 0.0));
        *above -= if falls { 0.0 } else { below[j] };
    }
    Ok((units.work(&jump) > JUMP * cost).then_some(jump))
}
