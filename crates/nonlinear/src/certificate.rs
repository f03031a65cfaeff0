//! The optimality conditions, measured so that scaling the objective or a constraint changes nothing.
//!
//! ```text
//! grad f + J' multipliers + bound_multipliers = 0      c = 0      g <= 0      multiplier_i g_i = 0
//! ```
//!
//! Each entry of the first is compared with the sum of the magnitudes of its terms. Each constraint is
//! compared with `|J| |y|`, which is how far it moves when `y` changes by its own size.

use ndarray::{ArrayView1, Zip};

use crate::answer::Answer;
use crate::local::{Local, largest};

/// A size counts as at least this share of the largest of its kind, so that noise around zero can pass.
const FLOOR: f64 = 1e-3;

/// Fills in the objective, the bound multipliers and the residual. `local` must be the model at `answer`,
/// whose point is within the bounds and whose inequality multipliers are not negative.
pub fn certify(local: &Local, answer: &mut Answer, tol: f64) {
    let least = FLOOR * largest(&answer.y).max(1.0);
    let sizes: Vec<_> = answer.y.iter().map(|y| y.abs().max(least)).collect();
    let reach =
        |row: ArrayView1<f64>| Zip::from(row).and(&sizes[..]).fold(0.0, |sum, a, size| sum + a.abs() * size);

    // At an unconstrained minimum every term vanishes, and only curvature tells what is small.
    let mut scales: Vec<_> = local.hessian.rows().into_iter().map(|row| FLOOR * reach(row)).collect();
    scales.iter_mut().zip(&local.gradient).for_each(|(scale, entry)| *scale += entry.abs());
    let (mut slopes, mut residual) = (local.gradient.clone(), 0.0f64);
    let rows = local.jacobian.rows().into_iter().zip(&answer.multipliers);
    for (((row, &multiplier), excess), value) in
        rows.zip(local.family.excess(&local.constraints)).zip(&local.constraints)
    {
        residual = residual.max(ratio(if multiplier == 0.0 { excess } else { *value }, reach(row)));
        for ((slope, scale), entry) in slopes.iter_mut().zip(&mut scales).zip(row) {
            *slope += multiplier * entry;
            *scale += (multiplier * entry).abs();
        }
    }

    let ((lb, ub), least_scale) = (local.family.bounds(), FLOOR * largest(&scales));
    for (j, &slope) in slopes.iter().enumerate() {
        let room = if slope > 0.0 { answer.y[j] - lb[j] } else { ub[j] - answer.y[j] };
        let held = ratio(room, sizes[j]) <= tol;
        answer.bound_multipliers[j] = if held { -slope } else { 0.0 };
        residual =
            residual.max(if held { ratio(room, sizes[j]) } else { ratio(slope, scales[j].max(least_scale)) });
    }
    (answer.objective, answer.residual) = (local.objective, residual);
}

/// `|error| / scale`: zero for no error, and infinite rather than NaN.
fn ratio(error: f64, scale: f64) -> f64 {
    match error {
        0.0 => 0.0,
        _ if error.is_finite() && scale.is_finite() => error.abs() / scale,
        _ => f64::INFINITY,
    }
}
