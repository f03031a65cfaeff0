//! The Newton step toward a point where each pair's product has its target `t`.
//!
//! ```text
//! [ H + sum price/gap   J'         ] [dy]     [ grad f + J' multipliers - sum sign t/gap ]
//! [ J                   -gap/price ] [dm] = - [ c;  g + t/price                          ]
//! ```
//!
//! The sums run over each variable's bounds. Equalities have no pair, and zero on the diagonal.

use karush_core::dense::vectorized;

use super::iterate::Iterate;
use crate::model::Model;
use crate::workspace::Workspace;

/// Writes the diagonal of the system.
pub fn pose(point: &Iterate, model: &Model, diagonal: &mut [f64]) {
    let ((free, compliance), count) = (diagonal.split_at_mut(point.first_price()), point.inequalities());
    let (gaps, prices) = (&point.gaps, point.prices());
    free.fill(0.0);
    compliance.iter_mut().zip(gaps).zip(prices).for_each(|((out, gap), price)| *out = gap / price);
    for ((bound, gap), price) in model.plan.bounds.iter().zip(&gaps[count..]).zip(&prices[count..]) {
        free[bound.variable] += price / gap;
    }
    model.plan.fixed.iter().for_each(|&j| free[j] = f64::INFINITY);
}

/// What a step is to achieve.
pub struct Aim<'a> {
    /// `grad f + J' multipliers`.
    pub slope: &'a [f64],
    /// `c`, then `g + s`.
    pub residuals: &'a [f64],
    pub targets: &'a [f64],
    pub refinements: usize,
}

/// Solves the factored system.
pub fn solve(space: &mut Workspace, point: &Iterate, aim: &Aim, step: &mut Iterate) {
    let Workspace { model, units, system, .. } = space;
    let (n, first, count, bounds) =
        (aim.slope.len(), point.first_price(), point.inequalities(), &model.plan.bounds);
    let ((slacks, gaps), (multipliers, prices)) =
        (point.gaps.split_at(count), point.prices().split_at(count));
    let (vector, price_steps) = step.unknowns.split_at_mut(first + count);
    let (slack_steps, gap_steps) = step.gaps.split_at_mut(count);
    let (slack_targets, targets) = aim.targets.split_at(count);
    // The two outputs first hold what each gap or price would gain if its partner stayed.
    vectorized(
        #[inline(always)]
        || {
            vector.iter_mut().zip(aim.slope).for_each(|(out, slope)| *out = -slope);
            vector[n..].iter_mut().zip(aim.residuals).for_each(|(out, residual)| *out = -residual);
            shortfall(slack_steps, slack_targets, multipliers, slacks);
            shortfall(price_steps, targets, gaps, prices);
            vector[first..].iter_mut().zip(&*slack_steps).for_each(|(out, gain)| *out -= gain);
        },
    );
    for ((bound, gain), price) in bounds.iter().zip(&*price_steps).zip(prices) {
        vector[bound.variable] += bound.sign * (gain + price);
    }
    system.solve(model, units, vector, aim.refinements);
    gap_steps.iter_mut().zip(bounds).for_each(|(out, bound)| *out = bound.sign * vector[bound.variable]);
    vectorized(
        #[inline(always)]
        || {
            respond(slack_steps, slacks, multipliers, &vector[first..]);
            respond(price_steps, prices, gaps, gap_steps);
        },
    );
}

/// `out = targets / partners - own`.
#[inline(always)]
fn shortfall(out: &mut [f64], targets: &[f64], partners: &[f64], own: &[f64]) {
    for (((out, target), partner), own) in out.iter_mut().zip(targets).zip(partners).zip(own) {
        *out = target / partner - own;
    }
}

/// `out -= own / partners * changes`, where the changes are the partners'.
#[inline(always)]
fn respond(out: &mut [f64], own: &[f64], partners: &[f64], changes: &[f64]) {
    for (((out, own), partner), change) in out.iter_mut().zip(own).zip(partners).zip(changes) {
        *out -= own / partner * change;
    }
}
