//! Sequential quadratic programming with exact second derivatives, on dense matrices.
//!
//! Each iteration solves, for a convex `B` close to the Hessian of the Lagrangian,
//!
//! ```text
//! minimize  1/2 d'B d + grad f' d   subject to   c + J d = 0,   g + J d <= 0,   lb <= y + d <= ub
//! ```
//!
//! and searches along `d`. Damping in `B` keeps the first steps near the start, and fades as full steps
//! succeed.

mod convexify;
mod merit;

use convexify::{convexify, is_active};
use karush_core::{Result, Status, interrupt};
use karush_expr::Family;
use merit::Merit;
use ndarray::aview1;

use crate::answer::Answer;
use crate::certificate::certify;
use crate::local::{Local, largest};
use crate::{Options, quadratic};

const NAME: &str = "sqp";
const DEFAULT_MAX_ITER: u32 = 300;
/// Iterates that grow by this factor are running off, and beyond it rounding could pass for optimality.
const DIVERGED: f64 = 1e10;
/// Curvature counts as negative below this share of the Hessian's largest entry.
const FLAT: f64 = 1e-6;
/// The signed, relative sizes of the disturbances tried on a point that is stuck, or a saddle.
const NUDGES: [f64; 3] = [0.03, -0.1, 1.0];

/// Solves the instance loaded in `local`: from `guess`, then the family's start, then disturbed points, until
/// a run settles.
pub fn solve(local: &mut Local, guess: Option<&[f64]>, options: &Options) -> Result<Answer> {
    let mut start = vec![0.0; local.family.variables()];
    local.probe.start(&mut start);
    let (mut best, mut settled) = descend(local, guess.unwrap_or(&start).to_vec(), options)?;
    let cold_start = guess.map(|_| None);
    for nudge in cold_start.into_iter().chain(NUDGES.map(Some)) {
        if settled || best.status == Status::Infeasible {
            break;
        }
        let from = if best.status == Status::Solved { &best.y } else { &start };
        let from = nudge.map_or_else(|| start.clone(), |size| nudged(local.family, from, size));
        let (other, other_settled) = descend(local, from, options)?;
        let iterations = best.iterations.saturating_add(other.iterations);
        let improves = other.status == Status::Solved && other.objective <= best.objective;
        if best.status != Status::Solved || improves {
            (best, settled) = (other, other_settled);
        }
        best.iterations = iterations;
    }
    Ok(best)
}

/// A fixed disturbance with no symmetry: multiples of the golden ratio, modulo one. It keeps off the bounds.
fn nudged(family: &Family, y: &[f64], size: f64) -> Vec<f64> {
    let (lb, ub) = family.bounds();
    let nudge = |(i, &y): (usize, &f64)| {
        let shift = size * y.abs().max(1.0) * (2.0 * ((i + 1) as f64 * 0.618_033_988_749_895).fract() - 1.0);
        let inside = [y + shift, y - shift].into_iter().find(|&moved| lb[i] < moved && moved < ub[i]);
        inside.or(Some(lb[i].midpoint(ub[i])).filter(|middle| middle.is_finite())).unwrap_or(y)
    };
    y.iter().enumerate().map(nudge).collect()
}

/// One run from `y`. Also tells whether it was solved at a point that its derivatives show to be no saddle.
fn descend(local: &mut Local, mut y: Vec<f64>, options: &Options) -> Result<(Answer, bool)> {
    local.family.project(&mut y);
    let mut answer = Answer::new(local.family, y, NAME);
    if !(local.move_to(&answer.y) && local.differentiate(&answer.multipliers)?) {
        return Ok((Answer { status: Status::Invalid, ..answer }, false));
    }
    let size = largest(&answer.y).max(1.0);
    let natural = (largest(&local.gradient) / size).max(1e-3 * largest(&local.hessian));
    let (mut damping, mut merit) =
        (if natural > 0.0 { natural } else { 1.0 }, Merit::new(local.constraints.len()));
    loop {
        interrupt::check()?;
        certify(local, &mut answer, options.tol);
        if answer.residual <= options.tol {
            let flat = (FLAT * largest(&local.hessian)).max(f64::MIN_POSITIVE.sqrt());
            let featureless = largest(local.gradient.iter().chain(&local.hessian)) == 0.0;
            let settled = !featureless && convexify(local, &answer, flat).shift <= flat;
            return Ok((Answer { status: Status::Solved, ..answer }, settled));
        }
        if answer.iterations >= options.max_iter.unwrap_or(DEFAULT_MAX_ITER) {
            return Ok((answer, false));
        }
        match advance(local, &mut answer, &mut merit, damping)? {
            Some(share)
                if largest(&answer.y) < DIVERGED * size && local.differentiate(&answer.multipliers)? =>
            {
                damping *= if share == 1.0 { 0.25 } else { 1.0 / share };
            }
            _ => return Ok((answer, false)),
        }
    }
}

/// One iteration. Gives the share of the step taken, or none if there is no way forward.
fn advance(local: &mut Local, answer: &mut Answer, merit: &mut Merit, damping: f64) -> Result<Option<f64>> {
    answer.iterations += 1;
    let convex = convexify(local, answer, damping);
    let mut step = quadratic::next_point(local, convex.matrix.view(), &answer.y)?;
    if step.status == Status::Infeasible && local.family.has_linear_constraints() {
        answer.status = Status::Infeasible;
        return Ok(None);
    }
    let elastic = step.status != Status::Solved;
    if elastic {
        step = quadratic::elastic_point(local, damping, &answer.y)?;
    }
    if step.status != Status::Solved {
        return Ok(None);
    }
    let direction: Vec<_> = step.y.iter().zip(&answer.y).map(|(next, y)| next - y).collect();
    let targets = unstiffened(local, answer, &step.multipliers, &direction, convex.stiffness);
    let Some(share) = merit.search(local, &mut answer.y, &direction, &step.multipliers) else {
        return Ok(None);
    };
    // An elastic step's multipliers are only its prices. Where the objective is flat, zeros are exact.
    let forget = elastic || largest(&local.gradient) == 0.0;
    for (multiplier, target) in answer.multipliers.iter_mut().zip(targets) {
        *multiplier = if forget { 0.0 } else { (1.0 - share) * *multiplier + share * target };
    }
    Ok(Some(share))
}

/// The step's multipliers, with the force that the stiffness took from each active constraint given back.
fn unstiffened(
    local: &Local,
    answer: &Answer,
    multipliers: &[f64],
    direction: &[f64],
    stiffness: f64,
) -> Vec<f64> {
    let restore = |(i, &multiplier): (usize, &f64)| {
        if multiplier == 0.0 || !is_active(local, answer, i) {
            return multiplier;
        }
        let row = local.jacobian.row(i);
        let restored =
            multiplier + stiffness * row.dot(&aview1(direction)) / row.dot(&row).max(f64::MIN_POSITIVE);
        if i < local.family.equalities() { restored } else { restored.max(0.0) }
    };
    multipliers.iter().enumerate().map(restore).collect()
}
